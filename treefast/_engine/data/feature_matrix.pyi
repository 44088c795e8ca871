import numpy as np

from treefast.data import EncodedFeatures

class FeatureMatrix:
    n_rows: int
    n_columns: int
    def __init__(self, X: EncodedFeatures, is_lazy: bool = False) -> None: ...

def has_canonical_indexes(starts: np.ndarray, columns: np.ndarray, n_columns: int) -> bool: ...
