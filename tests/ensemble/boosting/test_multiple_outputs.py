"""Several quantiles or several targets in one fit, against one fit for each."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.metrics import d2_pinball_score

from tests.ensemble.boosting.boosters import (
    REGRESSION_LOSSES,
    assert_same_model,
    get_quantile_parameter,
    get_round_parameter,
    make_booster,
    make_numeric_data,
    parametrize_search,
)
from tests.ensemble.boosting.naive import DERIVATIVES

QUANTILES = [0.4, 0.5, 0.55]
UNITS = np.array([1e-6, 1, 1e9])
TARGET_LOSSES = [*REGRESSION_LOSSES, "tweedie", DERIVATIVES["squared_error"]]
parametrize_target_loss = pytest.mark.parametrize("loss", TARGET_LOSSES)


def make_quantile_booster(search, quantile, **options):
    return make_booster(search, "quantile", **get_quantile_parameter(search, quantile), **options)


def make_targets():
    """Each positive target depends on another feature, and the first is mostly noise."""
    X, _, weights = make_numeric_data()
    noise = np.random.default_rng(1).normal(size=(len(X), 3)) * [2, 0.5, 0.1]
    return X, np.exp((X[:, :3] + noise) / 4), weights


@parametrize_search
@pytest.mark.parametrize("has_offset", [False, True])
def test_quantiles_are_the_sorted_predictions_of_separate_fits(search, has_offset):
    X, y, weights = make_numeric_data()
    new_X, offset = make_numeric_data(seed=1)[0], X[:, 0] if has_offset else None
    options = {"subsample": 0.8, "learning_rate": 0.5}
    models = [
        make_quantile_booster(search, each, **options).fit(X, y, weights, offset=offset)
        for each in [np.array(QUANTILES), *QUANTILES]
    ]
    staged = [model.staged_predict(new_X, offset=offset) for model in models]
    for actual, *separate in zip(*staged, strict=True):
        assert_array_equal(actual, np.sort(np.transpose(separate), axis=1))
    assert (np.diff(separate, axis=0) < 0).any()
    assert_array_equal(models[0].predict(new_X, offset=offset), actual)
    scores = [d2_pinball_score(y, actual[:, i], alpha=each) for i, each in enumerate(QUANTILES)]
    assert_allclose(models[0].score(new_X, y, offset=offset), np.mean(scores))


@parametrize_search
def test_a_list_of_one_quantile_gives_one_column(search):
    X, y, _ = make_numeric_data()
    one, listed = (make_quantile_booster(search, each).fit(X, y) for each in (0.3, [0.3]))
    assert_array_equal(listed.predict(X), one.predict(X)[:, None], strict=True)


def test_init_starts_every_quantile():
    X, y, _ = make_numeric_data()
    model = make_quantile_booster("exact", QUANTILES, init=DummyRegressor(), learning_rate=0)
    assert_allclose(model.fit(X, y).predict(X), np.full((len(X), 3), y.mean()))
    assert model.apply(X).shape == (len(X), 5, 3)


@parametrize_search
def test_quantiles_stop_early_and_resume(search):
    X, y, _ = make_numeric_data()
    options = {"n_iter_no_change": 2, "learning_rate": 0.8}
    expected = make_quantile_booster(search, QUANTILES, n_rounds=60, n_jobs=2, **options).fit(X, y)
    assert 2 < expected.best_iteration_ < 50
    model = make_quantile_booster(search, QUANTILES, n_rounds=2, warm_start=True, **options)
    model.fit(X, y).set_params(**get_round_parameter(search, 60))
    assert_same_model(model.fit(X, y), expected)
    with pytest.raises(ValueError, match="quantiles must stay 3, got 2"):
        model.set_params(**get_quantile_parameter(search, QUANTILES[:2])).fit(X, y)


@pytest.mark.parametrize(
    ("options", "n_targets", "message"),
    [
        ({"quantile": [0.9, 0.1]}, 1, r"'quantile'.*strictly increasing.*\[0.9, 0.1\]"),
        ({"loss": "huber"}, 1, "loss='huber'"),
        ({"scoring": "r2"}, 1, "scoring='r2'"),
        ({}, 3, "3 target"),
    ],
)
def test_invalid_uses_of_quantiles_are_named(options, n_targets, message):
    X, Y, _ = make_targets()
    with pytest.raises(ValueError, match=message):
        make_quantile_booster("histogram", QUANTILES).set_params(**options).fit(X, Y[:, :n_targets])


@parametrize_target_loss
def test_targets_are_fitted_as_they_would_be_alone(loss):
    X, Y, weights = make_targets()
    Y, offset = Y * UNITS, X[:, 1:] * 1e-7
    options = {"subsample": 0.8, "monotonic_cst": [1, 0, 0, 0], "n_jobs": 2}
    model = make_booster("histogram", loss, **options)
    predictions, importances = [], []
    for y, column in zip(Y.T, offset.T, strict=True):
        predictions.append(model.fit(X, y, weights, offset=column).predict(X, offset=column))
        importances.append(model.feature_importances_)
    model.fit(X, pd.DataFrame(Y), weights, offset=offset)
    assert_array_equal(model.predict(X, offset=offset), np.transpose(predictions))
    assert_allclose(model.feature_importances_, np.mean(importances, axis=0))
    assert model.estimators_[0, 2].predict(X).shape == (len(X),)


@parametrize_target_loss
def test_the_units_of_the_targets_do_not_affect_early_stopping(loss):
    X, Y, _ = make_targets()
    model = make_booster("histogram", loss, 50, n_iter_no_change=2, tol=1e-3, learning_rate=0.5)
    expected = np.diff(model.fit(X, Y).curves_.to_array()[:, 1])
    assert 3 < len(expected) < 50
    for units in 2.0 ** np.array([[-20, 0, 30], [30, 0, -20]]):
        assert_allclose(np.diff(model.fit(X, Y * units).curves_.to_array()[:, 1]), expected, 1e-5)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_a_constant_target_does_not_affect_early_stopping(loss):
    X, Y, _ = make_targets()
    model = make_booster("histogram", loss, 50, n_iter_no_change=2, tol=0, learning_rate=0.5)
    expected = model.fit(X, Y[:, 1]).predict(X)
    predictions = model.fit(X, np.c_[Y[:, 1], np.full(len(X), 1e9 / 7)]).predict(X)
    assert_array_equal(predictions[:, 0], expected)
    assert_allclose(predictions[:, 1], 1e9 / 7)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_a_scorer_receives_all_targets(scoring):
    X, Y, _ = make_targets()
    model = make_booster("histogram", n_iter_no_change=2, scoring=scoring)
    model.fit(X, Y * UNITS, X_val=X[:50], y_val=Y[:50] * UNITS)
    assert_allclose(model.validation_score_[-1], model.score(X[:50], Y[:50] * UNITS))
