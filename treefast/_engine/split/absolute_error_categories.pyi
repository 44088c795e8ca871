import numpy as np
from numpy.typing import NDArray

def compute_preferences(
    targets: NDArray[np.float64],
    weights: NDArray[np.float64],
    categories: NDArray[np.int32],
    n_categories: int,
) -> list[float]: ...
