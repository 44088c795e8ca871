"""Minimizes a convex loss from its derivatives alone, for baselines without a closed form."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq

MAX_ROOT = 1e160
MAX_ITERATIONS = 200
STEP_TOLERANCE = 1e-7
LINE_SEARCH_TOLERANCE = 0.1


def find_root(increasing_function: Callable[[float], float], **options: float) -> float:
    """Return where the function changes sign, or zero if it never does. `options` are brentq's."""
    function = cache(increasing_function)
    near, far = 0.0, -float(np.sign(function(0.0)))
    while 0 < abs(far) < MAX_ROOT and function(far) * far < 0:
        near, far = far, 2 * far
    if not 0 < abs(far) < MAX_ROOT or not math.isfinite(function(far)):
        return 0.0
    return brentq(function, near, far, xtol=1e-300, maxiter=MAX_ITERATIONS, disp=False, **options)


def find_minimum(
    compute_derivatives: Callable[[np.ndarray], np.ndarray], point: np.ndarray
) -> np.ndarray:
    """Descend from `point` by Polak and Ribiere's conjugate gradients.

    `compute_derivatives` returns the gradient and the diagonal of the hessian, the preconditioner.
    """
    # Each line search starts and ends at a point that this loop also evaluates.
    evaluate = cache(lambda *coordinates: compute_derivatives(np.array(coordinates)))

    def compute_slope(length: float) -> float:
        return float(evaluate(*point + length * direction)[0] @ direction)

    direction = previous_gradient = np.zeros(len(point))
    previous_decrease = math.inf
    for _ in range(MAX_ITERATIONS):
        gradient, hessian = evaluate(*point)
        step = -gradient / np.maximum(hessian, np.abs(gradient) + 1e-300)
        decrease = -gradient @ step
        if not decrease > STEP_TOLERANCE**2 * hessian.sum():
            break
        momentum = max((previous_gradient - gradient) @ step / previous_decrease, 0)
        direction = step + momentum * direction
        change = find_root(compute_slope, rtol=LINE_SEARCH_TOLERANCE) * direction
        point, previous_gradient, previous_decrease = point + change, gradient, decrease
        if np.abs(change).max() < STEP_TOLERANCE:
            break
    return point
