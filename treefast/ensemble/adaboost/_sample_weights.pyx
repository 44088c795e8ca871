"""AdaBoost's loops over the training rows: weighted error, reweighting and resampling."""

from libc.stdint cimport int32_t

from treefast._engine.support.size_checks cimport check_minimum, check_size

import numpy as np


def sum_weights_by_correctness(
    const double[::1] predictions, const int32_t[::1] labels, const double[::1] weights
):
    """Return the total weights of the correctly and the incorrectly classified rows."""
    check_size("predictions.shape[0]", predictions.shape[0], "weights.shape[0]", weights.shape[0])
    check_size("labels.shape[0]", labels.shape[0], "weights.shape[0]", weights.shape[0])
    cdef double correct = 0, incorrect = 0, error
    cdef double[2] flags = [0, 1]  # Faster than a branch, or than converting an integer.
    cdef Py_ssize_t row
    with nogil:
        for row in range(weights.shape[0]):
            error = weights[row] * flags[<int32_t> predictions[row] != labels[row]]
            incorrect += error
            correct += weights[row] - error
    return correct, incorrect


def update_sample_weights(
    const double[::1] predictions,
    const int32_t[::1] labels,
    const double[::1] weights,
    double correct_factor,
    double incorrect_factor,
    double min_weight,
):
    """Return the weights times their factors. Positive weights are clipped at `min_weight`."""
    check_size("predictions.shape[0]", predictions.shape[0], "weights.shape[0]", weights.shape[0])
    check_size("labels.shape[0]", labels.shape[0], "weights.shape[0]", weights.shape[0])
    cdef double[::1] result = np.empty(weights.shape[0])
    cdef double[2] factors = [correct_factor, incorrect_factor]
    cdef double[2] floors = [0, min_weight]
    cdef double weight
    cdef Py_ssize_t row
    with nogil:
        for row in range(weights.shape[0]):
            weight = weights[row] * factors[<int32_t> predictions[row] != labels[row]]
            result[row] = max(weight, floors[weights[row] > 0])
    return result.base


def count_draws(const double[::1] weights, const double[::1] fractions):
    """Return how often each row is drawn by inverse transform sampling at uniform `fractions`.

    The range of cumulative weights is divided into equal buckets, and the linear search for a draw
    starts at `first_rows[bucket]`.
    """
    check_minimum("weights.shape[0]", weights.shape[0], 1)
    cdef Py_ssize_t row, bucket, draw, n_rows = weights.shape[0], n_draws = fractions.shape[0]
    cdef double[::1] cumulative = np.empty(n_rows), counts = np.zeros(n_rows)
    cdef int32_t[::1] first_rows = np.zeros(n_rows + 2, np.int32)
    cdef int32_t[::1] drawn_rows = np.empty(n_draws, np.int32)
    cdef double target, buckets_per_weight, total = 0
    cdef int32_t first = 0
    with nogil:
        for row in range(n_rows):
            total += weights[row]
            cumulative[row] = total
        buckets_per_weight = n_rows / total
        for row in range(n_rows):
            first_rows[<Py_ssize_t> (cumulative[row] * buckets_per_weight) + 1] = row + 1
        for bucket in range(n_rows + 1):
            first = max(first, first_rows[bucket])
            first_rows[bucket] = first
        for draw in range(n_draws):
            bucket = <Py_ssize_t> (fractions[draw] * total * buckets_per_weight)
            drawn_rows[draw] = first_rows[bucket]
        for draw in range(n_draws):
            target = fractions[draw] * total  # Below `total`, since a fraction is below 1.
            row = drawn_rows[draw]
            row += cumulative[row] <= target  # Two steps without a branch are usually enough.
            row += cumulative[row] <= target
            while cumulative[row] <= target:
                row += 1
            drawn_rows[draw] = row
        for draw in range(n_draws):
            counts[drawn_rows[draw]] += 1
    return counts.base
