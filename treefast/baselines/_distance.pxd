"""Squared Euclidean distance between two rows, with a scale factor for each column."""

cimport cython
cimport treefast._engine.support.simd  # Defines TREEFAST_AVX2.
from cython cimport floating

cdef enum:
    LANES = 8


cdef inline double square_difference(double number, double other, double factor) noexcept nogil:
    # Subtracting before scaling keeps equal differences equal, so ties stay exact.
    cdef double difference = (number - other) * factor
    return difference * difference if number == number else 0


cdef inline double sum_squared_differences(
    const floating* numbers, const double* others, const double* factors, Py_ssize_t size
) noexcept nogil:
    cdef double sums[LANES]
    cdef double total = 0
    cdef Py_ssize_t block, lane, index
    if size >= LANES:
        for lane in range(LANES):
            sums[lane] = 0
        for block in range(size // LANES):
            for lane in range(LANES):
                index = block * LANES + lane
                sums[lane] += square_difference(numbers[index], others[index], factors[index])
        for lane in range(LANES):
            total += sums[lane]
    for index in range(size - size % LANES, size):
        total += square_difference(numbers[index], others[index], factors[index])
    return total


@cython.callspec("TREEFAST_AVX2")
cdef inline double sum_squared_differences_avx2(
    const floating* numbers, const double* others, const double* factors, Py_ssize_t size
) noexcept nogil:
    return sum_squared_differences(numbers, others, factors, size)


cdef inline double compute_squared_distance(
    const floating* numbers,
    const double* others,
    const double* factors,
    Py_ssize_t size,
    bint has_avx2,
) noexcept nogil:
    """Skip NaN in `numbers`. The summation order is the same with and without AVX2."""
    if has_avx2 and size >= LANES:
        return sum_squared_differences_avx2(numbers, others, factors, size)
    return sum_squared_differences(numbers, others, factors, size)
