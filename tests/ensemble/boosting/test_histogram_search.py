"""The histogram search against a naive float64 booster and against the exact search."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.ensemble.boosting.boosters import (
    SEARCHES,
    make_booster,
    make_numeric_data,
    make_target,
    predict_raw,
)
from tests.ensemble.boosting.naive import DERIVATIVES, NaiveBooster
from treefast.ensemble.boosting import losses


def compute_actual_and_expected(X, y, weights=None, loss="squared_error", n_rounds=3, **options):
    model = make_booster("histogram", loss, n_rounds, category_penalty=0, **options).fit(
        X, y, weights
    )
    scores = np.log(model.predict(X)) if loss in ("poisson", "gamma") else predict_raw(model, X)
    return scores, NaiveBooster(loss, n_rounds, **options).fit_raw_predictions(X, y, weights)


@pytest.mark.slow
@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(30, 600),
    loss=st.sampled_from(list(DERIVATIVES)),
    kinds=st.lists(st.sampled_from(["category", -1, 0, 1]), min_size=1, max_size=4),
    missing_fraction=st.sampled_from([0, 0.2]),
    is_weighted=st.booleans(),
    limits=st.fixed_dictionaries(
        {
            "max_depth": st.integers(1, 4),
            "max_leaf_nodes": st.none() | st.integers(2, 8),
            "min_samples_leaf": st.integers(1, 12),
            "l2_regularization": st.sampled_from([0, 0.5, 20]),
        }
    ),
)
def test_any_small_problem(seed, n_rows, loss, kinds, missing_fraction, is_weighted, limits):
    rng = np.random.default_rng(seed)
    codes = rng.integers(rng.integers(2, 10, len(kinds)), size=(n_rows, len(kinds)))
    signal = rng.normal(size=10)[codes].sum(axis=1)
    y = make_target(loss, signal - signal.mean() + rng.normal(size=n_rows))
    X = np.where(rng.random(codes.shape) < missing_fraction, np.nan, codes)
    # Without weights, rows of one class tie.
    weights = rng.uniform(0.2, 3, n_rows) if is_weighted or loss == "log_loss" else None
    limits["categorical_features"] = [i for i, kind in enumerate(kinds) if kind == "category"]
    limits["monotonic_cst"] = [0 if kind == "category" else kind for kind in kinds]
    assert_allclose(*compute_actual_and_expected(X, y, weights, loss, 2, **limits), atol=1e-9)


def test_a_monotonic_split_may_send_only_missing_values_left():
    X = np.repeat([0, 1, np.nan], 4)[:, None]
    y = np.repeat([10.0, 0, 1], 4)
    actual, expected = compute_actual_and_expected(X, y, n_rounds=1, monotonic_cst=[-1])
    assert len(np.unique(actual)) == 3
    assert_allclose(actual, expected, atol=1e-9)


def make_one_hot(rng, n_rows):
    blocks = [np.eye(size)[rng.integers(size, size=n_rows)] for size in (40, 7, 3)]
    return np.column_stack([*blocks, rng.integers(30, size=n_rows)])


def make_low_cardinality(rng, n_rows):
    X = rng.integers([2, 2, 3, 3, 4, 7, 12, 1], size=(n_rows, 8)) * 1.0
    X[rng.random(X.shape) < 0.05] = np.nan
    return X


def make_wide(rng, n_rows):
    return rng.integers(20, size=(n_rows // 5, 140)) * 1.0


def make_max_bins(rng, n_rows):
    X = rng.integers([255, 254, 2], size=(n_rows, 3)) * 1.0
    X[::9, :2] = np.nan
    return X


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_data", [make_one_hot, make_low_cardinality, make_wide, make_max_bins]
)
def test_bundled_wide_and_full_columns_match_the_naive_booster(make_data):
    rng = np.random.default_rng(0)
    X = make_data(rng, 4500)
    y = np.sin(np.nan_to_num(X, nan=2)) @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X))
    assert_allclose(*compute_actual_and_expected(X, y, n_rounds=2, min_samples_leaf=5), atol=1e-9)


@pytest.mark.parametrize(
    "make_data", [make_one_hot, make_low_cardinality, make_wide, make_max_bins]
)
@pytest.mark.parametrize("limits", [{"max_depth": 4}, {"max_depth": None, "max_leaf_nodes": 12}])
def test_with_a_bin_for_each_value_the_splits_match_the_exact_search(make_data, limits):
    rng = np.random.default_rng(1)
    X = make_data(rng, 3000)
    y = np.sin(np.nan_to_num(X, nan=2)) @ rng.normal(size=X.shape[1]) + rng.normal(size=len(X))
    exact, binned = (
        make_booster(each, min_samples_leaf=9, **limits).fit(X, y) for each in SEARCHES
    )
    for one, other in zip(exact.stages_.trees, binned.stages_.trees, strict=True):
        for name in ("feature", "threshold", "missing_child", "n_node_samples"):
            assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
        assert_allclose(one.value, other.value, atol=1e-9)
    assert_allclose(exact.feature_importances_, binned.feature_importances_, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("n_categories", [255, 256, 257, 300, 10_000, 70_000])
@pytest.mark.parametrize("has_missing", [False, True])
def test_one_split_partitions_any_number_of_categories(search, n_categories, has_missing):
    """Category counts span codes of one, two and four bytes."""
    rng = np.random.default_rng(0)
    n_common = min(n_categories, 60_000)
    codes = np.r_[np.arange(n_categories), np.arange(n_common), [-1] * 5 * has_missing].astype(int)
    y = np.r_[rng.integers(2, size=n_common), np.ones(n_categories - n_common + 1)][codes]
    X = pd.DataFrame({"x": pd.Categorical.from_codes(codes, range(n_categories))})
    model = make_booster(search, n_rounds=1, max_depth=1, learning_rate=1, category_penalty=0)
    assert_allclose(model.fit(X, y).predict(X), y, atol=1e-9)


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_hold_equal_fractions_of_a_skewed_column(max_bins):
    X = np.random.default_rng(0).lognormal(sigma=3, size=(20 * 255, 1))
    model = make_booster("histogram", n_rounds=1, max_depth=None, max_bins=max_bins)
    counts = np.unique(model.fit(X, np.log(X[:, 0])).predict(X), return_counts=True)[1]
    assert len(counts) == max_bins
    assert np.ptp(counts) <= 1


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    X = np.r_[np.zeros(5000), np.arange(1.0, 1501)][:, None]
    model = make_booster("histogram", n_rounds=1, max_depth=None, max_bins=16).fit(X, X[:, 0])
    assert np.unique(model.predict(X), return_counts=True)[1].tolist() == [5000] + [100] * 15


def make_extreme_data(case, n_rows):
    """Low-cardinality features, with targets and weights that stress quantized sums."""
    X, y, weights = make_numeric_data(n_rows=n_rows, n_columns=3, n_values=6)
    rng = np.random.default_rng(1)
    if case == "rare positives":
        return X, y > np.quantile(y, 0.999), weights, "log_loss"
    if case == "heavy tails":
        y += rng.standard_t(0.7, n_rows)
    if case == "outlier":
        y[0] = 1e15
    if case == "uneven weights":
        weights = 10 ** rng.uniform(-15, 15, n_rows)
    return X, y, weights, "squared_error"


@pytest.mark.slow
@pytest.mark.parametrize("case", ["rare positives", "heavy tails", "outlier", "uneven weights"])
def test_quantized_sums_match_float_sums(case, monkeypatch):
    monkeypatch.setattr(losses, "MAX_RARE_STEP", losses.MAX_LOG_STEP)  # As in NaiveBooster.
    actual, expected = compute_actual_and_expected(
        *make_extreme_data(case, 30_000), min_samples_leaf=20
    )
    assert_allclose(actual, expected, rtol=1e-7, atol=1e-7)


def test_rows_beside_an_outlier_are_still_separated():
    X = np.arange(100.0)[:, None]
    y = np.r_[1e15, np.zeros(49), np.full(50, 8.0)]
    model = make_booster("histogram", n_rounds=3, learning_rate=1).fit(X, y)
    assert_allclose(model.predict(X), y, rtol=1e-12, atol=0.05)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("n_rows", "ratio"), [(30, 1e15), (300_000, 1e8)])
def test_light_rows_beside_heavy_ones_are_still_separated(search, n_rows, ratio):
    X, y, weights = np.repeat([[0.0, 1, 2], [0, 5, 9], [ratio, 1, 1]], n_rows, axis=1)
    model = make_booster(search, n_rounds=1, learning_rate=1).fit(X[:, None], y, weights)
    assert_allclose(model.predict([[0], [1], [2]]), [0, 5, 9], atol=1e-6)
