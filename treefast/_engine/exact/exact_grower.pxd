cimport cython
from libc.stdint cimport int32_t, uint64_t

from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_grower cimport TreeGrower
from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.model.node cimport Node
from treefast._engine.split.class_histogram_cache cimport ClassHistogramCache
from treefast._engine.split.partitioner cimport ChildRanges, Partitioner
from treefast._engine.split.split_search cimport SearchWorkspace
from treefast._engine.support.memory cimport Buffer
from treefast._splitter cimport Splitter


cdef enum:
    MAX_SUBTREE_ROWS = 64  # the bits of `SplitRecord.right_rows`


cdef struct PendingThreshold:
    int32_t node
    int32_t max_left_row
    int32_t min_right_row


@cython.final
cdef class ExactGrower(TreeGrower):
    cdef ExactParams exact_params  # `params`, cast to its subclass
    cdef Partitioner partitioner
    cdef Targets targets
    cdef Splitter splitter
    cdef ClassHistogramCache histogram_cache
    cdef SearchWorkspace* workspace
    cdef bint use_threads  # whether the pool's other threads are idle
    cdef Buffer memory

    # The node being split.
    cdef ChildRanges ranges
    cdef int32_t[2] child_histograms
    cdef bint copies_rows
    cdef double present_weight

    # A small subtree is grown by recursion, without the queue.
    cdef Py_ssize_t max_subtree_rows  # zero if the tree's settings need the queue
    cdef PendingThreshold[MAX_SUBTREE_ROWS] pending_thresholds
    cdef Py_ssize_t n_pending_thresholds

    cdef int grow_subtree(self, OpenNode* open_node) except -1 nogil
    cdef uint64_t find_right_rows(self, OpenNode* open_node, Node* node) except? 0 nogil
    cdef int search_node(self, OpenNode* open_node) except -1 nogil
    cdef bint has_enough_gain(self, const OpenNode* open_node) noexcept nogil
    cdef void set_threshold(self, Node* node, SplitRecord* split) noexcept nogil
    cdef int assign_children(self, OpenNode* open_node, Node* node) except -1 nogil
    cdef int group_rows(self, Node* node) except -1 nogil
    cdef int assign_missing_rows(self, Node* node, int32_t* children) except -1 nogil
    cdef int copy_fractional_rows(self, OpenNode* child, Py_ssize_t child_index) except -1 nogil
