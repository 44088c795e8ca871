"""Cross-validates each candidate at a high learning rate, and weights the candidates."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.cross_validation import compute_stratified_ranks
from treefast.data.training_set import TrainingSet
from treefast.ensemble.boosting.auto.candidates import Candidate
from treefast.ensemble.boosting.auto.members import MemberFactory
from treefast.ensemble.boosting.booster import Booster
from treefast.ensemble.boosting.datasets import FitInput

N_FOLDS = 3
MIN_HELD_OUT_ROWS = 3000  # No further fold is run once this many rows have been held out.
MAX_REPEATED_ROWS = 1000  # A smaller dataset is divided into folds twice.
MAX_SEARCH_ROUNDS = 200
# The learning rate up to each round. A loss that is still falling after many rounds has little
# noise, and tolerates larger steps.
SEARCH_RATES = {60: 0.2, MAX_SEARCH_ROUNDS: 0.35}
ROUNDS_PER_EVALUATION = 2
# A candidate stops when it has run both this factor and this number of rounds past its best.
STOPPING_FACTOR, STOPPING_ROUNDS = 1.15, 10
N_WEIGHT_STEPS = 10


def make_validation_masks(
    data: TrainingSet, groups: np.ndarray | None, seed: int
) -> list[np.ndarray]:
    """Return the stratified folds to run, or none if every row is needed for training."""
    n_rows, rng = len(data.y), np.random.RandomState(seed % 2**32)
    labels = None if data.classes is None else data.y[:, 0]
    masks: list[np.ndarray] = []
    for _ in range(1 if n_rows > MAX_REPEATED_ROWS else 2):
        ranks, n_units = compute_stratified_ranks(np.ones(n_rows), labels, groups, rng)
        for fold in range(N_FOLDS if n_units > 1 else 0):
            mask = ranks % N_FOLDS == fold
            if labels is not None:  # Every class keeps a training row.
                mask &= np.bincount(labels[~mask], minlength=data.n_classes)[labels] > 0
            if mask.any() and sum(map(np.count_nonzero, masks)) < MIN_HELD_OUT_ROWS:
                masks.append(mask)
    return masks


def _take_targets(source: FitInput, rows: np.ndarray) -> FitInput:
    """Return the targets, weights and offsets of `rows`. The features are not selected."""
    data, offset = source.data, source.offset
    weights = None if data.weights is None else data.weights[rows]
    data = replace(data, y=data.y[rows], weights=weights)
    return FitInput(None, None, data, None if offset is None else offset[rows])


def _boost_together(boosters: list[Booster], subsample: float, max_rounds: int) -> Iterator[float]:
    """Add a round to each booster, and yield its learning rate. The trees are discarded."""
    for last_round, rate in SEARCH_RATES.items():
        runs = [booster.run(min(last_round, max_rounds), rate, subsample) for booster in boosters]
        for _ in islice(zip(*runs, strict=True), 1, None):
            for booster in boosters:
                booster.trees.clear()
            yield rate


class SearchResult(NamedTuple):
    """A candidate at its best round.

    `total_rate` sums the learning rates so far, and `raw_predictions` are those of the held-out
    rows, with shape (n_outputs, n_rows).
    """

    total_rate: float
    raw_predictions: np.ndarray


@dataclass
class CandidateSearch:
    """`held_out` is the user's validation set, or has the rows of each fold in turn.

    If no row can be held out, it is the training set, and `has_held_out_rows` is false.
    """

    factory: MemberFactory
    max_rounds: int
    seed: int

    def __post_init__(self) -> None:
        factory, training, validation = self.factory, self.factory.training, self.factory.validation
        masks = (
            [] if validation else make_validation_masks(training.data, factory.groups, self.seed)
        )
        self._masks: list[np.ndarray | None] = [*masks] or [None]
        self._rows = list(map(np.flatnonzero, masks)) or [np.arange(len(training.data.y))]
        self.has_held_out_rows = bool(validation or masks)
        self.held_out = validation or _take_targets(training, np.concatenate(self._rows))
        self.training_fraction = 1 - float(np.mean(masks or 0))
        self._encoded_features = [
            factory.encode_features(mask, self.seed + index + 1)
            for index, mask in enumerate(self._masks if factory.allows_target_means else [])
        ]

    def make_loss_function(self, thread_pool: ThreadPool) -> Callable[[np.ndarray], float]:
        """Return the function from raw predictions to the mean loss of `held_out`."""
        loss = self.factory.make_loss()
        dataset = self.factory.create_dataset(self.held_out, None, loss, thread_pool)
        loss.update_from_predictions(dataset)  # A custom loss is integrated from here.

        def compute_loss(raw_predictions: np.ndarray) -> float:
            dataset.predictions.values[:] = raw_predictions
            loss.update_from_predictions(dataset)
            loss.prepare_round(dataset, None)
            return loss.compute_mean_losses(dataset, 1)[0]

        return compute_loss

    def _gather_predictions(self, boosters: list[Booster]) -> np.ndarray:
        if boosters[0].validation_set is not None:
            return boosters[0].validation_set.predictions.values.copy()
        parts = [
            booster.learner.dataset.predictions.values.take(rows, axis=1)
            for booster, rows in zip(boosters, self._rows, strict=True)
        ]
        return np.concatenate(parts, axis=1)

    def evaluate_candidate(
        self, candidate: Candidate, seed: int, pool: ThreadPool, on_rounds: Callable[[int], object]
    ) -> SearchResult:
        """Boost all the folds together, until their pooled loss stops falling."""
        factory, features = self.factory, self._encoded_features
        if not candidate.has_target_means:
            features = [factory.original_features] * len(self._masks)
        boosters = [
            factory.create_booster(candidate, each, mask, seed + index, pool)
            for index, (each, mask) in enumerate(zip(features, self._masks, strict=True))
        ]
        compute_loss = self.make_loss_function(pool)
        best_round, best_loss, total_rate = 0, math.inf, 0.0
        best = SearchResult(total_rate, np.empty(0))
        rates = _boost_together(boosters, candidate.subsample, self.max_rounds)
        for n_rounds, rate in enumerate(rates, 1):
            total_rate += rate
            on_rounds(1)
            if n_rounds % ROUNDS_PER_EVALUATION and best_round:
                continue
            raw_predictions = self._gather_predictions(boosters)
            loss = compute_loss(raw_predictions)
            # A loss of zero can be the underflow of tiny errors, which more rounds still reduce.
            is_underflow = loss == 0 and not np.array_equal(raw_predictions, best.raw_predictions)
            if loss < best_loss or is_underflow or not best_round:
                best = SearchResult(total_rate, raw_predictions)
                best_round, best_loss = n_rounds, loss
            if n_rounds >= max(STOPPING_FACTOR * best_round, best_round + STOPPING_ROUNDS):
                on_rounds(self.max_rounds - n_rounds)
                break
        return best


def choose_weights(
    predictions: list[np.ndarray], compute_loss: Callable[[np.ndarray], float]
) -> np.ndarray:
    """Add, N_WEIGHT_STEPS times, the candidate that most lowers the loss of the running mean."""
    counts, total = np.zeros(len(predictions)), np.zeros_like(predictions[0])
    for step in range(1, N_WEIGHT_STEPS + 1):
        best = np.argmin([compute_loss((total + each) / step) for each in predictions])
        counts[best] += 1
        total += predictions[best]
    return counts / N_WEIGHT_STEPS
