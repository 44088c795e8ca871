"""The nonzeros of the sparse features of X, sorted once by value and also listed by row."""

cimport cython
from libc.stdint cimport uint64_t

from treefast._engine.data.feature_matrix cimport SPARSE, MatrixColumn, get_nonzero_values
from treefast._engine.support.radix_sort cimport argsort_missing_last

import numpy as np

cdef enum:
    NONZEROS_PER_TASK = 1 << 16


@cython.final
cdef class SparseIndex:
    def __cinit__(self, FeatureMatrix matrix not None, thread_pool):
        cdef Py_ssize_t feature
        self.matrix = matrix
        self.is_sparse = np.empty(matrix.n_columns, np.uint8)
        self.starts = np.empty(matrix.n_columns + 1, np.intp)
        self.starts[0] = IMPLICIT_ZERO + 1
        for feature in range(matrix.n_columns):
            self.is_sparse[feature] = matrix.columns[feature].type == SPARSE
            self.starts[feature + 1] = self.starts[feature] + matrix.columns[feature].n_nonzeros
        self.count = self.starts[matrix.n_columns]
        self.rows = np.zeros(self.count, np.int32)
        self.values = np.zeros(self.count)
        self.row_starts = np.zeros(matrix.n_rows + 2, np.intp)
        self.by_row = np.empty((self.count, 2), np.int32)
        thread_pool.for_each(self.sort_features, self.count // NONZEROS_PER_TASK + 1)
        self.has_missing = np.isnan(self.values).any()
        with nogil:
            self.list_by_row()

    def sort_features(self, Py_ssize_t task, int worker):
        """Sort the features whose first nonzero is in the task's range."""
        cdef Py_ssize_t feature, first, end
        starts = self.starts.base
        first, end = starts[: self.matrix.n_columns].searchsorted(
            [task * NONZEROS_PER_TASK, (task + 1) * NONZEROS_PER_TASK]
        )
        cdef Py_ssize_t max_count = np.diff(starts[first : end + 1]).max(initial=1)
        cdef char[::1] scratch = np.empty(
            max_count * (2 * sizeof(uint64_t) + sizeof(int32_t)), np.int8
        )
        with nogil:
            for feature in range(first, end):
                self.sort_feature(feature, &scratch[0])

    cdef void sort_feature(self, Py_ssize_t feature, char* scratch) noexcept nogil:
        cdef const MatrixColumn* column = self.matrix.columns + feature
        cdef Py_ssize_t index, start = self.starts[feature], count = column.n_nonzeros
        cdef int32_t* order = <int32_t*> (<uint64_t*> scratch + 2 * count)
        argsort_missing_last(get_nonzero_values(column), order, count, <uint64_t*> scratch)
        for index in range(count):
            self.rows[start + index] = column.rows[order[index]]
            self.values[start + index] = get_nonzero_values(column)[order[index]]

    cdef void list_by_row(self) noexcept nogil:
        # Each row's cursor is stored at the next index, where it ends as the next row's start.
        cdef Py_ssize_t* cursors = &self.row_starts[1]
        cdef Py_ssize_t nonzero, feature, row
        for nonzero in range(self.starts[0], self.count):
            cursors[self.rows[nonzero] + 1] += 1
        for row in range(self.matrix.n_rows):
            cursors[row + 1] += cursors[row]
        for feature in range(self.matrix.n_columns):
            for nonzero in range(self.starts[feature], self.starts[feature + 1]):
                row = self.rows[nonzero]
                self.by_row[cursors[row], 0] = nonzero
                self.by_row[cursors[row], 1] = feature
                cursors[row] += 1
