import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._tree import Tree

def sum_losses(
    tree: Tree,
    X: FeatureMatrix,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    predictions: np.ndarray,
    loss_name: str,
    costs: np.ndarray | None,
    unit: float,
) -> np.ndarray: ...
