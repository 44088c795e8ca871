"""Conversions between a float64 and its bits."""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy


cdef extern from *:
    # Adding this to x, with |x| < 2^51, leaves round(x) in the low bits of the sum.
    const double ROUNDING_OFFSET "6755399441055744.0"
    const int64_t ROUNDING_OFFSET_BITS "0x4338000000000000LL"


cdef inline int64_t float_to_bits(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline double bits_to_float(uint64_t bits) noexcept nogil:
    cdef double value
    memcpy(&value, &bits, sizeof(value))
    return value
