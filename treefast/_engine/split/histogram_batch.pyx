"""Builds the histograms of the next few features of a node in one pass over its rows.

A histogram has one bin for each rank in the node's range or, if those are too many and
`bucket_scan` applies, one for each *bucket* of 2^shift consecutive ranks.
"""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport uint32_t
from libc.string cimport memset

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    ENTROPY,
    LABELS,
    WEIGHTED_SCALAR,
    Criterion,
    Labels,
    Outputs,
    RowSums,
    Shape,
    WeightedScalar,
    add_row,
    read_row,
)
from treefast._engine.data.targets cimport decode_label
from treefast._engine.model.node cimport LEARN
from treefast._engine.presort.prepared_features cimport (
    LOW_CARDINALITY,
    RANKED,
    PreparedFeature,
    PreparedFeatures,
    is_keyed,
)
from treefast._engine.split.class_histogram_cache cimport get_increment
from treefast._engine.split.node_statistics cimport (
    NodeStatistics,
    ensure_rows_encoded,
    get_padded_weights,
)
from treefast._engine.split.value_histogram cimport get_bin_stride
from treefast._engine.support.intrinsics cimport leading_zeros, prefetch
from treefast._engine.support.lanes cimport (
    MAX_CACHED_BYTES,
    Doubles,
    Ints,
    abs_doubles,
    add_wrapping,
    as_doubles,
    as_ints,
    compare_equal,
    gather_words,
    keep_unless_half,
    locate_eight_rows,
    mask_lanes_from,
    max_ints,
    min_ints,
    multiply_wrapping,
    reduce_max,
    reduce_min,
    repeat_double,
    repeat_int,
    transpose,
)
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.simd cimport has_avx2

cdef enum:
    TILE_ROWS = 128
    MAX_KEPT_ROWS = 4096  # The ranks of a larger node are not kept, and its range is not narrowed.
    PREFETCH_DISTANCE = 32
    MIN_ROWS = 10  # Fewer are sorted faster.
    MIN_BOUNDED_ROWS = 33
    MAX_BATCH_SIZE = 1 << 14  # doubles in the bins of one batch, chosen to fit the cache
    MAX_HISTOGRAM_SIZE = 1 << 16

cdef bint HAS_AVX2 = has_avx2()


cdef struct RankColumn:
    ValueHistogram* histogram
    const char* words  # that hold the rank of each row
    int32_t* ranks     # by position, if they are kept
    int32_t mask
    int32_t max_bins
    int32_t missing_rank
    int32_t missing_bin
    int32_t shift
    uint32_t origin  # the offset that the bin of rank 0 would have


cdef struct HistogramFill:
    # The histograms of a batch that are summed from the rows.
    const NodeStatistics* node_stats
    Py_ssize_t row_size
    bint keeps_ranks  # for the whole node, so that the histograms can cover only its range
    uint32_t bin_size  # in bytes
    bint exceeds_cache
    bint uses_counters  # those of `class_histogram_cache`, which are converted to bins afterwards
    RankColumn* columns
    Py_ssize_t count
    int32_t* offsets  # of one tile's bins: by eight rows, then by histogram, then by row
    double* bins
    double* free_bins


cdef inline Ints locate_bins(
    const RankColumn* column, Ints ranks, uint32_t bin_size
) noexcept nogil:
    """The offset in bytes of each rank's bin from `HistogramFill.bins`."""
    cdef Ints is_missing = compare_equal(ranks, repeat_int(column.missing_rank))
    cdef Ints bins = (
        (ranks >> repeat_int(column.shift)) & ~is_missing | is_missing & column.missing_bin
    )
    return add_wrapping(multiply_wrapping(bins, bin_size), repeat_int(column.origin))


cdef inline void gather_rows(
    const HistogramFill* fill, Py_ssize_t first, Py_ssize_t n_rows, bint keeps_ranks
) noexcept nogil:
    """Load the rows' ranks, or else their `offsets`. Pad to a multiple of 8 with the last."""
    cdef const int32_t* rows = fill.node_stats.rows + first
    cdef const RankColumn* columns = fill.columns
    cdef const RankColumn* column
    cdef Py_ssize_t[8] offsets
    cdef Py_ssize_t start, lane, index, count = fill.count
    cdef Py_ssize_t row_size = fill.row_size
    cdef Py_ssize_t prefetch_end = fill.node_stats.n_rows - first - PREFETCH_DISTANCE - 8
    cdef const char* lowest = columns.words
    cdef const char* highest = lowest
    cdef uint32_t bin_size = fill.bin_size
    cdef Ints* target
    cdef Ints words
    for index in range(count):
        lowest = min(lowest, columns[index].words)
        highest = max(highest, columns[index].words)
    for start in range(0, n_rows, 8):
        if fill.exceeds_cache and start < prefetch_end:
            locate_eight_rows(rows + start + PREFETCH_DISTANCE, 8, row_size, offsets)
            for lane in range(8):
                prefetch(lowest + offsets[lane])
                prefetch(highest + offsets[lane])
        locate_eight_rows(rows + start, n_rows - start, row_size, offsets)
        target = as_ints(fill.offsets + start * MAX_BATCH_HISTOGRAMS)
        for index in range(count):
            column = columns + index
            words = gather_words(column.words, offsets)
            if keeps_ranks:
                as_ints(column.ranks + start)[0] = words & column.mask
            else:
                target[index] = locate_bins(column, words & column.mask, bin_size)


cdef inline void locate_kept_ranks(
    const HistogramFill* fill, Py_ssize_t first, Py_ssize_t n_rows
) noexcept nogil:
    cdef Py_ssize_t index, vector
    cdef uint32_t bin_size = fill.bin_size
    cdef RankColumn column
    cdef Ints* target
    for index in range(fill.count):
        column = fill.columns[index]
        target = as_ints(fill.offsets) + index
        for vector in range((n_rows + 7) >> 3):
            target[MAX_BATCH_HISTOGRAMS * vector] = locate_bins(
                &column, as_ints(column.ranks + first)[vector], bin_size
            )


cdef inline void set_range(
    ValueHistogram* histogram, int32_t min_rank, int32_t max_rank, int32_t max_bins
) noexcept nogil:
    cdef uint32_t ratio = <uint32_t> (max_rank - min_rank) // <uint32_t> max_bins
    histogram.shift = 31 - leading_zeros(2 * ratio + 1)
    histogram.first_bin = min_rank >> histogram.shift
    histogram.n_bins = (max_rank >> histogram.shift) - histogram.first_bin + 1


cdef inline bint narrow_range(RankColumn* column, Py_ssize_t n_rows) noexcept nogil:
    """Set the histogram's range to that of the node's ranks. Return False if all are equal."""
    cdef const Ints* ranks = as_ints(column.ranks)
    cdef Ints lowest = ranks[0], highest = ranks[0], missing = repeat_int(column.missing_rank)
    cdef Py_ssize_t vector, n_vectors = (n_rows + 7) >> 3
    for vector in range(1, n_vectors):
        lowest = min_ints(lowest, ranks[vector])
        highest = max_ints(highest, ranks[vector])
    if reduce_min(lowest) == reduce_max(highest):
        return False
    if reduce_max(highest) == column.missing_rank:
        highest = repeat_int(reduce_min(lowest))
        for vector in range(n_vectors):
            highest = max_ints(highest, ranks[vector] | compare_equal(ranks[vector], missing))
    set_range(column.histogram, reduce_min(lowest), reduce_max(highest), column.max_bins)
    return True


cdef inline void count_rows(
    const int32_t* codes,
    const uint32_t* offsets,
    Py_ssize_t n_rows,
    Py_ssize_t n_histograms,
    char* counters,
) noexcept nogil:
    """Add up to eight rows to the counters of each histogram."""
    cdef uint64_t[8] increments
    cdef char* origins[4]
    cdef size_t[4] batch
    cdef Py_ssize_t index, lane, start
    for start in range(0, 8, 4):
        for lane in range(4):
            increments[lane] = get_increment(codes[start + lane]) if start + lane < n_rows else 0
            origins[lane] = counters + decode_label(codes[start + lane]) * sizeof(uint64_t)
        for index in range(n_histograms):
            for lane in range(4):
                batch[lane] = offsets[8 * index + start + lane]
            for lane in range(4):
                (<uint64_t*> (origins[lane] + batch[lane]))[0] += increments[lane]


cdef inline void add_scalar_rows(
    const Criterion* criterion,
    const double* weights,
    Py_ssize_t first,
    Py_ssize_t n_rows,
    const uint32_t* offsets,
    Py_ssize_t n_histograms,
    char* bins,
) noexcept nogil:
    """Add eight rows to each histogram. The bins of all eight are read before any is added to."""
    cdef Doubles[8] sums
    cdef Doubles weight, weighted_target, count
    cdef Doubles mean = repeat_double(criterion.means[criterion.first_stat])
    cdef Py_ssize_t index, lane, start
    cdef size_t[8] batch
    for start in range(0, 8, 4):
        count = repeat_double(1)
        if n_rows < 8:
            count = keep_unless_half(count, mask_lanes_from(n_rows), start // 4)
        weight = weighted_target = repeat_double(0)
        if start < n_rows:
            weight = as_doubles(weights + first + start)[0]
            weighted_target = as_doubles(criterion.weighted_targets + first + start)[0]
        sums[start] = count
        sums[start + 1] = weight if criterion.first_stat == 2 else weighted_target
        sums[start + 2] = weighted_target
        sums[start + 3] = abs_doubles(weighted_target - mean * weight)
        transpose(&sums[start])
    for index in range(n_histograms):
        for lane in range(8):
            batch[lane] = offsets[8 * index + lane]
        for lane in range(8):
            (<Doubles*> (bins + batch[lane]))[0] += sums[lane]


cdef inline void add_any_rows(
    Shape* shape,
    const Criterion* criterion,
    Py_ssize_t first,
    Py_ssize_t n_rows,
    const uint32_t* offsets,
    Py_ssize_t n_histograms,
    char* bins,
) noexcept nogil:
    cdef RowSums[4] rows
    cdef size_t[4] batch
    cdef Py_ssize_t index, lane
    for lane in range(n_rows):
        rows[lane] = read_row(shape, criterion, first + lane)
    for index in range(n_histograms):
        for lane in range(n_rows):
            batch[lane] = offsets[8 * index + lane]
        for lane in range(n_rows):
            add_row(shape, criterion, <double*> (bins + batch[lane]), rows[lane])


cdef inline void add_tile(
    const HistogramFill* fill, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t n_histograms
) noexcept nogil:
    cdef Criterion criterion = fill.node_stats.criterion
    cdef const double* weights = get_padded_weights(fill.node_stats)
    cdef const int32_t* codes = fill.node_stats.codes + first * fill.uses_counters
    cdef const uint32_t* offsets
    cdef char* bins = <char*> fill.bins
    cdef Py_ssize_t start = 0
    if fill.uses_counters:
        for start in range(0, n_rows, 8):
            offsets = <uint32_t*> fill.offsets + start * MAX_BATCH_HISTOGRAMS
            if start + 8 <= n_rows:
                count_rows(codes + start, offsets, 8, n_histograms, bins)
            else:
                count_rows(codes + start, offsets, n_rows - start, n_histograms, bins)
        return
    if criterion.shape <= WEIGHTED_SCALAR and criterion.fractions == NULL:
        for start in range(0, n_rows, 8):
            offsets = <uint32_t*> fill.offsets + start * MAX_BATCH_HISTOGRAMS
            add_scalar_rows(
                &criterion, weights, first + start, n_rows - start, offsets, n_histograms, bins
            )
        return
    while start < n_rows:
        offsets = <uint32_t*> fill.offsets + (start & ~7) * MAX_BATCH_HISTOGRAMS + (start & 7)
        if criterion.shape == LABELS and start + 4 <= n_rows:
            add_any_rows(<Labels*> NULL, &criterion, first + start, 4, offsets, n_histograms, bins)
            start += 3
        elif criterion.shape == LABELS:
            add_any_rows(<Labels*> NULL, &criterion, first + start, 1, offsets, n_histograms, bins)
        elif criterion.shape == WEIGHTED_SCALAR:
            add_any_rows(
                <WeightedScalar*> NULL, &criterion, first + start, 1, offsets, n_histograms, bins
            )
        else:
            add_any_rows(<Outputs*> NULL, &criterion, first + start, 1, offsets, n_histograms, bins)
        start += 1


cdef inline void allocate_bins(
    HistogramFill* fill, ValueHistogram* histogram, Py_ssize_t stride
) noexcept nogil:
    histogram.bins = fill.free_bins
    fill.free_bins += (histogram.n_bins + 4) * stride  # `bucket_scan` reads four bins at a time.
    memset(histogram.bins, 0, (histogram.n_bins + 4) * stride * sizeof(double))


cdef inline void fill_histograms(HistogramFill* fill) noexcept nogil:
    cdef Py_ssize_t index, n_rows, n_varying = 0, first = 0
    cdef RankColumn* column
    cdef ValueHistogram* histogram
    if fill.keeps_ranks:
        gather_rows(fill, 0, fill.node_stats.n_rows, True)
    for index in range(fill.count):
        column = fill.columns + index
        histogram = column.histogram
        if fill.keeps_ranks and not narrow_range(column, fill.node_stats.n_rows):
            histogram.is_bounded = histogram.has_missing = False
            histogram.n_bins = 0
            continue
        allocate_bins(fill, histogram, fill.bin_size // sizeof(double))
        column.shift = histogram.shift
        column.missing_bin = histogram.first_bin + histogram.n_bins
        column.origin = (
            <char*> histogram.bins - <char*> fill.bins - histogram.first_bin * fill.bin_size
        )
        fill.columns[n_varying] = column[0]
        n_varying += 1
    fill.count = n_varying
    while n_varying and first < fill.node_stats.n_rows:
        n_rows = min(fill.node_stats.n_rows - first, <Py_ssize_t> TILE_ROWS)
        if fill.keeps_ranks:
            locate_kept_ranks(fill, first, n_rows)
        else:
            gather_rows(fill, first, n_rows, False)
        add_tile(fill, first, n_rows, n_varying)
        first += n_rows


@cython.callspec("TREEFAST_FLATTEN")
cdef void fill_portable(HistogramFill* fill) noexcept nogil:
    fill_histograms(fill)


@cython.callspec("TREEFAST_AVX2")
cdef void fill_avx2(HistogramFill* fill) noexcept nogil:
    fill_histograms(fill)


cdef inline void read_counters(
    const uint64_t* counters, const NodeStatistics* node_stats, ValueHistogram* histogram
) noexcept nogil:
    """Convert one feature's counters to bins of the node's criterion."""
    cdef Py_ssize_t index, first_stat = node_stats.criterion.first_stat
    cdef Py_ssize_t n_stats = node_stats.criterion.width - first_stat
    cdef Py_ssize_t n_classes = node_stats.n_classes
    cdef Py_ssize_t stride = get_bin_stride(&node_stats.criterion)
    cdef const int32_t* classes = node_stats.classes
    cdef Py_ssize_t first_class = classes[0], second_class = classes[1]
    cdef double* bin = histogram.bins
    cdef uint64_t total
    for _ in range(histogram.n_bins + 1):
        total = counters[first_class] + counters[second_class]
        bin[first_stat] = <int32_t> (counters[first_class] >> 32)
        if n_stats > 1:  # The second of two classes has no stat.
            bin[first_stat + 1] = <int32_t> (counters[second_class] >> 32)
            for index in range(2, n_stats):
                total += counters[classes[index]]
                bin[first_stat + index] = <int32_t> (counters[classes[index]] >> 32)
        bin[0] = <int32_t> total
        bin[first_stat - 1] = <int32_t> (total >> 32)
        counters += n_classes
        bin += stride


cdef inline Py_ssize_t count_buckets(const NodeStatistics* node_stats) noexcept nogil:
    """The most buckets that a feature may have, or 0 if the node cannot use buckets."""
    cdef const Criterion* criterion = &node_stats.criterion
    # Bounding signed targets needs their absolute sum, which only scalar bins have.
    if criterion.impurity > ENTROPY and criterion.shape > WEIGHTED_SCALAR:
        return 0
    cdef double count = min(
        6 * sqrt(node_stats.n_rows), 3.0 * node_stats.n_rows / (criterion.width + 1)
    )
    return <Py_ssize_t> max(min(count, <double> MAX_BATCH_SIZE / 2 / criterion.width, 1024.0), 4.0)


cdef inline bint has_histogram(
    const PreparedFeature* feature, const NodeStatistics* node_stats, Py_ssize_t n_buckets
) noexcept nogil:
    if feature.layout != LOW_CARDINALITY and feature.layout != RANKED:
        return False
    if n_buckets and not feature.is_categorical:
        return True
    cdef Py_ssize_t size = feature.n_ranks * get_bin_stride(&node_stats.criterion)
    cdef Py_ssize_t max_size = min(16 * node_stats.n_rows + 256, <Py_ssize_t> MAX_HISTOGRAM_SIZE)
    return feature.layout == LOW_CARDINALITY and size <= max_size


cdef inline int run_fill(
    HistogramFill* fill, HistogramBatch* batch, SplitSearch* search, PreparedFeatures prepared
) except -1 nogil:
    """Allocate for all of the batch's histograms, and sum the rows into those in `fill`."""
    cdef const NodeStatistics* node_stats = search.node_stats
    cdef Py_ssize_t index, n_filled_bins = 0, n_bins = 0, stride = get_bin_stride(search.criterion)
    for index in range(fill.count):
        n_filled_bins += fill.columns[index].max_bins + 6
        n_bins -= fill.columns[index].histogram.n_bins + 6
    for index in range(batch.count):
        n_bins += batch.histograms[index].n_bins + 6
    # A row costs less in a counter than in a bin, but then every counter must be converted.
    cdef Py_ssize_t n_counters = n_filled_bins * node_stats.n_classes
    cdef Py_ssize_t saving = fill.count * node_stats.n_rows * (3 if stride > 4 else 1)
    fill.uses_counters = node_stats.codes != NULL and 2 * n_counters < saving
    cdef Py_ssize_t n_kept = (node_stats.n_rows // 16 + 1) * 16 if fill.keeps_ranks else 0
    cdef Py_ssize_t n_doubles = (n_bins + n_filled_bins) * stride + n_counters * fill.uses_counters
    cdef Py_ssize_t n_ints = fill.count * n_kept + MAX_BATCH_HISTOGRAMS * TILE_ROWS
    cdef char* memory = <char*> reserve(
        &search.workspace.bins, 64 + n_doubles * sizeof(double) + n_ints * sizeof(int32_t)
    )
    cdef int32_t* ranks = <int32_t*> (memory + -<size_t> memory % 64)
    for index in range(fill.count if n_kept else 0):
        fill.columns[index].ranks = fill.columns[index].histogram.ranks = ranks + index * n_kept
    fill.node_stats = node_stats
    fill.row_size = prepared.rank_row_size
    fill.exceeds_cache = fill.row_size > 16 and prepared.n_rows * fill.row_size > MAX_CACHED_BYTES
    fill.bin_size = (node_stats.n_classes if fill.uses_counters else stride) * sizeof(double)
    fill.offsets = ranks + fill.count * n_kept
    fill.bins = fill.free_bins = <double*> (fill.offsets + MAX_BATCH_HISTOGRAMS * TILE_ROWS)
    if fill.count == 0:
        return 0
    if not fill.uses_counters:
        ensure_rows_encoded(node_stats)
    if HAS_AVX2:
        fill_avx2(fill)
    else:
        fill_portable(fill)
    return 0


cdef Py_ssize_t build_histograms(
    HistogramBatch* batch,
    SplitSearch* search,
    ClassHistogramCache cache,
    const uint64_t* cached_counters,
    ExactParams params,
    const int32_t* features,
    Py_ssize_t count,
) except -1 nogil:
    """Build the histograms of the first few `features`. Return how many features that covers.

    `cached_counters` is the node's histogram in `cache`, or NULL.
    """
    cdef const NodeStatistics* node_stats = search.node_stats
    batch.count = batch.n_taken = 0
    if node_stats.n_rows < MIN_ROWS or cache.prepared.n_ranked == 0 or (
        node_stats.criterion.impurity == ABSOLUTE_ERROR
    ):
        return count
    cdef bint is_cached
    cdef bint is_bounded = node_stats.n_rows >= MIN_BOUNDED_ROWS and (
        params.mode == LEARN and not (params.is_c45 or params.is_random)
    )
    cdef Py_ssize_t n_covered = 0, n_doubles = 0, stride = get_bin_stride(&node_stats.criterion)
    cdef Py_ssize_t n_buckets = count_buckets(node_stats) if is_bounded else 0
    cdef Py_ssize_t index, max_bins
    cdef Py_ssize_t n_batches = (count - 1) // <Py_ssize_t> MAX_BATCH_HISTOGRAMS + 1
    cdef const uint64_t* counters
    cdef const PreparedFeature* feature
    cdef ValueHistogram* histogram
    cdef RankColumn[MAX_BATCH_HISTOGRAMS] columns
    cdef HistogramFill fill
    fill.columns = columns
    fill.count = 0
    while n_covered < count and batch.count * n_batches < count and n_doubles <= MAX_BATCH_SIZE:
        index = features[n_covered]
        n_covered += 1
        if cache.prepared.sparse_index is not None and cache.prepared.sparse_index.is_sparse[index]:
            continue  # Reading the feature's record would be a cache miss.
        feature = cache.prepared.features + index
        is_cached = cached_counters != NULL and cache.offsets[index] >= 0
        if is_keyed(cache.prepared, index) or not (
            is_cached or has_histogram(feature, node_stats, n_buckets)
        ):
            continue
        max_bins = max(feature.n_ranks, 1)
        # Up to twice as many exact bins cost less than sorting some buckets.
        if 0 < 2 * n_buckets < max_bins and not (feature.is_categorical or is_cached):
            max_bins = n_buckets
        histogram = &batch.histograms[batch.count]
        batch.count += 1
        histogram.feature = index
        histogram.is_bounded = is_bounded and not feature.is_categorical
        histogram.ranks = NULL
        histogram.bins = NULL
        set_range(histogram, 0, max(feature.n_ranks - 1, 0), max_bins)
        n_doubles += max_bins * stride
        if not is_cached:
            columns[fill.count].histogram = histogram
            columns[fill.count].words = cache.prepared.ranks + feature.rank_offset
            columns[fill.count].mask = feature.rank_mask
            columns[fill.count].max_bins = max_bins
            columns[fill.count].missing_rank = feature.n_ranks
            fill.count += 1
    if batch.count == 0:
        return n_covered
    fill.keeps_ranks = node_stats.n_rows <= MAX_KEPT_ROWS
    run_fill(&fill, batch, search, cache.prepared)
    for index in range(batch.count):
        histogram = &batch.histograms[index]
        if histogram.n_bins == 0:
            continue
        counters = <const uint64_t*> histogram.bins if fill.uses_counters else NULL
        if histogram.bins == NULL:
            counters = cached_counters + cache.offsets[histogram.feature]
        if counters != NULL:
            allocate_bins(&fill, histogram, stride)
            read_counters(counters, node_stats, histogram)
        histogram.has_missing = histogram.bins[histogram.n_bins * stride] > 0
    return n_covered
