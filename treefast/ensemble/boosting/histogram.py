"""Gradient boosting on binned features."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np

from treefast._engine.growth.tree_params import TreeParams
from treefast._engine.hist.bin_mapper import MAX_ROWS
from treefast._param_validation import (
    BOOLEAN,
    NONE,
    Constraint,
    ParameterError,
    fraction,
    generate_init,
    integer,
    is_integer,
    number,
    one_of,
    with_shared_parameters,
)
from treefast.data.partitioned.reading import PartitionedSource
from treefast.data.partitioned.sources import (
    FitArguments,
    open_partitions,
    resolve_validation_columns,
)
from treefast.ensemble.boosting.base import BaseBoosting
from treefast.ensemble.boosting.binning import bin_training_set
from treefast.ensemble.boosting.booster import BaseBooster, Booster
from treefast.ensemble.boosting.cluster.remote_booster import find_client, open_remote_booster
from treefast.ensemble.boosting.curves import get_monitored_subset
from treefast.ensemble.boosting.datasets import TRAINING, VALIDATION, BoostingDataset
from treefast.ensemble.boosting.learners import HistogramRoundLearner, Regularization
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.mixins import BoostedClassifier, BoostedRegressor
from treefast.ensemble.boosting.parameters import (
    CLASSIFIER_PARAMETERS,
    FUNCTION,
    QUANTILES,
    REGRESSOR_PARAMETERS,
    SHARED_PARAMETERS,
    resolve_quantile,
)
from treefast.ensemble.boosting.scoring import SCORER_NAME, make_scorer_evaluator
from treefast.tree.learner import BinnedLearner

AUTO_EARLY_STOPPING_ROWS = 10_000
MIN_LEAF_HESSIAN = 1e-3

HISTOGRAM_PARAMETERS = f"""\
    max_iter : int, default=100
        The number of boosting rounds.
    max_leaf_nodes : int or None, default=31
        Trees grow best first, up to this many leaves.
    max_depth : int, optional
    min_samples_leaf : int, default=20
    min_child_weight : float, optional
        The minimum sum of the hessians, times the sample weights, in a leaf. By default 0.001,
        scaled so that the units of y and of the weights do not matter.
    max_features : float, default=1.0
        The fraction of features that each node samples.
    max_bins : int, default=255
        Bins per numeric feature, at most 255. Missing values and each category get their own bin.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early above 10,000 rows, or when `fit` receives `X_val`.
    scoring : str, callable or None, default="loss"
        The early-stopping metric: the loss, a scikit-learn scorer, or with None `score`.
    validation_fraction : float, int or None, default=0.1
        The fraction or number of rows held out for early stopping. None uses the training rows.
    n_iter_no_change, tol : int and float, default=10 and 1e-7
        Stop after this many rounds that improve on the score before them by no more than `tol`.
        In a regressor `tol` is relative, so the units of y do not matter.
{SHARED_PARAMETERS}n_iter_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : arrays of shape (n_iter_ + 1,)
        The score, or minus the loss, at the start and after each round. They are empty unless
        early stopping is enabled or `fit` received `X_val`."""


@generate_init(kw_only=True)
class BaseHistogramBoosting(BaseBoosting):
    _constraints: ClassVar = BaseBoosting._constraints | {
        "learning_rate": number(0, open_ends="("),
        "max_iter": integer(1),
        "min_samples_leaf": integer(1),
        "min_child_weight": NONE | number(0),
        "max_features": fraction(),
        "max_bins": Constraint("an int in [2, 255]", lambda n: is_integer(n) and 2 <= n <= 255),
        "early_stopping": one_of("auto") | BOOLEAN,
        "scoring": NONE | SCORER_NAME | FUNCTION,
        "validation_fraction": NONE | fraction(open_ends="()") | integer(1),
        "n_iter_no_change": integer(1),
    }
    _rounds_parameter = "max_iter"
    _max_rows = MAX_ROWS

    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    max_bins: int = 255
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    warm_start: bool = False
    early_stopping: bool | str = "auto"
    scoring: Any = "loss"
    validation_fraction: float | None = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    verbose: int = 0
    random_state: Any = None
    subsample: float = 1.0
    l1_regularization: float = 0.0
    min_split_gain: float = 0.0
    min_child_weight: float | None = None
    category_penalty: float = 1.0
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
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
            Numbers, text, categories, dates and missing values need no preprocessing. A Dask
            collection, Arrow dataset, polars LazyFrame or DuckDB relation is never loaded whole.
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_targets)
            With such a lazy X, this and the next two are column names or Dask collections.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of zero deletes a row, and an integer repeats it.
        offset : array-like of shape (n_samples,) or (n_samples, n_trees_per_iteration_), optional
            Added to the raw scores: a log exposure, or another model's margin. Prediction then
            requires an `offset` too.
        X_val, y_val, sample_weight_val, offset_val : optional
            A validation set, used instead of holding out rows of X.
        """
        return self._fit(
            FitArguments(X, y, sample_weight, offset),
            FitArguments(X_val, y_val, sample_weight_val, offset_val),
        )

    @contextmanager
    def _open_booster(
        self, arguments: FitArguments, validation_arguments: FitArguments, is_warm_start: bool
    ) -> Iterator[tuple[BaseBooster, bool]]:
        client = find_client(arguments.X)
        partitions = None if client else open_partitions(arguments)
        if (client or partitions) and self.scoring != "loss":
            raise ParameterError(
                f"X is a {type(arguments.X).__name__}, so scoring must be 'loss', "
                f"got {self.scoring!r}."
            )
        if client and callable(self.loss):
            raise ParameterError(f"On a cluster, loss must be a built-in one, got {self.loss!r}.")
        if client or partitions:
            validation_arguments = resolve_validation_columns(validation_arguments)
        if partitions:
            arguments = FitArguments(PartitionedSource(partitions), None, None, None)
        open_booster = (
            partial(open_remote_booster, client, self) if client else super()._open_booster
        )
        with open_booster(arguments, validation_arguments, is_warm_start) as started:
            yield started

    def _uses_early_stopping(self, n_rows: int, has_validation_set: bool) -> bool:
        if self.early_stopping == "auto":
            return has_validation_set or n_rows > AUTO_EARLY_STOPPING_ROWS
        return bool(self.early_stopping)

    def _make_learner(
        self,
        loss: Loss,
        dataset: BoostingDataset,
        monotonic_cst: Any,
        regularization: Regularization,
        **params: Any,
    ) -> HistogramRoundLearner:
        data = dataset.data
        tree_params = TreeParams(
            **params,
            monotonic_cst=monotonic_cst,
            min_leaf_rows=self.min_samples_leaf,
            needs_gain=True,
        )
        binned_matrix = bin_training_set(
            data,
            self.max_bins,
            self.category_penalty > 0,
            tree_params.min_leaf_rows,
            dataset.thread_pool,
        )

        @cache  # Outputs with equal parameters share their growers.
        def create_learner(min_child_weight: float) -> BinnedLearner:
            penalties = regularization._replace(min_child_weight=min_child_weight)
            histogram_params = penalties.create_histogram_params(
                feature_fraction=self.max_features, max_value=loss.max_step
            )
            return BinnedLearner(binned_matrix, tree_params, histogram_params, data.shard)

        if regularization.min_child_weight is None:
            # The default scales with the units of the loss, and with weights below 1.
            weight_unit = (
                1 if data.weights is None else min(1, data.shard.average_rows(data.weights))
            )
            units = loss.compute_hessian_units(dataset, self.stages_.baseline)
            minimums = [MIN_LEAF_HESSIAN * (weight_unit * unit) for unit in units]
        else:
            minimums = [regularization.min_child_weight] * loss.n_outputs
        learners = list(map(create_learner, minimums))
        return HistogramRoundLearner(
            loss, dataset, learners[0], monotonic_cst, learners, draws_independently=True
        )

    def _make_evaluator(
        self, booster: BaseBooster, uses_early_stopping: bool
    ) -> Callable[[], list[float]] | None:
        if not uses_early_stopping and not booster.has_validation_set:
            return None
        if self.scoring == "loss":
            return lambda: booster.compute_mean_losses(with_out_of_bag=False)
        assert isinstance(booster, Booster)
        return make_scorer_evaluator(self, booster)

    def _has_converged(self, curves: list[list[float]], booster: BaseBooster) -> bool:
        subset = get_monitored_subset(curves[-1])
        if len(curves) <= self.n_iter_no_change:
            return False
        reference, *recent = (point[subset] for point in curves[-self.n_iter_no_change - 1 :])
        return min(recent) >= reference - self._compute_tolerance(reference, booster)

    def _get_fitted_attributes(
        self, curves: np.ndarray, loss: Loss, uses_early_stopping: bool
    ) -> dict[str, Any]:
        validation = curves[:, VALIDATION]
        return {
            "n_iter_": len(self.stages_.rates),
            "do_early_stopping_": uses_early_stopping,
            "train_score_": -curves[:, TRAINING],
            "validation_score_": np.empty(0) if np.isnan(validation).all() else -validation,
        }


@with_shared_parameters(HISTOGRAM_PARAMETERS)
@generate_init()
class HistGradientBoostingClassifier(BoostedClassifier, BaseHistogramBoosting):
    """Gradient-boosted trees for classification, on binned features. Fastest on large data.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or callable, default="log_loss"
        A callable takes class indexes and raw predictions, and returns gradients and hessians.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights.
    {shared}
    classes_ : as in scikit-learn.

    Examples
    --------
    >>> from treefast import HistGradientBoostingClassifier
    >>> X = [["red", 1.0], ["blue", None], ["green", 3.0], ["blue", 4.0]] * 20
    >>> model = HistGradientBoostingClassifier().fit(X, ["warm", "cool", "cool", "cool"] * 20)
    >>> model.predict([["red", 1.5]]).tolist()
    ['warm']
    """

    _constraints: ClassVar = BaseHistogramBoosting._constraints | CLASSIFIER_PARAMETERS

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None


@with_shared_parameters(HISTOGRAM_PARAMETERS)
@generate_init(insert_before={"quantile": "learning_rate"})
class HistGradientBoostingRegressor(BoostedRegressor, BaseHistogramBoosting):
    """Gradient-boosted trees for regression, on binned features. Fastest on large data.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        Or "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie". A callable takes
        targets and raw predictions, and returns gradients and hessians.
    tweedie_power : float in [1, 2], default=1.5
        The variance is proportional to this power of the mean: 1 is Poisson and 2 is gamma.
    quantile : float or increasing list of float, optional
        The quantile to predict or, for "huber", the fraction of residuals that are squared (0.9).
        A list gives one column for each quantile, and the columns never cross.
    {shared}

    Examples
    --------
    >>> from treefast import HistGradientBoostingRegressor
    >>> X, y = [[size] for size in range(100)], [10] * 50 + [30] * 50
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[7], [70]]).round(2).tolist()
    [10.0, 30.0]
    """

    _constraints: ClassVar = (
        BaseHistogramBoosting._constraints | REGRESSOR_PARAMETERS | {"quantile": NONE | QUANTILES}
    )
    _supports_multiple_targets = True

    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: Any = None
    tweedie_power: float = 1.5

    def _get_quantile(self) -> Any:
        is_named_scorer = isinstance(self.scoring, str) and self.scoring != "loss"
        if self.loss == "quantile" and np.ndim(self.quantile) and is_named_scorer:
            raise ParameterError(
                f"scoring={self.scoring!r} cannot score the columns of quantile={self.quantile!r}. "
                "Use 'loss', None or a function."
            )
        return resolve_quantile(self.loss, self.quantile)
