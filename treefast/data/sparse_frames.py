"""Reads the sparse columns of a pandas frame, such as those of `get_dummies(sparse=True)`."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from treefast._engine.data.sparse_matrix import SparseMatrix, read_sparse
from treefast.data.numeric_columns import may_round


class SparseColumns(NamedTuple):
    """`dtypes` lists the columns in `X`. The caller adds the others to `X.dense`."""

    X: SparseMatrix
    dtypes: dict[int, np.dtype]

    def find_dense_columns(self) -> set[int]:
        return set(range(self.X.matrix.shape[1])) - self.dtypes.keys()


def read_sparse_columns(arrays: Sequence[Any]) -> SparseColumns | None:
    """Return None if none of a frame's column arrays can be read as sparse."""
    stored = {index: array for index, array in enumerate(arrays) if _is_zero_filled(array)}
    if not stored:
        return None
    counts = np.zeros(len(arrays) + 1, np.int64)
    counts[np.add(list(stored), 1)] = [array.npoints for array in stored.values()]
    values = np.concatenate([array.sp_values for array in stored.values()], dtype=np.float64)
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in stored.values()])
    matrix = csc_array((values, rows, counts.cumsum()), (len(arrays[0]), len(arrays)))
    dtypes = {index: array.dtype.subtype for index, array in stored.items()}
    return SparseColumns(SparseMatrix(read_sparse(matrix)), dtypes)


def _is_zero_filled(array: Any) -> bool:
    """Return whether an array is sparse, omits zeros, and converts to float64 exactly."""
    pandas = sys.modules["pandas"]
    if not isinstance(array, pandas.arrays.SparseArray) or array.sp_values.dtype.kind not in "biuf":
        return False
    is_zero_filled = array.fill_value is not pandas.NA and array.fill_value == 0
    return is_zero_filled and not (array.npoints and may_round(array.sp_values))
