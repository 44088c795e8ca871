"""A model survives a pickle round trip, and a corrupt tree is rejected."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.datasets import make_problem
from tests.support.estimators import assert_identical, predict_outputs

PROBLEM = make_problem(
    "gini", 0, 200, [("category", 6), "real", ("ordered", 4)], missing_fraction=0.1
)


@pytest.fixture
def model(estimator):
    return estimator().fit(PROBLEM.to_frame(), PROBLEM.y[:, 0])


@pytest.fixture
def reduce_arguments(model):
    """What unpickling calls, and writable copies of what it passes."""
    rebuild, (nodes, value, branches, *rest) = model.tree_.__reduce__()
    return rebuild, nodes.copy(), value.copy(), branches.copy(), *rest


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_round_trip(model, protocol):
    restored = pickle.loads(pickle.dumps(model, protocol))
    assert_identical(restored, model)
    assert_array_equal(
        predict_outputs(restored, PROBLEM.to_frame()), predict_outputs(model, PROBLEM.to_frame())
    )


def test_deep_copy(model):
    assert_identical(copy.deepcopy(model), model)


def test_dask_tokens_depend_on_the_fit(estimator):
    tokenize = pytest.importorskip("dask.base").tokenize
    first, second = (estimator().fit([[0], [1]], y) for y in ([0, 1], [2, 3]))
    assert tokenize(first) == tokenize(first) != tokenize(second)
    assert pytest.importorskip("dask").compute(first)[0].predict([[1]]) == first.predict([[1]])


def test_prediction_caches_are_not_saved(model):
    before = pickle.dumps(model.tree_)
    model.predict(PROBLEM.to_frame())
    assert pickle.dumps(model.tree_) == before


@pytest.mark.parametrize(
    "name", ["feature", "threshold", "value", "children_right", "branches", "surrogates"]
)
def test_the_arrays_are_read_only(model, name):
    with pytest.raises(ValueError, match="read-only"):
        getattr(model.tree_, name)[:] = 0


@pytest.mark.parametrize(
    ("field", "invalid_values"),
    [
        ("feature", [-2, -1, 3]),
        ("first_child", [-1, 0, 2, 2**31 - 1]),
        ("n_children", [-1, 0, 1, 3, 2**31 - 1]),
        ("missing_child", [-1]),
        ("first_surrogate", [-1, 2**31 - 1]),
        ("n_surrogates", [-1, 2**31 - 1]),
        ("first_branch", [-1, 2**31 - 1]),
        ("n_branches", [-1, 2**31 - 1]),
    ],
)
def test_a_corrupt_node_is_rejected(reduce_arguments, field, invalid_values):
    rebuild, nodes, *rest = reduce_arguments
    if field == "missing_child":
        invalid_values = [*invalid_values, nodes["n_children"][0]]
    for number in invalid_values:
        nodes[field][0] = number
        with pytest.raises(ValueError, match="corrupt"):
            rebuild(nodes, *rest)


def test_a_corrupt_branch_is_rejected(reduce_arguments):
    rebuild, nodes, value, branches, *rest = reduce_arguments
    for field, number in [("child", nodes["n_children"].max()), ("child", -1), ("level", -1)]:
        corrupt = branches.copy()
        corrupt[field][0] = number
        with pytest.raises(ValueError, match="corrupt"):
            rebuild(nodes, value, corrupt, *rest)


@pytest.mark.parametrize(
    ("field", "invalid_values"),
    [
        ("feature", [-2, -1, 3]),
        ("is_reversed", [-1, 2]),
        ("first_branch", [-1, 2**31 - 1]),
        ("n_branches", [-1, 2**31 - 1]),
    ],
)
def test_a_corrupt_surrogate_is_rejected(field, invalid_values):
    rebuild, (nodes, value, branches, surrogates, *rest) = PROBLEM.fit(
        missing="surrogate"
    ).tree_.__reduce__()
    for number in invalid_values:
        for index in (0, -1):
            corrupt = surrogates.copy()
            corrupt[field][index] = number
            with pytest.raises(ValueError, match="corrupt"):
                rebuild(nodes, value, branches, corrupt, *rest)


def test_lost_surrogates_and_their_corrupt_branches_are_rejected():
    rebuild, (nodes, value, branches, surrogates, *rest) = PROBLEM.fit(
        missing="surrogate"
    ).tree_.__reduce__()
    corrupt = branches.copy()
    corrupt["child"][surrogates["first_branch"].max()] = 2
    for split_arrays in [
        (corrupt, surrogates),
        (branches, surrogates[:-1]),
        (branches, surrogates[None]),
    ]:
        with pytest.raises(ValueError, match="corrupt"):
            rebuild(nodes, value, *split_arrays, *rest)


def test_truncated_arrays_are_rejected(reduce_arguments):
    rebuild, nodes, value, branches, *rest = reduce_arguments
    for arrays in [
        (nodes[:-1], value[:-1], branches),
        (nodes, value[:-1], branches),
        (nodes, value, branches[:-1]),
        (nodes[:0], value[:0], branches),
        (nodes, value[:, 0], branches),
    ]:
        with pytest.raises(ValueError, match="corrupt"):
            rebuild(*arrays, *rest)


def test_a_tree_that_is_wider_than_its_schema_is_rejected(model, estimator):
    narrow = estimator().fit([[0.0], [1.0]], [0, 1])
    narrow.tree_ = model.tree_
    with pytest.raises(ValueError, match=r"features|columns"):
        narrow.predict(np.zeros((3, 1)))
