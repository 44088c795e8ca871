"""The Bayes error: the minimum error rate of any classifier, given the class densities."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.integrate import quad
from scipy.special import expit, softmax
from sklearn.utils import check_random_state

from treefast._param_validation import RANDOM_STATE, integer

# Quantile levels at which each density is evaluated, from 1e-15 to 1 - 1e-15.
QUANTILES = np.union1d(expit(np.linspace(-34.5, 34.5, 1000)), np.linspace(0.001, 0.999, 999))
GRID_POINTS = 10_001
MAX_SUPPORT_SIZE = 10**7
PROBABILITY_TOLERANCE = 1e-4


@dataclass(frozen=True, slots=True, repr=False)
class BayesError:
    """The Bayes error. ``float(result)`` is its `error`.

    Attributes
    ----------
    error : float
    standard_error : float
        Zero unless the error was found by sampling.
    boundaries : tuple of float, or None
        For one continuous variable, the points where the most probable class changes.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> round(bayes_error([norm(15, 2), norm(12, 2)]).boundaries[0], 6)
    13.5
    """

    error: float
    standard_error: float = 0.0
    boundaries: tuple[float, ...] | None = None

    def __float__(self) -> float:
        return self.error

    def __repr__(self) -> str:
        suffix = f", standard error {self.standard_error:.2g}" if self.standard_error else ""
        return f"Bayes error {self.error:.4g}{suffix}"


def bayes_error(
    densities: Any,
    priors: Any = None,
    *,
    bounds: tuple[float, float] | None = None,
    n_samples: int = 100_000,
    random_state: Any = 0,
) -> BayesError:
    """Return the error rate of always predicting the most probable class.

    Parameters
    ----------
    densities : list or dict, with an entry for each class
        Frozen SciPy distributions, such as ``norm(0, 1)``, ``poisson(3)`` or
        ``multivariate_normal(mean, cov)``. With `bounds`, functions of one number.
    priors : list or dict, optional
        The class probabilities or counts. Equal by default.
    bounds : (float, float), optional
        A finite range that contains the support of densities given as functions.
    n_samples : int, default=100_000
        With several variables, the error is estimated from this many draws of each class.
    random_state : int, RandomState or None, default=0

    Returns
    -------
    BayesError

    Examples
    --------
    >>> from scipy.stats import norm
    >>> bayes_error([norm(0, 1), norm(2, 1)])
    Bayes error 0.1587
    """
    integer(2).check(n_samples, "n_samples", "bayes_error")
    RANDOM_STATE.check(random_state, "random_state", "bayes_error")
    classes, priors = _read_classes(densities, priors)
    if bounds is not None:
        grid = np.linspace(*_read_bounds(bounds), GRID_POINTS)
        classes = [_FunctionDensity(each, grid) for each in classes]
        return _integrate_continuous(classes, priors, grid)
    kinds = set(map(_get_kind, classes))
    if len(kinds) > 1:
        raise ValueError(f"densities must be of one kind, but are {' and '.join(sorted(kinds))}.")
    if kinds == {"multivariate"}:
        return _estimate_by_sampling(classes, priors, n_samples, check_random_state(random_state))
    if any(np.ndim(each.median()) or np.isnan(each.median()) for each in classes):
        raise ValueError("Each of densities must be a single distribution with valid parameters.")
    if kinds == {"discrete"}:
        return _sum_discrete(classes, priors)
    grid = np.unique([each.ppf(QUANTILES) for each in classes])
    return _integrate_continuous(classes, priors, grid[np.isfinite(grid)])


def _read_classes(densities: Any, priors: Any) -> tuple[list[Any], np.ndarray]:
    if not isinstance(densities, Mapping | list | tuple) or len(densities) < 2:
        raise ValueError(f"densities must be a list or dict of at least 2 classes: {densities!r}.")
    names = list(densities) if isinstance(densities, Mapping) else list(range(len(densities)))
    if hasattr(priors, "keys"):
        if set(priors.keys()) != set(names):
            raise ValueError(f"priors must have the keys {names}, but has {list(priors.keys())}.")
        priors = [priors[name] for name in names]
    message = f"priors must be {len(names)} finite numbers >= 0, not all zero. Got {priors!r}."
    try:
        weights = np.ones(len(names)) if priors is None else np.array(priors, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if weights.shape != (len(names),) or (weights < 0).any() or not 0 < weights.sum() < np.inf:
        raise ValueError(message)
    possible = np.flatnonzero(weights)
    return [densities[names[index]] for index in possible], weights[possible] / weights.sum()


def _read_bounds(bounds: Any) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"bounds must be two finite numbers, in ascending order. Got {bounds!r}.")
    return bounds[0], bounds[1]


def _get_kind(density: Any) -> str:
    if callable(density) or not hasattr(density, "rvs"):
        raise TypeError(
            "densities must be frozen SciPy distributions, such as norm(0, 1), or else functions "
            f"along with bounds. Got {type(density).__name__}."
        )
    if not hasattr(density, "ppf"):
        return "multivariate"
    return "discrete" if hasattr(density, "pmf") else "continuous"


class _FunctionDensity:
    """A density given as a function, with its support inside the range of `grid`."""

    def __init__(self, function: Any, grid: np.ndarray) -> None:
        if not callable(function):
            raise TypeError(f"With bounds, densities must be functions. Got {function!r}.")
        self.function, self.grid = function, grid
        self.pdf = np.vectorize(function, otypes=[float])
        values = self.pdf(grid)
        if not (values >= 0).all():
            raise ValueError("One of densities is negative or NaN within the bounds.")
        # Breakpoints at quantiles keep the quadrature from missing a narrow peak.
        cumulative = np.nan_to_num(values, posinf=0).cumsum()
        self.breakpoints = grid[cumulative.searchsorted(cumulative[-1] * QUANTILES[::50])]
        if not abs((total := self.integrate(-np.inf, np.inf)) - 1) < PROBABILITY_TOLERANCE:
            raise ValueError(f"One of densities integrates to {total:.6g} within bounds, not to 1.")

    def logpdf(self, points: np.ndarray) -> np.ndarray:
        return np.log(self.pdf(points))

    def integrate(self, start: float, end: float) -> float:
        start, end = max(start, self.grid[0]), min(end, self.grid[-1])
        points = self.breakpoints[(start < self.breakpoints) & (self.breakpoints < end)]
        return quad(self.function, start, end, points=points, limit=500)[0]


def _integrate_continuous(classes: list[Any], priors: np.ndarray, grid: np.ndarray) -> BayesError:
    """Find the decision boundaries, and sum the other classes' probability in each region."""

    def compute_log_joint(points: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.log(priors)[:, None] + [each.logpdf(points) for each in classes]

    joint = compute_log_joint(grid)
    in_support = (joint > -np.inf).any(axis=0)
    grid, predictions = grid[in_support], joint.argmax(axis=0)[in_support]
    changes = np.flatnonzero(np.diff(predictions))
    before, after = grid[changes], grid[changes + 1]
    for _ in range(60):
        middle = (before + after) / 2
        is_same = compute_log_joint(middle).argmax(axis=0) == predictions[changes]
        before, after = np.where(is_same, middle, before), np.where(is_same, after, middle)
    regions = zip(pairwise([-np.inf, *after, np.inf]), predictions[[*changes, -1]], strict=True)
    error = sum(
        priors[index] * _compute_probability(each, *region)
        for region, prediction in regions
        for index, each in enumerate(classes)
        if index != prediction
    )
    return BayesError(float(error), boundaries=tuple(after.tolist()))


def _compute_probability(density: Any, start: float, end: float) -> float:
    if isinstance(density, _FunctionDensity):
        return density.integrate(start, end)
    if start > density.median():  # The survival function avoids cancellation in the upper tail.
        return density.sf(start) - density.sf(end)
    return density.cdf(end) - density.cdf(start)


def _sum_discrete(classes: list[Any], priors: np.ndarray) -> BayesError:
    support = np.empty(0)
    for each in classes:
        minimum, width = each.ppf(QUANTILES[0]), 1
        while each.sf(minimum + width) > 1e-12:
            width *= 2
            if width > MAX_SUPPORT_SIZE:
                raise ValueError(f"One of densities has over {MAX_SUPPORT_SIZE:,} support points.")
        support = np.union1d(support, minimum + np.arange(width + 1))
    joint = priors[:, None] * [each.pmf(support) for each in classes]
    if not np.allclose(joint.sum(axis=1), priors, rtol=PROBABILITY_TOLERANCE, atol=0):
        raise ValueError("Discrete densities must have support points that differ by integers.")
    return BayesError(float(_sum_all_but_max(joint).sum()))


def _estimate_by_sampling(
    classes: list[Any], priors: np.ndarray, n_samples: int, random: np.random.RandomState
) -> BayesError:
    """Estimate the error by Monte Carlo sampling from each class."""
    if len({np.shape(each.rvs(size=2, random_state=0)) for each in classes}) > 1:
        raise ValueError("densities must all have the same number of variables.")
    logs = [each.logpdf if hasattr(each, "logpdf") else each.logpmf for each in classes]
    error = variance = 0.0
    for each, prior in zip(classes, priors, strict=True):
        points = each.rvs(size=n_samples, random_state=random)
        joint = np.log(priors)[:, None] + [log(points) for log in logs]
        errors = _sum_all_but_max(softmax(joint, axis=0))
        error += prior * errors.mean()
        variance += prior**2 * errors.var(ddof=1) / n_samples
    return BayesError(float(error), float(variance**0.5))


def _sum_all_but_max(joint: np.ndarray) -> np.ndarray:
    return np.sort(joint, axis=0)[:-1].sum(axis=0)
