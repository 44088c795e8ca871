"""Stable sorts of indexes by integer key or by floating-point value."""

from libc.stdint cimport INT32_MAX
from libc.string cimport memset

from treefast._engine.support.intrinsics cimport leading_zeros
from treefast._engine.support.simd cimport Int32x4, count_above, load_quad, store_quad, zero_quad

cdef enum:
    MAX_INSERTION_ITEMS = 24
    MAX_COUNTED_ITEMS = 64
    MAX_DIGIT_BITS = 11


cdef inline void insertion_sort(uint64_t* items, Py_ssize_t n_items) noexcept nogil:
    cdef Py_ssize_t index, hole
    cdef uint64_t item
    for index in range(1, n_items):
        item = items[index]
        hole = index
        while hole > 0 and items[hole - 1] > item:
            items[hole] = items[hole - 1]
            hole -= 1
        items[hole] = item


cdef inline uint32_t take_next_index(uint32_t* starts, uint64_t digit) noexcept nogil:
    starts[digit] += 1
    return starts[digit] - 1


cdef inline void distribute(
    const uint64_t* items, uint64_t* output, Py_ssize_t n_items, int shift, int n_bits
) noexcept nogil:
    """One pass of a radix sort, on the `n_bits` bits from `shift` up, eight items at a time."""
    cdef uint32_t[1 << MAX_DIGIT_BITS] starts
    cdef uint64_t mask = (1 << n_bits) - 1
    cdef uint64_t[8] batch
    cdef uint32_t[8] targets
    cdef uint64_t digit
    cdef uint32_t count, start = 0
    cdef Py_ssize_t index, lane, n_batched = n_items - n_items % 8
    memset(starts, 0, (mask + 1) * sizeof(uint32_t))
    for index in range(0, n_batched, 8):
        for lane in range(8):
            batch[lane] = items[index + lane] >> shift & mask
        for lane in range(8):
            starts[batch[lane]] += 1
    for index in range(n_batched, n_items):
        starts[items[index] >> shift & mask] += 1
    for digit in range(mask + 1):
        count = starts[digit]
        starts[digit] = start
        start += count
    for index in range(0, n_batched, 8):
        for lane in range(8):
            batch[lane] = items[index + lane]
        for lane in range(8):
            targets[lane] = take_next_index(starts, batch[lane] >> shift & mask)
        for lane in range(8):
            output[targets[lane]] = batch[lane]
    for index in range(n_batched, n_items):
        output[take_next_index(starts, items[index] >> shift & mask)] = items[index]


cdef inline void count_smaller_keys(
    const int32_t* eight_keys, const int32_t* keys, Py_ssize_t n_keys, int32_t* counts
) noexcept nogil:
    cdef Int32x4 low = load_quad(eight_keys), high = load_quad(eight_keys + 4)
    cdef Int32x4 low_counts = zero_quad(), high_counts = zero_quad()
    cdef Py_ssize_t index
    for index in range(n_keys):
        low_counts = count_above(low_counts, low, keys[index])
        high_counts = count_above(high_counts, high, keys[index])
    store_quad(counts, low_counts)
    store_quad(counts + 4, high_counts)


cdef void sort_by_counting(
    const uint64_t* items, uint64_t* output, Py_ssize_t n_items
) noexcept nogil:
    """Sort by counting the keys below each one, which is quadratic but branchless."""
    cdef int32_t[MAX_COUNTED_ITEMS + 8] keys, targets, n_written
    cdef Py_ssize_t index
    memset(keys + n_items, 0, 8 * sizeof(int32_t))
    for index in range(n_items):
        keys[index] = <int32_t> (get_item_key(items[index]) ^ 0x80000000U)
        n_written[index] = 0
    for index in range(0, n_items, 8):
        count_smaller_keys(keys + index, keys, n_items, targets + index)
    for index in range(n_items):
        output[targets[index] + n_written[targets[index]]] = items[index]
        n_written[targets[index]] += 1


cdef uint64_t* sort_items(uint64_t* items, uint64_t* scratch, Py_ssize_t n_items) noexcept nogil:
    """Sort items whose indexes ascend. Returns whichever of the two arrays holds the result."""
    cdef uint64_t varying = 0
    cdef Py_ssize_t index
    cdef int n_bits, shift, n_passes, top
    if n_items <= MAX_INSERTION_ITEMS:
        insertion_sort(items, n_items)
        return items
    for index in range(n_items):
        varying |= items[index] ^ items[0]
    if get_item_key(varying) == 0:
        return items
    top = 64 - leading_zeros(get_item_key(varying))
    shift = 32
    while not varying >> shift & 1:
        shift += 1
    n_bits = min(<int> MAX_DIGIT_BITS, 32 - leading_zeros(n_items))
    n_passes = (top - shift + n_bits - 1) // n_bits
    if n_items <= MAX_COUNTED_ITEMS and n_passes > 2:
        sort_by_counting(items, scratch, n_items)
        return scratch
    n_bits = (top - shift + n_passes - 1) // n_passes
    while shift < top:
        distribute(items, scratch, n_items, shift, n_bits)
        items, scratch = scratch, items
        shift += n_bits
    return items


cdef void sort_by_value(
    const double* values, int32_t* indexes, Py_ssize_t n_values, uint64_t* scratch
) noexcept nogil:
    """Sort ascending `indexes` by `values[index]`, none NaN. `scratch` holds 2 * n_values."""
    cdef Py_ssize_t position, hole, start = 0
    cdef uint64_t key, min_key = <uint64_t> -1, max_key = 0
    cdef uint64_t* items
    cdef int32_t index
    cdef int shift = 0
    if n_values <= MAX_INSERTION_ITEMS:
        for position in range(1, n_values):
            index = indexes[position]
            hole = position
            while hole > 0 and values[indexes[hole - 1]] > values[index]:
                indexes[hole] = indexes[hole - 1]
                hole -= 1
            indexes[hole] = index
        return

    # Sort by the leading 32 bits of the key range, then sort each run of ties recursively.
    for position in range(n_values):
        key = to_float64_key(values[indexes[position]])
        min_key = min(min_key, key)
        max_key = max(max_key, key)
    if min_key == max_key:
        return
    if get_item_key(max_key - min_key):
        shift = 32 - leading_zeros(get_item_key(max_key - min_key))
    for position in range(n_values):
        key = to_float64_key(values[indexes[position]]) - min_key
        scratch[position] = make_item(key >> shift, indexes[position])
    items = sort_items(scratch, scratch + n_values, n_values)
    for position in range(n_values):
        indexes[position] = <int32_t> items[position]
    if shift == 0:
        return
    key = (to_float64_key(values[indexes[0]]) - min_key) >> shift
    for position in range(1, n_values + 1):
        if position < n_values:
            max_key = (to_float64_key(values[indexes[position]]) - min_key) >> shift
            if max_key == key:
                continue
        if position - start > 1:
            sort_by_value(values, indexes + start, position - start, scratch)
        start = position
        key = max_key


cdef Py_ssize_t argsort_missing_last(
    const double* values, int32_t* order, Py_ssize_t n_values, uint64_t* scratch
) noexcept nogil:
    """Fill `order` stably, with missing values last. Return the number of non-missing values."""
    cdef Py_ssize_t index, count = 0
    for index in range(n_values):
        order[count] = index
        count += values[index] == values[index]
    cdef Py_ssize_t n_present = count
    for index in range(n_values if n_present < n_values else 0):
        if values[index] != values[index]:
            order[count] = index
            count += 1
    sort_by_value(values, order, n_present, scratch)
    return n_present


cdef void sort_by_rank(
    const int32_t* ranks, int32_t* indexes, Py_ssize_t n_ranks, int32_t max_rank, uint64_t* scratch
) noexcept nogil:
    """Sort ascending `indexes` by `ranks[index]`. `scratch` holds 2 * n_ranks."""
    cdef int32_t[MAX_COUNTED_ITEMS + 8] keys, targets, unsorted
    cdef Py_ssize_t position
    if n_ranks > MAX_COUNTED_ITEMS or max_rank >= INT32_MAX // MAX_COUNTED_ITEMS:
        for position in range(n_ranks):
            scratch[position] = make_item(ranks[indexes[position]], indexes[position])
        scratch = sort_items(scratch, scratch + n_ranks, n_ranks)
        for position in range(n_ranks):
            indexes[position] = <int32_t> scratch[position]
        return

    # Including the position makes keys unique, so the count of smaller keys is the sorted index.
    for position in range(n_ranks):
        unsorted[position] = indexes[position]
        keys[position] = ranks[indexes[position]] * MAX_COUNTED_ITEMS + position
    memset(keys + n_ranks, 0, 8 * sizeof(int32_t))
    for position in range(0, n_ranks, 8):
        count_smaller_keys(keys + position, keys, n_ranks, targets + position)
    for position in range(n_ranks):
        indexes[targets[position]] = unsorted[position]
