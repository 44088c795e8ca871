"""Exact trees from the histogram search, with one bin for every distinct value.

For many shallow trees on features with repeated values, this is several times as fast as the
presorted search, and finds the same splits.
"""

import math

import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.hist.bin_mapper import MAX_ROWS, find_bin_thresholds
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.hist.histogram_grower import HistogramGrower
from treefast._engine.objective.leaf_values import compute_node_statistics
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree
from treefast.data.training_set import TrainingSet

MIN_ROWS = 2000
# Wider matrices are sparse in practice, and every node would visit the bins of their empty columns.
MAX_FEATURES = 100_000
# The fixed cost of one depth level of the presorted search, as a number of features.
PRESORT_OVERHEAD_FEATURES = 6


def try_bin_exactly(
    data: TrainingSet, n_categories: np.ndarray, params: ExactParams, thread_pool: ThreadPool
) -> BinnedMatrix | None:
    """Return None if `params` require the presorted search, or if that search would be faster.

    The choice ignores whether X is sparse, because the two searches resolve near ties differently.
    """
    n_rows, n_features = len(data.y), data.schema.n_features
    size_limits = params.get_size_limits(n_features)
    if size_limits is None or n_features > MAX_FEATURES or not MIN_ROWS <= n_rows <= MAX_ROWS:
        return None
    # The histogram search reads every bin per node; the presorted search reads X per depth level.
    depth, n_leaves = size_limits
    depth = min(depth, math.ceil(1.5 * math.log2(n_leaves)))
    max_total_bins = min(
        n_rows * (n_features + PRESORT_OVERHEAD_FEATURES) * depth // n_leaves,
        n_rows * n_features // 3,
    )
    if max_total_bins < 2 * n_features:
        return None
    X = FeatureMatrix(data.X)
    feature_bins = find_bin_thresholds(
        X, n_categories, thread_pool, n_rows, max_total_bins=max_total_bins
    )
    return (
        None if feature_bins is None else BinnedMatrix(X, n_categories, feature_bins, thread_pool)
    )


def estimate_median(y: np.ndarray, is_active: np.ndarray | None) -> float:
    """Return the median of a small sample of the active rows."""
    sampled_rows = slice(None, None, len(y) // 64)
    sample = y[sampled_rows]
    if is_active is not None:
        sample = np.append(sample[is_active[sampled_rows]], y[is_active.argmax()])
    return np.sort(sample)[len(sample) // 2]


def grow_binned_tree(
    grower: HistogramGrower,
    impurity: str,
    y: np.ndarray,
    weights: np.ndarray | None,
    thread_pool: ThreadPool,
) -> Tree:
    """Grow a "squared_error" tree, or a binary "gini" tree: Gini is twice the variance of y."""
    is_gini = impurity == "gini"
    weight_unit = 1.0 if weights is None else math.ldexp(1, math.frexp(weights.max())[1])
    weights = None if weights is None else weights / weight_unit
    is_active = None if weights is None or weights.all() else weights > 0
    center = 0.0 if is_gini else estimate_median(y[:, 0], is_active)
    predictions = RawPredictions("squared", y, weights, np.full((1, len(y)), center))
    if is_active is not None:
        predictions.set_subset_ids((~is_active).view(np.uint8))
    tree = grower.grow_tree(predictions, 0, 0)
    nodes, means = compute_node_statistics(
        tree, predictions.sum_by_leaf(0, grower.leaves, tree.node_count, thread_pool)
    )
    nodes["weight"] *= weight_unit
    if not is_gini:
        return tree.with_values((center + means).reshape(-1, 1, 1), nodes)
    nodes["impurity"] *= 2
    nodes["gain"] *= 2
    means = means.clip(0, 1)
    means[np.abs(means - 0.5) < 1e-12] = 0.5  # Keep ties for the majority class exact.
    return tree.with_values(np.stack([1 - means, means], axis=1)[:, None], nodes)
