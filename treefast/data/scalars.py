"""Infers the kind of a single Python value, and normalizes it as a category."""

import sys
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np

from treefast.data.columns import Kind
from treefast.data.datetimes import EPOCH, count_nanoseconds, is_zone_aware

type Category = str | bytes | bool | int | float | datetime | timedelta

COMPLEX_MESSAGE = "Complex data not supported."
# In order of precedence: a bool is an Integral, and so is a timedelta64.
KIND_OF_TYPES: list[tuple[Any, Kind]] = [
    (str | bytes, "category"),
    (bool | np.bool_, "boolean"),
    (date | np.datetime64, "datetime"),
    (timedelta | time | np.timedelta64, "duration"),
    (Real | Decimal, "number"),
]


def format_unsupported_message(type_name: str) -> str:
    return (
        "each value of the argument must be a string, a number, a boolean or a time, "
        f"not {type_name!r}. Nested values and other objects are not supported."
    )


@lru_cache(maxsize=256)
def infer_type_kind(value_type: type) -> Kind:
    """Return the column kind for values of a type, or raise if the type is unsupported."""
    for types, kind in KIND_OF_TYPES:
        if issubclass(value_type, types):
            return kind
    if issubclass(value_type, Complex):
        raise ValueError(COMPLEX_MESSAGE)
    # Intervals, UUIDs and enum members are identified by str(). The default str() is an address.
    if value_type.__str__ is not object.__str__ and not issubclass(value_type, Collection):
        return "category"
    raise TypeError(format_unsupported_message(value_type.__name__))


def infer_value_kind(value: Any) -> Kind | None:
    """Return the kind of a value, or None if it is a missing marker."""
    if value is None or value is np.ma.masked:
        return None
    if value is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    value_type: type = type(value)
    kind = infer_type_kind(value_type)
    is_missing = value.is_nan() if isinstance(value, Decimal) else value != value
    return None if is_missing else kind


def to_number(value: Any) -> int | float:
    """Return an integer value as an exact int, and any other as a float."""
    if isinstance(value, Integral):
        return int(value)
    number = float(value)
    return int(value) if number.is_integer() and value == int(value) else number


def to_category(value: Any, is_utc: bool = False) -> Category | None:
    """Return the normalized value by which a category is matched, or None if it is missing."""
    if type(value) is str:
        return value
    kind = infer_value_kind(value)
    if kind is None:
        return None
    if kind == "boolean":
        return bool(value)
    if kind == "number":
        return to_number(value)
    if kind == "category":
        return _to_text(value)
    return _to_time_category(value, kind, is_utc or is_zone_aware(value))


def _to_text(value: Any) -> str | bytes:
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return bytes(value)
    # The str() of a string enum is its member's name, while it equals its value.
    return str.__str__(value) if isinstance(value, str) else str(value)


def _to_time_category(value: Any, kind: Kind, is_utc: bool) -> Category:
    total = count_nanoseconds(value)
    microseconds, nanoseconds = divmod(total, 1000)
    try:
        elapsed = timedelta(microseconds=microseconds)
        if nanoseconds == 0 and kind == "duration":
            return elapsed
        if nanoseconds == 0:
            return (EPOCH + elapsed).replace(tzinfo=UTC if is_utc else None)
    except OverflowError:
        pass
    return f"{total} ns"  # datetime and timedelta lack the precision or the range


def get_sort_key(category: Category) -> tuple[str, bool, Any]:
    """Return a sort key for categories of mixed types: numbers first, then each other type."""
    family = "" if isinstance(category, int | float) else type(category).__name__
    return family, is_zone_aware(category), category
