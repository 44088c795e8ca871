"""Base classes of the ensembles that train their base estimators (*members*) independently."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from treefast._cost_matrix import select_class
from treefast._param_validation import (
    BOOLEAN,
    N_JOBS,
    NONE,
    RANDOM_STATE,
    Constraint,
    ParameterError,
    check_parameters,
    integer,
    number,
)
from treefast._snapshot import take_snapshot
from treefast._versions import VersionedEstimator
from treefast.data import EncodedFeatures, Schema
from treefast.data.partitioned.prediction import accept_dask
from treefast.data.training_set import TrainingSet, read_training_set, set_fitted_attributes
from treefast.ensemble.averaging import average_trees, get_cost_matrix
from treefast.ensemble.bags import Bag, draw_bags
from treefast.ensemble.callbacks import CallbackMixin, FitTasks
from treefast.ensemble.dask_backend import train_members
from treefast.ensemble.out_of_bag import compute_oob_attributes
from treefast.ensemble.tree_trainer import EstimatorTrainer, MemberQueue
from treefast.ensemble.warm_start import check_member_count, match_targets
from treefast.tree.outputs import ClassifierOutputMixin, RegressorOutputMixin


class MemberSequence:
    """Makes a fitted ensemble a sequence of its `estimators_`."""

    estimators_: Any

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True


class BaseEnsemble(CallbackMixin, AutoRequestMixin, MemberSequence, VersionedEstimator):
    estimators_: list[Any]
    schema_: Schema

    def _encode_features(self, X: Any) -> EncodedFeatures:
        if "estimators_" not in self.__dict__:
            check_is_fitted(self, "estimators_")
        return self.schema_.encode(X, type(self).__name__, n_jobs=self.n_jobs)

    def _with_attributes(self, fitted: dict[str, Any]) -> Self:
        """Return a shallow copy with the attributes of a fit that is still in progress."""
        candidate = take_snapshot(self)
        set_fitted_attributes(candidate, fitted)
        return candidate


class BaseParallelEnsemble(BaseEnsemble):
    """Trains each member on its own bag. A subclass draws the bags and creates the trainer."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "n_estimators": integer(1),
        "warm_start": BOOLEAN,
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": BOOLEAN | integer(0),
    }

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None
    ) -> TrainingSet:
        raise NotImplementedError

    def _apply_class_weight(self, data: TrainingSet) -> TrainingSet:
        return data

    def _draw_seeds(self) -> list[int]:
        random = check_random_state(self.random_state)
        return random.randint(2**62, size=self.n_estimators, dtype=np.int64).tolist()

    def _draw_bags(self, data: TrainingSet, n_fitted: int) -> tuple[list[Any], np.ndarray | None]:
        """Return the new members' bags, and the weights of the rows in them."""
        raise NotImplementedError

    def _compute_attributes(self, members: list[Any], data: TrainingSet) -> dict[str, Any]:
        """Return the fitted attributes that depend on the members."""
        return {"estimators_": members}

    def _make_trainer(self, data: TrainingSet) -> EstimatorTrainer:
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        fit_params: dict[str, Any],
        metadata: dict[str, Any],
    ) -> Self:
        """`fit_params` are for the members, and `metadata` is offered to the callbacks."""
        metadata = metadata | {"sample_weight": sample_weight}
        check_parameters(self, self._constraints)
        members = list(self.estimators_) if self._is_warm_start else []
        data = self._read_training_set(X, y, sample_weight, self.schema_ if members else None)
        if members:
            check_member_count(self.n_estimators, len(members))
            data = match_targets(data, self, "With warm_start")
        sample_weight = data.weights
        data = self._apply_class_weight(data)
        new_bags, bag_weights = self._draw_bags(data, len(members))
        trainer = self._make_trainer(replace(data, weights=bag_weights), **fit_params)
        shared = data.get_fitted_attributes() | {"estimator_": trainer.prototype}
        with self._run_callbacks("member", len(new_bags), X, y, **metadata) as tasks:
            members += self._train_members(
                trainer,
                new_bags,
                tasks,
                lambda added: self._with_attributes(
                    shared | self._compute_attributes(members + added, data)
                ),
            )
            fitted = shared | self._compute_attributes(members, data)
            if getattr(self, "oob_score", False):
                fitted |= compute_oob_attributes(self._with_attributes(fitted), data, sample_weight)
            set_fitted_attributes(self, fitted)
        return self

    def _train_members(
        self,
        trainer: EstimatorTrainer,
        bags: list[Bag],
        tasks: FitTasks | None,
        get_model: Callable[[list[Any]], Self],
    ) -> list[Any]:
        """Return a member for each bag, up to the one at which a callback stops the fit."""

        def on_member(members: list[Any]) -> bool:
            # The bag is stored on the member, in case the user edits `estimators_`.
            members[-1].bag_ = bags[len(members) - 1]
            progress_bar.update()
            if tasks is None:
                return False
            is_stopped = tasks.end_task(lambda: get_model(members))
            if not is_stopped and len(members) < len(bags):
                tasks.begin_task()
            return is_stopped

        if tasks and bags:
            tasks.begin_task()
        queue = MemberQueue(on_member)
        with tqdm(
            total=len(bags), desc=type(self).__name__, unit="member", disable=not self.verbose
        ) as progress_bar:
            train_members(trainer, bags, self.n_jobs, queue)
        return queue.members

    @property
    def _is_warm_start(self) -> bool:
        return self.warm_start and "estimators_" in self.__dict__

    @property
    def bags_(self) -> list[Bag]:
        """Each member's bag, from which `estimators_samples_` draws its rows again."""
        check_is_fitted(self, "estimators_")
        return [member.bag_ for member in self.estimators_]

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each member was trained on, with repeats."""
        return [bag.get_rows().astype(np.int32) for bag in self.bags_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


class BaseBagged(BaseParallelEnsemble):
    """Trains each member on a bootstrap sample, and averages their predictions."""

    _constraints: ClassVar = BaseParallelEnsemble._constraints | {
        "max_samples": NONE | integer(1) | number(0, open_ends="("),
        "bootstrap": BOOLEAN,
        "oob_score": BOOLEAN | Constraint("a metric", callable),
        "category_penalty": number(0),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Train the members. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : array, list of rows, or pandas, polars or Arrow table
            Numeric, text, categorical and datetime columns, with or without missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            With `bootstrap`, rows of low weight are drawn less often. Zero excludes a row.
        **params
            Metadata for the callbacks, such as `X_val` and `y_val`, under metadata routing.
        """
        self._check_callback_params(params)
        return self._fit(X, y, sample_weight, {}, params)

    @property
    def _class_weight(self) -> Any:
        return getattr(self, "class_weight", None)

    @property
    def _is_hard_voting(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    @property
    def _costs(self) -> np.ndarray | None:
        """The members' cost matrix, unless their votes have already taken it into account."""
        return None if self._is_hard_voting else get_cost_matrix(self.estimators_[-1])

    def _read_training_set(
        self, X: Any, y: Any, sample_weight: Any, schema: Schema | None
    ) -> TrainingSet:
        return read_training_set(
            X,
            y,
            sample_weight,
            is_classification=isinstance(self, ClassifierMixin),
            categorical_features=self.categorical_features,
            schema=schema,
            n_jobs=self.n_jobs,
        )

    def _apply_class_weight(self, data: TrainingSet) -> TrainingSet:
        class_weight = self._class_weight
        if class_weight == "balanced_subsample":
            return data
        return replace(data, weights=data.apply_class_weight(class_weight, data.weights))

    def _draw_bags(self, data: TrainingSet, n_fitted: int) -> tuple[list[Bag], np.ndarray | None]:
        bags, weights = draw_bags(data, self.max_samples, bool(self.bootstrap), self._draw_seeds())
        if self.oob_score and not self.bootstrap and bags[0].n_draws == data.n_active_rows:
            raise ParameterError("Out of bag estimation only available if bootstrap=True")
        return bags[n_fitted:], weights

    def _average_predictions(
        self, selection: slice, X: EncodedFeatures, rows: np.ndarray | None, is_hard_voting: bool
    ) -> np.ndarray:
        """Return the selected members' mean values, of shape (n_rows, n_outputs, n_classes)."""
        return average_trees(self.estimators_[selection], X, rows, is_hard_voting, self.n_jobs)

    def _predict_values(self, X: Any) -> np.ndarray:
        return self._average_predictions(
            slice(None), self._encode_features(X), None, self._is_hard_voting
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class BaggedClassifier(ClassifierOutputMixin, BaseBagged):
    @accept_dask
    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable or minimum-cost class. The first wins a tie."""
        self = take_snapshot(self)
        return self._to_predictions(self._predict_values(X))

    @accept_dask
    def predict_proba(self, X: Any) -> Any:
        """Return the members' mean probabilities or, with hard voting, the vote fractions."""
        self = take_snapshot(self)
        return self._format_probabilities(self._predict_values(X))

    def _to_predictions(self, probabilities: np.ndarray) -> np.ndarray:
        return self._decode_targets(select_class(probabilities, self._costs))

    def _format_oob_predictions(self, values: np.ndarray) -> dict[str, Any]:
        probabilities = values[:, 0] if self.n_outputs_ == 1 else values.swapaxes(1, 2)
        return {"oob_decision_function_": probabilities}

    @staticmethod
    def _default_metric(
        y_true: np.ndarray, y_predicted: np.ndarray, sample_weight: Any = None
    ) -> float:
        is_correct = (y_true == y_predicted).reshape(len(y_true), -1).all(axis=1)
        return np.average(is_correct, weights=sample_weight)


class BaggedRegressor(RegressorOutputMixin, BaseBagged):
    _default_metric = staticmethod(r2_score)

    @accept_dask
    def predict(self, X: Any) -> np.ndarray:
        """Return the mean of the members' predictions."""
        self = take_snapshot(self)
        return self._to_predictions(self._predict_values(X))

    def _format_oob_predictions(self, values: np.ndarray) -> dict[str, Any]:
        return {"oob_prediction_": self._to_predictions(values)}
