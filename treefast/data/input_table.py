"""Wraps an array, list, dict or data frame as an `InputTable`, whose columns are read lazily."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import narwhals
import numpy as np
from scipy.sparse import issparse

from treefast._engine.data.sparse_matrix import SparseMatrix, read_sparse
from treefast._param_validation import ParameterError
from treefast.data.column_readers import (
    MAX_DECODED_ROWS,
    read_arrow_column,
    read_numpy_column,
    read_pandas_column,
    read_polars_column,
)
from treefast.data.columns import Column, to_object_array
from treefast.data.feature_matrix import MAX_COLUMNS, MAX_ROWS
from treefast.data.numeric_columns import reaches_integer_limit
from treefast.data.sparse_frames import SparseColumns, read_sparse_columns

type Label = Any  # a string, or in pandas any hashable value

# NumPy would evaluate these, but drop the names by which their columns are matched.
OTHER_LAZY_FRAMES = (
    ("dask.dataframe", "DataFrame", "compute"),
    ("duckdb", "DuckDBPyRelation", "df"),
    ("pyarrow.dataset", "Dataset", "to_table"),
)
SCALAR_TYPES = frozenset([str, int, float, bool, type(None), np.float64, np.int64])


@dataclass(slots=True)
class InputTable:
    """Columns of equal length. `matrix` holds them all, if they are one array of plain numbers.

    `get_array` returns a frame's column as its library stores it.
    `read_first_value` returns a column's first value as a Python object, where that is fast.
    `select_sparse` returns a frame's columns as a sparse matrix, if any has a sparse dtype.
    """

    n_rows: int
    n_columns: int
    read_column: Callable[[int], Column]
    labels: list[Label] | None = None
    matrix: np.ndarray | None = None
    is_vector: bool = False
    read_first_value: Callable[[int], Any] | None = None
    get_array: Callable[[int], Any] | None = None
    sparse: SparseMatrix | None = None
    select_sparse: Callable[[Sequence[int]], SparseColumns | None] | None = None


def open_features(X: Any) -> InputTable:
    """Open X, which must be 2-D and have at least one row and one column."""
    table = open_table(stack_named_rows(X), "X")
    if table.n_rows == 0:
        raise ValueError("X has no rows: found 0 sample(s) while a minimum of 1 is required.")
    if table.is_vector:
        raise ValueError(
            "X must be 2-D, but it is 1-D. Reshape your data with X.reshape(-1, 1) or "
            "X.to_frame() if it is one feature, or with X.reshape(1, -1) or [X] if it is one row."
        )
    if table.n_columns == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required."
        )
    _check_width(table.n_columns)
    return table


def open_table(data: Any, name: str) -> InputTable:
    """Open a 1-D or 2-D input. `name` is the argument's name in error messages."""
    if isinstance(data, np.ndarray):
        table = _open_array(data, name)
    elif issparse(data):
        table = _open_sparse(data, name)
    elif name == "X" and (records := get_records(data)):
        table = open_records(records, list_keys(records))
    elif isinstance(data, Mapping) and name == "X":
        table = _open_mapping(data)
    elif isinstance(data, list | tuple | range):
        _check_length(len(data), name)
        table = _open_array(_convert_sequence(data, name), name)
    else:
        table = _open_frame(data) or _open_array(_convert_array_like(data, name), name)
    _check_length(table.n_rows, name)
    return table


def _check_length(n_rows: int, name: str) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"{name} has {n_rows:,} rows, but at most {MAX_ROWS:,} are supported.")


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns, but at most {MAX_COLUMNS:,} are supported.")


def check_dense(data: Any, name: str) -> None:
    if issparse(data):
        raise ParameterError(f"Sparse input is not supported here: pass {name}.toarray() instead.")


def _open_sparse(data: Any, name: str) -> InputTable:
    if name != "X":
        check_dense(data, name)
    if data.ndim != 2:
        raise ValueError(
            f"X must be 2-D, but it is {data.ndim}-D. Reshape your data with X.reshape(1, -1) "
            "if it is one row."
        )
    _check_length(data.shape[0], name)
    _check_width(data.shape[1])
    sparse = SparseMatrix(read_sparse(data))
    n_rows, n_columns = data.shape
    return InputTable(
        n_rows, n_columns, lambda index: read_numpy_column(sparse.column(index)), sparse=sparse
    )


def stack_named_rows(X: Any) -> Any:
    """Return a frame for a list of pandas Series that share their names, and otherwise X.

    Rows whose labels differ, such as the windows of a time series, are matched by position.
    """
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(X, list | tuple) and X and isinstance(X[0], pandas.Series)):
        return X
    names = {label for label in X[0].index if isinstance(label, str)}
    for row in X:
        if not isinstance(row, pandas.Series) or len(row) != len(names) or set(row.index) != names:
            return X
    is_one_dtype = all(row.dtype == X[0].dtype for row in X)
    return pandas.DataFrame(list(X), dtype=X[0].dtype if is_one_dtype else object)


def get_records(X: Any) -> Sequence[Mapping[Label, Any]] | None:
    """Return one mapping per row, if X is a list of mappings or one mapping of scalars."""
    if isinstance(X, list | tuple):
        return X if all(isinstance(row, Mapping) for row in X) else None
    if not isinstance(X, Mapping) or issparse(X):
        return None
    is_row = SCALAR_TYPES.issuperset(map(type, X.values())) or not any(map(_is_row, X.values()))
    return [X] if is_row else None


def list_keys(records: Sequence[Mapping[Label, Any]]) -> list[Label]:
    return list(dict.fromkeys(chain.from_iterable(records)))


def open_records(records: Sequence[Mapping[Label, Any]], labels: list[Label]) -> InputTable:
    """Open the columns `labels` of one mapping per row. An absent key is a missing value."""

    def get_array(index: int) -> np.ndarray:
        label = labels[index]
        return to_object_array([row.get(label) for row in records])

    table = _open_columns(len(records), labels, get_array, read_numpy_column)
    if len(records) > MAX_DECODED_ROWS:
        table.get_array = None  # It would build each column only for `get_text` to reject it.
    table.read_first_value = lambda index: records[0].get(labels[index])
    return table


def _open_mapping(mapping: Mapping[Label, Any]) -> InputTable:
    """Open a dict of one column per key."""
    columns: list[InputTable] = []
    for label, values in mapping.items():
        column = open_table(values, f"Column {label!r} of X") if _is_row(values) else None
        if (
            column is None
            or not column.is_vector
            or column.n_rows != (columns or [column])[0].n_rows
        ):
            raise ValueError(
                "A dict must hold one value for each column, or lists of equal length. "
                f"Column {label!r} of X differs."
            )
        columns.append(column)
    return InputTable(
        columns[0].n_rows, len(columns), lambda index: columns[index].read_column(0), list(mapping)
    )


def _open_array(array: np.ndarray, name: str) -> InputTable:
    if not (isinstance(array, np.ma.MaskedArray) and np.ma.getmask(array) is not np.ma.nomask):
        array = np.asarray(array)
    elif isinstance(array.data, np.matrix):
        array = np.ma.array(np.asarray(array), mask=np.asarray(array.mask))
    if array.ndim == 1 and (fields := array.dtype.names):
        return InputTable(
            len(array), len(fields), lambda index: _read_field(array[fields[index]]), list(fields)
        )
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} has {array.ndim} dimensions (shape={array.shape}), but a table has 2. "
            "Reshape your data: nested values are not supported."
        )
    values = array.reshape(-1, 1) if array.ndim == 1 else array
    return InputTable(
        values.shape[0],
        values.shape[1],
        lambda index: read_numpy_column(values[:, index]),
        matrix=values if _is_plain(values) else None,
        is_vector=array.ndim == 1,
        read_first_value=values[0].__getitem__ if values.dtype == object and len(values) else None,
    )


def _read_field(field: np.ndarray) -> Column:
    return read_numpy_column(field if field.ndim == 1 else to_object_array(list(field)))


def _convert_sequence(rows: Any, name: str) -> np.ndarray:
    """Convert a list to an array. Unlike `np.asarray`, keep numbers that are mixed with text."""
    is_vector = not rows or not _is_row(rows[0])
    if not is_vector and isinstance(rows[0], np.ma.MaskedArray):
        return np.ma.array(rows)
    if str not in map(type, rows[:1] if is_vector else rows[0]):
        with suppress(TypeError, ValueError):
            array = np.asarray(rows)
            kind = array.dtype.kind
            if kind in "biu" or (kind == "f" and not reaches_integer_limit(array)):
                return array
    if is_vector:
        return to_object_array(rows)
    width = len(rows[0])
    for index, row in enumerate(rows):
        if not _is_row(row) or len(row) != width:
            raise ValueError(
                f"The rows of {name} differ in length: row 0 has {width} values, "
                f"but row {index} has {len(row) if _is_row(row) else 1}."
            )
    return np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), width)


def _is_row(item: Any) -> bool:
    if isinstance(item, str | bytes | dict | set):
        return False
    return hasattr(item, "__len__") and getattr(item, "ndim", 1) > 0


def _convert_array_like(data: Any, name: str) -> np.ndarray:
    if hasattr(type(data), "collect"):
        raise TypeError(f"{name} is a lazy frame: pass {name}.collect() instead.")
    for module, cls, method in OTHER_LAZY_FRAMES:
        if isinstance(data, getattr(sys.modules.get(module), cls, ())):
            raise TypeError(f"{name} is a lazy frame: pass {name}.{method}() instead.")
    array = np.asarray(data)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array, a list or a frame, not {type(data).__name__}.")
    return array


def _open_frame(data: Any) -> InputTable | None:
    """Open a frame or a series. Only libraries that are already imported are checked."""
    if pandas := sys.modules.get("pandas"):
        if isinstance(data, pandas.DataFrame):
            return _open_pandas_frame(data)
        if isinstance(data, pandas.Series | pandas.Index):
            return _open_series(data.array, read_pandas_column)
        if isinstance(data, pandas.api.extensions.ExtensionArray):
            return _open_series(data, read_pandas_column)
    if polars := sys.modules.get("polars"):
        if isinstance(data, polars.DataFrame):
            table = _open_columns(len(data), data.columns, data.to_series, read_polars_column)
            table.read_first_value = lambda index: data.item(0, index)
            return table
        if isinstance(data, polars.Series):
            return _open_series(data, read_polars_column)
    if pyarrow := sys.modules.get("pyarrow"):
        if isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
            table = _open_columns(len(data), data.schema.names, data.column, read_arrow_column)
            table.read_first_value = lambda index: _read_first_arrow_value(data.column(index))
            return table
        if isinstance(data, pyarrow.Array | pyarrow.ChunkedArray):
            return _open_series(data, read_arrow_column)
    if isinstance(data, narwhals.DataFrame | narwhals.Series):
        return _open_frame(data.to_native())
    other = narwhals.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(other, narwhals.DataFrame | narwhals.Series):
        return _open_frame(other.to_arrow())
    return None


def _read_first_arrow_value(column: Any) -> Any:
    """A time that Python cannot represent stays an Arrow scalar."""
    try:
        return column[0].as_py()
    except OverflowError, ValueError:
        return column[0]


def _open_pandas_frame(frame: Any) -> InputTable:
    # Both private attributes are optional. The public API builds a Series, and is 20 times slower.
    get_array = getattr(frame, "_get_column_array", lambda index: frame.iloc[:, index].array)
    is_one_block = getattr(getattr(frame, "_mgr", None), "is_single_block", False)
    labels = frame.columns.tolist()
    if np.str_ in set(map(type, labels)):
        labels = [str(label) if isinstance(label, np.str_) else label for label in labels]
    table = _open_columns(len(frame), labels, get_array, read_pandas_column)
    table.read_first_value = lambda index: get_array(index)[0]
    if is_one_block and labels and _is_plain(get_array(0)):
        table.matrix = frame.to_numpy()
    elif len(frame) > 1 and _has_sparse_dtype(frame):
        table.select_sparse = lambda positions: read_sparse_columns(list(map(get_array, positions)))
    return table


def _has_sparse_dtype(frame: Any) -> bool:
    # Blocks are private too. `frame.dtypes` takes as long as predicting a few rows does.
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", None)
    dtypes = frame.dtypes if blocks is None else [block.values.dtype for block in blocks]
    return sys.modules["pandas"].SparseDtype in map(type, dtypes)


def _is_plain(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.kind in "biuf"


def _open_columns(
    n_rows: int, labels: list[Label], get: Callable[[int], Any], read: Callable[[Any], Column]
) -> InputTable:
    return InputTable(n_rows, len(labels), lambda index: read(get(index)), labels, get_array=get)


def _open_series(series: Any, read: Callable[[Any], Column]) -> InputTable:
    return InputTable(len(series), 1, lambda _: read(series), is_vector=True)
