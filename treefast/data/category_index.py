"""Matches new values to the categories seen at fit, also across types and precisions."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast.data._factorize import CodeHashTable, encode_arrow_strings, encode_python_strings
from treefast.data.categories import (
    encode_categories,
    index_categories,
    match_intervals,
    normalize_categories,
)
from treefast.data.column_readers import get_text
from treefast.data.columns import CategoricalColumn, Column
from treefast.data.diagnostics import MAX_SAMPLE_ROWS, MIN_UNSEEN_ROWS, warn_all_unseen
from treefast.data.feature import Feature
from treefast.data.scalars import Category
from treefast.data.text import is_missing_marker, normalize_value, parse_value

# With fewer categories in a dtype, matching them as Python objects is as fast as `encode_text`.
MIN_HASHED_CATEGORIES = 64


def merge_equivalent_categories(values: list[Category | None]) -> list[Category | None]:
    """Replace each value that also occurs as text by that text.

    A CSV file that is read in chunks has numbers in some chunks and text in others.

    >>> merge_equivalent_categories([10, "10", 11, 7, "007"])
    ['10', '10', 11, '007', '007']
    """
    types = set(map(type, values)) - {type(None)}
    if str not in types or len(types) == 1:
        return values
    text_of_value = _index_parsed_text(values)
    return [text_of_value.get(value, value) for value in values]


def _index_parsed_text(values: Iterable[Category | None]) -> dict[Category | None, str]:
    """Map each parsed value to its text. The shortest text wins: 7 is "7" rather than "007"."""
    texts = sorted({value for value in values if type(value) is str}, reverse=True)
    texts.sort(key=len, reverse=True)
    return {value: text for text in texts if (value := parse_value(text)) is not None}


def _round_to_float32(value: Category | None) -> float | None:
    """Return None unless the result is fractional: integer categories are matched exactly."""
    if not isinstance(value, float):
        return None
    rounded = float(np.float32(value))
    return None if rounded.is_integer() else rounded


def _is_plain_text(values: Sequence[Any]) -> bool:
    """Return whether all values are text, without the ".0" of an integer printed as a float."""
    return set(map(type, values)) == {str} and ".0\n" not in "\n".join([*values, ""])


class CategoryIndex:
    """The codes of one feature's categories. An exact match always precedes an equivalent one."""

    def __init__(self, feature: Feature) -> None:
        self.feature = feature
        self.codes = index_categories(feature.levels)

    def encode(self, column: Column, is_training: bool) -> np.ndarray:
        """Encode a column. An unseen category is missing or, with `is_training`, an error."""
        categorical = column.factorize()
        if not is_training and (encoded := self._encode_text_categories(categorical)) is not None:
            return encoded
        # A few rows may have a dtype of many categories.
        if is_training or len(categorical.categories) > len(categorical.codes) + 100:
            categorical = categorical.drop_unused()
        values = normalize_categories(categorical)
        if unseen := self._find_unseen(values):
            if str(unseen[0]).startswith(("(", "[")):
                values = match_intervals(categorical, values, self.codes)
                unseen = self._find_unseen(values)
            if self._may_have_equivalents(unseen):
                matches: dict[Category | None, Category | None] = {
                    value: self._match_value(value) for value in unseen
                }
                values = [matches.get(value, value) for value in values]
                unseen = self._find_unseen(values)
        if unseen and is_training:
            raise ValueError(
                f"it has a category, {unseen[0]!r}, that the first fit did not. Declare every "
                "category at the first fit: use a pandas.CategoricalDtype, or a polars.Enum that "
                "is listed in categorical_features."
            )
        encoded = encode_categories(categorical, values, self.codes, self.feature.kind == "ordered")
        if unseen and self.codes:
            self._check_type(unseen[0])
            if len(encoded) >= MIN_UNSEEN_ROWS and not (encoded >= 0).any():
                is_unseen = categorical.map_codes(
                    [value is not None for value in [*values, None]], np.int8
                )
                codes = categorical.codes[is_unseen.view(bool)][:MAX_SAMPLE_ROWS]
                warn_all_unseen(self.feature, [values[code] for code in codes.tolist()])
        return encoded

    def encode_text(
        self, text: Any, thread_pool: ThreadPool | None = None, codes: np.ndarray | None = None
    ) -> np.ndarray | None:
        """Encode the result of `get_text`, or its entries at `codes`, as `encode` would.

        Return None if only `encode` can match or report a value.
        """
        if not self._has_only_plain_text:
            return None
        if isinstance(text, np.ndarray):
            found = encode_python_strings(text, self.codes)
        else:
            rows = codes.astype(np.int32) if codes is not None and len(codes) < len(text) else None
            found = encode_arrow_strings(text, self._hash_table, thread_pool, rows)
        if found is None:
            return None
        if codes is not None:
            found = CategoricalColumn(codes, None).map_codes(
                np.append(found, np.int32(-1)), np.int32
            )
        if len(found) >= MIN_UNSEEN_ROWS and found[0] < 0 and found.max() < 0:
            return None
        if self.feature.kind == "ordered":
            return np.where(found < 0, np.nan, found.astype(np.float32))
        return found

    def is_plain_unseen(self, value: Category) -> bool:
        """Return whether a value that is not in `codes` is text with no equivalent category."""
        return type(value) is str and self._has_only_plain_text and not value.endswith(".0")

    def _encode_text_categories(self, column: CategoricalColumn) -> np.ndarray | None:
        if len(column.categories) < MIN_HASHED_CATEGORIES:
            return None
        text = get_text(column.categories)
        return None if text is None else self.encode_text(text, codes=column.codes)

    @cached_property
    def _hash_table(self) -> CodeHashTable:
        return CodeHashTable(self.feature.levels)

    @cached_property
    def _has_only_text(self) -> bool:
        return set(map(type, self.feature.levels)) == {str}

    @cached_property
    def _has_only_plain_text(self) -> bool:
        return _is_plain_text(self.feature.levels)

    @cached_property
    def _has_text(self) -> bool:
        return str in map(type, self.feature.levels)

    @cached_property
    def _categories_by_value(self) -> dict[Category | None, Category]:
        known = self.feature.levels
        categories: dict[Category | None, Category] = dict(_index_parsed_text(known))
        categories.update((each, each) for each in known if not isinstance(each, str))
        return categories

    @cached_property
    def _categories_by_float32(self) -> dict[Category | None, Category | None]:
        """The value is None where several categories round to the same float32."""
        categories: dict[Category | None, Category | None] = {}
        for value, category in self._categories_by_value.items():
            if (rounded := _round_to_float32(value)) is not None:
                categories[rounded] = None if rounded in categories else category
        return categories

    def _find_unseen(self, values: list[Category | None]) -> list[Category]:
        codes = self.codes
        return [value for value in values if value is not None and value not in codes]

    def _may_have_equivalents(self, unseen: list[Category]) -> bool:
        """A fast check that lets ordinary text, such as identifiers, skip `_match_value`."""
        return not (self._has_only_plain_text and _is_plain_text(unseen))

    def _match_value(self, value: Category) -> Category | None:
        """Return the category that is equivalent to an unseen value, or else the value."""
        if isinstance(value, str):
            # An integer column becomes float, and prints "10.0", once it has a missing value.
            # Other text with equal values may be distinct codes: "007" and "7", "1.10" and "1.1".
            integer = value.removesuffix(".0")
            alternative = integer if integer != value else f"{value}.0"
            if alternative in self.codes and integer.removeprefix("-").isdecimal():
                return alternative
            if self._has_only_text:
                return value
            if not self._has_text and is_missing_marker(normalize_value(value)):
                return None
            if (parsed := parse_value(value)) is None:
                return value
            value = parsed
        categories = self._categories_by_value
        if value in categories:
            return categories[value]
        if (rounded := _round_to_float32(value)) is not None:
            match = self._categories_by_float32.get(rounded)
            if match is not None and (rounded == value or rounded in categories):
                return match
        return value

    def _check_type(self, unseen: Category) -> None:
        """Raise if no value of the type of `unseen` could match any category."""
        if isinstance(unseen, str):
            if not self._has_text:
                raise ValueError(f"it holds text, {unseen!r}, but held none at fit.")
        elif not self._categories_by_value:
            raise ValueError(
                f"it holds a value that is not text, {unseen!r}, but held only text at fit."
            )
