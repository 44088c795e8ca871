"""Converts trees to one TreeEnsemble operator, which has binary splits and scalar leaves."""

from typing import Any

import numpy as np

from treefast._tree import Tree
from treefast.data import Schema
from treefast.exceptions import UnsupportedModelError
from treefast.export.input_encoding import EncodedConditions
from treefast.export.onnx.graph import GraphBuilder
from treefast.export.onnx.inputs import InputEncoder
from treefast.tree.conditions import Condition

BRANCH_MEMBER = 6  # The mode 0 compares with the threshold.
NODE_DTYPE = np.dtype(
    [
        ("mode", np.uint8),
        ("feature", np.int64),
        ("threshold", np.float64),
        ("missing_is_true", np.int64),
        ("children", np.int64, 2),  # the true and false branches
    ]
)


def _make_binary(
    tree: Tree, conditions: EncodedConditions
) -> tuple[np.ndarray, np.ndarray, dict[int, list[Any]]]:
    """Return the nodes of an equivalent binary tree, their leaf mask, and their category sets.

    A multiway split is bisected until single children remain. The child for unlisted categories
    comes last, where a row that fails every condition arrives.
    """
    nodes = np.zeros(tree.node_count + np.maximum(tree.n_children - 2, 0).sum(), NODE_DTYPE)
    original = nodes[: tree.node_count]
    original["feature"], original["threshold"] = tree.feature, tree.threshold
    original["missing_is_true"] = tree.missing_go_to_left
    original["children"] = tree.first_child[:, None] + np.arange(2)
    free_indices, sets = iter(range(tree.node_count, len(nodes))), {}

    def bisect(index: int, feature: int, children: list[tuple[int, Condition]]) -> int:
        halves = children[: len(children) // 2], children[len(children) // 2 :]
        ends = [h[0][0] if len(h) == 1 else bisect(next(free_indices), feature, h) for h in halves]
        passing = [condition for _, condition in halves[0]]
        nodes[index] = BRANCH_MEMBER, feature, 0, any(c.takes_missing for c in passing), ends
        unused_code = len(passing[0].feature.levels)
        sets[index] = [code for each in passing for code in each.levels or ()] or [unused_code]
        return index

    for node in np.flatnonzero(tree.nodes["n_branches"]).tolist():
        children = list(
            enumerate(conditions.get_node_conditions(tree, node), tree.first_child[node])
        )
        children.sort(key=lambda child: (child[1].excludes, child[1].takes_missing))
        bisect(node, tree.feature[node], children)
    return nodes, np.pad(tree.n_children == 0, (0, len(nodes) - tree.node_count)), sets


def _list_in_preorder(nodes: np.ndarray, is_leaf: np.ndarray) -> list[int]:
    """Return the indices of the splits, in the order that onnx.reference reads category sets."""
    children, order, stack = nodes["children"].tolist(), [], [0]
    while stack:
        if not is_leaf[index := stack.pop()]:
            order.append(index)
            stack += reversed(children[index])
    return order


class TreeEnsembleBuilder:
    def __init__(self, schema: Schema) -> None:
        self._conditions = EncodedConditions(schema)
        self._nodes: list[np.ndarray] = []
        self._ends_in_leaf: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._members: list[float] = []
        self._roots: list[int] = []
        self._targets: list[int] = []
        self._n_splits = 0

    def add(self, tree: Tree, weights: np.ndarray, target: int) -> None:
        """Add a tree whose leaves, in order, add `weights` to the column `target`."""
        if tree.missing == "fractional" or len(tree.surrogates):
            raise UnsupportedModelError(
                "ONNX trees send all missing values at a node to one child, so they cannot express "
                f"missing={tree.missing!r}. Fit with missing='learn', or use to_sql."
            )
        nodes, is_leaf, sets = _make_binary(tree, self._conditions)
        if len(nodes) == 1:
            # A single leaf becomes a split between two copies of it. Runtimes misread a root
            # whose branches lead to the same leaf.
            nodes, is_leaf, weights = np.zeros(3, NODE_DTYPE), np.arange(3) > 0, weights.repeat(2)
            nodes["children"][0] = 1, 2
        order = _list_in_preorder(nodes, is_leaf) if sets else np.flatnonzero(~is_leaf).tolist()
        indices = len(self._targets) + is_leaf.cumsum() - 1
        indices[order] = self._n_splits + np.arange(len(order))
        nodes = nodes[order]
        self._ends_in_leaf.append(is_leaf[nodes["children"]])
        nodes["children"] = indices.take(nodes["children"])
        for index in filter(sets.__contains__, order):
            self._members += [*sets[index], np.nan]
        self._roots.append(self._n_splits)
        self._n_splits += len(nodes)
        self._nodes.append(nodes)
        self._weights.append(weights)
        self._targets += [target] * len(weights)

    def apply(self, graph: GraphBuilder, inputs: InputEncoder, n_targets: int) -> str:
        """Return the sums, of shape (n_rows, n_targets)."""
        nodes, ends_in_leaf = np.concatenate(self._nodes), np.concatenate(self._ends_in_leaf)
        X, column_count, columns = inputs.read(nodes["feature"])
        if self._members:
            # onnx.reference reads the member 0 as the end of a set, so codes are shifted by 1.
            offsets = np.zeros(column_count)
            offsets[columns[nodes["mode"] == BRANCH_MEMBER]] = 1
            X = graph.apply("Add", X, offsets)
            is_shifted = offsets[columns] == 1
            nodes["threshold"][is_shifted] = np.floor(nodes["threshold"][is_shifted]) + 1
        return graph.apply(
            "TreeEnsemble",
            X,
            n_targets=n_targets,
            tree_roots=self._roots,
            nodes_modes=nodes["mode"],
            nodes_featureids=columns.tolist(),
            nodes_splits=nodes["threshold"],
            nodes_missing_value_tracks_true=nodes["missing_is_true"].tolist(),
            nodes_truenodeids=nodes["children"][:, 0].tolist(),
            nodes_falsenodeids=nodes["children"][:, 1].tolist(),
            nodes_trueleafs=ends_in_leaf[:, 0].astype(int).tolist(),
            nodes_falseleafs=ends_in_leaf[:, 1].astype(int).tolist(),
            membership_values=np.array(self._members) + 1 if self._members else None,
            leaf_targetids=self._targets,
            leaf_weights=np.concatenate(self._weights, dtype=np.float64),
        )
