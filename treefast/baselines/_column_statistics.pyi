import numpy as np

def update_min_max(numbers: np.ndarray, minimums: np.ndarray, maximums: np.ndarray) -> None: ...
def accumulate_sums(
    numbers: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
) -> None: ...
def accumulate_squares(
    numbers: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    origin: np.ndarray,
    scale: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
) -> None: ...
def finalize_means(counts: np.ndarray, sums: np.ndarray, pooled_mean: np.ndarray) -> None: ...
def finalize_deviations(
    counts: np.ndarray,
    squares: np.ndarray,
    pooled_variance: np.ndarray,
    unit: np.ndarray,
    ddof: float,
    smoothing: float,
) -> None: ...
def scale_rows(
    numbers: np.ndarray, centers: np.ndarray, factors: np.ndarray, inputs: np.ndarray
) -> None: ...
