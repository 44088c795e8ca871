import numpy as np

from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._tree import Tree
from treefast.data import EncodedFeatures

_Trees = tuple[TreePredictor, ...] | EnsemblePredictor

def find_leaves(
    trees: _Trees, X: EncodedFeatures, n_jobs: int | None, rows: np.ndarray | None = None
) -> np.ndarray: ...
def average_values(
    trees: _Trees,
    X: EncodedFeatures,
    n_jobs: int | None,
    rows: np.ndarray | None = None,
    is_hard_voting: bool = False,
) -> np.ndarray: ...
def add_values(trees: _Trees, X: EncodedFeatures, n_jobs: int | None, sums: np.ndarray) -> None: ...
def find_leaf_fractions(
    predictor: TreePredictor, X: EncodedFeatures, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def compute_decision_paths(tree: Tree, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
