from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.model.node cimport Node, SplitArrays
from treefast._engine.presort.prepared_features cimport PreparedFeature, PreparedFeatures
from treefast._engine.split.sorted_scan cimport SortedRows
from treefast._engine.split.split_search cimport SearchWorkspace


cdef struct ChildRanges:
    # The rows of a split node. Child k has those from starts[k] up to starts[k + 1].
    Py_ssize_t count
    int32_t* starts


cdef class Partitioner:
    cdef PreparedFeatures prepared
    cdef Py_ssize_t n_rows
    cdef int32_t* rows
    cdef int32_t* new_positions
    cdef int32_t* children
    cdef int32_t* rank_indexes  # by row; see `convert_orders_to_ranks`
    cdef int32_t* orders
    cdef Py_ssize_t stride
    cdef object memory

    cdef int32_t* get_children_buffer(
        self, const OpenNode* open_node, SearchWorkspace* workspace
    ) except NULL nogil
    cdef int assign_children(
        self,
        OpenNode* open_node,
        const Node* node,
        SplitArrays split_arrays,
        SearchWorkspace* workspace,
    ) except -1 nogil
    cdef int group_rows(
        self, const OpenNode* open_node, ChildRanges* ranges, SearchWorkspace* workspace
    ) except -1 nogil
    cdef int partition_orders(
        self,
        const OpenNode* open_node,
        ChildRanges ranges,
        Py_ssize_t first,
        Py_ssize_t last,
        SearchWorkspace* workspace,
    ) except -1 nogil


cdef void route_ranks(
    OpenNode* open_node, int32_t missing_rank, const int32_t* ranks, int32_t* children
) noexcept nogil
cdef Py_ssize_t count_present(const SortedRows* sorted_rows) noexcept nogil


cdef inline void find_sorted_rows(
    Partitioner partitioner,
    const OpenNode* open_node,
    const PreparedFeature* feature,
    SortedRows* sorted_rows,
) noexcept nogil:
    sorted_rows.order = (
        partitioner.orders + feature.layout_index * partitioner.stride + open_node.start
    )
    sorted_rows.n_present = open_node.n_rows
    sorted_rows.rows = open_node.rows
    sorted_rows.column = &feature.column
    sorted_rows.ranks = NULL
    sorted_rows.is_repetitive = feature.is_repetitive
    if feature.has_missing:
        sorted_rows.n_present = count_present(sorted_rows)
