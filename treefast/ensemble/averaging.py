"""Averages the predictions or votes of treefast's trees."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treefast._cost_matrix import select_class
from treefast._engine.predict.dispatch import average_values
from treefast._engine.predict.ensemble_predictor import EnsemblePredictor
from treefast._snapshot import TreeSnapshot
from treefast.data import EncodedFeatures
from treefast.tree.base import BaseTree

# By first member: the members' trees, and the results of `get_cached` by function.
PREDICTOR_CACHE: WeakKeyDictionary[BaseTree, tuple[TreeSnapshot, dict[Any, Any]]] = (
    WeakKeyDictionary()
)


def get_cost_matrix(member: object) -> np.ndarray | None:
    return member.__dict__.get("cost_matrix_") if isinstance(member, BaseTree) else None


def cast_votes(probabilities: np.ndarray, member: BaseTree) -> np.ndarray:
    """Return a one-hot array, of the shape of `probabilities`, of the predicted classes."""
    return select_class(probabilities, get_cost_matrix(member))[:, :, None] == np.arange(
        probabilities.shape[2]
    )


def get_cached[Result](
    members: Sequence[BaseTree], compute: Callable[[Sequence[BaseTree]], Result]
) -> Result:
    """Return `compute(members)`, cached until the first member is freed or any is refitted."""
    cached = PREDICTOR_CACHE.get(members[0]) if members else None
    if cached is None or not cached[0].matches(members):
        cached = TreeSnapshot(members), {}
        if len(members) > 1:
            PREDICTOR_CACHE[members[0]] = cached
    if compute not in cached[1]:
        cached[1][compute] = compute(members)
    return cached[1][compute]


def _build_ensemble_predictor(members: Sequence[BaseTree]) -> EnsemblePredictor:
    return EnsemblePredictor(tuple([member._predictor for member in members]))


def get_ensemble_predictor(members: Sequence[BaseTree]) -> EnsemblePredictor:
    return get_cached(members, _build_ensemble_predictor)


def average_trees(
    members: Sequence[BaseTree],
    X: EncodedFeatures,
    rows: np.ndarray | None,
    is_hard_voting: bool,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the members' mean values or votes, of shape (n_rows, n_outputs, n_classes)."""
    ensemble = get_ensemble_predictor(members)
    if not is_hard_voting or all(map(_is_vote_per_leaf, members)):
        return average_values(ensemble, X, n_jobs, rows, is_hard_voting)
    votes = np.zeros(())
    for member, predictor in zip(members, ensemble.predictors, strict=True):
        votes = votes + cast_votes(average_values((predictor,), X, n_jobs, rows), member)
    return votes / len(members)


def _is_vote_per_leaf(member: BaseTree) -> bool:
    """Tell whether a tree always predicts the most probable class of one leaf."""
    return member.missing != "fractional" and get_cost_matrix(member) is None
