"""Infers the type of each column at fit, and builds the `Schema`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import narwhals
import numpy as np

from treefast._engine.data.sparse_matrix import SparseMatrix
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast.data.categories import (
    check_category_count,
    collect_categories,
    encode_categories,
    index_categories,
    normalize_categories,
)
from treefast.data.category_index import merge_equivalent_categories
from treefast.data.column_readers import MAX_DECODED_ROWS, get_text, read_arrow_strings
from treefast.data.columns import (
    KIND_OF_DTYPE,
    CategoricalColumn,
    Column,
    Kind,
    NumericColumn,
    add_error_context,
)
from treefast.data.feature import Feature
from treefast.data.feature_matrix import EncodedFeatures, to_engine_array
from treefast.data.input_table import InputTable, open_features
from treefast.data.numeric_columns import (
    EXACT_INTEGER_LIMIT,
    choose_origin,
    encode_numeric_column,
    may_round,
)
from treefast.data.object_columns import infer_column_type
from treefast.data.schema import Schema, check_unique_labels, make_name_getter
from treefast.data.text import ISO_DATE, NUMBER, find_mismatches, parse_column, remove_markers
from treefast.data.text_inference import holds_numbers, infer_text_column


def is_index_label(label: Any) -> bool:
    """pandas writes its index to Arrow and Parquet under this name. Row numbers can leak y."""
    return isinstance(label, str) and label.startswith("__index_level_")


def drop_columns(X: Any, labels: list[str]) -> Any:
    if isinstance(X, Mapping):
        return {label: values for label, values in X.items() if label not in labels}
    if isinstance(X, list | tuple):
        return [drop_columns(dict(record), labels) for record in X]
    return narwhals.from_native(X).drop(labels).to_native()


def read_features(
    X: Any,
    categorical_features: Any = "from_dtype",
    *,
    declared_order: bool = False,
    n_jobs: int | None = 1,
) -> tuple[Schema, EncodedFeatures]:
    """Read training features.

    Parameters
    ----------
    X : array, sparse matrix, list of rows, or pandas, polars or Arrow frame
    categorical_features : "from_dtype", None, or array-like of bool, int or str
        "from_dtype" takes the category, enum and dictionary columns, and the text columns that
        do not hold numbers or dates.
    declared_order : bool
        Keep the order in which a dtype declares unordered categories, instead of sorting them.
    n_jobs : int or None
        The threads that read the text of a frame.

    Returns
    -------
    schema : Schema
    encoded : EncodedFeatures
        May share memory with `X`, and must not be written to.
    """
    table = open_features(X)
    if index_labels := list(filter(is_index_label, table.labels or ())):
        table = open_features(drop_columns(X, index_labels))
    labels, matrix, sparse = table.labels, table.matrix, table.sparse
    if labels is not None and len(set(labels)) < len(labels):
        check_unique_labels(labels, labels)
    is_from_dtype = _is_from_dtype(categorical_features)
    listed = find_listed_columns(categorical_features, table)
    if matrix is not None and not listed and not may_round(matrix):
        return Schema(table.n_columns, labels, {}, _get_matrix_kind(matrix)), to_engine_array(
            matrix
        )

    get_name = make_name_getter(labels)
    is_numeric_array = cache(partial(_is_numeric_array, table))
    features, encoded, dense = {}, {}, listed
    if table.select_sparse and (selection := table.select_sparse(range(table.n_columns))):
        sparse, dense = selection.X, listed | selection.find_dense_columns()
        for index, dtype in selection.dtypes.items():
            features[index] = Feature(get_name(index), KIND_OF_DTYPE.get(dtype.kind, "number"))
    text_columns = _read_text_columns(table, n_jobs)
    for index in range(table.n_columns) if sparse is None else _choose_dense_columns(sparse, dense):
        try:
            column = text_columns.pop(index, None) or table.read_column(index)
            if index in listed:
                column = column.factorize()
                # polars has no unordered dtype that declares its categories.
                column = replace(column, is_ordered=False) if column.is_enum else column
            elif not is_from_dtype:
                column = _read_unlisted_column(column)
            elif isinstance(column, CategoricalColumn) and not column.has_category_dtype:
                column = infer_text_column(column, get_name(index), is_numeric_array)
            if isinstance(column, CategoricalColumn):
                read = _read_categorical_feature(get_name(index), column, declared_order)
            else:
                read = _read_numeric_feature(get_name(index), column)
        except (TypeError, ValueError) as error:
            raise add_error_context(error, f"Column {get_name(index)!r} of X") from error
        features[index], encoded[index] = read
    if sparse is None or (labels and len(encoded) == table.n_columns):
        return Schema(table.n_columns, labels, features), list(encoded.values())
    sparse.dense = encoded
    return Schema(table.n_columns, labels, features, _get_matrix_kind(sparse.matrix)), sparse


def _read_text_columns(table: InputTable, n_jobs: int | None) -> dict[int, Column]:
    """Return a large frame's Arrow text columns by index, if several threads can read them."""
    if table.get_array is None or table.n_rows <= MAX_DECODED_ROWS:
        return {}
    texts = {
        index: text
        for index in range(table.n_columns)
        if (text := get_text(table.get_array(index))) is not None
    }
    columns: dict[int, Column] = {}
    if (n_threads := count_threads(n_jobs, table.n_rows * len(texts) // 2)) > 1:
        # `read_column` raises the error again, with the name of the column.
        with ThreadPool(n_threads) as thread_pool, suppress(ValueError):
            for index, text in texts.items():
                columns[index] = read_arrow_strings(text, thread_pool)
    return columns


def _get_matrix_kind(matrix: Any) -> Kind:
    return KIND_OF_DTYPE.get(matrix.dtype.kind, "number")


def _choose_dense_columns(sparse: SparseMatrix, listed: set[int]) -> list[int]:
    """Return the columns to densify: categorical, mostly nonzero, or of very large integers."""
    chosen = listed.union(sparse.find_dense_columns().tolist())
    if sparse.matrix.nnz and may_round(sparse.matrix.data):
        chosen.update(sparse.find_columns_exceeding(EXACT_INTEGER_LIMIT).tolist())
    return sorted(chosen)


def _read_categorical_feature(
    name: str, column: CategoricalColumn, declared_order: bool
) -> tuple[Feature, np.ndarray]:
    check_category_count(column)
    found = merge_equivalent_categories(normalize_categories(column))
    categories = collect_categories(
        found, column.is_ordered or (declared_order and column.is_declared)
    )
    encoded = encode_categories(column, found, index_categories(categories), column.is_ordered)
    kind: Kind = "ordered" if column.is_ordered else "category"
    return Feature(name, kind, categories, is_blank=not categories), encoded


def _is_numeric_array(table: InputTable) -> bool:
    columns = map(table.read_column, range(table.n_columns))
    return table.labels is None and all(map(holds_numbers, columns))


def _read_unlisted_column(column: Column) -> NumericColumn:
    """Read a column that `categorical_features` excludes, in which integer text is numeric too."""
    column = infer_column_type(column)
    if isinstance(column, CategoricalColumn):
        column = remove_markers(column)
    if isinstance(column, NumericColumn):
        return column
    pattern = ISO_DATE if ISO_DATE.fullmatch(column.categories[0]) else NUMBER
    if invalid := find_mismatches(column, pattern):
        raise ValueError(
            f"it holds text, such as {invalid[0]!r}, but is not in categorical_features. "
            "List it there, or pass categorical_features='from_dtype'."
        )
    return parse_column(column, pattern)


def _read_numeric_feature(name: str, column: NumericColumn) -> tuple[Feature, np.ndarray]:
    is_blank = column.is_all_missing()
    origin = 0 if is_blank else choose_origin(column)
    feature = Feature(name, column.kind, (), origin, column.is_zone_aware, is_blank)
    return feature, encode_numeric_column(column, origin)


def _is_from_dtype(categorical_features: Any) -> bool:
    return isinstance(categorical_features, str) and categorical_features == "from_dtype"


def find_listed_columns(categorical_features: Any, table: InputTable) -> set[int]:
    if categorical_features is None or _is_from_dtype(categorical_features):
        return set()
    entries = np.asarray(categorical_features, dtype=object)
    types = set(map(type, entries.flat))
    if entries.ndim == 1:
        if not types:
            return set()
        if types <= {bool, np.bool_}:
            return _read_mask(entries, table.n_columns)
        if all(issubclass(entry_type, str) for entry_type in types):
            return _read_names(entries, table)
        if all(entry_type is int or issubclass(entry_type, np.integer) for entry_type in types):
            return _read_indices(entries, table.n_columns)
    raise ValueError(
        "categorical_features must be 'from_dtype', None or an array-like of bool, int or str, "
        f"got {categorical_features!r}."
    )


def _read_mask(mask: np.ndarray, n_columns: int) -> set[int]:
    if len(mask) != n_columns:
        raise ValueError(
            "categorical_features set as a boolean mask must have shape (n_features,), "
            f"got {mask.shape} for {n_columns} features."
        )
    return set(np.flatnonzero(mask).tolist())


def _read_indices(indices: np.ndarray, n_columns: int) -> set[int]:
    for index in indices:
        if not 0 <= index < n_columns:
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1], "
                f"got {index} for {n_columns} features."
            )
    return set(map(int, indices))


def _read_names(names: np.ndarray, table: InputTable) -> set[int]:
    if table.labels is None:
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    position_of_label = {label: position for position, label in enumerate(table.labels)}
    for name in names:
        if name not in position_of_label:
            raise ValueError(f"categorical_features names {str(name)!r}, not a column of X.")
    return {position_of_label[name] for name in names}
