"""Invalid data raises an error that names the cause, and leaves the estimator unchanged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from tests.inputs.assertions import assert_fit_rejected, assert_predicts, predict_outputs
from tests.inputs.exemptions import (
    classifiers_only,
    regressors_only,
    single_output_only,
    supervised_only,
)
from treefast import load, save

X = pd.DataFrame({"size": [1.0, 2.0, 3.0], "color": ["r", "g", "b"]})
Y = [0, 1, 0]
BAD_FITS = {
    "no rows": ((X[:0], []), r"0 sample|no rows"),
    "no columns": ((np.zeros((3, 0)), Y), r"0 feature"),
    "one dimension": ((np.zeros(3), Y), r"2D|Reshape"),
    "negative weight": ((X, Y, [1, -1, 1]), r"sample_weight.*negative"),
    "NaN weight": ((X, Y, [1, np.nan, 1]), r"sample_weight.*NaN"),
    "zero weights": ((X, Y, [0, 0, 0]), r"sample_weight.*zero"),
    "too few weights": ((X, Y, [1, 1]), r"sample_weight.*3 rows"),
    "duplicated column": ((X[["size", "size"]], Y), r"duplicated.*size"),
    "complex": ((X.assign(size=[1j, 2, 3]), Y), r"size.*[Cc]omplex"),
    "nested": ((X.assign(size=[[1], [2], [3]]), Y), r"size.*list"),
    "integers too far apart": (
        (pd.DataFrame({"size": [-(2**62), 1 - 2**62, 2**62, 2**62 + 1]}), [0, 1, 0, 1]),
        r"size.*integers",
    ),
    "too many rows": (
        (np.broadcast_to(np.float32(0), (2**31, 1)), np.broadcast_to(0, 2**31)),
        r"rows",
    ),
}
BAD_TARGETS = {
    "lengths differ": ((X, [0, 1]), r"3 and 2"),
    "no target": ((X, None), r"y is None"),
    "NaN target": ((X, [0, np.nan, 1]), r"y.*missing"),
    "None target": ((X, [0, None, 1]), r"y.*missing"),
    "infinite target": ((X, [0, np.inf, 1]), r"y.*infinity"),
}
BAD_PREDICTIONS = {
    "absent column": (X[["color"]], r"lacks.*size"),
    "duplicated column": (X[["size", "size", "color"]], r"duplicated.*size"),
    "text for numbers": (X.assign(size=["1", "big", "3"]), r"size.*text"),
    "dates for numbers": (X.assign(size=pd.Timestamp("2020-01-01")), r"size"),
    "too few columns": (np.zeros((3, 1)), r"1 features.*expecting 2"),
    "no rows": (X[:0], r"0 sample|no rows"),
}
BAD_NUMERIC_TARGETS = [
    (["a", "b", "c"], "text"),
    ([0, 1e200, 1], "too large"),
    ([0, 1e308, 1], "too large"),
    ([0, 1, 2**62 + 1], "too large"),
]
PREDICTION_METHODS = [
    *["predict", "predict_proba", "predict_log_proba", "decision_function"],
    *["apply", "decision_path", "kneighbors", "has_match", "score_samples", "transform"],
    *["staged_predict", "staged_predict_proba", "staged_decision_function"],
]


def iter_prediction_methods(model):
    """Yield each method that takes X. A staged method is run to its first stage."""
    for name in PREDICTION_METHODS:
        if method := getattr(model, name, None):
            yield (lambda X, method=method: next(method(X))) if "staged" in name else method


def test_bad_data_at_fit(estimator_case):
    unfitted, fitted = estimator_case(), estimator_case.fit_fully_grown([[0], [1]], [5, 6])
    expected = predict_outputs(fitted, [[0], [1]])
    for arguments, message in (
        BAD_FITS | BAD_TARGETS if estimator_case.is_supervised else BAD_FITS
    ).values():
        assert_fit_rejected(unfitted, arguments, message)
        assert_fit_rejected(fitted, arguments, message)
    assert_array_equal(predict_outputs(fitted, [[0], [1]]), expected)
    if estimator_case.is_supervised:
        assert_predicts(fitted, [[0], [1]], [5, 6])


@pytest.mark.slow
@pytest.mark.parametrize("case", BAD_PREDICTIONS)
def test_bad_data_at_predict(estimator_case, case):
    X_invalid, message = BAD_PREDICTIONS[case]
    for predict in iter_prediction_methods(estimator_case().fit(X, Y)):
        with pytest.raises((ValueError, TypeError), match=message):
            predict(X_invalid)


def test_unfitted_model_raises_not_fitted_error(estimator_case):
    for predict in iter_prediction_methods(estimator_case()):
        with pytest.raises(NotFittedError):
            predict(X)


@classifiers_only
def test_continuous_targets_for_a_classifier(estimator_case):
    assert_fit_rejected(estimator_case().fit(X, Y), (X, [0.5, 1.5, 2.5]), "continuous")


@regressors_only
def test_bad_targets_for_a_regressor(estimator_case):
    for y, message in BAD_NUMERIC_TARGETS:
        assert_fit_rejected(estimator_case().fit(X, Y), (X, y), message)


@single_output_only
@supervised_only
def test_multiple_outputs_are_rejected(estimator_case):
    assert_fit_rejected(
        estimator_case(), (X, np.column_stack([Y, Y])), "one target, but y has 2 columns"
    )


def test_a_truncated_or_altered_file_is_an_error(estimator_case, tmp_path):
    model, path = estimator_case().fit(X, Y), tmp_path / "model"
    save(model, path)
    assert_array_equal(predict_outputs(load(path), X), predict_outputs(model, X))
    content = path.read_bytes()
    for offset in np.linspace(0, len(content) - 1, 5, dtype=int):
        for corrupt in (
            content[:offset],
            content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :],
        ):
            path.write_bytes(corrupt)
            with pytest.raises(ValueError, match=r"corrupt|not a"):
                load(path)


def test_failed_save_keeps_the_existing_file(estimator_case, tmp_path):
    model, path = estimator_case().fit(X, Y), tmp_path / "model"
    save(model, path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="categorical_features"):
        save(model.set_params(categorical_features=object()), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_categories_of_a_type_that_cannot_match(estimator_case):
    for train_values, test_values in (["J1", "K1"], [10]), ([10, 20], ["K1"]):
        model = estimator_case(categorical_features=["zip"]).fit(
            pd.DataFrame({"zip": train_values}), [0, 1]
        )
        with pytest.raises(ValueError, match=r"'zip'.*text"):
            predict_outputs(model, pd.DataFrame({"zip": test_values}))
