"""The initial predictions of an exact booster: a constant, or those of the `init` estimator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from treefast.data.indexing import match_columns, open_indexable, take_subset
from treefast.data.input_table import open_features
from treefast.data.training_set import list_classes
from treefast.ensemble.boosting.datasets import FitInput
from treefast.ensemble.boosting.links import apply_inverse_link, apply_link
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.foreign import predict_external


@dataclass(frozen=True, eq=False)
class Constant:
    """The default `init_`: the constant raw prediction `scores` before the first round."""

    link: str
    scores: np.ndarray
    classes: np.ndarray | None

    @property
    def constant_(self) -> np.ndarray:
        """A regressor's first prediction, shaped as in scikit-learn's `DummyRegressor`."""
        return apply_inverse_link(self.link, self.scores[None]).reshape(1, -1)

    @property
    def class_prior_(self) -> np.ndarray:
        """A classifier's first probabilities, as in scikit-learn's `DummyClassifier`."""
        return self.constant_[0]

    def predict_proba(self, X: Any) -> np.ndarray:
        return apply_inverse_link(self.link, np.tile(self.scores, (open_features(X).n_rows, 1)))

    def predict(self, X: Any) -> np.ndarray:
        predictions = self.predict_proba(X)
        return predictions if self.classes is None else self.classes[predictions.argmax(axis=1)]


def fit_init_estimator(init: Any, training: FitInput, loss: Loss) -> Any:
    """A regressor learns the targets that remain without the offset."""
    if training.offset is not None and training.data.classes is None:
        offset = training.offset.mean(axis=1, keepdims=True)
        training = replace(training, data=loss.remove_offset(training.data, offset))
    data = training.data
    rows = np.arange(len(data.y)) if data.weights is None else np.flatnonzero(data.weights)
    X = take_subset(open_indexable(training.X)[0], training.get_input_rows(rows), None)
    init = clone(init, safe=False)
    weights = {}
    if data.weights is not None and (data.weights[rows] != 1).any():
        weights["sample_weight"] = data.weights[rows]
    try:
        init.fit(X, training.decode_targets(rows), **weights)
    except TypeError as error:
        if "sample_weight" not in str(error):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights."
        ) from error
    if loss.link == "log" and (minimum := np.min(init.predict(X))) <= 0:
        raise ValueError(f"Under the log link, init must predict positive values, got {minimum}.")
    return init


def predict_init_estimator(model: Any, X: Any, rows: np.ndarray | None) -> np.ndarray:
    X = take_subset(match_columns(X, model.schema_, type(model).__name__), rows, None)
    classes = list_classes(model)
    if classes is None or hasattr(model.init_, "classes_"):
        predictions = predict_external(model.init_, X, classes, False).reshape(X.shape[0], -1)
    else:  # The columns are in the order of the sorted classes.
        predictions = np.asarray(model.init_.predict_proba(X), np.float64)
        if predictions.shape != (expected_shape := (X.shape[0], len(classes[0]))):
            raise ValueError(
                f"init.predict_proba returned shape {predictions.shape}, expected {expected_shape}."
            )
    raw_predictions = apply_link(model.stages_.link, predictions)
    if not np.isfinite(raw_predictions).all():
        raise ValueError("The initial estimator's predictions are not all finite.")
    return np.add(raw_predictions, model.stages_.baseline, order="C")
