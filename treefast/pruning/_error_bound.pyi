import numpy as np

from treefast._tree import Tree

class ErrorBound:
    def __init__(self, tree: Tree, confidence: float, costs: np.ndarray | None) -> None: ...
    def estimate_leaves(self, proba: np.ndarray, counts: np.ndarray) -> np.ndarray: ...
