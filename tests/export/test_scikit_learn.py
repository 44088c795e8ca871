import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence

import treefast as tf
from treefast.export import UnsupportedModelError

RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((200, 3)) < 0.15, np.nan, RANDOM.normal(size=(200, 3)))
NUMBERS = np.nan_to_num(X, nan=3)[:, :2] + RANDOM.normal(size=(200, 2))
LABELS = np.array(["a", "b", "c"])[np.c_[np.digitize(NUMBERS[:, 0], [0, 1]), NUMBERS[:, 1] > 0]]
MODELS = [
    (tf.DecisionTreeClassifier(criterion="gain_ratio"), tree.DecisionTreeClassifier),
    (tf.DecisionTreeRegressor(criterion="absolute_error"), tree.DecisionTreeRegressor),
    (tf.RandomForestClassifier(7, max_depth=5, random_state=0), ensemble.RandomForestClassifier),
    (tf.RandomForestRegressor(7, random_state=0), ensemble.RandomForestRegressor),
    (tf.ExtraTreesClassifier(7, random_state=0), ensemble.ExtraTreesClassifier),
    (tf.ExtraTreesRegressor(7, random_state=0), ensemble.ExtraTreesRegressor),
]


def make_rows_near_thresholds(model):
    first = getattr(model, "estimators_", [model])[0].tree_
    thresholds = first.threshold[np.isfinite(first.threshold)].astype(np.float32)
    near = np.r_[thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)]
    return np.r_[X.astype(np.float32), np.repeat(near[:, None], 3, axis=1)]


@pytest.mark.parametrize("outputs", [0, slice(None)], ids=["one output", "two outputs"])
@pytest.mark.parametrize(("model", "expected_type"), MODELS)
def test_predictions_are_identical_on_float32(model, expected_type, outputs):
    y = (LABELS if is_classifier(model) else NUMBERS)[:, outputs]
    model = clone(model).fit(X, y)
    converted, rows = (
        pickle.loads(pickle.dumps(tf.to_sklearn(model))),
        make_rows_near_thresholds(model),
    )
    assert type(converted) is expected_type
    assert_array_equal(converted.predict(rows), model.predict(rows))
    assert_array_equal(converted.apply(rows), model.apply(rows))
    if is_classifier(model):
        np.testing.assert_equal(converted.predict_proba(rows), model.predict_proba(rows))
    assert_allclose(converted.feature_importances_, model.feature_importances_, atol=1e-9)
    assert clone(converted).fit(np.nan_to_num(X), y).n_features_in_ == 3


def test_scikit_learns_tools_accept_the_converted_model():
    frame = pd.DataFrame(np.nan_to_num(X), columns=["a", "b", "c"]).assign(c=X[:, 2] > 0)
    model = tf.RandomForestRegressor(3, max_depth=2, random_state=0).fit(frame, NUMBERS[:, 0])
    converted = tf.to_sklearn(model)
    assert_array_equal(converted.predict(frame), model.predict(frame))
    assert "a <=" in tree.export_text(converted[0], feature_names=converted.feature_names_in_)
    assert np.ptp(partial_dependence(converted, frame, ["a"], method="recursion")["average"]) > 1


@pytest.mark.parametrize(
    "values", [2**24 + np.arange(10), 1e-50 * np.arange(10), [1e300, 2e300, 3e300]]
)
def test_thresholds_that_collide_in_float32_are_rejected(values):
    model = tf.DecisionTreeRegressor().fit(np.c_[values], np.arange(len(values)))
    with pytest.raises(UnsupportedModelError, match="float32 cannot separate"):
        tf.to_sklearn(model)


def test_close_thresholds_on_different_paths_are_kept():
    rows = np.array([[0, 0], [0, 2.2], [1, 1e-12], [1, 2.2]])
    model = tf.DecisionTreeRegressor().fit(rows, [0, 1, 10, 11])
    assert tf.to_sklearn(model).predict(rows).tolist() == [0, 1, 10, 11]


def test_adjacent_float32_values_are_kept():
    rows = (np.float32(1).view(np.int32) + np.arange(20, dtype=np.int32)).view(np.float32)[:, None]
    model = tf.DecisionTreeRegressor().fit(rows, np.arange(20))
    assert_array_equal(tf.to_sklearn(model).predict(rows), np.arange(20))


@pytest.mark.parametrize("column", [["u", "v"], [2**60, 2**60 + 1], np.array([0, 1], "M8[s]")])
def test_columns_that_are_not_plain_numbers_are_rejected(column):
    model = tf.DecisionTreeRegressor().fit(pd.DataFrame({"odd": column}), [0, 1])
    with pytest.raises(UnsupportedModelError, match="'odd'"):
        tf.to_sklearn(model)


@pytest.mark.parametrize("model", [tf.ID3Classifier(), tf.C45Classifier(missing="learn")], ids=str)
@pytest.mark.parametrize("last", [True, None])
def test_multiway_splits_on_booleans_are_rejected(model, last):
    model.fit(pd.DataFrame({"flag": [False, True, last] * 9}), ["a", "b", str(last)] * 9)
    with pytest.raises(UnsupportedModelError, match="multiway"):
        tf.to_sklearn(model)
