import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.predict.tree_predictor import TreePredictor

class EnsemblePredictor:
    predictors: tuple[TreePredictor, ...]
    def __init__(self, predictors: tuple[TreePredictor, ...]) -> None: ...
    def predict_per_tree(self, matrix: FeatureMatrix, start: int, stop: int) -> np.ndarray: ...
