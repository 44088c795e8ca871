"""Reads X in blocks of rows, so that temporary arrays fit the cache."""

from collections.abc import Iterator

import numpy as np

from treefast.data.feature_matrix import EncodedFeatures, count_rows, get_column

BLOCK_SIZE = 2**16
MIN_BLOCK_ROWS = 128  # Amortizes the cost of slicing each column.


def iterate_blocks(length: int, item_size: int) -> Iterator[slice]:
    """Yield slices of `range(length)` with about `BLOCK_SIZE` values, at `item_size` per index."""
    step = max(1, BLOCK_SIZE // max(1, item_size))
    return (slice(start, start + step) for start in range(0, length, step))


def read_block(X: EncodedFeatures, columns: np.ndarray, rows: slice) -> np.ndarray:
    """Return columns x rows in a common dtype. The result may be a view of `X`."""
    if isinstance(X, np.ndarray):
        return (X[rows] if len(columns) == X.shape[1] else X[rows][:, columns]).T
    return np.array([get_column(X, each)[rows] for each in columns.tolist()])


def read_rows(X: EncodedFeatures, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield slices of rows, each with its contiguous float array of rows x columns."""
    for rows in iterate_blocks(count_rows(X), min(len(columns), BLOCK_SIZE // MIN_BLOCK_ROWS)):
        block = read_block(X, columns, rows).T
        dtype = np.float32 if block.dtype == np.float32 else np.float64
        yield rows, np.ascontiguousarray(block, dtype)
