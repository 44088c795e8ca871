from libc.stdint cimport int32_t

from treefast._engine.split.sorted_scan cimport SortedRows
from treefast._engine.split.split_search cimport SplitCandidate, SplitSearch


cdef struct ChildSummary:
    # The first or last k rows of a sequence.
    double loss
    double rows
    double weight
    double median


cdef struct MedianSplits:
    ChildSummary* left  # both are indexed by the number of rows on the left
    ChildSummary* right


cdef int compute_median_splits(
    SplitSearch* search, const int32_t* order, Py_ssize_t n_rows, MedianSplits* splits
) except -1 nogil
cdef bint evaluate_median_split(
    const SplitSearch* search,
    const MedianSplits* splits,
    Py_ssize_t n_left,
    SplitCandidate* candidate,
) noexcept nogil
cdef int scan_absolute_error(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil
