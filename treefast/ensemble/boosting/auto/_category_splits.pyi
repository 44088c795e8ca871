import numpy as np

from treefast._tree import Tree

def restore_category_splits(
    tree: Tree, sources: np.ndarray, starts: np.ndarray, values: np.ndarray, n_features: int
) -> Tree: ...
