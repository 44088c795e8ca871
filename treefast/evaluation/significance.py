"""Tests and intervals for the difference between two error rates."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.optimize import bisect
from scipy.special import betainc, ndtri, stdtr, stdtrit

from treefast.evaluation.effective_sample_size import EffectiveSampleSize
from treefast.evaluation.intervals import ErrorInterval


class IntervalEstimate(NamedTuple):
    """A value, its interval, and the two-sided p-value of its being zero."""

    value: float
    low: float
    high: float
    p_value: float


def compare_paired(
    first: np.ndarray, second: np.ndarray, sample_size: EffectiveSampleSize, confidence: float
) -> IntervalEstimate:
    """Run McNemar's exact test, with Tango's interval, on two misclassification masks."""
    differences = first.astype(np.int8) - second
    n_rows = sample_size.compute_for_difference(differences)
    only_first, only_second = sample_size.mean(differences > 0), sample_size.mean(differences < 0)
    fewer, more = sorted([only_first * n_rows, only_second * n_rows])
    return IntervalEstimate(
        only_first - only_second,
        _compute_tango_low(only_first, only_second, n_rows, confidence),
        -_compute_tango_low(only_second, only_first, n_rows, confidence),
        min(2 * float(betainc(more, fewer + 1, 0.5)), 1.0) if more else 1.0,
    )


def _compute_tango_low(
    only_first: float, only_second: float, n_rows: float, confidence: float
) -> float:
    """Return Tango's lower limit, given the fractions of rows that only one model misclassifies."""
    observed, z = only_first - only_second, ndtri((1 + confidence) / 2)

    def compute_excess(difference: float) -> float:
        # Given this difference, the maximum-likelihood `only_second` is the root of a quadratic.
        slope = difference * (2 - observed) - only_first - only_second
        discriminant = slope**2 + 8 * only_second * difference * (1 - difference)
        estimate = (math.sqrt(max(discriminant, 0)) - slope) / 4
        variance = max(2 * estimate + difference * (1 - difference), 0) / n_rows
        return observed - difference - z * math.sqrt(variance) if difference < observed else -1

    return bisect(compute_excess, -1, observed, xtol=1e-14) if compute_excess(-1) > 0 else -1.0


def compare_independent(first: ErrorInterval, second: ErrorInterval) -> IntervalEstimate:
    """Fisher's exact test, and Newcombe's interval from the two Wilson intervals."""
    difference = first.error - second.error
    counts = [
        [round(each.error * each.n_rows), round((1 - each.error) * each.n_rows)]
        for each in (first, second)
    ]
    return IntervalEstimate(
        difference,
        difference - math.hypot(first.error - first.low, second.high - second.error),
        difference + math.hypot(first.high - first.error, second.error - second.low),
        float(stats.fisher_exact(counts).pvalue),
    )


def run_t_test(
    values: np.ndarray, overlap: float, step: float, confidence: float
) -> IntervalEstimate:
    """Run Student's t-test on the mean of per-fold `values`.

    `overlap` is Nadeau and Bengio's correction, n_test / n_train, or 0. `step` is the change in a
    fold's error from one row. Folds can agree exactly by chance, so the variance is at least that
    caused by one row in one fold.
    """
    n_folds, mean = len(values), float(values.mean())
    variance = max(values.var(ddof=1), step**2 / n_folds)
    standard_error = math.sqrt(variance * (1 / n_folds + overlap))
    margin = float(stdtrit(n_folds - 1, (1 + confidence) / 2)) * standard_error
    p_value = 2 * float(stdtr(n_folds - 1, -abs(mean) / standard_error))
    return IntervalEstimate(mean, max(mean - margin, -1.0), min(mean + margin, 1.0), p_value)


def adjust_holm(p_values: list[float]) -> list[float]:
    """Adjust `p_values` by Holm's method, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1).tolist()
