"""The expected misclassification cost, and the decisions that minimize it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treefast._cost_matrix import read_costs, select_class
from treefast.data import read_weights
from treefast.evaluation.formatting import format_table
from treefast.evaluation.misclassification import (
    check_classifier,
    compute_costs,
    encode_predictions,
    read_true_labels,
)


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class ExpectedCost:
    """The decisions of minimum expected cost, and their mean cost per row.

    Attributes
    ----------
    decisions : array of shape (n_samples,)
        Each row's label of minimum expected cost. The first in `classes` wins a tie.
    risks : array of shape (n_samples, n_classes)
        The expected cost of predicting each of `classes`.
    expected : float
        The decisions' mean cost, if the model's probabilities are calibrated.
    actual, actual_of_predict : float, or None without y
        The mean cost against the true labels: of the decisions, and of the model's `predict`.

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[0]] * 4, ["ill", "well", "well", "well"])
    >>> expected_cost(model, [[0]], cost_matrix=[[0, 10], [1, 0]]).risks.tolist()
    [[0.75, 2.5]]
    """

    classes: np.ndarray
    decisions: np.ndarray
    risks: np.ndarray
    expected: float
    actual: float | None
    actual_of_predict: float | None

    def __repr__(self) -> str:
        costs = {
            "least-cost decisions, expected": self.expected,
            "least-cost decisions, actual": self.actual,
            "the model's predict, actual": self.actual_of_predict,
        }
        rows = [[name, f"{cost:.4g}"] for name, cost in costs.items() if cost is not None]
        return f"Mean cost of {len(self.decisions):,} row(s)\n{format_table(rows, '<<')}"


def expected_cost(
    model: Any, X: Any, y: Any = None, *, cost_matrix: Any, sample_weight: Any = None
) -> ExpectedCost:
    """Return each row's decision of minimum expected cost, and what those decisions cost.

    Parameters
    ----------
    model : fitted classifier with `predict_proba`
    X : table
    y : array-like of shape (n_samples,), optional
        True labels, for the actual costs. A label unseen in `fit` has the highest cost.
    cost_matrix : array-like of shape (n_classes, n_classes)
        The cost of predicting the column's class for the row's, in the order of `classes_`.
        A pandas frame is matched by its labels.
    sample_weight : array-like of shape (n_samples,), optional

    Returns
    -------
    ExpectedCost

    Examples
    --------
    >>> from treefast import DecisionTreeClassifier
    >>> X, y = [[0]] * 4, ["ill", "well", "well", "well"]
    >>> model = DecisionTreeClassifier().fit(X, y)
    >>> expected_cost(model, X, y, cost_matrix=[[0, 10], [1, 0]])
    Mean cost of 4 row(s)
    least-cost decisions, expected  0.75
    least-cost decisions, actual    0.75
    the model's predict, actual     2.5
    """
    check_classifier(model, "expected_cost")
    if not hasattr(model, "predict_proba"):
        raise TypeError(f"expected_cost needs predict_proba, which {type(model).__name__} lacks.")
    probabilities = model.predict_proba(X)
    if isinstance(probabilities, list):
        raise ValueError("Only one target can be evaluated, but predict_proba returned a list.")
    if not np.isfinite(probabilities).all():
        raise ValueError(f"{type(model).__name__}.predict_proba returned NaN or infinity.")
    classes = np.asarray(model.classes_)
    if (costs := read_costs(cost_matrix, [classes])) is None:
        raise ValueError("expected_cost needs a cost_matrix, but got None.")
    weights = read_weights(sample_weight, len(probabilities))
    risks, chosen = probabilities @ costs, select_class(probabilities, costs)
    actual = actual_of_predict = None
    if y is not None:
        y_true = read_true_labels(model, y, len(probabilities))
        actual, actual_of_predict = (
            float(np.average(compute_costs(costs, y_true.codes[:, 0], codes), weights=weights))
            for codes in (chosen, encode_predictions(model.predict(X), y_true))
        )
    expected = float(np.average(risks.min(axis=1), weights=weights))
    return ExpectedCost(classes, classes[chosen], risks, expected, actual, actual_of_predict)
