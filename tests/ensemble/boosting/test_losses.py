"""The engine's losses and derivatives, and user-defined losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from tests.ensemble.boosting.boosters import (
    QUANTILE,
    get_round_parameter,
    make_booster,
    make_numeric_data,
    parametrize_search,
    predict_raw,
)
from tests.ensemble.boosting.naive import DERIVATIVES, LOSS_FUNCTIONS
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.support.thread_pool import ThreadPool

SLOPES = {"pinball": (0.8, -0.2), "huber": (1, -1)}


def compute_mean_loss(scores):
    loss, weight = scores.sum_losses(1, ThreadPool(1)).sum(axis=1)
    return loss / weight


def make_raw_predictions(kind, y, values, weights=None):
    scores = RawPredictions(kind, y[:, None], weights, np.atleast_2d(values).copy())
    scores.set_slopes(*SLOPES.get(kind, (0, 0)))
    scores.set_tweedie_power(1.3)
    scores.update_probabilities(ThreadPool(1))
    return scores


def assert_derivatives(pairs, compute_shifted_loss, has_curvature=True):
    below, center, above = (compute_shifted_loss(step) for step in (-1e-4, 0, 1e-4))
    assert_allclose(pairs[:, 0], (below - above) / 2e-4, rtol=1e-6, atol=1e-8)
    expected = (below - 2 * center + above) / 1e-8 if has_curvature else 1
    assert_allclose(pairs[:, 1], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", LOSS_FUNCTIONS)
def test_losses_and_their_numerical_derivatives(kind):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=700) * 2, rng.random(700)
    y = rng.integers(2, size=700) if kind in ("logistic", "exponential") else rng.gamma(2, size=700)
    scores, loss = make_raw_predictions(kind, y * 1.0, values, weights), LOSS_FUNCTIONS[kind]
    expected = np.average(loss(y, values), weights=weights)
    assert_allclose(compute_mean_loss(scores), expected, rtol=1e-13)
    pairs = scores.compute_gradient_pairs(0, ThreadPool(1))
    assert_derivatives(pairs, lambda step: loss(y, values + step), kind not in SLOPES)


@pytest.mark.parametrize("output", range(4))
def test_softmax_and_its_numerical_derivatives(output):
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(4, 700)) * 3, rng.integers(4, size=700)

    def compute_shifted_loss(step):
        moved = values + step * np.eye(4)[:, [output]]
        return logsumexp(moved, axis=0) - moved[y, np.arange(700)]

    scores = make_raw_predictions("softmax", y, values)
    assert_allclose(compute_mean_loss(scores), compute_shifted_loss(0).mean(), rtol=1e-13)
    assert_derivatives(scores.compute_gradient_pairs(output, ThreadPool(1)), compute_shifted_loss)


def test_exp_matches_numpy():
    x = np.concatenate([np.linspace(-700, 700, 100_001), np.linspace(-1, 1, 10_001), [1e-300]])
    hessians = make_raw_predictions("poisson", np.zeros(len(x)), x).compute_gradient_pairs(
        0, ThreadPool(1)
    )[:, 1]
    assert_allclose(hessians, np.exp(x), rtol=1e-15)


def test_log_matches_numpy():
    for difference in np.concatenate([np.linspace(-30, 30, 301), np.linspace(30, 650, 100)]):
        scores = make_raw_predictions("softmax", np.zeros(1, int), np.array([[0], [difference]]))
        assert_allclose(compute_mean_loss(scores), np.logaddexp(0, difference), 2e-15, 5e-16)


@pytest.mark.parametrize("kind", ["poisson", "gamma", "logistic", "exponential"])
def test_derivatives_stay_finite_at_extreme_predictions(kind):
    scores = make_raw_predictions(
        kind, np.array([1.0, 1, 0, 0]), np.array([-1e300, 1e300, -800, 800])
    )
    assert np.isfinite(scores.compute_gradient_pairs(0, ThreadPool(1))).all()


@parametrize_search
def test_a_quantile_covers_its_fraction_of_rows(search):
    X, y, _ = make_numeric_data(n_rows=3000)
    model = make_booster(search, "quantile", 40, min_samples_leaf=50).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(QUANTILE, abs=0.025)


@parametrize_search
@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_non_smooth_loss_learns_from_a_target_that_is_mostly_zero(search, loss, sign):
    X = np.arange(200.0)[:, None]
    y = sign * 5.0 * (X[:, 0] >= 180)
    assert_allclose(
        make_booster(search, loss, 20, learning_rate=0.5).fit(X, y).predict(X), y, atol=0.01
    )


@parametrize_search
@pytest.mark.parametrize("loss", ["log_loss", "exponential", "multiclass", "poisson", "gamma"])
def test_full_steps_on_separable_rows_stay_finite(search, loss):
    X, y, _ = make_numeric_data(loss, 100)
    y = y * (y > 1) if loss == "poisson" else y
    model = make_booster(search, loss, 100, learning_rate=1.0, max_depth=6).fit(X, y)
    assert model.score(X, y) > 0.99
    assert np.isfinite(predict_raw(model, X)).all()


def cross_entropy_derivatives(y, scores):
    probabilities = softmax(scores, axis=1)
    return probabilities - np.eye(scores.shape[1])[y], probabilities * (1 - probabilities)


@parametrize_search
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss", "multiclass"])
def test_a_custom_loss_matches_the_equivalent_built_in_loss(search, loss):
    X, y, weights = make_numeric_data(loss)
    function = DERIVATIVES.get(loss, cross_entropy_derivatives)
    given = make_booster(search, loss, function=function, subsample=0.8).fit(X, y, weights)
    named = make_booster(search, loss, subsample=0.8).fit(X, y, weights)
    link = np.exp if loss == "poisson" else np.asarray
    assert_allclose(link(predict_raw(given, X)), predict_raw(named, X), atol=1e-9)


def squared_error_derivatives(y, scores):
    return scores - y, 1


@parametrize_search
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_scale_of_a_custom_loss_is_ignored(search, scale):
    X, y, _ = make_numeric_data()
    model = make_booster(search, function=lambda y, scores: (scale * (scores - y), scale)).fit(X, y)
    assert_allclose(model.predict(X), make_booster(search).fit(X, y).predict(X), atol=1e-9)


@parametrize_search
def test_a_custom_loss_curve_is_the_change_in_loss(search):
    X, y, _ = make_numeric_data()
    model = make_booster(search, function=squared_error_derivatives).fit(
        X[:300], y[:300], X_val=X[300:], y_val=y[300:]
    )
    stages = [y[:300].mean(), *model.staged_predict(X[300:])]
    losses = np.array([np.mean((y[300:] - each) ** 2) / 2 for each in stages])
    change = losses - losses[0]
    assert_allclose(model.validation_score_, change[1:] if search == "exact" else -change)


@parametrize_search
def test_a_custom_loss_curve_continues_after_a_warm_start(search):
    X, y, _ = make_numeric_data()
    single_fit = make_booster(
        search, n_rounds=12, function=squared_error_derivatives, n_iter_no_change=3
    ).fit(X, y)
    model = make_booster(
        search, function=squared_error_derivatives, n_iter_no_change=3, warm_start=True
    ).fit(X, y)
    model.set_params(**get_round_parameter(search, 12)).fit(X, y)
    assert_allclose(model.validation_score_, single_fit.validation_score_)
    assert_allclose(model.train_score_, single_fit.train_score_)


@parametrize_search
def test_a_custom_loss_may_have_zero_validation_hessians(search):
    def huber(y, scores):
        return np.clip(scores - y, -3, 3), abs(scores - y) < 3

    X, y, _ = make_numeric_data()
    model = make_booster(search, function=huber).fit(X, y, X_val=X[:2], y_val=[100, -100])
    assert_array_equal(model.predict(X), make_booster(search, function=huber).fit(X, y).predict(X))


@parametrize_search
def test_a_custom_loss_may_overwrite_its_arguments(search):
    def overwrite_arguments(y, scores):
        scores -= y
        y[:] = 0
        return scores, 1

    X, y, _ = make_numeric_data()
    model = make_booster(search, function=overwrite_arguments).fit(X, y)
    assert_allclose(model.predict(X), make_booster(search).fit(X, y).predict(X), atol=1e-9)


@parametrize_search
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, scores: None, "must return"),
        (lambda y, scores: scores - y, "must return"),
        (lambda y, scores: (scores[1:], 1), "shape"),
        (lambda y, scores: (scores + 1j, 1), "must return"),
        (lambda y, scores: (scores * np.nan, 1), "not finite"),
        (lambda y, scores: (scores - y, -1), "negative"),
        (lambda y, scores: (scores - y, 0), "all zero"),
    ],
)
def test_an_invalid_custom_loss_is_rejected(search, function, message):
    with pytest.raises(ValueError, match=message):
        make_booster(search, function=function).fit(*make_numeric_data())
