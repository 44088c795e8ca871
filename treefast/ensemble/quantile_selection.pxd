"""Selects quantiles of weighted values, without sorting all of them."""

from libc.math cimport INFINITY, NAN, fmod
from libc.stdint cimport INT32_MAX, int32_t, uint8_t, uint64_t
from libc.string cimport memset

from treefast._engine.support.binary_search cimport count_below
from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.lanes cimport (
    Doubles,
    as_doubles,
    max_doubles,
    min_doubles,
    reduce_max_double,
    repeat_double,
)
from treefast._engine.support.memory cimport Buffer, reserve
from treefast._engine.support.radix_sort cimport sort_by_value


cdef extern from *:
    """
    #if defined(__x86_64__)
    TREEFAST_VECTOR(tf_chars, char, 16);
    #define tf_match_bytes(bytes, key) \\
        __builtin_ia32_pmovmskb128((tf_chars) (*(const tf_chars*) (bytes) == (char) (key)))
    #elif defined(__aarch64__)
    #define tf_match_bytes(bytes, key) ({ uint8x16_t m_ = vceqq_u8(vld1q_u8(bytes), \\
        vdupq_n_u8(key)) & (uint8x16_t) vdupq_n_u64(0x8040201008040201); \\
        vaddv_u8(vget_low_u8(m_)) | vaddv_u8(vget_high_u8(m_)) << 8; })
    #else
    #define tf_match_bytes(bytes, key) ({ int m_ = 0; \\
        for (int i_ = 0; i_ < 16; i_++) m_ |= ((bytes)[i_] == (key)) << i_; \\
        m_; })
    #endif
    """
    int match_bytes "tf_match_bytes" (const uint8_t* sixteen_bytes, uint8_t key) nogil  # bit mask


cdef enum Interpolation:
    LINEAR, LOWER, HIGHER, MIDPOINT, NEAREST

cdef enum:
    MAX_BUCKETS = 256
    PADDING = 64  # Vector loops access at most this many items beyond an array's end.


cdef struct Distribution:
    # The weighted targets of one row. They are grouped into buckets of equal width, and only the
    # buckets that contain a quantile are sorted.
    double* values
    double* weights  # not written unless `is_weighted`
    bint is_weighted
    Py_ssize_t size
    double unit  # the weight that counts as one observation
    double total_weight
    uint8_t* buckets
    double[MAX_BUCKETS] cumulative_weights  # through each bucket
    Py_ssize_t last_bucket
    # A cursor that moves up through the values: `order[position]`, in the sorted `bucket`.
    int32_t* order
    uint64_t* sort_scratch
    Py_ssize_t bucket, bucket_size, position
    double weight_through_position


cdef inline int reserve_arrays(
    Distribution* distribution, Buffer* memory, size_t size
) except -1 nogil:
    if size > INT32_MAX:
        with gil:
            raise ValueError(f"A row's leaves hold {size} samples. Set max_samples_leaf.")
    distribution.size = size
    size += PADDING
    distribution.values = <double*> reserve(memory, size * (4 * 8 + 4 + 1))
    distribution.weights = distribution.values + size
    distribution.sort_scratch = <uint64_t*> (distribution.weights + size)
    distribution.order = <int32_t*> (distribution.sort_scratch + 2 * size)
    distribution.buckets = <uint8_t*> (distribution.order + size)
    return 0


cdef inline double get_weight(const Distribution* distribution, Py_ssize_t position) noexcept nogil:
    return distribution.weights[distribution.order[position]] if distribution.is_weighted else 1


cdef inline (double, double) find_range(double* values, Py_ssize_t size) noexcept nogil:
    cdef Doubles first, second, lows = repeat_double(values[0]), highs = lows
    cdef Py_ssize_t index
    as_doubles(values + size)[0] = as_doubles(values + size)[1] = lows
    for index in range(0, size, 8):
        first, second = as_doubles(values + index)[0], as_doubles(values + index)[1]
        lows = min_doubles(lows, min_doubles(first, second))
        highs = max_doubles(highs, max_doubles(first, second))
    return -reduce_max_double(-lows), reduce_max_double(highs)


cdef inline void fill_buckets(Distribution* distribution) noexcept nogil:
    cdef double* values = distribution.values
    cdef double* cumulative = distribution.cumulative_weights
    cdef uint8_t* buckets = distribution.buckets
    cdef int32_t[MAX_BUCKETS] counts
    cdef int32_t[8] batch
    cdef int32_t total = 0
    cdef Py_ssize_t index, lane, size = distribution.size, last = min(size // 2, MAX_BUCKETS - 1)
    cdef double low, high, offset, max_offset = last
    low, high = find_range(values, size)
    cdef double scale = last / (high - low)
    for index in range((size + 7) // 8 * 8):
        offset = (values[index] - low) * scale
        offset = offset if offset > 0 else 0  # also if it is NaN
        buckets[index] = <int32_t> (offset if offset < max_offset else max_offset)
    if distribution.is_weighted:
        memset(cumulative, 0, (last + 1) * sizeof(double))
        for index in range(size):
            cumulative[buckets[index]] += distribution.weights[index]
        while last and cumulative[last] == 0:
            last -= 1
        for index in range(last):
            cumulative[index + 1] += cumulative[index]
    else:
        memset(counts, 0, (last + 1) * sizeof(int32_t))
        for index in range(0, size - 7, 8):
            for lane in range(8):
                batch[lane] = buckets[index + lane]
            for lane in range(8):
                counts[batch[lane]] += 1
        for index in range(size - size % 8, size):
            counts[buckets[index]] += 1
        while counts[last] == 0:
            last -= 1
        for index in range(last + 1):
            total += counts[index]
            cumulative[index] = total
    distribution.total_weight, distribution.last_bucket = cumulative[last], last
    distribution.bucket = -1


cdef inline void sort_bucket(Distribution* distribution) noexcept nogil:
    cdef const uint8_t* buckets = distribution.buckets
    cdef int32_t* order = distribution.order
    cdef uint8_t bucket = distribution.bucket
    cdef Py_ssize_t first, part, size = 0, n_values = distribution.size
    cdef uint64_t matches
    order[0] = 0  # Only invalid weights can select an empty bucket.
    for first in range(0, n_values, 64):
        matches = 0
        for part in range(4):
            matches |= <uint64_t> match_bytes(buckets + first + 16 * part, bucket) << 16 * part
        matches &= <uint64_t> -1 >> max(first + 64 - n_values, 0)
        while matches:
            order[size] = first + trailing_zeros(matches)
            size += 1
            matches &= matches - 1
    if size > 1:
        sort_by_value(distribution.values, distribution.order, size, distribution.sort_scratch)
    distribution.bucket_size = size


cdef inline double seek_value(Distribution* distribution, double weight) noexcept nogil:
    """Advance to the first value whose cumulative weight exceeds `weight`, or else to the last."""
    cdef Py_ssize_t bucket = distribution.bucket, position = distribution.position
    cdef double cumulative = distribution.weight_through_position
    cdef const double* ends = distribution.cumulative_weights
    if bucket < 0 or ends[bucket] <= weight:
        bucket = count_below(ends, distribution.last_bucket, weight)
        while bucket < distribution.last_bucket and ends[bucket] <= weight:
            bucket += 1
    if bucket != distribution.bucket:
        distribution.bucket, position = bucket, 0
        sort_bucket(distribution)
        cumulative = (ends[bucket - 1] if bucket else 0) + get_weight(distribution, 0)
    while cumulative <= weight and position + 1 < distribution.bucket_size:
        position += 1
        cumulative += get_weight(distribution, position)
    distribution.position = position
    distribution.weight_through_position = (
        cumulative if position + 1 < distribution.bucket_size else ends[bucket]
    )
    return distribution.values[distribution.order[position]]


cdef inline double interpolate(
    Interpolation interpolation, double lower, double upper, double fraction, double upper_index
) noexcept nogil:
    if interpolation == LINEAR:
        return min(lower + fraction * (upper - lower), upper)
    if interpolation == MIDPOINT:
        return lower + 0.5 * (upper - lower)
    if interpolation == NEAREST:  # As in NumPy, a tie goes to the even index.
        return upper if fraction > 0.5 or fraction == 0.5 and fmod(upper_index, 2) == 0 else lower
    return lower if interpolation == LOWER else upper


cdef inline void select_quantiles(
    Distribution* distribution,
    const double* quantiles,
    Py_ssize_t n_quantiles,
    Interpolation interpolation,
    double* results,
) noexcept nogil:
    """`quantiles` must ascend. A weight of k units counts as k repeats in `numpy.quantile`."""
    cdef double unit = distribution.unit, lower = NAN, lower_end = -INFINITY, weight, fraction
    cdef Py_ssize_t index
    fill_buckets(distribution)
    for index in range(n_quantiles):
        weight = quantiles[index] * (distribution.total_weight - unit)
        if not weight < lower_end:
            lower = seek_value(distribution, weight)
            lower_end = distribution.weight_through_position
        fraction = (weight - (lower_end - unit)) / unit
        results[index] = lower if not fraction > 0 else interpolate(
            interpolation, lower, seek_value(distribution, lower_end), fraction, lower_end / unit
        )
