import numpy as np

from treefast._engine.growth.tree_params import HistogramParams, TreeParams
from treefast._engine.hist.binned_matrix import BinnedMatrix
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree

class HistogramGrower:
    leaves: np.ndarray
    def __init__(
        self,
        matrix: BinnedMatrix,
        params: TreeParams,
        histogram_params: HistogramParams,
        thread_pool: ThreadPool,
        shard: object = None,
    ) -> None: ...
    def get_gradient_sums(self) -> np.ndarray: ...
    def grow_tree(self, predictions: RawPredictions, output: int, seed: int) -> Tree: ...
