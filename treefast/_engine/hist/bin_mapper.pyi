import numpy as np

from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.support.thread_pool import ThreadPool

MAX_ROWS: int
SAMPLE_ROWS: int

def draw_sample(n_rows: int, size: int) -> np.ndarray: ...
def count_distinct_values(
    X: FeatureMatrix, features: np.ndarray, weights: np.ndarray | None
) -> list[tuple[np.ndarray, np.ndarray] | None]: ...
def bin_values(
    values: np.ndarray, weights: np.ndarray | None, max_bins: int, has_all_rows: bool
) -> tuple[np.ndarray, bool]: ...
def count_category_rows(codes: np.ndarray, n_categories: int) -> np.ndarray: ...
def bin_categories(counts: np.ndarray, drop_singletons: bool) -> tuple[np.ndarray, bool]: ...
def find_bin_thresholds(
    X: FeatureMatrix,
    n_categories: np.ndarray,
    thread_pool: ThreadPool,
    max_bins: int,
    *,
    weights: np.ndarray | None = None,
    drop_singletons: bool = False,
    max_total_bins: int | None = None,
) -> list[tuple[np.ndarray, bool]] | None: ...
