"""AdaBoost classification by SAMME."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from treefast._metrics import compute_accuracy
from treefast._param_validation import (
    CLASS_WEIGHT,
    ParameterError,
    generate_init,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet
from treefast.ensemble.adaboost._aggregation import sum_votes
from treefast.ensemble.adaboost.algorithms import (
    CHANCE_MARGIN,
    BoostingAlgorithm,
    RoundResult,
    RoundTrainer,
    Samme,
)
from treefast.ensemble.adaboost.base import SHARED_PARAMETERS, BaseAdaBoost
from treefast.ensemble.tree_trainer import is_builtin_tree
from treefast.tree import DecisionTreeClassifier
from treefast.tree.outputs import LogProbabilityMixin

# Under extreme class weights, any first stump has an error near 0 and outvotes all later ones.
# This limit keeps it from giving that vote to a pure leaf of a class with negligible weight.
MIN_WEIGHT_FRACTION_LEAF = 1e-6


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class AdaBoostClassifier(LogProbabilityMixin, BaseAdaBoost):
    """A weighted vote of classifiers, each trained with more weight on misclassified rows.

    Parameters
    ----------
    estimator : classifier whose `fit` takes `sample_weight`, optional
        By default, a treefast tree of depth 1. treefast's trees presort X only once.
    class_weight : dict or "balanced", optional
        Multiplies the weights of the first round. The default tree then has
        ``min_weight_fraction_leaf=1e-6``.
    {shared}
    classes_, n_classes_ : as in scikit-learn.
    has_weight_ : array of bool of shape (n_classes,)
        False for a class whose rows all have zero weight. Its probability is zero.

    Examples
    --------
    >>> from treefast import AdaBoostClassifier
    >>> X, y = [[0], [1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out", "out"]
    >>> AdaBoostClassifier().fit(X, y).predict([[0.2], [2.5], [7]]).tolist()
    ['out', 'in', 'out']
    """

    random_state: Any = None
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0
    n_jobs: int | None = None
    verbose: int = 0

    _metric = staticmethod(compute_accuracy)
    _constraints: ClassVar = BaseAdaBoost._constraints | {"class_weight": CLASS_WEIGHT}

    @property
    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        fraction = 0.0 if self.class_weight is None else MIN_WEIGHT_FRACTION_LEAF
        return DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=fraction)

    def _make_prototype(self) -> Any:
        prototype = super()._make_prototype()
        if not is_builtin_tree(prototype) and not has_fit_parameter(prototype, "sample_weight"):
            raise ParameterError(
                f"{type(prototype).__name__} cannot be boosted: its fit takes no sample_weight."
            )
        return prototype

    def _make_algorithm(self, data: TrainingSet, trainer: RoundTrainer) -> BoostingAlgorithm:
        return Samme(data, trainer, self.learning_rate)

    def _get_extra_attributes(self, algorithm: Samme, first: RoundResult) -> dict[str, Any]:
        if first.error > algorithm.chance_error + CHANCE_MARGIN:
            raise ValueError(
                f"The estimator is worse than random guessing, so it cannot be boosted: its "
                f"error is {first.error:.3g}, against {algorithm.chance_error:.3g}."
            )
        return {"has_weight_": algorithm.has_weight}

    def _compute_vote_fractions(self, X: Any) -> np.ndarray:
        """Return each class's fraction of the members' weight, of shape (n_rows, n_classes)."""
        X, weights = self._encode_features(X), self._member_weights
        votes = self._member_predictor.aggregate(
            self.estimators_,
            X,
            lambda predictions: sum_votes(predictions, weights, self.n_classes_),
        )
        return np.divide(votes, weights.cumsum()[-1], out=votes)

    def _iter_vote_fractions(self, X: Any) -> Iterator[np.ndarray]:
        X, weights, predictor = (
            self._encode_features(X),
            self._member_weights,
            self._member_predictor,
        )
        votes = np.zeros(())
        for index, total in enumerate(weights.cumsum()):
            predictions = predictor.predict_member(self.estimators_[index], X)
            votes = votes + sum_votes(
                predictions[None], weights[index : index + 1], self.n_classes_
            )
            yield votes / total

    def _select_classes(self, fractions: np.ndarray) -> np.ndarray:
        return self.classes_.take(fractions.argmax(axis=1))

    @property
    def _n_other_classes(self) -> int:
        return max(int(np.count_nonzero(self.has_weight_)) - 1, 1)

    def _compute_margins(self, fractions: np.ndarray) -> np.ndarray:
        """A member adds its weight to its class, and subtracts it evenly from the others."""
        return fractions - (1 - fractions) / self._n_other_classes

    def _compute_decision(self, fractions: np.ndarray) -> np.ndarray:
        if self.n_classes_ == 1:
            return np.zeros_like(fractions)
        margins = self._compute_margins(fractions)
        return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins

    def _compute_probabilities(self, fractions: np.ndarray) -> np.ndarray:
        first = self.estimators_[0]
        if len(self.estimators_) == 1 and is_builtin_tree(first) and first.tree_.node_count == 1:
            return np.repeat(first.tree_.value[0], len(fractions), axis=0)
        odds = np.exp(self._compute_margins(fractions) / self._n_other_classes) * self.has_weight_
        return odds / odds.sum(axis=1, keepdims=True)

    @accept_dask
    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the largest weighted vote. The first in `classes_` wins a tie."""
        self = take_snapshot(self)
        return self._select_classes(self._compute_vote_fractions(X))

    @accept_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's margin or, for two classes, the second's minus the first's."""
        self = take_snapshot(self)
        return self._compute_decision(self._compute_vote_fractions(X))

    @accept_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the softmax of the margins. It ranks the classes, but is not calibrated."""
        self = take_snapshot(self)
        return self._compute_probabilities(self._compute_vote_fractions(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        self = take_snapshot(self)
        yield from map(self._select_classes, self._iter_vote_fractions(X))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each round."""
        self = take_snapshot(self)
        yield from map(self._compute_decision, self._iter_vote_fractions(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each round."""
        self = take_snapshot(self)
        yield from map(self._compute_probabilities, self._iter_vote_fractions(X))
