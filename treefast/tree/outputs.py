"""Mixins that convert leaf values, of shape (n_rows, n_outputs, n_classes), to predictions."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from treefast._cost_matrix import select_class
from treefast._metrics import ClassifierScoreMixin, RegressorScoreMixin
from treefast.data.partitioned.prediction import accept_dask


class LogProbabilityMixin(ClassifierScoreMixin):
    """A classifier that has `predict_proba`."""

    @accept_dask
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return self._compute_log_probabilities(self.predict_proba(X))

    def _compute_log_probabilities(self, probabilities: Any) -> Any:
        with np.errstate(divide="ignore"):
            return (
                list(map(np.log, probabilities))
                if isinstance(probabilities, list)
                else np.log(probabilities)
            )


class ClassifierOutputMixin(LogProbabilityMixin):
    classes_: Any
    n_outputs_: int

    def _decode_targets(self, codes: np.ndarray) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self.classes_.take(codes[:, 0])
        outputs = [classes.take(each) for classes, each in zip(self.classes_, codes.T, strict=True)]
        is_mixed = len({output.dtype.kind for output in outputs}) > 1
        return np.stack(outputs, axis=1, dtype=object if is_mixed else None)

    def _to_predictions(self, probabilities: np.ndarray) -> np.ndarray:
        return self._decode_targets(
            select_class(probabilities, getattr(self, "cost_matrix_", None))
        )

    def _format_probabilities(self, probabilities: np.ndarray) -> Any:
        if self.n_outputs_ == 1:
            return probabilities[:, 0]
        return [
            probabilities[:, output, : len(classes)] for output, classes in enumerate(self.classes_)
        ]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RegressorOutputMixin(RegressorScoreMixin):
    n_outputs_: int

    def _decode_targets(self, numbers: np.ndarray) -> np.ndarray:
        return numbers[:, 0] if self.n_outputs_ == 1 else numbers

    def _to_predictions(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0, 0] if self.n_outputs_ == 1 else values[:, :, 0]
