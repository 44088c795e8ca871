"""The encoded feature matrix that the engine reads: an array, a list of columns, or sparse."""

import numpy as np
from scipy.sparse import csc_array, hstack

from treefast._engine.data.sparse_matrix import SparseMatrix

# Arrays are aligned and of an engine dtype, with any strides, and perhaps read-only.
type EncodedFeatures = np.ndarray | list[np.ndarray] | SparseMatrix

ENGINE_DTYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLqQfd")
MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**28 - 1


def count_rows(X: EncodedFeatures) -> int:
    return len(X[0] if isinstance(X, list) else X)


def get_column(X: EncodedFeatures, index: int) -> np.ndarray:
    """Return one column as a dense array. It is a copy only if it was sparse."""
    if isinstance(X, SparseMatrix):
        return X.column(index)
    return X[index] if isinstance(X, list) else X[:, index]


def take_rows(X: EncodedFeatures, rows: np.ndarray | slice) -> EncodedFeatures:
    """Return the selected rows, in the same container type."""
    return [column[rows] for column in X] if isinstance(X, list) else X[rows]


def replace_columns(X: EncodedFeatures, columns: dict[int, np.ndarray]) -> EncodedFeatures:
    """Return X with `columns` at their indexes, which can continue past its last column."""
    if isinstance(X, SparseMatrix):
        n_rows, n_columns = X.matrix.shape
        padding = csc_array((n_rows, max(max(columns) + 1 - n_columns, 0)), dtype=X.matrix.dtype)
        replaced = SparseMatrix(hstack([X.by_column, padding], format="csc"))
        replaced.dense = X.dense | columns
        return replaced
    return list((dict(enumerate(X if isinstance(X, list) else X.T)) | columns).values())


def is_engine_array(values: np.ndarray) -> bool:
    """Return whether the engine can read an array in place."""
    return values.dtype in ENGINE_DTYPES and values.flags.aligned


def to_engine_array(values: np.ndarray) -> np.ndarray:
    """Return an array of numbers that the engine can read, copying it only if necessary."""
    if is_engine_array(values):
        return values
    if values.dtype.kind != "f":
        return values.astype(values.dtype.newbyteorder("="))
    with np.errstate(over="ignore"):
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64)
