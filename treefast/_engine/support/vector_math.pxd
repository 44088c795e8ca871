"""exp and log without calls or branches, so that loops over them are vectorized.

They are accurate to a few ULPs, and give identical results on every processor. Each consists of
several short loops, because the processor overlaps too few iterations of one long loop.
"""

from libc.stdint cimport uint64_t

from treefast._engine.support.float_bits cimport (
    ROUNDING_OFFSET,
    ROUNDING_OFFSET_BITS,
    bits_to_float,
    float_to_bits,
)


cdef extern from *:
    # ln 2 in two parts, the first short enough that its multiples are exact.
    const double LN2_HEAD "0.693145751953125"
    const double LN2_TAIL "1.42860682030941723212e-6"


cdef inline double clip_value(double value, double lower, double upper) noexcept nogil:
    value = value if value > lower else lower
    return value if value < upper else upper


cdef inline void compute_exp_ratios(
    double* numerators, double* denominators, Py_ssize_t count
) noexcept nogil:
    """Replace each x in `numerators`, clipped to +-700, so that the ratio is exp(x).

    exp(x) is a power of two times a Pade approximant of the reduced argument.
    """
    cdef double rounded, exponent, reduced, square, even, odd
    cdef Py_ssize_t index
    for index in range(count):
        numerators[index] = clip_value(numerators[index], -700, 700)
    for index in range(count):
        rounded = numerators[index] * 1.4426950408889634 + ROUNDING_OFFSET
        exponent = rounded - ROUNDING_OFFSET
        denominators[index] = numerators[index] - exponent * LN2_HEAD - exponent * LN2_TAIL
        numerators[index] = bits_to_float(<uint64_t> float_to_bits(rounded) << 52)
    for index in range(count):
        reduced = denominators[index]
        square = reduced * reduced
        even = 1 + square * (5.0 / 44 + square * (1.0 / 792 + square * (1.0 / 665280)))
        odd = reduced * (0.5 + square * (1.0 / 66 + square * (1.0 / 15840)))
        numerators[index] = bits_to_float(
            float_to_bits(even + odd) + float_to_bits(numerators[index])
        )
        denominators[index] = even - odd


cdef inline void exp_inplace(double* values, double* scratch, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    compute_exp_ratios(values, scratch, count)
    for index in range(count):
        values[index] /= scratch[index]


cdef inline void log_inplace(double* values, double* scratch, Py_ssize_t count) noexcept nogil:
    """Compute log(x), for normal x > 0, as a multiple of ln 2 plus the series of 2 artanh."""
    cdef double reduced, square, fourth, evens, odds
    cdef uint64_t exponent
    cdef Py_ssize_t index
    for index in range(count):
        exponent = <uint64_t> float_to_bits(values[index] * 1.4142135623730951) >> 52
        scratch[index] = bits_to_float(exponent + ROUNDING_OFFSET_BITS) - (ROUNDING_OFFSET + 1023)
        reduced = bits_to_float(float_to_bits(values[index]) - ((exponent - 1023) << 52))
        values[index] = (reduced - 1) / (reduced + 1)
    for index in range(count):
        square = values[index] * values[index]
        fourth = square * square
        evens = 2.0 / 5 + fourth * (2.0 / 9 + fourth * (2.0 / 13 + fourth * (2.0 / 17)))
        odds = 2.0 / 7 + fourth * (2.0 / 11 + fourth * (2.0 / 15 + fourth * (2.0 / 19)))
        reduced = values[index] * (2 + fourth * evens + square * (2.0 / 3 + fourth * odds))
        values[index] = scratch[index] * LN2_HEAD + (reduced + scratch[index] * LN2_TAIL)
