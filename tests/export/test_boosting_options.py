"""Offsets, quantile lists, several targets and penalties in files, SHAP, SQL, ONNX and plots."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from sklearn.base import clone, is_classifier

import treefast as tf
from tests.export.runners import (
    OnnxRuntime,
    export_valid_onnx,
    run_in_duckdb,
    run_in_sqlite,
    to_arrow,
)

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(80, 2)), columns=["size", "offset"])
Y = np.exp(X.sum(axis=1).to_numpy() / 2 + RANDOM.normal(size=80))
OFFSETS = pd.DataFrame(RANDOM.normal(size=(80, 5))).add_prefix("margin")
EXACT = {"n_estimators": 3, "learning_rate": 1, "l1_regularization": 0.1}
HISTOGRAM = {"max_iter": 3, "learning_rate": 1, "min_samples_leaf": 5, "early_stopping": True}
QUANTILES = [0.4, 0.45, 0.5, 0.55, 0.6]
# An estimator, y, and the number of offset columns.
CASES = {
    "tweedie": (tf.GradientBoostingRegressor(loss="tweedie", **EXACT), Y, 1),
    "quantiles": (tf.GradientBoostingRegressor(loss="quantile", alpha=QUANTILES, **EXACT), Y, 0),
    "shifted quantiles": (
        tf.HistGradientBoostingRegressor("quantile", quantile=QUANTILES, **HISTOGRAM),
        Y,
        5,
    ),
    "one quantile": (
        tf.HistGradientBoostingRegressor("quantile", quantile=[0.3], **HISTOGRAM),
        Y,
        0,
    ),
    "targets": (tf.HistGradientBoostingRegressor("gamma", **HISTOGRAM), np.c_[Y, 1e9 / Y], 1),
    "two classes": (tf.GradientBoostingClassifier(**EXACT), Y > 1, 1),
    "three classes": (tf.HistGradientBoostingClassifier(**HISTOGRAM), np.digitize(Y, [0.6, 2]), 3),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A fitted model, its offset, and its predictions."""
    model, y, n_columns = CASES[request.param]
    offset = OFFSETS.iloc[:, :n_columns] if n_columns else None
    model = clone(model).set_params(random_state=0).fit(X, y, offset=offset)
    return model, offset, model.predict(X, offset=offset)


def test_files_and_pickles(case, tmp_path):
    model, offset, expected = case
    tf.save(model, tmp_path / "model")
    for restored in tf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert restored.requires_offset_ == (offset is not None)
        assert_array_equal(restored.predict(X, offset=offset), expected, strict=True)


def test_shap_values_add_up_to_the_scores_without_the_offset(case):
    model = case[0]
    expected = getattr(model, "decision_function", model.predict)(X, offset=0)
    expected = np.log(expected) if model.stages_.link == "log" else expected
    for result in tf.shap_values(model, X), tf.shap_values(model, X):  # The second is cached.
        assert_allclose(
            result.base_values + result.values.sum(axis=1), expected, 0, 1e-9, strict=True
        )


@pytest.mark.slow
@pytest.mark.parametrize(("dialect", "run"), [("sqlite", run_in_sqlite), ("duckdb", run_in_duckdb)])
def test_sql(case, dialect, run):
    model, offset, expected = case
    names = None if offset is None else list(offset) if offset.shape[1] > 1 else "margin0"
    table = X.join(OFFSETS)
    table.loc[0, "margin0"] = np.nan
    query = tf.to_sql(model, dialect=dialect, offset=names)
    expected = expected.reshape(len(X), -1).astype(float)
    expected[: offset is not None] = np.nan
    assert_allclose(np.array(run(query, "data", to_arrow(table)), float), expected, rtol=1e-12)


def test_sql_requires_a_valid_offset():
    model = tf.GradientBoostingClassifier(**EXACT).fit(X, CASES["three classes"][1], offset=1)
    for offset, message in (None, "fitted with an offset"), ("a", "3 column"), (1, "'offset'"):
        with pytest.raises(ValueError, match=message):
            tf.to_sql(model, offset=offset)
    rows = run_in_sqlite(tf.to_sql(model, dialect="sqlite", offset=0), "data", to_arrow(X))
    assert_array_equal(np.ravel(rows), model.predict(X, offset=0))
    with pytest.raises(ValueError, match="requires a gradient booster"):
        tf.to_sql(tf.DecisionTreeRegressor().fit(X, Y), offset="a")


@pytest.mark.slow
@pytest.mark.parametrize("create_session", [ReferenceEvaluator, OnnxRuntime().create_session])
def test_onnx(case, create_session):
    model, offset, expected = case
    feed = {name: X[[name]].to_numpy() for name in X}
    if offset is not None:  # A feature already has the name "offset".
        feed["offset_"] = offset.to_numpy() + np.zeros(model.n_trees_per_iteration_)
    outputs = create_session(export_valid_onnx(model)).run(None, feed)
    assert_allclose(outputs[0], expected, rtol=1e-12, strict=True)
    if is_classifier(model):
        assert_allclose(outputs[1], model.predict_proba(X, offset=offset), atol=1e-12)


def test_plots_and_scikit_learn(case):
    model = case[0]
    curve = tf.plot_boosting_curve(model, ax=Figure().subplots()).lines[0].get_ydata()
    assert_array_equal(curve, model.curves_.to_array()[:, 0])
    with pytest.raises(ValueError, match="single trees or forests"):
        tf.to_sklearn(model)
