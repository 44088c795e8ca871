"""One round of SAMME or AdaBoost.R2: train a member, compute its error, and reweight the rows."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.training_set import TrainingSet, get_weights
from treefast.data.weights import rescale_to_counts
from treefast.ensemble.adaboost._sample_weights import (
    count_draws,
    sum_weights_by_correctness,
    update_sample_weights,
)
from treefast.ensemble.foreign import SEED_LIMIT, ExternalTrainer
from treefast.ensemble.tree_trainer import TreeTrainer

# The minimum fraction of the total weight for a row, so that no weight underflows to zero.
MIN_WEIGHT_FRACTION = 1e-90
MAX_TOTAL_WEIGHT = 1e200
# An error within this margin of random guessing differs from it only by rounding.
CHANCE_MARGIN = 1e-10


class RoundTrainer(Protocol):
    """Trains the member of each round. The weights passed to it must sum to `total_weight`."""

    total_weight: float

    def fit_weighted(self, weights: np.ndarray) -> Any: ...

    def fit_resampled(self, weights: np.ndarray) -> Any:
        """Train on a weighted bootstrap sample of the rows with positive weight."""

    def get_training_leaves(self, member: Any) -> np.ndarray | None:
        """Return each training row's leaf in the latest member, if the learner recorded it."""


def draw_weighted_counts(
    weights: np.ndarray, n_draws: int, random: np.random.RandomState
) -> np.ndarray:
    """Return how often each row is drawn. The draws equal those of ``random.choice``."""
    return count_draws(weights, random.random_sample(n_draws))


class TreeRoundTrainer:
    """The weights keep their initial sum, because C4.5 and pruning treat them as row counts."""

    def __init__(
        self, trainer: TreeTrainer, thread_pool: ThreadPool, random: np.random.RandomState
    ) -> None:
        self.trainer, self.random = trainer, random
        self.data_attributes = trainer.prototype._get_data_attributes(trainer.data)
        self.shared = trainer.prepare_data(thread_pool, is_serial=False)
        counts = rescale_to_counts(trainer.data.weights)
        self.total_weight = (
            len(trainer.data.y) if counts is None else min(counts.sum(), MAX_TOTAL_WEIGHT)
        )

    def fit_weighted(self, weights: Any) -> Any:
        data, class_weight = self.shared, getattr(self.trainer.prototype, "class_weight", None)
        weights = data.apply_class_weight(class_weight, weights)
        seed = self.random.randint(SEED_LIMIT)
        return self.trainer.grow_member(data, weights, seed, self.data_attributes)

    def fit_resampled(self, weights: np.ndarray) -> Any:
        seed = self.random.randint(SEED_LIMIT)
        counts = draw_weighted_counts(weights, self.shared.n_total_rows, self.random)
        return self.trainer.grow_member(self.shared, counts, seed, self.data_attributes)

    def get_training_leaves(self, member: Any) -> np.ndarray | None:
        is_unpruned = member.pruning is None and not getattr(member, "ccp_alpha", 0)
        return self.shared.get_training_leaves() if is_unpruned else None


@dataclass
class ExternalRoundTrainer:
    trainer: ExternalTrainer
    random: np.random.RandomState
    total_weight: float = 1.0

    def fit_weighted(self, weights: np.ndarray) -> Any:
        member, rows = self.trainer.make_member(self.random.randint), np.flatnonzero(weights)
        return self.trainer.fit_member(member, rows, None, {"sample_weight": weights[rows]})

    def fit_resampled(self, weights: np.ndarray) -> Any:
        member = self.trainer.make_member(self.random.randint)
        counts = draw_weighted_counts(weights, self.trainer.data.n_active_rows, self.random)
        rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
        return self.trainer.fit_member(member, rows, None, {})

    def get_training_leaves(self, member: Any) -> None:
        return None


class RoundResult(NamedTuple):
    """A member's error, and its weight unless it is perfect or no better than chance."""

    error: float
    estimator_weight: float | None = None


class BoostingAlgorithm:
    """Holds the sample weights, and updates them after each round."""

    chance_error: float

    def __init__(self, data: TrainingSet, trainer: RoundTrainer, learning_rate: float) -> None:
        self.trainer, self.learning_rate = trainer, float(learning_rate)
        self.y = data.y[:, 0]
        self.min_weight = MIN_WEIGHT_FRACTION * trainer.total_weight
        weights = get_weights(data)
        self.floors = self.min_weight * (weights > 0)
        self.weights = self._rescale(weights)

    def _rescale(self, weights: np.ndarray) -> np.ndarray:
        total = weights.sum()
        if total != self.trainer.total_weight:  # Preserves integer weights, which train faster.
            weights = weights / total
            weights *= self.trainer.total_weight
        return np.maximum(weights, self.floors)

    def _is_boostable(self, error: float) -> bool:
        return 0 < error < self.chance_error - CHANCE_MARGIN

    def train_member(self) -> Any:
        raise NotImplementedError

    def update_weights(self, predictions: np.ndarray) -> RoundResult:
        """Compute a member's error from its training predictions, and reweight the rows."""
        raise NotImplementedError


class Samme(BoostingAlgorithm):
    """SAMME (Zhu, Zou, Rosset and Hastie), which for two classes is the original AdaBoost."""

    def __init__(self, data: TrainingSet, trainer: RoundTrainer, learning_rate: float) -> None:
        super().__init__(data, trainer, learning_rate)
        self.has_weight = np.bincount(self.y, self.weights) > 0
        self.n_classes = int(self.has_weight.sum())
        self.chance_error = 1 - 1 / self.n_classes

    def train_member(self) -> Any:
        return self.trainer.fit_weighted(self.weights)

    def update_weights(self, predictions: np.ndarray) -> RoundResult:
        correct, incorrect = sum_weights_by_correctness(predictions, self.y, self.weights)
        error = incorrect / (correct + incorrect)
        if not self._is_boostable(error):
            return RoundResult(error)
        estimator_weight = self.learning_rate * math.log(correct / incorrect * (self.n_classes - 1))
        shrinkage = math.exp(-estimator_weight)  # Scaling up the misclassified rows could overflow.
        scale = self.trainer.total_weight / (correct * shrinkage + incorrect)
        self.weights = update_sample_weights(
            predictions, self.y, self.weights, scale * shrinkage, scale, self.min_weight
        )
        return RoundResult(error, estimator_weight)


class R2(BoostingAlgorithm):
    """AdaBoost.R2 (Drucker). A row's loss is a function of its residual over the largest one."""

    chance_error = 0.5

    def __init__(
        self, data: TrainingSet, trainer: RoundTrainer, learning_rate: float, loss: str
    ) -> None:
        super().__init__(data, trainer, learning_rate)
        self.loss = loss
        self.excluded_rows = np.flatnonzero(self.weights == 0)

    def train_member(self) -> Any:
        return self.trainer.fit_resampled(self.weights)

    def update_weights(self, predictions: np.ndarray) -> RoundResult:
        losses = predictions - self.y
        np.abs(losses, out=losses)
        losses[self.excluded_rows] = 0
        max_residual = losses.max()
        if not math.isfinite(max_residual):
            raise ValueError(
                f"The estimator predicted NaN or infinity, giving a residual of {max_residual}."
            )
        if max_residual == 0:
            return RoundResult(0.0)
        losses /= max_residual
        if self.loss == "square":
            losses *= losses
        elif self.loss == "exponential":
            losses = -np.expm1(-losses)
        error = float(np.sum(losses * self.weights) / self.trainer.total_weight)
        if not self._is_boostable(error):
            return RoundResult(error)
        estimator_weight = self.learning_rate * math.log((1 - error) / error)
        losses -= losses.max()  # The largest factor is 1, so they cannot all underflow.
        losses *= estimator_weight
        factors = np.exp(losses, out=losses)
        self.weights = self._rescale(np.multiply(factors, self.weights, out=factors))
        return RoundResult(error, estimator_weight)
