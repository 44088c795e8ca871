"""Draws bootstrap samples. Saved models store only the seed, so the draws must never change."""

cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport uint64_t

from treefast._engine.support.gil cimport release_gil, restore_gil
from treefast._engine.support.splitmix64 cimport random_below

cnp.import_array()


def draw_counts(uint64_t seed, cnp.npy_intp n_rows, Py_ssize_t n_draws, bint with_replacement):
    """Return the number of times that each row is drawn, as float64."""
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n_rows, cnp.NPY_FLOAT64, 0)
    cdef double* counts = <double*> result.data
    cdef Py_ssize_t row
    cdef bint is_drawn
    cdef PyThreadState* state = release_gil(max(n_rows, n_draws))
    if with_replacement:
        for row in range(n_rows):
            counts[row] = 0
        for _ in range(n_draws):
            counts[random_below(&seed, n_rows)] += 1
    else:
        for row in range(n_rows):
            counts[row] = is_drawn = random_below(&seed, n_rows - row) < n_draws
            n_draws -= is_drawn
    restore_gil(state)
    return result
