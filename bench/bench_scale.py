"""Growth of CPU time and peak memory when one dimension of a job increases tenfold.

A linear algorithm grows by a factor of about 10, and a quadratic one by about 100.
"""

import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

import treefast
from bench import memory
from bench.marks import needs_proc
from bench.targets import Target
from treefast import baselines

GROUP = "Growth at ten times the size"
WORST_GROUP = "Growth at ten times the size: known worst cases"
TIME, MEMORY = "time growth", "memory growth"
MIN_PEAK_BYTES = 2**21  # Smaller peaks are allocator noise.
# The bounds exceed 10 because a larger job also has deeper trees and more cache misses.
TARGETS = [
    Target(
        f"Ten times the size: {name}, worst case",
        [GROUP],
        lambda case, name=name: case.get_metric(name),
        max,
        maximum=bound,
    )
    for name, bound in [(TIME, 30), (MEMORY, 20)]
]

make_tree = partial(treefast.DecisionTreeClassifier, n_jobs=1)
make_c45 = partial(treefast.C45Classifier, n_jobs=1)
make_forest = partial(treefast.RandomForestClassifier, n_estimators=3, n_jobs=1, random_state=0)
make_extra_trees = partial(treefast.ExtraTreesClassifier, n_estimators=3, n_jobs=1, random_state=0)
make_booster = partial(
    treefast.HistGradientBoostingClassifier, max_iter=10, early_stopping=False, n_jobs=1
)
make_exact_booster = partial(treefast.GradientBoostingClassifier, n_estimators=5, n_jobs=1)
make_adaboost = partial(treefast.AdaBoostClassifier, n_estimators=5, n_jobs=1)
make_ripper = partial(baselines.RipperClassifier, random_state=0)


def make_dataset(rows=5000, columns=8, classes=2, categories=0, outputs=1, transform=None):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns))
    scores = X[:, :1] + X[:, 1:2] * X[:, 2:3] + random.standard_normal((rows, outputs)) / 2
    y = (scores.argsort(axis=0).argsort(axis=0) * classes // rows).squeeze()
    if transform:
        X, y = transform(X, y)
    if categories:
        X = pd.DataFrame(X).assign(category=pd.Categorical(random.integers(categories, size=rows)))
    return X, y


def sort_rows(X, y):
    order = X[:, 0].argsort()
    return X[order], y[order]


def cluster_values(X, y):
    return X.round() * 1e6 + X * 1e-6, y


def duplicate_rows(X, y):
    return np.sign(X[:, :4]), y


def alternate_labels(X, y):
    return np.arange(len(y))[:, None], np.arange(len(y)) % 2


def add_missing_values(X, y):
    return np.where(np.random.default_rng(1).random(X.shape) < 0.3, np.nan, X), y


def make_fit_job(make_model, dimension, **fixed):
    """Return a fit-and-predict job whose size is the `dimension` argument of `make_dataset`."""

    def prepare_job(size):
        X, y = make_dataset(**fixed, **{dimension: size})
        return lambda: make_model().fit(X, y).predict(X)

    return prepare_job


def make_ensemble_size_job(make_model, parameter):
    return lambda size: make_fit_job(partial(make_model, **{parameter: size}), "rows")(2000)


def make_fitted_tree_job(job, **fixed):
    """Return a job on a fully grown tree, whose size is the training row count."""

    def prepare_job(rows):
        X, y = make_dataset(rows, **fixed)
        return partial(job, make_tree().fit(X, y), X, y)

    return prepare_job


def save_and_load(model, X, y):
    with TemporaryDirectory() as directory:
        treefast.save(model, f"{directory}/model")
        treefast.load(f"{directory}/model")


CASES = {
    "Rows: tree": (make_fit_job(make_tree, "rows"), 50_000),
    "Rows: C4.5": (make_fit_job(make_c45, "rows"), 30_000),
    "Rows: forest": (make_fit_job(make_forest, "rows"), 30_000),
    "Rows: extra trees": (make_fit_job(make_extra_trees, "rows"), 30_000),
    "Rows: histogram boosting": (make_fit_job(make_booster, "rows"), 100_000),
    "Rows: exact boosting": (make_fit_job(make_exact_booster, "rows"), 50_000),
    "Rows: AdaBoost": (make_fit_job(make_adaboost, "rows"), 50_000),
    "Rows: naive Bayes": (make_fit_job(baselines.NaiveBayesClassifier, "rows"), 100_000),
    "Rows: RIPPER": (make_fit_job(make_ripper, "rows"), 3000),
    "Sorted rows: tree": (make_fit_job(make_tree, "rows", transform=sort_rows), 30_000),
    "Clustered rows: forest": (make_fit_job(make_forest, "rows", transform=cluster_values), 30_000),
    "Duplicated rows: neighbors": (
        make_fit_job(baselines.KNeighborsClassifier, "rows", transform=duplicate_rows),
        10_000,
    ),
    "Features: tree": (make_fit_job(make_tree, "columns", rows=500), 2000),
    "Features: histogram boosting": (make_fit_job(make_booster, "columns", rows=500), 500),
    "Classes: tree": (make_fit_job(make_tree, "classes"), 50),
    "Classes: histogram boosting": (make_fit_job(make_booster, "classes", rows=2000), 10),
    "Categories: tree of five classes": (
        make_fit_job(make_tree, "categories", rows=50_000, classes=5),
        2000,
    ),
    "Categories: histogram boosting": (make_fit_job(make_booster, "categories", rows=50_000), 2000),
    "Outputs: tree": (make_fit_job(make_tree, "outputs"), 5),
    "Trees: forest": (make_ensemble_size_job(make_forest, "n_estimators"), 50),
    "Rounds: histogram boosting": (make_ensemble_size_job(make_booster, "max_iter"), 100),
    "Nodes: pruning with raising": (
        make_fitted_tree_job(lambda m, X, y: m.prune("error_based", X, y)),
        30_000,
    ),
    "Nodes: SHAP": (make_fitted_tree_job(lambda m, X, y: treefast.shap_values(m, X[:100])), 20_000),
    "Nodes: rules": (make_fitted_tree_job(lambda m, X, y: treefast.extract_rules(m)), 3000),
    "Nodes: SQL": (make_fitted_tree_job(lambda m, X, y: treefast.to_sql(m)), 5000),
    "Nodes: save and load": (make_fitted_tree_job(save_and_load), 50_000),
}
WORST_CASES = {
    "Rows: degenerate tree": (make_fit_job(make_tree, "rows", transform=alternate_labels), 2000),
    "Rows: C4.5 with 30% missing values": (
        make_fit_job(make_c45, "rows", transform=add_missing_values),
        5000,
    ),
    "Rows: neighbors in 20 features": (
        make_fit_job(baselines.KNeighborsClassifier, "rows", columns=20),
        3000,
    ),
}


def measure_cost(call):
    """Return CPU seconds and peak bytes."""
    seconds = []

    def run_timed():
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)

    _, peak = memory.measure_peak_memory(run_timed)
    return seconds[0], max(peak, MIN_PEAK_BYTES)


@needs_proc
@pytest.mark.parametrize("name", CASES | WORST_CASES)
def test_scale(measure_call, name):
    prepare_job, size = (CASES | WORST_CASES)[name]
    prepare_job(size)()  # Warm up lazy imports.
    small_seconds, small_bytes = measure_cost(prepare_job(size))

    def compute_metrics(cost):
        seconds, peak = cost
        return {"seconds": seconds, TIME: seconds / small_seconds, MEMORY: peak / small_bytes}

    measure_call(
        partial(measure_cost, prepare_job(10 * size)),
        GROUP if name in CASES else WORST_GROUP,
        f"{name}, from {size:,}",
        "treefast",
        rounds=1,
        compute_metrics=compute_metrics,
    )
