"""Partitions row indexes among the nodes of a tree, for the histogram search.

The rows are divided into one contiguous *row block* for each thread. Each block has its own index
array, in which every node has a `RowRange`, so threads partition without synchronization.
"""

cimport cython
from libc.math cimport NAN, fabs
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memset

from treefast._engine.data.feature_matrix cimport (
    MatrixColumn,
    find_first_nonzero,
    get_nonzero_values,
)
from treefast._engine.growth.node_storage cimport get_node, get_split_arrays
from treefast._engine.hist.accumulate cimport PREFETCH_DISTANCE
from treefast._engine.hist.binned_matrix cimport BinnedFeature, CodeColumn
from treefast._engine.hist.feature_bundling cimport N_CODES
from treefast._engine.model.node cimport Branch
from treefast._engine.objective.losses cimport BATCH_ROWS
from treefast._engine.objective.quantized_gradients cimport (
    accumulate_magnitudes,
    get_row_gradient,
    get_row_hessian,
)
from treefast._engine.support.binary_search cimport count_below
from treefast._engine.support.memory cimport new_array, release, reserve
from treefast._engine.support.stable_partition cimport partition_by_code

import numpy as np

cdef enum:
    BLOCK_PADDING = PREFETCH_DISTANCE + 8  # between the index arrays of two row blocks

cdef uint8_t[3] IS_EXCLUDED = [False, True, True]  # by subset id


@cython.final
cdef class RowPartitioner:
    def __cinit__(self, BinnedMatrix matrix not None, Py_ssize_t n_blocks):
        cdef Py_ssize_t index, n_codes = N_CODES
        cdef Py_ssize_t n_bytes = (matrix.n_rows + n_blocks * BLOCK_PADDING) * sizeof(int32_t)
        n_batches = matrix.n_rows / <double> BATCH_ROWS
        bounds = np.linspace(0, n_batches, n_blocks + 1).round() * BATCH_ROWS
        bounds[n_blocks] = matrix.n_rows
        self.bounds = bounds.clip(0, matrix.n_rows).astype(np.intp)
        self.matrix = matrix
        self.n_blocks = n_blocks
        self.arrays = []
        self.rows = <int32_t*> memset(new_array(self.arrays, n_bytes), 0, n_bytes)
        self.scratch = <int32_t*> new_array(self.arrays, n_bytes)
        for index in range(matrix.n_columns):
            if matrix.columns[index].row_starts == NULL:
                n_codes = max(n_codes, matrix.columns[index].n_codes)
        self.differs_from_zero = np.zeros(matrix.n_rows * matrix.is_sparse, np.uint8)
        self.children_by_code = np.zeros((n_blocks, n_codes + 128), np.uint8)

    def __dealloc__(self):
        release(&self.row_ranges, sizeof(Buffer))

    cdef int reserve_nodes(self, Py_ssize_t n_nodes) except -1 nogil:
        reserve(&self.row_ranges, n_nodes * self.n_blocks * sizeof(RowRange))
        return 0

    cdef void initialize_root(self, Py_ssize_t row_block, const uint8_t* subset_ids) noexcept nogil:
        """Assign the block's training rows to the root. The other rows follow its range."""
        cdef int32_t index, first = self.bounds[row_block]
        cdef int32_t count = self.bounds[row_block + 1] - first
        cdef Py_ssize_t start = first + row_block * BLOCK_PADDING
        cdef int32_t* rows = self.rows + start
        for index in range(count):
            rows[index] = first + index
        if subset_ids != NULL:
            count = partition_by_code(rows, count, subset_ids, 1, IS_EXCLUDED, self.scratch + start)
        get_row_range(self, 0, row_block)[0] = RowRange(start, count)

    cdef void route_codes(
        self, const NodeStorage* storage, const Node* node, uint8_t* children_by_code
    ) noexcept nogil:
        """Write the child index, 0 or 1, for each code of the split feature's column."""
        cdef BinnedFeature feature = self.matrix.features[node.feature]
        cdef const Branch* branches = get_split_arrays(storage).branches + node.first_branch
        cdef uint8_t[N_CODES] member_children
        cdef uint8_t* children_by_bin = children_by_code
        if feature.bin_of_code != NULL:
            children_by_bin = member_children
        cdef Py_ssize_t index, n_left
        memset(children_by_bin, node.missing_child > 0, feature.n_bins + 1)
        if feature.is_categorical:
            for index in range(node.n_branches):
                children_by_bin[feature.bin_of_category[branches[index].level]] = (
                    branches[index].child
                )
        else:
            n_left = count_below(feature.thresholds, feature.n_bins, node.threshold)
            n_left += feature.thresholds[n_left] == node.threshold
            memset(children_by_bin, 0, n_left)
            memset(children_by_bin + n_left, 1, feature.n_bins - n_left)
        if feature.bin_of_code != NULL:
            for index in range(self.matrix.columns[feature.column].n_codes):
                children_by_code[index] = member_children[feature.bin_of_code[index]]

    cdef Py_ssize_t partition_sparse(
        self, Py_ssize_t row_block, const Node* node, RowRange row_range, int32_t* scratch
    ) noexcept nogil:
        cdef const MatrixColumn* column = self.matrix.X.columns + node.feature
        cdef Py_ssize_t nonzero, first = find_first_nonzero(column, self.bounds[row_block])
        cdef Py_ssize_t end = find_first_nonzero(column, self.bounds[row_block + 1])
        cdef uint8_t[2] children_by_code = [node.threshold < 0, node.threshold >= 0]
        cdef double value
        for nonzero in range(first, end):
            value = get_nonzero_values(column)[nonzero]
            self.differs_from_zero[column.rows[nonzero]] = children_by_code[0] != (
                value > node.threshold if value == value else node.missing_child > 0
            )
        cdef Py_ssize_t n_left = partition_by_code(
            self.rows + row_range.start,
            row_range.count,
            &self.differs_from_zero[0],
            1,
            children_by_code,
            scratch,
        )
        for nonzero in range(first, end):
            self.differs_from_zero[column.rows[nonzero]] = False
        return n_left

    cdef void partition_node(
        self,
        Py_ssize_t row_block,
        const NodeStorage* storage,
        Py_ssize_t node,
        RowRange* children,
        Py_ssize_t scratch_offset,
        int worker,
    ) noexcept nogil:
        """Partition a node's range in one row block, and write its parts to `children`.

        That holds the left child's range in each block, and then the right child's. Dense nodes can
        be partitioned concurrently, if their `scratch_offset`s are their row counts apart.
        """
        cdef const Node* split_node = get_node(storage, node)
        cdef const BinnedFeature* feature = self.matrix.features + split_node.feature
        cdef const CodeColumn* column = self.matrix.columns + feature.column
        cdef RowRange row_range = get_row_range(self, node, row_block)[0]
        cdef int32_t* rows = self.rows + row_range.start
        cdef int32_t* scratch = self.scratch + self.bounds[row_block] + row_block * BLOCK_PADDING
        cdef uint8_t* children_by_code = &self.children_by_code[worker, 0]
        cdef const uint8_t* narrow_codes = <const uint8_t*> column.codes
        cdef Py_ssize_t n_left
        scratch += scratch_offset
        if row_range.count and column.row_starts == NULL:
            self.route_codes(storage, split_node, children_by_code)
        if row_range.count == 0:
            n_left = 0
        elif column.row_starts != NULL:
            n_left = self.partition_sparse(row_block, split_node, row_range, scratch)
        elif column.code_size == sizeof(uint32_t):
            n_left = partition_by_code(
                rows, row_range.count, <const uint32_t*> column.codes, 1, children_by_code, scratch
            )
        elif column.code_size == sizeof(uint16_t):
            n_left = partition_by_code(
                rows, row_range.count, <const uint16_t*> column.codes, 1, children_by_code, scratch
            )
        else:
            n_left = partition_by_code(
                rows, row_range.count, narrow_codes, column.code_stride, children_by_code, scratch
            )
        children[row_block] = RowRange(row_range.start, n_left)
        children[self.n_blocks + row_block] = RowRange(
            row_range.start + n_left, row_range.count - n_left
        )

    cdef int64_t sum_weights(
        self, RowRange row_range, const double* weights, double scale
    ) noexcept nogil:
        cdef Py_ssize_t index
        cdef int64_t total = 0
        for index in range(row_range.start, row_range.start + row_range.count):
            total += max(<int64_t> (weights[self.rows[index]] * scale), 1)
        return total

    cdef GradientMagnitudes compute_magnitudes(
        self, Py_ssize_t node, RowGradients gradients, const double* weights
    ) noexcept nogil:
        """Rows are summed in index order, whatever the number of row blocks."""
        cdef GradientMagnitudes magnitudes = GradientMagnitudes(0, 0, 0, 0, 0)
        cdef Py_ssize_t row_block, index, row
        cdef double gradient, hessian, weight
        cdef RowRange row_range
        for row_block in range(self.n_blocks):
            row_range = get_row_range(self, node, row_block)[0]
            for index in range(row_range.start, row_range.start + row_range.count):
                row = self.rows[index]
                gradient = fabs(get_row_gradient(gradients, row))
                hessian = get_row_hessian(gradients, row)
                weight = 1 if weights == NULL else weights[row]
                accumulate_magnitudes(
                    &magnitudes, GradientMagnitudes(gradient, hessian, weight, gradient, hessian)
                )
        return magnitudes

    cdef bint is_pure(self, Py_ssize_t node, RowGradients gradients) noexcept nogil:
        """Whether all the node's rows have the same ratio of gradient to hessian."""
        cdef Py_ssize_t row_block, index, row
        cdef double value, first = NAN
        cdef RowRange row_range
        for row_block in range(self.n_blocks):
            row_range = get_row_range(self, node, row_block)[0]
            for index in range(row_range.start, row_range.start + row_range.count):
                row = self.rows[index]
                value = get_row_gradient(gradients, row) / get_row_hessian(gradients, row)
                first = first if first == first else value
                if fabs(value - first) > 1e-15 * fabs(first):
                    return False
        return True

    cdef void write_leaves(
        self, Py_ssize_t row_block, const NodeStorage* storage, int32_t* leaves
    ) noexcept nogil:
        cdef Py_ssize_t node, index, lane
        cdef int32_t[8] batch
        cdef const int32_t* rows
        cdef RowRange row_range
        for node in range(storage.n_nodes):
            if get_node(storage, node).n_children:
                continue
            row_range = get_row_range(self, node, row_block)[0]
            rows = self.rows + row_range.start
            for index in range(0, row_range.count - 7, 8):
                for lane in range(8):
                    batch[lane] = rows[index + lane]
                for lane in range(8):
                    leaves[batch[lane]] = node
            for index in range(row_range.count // 8 * 8, row_range.count):
                leaves[rows[index]] = node

    cdef void assign_leaves(
        self, Py_ssize_t row_block, const NodeStorage* storage, int32_t* leaves
    ) noexcept nogil:
        """Write each row's leaf in a finished tree, including validation and out-of-bag rows."""
        cdef RowRange* root = get_row_range(self, 0, row_block)
        cdef RowRange* children
        cdef Py_ssize_t n_rows = self.bounds[row_block + 1] - self.bounds[row_block]
        cdef Py_ssize_t node, n_excluded = n_rows - root.count
        self.write_leaves(row_block, storage, leaves)
        if n_excluded == 0:
            return
        root[0] = RowRange(root.start + root.count, n_excluded)
        for node in range(storage.n_nodes):
            if get_node(storage, node).n_children:
                children = get_row_range(self, get_node(storage, node).first_child, 0)
                self.partition_node(row_block, storage, node, children, 0, row_block)
        self.write_leaves(row_block, storage, leaves)
