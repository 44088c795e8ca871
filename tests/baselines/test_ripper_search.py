"""RIPPER's kernels match naive Python, and it recovers the rules that generated the data."""

from math import log, log2
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from treefast import extract_rules
from treefast.baselines import RipperClassifier
from treefast.baselines._ripper import FoilSearch, compute_error_bits, compute_rule_bits, drop_rules


def enumerate_conditions(X, is_nominal):
    """Yield the mask of rows that satisfy each possible condition."""
    for column, nominal in zip(X.T, is_nominal, strict=True):
        for value in np.unique(column[~np.isnan(column)]):
            yield from [column == value] if nominal else [column <= value, column > value]
        yield from [np.isnan(column), ~np.isnan(column)]


def grow_naive_rule(X, is_nominal, y, weights):
    """The rows that a fully grown rule covers."""

    def compute_gain(mask):
        positive = weights[mask & y].sum()
        before = weights[covered & y].sum() / weights[covered].sum()
        return positive * log(positive / weights[mask].sum() / before) if positive >= 2 else 0

    covered = np.ones(len(y), bool)
    while (
        compute_gain(
            best := max(
                (covered & t for t in enumerate_conditions(X, is_nominal)), key=compute_gain
            )
        )
        > 1e-9
    ):
        covered = best
    return covered


@pytest.mark.parametrize("seed", range(10))
def test_an_unpruned_rule_is_that_of_a_naive_grower(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, [3, 5, 2, 8, 1000], (150, 5)).astype(float)
    y = (X / X.max(axis=0)) @ rng.normal(size=5) + rng.normal(size=150) / 4
    y = y > np.quantile(y, 0.7)
    X[rng.random(X.shape) < 0.1 + 0.2 * y[:, None] * rng.integers(0, 2, 5)] = np.nan
    weights = rng.uniform(20, 60, 150)
    model = RipperClassifier(n_optimizations=0, prune_fraction=0, categorical_features=[0, 1])
    model.fit(X, y, weights)
    assert_array_equal(model.apply(X) == 0, grow_naive_rule(X, [1, 1, 0, 0, 0], y, weights))


def test_a_split_draws_evenly_from_each_label():
    labels = (np.arange(40) < 10).astype(np.uint8)
    ranks, n_values = np.zeros((1, 40), np.int32), np.ones(1, np.intp)
    search = FoilSearch(ranks, n_values, np.zeros(1, bool), np.ones(40), labels, 0)
    rows, pruning_counts = np.arange(1, 40), np.zeros(40)
    for _ in range(1000):
        growing, pruning = search.split_rows(rows, 1 / 3)
        assert sorted([*growing, *pruning]) == list(rows)
        assert (labels[pruning].sum(), len(pruning)) == (3, 13)
        pruning_counts[pruning] += 1
    assert abs(pruning_counts[rows] - 333).max() < 60


def test_description_lengths_worked_by_hand():
    assert compute_rule_bits(2, 8) == pytest.approx((1 + 2 * log2(4) + 6 * log2(4 / 3)) / 2)
    assert compute_error_bits(90, 10, 0, 10) == 0
    # 2 of 8 covered rows are wrong, and 4 of the 92 others, where 3 are expected.
    covered, others = 2 * log2(4) + 6 * log2(4 / 3), 4 * log2(92 / 3) + 88 * log2(92 / 89)
    assert compute_error_bits(90, 10, 2, 6) == pytest.approx(covered + others)


def test_only_rules_that_reduce_description_length_are_kept():
    spans = {"good": (0, 20), "wrong": (50, 60), "repeated": (5, 15), "too small": (20, 21)}
    rules = [SimpleNamespace(rows=np.arange(*span), bits=12.0) for span in spans.values()]
    bits, kept = drop_rules(rules, np.ones(100), (np.arange(100) < 21).astype(np.uint8), 79, 21)
    assert [rule.rows[0] for rule in kept] == [0]
    assert bits == pytest.approx(12 + compute_error_bits(79, 21, 0, 20))


def make_rule_dataset(n_rows, noise, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, 10, (n_rows, 5)), columns=list("abcde"))
    X["sky"] = rng.choice(["sun", "rain", "fog"], n_rows)
    cases = [(X.a > 7) & (X.sky == "fog"), (X.b <= 2) & (X.c > 4), X.d > 8]
    y = np.select(cases, ["rare", "some", "some"], "most")
    return X, np.where(rng.random(n_rows) < noise, rng.permutation(y), y)


def list_rules(model):
    rules = extract_rules(model)
    return [(" and ".join(sorted(map(str, rule.clauses))), rule.prediction) for rule in rules]


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("has_ids", [False, True])
def test_generating_rules_are_recovered_rarest_class_first(noise, has_ids):
    X, y = make_rule_dataset(10_000, noise, 0)
    if has_ids:
        X["id"] = "id" + np.random.default_rng(1).integers(0, 10_000, len(X)).astype(str)
    first, *middle, default = list_rules(RipperClassifier(random_state=0).fit(X, y))
    assert (first, default) == (("a > 7.5 and sky = fog", "rare"), ("", "most"))
    assert sorted(middle) == [("b <= 2.5 and c > 4.5", "some"), ("d > 8.5", "some")]


def test_noise_is_left_to_the_default_rule():
    *rules, default = extract_rules(
        RipperClassifier(random_state=0).fit(*make_rule_dataset(2000, 1, 0))
    )
    assert default.support > 0.98
    assert all(rule.prediction != default.prediction for rule in rules)


def test_optimization_removes_redundant_conditions():
    def count_conditions(n_optimizations):
        model = RipperClassifier(n_optimizations=n_optimizations, random_state=0)
        return sum(model.fit(*dataset).decision_list_.n_tests.sum() for dataset in datasets)

    datasets = [make_rule_dataset(1000, 0.2, seed) for seed in range(10)]
    assert count_conditions(2) < count_conditions(0)
