"""Parses numbers and ISO 8601 dates that are stored as text."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np

from treefast.data.columns import CategoricalColumn, Column, NumericColumn, to_object_array
from treefast.data.numeric_columns import reaches_integer_limit
from treefast.data.object_columns import expand_values, infer_column_type, pack_numbers
from treefast.data.scalars import Category, infer_value_kind, to_category

# In lower case. They mean a missing value only in a column of numbers or dates.
MISSING_MARKERS = frozenset(["", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null"])
BOOLEANS = {"true": True, "false": False}
# Narrower than float(), which also accepts codes such as "2024_01".
NUMBER = re.compile(r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|inf(?:inity)?)", re.I | re.A)
INTEGER = re.compile(r"[+-]?\d+")
ISO_DATE = re.compile(
    r"""(?P<local>
        [12]\d{3}-(?:0[1-9]|1[0-2])
        | \d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])
          (?P<time>[T ]\d\d(?::\d\d(?::\d\d(?:\.\d{1,6}(?P<nanoseconds>\d{1,3})?)?)?)?)?
    )
    (?(time)(?:[ ]?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?))?)""",
    re.VERBOSE | re.ASCII,
)
MAX_NANOSECOND_SECONDS = 9 * 10**9  # The range of datetime64[ns] on each side of 1970.


def is_missing_marker(text: str) -> bool:
    # str(None) is a marker, but "none" may mean zero.
    return text.lower() in MISSING_MARKERS or text == "None"


def normalize_value(value: Any) -> str:
    """Return any value as text without padding, and a missing value as an empty string."""
    if type(value) is not str:
        category = value if infer_value_kind(value) == "datetime" else to_category(value)
        value = "" if category is None else str(category)
    return value.strip().replace("\N{MINUS SIGN}", "-")


def remove_markers(column: CategoricalColumn) -> Column:
    """Return a column with its markers missing.

    If text remains, the result's categories are the distinct results of `normalize_value`.
    """
    values = column.list_categories()
    texts = list(map(normalize_value, values))
    distinct = list(filterfalse(is_missing_marker, dict.fromkeys(texts)))
    code_of_text = dict(zip(distinct, range(len(distinct)), strict=True))
    codes = [code_of_text.get(text, -1) for text in texts]
    pairs = zip(values, codes, strict=True)
    if any(code >= 0 and infer_value_kind(value) == "category" for value, code in pairs):
        return CategoricalColumn(
            column.map_codes([*codes, -1], np.int32), to_object_array(distinct)
        )
    kept = [value if code >= 0 else None for value, code in zip(values, codes, strict=True)]
    return infer_column_type(CategoricalColumn(column.codes, to_object_array(kept)))


def find_mismatches(column: CategoricalColumn, pattern: re.Pattern[str]) -> list[str]:
    """Return the values of a result of `remove_markers` that `pattern` does not match."""
    return list(filterfalse(pattern.fullmatch, column.categories))


def parse_column(column: CategoricalColumn, pattern: re.Pattern[str]) -> NumericColumn:
    """Parse a result of `remove_markers` whose values all match `NUMBER`, or all `ISO_DATE`."""
    parse = _parse_numbers if pattern is NUMBER else _parse_dates
    return expand_values(parse(column.categories), column.codes)


def parse_value(text: str) -> Category | None:
    """Return the number, datetime or boolean that `text` represents, or None."""
    text = normalize_value(text)
    try:
        if NUMBER.fullmatch(text):
            return int(text) if INTEGER.fullmatch(text) else to_category(float(text))
        if ISO_DATE.fullmatch(text):
            dates = _parse_dates([text])
            return to_category(dates.values[0], dates.is_zone_aware)
    except ValueError:  # February 30, or more digits than int() accepts.
        return None
    return BOOLEANS.get(text.lower())


def _parse_numbers(texts: np.ndarray) -> NumericColumn:
    numbers = texts.astype(np.float64)
    if not reaches_integer_limit(numbers[np.isfinite(numbers)]):
        return NumericColumn(numbers)
    exact = [int(text) if INTEGER.fullmatch(text) else float(text) for text in texts]
    return NumericColumn(pack_numbers(exact))


def _parse_dates(texts: Sequence[str]) -> NumericColumn:
    matches: list[Any] = list(map(ISO_DATE.fullmatch, texts))
    zones = [match["zone"] for match in matches]
    offsets = {zone: _parse_offset_minutes(zone) for zone in set(zones) if zone}
    if offsets and None in zones:
        raise ValueError(
            "it mixes datetimes with and without a time zone, such as "
            f"{texts[zones.index(None)]!r}, which is ambiguous."
        )
    local_times = [match["local"] for match in matches]
    datetimes = np.array(local_times, "M8[us]")
    is_in_range = abs(datetimes.view(np.int64)).max() < MAX_NANOSECOND_SECONDS * 10**6
    if is_in_range and any(match["nanoseconds"] for match in matches):
        datetimes = np.array(local_times, "M8[ns]")
    if offsets:
        datetimes -= np.array([offsets[zone] for zone in zones]).astype("m8[m]")
    return NumericColumn(datetimes, is_zone_aware=bool(offsets))


def _parse_offset_minutes(zone: str) -> int:
    if zone in ("Z", "UTC"):
        return 0
    minutes = 60 * int(zone[1:3]) + int(zone[3:].removeprefix(":") or 0)
    return -minutes if zone[0] == "-" else minutes
