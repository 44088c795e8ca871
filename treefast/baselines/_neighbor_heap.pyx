"""Max-heaps that select each query's k nearest points from candidates, by exact distance.

A point is a training row, given as numeric values and category codes. The squared distance is the
scaled Euclidean one plus 2 for each differing code, as between one-hot vectors.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport check_indices, check_range, check_size
from treefast.baselines._distance cimport compute_squared_distance

import numpy as np

cdef bint HAS_AVX2 = has_avx2()

cdef enum:
    BLOCK_SIZE = 32  # Bounds per vectorized comparison.


cdef struct Neighbor:
    double square  # The squared distance.
    Py_ssize_t point


cdef inline bint is_nearer(Neighbor first, Neighbor second) noexcept nogil:
    return first.square < second.square or (
        first.square == second.square and first.point < second.point
    )


cdef inline void replace_farthest(Neighbor* heap, Py_ssize_t size, Neighbor new) noexcept nogil:
    cdef Py_ssize_t parent = 0, child = 1
    while child < size:
        if child + 1 < size and is_nearer(heap[child], heap[child + 1]):
            child += 1
        if not is_nearer(new, heap[child]):
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = new


NEIGHBOR = np.dtype([("square", np.float64), ("point", np.intp)], align=True)


cdef class NeighborHeaps:
    """One heap per query, with the farthest neighbor at the root. The lower index wins a tie."""

    cdef const double[:, ::1] numbers, query_numbers
    cdef const int32_t[:, ::1] codes, query_codes
    cdef const double[::1] factors
    cdef Neighbor[:, ::1] heaps
    cdef object neighbors

    def __init__(self, points, queries, factors, Py_ssize_t n_neighbors):
        self.numbers, self.codes = points
        self.query_numbers, self.query_codes = queries
        self.factors = factors
        cdef Py_ssize_t width = self.numbers.shape[1], query_count = self.query_numbers.shape[0]
        check_size("query_numbers.shape[1]", self.query_numbers.shape[1], "numbers.shape[1]", width)
        check_size("len(factors)", len(factors), "numbers.shape[1]", width)
        check_size("len(codes)", self.codes.shape[0], "len(numbers)", self.numbers.shape[0])
        check_size("len(query_codes)", self.query_codes.shape[0], "query count", query_count)
        width = self.codes.shape[1]
        check_size("query_codes.shape[1]", self.query_codes.shape[1], "codes.shape[1]", width)
        check_range("n_neighbors", n_neighbors, 1, self.numbers.shape[0])
        self.neighbors = np.empty((self.query_numbers.shape[0], n_neighbors), NEIGHBOR)
        self.neighbors[...] = INFINITY, self.numbers.shape[0]
        self.heaps = self.neighbors

    cdef inline void push(self, Py_ssize_t query, Py_ssize_t point) noexcept nogil:
        cdef Py_ssize_t column, n_mismatches = 0
        cdef double square = 0
        if self.numbers.shape[1]:
            square = compute_squared_distance(
                &self.numbers[point, 0],
                &self.query_numbers[query, 0],
                &self.factors[0],
                self.numbers.shape[1],
                HAS_AVX2,
            )
        for column in range(self.codes.shape[1]):
            n_mismatches += self.codes[point, column] != self.query_codes[query, column]
        cdef Neighbor new = Neighbor(square + 2 * n_mismatches, point)
        if is_nearer(new, self.heaps[query, 0]):
            replace_farthest(&self.heaps[query, 0], self.heaps.shape[1], new)

    def push_candidates(self, const Py_ssize_t[:, ::1] points):
        """Push `points[query]` onto each query's heap."""
        cdef const Py_ssize_t[::1] flat_points = np.ravel(points)
        cdef Py_ssize_t query, index
        check_size("points.shape[0]", points.shape[0], "query count", self.heaps.shape[0])
        check_indices("points", flat_points, self.numbers.shape[0])
        with nogil:
            for query in range(points.shape[0]):
                for index in range(points.shape[1]):
                    self.push(query, points[query, index])

    def push_within_bounds(
        self, Py_ssize_t start, const float[:, ::1] bounds, const double[::1] offsets, double scale
    ):
        """Push each point `start + index` unless its lower bound excludes it.

        `bounds[query, index] + offsets[query]` is at most `scale` times the squared distance.
        """
        cdef  Py_ssize_t query, block, index, stop, n_points = bounds.shape[1]
        cdef const float* row
        cdef float limit
        cdef int n_candidates
        check_size("bounds.shape[0]", bounds.shape[0], "query count", self.heaps.shape[0])
        check_size("offsets.shape[0]", offsets.shape[0], "bounds.shape[0]", bounds.shape[0])
        check_range("start", start, 0, self.numbers.shape[0] - n_points)
        with nogil:
            for query in range(bounds.shape[0]):
                row = &bounds[query, 0]
                limit = self.heaps[query, 0].square * scale - offsets[query]
                for block in range((n_points + BLOCK_SIZE - 1) // BLOCK_SIZE):
                    stop = min(block * BLOCK_SIZE + BLOCK_SIZE, n_points)
                    n_candidates = 0
                    for index in range(block * BLOCK_SIZE, stop):
                        n_candidates += row[index] <= limit
                    if n_candidates == 0:
                        continue
                    for index in range(block * BLOCK_SIZE, stop):
                        if row[index] <= limit:
                            self.push(query, start + index)
                            limit = self.heaps[query, 0].square * scale - offsets[query]

    def sort(self):
        """Heapsort in parent and return the neighbors, nearest first. No push may follow."""
        cdef Py_ssize_t query, last
        cdef Neighbor farthest
        with nogil:
            for query in range(self.heaps.shape[0]):
                for last in range(self.heaps.shape[1] - 1, 0, -1):
                    farthest = self.heaps[query, 0]
                    replace_farthest(&self.heaps[query, 0], last, self.heaps[query, last])
                    self.heaps[query, last] = farthest
        return self.neighbors
