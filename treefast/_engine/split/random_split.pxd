from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t

from treefast._criterion cimport Criterion
from treefast._engine.data.feature_matrix cimport MatrixColumn
from treefast._engine.split.split_search cimport SplitSearch
from treefast._engine.split.value_histogram cimport NonEmptyBins
from treefast._engine.support.lanes cimport (
    Floats,
    Ints,
    add_wrapping,
    compare_greater,
    convert_to_floats,
    multiply_wrapping,
    repeat_float,
    repeat_int,
    shift_right_unsigned,
    view_as_floats,
    view_as_ints,
)
from treefast._engine.support.splitmix64 cimport random_bits


cdef enum:
    MIN_KEY_SPAN = 64
    MAX_FINITE_KEY = 0x7F7FFFFF  # that of the largest finite float32
    MAX_DRAWN_SIDES = 30


cdef int try_random_threshold(
    SplitSearch* search, const MatrixColumn* column, uint64_t seed, Criterion* present_criterion
) except -1 nogil
cdef void try_random_bin_threshold(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values, uint64_t seed
) noexcept nogil


# A draw depends only on the node's seed and the feature, so every layout makes the same one.

cdef inline uint64_t derive_feature_seed(uint64_t node_seed, Py_ssize_t feature) noexcept nogil:
    cdef uint64_t state = node_seed ^ (<uint64_t> (feature + 1) << 32)
    return random_bits(&state)


cdef inline Ints draw_threshold_bits(uint64_t node_seed, Ints features) noexcept nogil:
    """Hash each feature. The low bit is the side of the missing values; see `get_fractions`."""
    cdef Ints bits = multiply_wrapping(features, 0x9E3779B9U) ^ repeat_int(<int32_t> node_seed)
    bits = multiply_wrapping(bits ^ shift_right_unsigned(bits, 16), 0x85EBCA6BU)
    bits ^= repeat_int(<int32_t> (node_seed >> 32))
    bits = multiply_wrapping(bits ^ shift_right_unsigned(bits, 13), 0xC2B2AE35U)
    return bits ^ shift_right_unsigned(bits, 16)


cdef inline Floats get_fractions(Ints bits) noexcept nogil:
    """The top 24 bits, as a uniform value in [0, 1)."""
    return convert_to_floats(shift_right_unsigned(bits, 8)) * repeat_float(1.0 / (1 << 24))


cdef inline Ints span_many_floats(Ints low_keys, Ints high_keys) noexcept nogil:
    """Whether the float32 values in each range are enough for a uniform draw."""
    return (
        compare_greater(add_wrapping(high_keys, repeat_int(1 - MIN_KEY_SPAN)), low_keys)
        & compare_greater(low_keys, repeat_int(-MAX_FINITE_KEY))
        & compare_greater(repeat_int(MAX_FINITE_KEY), high_keys)
    )


cdef inline Ints convert_sign(Ints values) noexcept nogil:
    """Convert keys to the bits of their float32 values, or those bits to keys."""
    cdef Ints is_negative = values >> 31
    return add_wrapping(values ^ (is_negative & <int32_t> INT32_MAX), is_negative & 1)


cdef inline Ints draw_keys(Ints low_keys, Ints high_keys, Ints bits) noexcept nogil:
    """The key of a uniform float32 in each range, below its maximum."""
    cdef Floats fractions = get_fractions(bits)
    cdef Floats drawn = (repeat_float(1) - fractions) * view_as_floats(convert_sign(low_keys))
    drawn += fractions * view_as_floats(convert_sign(high_keys))
    cdef Ints keys = convert_sign(view_as_ints(drawn))
    cdef Ints is_inside = compare_greater(high_keys, keys) & compare_greater(keys, low_keys)
    return keys & is_inside | low_keys & ~is_inside


cdef inline uint32_t draw_sides(Py_ssize_t count, uint64_t seed) noexcept nogil:
    """A bit for each of 2 to MAX_DRAWN_SIDES categories, not all of them equal."""
    return 1 + ((seed >> 32) * ((<uint64_t> 1 << count) - 2) >> 32)
