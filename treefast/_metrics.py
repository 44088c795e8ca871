"""The `score` methods, which accept every label type that `fit` does."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from treefast.data.categories import normalize_categories
from treefast.data.columns import CategoricalColumn
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.targets import read_classes
from treefast.data.weights import read_weights


def compute_accuracy(y: Any, predicted: np.ndarray, sample_weight: Any = None) -> float:
    """Return the weighted fraction of rows that are correct in every output."""
    n_rows = len(predicted)
    true_targets, predicted_targets = read_classes(y, n_rows), read_classes(predicted, n_rows)
    if len(true_targets.classes) != len(predicted_targets.classes):
        raise ValueError(
            f"y has {len(true_targets.classes)} column(s), "
            f"but the model has {len(predicted_targets.classes)}."
        )
    is_correct = np.ones(n_rows, bool)
    for output, classes in enumerate(
        zip(true_targets.classes, predicted_targets.classes, strict=True)
    ):
        true_labels, predicted_labels = (
            normalize_categories(CategoricalColumn(np.empty(0), each)) for each in classes
        )
        if isinstance(true_labels[0], str) != isinstance(predicted_labels[0], str):
            raise ValueError(
                f"y has labels such as {true_labels[0]!r}, but the model's are such as "
                f"{predicted_labels[0]!r}: only one of them is text."
            )
        code_of_label = {label: code for code, label in enumerate(true_labels)}
        true_codes = np.array([code_of_label.get(label, -1) for label in predicted_labels])
        is_correct &= (
            true_codes[predicted_targets.codes[:, output]] == true_targets.codes[:, output]
        )
    return float(np.average(is_correct, weights=read_weights(sample_weight, n_rows)))


class ClassifierScoreMixin(ClassifierMixin):
    """Replaces scikit-learn's `score`, which rejects dates, intervals and object labels."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the weighted fraction of rows that `predict` gets correct in every output."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        return compute_accuracy(y, self.predict(X), sample_weight)


class RegressorScoreMixin(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², of `predict`."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)
