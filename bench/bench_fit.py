"""Single-threaded fit time of one tree against every peer with an exact search."""

from statistics import fmean, geometric_mean

import pytest

from bench import datasets
from bench.datasets import LARGE_VALUE_COUNT
from bench.implementations import TREES
from bench.targets import Target, make_score_difference, make_speedup_metric

CONTINUOUS = "Fit: continuous features"
REAL = "Fit: real datasets"
CATEGORIES = "Fit: 100 classes and three columns of 3,000 categories"
SMALL = "Fit: 150 rows"

CRITERIA = ["gini", "entropy", "squared_error"]
DEPTHS = [None, 8]

# The peers take minutes on the larger sizes, so each (criterion, depth) uses only one of them.
CONTINUOUS_CASES = [
    *((100_000, criterion, depth) for criterion in CRITERIA for depth in DEPTHS),
    (300_000, "gini", 8),
    (300_000, "entropy", None),
    (300_000, "squared_error", None),
    (1_000_000, "gini", None),
    (1_000_000, "entropy", 8),
    (1_000_000, "squared_error", 8),
]

OVER_SKLEARN = make_speedup_metric("scikit-learn")
TARGETS = [
    Target(
        "Continuous features: speedup over scikit-learn, geometric mean",
        [CONTINUOUS],
        OVER_SKLEARN,
        geometric_mean,
        minimum=20,
    ),
    *(
        Target(
            f"Continuous features, {criterion}: speedup over scikit-learn, geometric mean",
            [CONTINUOUS],
            OVER_SKLEARN,
            geometric_mean,
            minimum=20,
            tag=criterion,
        )
        for criterion in CRITERIA
    ),
    Target(
        "Real datasets: speedup over scikit-learn, geometric mean",
        [REAL],
        OVER_SKLEARN,
        geometric_mean,
        minimum=8,
    ),
    Target(
        f"{LARGE_VALUE_COUNT:,} values or more: speedup over the fastest peer, worst case",
        [CONTINUOUS, REAL],
        make_speedup_metric("scikit-learn", "ydf", "oneDAL"),
        min,
        minimum=3,
        tag="large",
    ),
    Target(
        "Held-out score minus scikit-learn's, mean",
        [CONTINUOUS, REAL],
        make_score_difference("scikit-learn"),
        fmean,
        minimum=-0.005,
    ),
    Target(f"{CATEGORIES}: speedup over scikit-learn", [CATEGORIES], OVER_SKLEARN, min, minimum=1),
    Target(
        "150 rows: speedup over scikit-learn, worst case", [SMALL], OVER_SKLEARN, min, minimum=2
    ),
]


def measure_fit(measure_call, group, source, criterion, max_depth, implementation):
    split = datasets.load_dataset(source, criterion)
    learner = TREES[implementation](split, criterion, max_depth)
    tags = {
        criterion: criterion is not None,
        "large": split.X_train.size >= LARGE_VALUE_COUNT,
    }
    measure_call(
        learner.fit,
        group,
        datasets.format_case_name(source, criterion, max_depth),
        implementation,
        rounds=split.rounds,
        compute_metrics=lambda model: {"score": split.score(learner.predict(model))},
        tags=[tag for tag, applies in tags.items() if applies],
    )


@pytest.mark.parametrize("implementation", TREES)
@pytest.mark.parametrize(("rows", "criterion", "max_depth"), CONTINUOUS_CASES)
def test_continuous(measure_call, rows, criterion, max_depth, implementation):
    measure_fit(measure_call, CONTINUOUS, rows, criterion, max_depth, implementation)


@pytest.mark.parametrize("implementation", TREES)
@pytest.mark.parametrize("max_depth", DEPTHS)
@pytest.mark.parametrize("dataset", datasets.REAL_DATASETS)
def test_real(measure_call, dataset, max_depth, implementation):
    measure_fit(measure_call, REAL, dataset, None, max_depth, implementation)


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
def test_many_categories(measure_call, implementation):
    split = datasets.make_difficult_dataset("many_categories")
    learner = TREES[implementation](split, None, None)
    measure_call(
        learner.fit,
        CATEGORIES,
        "full depth",
        implementation,
        rounds=2,
        compute_metrics=lambda model: {"score": split.score(learner.predict(model))},
    )


@pytest.mark.parametrize("implementation", ["treefast", "scikit-learn"])
def test_small(measure_call, implementation):
    learner = TREES[implementation](datasets.load_iris_split(), None, None)
    measure_call(learner.fit, SMALL, "iris, full depth", implementation, rounds=20, iterations=20)
