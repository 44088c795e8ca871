"""Offsets in fitting, validation, prediction and scikit-learn's meta-estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from tests.ensemble.boosting.boosters import (
    QUANTILE,
    assert_same_model,
    get_round_parameter,
    make_booster,
    make_numeric_data,
    parametrize_loss,
    parametrize_search,
    predict_raw,
)
from tests.ensemble.boosting.naive import DERIVATIVES

GRADIENTS = {loss: lambda y, score, f=f: f(y, score)[0] for loss, f in DERIVATIVES.items()} | {
    "tweedie": lambda y, score: np.exp(score / 2) - y * np.exp(-score / 2),
    "exponential": lambda y, score: (1 - 2 * y) * np.exp((1 - 2 * y) * score),
    "multiclass": lambda y, score: softmax(score, axis=1) - np.eye(3)[y],
}


def make_offset_data(loss, scale=1):
    X, y, weights = make_numeric_data(loss)
    shape = (len(y), 3) if loss == "multiclass" else len(y)
    return X, y, weights, np.random.default_rng(1).normal(2, scale, shape)


@pytest.mark.parametrize("is_custom", [False, True])
@pytest.mark.parametrize("scale", [1, 10])
@pytest.mark.parametrize("loss", GRADIENTS)
def test_the_baseline_has_a_zero_mean_gradient(loss, scale, is_custom):
    X, y, weights, offset = make_offset_data(loss, scale)
    function = (lambda y, score: (GRADIENTS[loss](y, score), 1)) if is_custom else None
    model = make_booster("histogram", loss, 1, function, learning_rate=1e-9)
    gradients = GRADIENTS[loss](
        y, offset + model.fit(X, y, weights, offset=offset).stages_.baseline
    )
    assert_allclose(weights @ gradients / (weights @ np.abs(gradients)), 0, atol=1e-6)


@parametrize_search
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
def test_an_identity_offset_is_subtracted_from_y(search, loss):
    X, y, weights, offset = make_offset_data(loss)
    y, offset, weights = y.round(), offset.round(), weights.round()  # Ties stay exact.
    model = make_booster(search, loss, 1)
    expected = model.fit(X, y - offset, weights).predict(X) + offset
    assert_allclose(model.fit(X, y, weights, offset=offset).predict(X, offset=offset), expected)
    quantile = np.quantile((y - offset).repeat(weights.astype(int)), QUANTILE)
    assert loss != "quantile" or model.stages_.baseline == pytest.approx(quantile)


@pytest.mark.parametrize("init", [None, DummyRegressor()])
@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_a_log_exposure_is_a_weighted_fit_to_the_rate(power, init):
    X, y, _, offset = make_offset_data("tweedie")
    options = {"init": init, "tweedie_power": power, "min_child_weight": 1e-9}
    model, exposure = make_booster("exact", "tweedie", **options), np.exp(offset)
    rates = model.fit(X, y / exposure, exposure ** (2 - power)).predict(X)
    assert_allclose(model.fit(X, y, offset=offset).predict(X, offset=0), rates)
    assert_allclose(model.predict(X, offset=offset), rates * exposure)


def test_a_classifier_with_init_starts_calibrated():
    X, y, _, offset = make_offset_data("log_loss")
    model = make_booster("exact", "log_loss", init=DummyClassifier(), learning_rate=0)
    probabilities = model.fit(X, y, offset=offset).predict_proba(X, offset=offset)
    assert_allclose(probabilities[:, 1].mean(), y.mean(), rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared_error", "log_loss", "multiclass"])
def test_the_margin_of_a_model_continues_it(loss):
    X, y, weights = make_numeric_data(loss)
    margin = predict_raw(make_booster("exact", loss, 2).fit(X, y, weights), X)
    model = make_booster("exact", loss, 3, init="zero").fit(X, y, weights, offset=margin)
    expected = make_booster("exact", loss, 5).fit(X, y, weights)
    assert_allclose(model._raw_predict(X, margin), expected._raw_predict(X), atol=1e-12)


@parametrize_search
@parametrize_loss
def test_validation_and_warm_start_carry_the_offset(search, loss):
    X, y, _, offset = make_offset_data(loss)
    arguments = {"offset": offset, "X_val": X, "y_val": y, "offset_val": offset}
    expected = make_booster(search, loss, 3).fit(X, y, **arguments)
    if loss != "huber":  # Its validation loss has its own limit.
        assert_allclose(expected.validation_score_, expected.train_score_)
    model = make_booster(search, loss, 1, warm_start=True).fit(X, y, **arguments)
    model.set_params(**get_round_parameter(search, 3))
    with pytest.raises(ValueError, match=r"warm_start.*offset"):
        model.fit(X, y)
    assert_same_model(model.fit(X, y, **arguments), expected)


@pytest.mark.parametrize("scoring", [None, "r2", lambda model, X, y: r2_score(y, model.predict(X))])
def test_early_stopping_scores_with_the_offset(scoring):
    X, y, _, offset = make_offset_data("squared_error")
    model = make_booster("histogram", n_iter_no_change=2, scoring=scoring, validation_fraction=0.3)
    model.fit(X, y + offset, offset=offset, X_val=X[:99], y_val=y[:99], offset_val=offset[:99] - 2)
    expected = model.score(X[:99], y[:99], offset=offset[:99] - 2)
    assert_allclose(model.validation_score_[-1], expected)
    model.fit(X, y + 100 * offset, offset=100 * offset)
    assert model.validation_score_.min() > 0.999


@parametrize_search
def test_every_prediction_method_adds_the_offset_and_requires_it(search):
    X, y, _, offset = make_offset_data("log_loss")
    model = make_booster(search, "log_loss").fit(X, y, offset=offset)
    scores = model.decision_function(X, offset=0) + offset
    probabilities = expit(np.c_[-scores, scores])
    results = {"decision_function": scores, "predict": scores > 0, "predict_proba": probabilities}
    for name, expected in results.items():
        *_, staged = getattr(model, f"staged_{name}")(X, offset=offset)
        assert_allclose(staged.squeeze(), expected)
        assert_allclose(getattr(model, name)(X, offset=offset), expected)
    assert_allclose(model.predict_log_proba(X, offset=offset), np.log(probabilities))
    assert model.score(X, y, offset=offset) == np.mean((scores > 0) == y)
    for name in [*results, *(f"staged_{name}" for name in results), "predict_log_proba"]:
        with pytest.raises(ValueError, match="fitted with an offset"):
            getattr(model, name)(X)
    assert not model.fit(X, y).requires_offset_


@parametrize_search
def test_metadata_routing_carries_the_offset(search):
    X, y, _, offset = make_offset_data("poisson")
    model, folds = make_booster(search, "poisson"), list(KFold(2).split(X))
    expected = [
        model.fit(X[train], y[train], offset=offset[train]).score(
            X[test], y[test], offset=offset[test]
        )
        for train, test in folds
    ]
    options = {"cv": folds, "params": {"offset": offset}}
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(model)
        assert_array_equal(cross_validate(pipeline, X, y, **options)["test_score"], expected)
        actual = pipeline.fit(X, y, offset=offset).predict(X, offset=offset)
        assert_array_equal(actual, model.predict(X, offset=offset))
        with pytest.raises(ValueError, match="fitted with an offset"):
            cross_validate(model, X, y, scoring="r2", error_score="raise", **options)
    with pytest.raises(ValueError, match="fitted with an offset"):
        cross_val_predict(model, X, y, **options)


def test_invalid_offsets_are_named():
    X, y, _, offset = make_offset_data("multiclass")
    model = make_booster("histogram", "multiclass")
    with pytest.raises(ValueError, match=r"offset must have shape \(400, 3\), got \(400,\)"):
        model.fit(X, y, offset=offset[:, 0])
    with pytest.raises(ValueError, match="both offset and offset_val"):
        model.fit(X, y, offset=offset, X_val=X, y_val=y)
    with pytest.raises(ValueError, match=r"offset_val must be finite.*got inf"):
        model.fit(X, y, offset=offset, X_val=X, y_val=y, offset_val=np.inf)
    with pytest.raises(ValueError, match=r"got 365.0 in row 0.*logarithm"):
        make_booster("histogram", "poisson").fit(X, y, offset=365)
