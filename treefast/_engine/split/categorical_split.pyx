"""Finds the best split of a categorical feature: multiway, or binary through `subset_search`.

A feature with many categories is searched on sums shrunk by `category_shrinkage`.
"""

from libc.stdint cimport uint8_t

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    LABELS,
    SQUARED_ERROR,
    Criterion,
    compute_gain,
    compute_multiway_gain,
    compute_split_information,
    copy_bin,
    get_weight,
)
from treefast._engine.growth.category_shrinkage cimport (
    CategorySums,
    SignalEstimate,
    inherit_estimate,
    shrink_category_sums,
)
from treefast._engine.growth.tree_params cimport MULTIWAY, ONE_VS_REST, SUBSETS
from treefast._engine.presort.prepared_features cimport LOW_CARDINALITY
from treefast._engine.split.random_split cimport derive_feature_seed
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    compute_score,
    raise_gain_to_beat,
    regularize_gain,
    set_gain_to_beat,
)
from treefast._engine.split.subset_search cimport (
    BEST_CATEGORY,
    BEST_SUBSET,
    GIVEN_SUBSET,
    RANDOM_CATEGORY,
    RANDOM_ORDER,
    RANDOM_PROJECTION,
    RANDOM_SUBSET,
    SORTED_ORDER,
    SubsetRequest,
    search_subsets,
    sum_left_bins,
)
from treefast._engine.support.memory cimport reserve, reserve_zeroed
from treefast._engine.support.splitmix64 cimport random_bits

cdef enum:
    RANK_BATCH = 256
    # Above this many, the categories that are absent from a node share one empty leaf.
    MAX_SEPARATE_CATEGORIES = 1024


cdef int try_multiway_split(
    SplitSearch* search, const NonEmptyBins* categories, Py_ssize_t n_declared, Branch* branches
) except -1 nogil:
    """Try one child per category, as ID3 and C4.5 do. Two children must have the minimum size.

    Missing values get their own child if `categories` has a bin for them.
    """
    cdef Py_ssize_t index, n_large = 0, n_present = categories.count - categories.has_missing
    cdef double* weights = <double*> reserve(
        &search.workspace.scratch, (categories.count + 1) * sizeof(double)
    )
    cdef SplitCandidate candidate = SplitCandidate(
        compute_multiway_gain(search.criterion, categories.bins, categories.count), 0, 0
    )
    for index in range(categories.count):
        weights[index] = get_weight(search.criterion, categories.bins[index])
        n_large += (
            categories.bins[index][0] >= search.constraints.min_rows
            and weights[index] >= search.constraints.min_weight
        )
    if n_large < 2 or compute_score(search, &candidate) <= search.gain_to_beat:
        return 0
    accept_candidate(search, &candidate, 0, 0)
    weights[categories.count] = search.node_stats.weight - search.criterion.weight
    search.best.information = compute_split_information(weights, categories.count + 1)

    cdef bint lists_all = n_declared <= MAX_SEPARATE_CATEGORIES
    cdef Py_ssize_t n_branches = n_declared if lists_all else n_present
    for index in range(n_branches):
        branches[index] = Branch(index if lists_all else categories.ranks[index], index)
    search.best.n_branches = n_branches
    search.best.missing_child = n_branches if categories.has_missing else UNKNOWN
    search.best.has_rest = n_branches < n_declared
    search.best.n_children = n_branches + categories.has_missing + search.best.has_rest
    return 0


cdef inline int find_grouping(
    SplitSearch* search, SubsetRequest request, const PreparedFeature* feature, ExactParams params
) except -1 nogil:
    if params.grouping == MULTIWAY:
        return try_multiway_split(search, request.categories, feature.n_ranks, request.branches)
    return search_subsets(search, request)


cdef int shrink_categories(
    const SplitSearch* search,
    const NonEmptyBins* categories,
    double penalty,
    SignalEstimate* estimate,
    NonEmptyBins* shrunk,
) except -1 nogil:
    """Copy `categories` to `shrunk` and shrink the bins. Return False if they show no signal."""
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t index, count = categories.count, width = criterion.width
    cdef Py_ssize_t n_doubles = count * width + width + count
    cdef double* sums = <double*> reserve(
        &search.workspace.shrunk_bins, n_doubles * sizeof(double) + count * sizeof(double*)
    )
    shrunk[0] = categories[0]
    shrunk.bins = <double**> (sums + n_doubles)
    for index in range(count):
        shrunk.bins[index] = sums + index * width
        copy_bin(shrunk.bins[index], categories.bins[index], width)
    # The criterion may exclude the rows with a missing value.
    cdef double row_fraction = criterion.total[0] / search.node_stats.fractional_row_count
    return shrink_category_sums(
        CategorySums(sums, count, width, criterion.first_stat),
        search.node_stats.total_squares * row_fraction,
        penalty,
        estimate,
        sums + count * width,
    )


cdef void read_sides(
    const SplitRecord* split, const Branch* branches, const NonEmptyBins* categories, uint8_t* sides
) noexcept nogil:
    """Write each category's child under a binary split, whose branches are in the same order."""
    cdef Py_ssize_t index, branch = 0
    for index in range(categories.count - categories.has_missing):
        sides[index] = 1
        if branch < split.n_branches and branches[branch].level == categories.ranks[index]:
            sides[index] = branches[branch].child
            branch += 1
    if categories.has_missing:
        sides[categories.count - 1] = split.missing_child


cdef double compute_subset_gain(
    const Criterion* criterion, const NonEmptyBins* categories, const uint8_t* sides, double* left
) noexcept nogil:
    sum_left_bins(criterion, categories, sides, left)
    return compute_gain(criterion, left)


cdef double evaluate_unshrunk(
    SplitSearch* search,
    SubsetRequest request,
    const Criterion* criterion,
    const NonEmptyBins* shrunk,
) except? -1 nogil:
    """Give `search.best`, a binary split found on `shrunk`, its true gain. Return its score.

    `criterion` is that of the shrunk search. The gain is negative if there is no valid split.
    """
    cdef SplitRecord* split = search.best
    cdef uint8_t* sides = <uint8_t*> reserve(&search.workspace.shrunk_sides, shrunk.count)
    cdef double score = split.gain
    read_sides(split, request.branches, shrunk, sides)
    split.gain = compute_subset_gain(criterion, request.categories, sides, search.left)
    if search.constraints.is_regularized:
        split.gain = max(regularize_gain(search, search.left, split.gain), score)
    set_gain_to_beat(search, -1)
    if search.criterion.impurity == ABSOLUTE_ERROR:
        score /= max(split.gain, score)  # the fraction of the gain that shrinking leaves
        split.gain = -1
        request.method = GIVEN_SUBSET
        request.sides = sides
        search_subsets(search, request)
        return score * split.gain if split.score > 0 else split.score
    if split.gain < 0:  # Poisson deviance forbids a child whose targets are all zero.
        search_subsets(search, request)
        read_sides(split, request.branches, shrunk, sides)
        return compute_subset_gain(criterion, shrunk, sides, search.left)
    return score


cdef int search_shrunk_categories(
    SplitSearch* search,
    SubsetRequest request,
    const OpenNode* open_node,
    const PreparedFeature* feature,
    ExactParams params,
) except -1 nogil:
    """Choose a split on the shrunk sums. Its score is its gain on those."""
    cdef const NonEmptyBins* categories = request.categories
    cdef SignalEstimate estimate = inherit_estimate(open_node.estimate, search.feature)
    cdef NonEmptyBins shrunk
    if not shrink_categories(search, categories, params.category_penalty, &estimate, &shrunk):
        return 0
    cdef SplitRecord split
    cdef Criterion criterion = search.criterion[0]
    cdef SplitSearch shrunk_search = search[0]
    cdef double min_score = max(search.gain_to_beat, search.tolerance)
    criterion.has_small_counts = False
    if criterion.impurity == ABSOLUTE_ERROR:  # Its bins sum signs, whose gain is in other units.
        criterion.impurity = SQUARED_ERROR
        min_score = search.tolerance
    split.gain = -1
    shrunk_search.best = &split
    shrunk_search.criterion = &criterion
    set_gain_to_beat(&shrunk_search, min_score)
    request.categories = &shrunk
    # A random subset would capture little of the signal. With many classes the best subset splits
    # off one class at a time, and an averaged tree's other splits scatter the rest meanwhile.
    if request.method == RANDOM_SUBSET or (
        request.method == BEST_SUBSET and params.is_averaged and criterion.shape >= LABELS
    ):
        request.method = RANDOM_PROJECTION
    find_grouping(&shrunk_search, request, feature, params)
    if split.gain < 0:
        return 0

    cdef double score = split.gain
    request.categories = categories
    shrunk_search.criterion = search.criterion
    if params.grouping == MULTIWAY:
        split.gain = compute_multiway_gain(search.criterion, categories.bins, categories.count)
    else:
        score = evaluate_unshrunk(&shrunk_search, request, &criterion, &shrunk)
    if split.gain >= 0 and score > search.gain_to_beat:
        split.score = score
        split.estimate = estimate
        search.best[0] = split
        raise_gain_to_beat(search, score)
    return 0


cdef uint64_t find_seen_categories(
    PreparedFeatures prepared,
    const PreparedFeature* feature,
    const int32_t* rows,
    Py_ssize_t n_rows,
) noexcept nogil:
    """A bit for each category in these rows, or 0 if the feature has more than 64."""
    cdef int32_t[RANK_BATCH] ranks
    cdef Py_ssize_t index, count, start = 0
    cdef uint64_t seen = 0
    if feature.layout != LOW_CARDINALITY or feature.n_ranks > 64:
        return 0
    while start < n_rows:
        count = min(n_rows - start, <Py_ssize_t> RANK_BATCH)
        prepared.load_ranks(feature, rows + start, count, ranks)
        for index in range(count):
            seen |= <uint64_t> (ranks[index] < feature.n_ranks) << (ranks[index] & 63)
        start += count
    return seen


cdef int initialize_category_buffers(
    CategoryBuffers* buffers,
    PreparedFeatures prepared,
    ExactParams params,
    const int32_t* rows,
    Py_ssize_t n_rows,
) except -1:
    cdef Py_ssize_t index, n_branches = 0, n_features = prepared.n_features
    cdef const PreparedFeature* features = prepared.features
    buffers.branch_starts = <Py_ssize_t*> reserve(
        &buffers.memory.branch_starts, n_features * sizeof(Py_ssize_t)
    )
    for index in range(n_features):
        buffers.branch_starts[index] = n_branches
        if features[index].is_categorical:
            n_branches += features[index].n_ranks
            buffers.has_shrunk_features |= is_shrunk(features + index, params)
    buffers.branches = <Branch*> reserve(&buffers.memory.branches, n_branches * sizeof(Branch))
    if not (params.is_averaged and buffers.has_shrunk_features) or params.is_random:
        return 0
    buffers.seen = <uint64_t*> reserve_zeroed(&buffers.memory.seen, n_features * sizeof(uint64_t))
    with nogil:
        for index in range(n_features):
            if is_shrunk(features + index, params):
                buffers.seen[index] = find_seen_categories(prepared, features + index, rows, n_rows)
    return 0


cdef int search_fixed_order(
    SplitSearch* search, SubsetRequest request, uint64_t seen
) except -1 nogil:
    """Try thresholds on the categories in a random order or, in half the nodes, sorted by value.

    Such a split overfits no more than one on a numeric feature, so it needs no shrinking. It finds
    signal too weak to estimate in one node, and averaging many trees cancels its noise. Names that
    sort together are often alike, so a sorted split also routes the rest of the `seen` categories.
    """
    cdef double gain_to_beat = search.gain_to_beat
    cdef Branch* branches = request.branches
    cdef Py_ssize_t left_count = 0
    cdef int32_t category, threshold
    request.method = SORTED_ORDER if seen and random_bits(&request.seed) & 1 else RANDOM_ORDER
    search_subsets(search, request)
    if request.method == RANDOM_ORDER or search.gain_to_beat == gain_to_beat:
        return 0
    while left_count < search.best.n_branches and branches[left_count].child == 0:
        left_count += 1
    if left_count == search.best.n_branches:  # Only the missing values go right.
        return 0
    threshold = (branches[left_count - 1].level + branches[left_count].level) // 2
    search.best.n_branches = 0
    while seen:
        category = trailing_zeros(seen)
        branches[search.best.n_branches] = Branch(category, category > threshold)
        search.best.n_branches += 1
        seen &= seen - 1
    return 0


cdef int search_categories(
    SplitSearch* search,
    const OpenNode* open_node,
    const PreparedFeature* feature,
    const NonEmptyBins* categories,
    ExactParams params,
    const CategoryBuffers* buffers,
) except -1 nogil:
    cdef Branch* branches = get_branches(buffers, search.feature)
    cdef bint has_rest = params.grouping == ONE_VS_REST
    cdef SubsetRequest request = SubsetRequest(
        categories,
        BEST_SUBSET,
        has_rest,
        derive_feature_seed(open_node.seed, search.feature),
        NULL,
        branches,
    )
    if has_rest:
        request.method = RANDOM_CATEGORY if params.is_random else BEST_CATEGORY
    elif params.is_random:
        request.method = RANDOM_SUBSET
    if not is_shrunk(feature, params):
        return find_grouping(search, request, feature, params)
    search_shrunk_categories(search, request, open_node, feature, params)
    # Requiring an earlier split keeps an identifier from splitting a node that nothing else can.
    if params.is_averaged and request.method == BEST_SUBSET and params.grouping == SUBSETS and (
        search.gain_to_beat > search.tolerance
    ):
        search_fixed_order(
            search, request, 0 if buffers.seen == NULL else buffers.seen[search.feature]
        )
    return 0
