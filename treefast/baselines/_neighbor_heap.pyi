import numpy as np

NEIGHBOR: np.dtype

class NeighborHeaps:
    def __init__(
        self,
        points: tuple[np.ndarray, np.ndarray],
        queries: tuple[np.ndarray, np.ndarray],
        factors: np.ndarray,
        n_neighbors: int,
    ) -> None: ...
    def push_candidates(self, points: np.ndarray) -> None: ...
    def push_within_bounds(
        self, start: int, bounds: np.ndarray, offsets: np.ndarray, scale: float
    ) -> None: ...
    def sort(self) -> np.ndarray: ...
