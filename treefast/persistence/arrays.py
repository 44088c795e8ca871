"""Stores an array as a record that refers to the file's data section or lists its items."""

import math
import re
from typing import Any

import numpy as np

from treefast.persistence.allocation_limit import AllocationLimit, is_count, require
from treefast.persistence.value_codecs import require_labels

ALIGNMENT = 8
RAW_TYPE = re.compile(r"\|b1|\|[iu]1|[<>]([iuf][248]|[Mm]8(\[([1-9]\d{0,5})?[a-zA-Z]{1,2}\])?)")
LISTED_TYPE = re.compile(r"\|O|T|(\|S|[<>]U)[1-9]\d{0,8}")


def write_array(array: np.ndarray, data: bytearray) -> dict[str, Any]:
    """Return the fields of an array's record. Numbers and times are appended to `data`."""
    dtype = "T" if array.dtype.kind == "T" else array.dtype.str
    fields: dict[str, Any] = {"dtype": dtype, "shape": list(array.shape)}
    if LISTED_TYPE.fullmatch(dtype):
        return fields | {"items": array.ravel().tolist()}
    require(RAW_TYPE.fullmatch(dtype), f"it contains an array of unsupported dtype {array.dtype}")
    data += bytes(-len(data) % ALIGNMENT)
    fields["offset"] = len(data)
    data += array.tobytes()
    return fields


def read_array(fields: dict[str, Any], data: np.ndarray, limit: AllocationLimit) -> np.ndarray:
    """Arrays of numbers and times are views of `data`."""
    name, shape, is_listed = fields["dtype"], fields["shape"], "items" in fields
    if not (LISTED_TYPE if is_listed else RAW_TYPE).fullmatch(name):
        raise ValueError(f"an array has the unsupported dtype {name!r}")
    require(len(shape) <= 32 and all(map(is_count, shape)), "shape must be at most 32 ints >= 0")
    dtype, size = np.dtype(name), math.prod(shape)
    limit.reserve_bytes(math.prod(filter(None, shape)) * dtype.itemsize)
    if is_listed:
        items = fields["items"]
        require(
            type(items) is list and len(items) == size, f"items must be a list of length {size}"
        )
        require_labels(items)
        return np.fromiter(items, object, size).astype(dtype).reshape(shape)
    offset = fields["offset"]
    require(is_count(offset) and offset % ALIGNMENT == 0, "offset must be an aligned int >= 0")
    raw_bytes = data[offset : offset + size * dtype.itemsize]
    return (raw_bytes != 0 if dtype.kind == "b" else raw_bytes.view(dtype)).reshape(shape)
