"""Reads one column of NumPy, pandas, polars or Arrow. The last three are never imported here."""

import sys
from typing import Any

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast.data._factorize import factorize_arrow_strings, factorize_fixed_width, find_rows
from treefast.data.columns import (
    CategoricalColumn,
    Column,
    NumericColumn,
    factorize_array,
    to_object_array,
)
from treefast.data.numeric_columns import reaches_integer_limit
from treefast.data.object_columns import read_objects
from treefast.data.scalars import COMPLEX_MESSAGE, format_unsupported_message

# Up to this length, looking up each row's text is faster than finding the distinct ones first.
MAX_DECODED_ROWS = 20_000


def read_numpy_column(values: np.ndarray) -> Column:
    kind = values.dtype.kind
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):
        return _read_masked(values.data, np.ma.getmaskarray(values))
    if kind in "biufMm":
        return NumericColumn(values)
    if kind in "US" and values.itemsize > 0:
        return CategoricalColumn(*factorize_fixed_width(values))
    if kind in "OTUS":
        return read_objects(values.astype(object, copy=False))
    if kind == "c":
        raise ValueError(COMPLEX_MESSAGE)
    raise TypeError(format_unsupported_message(str(values.dtype)))


def _read_masked(values: np.ndarray, mask: np.ndarray) -> Column:
    if values.dtype.kind in "OT":
        return read_objects(np.where(mask, np.array(None), values.astype(object)))
    column = read_numpy_column(values)
    if not mask.any():
        return column
    return (
        column.apply_mask(mask)
        if isinstance(column, CategoricalColumn)
        else NumericColumn(values, mask)
    )


def read_pandas_column(array: Any) -> Column:
    """Read the NumPy or extension array behind a pandas column."""
    if isinstance(array, np.ndarray):
        return read_numpy_column(array)
    pandas = sys.modules["pandas"]
    arrays = pandas.arrays
    if isinstance(array, pandas.Categorical):
        return _make_declared_column(array.codes, array.categories, array.ordered)
    if isinstance(array, arrays.ArrowExtensionArray):
        return read_arrow_column(array.__arrow_array__())
    if isinstance(array, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        return _read_masked(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())
    if isinstance(array, arrays.PeriodArray):
        array = array.to_timestamp()
    if isinstance(array, arrays.DatetimeArray) and array.tz is not None:
        return NumericColumn(np.asarray(array.tz_convert(None)), is_zone_aware=True)
    return read_numpy_column(np.asarray(array))


def read_polars_column(series: Any) -> Column:
    polars = sys.modules["polars"]
    dtype = series.dtype
    base_type = dtype.base_type()
    if base_type is polars.String:
        return read_arrow_strings(series)
    if base_type is polars.Enum or base_type is polars.Categorical:
        return _read_polars_categories(series, is_enum=base_type is polars.Enum)
    if base_type is polars.Time:
        return NumericColumn(series.to_physical().cast(polars.Duration("ns")).to_numpy())
    if dtype.is_float() or dtype.is_temporal():
        return NumericColumn(series.to_numpy(), None, getattr(dtype, "time_zone", None) is not None)
    if base_type is polars.Boolean or (dtype.is_integer() and "128" not in base_type.__name__):
        if series.null_count() == 0:
            return NumericColumn(series.to_numpy())
        return NumericColumn(
            series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy()
        )
    if base_type is polars.Decimal:
        # Parsing rounds correctly, as Python does, and the direct cast need not.
        numbers = series.cast(polars.String).cast(polars.Float64).to_numpy()
        if not reaches_integer_limit(numbers):
            return NumericColumn(numbers)
    return read_objects(to_object_array(series.to_list()))


def _read_polars_categories(series: Any, is_enum: bool) -> CategoricalColumn:
    physical = series.to_physical()
    if physical.null_count():
        physical = physical.cast(sys.modules["polars"].Int32).fill_null(-1)
    codes = physical.to_numpy()
    if is_enum:
        categories = to_object_array(series.dtype.categories.to_list())
        return _make_declared_column(_to_signed(codes), categories, is_ordered=True, is_enum=True)
    # These codes are shared with unrelated columns, so only the categories that occur are kept.
    codes, distinct = factorize_array(codes)
    categories = to_object_array(series.gather(find_rows(codes, len(distinct))).to_list())
    return CategoricalColumn(codes, categories, has_category_dtype=True)


def read_arrow_column(column: Any) -> Column:
    pyarrow = sys.modules["pyarrow"]
    types = pyarrow.types
    if not isinstance(column, pyarrow.ChunkedArray):
        column = pyarrow.chunked_array([column])
    dtype = column.type
    if types.is_floating(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return NumericColumn(column.to_numpy())
    if types.is_integer(dtype) or types.is_boolean(dtype):
        if column.null_count == 0:
            return NumericColumn(column.to_numpy())
        filled = column.fill_null(False if types.is_boolean(dtype) else 0)
        return NumericColumn(filled.to_numpy(), column.is_null().to_numpy())
    if _is_arrow_text(dtype):
        return read_arrow_strings(column)
    if types.is_dictionary(dtype):
        return _read_arrow_dictionary(column)
    if types.is_timestamp(dtype):
        return NumericColumn(column.to_numpy(), is_zone_aware=dtype.tz is not None)
    if types.is_time64(dtype):
        return NumericColumn(column.cast("int64").cast(pyarrow.duration(dtype.unit)).to_numpy())
    if types.is_decimal(dtype):
        numbers = column.cast("string").cast("float64").to_numpy()  # rounds as for polars
        if not reaches_integer_limit(numbers):
            return NumericColumn(numbers)
    return read_objects(to_object_array(column.to_pylist()))


def _is_arrow_text(dtype: Any) -> bool:
    types = sys.modules["pyarrow"].types
    return types.is_large_string(dtype) or types.is_string(dtype) or types.is_string_view(dtype)


def get_text(array: Any) -> Any:
    """Return a column or its categories as Arrow strings or a short object array, or else None."""
    if type(array) is np.ndarray:
        return array if array.dtype == object and len(array) <= MAX_DECODED_ROWS else None
    if (polars := sys.modules.get("polars")) and isinstance(array, polars.Series):
        base_type = array.dtype.base_type()
        if base_type in (polars.Enum, polars.Categorical) and len(array) <= MAX_DECODED_ROWS:
            return array.cast(polars.String)
        return array if base_type is polars.String else None
    if pandas := sys.modules.get("pandas"):
        array = array.array if isinstance(array, pandas.Index) else array
        if isinstance(array, pandas.arrays.ArrowExtensionArray):
            array = array.__arrow_array__()
    if not (pyarrow := sys.modules.get("pyarrow")):
        return None
    if not (isinstance(array, pyarrow.Array | pyarrow.ChunkedArray) and _is_arrow_text(array.type)):
        return None
    return pyarrow.chunked_array([array]) if isinstance(array, pyarrow.Array) else array


def read_arrow_strings(column: Any, thread_pool: ThreadPool | None = None) -> CategoricalColumn:
    codes, categories = factorize_arrow_strings(column, thread_pool)
    return CategoricalColumn(codes, to_object_array(categories))


def _read_arrow_dictionary(column: Any) -> CategoricalColumn:
    """Concatenate the chunks' dictionaries, because Arrow cannot unify every type."""
    dictionaries: list[Any] = []
    pieces = []
    start = end = 0
    for chunk in column.chunks:
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            dictionaries.append(chunk.dictionary)
            start, end = end, end + len(chunk.dictionary)
        indices = chunk.indices
        if indices.null_count:
            indices = indices.cast("int32").fill_null(-1)
        codes = _to_signed(indices.to_numpy())
        pieces.append(np.where(codes < 0, -1, codes + np.int64(start)) if start else codes)
    if len(pieces) == 1:
        codes, categories = pieces[0], dictionaries[0]
    else:
        codes, categories = (
            np.concatenate(pieces),
            sys.modules["pyarrow"].concat_arrays(dictionaries),
        )
    if str(categories.type).endswith("_view"):  # Arrow cannot take from these
        categories = to_object_array(categories.tolist())
    return _make_declared_column(codes, categories, column.type.ordered)


def _make_declared_column(
    codes: np.ndarray, categories: Any, is_ordered: bool, is_enum: bool = False
) -> CategoricalColumn:
    return CategoricalColumn(
        codes,
        categories,
        is_declared=True,
        is_ordered=is_ordered,
        has_category_dtype=True,
        is_enum=is_enum,
    )


def _to_signed(codes: np.ndarray) -> np.ndarray:
    if codes.dtype.kind != "u":
        return codes
    return codes.view(np.int32) if codes.itemsize == 4 else codes.astype(np.int32)
