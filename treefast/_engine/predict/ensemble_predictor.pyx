"""The trees of an ensemble, validated once for repeated predictions."""

cimport cython
from libc.stdint cimport int32_t

from treefast._engine.data.feature_matrix cimport FeatureMatrix, load_range
from treefast._engine.predict.traversal cimport (
    BLOCK_ROWS,
    FLAG_BITS,
    FREQUENT_MISSING,
    GENERAL,
    MISSING_GOES_RIGHT,
    TraversalMode,
    get_next_node,
    get_value_index,
)
from treefast._engine.predict.tree_predictor cimport TreePredictor
from treefast._engine.support.memory cimport release, reserve_zeroed
from treefast._engine.support.size_checks cimport check_range, check_size

import numpy as np

cdef enum:
    COLUMN_SIZE = BLOCK_ROWS + 8  # The padding keeps columns out of each other's cache sets.


@cython.final
cdef class EnsemblePredictor:
    """A sequence of `TreePredictor`s with equal `n_features` and `value_size`."""

    def __cinit__(self, tuple predictors not None):
        cdef Py_ssize_t index, feature
        cdef TreePredictor predictor, first
        if not predictors:
            raise ValueError("The model has no trees: estimators_ is empty.")
        first = <TreePredictor?> predictors[0]
        self.predictors = predictors
        self.compiled = {}
        self.n_trees = len(predictors)
        self.n_features = first.n_features
        self.trees = <void**> reserve_zeroed(
            &self.memory, self.n_trees * (sizeof(void*) + sizeof(PackedTree*)) + self.n_features
        )
        self.packed_trees = <const PackedTree**> (self.trees + self.n_trees)
        self.is_used = <uint8_t*> (self.packed_trees + self.n_trees)
        self.is_binary = True
        for index in range(self.n_trees):
            predictor = <TreePredictor?> predictors[index]
            check_size("n_features", predictor.n_features, "that of tree 0", first.n_features)
            check_size("value_size", predictor.value_size, "that of tree 0", first.value_size)
            self.trees[index] = <void*> predictor
            self.packed_trees[index] = &predictor.packed
            self.n_nodes += predictor.packed.fallback_node
            self.is_binary &= predictor.is_binary
            self.is_general |= predictor.packed.is_general
            self.needs_fallback |= predictor.nodes != NULL
            for feature in range(self.n_features):
                self.is_used[feature] |= predictor.is_used[feature]

    def __dealloc__(self):
        release(&self.memory, sizeof(Buffer))

    def predict_per_tree(self, FeatureMatrix matrix not None, Py_ssize_t start, Py_ssize_t stop):
        """Return the leaf values of rows `start` to `stop`, of shape (n_trees, stop - start).

        This is for shallow trees, since every row takes `max_depth` steps.
        """
        check_range("stop", stop, 0, matrix.n_rows)
        check_range("start", start, 0, stop)
        check_size("X.shape[1]", matrix.n_columns, "n_features", self.n_features)
        check_range("value_size", (<TreePredictor> self.trees[0]).value_size, 1, 1)
        if self.needs_fallback:
            raise ValueError('predict_per_tree requires trees with missing="learn".')
        cdef Py_ssize_t tree, feature, n_rows, first = start
        cdef Py_ssize_t column_size = min(stop - start + 1, <Py_ssize_t> COLUMN_SIZE)
        cdef double[:, ::1] predictions = np.empty((self.n_trees, stop - start))
        cdef double[:, ::1] loaded = np.empty((self.n_features, column_size))
        with nogil:
            while first < stop:
                n_rows = min(stop - first, <Py_ssize_t> BLOCK_ROWS)
                for feature in range(self.n_features):
                    if self.is_used[feature]:
                        load_range(matrix.columns + feature, first, n_rows, &loaded[feature, 0])
                for tree in range(self.n_trees):
                    predict_block(
                        <TreePredictor> self.trees[tree],
                        &loaded[0, 0],
                        column_size,
                        n_rows,
                        &predictions[tree, first - start],
                    )
                first += n_rows
        return predictions.base


cdef inline void predict_stump(
    PackedTree packed,
    const double* values,
    const double* column,
    Py_ssize_t n_rows,
    double* predictions,
) noexcept nogil:
    """A single threshold needs no indexed loads, so these loops are vectorized."""
    cdef double threshold = packed.nodes.operand.threshold
    cdef double left = values[get_value_index(&packed, packed.nodes.first_child)]
    cdef double right = values[get_value_index(&packed, packed.nodes.first_child + 1)]
    cdef Py_ssize_t row
    if packed.nodes.condition & MISSING_GOES_RIGHT:
        for row in range(n_rows):
            predictions[row] = left if column[row] <= threshold else right
    else:
        for row in range(n_rows):
            predictions[row] = right if column[row] > threshold else left


cdef inline void predict_to_max_depth(
    PackedTree packed,
    const double* values,
    const double* loaded,
    Py_ssize_t stride,
    Py_ssize_t n_rows,
    double* predictions,
    TraversalMode mode,
) noexcept nogil:
    cdef int32_t[BLOCK_ROWS] nodes
    cdef Py_ssize_t row
    for row in range(n_rows):
        nodes[row] = get_next_node(&packed, 0, loaded + row, stride, mode)
    for _ in range(1, packed.depth):
        for row in range(n_rows):
            nodes[row] = get_next_node(&packed, nodes[row], loaded + row, stride, mode)
    for row in range(n_rows):
        predictions[row] = values[get_value_index(&packed, nodes[row])]


cdef void predict_block(
    TreePredictor predictor,
    const double* loaded,
    Py_ssize_t column_size,
    Py_ssize_t n_rows,
    double* predictions,
) noexcept nogil:
    cdef Py_ssize_t stride = column_size * sizeof(double)
    if predictor.packed.is_general:
        predict_to_max_depth(
            predictor.packed, predictor.values, loaded, stride, n_rows, predictions, GENERAL
        )
    elif predictor.packed.depth == 1:
        loaded += (predictor.packed.nodes.condition >> FLAG_BITS) * column_size
        predict_stump(predictor.packed, predictor.values, loaded, n_rows, predictions)
    else:
        predict_to_max_depth(
            predictor.packed,
            predictor.values,
            loaded,
            stride,
            n_rows,
            predictions,
            FREQUENT_MISSING,
        )
