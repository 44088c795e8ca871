"""Traverses trees with a set of rows and a set of grid points at once, for partial dependence.

Every pair of a row and a point is one prediction. A split on a grid feature partitions the points,
and any other split the rows, so the pairs that reach a node are always the product of two lists.
A leaf adds its value to each run of consecutive points, at the run's two *boundaries* in a
difference array.

Rows are partitioned in place: a queued visit that shares them needs the same set in any order.
Points are partitioned into a copy, because their order makes the runs.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from treefast._engine.data.feature_matrix cimport FeatureMatrix, load_range
from treefast._engine.model.node cimport FRACTIONAL, UNKNOWN, Node, Surrogate, route_value
from treefast._engine.support.memory cimport Buffer, release, reserve, reserve_zeroed
from treefast._engine.support.size_checks cimport check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._tree cimport Tree

import numpy as np


cdef struct Span:
    Py_ssize_t start  # in `Traversal.indexes`
    Py_ssize_t count


cdef struct Visit:
    Span rows
    Span points
    Span boundaries
    Py_ssize_t n_indexes  # the length of `Traversal.indexes` that this and earlier visits need
    double fraction
    int32_t node
    int32_t surrogate  # the one to try, or -1 for the node's own split


cdef struct TraversalMemory:
    Buffer visits, indexes, scratch, ends, columns, column_starts, is_grid_feature


cdef inline Py_ssize_t partition_by_threshold(
    const int32_t* items,
    Py_ssize_t count,
    const double* values,
    double threshold,
    bint missing_goes_right,
    int32_t* left,
    int32_t* right,
) noexcept nogil:
    """Stably partition `items`, which may be `left`. Return the number that go right."""
    cdef Py_ssize_t index, n_right = 0
    cdef int32_t item
    cdef double value
    for index in range(count):
        item = items[index]
        value = values[item]
        left[index - n_right] = right[n_right] = item
        n_right += not value <= threshold if missing_goes_right else value > threshold
    return n_right


cdef inline double sum_weights(
    const double* weights, const int32_t* rows, Py_ssize_t n_rows
) noexcept nogil:
    cdef double even = 0, odd = weights[rows[n_rows - 1]] if n_rows & 1 else 0
    cdef Py_ssize_t index
    for index in range(n_rows // 2):
        even += weights[rows[2 * index]]
        odd += weights[rows[2 * index + 1]]
    return even + odd


@cython.final
cdef class Traversal:
    """Sums trees over the rows of `X` from `start` to `stop`, at each point of a grid.

    Parameters
    ----------
    grid : dict of feature index to float64 array
        Each grid feature's encoded value at every point.
    weights : float64 array or None
        If given, one for each row of the range, and the result has one row: the weighted sum.
    """

    cdef FeatureMatrix X
    cdef Py_ssize_t start, n_rows, n_points, n_scores
    cdef const double[::1] weights
    cdef double[:, :, ::1] differences
    cdef TraversalMemory memory
    cdef Py_ssize_t n_visits, n_indexes, n_loaded_values
    cdef int32_t* indexes
    cdef Py_ssize_t* column_starts  # by feature, in `memory.columns`; -1 until it is loaded
    cdef uint8_t* is_grid_feature

    def __cinit__(
        self, X, Py_ssize_t start, Py_ssize_t stop, dict grid, Py_ssize_t n_scores, weights
    ):
        cdef const double[::1] values
        cdef double* column
        cdef Py_ssize_t feature, point
        self.X = FeatureMatrix(X)
        check_range("stop", stop, 1, self.X.n_rows)
        check_range("start", start, 0, stop - 1)
        self.start, self.n_rows = start, stop - start
        self.n_scores, self.weights = n_scores, weights
        if weights is not None:
            check_size("len(weights)", len(weights), "stop - start", self.n_rows)
        self.n_points = max(map(len, grid.values()))
        check_range("n_points", self.n_points, 1, 2**31 - 2)
        self.differences = np.zeros(
            (self.n_points + 1, self.n_rows if weights is None else 1, n_scores)
        )
        reserve(&self.memory.scratch, 2 * max(self.n_rows, self.n_points) * sizeof(int32_t))
        cdef size_t size = self.X.n_columns * sizeof(Py_ssize_t)
        self.column_starts = <Py_ssize_t*> reserve(&self.memory.column_starts, size)
        memset(self.column_starts, -1, size)
        self.is_grid_feature = <uint8_t*> reserve_zeroed(
            &self.memory.is_grid_feature, self.X.n_columns
        )
        for feature, values in grid.items():
            check_range("feature", feature, 0, self.X.n_columns - 1)
            check_size("len(values)", len(values), "n_points", self.n_points)
            self.is_grid_feature[feature] = True
            column = self.add_column(feature, self.n_points)
            for point in range(self.n_points):
                column[point] = values[point]

    def __dealloc__(self):
        release(&self.memory, sizeof(self.memory))

    def sum_terms(self, terms, ThreadPool thread_pool not None, int worker):
        """Return the sum of `TreeTerm`s, of shape (n_points, n_rows or 1, n_scores). Call once."""
        cdef Tree tree
        cdef const double[:, ::1] values
        cdef Py_ssize_t first_score, point, index
        cdef Py_ssize_t size = self.differences.shape[1] * self.n_scores
        cdef double* sums = &self.differences[0, 0, 0]
        for tree, values, first_score in terms:
            check_size("tree.n_features", tree.n_features, "X.n_columns", self.X.n_columns)
            check_size("len(values)", len(values), "tree.node_count", tree.node_count)
            check_range("len(tree.terms)", len(tree.terms), 0, 0)
            check_range("first_score", first_score, 0, self.n_scores - values.shape[1])
            with nogil:
                thread_pool.check_interrupt(worker)
                self.traverse(tree, &values[0, 0], values.shape[1], sums + first_score)
        with nogil:
            for point in range(1, self.n_points):
                for index in range(point * size, (point + 1) * size):
                    sums[index] += sums[index - size]
        return self.differences.base[: self.n_points]

    cdef double* add_column(self, Py_ssize_t feature, Py_ssize_t count) except NULL nogil:
        self.column_starts[feature] = self.n_loaded_values
        self.n_loaded_values += count
        reserve(&self.memory.columns, self.n_loaded_values * sizeof(double))
        return <double*> self.memory.columns.data + self.column_starts[feature]

    cdef inline const double* load_column(self, Py_ssize_t feature) except NULL nogil:
        cdef double* column
        if self.column_starts[feature] < 0:
            column = self.add_column(feature, self.n_rows)
            load_range(self.X.columns + feature, self.start, self.n_rows, column)
        return <double*> self.memory.columns.data + self.column_starts[feature]

    cdef inline Py_ssize_t add_indexes(self, Py_ssize_t count) except -1 nogil:
        """Append `count` uninitialized indexes, and return where they start. `indexes` may move."""
        self.n_indexes += count
        self.indexes = <int32_t*> reserve(&self.memory.indexes, self.n_indexes * sizeof(int32_t))
        return self.n_indexes - count

    cdef inline int push(
        self, const Visit* parent, int32_t node, Span items, bint are_points
    ) except -1 nogil:
        """Queue `node` with the parent's rows and points, of which `items` replace one list."""
        cdef Py_ssize_t index
        cdef int32_t point
        cdef int32_t* boundaries
        if items.count == 0:
            return 0
        cdef Visit* visit = <Visit*> reserve(
            &self.memory.visits, (self.n_visits + 1) * sizeof(Visit)
        ) + self.n_visits
        self.n_visits += 1
        visit[0] = parent[0]
        visit.node = node
        if are_points:
            visit.points = items
            visit.boundaries = Span(self.add_indexes(2 * items.count), 0)
            boundaries = self.indexes + visit.boundaries.start
            for index in range(items.start, items.start + items.count):
                point = self.indexes[index]
                if visit.boundaries.count == 0 or boundaries[visit.boundaries.count - 1] != point:
                    boundaries[visit.boundaries.count] = point
                    visit.boundaries.count += 2
                boundaries[visit.boundaries.count - 1] = point + 1
        else:
            visit.rows = items
        visit.n_indexes = self.n_indexes
        return 0

    cdef int traverse(
        self, Tree tree, const double* values, Py_ssize_t width, double* differences
    ) except -1 nogil:
        cdef Py_ssize_t index
        cdef const Node* node
        cdef Visit visit = Visit(Span(0, self.n_rows), Span(0, 0), Span(0, 0), 0, 1, 0, -1)
        self.n_indexes = 0
        self.add_indexes(self.n_rows + self.n_points)
        for index in range(self.n_rows):
            self.indexes[index] = index
        for index in range(self.n_points):
            self.indexes[self.n_rows + index] = index
        self.push(&visit, 0, Span(self.n_rows, self.n_points), True)
        while self.n_visits:
            self.n_visits -= 1
            visit = (<Visit*> self.memory.visits.data)[self.n_visits]
            self.n_indexes = visit.n_indexes
            node = tree.node_data + visit.node
            if node.n_children == 0:
                self.add_leaf(&visit, values + visit.node * width, width, differences)
            elif node.n_branches or node.n_surrogates or tree.mode == FRACTIONAL:
                self.split_general(tree, &visit)
            else:
                self.split_numeric(node, &visit)
        return 0

    cdef inline int split_numeric(self, const Node* node, const Visit* visit) except -1 nogil:
        cdef const double* values = self.load_column(node.feature)
        cdef bint are_points = self.is_grid_feature[node.feature]
        cdef Span items = visit.points if are_points else visit.rows
        cdef Py_ssize_t start = self.add_indexes(items.count) if are_points else items.start
        cdef int32_t* right = <int32_t*> self.memory.scratch.data
        cdef Py_ssize_t n_right = partition_by_threshold(
            self.indexes + items.start,
            items.count,
            values,
            node.threshold,
            node.missing_child,
            self.indexes + start,
            right,
        )
        cdef Py_ssize_t n_left = items.count - n_right
        memcpy(self.indexes + start + n_left, right, n_right * sizeof(int32_t))
        self.push(visit, node.first_child + 1, Span(start + n_left, n_right), are_points)
        return self.push(visit, node.first_child, Span(start, n_left), are_points)

    cdef int split_general(self, Tree tree, Visit* visit) except -1 nogil:
        """Group the items by child with a counting sort, whose first group is UNKNOWN."""
        cdef const Node* node = tree.node_data + visit.node
        cdef const Surrogate* surrogate = NULL
        cdef Py_ssize_t index, feature = node.feature
        cdef int32_t child, next_surrogate = visit.surrogate + 1
        if visit.surrogate >= 0:
            surrogate = tree.split_arrays.surrogates + node.first_surrogate + visit.surrogate
            feature = surrogate.feature
        cdef bint is_last = next_surrogate == node.n_surrogates
        cdef bint has_fallback = is_last and tree.mode != FRACTIONAL
        cdef const double* values = self.load_column(feature)
        cdef bint are_points = self.is_grid_feature[feature]
        cdef Span items = visit.points if are_points else visit.rows
        cdef Py_ssize_t start = self.add_indexes(items.count) if are_points else items.start
        cdef int32_t* source = <int32_t*> self.memory.scratch.data
        cdef int32_t* children = source + items.count
        cdef size_t size = (node.n_children + 2) * sizeof(Py_ssize_t)
        # ends[child] is the start of the child's group until the items are moved.
        cdef Py_ssize_t* ends = 1 + <Py_ssize_t*> memset(reserve(&self.memory.ends, size), 0, size)
        memcpy(source, self.indexes + items.start, items.count * sizeof(int32_t))
        for index in range(items.count):
            if surrogate == NULL:
                child = route_value(node, tree.split_arrays.branches, values[source[index]])
            else:
                child = route_value(surrogate, tree.split_arrays.branches, values[source[index]])
            children[index] = node.missing_child if child == UNKNOWN and has_fallback else child
            ends[children[index] + 1] += 1
        ends[UNKNOWN] = start
        for child in range(node.n_children):
            ends[child] += ends[child - 1]
        for index in range(items.count):
            self.indexes[ends[children[index]]] = source[index]
            ends[children[index]] += 1

        cdef Span unknown = Span(start, ends[UNKNOWN] - start)
        cdef double fraction = visit.fraction
        if not is_last:
            visit.surrogate = next_surrogate
            self.push(visit, visit.node, unknown, are_points)
        visit.surrogate = -1
        for child in range(node.n_children):
            index = node.first_child + child
            visit.fraction = fraction
            items = Span(ends[child - 1], ends[child] - ends[child - 1])
            self.push(visit, index, items, are_points)
            if is_last and tree.node_data[index].weight > 0:
                visit.fraction *= tree.node_data[index].weight / node.weight
                self.push(visit, index, unknown, are_points)
        return 0

    cdef inline void add_leaf(
        self, const Visit* visit, const double* value, Py_ssize_t width, double* differences
    ) noexcept nogil:
        cdef const int32_t* rows = self.indexes + visit.rows.start
        cdef int32_t first_row = 0
        cdef Py_ssize_t index, boundary, score, n_rows = visit.rows.count
        cdef Py_ssize_t n_scores = self.n_scores, size = self.differences.shape[1] * n_scores
        cdef double step, weight = visit.fraction
        cdef double* target
        if self.weights is not None:
            weight *= sum_weights(&self.weights[0], rows, n_rows)
            rows, n_rows = &first_row, 1
        for boundary in range(visit.boundaries.count):
            target = differences + size * self.indexes[visit.boundaries.start + boundary]
            for score in range(width):
                step = weight * value[score]
                for index in range(n_rows if step != 0 else 0):
                    target[rows[index] * n_scores + score] += step
            weight = -weight
