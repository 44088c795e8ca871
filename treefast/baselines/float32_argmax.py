"""Computes the argmax of linear scores in float32, and finds the rows that need float64."""

import numpy as np

SUPPORTED_WIDTHS = range(32, 2**20)  # No speedup below this range, and no error bound above it.
MIN_SIZE = 2**15
UNDERFLOW = 1e-15  # Added to a norm, this bounds the error of products that underflow.


def should_use_float32(X: np.ndarray) -> bool:
    return X.dtype == np.float32 and X.shape[1] in SUPPORTED_WIDTHS and X.size > MIN_SIZE


def compute_float32_argmax(
    X: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's argmax, and the rows where rounding error could have changed it.

    A single hyperplane is compared with a score of 0, which has index 0. A row with NaN or overflow
    has no finite error bound, so it is reported as uncertain.
    """
    with np.errstate(all="ignore"):
        float32_coefs = coefs.astype(np.float32)
        scores = (X @ float32_coefs.T).T.astype(np.float64, "C")
        scores += intercepts[:, None]
        # A dot product's error is at most n_terms * unit roundoff * the product of the norms.
        rounding = 1.25 * (X.shape[1] + 2) * 2.0**-24
        bounds = _compute_norms(X) * (rounding * _compute_norms(float32_coefs).max())
        bounds += np.abs(intercepts).max() * 2.0**-50
        if len(scores) == 1:
            best, is_certain = scores[0] > 0, np.abs(scores[0]) > bounds
        else:
            best = scores.argmax(axis=0)
            is_certain = (scores >= scores.max(axis=0) - 2 * bounds).sum(axis=0) == 1
    return best.astype(np.intp), np.flatnonzero(~is_certain)


def _compute_norms(rows: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("rc,rc->r", rows, rows), dtype=np.float64) + UNDERFLOW
