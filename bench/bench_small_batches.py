"""Prediction of small batches that have thousands of categories or are sparse, on one thread."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from scipy import sparse

import treefast
from bench.targets import Target, make_speedup_metric

CATEGORIES = "Predict: three columns of 3,000 categories, 100 classes"
SPARSE = "Predict: one tree on sparse rows"
TRAINING_ROWS = 8000
MODELS = {
    "tree": (sklearn.tree, "DecisionTreeClassifier", {}),
    "forest": (sklearn.ensemble, "RandomForestClassifier", {"n_estimators": 10}),
}

TARGETS = [
    Target(
        f"{group}: speedup over scikit-learn, worst case",
        [group],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=1,
    )
    for group in (CATEGORIES, SPARSE)
]

pytestmark = pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])


def make_estimator(implementation, model, **parameters):
    library, name, defaults = MODELS[model]
    if implementation == "treefast":
        library, parameters = treefast, parameters | {"n_jobs": 1}
    return getattr(library, name)(**defaults, **parameters, random_state=0)


@cache
def fit_on_categories(implementation, model):
    """Return the model and X_test: text for treefast, and ordinal codes for scikit-learn."""
    random, n_rows = np.random.default_rng(0), TRAINING_ROWS + 1000
    codes = random.integers(3000, size=(n_rows, 3))
    y = (codes[:, 0] + (random.random(n_rows) < 0.3) * codes[:, 1]) % 100
    X = codes.astype(np.float32)
    if implementation == "treefast":
        X = pd.DataFrame("c" + codes.astype(str), columns=[*"abc"])
    estimator = make_estimator(implementation, model)
    return estimator.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]), X[TRAINING_ROWS:]


@pytest.mark.parametrize("n_rows", [1, 30, 1000])
@pytest.mark.parametrize("model", MODELS)
def test_many_categories(measure_call, model, n_rows, implementation):
    estimator, X_test = fit_on_categories(implementation, model)
    X, case = X_test[:n_rows], f"{model}, batch of {n_rows:,}"
    measure_call(lambda: estimator.predict(X), CATEGORIES, case, implementation, rounds=30)


@cache
def fit_on_sparse_rows(implementation, n_columns, max_depth):
    random = np.random.default_rng(0)
    X = sparse.random_array(
        (TRAINING_ROWS, n_columns), density=30 / n_columns, format="csr", dtype="f4", rng=random
    )
    y = X[:, :300] @ random.standard_normal(300) > 0
    estimator = make_estimator(implementation, "tree", max_depth=max_depth)
    return estimator.fit(X[:3000], y[:3000]), X[3000:]


@pytest.mark.parametrize("n_rows", [1, 5000])
@pytest.mark.parametrize("max_depth", [8, 50])
@pytest.mark.parametrize("n_columns", [300, 20_000])
def test_sparse_rows(measure_call, n_columns, max_depth, n_rows, implementation):
    estimator, X_test = fit_on_sparse_rows(implementation, n_columns, max_depth)
    X, case = X_test[:n_rows], f"{n_rows:,} x {n_columns:,}, depth {max_depth}"
    measure_call(lambda: estimator.predict(X), SPARSE, case, implementation, rounds=30)
