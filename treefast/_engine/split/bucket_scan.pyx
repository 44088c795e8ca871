"""Finds the best threshold on a feature that has ranks, whose rows are not kept sorted.

Every bin of the histograms in a batch first gets an upper bound on the gain of its thresholds. The
best boundary between two bins is a *floor* under the best gain of all the features. Only buckets
whose bound reaches it have their rows sorted and scanned. Without a histogram, all are sorted.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MIN, int32_t, uint64_t
from libc.string cimport memset

from treefast._criterion cimport ENTROPY, POISSON, WEIGHTED_SCALAR, Criterion, compute_block_bound
from treefast._engine.growth.split_record cimport ROWS_NOT_FOUND, route_by_rank
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.sorted_scan cimport scan_after_prefix
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    compute_floor,
    compute_score,
    evaluate_candidate,
    is_best_feature,
    scan_missing_directions,
)
from treefast._engine.split.value_histogram cimport BinBounds, get_bin_stride
from treefast._engine.support.intrinsics cimport prefetch, trailing_zeros
from treefast._engine.support.lanes cimport (
    Doubles,
    abs_doubles,
    add_wrapping,
    as_doubles,
    as_ints,
    compare_greater,
    get_mask_bits,
    keep_if_above,
    max_doubles,
    min_doubles,
    reduce_max_double,
    repeat_double,
    repeat_int,
    transpose,
)
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.radix_sort cimport sort_by_rank
from treefast._engine.support.simd cimport has_avx2

cdef bint HAS_AVX2 = has_avx2()
# A bound is zero only if its bin has no valid threshold.
cdef double MIN_BOUND = 1e-300


cdef int sort_rows(
    PreparedFeatures prepared,
    const PreparedFeature* feature,
    SplitSearch* search,
    SortedRows* sorted_rows,
) except -1 nogil:
    cdef Py_ssize_t index, n_rows = search.node_stats.n_rows, n_present = 0
    cdef int32_t* ranks = <int32_t*> reserve(&search.workspace.ranks, n_rows * sizeof(int32_t))
    cdef int32_t* order = <int32_t*> reserve(&search.workspace.order, n_rows * sizeof(int32_t))
    cdef uint64_t* scratch = <uint64_t*> reserve(
        &search.workspace.items, 2 * n_rows * sizeof(uint64_t)
    )
    prepared.load_ranks(feature, search.node_stats.rows, n_rows, ranks)
    for index in range(n_rows):
        order[index] = index
        n_present += ranks[index] < feature.n_ranks
    sort_by_rank(ranks, order, n_rows, feature.n_ranks, scratch)
    sorted_rows[0] = SortedRows(
        order, n_present, search.node_stats.rows, &feature.column, ranks, feature.is_repetitive
    )
    return 0


cdef void convert_position_to_rank(
    SplitRecord* split, const SortedRows* sorted_rows
) noexcept nogil:
    """Restate a split found on sorted ranks, and record the rows on either side of it."""
    split.max_left_row = sorted_rows.rows[sorted_rows.order[split.n_left - 1]]
    split.min_right_row = sorted_rows.rows[sorted_rows.order[split.n_left]]
    route_by_rank(split, <int32_t> split.max_left_value + 1)
    prefetch(sorted_rows.column.data + split.max_left_row * sorted_rows.column.stride)
    prefetch(sorted_rows.column.data + split.min_right_row * sorted_rows.column.stride)


# Bounds

cdef inline Py_ssize_t get_column_size(const ValueHistogram* histogram) noexcept nogil:
    """Doubles in an array of `BinBounds`: the bins, padded to a multiple of four, and four more."""
    return (histogram.n_bins + 7) & ~3


cdef inline void read_prefix(
    const BinBounds* bounds, Py_ssize_t bin, Py_ssize_t width, double* left
) noexcept nogil:
    cdef Py_ssize_t column
    for column in range(width):
        left[column] = bounds.prefixes[column * bounds.size + bin]


cdef inline void sum_prefixes(
    const ValueHistogram* histogram, Py_ssize_t stride, const double* start, BinBounds bounds
) noexcept nogil:
    cdef Py_ssize_t column, first, lane, n_bins = histogram.n_bins
    cdef const double* bins = histogram.bins
    cdef Doubles running
    cdef Doubles[4] block
    for column in range(0, stride, 4):
        running = repeat_double(0) if start == NULL else as_doubles(start + column)[0]
        for lane in range(4):
            bounds.prefixes[(column + lane) * bounds.size - 1] = (
                0 if start == NULL else start[column + lane]
            )
        for first in range(0, n_bins, 4):
            for lane in range(4):
                running += as_doubles(bins + (first + lane) * stride + column)[0]
                block[lane] = running
            transpose(block)
            for lane in range(4):
                as_doubles(bounds.prefixes + (column + lane) * bounds.size + first)[0] = block[lane]


cdef inline Doubles multiply_weights(Doubles left, Doubles total) noexcept nogil:
    return max_doubles(left * (total - left), repeat_double(MIN_BOUND))


cdef inline double compute_bounds(
    const SplitSearch* search, BinBounds* output, bint is_scalar, bint is_bucketed
) noexcept nogil:
    """Apply `passes_gain_bound` to four bins at a time. Return the highest bound at a boundary.

    Within a bucket, a stat's deviation stays within half its rows' absolute deviations of the
    midpoint between its values at the two ends.
    """
    cdef const Criterion* criterion = search.criterion
    cdef BinBounds bounds = output[0]
    cdef Py_ssize_t first, stat, size = bounds.size, first_stat = criterion.first_stat
    cdef Py_ssize_t last_stat = first_stat + 1 if is_scalar else criterion.width
    cdef Doubles total_weight = repeat_double(criterion.weight), zero = repeat_double(0)
    cdef Doubles total_count = repeat_double(criterion.total[0]), half = repeat_double(0.5)
    cdef Doubles min_count = repeat_double(search.constraints.min_rows - 0.5)
    cdef Doubles min_weight = repeat_double(search.node_stats.min_row_weight)
    cdef Doubles highest = zero, highest_boundary = zero, smallest = repeat_double(MIN_BOUND)
    cdef Doubles weight, start_weight, count, start_count, squares, inner_squares, mean, scale
    cdef Doubles end_sum, start_sum, deviation, variation, gains, inner_gains
    cdef const double* prefix
    for first in range(0, size - 4, 4):
        prefix = bounds.prefixes + first
        count = as_doubles(prefix)[0]
        start_count = as_doubles(prefix - 1)[0]
        weight = as_doubles(prefix + (first_stat - 1) * size)[0]
        start_weight = as_doubles(prefix + (first_stat - 1) * size - 1)[0]
        squares = inner_squares = smallest
        for stat in range(first_stat, last_stat):
            mean = repeat_double(criterion.means[stat])
            scale = repeat_double(criterion.scales[stat])
            end_sum = as_doubles(prefix + stat * size)[0]
            deviation = end_sum - mean * weight
            squares += scale * deviation * deviation
            if not is_bucketed:
                continue
            start_sum = as_doubles(prefix + stat * size - 1)[0]
            if is_scalar and criterion.impurity > ENTROPY:
                variation = as_doubles(prefix + 3 * size)[0] - as_doubles(prefix + 3 * size - 1)[0]
            else:
                variation = end_sum - start_sum
                variation += mean * ((weight - start_weight) - (variation + variation))
            deviation = (
                half * (abs_doubles(deviation + (start_sum - mean * start_weight)) + variation)
            )
            inner_squares += scale * deviation * deviation
        gains = max_doubles(squares / multiply_weights(weight, total_weight), smallest)
        gains = keep_if_above(gains, min_doubles(count, total_count - count), min_count)
        gains = keep_if_above(gains, count, start_count)
        as_doubles(bounds.boundaries + first)[0] = gains
        highest_boundary = max_doubles(highest_boundary, gains)
        if is_bucketed:
            inner_gains = inner_squares / min_doubles(
                multiply_weights(start_weight + min_weight, total_weight),
                multiply_weights(weight - min_weight, total_weight),
            )
            inner_gains = max_doubles(inner_gains, smallest)
            gains = max_doubles(gains, keep_if_above(inner_gains, count - start_count, half + half))
        as_doubles(bounds.upper + first)[0] = gains
        highest = max_doubles(highest, gains)
    output.highest = reduce_max_double(highest)
    return reduce_max_double(highest_boundary)


cdef inline double bound_direction(
    const SplitSearch* search, ValueHistogram* histogram, bint missing_left
) noexcept nogil:
    cdef BinBounds* bounds = &histogram.bounds[missing_left]
    cdef Py_ssize_t stride = get_bin_stride(search.criterion)
    cdef const double* missing = histogram.bins + histogram.n_bins * stride
    sum_prefixes(histogram, stride, missing if missing_left else NULL, bounds[0])
    if search.criterion.shape <= WEIGHTED_SCALAR:
        if histogram.shift:
            return compute_bounds(search, bounds, True, True)
        return compute_bounds(search, bounds, True, False)
    if histogram.shift:
        return compute_bounds(search, bounds, False, True)
    return compute_bounds(search, bounds, False, False)


@cython.callspec("TREEFAST_FLATTEN")
cdef double bound_portable(
    const SplitSearch* search, ValueHistogram* histogram, bint missing_left
) noexcept nogil:
    return bound_direction(search, histogram, missing_left)


@cython.callspec("TREEFAST_AVX2")
cdef double bound_avx2(
    const SplitSearch* search, ValueHistogram* histogram, bint missing_left
) noexcept nogil:
    return bound_direction(search, histogram, missing_left)


cdef inline double probe_boundary(
    SplitSearch* search, BinBounds* bounds, double highest_boundary
) noexcept nogil:
    """Return the floor that the boundary with the highest bound gives."""
    cdef Py_ssize_t bin = 0
    cdef SplitCandidate candidate
    while bounds.boundaries[bin] < highest_boundary:
        bin += 1
    read_prefix(bounds, bin, search.criterion.width, search.left)
    if not evaluate_candidate(search, search.left, &candidate):
        return -INFINITY
    # Whatever the rounding in its bounds, the scan must now reach this boundary.
    bounds.upper[bin] = bounds.boundaries[bin] = bounds.highest = INFINITY
    return compute_floor(search, compute_score(search, &candidate))


cdef int bound_histograms(
    HistogramBatch* batch, SplitSearch* search, const signed char* directions, double* floor
) except -1 nogil:
    """Set each histogram's bounds and floor, and raise `floor` to the highest of those.

    `directions` is NULL or `monotonic_cst`. A NULL `floor` keeps the features independent.
    """
    cdef Py_ssize_t index, size = 8, n_columns = get_bin_stride(search.criterion) + 2
    cdef ValueHistogram* histogram
    cdef BinBounds* bounds
    cdef int missing_left
    cdef double highest_boundary
    for index in range(batch.count):
        histogram = &batch.histograms[index]
        if histogram.is_bounded:
            size += get_column_size(histogram) * n_columns * (1 + histogram.has_missing)
    cdef double* memory = <double*> reserve(&search.workspace.bounds, size * sizeof(double))
    memory += 4 + -<size_t> memory // sizeof(double) % 4
    for index in range(batch.count):
        histogram = &batch.histograms[index]
        histogram.floor = -INFINITY
        search.direction = 0 if directions == NULL else directions[histogram.feature]
        for missing_left in range((1 + histogram.has_missing) * histogram.is_bounded):
            size = get_column_size(histogram)
            bounds = &histogram.bounds[missing_left]
            bounds[0] = BinBounds(size, memory + 2 * size, memory, memory + size, 0)
            memory += n_columns * size
            if HAS_AVX2:
                highest_boundary = bound_avx2(search, histogram, missing_left)
            else:
                highest_boundary = bound_portable(search, histogram, missing_left)
            if highest_boundary > 0 and highest_boundary * search.criterion.weight > max(
                histogram.floor, search.gain_to_beat, -INFINITY if floor == NULL else floor[0]
            ):
                histogram.floor = max(
                    histogram.floor, probe_boundary(search, bounds, highest_boundary)
                )
        if floor != NULL:
            floor[0] = max(floor[0], histogram.floor)
    return 0


# Scanning the bins whose bound reaches the gain to beat

cdef struct BucketScan:
    void* prepared
    const ValueHistogram* histogram
    const int32_t* ranks  # by position; NULL until a bucket must be sorted


cdef inline Py_ssize_t select_positions(
    const int32_t* ranks, Py_ssize_t n_rows, int32_t low, int32_t high, int32_t* positions
) noexcept nogil:
    """List the positions whose rank is in [low, high]. `ranks` is padded to a multiple of 8."""
    cdef Py_ssize_t start, offset, count = 0
    cdef uint64_t is_outside
    for start in range(0, n_rows, 64):
        is_outside = ~<uint64_t> 0 << 1 << (min(n_rows - start, 64) - 1)
        for offset in range(0, min(n_rows - start, 64), 8):
            is_outside |= get_mask_bits(
                compare_greater(
                    add_wrapping(as_ints(ranks + start + offset)[0] - low, repeat_int(INT32_MIN)),
                    repeat_int(INT32_MIN + (high - low)),
                )
            ) << offset
        while ~is_outside:
            positions[count] = start + trailing_zeros(~is_outside)
            count += 1
            is_outside |= is_outside + 1
    return count


@cython.callspec("TREEFAST_AVX2")
cdef Py_ssize_t select_positions_avx2(
    const int32_t* ranks, Py_ssize_t n_rows, int32_t low, int32_t high, int32_t* positions
) noexcept nogil:
    return select_positions(ranks, n_rows, low, high, positions)


cdef int scan_inside_buckets(
    SplitSearch* search,
    BucketScan* scan,
    const BinBounds* bounds,
    Py_ssize_t first,
    Py_ssize_t last,
) except -1 nogil:
    """Sort the rows of the buckets from `first` to `last`, and try the thresholds between them."""
    cdef const ValueHistogram* histogram = scan.histogram
    cdef const PreparedFeature* feature = (
        (<PreparedFeatures> scan.prepared).features + search.feature
    )
    cdef const int32_t* rows = search.node_stats.rows
    cdef Py_ssize_t count = <Py_ssize_t> (bounds.prefixes[last] - bounds.prefixes[first - 1])
    cdef int32_t low = (histogram.first_bin + first) << histogram.shift
    cdef int32_t high = (
        min((histogram.first_bin + last + 1) << histogram.shift, feature.n_ranks) - 1
    )
    cdef int32_t* order = <int32_t*> reserve(&search.workspace.order, count * sizeof(int32_t))
    cdef int32_t* ranks
    ensure_rows_encoded(search.node_stats)
    if scan.ranks == NULL:
        ranks = <int32_t*> reserve(&search.workspace.ranks, (search.n_rows + 8) * sizeof(int32_t))
        (<PreparedFeatures> scan.prepared).load_ranks(feature, rows, search.n_rows, ranks)
        memset(ranks + search.n_rows, 0, 8 * sizeof(int32_t))
        scan.ranks = ranks
    if HAS_AVX2:
        select_positions_avx2(scan.ranks, search.n_rows, low, high, order)
    else:
        select_positions(scan.ranks, search.n_rows, low, high, order)
    sort_by_rank(
        scan.ranks,
        order,
        count,
        feature.n_ranks,
        <uint64_t*> reserve(&search.workspace.items, 2 * count * sizeof(uint64_t)),
    )
    cdef SortedRows sorted_rows = SortedRows(
        order, count, rows, &feature.column, scan.ranks, feature.is_repetitive
    )
    cdef double* prefix = search.left + 2 * search.criterion.width
    read_prefix(bounds, first - 1, search.criterion.width, prefix)
    return scan_after_prefix(search, &sorted_rows, prefix)


cdef inline bint may_contain_best(
    SplitSearch* search, const ValueHistogram* histogram, const BinBounds* bounds, Py_ssize_t bin
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef double* end = search.left + criterion.width
    cdef double slack = 0
    if bounds.upper[bin] < max(search.unit_gain_to_beat, MIN_BOUND):
        return False
    # The bound is loose by a factor of about two under entropy and Poisson deviance.
    if histogram.shift == 0 or bounds.upper[bin] == INFINITY or (
        criterion.impurity != ENTROPY and criterion.impurity != POISSON
    ):
        return True
    read_prefix(bounds, bin - 1, criterion.width, search.left)
    read_prefix(bounds, bin, criterion.width, end)
    if criterion.impurity == POISSON:
        slack = 0.5 * (
            histogram.bins[4 * bin + 3] - abs(histogram.bins[4 * bin + criterion.first_stat])
        )
    return compute_block_bound(criterion, search.left, end, slack) >= search.gain_to_beat


cdef int scan_direction(SplitSearch* search, void* context, bint missing_left) except -1 nogil:
    cdef BucketScan* scan = <BucketScan*> context
    cdef const ValueHistogram* histogram = scan.histogram
    cdef const BinBounds* bounds = &histogram.bounds[missing_left]
    cdef const double* counts = bounds.prefixes
    cdef Py_ssize_t bin = 0, first, last
    # Sorting this many more rows costs less than another pass over the node.
    cdef double max_extra_rows = 4 + search.n_rows / 64.0
    cdef SplitCandidate candidate
    if bounds.highest < max(search.unit_gain_to_beat, MIN_BOUND):
        return 0
    while bin < histogram.n_bins:
        first = last = bin
        bin += 1
        if not may_contain_best(search, histogram, bounds, first):
            continue
        # A run ends at a probed boundary, which must be evaluated on the sums that set its floor.
        while (
            histogram.shift
            and bin < histogram.n_bins
            and counts[bin - 1] - counts[last] < max_extra_rows
            and bounds.boundaries[last] != INFINITY
        ):
            last = bin if may_contain_best(search, histogram, bounds, bin) else last
            bin += 1
        if histogram.shift and counts[last] - counts[first - 1] > 1:
            scan_inside_buckets(search, scan, bounds, first, last)
        if bounds.boundaries[last] >= max(search.unit_gain_to_beat, MIN_BOUND):
            read_prefix(bounds, last, search.criterion.width, search.left)
            if evaluate_candidate(search, search.left, &candidate):
                accept_candidate(
                    search, &candidate, ((histogram.first_bin + last + 1) << histogram.shift) - 1, 0
                )
    return 0


cdef int scan_buckets(
    PreparedFeatures prepared, SplitSearch* search, const ValueHistogram* histogram
) except -1 nogil:
    """Return False if the feature is found to be constant in the node."""
    cdef BucketScan scan = BucketScan(<void*> prepared, histogram, histogram.ranks)
    scan_missing_directions(search, scan_direction, &scan, histogram.has_missing)
    if is_best_feature(search):
        route_by_rank(search.best, <Py_ssize_t> search.best.max_left_value + 1)
        search.best.max_left_row = ROWS_NOT_FOUND
    return histogram.bounds[0].highest > 0 or search.constraints.min_rows > 1
