"""AdaBoost by R2, which predicts its members' weighted median."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import r2_score

from treefast._metrics import RegressorScoreMixin
from treefast._param_validation import (
    generate_init,
    one_of,
    with_shared_parameters,
)
from treefast._snapshot import take_snapshot
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet
from treefast.ensemble.adaboost._aggregation import compute_weighted_medians
from treefast.ensemble.adaboost.algorithms import (
    R2,
    BoostingAlgorithm,
    RoundTrainer,
)
from treefast.ensemble.adaboost.base import SHARED_PARAMETERS, BaseAdaBoost
from treefast.tree import DecisionTreeRegressor


@with_shared_parameters(SHARED_PARAMETERS)
@generate_init(kw_only=True)
class AdaBoostRegressor(RegressorScoreMixin, BaseAdaBoost):
    """AdaBoost.R2: the weighted median of regressors that are trained on reweighted rows.

    Parameters
    ----------
    estimator : regressor, optional
        By default, a treefast tree of depth 3. treefast's trees presort X only once.
    loss : {"linear", "square", "exponential"}, default="linear"
        The loss of a row, as a function of its absolute residual divided by the largest one.
    {shared}

    Examples
    --------
    >>> from treefast import AdaBoostRegressor
    >>> X = [["small"], ["large"]] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, [1, 5] * 20).predict([["large"]]).tolist()
    [5.0]
    """

    loss: str = "linear"
    random_state: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0
    n_jobs: int | None = None
    verbose: int = 0

    _metric = staticmethod(r2_score)
    _constraints: ClassVar = BaseAdaBoost._constraints | {
        "loss": one_of("linear", "square", "exponential")
    }

    @property
    def _template(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    def _make_algorithm(self, data: TrainingSet, trainer: RoundTrainer) -> BoostingAlgorithm:
        return R2(data, trainer, self.learning_rate, self.loss)

    @accept_dask
    def predict(self, X: Any) -> np.ndarray:
        """Return the weighted median of the members' predictions."""
        self = take_snapshot(self)
        X, weights = self._encode_features(X), self._member_weights
        return self._member_predictor.aggregate(
            self.estimators_, X, lambda predictions: compute_weighted_medians(predictions, weights)
        )

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each round."""
        self = take_snapshot(self)
        X, weights = self._encode_features(X), self._member_weights
        predictions = self._member_predictor.predict_members(self.estimators_, X)
        for n_members in range(1, len(weights) + 1):
            yield compute_weighted_medians(predictions, weights[:n_members])
