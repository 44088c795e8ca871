"""Reads a matrix of misclassification costs, and selects the class of minimum expected cost."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from treefast._param_validation import ParameterError
from treefast.data.weights import to_class_key

COST_TIE_FACTOR = 1 + 1e-12  # Expected costs within this factor of the minimum tie with it.


def read_costs(cost_matrix: Any, classes: list[np.ndarray] | None) -> np.ndarray | None:
    """Return costs[true class, predicted class], in the order of the sorted classes.

    A pandas frame is matched by its labels, and may have more classes than the data does.

    >>> read_costs([[0, 1], [5, 0]], [np.array(["healthy", "ill"])])[1, 0].item()
    5.0
    """
    if cost_matrix is None or classes is None:
        return None
    if len(classes) > 1:
        raise ParameterError("cost_matrix is not supported with multiple outputs.")
    labels = classes[0].tolist()
    if is_pandas_dataframe(cost_matrix) and not _is_unlabeled(cost_matrix, len(labels)):
        rows = _locate_classes(classes[0], cost_matrix.index, "row")
        cost_matrix = cost_matrix.iloc[
            rows, _locate_classes(classes[0], cost_matrix.columns, "column")
        ]
    try:
        costs = np.array(cost_matrix, np.float64)
    except (TypeError, ValueError) as error:
        raise ParameterError(f"cost_matrix must be a square table of numbers: {error}") from error
    if costs.shape != (len(labels), len(labels)) or not np.isfinite(costs).all():
        raise ParameterError(
            f"cost_matrix must have a finite cost for each pair of the classes {labels}. "
            f"Got shape {costs.shape}, {np.count_nonzero(~np.isfinite(costs))} NaN or infinite."
        )
    if (costs < 0).any() or not costs.any():
        raise ParameterError("cost_matrix must have no negative cost, and at least one above 0.")
    return costs


def _is_unlabeled(frame: Any, n_classes: int) -> bool:
    return list(frame.index) == list(frame.columns) == list(range(n_classes))


def _locate_classes(classes: np.ndarray, axis: Any, noun: str) -> list[int]:
    """Return each class's index among the labels of one axis of a frame."""
    index_of_label = {to_class_key(label): index for index, label in enumerate(axis)}
    if len(index_of_label) < len(axis):
        raise ParameterError(f"cost_matrix has two {noun}s with the same label.")
    for label in classes:
        if to_class_key(label) not in index_of_label:
            raise ParameterError(
                f"cost_matrix has no {noun} for the class {label}. It has {axis.tolist()}."
            )
    return [index_of_label[to_class_key(label)] for label in classes]


def select_class(probabilities: np.ndarray, costs: np.ndarray | None) -> np.ndarray:
    """Return the class of minimum expected cost along the last axis; the first wins a tie."""
    if costs is None:
        return probabilities.argmax(axis=-1)
    expected = probabilities @ costs
    return (expected <= expected.min(axis=-1, keepdims=True) * COST_TIE_FACTOR).argmax(axis=-1)
