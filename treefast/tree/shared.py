"""A training set that is prepared once for all the trees of an ensemble."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treefast._engine.growth.tree_params import ExactParams
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree
from treefast.data.training_set import TrainingSet
from treefast.tree.exact_binning import grow_binned_tree
from treefast.tree.learner import BinnedLearner, TreeLearner


@dataclass(frozen=True, slots=True)
class SharedTrainingSet(TrainingSet):
    """Data on which one `learner` grows many trees with the same parameters.

    Each tree uses the whole `thread_pool`, or one of its threads if `extra_params["is_serial"]`.
    `resolved_params` caches the result of the trees' `_resolve_params`.
    """

    # Without field(), the overridden properties would become default values.
    n_total_rows: int = field()
    extra_params: Mapping[str, Any] = field()
    thread_pool: ThreadPool
    learner: TreeLearner | None = None
    resolved_params: Mapping[str, Any] | None = None
    seed: int = 0

    def with_member(
        self, weights: np.ndarray | None, seed: int, member_params: Mapping[str, Any]
    ) -> SharedTrainingSet:
        """Return the set of one tree. `dataclasses.replace` would take three times as long."""
        return SharedTrainingSet(
            *(self.schema, self.X, self.y, weights, self.classes, self.n_total_rows),
            extra_params={**self.extra_params, **member_params},
            thread_pool=self.thread_pool,
            learner=self.learner,
            # The number of features that a node draws depends on the excluded ones.
            resolved_params=None if "excluded" in member_params else self.resolved_params,
            seed=seed,
        )

    def get_training_leaves(self) -> np.ndarray | None:
        """Return each row's leaf in the last tree, or None if the learner does not record it."""
        if isinstance(self.learner, BinnedLearner):
            return self.learner.get_grower(self.thread_pool).leaves
        return None

    def grow_tree(self, weights: np.ndarray | None, impurity: str, params: ExactParams) -> Tree:
        learner, pool = self.learner, self.thread_pool
        if isinstance(learner, BinnedLearner):
            return grow_binned_tree(learner.get_grower(pool), impurity, self.y, weights, pool)
        assert learner is not None
        with ThreadPool(1, pool) if self.extra_params["is_serial"] else nullcontext(pool) as pool:
            return learner.grow_tree(self.y, self.n_classes, weights, params, self.seed, pool)
