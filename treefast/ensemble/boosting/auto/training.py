"""The two phases of a fit: the search among candidates, and the refit on all rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from treefast._engine.support.thread_pool import ThreadPool
from treefast._tree import Tree
from treefast.ensemble.boosting.auto.candidates import Candidate, list_candidates
from treefast.ensemble.boosting.auto.members import MemberFactory
from treefast.ensemble.boosting.auto.search import (
    MAX_SEARCH_ROUNDS,
    CandidateSearch,
    choose_weights,
)
from treefast.ensemble.boosting.datasets import FitInput
from treefast.ensemble.boosting.stages import Stages

# An average overfits later than its members do, so they boost this much further.
AVERAGING_FACTOR = 1.2
# See `_plan_member`.
ROUNDS_FACTOR, ROUNDS_EXPONENT = 40, 0.8
MAX_LEARNING_RATE = 0.5


class Member(NamedTuple):
    candidate: Candidate
    oof_loss: float
    weight: float
    learning_rate: float
    n_rounds: int


class TrainingResult(NamedTuple):
    """`oof_predictions` are the weighted candidates' raw predictions for `held_out`."""

    stages: Stages
    members: list[Member]
    held_out: FitInput | None
    oof_predictions: np.ndarray
    oof_loss: float


def _map_on_threads[T](
    function: Callable[[int, ThreadPool], T], n_tasks: int, thread_pool: ThreadPool
) -> list[T]:
    """Call `function(index, pool)` for each index. The tasks divide the threads among them."""
    results: list = [None] * n_tasks

    def run_task(index: int, worker: int) -> None:
        with ThreadPool(max(thread_pool.size // n_tasks, 1), thread_pool) as pool:
            results[index] = function(index, pool)

    thread_pool.for_each(run_task, n_tasks)
    return results


def _plan_member(total_rate: float, weight: float, max_rounds: int) -> tuple[float, int]:
    """Return a learning rate and a number of rounds whose product is `total_rate`, if possible.

    The noise of large steps matters less in a member of low `weight`, so it gets fewer rounds.
    """
    n_rounds = math.ceil(ROUNDS_FACTOR * weight**0.5 * total_rate**ROUNDS_EXPONENT)
    n_rounds = min(n_rounds, max_rounds)
    return min(total_rate / n_rounds, MAX_LEARNING_RATE) if n_rounds else 0.0, n_rounds


def _refit_members(
    factory: MemberFactory, members: list[Member], seed: int, progress_bar: tqdm
) -> list[list[Tree]]:
    features = [
        factory.encode_features(None, seed + index)
        if member.candidate.has_target_means
        else factory.original_features
        for index, member in enumerate(members)
    ]

    def fit_member(index: int, pool: ThreadPool) -> list[Tree]:
        member, each = members[index], features[index]._replace(validation=None)
        booster = factory.create_booster(member.candidate, each, None, seed + index, pool)
        for _ in booster.run(member.n_rounds, member.learning_rate, member.candidate.subsample):
            progress_bar.update(bool(booster.rates))
        return each.encoding.restore_trees(booster.trees) if each.encoding else booster.trees

    return _map_on_threads(fit_member, len(members), factory.thread_pool)


def _merge_members(initial: Stages, members: list[Member], trees: list[list[Tree]]) -> Stages:
    """Interleave the members' rounds, so that every prefix is an average of shorter members."""
    n_outputs = initial.n_outputs
    rounds = sorted(
        ((index + 0.5) / member.n_rounds, member_index, index)
        for member_index, member in enumerate(members)
        for index in range(member.n_rounds)
    )
    return Stages(
        initial.link,
        initial.baseline,
        tuple(
            tree
            for _, member_index, index in rounds
            for tree in trees[member_index][index * n_outputs : (index + 1) * n_outputs]
        ),
        tuple(members[index].weight * members[index].learning_rate for _, index, _ in rounds),
    )


def train_members(
    factory: MemberFactory, max_rounds: int, seed: int, progress_bar: tqdm
) -> TrainingResult:
    candidates = list_candidates(
        len(factory.training.data.y), factory.allows_target_means, factory.is_constant
    )
    rng = np.random.default_rng(seed)
    search_seed, refit_seed, *seeds = rng.integers(2**62, size=2 + len(candidates)).tolist()
    search = CandidateSearch(factory, min(max_rounds, MAX_SEARCH_ROUNDS), search_seed)
    _start_phase(progress_bar, "search", len(candidates) * search.max_rounds)
    results = _map_on_threads(
        lambda index, pool: search.evaluate_candidate(
            candidates[index], seeds[index], pool, progress_bar.update
        ),
        len(candidates),
        factory.thread_pool,
    )
    predictions = [result.raw_predictions for result in results]
    compute_loss = search.make_loss_function(factory.thread_pool)
    weights = choose_weights(predictions, compute_loss).tolist()
    # More rows support proportionally more boosting.
    factor = AVERAGING_FACTOR / search.training_fraction
    members = [
        Member(
            candidate,
            compute_loss(result.raw_predictions),
            weight,
            *_plan_member(factor * result.total_rate, weight, max_rounds),
        )
        for candidate, weight, result in zip(candidates, weights, results, strict=True)
    ]
    chosen = [member for member in members if member.weight]
    _start_phase(progress_bar, "refit", sum(member.n_rounds for member in chosen))
    trees = _refit_members(factory, chosen, refit_seed, progress_bar)
    stages = _merge_members(factory.initial_stages, chosen, trees)
    mean = np.average(predictions, axis=0, weights=weights)
    held_out = search.held_out if search.has_held_out_rows else None
    return TrainingResult(stages, members, held_out, mean.T, compute_loss(mean))


def _start_phase(progress_bar: tqdm, name: str, n_rounds: int) -> None:
    progress_bar.set_postfix_str(name, refresh=False)
    progress_bar.reset(n_rounds)
