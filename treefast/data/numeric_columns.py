"""Encodes numeric and time columns so that distinct values stay distinct as float64."""

import numpy as np

from treefast.data.columns import NumericColumn
from treefast.data.datetimes import split_seconds
from treefast.data.feature_matrix import to_engine_array

EXACT_INTEGER_LIMIT = 2**53


def may_round(values: np.ndarray) -> bool:
    """Return whether an array holds integers beyond 2**53, which float64 may round."""
    if values.dtype.kind not in "iuO" or values.itemsize < 8:
        return False
    return bool(values.max() > EXACT_INTEGER_LIMIT or values.min() < -EXACT_INTEGER_LIMIT)


def reaches_integer_limit(floats: np.ndarray) -> bool:
    """Return whether a cast to these floats may have rounded an integer."""
    return bool((abs(floats) >= np.float64(EXACT_INTEGER_LIMIT)).any())


def choose_origin(column: NumericColumn) -> int:
    """Return the integer offset, in seconds for datetimes, to subtract from a training column."""
    if column.kind == "datetime":
        earliest = column.values[~column.find_missing()].min(keepdims=True)
        return int(split_seconds(earliest)[0][0])
    if not may_round(column.values):
        return 0
    values = column.values if column.mask is None else column.values[~column.mask]
    if not may_round(values):
        return 0
    finite = values[abs(values) != np.inf] if values.dtype == object else values
    minimum = int(finite.min())
    if values.dtype != object and int(values.max()) - minimum <= EXACT_INTEGER_LIMIT:
        return minimum

    # A distant sentinel value may lie on either side of the other values.
    ordered = np.sort(finite)
    is_first: np.ndarray = ordered[1:] != ordered[:-1]
    is_first = np.append(True, is_first)
    distinct = ordered[is_first]
    for origin in (0, minimum, int(distinct[len(distinct) // 2])):
        shifted = _subtract_origin(distinct, origin)
        if (shifted[1:] > shifted[:-1]).all():
            return origin
    raise ValueError(
        "its integers are too large and too far apart for float64 to keep them distinct. "
        "Convert it to float to accept the rounding, or list it in categorical_features."
    )


def encode_numeric_column(column: NumericColumn, origin: int) -> np.ndarray:
    """Return the values minus `origin`, with times in seconds and NaN for missing values."""
    values = column.values
    if values.dtype.kind in "Mm":
        seconds, fraction = split_seconds(values)
        encoded = _subtract_origin(seconds, origin)
        encoded += fraction
        encoded[column.find_missing()] = np.nan
        return encoded
    is_shifted = origin != 0 or values.dtype.kind == "O"
    encoded = _subtract_origin(values, origin) if is_shifted else to_engine_array(values)
    if column.mask is None:
        return encoded
    encoded = encoded.astype(np.result_type(encoded, np.float32))
    encoded[column.mask] = np.nan
    return encoded


def _subtract_origin(values: np.ndarray, origin: int) -> np.ndarray:
    """Return `values - origin` as float64, rounding integers only after the subtraction."""
    is_integer = values.dtype.kind in "biu"
    if is_integer and abs(origin) <= EXACT_INTEGER_LIMIT and not may_round(values):
        return values - np.float64(origin)
    if values.dtype.kind == "O" or abs(origin) >= 2**64:
        exact = [int(value) if value % 1 == 0 else value for value in values.tolist()]
        return np.array([float(value - origin) for value in exact])
    # Differences of 32-bit halves are exact and cannot overflow, unlike those of 64-bit values.
    origin_low = origin % 2**32
    origin_high = float(origin - origin_low)
    if not is_integer:
        return values.astype(np.float64) - origin_high - origin_low
    values_64 = values if values.itemsize == 8 else values.astype(np.int64)
    low = values_64 & (2**32 - 1)
    return ((values_64 - low) - origin_high) + (low - float(origin_low))
