"""Peak extra memory of a fit, excluding the tree, relative to the size of X in float32."""

import pytest

from bench import datasets, memory
from bench.implementations import make_treefast_estimator
from bench.marks import needs_proc
from bench.targets import Target

GROUP = "Fit: peak extra memory"
METRIC = "memory / X"
CASES = [
    (1_000_000, "gini", None),
    (1_000_000, "squared_error", None),
    (1_000_000, "squared_error", 8),
    ("flights_late", None, None),
    ("fashion_20k", None, None),
]
TARGETS = [
    Target(
        "Peak extra memory relative to the size of X, worst case",
        [GROUP],
        lambda case: case.get_metric(METRIC),
        max,
        maximum=2,
    )
]


@needs_proc
@pytest.mark.parametrize(("source", "criterion", "max_depth"), CASES)
def test_memory(measure_call, source, criterion, max_depth):
    split = datasets.load_dataset(source, criterion)
    estimator = make_treefast_estimator(split, criterion, max_depth)

    def compute_metrics(measured):
        seconds, extra_bytes = measured  # Excludes process startup.
        return {"seconds": seconds, METRIC: extra_bytes / (4 * split.X_train.size)}

    measure_call(
        lambda: memory.measure_fit(estimator, split.X_train, split.y_train),
        GROUP,
        datasets.format_case_name(source, criterion, max_depth),
        "treefast",
        rounds=1,
        compute_metrics=compute_metrics,
    )
