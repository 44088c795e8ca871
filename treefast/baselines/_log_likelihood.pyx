"""Per-class log-likelihood sums for the Bayes classifiers: Gaussian terms and table lookups."""

from cython cimport floating

from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport check_minimum, check_size
from treefast.baselines._distance cimport compute_squared_distance

import numpy as np

cdef bint HAS_AVX2 = has_avx2()


def subtract_squares(
    const floating[:, ::1] numbers,
    const double[:, ::1] means,
    const double[:, ::1] slopes,
    double[:, :] scores,
):
    """Subtract row sums of `((number - mean) * slope) ** 2` from `scores` (classes x rows)."""
    check_size("means.shape[1]", means.shape[1], "numbers.shape[1]", numbers.shape[1])
    check_size("slopes.shape[1]", slopes.shape[1], "numbers.shape[1]", numbers.shape[1])
    check_size("slopes.shape[0]", slopes.shape[0], "means.shape[0]", means.shape[0])
    check_size("scores.shape[0]", scores.shape[0], "means.shape[0]", means.shape[0])
    check_size("scores.shape[1]", scores.shape[1], "numbers.shape[0]", numbers.shape[0])
    cdef Py_ssize_t row, label, width = numbers.shape[1]
    with nogil:
        for row in range(numbers.shape[0]):
            for label in range(means.shape[0]):
                scores[label, row] -= compute_squared_distance(
                    &numbers[row, 0], &means[label, 0], &slopes[label, 0], width, HAS_AVX2
                )


def sum_entries(const double[:, ::1] entries, const Py_ssize_t[:, :] indices):
    """Return rows x classes: for each row, the sum of `entries[indices[table, row]]` over tables.

    Indices are clipped to the valid range. Only rows with missing values have invalid ones, and
    the caller discards their sums.
    """
    check_minimum("entries.shape[0]", entries.shape[0], 1)
    cdef Py_ssize_t row, label, table, n_classes = entries.shape[1], last = entries.shape[0] - 1
    cdef const double* entry
    cdef double[:, ::1] sums = np.zeros((indices.shape[1], n_classes))
    with nogil:
        for table in range(indices.shape[0]):
            for row in range(indices.shape[1]):
                entry = &entries[min(max(indices[table, row], 0), last), 0]
                for label in range(n_classes):
                    sums[row, label] += entry[label]
    return np.asarray(sums)
