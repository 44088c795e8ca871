"""Isolation forests, random tree embeddings and single extra trees against scikit-learn."""

from functools import lru_cache
from statistics import fmean, geometric_mean

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score

import treefast
from bench import datasets
from bench.targets import Target, make_score_difference, make_speedup_metric

PEER = "scikit-learn"
SKLEARN_NAMESPACE = vars(sklearn.tree) | vars(sklearn.ensemble)
TITLES = {
    "IsolationForest": "Isolation forest",
    "RandomTreesEmbedding": "Random tree embedding",
    "ExtraTreeClassifier": "Extra tree",
}
FIT, BATCH, ONE_ROW = "fit", "score held-out rows", "score one row"
FIT_TRANSFORM = "fit and transform"  # scikit-learn's `fit` computes this result and discards it.
OPERATIONS = {name: [FIT, BATCH, ONE_ROW] for name in TITLES}
OPERATIONS["RandomTreesEmbedding"].append(FIT_TRANSFORM)
# A dataset, its maximum number of training rows, and whether treefast gets the raw frame.
CASES = [
    ("adult", 500, True),
    ("adult", 40_000, True),
    ("bank_marketing", 40_000, True),
    ("letter", 500, False),
    ("letter", 16_000, False),
    ("covertype_93k", 75_000, False),
    ("fashion_20k", 5_000, False),
]
SCORED_ROWS = 2000  # of the embedding, for the linear model

TARGETS = [
    *(
        Target(
            f"{title}: {operation}: speedup over {PEER}, geometric mean",
            [f"{title}: {operation}"],
            make_speedup_metric(PEER),
            geometric_mean,
            minimum=5,
        )
        for name, title in TITLES.items()
        for operation in OPERATIONS[name]
    ),
    *(
        Target(
            f"{title}: held-out {score} minus that of {PEER}, mean",
            [f"{title}: {BATCH}"],
            make_score_difference(PEER),
            fmean,
            minimum=-0.01,
        )
        for title, score in zip(
            TITLES.values(), ["ROC AUC", "accuracy of a linear model", "accuracy"], strict=True
        )
    ),
]


@lru_cache(maxsize=1)
def prepare_case(estimator_name, implementation, name, n_rows, is_frame):
    """Return a model that consecutive tests share, and its data. The peer needs encoded input.

    An isolation forest trains on the most frequent class, and the other classes are outliers.
    """
    split = datasets.load_real(name)
    is_peer = implementation == PEER
    split = split if is_frame and not is_peer else split.encoded
    X_train, y_train, y_test = split.X_train, split.y_train, split.y_test
    if estimator_name == "IsolationForest":
        inlier_class = np.bincount(y_train).argmax()
        X_train, y_test = X_train[y_train == inlier_class], y_test == inlier_class
    model = (SKLEARN_NAMESPACE if is_peer else vars(treefast))[estimator_name](random_state=0)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    X_train = X_train[:n_rows]
    return model, X_train, y_train[: len(X_train)], split.X_test, y_test


def compute_score(model, outputs, y):
    if hasattr(model, "score_samples"):
        return roc_auc_score(y, outputs)
    if hasattr(model, "predict"):
        return np.mean(outputs == y)
    half = min(len(y) // 2, SCORED_ROWS)
    linear = RidgeClassifier(alpha=10, tol=0.01).fit(outputs[:half], y[:half])
    return linear.score(outputs[half:], y[half:])


# The first decorator's parameter varies fastest, so that each case's operations share one model.
@pytest.mark.parametrize(
    ("estimator_name", "implementation", "operation"),
    [
        (name, implementation, operation)
        for name, operations in OPERATIONS.items()
        for implementation in ("treefast", PEER)
        for operation in operations
    ],
)
@pytest.mark.parametrize(("name", "n_rows", "is_frame"), CASES)
def test_random_trees(
    measure_call, name, n_rows, is_frame, estimator_name, implementation, operation
):
    model, X_train, y_train, X_test, y_test = prepare_case(
        estimator_name, implementation, name, n_rows, is_frame
    )
    if operation in (BATCH, ONE_ROW) and not hasattr(model, "n_features_in_"):
        model.fit(X_train, y_train)
    names = "score_samples", "transform", "predict"
    method, row = next(getattr(model, each) for each in names if hasattr(model, each)), X_test[:1]
    call, rounds = {
        FIT: (lambda: model.fit(X_train, y_train), 2),
        FIT_TRANSFORM: (lambda: model.fit_transform(X_train), 2),
        BATCH: (lambda: method(X_test), 3),
        ONE_ROW: (lambda: method(row), 10),
    }[operation]
    measure_call(
        call,
        f"{TITLES[estimator_name]}: {operation}",
        f"{name}, {len(X_train):,} rows, {'frame' if is_frame else 'array'}",
        implementation,
        rounds=rounds,
        compute_metrics=lambda outputs: (
            {"score": float(compute_score(model, outputs, y_test))} if operation == BATCH else {}
        ),
    )
