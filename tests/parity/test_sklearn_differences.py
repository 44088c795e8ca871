"""Each estimator differs from scikit-learn's in just the ways that the migration page lists."""

import re
from fnmatch import filter as filter_names
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.parity.sklearn_differences import (
    ESTIMATOR_NAMES,
    SMALL,
    find_differences,
    make_dataset,
    make_pair,
)

PAGE = Path(__file__).parents[2] / "docs" / "migration.md"
CODE = re.compile(r"`([^`]+)`")


def read_table():
    """Return the estimator patterns and the listed differences of each table row."""
    section = PAGE.read_text(encoding="utf-8").split("## Names that differ")[1].split("\n## ")[0]
    rows = [line.split("|")[1:3] for line in section.splitlines() if line.startswith("| `")]
    return [(CODE.findall(estimators), CODE.findall(names)) for estimators, names in rows]


@pytest.mark.slow
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_the_differences_are_the_listed_ones(name):
    listed = {
        difference
        for patterns, differences in read_table()
        if any(filter_names([name], pattern) for pattern in patterns)
        for difference in differences
    }
    assert find_differences(name) == listed


def test_every_estimator_on_the_page_is_compared():
    assert len(ESTIMATOR_NAMES) == 18
    assert all(
        filter_names(ESTIMATOR_NAMES, pattern)
        for patterns, _ in read_table()
        for pattern in patterns
    )


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("GradientBoostingRegressor", "constant_"), ("GradientBoostingClassifier", "class_prior_")],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_booster_init_has_the_dummy_estimator_attributes(name, attribute, n_classes):
    pair = make_pair(name, SMALL)
    dataset = make_dataset(pair[1], n_classes)
    actual, reference = (getattr(model.fit(*dataset).init_, attribute) for model in pair)
    assert_allclose(actual, reference, strict=True)


@pytest.mark.parametrize("name", ["ExtraTreesRegressor", "BaggingRegressor", "AdaBoostRegressor"])
def test_each_base_estimator_has_a_distinct_seed(name):
    actual, reference = make_pair(name, SMALL)
    X, y, _ = make_dataset(actual)
    seeds = [member.random_state for member in actual.fit(X, y)]
    assert len(set(seeds)) == len(actual) > 1
    assert all(type(seed) is int and np.random.RandomState(seed) for seed in seeds)
    assert seeds == [member.random_state for member in actual.fit(X, y)]
    if name.startswith("AdaBoost"):
        assert seeds == [member.random_state for member in reference.fit(X, y)]
