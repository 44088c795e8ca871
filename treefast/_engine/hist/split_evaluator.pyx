"""Finds the best split of one feature from its histogram.

A child with gradient sum G and hessian sum H, including the L2 penalty, has the value G / H and the
score G^2 / H, after the L1 penalty has moved G towards zero. A split's gain is its children's
scores minus the parent's.

A feature's histogram is `n_padded_bins` gradients followed by as many packed counts and hessians.
Those of a numeric feature are prefix sums, so split positions are scored independently, with SIMD.
A categorical feature's best split is stored after the histograms, to avoid sorting twice.
"""

cimport cython
from libc.math cimport INFINITY, ceil

from treefast._engine.growth.category_shrinkage cimport (
    CategorySums,
    inherit_estimate,
    shrink_category_sums,
)
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.hist.binned_matrix cimport pad_bin_count
from treefast._engine.hist.position_scan cimport (
    BALANCE,
    BOUNDED,
    UNBOUNDED,
    CumulativeHistogram,
    ScanResult,
    compute_gains,
    compute_score,
    compute_value,
    convert_to_float,
    get_bin_sums,
    get_left_sums,
    skip_invalid_positions,
)
from treefast._engine.hist.random_threshold cimport DrawnPosition, draw_position
from treefast._engine.model.node cimport UNKNOWN, Branch
from treefast._engine.objective.quantized_gradients cimport GradientSums, add_sums
from treefast._engine.support.buffer_pool cimport CACHE_LINE
from treefast._engine.support.float_bits cimport float_to_bits
from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.vector_math cimport clip_value

cdef enum:
    MAX_BOUNDED_CATEGORIES = 256  # With more, the bound on the unshrunk sums rarely excludes.

cdef bint HAS_AVX2 = has_avx2()
cdef int64_t[4] ZERO_SUMS = [0, 0, 0, 0]


cdef int allocate_scan_buffers(ScanBuffers* buffers, Py_ssize_t n_bins, list arrays) except -1:
    """Divide one allocation, which `arrays` owns, for features of up to `n_bins` bins."""
    n_bins = pad_bin_count(n_bins)
    cdef size_t n_bytes = n_bins * 2 * (sizeof(double) + sizeof(int32_t) + 2 * sizeof(int64_t))
    n_bytes += (5 * n_bins + 3) * sizeof(double)  # categories, and the third cumulative sum
    buffers.gains = <double*> new_array(arrays, n_bytes + CACHE_LINE)
    buffers.keys = buffers.gains + n_bins
    buffers.order = <int32_t*> (buffers.keys + n_bins)
    buffers.present = buffers.order + n_bins
    buffers.cumulative_sums = <int64_t*> (buffers.present + n_bins)
    buffers.scratch = <uint64_t*> (buffers.cumulative_sums + 3 * n_bins)
    buffers.categories = <double*> (buffers.scratch + 2 * n_bins)
    return 0


cdef inline double compute_leaf_value(
    const SplitContext* context, GradientSums sums
) noexcept nogil:
    return compute_value(context, sums.gradient, sums.hessian + context.l2 or INFINITY)


cdef SplitContext make_split_context(
    GradientTotals totals,
    const QuantizationScales* scales,
    Py_ssize_t count_offset,
    TreeParams params,
    HistogramParams histogram_params,
    double lower,
    double upper,
    SignalEstimate estimate,
    uint64_t seed,
) noexcept nogil:
    cdef SplitContext context
    cdef double gradient = totals.sums.gradient, n_rows = totals.sums.n_rows
    context.total = totals.sums
    context.hessian_mask = (<int64_t> 1 << scales.count_shift) - 1
    context.count_shift = 0 if count_offset else scales.count_shift
    context.count_offset = count_offset
    context.min_rows = <int64_t> min(<double> params.min_leaf_rows, n_rows)
    context.min_hessian = <int64_t> clip_value(
        ceil(histogram_params.min_leaf_hessian * scales.hessian), 1, 1e18
    )
    context.l1 = min(histogram_params.l1 * scales.gradient, 1e100)
    context.l2 = min(histogram_params.l2 * scales.hessian, 1e100)
    context.lower = lower * scales.gradient / scales.hessian
    context.upper = upper * scales.gradient / scales.hessian
    context.value = compute_leaf_value(&context, totals.sums)
    context.mean = gradient / (context.total.hessian + 2 * context.l2)
    context.monotonic_cst = &params.monotonic_cst[0] if params.is_monotonic else NULL
    context.estimate = estimate
    cdef double hessian = max(context.total.hessian, 1)
    # Quantization changes a row's hessian by up to 1, and its gradient by up to 0.5.
    cdef double relative_error = (n_rows / hessian + 1e-14) ** 2 + 1e-14 * params.is_monotonic
    cdef double noise = relative_error * gradient * gradient + n_rows * n_rows
    context.min_gain = max(
        noise / (hessian + context.l2),
        histogram_params.min_split_gain * scales.gradient / scales.hessian * scales.gradient,
    )
    # The sum of (gradient - mean x hessian)^2 over the rows.
    cdef double mean = gradient / hessian, squares = totals.squares / scales.square
    squares -= 2 * mean * totals.gradient_products / scales.gradient_product
    squares += mean * mean * totals.hessian_products / scales.hessian_product
    context.total_squares = max(squares, 0)
    context.category_penalty = params.category_penalty
    context.has_random_thresholds = histogram_params.has_random_thresholds
    context.seed = seed
    context.scores_balance = False
    return context


cdef inline ScanResult dispatch_gains(
    const SplitContext* context, const CumulativeHistogram* cumulative, double* gains
) noexcept nogil:
    cdef ScanResult result = skip_invalid_positions(context, cumulative)
    if context.scores_balance:
        compute_gains(context[0], cumulative[0], &result, gains, BALANCE)
    elif (
        cumulative.direction or context.l1 or context.lower > -INFINITY or context.upper < INFINITY
    ):
        compute_gains(context[0], cumulative[0], &result, gains, BOUNDED)
    else:
        compute_gains(context[0], cumulative[0], &result, gains, UNBOUNDED)
    return result


@cython.callspec("TREEFAST_AVX2")
cdef ScanResult dispatch_gains_avx2(
    const SplitContext* context, const CumulativeHistogram* cumulative, double* gains
) noexcept nogil:
    return dispatch_gains(context, cumulative, gains)


@cython.callspec("__attribute__((noinline))")
cdef ScanResult scan_positions(
    const SplitContext* context, const CumulativeHistogram* cumulative, double* gains
) noexcept nogil:
    if HAS_AVX2:
        return dispatch_gains_avx2(context, cumulative, gains)
    return dispatch_gains(context, cumulative, gains)


cdef inline double compute_best_gain(
    const SplitContext* context, const CumulativeHistogram* cumulative, double* gains
) noexcept nogil:
    """Inline the usual case of `scan_positions` if `gains` is NULL."""
    cdef ScanResult result
    if gains != NULL or context.scores_balance or context.l1 or context.monotonic_cst != NULL:
        return scan_positions(context, cumulative, gains).best_gain
    result = skip_invalid_positions(context, cumulative)
    compute_gains(context[0], cumulative[0], &result, NULL, UNBOUNDED)
    return result.best_gain


cdef Py_ssize_t find_best_position(ScanResult result, const double* gains) noexcept nogil:
    cdef Py_ssize_t position = result.first
    cdef int64_t min_bits = float_to_bits(result.max_score * (1 - GAIN_TOLERANCE))
    while position + 1 < result.end and float_to_bits(gains[position]) < min_bits:
        position += 1
    return position


cdef inline CumulativeHistogram view_histogram(
    const SplitContext* context, const BinnedFeature* feature, const int64_t* sums, int direction
) noexcept nogil:
    """Wrap a feature's `sums`, which are not cumulative if it is categorical."""
    cdef const int64_t* packed = sums + feature.n_padded_bins
    cdef const int64_t* counts = packed + context.count_offset
    return CumulativeHistogram(
        sums, packed, counts, feature.n_bins, GradientSums(0, 0, 0), direction
    )


# Numeric features

cdef inline int get_direction(const SplitContext* context, Py_ssize_t index) noexcept nogil:
    return 0 if context.monotonic_cst == NULL else context.monotonic_cst[index]


cdef inline GradientSums get_missing_sums(
    const SplitContext* context, const CumulativeHistogram* cumulative
) noexcept nogil:
    return add_sums(context.total, get_bin_sums(context, cumulative, cumulative.count - 1), -1)


cdef inline double scan_numeric_feature(
    const SplitContext* context,
    CumulativeHistogram* cumulative,
    int index,
    DrawnPosition* drawn,
    double* gains,
) noexcept nogil:
    """Return the best gain, with `cumulative.offset` set to the missing rows if they go left.

    With random thresholds, `cumulative` is left pointing to `drawn`.
    """
    cdef GradientSums missing_sums = get_missing_sums(context, cumulative)
    if context.has_random_thresholds and cumulative.count > 2:
        draw_position(context, index, cumulative, drawn)
    cdef double missing_right_gain = compute_best_gain(context, cumulative, gains)
    cumulative.offset = missing_sums
    if cumulative.offset.n_rows == 0:
        return missing_right_gain
    cdef double missing_left_gain = compute_best_gain(context, cumulative, gains)
    if missing_left_gain - GAIN_TOLERANCE * abs(missing_left_gain) > missing_right_gain:
        return missing_left_gain
    cumulative.offset = GradientSums(0, 0, 0)
    return missing_right_gain


cdef void write_threshold(
    const SplitContext* context,
    const BinnedFeature* feature,
    const CumulativeHistogram* cumulative,
    Py_ssize_t position,
    SplitRecord* split,
) noexcept nogil:
    """Place the threshold halfway to the next non-empty bin; on a bin edge if bins are inexact."""
    cdef Py_ssize_t next_bin = position + 1
    cdef const int64_t* counts = cumulative.counts
    while next_bin < cumulative.count and counts[next_bin] == counts[position]:
        next_bin += 1
    split.max_left_value = feature.thresholds[position]
    split.min_right_value = feature.thresholds[next_bin]
    if not feature.is_exact and next_bin < cumulative.count:
        split.max_left_value = feature.thresholds[(position + next_bin - 1) // 2]
        split.min_right_value = split.max_left_value
    if get_missing_sums(context, cumulative).n_rows:
        split.missing_child = cumulative.offset.n_rows == 0


# Categorical features

cdef inline bint may_reach_gain(
    const SplitContext* context, double score, double gain_to_beat
) noexcept nogil:
    """`score` is that of one child for each category, which no binary split exceeds."""
    cdef double parent_score = compute_score(
        context, context.total.gradient, context.total.hessian + context.l2, context.value
    )
    return score * (1 + GAIN_TOLERANCE) - parent_score >= gain_to_beat * (1 - 100 * GAIN_TOLERANCE)


cdef inline double sum_category_scores(
    const SplitContext* context, const BinnedFeature* feature, const int64_t* histogram
) noexcept nogil:
    """Shrinking the categories' gradients can only lower this sum."""
    cdef double[4] scores = [0, 0, 0, 0]
    cdef double gradient, hessian
    cdef Py_ssize_t first, lane
    cdef CumulativeHistogram bins = view_histogram(context, feature, histogram, 0)
    cdef GradientSums sums
    for first in range(0, feature.n_padded_bins, 4):
        for lane in range(4):
            sums = get_bin_sums(context, &bins, first + lane)
            gradient, hessian = convert_to_float(sums.gradient), convert_to_float(sums.hessian)
            scores[lane] += gradient * gradient / (hessian + 1e-6)
    return (scores[0] + scores[2]) + (scores[1] + scores[3])


cdef inline uint64_t find_present_categories(const int64_t* counts, uint64_t count) noexcept nogil:
    """Return a bit for each of up to 64 categories, which is set if it has rows."""
    cdef uint64_t index, bits = 0
    for index in range(count):
        bits |= <uint64_t> -counts[index] >> 63 << index
    return bits


cdef CumulativeHistogram sort_categories(
    const SplitContext* context,
    const BinnedFeature* feature,
    const int64_t* histogram,
    double gain_to_beat,
    SignalEstimate* estimate,
    const ScanBuffers* buffers,
) noexcept nogil:
    """Order the node's categories by leaf value, so that the best subset is a prefix.

    With many categories, the gradients are shrunk first. The result is empty if even one child for
    each category would not reach `gain_to_beat`.
    """
    cdef CumulativeHistogram bins = view_histogram(context, feature, histogram, 0)
    cdef Py_ssize_t index, first, category, count = 0
    cdef double gradient = 0, score = 0
    cdef double* categories = buffers.categories  # row count, hessian and gradient of each
    cdef GradientSums sums
    cdef int64_t packed = 0, counts = 0
    cdef uint64_t present_bits
    for first in range(0, feature.n_padded_bins, 64):
        present_bits = find_present_categories(
            bins.counts + first, min(feature.n_padded_bins - first, 64)
        )
        while present_bits:
            category = buffers.present[count] = first + trailing_zeros(present_bits)
            present_bits &= present_bits - 1
            sums = get_bin_sums(context, &bins, category)
            categories[3 * count] = sums.n_rows
            categories[3 * count + 1] = sums.hessian
            categories[3 * count + 2] = sums.gradient
            count += 1
    if context.category_penalty and has_many_categories(feature) and not shrink_category_sums(
        CategorySums(categories, count, 3, 2),
        context.total_squares,
        context.category_penalty,
        estimate,
        categories + 3 * count,
    ):
        count = 0
    for index in range(count):
        buffers.keys[index] = categories[3 * index + 2] / (categories[3 * index + 1] + 1e-6)
        buffers.order[index] = index
        score += buffers.keys[index] * categories[3 * index + 2]
    if not may_reach_gain(context, score, gain_to_beat):
        count = 0
    sort_by_value(buffers.keys, buffers.order, count, buffers.scratch)
    cdef int64_t* gradient_sums = buffers.cumulative_sums
    cdef int64_t* packed_sums = gradient_sums + pad_bin_count(count)
    cdef int64_t* count_sums = packed_sums + pad_bin_count(count)
    for index in range(pad_bin_count(count)):
        if index < count:
            category = buffers.present[buffers.order[index]]
            gradient += categories[3 * buffers.order[index] + 2]
            packed += bins.packed[category]
            counts += bins.counts[category]
        gradient_sums[index] = <int64_t> gradient
        packed_sums[index], count_sums[index] = packed, counts
    return CumulativeHistogram(
        gradient_sums, packed_sums, count_sums, count, GradientSums(0, 0, 0), 0
    )


cdef void write_split(
    const SplitContext* context, double score, GradientSums left, BestSplit* split
) noexcept nogil:
    cdef double right_value = compute_leaf_value(context, add_sums(context.total, left, -1))
    split.left = left
    split.record.gain = split.record.score = 0 if context.scores_balance else score
    split.record.middle_value = (compute_leaf_value(context, left) + right_value) / 2
    split.record.n_children = 2
    split.record.n_branches = split.record.has_rest = 0
    split.record.missing_child = UNKNOWN


@cython.callspec("__attribute__((noinline))")
cdef void write_categorical_split(
    const SplitContext* context,
    const BinnedFeature* feature,
    const int64_t* histogram,
    const CumulativeHistogram* cumulative,
    ScanResult result,
    const ScanBuffers* buffers,
    BestSplit* split,
) noexcept nogil:
    """`cumulative` may hold shrunk sums, but the split gets the actual sums and gain."""
    cdef Py_ssize_t index, count = cumulative.count
    cdef Py_ssize_t position = find_best_position(result, buffers.gains)
    cdef Branch* branches = <Branch*> (split + 1)
    cdef CumulativeHistogram bins = view_histogram(context, feature, histogram, 0)
    cdef GradientSums left = GradientSums(0, 0, 0)
    for index in range(position + 1):
        left = add_sums(
            left, get_bin_sums(context, &bins, buffers.present[buffers.order[index]]), 1
        )
    for index in range(count):
        branches[index].child = 1
    for index in range(position + 1):
        branches[buffers.order[index]].child = 0
    write_split(context, result.best_gain, left, split)
    if buffers.present[count - 1] == feature.n_bins:
        count -= 1
        split.record.missing_child = branches[count].child
    for index in range(count):
        branches[index].level = <int32_t> feature.thresholds[buffers.present[index]]
    split.record.n_branches = count
    cdef CumulativeHistogram unshrunk = CumulativeHistogram(
        &ZERO_SUMS[0], &ZERO_SUMS[0], &ZERO_SUMS[0], 1, left, 0
    )
    if split.record.estimate.variance_ratio > 0:
        split.record.gain = max(
            scan_positions(context, &unshrunk, NULL).best_gain, split.record.score
        )


cdef inline double find_best_gain(
    const SplitContext* context,
    const BinnedFeature* feature,
    Py_ssize_t index,
    int64_t* histogram,
    double gain_to_beat,
    const ScanBuffers* buffers,
) noexcept nogil:
    cdef CumulativeHistogram cumulative
    cdef DrawnPosition drawn
    cdef const int64_t* sums = histogram + feature.histogram_offset
    if not feature.is_categorical:
        cumulative = view_histogram(context, feature, sums, get_direction(context, index))
        return scan_numeric_feature(context, &cumulative, index, &drawn, NULL)
    if context.scores_balance and context.category_penalty and has_many_categories(feature):
        return -1
    if feature.n_bins <= MAX_BOUNDED_CATEGORIES and not may_reach_gain(
        context, sum_category_scores(context, feature, sums), gain_to_beat
    ):
        return -1
    cdef SignalEstimate estimate = inherit_estimate(context.estimate, index)
    cumulative = sort_categories(context, feature, sums, gain_to_beat, &estimate, buffers)
    if cumulative.count == 0:
        return -1
    cdef ScanResult result = scan_positions(context, &cumulative, buffers.gains)
    cdef BestSplit* split = <BestSplit*> (histogram + feature.split_offset)
    if result.best_gain >= max(gain_to_beat * (1 - 100 * GAIN_TOLERANCE), 0):
        split.record.estimate = estimate
        write_categorical_split(context, feature, sums, &cumulative, result, buffers, split)
    return result.best_gain


cdef inline double find_best_gains(
    SplitContext context,
    FeatureList feature_list,
    int64_t* histogram,
    double* gains,
    double gain_to_beat,
    const ScanBuffers* buffers,
) noexcept nogil:
    cdef Py_ssize_t position, index
    cdef const BinnedFeature* feature
    cdef double gain
    for position in range(feature_list.count):
        index = feature_list.indexes[position]
        feature = feature_list.features + index
        if gains[index] >= 0:
            gain = find_best_gain(&context, feature, index, histogram, gain_to_beat, buffers)
            gains[index] = gain
            if gain > context.min_gain and not context.scores_balance:
                gain_to_beat = max(gain_to_beat, gain)
    return gain_to_beat


@cython.callspec("TREEFAST_AVX2")
cdef double find_best_gains_avx2(
    const SplitContext* context,
    FeatureList feature_list,
    int64_t* histogram,
    double* gains,
    double gain_to_beat,
    const ScanBuffers* buffers,
) noexcept nogil:
    return find_best_gains(context[0], feature_list, histogram, gains, gain_to_beat, buffers)


cdef double evaluate_splits(
    const SplitContext* context,
    FeatureList feature_list,
    int64_t* histogram,
    double* gains,
    double gain_to_beat,
    const ScanBuffers* buffers,
) noexcept nogil:
    """Write the best gain of each listed feature, unless its element of `gains` is negative.

    A gain clearly below `gain_to_beat` can be inexact. Return the new `gain_to_beat`.
    """
    if HAS_AVX2:
        return find_best_gains_avx2(context, feature_list, histogram, gains, gain_to_beat, buffers)
    return find_best_gains(context[0], feature_list, histogram, gains, gain_to_beat, buffers)


cdef const BestSplit* get_best_split(
    const SplitContext* context,
    const BinnedFeature* features,
    Py_ssize_t index,
    int64_t* histogram,
    const ScanBuffers* buffers,
    BestSplit* numeric_split,
) noexcept nogil:
    """Return the split of a feature whose gain is within GAIN_TOLERANCE of the node's best.

    That of a numeric feature, with any gain, is written to `numeric_split`.
    """
    cdef const BinnedFeature* feature = features + index
    if feature.is_categorical:
        return <BestSplit*> (histogram + feature.split_offset)
    cdef CumulativeHistogram cumulative = view_histogram(
        context, feature, histogram + feature.histogram_offset, get_direction(context, index)
    )
    cdef CumulativeHistogram scanned = cumulative
    cdef DrawnPosition drawn
    if context.has_random_thresholds or get_missing_sums(context, &cumulative).n_rows:
        scan_numeric_feature(context, &scanned, index, &drawn, buffers.gains)
    cdef ScanResult result = scan_positions(context, &scanned, buffers.gains)
    cdef Py_ssize_t position = find_best_position(result, buffers.gains)
    numeric_split.record.estimate = inherit_estimate(context.estimate, index)
    cdef GradientSums left = get_left_sums(context, &scanned, position)
    write_split(context, result.best_gain, left, numeric_split)
    cumulative.offset = scanned.offset
    if scanned.packed != cumulative.packed:
        position = drawn.position
    write_threshold(context, feature, &cumulative, position, &numeric_split.record)
    return numeric_split
