"""Finds one feature's best surrogate: the split that agrees most with the node's primary split.

A row's weighted target is its weight, negated if the primary split sends it right, and zero if that
split's feature is missing. Let s be their sum on the left of a threshold, and S and W their sum and
weight over the rows that have this feature. With the *excess* s - S/2, the *agreement* is W/2 +
|excess|, which serves as the gain.
"""

from libc.math cimport INFINITY, fabs

from treefast._criterion cimport AGREEMENT, Criterion, get_weight, update_from_total
from treefast._engine.data.targets cimport get_row_weight
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.split.node_statistics cimport allocate_totals
from treefast._engine.split.sorted_scan cimport find_run_end, get_sorted_value
from treefast._engine.split.split_search cimport SplitCandidate, accept_candidate
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport reserve


cdef double set_surrogate_targets(
    NodeStatistics* node_stats, Targets targets, const OpenNode* open_node, const int32_t* children
) except -1 nogil:
    """Make each row's child the target of `node_stats`. Return the minimum row weight."""
    cdef Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t position, n_rows = open_node.n_rows
    cdef double* weighted_targets = <double*> reserve(
        &node_stats.memory.weighted_targets, (n_rows + 4) * sizeof(double)
    )
    cdef double* weights = <double*> reserve(
        &node_stats.memory.weights, (n_rows + 4) * sizeof(double)
    )
    cdef double weight, min_row_weight = INFINITY, total = 0, total_weight = 0
    for position in range(n_rows):
        weight = get_row_weight(targets, open_node.rows, NULL, position)
        min_row_weight = min(min_row_weight, weight)
        weight *= children[position] != UNKNOWN
        weights[position] = weight
        weighted_targets[position] = weight * (1 - 2 * children[position])
        total_weight += weight
        total += weighted_targets[position]
    for position in range(n_rows, n_rows + 4):  # See `get_padded_weights`.
        weights[position] = weighted_targets[position] = 0
    node_stats.rows = open_node.rows
    node_stats.codes = NULL
    node_stats.has_encoded_rows = True
    node_stats.n_rows = n_rows
    node_stats.fractional_row_count = n_rows
    node_stats.weight = node_stats.loss = total_weight
    criterion.impurity = AGREEMENT
    criterion.n_outputs = 1
    criterion.weighted_targets = weighted_targets
    criterion.weights = NULL if targets.weights == NULL and total_weight == n_rows else weights
    criterion.first_stat = 1 + (criterion.weights != NULL)
    allocate_totals(node_stats, 1)
    criterion.total[criterion.first_stat] = total
    update_from_total(criterion)
    return min_row_weight


cdef inline double compute_excess(const Criterion* criterion, double left_sum) noexcept nogil:
    return left_sum - 0.5 * criterion.total[criterion.first_stat]


cdef inline double compute_agreement(const Criterion* criterion, double excess) noexcept nogil:
    return 0.5 * criterion.weight + fabs(excess)


cdef inline void accept_surrogate(
    SplitSearch* search, double excess, double max_left_value, double min_right_value
) noexcept nogil:
    cdef SplitCandidate candidate = SplitCandidate(
        compute_agreement(search.criterion, excess), 0, 0
    )
    accept_candidate(search, &candidate, max_left_value, min_right_value)
    search.best.is_reversed = excess < 0


cdef inline Py_ssize_t count_min_weight_rows(
    const SplitSearch* search, const int32_t* order, Py_ssize_t step
) noexcept nogil:
    """How many rows from one end of `order` a child needs to reach `min_weight`."""
    cdef const double* weights = search.criterion.weights
    cdef Py_ssize_t count = 0
    cdef double weight = 0
    while weight < search.constraints.min_weight and count < search.n_rows:
        weight += 1 if weights == NULL else weights[order[count * step]]
        count += 1
    return count


cdef int find_surrogate_in_rows(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil:
    cdef const Criterion* criterion = search.criterion
    cdef const double* weighted_targets = criterion.weighted_targets
    cdef const int32_t* order = sorted_rows.order
    cdef Py_ssize_t first = count_min_weight_rows(search, order, 1)
    cdef Py_ssize_t last = search.n_rows - count_min_weight_rows(
        search, order + search.n_rows - 1, -1
    )
    cdef double* excesses = <double*> reserve(
        &search.workspace.values, (search.n_rows + 1) * sizeof(double)
    )
    cdef double max_left_value, min_right_value
    cdef double max_excess = 0, excess = compute_excess(criterion, 0)
    cdef double excess_to_beat = search.gain_to_beat - 0.5 * criterion.weight
    cdef Py_ssize_t n_left
    if first > last:
        return 0
    for n_left in range(1, first):
        excess += weighted_targets[order[n_left - 1]]
    for n_left in range(first, last + 1):
        excess += weighted_targets[order[n_left - 1]]
        excesses[n_left] = excess
        max_excess = max(max_excess, fabs(excess))
    if max_excess <= excess_to_beat:
        return 0

    # The maximum may lie within a run of equal values. The run's end is still a lower bound.
    n_left = first
    while fabs(excesses[n_left]) < max_excess:
        n_left += 1
    n_left = find_run_end(sorted_rows, n_left - 1, last + 1)
    if n_left <= last:
        excess_to_beat = max(excess_to_beat, fabs(excesses[n_left]) - 2 * search.tolerance)
    for n_left in range(first, last + 1):
        if unlikely(fabs(excesses[n_left]) > excess_to_beat):
            max_left_value = get_sorted_value(sorted_rows, n_left - 1)
            min_right_value = get_sorted_value(sorted_rows, n_left)
            if max_left_value != min_right_value:
                accept_surrogate(search, excesses[n_left], max_left_value, min_right_value)
                excess_to_beat = fabs(excesses[n_left]) + search.tolerance
    return 0


cdef void find_surrogate_in_bins(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef double left_weight = 0, excess = compute_excess(criterion, 0)
    cdef double max_excess = search.gain_to_beat - 0.5 * criterion.weight, best_excess = 0
    cdef Py_ssize_t index, best = -1
    for index in range(non_empty.count - 1):
        left_weight += get_weight(criterion, non_empty.bins[index])
        excess += non_empty.bins[index][criterion.first_stat]
        if fabs(excess) > max_excess and (
            min(left_weight, criterion.weight - left_weight) >= search.constraints.min_weight
        ):
            max_excess = fabs(excess) + search.tolerance
            best_excess = excess
            best = index
    if best >= 0:
        accept_surrogate(
            search, best_excess, values[non_empty.ranks[best]], values[non_empty.ranks[best + 1]]
        )


cdef void find_surrogate_subset(
    SplitSearch* search, const NonEmptyBins* non_empty, Branch* branches
) noexcept nogil:
    """Send each category to its majority child or, on a tie, to the node's majority child."""
    cdef const Criterion* criterion = search.criterion
    cdef bint tie_goes_right = criterion.total[criterion.first_stat] <= search.tolerance
    cdef SplitCandidate candidate = SplitCandidate(0.5 * criterion.weight, 0, 0)
    cdef Py_ssize_t index, n_branches = 0
    cdef double weighted_target
    for index in range(non_empty.count):
        weighted_target = non_empty.bins[index][criterion.first_stat]
        candidate.gain += 0.5 * fabs(weighted_target)
        branches[n_branches].level = non_empty.ranks[index]
        branches[n_branches].child = (
            weighted_target < (search.tolerance if tie_goes_right else -search.tolerance)
        )
        n_branches += get_weight(criterion, non_empty.bins[index]) > 0
    if candidate.gain > search.gain_to_beat:
        accept_candidate(search, &candidate, 0, 0)
        search.best.n_branches = n_branches
