"""The extra-trees split: one threshold, uniform between a feature's minimum and maximum in a node.

Where the range allows, it is a float32, so that `random_split_simd` makes the same draw on keys.
"""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.string cimport memset

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    WEIGHTED_SCALAR,
    Labels,
    add_bin,
    add_rows,
    passes_gain_bound,
)
from treefast._engine.data.feature_matrix cimport FeatureRange, load_rows
from treefast._engine.growth.split_record cimport route_by_rank
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.presort.float32_keys cimport decode_key, encode_key_rounded_up
from treefast._engine.split.absolute_error_scan cimport (
    MedianSplits,
    compute_median_splits,
    evaluate_median_split,
)
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    evaluate_candidate,
    exclude_missing_rows,
)
from treefast._engine.support.intrinsics cimport STORE_BATCH
from treefast._engine.support.lanes cimport get_lane
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.simd cimport (
    Float64x2,
    Mask64x2,
    add_where,
    broadcast_pair,
    compare_less_equal,
    load_pair,
    sum_pair,
)


cdef struct RandomThreshold:
    double threshold
    bint missing_goes_left


@cython.callspec("TREEFAST_FLATTEN")
cdef RandomThreshold draw_threshold(
    SplitSearch* search, double minimum, double maximum, bint routes_missing, uint64_t seed
) noexcept nogil:
    """If there is only one value, the threshold separates it from the missing values."""
    cdef Ints low_keys = repeat_int(encode_key_rounded_up(minimum))
    cdef Ints high_keys = repeat_int(encode_key_rounded_up(maximum))
    cdef Ints bits = draw_threshold_bits(seed, repeat_int(search.feature))
    cdef double fraction = (<uint32_t> get_lane(bits, 0) >> 8) / <double> (1 << 24)
    cdef RandomThreshold draw = RandomThreshold(0, False)
    if get_lane(span_many_floats(low_keys, high_keys), 0):
        draw.threshold = decode_key(get_lane(draw_keys(low_keys, high_keys, bits), 0))
    else:
        draw.threshold = (1 - fraction) * max(minimum, -DBL_MAX) + fraction * min(maximum, DBL_MAX)
    if not minimum <= draw.threshold < maximum:
        draw.threshold = minimum if minimum < maximum else INFINITY
    search.missing_child = UNKNOWN
    if routes_missing:
        draw.missing_goes_left = minimum < maximum and get_lane(bits, 0) & 1
        search.missing_child = 1 - draw.missing_goes_left
    return draw


cdef inline bint try_left_sums(SplitSearch* search, double threshold) noexcept nogil:
    """Accept the split whose left child is `search.left` if it is the best so far."""
    cdef SplitCandidate candidate
    if not passes_gain_bound(
        <Labels*> NULL, search.criterion, search.left, search.unit_gain_to_beat
    ):
        return False
    if not evaluate_candidate(search, search.left, &candidate):
        return False
    accept_candidate(search, &candidate, threshold, threshold)
    return True


cdef inline void sum_scalars(
    const Criterion* criterion,
    const double* values,
    Py_ssize_t n_rows,
    double threshold,
    double* left,
) noexcept nogil:
    """Sum the rows whose value is at most the threshold, two at a time and without a branch."""
    cdef Float64x2 limit = broadcast_pair(threshold), ones = broadcast_pair(1)
    cdef Float64x2 counts = broadcast_pair(0), weighted_targets = counts, weights = counts
    cdef Py_ssize_t position, last = n_rows - 1
    cdef double last_goes_left = n_rows & 1 & (values[last] <= threshold)
    cdef Mask64x2 goes_left
    for position in range(0, last, 2):
        goes_left = compare_less_equal(load_pair(values + position), limit)
        counts = add_where(counts, goes_left, ones)
        weighted_targets = add_where(
            weighted_targets, goes_left, load_pair(criterion.weighted_targets + position)
        )
        if criterion.weights != NULL:
            weights = add_where(weights, goes_left, load_pair(criterion.weights + position))
    left[0] = sum_pair(counts) + last_goes_left
    if criterion.weights != NULL:
        left[1] = sum_pair(weights) + last_goes_left * criterion.weights[last]
    left[criterion.first_stat] = (
        sum_pair(weighted_targets) + last_goes_left * criterion.weighted_targets[last]
    )


cdef inline Py_ssize_t partition_positions(
    const double* values, Py_ssize_t n_rows, RandomThreshold draw, int32_t* order
) noexcept nogil:
    """Fill `order` with the left rows from the front and the right ones from the back."""
    cdef Py_ssize_t lane, position, start = 0, n_left = 0
    cdef int32_t[2 * STORE_BATCH] goes_left
    cdef double value
    while start < n_rows:
        for lane in range(min(n_rows - start, 2 * STORE_BATCH)):
            value = values[start + lane]
            goes_left[lane] = value <= draw.threshold
            goes_left[lane] |= draw.missing_goes_left & (value != value)
        for lane in range(min(n_rows - start, 2 * STORE_BATCH)):
            position = start + lane
            order[n_left] = order[n_rows - 1 - position + n_left] = position
            n_left += goes_left[lane]
        start += 2 * STORE_BATCH
    return n_left


cdef int try_random_threshold(
    SplitSearch* search, const MatrixColumn* column, uint64_t seed, Criterion* present_criterion
) except -1 nogil:
    """Return False if the feature is constant. Given `present_criterion`, exclude missing rows."""
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t index, n_left, n_rows = search.n_rows, size = criterion.width * sizeof(double)
    cdef double* values = <double*> reserve(&search.workspace.values, n_rows * sizeof(double))
    cdef FeatureRange value_range = load_rows(column, search.node_stats.rows, n_rows, values)
    cdef bint routes_missing = value_range.has_missing and present_criterion == NULL
    cdef int32_t* order
    cdef SplitCandidate candidate
    cdef MedianSplits splits
    if value_range.minimum > value_range.maximum or (
        value_range.minimum == value_range.maximum and not routes_missing
    ):
        return False
    cdef RandomThreshold draw = draw_threshold(
        search, value_range.minimum, value_range.maximum, routes_missing, seed
    )
    if criterion.shape <= WEIGHTED_SCALAR and criterion.impurity != ABSOLUTE_ERROR and (
        not value_range.has_missing and criterion.fractions == NULL
    ):
        sum_scalars(criterion, values, n_rows, draw.threshold, search.left)
        try_left_sums(search, draw.threshold)
        return True

    order = <int32_t*> reserve(&search.workspace.order, n_rows * sizeof(int32_t))
    n_left = partition_positions(values, n_rows, draw, order)
    if value_range.has_missing and present_criterion != NULL:
        memset(search.left, 0, size)
        n_rows = n_left
        for index in range(n_left, search.n_rows):
            if values[order[index]] != values[order[index]]:
                add_rows(criterion, search.left, order + index, 1)
            else:
                order[n_rows] = order[index]
                n_rows += 1
        exclude_missing_rows(search, present_criterion, search.left)
    if criterion.impurity == ABSOLUTE_ERROR:
        compute_median_splits(search, order, n_rows, &splits)
        if evaluate_median_split(search, &splits, n_left, &candidate):
            accept_candidate(search, &candidate, draw.threshold, draw.threshold)
    else:
        memset(search.left, 0, size)
        add_rows(criterion, search.left, order, n_left)
        try_left_sums(search, draw.threshold)
    return True


cdef void try_random_bin_threshold(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values, uint64_t seed
) noexcept nogil:
    """Make the same draw as `try_random_threshold`, on a histogram."""
    cdef Py_ssize_t width = search.criterion.width, index = 0
    cdef Py_ssize_t n_present = non_empty.count - non_empty.has_missing
    cdef RandomThreshold draw = draw_threshold(
        search,
        values[non_empty.ranks[0]],
        values[non_empty.ranks[n_present - 1]],
        non_empty.has_missing,
        seed,
    )
    for index in range(width):
        search.left[index] = non_empty.bins[n_present][index] if draw.missing_goes_left else 0
    index = 0
    while index < n_present and values[non_empty.ranks[index]] <= draw.threshold:
        add_bin(search.left, non_empty.bins[index], width)
        index += 1
    if try_left_sums(search, draw.threshold):
        route_by_rank(search.best, non_empty.ranks[index - 1] + 1)
