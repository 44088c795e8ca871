"""Trains the members of an ensemble, each on its own bag of one training set."""

import copy
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast.data.training_set import TrainingSet
from treefast.ensemble.bags import Bag
from treefast.tree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)
from treefast.tree.base import BaseTree
from treefast.tree.compact import CompactTree
from treefast.tree.learner import TreeLearner, create_learner
from treefast.tree.seeds import draw_tree_seed
from treefast.tree.shared import SharedTrainingSet

# Growing a tree on this many feature values takes about as long as its Python code holds the GIL.
VALUES_PER_MEMBER_THREAD = 2_500

METHOD_NAMES = "fit", "predict", "predict_proba"
BUILTIN_METHODS = [
    getattr(tree_type, name, None)
    for tree_type in (DecisionTreeRegressor, DecisionTreeClassifier, ID3Classifier, C45Classifier)
    for name in METHOD_NAMES
]


def is_builtin_tree(estimator: Any) -> bool:
    """Return whether `estimator` is a treefast tree that overrides none of METHOD_NAMES."""
    methods = (getattr(estimator, name, None) for name in METHOD_NAMES)
    return isinstance(estimator, BaseTree) and all(
        getattr(method, "__func__", method) in BUILTIN_METHODS for method in methods
    )


@dataclass
class MemberQueue:
    """Collects members that finish in any order, and reports them in the order of their bags.

    `on_member` receives the list of members so far, and returns whether to stop. Members that
    finished out of turn are then discarded, so the result does not depend on the threads.
    """

    on_member: Callable[[list[Any]], bool] = lambda members: False
    members: list[Any] = field(default_factory=list)
    finished: dict[int, Any] = field(default_factory=dict)  # by bag index; any thread may add
    is_stopped: bool = False

    def report_finished(self) -> None:
        """Only the thread that called `fit` may call this."""
        while not self.is_stopped and len(self.members) in self.finished:
            self.members.append(self.finished.pop(len(self.members)))
            self.is_stopped = self.on_member(self.members)


@dataclass
class EstimatorTrainer:
    """Trains members from bags. A member depends only on these fields and on its bag."""

    prototype: Any
    data: TrainingSet

    def train(self, bags: Sequence[Bag], n_jobs: int | None, queue: MemberQueue) -> None:
        """Train one member for each bag and report it to `queue`, until that is stopped."""
        raise NotImplementedError

    def attach_member(self, member: Any) -> Any:
        """Prepare a member that was trained in another process for use in this one."""
        return member


@dataclass
class TreeTrainer(EstimatorTrainer):
    """Trains treefast's trees, which share one presorted or binned copy of the data.

    `balance_each_bag` balances the class weights within each bag. `groups` is for pruning's
    splitter. `layout` replaces the result of `choose_layout`.
    """

    extra_params: dict[str, Any]
    balance_each_bag: bool = False
    groups: Any = None
    layout: tuple[int, str] | None = None
    _learner: TreeLearner | None = field(default=None, init=False, repr=False)
    _learner_lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, item.name) for item in fields(self) if item.init)

    def attach_member(self, member: Any) -> Any:
        member.schema_ = self.data.schema  # Avoids one copy of the categories per batch.
        return member

    def _count_member_values(self, bags: Sequence[Any]) -> int:
        """Return about how many feature values a member reads at each depth."""
        return len(self.data.y) * self.data.schema.n_features

    def train(self, bags: Sequence[Bag], n_jobs: int | None, queue: MemberQueue) -> None:
        n_values, first_index = self._count_member_values(bags), len(queue.members)
        max_threads = max(n_values // VALUES_PER_MEMBER_THREAD, 1)
        n_threads = min(count_threads(n_jobs, n_values * len(bags)), max_threads)
        data_attributes = self.prototype._get_data_attributes(self.data)
        with ThreadPool(n_threads) as thread_pool:
            shared = self.prepare_data(thread_pool, is_serial=True)

            def train_by_index(index: int, worker: int) -> None:
                if not queue.is_stopped:
                    member = self._train_member(shared, bags[index], data_attributes)
                    queue.finished[first_index + index] = member
                if worker == 0:
                    queue.report_finished()

            thread_pool.for_each(train_by_index, len(bags))
        queue.report_finished()

    def prepare_data(self, thread_pool: ThreadPool, is_serial: bool) -> SharedTrainingSet:
        """Return the prepared data. If `is_serial`, each tree is grown by a single thread."""
        data, prototype = self.data, self.prototype
        shared = SharedTrainingSet(
            **{item.name: getattr(data, item.name) for item in fields(TrainingSet)},
            n_total_rows=data.n_active_rows,
            extra_params=self.extra_params | {"is_serial": is_serial},
            thread_pool=thread_pool,
        )
        shared = replace(shared, resolved_params=prototype._resolve_params(shared))
        params = prototype._make_tree_params(shared)
        with self._learner_lock:
            if self._learner is None:
                self._learner = create_learner(
                    data,
                    prototype._impurity,
                    params,
                    thread_pool,
                    not is_serial,
                    layout=self.layout,
                )
        return replace(shared, learner=self._learner)

    def grow_member(
        self,
        shared: SharedTrainingSet,
        weights: np.ndarray | None,
        seed: int,
        data_attributes: dict[str, Any],
        **member_params: Any,
    ) -> Any:
        """Return a fitted copy of the prototype, with `data_attributes` set on it.

        `member_params` are the `ExactParams` arguments that differ among the members.
        """
        member: Any = object.__new__(type(self.prototype))
        member.__dict__ = vars(self.prototype) | data_attributes
        seed %= 2**32
        if hasattr(member, "random_state"):
            member.random_state = seed
        if hasattr(member.pruning, "random_state"):
            member.pruning = copy.copy(member.pruning)
            member.pruning.random_state = seed
        data = shared.with_member(weights, draw_tree_seed(seed), member_params)
        data = member._rescale_weights(data)
        if member._impurity == "poisson" and not data.active_y.any():
            fitted = {"tree_": member._grow(data)}  # A single leaf, which needs no pruning.
        elif member.pruning is None and self.groups is None:
            fitted = {"tree_": member._grow_at_ccp_alpha(data)}
        else:  # Pruning's splitter needs only the length of X.
            fitted = member._fit_tree(data, data.y, data.y[:, 0], self.groups)
        vars(member).update(fitted)
        return member

    def _train_member(
        self, shared: SharedTrainingSet, bag: Bag, data_attributes: dict[str, Any]
    ) -> BaseTree:
        params: dict[str, Any] = {"member_seed": bag.seed}
        if bag.features is not None:
            is_excluded = np.bincount(bag.features, minlength=shared.schema.n_features) == 0
            params["excluded"] = is_excluded.view(np.uint8)
        weights = self._compute_bag_weights(bag)
        member = self.grow_member(shared, weights, bag.seed, data_attributes, **params)
        # The compact form requires gains that are impurity decreases, and C4.5's are not.
        if member.tree_.missing == "learn" and not isinstance(member, C45Classifier):
            is_clipped = getattr(member, "monotonic_cst", None) is not None
            are_means = member._impurity != "absolute_error" and not is_clipped
            member.compact_tree_ = CompactTree(vars(member).pop("tree_"), are_means)
        return member

    def _compute_bag_weights(self, bag: Bag) -> np.ndarray | None:
        weights = bag.compute_weights(self.data.weights)
        return (
            self.data.apply_class_weight("balanced", weights) if self.balance_each_bag else weights
        )
