"""Gradients and hessians quantized to integers, whose sums do not depend on the order.

Threads can therefore divide the rows in any way, and a child's sums can be subtracted exactly from
its parent's. In the boosting engine, "gradient" means the negative gradient of the loss.
"""

from libc.math cimport frexp, ldexp
from libc.stdint cimport int64_t


cdef enum:
    SUM_BITS = 50
    # Above this many rows, a count and a hessian do not fit in one word. Histograms then have
    # separate counts, and are built from windows of at most MAX_WINDOW_ROWS rows.
    MAX_PACKED_ROWS = 1 << 28
    WINDOW_COUNT_SHIFT = 45
    MAX_WINDOW_ROWS = (1 << 63 - WINDOW_COUNT_SHIFT) - 1


cdef struct QuantizedGradientPair:
    int64_t gradient
    int64_t packed  # (row count << count_shift) + hessian


cdef struct GradientSums:
    int64_t gradient
    int64_t hessian
    int64_t n_rows


cdef struct GradientTotals:
    GradientSums sums
    # For category shrinkage only: sums of gradient^2, gradient x hessian and hessian^2.
    int64_t squares
    int64_t gradient_products
    int64_t hessian_products


cdef struct RowGradients:
    # Each row's gradient and hessian, times its weight. Hessians that are all 1 are omitted.
    double* values
    bint has_hessians


cdef struct GradientMagnitudes:
    # Floating-point statistics of a set of rows, which determine its QuantizationScales.
    double gradient_sum  # of absolute values
    double hessian_sum
    double weight_sum
    double max_gradient  # of absolute values
    double max_hessian


cdef struct QuantizationScales:
    # Powers of two that convert floats to integers. Product scales apply to scaled factors.
    double gradient
    double hessian
    double weight
    double square
    double gradient_product
    double hessian_product
    int count_shift


cdef inline double* locate_row(RowGradients gradients, Py_ssize_t row) noexcept nogil:
    return gradients.values + (row << gradients.has_hessians)


cdef inline double get_row_gradient(RowGradients gradients, Py_ssize_t row) noexcept nogil:
    return locate_row(gradients, row)[0]


cdef inline double get_row_hessian(RowGradients gradients, Py_ssize_t row) noexcept nogil:
    return gradients.values[2 * row + 1] if gradients.has_hessians else 1


cdef inline void accumulate_magnitudes(
    GradientMagnitudes* magnitudes, GradientMagnitudes other
) noexcept nogil:
    magnitudes.gradient_sum += other.gradient_sum
    magnitudes.hessian_sum += other.hessian_sum
    magnitudes.weight_sum += other.weight_sum
    magnitudes.max_gradient = max(magnitudes.max_gradient, other.max_gradient)
    magnitudes.max_hessian = max(magnitudes.max_hessian, other.max_hessian)


cdef inline double compute_scale(double total, int n_bits) noexcept nogil:
    """Return about the largest power of two that keeps the scaled `total` below 2^n_bits.

    The last bits of `total` depend on how the rows are divided among processes. Totals are often
    powers of two, so an arbitrary factor moves the steps of the result away from those.
    """
    cdef int exponent
    frexp(total * 1.0137035999, &exponent)
    return ldexp(1, min(n_bits - exponent, 1000))


cdef inline QuantizationScales compute_scales(
    GradientMagnitudes magnitudes, Py_ssize_t n_rows
) noexcept nogil:
    """`n_rows` is the most rows that one `QuantizedGradientPair` must hold."""
    cdef QuantizationScales scales
    cdef int count_bits
    frexp(n_rows, &count_bits)
    scales.count_shift = min(63 - count_bits, SUM_BITS + 1)
    scales.gradient = compute_scale(magnitudes.gradient_sum, SUM_BITS)
    scales.hessian = compute_scale(magnitudes.hessian_sum, scales.count_shift - 1)
    cdef double gradient_sum = magnitudes.gradient_sum * scales.gradient
    cdef double hessian_sum = magnitudes.hessian_sum * scales.hessian
    cdef double max_gradient = magnitudes.max_gradient * scales.gradient
    cdef double max_hessian = magnitudes.max_hessian * scales.hessian
    scales.square = compute_scale(gradient_sum * max_gradient, SUM_BITS)
    scales.gradient_product = compute_scale(gradient_sum * max_hessian, SUM_BITS)
    scales.hessian_product = compute_scale(hessian_sum * max_hessian, SUM_BITS)
    scales.weight = compute_scale(magnitudes.weight_sum, 62)
    return scales


cdef inline GradientSums unpack_pair(QuantizedGradientPair pair, int count_shift) noexcept nogil:
    cdef int64_t n_rows = pair.packed >> count_shift
    return GradientSums(pair.gradient, pair.packed - (n_rows << count_shift), n_rows)


cdef inline QuantizedGradientPair pack_sums(GradientSums sums, int count_shift) noexcept nogil:
    return QuantizedGradientPair(sums.gradient, (sums.n_rows << count_shift) + sums.hessian)


cdef inline GradientSums add_sums(GradientSums first, GradientSums second, int sign) noexcept nogil:
    return GradientSums(
        first.gradient + sign * second.gradient,
        first.hessian + sign * second.hessian,
        first.n_rows + sign * second.n_rows,
    )


cdef inline QuantizedGradientPair add_pairs(
    QuantizedGradientPair first, QuantizedGradientPair second
) noexcept nogil:
    return QuantizedGradientPair(first.gradient + second.gradient, first.packed + second.packed)


cdef inline QuantizedGradientPair subtract_pairs(
    QuantizedGradientPair first, QuantizedGradientPair second
) noexcept nogil:
    return QuantizedGradientPair(first.gradient - second.gradient, first.packed - second.packed)


cdef inline GradientTotals make_zero_totals() noexcept nogil:
    return GradientTotals(GradientSums(0, 0, 0), 0, 0, 0)


cdef inline void add_totals(GradientTotals* totals, GradientTotals other, int sign) noexcept nogil:
    totals.sums = add_sums(totals.sums, other.sums, sign)
    totals.squares += sign * other.squares
    totals.gradient_products += sign * other.gradient_products
    totals.hessian_products += sign * other.hessian_products
