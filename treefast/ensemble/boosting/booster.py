"""The boosting loop of both the exact and the histogram estimators."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from treefast._engine.predict.dispatch import add_values
from treefast._tree import Tree
from treefast.ensemble.boosting.curves import N_SUBSETS
from treefast.ensemble.boosting.datasets import VALIDATION, BoostingDataset
from treefast.ensemble.boosting.learners import RoundLearner
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.stages import Stages


def _generate_seeds(seed: int, first_round: int) -> Iterator[int]:
    rng = np.random.default_rng(seed)
    rng.random(first_round)
    while True:
        yield from (rng.random(64) * 2**62).astype(np.int64).tolist()


class BaseBooster:
    """What the estimator reads of a fit, whether it runs here or on a cluster.

    `trees` and `rates` are those of the rounds after `previous_stages`.
    """

    loss: Loss
    target_unit: float  # See `Loss.compute_target_unit`.
    has_validation_set: bool
    previous_stages: Stages
    trees: list[Tree]
    rates: list[float]

    @property
    def stages(self) -> Stages:
        previous = self.previous_stages
        return replace(
            previous, trees=(*previous.trees, *self.trees), rates=(*previous.rates, *self.rates)
        )

    @property
    def n_rounds(self) -> int:
        return len(self.previous_stages.rates) + len(self.rates)

    def run(self, max_rounds: int, learning_rate: float, subsample: float) -> Iterator[None]:
        """Yield before the first new round, and after each round."""
        raise NotImplementedError

    def compute_mean_losses(self, with_out_of_bag: bool) -> list[float]:
        """Return the mean loss of each subset, or NaN for an empty one."""
        raise NotImplementedError


class Booster(BaseBooster):
    """Boosts the rows of this process. `validation_set` holds `X_val`, if `fit` received one."""

    def __init__(
        self,
        learner: RoundLearner,
        validation_set: BoostingDataset | None,
        previous_stages: Stages,
        seed: int,
    ) -> None:
        self.learner, self.validation_set, self.seed = learner, validation_set, seed
        self.loss, self.target_unit = (
            learner.loss,
            learner.loss.compute_target_unit(learner.dataset),
        )
        self.has_validation_set = validation_set is not None
        self.previous_stages, self.trees, self.rates = previous_stages, [], []

    def run(self, max_rounds: int, learning_rate: float, subsample: float) -> Iterator[None]:
        learner, validation_set = self.learner, self.validation_set
        loss, dataset = learner.loss, learner.dataset
        # A round's seed depends only on its index, so a warm start gives the same model.
        seeds = _generate_seeds(self.seed, max(self.n_rounds - 1, 0))

        def prepare_round(seed: int) -> None:
            if subsample < 1:
                dataset.draw_subsample(
                    subsample, seed // 2, learner.needs_in_bag_weights, learner.draws_independently
                )
            loss.prepare_round(dataset, validation_set)

        self._update_loss()
        # A warm start evaluates its first point on the subsample of the last fitted round.
        seed = next(seeds)
        prepare_round(seed)
        yield
        while self.n_rounds < max_rounds:
            if self.n_rounds:
                seed = next(seeds)
                prepare_round(seed)
            trees = learner.add_round(learning_rate, seed)
            self.trees += trees
            self.rates.append(learning_rate)
            if validation_set is not None:
                stage = replace(self.previous_stages, trees=tuple(trees), rates=(learning_rate,))
                X, outputs = validation_set.stacked_X, validation_set.predictions.values
                for predictor, values in zip(stage.predictors, outputs, strict=True):
                    add_values((predictor,), X, dataset.thread_pool.size, values[:, None])
            self._update_loss()
            yield

    def _update_loss(self) -> None:
        for dataset in filter(None, (self.learner.dataset, self.validation_set)):
            self.learner.loss.update_from_predictions(dataset)

    def compute_mean_losses(self, with_out_of_bag: bool) -> list[float]:
        loss, dataset = self.learner.loss, self.learner.dataset
        n_subsets = 1 if dataset.subset_ids is None else 2 + with_out_of_bag
        losses = loss.compute_mean_losses(dataset, n_subsets) + [np.nan] * (N_SUBSETS - n_subsets)
        if self.validation_set is not None:
            (losses[VALIDATION],) = loss.compute_mean_losses(self.validation_set, 1)
        return losses
