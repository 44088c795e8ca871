"""An open node: one that has been searched and is queued to be split."""

from cpython.mem cimport PyMem_RawFree
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treefast._engine.growth.category_shrinkage cimport SignalEstimate
from treefast._engine.growth.split_record cimport SplitRecord


cdef struct OpenNode:
    # Followed in memory by one skip flag per feature, unless it has `shared_flags`.
    double priority
    double lower
    double upper
    uint64_t seed
    int32_t* rows
    double* fractions  # NULL unless some rows are fractional; then the node owns its rows
    uint8_t* shared_flags
    Py_ssize_t n_rows
    int32_t node
    int32_t start
    int32_t depth
    int32_t histogram_index  # of the cached histogram that its children can subtract from
    bint is_prepared  # `SmallNodeSearch.prepare_subtree` was called for it or an ancestor
    SignalEstimate estimate  # of the last split on shrunk categories on the path to here
    SplitRecord split


cdef inline uint8_t* get_skip_flags(const OpenNode* open_node) noexcept nogil:
    """Flags for the features that are constant in the node, or excluded from its subtree."""
    return <uint8_t*> (open_node + 1) if open_node.shared_flags == NULL else open_node.shared_flags


cdef inline void free_owned_rows(OpenNode* open_node) noexcept nogil:
    if open_node.fractions != NULL:
        PyMem_RawFree(open_node.fractions)
        open_node.fractions = NULL
