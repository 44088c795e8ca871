"""Finds the best threshold on a feature whose rows are sorted, by branch and bound.

The textbook scan moves one row at a time to the left child and computes the gain. This one gives
the same result, but first sums the rows in blocks, which is several times cheaper, and scans a
block only if an upper bound on its gains exceeds the gain to beat. Feature values are read only to
confirm that an accepted threshold lies between two different values.

- order: the node's positions, sorted by the feature, missing values last.
- n_left: identifies a threshold by how many rows of `order` are left of it.
- bin: the row count, weight and target sums of a set of rows; see `_criterion.pxd`.
- block: consecutive rows of `order`. Its *prefix* is the bin of all the rows before it.
- slack: how far a prefix sum can leave the range between its values at a block's two ends.
- gain to beat: the best gain so far plus the tie tolerance; see `split_search.pxd`.
- run: consecutive rows that have the same value.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport fabs, sqrt
from libc.string cimport memset

from treefast._criterion cimport (
    ENTROPY,
    LABELS,
    POISSON,
    SCALAR,
    WEIGHTED_SCALAR,
    Criterion,
    Labels,
    Outputs,
    RowSums,
    Scalar,
    Shape,
    WeightedScalar,
    add_each_row,
    add_row,
    add_rows,
    block_passes_gain_bound,
    compute_block_bound,
    compute_weight_product,
    copy_bin,
    get_bin_width,
    get_weight,
    passes_gain_bound,
    read_row,
    sum_squared_deviations,
)
from treefast._engine.growth.split_record cimport route_by_position
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.split.block_sums cimport LANES, RowBlocks, sum_class_blocks, sum_scalar_blocks
from treefast._engine.split.split_search cimport (
    SplitCandidate,
    accept_candidate,
    compute_floor,
    evaluate_candidate,
    scan_missing_directions,
    set_gain_to_beat,
)
from treefast._engine.support.intrinsics cimport unlikely
from treefast._engine.support.memory cimport reserve

cdef enum:
    MAX_LINEAR_SCAN = 32  # Shorter ranges are not worth bounding.
    MIN_BLOCK_ROWS = 8
    MAX_PREFIX_SIZE = 1 << 14


cdef inline int allocate_blocks(
    RowBlocks* blocks, SplitSearch* search, Py_ssize_t count, int depth
) except -1 nogil:
    cdef Py_ssize_t width = search.criterion.width
    blocks.count = count
    blocks.depth = depth
    blocks.prefixes = <double*> reserve(
        &search.workspace.blocks[depth],
        (count + 1) * ((width + 1) * sizeof(double) + 2 * sizeof(int32_t)),
    )
    blocks.slacks = blocks.prefixes + (count + 1) * width
    blocks.starts = <int32_t*> (blocks.slacks + count)
    blocks.promising = blocks.starts + count + 1
    return 0


cdef bint try_threshold(
    SplitSearch* search, const SortedRows* sorted_rows, const double* left, Py_ssize_t n_left
) noexcept nogil:
    cdef SplitCandidate candidate
    cdef double max_left_value = get_sorted_value(sorted_rows, n_left - 1)
    cdef double min_right_value = get_sorted_value(sorted_rows, n_left)
    if max_left_value == min_right_value or not evaluate_candidate(search, left, &candidate):
        return False
    accept_candidate(search, &candidate, max_left_value, min_right_value)
    route_by_position(search.best, n_left)
    return True


cdef inline void scan_rows_directly(
    Shape* shape,
    SplitSearch* search,
    const SortedRows* sorted_rows,
    const double* start,
    Py_ssize_t begin,
    Py_ssize_t end,
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef const int32_t* order = sorted_rows.order
    cdef Py_ssize_t index, width = get_bin_width(shape, criterion)
    cdef double[3] registers
    cdef double* left = search.left
    if Shape is not Outputs:
        left = registers
    copy_bin(left, start, width)
    for index in range(begin, end):
        add_row(shape, criterion, left, read_row(shape, criterion, order[index]))
        if unlikely(passes_gain_bound(shape, criterion, left, search.unit_gain_to_beat)):
            if Shape is not Outputs:
                copy_bin(search.left, left, width)
            try_threshold(search, sorted_rows, search.left, index + 1)


cdef inline void scan_rows_incrementally(
    SplitSearch* search,
    const SortedRows* sorted_rows,
    const double* start,
    Py_ssize_t begin,
    Py_ssize_t end,
) noexcept nogil:
    """Scan with `sum_squared_deviations` updated in constant time, however many classes there are.

    With w the weight added since `begin`, it is the sum over stats of
    scale x (deviation - mean x w)^2, which is squares - 2 w x cross + w^2 x norm.
    """
    cdef const Criterion* criterion = search.criterion
    cdef const int32_t* order = sorted_rows.order
    cdef const double* scales = criterion.scales
    cdef const double* means = criterion.means
    cdef double* deviations = search.left + criterion.width
    cdef double deviation, left_weight = get_weight(criterion, start)
    cdef double right_weight = criterion.weight - left_weight
    cdef double squares = 0, cross = 0, norm = 0, added_weight = 0
    cdef Py_ssize_t stat, index, n_added = -1
    cdef RowSums row
    for stat in range(criterion.first_stat, criterion.width):
        deviation = deviations[stat] = start[stat] - means[stat] * left_weight
        squares += scales[stat] * deviation * deviation
        cross += scales[stat] * means[stat] * deviation
        norm += scales[stat] * means[stat] * means[stat]
    for index in range(begin, end):
        row = read_row(<Labels*> NULL, criterion, order[index])
        deviation = deviations[row.stat]
        deviations[row.stat] = deviation + row.weight
        squares += scales[row.stat] * row.weight * (2 * deviation + row.weight)
        cross += scales[row.stat] * row.weight * means[row.stat]
        added_weight += row.weight
        if unlikely(
            squares - added_weight * (2 * cross - added_weight * norm)
            >= search.unit_gain_to_beat
            * (left_weight + added_weight) * fabs(right_weight - added_weight)
        ):
            if n_added < 0:
                copy_bin(search.left, start, criterion.width)
                n_added = begin
            add_each_row(
                <Labels*> NULL, criterion, search.left, order + n_added, index + 1 - n_added
            )
            n_added = index + 1
            try_threshold(search, sorted_rows, search.left, index + 1)


cdef inline void scan_each_row(
    Shape* shape,
    SplitSearch* search,
    const SortedRows* sorted_rows,
    const double* start,
    Py_ssize_t begin,
    Py_ssize_t end,
) noexcept nogil:
    if Shape is Labels:
        scan_rows_incrementally(search, sorted_rows, start, begin, end)
    else:
        scan_rows_directly(shape, search, sorted_rows, start, begin, end)


cdef inline Py_ssize_t choose_block_size(
    const SplitSearch* search, Py_ssize_t length
) noexcept nogil:
    """Rows per block. The higher the gain to beat, the looser the bound can be."""
    cdef double n_rows = search.node_stats.n_rows
    cdef double strength = max(n_rows * search.gain_to_beat / search.node_stats.loss, 8.0)
    cdef Py_ssize_t size = <Py_ssize_t> min(0.18 * sqrt(n_rows * strength), length / 8.0, 256.0)
    size = max(size, <Py_ssize_t> MIN_BLOCK_ROWS, min(2 * search.criterion.width, length // 4))
    if length * search.criterion.width > size * MAX_PREFIX_SIZE:
        size = min(length * search.criterion.width // MAX_PREFIX_SIZE, length // 4)
    return (size + LANES - 1) // LANES * LANES


cdef Py_ssize_t find_run_end(
    const SortedRows* sorted_rows, Py_ssize_t index, Py_ssize_t limit
) noexcept nogil:
    """The first index after `index` that has another value, or else `limit`."""
    cdef double value = get_sorted_value(sorted_rows, index)
    cdef Py_ssize_t half, length = limit - index
    if get_sorted_value(sorted_rows, index + 1) != value:
        return index + 1
    while length > 1:
        half = length // 2
        index += half * (get_sorted_value(sorted_rows, index + half) == value)
        length -= half
    return index + 1


cdef inline Py_ssize_t skip_first_run(
    const SortedRows* sorted_rows, Py_ssize_t begin, Py_ssize_t end
) noexcept nogil:
    """Return an index near the end of the first run, such as a feature's zeros.

    Seven independent loads are faster than the dependent loads of a binary search.
    """
    cdef double value = get_sorted_value(sorted_rows, begin)
    cdef Py_ssize_t probe, n_equal, step = (end - begin) // 8
    while step >= MIN_BLOCK_ROWS // 2:
        n_equal = 0
        for probe in range(1, 8):
            n_equal += get_sorted_value(sorted_rows, begin + probe * step) == value
        begin += n_equal * step
        step = step // 8 if n_equal and step > MAX_LINEAR_SCAN else 0
    return begin


cdef inline int probe_block_boundaries(
    Shape* shape, SplitSearch* search, const SortedRows* sorted_rows, const RowBlocks* blocks
) except -1 nogil:
    """Raise the gain to beat by trying the best block boundary, before any block is scanned."""
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t width = get_bin_width(shape, criterion)
    cdef Py_ssize_t index, n_left, block = -1
    cdef double* left
    cdef double squares, weight_product
    cdef double gain_to_beat = search.gain_to_beat, best_ratio = search.unit_gain_to_beat
    for index in range(blocks.n_promising):
        left = blocks.prefixes + (blocks.promising[index] + 1) * width
        squares = sum_squared_deviations(shape, criterion, left)
        weight_product = compute_weight_product(shape, criterion, left)
        if squares > best_ratio * weight_product and weight_product > 0 and (
            blocks.starts[blocks.promising[index] + 1] <= blocks.max_n_left
        ):
            best_ratio = squares / weight_product
            block = blocks.promising[index]
    if block < 0:
        return 0

    n_left = find_run_end(sorted_rows, blocks.starts[block + 1] - 1, blocks.max_n_left)
    while block < blocks.count and blocks.starts[block + 1] <= n_left:
        block += 1
    index = blocks.starts[block]
    left = search.left
    copy_bin(left, blocks.prefixes + block * width, width)
    add_each_row(shape, criterion, left, sorted_rows.order + index, n_left - index)
    if try_threshold(search, sorted_rows, left, n_left):
        set_gain_to_beat(search, max(gain_to_beat, compute_floor(search, search.best.score)))
    return 0


cdef inline bint may_contain_best(
    Shape* shape, const SplitSearch* search, const RowBlocks* blocks, Py_ssize_t block
) noexcept nogil:
    cdef const Criterion* criterion = search.criterion
    cdef const double* start = blocks.prefixes + block * get_bin_width(shape, criterion)
    cdef const double* end = start + get_bin_width(shape, criterion)
    return block_passes_gain_bound(
        shape, criterion, start, end, blocks.slacks[block], search.unit_gain_to_beat
    )


cdef inline Py_ssize_t get_max_linear_scan(Shape* shape, const Criterion* criterion) noexcept nogil:
    if Shape is Outputs and criterion.impurity > ENTROPY:  # Their slack is not computed.
        return PY_SSIZE_T_MAX
    return MAX_LINEAR_SCAN + 4 * (get_bin_width(shape, criterion) - 2)


cdef int scan_range(
    Shape* shape,
    SplitSearch* search,
    const SortedRows* sorted_rows,
    const double* start,
    Py_ssize_t begin,
    Py_ssize_t end,
    int depth,
) except -1 nogil:
    """Try each `n_left` in (begin, end]. `start` is the left child's bin at `n_left = begin`."""
    if end - begin <= get_max_linear_scan(shape, search.criterion):
        scan_each_row(shape, search, sorted_rows, start, begin, end)
        return 0

    cdef Py_ssize_t block, size = choose_block_size(search, end - begin)
    cdef RowBlocks blocks
    allocate_blocks(&blocks, search, <int32_t> (end - begin - 1) // <int32_t> size + 1, depth)
    for block in range(blocks.count):
        blocks.starts[block] = begin + block * size
    blocks.starts[blocks.count] = blocks.max_n_left = end
    copy_bin(blocks.prefixes, start, get_bin_width(shape, search.criterion))
    if Shape is Scalar or Shape is WeightedScalar:
        sum_scalar_blocks(shape, search.criterion, sorted_rows.order, &blocks)
    else:
        sum_class_blocks(shape, search.criterion, sorted_rows.order, &blocks)
    return scan_promising_blocks(shape, search, sorted_rows, &blocks)


cdef int scan_promising_blocks(
    Shape* shape, SplitSearch* search, const SortedRows* sorted_rows, RowBlocks* blocks
) except -1 nogil:
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t block, index, first, last
    cdef Py_ssize_t n_promising = 0, width = get_bin_width(shape, criterion)
    cdef bint uses_tight_bound = (
        criterion.shape >= LABELS or criterion.impurity in (ENTROPY, POISSON)
    )
    cdef double* prefix
    for block in range(blocks.count):
        blocks.promising[block] = may_contain_best(shape, search, blocks, block)
    for block in range(blocks.count):
        index = blocks.promising[block]
        blocks.promising[n_promising] = block
        n_promising += index
    blocks.n_promising = n_promising
    probe_block_boundaries(shape, search, sorted_rows, blocks)

    for index in range(n_promising):
        block = blocks.promising[index]
        prefix = blocks.prefixes + block * width
        first = blocks.starts[block]
        last = min(blocks.starts[block + 1], blocks.max_n_left)
        if first >= last or not may_contain_best(shape, search, blocks, block):
            continue
        if uses_tight_bound and search.gain_to_beat > compute_block_bound(
            criterion, prefix, prefix + width, blocks.slacks[block]
        ):
            continue
        if sorted_rows.is_repetitive and (
            get_sorted_value(sorted_rows, first) == get_sorted_value(sorted_rows, last)
        ):
            continue
        scan_range(shape, search, sorted_rows, prefix, first, last, blocks.depth + 1)
    return 0


cdef int scan_after_prefix(
    SplitSearch* search, const SortedRows* sorted_rows, const double* prefix
) except -1 nogil:
    """Scan some of a node's rows. `prefix` is the bin of the rows that are left of them all."""
    cdef Py_ssize_t end = sorted_rows.n_present - 1
    if search.criterion.shape == SCALAR:
        return scan_range(<Scalar*> NULL, search, sorted_rows, prefix, 0, end, 0)
    if search.criterion.shape == WEIGHTED_SCALAR:
        return scan_range(<WeightedScalar*> NULL, search, sorted_rows, prefix, 0, end, 0)
    if search.criterion.shape == LABELS:
        return scan_range(<Labels*> NULL, search, sorted_rows, prefix, 0, end, 0)
    return scan_range(<Outputs*> NULL, search, sorted_rows, prefix, 0, end, 0)


cdef int scan_valid_range(
    Shape* shape, SplitSearch* search, const SortedRows* sorted_rows, bint missing_left
) except -1 nogil:
    """Scan the thresholds that leave at least `min_rows` rows in each child."""
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t width = get_bin_width(shape, criterion)
    cdef Py_ssize_t n_missing_left = missing_left * (search.n_rows - sorted_rows.n_present)
    cdef Py_ssize_t min_rows = <Py_ssize_t> max(search.constraints.min_rows + 0.5, 1)
    cdef Py_ssize_t begin = max(min_rows - 1 - n_missing_left, 0)
    cdef Py_ssize_t end = min(search.n_rows - min_rows - n_missing_left, sorted_rows.n_present)
    cdef double* start = search.left + 2 * width
    if sorted_rows.is_repetitive and end - begin > MAX_LINEAR_SCAN:
        begin = skip_first_run(sorted_rows, begin, end)
    if begin >= end:
        return 0
    memset(start, 0, width * sizeof(double))
    add_rows(criterion, start, sorted_rows.order, begin)
    if missing_left:
        add_rows(criterion, start, sorted_rows.order + sorted_rows.n_present, n_missing_left)
    return scan_range(shape, search, sorted_rows, start, begin, end, 0)


cdef int scan_direction(SplitSearch* search, void* context, bint missing_left) except -1 nogil:
    cdef const SortedRows* sorted_rows = <const SortedRows*> context
    if search.criterion.shape == SCALAR:
        return scan_valid_range(<Scalar*> NULL, search, sorted_rows, missing_left)
    if search.criterion.shape == WEIGHTED_SCALAR:
        return scan_valid_range(<WeightedScalar*> NULL, search, sorted_rows, missing_left)
    if search.criterion.shape == LABELS:
        return scan_valid_range(<Labels*> NULL, search, sorted_rows, missing_left)
    return scan_valid_range(<Outputs*> NULL, search, sorted_rows, missing_left)


cdef int scan_sorted_rows(SplitSearch* search, const SortedRows* sorted_rows) except -1 nogil:
    cdef bint has_missing = sorted_rows.n_present < search.n_rows
    if has_missing or search.n_rows > MAX_LINEAR_SCAN:
        return scan_missing_directions(search, scan_direction, <void*> sorted_rows, has_missing)
    search.missing_child = UNKNOWN
    return scan_after_prefix(search, sorted_rows, search.empty_bin)
