"""Draws a booster's validation rows, and the in-bag rows of each round."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from treefast._engine.objective.raw_predictions cimport OUT_OF_BAG, VALIDATION
from treefast._engine.support.size_checks cimport check_size
from treefast._engine.support.splitmix64 cimport random_below, random_bits

import numpy as np


cdef extern from *:
    ctypedef long long int128_t "__int128"


cdef inline int64_t multiply_and_divide(
    int64_t first, int64_t second, int64_t addend, int64_t divisor
) noexcept nogil:
    return (<int128_t> first * second + addend) // divisor


cdef inline uint64_t skip_draws(uint64_t seed, uint64_t count) noexcept nogil:
    """Return the state after `count` draws. Each draw adds the same increment to it."""
    cdef uint64_t increment = 0
    random_bits(&increment)
    return seed + count * increment


def draw_in_bag_rows(
    uint8_t[::1] subset_ids not None, Py_ssize_t n_rows, Py_ssize_t n_draws, uint64_t seed
):
    """Of the `n_rows` rows that are not for validation, leave exactly `n_draws` in bag."""
    cdef Py_ssize_t row
    cdef uint64_t state
    cdef bint is_eligible, is_drawn  # They replace branches, which would be unpredictable.
    for row in range(subset_ids.shape[0]):
        is_eligible, state = subset_ids[row] != VALIDATION, seed
        is_drawn = is_eligible & (random_below(&state, n_rows) < n_draws)
        subset_ids[row] = VALIDATION + is_eligible - OUT_OF_BAG * is_drawn
        seed += (state - seed) * is_eligible
        n_draws -= is_drawn
        n_rows -= is_eligible


def draw_rows_independently(
    uint8_t[::1] subset_ids not None, const int64_t[:, ::1] ranges, double fraction, uint64_t seed
):
    """Leave each row that is not for validation in bag with probability `fraction`.

    A row's draw depends only on its global index. `ranges` has each run's first index and length.
    """
    check_size("sum of the lengths", np.sum(ranges[:, 1]), "len(subset_ids)", len(subset_ids))
    cdef Py_ssize_t run, row = 0
    cdef uint64_t state, limit = <uint64_t> (fraction * 2.0**53)
    cdef bint is_eligible, is_drawn
    with nogil:
        for run in range(ranges.shape[0]):
            state = skip_draws(seed, ranges[run, 0])
            for _ in range(ranges[run, 1]):
                is_eligible = subset_ids[row] != VALIDATION
                is_drawn = is_eligible & (random_bits(&state) >> 11 < limit)
                subset_ids[row] = VALIDATION + is_eligible - OUT_OF_BAG * is_drawn
                row += 1


def draw_stratified_rows(
    const int64_t[::1] ranks not None, int64_t n_ranks, int64_t n_draws, uint64_t seed
):
    """Draw one rank from each of `n_draws` equal ranges. Return which of `ranks` were drawn."""
    cdef uint8_t[::1] is_drawn = np.empty(len(ranks), np.uint8)
    cdef Py_ssize_t row
    cdef int64_t stratum, first = 0, end = 0, drawn = 0
    cdef uint64_t state
    with nogil:
        for row in range(ranks.shape[0]):
            if not first <= ranks[row] < end:
                stratum = multiply_and_divide(ranks[row] + 1, n_draws, -1, n_ranks)
                first = multiply_and_divide(stratum, n_ranks, 0, n_draws)
                end = multiply_and_divide(stratum + 1, n_ranks, 0, n_draws)
                state = skip_draws(seed, stratum)
                drawn = first + (<int128_t> (random_bits(&state) >> 32) * (end - first) >> 32)
            is_drawn[row] = ranks[row] == drawn
    return is_drawn.base.view(bool)
