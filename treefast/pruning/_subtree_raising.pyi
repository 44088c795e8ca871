import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.data.targets import Targets
from treefast._tree import Tree
from treefast.pruning._error_bound import ErrorBound

def prune_with_raising(
    tree: Tree,
    X: FeatureMatrix,
    targets: Targets,
    weights: np.ndarray,
    bound: ErrorBound,
    count_scale: float,
    slack: float,
) -> Tree: ...
