"""Joint counts of discrete variables, and their conversion to probabilities."""

import math
from collections.abc import Sequence

import numpy as np


def count_states(
    states: Sequence[np.ndarray], sizes: Sequence[int], weights: np.ndarray | None
) -> np.ndarray:
    """Return counts with an axis per variable. Rows with a missing state (-1) are skipped."""
    flat_indices = states[0].astype(np.intp)
    has_missing = states[0] < 0
    for variable_states, size in zip(states[1:], sizes[1:], strict=True):
        flat_indices *= size
        flat_indices += variable_states
        has_missing |= variable_states < 0
    table_size = math.prod(sizes)
    flat_indices[has_missing] = table_size
    return np.bincount(flat_indices, weights, table_size + 1)[:-1].reshape(sizes).astype(np.float64)


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Normalize the last axis to sum to 1. All-zero counts give a uniform distribution."""
    totals = counts.sum(axis=-1, keepdims=True)
    uniform = np.full(counts.shape, 1 / counts.shape[-1])
    return np.divide(counts, totals, out=uniform, where=totals > 0)


def is_distribution(table: np.ndarray) -> bool:
    """Return whether the last axis holds probabilities that sum to 1."""
    return bool(((table >= 0) & (table <= 1)).all() and (abs(table.sum(axis=-1) - 1) < 1e-6).all())


def compute_log(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
