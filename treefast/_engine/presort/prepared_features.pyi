import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.support.thread_pool import ThreadPool

class PreparedFeatures:
    matrix: FeatureMatrix
    n_rows: int
    n_features: int
    def __init__(
        self,
        matrix: FeatureMatrix,
        n_categories: np.ndarray,
        max_cardinality: int,
        default_layout: str,
        thread_pool: ThreadPool,
    ) -> None: ...
