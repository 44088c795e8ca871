from collections.abc import Callable
from typing import Any

import numpy as np

NODE_TYPE: np.dtype
BRANCH_TYPE: np.dtype
SURROGATE_TYPE: np.dtype
TERM_TYPE: np.dtype
LEAF_FIELDS: dict[str, int]
ROUTING_FUNCTIONS: dict[str, Callable]

class Tree:
    nodes: np.ndarray
    value: np.ndarray
    branches: np.ndarray
    surrogates: np.ndarray
    terms: np.ndarray
    missing: str
    node_count: int
    capacity: int
    split_kind: np.ndarray
    n_leaves: int
    max_depth: int
    n_features: int
    n_outputs: int
    max_n_classes: int
    n_classes: np.ndarray
    nbytes: int
    feature: np.ndarray
    threshold: np.ndarray
    first_child: np.ndarray
    n_children: np.ndarray
    children_left: np.ndarray
    children_right: np.ndarray
    missing_child: np.ndarray
    missing_go_to_left: np.ndarray
    saw_missing: np.ndarray
    has_rest: np.ndarray
    impurity: np.ndarray
    gain: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    def __init__(
        self,
        nodes: np.ndarray,
        value: np.ndarray,
        branches: np.ndarray,
        surrogates: np.ndarray,
        terms: np.ndarray,
        n_features: int,
        missing: str,
    ) -> None: ...
    def apply(self, X: Any) -> np.ndarray: ...
    def predict(self, X: Any) -> np.ndarray: ...
    def decision_path(self, X: Any) -> Any: ...
    def branches_of(self, node: int) -> np.ndarray: ...
    def surrogates_of(self, node: int) -> np.ndarray: ...
    def terms_of(self, node: int) -> np.ndarray: ...
    def sum_subtrees(self, values: np.ndarray) -> np.ndarray: ...
    def with_values(self, value: np.ndarray, nodes: np.ndarray | None = None) -> Tree: ...
    def collapse(self, becomes_leaf: np.ndarray) -> Tree: ...
    def with_nodes(
        self, nodes: np.ndarray, value: np.ndarray, becomes_leaf: np.ndarray | None = None
    ) -> Tree: ...
    def compute_node_depths(self) -> np.ndarray: ...
    def compute_heights(self) -> np.ndarray: ...
    def compute_parents(self) -> np.ndarray: ...
    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray: ...
    def get_cached[Result](self, compute: Callable[[Tree], Result]) -> Result: ...

def assemble_tree(
    nodes: np.ndarray,
    value: np.ndarray,
    branches: np.ndarray,
    surrogates: np.ndarray,
    terms: np.ndarray,
    n_features: int,
    missing: str,
) -> Tree: ...
