"""Base classes of the baseline classifiers: input validation, `fit` and prediction."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from treefast._metrics import ClassifierScoreMixin
from treefast._param_validation import Constraint, check_parameters
from treefast._snapshot import take_snapshot
from treefast.data import EncodedFeatures, Schema
from treefast.data.input_table import check_dense
from treefast.data.training_set import (
    TrainingSet,
    check_one_output,
    read_training_set,
    set_fitted_attributes,
)


class Baseline(AutoRequestMixin, ClassifierScoreMixin, BaseEstimator):
    """A single-output classifier. Subclasses define `_constraints` and `_learn`."""

    _constraints: ClassVar[dict[str, Constraint]] = {}
    categorical_features: Any
    schema_: Schema
    classes_: np.ndarray

    def _learn(self, data: TrainingSet) -> dict[str, Any]:
        """Return the fitted attributes."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
            Numeric, text, categorical, datetime and missing values need no preprocessing.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Rows with zero weight are ignored.
        """
        check_parameters(self, self._constraints)
        check_dense(X, "X")
        data = read_training_set(
            X,
            y,
            sample_weight,
            is_classification=True,
            categorical_features=self.categorical_features,
            class_weight=getattr(self, "class_weight", None),
        )
        check_one_output(data, y, type(self).__name__)
        set_fitted_attributes(self, data.get_fitted_attributes() | self._learn(data))
        return self

    def _encode(self, X: Any) -> EncodedFeatures:
        if "schema_" not in self.__dict__:
            check_is_fitted(self, "schema_")
        check_dense(X, "X")
        return self.schema_.encode(X, type(self).__name__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ProbabilisticBaseline(Baseline):
    def _compute_probabilities(self, X: EncodedFeatures) -> np.ndarray:
        """Return an array of shape (n_samples, n_classes)."""
        raise NotImplementedError

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the class probabilities of each row."""
        self = take_snapshot(self)
        return self._compute_probabilities(self._encode(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class. The first in `classes_` wins a tie."""
        self = take_snapshot(self)
        probabilities = self.predict_proba(X)
        return self.classes_.take(probabilities.argmax(axis=1))
