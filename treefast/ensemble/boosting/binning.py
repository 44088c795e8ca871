"""Bins a training set, whether its features are in memory or are read in batches."""

import math
from collections.abc import Iterator

import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.hist.bin_mapper import (
    SAMPLE_ROWS,
    bin_categories,
    bin_values,
    count_category_rows,
    count_distinct_values,
    draw_sample,
    find_bin_thresholds,
)
from treefast._engine.hist.binned_matrix import BinEncoder, BinnedMatrix
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree
from treefast.data.partitioned.reading import PartitionedFeatures
from treefast.data.partitioned.sources import release_batch_memory
from treefast.data.training_set import TrainingSet
from treefast.tree.learner import count_categories

type FeatureBins = list[tuple[np.ndarray, bool]]
# A feature's distinct values and their weights, or None if there are too many.
type DistinctValues = tuple[np.ndarray, np.ndarray] | None

CONTIGUOUS_FRACTION = 1 / 3  # of the features, in a streamed fit
ROUNDS_PER_SELECTION = 4


class ContiguousCodeSelector:
    """Keeps a second copy of only the features on which recent trees have split the most rows."""

    def __init__(self, matrix: BinnedMatrix, pool: ThreadPool) -> None:
        self._matrix, self._pool = matrix, pool
        self._row_counts, self._n_rounds = np.zeros(matrix.n_features), 0

    def record_round(self, trees: list[Tree]) -> None:
        for tree in trees:
            is_split = tree.n_children > 0
            np.add.at(self._row_counts, tree.feature[is_split], tree.n_node_samples[is_split])
        if self._n_rounds % ROUNDS_PER_SELECTION == 0:
            n_kept = math.ceil(CONTIGUOUS_FRACTION * len(self._row_counts))
            self._matrix.keep_contiguous_codes(self._row_counts.argsort()[-n_kept:], self._pool)
            self._row_counts /= 2
        self._n_rounds += 1


def bin_training_set(
    data: TrainingSet, max_bins: int, drop_singletons: bool, min_leaf_rows: int, pool: ThreadPool
) -> BinnedMatrix:
    n_categories = count_categories(data.schema, is_multiway=False)
    weights = data.shard.round_weights(data.weights)
    if not isinstance(data.X, PartitionedFeatures):
        X = FeatureMatrix(data.X)
        feature_bins = find_bin_thresholds(
            X, n_categories, pool, max_bins, weights=weights, drop_singletons=drop_singletons
        )
        assert feature_bins is not None
        return BinnedMatrix(X, n_categories, feature_bins, pool, min_leaf_rows)
    feature_bins = _find_batch_bins(data, n_categories, weights, max_bins, drop_singletons)
    missing_codes = [len(thresholds) for thresholds, _ in feature_bins]
    codes = _encode_batches(data.X, n_categories, feature_bins, pool)
    release_batch_memory()
    is_missing_code = np.equal([each.max() for each in codes], missing_codes)
    has_missing = data.shard.reduce(is_missing_code, np.logical_or)
    matrix = BinnedMatrix(FeatureMatrix(codes), n_categories, feature_bins, pool, 1, has_missing)
    if not data.shard.is_distributed:  # A worker's partitions are far larger than their codes.
        matrix.keep_contiguous_codes([], pool)
    return matrix


def _encode_batches(
    X: PartitionedFeatures, n_categories: np.ndarray, feature_bins: FeatureBins, pool: ThreadPool
) -> list[np.ndarray]:
    dtypes = [np.min_scalar_type(len(thresholds)) for thresholds, _ in feature_bins]
    # The byte columns share one allocation, which `free` returns to the operating system.
    narrow = iter(np.empty((dtypes.count(np.dtype(np.uint8)), len(X)), np.uint8))
    codes = [next(narrow) if dtype == np.uint8 else np.empty(len(X), dtype) for dtype in dtypes]
    for rows, columns in X.iterate_batches():
        encoder = BinEncoder(FeatureMatrix(columns), n_categories, feature_bins)
        for feature, batch_codes in encoder.encode_features(pool).items():
            codes[feature][rows] = batch_codes
    return codes


def _count_values(values: np.ndarray, weights: np.ndarray | None) -> DistinctValues:
    return count_distinct_values(FeatureMatrix([values]), np.zeros(1, np.intp), weights)[0]


def _merge_values(first: DistinctValues, second: DistinctValues) -> DistinctValues:
    if first is None or second is None:
        return None
    return _count_values(*map(np.concatenate, zip(first, second, strict=True)))


def _locate_sample(data: TrainingSet) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return this process's sampled rows, their global indexes, and whether all are sampled."""
    n_rows = data.shard.add_integers(len(data.y))
    sample = draw_sample(n_rows, SAMPLE_ROWS)
    firsts, sizes = data.shard.find_row_ranges(len(data.y)).T
    partitions = (firsts.searchsorted(sample, side="right") - 1).clip(0)
    offsets = sample - firsts[partitions]
    is_local = (offsets >= 0) & (offsets < sizes[partitions])
    rows = (sizes.cumsum() - sizes)[partitions] + offsets
    return rows[is_local], sample[is_local], len(sample) == n_rows


def _find_batch_bins(
    data: TrainingSet,
    n_categories: np.ndarray,
    weights: np.ndarray | None,
    max_bins: int,
    drop_singletons: bool,
) -> FeatureBins:
    """Return what `find_bin_thresholds` would, from one pass. `weights` must add up exactly."""
    assert isinstance(data.X, PartitionedFeatures)
    shard, numeric = data.shard, np.flatnonzero(n_categories == 0).tolist()
    sample_rows, sample_indexes, has_all_rows = _locate_sample(data)
    sample = {feature: np.empty(len(sample_rows)) for feature in numeric}
    distinct: dict[int, DistinctValues] = dict.fromkeys(numeric, (np.empty(0), np.empty(0)))
    counts = {feature: np.zeros(size, np.intp) for feature, size in enumerate(n_categories) if size}
    for rows, columns in data.X.iterate_batches():
        sampled = slice(*sample_rows.searchsorted([rows.start, rows.stop]))
        batch_weights = None if weights is None else weights[rows]
        for feature in numeric:
            sample[feature][sampled] = columns[feature][sample_rows[sampled] - rows.start]
            if distinct[feature] is not None:
                values = _count_values(columns[feature], batch_weights)
                distinct[feature] = _merge_values(distinct[feature], values)
        for feature in counts:
            counts[feature] += count_category_rows(columns[feature], n_categories[feature])
    distinct = shard.reduce(
        distinct,
        lambda first, second: {key: _merge_values(first[key], second[key]) for key in first},
    )
    order = np.concatenate(shard.gather(sample_indexes)).argsort(kind="stable")

    def gather_sample(values: np.ndarray) -> np.ndarray:
        return np.concatenate(shard.gather(values))[order]

    sample_weights = None if weights is None else gather_sample(weights[sample_rows])

    def iterate_bins() -> Iterator[tuple[np.ndarray, bool]]:
        for feature in range(len(n_categories)):
            if feature in counts:
                yield bin_categories(shard.add_integers(counts[feature]), drop_singletons)
            elif (values := distinct[feature]) is not None:
                yield bin_values(*values, max_bins, True)
            else:
                yield bin_values(
                    gather_sample(sample[feature]), sample_weights, max_bins, has_all_rows
                )

    return list(iterate_bins())
