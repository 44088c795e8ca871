"""The baselines with numeric inputs accept raw DataFrames, and follow scikit-learn's API."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import treefast
from tests.persistence.models import CLASSES, X
from treefast.baselines import KNeighborsClassifier, MLPClassifier, Perceptron, RoteClassifier
from treefast.baselines.encoding import learn_encoding
from treefast.data import read_features

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
MODELS = [
    KNeighborsClassifier(3),
    Perceptron(),
    MLPClassifier(8, learning_rate_init=0.1, max_iter=20, random_state=0),
    RoteClassifier(),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


def compute_scores(model, rows):
    return getattr(model, "predict_proba", getattr(model, "decision_function", None))(rows)


@pytest.mark.slow
def test_sklearns_checks(model):
    shuffles = {"check_sample_weight_equivalence_on_dense_data": "It shuffles the rows."}
    expected_failures = shuffles if hasattr(model, "shuffle") else {}
    results = check_estimator(
        model, expected_failed_checks=expected_failures, on_skip=None, on_fail=None
    )
    assert [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ] == []


def test_inputs_are_numeric_then_missing_indicators_then_one_hot():
    rows = [["a", 1.0, 7], ["a", 3.0, 7], ["b", None, 7], ["c", 2.0, 7]]
    schema, encoded = read_features(rows)
    encoding = learn_encoding(schema, encoded, None, "range", max_categories=2)
    expected = [[0, 0, 0, 1, 0], [1, 0, 0, 1, 0], [0.5, 0, 1, 0, 1], [0.5, 0, 0, 0, 1]]
    assert_allclose(encoding.transform(encoded), expected)
    standard = learn_encoding(schema, encoded, None, "standard").transform(encoded)
    assert_allclose(standard[:, 0], np.array([-1, 1, 0, 0]) * 1.5**0.5)


@pytest.mark.parametrize("value", [0.1, None, "a"])
def test_constant_features_give_the_majority_class(model, value, tmp_path):
    assert model.fit([[value]], ["only"]).predict([[None]]).tolist() == ["only"]
    treefast.save(model.fit([[value]] * 9, list("bbbbbbbba")), tmp_path / "model")
    assert treefast.load(tmp_path / "model").predict([[value], [None]]).tolist() == ["b", "b"]


def test_rows_with_zero_weight_are_ignored(model):
    frame = X.drop(columns=["when", "id"])
    frame.loc[0, ["depth", "colour"]] = np.inf, "only here"
    weights = np.arange(len(X)) % 3
    weighted = compute_scores(model.fit(frame, CLASSES, weights), frame[1:])
    model.fit(frame[weights > 0], CLASSES[weights > 0], weights[weights > 0])
    assert_allclose(weighted, compute_scores(model, frame[1:]))


@pytest.mark.parametrize("model", MODELS[:3], ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("number", [np.inf, -1.5e308])
def test_the_error_for_an_overflowing_value_names_its_column(model, number):
    model, invalid = clone(model).fit(X, CLASSES), X.assign(depth=number)
    for call in model.predict, lambda rows: model.fit(rows, CLASSES):
        with pytest.raises(ValueError, match=r"'depth'.*infinite or too large"):
            call(invalid)
