"""The selection behind medians and quantiles, against a sort."""

import numpy as np
import pytest

from treefast._engine.objective.leaf_values import compute_leaf_quantiles


@pytest.mark.parametrize("quantile", [1e-30, 0.01, 0.5, 0.9])
@pytest.mark.parametrize("n_rows", [1, 7, 300, 20_000])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("orders", [0, 30])
def test_each_leaf_gets_the_quantile_of_its_own_rows(quantile, n_rows, decimals, orders):
    rng = np.random.default_rng(0)
    values, leaves = (
        rng.normal(size=n_rows).round(decimals),
        rng.integers(4, size=n_rows, dtype="i"),
    )
    weights = 10 ** rng.uniform(0, orders, n_rows) * rng.integers(3, size=n_rows)
    found = compute_leaf_quantiles(values, weights, leaves, 5, quantile)
    for leaf, value in enumerate(found):
        rows = np.flatnonzero((leaves == leaf) & (weights > 0))
        rows = rows[values[rows].argsort()]
        totals = weights[rows].cumsum()
        assert value == (
            values[rows[totals.searchsorted(quantile * totals[-1])]] if len(rows) else 0
        )
