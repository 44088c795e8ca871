"""The two column types that the input of every library is converted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from treefast.data._factorize import factorize_fixed_width, find_rows, recode

Kind = Literal["number", "boolean", "datetime", "duration", "category", "ordered"]

MAX_DIRECT_CODES = 128  # fits every integer type
KIND_OF_DTYPE: dict[str, Kind] = {"b": "boolean", "M": "datetime", "m": "duration"}
CONTENT_OF_KIND: dict[Kind, str] = {
    "number": "numbers",
    "boolean": "booleans",
    "datetime": "dates or timestamps",
    "duration": "durations",
}


@dataclass(slots=True)
class NumericColumn:
    """Numbers, booleans, datetimes or durations, one for each row.

    `values` has dtype object only for Python numbers that no dtype holds exactly. A value is
    missing if it is NaN or NaT, or True in `mask`. Time-zone-aware datetimes are in UTC.
    """

    values: np.ndarray
    mask: np.ndarray | None = None
    is_zone_aware: bool = False

    @property
    def kind(self) -> Kind:
        return KIND_OF_DTYPE.get(self.values.dtype.kind, "number")

    def find_missing(self) -> np.ndarray:
        missing = self.values != self.values
        return missing if self.mask is None else missing | self.mask

    def is_all_missing(self) -> bool:
        first = self.values[0]
        if self.mask is None and first == first:
            return False
        return bool(self.find_missing().all())

    def factorize(self) -> CategoricalColumn:
        """Return the column as codes. Categories may still include NaN, or both 0.0 and -0.0."""
        if self.values.dtype == object:
            codes, categories = np.arange(len(self.values)), self.values
        else:
            codes, categories = factorize_array(self.values)
        categorical = CategoricalColumn(codes, categories, is_zone_aware=self.is_zone_aware)
        return categorical if self.mask is None else categorical.apply_mask(self.mask)


@dataclass(slots=True)
class CategoricalColumn:
    """`codes` index `categories`, with -1 for missing. Categories may repeat or be missing markers.

    `categories` is a NumPy array, a pandas index or an Arrow array: all have `take` and `tolist`.
    With `is_declared`, they come from a category dtype, have an order, and need not all occur.
    A polars `Categorical` is a category dtype that declares none, and an `Enum` is always ordered.
    """

    codes: np.ndarray
    categories: Any
    is_declared: bool = False
    is_ordered: bool = False
    is_zone_aware: bool = False
    has_category_dtype: bool = False
    is_enum: bool = False

    def factorize(self) -> CategoricalColumn:
        return self

    def list_categories(self) -> list[Any]:
        if isinstance(self.categories, np.ndarray) and self.categories.dtype.kind in "Mm":
            return list(self.categories)  # tolist would turn nanoseconds into bare integers
        return self.categories.tolist()

    def map_codes(self, table: Sequence[float] | np.ndarray, dtype: type) -> np.ndarray:
        """Return `table[codes]`. `table` has one entry per category, then one for missing."""
        encoded: np.ndarray = np.empty(len(self.codes), dtype)
        recode(self.codes, np.asarray(table, dtype), encoded)
        return encoded

    def apply_mask(self, mask: np.ndarray) -> CategoricalColumn:
        """Return the column with masked rows missing, and without the categories only they use."""
        codes = np.where(mask, -1, self.codes)
        return CategoricalColumn(
            codes, self.categories, is_zone_aware=self.is_zone_aware
        ).drop_unused()

    def drop_unused(self) -> CategoricalColumn:
        used = (find_rows(self.codes, len(self.categories)) >= 0).nonzero()[0]
        if len(used) == len(self.categories):
            return self
        table = np.full(len(self.categories) + 1, -1, np.int32)
        table[used] = np.arange(len(used))
        codes = self.map_codes(table, np.int32)
        return CategoricalColumn(
            codes, self.categories.take(used), is_zone_aware=self.is_zone_aware
        )


type Column = NumericColumn | CategoricalColumn


def factorize_array(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return codes and distinct values. Small non-negative integers skip hashing."""
    if values.dtype.kind in "biu" and values.dtype.isnative and values.flags.aligned:
        # Read as unsigned, a negative value is large too.
        n_categories = int(values.view(f"u{values.itemsize}").max()) + 1
        if n_categories <= MAX_DIRECT_CODES:
            codes = values.view(f"i{values.itemsize}")
            categorical = CategoricalColumn(
                codes, np.arange(n_categories).astype(values.dtype)
            ).drop_unused()
            return categorical.codes, categorical.categories
    return factorize_fixed_width(values)


def to_object_array(items: Sequence[Any]) -> np.ndarray:
    """Return a 1-D array of the items, even if they are sequences themselves."""
    return np.fromiter(items, object, len(items))


def add_error_context(error: TypeError | ValueError, subject: str) -> Exception:
    """Return a TypeError or ValueError, like `error`, whose message starts with `subject`."""
    family = TypeError if isinstance(error, TypeError) else ValueError
    return family(f"{subject}: {error}")
