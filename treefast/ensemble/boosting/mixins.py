"""Converts a booster's raw predictions to classes, probabilities or regression values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from treefast._metrics import compute_accuracy
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.partitioned.prediction import accept_dask
from treefast.ensemble.boosting.links import apply_inverse_link, squeeze_outputs
from treefast.ensemble.boosting.prediction import BoostedModel
from treefast.tree.outputs import LogProbabilityMixin


class BoostedClassifier(LogProbabilityMixin, BoostedModel):
    classes_: np.ndarray

    def _convert_raw_predictions(self, raw_predictions: np.ndarray) -> np.ndarray:
        is_softmax = self.stages_.link == "softmax"
        return self.classes_.take(
            raw_predictions.argmax(axis=1) if is_softmax else raw_predictions[:, 0] > 0
        )

    def _compute_probabilities(self, raw_predictions: np.ndarray) -> np.ndarray:
        return apply_inverse_link(self.stages_.link, raw_predictions)

    @accept_dask
    def decision_function(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the raw scores: one column per class, or a vector for the second of two."""
        return squeeze_outputs(self._get_snapshot()._raw_predict(X, offset))

    @accept_dask
    def predict_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return each row's probability of each class."""
        model = self._get_snapshot()
        return model._compute_probabilities(model._raw_predict(X, offset))

    @accept_dask
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        return self._compute_log_probabilities(self.predict_proba(X, offset=offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `decision_function` would return after each round."""
        return map(squeeze_outputs, self._get_snapshot()._staged_raw_predict(X, offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield what `predict_proba` would return after each round."""
        model = self._get_snapshot()
        return map(model._compute_probabilities, model._staged_raw_predict(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return the weighted fraction of rows that `predict` gets correct."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        return compute_accuracy(y, self.predict(X, offset=offset), sample_weight)


class BoostedRegressor(RegressorMixin, BoostedModel):
    def _convert_raw_predictions(self, raw_predictions: np.ndarray) -> np.ndarray:
        return apply_inverse_link(self.stages_.link, raw_predictions)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Return R² of `predict` or, for a list of quantiles, their mean D² of the pinball loss."""
        warn_if_reordered(X, y=y, sample_weight=sample_weight)
        model = self._get_snapshot()
        predictions = model.predict(X, offset=offset)
        if model.stages_.link != "sorted":
            return r2_score(y, predictions, sample_weight=sample_weight)
        scores = [
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=quantile)
            for column, quantile in zip(predictions.T, model._get_quantile(), strict=True)
        ]
        return float(np.mean(scores))
