"""Reads the `offset` argument, which is added to each row's raw predictions."""

from numbers import Real
from typing import Any

import numpy as np

from treefast.data.targets import MAX_TARGET
from treefast.data.weights import read_offset_columns

MAX_LOG_OFFSET = 350.0  # Its exponential times the largest target still fits in a float.


def read_offset(
    offset: Any,
    shape: tuple[int, int],
    link: str,
    name: str = "offset",
    row_indexes: np.ndarray | None = None,
) -> np.ndarray:
    """Return the offset of raw predictions of this `shape`, or only that of their `row_indexes`.

    A number applies to every row. One column applies to every output, except under "softmax",
    where it would cancel.
    """
    values = read_offset_columns(offset, shape[0], name)
    column_counts = (
        {shape[1]} if link == "softmax" and not isinstance(offset, Real) else {1, shape[1]}
    )
    if len(values) != shape[0] or values.shape[1] not in column_counts:
        actual, expected = (each[:1] if each[1] == 1 else each for each in (values.shape, shape))
        raise ValueError(f"{name} must have shape {expected}, got {actual}.")
    values = values if row_indexes is None else values[row_indexes]
    limit = MAX_LOG_OFFSET if link == "log" else MAX_TARGET
    if not (is_valid := np.abs(values) <= limit).all():
        row, column = np.argwhere(~is_valid)[0]
        hint = " Under the log link, pass the logarithm of the exposure." if link == "log" else ""
        raise ValueError(
            f"{name} must be finite and within +-{limit:g}, got {values[row, column]} in row "
            f"{row if row_indexes is None else row_indexes[row]}.{hint}"
        )
    return values if values.shape[1] == shape[1] else values.repeat(shape[1], axis=1)
