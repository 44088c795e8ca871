cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from treefast._engine.growth.node_storage cimport NodeStorage
from treefast._engine.hist.binned_matrix cimport BinnedMatrix
from treefast._engine.model.node cimport Node
from treefast._engine.objective.quantized_gradients cimport GradientMagnitudes, RowGradients
from treefast._engine.support.memory cimport Buffer


cdef struct RowRange:
    int32_t start
    int32_t count


@cython.final
cdef class RowPartitioner:
    cdef BinnedMatrix matrix
    cdef Py_ssize_t n_blocks
    cdef Py_ssize_t[::1] bounds  # Row block k has the rows in [bounds[k], bounds[k + 1]).
    cdef int32_t* rows
    cdef int32_t* scratch
    cdef uint8_t[:, ::1] children_by_code  # one lookup table for each thread
    cdef uint8_t[::1] differs_from_zero  # by row: goes to the other child than zeros do
    cdef list arrays
    cdef Buffer row_ranges

    cdef int reserve_nodes(self, Py_ssize_t n_nodes) except -1 nogil
    cdef void initialize_root(self, Py_ssize_t row_block, const uint8_t* subset_ids) noexcept nogil
    cdef void partition_node(
        self,
        Py_ssize_t row_block,
        const NodeStorage* storage,
        Py_ssize_t node,
        RowRange* children,
        Py_ssize_t scratch_offset,
        int worker,
    ) noexcept nogil
    cdef Py_ssize_t partition_sparse(
        self, Py_ssize_t row_block, const Node* node, RowRange row_range, int32_t* scratch
    ) noexcept nogil
    cdef void route_codes(
        self, const NodeStorage* storage, const Node* node, uint8_t* children_by_code
    ) noexcept nogil
    cdef int64_t sum_weights(
        self, RowRange row_range, const double* weights, double scale
    ) noexcept nogil
    cdef GradientMagnitudes compute_magnitudes(
        self, Py_ssize_t node, RowGradients gradients, const double* weights
    ) noexcept nogil
    cdef bint is_pure(self, Py_ssize_t node, RowGradients gradients) noexcept nogil
    cdef void write_leaves(
        self, Py_ssize_t row_block, const NodeStorage* storage, int32_t* leaves
    ) noexcept nogil
    cdef void assign_leaves(
        self, Py_ssize_t row_block, const NodeStorage* storage, int32_t* leaves
    ) noexcept nogil


cdef inline RowRange* get_row_range(
    RowPartitioner partitioner, Py_ssize_t node, Py_ssize_t row_block
) noexcept nogil:
    return <RowRange*> partitioner.row_ranges.data + node * partitioner.n_blocks + row_block
