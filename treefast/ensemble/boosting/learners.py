"""Grows the trees of one boosting round, and sets their leaf values."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treefast._engine.growth.tree_params import ExactParams, HistogramParams
from treefast._engine.objective.leaf_values import compute_node_statistics, propagate_leaf_values
from treefast._engine.predict.dispatch import find_leaves
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree
from treefast.ensemble.boosting.binning import ContiguousCodeSelector
from treefast.ensemble.boosting.datasets import BoostingDataset
from treefast.ensemble.boosting.losses import Loss, compute_newton_steps
from treefast.pruning.cost_complexity import prune_at_alpha
from treefast.tree.learner import BinnedLearner, PresortedLearner, TreeLearner

MAX_GRADIENT = 1e150  # Its square still fits in a float.
SYNCHRONIZATION_ROWS = 5000  # Sharing a tree costs each thread as much time as this many rows.
# The presorted search raises a row's hessian until its step is at most this many mean steps.
MAX_STEP_RATIO = 1e3


class Regularization(NamedTuple):
    """The penalties on a tree, in the units of the weighted gradients and hessians."""

    l1: float
    l2: float
    min_split_gain: float
    min_child_weight: float | None

    @property
    def requires_newton_gain(self) -> bool:
        """Whether the exact search must use the hessians. L2 alone changes only its leaves."""
        return bool(self.l1 or self.min_split_gain or self.min_child_weight)

    def create_histogram_params(self, **params: Any) -> HistogramParams:
        return HistogramParams(
            is_newton=True,
            l1=self.l1,
            l2=self.l2,
            min_split_gain=self.min_split_gain,
            min_leaf_hessian=self.min_child_weight or 0,
            **params,
        )


@dataclass
class RoundLearner:
    """With many outputs, each thread grows whole trees. Otherwise all threads grow each tree."""

    loss: Loss
    dataset: BoostingDataset
    tree_learner: TreeLearner
    monotonic_cst: np.ndarray | None
    draws_independently: bool = field(default=False, kw_only=True)  # See `draw_subsample`.

    def __post_init__(self) -> None:
        self.step_limits = self.loss.compute_step_limits(self.dataset)
        is_presorted = isinstance(self.tree_learner, PresortedLearner)
        self.needs_in_bag_weights = is_presorted or self.loss.needs_leaf_update
        pool, n_outputs = self.dataset.thread_pool, self.dataset.predictions.n_outputs
        # The estimated fraction of the threads' time that each division of the work uses.
        n_rows = len(self.dataset.y)
        shared_tree_efficiency = n_rows / (n_rows + SYNCHRONIZATION_ROWS * pool.size)
        whole_tree_efficiency = n_outputs / (math.ceil(n_outputs / pool.size) * pool.size)
        is_balanced = n_outputs > 1 and whole_tree_efficiency > shared_tree_efficiency
        self.thread_pools = [pool]
        if pool.size > 1 and is_balanced and self._allows_parallel_trees():
            self.thread_pools = [ThreadPool(1, pool) for _ in range(pool.size)]

    def _allows_parallel_trees(self) -> bool:
        return True

    def _grow_tree(self, output: int, seed: int, worker: int) -> tuple[Tree, np.ndarray]:
        """Return a tree and each row's leaf. Values are final unless `loss.needs_leaf_update`."""
        raise NotImplementedError

    def _replace_leaf_values(self, tree: Tree, values: np.ndarray) -> Tree:
        values = propagate_leaf_values(tree, values, self.monotonic_cst)
        return tree.with_values(values.reshape(-1, 1, 1))

    def add_round(self, learning_rate: float, seed: int) -> list[Tree]:
        """Grow one tree for each output, and update the raw predictions."""
        predictions = self.dataset.predictions
        trees: list = [None] * predictions.n_outputs

        def add_tree(output: int, worker: int) -> None:
            pool = self.thread_pools[worker]
            tree, leaves = self._grow_tree(output, seed + output, worker)
            if self.loss.needs_leaf_update:
                values = self.loss.get_output_loss(output).compute_leaf_values(
                    self.dataset.get_output(output)[0], leaves, tree.node_count, pool
                )
                tree = self._replace_leaf_values(tree, values)
            steps = learning_rate * tree.value.ravel()
            predictions.add_leaf_values(output, leaves, steps, pool)
            trees[output] = tree

        if len(self.thread_pools) > 1:
            self.dataset.thread_pool.for_each(add_tree, predictions.n_outputs)
        else:
            for output in range(predictions.n_outputs):
                add_tree(output, 0)
        return trees


@dataclass
class ExactRoundLearner(RoundLearner):
    """Splits by squared error on the gradients, and then takes a Newton step in each leaf.

    If `regularization` requires it, the gain is instead that of the penalized Newton step.
    """

    params: ExactParams
    regularization: Regularization
    ccp_alpha: float

    def _find_leaves(self, tree: Tree, pool: ThreadPool) -> np.ndarray:
        leaves = find_leaves((TreePredictor(tree),), self.dataset.data.X, pool.size)
        return leaves[:, 0].astype(np.int32)

    def _grow_presorted(
        self, learner: PresortedLearner, output: int, seed: int, pool: ThreadPool
    ) -> tuple[Tree, np.ndarray, np.ndarray]:
        """Return a tree, each row's leaf, and the result of `sum_by_leaf`."""
        dataset, index = self.dataset.get_output(output)
        pairs = dataset.predictions.compute_gradient_pairs(index, pool)
        targets, weights = pairs[:, :1].copy(), dataset.in_bag_weights
        penalties = (
            self.regularization._asdict() if self.regularization.requires_newton_gain else None
        )
        if not (largest := max(-targets.min(), targets.max())) < 4 * MAX_GRADIENT:
            raise ValueError(f"A gradient has diverged to {largest:.3g}. Lower the learning rate.")
        if penalties:
            # Squared error on gradient / hessian, weighted by the hessian, is the Newton gain.
            hessians = _clip_hessians(pairs)
            targets /= hessians[:, None]
            weights = hessians if weights is None else hessians * weights
        tree = learner.grow_tree(targets, 1, weights, self.params, seed, pool, penalties)
        tree = prune_at_alpha(tree, self.ccp_alpha)
        leaves = self._find_leaves(tree, pool)
        sums = dataset.predictions.sum_by_leaf(index, leaves, tree.node_count, pool)
        if penalties:
            weighted = _restore_sample_weights(tree, sums)
            if not np.array_equal(weighted.nodes["missing_child"], tree.nodes["missing_child"]):
                leaves = self._find_leaves(weighted, pool)  # Only rows outside `sums` can move.
            tree = weighted
        return tree, leaves, sums

    def _grow_tree(self, output: int, seed: int, worker: int) -> tuple[Tree, np.ndarray]:
        pool = self.thread_pools[worker]
        if isinstance(self.tree_learner, BinnedLearner):
            dataset, index = self.dataset.get_output(output)
            grower = self.tree_learner.get_grower(pool)
            tree, leaves = grower.grow_tree(dataset.predictions, index, seed), grower.leaves
            sums = dataset.predictions.sum_by_leaf(index, leaves, tree.node_count, pool)
            tree = tree.with_values(tree.value, compute_node_statistics(tree, sums)[0])
        else:
            tree, leaves, sums = self._grow_presorted(self.tree_learner, output, seed, pool)
        if self.loss.needs_leaf_update:
            return tree, leaves
        steps = compute_newton_steps(sums, self.regularization.l1, self.regularization.l2)
        if self.loss.link == "softmax":  # Friedman's factor (K - 1) / K: one output is redundant.
            steps *= 1 - 1 / self.loss.n_outputs
        steps = self.step_limits[output].clip_steps(steps, sums[:, 1])
        return self._replace_leaf_values(tree, steps), leaves


def _clip_hessians(pairs: np.ndarray) -> np.ndarray:
    """Return positive hessians. A huge gradient / hessian would dominate the tie tolerance."""
    magnitudes, hessians = np.abs(pairs[:, 0]), pairs[:, 1]
    if hessians.min() == hessians.max() > 1e-100:
        return hessians.copy()
    mean_hessian = max(hessians.mean(), 1e-100)
    magnitudes /= MAX_STEP_RATIO * magnitudes.mean() or 1
    return np.maximum(hessians, mean_hessian * magnitudes.clip(1e-16))


def _restore_sample_weights(tree: Tree, sums: np.ndarray) -> Tree:
    """Replace the hessians in the nodes' weights, and in the fields that depend on them."""
    nodes = compute_node_statistics(tree, sums)[0]
    nodes["gain"] *= tree.nodes["weight"][0] / nodes["weight"][0]
    defaults = np.flatnonzero((nodes["n_children"] > 0) & (nodes["saw_missing"] == 0))
    left, weights = nodes["first_child"][defaults], nodes["weight"]
    nodes["missing_child"][defaults] = weights[left + 1] >= weights[left] * (1 - 1e-12)
    return tree.with_values(tree.value, nodes)


@dataclass
class HistogramRoundLearner(RoundLearner):
    """Splits by the gain of a Newton step, which the grower also uses as the leaf value.

    If `output_learners` is not empty, it replaces `tree_learner` with one for each output.
    """

    tree_learner: BinnedLearner
    output_learners: list[BinnedLearner] = field(default_factory=list)

    @cached_property
    def _code_selector(self) -> ContiguousCodeSelector:
        return ContiguousCodeSelector(self.tree_learner.matrix, self.dataset.thread_pool)

    def add_round(self, learning_rate: float, seed: int) -> list[Tree]:
        trees = super().add_round(learning_rate, seed)
        if self.tree_learner.matrix.has_partial_copy:
            self._code_selector.record_round(trees)
        return trees

    def _allows_parallel_trees(self) -> bool:
        # A wide matrix has large histograms, and enough columns to divide among the threads.
        is_narrow = self.tree_learner.matrix.n_panels < 2 * self.dataset.thread_pool.size
        return is_narrow and not self.dataset.data.shard.is_distributed

    def _grow_tree(self, output: int, seed: int, worker: int) -> tuple[Tree, np.ndarray]:
        dataset, index = self.dataset.get_output(output)
        learner = self.output_learners[output] if self.output_learners else self.tree_learner
        grower = learner.get_grower(self.thread_pools[worker])
        tree, leaves = grower.grow_tree(dataset.predictions, index, seed), grower.leaves
        limit, steps = self.step_limits[output], tree.value.ravel()
        # The grower has already clipped the steps to loss.max_step.
        if limit.minimum < self.loss.max_step and np.abs(steps).max() > limit.minimum:
            steps = limit.clip_steps(steps, grower.get_gradient_sums())
            tree = self._replace_leaf_values(tree, steps)
        return tree, leaves
