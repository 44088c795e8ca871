"""Constrained predictions move one way only."""

import numpy as np
import pandas as pd
import pytest

from tests.support.datasets import make_problem
from tests.support.estimators import (
    CRITERIA,
    NON_DEFAULT_MISSING_MODES,
    assert_identical,
    make_noisy_dataset,
    make_tree,
    predict_outputs,
)

COLUMNS = ["real", ("number", 8), ("ordered", 6), ("category", 5), "real"]
MONOTONIC_CST = [1, -1, 1, 0, 0]


def assert_monotonic(model, problem, slack=0.0):
    """Move each constrained feature of some rows through its range."""
    movement = 0
    for column, grid in enumerate([np.linspace(-3, 3, 40), np.arange(8), np.arange(6)]):
        probe = problem.take(np.repeat(np.arange(100), len(grid)))
        probe.X[:, column] = np.tile(grid, 100)
        curves = predict_outputs(model, probe.to_frame()).reshape(100, len(grid), -1)[:, :, -1]
        steps = np.diff(curves) * MONOTONIC_CST[column]
        assert steps.min() >= -slack
        movement += steps.sum()
    assert movement > 0


@pytest.mark.parametrize("options", [{}, {"splitter": "random"}, {"max_leaf_nodes": 40}], ids=str)
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_predictions_follow_the_constraints(criterion, missing_fraction, options):
    problem = make_problem(
        criterion, 0, 600, COLUMNS, missing_fraction=missing_fraction, weights="fractional"
    )
    assert_monotonic(problem.fit(monotonic_cst=MONOTONIC_CST, random_state=0, **options), problem)


@pytest.mark.parametrize("missing", NON_DEFAULT_MISSING_MODES)
def test_rows_with_missing_values_follow_the_constraints_in_any_mode(missing):
    for criterion in CRITERIA:
        problem = make_problem(
            criterion, 0, 600, COLUMNS, missing_fraction=0.15, weights="fractional"
        )
        for splitter in ("best", "random"):
            model = problem.fit(
                monotonic_cst=MONOTONIC_CST, missing=missing, splitter=splitter, random_state=0
            )
            assert_monotonic(model, problem, slack=1e-12)  # Averaging leaves adds rounding.


def test_a_surrogate_does_not_reverse_a_constraint():
    X, y = [[0, 3], [1, 2], [2, 1], [3, 0]], [0, 0, 1, 1]
    model = make_tree("squared_error", monotonic_cst=[0, 1], missing="surrogate").fit(X, y)
    low, high = model.predict([[np.nan, 0], [np.nan, 3]])
    assert low <= high


def test_a_trend_against_the_constraint_gives_one_leaf(cart):
    X, y = np.arange(6.0)[:, None], [0, 0, 0, 1, 1, 1]
    assert cart(monotonic_cst=[-1]).fit(X, y).get_n_leaves() == 1
    assert cart(monotonic_cst=[1]).fit(X, y).get_n_leaves() == 2


def test_a_bound_clips_a_split_on_a_free_feature_but_does_not_forbid_it():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 8, 10, 10]
    model = make_tree("squared_error", monotonic_cst=[1, 0]).fit(X, y)
    assert model.predict(X).tolist() == [0, 7, 10, 10]


def test_constraints_by_name(cart):
    X, y = make_noisy_dataset()
    X, y = pd.DataFrame(X, columns=list("abcd")), y > 0
    by_name = cart(monotonic_cst={"d": -1, "a": 1}).fit(X, y)
    assert_identical(by_name, cart(monotonic_cst=[1, 0, 0, -1]).fit(X, y))


@pytest.mark.parametrize(
    ("constraints", "y", "message"),
    [
        ([1], [0, 1, 1], "shape"),
        ([2, 0], [0, 1, 1], "-1, 0 or 1"),
        ({"weight": 1}, [0, 1, 1], "weight"),
        ([0, 1], [0, 1, 1], "color"),
        ([1, 0], [0, 1, 2], "multiclass"),
        ([1, 0], [[0, 1], [1, 0], [1, 1]], "multiple outputs"),
    ],
)
def test_meaningless_constraints_are_rejected(constraints, y, message):
    X = pd.DataFrame({"size": [1, 2, 3], "color": list("rgb")})
    with pytest.raises(ValueError, match=message):
        make_tree("gini", monotonic_cst=constraints).fit(X, y)
