"""A user-defined loss: a function that returns gradients and hessians."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treefast.data.training_set import TrainingSet
from treefast.ensemble.boosting.datasets import BoostingDataset, get_subset_weights
from treefast.ensemble.boosting.losses import Loss
from treefast.ensemble.boosting.minimization import find_root

HESSIAN_HINT = "Where the second derivative is zero, return a constant such as 1."


class CustomLoss(Loss):
    """The loss values are unknown, so their change is integrated by the trapezoidal rule."""

    is_relative = True

    def __init__(self, function: Callable[..., Any], data: TrainingSet) -> None:
        link = "identity" if data.classes is None else "logit" if data.n_classes == 2 else "softmax"
        super().__init__("custom", link, data.n_classes if link == "softmax" else 1)
        self.function = function
        # For each dataset: the last raw predictions, the last gradients, and each row's loss
        # change.
        self._states: dict[BoostingDataset, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}
        self._zero_hessian_datasets: set[BoostingDataset] = set()

    def _evaluate_function(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Return the gradients and the hessians, each of shape (n_outputs, n_rows)."""
        argument = predictions[0].copy() if len(predictions) == 1 else predictions.T.copy()
        result = self.function(y.copy(), argument)
        try:
            gradients, hessians = (
                np.asarray(each).astype(np.float64, casting="same_kind", copy=False)
                for each in result
            )
            if gradients.shape != argument.shape or hessians.shape not in ((), argument.shape):
                raise ValueError(f"their shapes are {gradients.shape} and {hessians.shape}")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"loss must return gradients and hessians, each of shape {argument.shape}: {error}."
            ) from error
        return np.stack([gradients.T, np.broadcast_to(hessians, argument.shape).T]).reshape(
            2, *predictions.shape
        )

    def _compute_mean_derivatives(self, data: TrainingSet, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            derivatives = self._evaluate_function(data.y[:, 0], values)
            return np.average(derivatives, axis=2, weights=data.weights)

    def compute_baseline(self, data: TrainingSet, offset: np.ndarray | None = None) -> np.ndarray:
        """For regression, return the constant where the mean gradient is zero, or else zero."""
        if data.classes is not None:
            return super().compute_baseline(data, offset)
        values = np.zeros((1, len(data.y))) if offset is None else offset.T
        root = find_root(lambda shift: self._compute_mean_derivatives(data, values + shift)[0, 0])
        return np.array([root])

    def compute_hessian_units(self, dataset: BoostingDataset, baseline: np.ndarray) -> list[float]:
        offset = np.zeros(len(dataset.y)) if dataset.offset is None else dataset.offset.T
        hessians = self._evaluate_function(dataset.y, baseline[:, None] + offset)[1]
        unit = 1.0
        if np.isfinite(hessians).all() and hessians.min() >= 0:
            unit = float(np.average(hessians.mean(axis=0), weights=dataset.training_weights))
        return [unit] * self.n_outputs

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        if dataset in self._zero_hessian_datasets:
            raise ValueError(f"loss returned hessians that are all zero. {HESSIAN_HINT}")

    def update_from_predictions(self, dataset: BoostingDataset) -> None:
        predictions = dataset.predictions.values.copy()
        gradients, hessians = self._evaluate_function(dataset.y, predictions)
        if not (np.isfinite(gradients).all() and np.isfinite(hessians).all()):
            raise ValueError("loss returned a gradient or a hessian that is not finite.")
        if hessians.min() < 0:
            raise ValueError(f"loss returned the negative hessian {hessians.min()}. {HESSIAN_HINT}")
        if not hessians.any():
            self._zero_hessian_datasets.add(dataset)
        dataset.predictions.set_gradient_pairs(
            np.ascontiguousarray(np.stack([-gradients, hessians], axis=-1))
        )
        initial_state = predictions, gradients, np.zeros(())
        previous, previous_gradients, loss_change = self._states.get(dataset, initial_state)
        increments = (previous_gradients + gradients) / 2 * (predictions - previous)
        loss_change = loss_change + increments.sum(axis=0)
        self._states[dataset] = predictions, gradients, loss_change

    def compute_mean_losses(self, dataset: BoostingDataset, n_subsets: int) -> list[float]:
        loss_change = self._states[dataset][2]
        weights = (
            get_subset_weights(dataset.data.weights, dataset.subset_ids, subset)
            for subset in range(n_subsets)
        )
        return [
            float(np.average(loss_change, weights=each)) if each is None or each.any() else np.nan
            for each in weights
        ]
