cimport cython
from libc.stdint cimport int32_t, uint64_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix
from treefast._engine.predict.traversal cimport PackedTree


cdef enum:
    SET_ROWS = 64


cdef struct RowSet:
    Py_ssize_t count
    int32_t[SET_ROWS] rows
    uint64_t* stored  # for each feature, a bit for each row whose value may be nonzero


@cython.final
cdef class SparsePredictor:
    cdef const Py_ssize_t[::1] starts
    cdef const int32_t[::1] features
    cdef FeatureMatrix values  # one column, in the dtype of X
    cdef const Py_ssize_t[::1] used_features
    cdef const int32_t[::1] dense  # ascending
    cdef FeatureMatrix dense_columns

    cdef void set_bits(self, const RowSet* rows) noexcept nogil
    cdef void clear_bits(self, const RowSet* rows) noexcept nogil
    cdef void traverse(
        self, const PackedTree* packed, const RowSet* rows, int32_t* leaves
    ) noexcept nogil
