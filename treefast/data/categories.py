"""Determines the categories of a feature, and encodes columns as category codes."""

import sys
from collections.abc import Mapping
from numbers import Real

import numpy as np

from treefast.data.columns import CategoricalColumn, Column
from treefast.data.scalars import Category, get_sort_key, to_category

MAX_ORDERED_CATEGORIES = 2**24  # their codes are float32


def check_category_count(column: CategoricalColumn) -> None:
    if column.is_ordered and len(column.categories) > MAX_ORDERED_CATEGORIES:
        raise ValueError(
            f"it has {len(column.categories):,} ordered categories, "
            f"but at most {MAX_ORDERED_CATEGORIES:,} are supported."
        )


def normalize_categories(column: CategoricalColumn) -> list[Category | None]:
    """Return the normalized Python value for each of the column's codes; None if it is missing."""
    categories = column.list_categories()
    if set(map(type, categories)) in ({str}, {int}):
        return categories
    return [to_category(category, column.is_zone_aware) for category in categories]


def match_intervals(
    column: CategoricalColumn, found: list[Category | None], known: Mapping[Category | None, int]
) -> list[Category | None]:
    """Return `found`, with each pandas interval formatted like the equal one in `known`.

    pandas turns (0, 10] into (0.0, 10.0] when it lists a column that has missing values.
    """
    if not (pandas := sys.modules.get("pandas")):
        return found
    matched = list(found)
    for code, value in enumerate(column.list_categories()):
        if isinstance(value, pandas.Interval) and found[code] not in known:
            bounds = value.left, value.right
            if all(isinstance(bound, Real) and float(bound).is_integer() for bound in bounds):
                texts = (
                    str(pandas.Interval(*map(convert, bounds), value.closed))
                    for convert in (int, float)
                )
                matched[code] = next((text for text in texts if text in known), found[code])
    return matched


def collect_categories(found: list[Category | None], keep_order: bool) -> tuple[Category, ...]:
    """Return the distinct categories in code order."""
    distinct = [category for category in dict.fromkeys(found) if category is not None]
    if not keep_order:
        has_one_type = set(map(type, distinct)) in ({str}, {int})
        distinct.sort(key=None if has_one_type else get_sort_key)
    return tuple(distinct)


def index_categories(categories: tuple[Category, ...]) -> dict[Category | None, int]:
    return dict(zip(categories, range(len(categories)), strict=True))


def get_code_dtype(n_categories: int) -> type:
    return np.int8 if n_categories <= 2**7 else np.int16 if n_categories <= 2**15 else np.int32


def encode_categories(
    column: CategoricalColumn,
    found: list[Category | None],
    code_of_category: Mapping[Category | None, int],
    is_ordered: bool,
) -> np.ndarray:
    """Return the encoded column. `found` is the result of `normalize_categories` for it."""
    n_categories = len(code_of_category)
    missing = np.nan if is_ordered else -1
    new_codes = [code_of_category.get(category, missing) for category in found]
    if is_ordered:
        return column.map_codes([*new_codes, missing], np.float32)

    dtype = get_code_dtype(n_categories)
    codes = column.codes
    is_unchanged = codes.dtype == dtype and new_codes == list(range(len(new_codes)))
    if is_unchanged and codes.min() >= -1 and codes.max() < len(new_codes):
        return codes
    return column.map_codes([*new_codes, missing], dtype)


def compute_value_ranks(column: Column) -> np.ndarray:
    """Return each row's rank among the column's distinct values, or -1 if it is missing."""
    categorical = column.factorize()
    found = normalize_categories(categorical)
    return encode_categories(
        categorical, found, index_categories(collect_categories(found, False)), False
    )
