"""Small datasets, and assertions that compare fitted models of any family."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.base import is_classifier

from tests.support import estimators
from tests.support.datasets import make_problem

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
MIXED_COLUMNS = ["real", ("number", 5), ("category", 5), ("ordered", 4)]


def make_column_frame(values, dtype=None):
    return pd.DataFrame({"x": pd.Series(values, dtype=dtype)})


def make_mixed_dataset(n_rows=300, columns=MIXED_COLUMNS, missing_fraction=0.1, weights=None):
    """Return a DataFrame with missing values, y in {0, 1, 2}, and sample weights."""
    problem = make_problem(
        "gini", 0, n_rows, columns, missing_fraction=missing_fraction, weights=weights, n_classes=3
    )
    return problem.to_frame(), problem.y[:, 0], problem.weights


def predict_outputs(model, X):
    """Return probabilities if available, else decision values, predictions or an encoding."""
    names = "predict_proba", "decision_function", "predict", "transform"
    outputs = next(getattr(model, name) for name in names if hasattr(model, name))(X)
    return outputs.toarray() if issparse(outputs) else outputs


def get_tree_estimators(model):
    """Return an ensemble's trees, `[model]` for a single tree, or `[]` for a baseline."""
    trees = getattr(model, "estimators_", [model] if hasattr(model, "tree_") else [])
    return list(trees.flat) if isinstance(trees, np.ndarray) else trees


def count_leaves(model):
    return {member.get_n_leaves() for member in get_tree_estimators(model)}


def assert_predicts(model, X, expected):
    """Compare exactly, except for a boosted regressor, whose sum of trees has rounding error."""
    if hasattr(model, "stages_") and not is_classifier(model):
        # AutoBoosting takes small steps, and only approaches the targets.
        tolerance = 0.05 if hasattr(model, "candidates_") else 1e-10
        assert_allclose(model.predict(X), expected, rtol=0, atol=tolerance)
    else:
        assert_array_equal(model.predict(X), expected)


def assert_same_outputs(model, X, other_X):
    assert_array_equal(predict_outputs(model, X), predict_outputs(model, other_X))


def assert_identical(first, second, X, second_X=None):
    """Assert that all trees and all predictions are bit-identical."""
    for pair in zip(get_tree_estimators(first), get_tree_estimators(second), strict=True):
        estimators.assert_identical(*pair)
    assert_array_equal(
        predict_outputs(first, X), predict_outputs(second, X if second_X is None else second_X)
    )


def assert_equivalent(first, second, X, second_X=None):
    """Assert equal split conditions, and predictions that are equal up to rounding."""
    for pair in zip(get_tree_estimators(first), get_tree_estimators(second), strict=True):
        estimators.assert_same_splits(*pair)
    expected = predict_outputs(second, X if second_X is None else second_X)
    assert_allclose(predict_outputs(first, X), expected, atol=1e-9)


def assert_unchanged(model, before):
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


def assert_fit_rejected(model, arguments, message):
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*arguments)
    assert_unchanged(model, before)
