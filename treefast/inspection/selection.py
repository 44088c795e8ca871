"""Feature selection by out-of-bag permutation importance."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from treefast._param_validation import (
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Constraint,
    check_parameters,
    fraction,
    generate_init,
    instance_of,
    integer,
    one_of,
)
from treefast.data.indexing import match_columns, take_subset
from treefast.data.label_matching import open_for_prediction
from treefast.data.training_set import set_fitted_attributes
from treefast.ensemble.base import BaseBagged
from treefast.inspection.importance import oob_permutation_importance
from treefast.tree.parameter_resolution import resolve_max_features

AVERAGES: dict[str, Any] = {"mean": np.mean, "median": np.median}
ANY_NUMBER = Constraint("a number", lambda value: isinstance(value, Real) and value == value)


@generate_init()
class OOBImportanceSelector(AutoRequestMixin, MetaEstimatorMixin, SelectorMixin, BaseEstimator):
    """Selects features by out-of-bag permutation importance. A DataFrame stays a DataFrame.

    Parameters
    ----------
    estimator : treefast forest or bagging ensemble
        A clone of it is fitted.
    threshold : float, "mean" or "median", optional
        The minimum importance to keep. By default "mean", or no limit if `max_features` is given.
    max_features : int or float, optional
        The maximum number to keep, or a fraction of the features. Ties favor the lower index.
    random_state : int or RandomState, optional
        Seeds the permutations, and the ensemble if its `random_state` is None.
    n_jobs : int, optional
        The number of threads for the permutations.

    Attributes
    ----------
    estimator_ : the fitted ensemble
    importances_, importances_std_ : arrays of shape (n_features,)
        The mean and standard deviation over the base estimators.
    threshold_, support_, n_features_in_, feature_names_in_ : as in scikit-learn.

    Examples
    --------
    >>> import pandas as pd
    >>> from treefast import OOBImportanceSelector, RandomForestClassifier
    >>> X = pd.DataFrame({"color": ["red", "blue"] * 50, "size": [1, 1, 2, 2] * 25})
    >>> selector = OOBImportanceSelector(RandomForestClassifier(), random_state=0)
    >>> selector.fit_transform(X, ["warm", "cool"] * 50).columns.tolist()
    ['color']
    """

    _constraints: ClassVar = {
        "estimator": instance_of("a treefast forest or bagging ensemble", BaseBagged),
        "threshold": NONE | ANY_NUMBER | one_of(*AVERAGES),
        "max_features": NONE | integer(1) | fraction(),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    estimator: Any
    _: KW_ONLY
    threshold: float | str | None = None
    max_features: float | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the ensemble, compute the importances, and select the features."""
        check_parameters(self, self._constraints)
        ensemble = clone(self.estimator)
        if ensemble.random_state is None:
            ensemble.set_params(random_state=self.random_state)
        result = oob_permutation_importance(
            ensemble.fit(X, y, sample_weight),
            X,
            y,
            sample_weight=sample_weight,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        importances = result.importances_mean
        threshold = self._resolve_threshold(importances)
        support = importances >= threshold
        n_selected = resolve_max_features(self.max_features, len(importances))
        support[np.argsort(-importances, kind="stable")[n_selected:]] = False
        fitted = {
            "estimator_": ensemble,
            "importances_": importances,
            "importances_std_": result.importances_std,
            "threshold_": threshold,
            "support_": support,
            "n_features_in_": ensemble.n_features_in_,
        }
        if hasattr(ensemble, "feature_names_in_"):
            fitted["feature_names_in_"] = ensemble.feature_names_in_
        set_fitted_attributes(self, fitted)
        return self

    def _resolve_threshold(self, importances: np.ndarray) -> float:
        threshold = self.threshold
        if threshold is None:
            threshold = "mean" if self.max_features is None else -np.inf
        if isinstance(threshold, str):
            # The mean of equal numbers may round to above them all.
            return float(min(AVERAGES[threshold](importances), importances.max()))
        return float(threshold)

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X, without converting them."""
        columns = self.get_support(indices=True)
        schema, estimator_name = self.estimator_.schema_, type(self).__name__
        first = X[0] if isinstance(X, list | tuple) and X else X
        if not isinstance(first, Mapping) or issparse(X):
            return take_subset(match_columns(X, schema, estimator_name), None, columns)
        table = open_for_prediction(X, schema.labels, estimator_name)
        labels, positions = table.labels or [], schema.locate_columns(table, estimator_name)
        selected = [labels[positions[column]] for column in columns]
        if isinstance(X, Mapping):
            return {label: X.get(label) for label in selected}
        return [{label: row.get(label) for label in selected} for row in X]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inner.allow_nan, inner.sparse
        tags.target_tags.required = True
        return tags
