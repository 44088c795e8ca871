"""The loss of several targets, or of several quantiles of one target."""

import math
from collections.abc import Iterator

import numpy as np

from treefast.data.training_set import TrainingSet
from treefast.ensemble.boosting.datasets import BoostingDataset, select_target
from treefast.ensemble.boosting.losses import Loss, StepLimit


class MultiOutputLoss(Loss):
    """The mean of one loss for each output, each of which is boosted as it would be alone.

    Each target's loss is divided by its scale, so that its units do not affect early stopping.
    """

    def __init__(self, losses: list[Loss], link: str) -> None:
        first = losses[0]
        super().__init__(first.kind, link, len(losses))
        self.losses, self.max_step = losses, first.max_step
        self.needs_leaf_update, self.is_relative = first.needs_leaf_update, first.is_relative
        self._scales = [1.0] * len(losses) if link == "sorted" else []

    def get_output_loss(self, output: int) -> Loss:
        return self.losses[output]

    def _iterate_outputs(self, dataset: BoostingDataset) -> Iterator[tuple[Loss, BoostingDataset]]:
        return zip(self.losses, dataset.outputs or [dataset], strict=True)

    def check_targets(self, data: TrainingSet, name: str = "y") -> None:
        for output, loss in enumerate(self.losses):
            loss.check_targets(select_target(data, output), name)

    def compute_baseline(self, data: TrainingSet, offset: np.ndarray | None = None) -> np.ndarray:
        return np.concatenate(
            [
                loss.compute_baseline(
                    select_target(data, output), None if offset is None else offset[:, [output]]
                )
                for output, loss in enumerate(self.losses)
            ]
        )

    def compute_hessian_units(self, dataset: BoostingDataset, baseline: np.ndarray) -> list[float]:
        return [
            loss.compute_hessian_units(each, baseline[[output]])[0]
            for output, (loss, each) in enumerate(self._iterate_outputs(dataset))
        ]

    def compute_step_limits(self, dataset: BoostingDataset) -> list[StepLimit]:
        return [loss.compute_step_limits(each)[0] for loss, each in self._iterate_outputs(dataset)]

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        if not self._scales:  # A constant target has no scale, and is left out of the mean.
            self._scales = [
                loss.compute_scale(each) or math.inf
                for loss, each in self._iterate_outputs(dataset)
            ]
        for output, (loss, each) in enumerate(self._iterate_outputs(dataset)):
            validation = None if validation_set is None else validation_set.get_output(output)[0]
            loss.prepare_round(each, validation)

    def update_from_predictions(self, dataset: BoostingDataset) -> None:
        for loss, each in self._iterate_outputs(dataset):
            loss.update_from_predictions(each)

    def compute_mean_losses(self, dataset: BoostingDataset, n_subsets: int) -> list[float]:
        losses = [
            loss.compute_mean_losses(each, n_subsets)
            for loss, each in self._iterate_outputs(dataset)
        ]
        return (np.transpose(losses) / self._scales).mean(axis=1).tolist()
