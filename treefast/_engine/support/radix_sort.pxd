from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, rint
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


# An item is a 32-bit key above a 32-bit index, so that items compare as (key, index) pairs.

cdef inline uint64_t make_item(uint32_t key, Py_ssize_t index) noexcept nogil:
    return <uint64_t> key << 32 | <uint64_t> index


cdef inline uint32_t get_item_key(uint64_t item) noexcept nogil:
    return item >> 32


cdef inline uint32_t to_float32_key(double value) noexcept nogil:
    """Return an integer that orders values as their nearest float32 does, with NaN last."""
    cdef float rounded = <float> value + <float> 0  # Adding zero turns -0.0 into 0.0.
    cdef uint32_t bits
    memcpy(&bits, &rounded, sizeof(bits))
    bits ^= <uint32_t> (<int32_t> bits >> 31) | 0x80000000U
    return bits | -<uint32_t> (rounded != rounded)


cdef inline uint64_t to_float64_key(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (<uint64_t> (<int64_t> bits >> 63) | 0x8000000000000000ULL)


cdef inline double interpolate_threshold(double low, double high, double fraction) noexcept nogil:
    """Return a threshold in [low, high) at `fraction` of the range, or `low` if there is none."""
    cdef double between = low * (1 - fraction) + high * fraction
    # Remove the rounding error of a decimal midpoint, so that it prints as 0.15 for 0.1 and 0.2.
    cdef double decimal = rint(between * 1e9) / 1e9
    if fabs(decimal - between) <= DBL_EPSILON * fabs(between) and low <= decimal < high:
        between = decimal
    return (between if low <= between < high else low) + 0.0


cdef uint64_t* sort_items(uint64_t* items, uint64_t* scratch, Py_ssize_t n_items) noexcept nogil
cdef void sort_by_value(
    const double* values, int32_t* indexes, Py_ssize_t n_values, uint64_t* scratch
) noexcept nogil
cdef Py_ssize_t argsort_missing_last(
    const double* values, int32_t* order, Py_ssize_t n_values, uint64_t* scratch
) noexcept nogil
cdef void sort_by_rank(
    const int32_t* ranks, int32_t* indexes, Py_ssize_t n_ranks, int32_t max_rank, uint64_t* scratch
) noexcept nogil
