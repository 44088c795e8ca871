cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treefast._engine.presort.sparse_index cimport SparseIndex
from treefast._engine.split.node_statistics cimport NodeStatistics
from treefast._engine.split.sorted_scan cimport SortedRows
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport NonEmptyBins


cdef struct NodeNonzeros:
    # One feature's nonzeros in a node, in order of value, and their rows' positions.
    Py_ssize_t count
    int32_t* indexes
    int32_t* positions
    const double* values  # of all nonzeros


@cython.final
cdef class SparseNodeIndex:
    cdef SparseIndex sparse_index
    cdef const NodeStatistics* node_stats
    cdef int32_t[::1] positions    # by row; stale for the rows of other nodes
    cdef uint8_t[::1] generations  # by row; `generation` for the node's rows, unless `uses_bitset`
    cdef uint8_t generation
    cdef bint uses_bitset
    cdef uint64_t[::1] bitset         # a bit for each nonzero
    cdef uint8_t[::1] group_has_bits  # for each group of words
    cdef uint8_t[::1] is_skipped      # by feature
    cdef bint is_bounded
    cdef double[:, ::1] row_gains  # by row: in column 0 if above the node's mean, else in column 1
    cdef double max_row_weight

    cdef const uint8_t* open_node(
        self,
        const NodeStatistics* node_stats,
        const uint8_t* is_excluded,
        Py_ssize_t n_searched,
        bint may_bound,
    ) except NULL nogil
    cdef void close_node(self) noexcept nogil
    cdef bint has_fewer_nonzeros(self, double limit) noexcept nogil
    cdef void set_row_generations(self) noexcept nogil
    cdef void fill_bitset(self, const uint8_t* is_excluded) noexcept nogil
    cdef void compute_row_gains(self) noexcept nogil
    cdef bint may_exceed(self, Py_ssize_t feature, double gain_to_beat) noexcept nogil
    cdef void prefetch_features(
        self, Py_ssize_t later_feature, Py_ssize_t next_feature
    ) noexcept nogil
    cdef int find_nonzeros(self, SplitSearch* search, NodeNonzeros* nonzeros) except -1 nogil


cdef int sort_sparse_rows(
    const NodeNonzeros* nonzeros, SplitSearch* search, SortedRows* sorted_rows
) except -1 nogil
cdef int build_sparse_histogram(
    const NodeNonzeros* nonzeros, SplitSearch* search, bint is_boolean, NonEmptyBins* non_empty
) except -1 nogil
