"""Random splits of eight features at once, one in each lane of a vector of `Float32Keys`.

A first pass over a node's rows finds each feature's range, and a second sums the left children.
In a larger node with one stat, those passes instead put eight rows of one feature in a vector.
"""

cimport cython
from libc.stdint cimport INT32_MAX, INT32_MIN
from libc.string cimport memcpy

from treefast._criterion cimport GINI, SCALAR, SQUARED_ERROR, WEIGHTED_SCALAR, Criterion
from treefast._engine.growth.split_record cimport ALREADY_ROUTED
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.presort.float32_keys cimport MISSING_KEY, NOT_KEYED, decode_key
from treefast._engine.split.categorical_split cimport write_subset
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.random_split cimport (
    derive_feature_seed,
    draw_keys,
    draw_sides,
    draw_threshold_bits,
    span_many_floats,
)
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    compute_floor,
    evaluate_candidate,
)
from treefast._engine.support.intrinsics cimport prefetch, trailing_zeros
from treefast._engine.support.lanes cimport (
    MAX_CACHED_BYTES,
    Doubles,
    Ints,
    add_wrapping,
    as_doubles,
    as_ints,
    compare_equal,
    compare_greater,
    convert_half_to_doubles,
    gather_half_words,
    gather_words,
    get_lane_bits,
    get_mask_bits,
    get_negative_bits,
    keep_if_above,
    keep_unless_half,
    locate_eight_rows,
    mask_lanes_from,
    max_doubles,
    max_ints,
    min_doubles,
    min_ints,
    reduce_add,
    reduce_add_double,
    reduce_max,
    reduce_max_double,
    reduce_min,
    reduce_or,
    repeat_double,
    repeat_int,
)
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.simd cimport count_bits, has_simd

cdef enum:
    TILE_ROWS = 1 << 17  # The keys of a larger node are read twice, one tile at a time.
    PREFETCH_DISTANCE = 32
    MIN_TRANSPOSED_ROWS = 32

cdef bint HAS_SIMD = has_simd()


cdef struct KeyReader:
    const char* matrix
    Py_ssize_t[N_LANES] columns  # offsets in a row
    Py_ssize_t stride
    int32_t[N_LANES] is_rounded
    uint32_t is_categorical  # a set of lanes
    bint compares_lanes
    bint exceeds_cache


cdef struct KeyRanges:
    Ints minimum
    Ints maximum  # plus one, ignoring missing values
    Ints last     # the maximum including missing values
    Ints bits


cdef inline Py_ssize_t get_tile_size(const SplitSearch* search, Py_ssize_t start) noexcept nogil:
    return min(search.n_rows - start, <Py_ssize_t> TILE_ROWS)


cdef inline void prefetch_row(
    const char* row, const KeyReader* reader
) noexcept nogil:
    cdef Py_ssize_t lane
    if reader.stride <= 128:
        prefetch(row)
        prefetch(row + reader.stride - 1)
    else:
        for lane in range(N_LANES):
            prefetch(row + reader.columns[lane])


cdef inline void extend_ranges(KeyRanges* ranges, Ints keys) noexcept nogil:
    ranges.minimum = min_ints(ranges.minimum, keys)
    ranges.maximum = max_ints(ranges.maximum, add_wrapping(keys, repeat_int(1)))
    ranges.last = max_ints(ranges.last, keys)
    ranges.bits |= keys


cdef inline void clear_ranges(KeyRanges* ranges) noexcept nogil:
    ranges.minimum = repeat_int(INT32_MAX)
    ranges.maximum = ranges.last = repeat_int(INT32_MIN)
    ranges.bits = repeat_int(0)


cdef inline void read_transposed(
    RandomSplitBatch* batch,
    const KeyReader* reader,
    const int32_t* rows,
    Py_ssize_t n_rows,
    KeyRanges* ranges,
) noexcept nogil:
    """Copy the keys by feature, padded with the last to a multiple of 8, and find their ranges."""
    cdef Py_ssize_t[8] offsets
    cdef Py_ssize_t start, lane, count = batch.count, n_vectors = batch.column_size // 8
    cdef Ints* keys = as_ints(batch.tile_keys)
    cdef KeyRanges column
    for start in range(0, n_rows, 8):
        if reader.exceeds_cache and start + PREFETCH_DISTANCE + 8 <= n_rows:
            for lane in range(8):
                prefetch_row(
                    reader.matrix + rows[start + PREFETCH_DISTANCE + lane] * reader.stride,
                    reader
                )
        locate_eight_rows(rows + start, n_rows - start, reader.stride, offsets)
        for lane in range(count):
            keys[lane * n_vectors + (start >> 3)] = gather_words(
                reader.matrix + reader.columns[lane], offsets
            )
    for lane in range(count):
        clear_ranges(&column)
        for start in range(lane * n_vectors, (lane + 1) * n_vectors):
            extend_ranges(&column, keys[start])
        (<int32_t*> &ranges.minimum)[lane] = reduce_min(column.minimum)
        (<int32_t*> &ranges.maximum)[lane] = reduce_max(column.maximum)
        (<int32_t*> &ranges.last)[lane] = reduce_max(column.last)
        (<int32_t*> &ranges.bits)[lane] = reduce_or(column.bits)


cdef inline void read_tile(
    RandomSplitBatch* batch,
    const KeyReader* reader,
    const int32_t* rows,
    Py_ssize_t n_rows,
    int n_halves,
    KeyRanges* ranges,
) noexcept nogil:
    """Copy one tile's keys, and extend the ranges to include them."""
    cdef Py_ssize_t position, stride = reader.stride
    cdef Ints* tile_keys = as_ints(batch.tile_keys)
    cdef Py_ssize_t[N_LANES] columns
    memcpy(columns, reader.columns, sizeof(columns))
    cdef Py_ssize_t n_prefetched = max(n_rows - PREFETCH_DISTANCE, 0) if reader.exceeds_cache else 0
    cdef const char* matrix = reader.matrix
    cdef const char* row
    cdef KeyRanges local_ranges = ranges[0]
    cdef Ints keys
    for position in range(n_rows):
        if position < n_prefetched:
            prefetch_row(matrix + rows[position + PREFETCH_DISTANCE] * stride, reader)
        row = matrix + rows[position] * stride
        keys = gather_half_words(row, columns) if n_halves == 1 else gather_words(row, columns)
        tile_keys[position] = keys
        extend_ranges(&local_ranges, keys)
    ranges[0] = local_ranges


cdef inline int32_t draw_subset(uint32_t categories, uint64_t seed) noexcept nogil:
    """Return the categories that go right."""
    cdef uint32_t right = 0, sides = draw_sides(count_bits(categories), seed)
    while categories:
        right |= categories & -categories & -(sides & 1)
        categories &= categories - 1
        sides >>= 1
    return right


cdef inline uint32_t draw_conditions(
    RandomSplitBatch* batch, const KeyReader* reader, const KeyRanges* ranges
) noexcept nogil:
    """Return the lanes that have a split."""
    cdef Ints bits = draw_threshold_bits(batch.seed, as_ints(batch.features)[0])
    cdef Ints maximum = add_wrapping(ranges.maximum, repeat_int(-1))
    cdef Ints has_missing = compare_equal(ranges.last, repeat_int(MISSING_KEY))
    cdef Ints shifts = has_missing & bits & 1
    cdef uint32_t used = (1 << batch.count) - 1, remaining = reader.is_categorical
    cdef uint32_t is_drawn = get_mask_bits(span_many_floats(ranges.minimum, maximum)) & ~remaining
    cdef uint32_t is_constant = get_mask_bits(
        compare_equal(ranges.minimum, repeat_int(MISSING_KEY))
        | compare_equal(ranges.minimum, ranges.last) & ~as_ints(reader.is_rounded)[0]
    )
    cdef int32_t[N_LANES] categories
    cdef Py_ssize_t lane
    as_ints(categories)[0] = ranges.bits
    as_ints(batch.masks)[0] = repeat_int(-1)
    as_ints(batch.shifts)[0] = shifts
    as_ints(batch.seen)[0] = has_missing
    as_ints(batch.thresholds)[0] = add_wrapping(draw_keys(ranges.minimum, maximum, bits), shifts)
    remaining &= ~is_constant
    is_drawn = (is_drawn | remaining) & used
    while remaining:
        lane = trailing_zeros(remaining)
        remaining &= remaining - 1
        batch.seen[lane] = categories[lane]
        batch.thresholds[lane] = 0
        batch.masks[lane] = draw_subset(
            categories[lane], derive_feature_seed(batch.seed, batch.features[lane])
        )
    batch.needs_raw_values = used & ~(is_drawn | is_constant)
    for lane in range(0 if batch.is_skipped == NULL or not is_constant & used else batch.count):
        batch.is_skipped[batch.features[lane]] = is_constant >> lane & 1
    return is_drawn


cdef inline Ints goes_right(Ints keys, Ints masks, Ints shifts, Ints thresholds) noexcept nogil:
    return compare_greater(add_wrapping(keys & masks, shifts), thresholds)


cdef inline void sum_transposed(
    RandomSplitBatch* batch, const SplitSearch* search, Py_ssize_t lane, bint is_weighted
) noexcept nogil:
    cdef const Ints* keys = as_ints(batch.tile_keys + lane * batch.column_size)
    cdef const Doubles* row_weights = as_doubles(search.criterion.weights)
    cdef const Doubles* row_targets = as_doubles(search.criterion.weighted_targets)
    cdef Ints masks = repeat_int(batch.masks[lane]), shifts = repeat_int(batch.shifts[lane])
    cdef Ints thresholds = repeat_int(batch.thresholds[lane]), is_right, counts = repeat_int(0)
    cdef Doubles[2] weighted_targets, weights
    cdef Py_ssize_t vector, last = batch.column_size // 8 - 1
    cdef int half
    for half in range(2):
        weighted_targets[half] = weights[half] = repeat_double(0)
    for vector in range(last + 1):
        is_right = goes_right(keys[vector], masks, shifts, thresholds)
        if vector == last:
            is_right |= mask_lanes_from(search.n_rows - 8 * last)
        counts += is_right
        for half in range(2):
            weighted_targets[half] += keep_unless_half(
                row_targets[2 * vector + half], is_right, half
            )
            if is_weighted:
                weights[half] += keep_unless_half(row_weights[2 * vector + half], is_right, half)
    batch.sums[lane] = batch.column_size + reduce_add(counts)
    batch.sums[N_LANES + lane] = reduce_add_double(weights[0] + weights[1])
    batch.sums[N_LANES * (1 + is_weighted) + lane] = reduce_add_double(
        weighted_targets[0] + weighted_targets[1]
    )


cdef inline void sum_rows(
    RandomSplitBatch* batch,
    const Criterion* criterion,
    Py_ssize_t first,
    Py_ssize_t n_rows,
    int n_halves,
    bint is_weighted,
    Py_ssize_t n_stats,
) noexcept nogil:
    """Add a tile's rows to the left children. Each row has `n_stats`, or 0 if all share one."""
    cdef const Ints* tile_keys = as_ints(batch.tile_keys)
    cdef const double* row_weights = criterion.weights
    cdef const double* row_targets = criterion.weighted_targets
    cdef const int32_t* stat_indexes = criterion.stat_indexes
    cdef Doubles* sums = as_doubles(batch.sums)
    cdef Ints masks = as_ints(batch.masks)[0], shifts = as_ints(batch.shifts)[0]
    cdef Ints is_right, thresholds = as_ints(batch.thresholds)[0], counts = repeat_int(n_rows)
    cdef Doubles[2] weighted_targets, weights
    cdef Py_ssize_t position, index
    cdef double weighted_target, weight = 1
    cdef int half
    for half in range(n_halves):
        weighted_targets[half] = weights[half] = repeat_double(0)
    for position in range(first, first + n_rows):
        is_right = goes_right(tile_keys[position - first], masks, shifts, thresholds)
        counts += is_right
        if is_weighted:
            weight = row_weights[position]
        for half in range(n_halves):
            if is_weighted:
                weights[half] += keep_unless_half(repeat_double(weight), is_right, half)
            if n_stats == 0:
                weighted_targets[half] += keep_unless_half(
                    repeat_double(row_targets[position]), is_right, half
                )
        for index in range(position * n_stats, (position + 1) * n_stats):
            weighted_target = weight if n_stats == 1 else row_targets[index]
            for half in range(n_halves):
                sums[2 * stat_indexes[index] + half] += keep_unless_half(
                    repeat_double(weighted_target), is_right, half
                )
    for half in range(n_halves):
        sums[half] += convert_half_to_doubles(counts, half)
        sums[2 + half] += weights[half]
        sums[2 * criterion.first_stat + half] += weighted_targets[half]


cdef inline void sum_tile(
    RandomSplitBatch* batch, const SplitSearch* search, Py_ssize_t start, int n_halves
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t n_rows = get_tile_size(search, start)
    cdef bint is_weighted = criterion.weights != NULL
    if criterion.shape == SCALAR:  # Each constant gets a loop of its own.
        sum_rows(batch, criterion, start, n_rows, n_halves, False, 0)
    elif criterion.shape == WEIGHTED_SCALAR:
        sum_rows(batch, criterion, start, n_rows, n_halves, True, 0)
    elif criterion.n_outputs == 1:
        sum_rows(batch, criterion, start, n_rows, n_halves, is_weighted, 1)
    else:
        sum_rows(batch, criterion, start, n_rows, n_halves, is_weighted, criterion.n_outputs)


cdef inline uint32_t find_promising_lanes(
    const RandomSplitBatch* batch, const SplitSearch* search, int n_halves, bint compares_lanes
) noexcept nogil:
    """Apply `passes_gain_bound` to every lane. If `compares_lanes`, the bound is the gain."""
    cdef const Criterion* criterion = search.criterion
    cdef const Doubles* sums = as_doubles(batch.sums)
    cdef Doubles weight, deviation, squares, highest = repeat_double(0)
    cdef Doubles[2] bounds
    cdef Py_ssize_t stat
    cdef uint32_t is_below = 0
    cdef int half
    for half in range(n_halves):
        weight = sums[2 * criterion.first_stat - 2 + half]
        squares = repeat_double(0)
        for stat in range(criterion.first_stat, criterion.width):
            deviation = sums[2 * stat + half] - repeat_double(criterion.means[stat]) * weight
            squares += repeat_double(criterion.scales[stat]) * deviation * deviation
        bounds[half] = keep_if_above(
            squares / max_doubles(
                weight * (repeat_double(criterion.weight) - weight), repeat_double(1e-300)
            ),
            min_doubles(sums[half], repeat_double(criterion.total[0]) - sums[half]),
            repeat_double(search.constraints.min_rows - 0.5),
        )
        highest = max_doubles(highest, bounds[half])
    cdef double limit = search.unit_gain_to_beat
    if compares_lanes:
        limit = max(
            limit,
            compute_floor(search, reduce_max_double(highest) * criterion.weight) / criterion.weight,
        )
    for half in range(n_halves):
        is_below |= get_negative_bits(bounds[half] - repeat_double(limit)) << 4 * half
    return ~is_below


cdef inline int run_halves(
    RandomSplitBatch* batch, SplitSearch* search, const KeyReader* reader, int n_halves
) except -1 nogil:
    cdef const int32_t* rows = search.node_stats.rows
    cdef Py_ssize_t index, lane, start = 0
    cdef KeyRanges ranges
    clear_ranges(&ranges)
    if batch.column_size:
        read_transposed(batch, reader, rows, search.n_rows, &ranges)
    while start < search.n_rows and not batch.column_size:
        read_tile(batch, reader, rows + start, get_tile_size(search, start), n_halves, &ranges)
        start += TILE_ROWS
    batch.is_promising = draw_conditions(batch, reader, &ranges)
    if batch.is_promising == 0:
        return 0
    # Every row goes left in a lane without a split, so that it is not valid.
    cdef Ints is_unused = compare_equal(
        repeat_int(batch.is_promising) & get_lane_bits(), repeat_int(0)
    )
    as_ints(batch.thresholds)[0] = max_ints(
        as_ints(batch.thresholds)[0], is_unused ^ <int32_t> INT32_MIN
    )
    ensure_rows_encoded(search.node_stats)
    for index in range(2 * search.criterion.width):
        as_doubles(batch.sums)[index] = repeat_double(0)
    for lane in range(batch.count if batch.column_size else 0):
        if batch.is_promising >> lane & 1 and search.criterion.weights == NULL:
            sum_transposed(batch, search, lane, False)
        elif batch.is_promising >> lane & 1:
            sum_transposed(batch, search, lane, True)
    while start:
        start -= TILE_ROWS
        if start + TILE_ROWS < search.n_rows:  # The last tile's keys are still loaded.
            read_tile(batch, reader, rows + start, TILE_ROWS, 2, &ranges)
        sum_tile(batch, search, start, n_halves)
    batch.is_promising &= find_promising_lanes(batch, search, n_halves, reader.compares_lanes)
    return 0


@cython.callspec("TREEFAST_FLATTEN")
cdef int run_portable(
    RandomSplitBatch* batch, SplitSearch* search, const KeyReader* reader
) except -1 nogil:
    return run_halves(batch, search, reader, 2)


@cython.callspec("TREEFAST_AVX2")
cdef int run_simd(
    RandomSplitBatch* batch, SplitSearch* search, const KeyReader* reader
) except -1 nogil:
    if batch.count <= 4:
        return run_halves(batch, search, reader, 1)
    return run_halves(batch, search, reader, 2)


cdef int run_random_batch(
    RandomSplitBatch* batch,
    Float32Keys keys,
    SplitSearch* search,
    const int32_t* features,
    Py_ssize_t count,
    bint compares_lanes,
) except -1 nogil:
    """Draw and sum splits of the first few keyed features, for `evaluate_lane`.

    `compares_lanes` says that only the best split matters, and that any with enough rows is valid.
    """
    cdef Py_ssize_t index, feature, lane = 0, tile_size = get_tile_size(search, 0)
    cdef const int32_t* layout_indexes = &keys.layout_indexes[0]
    cdef KeyReader reader
    cdef uint32_t is_categorical = 0
    for index in range(count):
        feature = features[index]
        if layout_indexes[feature] != NOT_KEYED:
            batch.features[lane] = feature
            reader.columns[lane] = layout_indexes[feature] * keys.keys.strides[1]
            reader.is_rounded[lane] = -<int32_t> keys.is_rounded[feature]
            is_categorical |= <uint32_t> (keys.n_categories[feature] > 0) << lane
            lane += 1
            if lane == N_LANES:
                break
    batch.count = lane
    batch.n_taken = batch.column_size = 0
    if (
        MIN_TRANSPOSED_ROWS <= search.n_rows <= TILE_ROWS
        and search.criterion.shape <= WEIGHTED_SCALAR
    ):
        tile_size = batch.column_size = (search.n_rows + 7) & ~7
    for lane in range(batch.count, N_LANES):
        reader.columns[lane] = reader.columns[0]
        reader.is_rounded[lane] = batch.features[lane] = 0
    reader.matrix = <char*> &keys.keys[0, 0]
    reader.stride = keys.keys.strides[0]
    reader.exceeds_cache = (
        reader.stride > 16 and reader.stride * keys.keys.shape[0] > MAX_CACHED_BYTES
    )
    reader.is_categorical = is_categorical
    reader.compares_lanes = compares_lanes and search.criterion.impurity in (GINI, SQUARED_ERROR)
    cdef char* memory = <char*> reserve(
        &search.workspace.random_batch,
        N_LANES * ((tile_size + 1) * sizeof(int32_t) + search.criterion.width * sizeof(double)),
    )
    batch.tile_keys = <int32_t*> (memory + -<size_t> memory % 32)
    batch.sums = <double*> (batch.tile_keys + N_LANES * tile_size)
    return run_simd(batch, search, &reader) if HAS_SIMD else run_portable(batch, search, &reader)


cdef void evaluate_lane(
    RandomSplitBatch* batch, Float32Keys keys, SplitSearch* search, Branch* branches
) noexcept nogil:
    """Accept the split of the lane that was taken last if it is the best so far."""
    cdef Py_ssize_t stat, lane = batch.n_taken - 1
    cdef int n_categories = keys.n_categories[search.feature]
    cdef SplitCandidate candidate
    for stat in range(search.criterion.width):
        search.left[stat] = batch.sums[stat * N_LANES + lane]
    if not evaluate_candidate(search, search.left, &candidate):
        return
    cdef double threshold = decode_key(batch.thresholds[lane] - batch.shifts[lane])
    search.missing_child = 1 - batch.shifts[lane] if batch.seen[lane] else UNKNOWN
    accept_candidate(search, &candidate, threshold, threshold)
    batch.best_lane = lane
    if n_categories:
        write_subset(search.best, batch.seen[lane], batch.masks[lane], n_categories, branches)


cdef inline void route_keys(
    const RandomSplitBatch* batch, Py_ssize_t n_rows, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t index, lane = batch.best_lane
    cdef const int32_t* keys = batch.tile_keys + lane * max(batch.column_size, 1)
    cdef uint32_t mask = batch.masks[lane], shift = batch.shifts[lane]
    cdef int32_t threshold = batch.thresholds[lane]
    cdef int32_t* children = batch.children
    for index in range(n_rows):
        children[index] = <int32_t> ((keys[index * stride] & mask) + shift) > threshold


@cython.callspec("TREEFAST_AVX2")
cdef void route_transposed_simd(const RandomSplitBatch* batch, Py_ssize_t n_rows) noexcept nogil:
    route_keys(batch, n_rows, 1)


cdef void assign_children_from_keys(
    const RandomSplitBatch* batch, SplitSearch* search
) noexcept nogil:
    """If `best_lane` still has the best split, find each position's child from the loaded keys."""
    if search.best.feature != batch.features[batch.best_lane] or search.n_rows > TILE_ROWS:
        return
    if HAS_SIMD and batch.column_size:
        route_transposed_simd(batch, search.n_rows)
    else:
        route_keys(batch, search.n_rows, 1 if batch.column_size else N_LANES)
    search.best.routing = ALREADY_ROUTED
