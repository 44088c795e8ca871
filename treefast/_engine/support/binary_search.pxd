"""Branchless binary searches.

`rank_values` searches for many values at once. Its thresholds are integer keys in an Eytzinger
array, in which the children of index k are 2k and 2k + 1, so that a step is one comparison and one
addition with carry.
"""

from libc.stdint cimport UINT64_MAX, int32_t, uint64_t

from treefast._engine.support.intrinsics cimport leading_zeros, trailing_zeros
from treefast._engine.support.radix_sort cimport to_float64_key


cdef extern from *:
    """
    #ifdef __x86_64__
    static inline size_t treefast_eytzinger_child(size_t node, uint64_t pivot, uint64_t key) {
        __asm__("cmp %2, %1; adc %0, %0" : "+r"(node) : "r"(pivot), "rm"(key) : "cc");
        return node;
    }
    #else
    #define treefast_eytzinger_child(node, pivot, key) (2 * (node) + ((pivot) < (key)))
    #endif
    """
    size_t get_child "treefast_eytzinger_child" (size_t node, uint64_t pivot, uint64_t key) nogil


cdef enum:
    SEARCH_LANES = 8
    MAX_BATCH_SIZE = 256  # the maximum `count` of `rank_values`


ctypedef fused SortedValue:
    int32_t
    double


cdef inline Py_ssize_t count_below(
    const SortedValue* ascending, Py_ssize_t count, SortedValue limit
) noexcept nogil:
    """Return the number of values below `limit`, like `bisect_left`."""
    cdef Py_ssize_t half, first = 0
    while count > 1:
        half = count // 2
        first += half * (ascending[first + half - 1] < limit)
        count -= half
    return first + (count > 0 and ascending[first] < limit)


cdef inline int get_search_depth(Py_ssize_t n_thresholds) noexcept nogil:
    """The Eytzinger array has 2 ** depth elements."""
    return 32 - leading_zeros(n_thresholds) if n_thresholds else 0


cdef inline void fill_eytzinger_array(
    const double* ascending, Py_ssize_t count, uint64_t* eytzinger
) noexcept nogil:
    cdef Py_ssize_t rank, size = <Py_ssize_t> 1 << get_search_depth(count)
    for rank in range(1, size):
        eytzinger[(size + rank) >> (trailing_zeros(rank) + 1)] = (
            to_float64_key(ascending[rank - 1]) if rank <= count else UINT64_MAX
        )


cdef inline void rank_values(
    const uint64_t* eytzinger,
    int depth,
    const double* values,
    Py_ssize_t count,
    int32_t nan_rank,
    int32_t* ranks,
) noexcept nogil:
    """Count the thresholds below each value. `ranks` must be padded to SEARCH_LANES."""
    cdef uint64_t[MAX_BATCH_SIZE + SEARCH_LANES] keys
    cdef size_t[SEARCH_LANES] nodes
    cdef Py_ssize_t index, lane
    for index in range(count):
        keys[index] = to_float64_key(values[index])
    for lane in range(SEARCH_LANES):
        keys[count + lane] = 0
    for index in range(0, count, 8):
        for lane in range(SEARCH_LANES):
            nodes[lane] = 1
        for _ in range(depth):
            for lane in range(SEARCH_LANES):
                nodes[lane] = get_child(nodes[lane], eytzinger[nodes[lane]], keys[index + lane])
        for lane in range(SEARCH_LANES):
            ranks[index + lane] = nodes[lane]
    for index in range(count):
        ranks[index] = ranks[index] - (1 << depth) if values[index] == values[index] else nan_rank
