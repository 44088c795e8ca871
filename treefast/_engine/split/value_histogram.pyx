"""Lists a feature's non-empty bins, one for each distinct value, and scans them for a split."""

from libc.math cimport NAN
from libc.stdint cimport uint64_t
from libc.string cimport memset

from treefast._criterion cimport (
    LABELS,
    SCALAR,
    WEIGHTED_SCALAR,
    Labels,
    Outputs,
    RowSums,
    Scalar,
    Shape,
    WeightedScalar,
    add_bin,
    add_row,
    copy_bin,
    get_bin_width,
    passes_gain_bound,
    read_row,
)
from treefast._engine.growth.split_record cimport route_by_rank
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    evaluate_candidate,
    scan_missing_directions,
)
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport reserve_zeroed
from treefast._engine.support.radix_sort cimport get_item_key, make_item, sort_items


cdef int list_non_empty_bins(
    const ValueHistogram* histogram,
    int32_t missing_rank,
    SplitSearch* search,
    NonEmptyBins* non_empty,
) except -1 nogil:
    cdef Py_ssize_t index, count = 0, stride = get_bin_stride(search.criterion)
    reserve_non_empty_bins(non_empty, histogram.n_bins + 1, search.workspace)
    cdef int32_t* ranks = non_empty.ranks
    cdef double** bins = non_empty.bins
    for index in range(histogram.n_bins + 1):
        ranks[count] = histogram.first_bin + index if index < histogram.n_bins else missing_rank
        bins[count] = histogram.bins + index * stride
        count += histogram.bins[index * stride] > 0
    non_empty.count = count
    non_empty.has_missing = ranks[count - 1] == missing_rank
    return 0


cdef inline void add_by_index(
    Shape* shape, const NodeStatistics* node_stats, NonEmptyBins non_empty
) noexcept nogil:
    cdef Py_ssize_t position
    cdef RowSums row
    for position in range(node_stats.n_rows):
        row = read_row(shape, &node_stats.criterion, position)
        add_row(
            shape, &node_stats.criterion, non_empty.bins[get_bin_index(&non_empty, position)], row
        )


cdef int build_compact_histogram(
    PreparedFeatures prepared,
    const PreparedFeature* feature,
    const NodeStatistics* node_stats,
    NonEmptyBins* non_empty,
    SearchWorkspace* workspace,
) except -1 nogil:
    """Build only the non-empty bins, at a cost independent of the ranks absent from the node."""
    cdef Py_ssize_t width = node_stats.criterion.width
    cdef Py_ssize_t position, index, rank, count = 0
    cdef Py_ssize_t capacity = min(node_stats.n_rows, feature.n_ranks + 1)
    cdef int32_t* ranks = <int32_t*> reserve(&workspace.ranks, node_stats.n_rows * sizeof(int32_t))
    cdef uint64_t* items = <uint64_t*> reserve(&workspace.items, 2 * capacity * sizeof(uint64_t))
    # A sparse set: a stale index is harmless, because it counts only if its item points back.
    cdef int32_t* bin_by_rank = <int32_t*> reserve_zeroed(
        &workspace.bin_by_rank, (feature.n_ranks + 1) * sizeof(int32_t)
    )
    prepared.load_ranks(feature, node_stats.rows, node_stats.n_rows, ranks)
    for position in range(node_stats.n_rows):
        rank = ranks[position]
        if bin_by_rank[rank] >= count or get_item_key(items[bin_by_rank[rank]]) != rank:
            bin_by_rank[rank] = count
            items[count] = make_item(rank, count)
            count += 1
    items = sort_items(items, items + capacity, count)

    reserve_non_empty_bins(non_empty, count, workspace)
    cdef double* bins = <double*> reserve(&workspace.compact_bins, count * width * sizeof(double))
    memset(bins, 0, count * width * sizeof(double))
    for index in range(count):
        non_empty.ranks[index] = get_item_key(items[index])
        non_empty.bins[index] = bins + index * width
        bin_by_rank[non_empty.ranks[index]] = index
    non_empty.count = count
    non_empty.has_missing = non_empty.ranks[count - 1] == feature.n_ranks
    non_empty.rank_by_position = ranks
    non_empty.bin_by_rank = bin_by_rank
    if node_stats.criterion.shape == SCALAR:
        add_by_index(<Scalar*> NULL, node_stats, non_empty[0])
    elif node_stats.criterion.shape == WEIGHTED_SCALAR:
        add_by_index(<WeightedScalar*> NULL, node_stats, non_empty[0])
    elif node_stats.criterion.shape == LABELS:
        add_by_index(<Labels*> NULL, node_stats, non_empty[0])
    else:
        add_by_index(<Outputs*> NULL, node_stats, non_empty[0])
    return 0


cdef struct BinScan:
    const NonEmptyBins* non_empty
    const double* values    # by rank; NULL if the bins are categories
    Py_ssize_t n_left_bins  # of the last split that was accepted


cdef void try_bin_threshold(
    SplitSearch* search, BinScan* scan, const double* left, Py_ssize_t index
) noexcept nogil:
    """Accept the threshold after bin `index` if it is the best so far."""
    cdef const NonEmptyBins* non_empty = scan.non_empty
    cdef SplitCandidate candidate
    if not evaluate_candidate(search, left, &candidate):
        return
    scan.n_left_bins = index + 1
    if scan.values == NULL:
        accept_candidate(search, &candidate, 0, 0)
        return
    cdef int32_t rank = non_empty.ranks[index]
    cdef bint is_last = non_empty.has_missing and index + 2 == non_empty.count
    cdef double next_value = NAN if is_last else scan.values[non_empty.ranks[index + 1]]
    accept_candidate(search, &candidate, scan.values[rank], next_value)
    route_by_rank(search.best, rank + 1)


cdef inline void scan_shaped(
    Shape* shape, SplitSearch* search, BinScan* scan, bint missing_left
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef double** bins = scan.non_empty.bins
    cdef Py_ssize_t index, last = scan.non_empty.count - 1, width = get_bin_width(shape, criterion)
    cdef double[3] registers
    cdef double* left = search.left
    if Shape is Scalar or Shape is WeightedScalar:
        left = registers
    for index in range(width):
        left[index] = bins[last][index] if missing_left else 0
    for index in range(last - missing_left):
        add_bin(left, bins[index], width)
        if unlikely(passes_gain_bound(shape, criterion, left, search.unit_gain_to_beat)):
            if Shape is Scalar or Shape is WeightedScalar:
                copy_bin(search.left, left, width)
            try_bin_threshold(search, scan, search.left, index)


cdef inline int scan_direction(SplitSearch* search, void* scan, bint missing_left) except -1 nogil:
    if search.criterion.shape == SCALAR:
        scan_shaped(<Scalar*> NULL, search, <BinScan*> scan, missing_left)
    elif search.criterion.shape == WEIGHTED_SCALAR:
        scan_shaped(<WeightedScalar*> NULL, search, <BinScan*> scan, missing_left)
    else:
        scan_shaped(<Labels*> NULL, search, <BinScan*> scan, missing_left)
    return 0


cdef Py_ssize_t scan_bins(
    SplitSearch* search, const NonEmptyBins* non_empty, const double* values
) except -1 nogil:
    """Try a split after each bin. Return the number of bins left of the accepted one, or 0."""
    cdef BinScan scan = BinScan(non_empty, values, 0)
    scan_missing_directions(search, scan_direction, &scan, non_empty.has_missing)
    return scan.n_left_bins
