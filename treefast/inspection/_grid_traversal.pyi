from collections.abc import Iterable

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast.data import EncodedFeatures
from treefast.ensemble.additive_model import TreeTerm

class Traversal:
    def __init__(
        self,
        X: EncodedFeatures,
        start: int,
        stop: int,
        grid: dict[int, np.ndarray],
        n_scores: int,
        weights: np.ndarray | None,
    ) -> None: ...
    def sum_terms(
        self, terms: Iterable[TreeTerm], thread_pool: ThreadPool, worker: int
    ) -> np.ndarray: ...
