"""Target means of categories, random thresholds, and the ordinary trees that they give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.growth.tree_params import HistogramParams, TreeParams
from treefast._engine.hist.bin_mapper import find_bin_thresholds
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.hist.histogram_grower import HistogramGrower
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.feature_matrix import replace_columns
from treefast.ensemble.boosting.auto.target_encoding import (
    N_INNER_FOLDS,
    estimate_prior_rows,
    fit_target_encoding,
)
from treefast.ensemble.boosting.stages import Stages

N_CATEGORIES = np.array([60, 0, 2, 5], np.int32)


def make_dataset(n_rows, seed=0):
    """The last ten categories of feature 0 occur only with `seed` 1."""
    rng = np.random.default_rng(seed)
    X = rng.integers([50 + 10 * seed, 100, 2, 5], size=(n_rows, 4)).astype(float)
    y = np.sin(X[:, 0]) + X[:, 1] / 50 + X[:, 2] + X[:, 3] % 2 + rng.normal(size=n_rows)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y


def encode(X, y, rows):
    pairs = np.array([[y, np.ones(len(y))]])
    return fit_target_encoding(X, N_CATEGORIES, pairs, rows, np.arange(len(y)) % N_INNER_FOLDS)


def grow_trees(X, n_categories, y, n_trees, max_leaves, **params):
    pool, X = ThreadPool(1), FeatureMatrix(X)
    matrix = BinnedMatrix(X, n_categories, find_bin_thresholds(X, n_categories, pool, 255), pool)
    tree_params = TreeParams(max_leaves=max_leaves, min_leaf_rows=5, needs_gain=True)
    grower = HistogramGrower(matrix, tree_params, HistogramParams(**params), pool)
    predictions = RawPredictions("squared", y[:, None], None, np.zeros((1, len(y))))
    return [grower.grow_tree(predictions, 0, 1000 * seed) for seed in range(n_trees)]


def predict(tree, X):
    stages = Stages("identity", np.zeros(1), (tree,), (1.0,))
    return stages.add_predictions(stages.predict_baseline(X), X, 1)[:, 0]


def test_the_prior_is_the_ratio_of_the_variances():
    rng = np.random.default_rng(0)
    codes = rng.integers(2000, size=40_000)
    y = rng.normal(size=2000)[codes] + 3 * rng.normal(size=len(codes))
    y -= y.mean()
    prior_rows = estimate_prior_rows(np.bincount(codes), np.bincount(codes, y), y @ y)
    assert prior_rows == pytest.approx(9, rel=0.1)


def test_means_match_a_naive_computation():
    X, y = make_dataset(400)
    rows = np.arange(300)
    encoding, columns = encode(X, y, rows)
    codes, folds = np.nan_to_num(X[:, 3], nan=5).astype(int), np.arange(400) % N_INNER_FOLDS
    centered = (y - y[rows].mean()) / np.abs(y[rows]).mean()
    counts, sums = np.bincount(codes[rows]), np.bincount(codes[rows], centered[rows])
    prior_rows = estimate_prior_rows(counts, sums, (centered[rows] ** 2).sum())
    for row in range(400):
        is_used = (codes[rows] == codes[row]) & ((folds[rows] != folds[row]) | (row >= 300))
        expected = centered[rows][is_used].sum() / (is_used.sum() + prior_rows)
        assert columns[3][row] == pytest.approx(expected)
    assert encoding.sources == [0, 1, 2, 3, 0]
    assert_array_equal(
        encoding.statistics[4][:50], [max((X[rows, 0] == c).sum(), 1) for c in range(50)]
    )


def test_held_out_targets_change_nothing():
    X, y = make_dataset(400)
    expected, actual = (
        encode(X, each, np.arange(300))[1] for each in (y, np.r_[y[:300], 1e6 - y[300:]])
    )
    for feature, column in expected.items():
        assert_array_equal(actual[feature], column)


def test_restored_trees_predict_the_same_from_the_categories():
    X, y = make_dataset(2000)
    encoding, columns = encode(X, y, np.arange(2000))
    n_categories = np.array([0, 0, 2, 0, 0], np.int32)
    trees = grow_trees(replace_columns(X, columns), n_categories, y, 20, 60, feature_fraction=0.4)
    X_test = make_dataset(3000, seed=1)[0]
    encoded = replace_columns(X_test, encoding.encode_features(X_test))
    as_missing = np.where((np.arange(4) == 0) & (X_test >= 50), np.nan, X_test)
    for tree, restored in zip(trees, encoding.restore_trees(trees), strict=True):
        assert {0, 3, 4} <= set(tree.feature)
        assert restored.n_features == 4
        assert restored.nodes["n_branches"].max() <= 50
        assert_array_equal(predict(restored, X_test), predict(tree, encoded))
        assert_array_equal(predict(restored, X_test), predict(restored, as_missing))


def test_random_thresholds_are_uniform_over_the_valid_positions():
    X = np.repeat(np.arange(22.0), 3)[:, None]
    trees = grow_trees(X, np.zeros(1, np.int32), X[:, 0], 1900, 2, has_random_thresholds=True)
    thresholds, counts = np.unique([tree.threshold[0] for tree in trees], return_counts=True)
    assert_array_equal(thresholds, np.arange(1.5, 20))  # The others leave fewer than five rows.
    assert_allclose(counts, 100, atol=40)


def test_leaves_of_random_thresholds_hold_the_mean_of_their_rows():
    X, y = make_dataset(500)
    for tree in grow_trees(X, np.zeros(4, np.int32), y, 30, 20, has_random_thresholds=True):
        values, leaves, counts = np.unique(
            predict(tree, X), return_inverse=True, return_counts=True
        )
        assert len(values) == 20
        assert counts.min() >= 5
        assert_allclose(np.bincount(leaves, y) / counts, values, atol=1e-9)
