"""Out-of-bag estimates: each row is predicted by the members that were not trained on it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from itertools import batched
from typing import Any

import numpy as np

from treefast._cost_matrix import select_class
from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads
from treefast.data.training_set import TrainingSet
from treefast.ensemble.tree_trainer import is_builtin_tree

# A task predicts one block of rows with one batch of members. Neither size depends on n_jobs.
BLOCK_ROWS = 2**14
BATCH_MEMBERS = 64


@dataclass(frozen=True, slots=True)
class OutOfBag:
    """`values` has shape (n_rows, n_outputs, n_classes), with NaN for rows never out of bag.

    `errors[k]` is the weighted error rate, or mean squared error, of the first k + 1 members.
    """

    values: np.ndarray
    errors: np.ndarray


def compute_row_errors(
    values: np.ndarray, y: np.ndarray, costs: np.ndarray | None = None
) -> np.ndarray:
    """Return each row's 0/1 loss or squared error, averaged over the outputs."""
    errors = select_class(values, costs) != y if y.dtype.kind == "i" else (values[:, :, 0] - y) ** 2
    return errors[:, 0].astype(np.float64) if y.shape[1] == 1 else errors.mean(axis=1)


def estimate_out_of_bag(
    ensemble: Any, data: TrainingSet, sample_weight: np.ndarray | None
) -> OutOfBag:
    """Threads take blocks of rows if the members are treefast's trees."""
    n_rows, members, costs = len(data.y), ensemble.estimators_, ensemble._costs
    block_rows = BLOCK_ROWS if is_builtin_tree(ensemble.estimator_) else n_rows
    n_blocks = -(-n_rows // block_rows)
    n_threads = min(count_threads(ensemble.n_jobs, n_rows * len(members)), n_blocks)
    if n_threads > 1:
        ensemble = ensemble._with_attributes(vars(ensemble) | {"n_jobs": 1})
    weights = np.ones(n_rows) if sample_weight is None else sample_weight / sample_weight.max()
    sums = np.zeros((*data.y.shape, data.n_classes))
    counts, losses, seen_weights = np.zeros((3, n_rows))
    total_losses, total_weights = np.zeros((2, len(members), n_blocks))
    masks: dict[int, np.ndarray] = {}  # of the batch's out-of-bag rows, as packed bits

    def draw_mask(offset: int, worker: int) -> None:
        masks[batch[offset]] = np.packbits(members[batch[offset]].bag_.get_counts() == 0)

    def add_predictions(member: int, rows: np.ndarray) -> None:
        values = ensemble._average_predictions(
            slice(member, member + 1), data.X, rows, ensemble._is_hard_voting
        )
        sums[rows] = values = values + sums.take(rows, axis=0)
        counts[rows] += 1
        seen_weights[rows] = weights[rows]
        values /= counts[rows, None, None]
        losses[rows] = weights[rows] * compute_row_errors(values, data.y.take(rows, axis=0), costs)

    def add_block(index: int, worker: int) -> None:
        block = slice(index * block_rows, (index + 1) * block_rows)
        for member in batch:
            bits = masks[member][block.start // 8 : (block.stop + 7) // 8]
            if len(rows := block.start + np.flatnonzero(np.unpackbits(bits).view(bool))):
                add_predictions(member, rows)
            total_losses[member, index] = losses[block].sum()
            total_weights[member, index] = seen_weights[block].sum()

    with ThreadPool(n_threads) as thread_pool:
        for batch in batched(range(len(members)), BATCH_MEMBERS, strict=False):
            masks.clear()
            thread_pool.for_each(draw_mask, len(batch))
            thread_pool.for_each(add_block, n_blocks)
    with np.errstate(invalid="ignore"):
        errors = total_losses.sum(axis=1) / total_weights.sum(axis=1)
        return OutOfBag(sums / counts[:, None, None], errors)


def compute_oob_attributes(
    ensemble: Any, data: TrainingSet, sample_weight: np.ndarray | None
) -> dict[str, Any]:
    """Return the out-of-bag attributes of an ensemble that was fitted on `data`."""
    if any(bag.n_rows != len(data.y) for bag in ensemble.bags_):
        raise ValueError(
            "With warm_start and oob_score, every fit must be on the same rows, but the "
            f"row count has changed to {len(data.y)}."
        )
    estimate = estimate_out_of_bag(ensemble, data, sample_weight)
    is_scored = ~np.isnan(estimate.values[:, 0, 0])
    if not is_scored.all():
        # Users' warning filters match the first sentence, which is scikit-learn's.
        warnings.warn(
            "Some inputs do not have OOB scores. "
            f"{np.count_nonzero(~is_scored):,} of {len(is_scored):,} rows were never out of bag "
            f"with n_estimators={len(ensemble)}. They are NaN, and excluded from oob_score_.",
            stacklevel=4,
        )
    if sample_weight is not None:
        is_scored &= sample_weight > 0
        sample_weight = sample_weight[is_scored]
    fitted = ensemble._format_oob_predictions(estimate.values) | {"oob_errors_": estimate.errors}
    if not is_scored.any():
        return fitted | {"oob_score_": np.nan}
    y_true = ensemble._decode_targets(data.y[is_scored])
    y_predicted = ensemble._to_predictions(estimate.values[is_scored])
    metric = ensemble.oob_score if callable(ensemble.oob_score) else ensemble._default_metric
    return fitted | {"oob_score_": score_out_of_bag(metric, y_true, y_predicted, sample_weight)}


def score_out_of_bag(
    metric: Callable[..., float],
    y_true: np.ndarray,
    y_predicted: np.ndarray,
    sample_weight: np.ndarray | None,
) -> float:
    """A user's metric gets the weights if it has a `sample_weight` parameter."""
    if sample_weight is None or "sample_weight" not in signature(metric).parameters:
        return float(metric(y_true, y_predicted))
    return float(metric(y_true, y_predicted, sample_weight=sample_weight))
