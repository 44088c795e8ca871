"""A vectorized version of the search in `oracle`, for nodes with thousands of rows.

Each row has a vector of statistics, and a group's loss is a function of their sum. For absolute
error the vector holds the row's distance to each distinct target, so use few distinct targets.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from tests.support.oracle import TIE_TOLERANCE, Split


def compute_row_statistics(criterion, y, weights):
    if criterion == "absolute_error":
        terms = np.abs(y[:, None] - np.unique(y))
    elif criterion == "squared_error":
        terms = (y - y.mean())[:, None] ** [1, 2]
    elif criterion == "poisson":
        terms = np.column_stack([y, xlogy(y, y)])
    else:
        terms = y[:, None] == np.unique(y)
    return terms * weights[:, None]


def compute_loss(criterion, sums, weight):
    """Impurity times weight, for each row of `sums`."""
    if criterion == "absolute_error":
        return sums.min(axis=1)
    if criterion == "squared_error":
        return sums[:, 1] - sums[:, 0] ** 2 / weight
    if criterion == "poisson":
        return np.where(sums[:, 0] > 0, sums[:, 1] - xlogy(sums[:, 0], sums[:, 0] / weight), np.inf)
    probabilities = sums / weight[:, None]
    if criterion == "gini":
        return weight * (1 - (probabilities**2).sum(axis=1))
    return -weight * xlogy(probabilities, probabilities).sum(axis=1) / np.log(2)


def sum_by_group(groups, terms):
    return np.column_stack([np.bincount(groups, column) for column in terms.T])


def plan_thresholds(feature_values):
    """Return each row's group index and two functions that describe the candidate splits.

    `sum_sides` maps per-group sums to the left and right sums of every candidate, and
    `get_left_mask` maps a candidate index to the mask of its left rows.
    """
    values, groups = np.unique(feature_values, return_inverse=True)
    count = len(values)
    orders = [np.arange(count)]
    if np.isnan(values[-1]):
        orders.append(np.roll(orders[0], 1))

    def sum_sides(sums):
        left = [sums[order].cumsum(axis=0)[:-1] for order in orders]
        right = [sums[order[::-1]].cumsum(axis=0)[-2::-1] for order in orders]
        return np.concatenate(left), np.concatenate(right)

    def get_left_mask(index):
        order_index, position = divmod(index, count - 1)
        return (orders[order_index].argsort() <= position)[groups]

    return groups, sum_sides, get_left_mask


def plan_subsets(feature_values):
    values, groups = np.unique(feature_values, return_inverse=True)
    masks = np.arange(1, 2 ** (len(values) - 1))[:, None] >> np.arange(len(values)) & 1

    def sum_sides(sums):
        return np.einsum("sg,gt->st", masks, sums), np.einsum("sg,gt->st", 1 - masks, sums)

    return groups, sum_sides, lambda index: masks[index, groups] == 1


def plan_prefixes(feature_values, y, weights):
    groups = np.unique(feature_values, return_inverse=True)[1]
    means = np.bincount(groups, y * weights) / np.bincount(groups, weights)
    return plan_thresholds(means.round(10)[groups])


def find_best_splits(node, column, search, min_rows=1, min_weight=0.0):
    """Like `oracle.find_best_splits`, but return at most three tied thresholds."""
    feature_values, criterion = node.X[:, column], node.criterion
    if search == "prefixes":
        groups, sum_sides, get_left_mask = plan_prefixes(feature_values, node.y[:, 0], node.weights)
    else:
        groups, sum_sides, get_left_mask = {"thresholds": plan_thresholds, "subsets": plan_subsets}[
            search
        ](feature_values)
    if groups.max() == 0:
        return []
    total = node.weights.sum(keepdims=True)
    sizes = sum_sides(sum_by_group(groups, np.column_stack([node.sizes, node.weights])))
    parent_loss = child_loss = 0
    for y in node.y.T:
        sums = sum_by_group(groups, compute_row_statistics(criterion, y, node.weights))
        parent_loss += compute_loss(criterion, sums.sum(axis=0, keepdims=True), total)[0]
        for side, size in zip(sum_sides(sums), sizes, strict=True):
            child_loss += compute_loss(criterion, side, size[:, 1])
    is_allowed = (np.minimum(*sizes) >= np.array([min_rows, min_weight]) * (1 - TIE_TOLERANCE)).all(
        axis=1
    )
    is_allowed &= np.isfinite(child_loss)
    if not is_allowed.any():
        return []
    # In a pure node, `parent_loss` is only rounding error.
    margin = max(TIE_TOLERANCE * parent_loss, 1e-13 * total[0])
    best = np.flatnonzero(is_allowed & (child_loss <= child_loss[is_allowed].min() + margin))
    if search == "thresholds" and parent_loss - child_loss[best[0]] <= margin:
        imbalances = np.abs(sizes[0][best, 1] / total - 0.5).round(10)
        best = best[np.argsort(imbalances, kind="stable")]
    gains = (parent_loss - child_loss[best]) / total[0] / node.y.shape[1]
    splits = zip(gains, best[:3] if search == "thresholds" else best, strict=False)
    return [Split(gain, get_left_mask(index)) for gain, index in splits]


class Surrogate(NamedTuple):
    """`condition` is (threshold, is_reversed), or a dict from category to child."""

    column: int
    condition: tuple | dict
    agreement: float
    adjusted: float


def find_threshold_surrogate(feature_values, child_weights, min_child_weight, margin):
    """Return the weight that the best threshold routes correctly, and its condition.

    `child_weights[row, child]` is the row's weight if the primary split sends it to `child`, else
    0.
    """
    values, groups = np.unique(feature_values, return_inverse=True)
    low = sum_by_group(groups, child_weights).cumsum(axis=0)[:-1]
    high = child_weights.sum(axis=0) - low
    agreement = low + high[:, ::-1]
    agreement[np.minimum(low.sum(axis=1), high.sum(axis=1)) < min_child_weight - margin] = 0
    if not agreement.any():
        return 0, None
    position, is_reversed = np.argwhere(agreement >= agreement.max() - margin)[0]
    return agreement.max(), ((values[position] + values[position + 1]) / 2, bool(is_reversed))


def find_categorical_surrogate(feature_values, child_weights, margin):
    agreement, child_by_category = 0, {}
    for category in np.unique(feature_values[child_weights.any(axis=1)]):
        left, right = child_weights[feature_values == category].sum(axis=0)
        agreement += max(left, right)
        if abs(left - right) <= margin:
            left, right = child_weights.sum(axis=0)
        child_by_category[category] = int(right >= left - margin)
    return agreement, child_by_category


def find_surrogates(node, primary, children):
    """Return each other feature's best surrogate if it beats the majority rule, best first."""
    child_weights = (children[:, None] == [0, 1]) * node.weights[:, None]
    total, majority, surrogates = child_weights.sum(), child_weights.sum(axis=0).max(), []
    margin = TIE_TOLERANCE * total
    for column, feature_values in enumerate(node.X.T):
        is_known = ~np.isnan(feature_values)
        if column == primary or not is_known.any():
            continue
        non_missing = feature_values[is_known], child_weights[is_known]
        if node.kinds[column] == "category":
            agreement, condition = find_categorical_surrogate(*non_missing, margin)
        else:
            agreement, condition = find_threshold_surrogate(
                *non_missing, 2 * node.weights.min(), margin
            )
        if agreement > majority + margin:
            adjusted = (agreement - majority) / (total - majority)
            surrogates.append(Surrogate(column, condition, agreement / total, adjusted))
    return sorted(surrogates, key=lambda surrogate: -round(surrogate.agreement, 10))
