import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import treefast as tf
from tests.export.mixed_table import (
    SINGLE_PATH_MODELS,
    SURROGATE_AND_FRACTIONAL_MODELS,
    X_TEST,
    get_fitted_model,
)
from tests.export.runners import OnnxReference, OnnxRuntime, export_valid_onnx, get_dtype
from treefast.export import UnsupportedModelError

RUNTIME, REFERENCE = OnnxRuntime(), OnnxReference()
each_runtime = pytest.mark.parametrize("runtime", [RUNTIME, REFERENCE], ids=["ort", "reference"])


def describe_values(values):
    return [
        (
            each.name,
            get_dtype(each).name,
            [size.dim_param or size.dim_value for size in each.type.tensor_type.shape.dim],
        )
        for each in values
    ]


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_unnamed_columns_are_one_input(container):
    model = tf.DecisionTreeClassifier().fit(container(np.eye(3)), [True, False, True])
    graph = export_valid_onnx(model).graph
    assert describe_values(graph.input) == [("X", "float64", ["N", 3])]
    assert describe_values(graph.output) == [
        ("label", "bool", ["N"]),
        ("probabilities", "float64", ["N", 2]),
    ]


def test_a_frame_has_an_input_for_each_column():
    X = pd.DataFrame({"a": [1, 2], "b": ["u", "v"], "prediction": pd.to_timedelta([1, 2])})
    graph = export_valid_onnx(tf.DecisionTreeRegressor().fit(X, [1, 2])).graph
    assert describe_values(graph.input) == [
        ("a", "float64", ["N", 1]),
        ("b", "object", ["N", 1]),
        ("prediction", "int64", ["N", 1]),
    ]
    assert describe_values(graph.output) == [("prediction_", "float64", ["N"])]


def test_an_array_with_categorical_numbers():
    X = np.random.default_rng(0).integers(5, size=(80, 3)).astype(float)
    model = tf.DecisionTreeRegressor(categorical_features=[1]).fit(X, np.arange(80))
    RUNTIME.check(model, np.r_[X, -X, X + 0.5, X * np.nan])


def test_a_coarser_unit_reaches_distant_dates():
    X = pd.DataFrame({"at": np.array(["1066-10-14", "2000-01-01", "9999-12-31", "NaT"], "M8[s]")})
    RUNTIME.check(tf.DecisionTreeRegressor().fit(X, [1, 2, 3, 4]), X, time_unit="s")


def test_dates_as_labels_count_the_unit():
    model = tf.DecisionTreeClassifier().fit([[0], [1]], np.array([-1500, 1500], "M8[ms]"))
    session = REFERENCE.create_session(export_valid_onnx(model, time_unit="ms"))
    labels, _ = session.run(None, {"X": np.array([[0.0], [1.0]])})
    assert labels.tolist() == [-1500, 1500]
    with pytest.raises(UnsupportedModelError, match="finer than time_unit"):
        tf.to_onnx(model, time_unit="s")


@pytest.mark.parametrize("name", SURROGATE_AND_FRACTIONAL_MODELS)
def test_surrogates_and_fractional_routing_are_rejected(name):
    with pytest.raises(UnsupportedModelError, match=r"missing values|voting='soft'"):
        tf.to_onnx(get_fitted_model(name))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"": [0, 1]}, "named ''"),
        ({1: [0, 1], "1": [0, 1]}, "cannot distinguish"),
        ({"id": [2**70, 2**70 + 1]}, "no integer type"),
    ],
)
def test_columns_that_onnx_cannot_represent_are_rejected(columns, message):
    with pytest.raises(UnsupportedModelError, match=message):
        tf.to_onnx(tf.DecisionTreeRegressor().fit(pd.DataFrame(columns), [0, 1]))


def test_a_model_too_large_is_rejected(monkeypatch):
    monkeypatch.setattr("treefast.export.onnx.graph.MAXIMUM_PROTOBUF", 1000)
    with pytest.raises(UnsupportedModelError, match="2 GB"):
        tf.to_onnx(get_fitted_model("forest"))


@pytest.mark.slow
def test_treefast_imports_without_the_formats_libraries():
    script = (
        "import sys; sys.modules.update(onnx=None, sqlglot=None); import treefast as tf;"
        "tf.to_onnx(tf.DecisionTreeRegressor().fit([[0]], [0]))"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: to_onnx needs the onnx package" in result.stderr


@pytest.mark.parametrize("other", [[0.0, 1, 2, 3], [np.nan] * 4])
def test_a_category_with_no_categories_leaves_an_array_numeric(other):
    X = np.c_[[np.nan] * 4, other]
    RUNTIME.check(tf.DecisionTreeRegressor(categorical_features=[0]).fit(X, [0, 1, 2, 3]), X)


@pytest.mark.slow
@pytest.mark.parametrize("name", SINGLE_PATH_MODELS)
def test_the_reference_evaluator_agrees_on_every_kind_of_column(name):
    REFERENCE.check(get_fitted_model(name), X_TEST[::5])


@each_runtime
@pytest.mark.parametrize("forest", [tf.RandomForestClassifier, tf.RandomForestRegressor])
def test_an_ensemble_with_single_leaf_trees(runtime, forest):
    X = np.arange(6.0)[:, None]
    model = forest(20, random_state=0).fit(X, [7, 7, 1, 7, 7, 3])
    leaf_counts = [tree.get_n_leaves() for tree in model.estimators_]
    assert 1 in leaf_counts[1:]
    assert max(leaf_counts) > 1
    runtime.check(model, X)


@each_runtime
@pytest.mark.parametrize("categorical_features", [[1], [0, 1]])
@pytest.mark.parametrize("values", [[True, False], [0.5, 1.5], [2**60, 2**60 + 1]], ids=str)
@pytest.mark.parametrize("missing", [None, np.nan, pd.NA], ids=str)
def test_booleans_and_missing_values_in_a_mixed_array(
    runtime, categorical_features, values, missing
):
    X = np.array([[value, text] for value in [*values, missing] for text in "ab"], object)
    model = tf.DecisionTreeRegressor(categorical_features=categorical_features).fit(X, range(6))
    assert model.get_n_leaves() == 6
    runtime.check(model, X)


def test_dates_in_a_mixed_array_are_rejected():
    X = np.array([[pd.Timestamp("2024-02-29"), "a"], [pd.Timestamp("2024-03-01"), "a"]], object)
    with pytest.raises(UnsupportedModelError, match="datetime column 'feature_0'"):
        tf.to_onnx(tf.DecisionTreeRegressor().fit(X, [0, 1]))


@each_runtime
def test_numbers_as_text_in_a_mixed_array(runtime):
    X = np.array([[number, text] for number in ["9.5", "10", "2e3", "?"] for text in "ab"])
    X[-1, 0] = ""
    model = tf.DecisionTreeRegressor().fit(X, range(8))
    assert model.schema_.features[0].kind == "number"
    runtime.check(model, X.astype(object))


def test_numbers_and_dates_as_text_have_numeric_inputs():
    X = pd.DataFrame({"number": ["1.5", "2.5"], "day": ["2024-02-29", "2024-03-01"]})
    graph = export_valid_onnx(tf.DecisionTreeRegressor().fit(X, [0, 1])).graph
    assert [get_dtype(each) for each in graph.input] == [np.float64, np.int64]
