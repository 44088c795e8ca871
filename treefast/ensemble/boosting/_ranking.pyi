import numpy as np

def sum_rank_statistics(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, positive: int
) -> tuple[np.ndarray, float]: ...
