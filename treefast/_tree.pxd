from treefast._engine.model.node cimport MissingMode, Node, SplitArrays


cdef class Tree:
    cdef readonly object nodes
    cdef readonly object branches
    cdef readonly object surrogates
    cdef readonly object terms
    cdef readonly object value
    cdef readonly str missing
    cdef readonly Py_ssize_t node_count
    cdef readonly Py_ssize_t n_features
    cdef readonly Py_ssize_t max_depth
    cdef readonly Py_ssize_t n_leaves
    cdef Py_ssize_t quartile_depth  # at which a quarter of the training rows are in a leaf
    cdef dict cache
    cdef const Node* node_data
    cdef SplitArrays split_arrays
    cdef MissingMode mode


cdef MissingMode parse_missing_mode(str name) except *
