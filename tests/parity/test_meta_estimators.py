"""scikit-learn's meta-estimators accept raw DataFrames, and agree with direct fits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.parity.raw_frames import FOLDS, MODELS, fit_folds, make_frame, make_target, take_rows
from tests.support.estimators import predict_outputs

CLASSIFIERS = [each for each in MODELS if is_classifier(each)]
REGRESSORS = [each for each in MODELS if not is_classifier(each)]
MODELS_WITH_IMPORTANCES = [each for each in MODELS if hasattr(type(each), "feature_importances_")]


def parametrize_models(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def add_names(models):
    return [(type(model).__name__, model) for model in models]


def predict_last_output(model, X):
    """A number for each row: the prediction, or the second class's probability."""
    return predict_outputs(model, X).reshape(len(X), -1)[:, -1]


@pytest.fixture(params=[pd, pl], ids=["pandas", "polars"])
def X(request):
    return make_frame(request.param)


@pytest.mark.parametrize("models", [CLASSIFIERS, REGRESSORS], ids=["classification", "regression"])
def test_voting_averages_the_models(models, X):
    y = make_target(models[0])
    if is_classifier(models[0]):
        voting = VotingClassifier(add_names(models), voting="soft")
    else:
        voting = VotingRegressor(add_names(models))
    expected = np.mean([predict_outputs(clone(model).fit(X, y), X) for model in models], axis=0)
    assert_allclose(predict_outputs(voting.fit(X, y), X), expected)
    assert voting.score(X, y) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("models", [CLASSIFIERS, REGRESSORS], ids=["classification", "regression"])
def test_stacking_learns_from_held_out_predictions(models, X):
    y = make_target(models[0])
    if is_classifier(models[0]):
        stack = StackingClassifier(add_names(models), LogisticRegression(), cv=FOLDS)
    else:
        stack = StackingRegressor(add_names(models), LinearRegression(), cv=FOLDS)
    held_out = [
        np.concatenate(
            [predict_last_output(fit, take_rows(X, test)) for fit, test in fit_folds(model, X, y)]
        )
        for model in models
    ]
    final = clone(stack.final_estimator).fit(np.transpose(held_out), y)
    inputs = np.transpose([predict_last_output(clone(model).fit(X, y), X) for model in models])
    assert_allclose(predict_outputs(stack.fit(X, y), X), predict_outputs(final, inputs), atol=1e-6)


def test_stacking_passes_the_raw_columns_through(X):
    model = REGRESSORS[0]
    y = make_target(model)
    stack = StackingRegressor(add_names(REGRESSORS[1:3]), model, cv=FOLDS, passthrough=True)
    assert stack.fit(X, y).score(X, y) > 0.8
    assert stack.final_estimator_.is_categorical_.tolist() == [0, 0, 0, 1, 0, 1]


@parametrize_models(CLASSIFIERS)
def test_calibration_maps_held_out_scores(model, X):
    y, expected = make_target(model), []
    for fit, test in fit_folds(model, X, y):
        has_scores = hasattr(fit, "decision_function")
        scores = fit.decision_function(X) if has_scores else predict_last_output(fit, X)
        curve = IsotonicRegression(out_of_bounds="clip").fit(scores[test], y[test] == "yes")
        expected.append(curve.predict(scores))
    calibrated = CalibratedClassifierCV(model, method="isotonic", cv=FOLDS).fit(X, y)
    assert_allclose(predict_last_output(calibrated, X), np.mean(expected, axis=0), atol=1e-12)


@pytest.mark.slow
@parametrize_models(  # One random tree also splits on noise, which RFECV can then keep.
    [each for each in MODELS_WITH_IMPORTANCES if getattr(each, "splitter", "best") == "best"]
)
def test_rfe_selects_the_informative_features(model, X):
    y, selected = make_target(model), ["size", "color"]
    expected = clone(model).fit(X[selected], y).predict(X[selected])
    for selector in RFE(model, n_features_to_select=2), RFECV(model, step=2, cv=FOLDS):
        assert selector.fit(X, y).get_feature_names_out().tolist() == selected
        assert_array_equal(selector.predict(X), expected)


@pytest.mark.slow
@pytest.mark.parametrize("keeps_frames", [False, True])
@parametrize_models(MODELS_WITH_IMPORTANCES)
def test_selection_feeds_the_next_step(model, X, keeps_frames):
    y, selected = make_target(model), ["size", "color"]
    pipeline = make_pipeline(SelectFromModel(model, threshold=-np.inf, max_features=2), model)
    pipeline = clone(pipeline)
    if keeps_frames:
        pipeline.set_output(transform="pandas" if isinstance(X, pd.DataFrame) else "polars")
    assert pipeline.fit(X, y)[0].get_feature_names_out().tolist() == selected
    assert_allclose(
        predict_outputs(pipeline, X), predict_outputs(clone(model).fit(X[selected], y), X[selected])
    )


@pytest.mark.slow
@pytest.mark.parametrize("keeps_frames", [False, True])
@parametrize_models(MODELS)
def test_columns_pass_through_a_transformer(model, X, keeps_frames):
    """Scaling a column moves no row across a threshold."""
    y = make_target(model)
    columns = ColumnTransformer([("scaled", StandardScaler(), ["size"])], remainder="passthrough")
    if keeps_frames:
        columns.set_output(transform="pandas" if isinstance(X, pd.DataFrame) else "polars")
    pipeline = make_pipeline(columns, clone(model)).fit(X, y)
    assert pipeline[-1].is_categorical_.tolist() == [False, True, False, True]
    assert_allclose(predict_outputs(pipeline, X), predict_outputs(clone(model).fit(X, y), X))
