"""The arithmetic of 2^36 rows, on a simulated cluster whose processes all hold the same rows."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treefast
from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.growth.tree_params import HistogramParams, TreeParams
from treefast._engine.hist.bin_mapper import draw_sample, find_bin_thresholds
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.hist.histogram_grower import HistogramGrower
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.objective.row_sampling import draw_stratified_rows
from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.shard import Shard

MAX_ROWS = 2**36
N_CATEGORIES = np.array([0, 0, 12, 0, 0])


@dataclass
class ReplicatingCommunicator:
    n_doublings: int
    rank = 0

    def reduce(self, value, combine):
        for _ in range(self.n_doublings):
            value = combine(value, value)
        return value


def make_problem(n_rows, loss, is_weighted):
    """The last two features have few values, and share a bundle."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(n_rows, 2)), rng.integers([12, 3, 2], size=(n_rows, 3))]
    y = X[:, 0] + np.sin(2 * X[:, 2]) + X[:, 3] * X[:, 4] + rng.normal(size=n_rows)
    X[y + rng.normal(size=n_rows) > 3, 1] = np.nan
    y = (y > 0) * 1.0 if loss == "logistic" else y
    weights = rng.uniform(0.5, 2, n_rows) if is_weighted else None
    return X, RawPredictions(loss, y[:, None], weights, rng.normal(size=(1, n_rows)) / 3)


def grow_tree(X, predictions, n_copies, min_leaf_rows, n_threads=1, **params):
    shard = Shard(ReplicatingCommunicator(n_copies.bit_length() - 1)) if n_copies > 1 else None
    tree_params = TreeParams(
        max_leaves=20, min_leaf_rows=min_leaf_rows, needs_gain=True, category_penalty=0
    )
    with ThreadPool(n_threads) as pool:
        X = FeatureMatrix(X)
        bins = find_bin_thresholds(X, N_CATEGORIES, pool, 255)
        matrix = BinnedMatrix(X, N_CATEGORIES, bins, pool)
        histogram_params = HistogramParams(is_newton=True, **params)
        grower = HistogramGrower(matrix, tree_params, histogram_params, pool, shard)
        return grower.grow_tree(predictions, 0, 0)


@pytest.mark.parametrize(
    ("n_rows", "n_total_rows", "loss", "is_weighted", "n_threads", "params"),
    [
        (2**12, 2**28, "squared", False, 1, {}),
        (2**12, 2**29, "squared", False, 1, {}),
        (2**12, MAX_ROWS, "squared", True, 1, {}),
        (2**12, MAX_ROWS, "squared", False, 1, {"has_random_thresholds": True}),
        (2**12, MAX_ROWS, "logistic", False, 2, {}),
        pytest.param(2**20, MAX_ROWS, "squared", False, 1, {}, marks=pytest.mark.slow),
        pytest.param(2**20, MAX_ROWS, "logistic", True, 2, {}, marks=pytest.mark.slow),
    ],
)
def test_copies_of_the_rows_give_the_same_tree(
    n_rows, n_total_rows, loss, is_weighted, n_threads, params
):
    X, predictions = make_problem(n_rows, loss, is_weighted)
    n_copies, min_leaf_rows = n_total_rows // n_rows, n_rows // 40
    expected = grow_tree(X, predictions, 1, min_leaf_rows, **params)
    actual = grow_tree(X, predictions, n_copies, min_leaf_rows * n_copies, n_threads, **params)
    assert actual.n_node_samples[0] == n_total_rows
    assert actual.n_leaves > 10
    for field in "feature", "threshold", "missing_child", "first_child":
        assert_array_equal(actual.nodes[field], expected.nodes[field])
    assert_array_equal(actual.branches, expected.branches)
    assert_array_equal(actual.n_node_samples, n_copies * expected.n_node_samples)
    assert_allclose(actual.weighted_n_node_samples, n_copies * expected.nodes["weight"], rtol=1e-6)
    # A hessian is rounded up to one of at least 128 units for the average row.
    assert_allclose(actual.value, expected.value, rtol=0.005, atol=1e-4)


@pytest.mark.parametrize("extra_rows", [0, 1])
def test_the_minimum_leaf_size_is_exact(extra_rows):
    X, predictions = make_problem(2**12, "squared", False)
    tree = grow_tree(X, predictions, 2**24, MAX_ROWS // 2 + extra_rows)
    balanced = grow_tree(X, predictions, 1, 2**11)
    assert balanced.n_leaves == 2
    assert tree.n_leaves == 2 - extra_rows


def test_the_row_counts_survive_saving(tmp_path):
    X, predictions = make_problem(2**12, "squared", False)
    tree = grow_tree(X, predictions, 2**24, 1)
    model = treefast.HistGradientBoostingRegressor(max_iter=1, categorical_features=[2])
    model.fit(X, X[:, 0])
    model.stages_ = replace(model.stages_, trees=(tree,))
    treefast.save(model, tmp_path / "model")
    for loaded in treefast.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.stages_.trees[0].n_node_samples, tree.n_node_samples)


def test_samples_reach_the_last_rows():
    assert_array_equal(draw_sample(MAX_ROWS, 2**10) >> 26, np.arange(2**10))
    is_drawn = draw_stratified_rows(np.arange(MAX_ROWS - 8000, MAX_ROWS), MAX_ROWS, 2**33, 0)
    assert (is_drawn.reshape(-1, 8).sum(axis=1) == 1).all()
