"""Permutation importance on each base estimator's out-of-bag rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.validation import check_is_fitted

from treefast._cost_matrix import select_class
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast._param_validation import N_JOBS, RANDOM_STATE
from treefast._snapshot import take_snapshot
from treefast.data.feature_matrix import get_column
from treefast.data.indexing import permute_column, take_subset
from treefast.data.training_set import TrainingSet
from treefast.ensemble.averaging import average_trees, get_cost_matrix
from treefast.ensemble.bags import Bag
from treefast.ensemble.base import BaseBagged
from treefast.ensemble.out_of_bag import compute_row_errors
from treefast.ensemble.tree_trainer import is_builtin_tree
from treefast.ensemble.warm_start import match_targets
from treefast.inspection._permutation_loss import MAX_BLOCK_ROWS, PermutationLoss, get_leaf_values


@dataclass(frozen=True, slots=True)
class RowPermutation:
    """A random permutation of one base estimator's out-of-bag rows for every feature.

    `rows` is in random order and is divided into blocks at `bounds`. Feature f is rotated within
    each block by `shifts[f]`, so each row's source is uniform over the other rows. `weights` sums
    to 1.
    """

    rows: np.ndarray
    weights: np.ndarray
    bounds: np.ndarray
    shifts: np.ndarray

    def get_source_indices(self, feature: int) -> np.ndarray:
        """Return, for each index into `rows`, the index that supplies its value of `feature`."""
        blocks = np.split(np.arange(len(self.rows)), self.bounds[1:-1])
        return np.concatenate([np.roll(block, -self.shifts[feature]) for block in blocks])


def draw_permutation(bag: Bag, data: TrainingSet, seed: int) -> RowPermutation | None:
    """Return None if the bag has fewer than two out-of-bag rows."""
    rows = bag.get_out_of_bag_rows()
    if data.weights is not None:
        rows = rows[data.weights[rows] > 0]
    if len(rows) < 2:
        return None
    random = np.random.default_rng(seed)
    random.shuffle(rows)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    n_blocks = -(-len(rows) // MAX_BLOCK_ROWS)
    bounds = np.arange(n_blocks + 1) * len(rows) // n_blocks
    shifts = random.integers(1, len(rows) // n_blocks, data.schema.n_features, np.intp)
    return RowPermutation(rows, weights / weights.sum(), bounds, shifts)


def oob_permutation_importance(
    forest: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
) -> Bunch:
    """Compute the increase in each base estimator's out-of-bag error when a feature is permuted.

    The error is the error rate or the mean squared error. Nothing is refitted.

    Parameters
    ----------
    forest : fitted treefast forest or bagging ensemble
    X, y : the training data, in the same row order
    sample_weight : array-like of shape (n_samples,), optional
        Weights of the errors. Rows of weight zero are excluded from scoring and permutation.
    random_state : int or RandomState, optional
    n_jobs : int, optional
        The number of threads; by default, all cores on large inputs. It does not affect the result.

    Returns
    -------
    Bunch
        `importances` has shape (n_features, n_estimators), with NaN for an estimator that has fewer
        than two out-of-bag rows. `importances_mean` and `importances_std` exclude those estimators.

    Examples
    --------
    >>> from treefast import RandomForestClassifier, oob_permutation_importance
    >>> X, y = [["red", 1], ["blue", 1]] * 50, ["warm", "cool"] * 50
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> oob_permutation_importance(forest, X, y, random_state=0).importances_mean.round(1).tolist()
    [0.5, 0.0]
    """
    forest = take_snapshot(forest) if isinstance(forest, BaseBagged) else forest
    data = _read_training_rows(forest, X, y, sample_weight)
    N_JOBS.check(n_jobs, "n_jobs", "oob_permutation_importance")
    RANDOM_STATE.check(random_state, "random_state", "oob_permutation_importance")
    members, bags = forest.estimators_, forest.bags_
    seeds = check_random_state(random_state).randint(2**62, size=len(bags), dtype=np.int64)
    increases: list[np.ndarray | None] = [None] * len(bags)

    def run_kernel(index: int, worker: int) -> None:
        if permutation := draw_permutation(bags[index], data, seeds[index]):
            increases[index] = _compute_by_traversal(
                members[index], data, permutation, thread_pool, worker
            )

    if is_builtin_tree(forest.estimator_):
        with ThreadPool(count_threads(n_jobs, len(data.y) * len(bags))) as thread_pool:
            thread_pool.for_each(run_kernel, len(bags))
    importances = np.full((data.schema.n_features, len(bags)), np.nan)
    for index, bag in enumerate(bags):
        if increases[index] is not None:
            importances[:, index] = increases[index]
        elif permutation := draw_permutation(bag, data, seeds[index]):
            importances[:, index] = _compute_by_prediction(forest, index, data, permutation, n_jobs)
    measured = importances[:, ~np.isnan(importances).all(axis=0)]
    if measured.size == 0:
        raise ValueError(
            f"With {len(data.y)} sample(s), no base estimator has 2 out-of-bag rows to permute. "
            "Fit with bootstrap=True, or on more rows."
        )
    return Bunch(
        importances_mean=measured.mean(axis=1),
        importances_std=measured.std(axis=1),
        importances=importances,
    )


def _read_training_rows(forest: Any, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
    if not isinstance(forest, BaseBagged):
        raise TypeError(
            f"Expected a treefast forest or bagging ensemble, got {type(forest).__name__}."
        )
    check_is_fitted(forest, "estimators_")
    data = forest._read_training_set(X, y, sample_weight, forest.schema_)
    for bag in forest.bags_:
        if bag.n_rows != len(data.y):
            raise ValueError(
                f"X has {len(data.y)} rows, but the ensemble was fitted on {bag.n_rows}. "
                "Out-of-bag importance needs the training rows, in their order."
            )
    return match_targets(data, forest, "For out-of-bag importance")


def _compute_by_traversal(
    member: Any,
    data: TrainingSet,
    permutation: RowPermutation,
    thread_pool: ThreadPool,
    worker: int,
) -> np.ndarray | None:
    """Use the compiled kernel. Return None if a row needs surrogate or fractional routing."""
    predictor, is_classification = member._predictor, data.classes is not None
    values = np.asarray(get_leaf_values(predictor))
    predictions = (
        select_class(values, get_cost_matrix(member)) if is_classification else values[:, :, 0]
    )
    y, weights = data.y.take(permutation.rows, axis=0), permutation.weights / data.y.shape[1]
    losses = PermutationLoss(
        predictor, predictions, data.X, permutation.rows, y, weights, is_classification
    )
    return losses.compute_increases(permutation.bounds, permutation.shifts, thread_pool, worker)


def _compute_by_prediction(
    forest: BaseBagged,
    index: int,
    data: TrainingSet,
    permutation: RowPermutation,
    n_jobs: int | None,
) -> np.ndarray:
    """Support any base estimator, with one prediction per feature."""
    member, features = forest.estimators_[index], forest.estimators_[index].bag_.features
    n_features, rows, y = data.schema.n_features, permutation.rows, data.y[permutation.rows]
    is_tree, is_classification = is_builtin_tree(member), data.classes is not None
    if is_tree:
        X = [get_column(data.X, feature)[rows] for feature in range(n_features)]
    else:
        X = take_subset(data.X, rows, None)

    def compute_errors(feature: int, source_indices: np.ndarray) -> np.ndarray:
        if is_tree:
            permuted = [*X[:feature], X[feature][source_indices], *X[feature + 1 :]]
            outputs = average_trees([member], permuted, None, is_classification, n_jobs)
        else:
            permuted, members = permute_column(X, feature, source_indices), slice(index, index + 1)
            outputs = forest._average_predictions(members, permuted, None, is_classification)
        return compute_row_errors(outputs, y)

    baseline_errors = compute_errors(0, np.arange(len(rows)))
    increases = np.zeros(n_features)
    for feature in range(n_features) if features is None else np.unique(features).tolist():
        errors = compute_errors(feature, permutation.get_source_indices(feature))
        increases[feature] = np.sum(permutation.weights * (errors - baseline_errors))
    return increases
