"""Validates SciPy's sparse matrices, and converts them to the arrays that the engine reads."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array

from treefast._engine.data.feature_matrix import has_canonical_indexes

MAX_NONZEROS = 2**31 - 2
# A column with at least this fraction of nonzeros is faster to search in dense form.
MIN_DENSE_FRACTION = 1 / 8


def read_sparse(X: Any) -> csr_array | csc_array:
    """Return X in canonical format without explicit zeros, sharing its memory if possible."""
    if X.dtype.kind not in "biuf":
        raise ValueError(
            f"Complex data not supported: a sparse X must have a real dtype, got {X.dtype}."
        )
    if X.nnz > MAX_NONZEROS:
        raise ValueError(f"X has {X.nnz:,} nonzeros, but at most {MAX_NONZEROS:,} are supported.")
    if X.format in ("csr", "csc") and _is_canonical(X):
        return X
    if X.format == "coo":
        X = coo_array((X.data, X.coords), X.shape)  # This checks the coordinates.
    matrix = csc_array(X) if X.format == "csc" else csr_array(X)
    matrix.check_format(full_check=True)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return matrix


def _is_canonical(X: Any) -> bool:
    """Return whether X is valid and needs no conversion, faster than SciPy's checks do."""
    n_major, n_minor = X.shape if X.format == "csr" else X.shape[::-1]
    arrays = starts, indexes, values = X.indptr, X.indices, X.data
    return (
        all(type(array) is np.ndarray and array.flags.carray for array in arrays)
        and starts.dtype == indexes.dtype in (np.int32, np.int64)
        and starts.shape == (n_major + 1,)
        and indexes.shape == values.shape == (starts[-1],)
        and values.dtype.isnative
        and has_canonical_indexes(starts, indexes, n_minor)
        and not (values == 0).any()
    )


class SparseMatrix:
    """A result of `read_sparse`, and `dense` columns that override some of its columns."""

    def __init__(self, matrix: csr_array | csc_array) -> None:
        self.matrix = matrix
        self.dense: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> SparseMatrix:
        taken = SparseMatrix(self.by_row[rows])
        taken.dense = {index: column[rows] for index, column in self.dense.items()}
        return taken

    @cached_property
    def by_column(self) -> csc_array:
        return self.matrix.tocsc()

    @cached_property
    def by_row(self) -> csr_array:
        return self.matrix.tocsr()

    @cached_property
    def column_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The CSC `indptr`, `indices` and `data`, in the engine's dtypes."""
        arrays = _to_engine_arrays(self.by_column, np.float64)
        # A `FeatureMatrix` in another thread may point into a result that was stored meanwhile.
        return vars(self).setdefault("column_arrays", arrays)

    @cached_property
    def row_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The CSR `indptr`, `indices` and `data`, in the engine's dtypes."""
        is_float32 = self.matrix.dtype == np.float32
        return _to_engine_arrays(self.by_row, np.float32 if is_float32 else np.float64)

    def column(self, index: int) -> np.ndarray:
        """Return one column as a dense array."""
        if index in self.dense:
            return self.dense[index]
        matrix = self.by_column
        nonzeros = slice(*matrix.indptr[index : index + 2])
        column = np.zeros(len(self), matrix.dtype)
        column[matrix.indices[nonzeros]] = matrix.data[nonzeros]
        return column

    def find_dense_columns(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.by_column.indptr) >= MIN_DENSE_FRACTION * len(self))

    def find_columns_exceeding(self, limit: int) -> np.ndarray:
        """Return the columns that have an absolute value above `limit`."""
        matrix = self.by_column
        nonzeros = np.flatnonzero((matrix.data > limit) | (matrix.data < -limit))
        return np.unique(matrix.indptr.searchsorted(nonzeros, side="right") - 1)


def _to_engine_arrays(
    matrix: csr_array | csc_array, dtype: type
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        values: np.ndarray = _convert_array(matrix.data, dtype)
    return _convert_array(matrix.indptr, np.intp), _convert_array(matrix.indices, np.int32), values


def _convert_array(array: np.ndarray, dtype: type) -> np.ndarray:
    return array.astype(dtype, "C", copy=not array.flags.aligned)
