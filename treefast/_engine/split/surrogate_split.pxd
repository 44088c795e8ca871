from libc.stdint cimport int32_t

from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.model.node cimport Branch
from treefast._engine.split.node_statistics cimport NodeStatistics
from treefast._engine.split.sorted_scan cimport SortedRows
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport NonEmptyBins


cdef double set_surrogate_targets(
    NodeStatistics* node_stats, Targets targets, const OpenNode* open_node, const int32_t* children
) except -1 nogil
cdef int find_surrogate_in_rows(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil
cdef void find_surrogate_in_bins(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values
) noexcept nogil
cdef void find_surrogate_subset(
    SplitSearch* search, const NonEmptyBins* non_empty, Branch* branches
) noexcept nogil


cdef inline double get_majority_weight(const NodeStatistics* node_stats) noexcept nogil:
    """The agreement of sending every row to the heavier child."""
    return (
        (node_stats.weight + abs(node_stats.criterion.total[node_stats.criterion.first_stat])) / 2
    )
