"""Fit time on a DataFrame with string columns against the same data with the category dtype."""

from dataclasses import replace

import pytest

from bench import datasets
from bench.implementations import make_treefast_tree
from bench.targets import Target, make_metric_ratio

GROUP = "Fit: raw strings"
ENCODED = "category dtype"


TARGETS = [
    Target(
        "Raw strings: time relative to the encoded frame's, worst case",
        [GROUP],
        make_metric_ratio("seconds", ENCODED),
        max,
        maximum=1.5,
    )
]


@pytest.mark.parametrize("implementation", ["treefast", ENCODED], ids=["raw", "encoded"])
@pytest.mark.parametrize("max_depth", [None, 8])
@pytest.mark.parametrize("dataset", ["diamonds", "flights_late"])
def test_strings(measure_call, dataset, max_depth, implementation):
    split = datasets.load_real(dataset)
    if implementation == ENCODED:
        strings = split.X_train.select_dtypes(exclude="number").columns
        split = replace(split, X_train=split.X_train.astype(dict.fromkeys(strings, "category")))
    learner = make_treefast_tree(split, None, max_depth)
    measure_call(
        learner.fit,
        GROUP,
        datasets.format_case_name(dataset, None, max_depth),
        implementation,
        rounds=5,
    )
