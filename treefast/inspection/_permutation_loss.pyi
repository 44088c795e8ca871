import numpy as np

from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._engine.support.thread_pool import ThreadPool
from treefast.data import EncodedFeatures

MAX_BLOCK_ROWS: int

def get_leaf_values(predictor: TreePredictor) -> np.ndarray: ...

class PermutationLoss:
    def __init__(
        self,
        predictor: TreePredictor,
        predictions: np.ndarray,
        X: EncodedFeatures,
        rows: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        is_classification: bool,
    ) -> None: ...
    def compute_increases(
        self, bounds: np.ndarray, shifts: np.ndarray, thread_pool: ThreadPool, worker: int
    ) -> np.ndarray | None: ...
