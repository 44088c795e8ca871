"""Decides at fit whether a text column holds numbers, dates or categories."""

import re
from collections.abc import Callable

from treefast.data.columns import CategoricalColumn, Column, NumericColumn
from treefast.data.diagnostics import warn_user
from treefast.data.text import (
    ISO_DATE,
    NUMBER,
    find_mismatches,
    is_missing_marker,
    parse_column,
    remove_markers,
)

SAMPLE_SIZE = 32
MAX_CATEGORIES_WITHOUT_WARNING = 100
CATEGORY_ADVICE = "list the column in categorical_features or give it a category dtype"

# A number or a date in any common notation: "1,5", "$5", "12 kg", "03/04/2024", "Mar 4, 2024".
FORMATTED_VALUE = re.compile(
    r"""[-+\u2212(<>~]?[ ]?(?:[A-Z]{0,2}[$€£¥₹₩₽]\s?|[A-Z]{3}\s)?[-+]?
        \.?\d[\d.,'\u2019\s]*+(?:[eE][-+]?\d+)?[^\d\s]{0,10}
    | (?:\d{1,4}(?P<separator>[-/. ])(?:\d\d?|[A-Za-z]{3,9})(?P=separator)\d{1,4}
        | [A-Z][a-z]{2,8}\.?[ ]\d\d?,?[ ]\d{4})(?:[T ,].*)?
    | \d{4}-\d\d
    | \d\d?:\d\d.*""",
    re.VERBOSE,
)
FLOAT_NOTATION = re.compile(r"\.|[eE][+-]")
FULL_DATE = re.compile(r"-\d\d-")
# "1,234.50", "1.2.3" or "V45.81": the notation of the column, rather than an invalid value in it.
GROUPED_NUMBER_OR_CODE = re.compile(r"[-+A-Z]?\d[\d.,'\u2019\s]*")


def infer_text_column(
    column: CategoricalColumn, name: str, is_numeric_array: Callable[[], bool]
) -> Column:
    """Return the parsed column, or `column` itself if it holds categories.

    `is_numeric_array` is called for integers, which may be codes unless all of X is numeric.
    """
    if not _may_hold_values(column):
        return column
    cleaned = remove_markers(column)
    if isinstance(cleaned, NumericColumn):
        # Different markers, such as "NA" and "", are categories if the column has nothing else.
        is_constant = len(column.categories) == 1 and column.codes.min() == 0
        return column if cleaned.is_all_missing() and not is_constant else cleaned

    texts = cleaned.list_categories()
    non_numbers = find_mismatches(cleaned, NUMBER)
    has_floats = _contains_notation(texts, non_numbers, FLOAT_NOTATION) and not _are_versions(texts)
    if not non_numbers:
        if has_floats or is_numeric_array():
            return parse_column(cleaned, NUMBER)
    elif has_floats and not any(map(GROUPED_NUMBER_OR_CODE.fullmatch, non_numbers)):
        _check_invalid_values(non_numbers, len(texts), "numbers")
    if non_numbers:
        non_dates = find_mismatches(cleaned, ISO_DATE)
        if not non_dates:
            return parse_column(cleaned, ISO_DATE)
        if _contains_notation(texts, non_dates, FULL_DATE):
            _check_invalid_values(non_dates, len(texts), "ISO 8601 dates")
    _warn_if_formatted(texts, non_numbers, name)
    return column


def holds_numbers(column: Column) -> bool:
    """Return whether every value is a number, as text or not, or is missing."""
    if isinstance(column, CategoricalColumn):
        if not _may_hold_values(column):
            return False
        column = remove_markers(column)
    if isinstance(column, CategoricalColumn):
        return all(map(NUMBER.fullmatch, column.categories))
    return column.kind in ("number", "boolean")


def _may_hold_values(column: CategoricalColumn) -> bool:
    """Test a sample of the distinct values, so that ordinary text is never scanned in full."""
    values = column.categories[:: 1 + len(column.categories) // SAMPLE_SIZE].tolist()
    if set(map(type, values)) != {str}:
        return True
    texts = list(map(str.strip, values))
    return any(map(FORMATTED_VALUE.fullmatch, texts)) or all(map(is_missing_marker, texts))


def _contains_notation(texts: list[str], excluded: list[str], notation: re.Pattern[str]) -> bool:
    excluded_set = set(excluded)
    return any(text not in excluded_set for text in filter(notation.search, texts))


def _are_versions(texts: list[str]) -> bool:
    """Versions "3.1" and "3.10" differ. Decimals padded to two digits also have "3.05"."""
    return (
        len(texts) <= MAX_CATEGORIES_WITHOUT_WARNING
        and any(text.endswith(".10") and text[:-1] in texts for text in texts)
        and not any(re.search(r"\.0\d", text) for text in texts)
    )


def _check_invalid_values(invalid: list[str], distinct_count: int, content: str) -> None:
    """Raise if few distinct values are invalid. If many are, the column holds categories."""
    valid_count = distinct_count - len(invalid)
    if len(invalid) < valid_count and len(invalid) <= max(2, valid_count // 10):
        raise ValueError(
            f"it holds {content} as text, but also {', '.join(map(repr, invalid[:3]))}. "
            f"Replace that with a valid value or None, or {CATEGORY_ADVICE}."
        )


def _warn_if_formatted(texts: list[str], non_numbers: list[str], name: str) -> None:
    if len(texts) <= MAX_CATEGORIES_WITHOUT_WARNING:
        return
    sample = texts[:: len(texts) // SAMPLE_SIZE]
    formatted = list(filter(FORMATTED_VALUE.fullmatch, sample))
    if 2 * len(formatted) > len(sample):
        example = next(filter(FORMATTED_VALUE.fullmatch, non_numbers), formatted[0])
        warn_user(
            f"Column {name!r} of X is read as {len(texts):,} categories, but its text, such as "
            f"{example!r}, looks like numbers or dates. Convert it to a numeric or datetime dtype "
            f"(pandas.to_numeric, pandas.to_datetime), or, to keep categories, {CATEGORY_ADVICE}."
        )
