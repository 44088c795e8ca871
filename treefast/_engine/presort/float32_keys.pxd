cimport cython
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from treefast._engine.data.feature_matrix cimport FeatureMatrix


cdef enum:
    NOT_KEYED = -1
    MISSING_KEY = 0x7FFFFFFF  # for numeric features; a categorical one uses bit `n_categories`


@cython.final
cdef class Float32Keys:
    cdef FeatureMatrix matrix
    cdef const int32_t[::1] n_categories
    cdef list features                # by column of `keys`
    cdef int32_t[::1] layout_indexes  # by feature: its column in `keys`
    cdef uint8_t[::1] is_rounded      # by feature: different values may share a key
    cdef int32_t[:, :] keys


cdef inline int32_t encode_key(float value) noexcept nogil:
    """An integer that has the same order as the float."""
    cdef int32_t bits
    memcpy(&bits, &value, sizeof(bits))
    return -(bits & 0x7FFFFFFF) if bits < 0 else bits


cdef inline int32_t encode_key_rounded_up(double value) noexcept nogil:
    """The key of the smallest float32 that is not below the value."""
    cdef float rounded = <float> value
    return MISSING_KEY if value != value else encode_key(rounded) + (rounded < value)


cdef inline float decode_key(int32_t key) noexcept nogil:
    cdef int32_t bits = -key | ~0x7FFFFFFF if key < 0 else key
    cdef float value
    memcpy(&value, &bits, sizeof(bits))
    return value
