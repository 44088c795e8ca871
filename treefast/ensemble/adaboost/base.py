"""The base class of AdaBoost's classifier and regressor, which runs the boosting rounds."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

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
    number,
)
from treefast._snapshot import take_snapshot
from treefast.data.training_set import TrainingSet, check_one_output, set_fitted_attributes
from treefast.ensemble.adaboost.algorithms import (
    BoostingAlgorithm,
    ExternalRoundTrainer,
    RoundResult,
    RoundTrainer,
    TreeRoundTrainer,
)
from treefast.ensemble.adaboost.member_predictions import MemberPredictor
from treefast.ensemble.callbacks import FitTasks
from treefast.ensemble.foreign import ExternalTrainer
from treefast.ensemble.meta import ESTIMATOR, MetaEnsemble
from treefast.ensemble.tree_trainer import TreeTrainer, is_builtin_tree

SHARED_PARAMETERS = """\
    n_estimators : int, default=50
        The maximum number of rounds. Boosting stops at a member that is perfect, or no better
        than chance.
    learning_rate : float, default=1.0
        Multiplies each member's weight, and with it the update of the sample weights.
    random_state : int or RandomState, optional
    categorical_features, category_penalty
        As in the forests, for treefast's trees. "from_dtype" leaves the tree's own setting,
        and `category_penalty` multiplies a CART tree's own.
    n_jobs : int, optional
        Threads for treefast's trees. By default, all usable cores on large inputs. It never
        changes the result.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of fitted estimators
    estimator_weights_, estimator_errors_ : arrays of shape (n_estimators,)
        Each member's weight and weighted error; 0 and 1 for the rounds that were not needed.
    estimator_, feature_importances_, n_features_in_, feature_names_in_ : as in scikit-learn."""


@generate_init()
class BaseAdaBoost(MetaEnsemble):
    estimator: Any = None
    _: KW_ONLY
    n_estimators: int = 50
    learning_rate: float = 1.0

    _verb = "boost"
    _metric: ClassVar[Any]
    _constraints: ClassVar[dict[str, Constraint]] = {
        "estimator": NONE | ESTIMATOR,
        "n_estimators": integer(1),
        "learning_rate": number(1e-100, 1e100),
        "category_penalty": number(0),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": BOOLEAN | integer(0),
    }

    def _make_algorithm(self, data: TrainingSet, trainer: RoundTrainer) -> BoostingAlgorithm:
        raise NotImplementedError

    def _get_extra_attributes(self, algorithm: Any, first: RoundResult) -> dict[str, Any]:
        """Return the fitted attributes that only this kind of model has."""
        return {}

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Train the members. If that fails or is interrupted, the estimator is unchanged.

        Parameters
        ----------
        X : any input that `estimator` accepts
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            The weights of the first round. A weight of zero excludes a row.
        **params
            Metadata for the callbacks, such as `X_val` and `y_val`, under metadata routing.
        """
        self._check_callback_params(params)
        check_parameters(self, self._constraints)
        prototype, data = self._make_prototype(), self._read_training_set(X, y, sample_weight, None)
        check_one_output(data, y, type(self).__name__)
        class_weight = getattr(self, "class_weight", None)
        data = replace(data, weights=data.apply_class_weight(class_weight, data.weights))
        with self._run_callbacks(
            "round", self.n_estimators, X, y, sample_weight=sample_weight, **params
        ) as tasks:
            set_fitted_attributes(self, self._train(prototype, data, tasks))
        return self

    def _train(self, prototype: Any, data: TrainingSet, tasks: FitTasks | None) -> dict[str, Any]:
        """Run the rounds, and return the fitted attributes."""

        def get_attributes() -> dict[str, Any]:
            weights, errors = np.zeros(self.n_estimators), np.ones(self.n_estimators)
            weights[: len(members)] = [1 if weight is None else weight for _, weight in results]
            errors[: len(members)] = [error for error, _ in results]
            return {
                **data.get_fitted_attributes(),
                "estimator_": prototype,
                "estimators_": list(members),
                "estimator_weights_": weights,
                "estimator_errors_": errors,
                **self._get_extra_attributes(algorithm, results[0]),
            }

        members: list[Any] = []
        results: list[RoundResult] = []
        classes = None if data.classes is None else data.classes[0]
        are_builtin = is_builtin_tree(prototype)
        n_values = len(data.y) * data.schema.n_features
        name, is_quiet = type(self).__name__, not self.verbose
        with (
            ThreadPool(count_threads(self.n_jobs, n_values) if are_builtin else 1) as thread_pool,
            tqdm(total=self.n_estimators, desc=name, unit="round", disable=is_quiet) as progress,
        ):
            trainer = self._make_round_trainer(prototype, data, thread_pool)
            predictor = MemberPredictor(are_builtin, classes, thread_pool.size)
            algorithm = self._make_algorithm(data, trainer)
            for _ in range(self.n_estimators):
                if tasks:
                    tasks.begin_task()
                member = algorithm.train_member()
                leaves = trainer.get_training_leaves(member)
                result = algorithm.update_weights(predictor.predict_member(member, data.X, leaves))
                is_at_chance = result.estimator_weight is None and result.error > 0
                if not (is_at_chance and members):
                    members.append(member)
                    results.append(result)
                    progress.update()
                if tasks and tasks.end_task(lambda: self._with_attributes(get_attributes())):
                    break
                if result.estimator_weight is None:
                    break
            if are_builtin and all(member.tree_.node_count == 1 for member in members):
                # Without any split, boosting would only distort the mean or the class priors.
                algorithm = self._make_algorithm(data, trainer)
                members = [trainer.fit_weighted(algorithm.weights)]
                results = [algorithm.update_weights(predictor.predict_member(members[0], data.X))]
        return get_attributes()

    def _make_round_trainer(
        self, prototype: Any, data: TrainingSet, thread_pool: ThreadPool
    ) -> RoundTrainer:
        random = check_random_state(self.random_state)
        if is_builtin_tree(prototype):
            params = self._get_extra_params(prototype)
            return TreeRoundTrainer(TreeTrainer(prototype, data, params), thread_pool, random)
        targets = data.y[:, 0] if data.classes is None else data.classes[0].take(data.y[:, 0])
        return ExternalRoundTrainer(ExternalTrainer(prototype, data, targets, {}), random)

    @property
    def _member_predictor(self) -> MemberPredictor:
        return MemberPredictor(
            is_builtin_tree(self.estimator_), getattr(self, "classes_", None), self.n_jobs
        )

    @property
    def _member_weights(self) -> np.ndarray:
        """`estimator_weights_`, without the rounds that were not run."""
        weights = np.ascontiguousarray(self.estimator_weights_[: len(self.estimators_)], np.float64)
        if not 0 < len(self.estimators_) == len(weights):
            raise ValueError(
                f"len(estimators_)={len(self.estimators_)} must be in [1, len(estimator_weights_)="
                f"{len(self.estimator_weights_)}]."
            )
        return weights

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield `score` after each round."""
        for predictions in self.staged_predict(X):
            yield self._metric(y, predictions, sample_weight=sample_weight)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weighted mean of the members' importances."""
        self = take_snapshot(self)
        check_is_fitted(self, "estimators_")
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self._member_weights)
