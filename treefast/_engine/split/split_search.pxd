"""The state that every split search shares: the constraints, and the best candidate so far.

Terms, in addition to *bin* and *stat* from `_criterion.pxd`:

- position: a row's index in its node's row list.
- rank: a value's index among its feature's sorted distinct values, or its category code.
- candidate: a split whose gain is computed, and which is accepted if it is the best so far.
- score: what candidates are compared by. It is usually the gain; see `compute_score`.
- gain to beat: the best score so far plus the tie tolerance. Anything below it can be skipped.
- floor: slightly less than the score of a split that is known to exist, but is not yet accepted.
"""

from libc.stdint cimport int32_t

from treefast._criterion cimport (
    ENTROPY,
    TIE_TOLERANCE,
    Criterion,
    compute_gain,
    copy_bin,
    get_weight,
    subtract_bin,
    update_from_total,
)
from treefast._engine.growth.split_record cimport ROUTE_BY_VALUE, SplitRecord
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.split.node_statistics cimport NodeStatistics
from treefast._engine.support.memory cimport Buffer, reserve


cdef extern from *:
    # C4.5 treats gains in bits, and weights in rows, as equal if they are this close.
    const double C45_TOLERANCE "1e-6"


cdef struct SplitConstraints:
    double min_rows  # in each child
    double min_weight
    double lower  # bounds on the children's predictions, from monotonic constraints
    double upper
    bint needs_every_subset  # even if the node has only two of the many classes
    bint is_regularized  # If so, the rest are set, in the criterion's units.
    double l1
    double l2
    double min_gain


cdef enum:
    MAX_BLOCK_DEPTH = 16


cdef struct SearchWorkspace:
    Buffer[MAX_BLOCK_DEPTH] blocks
    Buffer sums, zeros, present_criterion  # single bins
    Buffer bins, bounds, non_empty, compact_bins, bin_by_rank
    Buffer shrunk_bins, shrunk_sides, medians, nonzeros, random_batch, children
    Buffer ranks, items, order, reordered, values, cursors, scratch  # general purpose


cdef struct SplitSearch:
    # The search of one feature in one node.
    const NodeStatistics* node_stats
    const Criterion* criterion
    SplitConstraints constraints
    SearchWorkspace* workspace
    void* thread_pool  # with `worker`, lets a long search check for Ctrl-C
    int worker
    Py_ssize_t n_rows  # the rows in `criterion.total`
    double* left       # scratch for three bins
    const double* empty_bin
    SplitRecord* best
    double gain_to_beat
    double unit_gain_to_beat  # gain_to_beat / criterion.weight
    double tolerance
    int32_t feature
    int direction  # of the feature's monotonic constraint, or 0
    int32_t missing_child


cdef struct SplitCandidate:
    double gain
    double left_weight
    double middle_value


cdef inline void set_gain_to_beat(SplitSearch* search, double gain_to_beat) noexcept nogil:
    search.gain_to_beat = gain_to_beat
    search.unit_gain_to_beat = gain_to_beat / search.criterion.weight


cdef inline double compute_score(
    const SplitSearch* search, const SplitCandidate* candidate
) noexcept nogil:
    """The gain or, if that is zero, a number in (-1, 0) that is highest for equal child weights.

    Taking the first of many zero-gain splits would remove one row at each depth.
    """
    if not 0 <= candidate.gain <= search.tolerance:
        return candidate.gain
    return -0.25 - abs(candidate.left_weight / search.criterion.weight - 0.5)


cdef inline double add_tolerance(double score, double tolerance) noexcept nogil:
    return score + (tolerance if score > 0 else TIE_TOLERANCE)


cdef inline void raise_gain_to_beat(SplitSearch* search, double score) noexcept nogil:
    """Require later candidates to exceed `score` by more than rounding error."""
    set_gain_to_beat(search, add_tolerance(score, search.tolerance))


cdef inline double compute_floor(const SplitSearch* search, double score) noexcept nogil:
    """A gain to beat under which a split with this score, and any that ties with it, is found."""
    return score - 1e-9 * abs(score) - 2 * search.tolerance


cdef inline bint satisfies_min_leaf_size(
    const SplitSearch* search, double left_rows, double left_weight
) noexcept nogil:
    cdef double right_rows = search.criterion.total[0] - left_rows
    cdef double right_weight = search.criterion.weight - left_weight
    return min(left_rows, right_rows) >= search.constraints.min_rows and (
        min(left_weight, right_weight) >= search.constraints.min_weight
    )


cdef inline bint satisfies_monotonic_cst(
    const SplitSearch* search, double left_mean, double right_mean, SplitCandidate* candidate
) noexcept nogil:
    """Check the monotonic constraints on two children, given in the criterion's units."""
    # The mean of a child whose weight is lost in rounding is arbitrary, so clip it.
    cdef double min_mean = 0 if search.criterion.impurity <= ENTROPY else -1
    left_mean = min(left_mean, 1) if left_mean > min_mean else min_mean
    right_mean = min(right_mean, 1) if right_mean > min_mean else min_mean
    cdef double left = search.node_stats.value_origin + search.node_stats.value_unit * left_mean
    cdef double right = search.node_stats.value_origin + search.node_stats.value_unit * right_mean
    cdef double tolerance = TIE_TOLERANCE * abs(search.node_stats.value_unit)
    candidate.middle_value = min(
        max((left + right) / 2, search.constraints.lower), search.constraints.upper
    )
    return (
        min(left, right) >= search.constraints.lower - tolerance
        and max(left, right) <= search.constraints.upper + tolerance
        and (left - right) * search.direction <= tolerance
    )


cdef inline double compute_regularized_score(
    const SplitSearch* search, double centered_sum, double weight
) noexcept nogil:
    cdef double center = search.criterion.centers[search.criterion.first_stat]
    cdef double gradient = max(abs(centered_sum + center * weight) - search.constraints.l1, 0)
    return gradient * gradient / (weight + search.constraints.l2)


cdef inline double regularize_gain(
    const SplitSearch* search, const double* left, double gain
) noexcept nogil:
    """Apply the L1 and L2 penalties. They never raise a gain, so every bound on it still holds."""
    cdef const Criterion* criterion = search.criterion
    cdef double left_sum = left[criterion.first_stat], total = criterion.total[criterion.first_stat]
    cdef double left_weight = get_weight(criterion, left)
    if search.constraints.l1 == 0 and search.constraints.l2 == 0:
        return gain
    return min(
        compute_regularized_score(search, left_sum, left_weight)
        + compute_regularized_score(search, total - left_sum, criterion.weight - left_weight)
        - compute_regularized_score(search, total, criterion.weight),
        gain,
    )


cdef inline bint evaluate_candidate(
    const SplitSearch* search, const double* left, SplitCandidate* candidate
) noexcept nogil:
    """Whether splitting off the rows summed in `left` is allowed and is the best so far."""
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t stat = criterion.first_stat
    candidate.left_weight = get_weight(criterion, left)
    candidate.middle_value = 0
    if not satisfies_min_leaf_size(search, left[0], candidate.left_weight):
        return False
    if search.direction and not satisfies_monotonic_cst(
        search,
        left[stat] / candidate.left_weight,
        (criterion.total[stat] - left[stat]) / (criterion.weight - candidate.left_weight),
        candidate,
    ):
        return False
    candidate.gain = compute_gain(criterion, left)
    if search.constraints.is_regularized:
        candidate.gain = regularize_gain(search, left, candidate.gain)
        if not candidate.gain > search.constraints.min_gain:
            return False
    return compute_score(search, candidate) > search.gain_to_beat


cdef inline void accept_candidate(
    SplitSearch* search,
    const SplitCandidate* candidate,
    double max_left_value,
    double min_right_value,
) noexcept nogil:
    cdef SplitRecord* best = search.best
    best.gain = candidate.gain
    best.left_weight = candidate.left_weight
    best.score = compute_score(search, candidate)
    best.estimate.variance_ratio = 0
    best.middle_value = candidate.middle_value
    best.max_left_value = max_left_value
    best.min_right_value = min_right_value
    best.max_left_row = -1
    best.feature = search.feature
    best.routing = ROUTE_BY_VALUE
    best.missing_child = search.missing_child
    best.n_branches = 0
    best.n_children = 2
    best.has_rest = best.is_reversed = False
    raise_gain_to_beat(search, best.score)


cdef inline bint is_best_feature(const SplitSearch* search) noexcept nogil:
    """Whether the best split so far is on the feature being searched."""
    return search.best.gain >= 0 and search.best.feature == search.feature


ctypedef int (*ThresholdScan)(SplitSearch* search, void* context, bint missing_left) except -1 nogil


cdef inline int scan_missing_directions(
    SplitSearch* search, ThresholdScan scan, void* context, bint has_missing
) except -1 nogil:
    """Scan a feature's thresholds with the missing values on the right, then on the left."""
    cdef int missing_left
    for missing_left in range(1 + has_missing):
        search.missing_child = 1 - missing_left if has_missing else UNKNOWN
        scan(search, context, missing_left)
    return 0


cdef inline int exclude_missing_rows(
    SplitSearch* search, Criterion* present_criterion, const double* missing
) except -1 nogil:
    """Point the search at `present_criterion`, a copy of its criterion minus the bin `missing`."""
    cdef Py_ssize_t width = search.criterion.width
    present_criterion[0] = search.criterion[0]
    present_criterion.total = <double*> reserve(
        &search.workspace.present_criterion, 3 * width * sizeof(double)
    )
    present_criterion.means = present_criterion.total + width
    present_criterion.scales = present_criterion.means + width
    copy_bin(present_criterion.total, search.criterion.total, width)
    subtract_bin(present_criterion.total, missing, width)
    # Rounding can cancel the present rows' weight if the missing rows are much heavier.
    present_criterion.total[present_criterion.first_stat - 1] = max(
        present_criterion.total[present_criterion.first_stat - 1], 1e-200
    )
    update_from_total(present_criterion)
    search.criterion = present_criterion
    # A split without gain would copy the missing rows to both children at every depth.
    set_gain_to_beat(search, max(search.gain_to_beat, search.tolerance))
    return 0
