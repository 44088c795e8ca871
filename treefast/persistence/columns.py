"""Lossless encodings of numeric columns that are compact and fast to decode."""

from typing import Any

import numpy as np

from treefast.persistence.allocation_limit import require, require_equal
from treefast.tree._compact_nodes import downcast_losslessly

MAX_TABLE_SIZE = 2**16


def encode_column(values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays of the smallest encoding. Their keys identify the encoding."""
    values = downcast_losslessly(values)
    bits = values.view(f"u{values.itemsize}")  # These also distinguish NaNs, and -0.0 from 0.0.
    if len(values) and (bits == bits[0]).all():
        return {"constant": values[:1]}
    if len(values) and values.dtype == np.uint8 and values.max() == 1:
        return {"bits": np.packbits(values)}
    codings = [{"values": values}]
    if len(values) and values.dtype.kind == "f":
        distinct, counts = np.unique(bits, return_counts=True)
        table = distinct.view(values.dtype)
        most_frequent = np.argmax(counts, keepdims=True)
        if 2 * counts[most_frequent] > len(values):
            is_other = bits != distinct[most_frequent]
            others = values[is_other]
            codings.append(
                {"usual": table[most_frequent], "bits": np.packbits(is_other), "others": others}
            )
        if len(table) <= MAX_TABLE_SIZE:
            codings.append(
                {"table": table, "entries": downcast_losslessly(distinct.searchsorted(bits))}
            )
    return min(codings, key=lambda arrays: sum(array.nbytes for array in arrays.values()))


def decode_column(coding: dict[str, Any], length: int) -> np.ndarray:
    require(all(array.ndim == 1 for array in coding.values()), "a coding's arrays must be 1-D")
    match coding:
        case {"constant": constant}:
            column = np.broadcast_to(constant, length)
        case {"usual": most_frequent, "bits": bits, "others": others}:
            column = np.full(length, most_frequent.item(), others.dtype)
            column[np.flatnonzero(_unpack(bits, length).view(bool))] = others
        case {"bits": bits}:
            column = _unpack(bits, length)
        case {"table": table, "entries": entries}:
            column = table.take(entries)
        case _:
            column = coding["values"]
    require_equal("the length of a column", len(column), length)
    require(column.dtype.kind in "iuf", f"a column must be numeric, got kind {column.dtype.kind!r}")
    return column


def _unpack(bits: np.ndarray, length: int) -> np.ndarray:
    require_equal("len(bits)", len(bits), (length + 7) // 8)
    return np.unpackbits(bits, count=length)
