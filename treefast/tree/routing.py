"""Routes rows through one `Tree`. This provides its `apply`, `predict` and the like."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from treefast._engine.predict.dispatch import average_values, compute_decision_paths, find_leaves
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._tree import ROUTING_FUNCTIONS, Tree
from treefast.data import EncodedFeatures, Schema


def get_csr_type() -> type:
    return csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix


def build_decision_path(tree: Tree, leaves: np.ndarray) -> csr_array | csr_matrix:
    nodes, starts = compute_decision_paths(tree, np.ascontiguousarray(leaves))
    ones = np.ones(len(nodes), np.intp)
    return get_csr_type()((ones, nodes, starts), shape=(len(leaves), tree.node_count))


class TreeInput:
    """How a tree's methods read X. An estimator sets `schema` whenever it returns its `tree_`."""

    def __init__(self, tree: Tree) -> None:
        self.schema: Schema | None = None


def _encode_features(tree: Tree, X: Any) -> EncodedFeatures:
    if (schema := tree.get_cached(TreeInput).schema) is None:
        raise ValueError("This Tree cannot read X. Get it from a fitted estimator's tree_.")
    return schema.encode(X, "tree_")


def _find_leaves(tree: Tree, X: Any) -> np.ndarray:
    return find_leaves((tree.get_cached(TreePredictor),), _encode_features(tree, X), None)[:, 0]


def _predict_values(tree: Tree, X: Any) -> np.ndarray:
    values = average_values((tree.get_cached(TreePredictor),), _encode_features(tree, X), None)
    return values[:, 0] if tree.n_outputs == 1 else values


ROUTING_FUNCTIONS.update(
    apply=_find_leaves,
    predict=_predict_values,
    decision_path=lambda tree, X: build_decision_path(tree, _find_leaves(tree, X)),
)
