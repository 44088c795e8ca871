from libc.stdint cimport int32_t, uint64_t

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.growth.node_queue cimport NodeQueue
from treefast._engine.growth.node_storage cimport NodeStorage
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_params cimport TreeParams
from treefast._engine.model.node cimport Branch, Node
from treefast._engine.support.memory cimport Buffer
from treefast._engine.support.thread_pool cimport ThreadPool


cdef class TreeGrower:
    cdef TreeParams params
    cdef ThreadPool thread_pool
    cdef int worker
    cdef Py_ssize_t n_features
    cdef NodeStorage* storage
    cdef NodeQueue queue
    cdef OpenNode* open_node        # the node being split
    cdef double* pending_fractions  # owned by the node being searched; freed if that raises
    cdef Py_ssize_t work_since_check
    cdef Buffer node_memory
    cdef Buffer shared_flags

    cdef int initialize(
        self,
        TreeParams params,
        ThreadPool thread_pool,
        int worker,
        Py_ssize_t n_features,
        bint is_sparse,
    ) except -1
    cdef int create_root(self, int32_t* rows, Py_ssize_t n_rows, uint64_t seed) except -1 nogil
    cdef int grow(self, double min_priority) except -1 nogil
    cdef bint has_max_leaves(self) noexcept nogil
    cdef void finalize_leaves(self) noexcept nogil
    cdef int search_and_enqueue(self, OpenNode* open_node) except -1 nogil
    cdef int record_split(
        self, OpenNode* open_node, double gain, const Branch* branches
    ) except -1 nogil
    cdef int split_node(self) except -1 nogil
    cdef void compute_child_bounds(
        self, Py_ssize_t child, double* lower, double* upper
    ) noexcept nogil

    # Implemented by each search.
    cdef int find_split(self, OpenNode* open_node) except -1 nogil
    cdef int partition_rows(self, Node* node) except -1 nogil
    cdef int initialize_child(self, OpenNode* child_node, Py_ssize_t child) except -1 nogil


cdef double compute_threshold(const SplitRecord* split, double fraction) noexcept nogil


cdef inline bint can_split(TreeParams params, double n_rows, Py_ssize_t depth) noexcept nogil:
    return n_rows * (1 + TIE_TOLERANCE) >= params.min_split_rows and depth < params.max_depth
