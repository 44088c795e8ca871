from collections.abc import Sequence

import numpy as np

from treefast.data import EncodedFeatures
from treefast.ensemble.additive_model import TreeTerm
from treefast.inspection._tree_shap_compiler import CompiledTree

class ShapExplainer:
    supports_masks: bool
    def __init__(
        self, compiled_trees: Sequence[CompiledTree], n_features: int, n_scores: int
    ) -> None: ...
    def add_shap_values(
        self, values: np.ndarray, X: EncodedFeatures, n_jobs: int | None, interactions: bool = False
    ) -> None: ...
    def add_interventional_values(
        self,
        values: np.ndarray,
        X: EncodedFeatures,
        background: EncodedFeatures,
        n_jobs: int | None,
        pair_weights: np.ndarray | None = None,
    ) -> None: ...

def add_hybrid_values(
    values: np.ndarray,
    terms: Sequence[TreeTerm],
    X: EncodedFeatures,
    background: EncodedFeatures,
    n_jobs: int | None,
    pair_weights: np.ndarray | None = None,
    player_bits: np.ndarray | None = None,
) -> None: ...
