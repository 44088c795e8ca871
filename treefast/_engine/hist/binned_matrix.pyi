from collections.abc import Iterable

import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.support.thread_pool import ThreadPool

class BinEncoder:
    n_rows: int
    n_features: int
    def __init__(
        self,
        X: FeatureMatrix,
        n_categories: np.ndarray,
        feature_bins: list[tuple[np.ndarray, bool]],
    ) -> None: ...
    def encode_features(self, thread_pool: ThreadPool) -> dict[int, np.ndarray]: ...

class BinnedMatrix(BinEncoder):
    n_columns: int
    n_panels: int
    has_partial_copy: bool
    def __init__(
        self,
        X: FeatureMatrix,
        n_categories: np.ndarray,
        feature_bins: list[tuple[np.ndarray, bool]],
        thread_pool: ThreadPool,
        min_leaf_rows: int = 1,
        has_missing: np.ndarray | None = None,
    ) -> None: ...
    def keep_contiguous_codes(self, features: Iterable[int], thread_pool: ThreadPool) -> None: ...
