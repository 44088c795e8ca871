"""A brute-force reference tree that follows the textbook definitions, one row at a time.

A `Problem` here holds the rows of one node. Impurity is per unit weight, averaged over outputs.
"""

import math
from collections import Counter
from itertools import combinations
from typing import NamedTuple

import numpy as np

TIE_TOLERANCE = 1e-10  # Gains this close, relative to the node's impurity, are equal.
ROUNDING_ERROR = 1e-20  # The impurity that rounding can give to equal targets.


class Split(NamedTuple):
    gain: float
    goes_left: list[bool]


def compute_mean(y, weights):
    return math.fsum(value * weight for value, weight in zip(y, weights, strict=True)) / sum(
        weights
    )


def compute_median(y, weights):
    """Return the midpoint of the values that have at most half the weight on either side."""
    pairs, half = sorted(zip(y, weights, strict=True)), sum(weights) / 2

    def find_half_weight_value(pairs):
        total = 0
        for value, weight in pairs:
            total += weight
            if total >= half * (1 - 1e-13):
                return value

    return (find_half_weight_value(pairs) + find_half_weight_value(reversed(pairs))) / 2


def compute_class_probabilities(y, weights):
    totals, total_weight = Counter(), sum(weights)
    for label, weight in zip(y, weights, strict=True):
        totals[label] += weight
    return {label: total / total_weight for label, total in totals.items()}


def gini(y, weights):
    return 1 - sum(
        probability**2 for probability in compute_class_probabilities(y, weights).values()
    )


def entropy(y, weights):
    return -sum(
        probability * math.log2(probability)
        for probability in compute_class_probabilities(y, weights).values()
    )


def squared_error(y, weights):
    center = compute_mean(y, weights)
    return compute_mean([(value - center) ** 2 for value in y], weights)


def absolute_error(y, weights):
    center = compute_median(y, weights)
    return compute_mean([abs(value - center) for value in y], weights)


def poisson(y, weights):
    """Half the mean Poisson deviance."""
    center = compute_mean(y, weights)
    return compute_mean([value and value * math.log(value / center) for value in y], weights)


IMPURITIES = {
    each.__name__: each for each in (gini, entropy, squared_error, absolute_error, poisson)
}
IMPURITIES["gain_ratio"] = entropy


def compute_impurity(node):
    impurity_function, weights = IMPURITIES[node.criterion], node.weights.tolist()
    return sum(impurity_function(y, weights) for y in node.y.T.tolist()) / node.y.shape[1]


def compute_prediction(node, classes=None):
    """Return, per output, the probabilities of its `classes`, or a list with its one value."""
    weights, outputs = node.weights.tolist(), node.y.T.tolist()
    if classes is None:
        return [
            [(compute_median if node.criterion == "absolute_error" else compute_mean)(y, weights)]
            for y in outputs
        ]
    probabilities = [compute_class_probabilities(y, weights) for y in outputs]
    return [
        [by_class.get(label, 0) for label in labels]
        for by_class, labels in zip(probabilities, classes, strict=True)
    ]


def enumerate_thresholds(column_values):
    """Yield the left mask of each threshold split, in tie-breaking order."""
    values = sorted({x for x in column_values if not math.isnan(x)})
    for value in values:
        yield [x <= value for x in column_values]
    if any(map(math.isnan, column_values)):
        for value in values:
            yield [not x > value for x in column_values]


def enumerate_subsets(column_values):
    """Yield each binary partition of the categories. Missing counts as a category."""
    column_values = [-1 if math.isnan(x) else x for x in column_values]
    others = sorted(set(column_values))[1:]
    for size in range(1, len(others) + 1):
        for chosen in combinations(others, size):
            yield [x in chosen for x in column_values]


def enumerate_one_vs_rest(column_values):
    """Yield each one-vs-rest split, with missing values on either side or alone."""
    yield [math.isnan(x) for x in column_values]
    for category in sorted({x for x in column_values if not math.isnan(x)}):
        yield [x == category for x in column_values]
        yield [x == category or math.isnan(x) for x in column_values]


def enumerate_prefixes(column_values, y, weights):
    """Return the threshold splits of the categories ordered by mean target."""
    column_values = [-1 if math.isnan(x) else x for x in column_values]
    means = {}
    for category in set(column_values):
        rows = [row for row, x in enumerate(column_values) if x == category]
        means[category] = round(
            compute_mean([y[row] for row in rows], [weights[row] for row in rows]), 10
        )
    return enumerate_thresholds([means[x] for x in column_values])


def compute_gain(node, goes_left, min_rows=1, min_weight=0.0):
    """Return the impurity decrease, or None if the split violates a constraint."""
    impurity_function, all_weights = IMPURITIES[node.criterion], node.weights.tolist()
    child_loss, sizes = 0, node.sizes.tolist()
    for side in (True, False):
        rows = [row for row, left in enumerate(goes_left) if left == side]
        weights = [all_weights[row] for row in rows]
        n_rows = sum(sizes[row] for row in rows)
        if n_rows < min_rows * (1 - TIE_TOLERANCE) or sum(weights) < min_weight * (
            1 - TIE_TOLERANCE
        ):
            return None
        for output in node.y.T.tolist():
            y = [output[row] for row in rows]
            if node.criterion == "poisson" and not any(y):
                return None
            child_loss += sum(weights) * impurity_function(y, weights)
    return compute_impurity(node) - child_loss / sum(all_weights) / node.y.shape[1]


def find_best_splits(node, column, search, min_rows=1, min_weight=0.0):
    """All the splits of a column that tie for the best gain, in the order tried."""
    column_values = node.X[:, column].tolist()
    if search == "prefixes":
        candidates = enumerate_prefixes(column_values, node.y[:, 0].tolist(), node.weights.tolist())
    else:
        candidates = {
            "thresholds": enumerate_thresholds,
            "subsets": enumerate_subsets,
            "one_vs_rest": enumerate_one_vs_rest,
        }[search](column_values)
    splits = [Split(compute_gain(node, left, min_rows, min_weight), left) for left in candidates]
    splits = [split for split in splits if split.gain is not None]
    min_gain = (
        max((split.gain for split in splits), default=0)
        - TIE_TOLERANCE * compute_impurity(node)
        - ROUNDING_ERROR
    )
    splits = [split for split in splits if split.gain >= min_gain]
    if search == "thresholds" and splits and has_no_gain(node, splits[0]):
        splits.sort(key=lambda split: round(compute_imbalance(node, split), 10))
    return splits


def has_no_gain(node, split):
    return split.gain <= TIE_TOLERANCE * compute_impurity(node) + ROUNDING_ERROR


def compute_imbalance(node, split):
    """How far the left child's fraction of the weight is from one half."""
    return abs(node.weights[np.equal(split.goes_left, 1)].sum() / node.weights.sum() - 0.5)


def compute_score(node, split):
    """Return the score that ranks features: the gain, or the gain ratio.

    Rows with a missing value count as a third branch. Among splits with zero gain, the most
    balanced scores highest.
    """
    if has_no_gain(node, split):
        return -1 - compute_imbalance(node, split)
    if node.criterion != "gain_ratio":
        return split.gain
    return split.gain / entropy(list(split.goes_left), node.weights.tolist())


def grow_tree(node, rows=None):
    """Grow a full tree on numeric features: a list of rows, or (column, left, right)."""
    rows = list(range(len(node.y))) if rows is None else rows
    subset, best = node.take(rows), None
    if (subset.y == subset.y[0]).all():
        return rows
    for column in range(subset.X.shape[1]):
        for split in find_best_splits(subset, column, "thresholds")[:1]:
            if best is None or compute_score(subset, split) > compute_score(
                subset, best[1]
            ) + TIE_TOLERANCE * compute_impurity(subset):
                best = column, split
    if best is None:
        return rows
    column, split = best
    left = [row for row, goes in zip(rows, split.goes_left, strict=True) if goes]
    return column, grow_tree(node, left), grow_tree(node, [row for row in rows if row not in left])
