"""The Tweedie loss, against scikit-learn's deviance and its special cases."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_tweedie_deviance

from tests.ensemble.boosting.boosters import (
    assert_same_model,
    make_booster,
    make_numeric_data,
    parametrize_search,
)


def make_claims():
    X, means, weights = make_numeric_data("tweedie")
    rng = np.random.default_rng(0)
    return X, rng.gamma(2 * rng.poisson(means)), weights


@parametrize_search
@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_the_extreme_powers_are_poisson_and_gamma(search, power, loss):
    X, y, weights = make_numeric_data(loss)
    expected = make_booster(search, loss).fit(X, y, weights)
    model = make_booster(search, "tweedie", tweedie_power=power)
    assert_same_model(model.fit(X, y, weights), expected)
    model.set_params(tweedie_power=power + (1.5 - power) * 1e-7).fit(X, y, weights)
    assert_allclose(model.predict(X), expected.predict(X), rtol=1e-5)


@parametrize_search
@pytest.mark.parametrize("power", [1.1, 1.9])
def test_the_curve_follows_the_deviance(search, power):
    X, y, weights = make_claims()
    model = make_booster(search, "tweedie", tweedie_power=power)
    model.fit(X, y, weights, X_val=X[:100], y_val=y[:100])
    deviances = [
        mean_tweedie_deviance(y[:100], each, power=power) for each in model.staged_predict(X[:100])
    ]
    assert_allclose(2 * np.diff(model.curves_.to_array()[1:, 1]), np.diff(deviances))
    assert deviances[-1] < deviances[0]


@parametrize_search
def test_the_units_of_y_change_nothing(search):
    X, y, _ = make_claims()
    model = make_booster(search, "tweedie", 100, n_iter_no_change=2, tol=1e-2, tweedie_power=1.2)
    expected, n_rounds = model.fit(X, y).predict(X), len(model.curves_.points)
    assert 3 < n_rounds < 100
    for unit in 1e-30, 1e30:
        assert_allclose(model.fit(X, unit * y).predict(X), unit * expected, rtol=1e-7)
        assert len(model.curves_.points) == n_rounds


@parametrize_search
def test_invalid_targets_are_named(search):
    model, X = make_booster(search, "tweedie"), [[0], [1]]
    with pytest.raises(ValueError, match=r"tweedie_power=1.5 requires non-negative y, got -2"):
        model.fit(X, [1, -2])
    with pytest.raises(ValueError, match="non-negative y_val, got -2"):
        model.fit(X, [1, 0], X_val=X, y_val=[1, -2])
    with pytest.raises(ValueError, match="only zeros"):
        model.fit(X, [0, 0])
    with pytest.raises(ValueError, match="strictly positive y, got 0"):
        model.set_params(tweedie_power=2).fit(X, [1, 0])
