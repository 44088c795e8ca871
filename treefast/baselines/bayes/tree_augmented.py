"""Structure learning for tree-augmented naive Bayes (a Chow-Liu tree given the class)."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import xlogy

from treefast.baselines.bayes.blocks import iterate_blocks
from treefast.baselines.bayes.counts import count_states
from treefast.data.training_set import TrainingSet

# Counting pairs of states in each class takes time and memory quadratic in the states.
MAX_STATES_PER_VARIABLE = 256
MAX_TOTAL_STATES = 2048
MAX_STATE_PAIRS = 50_000_000
MAX_TOTAL_WEIGHT = 1e290  # A count times its logarithm must not overflow.


def learn_tree_edges(
    states: np.ndarray, sizes: np.ndarray, data: TrainingSet
) -> list[tuple[int, int]]:
    """Return the (parent, child) edges of the tree of maximum conditional mutual information."""
    if data.weights is not None and (total := data.weights.sum()) > MAX_TOTAL_WEIGHT:
        data = replace(data, weights=data.weights * (MAX_TOTAL_WEIGHT / total))
    selected = _select_variables(states, sizes, data)
    if len(selected) < 2:
        return []
    gains = _compute_pair_information(states[selected], sizes[selected], data)
    # Prim's algorithm from the first variable. Gains are rounded so that noise breaks no tie.
    gains = np.round(gains / (abs(gains).max() or 1), 10)
    best, nearest = gains[0].copy(), np.zeros(len(selected), int)
    is_outside = np.arange(len(selected)) > 0
    edges = []
    while is_outside.any():
        child = np.where(is_outside, best, -np.inf).argmax()
        edges.append((int(selected[nearest[child]]), int(selected[child])))
        is_outside[child] = False
        nearest[gains[child] > best] = child
        best = np.maximum(best, gains[child])
    return edges


def _select_variables(states: np.ndarray, sizes: np.ndarray, data: TrainingSet) -> np.ndarray:
    """Select the non-constant variables or, over the state limit, the most informative ones."""
    selected = np.flatnonzero((sizes > 1) & (sizes <= MAX_STATES_PER_VARIABLE))
    max_states = min(MAX_TOTAL_STATES, math.isqrt(MAX_STATE_PAIRS // data.n_classes))
    if sizes[selected].sum() <= max_states:
        return selected
    counts = [
        count_states([data.y[:, 0], states[each]], [data.n_classes, sizes[each]], data.weights)
        for each in selected
    ]
    gains = _compute_information(np.hstack(counts), np.array([data.n_classes]), sizes[selected])
    ranked = selected[np.argsort(-gains[0], kind="stable")]
    return np.sort(ranked[sizes[ranked].cumsum() <= max_states])


def _compute_pair_information(
    states: np.ndarray, sizes: np.ndarray, data: TrainingSet
) -> np.ndarray:
    """Return each pair's mutual information given the class, times its count of complete rows."""
    starts, n_states = sizes.cumsum() - sizes, int(sizes.sum())
    variables = np.repeat(np.arange(len(sizes)), sizes)
    state_indices = (np.arange(n_states) - starts[variables]).astype(states.dtype)[:, None]
    gains = np.zeros((len(sizes), len(sizes)))
    for label in range(data.n_classes):
        class_rows = np.flatnonzero(data.y[:, 0] == label)
        counts = np.zeros((n_states, n_states))
        for block in iterate_blocks(len(class_rows), min(n_states, 128)):
            rows = class_rows[block]
            one_hot = (states.take(rows, axis=1)[variables] == state_indices).astype(np.float64)
            weighted = one_hot if data.weights is None else one_hot * data.weights[rows]
            counts += weighted @ one_hot.T
        if len(class_rows):
            gains += _compute_information(counts, sizes, sizes)
    return gains


def _compute_information(counts: np.ndarray, heights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return count times mutual information for each `heights` x `widths` block of `counts`.

    The bias of half a nat per degree of freedom is subtracted. Otherwise a high-cardinality noise
    feature would become the parent of every other.
    """

    def sum_rows(table: np.ndarray) -> np.ndarray:
        return np.add.reduceat(table, heights.cumsum() - heights, axis=0)

    def sum_columns(table: np.ndarray) -> np.ndarray:
        return np.add.reduceat(table, widths.cumsum() - widths, axis=1)

    by_row, by_column = sum_columns(counts), sum_rows(counts)
    totals = sum_rows(by_row)
    information = sum_rows(sum_columns(xlogy(counts, counts))) + xlogy(totals, totals)
    information -= sum_rows(xlogy(by_row, by_row)) + sum_columns(xlogy(by_column, by_column))
    return information - np.outer(heights - 1, widths - 1) / 2
