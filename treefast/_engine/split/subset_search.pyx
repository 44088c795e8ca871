"""Partitions a feature's categories into two subsets. Missing values count as one more category.

With one stat (regression, or two classes) the best subset is a prefix of the categories sorted by
mean. With more there is no such order: a few categories are searched exhaustively, and many by
local search. A category's *side* is its child: 0 for left and 1 for right.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    WEIGHTED_SCALAR,
    compute_bin_score,
    compute_multiway_gain,
    copy_bin,
    get_weight,
    subtract_bin,
)
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.split.absolute_error_categories cimport compute_category_preferences
from treefast._engine.split.absolute_error_scan cimport (
    MedianSplits,
    compute_median_splits,
    evaluate_median_split,
)
from treefast._engine.split.node_statistics cimport SortedTargets, get_sorted_targets
from treefast._engine.split.random_split cimport MAX_DRAWN_SIDES, draw_sides
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    evaluate_candidate,
    set_gain_to_beat,
)
from treefast._engine.split.value_histogram cimport get_bin_index, scan_bins
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.splitmix64 cimport random_below, random_bits, random_uniform
from treefast._engine.support.thread_pool cimport ThreadPool

cdef enum:
    MAX_EXHAUSTIVE = 13  # twelve categories and the missing values
    MAX_STARTS = 8
    MAX_START_WORK = 1 << 15  # of starts x categories x stats, unless there is only one start
    MAX_ROUNDS = 16
    MIN_WORK_TO_CHECK = 500


cdef struct SubsetSearch:
    SplitSearch* search
    const Criterion* criterion
    const NonEmptyBins* categories
    Py_ssize_t count
    uint8_t* sides  # of each category in the best split so far
    uint8_t* trial_sides
    double* keys
    int32_t* order  # the categories, sorted by key
    double** bins   # their bins
    uint64_t* scratch
    double* sums  # scratch for MAX_EXHAUSTIVE + 1 bins


cdef inline int check_interrupt(const SplitSearch* search, Py_ssize_t work) except -1 nogil:
    """Check for Ctrl-C before a pass over `work` items, unless the pass is short."""
    if work > MIN_WORK_TO_CHECK:
        (<ThreadPool> search.thread_pool).check_interrupt(search.worker)
    return 0


cdef inline void list_ordered_bins(SubsetSearch* subsets) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(subsets.count):
        subsets.bins[index] = subsets.categories.bins[subsets.order[index]]


cdef void sort_categories(SubsetSearch* subsets) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(subsets.count):
        subsets.order[index] = index
    sort_by_value(subsets.keys, subsets.order, subsets.count, subsets.scratch)
    list_ordered_bins(subsets)


cdef void assign_prefix_left(SubsetSearch* subsets, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(subsets.count):
        subsets.sides[subsets.order[index]] = index >= length


cdef int scan_ordered_prefixes(SubsetSearch* subsets) except -1 nogil:
    """Try each prefix of `subsets.order`. Return whether one was accepted."""
    cdef NonEmptyBins ordered = NonEmptyBins(
        subsets.count, subsets.order, subsets.bins, False, NULL, NULL
    )
    cdef Py_ssize_t length = scan_bins(subsets.search, &ordered, NULL)
    if length:
        assign_prefix_left(subsets, length)
    return length > 0


cdef int scan_prefixes(SubsetSearch* subsets) except -1 nogil:
    sort_categories(subsets)
    return scan_ordered_prefixes(subsets)


cdef inline double project_mean(
    const Criterion* criterion, const double* bin, const double* direction
) noexcept nogil:
    cdef Py_ssize_t stat
    cdef double total = 0
    for stat in range(criterion.first_stat, criterion.width):
        total += direction[stat] * bin[stat]
    return total / get_weight(criterion, bin)


cdef void set_keys_by_mean(SubsetSearch* subsets, Py_ssize_t stat, double sign) noexcept nogil:
    cdef Py_ssize_t index
    cdef const double* bin
    for index in range(subsets.count):
        bin = subsets.categories.bins[index]
        # Means lie in [-1, 1]. Adding 6144 rounds away the bits in which equal means may differ.
        subsets.keys[index] = sign * bin[stat] / get_weight(subsets.criterion, bin) + 6144


cdef bint try_left_sums(SplitSearch* search, const double* left) noexcept nogil:
    cdef SplitCandidate candidate
    if not evaluate_candidate(search, left, &candidate):
        return False
    accept_candidate(search, &candidate, 0, 0)
    return True


# Exhaustive search

cdef void branch_on_category(
    SubsetSearch* subsets,
    Py_ssize_t depth,
    const double* left,
    const double* right,
    double left_score,
    double right_score,
    int right_mask,
) noexcept nogil:
    """Branch and bound: try both sides for each category from `depth` on.

    `keys[depth]` is the score of the unassigned categories if each had its own child. Merging never
    adds gain, so a branch that is below the gain to beat even then is pruned.
    """
    cdef const Criterion* criterion = subsets.criterion
    cdef double* merged = subsets.sums + (depth + 1) * criterion.width
    cdef Py_ssize_t index
    if left_score + right_score + subsets.keys[depth] < subsets.search.gain_to_beat:
        return
    if depth == subsets.count:
        if try_left_sums(subsets.search, left):
            for index in range(subsets.count):
                subsets.sides[subsets.order[index]] = right_mask >> index & 1
        return
    copy_bin(merged, left, criterion.width)
    add_bin(merged, subsets.bins[depth], criterion.width)
    branch_on_category(
        subsets,
        depth + 1,
        merged,
        right,
        compute_bin_score(criterion, merged),
        right_score,
        right_mask,
    )
    if depth == 0:  # The other branch would repeat these splits, mirrored.
        return
    copy_bin(merged, right, criterion.width)
    add_bin(merged, subsets.bins[depth], criterion.width)
    right_mask |= 1 << depth
    branch_on_category(
        subsets,
        depth + 1,
        left,
        merged,
        left_score,
        compute_bin_score(criterion, merged),
        right_mask,
    )


cdef void try_every_subset(SubsetSearch* subsets) noexcept nogil:
    cdef const Criterion* criterion = subsets.criterion
    cdef Py_ssize_t index
    for index in range(subsets.count):  # Heavy categories tighten the bound soonest.
        subsets.keys[index] = -<float> (
            get_weight(criterion, subsets.categories.bins[index]) / criterion.weight
        )
    sort_categories(subsets)
    subsets.keys[subsets.count] = criterion.entropy
    for index in reversed(range(subsets.count)):
        subsets.keys[index] = subsets.keys[index + 1] + compute_bin_score(
            criterion, subsets.bins[index]
        )
    memset(subsets.sums, 0, criterion.width * sizeof(double))
    branch_on_category(subsets, 0, subsets.sums, subsets.sums, 0, 0, 0)


# Local search

cdef void set_keys_by_contrast(SubsetSearch* subsets) noexcept nogil:
    """Project each category on the line that joins the two sides' means."""
    cdef const Criterion* criterion = subsets.criterion
    cdef double* contrast = subsets.sums
    cdef Py_ssize_t index, stat
    sum_left_bins(subsets.criterion, subsets.categories, subsets.sides, contrast)
    for stat in range(criterion.first_stat, criterion.width):
        contrast[stat] -= criterion.means[stat] * get_weight(criterion, contrast)
        contrast[stat] *= criterion.scales[stat]
    for index in range(subsets.count):
        subsets.keys[index] = -project_mean(criterion, subsets.categories.bins[index], contrast)


cdef bint move_single_categories(SubsetSearch* subsets) noexcept nogil:
    """Move each category to the other side if that raises the gain. Return whether any moved."""
    cdef Py_ssize_t index, width = subsets.criterion.width
    cdef double* left = subsets.sums
    cdef double* trial = left + width
    cdef bint has_moved = False
    sum_left_bins(subsets.criterion, subsets.categories, subsets.sides, left)
    for index in range(subsets.count):
        copy_bin(trial, left, width)
        if subsets.sides[index]:
            add_bin(trial, subsets.categories.bins[index], width)
        else:
            subtract_bin(trial, subsets.categories.bins[index], width)
        if try_left_sums(subsets.search, trial):
            subsets.sides[index] ^= 1
            left, trial = trial, left
            has_moved = True
    return has_moved


cdef Py_ssize_t take_largest_stat(const Criterion* criterion, uint8_t* is_taken) noexcept nogil:
    cdef Py_ssize_t stat, largest = criterion.first_stat
    cdef float max_mean = -1  # float32, so that rounding error breaks no tie
    for stat in range(criterion.first_stat, criterion.width):
        if not is_taken[stat] and <float> fabs(criterion.means[stat]) > max_mean:
            max_mean = fabs(criterion.means[stat])
            largest = stat
    is_taken[largest] = True
    return largest


cdef int search_locally(SubsetSearch* subsets) except -1 nogil:
    """For each of the largest stats, start from the best prefix by its mean and hill-climb."""
    cdef const Criterion* criterion = subsets.criterion
    cdef uint8_t* is_taken = <uint8_t*> (subsets.sums + 2 * criterion.width)
    cdef SplitSearch search = subsets.search[0]
    cdef SubsetSearch local = subsets[0]
    cdef SplitRecord best
    search.best = &best
    local.search = &search
    local.sides = subsets.trial_sides
    memset(is_taken, 0, criterion.width)
    cdef Py_ssize_t n_starts = max(MAX_START_WORK // (subsets.count * criterion.width), 1)
    for _ in range(min(criterion.width - criterion.first_stat, <Py_ssize_t> MAX_STARTS, n_starts)):
        set_gain_to_beat(&search, -1)
        set_keys_by_mean(&local, take_largest_stat(criterion, is_taken), 1)
        if not scan_prefixes(&local):
            continue
        for _round in range(MAX_ROUNDS):
            check_interrupt(&search, subsets.count * criterion.width)
            set_keys_by_contrast(&local)
            if not scan_prefixes(&local) and not move_single_categories(&local):
                break
        sum_left_bins(local.criterion, local.categories, local.sides, local.sums)
        if try_left_sums(subsets.search, local.sums):
            memcpy(subsets.sides, local.sides, subsets.count)
    return 0


# Absolute error

cdef int scan_median_prefixes(
    SubsetSearch* subsets, Py_ssize_t first, Py_ssize_t last
) except -1 nogil:
    """Sort the categories by key and try the prefixes whose length is from `first` to `last`."""
    cdef SplitSearch* search = subsets.search
    cdef NonEmptyBins categories = subsets.categories[0]
    cdef int32_t* ends = <int32_t*> subsets.scratch
    cdef int32_t* rows = <int32_t*> reserve(
        &search.workspace.order, search.node_stats.n_rows * sizeof(int32_t)
    )
    cdef Py_ssize_t index, position, n_rows = 0
    cdef SplitCandidate candidate
    cdef MedianSplits splits
    check_interrupt(search, search.node_stats.n_rows * search.criterion.n_outputs)
    sort_categories(subsets)
    memset(ends, 0, (subsets.count + 1) * sizeof(int32_t))
    for position in range(search.node_stats.n_rows):
        ends[get_bin_index(&categories, position)] += 1
    for index in range(subsets.count):
        n_rows += ends[subsets.order[index]]
        ends[subsets.order[index]] = n_rows - ends[subsets.order[index]]
    for position in range(search.node_stats.n_rows):
        index = get_bin_index(&categories, position)
        if index < subsets.count:
            rows[ends[index]] = position
            ends[index] += 1
    compute_median_splits(search, rows, n_rows, &splits)
    position = 0
    for index in range(first, last + 1):
        if evaluate_median_split(search, &splits, ends[subsets.order[index - 1]], &candidate):
            accept_candidate(search, &candidate, 0, 0)
            position = index
    if position:
        assign_prefix_left(subsets, position)
    return 0


cdef int set_keys_by_preference(SubsetSearch* subsets, Py_ssize_t output) except -1 nogil:
    cdef SplitSearch* search = subsets.search
    cdef NonEmptyBins categories = subsets.categories[0]
    cdef SortedTargets sorted_targets = get_sorted_targets(search.node_stats, output)
    cdef Py_ssize_t rank, n_ranked = search.node_stats.n_rows, n_rows = 0
    cdef double* targets = <double*> reserve(
        &search.workspace.reordered, n_ranked * (2 * sizeof(double) + sizeof(int32_t))
    )
    cdef double* weights = targets + n_ranked
    cdef int32_t* indexes = <int32_t*> (weights + n_ranked)
    for rank in range(n_ranked):
        targets[n_rows] = sorted_targets.targets[rank]
        weights[n_rows] = sorted_targets.weights[rank]
        indexes[n_rows] = get_bin_index(&categories, sorted_targets.positions[rank])
        n_rows += indexes[n_rows] < subsets.count
    return compute_category_preferences(
        targets, weights, indexes, n_rows, subsets.count, subsets.keys
    )


# Given subsets

cdef int try_sides(SubsetSearch* subsets, const uint8_t* sides) except -1 nogil:
    """Try one assignment of categories to sides, and keep it if it is the best so far."""
    cdef Py_ssize_t index, n_left = 0
    cdef double gain_to_beat = subsets.search.gain_to_beat
    if subsets.criterion.impurity == ABSOLUTE_ERROR:
        for index in range(subsets.count):
            subsets.keys[index] = sides[index]
            n_left += 1 - sides[index]
        scan_median_prefixes(subsets, n_left, n_left)
    else:
        sum_left_bins(subsets.criterion, subsets.categories, sides, subsets.sums)
        try_left_sums(subsets.search, subsets.sums)
    if subsets.search.gain_to_beat != gain_to_beat:
        memcpy(subsets.sides, sides, subsets.count)
    return 0


cdef int try_random_subset(SubsetSearch* subsets, uint64_t seed) except -1 nogil:
    cdef uint8_t* sides = subsets.trial_sides
    cdef Py_ssize_t index, n_drawn = min(subsets.count, <Py_ssize_t> MAX_DRAWN_SIDES)
    cdef uint32_t drawn = draw_sides(n_drawn, seed)
    for index in range(subsets.count):
        sides[index] = (drawn >> index if index < n_drawn else random_bits(&seed)) & 1
    return try_sides(subsets, sides)


cdef int try_random_projection(SubsetSearch* subsets, uint64_t seed) except -1 nogil:
    cdef const Criterion* criterion = subsets.criterion
    cdef uint8_t* sides = subsets.trial_sides
    cdef double* direction = subsets.sums
    cdef Py_ssize_t index, stat
    cdef double key, min_key = INFINITY, max_key = -INFINITY
    for stat in range(criterion.first_stat, criterion.width):
        direction[stat] = random_uniform(&seed) - 0.5
    for index in range(subsets.count):
        key = subsets.keys[index] = project_mean(
            criterion, subsets.categories.bins[index], direction
        )
        min_key = min(min_key, key)
        max_key = max(max_key, key)
    cdef double threshold = min_key + random_uniform(&seed) * (max_key - min_key)
    for index in range(subsets.count):
        sides[index] = subsets.keys[index] > threshold
    return try_sides(subsets, sides) if min_key <= threshold < max_key else 0


cdef int try_fixed_order(SubsetSearch* subsets, bint is_shuffled, uint64_t seed) except -1 nogil:
    """Try the prefixes of an order that does not depend on the targets."""
    cdef Py_ssize_t index, other
    for index in range(subsets.count):
        other = random_below(&seed, index + 1) if is_shuffled else index
        subsets.order[index] = subsets.order[other]
        subsets.order[other] = index
    if subsets.criterion.impurity == ABSOLUTE_ERROR:
        for index in range(subsets.count):
            subsets.keys[subsets.order[index]] = index
        return scan_median_prefixes(subsets, 1, subsets.count - 1)
    list_ordered_bins(subsets)
    return scan_ordered_prefixes(subsets)


cdef int try_single_categories(
    SubsetSearch* subsets, Py_ssize_t first, Py_ssize_t last
) except -1 nogil:
    """Split off each category from `first` up to `last`, alone and with the missing values."""
    cdef const NonEmptyBins* categories = subsets.categories
    cdef Py_ssize_t index, missing = subsets.count - 1, width = subsets.criterion.width
    cdef uint8_t* sides = subsets.trial_sides
    cdef Py_ssize_t best = -1, best_with_missing = -1, with_missing
    cdef double gain_to_beat
    for index in range(first, last):
        for with_missing in range(
            1 + (categories.has_missing and index != missing and subsets.count > 2)
        ):
            gain_to_beat = subsets.search.gain_to_beat
            if subsets.criterion.impurity == ABSOLUTE_ERROR:
                isolate_category(sides, subsets.count, index, with_missing)
                try_sides(subsets, sides)
            else:
                copy_bin(subsets.sums, categories.bins[index], width)
                if with_missing:
                    add_bin(subsets.sums, categories.bins[missing], width)
                try_left_sums(subsets.search, subsets.sums)
            if subsets.search.gain_to_beat != gain_to_beat:
                best, best_with_missing = index, with_missing
    if best >= 0:
        isolate_category(subsets.sides, subsets.count, best, best_with_missing)
    return 0


cdef inline void isolate_category(
    uint8_t* sides, Py_ssize_t count, Py_ssize_t index, bint with_last
) noexcept nogil:
    memset(sides, 1, count)
    sides[count - 1] = not with_last
    sides[index] = 0


cdef int find_best_subset(SubsetSearch* subsets) except -1 nogil:
    cdef const Criterion* criterion = subsets.criterion
    cdef SplitSearch* search = subsets.search
    cdef Py_ssize_t output
    cdef bint has_order = criterion.shape <= WEIGHTED_SCALAR
    if criterion.impurity == ABSOLUTE_ERROR:
        for output in range(criterion.n_outputs):
            set_keys_by_preference(subsets, output)
            scan_median_prefixes(subsets, 1, subsets.count - 1)
        return 0
    cdef double max_gain = compute_multiway_gain(criterion, subsets.categories.bins, subsets.count)
    if max_gain < search.gain_to_beat:
        return 0
    if subsets.count <= MAX_EXHAUSTIVE and (not has_order or search.constraints.needs_every_subset):
        try_every_subset(subsets)
    elif has_order:
        set_keys_by_mean(
            subsets, criterion.first_stat, -1 if search.node_stats.value_unit < 0 else 1
        )
        scan_prefixes(subsets)
    else:
        search_locally(subsets)
    return 0


cdef void write_branches(
    const SubsetSearch* subsets, bint has_rest, Branch* branches
) noexcept nogil:
    cdef const NonEmptyBins* categories = subsets.categories
    cdef SplitRecord* best = subsets.search.best
    cdef Py_ssize_t index
    best.missing_child = UNKNOWN
    if categories.has_missing:
        best.missing_child = subsets.sides[categories.count - 1]
    best.has_rest = has_rest
    for index in range(categories.count - categories.has_missing):
        if not (has_rest and subsets.sides[index]):
            branches[best.n_branches] = Branch(categories.ranks[index], subsets.sides[index])
            best.n_branches += 1
    if best.n_branches == 0:  # Only missing values go left, but a split needs a branch.
        branches[0] = Branch(categories.ranks[0], 1)
        best.n_branches = 1


cdef int search_subsets(SplitSearch* search, SubsetRequest request) except -1 nogil:
    """Accept the best subset if it exceeds the gain to beat, and write `request.branches`.

    Under absolute error, `request.categories` must come from `build_compact_histogram`.
    """
    cdef Py_ssize_t index, count = request.categories.count
    cdef Py_ssize_t n_sums = (MAX_EXHAUSTIVE + 1) * search.criterion.width
    cdef double gain_to_beat = search.gain_to_beat
    cdef SubsetSearch subsets
    subsets.search = search
    subsets.criterion = search.criterion
    subsets.categories = request.categories
    subsets.count = count
    cdef size_t item_size = (
        sizeof(double*) + 2 * sizeof(uint64_t) + sizeof(int32_t) + 2 * sizeof(uint8_t)
    )
    subsets.sums = <double*> reserve(
        &search.workspace.scratch, (n_sums + count + 1) * sizeof(double) + count * item_size
    )
    subsets.keys = subsets.sums + n_sums
    subsets.bins = <double**> (subsets.keys + count + 1)
    subsets.scratch = <uint64_t*> (subsets.bins + count)
    subsets.order = <int32_t*> (subsets.scratch + 2 * count)
    subsets.sides = <uint8_t*> (subsets.order + count)
    subsets.trial_sides = subsets.sides + count
    if request.method == BEST_SUBSET:
        find_best_subset(&subsets)
    elif request.method == RANDOM_SUBSET:
        try_random_subset(&subsets, request.seed)
    elif request.method == BEST_CATEGORY:
        try_single_categories(&subsets, 0, count)
    elif request.method == RANDOM_CATEGORY:
        index = random_below(&request.seed, count)
        try_single_categories(&subsets, index, index + 1)
    elif request.method == RANDOM_PROJECTION:
        try_random_projection(&subsets, request.seed)
    elif request.method in (RANDOM_ORDER, SORTED_ORDER):
        try_fixed_order(&subsets, request.method == RANDOM_ORDER, request.seed)
    else:
        try_sides(&subsets, request.sides)
    if search.gain_to_beat != gain_to_beat:
        write_branches(&subsets, request.has_rest, request.branches)
    return 0
