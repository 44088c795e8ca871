"""Reduces a numeric feature's histogram to one random split position."""

from libc.stdint cimport int64_t, uint64_t

from treefast._engine.hist.position_scan cimport CumulativeHistogram, SplitContext
from treefast._engine.support.splitmix64 cimport random_below


cdef struct DrawnPosition:
    # The position's sums are repeated to the padded length of a histogram.
    Py_ssize_t position
    int64_t[4] gradients
    int64_t[4] packed
    int64_t[4] counts


cdef inline Py_ssize_t count_positions_below(
    const SplitContext* context, const CumulativeHistogram* cumulative, int64_t n_rows
) noexcept nogil:
    """Return the number of positions with fewer than `n_rows`, which the last must reach."""
    cdef const int64_t* counts = cumulative.counts
    cdef Py_ssize_t half, count = cumulative.count
    cdef int64_t limit = n_rows << context.count_shift
    while count > 1:
        half = count // 2
        counts += half * (counts[half - 1] < limit)
        count -= half
    return counts - cumulative.counts


cdef inline void draw_position(
    const SplitContext* context,
    Py_ssize_t feature,
    CumulativeHistogram* cumulative,
    DrawnPosition* drawn,
) noexcept nogil:
    """Point `cumulative` to a uniform draw from the positions with enough rows on both sides."""
    cdef uint64_t seed = context.seed + (<uint64_t> (feature + 1) << 32)
    cdef int64_t n_present = cumulative.counts[cumulative.count - 1] >> context.count_shift
    cdef Py_ssize_t lane, first = count_positions_below(
        context, cumulative, min(context.min_rows, n_present)
    )
    cdef Py_ssize_t end = count_positions_below(
        context, cumulative, min(context.total.n_rows - context.min_rows + 1, n_present)
    )
    end += n_present < context.total.n_rows  # The last position separates the missing rows.
    drawn.position = first + random_below(&seed, max(end - first, 0))
    for lane in range(4):
        drawn.gradients[lane] = cumulative.gradients[drawn.position]
        drawn.packed[lane] = cumulative.packed[drawn.position]
        drawn.counts[lane] = cumulative.counts[drawn.position]
    cumulative.gradients, cumulative.packed = drawn.gradients, drawn.packed
    cumulative.counts, cumulative.count = drawn.counts, 1
