"""Exact arithmetic on datetimes and durations."""

from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np

NANOSECONDS_PER_SECOND = 10**9
SECONDS_PER_DAY = 86_400
EPOCH = datetime(1970, 1, 1)
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}


def split_seconds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split datetime64 or timedelta64 values into integer seconds and a fraction in [0, 1).

    Each fraction is one correctly rounded division, so it is the same in every unit.
    """
    unit, _ = np.datetime_data(values.dtype)
    if unit not in TICKS_PER_SECOND:
        unit = "s"
    ticks_per_second = TICKS_PER_SECOND.get(unit, 1)
    ticks = values.astype(f"{values.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    seconds = ticks // ticks_per_second
    return seconds, (ticks - seconds * ticks_per_second) / ticks_per_second


def is_zone_aware(value: Any) -> bool:
    return isinstance(value, datetime) and value.utcoffset() is not None


def count_nanoseconds(value: Any) -> int:
    """Return the nanoseconds of a duration, of a datetime since 1970, or of a time of day."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        integer_part, fraction = split_seconds(np.array([value]))
        return int(integer_part[0]) * NANOSECONDS_PER_SECOND + round(
            fraction[0] * NANOSECONDS_PER_SECOND
        )
    if isinstance(value, timedelta):
        seconds = value.days * SECONDS_PER_DAY + value.seconds
        return (seconds * 10**6 + value.microseconds) * 1000 + getattr(value, "nanoseconds", 0)
    total = 0
    if isinstance(value, date):
        days = value.toordinal() - EPOCH.toordinal()
        total += days * SECONDS_PER_DAY * NANOSECONDS_PER_SECOND
    if isinstance(value, datetime | time):
        seconds = value.hour * 3600 + value.minute * 60 + value.second
        total += (seconds * 10**6 + value.microsecond) * 1000 + getattr(value, "nanosecond", 0)
        if offset := value.utcoffset():
            total -= count_nanoseconds(offset)
    return total


def pack_times(values: list[Any], dtype_kind: str) -> np.ndarray:
    """Return time objects as datetime64 ("M") or timedelta64 ("m"), in the finest unit to fit."""
    nanoseconds = [count_nanoseconds(value) for value in values]
    max_magnitude = max(map(abs, nanoseconds))
    unit = next(
        (unit for unit in ("ns", "us") if max_magnitude * TICKS_PER_SECOND[unit] < 9e27), "s"
    )
    tick = NANOSECONDS_PER_SECOND // TICKS_PER_SECOND.get(unit, 1)
    return np.array([count // tick for count in nanoseconds]).view(f"{dtype_kind}8[{unit}]")
