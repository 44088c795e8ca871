cimport cython
from libc.stdint cimport int32_t

from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.split.categorical_split cimport CategoryBuffers
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.support.memory cimport Buffer


@cython.final
cdef class SmallNodeSearch:
    cdef Partitioner partitioner
    cdef ExactParams params
    cdef Py_ssize_t max_rows   # zero if the tree's settings rule this search out
    cdef bint needs_class_order
    cdef const CategoryBuffers* categories
    cdef void* state
    cdef Buffer memory

    cdef bint prepare_subtree(self, const OpenNode* open_node) noexcept nogil
    cdef int search_features(
        self,
        SplitSearch* search,
        const OpenNode* open_node,
        const int32_t* features,
        Py_ssize_t count,
        bint is_continuation,
    ) except -1 nogil
