"""The base class of the exact and the histogram boosters: fitting, with warm starts."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from tqdm.auto import tqdm

from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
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
from treefast._tree import Tree
from treefast.data.partitioned.sources import FitArguments
from treefast.data.training_set import set_fitted_attributes
from treefast.ensemble.boosting.booster import BaseBooster, Booster
from treefast.ensemble.boosting.constraints import INTERACTIONS, read_interactions
from treefast.ensemble.boosting.curves import Curves
from treefast.ensemble.boosting.datasets import (
    TRAINING,
    BoostingDataset,
    FitInput,
    get_subset_weights,
    make_validation_mask,
)
from treefast.ensemble.boosting.inputs import FitProblem, read_fit_problem
from treefast.ensemble.boosting.learners import Regularization, RoundLearner
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.prediction import BoostedModel, get_callback_metadata
from treefast.ensemble.boosting.stages import Stages
from treefast.ensemble.callbacks import FitTasks
from treefast.tree.parameter_resolution import resolve_monotonic_cst

MAX_STEP = 1e200  # Far beyond any target, and far enough below overflow.
UNITLESS_SCORERS = "r2", "explained_variance", "d2_absolute_error_score"


def _check_steps(trees: list[Tree], learning_rate: float) -> None:
    step = learning_rate * float(np.abs(np.concatenate([tree.value for tree in trees])).max())
    if not step < MAX_STEP:
        raise ValueError(
            f"A leaf value has diverged to {step:.3g}. Lower the learning rate ({learning_rate})."
        )


def _rescale_penalty(penalty: Any, weight_unit: float) -> Any:
    """Keep None and 0. A positive penalty stays positive, because it can select the split gain."""
    return penalty and max(penalty / weight_unit, math.ulp(0))


class BaseBoosting(BoostedModel):
    """Subclasses choose the learner, the monitored values and the stopping rule."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "subsample": number(0, 1, open_ends="("),
        "l2_regularization": number(0),
        "l1_regularization": number(0),
        "min_split_gain": number(0),
        "max_depth": NONE | integer(1),
        "max_leaf_nodes": NONE | integer(2),
        "interaction_cst": INTERACTIONS,
        "category_penalty": number(0),
        "warm_start": BOOLEAN,
        "tol": number(0),
        "n_jobs": N_JOBS,
        "random_state": RANDOM_STATE,
        "verbose": BOOLEAN | integer(0),
    }
    _rounds_parameter: ClassVar[str]
    curves_: Curves
    seed_: int

    def _uses_early_stopping(self, n_rows: int, has_validation_set: bool) -> bool:
        raise NotImplementedError

    def _make_learner(
        self,
        loss: Loss,
        dataset: BoostingDataset,
        monotonic_cst: Any,
        regularization: Regularization,
        **params: Any,
    ) -> RoundLearner:
        raise NotImplementedError

    def _get_initial_attributes(self, loss: Loss, training: FitInput) -> dict[str, Any]:
        """Return the fitted attributes of a model without trees."""
        return {"stages_": Stages(loss.link, loss.compute_baseline(training.data, training.offset))}

    def _make_evaluator(
        self, booster: BaseBooster, uses_early_stopping: bool
    ) -> Callable[[], list[float]] | None:
        """Return a function that evaluates each subset (lower is better), or None to skip that."""
        raise NotImplementedError

    def _has_converged(self, curves: list[list[float]], booster: BaseBooster) -> bool:
        raise NotImplementedError

    def _compute_tolerance(self, reference: float, booster: BaseBooster) -> float:
        """Return `tol` in the units of the monitored value, whose recent value is `reference`."""
        loss, scoring = booster.loss, getattr(self, "scoring", "loss")
        if isinstance(self, ClassifierMixin):
            return self.tol
        if scoring == "loss" and loss.link == "log":  # A change of units also shifts these losses.
            return self.tol * booster.target_unit
        is_unitless = scoring is None or scoring in UNITLESS_SCORERS
        return self.tol if is_unitless else self.tol * abs(reference)

    def _get_tree_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._tree_parameter_names}

    def _get_fitted_attributes(
        self, curves: np.ndarray, loss: Loss, uses_early_stopping: bool
    ) -> dict[str, Any]:
        """Return the subclass's fitted attributes, from the points of the training `curves`."""
        raise NotImplementedError

    def _fit(
        self, arguments: FitArguments, validation_arguments: FitArguments, monitor: Any = None
    ) -> Self:
        check_parameters(self, self._constraints)
        is_warm_start = self.warm_start and "stages_" in vars(self)
        # Fit a copy, so that a failure leaves this estimator unchanged.
        model = object.__new__(type(self))
        model.__dict__.update(vars(self))
        if not is_warm_start:
            seed = int(check_random_state(self.random_state).randint(2**62, dtype=np.int64))
            set_fitted_attributes(
                model, {"seed_": seed, "curves_": Curves(), "tree_parameters_": []}
            )
        metadata = get_callback_metadata(arguments, validation_arguments)
        with model._open_booster(arguments, validation_arguments, is_warm_start) as started:
            n_rounds = getattr(self, self._rounds_parameter) - len(model.stages_.rates)
            with self._run_callbacks("round", n_rounds, *arguments[:2], **metadata) as tasks:
                model._run_booster(*started, monitor, tasks)
                set_fitted_attributes(self, dict(vars(model)))
        return self

    @contextmanager
    def _open_booster(
        self, arguments: FitArguments, validation_arguments: FitArguments, is_warm_start: bool
    ) -> Iterator[tuple[BaseBooster, bool]]:
        """Set the initial attributes. Yield a booster, and whether it is to stop early."""
        problem = read_fit_problem(self, arguments, validation_arguments, is_warm_start)
        training, validation, loss, _ = problem
        data = training.data
        n_rows = data.shard.add_integers(len(data.y))
        uses_early_stopping = self._uses_early_stopping(n_rows, validation is not None)
        if is_warm_start:
            self._check_warm_start(loss, training)
        else:
            self.__dict__.update(data.get_fitted_attributes())
        self.requires_offset_ = training.offset is not None
        is_validation = None
        if uses_early_stopping and validation is None and self.validation_fraction is not None:
            is_validation = make_validation_mask(data, self.validation_fraction, self.seed_)
        if not is_warm_start:
            subset = replace(
                data, weights=get_subset_weights(data.weights, is_validation, TRAINING)
            )
            self.__dict__.update(self._get_initial_attributes(loss, replace(training, data=subset)))
            del subset
        work_size = len(data.y) * data.schema.n_features * self.stages_.n_outputs
        if self.n_jobs is None and self.stages_.n_outputs == 1:
            work_size //= 4  # Threads that grow one tree synchronize at every node.
        with ThreadPool(count_threads(self.n_jobs, work_size)) as thread_pool:
            yield self._create_booster(problem, is_validation, thread_pool), uses_early_stopping

    def _check_warm_start(self, loss: Loss, training: FitInput) -> None:
        name, n_rounds = self._rounds_parameter, len(self.stages_.rates)
        if getattr(self, name) < n_rounds:
            raise ParameterError(
                f"{name}={getattr(self, name)} must be larger or equal to the {n_rounds} rounds "
                "already fitted when warm_start==True"
            )
        if loss.link != self.stages_.link:
            raise ParameterError(
                f"With warm_start, loss={self.loss!r} has the link {loss.link!r}, "
                f"but the fitted rounds use {self.stages_.link!r}."
            )
        if loss.n_outputs != self.stages_.n_outputs:
            raise ParameterError(
                f"With warm_start, the number of quantiles must stay {self.stages_.n_outputs}, "
                f"got {loss.n_outputs}."
            )
        if self.requires_offset_ and training.offset is None:
            raise ValueError("With warm_start, the fitted rounds require an offset, got None.")

    def _create_booster(
        self, problem: FitProblem, is_validation: np.ndarray | None, thread_pool: ThreadPool
    ) -> Booster:
        training, validation, loss, weight_unit = problem
        dataset = self._create_dataset(training, is_validation, loss, thread_pool)
        penalties = (
            self.l1_regularization,
            self.l2_regularization,
            self.min_split_gain,
            self.min_child_weight,
        )
        learner = self._make_learner(
            loss,
            dataset,
            resolve_monotonic_cst(self.monotonic_cst, dataset.get_output(0)[0].data),
            Regularization(*(_rescale_penalty(each, weight_unit) for each in penalties)),
            max_depth=self.max_depth,
            max_leaves=self.max_leaf_nodes,
            category_penalty=self.category_penalty,
            interactions=read_interactions(self.interaction_cst, self.schema_),
        )
        validation_set = (
            None
            if validation is None
            else self._create_dataset(validation, None, loss, thread_pool)
        )
        return Booster(learner, validation_set, self.stages_, self.seed_)

    def _run_booster(
        self, booster: BaseBooster, uses_early_stopping: bool, monitor: Any, tasks: FitTasks | None
    ) -> None:
        max_rounds = getattr(self, self._rounds_parameter)
        evaluate = self._make_evaluator(booster, uses_early_stopping)
        # A warm start resumes at the best round, and grows any discarded rounds again.
        first_round = booster.n_rounds
        curves = self.curves_.truncate(first_round) if evaluate else Curves()
        history = [
            *self.tree_parameters_,
            {"first_round": first_round, **self._get_tree_parameters()},
        ]
        loss, learning_rate = booster.loss, float(self.learning_rate)
        is_relative = loss.is_relative and getattr(self, "scoring", "loss") == "loss"

        def store_results(n_rounds: int) -> None:
            self.stages_, self.curves_ = booster.stages.truncate(n_rounds), curves
            self.best_iteration_ = n_rounds
            self.tree_parameters_ = [entry for entry in history if entry["first_round"] < n_rounds]
            self.n_trees_per_iteration_ = self.stages_.n_outputs
            points = curves.to_array()[: n_rounds + 1]
            self.__dict__.update(self._get_fitted_attributes(points, loss, uses_early_stopping))

        def get_current_model() -> BaseBoosting:
            store_results(booster.n_rounds)
            self.curves_ = curves.truncate(booster.n_rounds)  # A copy, since `curves` grows.
            return self

        with tqdm(
            total=max_rounds,
            initial=booster.n_rounds,
            desc=type(self).__name__,
            unit="round",
            disable=not self.verbose,
        ) as progress_bar:
            for _ in booster.run(max_rounds, learning_rate, self.subsample):
                if booster.rates:
                    _check_steps(booster.trees[-self.stages_.n_outputs :], learning_rate)
                    if evaluate:
                        curves.add(evaluate())
                    progress_bar.update()
                    if tasks and tasks.end_task(get_current_model):
                        break
                    if monitor is not None and monitor(
                        booster.n_rounds - 1, get_current_model(), {"self": self}
                    ):
                        break
                elif evaluate:
                    curves.resume(evaluate(), first_round, is_relative)
                if uses_early_stopping and self._has_converged(curves.comparable, booster):
                    break
                if tasks and booster.n_rounds < max_rounds:
                    tasks.begin_task()
        store_results(curves.find_best_round() if uses_early_stopping else booster.n_rounds)
