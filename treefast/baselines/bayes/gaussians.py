"""Gaussian likelihoods for naive Bayes: one density per class and numeric feature."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from treefast.baselines._column_statistics import (
    accumulate_squares,
    accumulate_sums,
    finalize_deviations,
    finalize_means,
    update_min_max,
)
from treefast.baselines._log_likelihood import subtract_squares
from treefast.baselines.bayes.blocks import read_rows
from treefast.data import EncodedFeatures, Schema
from treefast.data.training_set import TrainingSet

FLOAT = np.finfo(np.float64)


def fit_gaussians(
    data: TrainingSet, columns: np.ndarray, ddof: float, smoothing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return means and standard deviations, classes x columns. Constant columns get deviation 0."""
    minimums, maximums = np.full(len(columns), np.inf), np.full(len(columns), -np.inf)
    for _, block in read_rows(data.X, columns):
        update_min_max(block, minimums, maximums)
    _check_not_infinite((minimums == -np.inf) | (maximums == np.inf), columns, data.schema)
    is_all_missing = minimums > maximums
    minimums[is_all_missing] = maximums[is_all_missing] = np.nan
    # Each column is scaled into [-1, 1], so that no square overflows or underflows.
    origin = np.clip(0, minimums, maximums)
    unit = np.fmax(np.fmax(maximums - origin, origin - minimums), FLOAT.tiny)
    scale = 1 / unit

    labels = data.y[:, 0].astype(np.intp)
    weights = np.ones(len(labels)) if data.weights is None else data.weights.astype(np.float64)
    counts, means, squares = np.zeros((3, data.n_classes, len(columns)))
    for rows, block in read_rows(data.X, columns):
        accumulate_sums(block, labels[rows], weights[rows], origin, scale, counts, means)
    total = np.fmax(counts.sum(axis=0), FLOAT.tiny)
    pooled_mean = means.sum(axis=0) / total
    finalize_means(counts, means, pooled_mean)
    for rows, block in read_rows(data.X, columns):
        accumulate_squares(block, labels[rows], weights[rows], origin, scale, means, squares)

    shifts = means - pooled_mean
    pooled = (squares.sum(axis=0) + np.einsum("kc,kc,kc->c", counts, shifts, shifts)) / total
    finalize_deviations(counts, squares, pooled, unit, ddof, smoothing)
    squares[:, ~(minimums < maximums)] = 0
    means *= unit
    means += origin
    return means, squares


def _check_not_infinite(is_infinite: np.ndarray, columns: np.ndarray, schema: Schema) -> None:
    if is_infinite.any():
        raise ValueError(
            f"Column {schema.features[columns[is_infinite.argmax()]].name!r} of X holds infinity, "
            "which has no normal density. Use numeric='bins'."
        )


@dataclass(frozen=True)
class Gaussians:
    """The densities of the non-constant columns, as arrays of classes x columns.

    The log density of x is `log_peak - ((x - mean) * slope) ** 2`, for the entries of `log_peaks`,
    `means` and `slopes`.
    """

    schema: Schema
    columns: np.ndarray
    means: np.ndarray
    slopes: np.ndarray
    log_peaks: np.ndarray
    log_peak: np.ndarray  # The sum of `log_peaks` over the columns.

    @classmethod
    def build(cls, schema: Schema, means: np.ndarray, deviations: np.ndarray) -> Self:
        columns = np.flatnonzero(deviations[0] > 0)
        if len(columns) < means.shape[1]:
            means, deviations = means.take(columns, axis=1), deviations.take(columns, axis=1)
        means, deviations = (np.ascontiguousarray(each, np.float64) for each in (means, deviations))
        log_peaks = -math.log(2 * math.pi) / 2 - np.log(deviations)
        slopes = math.sqrt(0.5) / deviations
        return cls(schema, columns, means, slopes, log_peaks, log_peaks.sum(axis=1)[:, None])

    def add_log_densities(self, X: EncodedFeatures, scores: np.ndarray) -> None:
        """`scores` is classes x rows."""
        for rows, block in read_rows(X, self.columns):
            is_present = np.isfinite(block)
            if is_present.all():
                scores[:, rows] += self.log_peak
            else:
                _check_not_infinite(np.isinf(block).any(axis=0), self.columns, self.schema)
                scores[:, rows] += self.log_peaks @ is_present.T.astype(np.float64)
            subtract_squares(block, self.means, self.slopes, scores[:, rows])
