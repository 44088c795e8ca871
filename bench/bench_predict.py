"""Single-threaded prediction time of one tree against scikit-learn."""

from functools import cache

import pandas as pd
import pytest

from bench import datasets
from bench.implementations import make_sklearn_estimator, make_treefast_estimator
from bench.targets import Target, make_speedup_metric

BATCH = f"Predict: {datasets.HELD_OUT_ROWS:,} rows"
ONE_ROW = "Predict: one row from an array"
TRAINING_ROWS = 100_000
ESTIMATORS = {"treefast": make_treefast_estimator, "scikit-learn": make_sklearn_estimator}

TARGETS = [
    Target(
        f"{description}: speedup over scikit-learn, worst case",
        [group],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=bound,
    )
    for description, group, bound in [("Batch predict", BATCH, 2), ("One row", ONE_ROW, 10)]
]

pytestmark = [
    pytest.mark.parametrize("implementation", ESTIMATORS),
    pytest.mark.parametrize(
        ("criterion", "max_depth"), [("gini", None), ("gini", 8), ("squared_error", None)]
    ),
]


@cache
def get_fitted_model(implementation, container, criterion, max_depth):
    """Return a model fitted on continuous features, and X_test in the same container."""
    split = datasets.load_dataset(TRAINING_ROWS, criterion)
    X_train, X_test = split.X_train, split.X_test
    if container == "frame":
        X_train, X_test = (pd.DataFrame(X, copy=True).add_prefix("x") for X in (X_train, X_test))
    return ESTIMATORS[implementation](split, criterion, max_depth).fit(
        X_train, split.y_train
    ), X_test


@pytest.mark.parametrize("container", ["array", "frame"])
def test_batch(measure_call, container, criterion, max_depth, implementation):
    model, X = get_fitted_model(implementation, container, criterion, max_depth)
    case = datasets.format_case_name(container, criterion, max_depth)
    measure_call(lambda: model.predict(X), BATCH, case, implementation, rounds=15)


def test_one_row(measure_call, criterion, max_depth, implementation):
    model, X = get_fitted_model(implementation, "array", criterion, max_depth)
    row = X[:1]
    case = datasets.format_case_name("array", criterion, max_depth)
    measure_call(
        lambda: model.predict(row), ONE_ROW, case, implementation, rounds=10, iterations=200
    )
