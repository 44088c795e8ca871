"""The boosters that need no tuning."""

from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from treefast._engine.hist.bin_mapper import MAX_ROWS
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._param_validation import (
    BOOLEAN,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Constraint,
    check_parameters,
    generate_init,
    integer,
    with_shared_parameters,
)
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.evaluation_set import read_groups
from treefast.data.input_table import open_features
from treefast.data.partitioned.sources import FitArguments
from treefast.data.training_set import set_fitted_attributes
from treefast.ensemble.boosting.auto.members import MemberFactory
from treefast.ensemble.boosting.auto.training import TrainingResult, train_members
from treefast.ensemble.boosting.datasets import select_target
from treefast.ensemble.boosting.inputs import make_loss, read_fit_problem
from treefast.ensemble.boosting.mixins import BoostedClassifier, BoostedRegressor
from treefast.ensemble.boosting.parameters import (
    CLASSIFIER_PARAMETERS,
    QUANTILES,
    REGRESSOR_PARAMETERS,
    resolve_quantile,
)
from treefast.ensemble.boosting.prediction import BoostedModel, get_callback_metadata
from treefast.tree.parameter_resolution import resolve_monotonic_cst

# Each thread fits whole boosters, so threads pay off on this many times fewer values.
WORK_PER_VALUE = 10

AUTO_PARAMETERS = """\
    max_iter : int, default=1500
        The maximum number of rounds of each booster. A lower value saves time, and can cost
        accuracy.
    monotonic_cst : array-like or dict of {-1, 0, 1}, optional
        The direction in which the prediction (for two classes, the probability of the second)
        may move with each feature, by position or by name.
    categorical_features : "from_dtype", array-like of bool, int or str, or None
        Which columns are categories. By default, those that hold text or have a category type.
    random_state : int or RandomState, optional
        Seeds the folds, and the sampling of rows, features and thresholds.
    n_jobs : int, optional
        The number of threads: by default, all cores on large inputs. It never changes the result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    candidates_ : list of dict
        Each kind of booster that was tried: its parameters, its `oof_loss`, and its `weight`,
        `learning_rate` and `n_iter` in the model. `pandas.DataFrame` tabulates the list.
    oof_score_, oof_loss_ : float
        `score` and the mean loss of the weighted candidates, on the rows that the search held out.
        NaN if there are none. A callable loss is measured from that of the baseline.
    stages_ : Stages
        The baseline raw predictions and the trees of all the members.
    n_iter_ : int
        The number of rounds in `stages_`.
    requires_offset_ : bool
        Whether `fit` received an `offset`. Prediction then raises without one.
    feature_importances_ : array
        Each feature's fraction of the total split gain.
    n_trees_per_iteration_, n_features_in_, feature_names_in_, is_categorical_ : as in scikit-learn.
    """


@generate_init(kw_only=True)
class BaseAutoBoosting(BoostedModel):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "max_iter": integer(1),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": BOOLEAN | integer(0),
    }
    _max_rows = MAX_ROWS

    max_iter: int = 1500
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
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
        y : array-like of shape (n_samples,) or, for a regressor, (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional
            A weight of zero deletes a row. The scale of the weights does not matter.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label are held out together.
        offset : array-like of shape (n_samples,) or (n_samples, n_trees_per_iteration_), optional
            Added to the raw scores: a log exposure, or another model's margin. Prediction then
            requires an `offset` too.
        X_val, y_val, sample_weight_val, offset_val : optional
            A validation set, used instead of folds of X. The trees are never fitted to it.
        """
        check_parameters(self, self._constraints)
        arguments = FitArguments(X, y, sample_weight, offset)
        validation_arguments = FitArguments(X_val, y_val, sample_weight_val, offset_val)
        training, validation, _, _ = read_fit_problem(self, arguments, validation_arguments)
        data = training.data
        if data.weights is not None:
            training.data = data = replace(data, weights=data.weights / data.weights.mean())
        if groups is not None:
            warn_if_reordered(X, groups=groups)
            groups = read_groups(groups, open_features(X).n_rows)
            groups = groups[training.get_input_rows(np.arange(len(data.y)))]
        monotonic_cst = resolve_monotonic_cst(self.monotonic_cst, select_target(data, 0))
        seed = int(check_random_state(self.random_state).randint(2**62, dtype=np.int64))
        work_size = WORK_PER_VALUE * len(data.y) * data.schema.n_features * data.n_classes
        metadata = get_callback_metadata(arguments, validation_arguments)
        with self._run_callbacks("fit", 0, X, y, **metadata):
            with (
                ThreadPool(count_threads(self.n_jobs, work_size)) as thread_pool,
                tqdm(desc=type(self).__name__, unit="round", disable=not self.verbose) as progress,
            ):
                create_loss = partial(make_loss, self, data)
                factory = MemberFactory(
                    training, validation, groups, create_loss, monotonic_cst, thread_pool
                )
                result = train_members(factory, self.max_iter, seed, progress)
            fitted = data.get_fitted_attributes() | {"requires_offset_": offset is not None}
            set_fitted_attributes(self, fitted | self._describe_result(result, fitted))
        return self

    def _compute_oof_score(self, result: TrainingResult, fitted: dict[str, Any]) -> float:
        held_out, predictions = result.held_out, result.oof_predictions
        if held_out is None or len(predictions) < 2:
            return np.nan
        model = self._copy_for_scoring(result.stages, predictions, predictions)
        model.__dict__.update(fitted)
        y = held_out.decode_targets(np.arange(len(predictions)))
        return float(model.score(predictions, y, held_out.data.weights))

    def _describe_result(self, result: TrainingResult, fitted: dict[str, Any]) -> dict[str, Any]:
        stages = result.stages
        max_leaves = max(member.candidate.max_leaf_nodes for member in result.members)
        return {
            "stages_": stages,
            "n_iter_": len(stages.rates),
            "n_trees_per_iteration_": stages.n_outputs,
            "tree_parameters_": [
                {"first_round": 0, "max_depth": None, "max_leaf_nodes": max_leaves}
            ],
            "candidates_": [
                member.candidate._asdict()
                | {
                    "oof_loss": member.oof_loss,
                    "weight": member.weight,
                    "learning_rate": member.learning_rate,
                    "n_iter": member.n_rounds,
                }
                for member in result.members
            ],
            "oof_loss_": np.nan if result.held_out is None else result.oof_loss,
            "oof_score_": self._compute_oof_score(result, fitted),
        }


@with_shared_parameters(AUTO_PARAMETERS)
@generate_init()
class AutoBoostingClassifier(BoostedClassifier, BaseAutoBoosting):
    """Gradient-boosted trees for classification, with hyperparameters chosen from the data.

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
    >>> from treefast import AutoBoostingClassifier
    >>> X = [["red", 1.0], ["blue", None], ["green", 3.0], ["blue", 4.0]] * 10
    >>> model = AutoBoostingClassifier().fit(X, ["warm", "cool", "cool", "cool"] * 10)
    >>> model.predict([["red", 1.0]]).tolist(), model.oof_score_
    (['warm'], 1.0)
    """

    _constraints: ClassVar = BaseAutoBoosting._constraints | CLASSIFIER_PARAMETERS

    loss: Any = "log_loss"
    _: KW_ONLY
    class_weight: Any = None


@with_shared_parameters(AUTO_PARAMETERS)
@generate_init()
class AutoBoostingRegressor(BoostedRegressor, BaseAutoBoosting):
    """Gradient-boosted trees for regression, with hyperparameters chosen from the data.

    Parameters
    ----------
    loss, quantile, tweedie_power
        As in `HistGradientBoostingRegressor`. The default is the squared error.
    {shared}

    Examples
    --------
    >>> from treefast import AutoBoostingRegressor
    >>> X, y = [[size % 2] for size in range(100)], [10, 30] * 50
    >>> AutoBoostingRegressor().fit(X, y).predict([[0], [1]]).round(2).tolist()
    [10.0, 30.0]
    """

    _constraints: ClassVar = (
        BaseAutoBoosting._constraints | REGRESSOR_PARAMETERS | {"quantile": NONE | QUANTILES}
    )
    _supports_multiple_targets = True

    loss: Any = "squared_error"
    _: KW_ONLY
    quantile: Any = None
    tweedie_power: float = 1.5

    def _get_quantile(self) -> Any:
        return resolve_quantile(self.loss, self.quantile)
