"""Searches a batch of features in a small node; see `small_node.pyx`.

A set of rows is a 64-bit word with a bit for each position. A *key* is a row's rank, or the order
of its category by mean. A *slot* holds the keys and estimates of one feature. Its odd neighbor has
the same feature with the missing values first.
"""

from libc.math cimport NAN
from libc.stdint cimport INT32_MAX, int32_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from treefast._criterion cimport (
    LABELS,
    SCALAR,
    Criterion,
    Labels,
    Scalar,
    Shape,
    WeightedScalar,
    add_row,
    get_bin_width,
    read_row,
)
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport ROUTE_BY_BITS, SplitRecord
from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.split.all_pairs cimport (
    INVALID,
    MAX_SMALL_ROWS,
    PackedRows,
    compute_mean_keys,
    estimate_gains,
    pack_rows,
)
from treefast._engine.split.categorical_split cimport CategoryBuffers, get_branches, write_subset
from treefast._engine.split.feature_dispatch cimport FeatureSource, search_feature
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.partitioner cimport Partitioner
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    SplitSearch,
    accept_candidate,
    evaluate_candidate,
)
from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.lanes cimport (
    Ints,
    as_ints,
    compare_equal,
    compare_greater,
    gather_words,
    get_lane,
    get_mask_bits,
    locate_eight_rows,
    max_ints,
    min_ints,
    reduce_max,
    reduce_min,
    repeat_int,
)


cdef enum:
    MAX_BATCH_FEATURES = 32
    N_SLOTS = 2 * MAX_BATCH_FEATURES


cdef enum FeatureKind:
    NUMERIC
    CATEGORICAL
    GENERAL  # left to `search_feature`


cdef struct KeyColumn:
    const char* words  # that hold the ranks
    const double* values  # by rank, or NULL
    bint is_presorted  # selects the rows' offsets from `words`
    int32_t mask
    int32_t n_ranks  # also the rank of a missing value
    FeatureKind kind


cdef struct SearchState:
    # Vectors come first, so that they are aligned.
    int32_t[N_SLOTS * MAX_SMALL_ROWS] keys
    int32_t[N_SLOTS * MAX_SMALL_ROWS] estimates
    int32_t[N_SLOTS * 8] max_estimates
    int32_t[MAX_SMALL_ROWS] all_ranks  # 0, 1, 2, ...
    PackedRows rows

    # Fixed for a tree.
    void* partitioner
    void* params
    const CategoryBuffers* categories
    const KeyColumn* columns
    FeatureKind max_kind
    bint is_plain  # no feature has categories or missing values
    const int32_t* rank_indexes  # NULL unless some features are presorted
    Py_ssize_t row_stride
    const int32_t* labels
    double weight_scale
    float relative_error  # bounds on the error in the difference of two estimates
    float absolute_error
    float min_subset_gain  # Below this unit gain, rounding may misorder the categories.

    # Fixed for a node.
    bint is_packed
    Py_ssize_t[2][MAX_SMALL_ROWS] offsets  # of the rows' ranks, padded with the last
    uint64_t all_rows
    uint8_t* is_skipped

    # The batch.
    uint64_t has_missing  # a bit for each even slot
    const int32_t* thresholds[N_SLOTS]
    Py_ssize_t[N_SLOTS] n_threshold_vectors


cdef struct Batch:
    SearchState* state
    SplitSearch* search
    const OpenNode* open_node
    const int32_t* features
    Py_ssize_t count
    Py_ssize_t n_vectors  # that hold one key for each row


cdef inline int32_t* get_keys(Batch batch, Py_ssize_t slot) noexcept nogil:
    return batch.state.keys + 8 * batch.n_vectors * slot


cdef inline const int32_t* get_thresholds(Batch batch, Py_ssize_t slot) noexcept nogil:
    if batch.n_vectors == 1:
        return get_keys(batch, slot)
    return batch.state.thresholds[slot]


cdef inline uint64_t find_above(
    const int32_t* keys, Py_ssize_t n_vectors, int32_t limit
) noexcept nogil:
    cdef Py_ssize_t vector
    cdef uint64_t bits = 0
    for vector in range(n_vectors):
        bits |= (
            get_mask_bits(compare_greater(as_ints(keys)[vector], repeat_int(limit))) << 8 * vector
        )
    return bits


cdef inline float view_as_float(int32_t bits) noexcept nogil:
    cdef float value
    memcpy(&value, &bits, sizeof(value))
    return value


cdef inline int32_t compute_cutoff(Batch batch, int32_t max_estimate) noexcept nogil:
    """The lowest estimate of a split that may be the best."""
    cdef float gain = max(
        view_as_float(max(max_estimate, 0)), <float> batch.search.unit_gain_to_beat
    )
    cdef int32_t bits
    gain = gain * (1 - batch.state.relative_error) - batch.state.absolute_error
    memcpy(&bits, &gain, sizeof(bits))
    return max(bits, 0)


# Exact evaluation

cdef inline void sum_rows(
    Shape* shape, const Criterion* criterion, uint64_t positions, double* bin
) noexcept nogil:
    cdef double[3] registers
    cdef double* sums = bin if Shape is Labels else &registers[0]
    memset(sums, 0, get_bin_width(shape, criterion) * sizeof(double))
    while positions:
        add_row(shape, criterion, sums, read_row(shape, criterion, trailing_zeros(positions)))
        positions &= positions - 1
    if Shape is not Labels:
        memcpy(bin, sums, get_bin_width(shape, criterion) * sizeof(double))


cdef inline bint evaluate_rows(
    Batch batch, uint64_t right_rows, SplitCandidate* candidate
) noexcept nogil:
    cdef SplitSearch* search = batch.search
    cdef uint64_t left_rows = batch.state.all_rows ^ right_rows
    if search.best.gain >= 0 and search.best.routing == ROUTE_BY_BITS and (
        search.best.right_rows == right_rows or search.best.right_rows == left_rows
    ):
        return False
    if search.criterion.shape == LABELS:
        sum_rows(<Labels*> NULL, search.criterion, left_rows, search.left)
    elif search.criterion.shape == SCALAR:
        sum_rows(<Scalar*> NULL, search.criterion, left_rows, search.left)
    else:
        sum_rows(<WeightedScalar*> NULL, search.criterion, left_rows, search.left)
    return evaluate_candidate(search, search.left, candidate)


cdef inline void route_by_bits(SplitRecord* split, uint64_t right_rows) noexcept nogil:
    split.routing = ROUTE_BY_BITS
    split.right_rows = right_rows


cdef inline int search_without_estimates(
    Batch batch, int32_t feature
) except -1 nogil:
    cdef FeatureSource source = FeatureSource(batch.open_node, NULL, NULL, batch.state.categories)
    batch.search.feature = feature
    batch.state.is_skipped[feature] = not search_feature(
        batch.search,
        &source,
        <Partitioner> batch.state.partitioner,
        <ExactParams> batch.state.params,
    )
    return 0


# The best splits

cdef inline uint64_t load_ranks(Batch batch, uint64_t* categorical_slots) noexcept nogil:
    """Fill the even slots, and return a bit for each that is not constant."""
    cdef SearchState* state = batch.state
    cdef uint64_t varies, varying = 0, has_missing = 0
    cdef Py_ssize_t index, vector
    cdef uint8_t* is_skipped = state.is_skipped
    cdef bint is_plain = state.is_plain
    cdef KeyColumn column
    cdef Ints keys, first, is_equal, is_missing
    for index in range(batch.count):
        column = state.columns[batch.features[index]]
        is_equal = repeat_int(-1)
        is_missing = repeat_int(0)
        for vector in range(batch.n_vectors):
            keys = (
                gather_words(column.words, &state.offsets[column.is_presorted][8 * vector])
                & column.mask
            )
            as_ints(get_keys(batch, 2 * index))[vector] = keys
            first = repeat_int(get_lane(keys, 0)) if vector == 0 else first
            is_equal &= compare_equal(keys, first)
            is_missing |= compare_equal(keys, repeat_int(column.n_ranks))
        varies = get_mask_bits(is_equal) != 255
        is_skipped[batch.features[index]] = not varies
        varying |= varies << 2 * index
        if not is_plain:
            has_missing |= (varies & (get_mask_bits(is_missing) != 0)) << 2 * index
            categorical_slots[0] |= (varies & (column.kind == CATEGORICAL)) << 2 * index
    state.has_missing = has_missing
    return varying


cdef inline void choose_thresholds(Batch batch, Py_ssize_t slot, int32_t n_ranks) noexcept nogil:
    """Try every rank of the feature if those are fewer than the rows, and otherwise each row's."""
    cdef bint has_few_ranks = batch.n_vectors > 1 and n_ranks <= 8 * (batch.n_vectors - 1)
    batch.state.thresholds[slot] = (
        &batch.state.all_ranks[0] if has_few_ranks else get_keys(batch, slot)
    )
    batch.state.n_threshold_vectors[slot] = (n_ranks + 7) >> 3 if has_few_ranks else batch.n_vectors


cdef inline void order_by_mean(Batch batch, Py_ssize_t slot, int32_t n_codes) noexcept nogil:
    """Replace categories by keys on which the best subset is a threshold.

    The odd slot keeps the categories, followed by the thresholds if those are not the rows' keys.
    """
    cdef SearchState* state = batch.state
    cdef int32_t* keys = get_keys(batch, slot)
    cdef int32_t* codes = get_keys(batch, slot + 1)
    cdef int32_t* category_keys = state.estimates + 8 * batch.n_vectors * (slot + 1)
    cdef float sign = -1 if batch.search.node_stats.value_unit < 0 else 1
    cdef Py_ssize_t index
    for index in range(batch.n_vectors):
        as_ints(codes)[index] = as_ints(keys)[index]
    choose_thresholds(batch, slot, n_codes)
    if get_thresholds(batch, slot) == keys:
        for index in range(batch.n_vectors):
            as_ints(keys)[index] = compute_mean_keys(
                &state.rows, codes, as_ints(codes)[index], sign
            )
        return
    for index in range(state.n_threshold_vectors[slot]):
        as_ints(category_keys)[index] = compute_mean_keys(
            &state.rows, codes, as_ints(batch.state.all_ranks)[index], sign
        )
    state.thresholds[slot] = category_keys
    for index in range(8 * batch.n_vectors):
        keys[index] = category_keys[codes[index]]


cdef inline Ints estimate_slot(Batch batch, Py_ssize_t slot) noexcept nogil:
    """Return the maximum estimate in each lane."""
    cdef SearchState* state = batch.state
    cdef Ints estimates, highest = repeat_int(INVALID)
    cdef Py_ssize_t vector
    for vector in range(1 if batch.n_vectors == 1 else state.n_threshold_vectors[slot]):
        estimates = estimate_gains(
            &state.rows, get_keys(batch, slot), as_ints(get_thresholds(batch, slot))[vector]
        )
        as_ints(state.estimates)[batch.n_vectors * slot + vector] = estimates
        highest = max_ints(highest, estimates)
    as_ints(state.max_estimates)[slot] = highest
    return highest


cdef inline bint try_thresholds(
    Batch batch, Py_ssize_t slot, int32_t cutoff, int32_t* max_left_key
) noexcept nogil:
    """Evaluate the thresholds that reach `cutoff`, lowest first. Return whether any is accepted."""
    cdef SearchState* state = batch.state
    cdef const int32_t* thresholds = get_thresholds(batch, slot)
    cdef Py_ssize_t n_vectors = 1 if batch.n_vectors == 1 else state.n_threshold_vectors[slot]
    cdef uint64_t right_rows, lower, lanes = find_above(
        state.estimates + 8 * batch.n_vectors * slot, n_vectors, cutoff - 1
    )
    cdef int32_t threshold
    cdef bint is_accepted = False
    cdef SplitCandidate candidate
    while lanes:
        lower = lanes
        while lower:
            threshold = thresholds[trailing_zeros(lower)]
            lower &= ~find_above(thresholds, n_vectors, threshold - 1)
        lanes &= find_above(thresholds, n_vectors, threshold)
        right_rows = find_above(get_keys(batch, slot), batch.n_vectors, threshold) & state.all_rows
        if evaluate_rows(batch, right_rows, &candidate):
            batch.search.feature = batch.features[slot >> 1]
            accept_candidate(batch.search, &candidate, 0, 0)
            route_by_bits(batch.search.best, right_rows)
            max_left_key[0] = threshold
            is_accepted = True
    return is_accepted


cdef inline bint look_up_values(
    SplitRecord* split, const KeyColumn* column, int32_t max_left_rank, int32_t min_right_rank
) noexcept nogil:
    """Set the values on either side of a threshold, unless they must be read from X."""
    if column.values == NULL:
        return False
    split.max_left_value = column.values[max_left_rank]
    split.min_right_value = (
        column.values[min_right_rank] if min_right_rank < column.n_ranks else NAN
    )
    return True


cdef inline void describe_threshold(
    Batch batch, Py_ssize_t slot, int32_t threshold
) noexcept nogil:
    """Find the values on either side of the best split, or else rows that have them."""
    cdef SplitRecord* best = batch.search.best
    cdef const int32_t* keys = get_keys(batch, slot)
    cdef Ints is_right, below = repeat_int(-1), above = repeat_int(INT32_MAX)
    cdef Py_ssize_t vector
    for vector in range(batch.n_vectors):
        is_right = compare_greater(as_ints(keys)[vector], repeat_int(threshold))
        below = max_ints(below, as_ints(keys)[vector] | is_right)
        above = min_ints(above, (as_ints(keys)[vector] | ~is_right) & <int32_t> INT32_MAX)
    best.missing_child = 1 - (slot & 1) if batch.state.has_missing >> (slot & ~1) & 1 else UNKNOWN
    if look_up_values(
        best, batch.state.columns + best.feature, reduce_max(below), reduce_min(above)
    ):
        return
    cdef uint64_t max_left = find_above(keys, batch.n_vectors, reduce_max(below) - 1)
    cdef uint64_t min_right = ~find_above(keys, batch.n_vectors, reduce_min(above))
    best.max_left_row = batch.open_node.rows[trailing_zeros(max_left & ~best.right_rows)]
    best.min_right_row = batch.open_node.rows[trailing_zeros(min_right & best.right_rows)]


cdef inline void describe_subset(Batch batch, Py_ssize_t slot) noexcept nogil:
    cdef SplitRecord* best = batch.search.best
    cdef const int32_t* codes = get_keys(batch, slot + 1)
    cdef uint32_t categories = 0, right = 0
    cdef Py_ssize_t position
    for position in range(batch.state.rows.count):
        categories |= 1U << codes[position]
        right |= <uint32_t> (best.right_rows >> position & 1) << codes[position]
    write_subset(
        best,
        categories,
        right,
        batch.state.columns[best.feature].n_ranks,
        get_branches(batch.state.categories, best.feature),
    )


cdef inline int pack_node(Batch batch) except -1 nogil:
    cdef SearchState* state = batch.state
    cdef const int32_t* rows = batch.open_node.rows
    cdef Py_ssize_t start, n_rows = batch.search.n_rows
    ensure_rows_encoded(batch.search.node_stats)
    pack_rows(&state.rows, batch.search.node_stats, state.weight_scale)
    state.all_rows = ~<uint64_t> 0 >> 64 - n_rows
    state.is_packed = True
    for start in range(0, 8 * batch.n_vectors, 8):
        locate_eight_rows(rows + start, n_rows - start, state.row_stride, &state.offsets[0][start])
    for start in range(0 if state.rank_indexes == NULL else 8 * batch.n_vectors):
        state.offsets[1][start] = sizeof(int32_t) * state.rank_indexes[rows[min(start, n_rows - 1)]]
    return 0


cdef inline Py_ssize_t pop_slot(uint64_t* slots) noexcept nogil:
    cdef Py_ssize_t slot = trailing_zeros(slots[0])
    slots[0] &= slots[0] - 1
    return slot


cdef inline int32_t get_rank_count(Batch batch, Py_ssize_t slot) noexcept nogil:
    return batch.state.columns[batch.features[slot >> 1]].n_ranks


cdef inline void move_missing_first(Batch batch, Py_ssize_t slot) noexcept nogil:
    """Copy the keys to the odd slot, with -1 for the missing values."""
    cdef int32_t n_ranks = get_rank_count(batch, slot)
    cdef const Ints* keys = as_ints(get_keys(batch, slot))
    cdef Ints* copies = as_ints(get_keys(batch, slot + 1))
    cdef Py_ssize_t vector
    choose_thresholds(batch, slot + 1, n_ranks)
    for vector in range(batch.n_vectors):
        copies[vector] = keys[vector] | compare_equal(keys[vector], repeat_int(n_ranks))


cdef inline uint64_t fill_slots(Batch batch, uint64_t* categorical_slots) noexcept nogil:
    """Set the keys and thresholds, and return the slots that have any split."""
    cdef uint64_t slots = load_ranks(batch, categorical_slots), remaining = categorical_slots[0]
    cdef Py_ssize_t slot
    for slot in range(0, 2 * batch.count if batch.n_vectors > 1 else 0, 2):
        choose_thresholds(batch, slot, get_rank_count(batch, slot))
    while remaining:
        slot = pop_slot(&remaining)
        order_by_mean(batch, slot, get_rank_count(batch, slot) + 1)
    remaining = batch.state.has_missing & ~categorical_slots[0]
    slots |= remaining << 1
    while remaining:
        move_missing_first(batch, pop_slot(&remaining))
    return slots


cdef inline uint64_t find_promising_slots(
    Batch batch, uint64_t slots, int32_t* cutoff
) noexcept nogil:
    """Estimate every split, set the cutoff, and return the slots with a split that reaches it."""
    cdef uint64_t lanes, promising = 0, remaining = slots
    cdef Ints highest = repeat_int(INVALID)
    cdef Py_ssize_t slot
    while remaining:
        highest = max_ints(highest, estimate_slot(batch, pop_slot(&remaining)))
    cutoff[0] = compute_cutoff(batch, reduce_max(highest))
    while slots:
        slot = pop_slot(&slots)
        lanes = find_above(batch.state.max_estimates + 8 * slot, 1, cutoff[0] - 1)
        promising |= <uint64_t> (lanes != 0) << slot
    return promising


cdef inline int search_batch(Batch batch) except -1 nogil:
    cdef Py_ssize_t slot, best_slot = -1
    cdef int32_t cutoff = 0, threshold = 0
    cdef uint64_t categorical_slots = 0, unreliable_slots = 0
    if not batch.state.is_packed:
        pack_node(batch)
    cdef uint64_t slots = fill_slots(batch, &categorical_slots)
    slots = find_promising_slots(batch, slots, &cutoff)
    if view_as_float(cutoff) < batch.state.min_subset_gain:
        unreliable_slots = categorical_slots
    slots |= unreliable_slots
    while slots:
        slot = pop_slot(&slots)
        if unreliable_slots >> slot & 1:
            search_without_estimates(batch, batch.features[slot >> 1])
        elif try_thresholds(batch, slot, cutoff, &threshold):
            best_slot = slot
    if best_slot < 0 or batch.search.best.routing != ROUTE_BY_BITS:
        return 0
    if categorical_slots >> best_slot & 1:
        describe_subset(batch, best_slot)
    else:
        describe_threshold(batch, best_slot, threshold)
    return 0
