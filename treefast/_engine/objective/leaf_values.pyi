import numpy as np

from treefast._tree import Tree

def select_shard_quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    leaves: np.ndarray,
    n_nodes: int,
    quantile: float,
    shard: object,
) -> np.ndarray: ...
def compute_leaf_quantiles(
    values: np.ndarray,
    weights: np.ndarray | None,
    leaves: np.ndarray,
    n_nodes: int,
    quantile: float,
) -> np.ndarray: ...
def propagate_leaf_values(
    tree: Tree, leaf_values: np.ndarray, monotonic_cst: np.ndarray | None
) -> np.ndarray: ...
def compute_node_statistics(tree: Tree, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
