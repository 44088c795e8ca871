"""Fit time of one tree on two threads against one thread."""

import pytest

from bench import datasets
from bench.implementations import make_treefast_tree
from bench.marks import parametrize_thread_scaling
from bench.targets import Target, make_speedup_metric

GROUP = "Fit: two threads"
CASES = [
    (300_000, "entropy", None),
    (300_000, "squared_error", None),
    (1_000_000, "gini", None),
    (1_000_000, "gini", 8),
]
TARGETS = [
    Target(
        "Two threads: speedup over one, worst case",
        [GROUP],
        make_speedup_metric("one thread"),
        min,
        minimum=1.6,
    )
]


@parametrize_thread_scaling
@pytest.mark.parametrize(("rows", "criterion", "max_depth"), CASES)
def test_threads(measure_call, rows, criterion, max_depth, implementation, n_jobs):
    split = datasets.load_dataset(rows, criterion)
    learner = make_treefast_tree(split, criterion, max_depth, n_jobs=n_jobs)
    measure_call(
        learner.fit,
        GROUP,
        datasets.format_case_name(rows, criterion, max_depth),
        implementation,
        rounds=3,
    )
