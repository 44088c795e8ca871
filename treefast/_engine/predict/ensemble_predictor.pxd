cimport cython
from libc.stdint cimport uint8_t

from treefast._engine.predict.traversal cimport PackedTree
from treefast._engine.support.memory cimport Buffer


@cython.final
cdef class EnsemblePredictor:
    cdef readonly tuple predictors
    cdef Py_ssize_t n_trees
    cdef Py_ssize_t n_nodes
    cdef Py_ssize_t n_features
    cdef void** trees
    cdef const PackedTree** packed_trees
    cdef uint8_t* is_used
    cdef bint is_binary
    cdef bint is_general
    cdef bint needs_fallback
    cdef dict compiled  # shallow and deep predictors, cached by `dispatch`
    cdef Py_ssize_t n_batch_rows  # predicted so far, in batches that a deep predictor could take
    cdef Buffer memory
