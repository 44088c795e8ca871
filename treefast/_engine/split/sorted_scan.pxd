from libc.stdint cimport int32_t

from treefast._engine.data.feature_matrix cimport MatrixColumn, get_feature_value
from treefast._engine.split.split_search cimport SplitSearch


cdef struct SortedRows:
    # A node's positions in order of one feature, those with a missing value last.
    const int32_t* order
    Py_ssize_t n_present
    const int32_t* rows
    const MatrixColumn* column
    const int32_t* ranks  # by position; if not NULL, compared instead of the values
    bint is_repetitive


cdef inline double get_sorted_value(const SortedRows* sorted_rows, Py_ssize_t index) noexcept nogil:
    if sorted_rows.ranks != NULL:
        return sorted_rows.ranks[sorted_rows.order[index]]
    return get_feature_value(sorted_rows.column, sorted_rows.rows[sorted_rows.order[index]])


cdef Py_ssize_t find_run_end(
    const SortedRows* sorted_rows, Py_ssize_t index, Py_ssize_t limit
) noexcept nogil
cdef int scan_sorted_rows(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil
cdef int scan_after_prefix(
    SplitSearch* search, const SortedRows* sorted_rows, const double* prefix
) except -1 nogil
