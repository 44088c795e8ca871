"""Converts features to numeric inputs: scaling, one-hot encoding and mean imputation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treefast._param_validation import NONE, integer, one_of
from treefast.baselines._column_statistics import accumulate_squares, scale_rows, update_min_max
from treefast.data import EncodedFeatures, Schema, count_rows
from treefast.data.feature_matrix import get_column, take_rows
from treefast.data.training_set import TrainingSet

SCALING = NONE | one_of("standard", "range")
MAX_CATEGORIES = NONE | integer(1)
BLOCK_SIZE = 2**17

ENCODING_PARAMETERS = """\
    scaling : {"standard", "range"} or None, default="standard"
        Scale numeric features to zero mean and unit variance, or to [0, 1], or not at all.
    categorical_features : "from_dtype", names, indices, mask or None, default="from_dtype"
        The features to treat as categorical."""


class EncodedRows(NamedTuple):
    """Rows before scaling and one-hot encoding.

    `numbers` holds the imputed numeric features and then the missing-value indicators. `codes`
    holds each categorical feature's index in its one-hot vector, or -1 for all zeros.
    """

    numbers: np.ndarray
    codes: np.ndarray

    def take(self, rows: Any) -> EncodedRows:
        return EncodedRows(self.numbers[rows], self.codes[rows])


def iterate_row_blocks(n_rows: int, width: int, min_rows: int = 256) -> Iterator[slice]:
    """Yield row blocks that fit the cache but are large enough for an efficient matrix product."""
    step = max(BLOCK_SIZE // max(width, 1), min_rows)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def drop_zero_weight_rows(
    data: TrainingSet,
) -> tuple[EncodedFeatures, np.ndarray, np.ndarray | None]:
    """Return X, the class codes and the weights of the rows with nonzero weight."""
    if data.weights is None or data.weights.all():
        return data.X, data.y[:, 0], data.weights
    rows = np.flatnonzero(data.weights)
    return take_rows(data.X, rows), data.y[rows, 0], data.weights[rows]


def read_matrix(X: EncodedFeatures, features: np.ndarray) -> np.ndarray:
    """Return the columns `features` (ascending) as float64. The result may be a view of `X`."""
    if not isinstance(X, np.ndarray):
        columns = np.array([get_column(X, index) for index in features], np.float64)
        return np.ascontiguousarray(columns.reshape(len(features), count_rows(X)).T)
    has_all_columns = len(features) == X.shape[1]
    return np.ascontiguousarray(X if has_all_columns else X[:, features], np.float64)


def compute_min_max(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and the maximum of each column."""
    minimums, maximums = np.full(numbers.shape[1], np.inf), np.full(numbers.shape[1], -np.inf)
    update_min_max(numbers, minimums, maximums)
    return minimums, maximums


def _read_codes(X: EncodedFeatures, features: np.ndarray) -> np.ndarray:
    """Return category codes starting at 1, with 0 for a missing value."""
    return np.fmax(read_matrix(X, features), -1).astype(np.intp) + 1


def _has_finite_norm(numbers: np.ndarray) -> bool:
    """Test in one pass that no value is NaN, infinite, or so large that its square overflows."""
    return bool(np.isfinite(np.vdot(numbers, numbers)))


def _check_magnitude(numbers: np.ndarray, schema: Schema) -> None:
    if not _has_finite_norm(numbers):
        features = np.flatnonzero(~schema.is_categorical)
        largest = np.abs(numbers[:, : len(features)]).max(axis=0).argmax()
        name = schema.features[features[largest]].name
        raise ValueError(f"Column {name!r} of X holds a number that is infinite or too large.")


@dataclass
class Encoding:
    """The fitted imputation, scaling and one-hot encoding of each feature.

    Attributes
    ----------
    fills, centres, factors : float64 arrays
        For each numeric feature: NaN becomes `fill`, and x becomes (x - centre) * factor.
    has_gaps : bool array
        For each feature, whether it has a missing-value indicator.
    is_kept : bool array
        For each category of each categorical feature in turn. The others are treated as missing.
    """

    schema: Schema
    fills: np.ndarray
    centres: np.ndarray
    factors: np.ndarray
    has_gaps: np.ndarray
    is_kept: np.ndarray

    @cached_property
    def _numeric(self) -> np.ndarray:
        return np.flatnonzero(~self.schema.is_categorical)

    @cached_property
    def _categorical(self) -> np.ndarray:
        return np.flatnonzero(self.schema.is_categorical)

    @cached_property
    def _marked(self) -> np.ndarray:
        """The numeric features that have a missing-value indicator."""
        return np.flatnonzero(self.has_gaps[self._numeric])

    @cached_property
    def _slots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A lookup table from codes to one-hot indices, and each feature's offset and width."""
        tables, counts, start = [np.empty(0, np.int32)], [], 0
        for index in self._categorical:
            is_kept = self.is_kept[start : start + self.schema.n_categories[index]]
            start += len(is_kept)
            n_kept = np.count_nonzero(is_kept)
            missing_index = n_kept if self.has_gaps[index] else -1
            indices = np.where(is_kept, is_kept.cumsum() - 1, missing_index)
            tables.append(np.append(missing_index, indices))
            counts.append(n_kept + self.has_gaps[index])
        starts = np.cumsum([len(table) for table in tables[:-1]], dtype=np.intp)
        return np.concatenate(tables).astype(np.int32), starts, np.array(counts, np.intp)

    @property
    def one_hot_widths(self) -> np.ndarray:
        """For each categorical feature: its kept categories, plus 1 for a missing indicator."""
        return self._slots[2]

    @cached_property
    def number_factors(self) -> np.ndarray:
        """The scale factor of each column of `EncodedRows.numbers`."""
        return np.append(self.factors, np.ones(len(self._marked)))

    @cached_property
    def n_inputs(self) -> int:
        return len(self.number_factors) + int(self.one_hot_widths.sum())

    @cached_property
    def _adds_no_inputs(self) -> bool:
        return not len(self._marked) and not len(self._categorical)

    @cached_property
    def changes_nothing(self) -> bool:
        """Whether `transform` is the identity on rows without missing values."""
        return self._adds_no_inputs and not self.centres.any() and bool((self.factors == 1).all())

    def encode(self, X: EncodedFeatures) -> EncodedRows:
        numbers = read_matrix(X, self._numeric)
        if len(self._marked) or not _has_finite_norm(numbers):
            is_missing = np.isnan(numbers)
            imputed = np.where(is_missing, self.fills, numbers)
            numbers = np.ascontiguousarray(np.hstack([imputed, is_missing[:, self._marked]]))
            _check_magnitude(numbers, self.schema)
        if not len(self._categorical):
            return EncodedRows(numbers, np.empty((len(numbers), 0), np.int32))
        lookup, starts, _ = self._slots
        return EncodedRows(numbers, lookup.take(_read_codes(X, self._categorical) + starts))

    def to_dense_inputs(
        self, points: EncodedRows, dtype: Any, max_width: int | None = None
    ) -> np.ndarray:
        """Return scaled numbers, then one-hot vectors with indices taken modulo `max_width`."""
        numbers, codes = points
        n_numeric, n_numbers = len(self.factors), numbers.shape[1]
        widths = self.one_hot_widths
        if max_width is not None:
            widths = np.minimum(widths, max_width)
        inputs = np.zeros((len(numbers), n_numbers + widths.sum()), dtype)
        scale_rows(numbers, self.centres, self.factors, inputs)
        _check_magnitude(inputs, self.schema)
        inputs[:, n_numeric:n_numbers] = numbers[:, n_numeric:]
        if len(widths):
            columns = codes if max_width is None else codes % max_width
            flat_indices = columns + (n_numbers + widths.cumsum() - widths)
            flat_indices += np.arange(len(inputs))[:, None] * inputs.shape[1]
            inputs.ravel()[flat_indices[codes >= 0]] = 1
        return inputs

    def transform(self, X: EncodedFeatures, dtype: Any = np.float64) -> np.ndarray:
        """Return an array of shape (n_samples, n_inputs), which may be a view of `X`."""
        if self._adds_no_inputs and isinstance(X, np.ndarray) and X.dtype.kind == "f":
            inputs = numbers = np.ascontiguousarray(X)
            if numbers.dtype != dtype or not self.changes_nothing:
                inputs = np.empty(numbers.shape, dtype)
                scale_rows(numbers, self.centres, self.factors, inputs)
            if _has_finite_norm(inputs):
                return inputs
        return self.to_dense_inputs(self.encode(X), dtype)


def learn_encoding(
    schema: Schema,
    X: EncodedFeatures,
    weights: np.ndarray | None,
    scaling: str | None,
    max_categories: int | None = None,
) -> Encoding:
    """Fit an `Encoding`. All `weights` must be positive."""
    has_missing = np.zeros(schema.n_features, bool)
    weights = np.ones(count_rows(X)) if weights is None else weights / np.float64(weights.max())
    numeric = np.flatnonzero(~schema.is_categorical)
    numbers = unimputed = read_matrix(X, numeric)
    is_present, totals = None, weights.sum()
    if not _has_finite_norm(numbers):
        is_present = ~np.isnan(numbers)
        # An all-missing column gets no indicator, which would act as a second intercept.
        has_missing[numeric] = is_present.any(axis=0) & ~is_present.all(axis=0)
        # Filling with one of the column's own values leaves its minimum and maximum unchanged.
        first_present = numbers[is_present.argmax(axis=0), range(len(numeric))]
        numbers = np.where(is_present, numbers, first_present)
        numbers = np.ascontiguousarray(np.where(is_present.any(axis=0), numbers, 0))
        _check_magnitude(numbers, schema)
        totals = np.maximum(weights @ is_present, np.finfo(float).tiny)
    means = weights @ (numbers if is_present is None else numbers * is_present) / totals
    centers, factors = np.zeros(len(numeric)), np.ones(len(numeric))
    if scaling is not None:
        centers, maximums = compute_min_max(numbers)
        factors = _invert_scales(maximums - centers)
    if scaling == "standard":
        centers, (zeros, squares) = means.copy(), np.zeros((2, 1, len(numeric)))
        groups = np.zeros(len(weights), np.intp)
        accumulate_squares(unimputed, groups, weights, means, factors, zeros, squares)
        factors *= _invert_scales(np.sqrt(squares[0] / totals))

    kept = [np.empty(0, bool)]
    for index in np.flatnonzero(schema.is_categorical):
        codes = _read_codes(X, np.array([index]))[:, 0]
        counts = np.bincount(codes, minlength=schema.n_categories[index] + 1)[1:]
        kept.append(_select_categories(counts, max_categories))
        has_missing[index] = counts[kept[-1]].sum() < len(codes)
    return Encoding(schema, means, centers, factors, has_missing, np.concatenate(kept))


def _invert_scales(scales: np.ndarray) -> np.ndarray:
    """Return reciprocals. A constant column gets 0, so it is ignored."""
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales > 1e-290)


def _select_categories(counts: np.ndarray, max_categories: int | None) -> np.ndarray:
    """Mask the observed categories or, if too many, the most frequent with a count above 1."""
    if max_categories is None or np.count_nonzero(counts) <= max_categories:
        return counts > 0
    is_kept = counts > 1
    is_kept[np.argsort(-counts, kind="stable")[max_categories:]] = False
    return is_kept
