import numpy as np

def sum_weights_by_correctness(
    predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, float]: ...
def update_sample_weights(
    predictions: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    correct_factor: float,
    incorrect_factor: float,
    min_weight: float,
) -> np.ndarray: ...
def count_draws(weights: np.ndarray, fractions: np.ndarray) -> np.ndarray: ...
