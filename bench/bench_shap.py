"""SHAP values against XGBoost and shap, on models with equal settings and similar size.

Each implementation explains one row before timing, which excludes tree preprocessing.
"""

from functools import cache
from importlib import import_module

import numpy as np
import pytest
import sklearn.ensemble
from threadpoolctl import threadpool_limits

import treefast
from bench import datasets
from bench.marks import (
    parametrize_thread_scaling,
)
from bench.targets import Target, make_speedup_metric

GROUP = "SHAP values"
THREADS = "SHAP values: two threads"
TRAINING_ROWS = 10_000
# (class count, rounds or trees, booster depth or None for a forest)
MODELS = {
    "100 rounds of depth 3": (2, 100, 3),
    "100 rounds of depth 6": (2, 100, 6),
    "10 rounds of depth 6, 10 classes": (10, 10, 6),
    "forest of 10 full trees": (2, 10, None),
    "forest of 10 full trees, 10 classes": (10, 10, None),
}
TARGETS = [
    Target(
        "SHAP: speedup over the faster of XGBoost and shap, worst case",
        [GROUP],
        make_speedup_metric("XGBoost", "shap"),
        min,
        minimum=3,
    ),
    Target(
        "SHAP on two threads: speedup over one, worst case",
        [THREADS],
        make_speedup_metric("one thread"),
        min,
        minimum=1.6,
    ),
]


def make_dataset(n_classes):
    split = datasets.make_continuous(TRAINING_ROWS, True)
    ranks = split.y_train.argsort().argsort()
    return split.X_train, ranks * n_classes // TRAINING_ROWS, split.X_test


@cache
def get_fitted_model(library, name):
    n_classes, size, depth = MODELS[name]
    if depth is None:
        model = library.RandomForestClassifier(size, random_state=0)
    else:
        model = library.HistGradientBoostingClassifier(
            max_iter=size, max_depth=depth, max_leaf_nodes=None, early_stopping=False
        )
    with threadpool_limits(1, "openmp"):
        return model.fit(*make_dataset(n_classes)[:2])


@cache
def make_treefast_explainer(name, n_jobs=1):
    model = get_fitted_model(treefast, name)
    if hasattr(model, "stages_"):
        n_leaves = sum(tree.n_leaves for tree in model.stages_.trees)
    else:
        n_leaves = sum((~member.compact_tree_.outline.is_inner).sum() for member in model)

    def explain(X):
        model.n_jobs = n_jobs
        return treefast.shap_values(model, X)

    return explain, n_leaves


@cache
def make_shap_explainer(name):
    shap = pytest.importorskip("shap", reason="shap is not installed")
    explainer = shap.TreeExplainer(get_fitted_model(sklearn.ensemble, name))
    n_leaves = sum(np.count_nonzero(tree.children_left < 0) for tree in explainer.model.trees)
    return lambda X: explainer.shap_values(X, check_additivity=False), n_leaves


@cache
def fit_xgboost(name):
    xgboost = pytest.importorskip("xgboost", reason="xgboost is not installed")
    n_classes, size, depth = MODELS[name]
    X, y, _ = make_dataset(n_classes)
    settings = {"nthread": 1, "lambda": 0, "eta": 0.1, "max_depth": depth or 0}
    if n_classes == 2:
        settings |= {"objective": "binary:logistic"}
    else:
        settings |= {"objective": "multi:softprob", "num_class": n_classes}
    if depth is None and n_classes > 2:
        pytest.skip("XGBoost's forest would have trees for each class")
    elif depth is None:
        settings |= {"num_parallel_tree": size, "subsample": 0.63, "colsample_bynode": 0.2}
        settings |= {"min_child_weight": 0}
    return xgboost.train(settings, xgboost.DMatrix(X, y, nthread=1), size if depth else 1)


def make_xgboost_explainer(name, output="pred_contribs"):
    booster, xgboost = fit_xgboost(name), import_module("xgboost")
    n_leaves = sum(text.count("leaf=") for text in booster.get_dump())
    return lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), **{output: True}), n_leaves


IMPLEMENTATIONS = {
    "treefast": make_treefast_explainer,
    "XGBoost": make_xgboost_explainer,
    "shap": make_shap_explainer,
}


def measure_explainer(measure_call, implementation, explain, n_leaves, group, name, n_rows):
    X = make_dataset(2)[2][:n_rows]
    explain(X[:1])
    measure_call(
        lambda: explain(X),
        group,
        f"{name}, {n_rows:,} row{'s' * (n_rows > 1)}",
        implementation,
        rounds=20 if n_rows == 1 else 2 if implementation in ("XGBoost", "shap") else 5,
        compute_metrics=lambda _: {"leaves": int(n_leaves)},
    )


@pytest.mark.parametrize("implementation", IMPLEMENTATIONS)
@pytest.mark.parametrize("is_batch", [True, False], ids=["batch", "one_row"])
@pytest.mark.parametrize("name", MODELS)
def test_shap(measure_call, name, is_batch, implementation):
    n_rows = (1000 if MODELS[name][2] else 128) if is_batch else 1
    measure_explainer(
        measure_call, implementation, *IMPLEMENTATIONS[implementation](name), GROUP, name, n_rows
    )


@parametrize_thread_scaling
@pytest.mark.parametrize("name", ["100 rounds of depth 6", "forest of 10 full trees"])
def test_shap_threads(measure_call, name, implementation, n_jobs):
    measure_explainer(
        measure_call, implementation, *make_treefast_explainer(name, n_jobs), THREADS, name, 4000
    )
