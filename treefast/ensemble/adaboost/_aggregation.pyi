import numpy as np

from treefast._engine.data.feature_matrix import Table
from treefast._engine.predict.tree_predictor import Router

def consult_shallow(
    routers: tuple[Router, ...], table: Table, start: int, stop: int
) -> np.ndarray: ...
def tally_votes(choices: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray: ...
def weighted_medians(choices: np.ndarray, weights: np.ndarray) -> np.ndarray: ...
