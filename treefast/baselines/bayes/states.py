"""Discretizes features into integer states: observed categories, or bins of numeric values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treefast.baselines.bayes.blocks import iterate_blocks, read_block
from treefast.data import EncodedFeatures, Schema, count_rows
from treefast.data.categories import index_categories
from treefast.data.feature_matrix import get_column
from treefast.data.scalars import Category

MAX_BINS = 256
# Each has an entry for every feature, which is None where it does not apply.
type Categories = list[tuple[Category, ...] | None]
type BinThresholds = list[np.ndarray | None]


def find_states(
    schema: Schema, X: EncodedFeatures, weights: np.ndarray | None, n_bins: int | None
) -> tuple[Categories, BinThresholds]:
    """Without `n_bins`, numeric features get no states. Boolean features always have two."""
    categories: Categories = [None] * schema.n_features
    thresholds: BinThresholds = [None] * schema.n_features
    if not n_bins and isinstance(X, np.ndarray) and X.dtype != bool:
        return categories, thresholds  # A training ndarray has only numeric features.
    for index, feature in enumerate(schema.features):
        if feature.is_categorical:
            codes = to_codes(get_column(X, index))
            seen = np.flatnonzero(np.bincount(codes + 1)[1:])
            categories[index] = tuple(feature.levels[code] for code in seen.tolist())
        elif feature.kind == "boolean":
            thresholds[index] = np.array([0.5])
        elif n_bins:
            numbers = get_column(X, index).astype(np.float64)
            thresholds[index] = _compute_bin_thresholds(numbers, weights, n_bins)
    return categories, thresholds


def to_codes(column: np.ndarray) -> np.ndarray:
    """Return a categorical column as integer codes, with -1 for missing values (NaN or -1)."""
    return (np.fmax(column, -1) if column.dtype.kind == "f" else column).astype(np.intp)


def _compute_bin_thresholds(
    numbers: np.ndarray, weights: np.ndarray | None, n_bins: int
) -> np.ndarray:
    """Return thresholds for bins of about equal weight, or one bin per value if there are few."""
    is_present = ~np.isnan(numbers)
    counts: np.ndarray
    if weights is None:
        values, counts = np.unique(numbers[is_present], return_counts=True)
    else:
        values, ranks = np.unique(numbers[is_present], return_inverse=True)
        counts = np.bincount(ranks, weights[is_present])
    last_in_bin = np.arange(len(values) - 1)
    if len(values) > n_bins:
        totals = counts.cumsum()
        totals = np.ldexp(totals, -np.frexp(totals[-1])[1])  # Exact scaling, to avoid overflow.
        quantile_indices = totals.searchsorted(np.arange(1, n_bins) * totals[-1] / n_bins)
        last_in_bin = np.unique(np.minimum(quantile_indices, len(values) - 2))
    below, above = values[last_in_bin], values[last_in_bin + 1]
    with np.errstate(invalid="ignore"):
        midpoints = below / 2 + above / 2
    return np.where((below <= midpoints) & (midpoints < above), midpoints, below)


@dataclass(frozen=True)
class Coder:
    """Encodes the features that have states, called *variables*, in column order."""

    columns: np.ndarray
    sizes: list[int]
    categorical: np.ndarray  # This and `binned` are variable indices.
    binned: np.ndarray
    state_of_level: np.ndarray  # For each categorical variable: missing, then each category.
    first_levels: np.ndarray  # The offset of each variable's first category in `state_of_level`.
    cuts: np.ndarray  # Thresholds x binned variables x 1, padded with infinity.

    @classmethod
    def build(cls, schema: Schema, categories: Categories, thresholds: BinThresholds) -> Self:
        columns, sizes, offsets, bin_thresholds = [], [], [], []
        state_lookup: list[int] = []
        for column, (seen, edges) in enumerate(zip(categories, thresholds, strict=True)):
            if seen is not None:
                states, declared = index_categories(seen), schema.features[column].levels
                offsets.append(len(state_lookup) + 1)
                state_lookup += [-1, *(states.get(category, -1) for category in declared)]
                sizes.append(max(1, len(seen)))
            elif edges is not None:
                bin_thresholds.append(edges)
                sizes.append(len(edges) + 1)
            else:
                continue
            columns.append(column)
        padded = np.full((max(map(len, bin_thresholds), default=0), len(bin_thresholds), 1), np.inf)
        for index, edges in enumerate(bin_thresholds):
            padded[: len(edges), index, 0] = edges
        is_categorical = schema.is_categorical[columns]
        return cls(
            np.array(columns, np.intp),
            sizes,
            np.flatnonzero(is_categorical),
            np.flatnonzero(~is_categorical),
            np.array(state_lookup, np.int32),
            np.array(offsets, np.intp)[:, None],
            padded,
        )

    def encode(self, X: EncodedFeatures) -> np.ndarray:
        """Return variables x rows of states, with -1 for a missing value or an unseen category."""
        n_rows = count_rows(X)
        states = np.empty((len(self.columns), n_rows), np.int32)
        for block in iterate_blocks(len(self.categorical), n_rows):  # Codes are column-major.
            variables = self.categorical[block]
            codes = to_codes(read_block(X, self.columns[variables], slice(None)))
            codes += self.first_levels[block]
            states[variables] = self.state_of_level.take(codes)
        if len(self.binned):
            for rows in iterate_blocks(n_rows, len(self.binned)):
                numbers = read_block(X, self.columns[self.binned], rows)
                is_long = numbers.shape[1] >= numbers.shape[0]
                numbers = numbers.astype(np.float64, "C" if is_long else "F", copy=False)
                bins = (numbers > self.cuts).view(np.uint8).sum(axis=0, dtype=np.uint8)
                states[self.binned, rows] = np.where(np.isnan(numbers), np.int32(-1), bins)
        return states
