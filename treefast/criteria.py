"""Impurity and gain of plain columns, computed by the code that the trees use.

Every function takes lists, arrays or Series, and optional row weights. Entropy is in bits.
"""

from typing import Any

import numpy as np

from treefast._engine.data.targets import Targets
from treefast._engine.split.node_statistics import measure_impurity
from treefast.data import read_classes, read_numbers, read_weights
from treefast.data.categories import compute_value_ranks
from treefast.data.input_table import open_table

__all__ = ["entropy", "gain_ratio", "gini", "information_gain", "mse"]


def entropy(y: Any, sample_weight: Any = None) -> float:
    """Return the entropy of class labels.

    >>> entropy(["a", "a", "b", "c"])
    1.5
    """
    return _compute_impurity("entropy", read_classes(y, len(y)).codes, sample_weight)


def gini(y: Any, sample_weight: Any = None) -> float:
    """Return the Gini impurity of class labels.

    >>> gini(["a", "a", "b", "c"])
    0.625
    """
    return _compute_impurity("gini", read_classes(y, len(y)).codes, sample_weight)


def mse(y: Any, sample_weight: Any = None) -> float:
    """Return the mean squared error of predicting the mean.

    >>> mse([1, 3, 5, 3])
    2.0
    """
    return _compute_impurity("squared_error", read_numbers(y, len(y)), sample_weight)


def information_gain(x: Any, y: Any, sample_weight: Any = None) -> float:
    """Return the decrease in the entropy of `y` when rows are grouped by their value of `x`.

    Each distinct value is a group, and missing values are one more. For a threshold, pass
    ``x <= threshold``.

    >>> information_gain(["sun", "sun", "rain", "fog"], ["yes", "yes", "no", "no"])
    1.0
    """
    return _compute_gain_and_split_information(x, y, sample_weight)[0]


def gain_ratio(x: Any, y: Any, sample_weight: Any = None) -> float:
    """Return `information_gain` over the entropy of `x`, or 0 if `x` has one value.

    >>> round(gain_ratio(["sun", "sun", "rain", "fog"], ["yes", "yes", "no", "no"]), 3)
    0.667
    """
    gain, split_information = _compute_gain_and_split_information(x, y, sample_weight)
    return gain / split_information if split_information > 0 else 0.0


def _compute_impurity(impurity: str, y: np.ndarray, sample_weight: Any) -> float:
    n_classes = 1 if impurity == "squared_error" else int(y.max()) + 1
    weights = read_weights(sample_weight, len(y))
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    return measure_impurity(Targets(impurity, y, weights, n_classes))


def _encode_groups(x: Any) -> np.ndarray:
    table = open_table(x, "x")
    if table.n_columns != 1:
        raise ValueError(f"x must be one column, but has {table.n_columns}.")
    return compute_value_ranks(table.read_column(0))


def _compute_gain_and_split_information(x: Any, y: Any, sample_weight: Any) -> tuple[float, float]:
    groups = _encode_groups(x)
    labels = read_classes(y, len(groups)).codes
    if labels.shape[1] > 1:
        raise ValueError(f"y must be one column, but has {labels.shape[1]}.")
    pairs = groups.astype(np.int64) * (labels.max() + 1) + labels[:, 0]
    group_entropy, joint_entropy = entropy(groups, sample_weight), entropy(pairs, sample_weight)
    return max(
        _compute_impurity("entropy", labels, sample_weight) + group_entropy - joint_entropy, 0.0
    ), group_entropy
