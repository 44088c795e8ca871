"""A fast path that encodes a single row of common Python and NumPy scalars."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from treefast.data.category_index import CategoryIndex
from treefast.data.numeric_columns import EXACT_INTEGER_LIMIT

FLOATS = frozenset([float, np.float64, np.float32])
INTEGERS = frozenset([int, bool, np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8])


def encode_row(
    values: Sequence[Any], category_indexes: Sequence[CategoryIndex | None]
) -> np.ndarray | None:
    """Return the row as a 1 x n_features matrix, or None if a value needs the general path.

    `category_indexes` has None for each numeric feature.
    """
    row = []
    for value, index in zip(values, category_indexes, strict=True):
        kind = type(value)
        if value is None or (kind in FLOATS and value != value):
            row.append(math.nan)
        elif index is not None:
            if not (kind is str or kind is int or kind is bool):
                return None
            if value not in index.codes and not index.is_plain_unseen(value):
                return None
            row.append(index.codes.get(value, math.nan))
        elif kind in FLOATS or (kind in INTEGERS and abs(int(value)) <= EXACT_INTEGER_LIMIT):
            row.append(value)
        else:
            return None
    return np.array([row], np.float64)
