"""Training and prediction for external base estimators, which receive X unencoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from treefast._parallel import get_worker_core_count
from treefast.data import Schema, read_classes, read_numbers, read_weights
from treefast.data.diagnostics import warn_if_reordered
from treefast.data.indexing import match_columns, open_indexable, take_if_row_aligned, take_subset
from treefast.data.training_set import TrainingSet
from treefast.ensemble.bags import Bag
from treefast.ensemble.tree_trainer import EstimatorTrainer, MemberQueue

SEED_LIMIT = 2**31 - 1


def read_external_training_set(
    X: Any, y: Any, sample_weight: Any, is_classification: bool, schema: Schema | None
) -> TrainingSet:
    """X is passed through unchanged, and the base estimators validate its values."""
    warn_if_reordered(X, y=y, sample_weight=sample_weight)
    if schema is None:
        X, table = open_indexable(X)
        schema = Schema(table.n_columns, table.labels, {})
    else:
        X = match_columns(X, schema, "the estimator")
    n_rows = X.shape[0]
    weights = read_weights(sample_weight, n_rows)
    if not is_classification:
        return TrainingSet(schema, X, read_numbers(y, n_rows), weights, None)
    targets = read_classes(y, n_rows)
    return TrainingSet(schema, X, targets.codes, weights, targets.classes)


@dataclass
class ConstantMember:
    """Replaces a base estimator that rejected a bag in which y is constant."""

    target: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        return np.repeat(self.target, np.shape(X)[0], axis=0)


@dataclass
class ExternalTrainer(EstimatorTrainer):
    """`targets` is y with its original class labels.

    `config` is scikit-learn's configuration in the thread that called `fit`, for Dask workers.
    """

    targets: np.ndarray
    fit_params: dict[str, Any]
    config: dict[str, Any] = field(default_factory=get_config)

    def train(self, bags: Sequence[Bag], n_jobs: int | None, queue: MemberQueue) -> None:
        if n_jobs is not None and n_jobs < 0 and (core_count := get_worker_core_count()):
            n_jobs = max(core_count + 1 + n_jobs, 1)
        jobs = (delayed(self._train_member)(bag) for bag in bags if not queue.is_stopped)
        with config_context(**self.config):
            for index, member in enumerate(Parallel(n_jobs, return_as="generator")(jobs)):
                queue.finished[index] = member
                queue.report_finished()

    def _train_member(self, bag: Bag) -> Any:
        random = np.random.default_rng(bag.seed)
        member = self.make_member(random.integers)
        weights = bag.compute_weights(self.data.weights)
        if _accepts_sample_weight(member):
            rows = np.flatnonzero(weights)
            arguments = {"sample_weight": weights[rows]}
        else:
            is_unweighted = self.data.weights is None
            rows = (
                bag.get_rows() if is_unweighted else repeat_by_weight(weights, bag.n_draws, random)
            )
            arguments = {}
        for name, value in self.fit_params.items():
            arguments[name] = take_if_row_aligned(value, rows, bag.n_rows)
        return self.fit_member(member, rows, bag.features, arguments)

    def make_member(self, draw_below: Callable[[int], Any]) -> Any:
        """Return a clone of the prototype, with a new seed for every nested `random_state`."""
        member = clone(self.prototype)
        seeded = sorted(
            name for name in member.get_params() if name.split("__")[-1] == "random_state"
        )
        member.set_params(**{name: int(draw_below(SEED_LIMIT)) for name in seeded})
        return member

    def fit_member(
        self, member: Any, rows: np.ndarray, features: np.ndarray | None, arguments: dict[str, Any]
    ) -> Any:
        try:
            member.fit(take_subset(self.data.X, rows, features), self.targets[rows], **arguments)
        except ValueError as error:
            # An invalid parameter is also a TypeError, and does not depend on the bag.
            y = self.data.y
            if isinstance(error, TypeError) or _is_constant(y) or not _is_constant(y[rows]):
                raise
            return ConstantMember(self.targets[rows[:1]])
        return member


def _accepts_sample_weight(member: Any) -> bool:
    """Under metadata routing, a meta-estimator rejects weights that nothing in it requests."""
    if not has_fit_parameter(member, "sample_weight"):
        return False
    if not get_config()["enable_metadata_routing"]:
        return True
    routing = get_routing_for_object(member)
    return not isinstance(routing, MetadataRouter) or bool(
        routing.consumes("fit", ["sample_weight"])
    )


def _is_constant(y: np.ndarray) -> bool:
    return bool((y == y[0]).all())


def repeat_by_weight(weights: np.ndarray, n_draws: int, random: np.random.Generator) -> np.ndarray:
    """Return `n_draws` row indexes by systematic resampling in proportion to `weights`."""
    rows = np.flatnonzero(weights)
    ends = np.cumsum(weights[rows] / weights.sum())
    return rows[ends[:-1].searchsorted((np.arange(n_draws) + random.random()) / n_draws)]


def predict_external(
    member: Any, X: Any, classes: list[np.ndarray] | None, is_hard_voting: bool, **params: Any
) -> np.ndarray:
    """Return values of shape (n_rows, n_outputs, n_classes): one-hot without `predict_proba`."""
    n_rows = X.shape[0]
    if classes is None:
        return np.asarray(member.predict(X, **params), np.float64).reshape(n_rows, -1, 1)
    values = np.zeros((n_rows, len(classes), max(map(len, classes))))
    if is_hard_voting or not hasattr(member, "predict_proba"):
        labels = np.asarray(member.predict(X, **params)).reshape(n_rows, -1)
        for output, known in enumerate(classes):
            values[np.arange(n_rows), output, known.searchsorted(labels[:, output])] = 1
        return values
    probabilities, member_classes = member.predict_proba(X, **params), member.classes_
    if len(classes) == 1:
        probabilities, member_classes = [probabilities], [member_classes]
    for output, known in enumerate(classes):
        values[:, output, known.searchsorted(member_classes[output])] = probabilities[output]
    return values
