"""Reference implementations of the ID3 and C4.5 split selection.

`n_categories` holds each feature's declared category count, or 0 for a numeric feature.
"""

import math
from typing import NamedTuple

import numpy as np

from tests.support import array_oracle, oracle
from tests.support.oracle import TIE_TOLERANCE

MARGIN = 1e-6  # C4.5's tolerance for equality.


class SplitCandidate(NamedTuple):
    column: int
    children: np.ndarray  # -1 for a row that is split fractionally among all children.
    gain: float
    ratio: float
    threshold: float | None


def evaluate_split(node, column, children, threshold=None, penalty=0.0):
    """Scale the gain by the non-missing fraction. The ratio counts missing rows as a branch."""
    assigned = node.take(children >= 0)
    decrease = assigned.weights.sum() * oracle.compute_impurity(assigned)
    for child in np.unique(children[children >= 0]):
        branch = node.take(children == child)
        decrease -= branch.weights.sum() * oracle.compute_impurity(branch)
    gain = (decrease - penalty) / node.weights.sum()
    information = oracle.entropy(children.tolist(), node.weights.tolist())
    return SplitCandidate(column, children, gain, gain / information, threshold)


def split_categorical(node, column, missing_child, sizes, min_leaf_size):
    """Create one branch per category, if at least two reach `min_leaf_size`."""
    children = np.nan_to_num(node.X[:, column], nan=missing_child).astype(int)
    totals = np.bincount(children[children >= 0], sizes[children >= 0])
    return evaluate_split(node, column, children) if (totals >= min_leaf_size).sum() >= 2 else None


def split_numeric_id3(node, column, learns_missing, min_rows):
    feature_values = node.X[:, column]
    is_scored = ~np.isnan(feature_values) | learns_missing
    if not is_scored.any():
        return None
    for split in array_oracle.find_best_splits(
        node.take(is_scored), column, "thresholds", min_rows
    ):
        children = np.full(len(feature_values), -1)
        children[is_scored] = ~split.goes_left
        low = np.nanmax(feature_values[children == 0])
        return evaluate_split(
            node,
            column,
            children,
            (low + feature_values[feature_values > low].min(initial=np.inf)) / 2,
        )
    return None


def choose_id3(node, n_categories, model):
    learns_missing, min_leaf_size = model.missing == "learn", model.min_samples_leaf
    best, best_score, margin = None, -1, TIE_TOLERANCE * oracle.compute_impurity(node)
    for column, kind in enumerate(node.kinds):
        if kind == "number":
            candidate = split_numeric_id3(node, column, learns_missing, min_leaf_size)
        else:
            missing_child = n_categories[column] if learns_missing else -1
            candidate = split_categorical(
                node, column, missing_child, node.sizes, min_leaf_size * (1 - TIE_TOLERANCE)
            )
        if candidate is not None:
            score = candidate.ratio if model.criterion == "gain_ratio" else candidate.gain
            if score > best_score + margin:
                best, best_score = candidate, score
    return best if best and best.gain > margin and best_score >= model.min_gain - margin else None


def split_numeric_c45(node, column, training_set, min_leaf_size):
    non_missing, feature_values = node.drop_missing(column), node.X[:, column]
    if len(non_missing.y) == 0:
        return None
    n_classes = max(len(set(y)) for y in training_set.y.T.tolist())
    min_leaf_size = max(min_leaf_size, min(0.1 * non_missing.weights.sum() / n_classes, 25))
    values, groups = np.unique(non_missing.X[:, column], return_inverse=True)
    sum_sides = array_oracle.plan_thresholds(values)[1]
    weights = sum_sides(np.bincount(groups, non_missing.weights)[:, None])
    allowed = np.flatnonzero(np.minimum(*weights) >= min_leaf_size - MARGIN)
    if len(allowed) == 0:
        return None
    child_loss = 0
    for y in non_missing.y.T:
        sums = array_oracle.sum_by_group(
            groups, array_oracle.compute_row_statistics("entropy", y, non_missing.weights)
        )
        for side, weight in zip(sum_sides(sums), weights, strict=True):
            child_loss += array_oracle.compute_loss("entropy", side, weight[:, 0])
    child_loss /= node.weights.sum() * node.y.shape[1]
    position = allowed[0]
    for other in allowed:
        if child_loss[other] < child_loss[position] - MARGIN:
            position = other
    training_values = training_set.X[:, column]
    threshold = training_values[
        training_values <= (values[position] + values[position + 1]) / 2
    ].max()
    children = np.where(np.isnan(feature_values), -1, feature_values > threshold)
    candidate = evaluate_split(node, column, children, threshold, penalty=math.log2(len(allowed)))
    return candidate if candidate.gain > MARGIN else None


def choose_c45(node, n_categories, training_set, min_leaf_size):
    has_many_categories = np.array(n_categories) >= 0.3 * training_set.weights.sum() - MARGIN
    candidates = [
        split_numeric_c45(node, column, training_set, min_leaf_size)
        if kind == "number"
        else split_categorical(node, column, -1, node.weights, min_leaf_size - MARGIN)
        for column, kind in enumerate(node.kinds)
    ]
    candidates = [candidate for candidate in candidates if candidate is not None]
    gains = [
        each.gain
        for each in candidates
        if has_many_categories.all() or not has_many_categories[each.column]
    ]
    best, best_score = None, 0
    for candidate in candidates if gains else []:
        if candidate.gain >= np.mean(gains) - 0.001 and candidate.ratio > best_score + MARGIN:
            best, best_score = candidate, candidate.ratio
    return best
