"""The metadata that a fitted model keeps for one input column."""

import math
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

import numpy as np

from treefast.data.columns import Kind
from treefast.data.scalars import Category

MAX_FORMATTED_SECONDS = timedelta.max.days * 86_400


@dataclass(frozen=True, slots=True)
class Feature:
    """The name, type and categories of one column at fit.

    Attributes
    ----------
    name : str
        The column's name, or `feature_0`, `feature_1`... if the input had no names.
    kind : {"number", "boolean", "datetime", "duration", "category", "ordered"}
    levels : tuple
        The categories in code order, as str, bytes, bool, int, float, datetime or timedelta.
    origin : int
        The offset subtracted from each value: seconds since 1970 for datetimes, a value of the
        column for integers beyond 2**53, and otherwise 0.
    is_zone_aware : bool
        Whether datetimes had a time zone. If so, they are stored and formatted in UTC.
    is_blank : bool
        Whether the column had no categories and only missing values, so that its type is unknown.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[Category, ...] = ()
    origin: int = 0
    is_zone_aware: bool = False
    is_blank: bool = False

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("category", "ordered")

    def format_threshold(self, threshold: float, decimals: int) -> str:
        """Format a threshold on the encoded values in the column's original units.

        Times are rounded to `decimals` places of a second, without trailing zeros.

        >>> Feature("id", origin=2**60).format_threshold(0.5, 2)
        '1152921504606846976.50'
        >>> Feature("at", "datetime", origin=1_700_000_000).format_threshold(0.25, 3)
        '2023-11-14T22:13:20.25'
        >>> Feature("wait", "duration").format_threshold(-90_000.0, 2)
        '-1 day, 1:00:00'
        """
        is_time = self.kind in ("datetime", "duration")
        if not math.isfinite(threshold) or not (is_time or self.origin):
            return f"{threshold:.{decimals}f}"
        ticks = round((Fraction(float(threshold)) + self.origin) * 10**decimals)
        # A datetime's fraction of a second is positive, even before 1970.
        sign = "-" if ticks < 0 and self.kind != "datetime" else ""
        integer_part, fraction_ticks = divmod(-ticks if sign else ticks, 10**decimals)
        fraction = f".{fraction_ticks:0{decimals}}" if decimals else ""
        if not is_time:
            return f"{sign}{integer_part}{fraction}"
        fraction = fraction.rstrip("0").rstrip(".")
        if abs(integer_part) > MAX_FORMATTED_SECONDS:
            return f"{sign}{integer_part}{fraction} s"
        if self.kind == "duration":
            return f"{sign}{timedelta(seconds=integer_part)}{fraction}"
        return f"{np.datetime64(integer_part, 's')}{fraction}{'Z' if self.is_zone_aware else ''}"
