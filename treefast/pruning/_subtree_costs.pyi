import numpy as np

from treefast._tree import Tree

COST_TOLERANCE: float

def find_min_cost_subtree(
    tree: Tree, leaf_costs: np.ndarray, split_costs: np.ndarray | float = 0.0, slack: float = 0
) -> Tree: ...
def compute_effective_alphas(
    tree: Tree, leaf_costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
