"""Scores every split position of a cumulative histogram, in one loop without branches."""

from libc.math cimport fabs
from libc.stdint cimport INT64_MIN, int8_t, int64_t, uint64_t

from treefast._engine.growth.category_shrinkage cimport SignalEstimate
from treefast._engine.hist.binned_matrix cimport pad_bin_count
from treefast._engine.objective.quantized_gradients cimport GradientSums, add_sums
from treefast._engine.support.float_bits cimport (
    ROUNDING_OFFSET,
    ROUNDING_OFFSET_BITS,
    bits_to_float,
    float_to_bits,
)
from treefast._engine.support.vector_math cimport clip_value


cdef enum:
    SKIP_POSITIONS = 32  # Invalid positions at either end are skipped in blocks of this size.


cdef struct SplitContext:
    # A node's totals and constraints, in quantized units.
    GradientSums total
    # A bin has `packed & hessian_mask` as its hessian, and `counts >> count_shift` rows. `counts`
    # is `count_offset` words after `packed`: the same word, unless the counts are separate.
    int64_t hessian_mask
    int count_shift
    Py_ssize_t count_offset
    int64_t min_rows
    int64_t min_hessian
    double l1
    double l2
    double lower  # monotonic bounds on the children's values
    double upper
    double value  # of the node
    double mean  # the gradient over the children's total hessian, including their L2 penalties
    const int8_t* monotonic_cst  # by feature, or NULL
    SignalEstimate estimate  # inherited from the parent
    double min_gain  # `min_split_gain`, or what quantization error alone can produce
    double category_penalty
    double total_squares  # of the residual gradients, for category shrinkage
    bint has_random_thresholds
    uint64_t seed  # for random thresholds
    bint scores_balance  # If no split has a gain: score by the smaller child's hessian.


cdef struct CumulativeHistogram:
    # Split position k sends the first k + 1 bins to the left, plus the rows summed in `offset`.
    # The arrays are padded to `pad_bin_count(count)` with their last element.
    const int64_t* gradients
    const int64_t* packed
    const int64_t* counts
    Py_ssize_t count
    GradientSums offset
    int direction


cdef struct ScanResult:
    # A range that contains the valid positions, and their best gain, or -1 if there are none.
    Py_ssize_t first
    Py_ssize_t end
    double best_gain
    double max_score  # the maximum of the `gains` that `compute_gains` writes


cdef inline GradientSums get_bin_sums(
    const SplitContext* context, const CumulativeHistogram* histogram, Py_ssize_t bin
) noexcept nogil:
    return GradientSums(
        histogram.gradients[bin],
        histogram.packed[bin] & context.hessian_mask,
        histogram.counts[bin] >> context.count_shift,
    )


cdef inline GradientSums get_left_sums(
    const SplitContext* context, const CumulativeHistogram* cumulative, Py_ssize_t position
) noexcept nogil:
    return add_sums(cumulative.offset, get_bin_sums(context, cumulative, position), 1)


cdef inline double convert_to_float(int64_t value) noexcept nogil:
    """Convert |value| < 2^51. Unlike a cast, this is vectorized for AVX2."""
    return bits_to_float(value + ROUNDING_OFFSET_BITS) - ROUNDING_OFFSET


cdef inline double compute_value(
    const SplitContext* context, double gradient, double hessian
) noexcept nogil:
    """Return a node's Newton step. `hessian` includes the L2 penalty."""
    gradient -= clip_value(gradient, -context.l1, context.l1)
    return clip_value(gradient / hessian, context.lower, context.upper)


cdef inline double compute_score(
    const SplitContext* context, double gradient, double hessian, double value
) noexcept nogil:
    """Return twice the decrease in the penalized loss if a node predicts `value`."""
    return value * (2 * gradient - hessian * value) - 2 * context.l1 * fabs(value)


cdef inline bint is_too_small(const SplitContext* context, GradientSums child) noexcept nogil:
    return (child.n_rows - context.min_rows) | (child.hessian - context.min_hessian) < 0


cdef inline ScanResult skip_invalid_positions(
    const SplitContext* context, const CumulativeHistogram* cumulative
) noexcept nogil:
    cdef Py_ssize_t first = 0, end = pad_bin_count(cumulative.count)
    while first + SKIP_POSITIONS < end and is_too_small(
        context, get_left_sums(context, cumulative, first + SKIP_POSITIONS - 1)
    ):
        first += SKIP_POSITIONS
    while first + SKIP_POSITIONS < end and is_too_small(
        context,
        add_sums(context.total, get_left_sums(context, cumulative, end - SKIP_POSITIONS), -1),
    ):
        end -= SKIP_POSITIONS
    return ScanResult(first, end, -1, 0)


cdef enum Scoring:
    UNBOUNDED, BOUNDED, BALANCE  # BOUNDED applies monotonic bounds and the L1 penalty.


cdef inline void compute_gains(
    SplitContext context,
    CumulativeHistogram cumulative,
    ScanResult* result,
    double* gains,
    Scoring scoring,
) noexcept nogil:
    """Write `gains` unless it is NULL, with the sign bit set at invalid positions.

    UNBOUNDED `gains` omit a common factor and offset, which `best_gain` includes.
    """
    cdef double gradient = context.total.gradient
    cdef double total_hessian = context.total.hessian + 2 * context.l2
    cdef double parent_hessian = total_hessian - context.l2
    cdef double parent_score = compute_score(&context, gradient, parent_hessian, context.value)
    cdef double left_gradient, left_hessian, right_hessian, deviation, left_value, right_value, gain
    cdef int64_t hessian, counts, slack
    cdef int64_t bits, best_bits = -1  # Positive floats order like their bits.
    cdef int64_t max_hessian = context.total.hessian - context.min_hessian
    # The limits on the rows are scaled, so that `counts` need not be shifted.
    cdef int64_t row_unit = <int64_t> 1 << context.count_shift
    cdef int64_t max_rows = context.total.n_rows - context.min_rows
    cdef int64_t min_counts = (context.min_rows - cumulative.offset.n_rows) * row_unit
    cdef int64_t max_counts = (max_rows - cumulative.offset.n_rows + 1) * row_unit - 1
    cdef GradientSums left
    cdef Py_ssize_t offset, first = result.first
    for offset in range((result.end - first) & ~3):
        left = get_left_sums(&context, &cumulative, first + offset)
        hessian, counts = left.hessian, cumulative.counts[first + offset]
        slack = (counts - min_counts) | (max_counts - counts)
        slack |= (hessian - context.min_hessian) | (max_hessian - hessian)
        left_gradient = convert_to_float(left.gradient)
        left_hessian = convert_to_float(hessian) + context.l2
        right_hessian = total_hessian - left_hessian
        if scoring == UNBOUNDED:
            deviation = left_gradient - context.mean * left_hessian
            gain = deviation * deviation / (left_hessian * right_hessian)
        elif scoring == BOUNDED:
            left_value = compute_value(&context, left_gradient, left_hessian)
            right_value = compute_value(&context, gradient - left_gradient, right_hessian)
            gain = compute_score(&context, left_gradient, left_hessian, left_value) - parent_score
            gain += compute_score(&context, gradient - left_gradient, right_hessian, right_value)
            gain = gain if (right_value - left_value) * cumulative.direction >= 0 else 0
            gain = gain if gain > 0 else 0
        else:
            gain = min(hessian, context.total.hessian - hessian)
        bits = float_to_bits(gain) | (slack & INT64_MIN)
        if gains != NULL:
            gains[first + offset] = bits_to_float(bits)
        best_bits = max(best_bits, bits)
    if best_bits >= 0:
        result.best_gain = result.max_score = bits_to_float(best_bits)
        if scoring == UNBOUNDED:
            result.best_gain *= total_hessian
            result.best_gain -= context.value * context.mean * context.l2
