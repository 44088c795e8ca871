"""Sparse matrices against the peers that support them."""

from functools import lru_cache

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from scipy import sparse

import treefast
from bench import memory
from bench.datasets import DataSplit
from bench.implementations import Learner
from bench.marks import needs_proc
from bench.targets import Target, make_speedup_metric

FIT = "Sparse: fit"
PREDICT = "Sparse: predict"
MEMORY = "Sparse: peak memory of a fit"
WIDE, WORDS = "20,000 x 100,000 at 0.1%", "100,000 x 5,000 word counts"
HELD_OUT_ROWS = 5000

# The depth is limited because scikit-learn takes many minutes for a full tree on `WIDE`.
MODELS = {
    "tree, depth 50": ("DecisionTreeClassifier", {"max_depth": 50}),
    "regression tree, depth 50": ("DecisionTreeRegressor", {"max_depth": 50}),
    "random forest": ("RandomForestClassifier", {"n_estimators": 4}),
    "extra trees": ("ExtraTreesClassifier", {"n_estimators": 2}),
    "exact boosting": ("GradientBoostingClassifier", {"n_estimators": 10}),
    "AdaBoost": ("AdaBoostClassifier", {"n_estimators": 20}),
    "histogram boosting": ("HistGradientBoostingClassifier", {"max_iter": 20}),
}
TARGETS = [
    Target(
        f"Sparse, {WIDE}: speedup over scikit-learn, worst case",
        [FIT],
        make_speedup_metric("scikit-learn"),
        min,
        minimum=2,
        tag="wide",
    ),
    Target(
        f"Sparse, {WIDE}: peak memory of a fit in GB, worst case",
        [MEMORY],
        lambda case: case.get_metric("GB"),
        max,
        maximum=1,
    ),
]


@lru_cache(maxsize=1)
def make_dataset(dataset, is_regression):
    """Return a uniform random sparse matrix, or word counts with Zipf frequencies."""
    random = np.random.default_rng(0)
    if dataset == WIDE:
        X = sparse.random_array((20_000 + HELD_OUT_ROWS, 100_000), density=0.001, rng=random)
    else:
        n_rows, frequencies = 100_000 + HELD_OUT_ROWS, 1 / np.arange(3, 5003)
        words = random.choice(5000, 20 * n_rows, p=frequencies / frequencies.sum())
        X = sparse.coo_array((np.ones(len(words)), (np.arange(len(words)) // 20, words)))
    X = sparse.csr_array(X, dtype=np.float32)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    y = X[:, :1000] @ random.standard_normal(1000) + random.standard_normal(X.shape[0]) / 10
    y = y if is_regression else (y > np.median(y)).astype(np.int64)
    test_start = -HELD_OUT_ROWS
    return DataSplit(X[:test_start], X[test_start:], y[:test_start], y[test_start:], is_regression)


def make_learner(split, name, parameters, implementation):
    if implementation == "LightGBM":
        lightgbm = pytest.importorskip("lightgbm", reason="lightgbm is not installed")
        model = lightgbm.LGBMClassifier(n_estimators=parameters["max_iter"], n_jobs=1, verbose=-1)
    elif implementation == "treefast":
        model = getattr(treefast, name)(**parameters, n_jobs=1, random_state=0)
        model.set_params(**({"early_stopping": False} if "max_iter" in parameters else {}))
    else:
        library = sklearn.tree if hasattr(sklearn.tree, name) else sklearn.ensemble
        model = getattr(library, name)(**parameters, random_state=0)
    return Learner(
        lambda: model.fit(split.X_train, split.y_train), lambda model: model.predict(split.X_test)
    )


fitted_models = {}


@pytest.mark.parametrize("step", [FIT, PREDICT])
@pytest.mark.parametrize("is_treefast", [True, False], ids=["treefast", "peer"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dataset", [WIDE, WORDS], ids=["wide", "words"])
def test_sparse(measure_call, dataset, model, is_treefast, step):
    name, parameters = MODELS[model]
    peer = "LightGBM" if name.startswith("Hist") else "scikit-learn"
    implementation, case = "treefast" if is_treefast else peer, f"{dataset}, {model}"
    split = make_dataset(dataset, name.endswith("Regressor"))
    learner = make_learner(split, name, parameters, implementation)
    if step == PREDICT:
        estimator = fitted_models.pop((case, implementation), None) or learner.fit()
        measure_call(lambda: learner.predict(estimator), step, case, implementation, rounds=3)
        return

    def compute_metrics(estimator):
        fitted_models[case, implementation] = estimator
        return {"score": split.score(learner.predict(estimator))}

    tags = ["wide"] if dataset == WIDE else []
    measure_call(
        learner.fit,
        step,
        case,
        implementation,
        rounds=1,
        compute_metrics=compute_metrics,
        tags=tags,
    )


@needs_proc
@pytest.mark.parametrize("model", ["full tree", "random forest", "histogram boosting"])
def test_sparse_memory(measure_call, model):
    settings = MODELS.get(model, ("DecisionTreeClassifier", {}))
    measure_call(
        lambda: memory.measure_learner(
            make_learner, make_dataset(WIDE, False), *settings, "treefast"
        ),
        MEMORY,
        f"{WIDE}, {model}",
        "treefast",
        rounds=1,
        compute_metrics=lambda measured: {"seconds": measured[0], "GB": measured[1] / 1e9},
    )
