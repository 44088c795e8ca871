"""Random splits evaluated by SIMD on float32 keys equal those evaluated on the raw values."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse

from tests.support.datasets import Problem, make_problem
from tests.support.estimators import assert_same_splits, make_extra_trees, make_tree
from treefast.tree import learner

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]
COLUMNS = [
    "real",
    ("number", 6),
    ("category", 3),
    ("category", 12),
    ("category", 40),
    ("ordered", 9),
    ("boolean", 2),
]
VARIANTS = {
    "plain": {},
    "missing values and zero weights": {"missing_fraction": 0.15, "weights": "zero"},
    "classes and fractional weights": {
        "n_classes": 6,
        "weights": "fractional",
        "missing_fraction": 0.02,
    },
    "classes and integer weights": {"n_classes": 4, "weights": "integer"},
    "outputs": {"n_outputs": 2, "n_classes": 3, "weights": "integer"},
}
EDGE_CASE_VALUES = {
    "past float32's precision": 2.0**24 + np.arange(200),
    "neighboring doubles": 1 + np.arange(200) * 2.0**-52,
    "neighboring floats": 1 + np.arange(200) * 2.0**-23,
    "epoch seconds": 1.7e9 + 97 * np.arange(200),
    "below float32's range": 1e-300 * np.arange(-100, 100),
    "subnormal floats": 2.0**-149 * np.arange(-100, 100),
    "above float32's range": 1e37 * np.arange(-100, 100),
    "extremes": np.array([-np.inf, -1.5e308, -3.4e38, -0.0, 0.0, 1, 3.4e38, 1.5e308, np.inf]),
    "one value and NaN": np.array([0.1, np.nan]),
    "only NaN": np.array([np.nan]),
}


@pytest.fixture
def assert_keys_change_nothing(monkeypatch):
    def compare(problem, make=None, layouts=((0, "raw"),), **parameters):
        make = partial(make, problem.criterion) if make else None
        parameters |= {"random_state": 0} | ({} if make else {"splitter": "random"})
        choose, chosen = learner.choose_layout, []

        def choose_and_record(*arguments):
            chosen.append(choose(*arguments))
            return chosen[-1]

        monkeypatch.setattr(learner, "choose_layout", choose_and_record)
        keyed = problem.fit(make, **parameters)
        assert chosen == [(0, "keyed")]
        for layout in layouts:
            monkeypatch.setattr(learner, "choose_layout", lambda *_, to=layout: to)
            assert_same_splits(keyed, problem.fit(make, **parameters))
        monkeypatch.undo()
        return keyed

    return compare


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("criterion", CRITERIA)
def test_mixed_columns(assert_keys_change_nothing, criterion, variant):
    problem = make_problem(criterion, 0, 700, COLUMNS * 3, **VARIANTS[variant])
    for parameters in ({}, {"max_features": 3, "min_samples_leaf": 2}, {"max_leaf_nodes": 40}):
        assert_keys_change_nothing(problem, layouts=[(0, "raw"), (10, "raw")], **parameters)
    assert_keys_change_nothing(problem, make_extra_trees, bootstrap=True)


@pytest.mark.parametrize("name", EDGE_CASE_VALUES)
def test_values_that_float32_cannot_hold(assert_keys_change_nothing, name):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.choice(EDGE_CASE_VALUES[name], (400, 2)), rng.integers(3, size=400)])
    # Each distinct row has a target of its own, so a full tree must separate them all.
    y = np.unique(np.nan_to_num(X, nan=0.5) + 0.0, axis=0, return_inverse=True)[1]
    problem = Problem("squared_error", X, ["number"] * 3, y.reshape(-1, 1), np.ones(400))
    model = assert_keys_change_nothing(problem)
    assert model.get_n_leaves() == y.max() + 1


@pytest.mark.parametrize(
    "variant", ["missing values and zero weights", "classes and fractional weights"]
)
def test_nodes_too_large_for_the_key_buffer(assert_keys_change_nothing, variant):
    problem = make_problem("gini", 1, 300_000, COLUMNS[:3], **VARIANTS[variant])
    assert_keys_change_nothing(problem, max_depth=3, n_jobs=2)


def test_keys_of_wide_rows(assert_keys_change_nothing):
    problem = make_problem("gini", 2, 300, COLUMNS * 25, missing_fraction=0.05)
    assert_keys_change_nothing(problem, make_extra_trees)


def test_sparse_columns_alongside_keyed_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30)) * (rng.random((500, 30)) < [0.05, 0.05, 1] * 10)
    tables = X, sparse.csr_array(X)
    assert_same_splits(*(make_extra_trees("squared_error").fit(t, X.sum(axis=1)) for t in tables))


def test_monotonic_constraints(assert_keys_change_nothing):
    problem = make_problem("squared_error", 3, 1000, ["real"] * 10)
    assert_keys_change_nothing(problem, monotonic_cst=[1, -1, 0, 0, 0] * 2)


def test_threads_change_nothing():
    problem = make_problem("squared_error", 4, 20_000, COLUMNS * 3, missing_fraction=0.05)
    make = partial(make_tree, "squared_error", splitter="random", random_state=0, max_depth=8)
    one, two = (problem.fit(make, n_jobs=n_jobs).tree_ for n_jobs in (1, 2))
    assert one.nodes.tobytes() == two.nodes.tobytes()
