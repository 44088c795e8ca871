"""Infers the type of a column of Python objects."""

import sys
from decimal import Decimal
from types import NoneType
from typing import Any

import numpy as np

from treefast.data._factorize import factorize_objects
from treefast.data.columns import (
    CONTENT_OF_KIND,
    CategoricalColumn,
    Column,
    Kind,
    NumericColumn,
    to_object_array,
)
from treefast.data.datetimes import is_zone_aware, pack_times
from treefast.data.numeric_columns import reaches_integer_limit
from treefast.data.scalars import infer_value_kind, to_number

COMMON_NUMBER_TYPES = {float, int, Decimal, NoneType, np.float64, np.float32, np.int64, np.int32}
N_VALUES_PROBED_FOR_TEXT = 16


def read_objects(objects: np.ndarray) -> Column:
    """Return a 1-D object array as a numeric column, or a categorical one if any value is text."""
    has_text = str in map(type, objects[:N_VALUES_PROBED_FOR_TEXT])
    if not has_text and (numbers := _cast_common_numbers(objects)) is not None:
        return NumericColumn(numbers)
    codes, categories = factorize_objects(objects)
    categorical = CategoricalColumn(codes, to_object_array(categories))
    return categorical if has_text else infer_column_type(categorical)


def _cast_common_numbers(objects: np.ndarray) -> np.ndarray | None:
    types = set(map(type, objects))
    if not types <= COMMON_NUMBER_TYPES:
        return None
    try:
        if types <= {int, np.int64, np.int32}:
            return objects.astype(np.int64)
        numbers = objects.astype(np.float64)
    except OverflowError:
        return None
    may_have_rounded = types & {int, np.int64, Decimal} and reaches_integer_limit(numbers)
    return None if may_have_rounded else numbers


def infer_column_type(column: Column) -> Column:
    """Return a column as a `NumericColumn`, unless one of its values is text."""
    if isinstance(column, NumericColumn):
        return column
    column = column.drop_unused()
    categories = column.list_categories()
    kinds = [infer_value_kind(category) for category in categories]
    if "category" in kinds:
        return column
    present = [code for code, kind in enumerate(kinds) if kind is not None]
    if not present:
        return NumericColumn(np.full(len(column.codes), np.nan))

    packed = _to_numeric_column(
        [categories[code] for code in present], {kind for kind in kinds if kind}
    )
    table = np.full(len(categories) + 1, -1)
    table[present] = np.arange(len(present))
    return expand_values(packed, column.map_codes(table, np.int32))


def expand_values(distinct: NumericColumn, codes: np.ndarray) -> NumericColumn:
    """Return the value that each row's code refers to. A negative code is a missing value."""
    mask = codes < 0
    return NumericColumn(
        distinct.values[codes], mask if mask.any() else None, distinct.is_zone_aware
    )


def _to_numeric_column(values: list[Any], kinds: set[Kind]) -> NumericColumn:
    if kinds == {"boolean"}:
        return NumericColumn(np.array(values, bool))
    if kinds <= {"number", "boolean"}:
        return NumericColumn(pack_numbers([to_number(value) for value in values]))
    if kinds == {"duration"}:
        return NumericColumn(pack_times(values, "m"))
    if kinds != {"datetime"}:
        raise TypeError(f"it mixes {' and '.join(sorted(CONTENT_OF_KIND[k] for k in kinds))}.")
    awareness = set(map(is_zone_aware, values))
    if len(awareness) > 1:
        raise ValueError("it mixes datetimes with and without a time zone, which is ambiguous.")
    return NumericColumn(pack_times(values, "M"), is_zone_aware=awareness.pop())


def pack_numbers(numbers: list[int | float]) -> np.ndarray:
    objects = to_object_array(numbers)
    packed = _cast_common_numbers(objects)
    if packed is not None:
        return packed
    try:
        objects.astype(np.float64)
    except OverflowError:
        raise ValueError("it holds an integer too large for float64.") from None
    return objects


def convert_periods(column: CategoricalColumn) -> Column:
    """Like `infer_column_type`, but convert a pandas period to its start time, not its text."""
    period = getattr(sys.modules.get("pandas"), "Period", ())
    objects: list[Any] = column.list_categories()
    starts = [value.to_timestamp() if isinstance(value, period) else value for value in objects]
    return infer_column_type(CategoricalColumn(column.codes, to_object_array(starts)))


def find_text(column: CategoricalColumn) -> str:
    """Return a text value that kept `infer_column_type` from converting the column."""
    return next(
        str(category)
        for category in column.list_categories()
        if infer_value_kind(category) == "category"
    )
