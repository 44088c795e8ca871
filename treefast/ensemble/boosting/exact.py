"""Gradient boosting with the exact search."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.predict.dispatch import find_leaves
from treefast._param_validation import (
    NONE,
    Constraint,
    generate_init,
    integer,
    number,
    one_of,
    with_shared_parameters,
)
from treefast.data import EncodedFeatures
from treefast.data.partitioned.sources import FitArguments
from treefast.ensemble.base import MemberSequence
from treefast.ensemble.boosting.base import BaseBoosting
from treefast.ensemble.boosting.booster import BaseBooster
from treefast.ensemble.boosting.datasets import (
    OUT_OF_BAG,
    TRAINING,
    VALIDATION,
    BoostingDataset,
    FitInput,
)
from treefast.ensemble.boosting.learners import ExactRoundLearner, Regularization
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.mixins import BoostedClassifier, BoostedRegressor
from treefast.ensemble.boosting.parameters import (
    CLASSIFIER_PARAMETERS,
    QUANTILES,
    REGRESSOR_PARAMETERS,
    SHARED_PARAMETERS,
)
from treefast.ensemble.boosting.stages import Stages
from treefast.ensemble.boosting.start import Constant, fit_init_estimator, predict_init_estimator
from treefast.tree import DecisionTreeRegressor
from treefast.tree.learner import BinnedLearner, create_learner
from treefast.tree.parameter_resolution import resolve_max_features

TREE_PARAMETERS = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "min_impurity_decrease",
    "max_features",
    "ccp_alpha",
)

EXACT_PARAMETERS = f"""\
    n_estimators : int, default=100
        The number of boosting rounds.
    max_depth : int or None, default=3
    max_leaf_nodes, min_samples_split, min_samples_leaf, min_weight_fraction_leaf,
    min_impurity_decrease, max_features, ccp_alpha
        As in `DecisionTreeRegressor`.
    criterion : str
        Ignored. Splits minimize the squared error of the gradients. If `l1_regularization`,
        `min_split_gain` or `min_child_weight` is positive, they maximize the Newton gain instead.
    min_child_weight : float, default=0.0
        The minimum sum of the hessians, times the sample weights, in a leaf.
    init : estimator or "zero", optional
        Computes the initial predictions. By default, the best constant.
    n_iter_no_change, tol : int or None and float, default=None and 1e-4
        Stop when the validation loss is not `tol` below any of the last `n_iter_no_change` losses.
        In a regressor `tol` is relative, so the units of y do not matter.
    validation_fraction : float, default=0.1
        The fraction of rows held out for early stopping, unless `fit` receives `X_val`.
{SHARED_PARAMETERS}estimators_ : array of DecisionTreeRegressor, rounds x n_trees_per_iteration_
    train_score_, validation_score_ : arrays of shape (n_estimators_,)
        The loss after each round, on the in-bag rows and on the validation set, if any.
    oob_scores_, oob_score_, oob_improvement_
        With `subsample`, each round's out-of-bag loss, the last such loss, and each decrease.
    n_estimators_, max_features_, init_ : as in scikit-learn."""


def _make_init_constraint(method: str) -> Constraint:
    estimator = Constraint(
        f"an estimator with {method}", lambda init: hasattr(init, "fit") and hasattr(init, method)
    )
    return NONE | one_of("zero") | estimator


@generate_init(kw_only=True)
class BaseExactBoosting(BaseBoosting, MemberSequence):
    _constraints: ClassVar = (
        BaseBoosting._constraints
        | {name: DecisionTreeRegressor._constraints[name] for name in TREE_PARAMETERS}
        | {
            "learning_rate": number(0),
            "n_estimators": integer(1),
            "min_child_weight": number(0),
            "criterion": one_of("deprecated", "squared_error", "friedman_mse"),
            "validation_fraction": number(0, 1, open_ends="()"),
            "n_iter_no_change": NONE | integer(1),
        }
    )
    _rounds_parameter = "n_estimators"
    _tree_parameter_names = TREE_PARAMETERS

    loss: Any
    learning_rate: float = 0.1
    n_estimators: int = 100
    subsample: float = 1.0
    criterion: str = "deprecated"
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_depth: int | None = 3
    min_impurity_decrease: float = 0.0
    init: Any = None
    random_state: Any = None
    max_features: float | str | None = None
    verbose: int = 0
    max_leaf_nodes: int | None = None
    warm_start: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int | None = None
    tol: float = 1e-4
    ccp_alpha: float = 0.0
    l2_regularization: float = 0.0
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    min_child_weight: float = 0.0
    monotonic_cst: Any = None
    interaction_cst: Any = None
    categorical_features: Any = "from_dtype"
    category_penalty: float = 1.0
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Any = None,
        *,
        offset: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        offset_val: Any = None,
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
            Numbers, text, categories, dates and missing values need no preprocessing.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of zero deletes a row, and an integer repeats it.
        monitor : callable, optional
            Called after each round as `monitor(index, model, locals)`. True stops the fit.
        offset : array-like of shape (n_samples,) or (n_samples, n_trees_per_iteration_), optional
            Added to the raw scores: a log exposure, or another model's margin. Prediction then
            requires an `offset` too.
        X_val, y_val, sample_weight_val, offset_val : optional
            A validation set, used instead of holding out rows of X.
        """
        return self._fit(
            FitArguments(X, y, sample_weight, offset),
            FitArguments(X_val, y_val, sample_weight_val, offset_val),
            monitor,
        )

    def _uses_early_stopping(self, n_rows: int, has_validation_set: bool) -> bool:
        return self.n_iter_no_change is not None

    def _get_initial_attributes(self, loss: Loss, training: FitInput) -> dict[str, Any]:
        stages = super()._get_initial_attributes(loss, training)["stages_"]
        if self.init is None:
            constant = Constant(stages.link, stages.baseline, getattr(self, "classes_", None))
            return {"stages_": stages, "init_": constant}
        fitted = {"stages_": Stages(loss.link, np.zeros(stages.n_outputs)), "init_": self.init}
        if self.init != "zero":
            fitted["init_"] = fit_init_estimator(self.init, training, loss)
        if self.init != "zero" and training.offset is not None and training.data.classes:
            # A classifier cannot be fitted given an offset, so a constant calibrates their sum.
            self.__dict__.update(fitted)
            offset = training.offset + predict_init_estimator(
                self, training.X, training.row_indexes
            )
            fitted["stages_"] = Stages(loss.link, loss.compute_baseline(training.data, offset))
        return fitted

    def _predict_baseline(
        self, X: Any, rows: np.ndarray | None, encoded: EncodedFeatures
    ) -> np.ndarray:
        if isinstance(self.init_, Constant | str):
            return self.stages_.predict_baseline(encoded)
        return predict_init_estimator(self, X, rows)

    def _make_learner(
        self,
        loss: Loss,
        dataset: BoostingDataset,
        monotonic_cst: Any,
        regularization: Regularization,
        **params: Any,
    ) -> ExactRoundLearner:
        prototype = DecisionTreeRegressor(**self._get_tree_parameters())
        tree_params = ExactParams(
            **prototype._resolve_size_limits(dataset.training_data) | params,
            monotonic_cst=monotonic_cst,
            needs_gain=regularization.requires_newton_gain,
        )
        learner = create_learner(
            dataset.data,
            "squared_error",
            tree_params,
            dataset.thread_pool,
            allow_binned=not self.ccp_alpha,
        )
        if isinstance(learner, BinnedLearner) and regularization.requires_newton_gain:
            learner = replace(learner, histogram_params=regularization.create_histogram_params())
        return ExactRoundLearner(
            loss, dataset, learner, monotonic_cst, tree_params, regularization, self.ccp_alpha
        )

    def _make_evaluator(
        self, booster: BaseBooster, uses_early_stopping: bool
    ) -> Callable[[], list[float]]:
        # As in scikit-learn, these two are reported as the mean squared error and the deviance.
        factor = 2 if booster.loss.kind in ("squared", "logistic") else 1
        return lambda: [factor * loss for loss in booster.compute_mean_losses(self.subsample < 1)]

    def _has_converged(self, curves: list[list[float]], booster: BaseBooster) -> bool:
        n_iter = self.n_iter_no_change
        if n_iter is None or len(curves) <= n_iter + 1:
            return False
        *previous, latest = (point[VALIDATION] for point in curves[-n_iter - 1 :])
        return latest + self._compute_tolerance(max(previous), booster) >= max(previous)

    def _get_fitted_attributes(
        self, curves: np.ndarray, loss: Loss, uses_early_stopping: bool
    ) -> dict[str, Any]:
        validation, out_of_bag = curves[1:, VALIDATION], curves[:, OUT_OF_BAG]
        fitted = {
            "n_estimators_": len(self.stages_.rates),
            "max_features_": resolve_max_features(self.max_features, self.n_features_in_),
            "train_score_": curves[1:, TRAINING],
            "validation_score_": np.empty(0) if np.isnan(validation).all() else validation,
        }
        if self.subsample < 1 or not np.isnan(out_of_bag).all():
            fitted["oob_scores_"] = out_of_bag[1:]
            fitted["oob_score_"] = out_of_bag[-1]
            fitted["oob_improvement_"] = -np.diff(out_of_bag)
        return fitted

    def apply(self, X: Any) -> np.ndarray:
        """Return leaf indexes, (n_rows, n_rounds), plus an axis for classes or quantiles."""
        model = self._get_snapshot()
        leaves = find_leaves(model.stages_.predictors, model._encode(X), self.n_jobs)
        if isinstance(self, ClassifierMixin) or model.stages_.link == "sorted":
            return leaves.reshape(len(leaves), -1, model.stages_.n_outputs)
        return leaves


@with_shared_parameters(EXACT_PARAMETERS)
@generate_init(kw_only=True)
class GradientBoostingClassifier(BoostedClassifier, BaseExactBoosting):
    """Gradient-boosted trees for classification, with exact split search.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or callable, default="log_loss"
        A callable takes class indexes and raw predictions, and returns gradients and hessians.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.
    {shared}
    classes_, n_classes_ : as in scikit-learn.

    Examples
    --------
    >>> from treefast import GradientBoostingClassifier
    >>> X = [["red", 1.0], ["blue", None], ["green", 3.0], ["blue", 4.0]]
    >>> model = GradientBoostingClassifier().fit(X, ["warm", "cool", "cool", "cool"])
    >>> model.predict([["red", 1.5]]).tolist()
    ['warm']
    """

    _constraints: ClassVar = (
        BaseExactBoosting._constraints
        | CLASSIFIER_PARAMETERS
        | {"init": _make_init_constraint("predict_proba")}
    )

    loss: Any = "log_loss"
    class_weight: Any = None

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """Yield the raw scores after each round. As in scikit-learn, two classes give a column."""
        return self._get_snapshot()._staged_raw_predict(X, offset)


@with_shared_parameters(EXACT_PARAMETERS)
@generate_init(kw_only=True, insert_before={"alpha": "verbose"})
class GradientBoostingRegressor(BoostedRegressor, BaseExactBoosting):
    """Gradient-boosted trees for regression, with exact split search.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        Or "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie". A callable takes
        targets and raw predictions, and returns gradients and hessians.
    tweedie_power : float in [1, 2], default=1.5
        The variance is proportional to this power of the mean: 1 is Poisson and 2 is gamma.
    alpha : float or increasing list of float, default=0.9
        The quantile to predict or, for "huber", the fraction of residuals that are squared. A list
        gives one column for each quantile, and the columns never cross.
    {shared}

    Examples
    --------
    >>> from treefast import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[1], [2], [3], [4]], [10, 10, 30, 30])
    >>> model.predict([[0], [9]]).round(2).tolist()
    [10.0, 30.0]
    """

    _constraints: ClassVar = (
        BaseExactBoosting._constraints
        | REGRESSOR_PARAMETERS
        | {
            "alpha": QUANTILES,
            "init": _make_init_constraint("predict"),
        }
    )

    loss: Any = "squared_error"
    alpha: Any = 0.9
    tweedie_power: float = 1.5

    def _get_quantile(self) -> Any:
        return self.alpha
