"""The prediction of each AdaBoost member: a regression value, or a class index as a float."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from treefast._cost_matrix import select_class
from treefast._engine.data.feature_matrix import FeatureMatrix
from treefast._engine.predict.dispatch import average_values
from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._engine.predict.tree_predictor import TreePredictor
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._tree import Tree
from treefast.data.feature_matrix import count_rows, take_rows
from treefast.ensemble.averaging import get_cost_matrix
from treefast.ensemble.foreign import predict_external
from treefast.tree.base import compute_majority_classes

# Predictions per block of rows, so that they are still in the cache when aggregated.
BLOCK_PREDICTIONS = 1 << 16
MIN_BLOCK_ROWS = 256
# Deeper trees use larger blocks, and the traversal that drops rows once they reach a leaf.
MAX_SHALLOW_DEPTH = 6
DEEP_BLOCK_PREDICTIONS = 1 << 19


def _make_class_predictor(tree: Tree) -> TreePredictor:
    return TreePredictor(tree, compute_majority_classes(tree)[:, :, None].astype(np.float64))


def _is_shallow(member: Any) -> bool:
    tree = member.tree_
    return (
        tree.max_depth <= MAX_SHALLOW_DEPTH
        and tree.missing == "learn"
        and get_cost_matrix(member) is None
    )


class MemberPredictor:
    """Predicts with members that are all treefast's trees, or all external estimators."""

    def __init__(self, are_builtin: bool, classes: np.ndarray | None, n_jobs: int | None) -> None:
        self.are_builtin, self.classes, self.n_jobs = are_builtin, classes, n_jobs

    def _get_shallow_predictor(self, members: Sequence[Any]) -> EnsemblePredictor | None:
        """Return a predictor of the members' predictions, or None unless all are shallow trees."""
        if self.are_builtin and all(map(_is_shallow, members)):
            make_predictor = TreePredictor if self.classes is None else _make_class_predictor
            return EnsemblePredictor(
                tuple([member.tree_.get_cached(make_predictor) for member in members])
            )
        return None

    def predict_member(self, member: Any, X: Any, leaves: np.ndarray | None = None) -> np.ndarray:
        """Return one member's prediction for each row. `leaves` are the rows' leaves, if known."""
        if leaves is not None:
            return self._select_predictions(member, member.tree_.value).take(leaves, mode="clip")
        if shallow := self._get_shallow_predictor([member]):
            return shallow.predict_per_tree(FeatureMatrix(X), 0, count_rows(X))[0]
        if self.are_builtin:
            values = average_values((member._predictor,), X, self.n_jobs)
        else:
            classes = None if self.classes is None else [self.classes]
            values = predict_external(member, X, classes, is_hard_voting=True)
        return self._select_predictions(member, values)

    def _select_predictions(self, member: Any, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return np.ascontiguousarray(values[:, 0, 0])
        return select_class(values[:, 0], get_cost_matrix(member)).astype(np.float64)

    def predict_members(self, members: Sequence[Any], X: Any) -> np.ndarray:
        """Return predictions of shape (n_members, n_rows)."""
        return np.stack([self.predict_member(member, X) for member in members])

    def aggregate(
        self, members: Sequence[Any], X: Any, reduce: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Apply `reduce` to the (n_members, n_rows) predictions, in blocks of rows."""
        if not self.are_builtin:
            return reduce(self.predict_members(members, X))
        shallow, matrix = self._get_shallow_predictor(members), FeatureMatrix(X)
        n_rows, serial = matrix.n_rows, MemberPredictor(True, self.classes, 1)
        n_predictions = BLOCK_PREDICTIONS if shallow else DEEP_BLOCK_PREDICTIONS
        size = max(n_predictions // len(members), MIN_BLOCK_ROWS)
        results: list[Any] = [None] * max((n_rows + size - 1) // size, 1)

        def aggregate_block(index: int, worker: int) -> None:
            start, stop = index * size, min((index + 1) * size, n_rows)
            if shallow:
                predictions = shallow.predict_per_tree(matrix, start, stop)
            else:
                predictions = serial.predict_members(members, take_rows(X, slice(start, stop)))
            results[index] = reduce(predictions)

        n_threads = min(count_threads(self.n_jobs, n_rows * len(members)), len(results))
        with ThreadPool(n_threads) as thread_pool:
            thread_pool.for_each(aggregate_block, len(results))
        return np.concatenate(results)
