"""Compensated sums of NumPy arrays. See the .pxd file."""

from libc.stdint cimport int32_t

from treefast._engine.support.size_checks cimport check_range, check_size

import numpy as np


def sum_by_group(
    const double[::1] values not None, const int32_t[::1] groups, Py_ssize_t n_groups
):
    """Return each group's (value, error). Without `groups`, all the values are in group 0."""
    check_range("n_groups", n_groups, 1, 2**31 - 1)
    cdef double[:, ::1] results = np.zeros((n_groups, 2))
    cdef CompensatedSum* totals = <CompensatedSum*> &results[0, 0]
    cdef Py_ssize_t row, n_rows = values.shape[0]
    if groups is None:
        totals[0] = sum_compensated(&values[0] if n_rows else NULL, n_rows)
        return results.base
    check_size("len(groups)", len(groups), "len(values)", n_rows)
    check_range("max(groups)", np.asarray(groups).view(np.uint32).max(initial=0), 0, n_groups - 1)
    with nogil:
        for row in range(n_rows):
            add_compensated(totals + groups[row], values[row], 0)
    return results.base
