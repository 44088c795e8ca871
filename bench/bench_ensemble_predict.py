"""Prediction time of boosters and deep forests against peer models of the same size."""

from collections import defaultdict
from functools import cache
from statistics import geometric_mean

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from threadpoolctl import threadpool_limits

import treefast
from bench import datasets
from bench.boosters import HISTOGRAM, convert_to_categorical
from bench.implementations import make_ensemble, make_onedal_forest
from bench.marks import (
    parametrize_cases,
    parametrize_thread_scaling,
)
from bench.targets import Target, make_speedup_metric

BOOSTED = "Predict: 100 boosted trees of depth 6, held-out rows"
FOREST = "Predict: a forest of 20 full trees, held-out rows"
ONE_ROW = "Predict: one row, forest of 20"
SCALING = "Predict: two threads against one"

FLOAT32 = 1  # onnx.TensorProto.FLOAT
TRAINING_ROWS = 50_000
CASES = [
    (TRAINING_ROWS, "gini"),
    (TRAINING_ROWS, "squared_error"),
    *((dataset, None) for dataset in ["flights_late", "diamonds", "adult", "letter"]),
]

TARGETS = [
    Target(
        "Boosted prediction: speedup over the faster of ydf and XGBoost, worst case",
        [BOOSTED],
        make_speedup_metric("ydf", "XGBoost"),
        min,
        minimum=2,
    ),
    *(
        Target(
            f"Forest prediction: speedup over {peer}, geometric mean",
            [FOREST],
            make_speedup_metric(peer),
            geometric_mean,
            minimum=4,
        )
        for peer in ("scikit-learn", "onnxruntime")
    ),
    Target(
        "Forest prediction: speedup over oneDAL, geometric mean",
        [FOREST],
        make_speedup_metric("oneDAL"),
        geometric_mean,
        minimum=1,
    ),
    *(
        Target(
            f"Forest, one row from {source}: speedup over scikit-learn, worst case",
            [ONE_ROW],
            make_speedup_metric("scikit-learn"),
            min,
            minimum=bound,
            tag=source,
        )
        for source, bound in [("an array", 100), ("a frame or a dict", 10)]
    ),
    Target(
        "Prediction: speedup of two threads over one, geometric mean",
        [SCALING],
        make_speedup_metric("one thread"),
        geometric_mean,
        minimum=1.6,
    ),
]


def load_split(case):
    return datasets.load_dataset(*case).head(TRAINING_ROWS)


def format_case_name(case):
    source, criterion = case
    return f"continuous, {criterion}" if criterion else source


def make_predict_call(model, split, X):
    """Return a call to `predict` for regression, or to `predict_proba`."""
    predict = model.predict if split.is_regression else model.predict_proba
    return lambda: predict(X)


def make_ydf_predict_call(split):
    ydf = pytest.importorskip("ydf", reason="ydf is not installed")

    def to_column_dict(X):
        frame = pd.DataFrame(X).rename(columns=str)
        return {
            name: values.to_numpy(np.float32)
            if values.dtype.kind in "iuf"
            else values.to_numpy("S", na_value="")
            for name, values in frame.items()
        }

    model = ydf.GradientBoostedTreesLearner(
        label="target",
        task=ydf.Task.REGRESSION if split.is_regression else ydf.Task.CLASSIFICATION,
        num_trees=100,
        max_depth=7,  # ydf's root has depth 1.
        min_examples=20,
        validation_ratio=0.0,
        early_stopping="NONE",
        discretize_numerical_columns=False,
    ).train(to_column_dict(split.X_train) | {"target": split.y_train}, verbose=0)
    X = to_column_dict(split.X_test)
    return lambda: model.predict(X, num_threads=1)


@pytest.mark.parametrize("implementation", ["treefast", "XGBoost", "ydf"])
@parametrize_cases(CASES)
def test_boosted(measure_call, case, implementation):
    """Each implementation gets its fastest input format."""
    split = load_split(case)
    if implementation == "ydf":
        predict = make_ydf_predict_call(split)
    else:
        model = HISTOGRAM[implementation](split, 100, None, 6, 2).fit().set_params(n_jobs=1)
        predict = make_predict_call(model, split, convert_to_categorical(split)[1])
    measure_call(predict, BOOSTED, format_case_name(case), implementation, rounds=5)


@cache
def get_fitted_forest(library, case, is_raw=True):
    split = load_split(case)
    X = split.X_train if is_raw and library is treefast else split.encoded.X_train
    estimator = make_ensemble(library, split, "RandomForest", n_estimators=20, n_jobs=2)
    if split.is_regression:
        estimator.set_params(max_features=0.33)
    return estimator.fit(X, split.y_train).set_params(n_jobs=1)


def make_onedal_predict_call(split):
    parameters = {"max_features": 0.33} if split.is_regression else {}
    model = make_onedal_forest(split, "RandomForest", n_estimators=20, n_jobs=2, **parameters).fit()
    assert hasattr(model, "_onedal_estimator"), "oneDAL fell back to scikit-learn"
    return make_predict_call(model.set_params(n_jobs=1), split, split.imputed[1])


def make_onnxruntime_predict_call(model, X):
    """Convert scikit-learn's forest to one float32 operator, onnxruntime's fastest form."""
    runtime = pytest.importorskip("onnxruntime", reason="onnxruntime is not installed")
    helper = pytest.importorskip("onnx.helper", reason="onnx is not installed")
    fields = defaultdict(list)
    for tree_index, member in enumerate(model.estimators_):
        tree, is_leaf = member.tree_, member.tree_.children_left < 0
        leaves, targets = np.nonzero(tree.value[:, 0] * is_leaf[:, None])
        for name, column in {
            "nodes_treeids": np.full(tree.node_count, tree_index),
            "nodes_nodeids": np.arange(tree.node_count),
            "nodes_featureids": tree.feature.clip(0),
            "nodes_values": tree.threshold.clip(-1e38, 1e38),
            "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
            "nodes_truenodeids": tree.children_left.clip(0),
            "nodes_falsenodeids": tree.children_right.clip(0),
            "target_treeids": np.full(len(leaves), tree_index),
            "target_nodeids": leaves,
            "target_ids": targets,
            "target_weights": tree.value[leaves, 0, targets] / len(model),
        }.items():
            fields[name] += column.tolist()
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["X"],
        ["Y"],
        domain="ai.onnx.ml",
        n_targets=tree.value.shape[2],
        **fields,
    )
    input_info, output_info = (
        helper.make_tensor_value_info(name, FLOAT32, [None, None]) for name in "XY"
    )
    graph = helper.make_model_gen_version(
        helper.make_graph([node], "forest", [input_info], [output_info]),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)],
    )
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = runtime.InferenceSession(graph.SerializeToString(), settings)
    return lambda: session.run(None, {"X": X})


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn", "onnxruntime", "oneDAL"])
@parametrize_cases(CASES)
def test_forest(measure_call, case, implementation):
    """Every implementation gets the same ordinal-encoded float32 array, imputed for oneDAL."""
    split = load_split(case)
    X = split.encoded.X_test
    if implementation == "onnxruntime":
        predict = make_onnxruntime_predict_call(get_fitted_forest(sklearn.ensemble, case, False), X)
    elif implementation == "oneDAL":
        predict = make_onedal_predict_call(split)
    else:
        library = treefast if implementation == "treefast" else sklearn.ensemble
        predict = make_predict_call(get_fitted_forest(library, case, False), split, X)
    measure_call(predict, FOREST, format_case_name(case), implementation, rounds=5)


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
@pytest.mark.parametrize("container", ["array", "frame", "dict"])
@pytest.mark.parametrize("case", [CASES[0], ("adult", None)], ids=format_case_name)
def test_one_row(measure_call, case, container, implementation):
    """treefast gets the raw row. scikit-learn gets an encoded one, and a frame for a dict."""
    split = load_split(case).head(10_000)
    is_treefast = implementation == "treefast"
    model_input = split if is_treefast and container != "array" else split.encoded
    X, row = model_input.X_train, model_input.X_test[:1]
    if container != "array":
        X, row = (pd.DataFrame(each).add_prefix("x") for each in (X, row))
    if is_treefast and container == "dict":
        row = row.to_dict("records")[0]
    library = treefast if is_treefast else sklearn.ensemble
    model = make_ensemble(library, split, "RandomForest", n_estimators=20).fit(X, split.y_train)
    tag = "an array" if container == "array" else "a frame or a dict"
    with threadpool_limits(1):
        measure_call(
            lambda: model.predict(row),
            ONE_ROW,
            f"{format_case_name(case)}, {container}",
            implementation,
            rounds=7,
            iterations=50,
            tags=[tag],
        )


@parametrize_thread_scaling
@pytest.mark.parametrize("kind", ["booster", "forest"])
@pytest.mark.parametrize("case", [CASES[0], CASES[2]], ids=format_case_name)
def test_threads(measure_call, case, kind, implementation, n_jobs):
    split = load_split(case)
    if kind == "forest":
        model = get_fitted_forest(treefast, case)
    else:
        model = HISTOGRAM["treefast"](split, 100, None, 6, 2).fit()
    predict = make_predict_call(model.set_params(n_jobs=n_jobs), split, split.X_test)
    measure_call(predict, SCALING, f"{format_case_name(case)}, {kind}", implementation, rounds=7)
