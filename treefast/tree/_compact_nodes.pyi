from collections.abc import Mapping

import numpy as np

from treefast._tree import Tree

def take_columns(tree: Tree, names: list[str], from_leaves: bool) -> dict[str, np.ndarray]: ...

class NodeColumns:
    n_leaves: int
    def __init__(
        self,
        is_inner: np.ndarray,
        splits: Mapping[str, np.ndarray],
        leaves: Mapping[str, np.ndarray],
    ) -> None: ...
    def join(self) -> np.ndarray: ...
    def check(self, branches: np.ndarray, terms: np.ndarray, n_features: int) -> np.ndarray: ...
