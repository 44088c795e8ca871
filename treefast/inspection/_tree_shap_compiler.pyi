import numpy as np

from treefast._tree import Tree

class CompiledTree:
    base_values: np.ndarray
    n_features: int
    first_score: int
    n_scores: int
    n_path_features: int
    nbytes: int
    def __init__(self, tree: Tree, values: np.ndarray, first_score: int) -> None: ...
