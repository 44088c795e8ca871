"""A memory-efficient representation of a fitted tree, for large ensembles.

Each node field is stored as its own array, in the smallest lossless dtype. The stored attribute
`tests` holds the split fields, and `pools` the branch, surrogate and term arrays.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from treefast._engine.model.sparse_values import SparseValues
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._tree import (
    BRANCH_TYPE,
    LEAF_FIELDS,
    SURROGATE_TYPE,
    TERM_TYPE,
    Tree,
)
from treefast.tree._compact_nodes import (
    NodeColumns,
    TreeCompressor,
    downcast_fields,
    downcast_losslessly,
)

type FieldArrays = dict[str, np.ndarray]

# These offsets are not stored: they are cumulative sums of the lengths.
OFFSET_FIELDS = ("first_branch", "first_surrogate", "first_term")
SPLIT_FIELDS = [name for name in LEAF_FIELDS if name not in OFFSET_FIELDS]
STATISTICS = ["impurity", "weight", "n_rows"]
SPLIT_ARRAY_TYPES = {"branches": BRANCH_TYPE, "surrogates": SURROGATE_TYPE, "terms": TERM_TYPE}
SPLIT_ARRAY_FIELDS = {
    name: [field for field in dtype.names or () if field not in OFFSET_FIELDS]
    for name, dtype in SPLIT_ARRAY_TYPES.items()
}
EMPTY_SPLIT_ARRAYS = {name: np.empty(0, dtype) for name, dtype in SPLIT_ARRAY_TYPES.items()}


@dataclass(eq=False)
class Outline:
    """A tree's structure and splits, as one downcast array per field.

    Each array in `tests` has one value per inner node, or one for all. `pools` omits empty arrays.
    """

    n_nodes: int
    n_features: int
    missing: str
    inner_bits: np.ndarray
    tests: FieldArrays
    pools: dict[str, FieldArrays]

    @classmethod
    def from_tree(cls, tree: Tree, compressor: TreeCompressor) -> Self:
        """The tree's split arrays must be in node order, as `assemble_tree` leaves them."""
        tests = compressor.take_splits(SPLIT_FIELDS)
        pools = {
            name: downcast_fields(records, fields)
            for name, fields in SPLIT_ARRAY_FIELDS.items()
            if len(records := getattr(tree, name))
        }
        bits = compressor.inner_bits
        return cls(tree.node_count, tree.n_features, tree.missing, bits, tests, pools)

    @property
    def is_inner(self) -> np.ndarray:
        return np.unpackbits(self.inner_bits, count=self.n_nodes).view(bool)

    def to_tree(self, nodes: np.ndarray, value: np.ndarray) -> Tree:
        """Return a validated tree, given the result of `NodeColumns.join` for these splits."""
        branches, surrogates, terms = map(self.join_split_array, SPLIT_ARRAY_TYPES)
        if len(surrogates):
            counts = surrogates["n_branches"]
            starts = nodes["n_branches"].sum() + counts.cumsum() - counts
            surrogates["first_branch"] = starts * (counts > 0)
        return Tree(nodes, value, branches, surrogates, terms, self.n_features, self.missing)

    def join_split_array(self, name: str) -> np.ndarray:
        if not (columns := self.pools.get(name)):
            return EMPTY_SPLIT_ARRAYS[name]
        records = np.empty(max(map(len, columns.values())), SPLIT_ARRAY_TYPES[name])
        for field, column in columns.items():
            records[field] = column
        return records


class CompactTree:
    """The splits of a tree's inner nodes and the statistics of its leaves.

    An inner node's weight, impurity and value follow from those, up to rounding. So the tree
    must have been grown under ``missing="learn"``, where a split's gain is its impurity decrease.
    Leaf k has the value `values[value_rows[k]]`, or `values[k]` if `value_rows` is None.

    Parameters
    ----------
    tree : Tree
    values_are_means : bool
        False keeps every node's value, as medians and clipped values require.
    """

    def __init__(self, tree: Tree, values_are_means: bool) -> None:
        compressor = TreeCompressor(tree)
        self.outline = Outline.from_tree(tree, compressor)
        self.leaves = compressor.take_leaves(STATISTICS)
        self.inner_values = None if values_are_means else tree.value[self.outline.is_inner]
        self.values, rows = compressor.take_values()
        self.value_rows = downcast_losslessly(rows) if len(self.values) < len(rows) else None
        self.predictor = TreePredictor(tree, self.values, rows)

    @classmethod
    def from_arrays(
        cls,
        outline: Outline,
        leaves: FieldArrays,
        values: np.ndarray | SparseValues,
        value_rows: np.ndarray | None,
        inner_values: np.ndarray | None,
    ) -> Self:
        """The caller must `check` the result."""
        compact = object.__new__(cls)
        compact.outline, compact.leaves, compact.inner_values = outline, leaves, inner_values
        compact.values, compact.value_rows = values, value_rows
        return compact

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        vars(self).pop("importances", None)  # Formats 1 and 2 stored them.
        self.check()

    @cached_property
    def predictor(self) -> TreePredictor:
        rows = np.arange(len(self.values)) if self.value_rows is None else self.value_rows
        return TreePredictor(self.build_structure(), self.values, rows.astype(np.int32))

    def compute_feature_importances(self) -> np.ndarray:
        outline = self.outline
        if "terms" in outline.pools:
            return self.build_structure().compute_feature_importances()
        n_inner = np.count_nonzero(outline.is_inner)
        features, gains = (
            np.broadcast_to(outline.tests[name], n_inner) for name in ("feature", "gain")
        )
        totals = np.bincount(features, gains, outline.n_features)
        return totals / (totals.sum() or 1.0)

    def build_structure(self) -> Tree:
        """Return a validated tree with the splits and row counts, but no values."""
        outline = self.outline
        nodes = NodeColumns(outline.is_inner, outline.tests, self.leaves).join()
        return outline.to_tree(nodes, np.empty((len(nodes), 1, 1)))

    def check(self) -> np.ndarray:
        """Validate indices and sizes. Return each feature's maximum category code used, or -1."""
        outline, rows, n_values = self.outline, self.value_rows, len(self.values)
        nodes = NodeColumns(outline.is_inner, outline.tests, self.leaves)
        inner_shape = outline.n_nodes - nodes.n_leaves, *self.values.shape[1:]
        if rows is None:
            has_values = n_values == nodes.n_leaves
        else:
            has_values = len(rows) == nodes.n_leaves >= n_values > rows.max()
        if not (
            outline.missing == "learn"
            and "surrogates" not in outline.pools
            and all(self.values.shape)
            and has_values
            and (rows is None or rows.dtype.kind == "u")
            and (self.inner_values is None or self.inner_values.shape == inner_shape)
        ):
            raise ValueError(
                f"The tree is corrupt: its values do not match its nodes: values.shape="
                f"{self.values.shape}, n_leaves={nodes.n_leaves}, missing={outline.missing!r}."
            )
        if isinstance(self.values, SparseValues):
            self.values.check()
        pools = outline.join_split_array("branches"), outline.join_split_array("terms")
        return nodes.check(*pools, outline.n_features)

    def expand(self) -> Tree:
        is_inner = self.outline.is_inner
        nodes = NodeColumns(is_inner, self.outline.tests, self.leaves).join()
        value = np.zeros((len(nodes), *self.values.shape[1:]))
        values = np.asarray(self.values)
        value[~is_inner] = values if self.value_rows is None else values[self.value_rows]
        # `Tree` validates the structure, and shares the arrays that are filled in below.
        tree = self.outline.to_tree(nodes, value)
        nodes["weight"] = tree.sum_subtrees(nodes["weight"])
        fractions = nodes["weight"] / nodes["weight"][0]
        losses = tree.sum_subtrees(fractions * nodes["impurity"] + nodes["gain"])
        # Unlike fractions, weights scaled by a power of two give exact sums of integers.
        weights = np.ldexp(nodes["weight"], -np.frexp(nodes["weight"][0])[1])[:, None, None]
        sums = tree.sum_subtrees(value * weights)
        fractions = fractions[is_inner].clip(1e-300)
        nodes["impurity"][is_inner] = losses[is_inner] / fractions
        values_are_means = self.inner_values is None
        value[is_inner] = (
            sums[is_inner] / weights[is_inner].clip(1e-300)
            if values_are_means
            else self.inner_values
        )
        return tree
