"""Splits rows into training and validation sets, for pruning, early stopping and evaluation.

An int `cv` is not passed to scikit-learn's `StratifiedGroupKFold` or its relatives, which reject
rare classes and would count rows of zero weight. Folds come from `compute_stratified_ranks`.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.utils import check_random_state

from treefast._param_validation import NONE, Constraint, ParameterError, integer, is_integer
from treefast.data.training_set import TrainingSet, get_weights

CV = (
    NONE
    | integer(2)
    | Constraint(
        "a scikit-learn splitter or an iterable of (train, test) indexes",
        lambda cv: (
            not isinstance(cv, str | bytes | type)
            and (hasattr(cv, "split") or isinstance(cv, Iterable))
        ),
    )
)


def choose_validation_rows(
    data: TrainingSet, groups: np.ndarray | None, fraction: float, random_state: Any
) -> np.ndarray | None:
    """Return a mask of `fraction` of the rows or groups: at least one, and never all.

    Return None if there is only one row.
    """
    labels = None if data.classes is None else data.y[:, 0]
    ranks, n_units = compute_stratified_ranks(get_weights(data), labels, groups, random_state)
    if n_units == 1:
        return None
    n_chosen = min(max(round(fraction * n_units), 1), n_units - 1)
    is_chosen = np.zeros(n_units, bool)
    is_chosen[((np.arange(n_chosen) + 0.5) * (n_units / n_chosen)).astype(np.intp)] = True
    return is_chosen[ranks]


def generate_folds(
    cv: Any,
    weights: np.ndarray,
    labels: np.ndarray | None,
    groups: np.ndarray | None,
    random_state: Any,
    split_arguments: tuple[Any, Any, Any],
) -> Iterator[list[np.ndarray]]:
    """Yield, for each fold, how often each row occurs in its training set and in its test set.

    An int `cv` gives at most one fold per row or group. A single row is both sets of one fold.
    A splitter is called with `split_arguments`, which are X, y and groups.
    """
    if is_integer(cv):
        ranks, n_units = compute_stratified_ranks(weights, labels, groups, random_state)
        cv = PredefinedSplit(ranks % min(cv, n_units)).split() if n_units > 1 else [np.s_[:, :]]
    for fold in cv.split(*split_arguments) if hasattr(cv, "split") else cv:
        yield count_fold_occurrences(fold, len(weights))


def compute_stratified_ranks(
    weights: np.ndarray, labels: np.ndarray | None, groups: np.ndarray | None, random_state: Any
) -> tuple[np.ndarray, int]:
    """Shuffle the units (groups, or else rows), then sort them stably by class.

    Return the rank of each row's unit, and the number of units. Evenly spaced ranks are a
    stratified sample, however rare a class is. Rows of zero weight are in no unit, and get rank 0.
    """
    rows = np.flatnonzero(weights)
    first_rows, units = rows, np.arange(len(rows))
    if groups is not None:
        _, firsts, units = np.unique(groups[rows], return_index=True, return_inverse=True)
        if len(firsts) == 1 < len(rows):
            raise ValueError("groups has only one group, so no rows can be held out.")
        first_rows = rows[firsts]
    order = check_random_state(random_state).permutation(len(first_rows))
    if labels is not None:
        labels = labels.astype(np.min_scalar_type(labels.max()))  # NumPy radix-sorts 8 and 16 bits.
        order = order[labels[first_rows[order]].argsort(kind="stable")]
    rank_of_unit, ranks = np.empty_like(order), np.zeros(len(weights), np.intp)
    rank_of_unit[order] = np.arange(len(order))
    ranks[rows] = rank_of_unit[units]
    return ranks, len(order)


def count_fold_occurrences(fold: Any, n_rows: int) -> list[np.ndarray]:
    """Return how often each row occurs in each of a fold's (train, test) indices or masks."""
    rows = np.arange(n_rows)
    try:
        train, test = fold
        return [np.bincount(rows[side,], minlength=n_rows) for side in (train, test)]
    except (IndexError, TypeError, ValueError) as error:
        raise ParameterError(
            f"cv must give pairs of (train, test) indexes into the {n_rows} rows: {error}"
        ) from error
