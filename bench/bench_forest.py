"""Fit time and test score of forests with equal tree count, depth and ``max_features``."""

from statistics import fmean, geometric_mean

import pytest
from sklearn.model_selection import train_test_split

from bench import datasets
from bench.datasets import LARGE_VALUE_COUNT
from bench.implementations import FORESTS, make_treefast_forest
from bench.marks import (
    parametrize_cases,
    parametrize_n_jobs,
    parametrize_thread_scaling,
)
from bench.quality_datasets import load_quality_dataset
from bench.targets import Target, make_score_difference, make_speedup_metric

ONE_THREAD = "Random forest on one thread"
TWO_THREADS = "Random forest on two threads"
SMALL = "Default forest on 300 to 6,000 rows"
EXTRA_TREES = "Extra trees"
SCALING = "Random forest: two threads against one"
CATEGORIES = "Forests: categories against ordinal codes"

N_TREES = 10
CASES = [
    (100_000, "gini", None),
    (100_000, "gini", 8),
    (50_000, "squared_error", None),
    *((dataset, None, None) for dataset in datasets.REAL_DATASETS),
]
SMALL_DATASETS = [
    "attrition",
    "auto",
    "churn",
    "credit",
    "galton",
    "gapminder",
    "guns",
    "sacramento",
]
SCALING_CASES = [
    (200_000, "gini", None),
    (50_000, "squared_error", None),
    ("flights_late", None, None),
    ("fashion_20k", None, None),
]

TARGETS = [
    *(
        Target(
            f"{group}: speedup over {peer}, geometric mean",
            [group],
            make_speedup_metric(peer),
            geometric_mean,
            minimum=bound,
        )
        for group in (ONE_THREAD, TWO_THREADS)
        for peer, bound in [("scikit-learn", 10), ("oneDAL", 3)]
    ),
    *(
        Target(
            f"Random forest: speedup over {peer}, worst case",
            [ONE_THREAD, TWO_THREADS],
            make_speedup_metric(peer),
            min,
            minimum=bound,
        )
        for peer, bound in [("scikit-learn", 4), ("oneDAL", 2)]
    ),
    Target(
        f"{SMALL}: speedup over scikit-learn, geometric mean",
        [SMALL],
        make_speedup_metric("scikit-learn"),
        geometric_mean,
        minimum=8,
    ),
    Target(
        "Extra trees: speedup over scikit-learn, geometric mean",
        [EXTRA_TREES],
        make_speedup_metric("scikit-learn"),
        geometric_mean,
        minimum=5,
    ),
    Target(
        "Random forest: speedup of two threads over one, geometric mean",
        [SCALING],
        make_speedup_metric("one thread"),
        geometric_mean,
        minimum=1.8,
    ),
    # The score bounds allow for the variance from one seed and few trees.
    *(
        Target(
            f"{name}, real datasets: held-out score minus scikit-learn's, mean",
            [group],
            make_score_difference("scikit-learn"),
            fmean,
            minimum=-0.002,
            tag="real",
        )
        for name, group in [("Random forest", ONE_THREAD), ("Extra trees", EXTRA_TREES)]
    ),
    Target(
        "Forests: held-out score with categories minus that with ordinal codes, worst dataset",
        [CATEGORIES],
        make_score_difference("ordinal codes"),
        min,
        minimum=-0.005,
    ),
]


def measure_fit(
    measure_call, learner, split, group, case, implementation, *, rounds=1, is_real=True
):
    measure_call(
        learner.fit,
        group,
        case,
        implementation,
        rounds=rounds,
        compute_metrics=lambda model: {"score": split.score(learner.predict(model))},
        tags=["real"] * is_real,
    )


def measure_peer(measure_call, group, kind, case, n_jobs, implementation):
    """All libraries default to the same `max_features`: sqrt, or all for regression."""
    source, criterion, max_depth = case
    split = datasets.load_dataset(source, criterion)
    learner = FORESTS[implementation](
        split, kind, n_estimators=N_TREES, max_depth=max_depth, n_jobs=n_jobs
    )
    name = datasets.format_case_name(*case) + (", two threads" if n_jobs > 1 else "")
    is_real = isinstance(source, str)
    rounds = 2 if split.X_train.size < LARGE_VALUE_COUNT else 1
    measure_fit(
        measure_call, learner, split, group, name, implementation, rounds=rounds, is_real=is_real
    )


@pytest.mark.parametrize("implementation", FORESTS)
@parametrize_n_jobs
@parametrize_cases(CASES)
def test_random_forest(measure_call, case, n_jobs, implementation):
    group = ONE_THREAD if n_jobs == 1 else TWO_THREADS
    measure_peer(measure_call, group, "RandomForest", case, n_jobs, implementation)


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
@parametrize_n_jobs
@parametrize_cases(CASES)
def test_extra_trees(measure_call, case, n_jobs, implementation):
    measure_peer(measure_call, EXTRA_TREES, "ExtraTrees", case, n_jobs, implementation)


@pytest.mark.parametrize("implementation", FORESTS)
@pytest.mark.parametrize("dataset", ["few_values", "rare_positives"])
def test_difficult_shapes(measure_call, dataset, implementation):
    split = datasets.make_difficult_dataset(dataset)
    max_features = 3 if split.is_regression else "sqrt"
    learner = FORESTS[implementation](
        split, "RandomForest", n_estimators=N_TREES, max_features=max_features, n_jobs=1
    )
    measure_fit(measure_call, learner, split, ONE_THREAD, dataset, implementation, is_real=False)


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
@pytest.mark.parametrize("dataset", SMALL_DATASETS)
def test_small(measure_call, dataset, implementation):
    X, y, is_regression = load_quality_dataset(dataset)
    parts = train_test_split(X, y, test_size=0.2, random_state=0)
    split = datasets.DataSplit(*parts, is_regression)
    learner = FORESTS[implementation](split, "RandomForest", n_jobs=1)
    measure_fit(measure_call, learner, split, SMALL, dataset, implementation, rounds=2)


@parametrize_thread_scaling
@parametrize_cases(SCALING_CASES)
def test_threads(measure_call, case, implementation, n_jobs):
    split = datasets.load_dataset(*case[:2])
    learner = make_treefast_forest(split, "RandomForest", n_estimators=2 * N_TREES, n_jobs=n_jobs)
    measure_call(learner.fit, SCALING, datasets.format_case_name(*case), implementation, rounds=2)


@pytest.mark.parametrize("implementation", ["treefast", "ordinal codes"])
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize("dataset", datasets.CATEGORICAL_DATASETS)
def test_categories(measure_call, dataset, kind, implementation):
    split = datasets.load_real(dataset)
    model_input = split if implementation == "treefast" else split.encoded
    learner = make_treefast_forest(model_input, kind, n_estimators=2 * N_TREES, n_jobs=1)
    measure_fit(measure_call, learner, split, CATEGORIES, f"{dataset}, {kind}", implementation)
