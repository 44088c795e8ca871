cimport cython
from libc.stdint cimport int32_t, uint8_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix


cdef enum:
    IMPLICIT_ZERO = 0  # the index that represents the values that are not stored


@cython.final
cdef class SparseIndex:
    cdef FeatureMatrix matrix
    cdef Py_ssize_t count
    cdef bint has_missing
    cdef uint8_t[::1] is_sparse  # by feature
    cdef Py_ssize_t[::1] starts  # of each feature's nonzeros, ascending, missing last
    cdef int32_t[::1] rows
    cdef double[::1] values
    cdef Py_ssize_t[::1] row_starts
    cdef int32_t[:, ::1] by_row  # each nonzero's index and feature

    cdef void sort_feature(self, Py_ssize_t feature, char* scratch) noexcept nogil
    cdef void list_by_row(self) noexcept nogil
