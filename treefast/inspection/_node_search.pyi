import numpy as np

from treefast._engine.data.targets import Targets
from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.presort.prepared_features import PreparedFeatures
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree

class NodeSearch:
    def __init__(
        self,
        prepared: PreparedFeatures,
        targets: Targets,
        params: ExactParams,
        thread_pool: ThreadPool,
    ) -> None: ...
    def find_best_feature(self, rows: np.ndarray, fractions: np.ndarray | None) -> int: ...
    def search_feature(
        self, rows: np.ndarray, fractions: np.ndarray | None, feature: int
    ) -> tuple[Tree, float, float, float] | None: ...
    def descend(self, child: int) -> None: ...
