import numpy as np

from treefast._engine.model.sparse_values import SparseValues
from treefast._tree import Tree

class TreePredictor:
    n_features: int
    nbytes: int
    value_shape: tuple[int, int]
    def __init__(
        self,
        tree: Tree,
        values: np.ndarray | SparseValues | None = None,
        value_indexes: np.ndarray | None = None,
    ) -> None: ...
