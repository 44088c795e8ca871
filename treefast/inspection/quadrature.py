"""Gauss-Legendre rules on [0, 1], in the layouts that the TreeSHAP kernels read."""

from functools import lru_cache

import numpy as np
from scipy.special import roots_legendre


def compute_gauss_legendre(n_points: int) -> np.ndarray:
    """Return a row of (t, 1 - t, weight) for each point."""
    roots, weights = roots_legendre(n_points)
    return np.column_stack([1 + roots, 1 - roots, weights]) / 2


@lru_cache(128)
def compute_vector_rules(n_points: int, n_lanes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays of points: one point broadcast to each vector, and one point per lane."""
    points = compute_gauss_legendre(n_points)
    padded = np.vstack([points, np.tile([0.5, 0.5, 0], (-n_points % n_lanes, 1))])
    across_lanes = padded.reshape(-1, n_lanes, 3).transpose(0, 2, 1).copy()
    return points[:, :, None].repeat(n_lanes, axis=2), across_lanes


@lru_cache(32)
def compute_doubling_rules(n_rules: int) -> np.ndarray:
    """Return the rules of 1, 2, 4, ... points, concatenated."""
    return np.vstack([compute_gauss_legendre(2**index) for index in range(n_rules)])
