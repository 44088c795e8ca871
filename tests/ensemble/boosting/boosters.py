"""Factories for the four boosters and their test data, and model comparisons."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import treefast

SEARCHES = ["exact", "histogram"]
REGRESSION_LOSSES = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma"]
CLASSIFICATION_LOSSES = ["log_loss", "exponential", "multiclass"]
LOSSES = REGRESSION_LOSSES + CLASSIFICATION_LOSSES
ESTIMATOR_CLASSES = [
    treefast.GradientBoostingClassifier,
    treefast.GradientBoostingRegressor,
    treefast.HistGradientBoostingClassifier,
    treefast.HistGradientBoostingRegressor,
]
QUANTILE = 0.8

parametrize_search = pytest.mark.parametrize("search", SEARCHES)
parametrize_loss = pytest.mark.parametrize("loss", LOSSES)


def get_round_parameter(search, count):
    return {"n_estimators" if search == "exact" else "max_iter": count}


def make_booster(search, loss="squared_error", n_rounds=5, function=None, **options):
    """Return a seeded booster with equal limits for both searches. `function` overrides `loss`."""
    is_classifier = loss in CLASSIFICATION_LOSSES
    settings = {"max_depth": 3, "max_leaf_nodes": None, "min_samples_leaf": 1, "random_state": 0}
    settings["loss"] = function or ("log_loss" if loss == "multiclass" else loss)
    if not is_classifier:
        settings |= get_quantile_parameter(search, QUANTILE)
    if search == "histogram":
        settings["early_stopping"] = "n_iter_no_change" in options
    kind = ESTIMATOR_CLASSES[2 * SEARCHES.index(search) + (not is_classifier)]
    return kind(**settings | get_round_parameter(search, n_rounds) | options)


def make_target(loss, signal):
    if loss in CLASSIFICATION_LOSSES:
        return np.digitize(signal, [-0.6, 0.6] if loss == "multiclass" else [0])
    return np.exp(signal / 2) if loss in ("poisson", "gamma", "tweedie") else np.asarray(signal)


def make_numeric_data(loss="squared_error", n_rows=400, n_columns=4, seed=0, n_values=None):
    """Features that float32 holds exactly, a target that suits the loss, and uneven weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32).astype(float)
    if n_values:
        X = (rng.integers(n_values, size=X.shape) - n_values // 2) / 4
    Z = X / X.std()
    signal = Z[:, 0] - Z[:, 1] * Z[:, -1] + np.sin(2 * Z[:, 2]) + rng.normal(size=n_rows) / 2
    return X, make_target(loss, signal), rng.uniform(0.5, 2, n_rows)


def make_mixed_data(loss="squared_error", n_rows=600, n_categories=20, seed=0):
    """As `make_numeric_data`, in a frame with NaNs, infinities, booleans and categories."""
    rng = np.random.default_rng(seed)
    X, signal, weights = make_numeric_data(n_rows=n_rows, seed=seed)
    shops, sizes = rng.integers(n_categories, size=n_rows), rng.integers(5, size=n_rows)
    signal = signal + rng.normal(size=n_categories)[shops] + (sizes - 2) / 3
    X[rng.random(X.shape) < 0.1] = np.nan
    X[::50, 1] = np.inf
    shops[::17] = -1
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        shop=pd.Categorical.from_codes(shops, [f"s{category}" for category in range(n_categories)]),
        size=pd.Categorical(sizes, ordered=True),
        flag=signal + rng.normal(size=n_rows) > 1,
    )
    return frame, make_target(loss, signal), weights


def predict_raw(model, X):
    """Return `decision_function` for a classifier, and `predict` for a regressor."""
    return getattr(model, "decision_function", model.predict)(X)


def get_quantile_parameter(search, quantile):
    return {"alpha" if search == "exact" else "quantile": quantile}


def assert_same_model(first, second):
    assert_array_equal(first.stages_.baseline, second.stages_.baseline)
    assert first.stages_.rates == second.stages_.rates
    for one, other in zip(first.stages_.trees, second.stages_.trees, strict=True):
        assert_array_equal(one.value, other.value)
        assert_array_equal(one.branches, other.branches)
        for name in one.nodes.dtype.names:
            assert_array_equal(one.nodes[name], other.nodes[name], err_msg=name)
