"""Combines the predictions of base estimators by weighted vote or weighted median.

`predictions` has shape (n_members, n_rows), and holds regression values or class indexes.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport check_minimum, check_range, check_size

import numpy as np

cdef bint HAS_AVX2 = has_avx2()

cdef enum:
    LANES = 32  # rows that are processed together


def sum_votes(const double[:, ::1] predictions, const double[::1] weights, Py_ssize_t n_classes):
    """Return the total weight of the votes for each class, of shape (n_rows, n_classes)."""
    check_size("weights.shape[0]", weights.shape[0], "predictions.shape[0]", predictions.shape[0])
    check_minimum("n_classes", n_classes, 1)
    cdef Py_ssize_t block, first, lane, n_lanes, member, n_rows = predictions.shape[1]
    cdef double[:, ::1] votes = np.zeros((n_rows, n_classes))
    cdef uint32_t[LANES] classes
    cdef double weight
    cdef uint32_t max_class = 0
    with nogil:
        for block in range((n_rows + LANES - 1) // LANES):
            first = block * LANES
            n_lanes = min(n_rows - first, <Py_ssize_t> LANES)
            for member in range(weights.shape[0]):
                weight = weights[member]
                for lane in range(n_lanes):
                    classes[lane] = <int32_t> predictions[member, first + lane]
                    max_class = max(max_class, classes[lane])
                if max_class >= n_classes:  # As unsigned, a negative code is too large as well.
                    with gil:
                        check_range("class code", <int32_t> max_class, 0, n_classes - 1)
                for lane in range(n_lanes):
                    votes[first + lane, classes[lane]] += weight
    return votes.base


cdef struct WeightedPredictions:
    const double* predictions
    const double* weights
    Py_ssize_t n_members
    Py_ssize_t n_rows
    double half_weight


cdef inline void find_medians(
    WeightedPredictions inputs, Py_ssize_t first, Py_ssize_t n_lanes, double* medians
) noexcept nogil:
    """Bisect several rows at once. `lows` and `highs` are predictions that bound the median."""
    cdef double[LANES] lows, highs, pivots, weights_below, next_below, next_above
    cdef double[LANES] masked_weights, lower, upper
    cdef const double* predictions
    cdef double weight, pivot
    cdef Py_ssize_t lane, member, n_unresolved
    for lane in range(n_lanes):
        lows[lane] = highs[lane] = inputs.predictions[first + lane]
    for member in range(inputs.n_members):
        predictions = inputs.predictions + member * inputs.n_rows + first
        for lane in range(n_lanes):
            lows[lane] = min(lows[lane], predictions[lane])
            highs[lane] = max(highs[lane], predictions[lane])
    while True:
        n_unresolved = 0
        for lane in range(n_lanes):
            n_unresolved += lows[lane] < highs[lane]
            pivot = lows[lane] / 2 + highs[lane] / 2
            pivots[lane] = pivot if lows[lane] <= pivot < highs[lane] else lows[lane]
            weights_below[lane] = 0
            next_below[lane] = lows[lane]
            next_above[lane] = highs[lane]
        if n_unresolved == 0:
            break
        for member in range(inputs.n_members):
            predictions = inputs.predictions + member * inputs.n_rows + first
            weight = inputs.weights[member]
            for lane in range(n_lanes):  # Merged, these two loops would branch.
                masked_weights[lane] = weight if predictions[lane] <= pivots[lane] else 0
                lower[lane] = predictions[lane] if predictions[lane] <= pivots[lane] else -INFINITY
                upper[lane] = INFINITY if predictions[lane] <= pivots[lane] else predictions[lane]
            for lane in range(n_lanes):
                weights_below[lane] += masked_weights[lane]
                next_below[lane] = max(next_below[lane], lower[lane])
                next_above[lane] = min(next_above[lane], upper[lane])
        for lane in range(n_lanes):
            if weights_below[lane] >= inputs.half_weight:
                highs[lane] = next_below[lane]
            else:
                lows[lane] = next_above[lane]
    for lane in range(n_lanes):
        medians[first + lane] = lows[lane]


cdef inline void find_all_medians(WeightedPredictions inputs, double* medians) noexcept nogil:
    cdef Py_ssize_t first = 0
    while first < inputs.n_rows:
        find_medians(inputs, first, min(inputs.n_rows - first, <Py_ssize_t> LANES), medians)
        first += LANES


@cython.callspec("TREEFAST_AVX2")
cdef void find_medians_avx2(WeightedPredictions inputs, double* medians) noexcept nogil:
    find_all_medians(inputs, medians)


def compute_weighted_medians(const double[:, ::1] predictions, const double[::1] weights):
    """Return each row's smallest prediction that has half of the weight at or below it.

    Only the first `len(weights)` members are used.
    """
    check_range("weights.shape[0]", weights.shape[0], 1, predictions.shape[0])
    cdef double[::1] medians = np.empty(predictions.shape[1])
    cdef WeightedPredictions inputs = WeightedPredictions(
        &predictions[0, 0], &weights[0], len(weights), len(medians), 0
    )
    cdef Py_ssize_t member
    with nogil:
        for member in range(inputs.n_members):
            inputs.half_weight += weights[member] / 2
        if HAS_AVX2:
            find_medians_avx2(inputs, &medians[0])
        else:
            find_all_medians(inputs, &medians[0])
    return medians.base
