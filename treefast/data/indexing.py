"""Selects rows and columns of the user's input, and preserves its container type."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from scipy.sparse import hstack, issparse

from treefast.data import Schema
from treefast.data.input_table import InputTable, open_features, stack_named_rows
from treefast.data.label_matching import open_for_prediction


def open_indexable(X: Any) -> tuple[Any, InputTable]:
    """Return X as a frame, a CSR or CSC matrix or an array, and its shape and labels."""
    X = stack_named_rows(X)
    table = open_features(X)
    if table.sparse is not None:
        return X if X.format == "csc" else X.tocsr(), table
    if table.labels is not None and isinstance(X, Mapping | list | tuple):
        raise TypeError("Other estimators than treefast's do not take dicts as X. Pass a frame.")
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([X]), table
    if table.labels is not None or isinstance(X, np.ma.MaskedArray):
        return X, table
    if table.matrix is not None:
        return table.matrix, table
    return np.asarray(X, object if isinstance(X, list | tuple) else None), table


def match_columns(X: Any, schema: Schema, estimator_name: str) -> Any:
    """Return the columns of X that were seen at fit, in the order of the fit."""
    if isinstance(X, list | tuple):
        labels = open_for_prediction(X, schema.labels, estimator_name).labels
        if labels and all(map(is_pandas_series, X)):
            X = [row.reindex(labels) for row in X]
    X, table = open_indexable(X)
    positions = schema.locate_columns(table, estimator_name)
    return take_subset(X, None, None if isinstance(positions, range) else np.array(positions))


def take_subset(X: Any, rows: np.ndarray | None, columns: np.ndarray | None) -> Any:
    """Select by position from a result of `open_indexable`. None selects all."""
    if columns is not None:
        X = _index(X, (slice(None), columns))
    return X if rows is None else _index(X, (rows, slice(None)))


def take_input_rows(X: Any, rows: np.ndarray) -> Any:
    """Select rows from any X that treefast's estimators accept, including dicts."""
    if isinstance(X, Mapping) and not issparse(X):
        n_rows = open_features(X).n_rows
        return {label: take_if_row_aligned(values, rows, n_rows) for label, values in X.items()}
    if isinstance(X, list | tuple) and isinstance(X[0], Mapping):
        # A name may occur only in rows that are not taken.
        all_missing = dict.fromkeys(open_features(X).labels or ())
        return [all_missing | dict(X[row]) for row in rows]
    return take_subset(open_indexable(X)[0], rows, None)


def _index(X: Any, key: tuple[Any, Any]) -> Any:
    if is_pandas_dataframe(X):
        return X.iloc[key]
    if isinstance(X, np.ndarray) and X.dtype.names:
        return X[key[0]][np.array(X.dtype.names)[key[1]].tolist()]
    if isinstance(X, np.ndarray) or issparse(X):
        return X[key]
    return narwhals.from_native(X, eager_only=True)[key].to_native()


def take_if_row_aligned(value: Any, rows: np.ndarray, n_rows: int) -> Any:
    """Select `rows` of `value` if it has `n_rows` elements, and otherwise return it unchanged."""
    if isinstance(value, Sequence) and not isinstance(value, str) and len(value) == n_rows:
        return [value[row] for row in rows]
    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(value, pyarrow.Array):
        value = pyarrow.chunked_array([value])
    series = narwhals.from_native(value, series_only=True, pass_through=True)
    if isinstance(series, narwhals.Series) and len(series) == n_rows:
        return series[rows].to_native()  # As an array, it would lose its categories.
    if tuple(getattr(value, "shape", ()))[:1] != (n_rows,):
        return value
    return np.asarray(value)[rows] if len(value.shape) != 2 else take_subset(value, rows, None)


def permute_column(X: Any, column: int, source_rows: np.ndarray) -> Any:
    """Return a copy of X in which row i of `column` has the value of row `source_rows[i]`."""
    if is_pandas_dataframe(X):
        permuted = X.copy(deep=False)
        permuted.isetitem(column, X.iloc[:, column].array.take(source_rows))
        return permuted
    if issparse(X):
        return hstack(
            [X[:, :column], X[:, [column]][source_rows], X[:, column + 1 :]], format="csr"
        )
    if isinstance(X, np.ndarray):
        key = X.dtype.names[column] if X.dtype.names else np.s_[:, column]
        array = X.copy()
        array[key] = X[key][source_rows]
        return array
    frame = narwhals.from_native(X, eager_only=True)
    return frame.with_columns(frame.get_column(frame.columns[column])[source_rows]).to_native()
