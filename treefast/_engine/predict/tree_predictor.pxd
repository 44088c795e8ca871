cimport cython
from libc.stdint cimport int32_t, uint8_t

from treefast._engine.data.feature_matrix cimport MatrixColumn
from treefast._engine.model.node cimport Node, SplitArrays
from treefast._engine.predict.traversal cimport PackedNode, PackedTree
from treefast._engine.support.memory cimport Buffer
from treefast._tree cimport Tree


cdef struct NodeFraction:
    # The fraction of a row that reaches a node.
    Py_ssize_t node
    double fraction


cdef struct FractionBuffers:
    Buffer pending, found


@cython.final
cdef class TreePredictor:
    cdef PackedTree packed
    cdef const double* values
    cdef const Py_ssize_t* value_starts  # NULL unless `values` are the nonzeros of `SparseValues`
    cdef const int32_t* value_columns
    cdef Py_ssize_t n_classes
    cdef readonly tuple value_shape
    cdef readonly Py_ssize_t n_features
    cdef Py_ssize_t value_size
    cdef uint8_t* is_used
    cdef const Node* nodes  # NULL unless rows can reach the fallback node
    cdef SplitArrays split_arrays
    cdef bint is_fractional
    cdef bint is_binary  # every split is binary and axis-aligned, and needs no fallback
    cdef Py_ssize_t split_data_size
    cdef object arrays
    cdef Buffer[3] memory

    cdef int pack(self, Tree tree, const int32_t* value_indexes) except -1 nogil
    cdef int add_lookup_table(
        self, const Node* node, PackedNode* record, Py_ssize_t max_code, bint needs_fallback
    ) except -1 nogil
    cdef int add_extended_split(
        self, const Node* node, PackedNode* record, Py_ssize_t max_code, bint needs_fallback
    ) except -1 nogil
    cdef Py_ssize_t find_leaf(self, const MatrixColumn* columns, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t find_fractions(
        self, const MatrixColumn* columns, Py_ssize_t row, FractionBuffers* buffers
    ) except -1 nogil


cdef inline void add_leaf_values(
    TreePredictor predictor,
    const int32_t* value_indexes,
    Py_ssize_t n_rows,
    Py_ssize_t size,
    double fraction,
    double* sums,
    Py_ssize_t stride,
) noexcept nogil:
    """Add `fraction` times each row's value to its sums. `size` equals `predictor.value_size`."""
    cdef const double* values = predictor.values
    cdef const Py_ssize_t* starts = predictor.value_starts
    cdef const int32_t* columns = predictor.value_columns
    cdef Py_ssize_t row, entry
    if starts != NULL:
        for row in range(n_rows):
            for entry in range(starts[value_indexes[row]], starts[value_indexes[row] + 1]):
                sums[row * stride + columns[entry]] += fraction * values[entry]
        return
    for row in range(n_rows):
        for entry in range(size):
            sums[row * stride + entry] += fraction * values[value_indexes[row] * size + entry]


cdef inline void add_leaf_votes(
    TreePredictor predictor, Py_ssize_t value_index, double fraction, double* sums
) noexcept nogil:
    """Add `fraction` to the sum of each output's most probable class. The first wins a tie."""
    cdef const double* values = predictor.values
    cdef const int32_t* columns = predictor.value_columns
    cdef Py_ssize_t entry, best, stop, n_classes = predictor.n_classes
    cdef Py_ssize_t first = value_index * predictor.value_size, end = first + predictor.value_size
    if columns != NULL:
        first, end = predictor.value_starts[value_index], predictor.value_starts[value_index + 1]
    cdef Py_ssize_t start = first
    while start < end:  # One output's entries are `start` to `stop`.
        best, stop = start, start + (n_classes if columns == NULL else 1)
        while columns != NULL and stop < end and (
            columns[stop] // n_classes == columns[start] // n_classes
        ):
            stop += 1
        for entry in range(start, stop):
            best = entry if values[entry] > values[best] else best
        sums[best - first if columns == NULL else columns[best]] += fraction
        start = stop
