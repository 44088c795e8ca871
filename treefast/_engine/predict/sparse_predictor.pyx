"""Predicts CSR rows with binary trees, 64 rows at a time as a bitset.

Trees grown on sparse data are long chains, which most rows follow because their value is zero. So a
set of rows advances as a whole, and only the rows with a nonzero in the feature of a node are
evaluated individually.
"""

cimport cython

from treefast._engine.data.feature_matrix cimport get_feature_value
from treefast._engine.predict.traversal cimport (
    FLAG_BITS,
    FREQUENT_MISSING,
    GENERAL,
    TraversalMode,
    get_next_node,
)
from treefast._engine.support.binary_search cimport count_below
from treefast._engine.support.intrinsics cimport trailing_zeros

import numpy as np


@cython.final
cdef class SparsePredictor:
    def __cinit__(self, X, bytes is_used not None):
        self.starts, self.features, values = X.row_arrays
        self.values = FeatureMatrix([values])
        self.used_features = np.frombuffer(is_used, bool).nonzero()[0]
        dense = sorted(X.dense)
        self.dense = np.array(dense, np.int32)
        if dense:
            self.dense_columns = FeatureMatrix([X.dense[feature] for feature in dense])

    cdef void set_bits(self, const RowSet* rows) noexcept nogil:
        """Fill `rows.stored`, which must be zero for `used_features`, as after `clear_bits`."""
        cdef const int32_t* features = &self.features[0] if self.features.shape[0] else NULL
        cdef uint64_t* stored = rows.stored
        cdef Py_ssize_t index, nonzero
        for index in range(rows.count):
            for nonzero in range(self.starts[rows.rows[index]], self.starts[rows.rows[index] + 1]):
                stored[features[nonzero]] |= <uint64_t> 1 << index
        for index in range(self.dense.shape[0]):
            rows.stored[self.dense[index]] = <uint64_t> -1

    cdef void clear_bits(self, const RowSet* rows) noexcept nogil:
        cdef Py_ssize_t index, nonzero, n_used = self.used_features.shape[0]
        if n_used * self.starts.shape[0] < 2 * rows.count * self.features.shape[0]:
            for index in range(n_used):  # They are fewer than twice the nonzeros of an average set.
                rows.stored[self.used_features[index]] = 0
            return
        for index in range(rows.count):
            for nonzero in range(self.starts[rows.rows[index]], self.starts[rows.rows[index] + 1]):
                rows.stored[self.features[nonzero]] = 0

    cdef void traverse(
        self, const PackedTree* packed, const RowSet* rows, int32_t* leaves
    ) noexcept nogil:
        if packed.is_general:
            traverse_row_set(self, packed, rows, leaves, GENERAL)
        else:
            traverse_row_set(self, packed, rows, leaves, FREQUENT_MISSING)


cdef inline double read_nonzero(
    SparsePredictor predictor, Py_ssize_t row, int32_t feature
) noexcept nogil:
    """Return a value whose bit is set in `RowSet.stored`."""
    cdef Py_ssize_t index, start = predictor.starts[row]
    if predictor.dense.shape[0]:
        index = count_below(&predictor.dense[0], predictor.dense.shape[0], feature)
        if index < predictor.dense.shape[0] and predictor.dense[index] == feature:
            return get_feature_value(predictor.dense_columns.columns + index, row)
    index = count_below(&predictor.features[start], predictor.starts[row + 1] - start, feature)
    return get_feature_value(predictor.values.columns, start + index)


cdef inline void traverse_row_set(
    SparsePredictor predictor,
    const PackedTree* packed,
    const RowSet* rows,
    int32_t* leaves,
    TraversalMode mode,
) noexcept nogil:
    cdef int32_t[SET_ROWS] nodes  # Pending sets are disjoint, so SET_ROWS bounds their count.
    cdef uint64_t[SET_ROWS] sets
    cdef uint64_t active, stored, leaving
    cdef Py_ssize_t index, n_pending = 1
    cdef int32_t node, feature, child, zero_child
    cdef double value, zero = 0
    nodes[0], sets[0] = 0, <uint64_t> -1 >> (SET_ROWS - rows.count)
    while n_pending:
        n_pending -= 1
        node, active = nodes[n_pending], sets[n_pending]
        while active and packed.nodes[node].first_child != node:
            feature = packed.nodes[node].condition >> FLAG_BITS
            zero_child = get_next_node(packed, node, &zero, 0, mode)
            stored, leaving = rows.stored[feature] & active, 0
            while stored:
                index = trailing_zeros(stored)
                stored &= stored - 1
                value = read_nonzero(predictor, rows.rows[index], feature)
                child = get_next_node(packed, node, &value, 0, mode)
                leaving |= <uint64_t> (child != zero_child) << index
            if leaving:
                nodes[n_pending] = 2 * <Py_ssize_t> packed.nodes[node].first_child + 1 - zero_child
                sets[n_pending] = leaving
                n_pending += 1
                active ^= leaving
            node = zero_child
        while active:
            leaves[trailing_zeros(active)] = node
            active &= active - 1
