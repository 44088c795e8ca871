import numpy as np

from treefast._engine.support.thread_pool import ThreadPool

INTERPOLATIONS: tuple[str, ...]

class LeafSamples:
    starts: np.ndarray | None
    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None
    n_nodes: int
    def __init__(
        self,
        starts: np.ndarray | None,
        rows: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray | None,
    ) -> None: ...

def draw_leaf_rows(
    rows: np.ndarray,
    leaves: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    n_nodes: int,
    max_samples: int,
    seed: int,
) -> tuple[np.ndarray | None, np.ndarray]: ...
def compute_quantiles(
    trees: tuple[LeafSamples, ...],
    leaves: np.ndarray,
    quantiles: np.ndarray,
    interpolation: str,
    weighted_leaves: bool,
    thread_pool: ThreadPool,
) -> np.ndarray: ...
