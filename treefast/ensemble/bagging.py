"""Bagging of any estimator."""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from treefast._param_validation import (
    BOOLEAN,
    NONE,
    ParameterError,
    fraction,
    generate_init,
    integer,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.data.indexing import take_subset
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet, list_classes
from treefast.ensemble.bags import Bag, draw_features, list_bag_features
from treefast.ensemble.base import BaggedClassifier, BaggedRegressor, BaseBagged
from treefast.ensemble.foreign import ExternalTrainer, predict_external
from treefast.ensemble.meta import ESTIMATOR
from treefast.ensemble.metadata_routing import MetadataRoutingMixin
from treefast.ensemble.tree_trainer import EstimatorTrainer, TreeTrainer, is_builtin_tree
from treefast.tree import DecisionTreeClassifier, DecisionTreeRegressor

SHARED_PARAMETERS = """\
    estimator : estimator, optional
        By default, a treefast decision tree. treefast's trees presort X only once.
    n_estimators : int, default=10
    max_samples : int or float, optional
        How many rows to draw; a float is a fraction of the rows.
    max_features : int or float, default=1.0
        How many features to draw for each member; a float is a fraction of the features.
    bootstrap, bootstrap_features : bool, default=True and False
        Draw rows, and features, with replacement.
    oob_score, warm_start, random_state, verbose
        As in the forests.
    categorical_features, category_penalty
        As in the forests, for treefast's trees. "from_dtype" leaves the tree's own setting,
        and `category_penalty` multiplies a CART tree's own.
    n_jobs : int, optional
        Threads for treefast's trees, and joblib's jobs for other estimators.

    Attributes
    ----------
    estimators_ : list of fitted estimators
    estimators_features_ : list of arrays
        The features that each member may use. A treefast tree still takes all columns of X.
    estimator_, estimators_samples_, oob_score_, oob_decision_function_, oob_prediction_,
    oob_errors_, n_features_in_, feature_names_in_, classes_, n_classes_ : as in the forests."""


@generate_init()
class BaseBagging(MetadataRoutingMixin, BaseBagged):
    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: Any = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0

    _verb = "bag"
    _tree_type: ClassVar[Any]
    _constraints: ClassVar = BaseBagged._constraints | {
        "estimator": NONE | ESTIMATOR,
        "max_features": integer(1) | fraction(),
        "bootstrap_features": BOOLEAN,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Train the members. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : any input that `estimator` accepts
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, rows of low weight are drawn less often. Zero excludes a row.
        **fit_params
            For each member's `fit`. One with an entry for each row is sampled with the rows.
            Those that only a callback requests go to that callback.
        """
        metadata, fit_params = fit_params, self._route_params("fit", fit_params)
        if "sample_weight" in fit_params:  # Routed under an alias. It is applied through the bags.
            if sample_weight is not None:
                raise ValueError(
                    "sample_weight was passed twice: directly, and by a routing alias."
                )
            sample_weight = fit_params.pop("sample_weight")
        return self._fit(X, y, sample_weight, fit_params, metadata)

    @property
    def _template(self) -> Any:
        return self._tree_type() if self.estimator is None else self.estimator

    @property
    def _class_weight(self) -> Any:
        """A tree with "balanced" balances its own training rows, which are one bag."""
        tree = self._template
        class_weight = getattr(tree, "class_weight", None) if is_builtin_tree(tree) else None
        return "balanced_subsample" if class_weight == "balanced" else class_weight

    def _draw_bags(self, data: TrainingSet, n_fitted: int) -> tuple[list[Bag], np.ndarray | None]:
        row_bags, weights = super()._draw_bags(data, n_fitted)
        bags = []
        for bag in row_bags:
            features = draw_features(
                bag.seed, data.schema.n_features, self.max_features, self.bootstrap_features
            )
            if features is not None and data.schema.labels and not is_builtin_tree(self._template):
                features = np.unique(features)  # A frame cannot have a column twice.
            bags.append(replace(bag, features=features))
        return bags, weights

    def _make_trainer(self, data: TrainingSet, **fit_params: Any) -> EstimatorTrainer:
        prototype = self._make_prototype()
        if self._is_warm_start and is_builtin_tree(prototype) != is_builtin_tree(self.estimator_):
            raise ParameterError(
                "With warm_start, treefast's trees cannot be combined with other estimators: "
                f"estimator={prototype!r}, but estimator_={self.estimator_!r}."
            )
        if not is_builtin_tree(prototype):
            targets = self._with_attributes(data.get_fitted_attributes())._decode_targets(data.y)
            return ExternalTrainer(prototype, data, targets, fit_params)
        groups = fit_params.pop("groups", None)
        if fit_params:
            raise TypeError(f"treefast's trees have no fit parameters {list(fit_params)}.")
        balance_each_bag = self._class_weight == "balanced_subsample"
        return TreeTrainer(
            prototype, data, self._get_extra_params(prototype), balance_each_bag, groups
        )

    def _average_predictions(
        self, selection: slice, X: Any, rows: np.ndarray | None, is_hard_voting: bool, **params: Any
    ) -> np.ndarray:
        if is_builtin_tree(self.estimator_):
            if params:
                raise TypeError(f"treefast's trees predict without parameters {list(params)}.")
            return super()._average_predictions(selection, X, rows, is_hard_voting)
        classes = list_classes(self)
        members, total = self.estimators_[selection], np.zeros(())
        for member, bag in zip(members, self.bags_[selection], strict=True):
            subset = take_subset(X, rows, bag.features)
            total = total + predict_external(member, subset, classes, is_hard_voting, **params)
        return total / len(members)

    def _predict_with_params(self, caller: str, X: Any, params: dict[str, Any]) -> np.ndarray:
        params = self._route_params(caller, params)
        return self._average_predictions(
            slice(None), self._encode_features(X), None, self._is_hard_voting, **params
        )

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        """The features that were drawn for each member, in column order."""
        self = take_snapshot(self)
        return list_bag_features(self.bags_, self.n_features_in_)


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class BaggingClassifier(BaggedClassifier, BaseBagging):
    """Copies of a classifier, each trained on a random sample of the rows and features.

    Parameters
    ----------
    voting : {"soft", "hard"}, default="soft"
        Average the members' probabilities, or count their votes. A member without
        `predict_proba` always votes.
    {shared}

    Examples
    --------
    >>> from treefast import BaggingClassifier, C45Classifier
    >>> X, y = [["sun"], ["rain"]] * 20, ["walk", "bus"] * 20
    >>> BaggingClassifier(C45Classifier(), random_state=0).fit(X, y).predict([["rain"]]).tolist()
    ['bus']
    """

    voting: str = "soft"

    _tree_type = DecisionTreeClassifier
    _constraints: ClassVar = BaseBagging._constraints | {"voting": one_of("soft", "hard")}

    @accept_dask
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return each row's most probable or minimum-cost class. `params` go to the members."""
        self = take_snapshot(self)
        return self._to_predictions(self._predict_with_params("predict", X, params))

    @accept_dask
    def predict_proba(self, X: Any, **params: Any) -> Any:
        """Return the members' mean probabilities or, with hard voting, the vote fractions."""
        self = take_snapshot(self)
        return self._format_probabilities(self._predict_with_params("predict_proba", X, params))

    @accept_dask
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        return self._compute_log_probabilities(self.predict_proba(X, **params))

    @available_if(lambda self: hasattr(self._template, "decision_function"))
    @accept_dask
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean decision function of the members whose bags had every class."""
        self = take_snapshot(self)
        X, params = self._encode_features(X), self._route_params("decision_function", params)
        scores = [
            member.decision_function(take_subset(X, None, bag.features), **params)
            for member, bag in zip(self.estimators_, self.bags_, strict=True)
            if len(getattr(member, "classes_", ())) == len(self.classes_)
        ]
        if not scores:
            raise ValueError(
                "decision_function requires a base estimator that was trained on all "
                f"{len(self.classes_)} classes, but there is none."
            )
        return np.mean(scores, axis=0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output
        return tags


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init()
class BaggingRegressor(BaggedRegressor, BaseBagging):
    """Copies of a regressor, each trained on a random sample of the rows and features.

    Parameters
    ----------
    {shared}

    Examples
    --------
    >>> from treefast import BaggingRegressor
    >>> X = [["small"], ["large"]] * 20
    >>> BaggingRegressor(random_state=0).fit(X, [1, 5] * 20).predict([["large"]]).tolist()
    [5.0]
    """

    _tree_type = DecisionTreeRegressor

    @accept_dask
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Return the mean of the members' predictions. `params` go to the members."""
        self = take_snapshot(self)
        return self._to_predictions(self._predict_with_params("predict", X, params))
