"""The weighted sums behind ROC AUC and average precision."""

from libc.stdint cimport int32_t, uint64_t

from treefast._engine.support.radix_sort cimport argsort_missing_last
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size

import numpy as np


def sum_rank_statistics(
    const double[::1] scores not None,
    const int32_t[::1] labels not None,
    const double[::1] weights not None,
    Py_ssize_t n_classes,
    Py_ssize_t positive,
):
    """Return (concordances, precision_sum) for `scores` of the class `positive`.

    `concordances[k]` is the weight of the pairs of a positive row and a row of class k in which
    the positive row scores higher, with ties counted as half. `precision_sum` is the weighted sum,
    over the positive rows, of the precision at their score.
    """
    cdef Py_ssize_t n_rows = len(scores)
    check_size("len(labels)", len(labels), "len(scores)", n_rows)
    check_size("len(weights)", len(weights), "len(scores)", n_rows)
    check_range("positive", positive, 0, n_classes - 1)
    check_indices("labels", labels, n_classes)
    cdef int32_t[::1] order = np.empty(n_rows + 1, np.int32)
    cdef uint64_t[::1] scratch = np.empty(2 * n_rows + 1, np.uint64)
    cdef double[::1] concordances = np.zeros(n_classes)
    cdef double weight_above = 0, positive_above = 0, positive_tied, precision_sum = 0
    cdef Py_ssize_t position, row, start, end = n_rows
    with nogil:
        argsort_missing_last(&scores[0], &order[0], n_rows, &scratch[0])
        while end > 0:  # Positions `start` to `end` have equal scores.
            start, positive_tied = end, 0
            while True:
                start -= 1
                row = order[start]
                weight_above += weights[row]
                positive_tied += weights[row] * (labels[row] == positive)
                if start == 0 or scores[order[start - 1]] != scores[row]:
                    break
            for position in range(start, end):
                row = order[position]
                concordances[labels[row]] += weights[row] * (positive_above + 0.5 * positive_tied)
            positive_above += positive_tied
            precision_sum += positive_tied * positive_above / weight_above
            end = start
    return concordances.base, precision_sum
