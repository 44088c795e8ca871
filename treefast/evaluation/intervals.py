"""A confidence interval for an error rate."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from treefast._param_validation import is_integer, number, one_of
from treefast.evaluation.effective_sample_size import EffectiveSampleSize
from treefast.evaluation.formatting import format_interval, format_percent
from treefast.evaluation.misclassification import check_classifier, find_misclassified

CONFIDENCE = number(0, 1, open_ends="()")


@dataclass(frozen=True, slots=True, repr=False)
class ErrorInterval:
    """An error rate with its interval. It unpacks as ``low, high``.

    Attributes
    ----------
    error, low, high, confidence : float
    n_rows : float
        With weights or groups, the effective sample size.

    Examples
    --------
    >>> low, high = error_interval(0, 100)
    >>> low, round(high, 3)
    (0.0, 0.037)
    """

    error: float
    low: float
    high: float
    confidence: float
    n_rows: float

    def __iter__(self) -> Iterator[float]:
        return iter((self.low, self.high))

    def __repr__(self) -> str:
        confidence = format_percent(self.confidence)
        return f"error {self.error:.4f}, {confidence} interval {format_interval(*self)}"


def error_interval(
    source: Any,
    /,
    *data: Any,
    sample_weight: Any = None,
    groups: Any = None,
    confidence: float = 0.95,
    method: str = "wilson",
) -> ErrorInterval:
    """Return a binomial confidence interval for an error rate.

    Call ``error_interval(model, X_test, y_test)`` or ``error_interval(errors, n_rows)``.

    Parameters
    ----------
    source : fitted classifier, int or float
        An int is a count of errors, and a float is an error rate.
    *data : X and y, or the number of test rows
    sample_weight : array-like of shape (n_samples,), optional
        Integer weights are frequencies. Other weights are importances, whose scale is ignored.
    groups : array-like of shape (n_samples,), optional
        The interval widens with the correlation of errors within a group.
    confidence : float in (0, 1), default=0.95
    method : {"wilson", "exact"}, default="wilson"
        "exact" is the Clopper-Pearson interval, which is wider and has at least nominal coverage.

    Returns
    -------
    ErrorInterval

    Examples
    --------
    >>> error_interval(20, 100)
    error 0.2000, 95% interval 0.1334 to 0.2888
    """
    CONFIDENCE.check(confidence, "confidence", "error_interval")
    one_of("wilson", "exact").check(method, "method", "error_interval")
    if len(data) == 2:
        check_classifier(source, "error_interval")
        is_misclassified = find_misclassified(source, *data)
        sample_size = EffectiveSampleSize(len(is_misclassified), sample_weight, groups)
        return compute_interval_from_rows(is_misclassified, sample_size, confidence, method)
    if len(data) != 1 or hasattr(source, "predict"):
        raise TypeError("Call error_interval(model, X, y) or error_interval(errors, n_rows).")
    if sample_weight is not None or groups is not None:
        raise ValueError("sample_weight and groups need rows: call error_interval(model, X, y).")
    n_rows = data[0]
    number(1).check(n_rows, "n_rows", "error_interval")
    maximum = n_rows if is_integer(source) else 1
    if not number(0, maximum).accepts(source):
        raise ValueError(
            f"errors must be an int from 0 to the {n_rows} rows, or a rate, "
            f"which is a float from 0 to 1. Got {source!r}."
        )
    return compute_binomial_interval(float(source / maximum), float(n_rows), confidence, method)


def compute_interval_from_rows(
    errors: np.ndarray, sample_size: EffectiveSampleSize, confidence: float, method: str = "wilson"
) -> ErrorInterval:
    n_rows = sample_size.compute_for_rate(errors)
    return compute_binomial_interval(sample_size.mean(errors), n_rows, confidence, method)


def compute_binomial_interval(
    rate: float, n_rows: float, confidence: float, method: str = "wilson"
) -> ErrorInterval:
    tail = (1 - confidence) / 2
    compute_low = _compute_wilson_low if method == "wilson" else _compute_exact_low
    low = compute_low(rate, n_rows, tail) if rate > 0 else 0.0
    high = 1 - compute_low(1 - rate, n_rows, tail) if rate < 1 else 1.0
    return ErrorInterval(rate, low, high, confidence, n_rows)


def _compute_wilson_low(rate: float, n_rows: float, tail: float) -> float:
    shift = float(ndtri(tail)) ** 2 / (2 * n_rows)
    # The quadratic's smaller root, in a form that avoids cancellation.
    return rate**2 / (rate + shift + math.sqrt(shift * (shift + 2 * rate * (1 - rate))))


def _compute_exact_low(rate: float, n_rows: float, tail: float) -> float:
    return float(betaincinv(rate * n_rows, (1 - rate) * n_rows + 1, tail))
