"""Compares a classifier's predictions with true labels, and computes misclassification costs."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from treefast.data import ClassTargets, read_classes
from treefast.data.evaluation_set import recode_classes


def check_classifier(model: Any, caller_name: str) -> None:
    is_estimator = hasattr(model, "__sklearn_tags__") and not isinstance(model, type)
    if not (is_estimator and is_classifier(model)):
        actual = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise TypeError(f"{caller_name} needs a classifier, but got {actual}.")


def check_single_target(n_targets: int, source: str) -> None:
    if n_targets > 1:
        raise ValueError(f"Only one target can be evaluated, but {source} has {n_targets}.")


def read_labels(y: Any, n_rows: int) -> ClassTargets:
    labels = read_classes(y, n_rows)
    check_single_target(len(labels.classes), "y")
    return labels


def read_true_labels(model: Any, y: Any, n_rows: int) -> ClassTargets:
    """Encode `y` as indices into `model.classes_`, extended by any unseen labels."""
    labels = read_labels(y, n_rows)
    if isinstance(model.classes_, list):
        raise ValueError("Only one target can be evaluated, but model.classes_ is a list.")
    y_true = recode_classes(labels, [np.asarray(model.classes_)])
    check_labels_match(y_true.codes, model.classes_, labels.classes[0])
    return y_true


def check_labels_match(codes: np.ndarray, known: np.ndarray, labels: np.ndarray) -> None:
    """Raise if every label is unseen, which suggests a type mismatch such as 1 and "1"."""
    if codes.min() >= len(known):
        raise ValueError(
            f"None of y's labels, such as {labels[-1:].tolist()[0]!r}, is among the model's "
            f"classes, such as {np.asarray(known)[:1].tolist()[0]!r}."
        )


def encode_predictions(predictions: Any, labels: ClassTargets) -> np.ndarray:
    """Encode `predictions` as indices into the classes of `labels`."""
    return recode_classes(read_labels(predictions, len(predictions)), labels.classes).codes[:, 0]


def find_misclassified(model: Any, X: Any, y: Any) -> np.ndarray:
    """Return a mask of the rows that a fitted classifier misclassifies."""
    predictions = model.predict(X)
    y_true = read_true_labels(model, y, len(predictions))
    return encode_predictions(predictions, y_true) != y_true.codes[:, 0]


def compute_costs(costs: np.ndarray, y_true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each prediction's cost. As in pruning, a label unseen in `fit` has the maximum."""
    padded = np.vstack([costs, np.full(len(costs), costs.max())])
    return padded[y_true.clip(max=len(costs)), predicted]
