"""Reference out-of-bag estimates, computed with a loop over the base estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from tests.support.estimators import predict_outputs

# For tests that set `oob_score` with too few members to leave every row out.
ignore_missing_oob_scores = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


def compute_bootstrap_weights(weights):
    """Return each row's weight per draw, by the formula in docs/bagging.md."""
    positive = weights[weights > 0]
    reference = min((positive**2).sum() / positive.sum(), 2 * positive.mean())
    return np.array([min(max(weight, reference), 10 * weight) for weight in weights])


def get_oob_predictions(model):
    return model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_


def iter_oob_estimates(model, X):
    """After each estimator, yield each row's mean prediction from those not trained on it."""
    predictions = []
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        prediction = np.ma.array(predict_outputs(member, X))
        if getattr(model, "voting", None) == "hard":
            prediction = np.ma.array(np.eye(model.n_classes_)[member.predict(X)])
        prediction[rows] = np.ma.masked
        predictions.append(prediction)
        yield np.ma.stack(predictions).mean(axis=0).filled(np.nan)


def assert_oob_matches_oracle(model, problem):
    errors = []
    for estimate in iter_oob_estimates(model, problem.to_frame()):
        is_scored = ~np.isnan(estimate.reshape(len(estimate), -1)[:, 0])
        y, weights = problem.y[is_scored].squeeze(), problem.weights[is_scored]
        predicted = (
            estimate[is_scored].argmax(axis=1) if is_classifier(model) else estimate[is_scored]
        )
        losses = predicted != y if is_classifier(model) else (predicted - y) ** 2
        errors.append(np.average(losses, axis=0, weights=weights).mean())
    assert not is_scored.all()
    assert_allclose(get_oob_predictions(model), estimate)
    assert_allclose(model.oob_errors_, errors)
    metric = accuracy_score if is_classifier(model) else r2_score
    assert model.oob_score_ == pytest.approx(metric(y, predicted, sample_weight=weights))
