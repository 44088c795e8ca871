"""Stores all of a file's trees as one columnar table, in which each tree has consecutive slices.

The column names are part of the format, and do not change with the in-memory representation.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from treefast._engine.model.sparse_values import SparseValues
from treefast._tree import Tree, assemble_tree
from treefast.persistence.allocation_limit import AllocationLimit, require
from treefast.persistence.columns import decode_column, encode_column
from treefast.tree._compact_nodes import NodeColumns, TreeCompressor
from treefast.tree.compact import CompactTree, FieldArrays, Outline

SPLIT_COLUMNS = [
    *("feature", "threshold", "gain", "first_child", "n_children", "missing_child"),
    *("saw_missing", "has_rest", "n_branches", "n_surrogates", "n_terms"),
]
STATISTICS = ["impurity", "weight", "n_rows"]
SPLIT_ARRAYS = {
    "branches": ["level", "child"],
    "surrogates": ["feature", "threshold", "agreement", "adjusted", "n_branches", "is_reversed"],
    "terms": ["feature", "weight", "centre"],
}
COLUMNS = [
    *("is_inner", *SPLIT_COLUMNS, *STATISTICS, "value", "value_row", "inner_value"),
    *("value_count", "value_column"),
    *(f"{array_name}.{field}" for array_name, fields in SPLIT_ARRAYS.items() for field in fields),
]
FLOATS = {"threshold", "gain", "impurity", "weight", "value", "inner_value"}
FLOATS |= {"agreement", "adjusted", "centre"}
MAX_FLOAT = float(np.finfo(np.float64).max)
RANGES = {
    **dict.fromkeys(["is_inner", "saw_missing", "has_rest"], (0, 1)),
    **dict.fromkeys(["value", "inner_value"], (-MAX_FLOAT, MAX_FLOAT)),
    **dict.fromkeys(["terms.weight", "terms.centre"], (-MAX_FLOAT, MAX_FLOAT)),
    "weight": (0, np.inf),
    "n_rows": (0, 2**62),
}
BYTES_PER_TREE = 2048
ZERO = np.zeros(1, np.uint8)


class TreeWriter:
    def __init__(self) -> None:
        self.slices: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, tree: Tree | CompactTree) -> dict[str, Any]:
        """Append a tree's columns, and return the fields of its record."""
        value: np.ndarray | SparseValues
        if isinstance(tree, CompactTree):
            outline, value = tree.outline, tree.values
            n_leaves = int(np.count_nonzero(~outline.is_inner))
            columns = {name: np.broadcast_to(tree.leaves[name], n_leaves) for name in STATISTICS}
            optional = {"value_row": tree.value_rows, "inner_value": tree.inner_values}
            columns |= {name: part for name, part in optional.items() if part is not None}
        else:
            value, arrays = tree.value, (tree.branches, tree.surrogates, tree.terms)
            normalized = assemble_tree(
                tree.nodes.copy(), value, *arrays, tree.n_features, tree.missing
            )
            outline = Outline.from_tree(normalized, TreeCompressor(normalized))
            columns = {name: tree.nodes[name] for name in STATISTICS}
        n_inner = int(np.count_nonzero(outline.is_inner))
        columns["is_inner"] = outline.is_inner
        if isinstance(value, SparseValues):
            columns |= {"value": value.nonzeros, "value_column": value.columns}
            columns["value_count"] = np.diff(value.starts)
        else:
            columns["value"] = value
        columns |= {name: np.broadcast_to(outline.tests[name], n_inner) for name in SPLIT_COLUMNS}
        for array_name, fields in outline.pools.items():
            columns |= {
                f"{array_name}.{field}": fields[field] for field in SPLIT_ARRAYS[array_name]
            }
        for name in COLUMNS:
            self.slices[name].append(columns.get(name, np.empty(0, np.uint8)).reshape(-1))
        return {
            "n_features": outline.n_features,
            "missing": outline.missing,
            "value_shape": list(value.shape[1:]),
            "is_packed": isinstance(tree, CompactTree),
        }

    def finish(self) -> dict[str, Any]:
        """Return the fields of the table's record, omitting the columns that no tree uses."""
        return {
            name: {
                "lengths": list(map(len, slices)),
                "coding": encode_column(np.concatenate(slices, dtype=_get_widest_dtype(name))),
            }
            for name, slices in self.slices.items()
            if any(map(len, slices))
        }


class TreeReader:
    """Reads trees from the fields of the table's record."""

    def __init__(self, table: dict[str, Any], limit: AllocationLimit) -> None:
        require(table.keys() <= set(COLUMNS), "the trees record has an unknown column")
        self.limit, self.n_read = limit, 0
        self.columns = {name: self._decode(name, **entry) for name, entry in table.items()}
        self.arrays = [
            array_name
            for array_name, fields in SPLIT_ARRAYS.items()
            if f"{array_name}.{fields[0]}" in table
        ]
        self.empty = dict.fromkeys(COLUMNS, np.empty(0, np.uint8))

    def _decode(
        self, name: str, lengths: list[int], coding: FieldArrays
    ) -> tuple[np.ndarray, list]:
        require(set(map(type, lengths)) == {int} and min(lengths) >= 0, "lengths must be ints >= 0")
        self.limit.reserve_bytes(16 * sum(lengths))
        column = decode_column(coding, sum(lengths))
        is_integer = np.can_cast(column.dtype, np.int64 if name == "n_rows" else np.uint32)
        require(is_integer or _get_widest_dtype(name) is np.float64, f"{name} must be integers")
        if name in RANGES:
            minimum, maximum = RANGES[name]
            stored = column if column.strides[0] else column[:1]  # A constant is stored once.
            is_within = minimum <= stored.min().item() and stored.max().item() <= maximum
            require(is_within, f"a tree's {name} must be in [{minimum}, {maximum}]")
        return column, [0, *np.cumsum(lengths).tolist()]

    def read(
        self, n_features: int, missing: str, value_shape: list[int], is_packed: bool
    ) -> Tree | CompactTree:
        """Return the next tree. A compact tree is validated later, with its estimator."""
        index, self.n_read = self.n_read, self.n_read + 1
        columns = self.empty | {
            name: column[starts[index] : starts[index + 1]]
            for name, (column, starts) in self.columns.items()
        }
        n_nodes, (n_outputs, width) = len(columns["is_inner"]), value_shape
        are_ints = type(n_features) is type(n_outputs) is type(width) is int
        require(are_ints, "n_features and value_shape must be ints")
        if min(sizes := (n_nodes, n_features, n_outputs, width)) <= 0:
            raise ValueError(f"n_nodes, n_features and value_shape must be positive, got {sizes}")
        is_sparse = is_packed and len(columns["value_count"]) > 0
        node_size = 128 + (0 if is_sparse else 8 * n_outputs * width)
        self.limit.reserve_bytes(BYTES_PER_TREE + n_features + n_nodes * node_size)
        arrays = {
            array_name: {
                field: columns[f"{array_name}.{field}"] for field in SPLIT_ARRAYS[array_name]
            }
            for array_name in self.arrays
            if len(columns[f"{array_name}.{SPLIT_ARRAYS[array_name][0]}"])
        }
        splits = {name: columns[name] for name in SPLIT_COLUMNS}
        bits = np.packbits(columns["is_inner"])
        outline = Outline(n_nodes, n_features, missing, bits, splits, arrays)
        statistics = {name: columns[name] for name in STATISTICS}
        if is_packed:
            require(statistics["n_rows"].max() < 2**31, "a packed tree's n_rows must be an int32")
            value = (
                _read_sparse_values(columns, n_outputs, width)
                if is_sparse
                else _reshape_values(columns["value"], n_outputs, width)
            )
            rows = columns["value_row"] if len(columns["value_row"]) else None
            inner_value = columns["inner_value"]
            inner = _reshape_values(inner_value, n_outputs, width) if len(inner_value) else None
            return CompactTree.from_arrays(outline, statistics, value, rows, inner)
        nodes = NodeColumns(outline.is_inner, splits, dict.fromkeys(STATISTICS, ZERO)).join()
        for name, column in statistics.items():
            nodes[name] = column
        return outline.to_tree(nodes, _reshape_values(columns["value"], n_outputs, width))


def _reshape_values(column: np.ndarray, n_outputs: int, width: int) -> np.ndarray:
    return np.ascontiguousarray(column, np.float64).reshape(-1, n_outputs, width)


def _read_sparse_values(columns: FieldArrays, n_outputs: int, width: int) -> SparseValues:
    counts = columns["value_count"]
    return SparseValues(
        (len(counts), n_outputs, width),
        np.cumulative_sum(counts, dtype=np.intp, include_initial=True),
        columns["value_column"].astype(np.int32),
        columns["value"].astype(np.float64),
    )


def _get_widest_dtype(column: str) -> type:
    return np.float64 if column.rpartition(".")[2] in FLOATS else np.int64
