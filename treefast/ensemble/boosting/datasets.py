"""A booster's training and validation sets, and their division into subsets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treefast._engine.objective.raw_predictions import RawPredictions
from treefast._engine.objective.row_sampling import (
    draw_in_bag_rows,
    draw_rows_independently,
    draw_stratified_rows,
)
from treefast._engine.support.thread_pool import ThreadPool
from treefast._param_validation import ParameterError, is_integer
from treefast.data.feature_matrix import EncodedFeatures, take_rows
from treefast.data.training_set import TrainingSet

TRAINING, VALIDATION, OUT_OF_BAG = range(3)
# Outside this range, the products of weights and gradients could overflow or underflow.
WEIGHT_RANGE = 1e-50, 1e50
# With a smaller expected size, a bag of independent draws could be empty.
MIN_SAFE_BAG_ROWS = 1000
MAX_STACKED_VALUES = 2**24


@dataclass(eq=False)
class FitInput:
    """A training or validation set of `fit`.

    `data` encodes the `row_indexes` of the user's `X`, or all its rows if that is None.
    `offset` has the rows of `data`, and a column for each output of the loss.
    """

    X: Any
    row_indexes: np.ndarray | None
    data: TrainingSet
    offset: np.ndarray | None = None

    def get_input_rows(self, rows: np.ndarray) -> np.ndarray:
        """Convert row indexes of `data` to row indexes of `X`."""
        return rows if self.row_indexes is None else self.row_indexes[rows]

    def decode_targets(self, rows: np.ndarray) -> np.ndarray:
        y = self.data.y[rows, 0] if self.data.y.shape[1] == 1 else self.data.y[rows]
        return y if self.data.classes is None else self.data.classes[0][y]


class BoostingDataset(FitInput):
    """A `FitInput` with its current raw `predictions`, and each row's subset id.

    `training_weights` are zero for validation rows, and `in_bag_weights` also for out-of-bag rows.
    In a regression with several outputs, `outputs` has a dataset for each, which shares its row of
    `predictions`.
    """

    def __init__(
        self,
        source: FitInput,
        is_validation: np.ndarray | None,
        loss_kind: str,
        raw_predictions: np.ndarray,
        thread_pool: ThreadPool,
    ) -> None:
        super().__init__(source.X, source.row_indexes, source.data, source.offset)
        data, self.thread_pool = source.data, thread_pool
        self.y = data.y[:, 0]
        self.predictions = RawPredictions(loss_kind, data.y, data.weights, raw_predictions)
        self._is_validation = is_validation
        self.subset_ids: np.ndarray | None = None
        self._n_local_training_rows = len(self.y)
        self.outputs: list[BoostingDataset] = []
        if data.classes is None and len(raw_predictions) > 1:
            for output, values in enumerate(raw_predictions[:, None]):
                offset = None if source.offset is None else source.offset[:, output, None]
                target = FitInput(source.X, source.row_indexes, select_target(data, output), offset)
                self.outputs.append(
                    BoostingDataset(target, is_validation, loss_kind, values, thread_pool)
                )
        if is_validation is not None:
            self._n_local_training_rows -= int(np.count_nonzero(is_validation))
            self._set_subset_ids(is_validation.astype(np.uint8))

    def _set_subset_ids(self, subset_ids: np.ndarray) -> None:
        for dataset in self, *self.outputs:
            dataset.subset_ids = subset_ids
            dataset.predictions.set_subset_ids(subset_ids)

    def get_output(self, output: int) -> tuple[BoostingDataset, int]:
        """Return the dataset that computes the gradients of `output`, and its index there."""
        return (self.outputs[output], 0) if self.outputs else (self, output)

    @cached_property
    def training_weights(self) -> np.ndarray | None:
        return get_subset_weights(self.data.weights, self._is_validation, TRAINING)

    @cached_property
    def in_bag_weights(self) -> np.ndarray | None:
        return self.training_weights

    @property
    def training_data(self) -> TrainingSet:
        return replace(self.data, weights=self.training_weights)

    @cached_property
    def stacked_X(self) -> EncodedFeatures:
        """`data.X`, as one matrix if it is small. Every tree would convert a list of columns."""
        X = self.data.X
        is_small = isinstance(X, list) and len(X) * len(self.y) <= MAX_STACKED_VALUES
        return np.array(X, np.float64).T if is_small else X

    @cached_property
    def mean_target(self) -> float:
        return float(self.data.shard.average_rows(self.y, self.training_weights))

    @property
    def residuals(self) -> np.ndarray:
        return self.y - self.predictions.values[0]

    @cached_property
    def _n_training_rows(self) -> int:
        return self.data.shard.add_integers(self._n_local_training_rows)

    @cached_property
    def _row_ranges(self) -> np.ndarray:
        return self.data.shard.find_row_ranges(len(self.y))

    def draw_subsample(
        self, fraction: float, seed: int, needs_weights: bool, is_independent: bool
    ) -> None:
        """Draw `fraction` of the training rows: exactly or, if `is_independent`, on average.

        Independent draws need no communication between processes.
        """
        if self.subset_ids is None:
            self._set_subset_ids(np.zeros(len(self.y), np.uint8))
        subset_ids, n_rows = self.subset_ids, self._n_training_rows
        assert subset_ids is not None
        if is_independent:
            draw_rows_independently(subset_ids, self._row_ranges, fraction, seed)
            if fraction * n_rows < MIN_SAFE_BAG_ROWS and not self.data.shard.add_integers(
                np.count_nonzero(subset_ids == TRAINING)
            ):
                subset_ids[subset_ids == OUT_OF_BAG] = TRAINING
        else:
            draw_in_bag_rows(subset_ids, n_rows, max(1, int(fraction * n_rows)), seed)
        if needs_weights:
            weights = get_subset_weights(self.data.weights, self.subset_ids, TRAINING)
            for dataset in self, *self.outputs:
                dataset.in_bag_weights = weights


def select_target(data: TrainingSet, output: int) -> TrainingSet:
    """Return the data with only the target of `output`. All quantiles share one target."""
    return data if data.y.shape[1] == 1 else replace(data, y=data.y[:, output, None].copy())


def get_subset_weights(
    weights: np.ndarray | None, subset_ids: np.ndarray | None, subset: int
) -> np.ndarray | None:
    if subset_ids is None:
        return weights
    return (subset_ids == subset) * (1.0 if weights is None else weights)


def drop_zero_weight_rows(data: TrainingSet) -> tuple[TrainingSet, np.ndarray | None]:
    """Return the rows of positive weight, and their indexes, or None if no row is dropped."""
    if data.weights is None or data.shard.find_minimum(data.weights) > 0:
        return data, None
    row_indexes = np.flatnonzero(data.weights)
    X, shard = take_rows(data.X, row_indexes), data.shard.take_rows(row_indexes)
    y, weights = data.y[row_indexes], data.weights[row_indexes]
    return replace(data, X=X, y=y, weights=weights, shard=shard), row_indexes


def rescale_extreme_weights(data: TrainingSet) -> tuple[TrainingSet, float]:
    """Divide weights outside WEIGHT_RANGE by their maximum. Return the data and the divisor."""
    unit = 1.0 if data.weights is None else float(data.shard.find_maximum(data.weights))
    if data.weights is None or WEIGHT_RANGE[0] < unit < WEIGHT_RANGE[1]:
        return data, 1.0
    return replace(data, weights=(data.weights / unit).clip(1e-200)), unit


def make_validation_mask(data: TrainingSet, size: float, seed: int) -> np.ndarray | None:
    """Return a stratified mask of validation rows. Every class keeps a training row."""
    shard, n_classes = data.shard, data.n_classes
    n_rows = shard.add_integers(len(data.y))
    if is_integer(size) and size >= n_rows:
        raise ParameterError(f"validation_fraction is {size} rows, but X has only {n_rows}.")
    n_draws = min(max(int(size) if is_integer(size) else round(size * n_rows), 1), n_rows - 1)
    if n_draws == 0:
        return None
    labels = np.zeros(len(data.y), np.uint8) if data.classes is None else data.y[:, 0]
    is_validation = draw_stratified_rows(shard.rank_rows(labels, n_classes), n_rows, n_draws, seed)
    is_validation &= (shard.sum_groups(None, labels[~is_validation], n_classes) > 0)[labels]
    return is_validation if shard.add_integers(np.count_nonzero(is_validation)) else None
