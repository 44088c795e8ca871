from libc.stdint cimport (
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)

from treefast._engine.support.binary_search cimport count_below
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport Buffer


cdef enum ElementType:
    FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64
    SPARSE  # float64 nonzeros


cdef struct MatrixColumn:
    const char* data
    Py_ssize_t stride
    ElementType type
    int32_t n_nonzeros   # of a sparse column
    const int32_t* rows  # the ascending row indexes of the nonzeros


cdef struct FeatureRange:
    double minimum   # above `maximum` if every value is missing
    double maximum
    bint has_missing


cdef class FeatureMatrix:
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_columns
    cdef MatrixColumn* columns
    cdef bint is_matrix
    cdef bint is_sparse
    cdef object source
    cdef Buffer memory

    cdef int view_sparse(self) except -1
    cdef int view_column(self, Py_ssize_t index, X) except -1


cdef void load_range(
    const MatrixColumn* column, Py_ssize_t start, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef FeatureRange load_rows(
    const MatrixColumn* column, const int32_t* rows, Py_ssize_t n_rows, double* values
) noexcept nogil
cdef double get_sparse_value(const MatrixColumn* column, Py_ssize_t row) noexcept nogil


cdef inline const double* get_nonzero_values(const MatrixColumn* column) noexcept nogil:
    return <const double*> column.data


cdef inline Py_ssize_t find_first_nonzero(
    const MatrixColumn* column, Py_ssize_t row
) noexcept nogil:
    return count_below(column.rows, column.n_nonzeros, <int32_t> row)


cdef inline double read_element(const char* address, ElementType type) noexcept nogil:
    if type == FLOAT32:
        return (<const float*> address)[0]
    elif type == FLOAT64:
        return (<const double*> address)[0]
    elif type == INT8:
        return (<const int8_t*> address)[0]
    elif type == INT16:
        return (<const int16_t*> address)[0]
    elif type == INT32:
        return (<const int32_t*> address)[0]
    elif type == INT64:
        return (<const int64_t*> address)[0]
    elif type == UINT8:
        return (<const uint8_t*> address)[0]
    elif type == UINT16:
        return (<const uint16_t*> address)[0]
    elif type == UINT32:
        return (<const uint32_t*> address)[0]
    return (<const uint64_t*> address)[0]


cdef inline double get_feature_value(const MatrixColumn* column, Py_ssize_t row) noexcept nogil:
    if unlikely(column.type == SPARSE):
        return get_sparse_value(column, row)
    return read_element(column.data + row * column.stride, column.type)
