"""`l1_regularization`, `min_split_gain` and `min_child_weight`, in all three split searches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.ensemble.boosting.boosters import (
    assert_same_model,
    make_booster,
    make_mixed_data,
    make_numeric_data,
    parametrize_search,
)
from tests.ensemble.boosting.naive import NaiveBooster
from treefast.ensemble.boosting.learners import ExactRoundLearner
from treefast.tree import exact_binning

PENALTIES = [
    {"l1_regularization": 4},
    {"min_split_gain": 25},
    {"min_child_weight": 30},
    {"l1_regularization": 2, "l2_regularization": 5, "min_split_gain": 1, "min_child_weight": 4},
]


def make_data_with_categories(loss):
    """The last feature is to be read as categories."""
    X, y, weights = make_numeric_data(loss, n_rows=300, n_columns=3, n_values=8)
    X[::11, 1] = np.nan
    X[:, 2] = 4 * X[:, 2] + 4
    return X, y, weights


@pytest.mark.parametrize("penalties", PENALTIES, ids="-".join)
@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "poisson"])
def test_every_search_matches_a_naive_booster(loss, penalties, monkeypatch):
    X, y, weights = make_data_with_categories(loss)
    options = penalties | {"categorical_features": [2]}
    expected = NaiveBooster(loss, **options).fit_raw_predictions(X, y, weights)
    unpenalized = make_booster("histogram", loss, 3, categorical_features=[2]).fit(X, y, weights)
    assert not np.allclose(unpenalized._raw_predict(X)[:, 0], expected, atol=1e-3)
    for search, min_binned_rows in ("histogram", 0), ("exact", 1000), ("exact", 100):
        monkeypatch.setattr(exact_binning, "MIN_ROWS", min_binned_rows)
        model = make_booster(search, loss, 3, **options).fit(X, y, weights)
        assert_allclose(model._raw_predict(X)[:, 0], expected, atol=1e-9)


def test_l1_with_monotonic_constraints_matches_a_naive_booster():
    X, y, _ = make_numeric_data(n_rows=300, n_values=8)
    options = PENALTIES[-1] | {"monotonic_cst": [1, 0, -1, 0]}
    expected = NaiveBooster(**options).fit_raw_predictions(X, y)
    model = make_booster("histogram", n_rounds=3, **options).fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("loss", ["log_loss", "multiclass", "quantile"])
def test_both_exact_searches_give_the_same_nodes(loss, monkeypatch):
    """Weights, gains and the default child follow the sample weights, and not the hessians."""
    X, y, weights = make_numeric_data(loss, n_rows=1000, n_values=8)
    model = make_booster("exact", loss, 8, learning_rate=0.5, subsample=0.8, **PENALTIES[-1])
    presorted = model.fit(X, y, weights).stages_.trees
    monkeypatch.setattr(exact_binning, "MIN_ROWS", 100)
    monkeypatch.delattr(ExactRoundLearner, "_grow_presorted")
    rows = np.where(np.arange(X.size).reshape(X.shape) % 3, X, np.nan)
    for expected, tree in zip(presorted, model.fit(X, y, weights).stages_.trees, strict=True):
        for field in "weight", "gain":
            assert_allclose(np.sort(tree.nodes[field]), np.sort(expected.nodes[field]), rtol=1e-6)
    actual = model._raw_predict(rows)
    monkeypatch.undo()
    assert_allclose(actual, model.fit(X, y, weights)._raw_predict(rows), atol=1e-9)


@parametrize_search
def test_penalties_are_in_the_units_of_the_weights(search):
    X, y, weights = make_mixed_data("log_loss")
    expected = make_booster(search, "log_loss", **PENALTIES[-1]).fit(X, y, weights)
    for unit in 2.0**-20, 2.0**200:
        scaled = {name: unit * value for name, value in PENALTIES[-1].items()}
        model = make_booster(search, "log_loss", **scaled).fit(X, y, unit * weights)
        assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-9)


@parametrize_search
def test_a_forbidden_split_does_not_stall_boosting(search):
    X, y, _ = make_numeric_data()
    y[0] = 1000  # Isolating this row always has the highest unpenalized gain.
    model = make_booster(search, n_rounds=20, max_depth=1, min_child_weight=30).fit(X, y)
    for tree in model.stages_.trees:
        assert tree.node_count == 3
        assert tree.n_node_samples.min() >= 30


@parametrize_search
@pytest.mark.parametrize("name", ["l1_regularization", "min_split_gain", "min_child_weight"])
def test_a_huge_penalty_leaves_the_baseline(search, name):
    X, y, _ = make_mixed_data()
    model = make_booster(search, **{name: 1e300}).fit(X, y)
    assert_allclose(model.predict(X), y.mean())
    assert_array_equal(model.feature_importances_, 0)


@parametrize_search
def test_vanishing_hessians_and_threads(search):
    X, y, _ = make_mixed_data("multiclass")
    options = {"learning_rate": 5, "max_depth": 8, "min_split_gain": 1e-9}
    one, two = (make_booster(search, "multiclass", n_jobs=n, **options).fit(X, y) for n in (1, 2))
    assert np.isfinite(one.decision_function(X)).all()
    assert_same_model(one, two)
