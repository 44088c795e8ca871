"""Computes the increase in a tree's loss when each feature in turn is permuted.

Rows are processed in blocks. Within a block, a feature is permuted by rotating its column. Each row
first follows its original path. A *permuted path* starts at the first node where one feature's
permuted value selects another child, and only permuted paths are traversed again, so the cost grows
with the depth of the tree and not with the number of features.

A *cursor* is a row's position on a path. As in prediction, many cursors advance in an interleaved
loop, which hides memory latency.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from treefast._engine.data.feature_matrix cimport FeatureMatrix, load_rows
from treefast._engine.model.node cimport Term
from treefast._engine.predict.traversal cimport (
    BLOCK_ROWS,
    FLAG_BITS,
    FREQUENT_MISSING,
    GENERAL,
    IS_EXTENDED,
    ExtendedSplit,
    PackedTree,
    TraversalMode,
    get_next_node,
    get_value_index,
)
from treefast._engine.predict.tree_predictor cimport TreePredictor
from treefast._engine.support.buffer_pool cimport CACHE_LINE
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport Buffer, release, reserve
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool

import numpy as np

MAX_BLOCK_ROWS = BLOCK_ROWS

cdef enum:
    # A feature's original values are followed by its permuted values. Padding to an odd number of
    # cache lines prevents cache set conflicts between features.
    PERMUTED = BLOCK_ROWS
    FEATURE_SIZE = 2 * BLOCK_ROWS + CACHE_LINE // sizeof(double)
    STRIDE = FEATURE_SIZE * sizeof(double)
    STEPS_PER_ROUND = 3
    NO_FEATURE = -1


cdef struct PathCursor:
    int32_t node
    int32_t row      # in the block
    int32_t feature  # the permuted feature


cdef inline const ExtendedSplit* get_oblique_split(
    const PackedTree* tree, Py_ssize_t node
) noexcept nogil:
    """Return the node's split if it is oblique, or else NULL."""
    if not tree.nodes[node].condition & IS_EXTENDED:
        return NULL
    cdef const ExtendedSplit* split = <const ExtendedSplit*> (
        tree.split_data + tree.nodes[node].operand.lookup.start
    )
    return split if split.n_terms else NULL


cdef inline int32_t advance_permuted(
    const PackedTree* tree, PathCursor cursor, double* values, TraversalMode mode
) noexcept nogil:
    cdef double* row = values + cursor.row
    cdef double* column
    cdef double original
    cdef int32_t child
    if mode == GENERAL and unlikely(get_oblique_split(tree, cursor.node) != NULL):
        column = row + <Py_ssize_t> cursor.feature * FEATURE_SIZE
        original = column[0]
        column[0] = column[PERMUTED]
        child = get_next_node(tree, cursor.node, row, STRIDE, GENERAL)
        column[0] = original
        return child
    cdef int32_t feature = tree.nodes[cursor.node].condition >> FLAG_BITS
    cdef bint is_permuted = feature == cursor.feature
    return get_next_node(tree, cursor.node, row + PERMUTED * is_permuted, STRIDE, mode)


cdef inline bint is_leaf(const PackedTree* tree, Py_ssize_t node) noexcept nogil:
    return tree.nodes[node].first_child == node


cdef inline Py_ssize_t advance_original(
    const PackedTree* tree,
    PathCursor* paths,
    Py_ssize_t n_paths,
    const double* values,
    PathCursor* diverged,
    TraversalMode mode,
) noexcept nogil:
    """Advance each cursor by one node, and return the number of cursors written to `diverged`.

    A cursor is written wherever a permuted value selects another child than the original value.
    """
    cdef Py_ssize_t index, n_diverged = 0
    cdef int32_t row, node, child, other  # `other` is the child for the permuted value
    for index in range(n_paths):
        row = paths[index].row
        node = paths[index].node
        child = get_next_node(tree, node, values + row, STRIDE, mode)
        other = get_next_node(tree, node, values + PERMUTED + row, STRIDE, mode)
        diverged[n_diverged] = PathCursor(other, row, tree.nodes[node].condition >> FLAG_BITS)
        n_diverged += (other != child) & (mode != GENERAL or get_oblique_split(tree, node) == NULL)
        paths[index].node = child
    return n_diverged


def get_leaf_values(TreePredictor predictor not None):
    """Return the predictor's leaf values, of shape (n_values, n_outputs, n_classes)."""
    return predictor.arrays[0]


@cython.final
cdef class PermutationLoss:
    """The loss of one tree on some rows, with and without permutation.

    Parameters
    ----------
    predictor : TreePredictor
    predictions : array of shape (n_values, n_outputs)
        The tree's prediction for each of `get_leaf_values(predictor)`.
    X, rows : the feature matrix, and the indices of the rows to use, in block order.
    y, weights : one for each of `rows`.
    is_classification : whether the loss is the 0-1 loss, as opposed to the squared error.
    """

    cdef TreePredictor predictor
    cdef FeatureMatrix X
    cdef const double[:, ::1] predictions, y
    cdef const int32_t[::1] rows
    cdef const double[::1] weights
    cdef bint is_classification
    cdef Py_ssize_t start  # of the block, in `rows`
    cdef int32_t[BLOCK_ROWS] leaves
    cdef Buffer values, has_diverged, permuted_paths, finished

    def __cinit__(
        self, TreePredictor predictor not None, predictions, X, rows, y, weights, is_classification
    ):
        self.predictor = predictor
        self.X = FeatureMatrix(X)
        self.predictions = np.ascontiguousarray(predictions, np.float64)
        self.rows = np.ascontiguousarray(rows, np.int32)
        self.y = np.ascontiguousarray(y, np.float64)
        self.weights = weights
        self.is_classification = is_classification
        check_size("X.n_columns", self.X.n_columns, "predictor.n_features", predictor.n_features)
        check_size("y.shape[1]", self.y.shape[1], "predictions.shape[1]", self.predictions.shape[1])
        check_size("y.shape[0]", self.y.shape[0], "rows.shape[0]", self.rows.shape[0])
        check_size("weights.shape[0]", self.weights.shape[0], "rows.shape[0]", self.rows.shape[0])
        n_values = len(get_leaf_values(predictor))
        check_size("len(predictions)", len(predictions), "n_values", n_values)
        check_indices("rows", self.rows, self.X.n_rows)
        reserve(&self.values, predictor.n_features * STRIDE)
        reserve(&self.has_diverged, predictor.n_features * BLOCK_ROWS)

    def __dealloc__(self):
        release(&self.values, sizeof(Buffer))
        release(&self.has_diverged, sizeof(Buffer))
        release(&self.permuted_paths, sizeof(Buffer))
        release(&self.finished, sizeof(Buffer))

    def compute_increases(
        self,
        const Py_ssize_t[::1] bounds,
        const Py_ssize_t[::1] shifts,
        ThreadPool thread_pool,
        int worker,
    ):
        """Return each feature's weighted increase in loss, or None if a row needs fallback
        traversal.

        That is the case with surrogate or fractional routing. Block k is `rows[bounds[k]:bounds[k +
        1]]`. Its row i takes feature f from its row `i + shifts[f]`, cyclically. Every shift must
        be less than every block's size.
        """
        cdef double[::1] increases = np.zeros(self.predictor.n_features)
        cdef Py_ssize_t block, n_rows, n_permuted
        cdef bint is_supported = True
        check_size("shifts.shape[0]", shifts.shape[0], "n_features", self.predictor.n_features)
        check_indices("bounds", bounds, self.rows.shape[0] + 1)
        for block in range(bounds.shape[0] - 1):
            n_rows = bounds[block + 1] - bounds[block]
            check_range("block size", n_rows, 1, BLOCK_ROWS)
            check_indices("shifts", shifts, n_rows)
        with nogil:
            for block in range(bounds.shape[0] - 1):
                thread_pool.check_interrupt(worker)
                self.start = bounds[block]
                n_rows = bounds[block + 1] - self.start
                self.load_block(n_rows, &shifts[0])
                n_permuted = self.find_permuted_paths(n_rows)
                self.traverse_permuted_paths(n_permuted)
                is_supported = self.add_increases(n_rows, n_permuted, &increases[0])
                if not is_supported:
                    break
        return increases.base if is_supported else None

    cdef void load_block(self, Py_ssize_t n_rows, const Py_ssize_t* shifts) noexcept nogil:
        cdef Py_ssize_t feature, shift
        cdef double* column
        for feature in range(self.predictor.n_features):
            if self.predictor.is_used[feature]:
                column = <double*> self.values.data + feature * FEATURE_SIZE
                shift = shifts[feature]
                load_rows(self.X.columns + feature, &self.rows[self.start], n_rows, column)
                memcpy(column + PERMUTED, column + shift, (n_rows - shift) * sizeof(double))
                memcpy(column + PERMUTED + n_rows - shift, column, shift * sizeof(double))
                memset(self.has_diverged.data + feature * BLOCK_ROWS, 0, BLOCK_ROWS)

    cdef Py_ssize_t find_permuted_paths(self, Py_ssize_t n_paths) except -1 nogil:
        """Set `leaves` from the original paths, fill `permuted_paths`, and return its length."""
        cdef PackedTree tree = self.predictor.packed
        cdef const double* values = <double*> self.values.data
        cdef PathCursor[BLOCK_ROWS] paths
        cdef PathCursor* diverged
        cdef Py_ssize_t index, n_active, n_diverged = 0
        for index in range(n_paths):
            paths[index] = PathCursor(0, index, NO_FEATURE)
        while n_paths:
            for _ in range(STEPS_PER_ROUND):
                if tree.is_general:
                    n_diverged = self.add_oblique_divergences(paths, n_paths, n_diverged)
                diverged = self.reserve_paths(n_diverged + n_paths) + n_diverged
                if tree.is_general:
                    n_diverged += advance_original(&tree, paths, n_paths, values, diverged, GENERAL)
                else:
                    n_diverged += advance_original(
                        &tree, paths, n_paths, values, diverged, FREQUENT_MISSING
                    )
            n_active = 0
            for index in range(n_paths):
                self.leaves[paths[index].row] = paths[index].node
                paths[n_active] = paths[index]
                n_active += not is_leaf(&tree, paths[index].node)
            n_paths = n_active
        return self.keep_first_divergences(n_diverged)

    cdef inline PathCursor* reserve_paths(self, Py_ssize_t n_cursors) except NULL nogil:
        return <PathCursor*> reserve(&self.permuted_paths, n_cursors * sizeof(PathCursor))

    cdef Py_ssize_t add_oblique_divergences(
        self, const PathCursor* paths, Py_ssize_t n_paths, Py_ssize_t n_diverged
    ) except -1 nogil:
        """At an oblique split, permuting any of the combined features can change the child."""
        cdef const PackedTree* tree = &self.predictor.packed
        cdef double* values = <double*> self.values.data
        cdef const ExtendedSplit* split
        cdef Py_ssize_t index, term
        cdef int32_t child
        cdef PathCursor cursor
        for index in range(n_paths):
            split = get_oblique_split(tree, paths[index].node)
            if split == NULL:
                continue
            cursor = paths[index]
            child = get_next_node(tree, cursor.node, values + cursor.row, STRIDE, GENERAL)
            for term in range(split.n_terms):
                cursor = paths[index]
                cursor.feature = (<const Term*> (split + 1))[term].feature
                cursor.node = advance_permuted(tree, cursor, values, GENERAL)
                self.reserve_paths(n_diverged + 1)[n_diverged] = cursor
                n_diverged += cursor.node != child
        return n_diverged

    cdef Py_ssize_t keep_first_divergences(self, Py_ssize_t n_diverged) noexcept nogil:
        """Keep the first divergence of each (row, feature), which never reaches the later ones."""
        cdef PathCursor* diverged = <PathCursor*> self.permuted_paths.data
        cdef uint8_t* has_diverged = <uint8_t*> self.has_diverged.data
        cdef Py_ssize_t index, flag, n_permuted = 0
        for index in range(n_diverged):
            flag = <Py_ssize_t> diverged[index].feature * BLOCK_ROWS + diverged[index].row
            diverged[n_permuted] = diverged[index]
            n_permuted += 1 - has_diverged[flag]
            has_diverged[flag] = 1
        return n_permuted

    cdef int traverse_permuted_paths(self, Py_ssize_t n_cursors) except -1 nogil:
        """Advance the `permuted_paths` to their leaves, and copy them to `finished`."""
        cdef PackedTree tree = self.predictor.packed
        cdef double* values = <double*> self.values.data
        cdef PathCursor* cursors = <PathCursor*> self.permuted_paths.data
        cdef PathCursor* finished = <PathCursor*> reserve(
            &self.finished, (n_cursors + 1) * sizeof(PathCursor)
        )
        cdef Py_ssize_t index, n_active
        cdef PathCursor cursor
        cdef bint is_done
        while n_cursors:
            for _ in range(STEPS_PER_ROUND):
                if tree.is_general:
                    for index in range(n_cursors):
                        cursors[index].node = advance_permuted(
                            &tree, cursors[index], values, GENERAL
                        )
                else:
                    for index in range(n_cursors):
                        cursors[index].node = advance_permuted(
                            &tree, cursors[index], values, FREQUENT_MISSING
                        )
            n_active = 0
            for index in range(n_cursors):
                cursor = cursors[index]
                is_done = is_leaf(&tree, cursor.node)
                cursors[n_active] = cursor
                finished[0] = cursor
                n_active += not is_done
                finished += is_done
            n_cursors = n_active
        return 0

    cdef bint add_increases(
        self, Py_ssize_t n_rows, Py_ssize_t n_permuted, double* increases
    ) noexcept nogil:
        """Return False if a cursor ended at the fallback node instead of a leaf."""
        cdef const PathCursor* finished = <PathCursor*> self.finished.data
        cdef double[BLOCK_ROWS] original_losses
        cdef Py_ssize_t index, row
        cdef double increase
        for row in range(n_rows):
            if self.leaves[row] == self.predictor.packed.fallback_node:
                return False
            original_losses[row] = self.compute_loss(row, self.leaves[row])
        for index in range(n_permuted):
            if finished[index].node == self.predictor.packed.fallback_node:
                return False
            row = finished[index].row
            increase = self.compute_loss(row, finished[index].node) - original_losses[row]
            increases[finished[index].feature] += self.weights[self.start + row] * increase
        return True

    cdef inline double compute_loss(self, Py_ssize_t row, Py_ssize_t leaf) noexcept nogil:
        """Return the sum over the outputs."""
        cdef Py_ssize_t value_index = get_value_index(&self.predictor.packed, leaf)
        cdef const double* predicted = &self.predictions[value_index, 0]
        cdef double error, total = 0
        cdef Py_ssize_t output
        for output in range(self.y.shape[1]):
            error = predicted[output] - self.y[self.start + row, output]
            total += <double> (error != 0) if self.is_classification else error * error
        return total
