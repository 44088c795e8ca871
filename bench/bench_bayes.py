"""Naive Bayes against scikit-learn's GaussianNB and CategoricalNB."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from bench.targets import Target, make_speedup_metric
from treefast.baselines import NaiveBayesClassifier

FIT, BATCH, ONE_ROW = GROUPS = [
    f"Naive Bayes: {operation}" for operation in ("fit", "predict", "one row")
]
TARGETS = [
    Target(
        f"{group}: speedup over scikit-learn, worst case",
        [group],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=1,
    )
    for group in GROUPS
]
CASES = [
    ("float64", 150, 4, 3),
    ("float64", 50_000, 20, 2),
    ("float64", 10_000, 16, 26),
    ("float64", 64, 6_830, 8),
    ("float32", 2_000, 784, 4),
    ("float32", 64, 6_830, 8),
    ("categories", 150, 4, 3),
    ("categories", 50_000, 20, 2),
    ("categories", 10_000, 16, 26),
    ("categories", 2_000, 784, 4),
]

pytestmark = [
    pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"]),
    pytest.mark.parametrize("container", ["array", "frame"]),
    pytest.mark.parametrize("case", CASES, ids=str),
]


@cache
def prepare_case(case, container, implementation):
    """Return the fitted model, X, y and the case name."""
    kind, rows, columns, classes = case
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    X = random.standard_normal((rows, columns)) + y[:, None] / classes
    treefast_model, sklearn_model = NaiveBayesClassifier(), GaussianNB()
    if kind == "float32":
        X = X.astype(np.float32)
    if kind == "categories":
        X = np.digitize(X, [-1, -0.5, 0, 0.5, 1])
        treefast_model, sklearn_model = (
            treefast_model.set_params(categorical_features=range(columns)),
            CategoricalNB(),
        )
    if container == "frame":
        X = pd.DataFrame(X).add_prefix("x")
    model = treefast_model if implementation == "treefast" else sklearn_model
    return model.fit(X, y), X, y, f"{rows:,} x {columns} {kind}, {classes} classes, {container}"


def test_fit(measure_call, case, container, implementation):
    model, X, y, name = prepare_case(case, container, implementation)
    measure_call(lambda: model.fit(X, y), FIT, name, implementation, rounds=5)


def test_batch(measure_call, case, container, implementation):
    model, X, _, name = prepare_case(case, container, implementation)
    measure_call(lambda: model.predict_proba(X), BATCH, name, implementation, rounds=5)


def test_one_row(measure_call, case, container, implementation):
    model, X, _, name = prepare_case(case, container, implementation)
    row = X[:1]
    measure_call(lambda: model.predict(row), ONE_ROW, name, implementation, rounds=5, iterations=10)
