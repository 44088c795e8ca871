"""A fast path that encodes all integer-valued categorical columns of a matrix at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from treefast.data.categories import get_code_dtype
from treefast.data.diagnostics import MAX_SAMPLE_ROWS, MIN_UNSEEN_ROWS, warn_all_unseen
from treefast.data.feature import Feature
from treefast.data.feature_matrix import EncodedFeatures, to_engine_array

BLOCK_SIZE = 2**16  # so that every temporary array stays in the cache


@dataclass(frozen=True)
class IntegerCategoryEncoder:
    """Concatenated lookup tables from integer value to category code, one per column.

    A column's table covers `lower_bounds` to `upper_bounds`, which lie just outside its categories
    and map to -1. The code of `value` is `codes[value + offsets]`.
    """

    features: list[Feature]
    columns: np.ndarray
    codes: np.ndarray
    lower_bounds: np.ndarray  # These three have shape (n_columns, 1).
    upper_bounds: np.ndarray
    offsets: np.ndarray

    @classmethod
    def build(cls, features: Mapping[int, Feature]) -> Self | None:
        """Return None unless each feature's categories are integers within a small range."""
        tables, bounds, n_codes = [], [], 0
        for feature in features.values():
            categories: Any = feature.levels
            if feature.kind != "category" or set(map(type, categories)) != {int}:
                return None
            lower_bound, upper_bound = min(categories) - 1, max(categories) + 1
            if upper_bound - lower_bound > 256 + 4 * len(categories) or abs(lower_bound) > 2**31:
                return None
            table = np.full(upper_bound - lower_bound + 1, -1, get_code_dtype(len(categories)))
            table[np.subtract(categories, lower_bound)] = np.arange(len(categories))
            tables.append(table)
            bounds.append((lower_bound, upper_bound, n_codes - lower_bound))
            n_codes += len(table)
        lower_bounds, upper_bounds, offsets = np.array(bounds).T[..., None]
        columns = np.array(list(features))
        return cls(
            list(features.values()),
            columns,
            np.concatenate(tables),
            1.0 * lower_bounds,
            1.0 * upper_bounds,
            offsets,
        )

    def encode(self, matrix: np.ndarray) -> EncodedFeatures:
        """Encode a matrix whose other columns are plain numbers."""
        category_codes = np.empty((len(self.columns), len(matrix)), self.codes.dtype)
        step = max(1, BLOCK_SIZE // len(self.columns))
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            numbers = matrix[rows].T[self.columns].astype(np.float64, copy=False)
            if matrix.dtype.kind == "f":
                numbers[np.floor(numbers) != numbers] = np.inf
            numbers = np.minimum(np.maximum(numbers, self.lower_bounds), self.upper_bounds)
            category_codes[:, rows] = self.codes.take(numbers.astype(np.intp) + self.offsets)
        if len(matrix) >= MIN_UNSEEN_ROWS:
            for index in np.flatnonzero(category_codes.max(axis=1) < 0):
                values = matrix[:, self.columns[index]]
                sample = values[values == values][:MAX_SAMPLE_ROWS]
                warn_all_unseen(self.features[index], sample.tolist())
        if len(self.columns) == matrix.shape[1]:
            return category_codes.T
        encoded = list(to_engine_array(matrix).T)
        for column, codes in zip(self.columns.tolist(), category_codes, strict=True):
            encoded[column] = codes
        return encoded
