"""A zero-copy view of X, for any numeric dtype and any strides."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from treefast._engine.support.intrinsics cimport isunordered
from treefast._engine.support.memory cimport release, reserve

cnp.import_array()

ctypedef fused SourceValue:
    float
    double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t

ctypedef fused SparseIndex:
    int32_t
    int64_t


cdef bint are_rows_ascending(
    const SparseIndex* starts, Py_ssize_t n_rows, const SparseIndex* columns, SparseIndex n_columns
) noexcept nogil:
    """An index may be at most its predecessor only at the start of a row."""
    cdef SparseIndex start, stop, n_descents = 0, n_nonzeros = starts[n_rows]
    cdef Py_ssize_t index
    if n_nonzeros and not 0 <= columns[0] < n_columns:
        return False
    cdef SparseIndex n_invalid = starts[0] != 0
    for index in range(1, n_nonzeros):
        n_descents += columns[index] <= columns[index - 1]
        n_invalid += (columns[index] < 0) | (columns[index] >= n_columns)
    for index in range(n_rows):
        start, stop = starts[index], starts[index + 1]
        if not 0 <= start <= stop <= n_nonzeros:
            return False
        if 0 < start < stop:
            n_descents -= columns[start] <= columns[start - 1]
    return n_descents == 0 and n_invalid == 0


def has_canonical_indexes(cnp.ndarray starts not None, cnp.ndarray columns not None, n_columns):
    """Return whether the `indptr` and `indices` of a CSR matrix are valid and strictly ascending.

    They must be C arrays, both of int32 or int64, with `len(columns) == starts[-1]`.
    """
    cdef Py_ssize_t n_rows = starts.shape[0] - 1, limit = min(n_columns, INT32_MAX)
    cdef bint is_canonical, is_int32 = cnp.PyArray_ITEMSIZE(starts) == 4
    with nogil:
        if is_int32:
            is_canonical = are_rows_ascending(
                <int32_t*> starts.data, n_rows, <int32_t*> columns.data, <int32_t> limit
            )
        else:
            is_canonical = are_rows_ascending(
                <int64_t*> starts.data, n_rows, <int64_t*> columns.data, <int64_t> limit
            )
    return is_canonical


cdef ElementType get_element_type(cnp.ndarray array) except *:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef int log2_size = (size > 1) + (size > 2) + (size > 4)
    if cnp.PyArray_ISBEHAVED_RO(array) and size <= 8:
        if cnp.PyArray_ISFLOAT(array) and size >= 4:
            return FLOAT32 if size == 4 else FLOAT64
        if cnp.PyArray_ISSIGNED(array):
            return <ElementType> (INT8 + log2_size)
        if cnp.PyArray_ISUNSIGNED(array) or cnp.PyArray_TYPE(array) == cnp.NPY_BOOL:
            return <ElementType> (UINT8 + log2_size)
    raise TypeError(f"X has the unsupported or unaligned dtype {(<object> array).dtype}.")


cdef class FeatureMatrix:
    """A view of a 2-D array, a list of 1-D arrays of equal length, or a `SparseMatrix`.

    If `is_lazy`, the `columns` of a sparse matrix are unset until `view_sparse` is called.
    """

    def __cinit__(self, X, bint is_lazy=False):
        cdef cnp.ndarray array
        cdef Py_ssize_t index
        cdef MatrixColumn column
        self.is_matrix = isinstance(X, cnp.ndarray)
        self.source = tuple(X) if isinstance(X, list) else X
        if isinstance(X, list):
            self.n_rows, self.n_columns = len(X[0]), len(X)
        else:
            self.n_rows, self.n_columns = (X if self.is_matrix else X.matrix).shape
        self.is_sparse = not (self.is_matrix or isinstance(X, list))
        self.columns = <MatrixColumn*> reserve(&self.memory, self.n_columns * sizeof(MatrixColumn))
        if self.is_matrix:
            array = X
            column = MatrixColumn(array.data, array.strides[0], get_element_type(array), 0, NULL)
            for index in range(self.n_columns):
                column.data = array.data + index * array.strides[1]
                self.columns[index] = column
        elif isinstance(X, list):
            for index in range(self.n_columns):
                self.view_column(index, X[index])
        elif not is_lazy:
            self.view_sparse()

    cdef int view_column(self, Py_ssize_t index, X) except -1:
        cdef cnp.ndarray array = <cnp.ndarray?> X
        if array.ndim != 1 or array.shape[0] != self.n_rows:
            raise ValueError(f"Column {index} of X has shape {X.shape}, expected ({self.n_rows},).")
        self.columns[index] = MatrixColumn(
            array.data, array.strides[0], get_element_type(array), 0, NULL
        )
        return 0

    cdef int view_sparse(self) except -1:
        cdef const Py_ssize_t[::1] starts
        cdef cnp.ndarray rows, values
        cdef Py_ssize_t index
        starts, rows, values = self.source.column_arrays
        for index in range(self.n_columns):
            self.columns[index] = MatrixColumn(
                values.data + starts[index] * sizeof(double),
                0,
                SPARSE,
                starts[index + 1] - starts[index],
                <int32_t*> rows.data + starts[index],
            )
        for index, column in self.source.dense.items():
            self.view_column(index, column)
        return 0

    def __dealloc__(self):
        release(&self.memory, sizeof(Buffer))


cdef inline void convert_to_double(
    const SourceValue* first, Py_ssize_t stride, Py_ssize_t n_rows, double* values
) noexcept nogil:
    cdef Py_ssize_t index
    if stride == sizeof(SourceValue):
        for index in range(n_rows):
            values[index] = first[index]
    else:
        for index in range(n_rows):
            values[index] = (<const SourceValue*> (<const char*> first + index * stride))[0]


cdef void load_range(
    const MatrixColumn* column, Py_ssize_t start, Py_ssize_t n_rows, double* values
) noexcept nogil:
    cdef const char* first = column.data + start * column.stride
    cdef Py_ssize_t index
    if column.type == FLOAT32:
        convert_to_double(<const float*> first, column.stride, n_rows, values)
    elif column.type == FLOAT64:
        convert_to_double(<const double*> first, column.stride, n_rows, values)
    elif column.type == INT8:
        convert_to_double(<const int8_t*> first, column.stride, n_rows, values)
    elif column.type == INT16:
        convert_to_double(<const int16_t*> first, column.stride, n_rows, values)
    elif column.type == INT32:
        convert_to_double(<const int32_t*> first, column.stride, n_rows, values)
    elif column.type == INT64:
        convert_to_double(<const int64_t*> first, column.stride, n_rows, values)
    elif column.type == UINT8:
        convert_to_double(<const uint8_t*> first, column.stride, n_rows, values)
    elif column.type == SPARSE:
        memset(values, 0, n_rows * sizeof(double))
        index = find_first_nonzero(column, start)
        while index < column.n_nonzeros and column.rows[index] < start + n_rows:
            values[column.rows[index] - start] = get_nonzero_values(column)[index]
            index += 1
    else:
        for index in range(n_rows):
            values[index] = get_feature_value(column, start + index)


cdef inline FeatureRange gather(
    MatrixColumn column, ElementType type, const int32_t* rows, Py_ssize_t n_rows, double* values
) noexcept nogil:
    # Two independent accumulators hide the latency of comparisons. An odd last row is read twice.
    cdef FeatureRange bounds = FeatureRange(INFINITY, -INFINITY, False)
    cdef double first, second, minimum = INFINITY, maximum = -INFINITY
    cdef Py_ssize_t index, other
    for index in range(0, n_rows, 2):
        other = min(index + 1, n_rows - 1)
        values[index] = first = read_element(column.data + rows[index] * column.stride, type)
        values[other] = second = read_element(column.data + rows[other] * column.stride, type)
        bounds.minimum = first if first < bounds.minimum else bounds.minimum
        bounds.maximum = first if first > bounds.maximum else bounds.maximum
        minimum = second if second < minimum else minimum
        maximum = second if second > maximum else maximum
        bounds.has_missing |= isunordered(first, second)
    return FeatureRange(
        min(bounds.minimum, minimum), max(bounds.maximum, maximum), bounds.has_missing
    )


cdef double get_sparse_value(const MatrixColumn* column, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t nonzero = find_first_nonzero(column, row)
    if nonzero < column.n_nonzeros and column.rows[nonzero] == row:
        return get_nonzero_values(column)[nonzero]
    return 0


cdef FeatureRange gather_sparse(
    const MatrixColumn* column, const int32_t* rows, Py_ssize_t n_rows, double* values
) noexcept nogil:
    """The binary search is repeated only when a row is outside the current run of zeros."""
    cdef FeatureRange bounds = FeatureRange(INFINITY, -INFINITY, False)
    cdef Py_ssize_t index, row, nonzero = 0, before = 0, after = 0
    cdef double value
    for index in range(n_rows):
        row = rows[index]
        values[index] = value = 0
        if before < row < after:
            continue
        if after <= row and nonzero + 8 < column.n_nonzeros and row <= column.rows[nonzero + 8]:
            while column.rows[nonzero] < row:
                nonzero += 1
        else:
            nonzero = find_first_nonzero(column, row)
        before = column.rows[nonzero - 1] if nonzero else -1
        after = column.rows[nonzero] if nonzero < column.n_nonzeros else INT32_MAX
        if after == row:
            values[index] = value = get_nonzero_values(column)[nonzero]
            before = after
        bounds.minimum = value if value < bounds.minimum else bounds.minimum
        bounds.maximum = value if value > bounds.maximum else bounds.maximum
        bounds.has_missing |= value != value
    return bounds


cdef FeatureRange load_rows(
    const MatrixColumn* column, const int32_t* rows, Py_ssize_t n_rows, double* values
) noexcept nogil:
    if column.type == FLOAT32:
        return gather(column[0], FLOAT32, rows, n_rows, values)
    if column.type == FLOAT64:
        return gather(column[0], FLOAT64, rows, n_rows, values)
    if column.type == SPARSE:
        return gather_sparse(column, rows, n_rows, values)
    return gather(column[0], column.type, rows, n_rows, values)
