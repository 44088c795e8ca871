"""Sums and samples of rows, against exact arithmetic and their expected frequencies."""

import math

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from treefast._engine.objective.leaf_values import compute_leaf_quantiles, select_shard_quantiles
from treefast._engine.objective.row_sampling import draw_rows_independently, draw_stratified_rows
from treefast.data.shard import ALL_ROWS


def test_sums_are_correctly_rounded_in_any_order():
    rng = np.random.default_rng(0)
    values, groups = (
        rng.normal(size=10_001) * 10 ** rng.uniform(-6, 6, 10_001),
        np.arange(10_001) % 3,
    )
    for _ in range(5):
        assert ALL_ROWS.sum_rows(rng.permutation(values)) == math.fsum(values)
    expected = [math.fsum(values[group::3]) for group in range(3)]
    assert ALL_ROWS.sum_groups(values, groups, 4).tolist() == [*expected, 0]


def test_selection_by_bytes_matches_the_local_selection():
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(size=300), rng.integers(-2, 3, size=300), 1e300, -1e-300]
    leaves, weights = rng.integers(4, size=602, dtype=np.int32), rng.integers(3, size=602) * 1.0
    for quantile in 0, 0.1, 0.5, 0.75, 1, 1.2:
        arguments = values, weights, leaves, 5, quantile
        assert_array_equal(
            select_shard_quantiles(*arguments, ALL_ROWS), compute_leaf_quantiles(*arguments)
        )


def test_each_stratum_gives_one_uniform_row():
    draws = np.array(
        [draw_stratified_rows(np.arange(23), 23, 5, seed << 20) for seed in range(2000)]
    )
    starts = [0, 4, 9, 13, 18]
    assert (np.add.reduceat(draws, starts, axis=1, dtype=int) == 1).all()
    sizes = np.diff([*starts, 23])
    assert_allclose(draws.mean(axis=0), np.repeat(1 / sizes, sizes), atol=0.035)


def test_independent_draws_depend_only_on_the_global_index():
    whole, parts = np.zeros(10_000, np.uint8), np.zeros(6000, np.uint8)
    whole[:10] = 1
    draw_rows_independently(whole, np.array([[0, 10_000]]), 0.3, 7)
    draw_rows_independently(parts, np.array([[1000, 2000], [6000, 4000]]), 0.3, 7)
    assert_array_equal(parts, np.r_[whole[1000:3000], whole[6000:]])
    assert_allclose(np.bincount(whole), [3000, 10, 7000], atol=140)
    assert (whole[:10] == 1).all()
