"""Reduces batches of X to a small table that gives the same `Schema` as all their rows."""

from typing import Any

import narwhals
import numpy as np

from treefast.data._factorize import find_rows
from treefast.data.columns import Column, NumericColumn
from treefast.data.input_table import open_features
from treefast.data.numeric_columns import may_round
from treefast.data.type_inference import find_listed_columns

MAX_LARGE_INTEGERS = 1024  # `choose_origin` looks between the extremes for these only.


def _find_informative_rows(column: Column, is_listed: bool) -> np.ndarray:
    """Return a row for each category, or the rows of the smallest and the largest number."""
    if is_listed or not isinstance(column, NumericColumn):
        categorical = column.factorize()
        rows = find_rows(categorical.codes, len(categorical.categories))
        return np.append(rows[rows >= 0], 0)
    values, rows = column.values, np.array([column.values.argmin(), column.values.argmax()])
    if column.mask is not None or (values[rows] != values[rows]).any():
        present = np.flatnonzero(~column.find_missing())
        if len(present) == 0:
            return np.zeros(1, np.intp)
        rows = present[[values[present].argmin(), values[present].argmax()]]
    if may_round(values[rows]):
        rows = np.append(rows, _find_informative_rows(column, True)[:MAX_LARGE_INTEGERS])
    return rows


def summarize_features(X: Any, categorical_features: Any) -> Any:
    """Return a table of X's type. Each column has its own rows, repeated to a common length."""
    table = open_features(X)
    listed = find_listed_columns(categorical_features, table)
    if isinstance(X, np.ndarray) and table.matrix is not None and not (listed or may_round(X)):
        return X[:1]  # The values of such a matrix do not affect its schema.
    rows = [
        _find_informative_rows(table.read_column(index), index in listed)
        for index in range(table.n_columns)
    ]
    length = max(map(len, rows))
    rows = [np.resize(each, length) for each in rows]
    if isinstance(X, np.ndarray):
        return np.take_along_axis(X, np.column_stack(rows), axis=0)
    frame = narwhals.from_native(X)
    columns = [
        narwhals.maybe_reset_index(column[each].to_frame())
        for column, each in zip(frame.iter_columns(), rows, strict=True)
    ]
    return narwhals.concat(columns, how="horizontal").to_native()


def find_numeric_columns(summary: Any, categorical_features: Any) -> set[int]:
    """Return the unlisted columns of a frame that have numbers or times, and are not boolean."""
    if isinstance(summary, np.ndarray):  # Every batch of an array has the same dtype.
        return set()
    table = open_features(summary)
    return {
        index
        for index in set(range(table.n_columns)) - find_listed_columns(categorical_features, table)
        if isinstance(column := table.read_column(index), NumericColumn)
        and column.values.dtype != bool
        and not column.find_missing().all()
    }


def concatenate_tables(tables: list[Any]) -> Any:
    """Combine the column types as collecting the whole source would."""
    if isinstance(tables[0], np.ndarray):
        return np.concatenate(tables)
    frames = [narwhals.from_native(table) for table in tables]
    if frames[0].implementation.is_pandas():  # Unlike pandas, Dask unites category dtypes.
        from dask.dataframe.dispatch import concat

        return concat(tables, ignore_index=True)
    return narwhals.concat(frames).to_native()
