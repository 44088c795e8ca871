"""The absolute error of every split of a sequence of rows into a prefix and a suffix.

Inserting a row into a running median takes a search, but removing one from a sorted linked list
does not. So each child starts with all the rows and loses them one by one, while a pointer tracks
the median.
"""

from libc.string cimport memcpy, memset

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.growth.split_record cimport route_by_position
from treefast._engine.split.node_statistics cimport SortedTargets, get_sorted_targets
from treefast._engine.split.sorted_scan cimport get_sorted_value
from treefast._engine.split.split_search cimport (
    accept_candidate,
    compute_score,
    satisfies_min_leaf_size,
    satisfies_monotonic_cst,
    scan_missing_directions,
)
from treefast._engine.support.memory cimport reserve


cdef struct ListNode:
    double target
    double weight
    int32_t previous
    int32_t next


cdef struct MedianList:
    # A doubly linked list sorted by target. nodes[0] and nodes[end] are sentinels.
    ListNode* nodes
    int32_t end
    int32_t median
    double weight
    double total
    double weight_below  # of the nodes before the median
    double total_below


cdef inline void add_below(MedianList* targets, const ListNode* node, double sign) noexcept nogil:
    targets.weight_below += sign * node.weight
    targets.total_below += sign * node.weight * node.target


cdef inline void find_median(MedianList* targets) noexcept nogil:
    """Move to the first node at which the cumulative weight reaches half."""
    cdef ListNode* nodes = targets.nodes
    cdef double half = 0.5 * (1 - TIE_TOLERANCE) * targets.weight
    while targets.median == targets.end or (
        targets.weight_below >= half and nodes[targets.median].previous != 0
    ):
        targets.median = nodes[targets.median].previous
        add_below(targets, nodes + targets.median, -1)
    while targets.weight_below + nodes[targets.median].weight < half and (
        nodes[targets.median].next != targets.end
    ):
        add_below(targets, nodes + targets.median, 1)
        targets.median = nodes[targets.median].next


cdef inline void remove_node(MedianList* targets, int32_t index) noexcept nogil:
    cdef ListNode* node = targets.nodes + index
    targets.nodes[node.previous].next = node.next
    targets.nodes[node.next].previous = node.previous
    targets.weight -= node.weight
    targets.total -= node.weight * node.target
    add_below(targets, node, -(index < targets.median))
    if index == targets.median:
        targets.median = node.next


cdef inline void record_summary(const MedianList* targets, ChildSummary* summary) noexcept nogil:
    cdef const ListNode* median_node = targets.nodes + targets.median
    summary.loss += targets.total - 2 * targets.total_below
    summary.loss -= median_node.target * (targets.weight - 2 * targets.weight_below)
    summary.weight = targets.weight
    summary.median = median_node.target
    if median_node.next != targets.end and (
        2 * (targets.weight_below + median_node.weight) <= targets.weight * (1 + TIE_TOLERANCE)
    ):
        summary.median = (median_node.target + targets.nodes[median_node.next].target) / 2


cdef void summarize_suffixes(
    MedianList targets,
    const int32_t* node_indexes,
    const int32_t* order,
    ChildSummary* summaries,
    Py_ssize_t step,
) noexcept nogil:
    """Summarize the list, remove the row at `order`, advance by `step`, and repeat until empty."""
    cdef Py_ssize_t index
    for index in range(targets.end - 1):
        find_median(&targets)
        record_summary(&targets, summaries + index * step)
        remove_node(&targets, node_indexes[order[index * step]])


cdef MedianList build_list(
    SortedTargets sorted_targets, Py_ssize_t n_ranked, ListNode* nodes, int32_t* node_indexes
) noexcept nogil:
    """Link the rows whose item in `node_indexes` is not zero."""
    cdef MedianList targets = MedianList(nodes, 1, 1, 0, 0, 0, 0)
    cdef Py_ssize_t rank
    for rank in range(n_ranked):
        if node_indexes[sorted_targets.positions[rank]]:
            node_indexes[sorted_targets.positions[rank]] = targets.end
            nodes[targets.end] = ListNode(
                sorted_targets.targets[rank],
                sorted_targets.weights[rank],
                targets.end - 1,
                targets.end + 1,
            )
            targets.weight += sorted_targets.weights[rank]
            targets.total += sorted_targets.weights[rank] * sorted_targets.targets[rank]
            targets.end += 1
    nodes[0] = ListNode(0, 0, 0, 1)
    nodes[targets.end] = ListNode(0, 0, targets.end - 1, targets.end)
    return targets


cdef int compute_median_splits(
    SplitSearch* search, const int32_t* order, Py_ssize_t n_rows, MedianSplits* splits
) except -1 nogil:
    """Summarize both children of every split of `order`, which has some or all of the rows."""
    cdef Py_ssize_t index, output, n_ranked = search.node_stats.n_rows
    cdef MedianList targets
    splits.left = <ChildSummary*> reserve(
        &search.workspace.medians,
        (n_rows + 2) * (2 * sizeof(ChildSummary) + sizeof(ListNode)) + n_ranked * sizeof(int32_t),
    )
    splits.right = splits.left + n_rows + 2
    cdef ListNode* nodes = <ListNode*> (splits.right + n_rows + 2)
    cdef int32_t* node_indexes = <int32_t*> (nodes + n_rows + 2)
    memset(splits.left, 0, 2 * (n_rows + 2) * sizeof(ChildSummary))
    memset(node_indexes, 0, n_ranked * sizeof(int32_t))
    for index in range(n_rows):
        node_indexes[order[index]] = 1
        splits.left[index + 1].rows = splits.left[index].rows + (
            1 if search.criterion.fractions == NULL else search.criterion.fractions[order[index]]
        )
    for output in range(search.criterion.n_outputs):
        targets = build_list(
            get_sorted_targets(search.node_stats, output), n_ranked, nodes, node_indexes
        )
        summarize_suffixes(targets, node_indexes, order, splits.right, 1)
        targets = build_list(
            get_sorted_targets(search.node_stats, output), n_ranked, nodes, node_indexes
        )
        summarize_suffixes(targets, node_indexes, order + n_rows - 1, splits.left + n_rows, -1)
    return 0


cdef bint evaluate_median_split(
    const SplitSearch* search,
    const MedianSplits* splits,
    Py_ssize_t n_left,
    SplitCandidate* candidate,
) noexcept nogil:
    candidate.gain = max(
        splits.right[0].loss - splits.left[n_left].loss - splits.right[n_left].loss, 0
    )
    candidate.left_weight = splits.left[n_left].weight
    candidate.middle_value = 0
    return (
        compute_score(search, candidate) > search.gain_to_beat
        and satisfies_min_leaf_size(search, splits.left[n_left].rows, candidate.left_weight)
        and (
            search.direction == 0
            or satisfies_monotonic_cst(
                search, splits.left[n_left].median, splits.right[n_left].median, candidate
            )
        )
    )


cdef int scan_direction(SplitSearch* search, void* context, bint missing_left) except -1 nogil:
    cdef const SortedRows* sorted_rows = <const SortedRows*> context
    cdef Py_ssize_t n_left, n_rows = search.n_rows, n_present = sorted_rows.n_present
    cdef Py_ssize_t n_missing_left = missing_left * (n_rows - n_present)
    cdef const int32_t* order = sorted_rows.order
    cdef int32_t* rotated
    cdef double max_left_value, min_right_value
    cdef SplitCandidate candidate
    cdef MedianSplits splits
    if missing_left:
        rotated = <int32_t*> reserve(&search.workspace.reordered, n_rows * sizeof(int32_t))
        memcpy(rotated, order + n_present, n_missing_left * sizeof(int32_t))
        memcpy(rotated + n_missing_left, order, n_present * sizeof(int32_t))
        order = rotated
    compute_median_splits(search, order, n_rows, &splits)
    for n_left in range(1, min(n_present + 1, n_rows - n_missing_left)):
        if evaluate_median_split(search, &splits, n_left + n_missing_left, &candidate):
            max_left_value = get_sorted_value(sorted_rows, n_left - 1)
            min_right_value = get_sorted_value(sorted_rows, n_left)
            if max_left_value != min_right_value:
                accept_candidate(search, &candidate, max_left_value, min_right_value)
                route_by_position(search.best, n_left)
    return 0


cdef int scan_absolute_error(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil:
    cdef bint has_missing = sorted_rows.n_present < search.n_rows
    return scan_missing_directions(search, scan_direction, <void*> sorted_rows, has_missing)
