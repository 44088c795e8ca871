"""The losses of a booster: their baseline predictions, step limits and leaf values.

The kernels for loss values, gradients and hessians are in `treefast._engine.objective.losses`.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from treefast._engine.objective.leaf_values import compute_leaf_quantiles, select_shard_quantiles
from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.support.thread_pool import ThreadPool
from treefast.data.training_set import TrainingSet, get_weights
from treefast.ensemble.boosting.datasets import (
    TRAINING,
    VALIDATION,
    BoostingDataset,
    FitInput,
    get_subset_weights,
)
from treefast.ensemble.boosting.links import apply_link
from treefast.ensemble.boosting.minimization import find_minimum
from treefast.tree.learner import check_poisson_targets

# A Newton step on a logarithmic scale grows without limit as the hessian nears zero.
MAX_LOG_STEP = 30.0
# The limit for a leaf that holds little of a rare class. See `Loss.compute_step_limits`.
MAX_RARE_STEP = 2.0
# If a larger fraction of the weight has a residual of zero, those rows get a zero gradient.
MAX_TIE_FRACTION = 0.25
# Under the log link, a smaller scale than this fraction of the loss would amplify its rounding.
MIN_RELATIVE_SCALE = 1e-8


class StepLimit(NamedTuple):
    """The bound on a leaf's Newton step: `minimum`, rising with |gradient| to MAX_LOG_STEP."""

    minimum: float
    total_gradient: float

    def clip_steps(self, steps: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        fractions = np.minimum(np.abs(gradients), self.total_gradient) / self.total_gradient
        limits = np.maximum(MAX_LOG_STEP * fractions, self.minimum)
        return steps.clip(-limits, limits)


def _create_step_limits(frequencies: np.ndarray, totals: np.ndarray) -> list[StepLimit]:
    minimums = (MAX_LOG_STEP**2 * frequencies).clip(MAX_RARE_STEP, MAX_LOG_STEP)
    return list(map(StepLimit, minimums, np.maximum(totals, 1e-300), strict=True))


class Loss:
    """`kind` selects the engine's kernel, and `link` the link function."""

    needs_leaf_update = False  # True for non-smooth losses, which use `compute_leaf_values`.
    is_relative = False  # Whether only the change since the start of the fit is known.

    def __init__(self, kind: str, link: str, n_outputs: int = 1) -> None:
        self.kind, self.link, self.n_outputs = kind, link, n_outputs
        self.max_step = math.inf if link == "identity" else MAX_LOG_STEP

    def get_output_loss(self, output: int) -> Loss:
        """Return the loss of `dataset.get_output(output)`."""
        return self

    def check_targets(self, data: TrainingSet, name: str = "y") -> None:
        """Raise if the loss is undefined on these targets. `name` is "y" or "y_val"."""

    def remove_offset(self, data: TrainingSet, offset: np.ndarray | None) -> TrainingSet:
        """Return regression data whose loss without an offset is that of `data` with `offset`."""
        return data if offset is None else replace(data, y=data.y - offset)

    def compute_baseline(self, data: TrainingSet, offset: np.ndarray | None = None) -> np.ndarray:
        """Return the best constant to add to `offset`, or else to zero, for each output."""
        shard = data.shard
        if data.classes is None:
            data = self.remove_offset(data, offset)
            y = data.y[:, 0]
            mean = np.clip(
                shard.average_rows(y, data.weights), shard.find_minimum(y), shard.find_maximum(y)
            )
            return apply_link(self.link, np.array([mean]))[0]
        totals = shard.sum_groups(data.weights, data.y[:, 0], data.n_classes)
        priors = apply_link(self.link, totals[None] / totals.sum())[0]
        if offset is None:
            return priors
        columns = np.ascontiguousarray(offset.T)
        return find_minimum(
            lambda baseline: self._compute_mean_derivatives(data, columns + baseline[:, None]),
            priors - [shard.average_rows(column, data.weights) for column in columns],
        )

    def _compute_mean_derivatives(self, data: TrainingSet, values: np.ndarray) -> np.ndarray:
        """Return each output's mean gradient, and its mean hessian, at the raw `values`."""
        predictions, pool = RawPredictions(self.kind, data.y, data.weights, values), ThreadPool(1)
        predictions.update_probabilities(pool)
        pairs = (
            predictions.compute_gradient_pairs(output, pool).T for output in range(len(values))
        )
        gradients, hessians = np.transpose(
            [[data.shard.average_rows(each, data.weights) for each in pair] for pair in pairs]
        )
        return np.array([-gradients, hessians])

    def compute_hessian_units(self, dataset: BoostingDataset, baseline: np.ndarray) -> list[float]:
        """Return each output's scale of a row's initial hessian, if that depends on y's units."""
        return [self.compute_target_unit(dataset)] * self.n_outputs

    def compute_target_unit(self, dataset: BoostingDataset) -> float:
        """Under the log link, the factor by which the units of y scale differences in the loss."""
        return 1

    def compute_scale(self, dataset: BoostingDataset) -> float:
        """Return how far a perfect regression would lower the baseline's loss, roughly."""
        data = dataset.training_data
        values = np.full((1, len(data.y)), self.compute_baseline(data, dataset.offset)[0])
        values += 0 if dataset.offset is None else dataset.offset.T
        initial = BoostingDataset(
            FitInput(dataset.X, None, data), None, self.kind, values, dataset.thread_pool
        )
        self.update_from_predictions(initial)
        self.prepare_round(initial, None)
        if self.needs_leaf_update:
            return self.compute_mean_losses(initial, 1)[0]
        gradients, hessians = initial.predictions.compute_gradient_pairs(0, initial.thread_pool).T
        average = partial(data.shard.average_rows, weights=data.weights)
        return float(average(gradients**2) / (2 * average(hessians)))

    def compute_step_limits(self, dataset: BoostingDataset) -> list[StepLimit]:
        """Return each output's bound on the Newton step.

        For a class of frequency p, a leaf of one row steps by 1 / p. If that exceeds MAX_LOG_STEP
        the class is rare, and the bound falls in proportion to p, except in leaves that hold
        much of the class.
        """
        if self.link == "identity":
            return [StepLimit(math.inf, 1)]
        data = dataset.data
        totals = data.shard.sum_groups(dataset.training_weights, dataset.y, data.n_classes)
        total_weight = totals.sum()
        totals = np.minimum(totals, total_weight - totals)[: self.n_outputs]
        return _create_step_limits(totals / total_weight, totals)

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        """Update the loss's parameters before a round."""

    def update_from_predictions(self, dataset: BoostingDataset) -> None:
        """Update cached values after the raw predictions change."""
        dataset.predictions.update_probabilities(dataset.thread_pool)

    def compute_mean_losses(self, dataset: BoostingDataset, n_subsets: int) -> list[float]:
        sums = dataset.predictions.sum_losses(n_subsets, dataset.thread_pool)
        totals = dataset.data.shard.add_compensated(sums)
        return [
            loss / weight if weight else math.nan
            for loss, weight in batched(totals, 2, strict=True)
        ]

    def compute_leaf_values(
        self, dataset: BoostingDataset, leaves: np.ndarray, n_nodes: int, pool: ThreadPool
    ) -> np.ndarray:
        raise NotImplementedError


class Tweedie(Loss):
    """The deviance of a variance of mean^power, under the log link. `name` is the `loss`."""

    def __init__(self, name: str, power: float) -> None:
        super().__init__("poisson" if power == 1 else "gamma" if power == 2 else "tweedie", "log")
        self.power = power
        self._description = f"loss={name!r}" + f" with tweedie_power={power}" * (name == "tweedie")
        self._is_poisson_loss = name == "poisson"

    def check_targets(self, data: TrainingSet, name: str = "y") -> None:
        if self._is_poisson_loss and name == "y":
            check_poisson_targets(data)
        if (minimum := data.y.min()) < 0 or (minimum == 0 and self.kind == "gamma"):
            sign = "strictly positive" if self.kind == "gamma" else "non-negative"
            raise ValueError(f"{self._description} requires {sign} {name}, got {minimum}.")
        if name == "y" and data.shard.find_maximum(data.y) == 0:
            raise ValueError(f"{self._description} requires a positive value in y, got only zeros.")

    def remove_offset(self, data: TrainingSet, offset: np.ndarray | None) -> TrainingSet:
        """Divide y by the exposure, and multiply the weights by exposure^(2 - power)."""
        if offset is None:
            return data
        factors = np.exp((2 - self.power) * (offset[:, 0] - data.shard.find_maximum(offset)))
        weights = get_weights(data) * factors
        weights *= data.shard.sum_rows(get_weights(data)) / data.shard.sum_rows(weights)
        return replace(data, y=data.y * np.exp(-offset), weights=weights)

    def compute_target_unit(self, dataset: BoostingDataset) -> float:
        return dataset.mean_target ** (2 - self.power)

    def compute_scale(self, dataset: BoostingDataset) -> float:
        minimum = MIN_RELATIVE_SCALE * self.compute_target_unit(dataset)
        return max(super().compute_scale(dataset), minimum)

    def compute_step_limits(self, dataset: BoostingDataset) -> list[StepLimit]:
        """The frequency is a squared ratio of two means of y: 1 for a constant, near 0 if skewed.

        Gamma steps diverge at targets near zero, and the others at large targets.
        """
        data = self.remove_offset(dataset.training_data, dataset.offset)
        y, average = data.y[:, 0], partial(data.shard.average_rows, weights=data.weights)
        ratios = y / (average(y) or 1)
        with np.errstate(all="ignore"):
            if self.kind == "gamma":
                frequency = np.exp(2 * average(np.log(ratios)))
            else:
                frequency = 1 / average(ratios**2)
        total = data.shard.sum_rows(get_weights(data)) * self.compute_target_unit(dataset)
        return _create_step_limits(np.nan_to_num([frequency], posinf=1), np.array([total]))

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        for each in filter(None, (dataset, validation_set)):
            each.predictions.set_tweedie_power(self.power)


class Pinball(Loss):
    """The quantile loss. With `quantile=0.5` and `factor=2`, it is the absolute error."""

    needs_leaf_update = True

    def __init__(self, quantile: float, factor: float = 1, kind: str = "pinball") -> None:
        super().__init__(kind, "identity")
        self.quantile, self.factor = quantile, factor

    def compute_baseline(self, data: TrainingSet, offset: np.ndarray | None = None) -> np.ndarray:
        """Interpolate the quantile, treating integer weights as repeated rows."""
        y, weights = self.remove_offset(data, offset).y[:, 0], data.weights
        shard = data.shard
        if weights is not None and shard.find_maximum(weights % 1) > 0:
            if shard.find_minimum(weights) < shard.find_maximum(weights):
                return compute_quantiles(data, y, weights, self.quantile)
            weights = None
        count = shard.add_integers(len(y)) if weights is None else shard.sum_rows(weights)
        rank, fraction = divmod(self.quantile * (count - 1), 1)
        low, high = (
            compute_quantiles(data, y, weights, (rank + step) / count)[0] for step in (0.5, 1.5)
        )
        return np.array([low + fraction * (high - low)])

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        positive_slope, negative_slope = (
            self.factor * self.quantile,
            self.factor * (self.quantile - 1),
        )
        tie_fraction = dataset.data.shard.average_rows(
            dataset.y == dataset.predictions.values[0], dataset.training_weights
        )
        for each in filter(None, (dataset, validation_set)):
            each.predictions.set_slopes(
                positive_slope,
                negative_slope,
                0 if tie_fraction > MAX_TIE_FRACTION else positive_slope,
            )

    def compute_leaf_values(
        self, dataset: BoostingDataset, leaves: np.ndarray, n_nodes: int, pool: ThreadPool
    ) -> np.ndarray:
        return compute_quantiles(
            dataset.data, dataset.residuals, dataset.in_bag_weights, self.quantile, leaves, n_nodes
        )


class Huber(Pinball):
    """Quadratic up to the `limit_quantile` of the absolute residuals, and linear beyond."""

    def __init__(self, limit_quantile: float) -> None:
        super().__init__(0.5, kind="huber")
        self.limit_quantile, self.limit = limit_quantile, 0.0
        self._validation_rows: BoostingDataset | None = None

    def prepare_round(
        self, dataset: BoostingDataset, validation_set: BoostingDataset | None
    ) -> None:
        self._validation_rows = validation_set
        self.limit = self._compute_limit(dataset, dataset.training_weights)
        dataset.predictions.set_slopes(self.limit, -self.limit)

    def _compute_limit(self, dataset: BoostingDataset, weights: np.ndarray | None) -> float:
        magnitudes = np.abs(dataset.residuals)
        (limit,) = compute_quantiles(dataset.data, magnitudes, weights, self.limit_quantile)
        if limit == 0:  # No row would have a gradient.
            nonzero_weights = (magnitudes > 0) * (1.0 if weights is None else weights)
            (limit,) = compute_quantiles(
                dataset.data, magnitudes, nonzero_weights, self.limit_quantile
            )
        return limit

    def compute_mean_losses(self, dataset: BoostingDataset, n_subsets: int) -> list[float]:
        """Validation rows use their own limit: the training limit falls as the model overfits."""
        losses = super().compute_mean_losses(dataset, n_subsets)
        subset = TRAINING if dataset is self._validation_rows else VALIDATION
        if subset < n_subsets and not math.isnan(losses[subset]):
            limit = self._compute_limit(
                dataset, get_subset_weights(dataset.data.weights, dataset.subset_ids, subset)
            )
            dataset.predictions.set_slopes(limit, -limit)
            losses[subset] = super().compute_mean_losses(dataset, n_subsets)[subset]
            dataset.predictions.set_slopes(self.limit, -self.limit)
        return losses

    def compute_leaf_values(
        self, dataset: BoostingDataset, leaves: np.ndarray, n_nodes: int, pool: ThreadPool
    ) -> np.ndarray:
        """One step from the median, as in Friedman's M-regression."""
        medians = super().compute_leaf_values(dataset, leaves, n_nodes, pool)
        weights, shard = dataset.in_bag_weights, dataset.data.shard
        steps = (dataset.residuals - medians.take(leaves)).clip(-self.limit, self.limit)
        sums = shard.sum_groups(steps if weights is None else steps * weights, leaves, n_nodes)
        totals = shard.sum_groups(weights, leaves, n_nodes)
        return medians + np.divide(sums, totals, out=np.zeros(n_nodes), where=totals > 0)


def compute_quantiles(
    data: TrainingSet,
    values: np.ndarray,
    weights: np.ndarray | None,
    quantile: float,
    leaves: np.ndarray | None = None,
    n_nodes: int = 1,
) -> np.ndarray:
    """Return the weighted quantile in each node, or of all rows. `weights` derive from `data`'s."""
    if data.weights is not None:
        weights = data.shard.round_weights(weights)
    leaves = np.zeros(len(values), np.int32) if leaves is None else leaves
    arguments = values, weights, leaves, n_nodes, quantile
    if data.shard.is_distributed:
        return select_shard_quantiles(*arguments, data.shard) + 0.0
    return compute_leaf_quantiles(*arguments) + 0.0  # The sum turns -0.0 into 0.0.


def compute_newton_steps(sums: np.ndarray, l1: float = 0, l2: float = 0) -> np.ndarray:
    """Return each leaf's gradient / hessian, or zero where the hessian is too small."""
    gradients, hessians = sums[:, 1] - sums[:, 1].clip(-l1, l1), sums[:, 3] + l2
    is_safe = hessians > np.minimum(1e-150, 1e-100 * np.abs(gradients))
    return np.divide(gradients, hessians, out=np.zeros(len(sums)), where=is_safe)
