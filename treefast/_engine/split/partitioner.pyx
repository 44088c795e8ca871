"""Partitions a node's rows and presorted orders among its children.

A node owns the same range of the row list and of every presorted order. A row's *position* is its
offset in that range of the row list. Orders hold positions, not row indexes, so the targets that a
scan gathers are contiguous and fit the cache sooner.
"""

cimport cython
from libc.math cimport isnan
from libc.string cimport memcpy, memset

from treefast._engine.data.feature_matrix cimport load_rows
from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.open_node cimport get_skip_flags
from treefast._engine.growth.split_record cimport (
    ALREADY_ROUTED,
    ROUTE_BY_BITS,
    ROUTE_BY_POSITION,
    ROUTE_BY_VALUE,
    ROWS_NOT_FOUND,
    Routing,
    SplitRecord,
)
from treefast._engine.model.node cimport UNKNOWN, Branch, route_row
from treefast._engine.presort.prepared_features cimport PRESORTED, SPARSE_SORTED
from treefast._engine.split.sorted_scan cimport get_sorted_value
from treefast._engine.support.intrinsics cimport STORE_BATCH
from treefast._engine.support.lanes cimport (
    Ints,
    as_ints,
    gather_ints,
    get_sign_bits,
    store_permuted,
)
from treefast._engine.support.memory cimport reserve
from treefast._engine.support.simd cimport count_bits, has_simd
from treefast._engine.support.stable_partition cimport ZERO_BIT_INDICES

import numpy as np


cdef bint HAS_SIMD = has_simd()


@cython.callspec("TREEFAST_AVX2")
cdef Py_ssize_t partition_order_simd(
    int32_t* order, Py_ssize_t n_rows, const int32_t* new_positions, int32_t* right
) noexcept nogil:
    cdef Py_ssize_t index, n_right = 0
    cdef Ints lanes
    cdef int goes_right
    for index in range(0, n_rows, 8):
        lanes = gather_ints(new_positions, order + index)
        goes_right = get_sign_bits(lanes)
        store_permuted(order + index - n_right, lanes, ZERO_BIT_INDICES[goes_right])
        store_permuted(right + n_right, ~lanes, ZERO_BIT_INDICES[255 - goes_right])
        n_right += count_bits(goes_right)
    return n_right


cdef inline void partition_order(
    int32_t* order, Py_ssize_t n_rows, const int32_t* new_positions, int32_t* right
) noexcept nogil:
    """Stably partition an order without branches: write to both sides and advance one cursor.

    `new_positions[position]` is complemented if the row goes right.
    """
    cdef Py_ssize_t index, new_position, n_right = 0, n_done = n_rows // 8 * 8 * HAS_SIMD
    if n_done:
        n_right = partition_order_simd(order, n_done, new_positions, right)
    for index in range(n_done, n_rows):
        new_position = new_positions[order[index]]
        order[index - n_right] = new_position
        right[n_right] = ~new_position
        n_right += new_position < 0
    order += n_rows - n_right
    if n_right > 4:
        memcpy(order, right, n_right * sizeof(int32_t))
    elif n_right:  # Too few for the call to pay.
        for index in range(4):
            order[min(index, n_right - 1)] = right[min(index, n_right - 1)]


cdef inline Py_ssize_t partition_batch(
    int32_t* rows,
    int32_t* new_positions,
    int32_t* right,
    Py_ssize_t first,
    Py_ssize_t n_rows,
    Py_ssize_t n_left,
) noexcept nogil:
    """Partition a few rows whose `new_positions` hold their child, and overwrite those."""
    cdef int32_t[STORE_BATCH] batch, goes_right
    cdef Py_ssize_t lane, position
    for lane in range(n_rows):
        batch[lane] = rows[first + lane]
        goes_right[lane] = new_positions[first + lane]
    for lane in range(n_rows):
        position = first + lane
        rows[n_left] = right[position - n_left] = batch[lane]
        # ~(position - n_left)
        new_positions[position] = n_left - ((position + 1) & -goes_right[lane])
        n_left += 1 - goes_right[lane]
    return n_left


@cython.callspec("TREEFAST_AVX2")
cdef Py_ssize_t partition_rows_simd(
    int32_t* rows, Py_ssize_t n_rows, const int32_t* children, int32_t* right
) noexcept nogil:
    """Partition rows without recording their new positions. Return how many go left."""
    cdef Py_ssize_t index, n_right = 0
    cdef Ints lanes
    cdef int goes_right
    for index in range(0, n_rows, 8):
        lanes = as_ints(rows + index)[0]
        goes_right = get_sign_bits(-as_ints(children + index)[0])
        store_permuted(rows + index - n_right, lanes, ZERO_BIT_INDICES[goes_right])
        store_permuted(right + n_right, lanes, ZERO_BIT_INDICES[255 - goes_right])
        n_right += count_bits(goes_right)
    return n_rows - n_right


cdef int partition_binary(
    const OpenNode* open_node,
    int32_t* new_positions,
    bint records_positions,
    int32_t* starts,
    SearchWorkspace* workspace,
) except -1 nogil:
    cdef int32_t* rows = open_node.rows
    cdef Py_ssize_t n_left = 0, n_rows = open_node.n_rows, position = 0
    cdef int32_t* right = <int32_t*> reserve(&workspace.order, n_rows * sizeof(int32_t))
    if HAS_SIMD and not records_positions:
        position = n_rows // 8 * 8
        n_left = partition_rows_simd(rows, position, new_positions, right)
    while position + STORE_BATCH <= n_rows:
        n_left = partition_batch(rows, new_positions, right, position, STORE_BATCH, n_left)
        position += STORE_BATCH
    for position in range(position, n_rows):
        n_left = partition_batch(rows, new_positions, right, position, 1, n_left)
    memcpy(rows + n_left, right, (n_rows - n_left) * sizeof(int32_t))
    starts[0] = 0
    starts[1] = n_left
    starts[2] = n_rows
    return 0


cdef int partition_multiway(
    const OpenNode* open_node,
    int32_t* new_positions,
    ChildRanges ranges,
    SearchWorkspace* workspace,
) except -1 nogil:
    """Sort the rows by their child in `new_positions`, and replace that by their position in it."""
    cdef Py_ssize_t position, child, destination, n_rows = open_node.n_rows
    cdef int32_t* sizes = <int32_t*> reserve(&workspace.cursors, ranges.count * sizeof(int32_t))
    cdef int32_t* rows = <int32_t*> reserve(&workspace.order, n_rows * sizeof(int32_t))
    cdef double* fractions = NULL
    if open_node.fractions != NULL:
        fractions = <double*> reserve(&workspace.values, n_rows * sizeof(double))
        memcpy(fractions, open_node.fractions, n_rows * sizeof(double))
    memcpy(rows, open_node.rows, n_rows * sizeof(int32_t))
    memset(sizes, 0, ranges.count * sizeof(int32_t))
    for position in range(n_rows):
        sizes[new_positions[position]] += 1
    ranges.starts[0] = 0
    for child in range(ranges.count):
        ranges.starts[child + 1] = ranges.starts[child] + sizes[child]
        sizes[child] = 0
    for position in range(n_rows):
        child = new_positions[position]
        destination = ranges.starts[child] + sizes[child]
        new_positions[position] = sizes[child]
        sizes[child] += 1
        open_node.rows[destination] = rows[position]
        if fractions != NULL:
            open_node.fractions[destination] = fractions[position]
    return 0


cdef void partition_order_multiway(
    int32_t* order,
    Py_ssize_t n_rows,
    const int32_t* new_positions,
    const int32_t* children,
    ChildRanges ranges,
    int32_t* scratch,
) noexcept nogil:
    cdef int32_t* cursors = scratch + n_rows
    cdef Py_ssize_t index
    memcpy(scratch, order, n_rows * sizeof(int32_t))
    memcpy(cursors, ranges.starts, ranges.count * sizeof(int32_t))
    for index in range(n_rows):
        order[cursors[children[scratch[index]]]] = new_positions[scratch[index]]
        cursors[children[scratch[index]]] += 1


cdef inline void compare_ranks(
    OpenNode* open_node, int32_t missing_rank, const int32_t* ranks, int32_t* children
) noexcept nogil:
    cdef SplitRecord* split = &open_node.split
    cdef const int32_t* rows = open_node.rows
    cdef int32_t n_rows = open_node.n_rows
    cdef int32_t child, missing_child = split.missing_child
    cdef int32_t min_right_rank = min(split.min_right_rank, missing_rank)
    cdef int32_t position, left_position = 0, right_position = 0
    # A rank on the wrong side wraps around to a large distance.
    cdef uint32_t below = <uint32_t> -1, above = <uint32_t> -1
    if split.max_left_row == ROWS_NOT_FOUND:
        for position in range(n_rows):
            below = min(below, <uint32_t> (min_right_rank - 1 - ranks[position]))
            above = min(above, <uint32_t> (ranks[position] - min_right_rank))
        below = min_right_rank - 1 - below
        above += min_right_rank
        for position in range(n_rows):
            left_position = max(left_position, position & -(<uint32_t> ranks[position] == below))
            right_position = max(right_position, position & -(<uint32_t> ranks[position] == above))
        split.max_left_row = rows[left_position]
        split.min_right_row = rows[right_position]
    for position in range(n_rows):
        child = ranks[position] >= min_right_rank
        children[position] = missing_child if ranks[position] == missing_rank else child


@cython.callspec("TREEFAST_AVX2")
cdef void compare_ranks_simd(
    OpenNode* open_node, int32_t missing_rank, const int32_t* ranks, int32_t* children
) noexcept nogil:
    compare_ranks(open_node, missing_rank, ranks, children)


cdef void route_ranks(
    OpenNode* open_node, int32_t missing_rank, const int32_t* ranks, int32_t* children
) noexcept nogil:
    """Write each position's child. If needed, also find a row on either side of the threshold."""
    if HAS_SIMD:
        compare_ranks_simd(open_node, missing_rank, ranks, children)
    else:
        compare_ranks(open_node, missing_rank, ranks, children)


cdef Py_ssize_t count_present(const SortedRows* sorted_rows) noexcept nogil:
    """How many of the first `n_present` rows are not missing."""
    cdef Py_ssize_t middle, low = 0, high = sorted_rows.n_present
    if not isnan(get_sorted_value(sorted_rows, high - 1)):
        return high
    while low < high:
        middle = (low + high) // 2
        if isnan(get_sorted_value(sorted_rows, middle)):
            high = middle
        else:
            low = middle + 1
    return high


cdef class Partitioner:
    """Excludes rows of zero weight. Unless `is_shared`, it overwrites `prepared.orders`."""

    def __cinit__(
        self, PreparedFeatures prepared not None, Targets targets not None, bint is_shared
    ):
        cdef int32_t[:, ::1] memory = np.empty((3, prepared.n_rows), np.int32)
        cdef int32_t[::1] copies
        cdef Py_ssize_t row, layout_index, n_rows = 0
        self.memory = [memory]
        self.prepared = prepared
        self.rows = &memory[0, 0]
        self.new_positions = &memory[1, 0]
        # Only multiway splits need the former, and only binary trees the latter.
        self.children = self.rank_indexes = &memory[2, 0]
        self.orders = prepared.orders
        self.stride = prepared.n_rows
        with nogil:
            for row in range(prepared.n_rows):
                self.rows[n_rows] = row
                self.new_positions[row] = n_rows
                n_rows += targets.has_weight == NULL or targets.has_weight[row] != 0
            for row in range(prepared.n_rows if n_rows < prepared.n_rows else 0):
                self.new_positions[row] |= <int32_t> targets.has_weight[row] - 1
        self.n_rows = n_rows
        if is_shared and prepared.n_presorted:
            # Each order is filtered in place, which overruns into the memory of the next.
            copies = np.empty(prepared.n_presorted * n_rows + prepared.n_rows, np.int32)
            self.memory.append(copies)
            self.orders = &copies[0]
            self.stride = n_rows
        with nogil:
            for layout_index in range(prepared.n_presorted):
                if is_shared:
                    memcpy(
                        self.orders + layout_index * self.stride,
                        prepared.orders + layout_index * prepared.n_rows,
                        prepared.n_rows * sizeof(int32_t),
                    )
                if n_rows < prepared.n_rows:
                    partition_order(
                        self.orders + layout_index * self.stride,
                        prepared.n_rows,
                        self.new_positions,
                        self.children,
                    )

    cdef int32_t* get_children_buffer(
        self, const OpenNode* open_node, SearchWorkspace* workspace
    ) except NULL nogil:
        """Where `assign_children` writes each row's child, and `group_rows` its new position."""
        if open_node.fractions != NULL:
            return <int32_t*> reserve(&workspace.children, open_node.n_rows * sizeof(int32_t))
        return self.new_positions + open_node.start

    cdef int assign_children(
        self,
        OpenNode* open_node,
        const Node* node,
        SplitArrays split_arrays,
        SearchWorkspace* workspace,
    ) except -1 nogil:
        """Write each position's child, or UNKNOWN for a missing value that has none yet."""
        cdef const PreparedFeature* feature = self.prepared.features + node.feature
        cdef int32_t* children = self.get_children_buffer(open_node, workspace)
        cdef const int32_t* rows = open_node.rows
        cdef Py_ssize_t index, n_rows = open_node.n_rows
        cdef Routing routing = open_node.split.routing
        cdef int32_t child, missing_rank = feature.n_ranks
        cdef int32_t n_left = open_node.split.n_left
        cdef int32_t missing_child = node.missing_child
        cdef const Branch* branches = split_arrays.branches
        cdef int32_t* child_by_rank
        cdef double threshold = node.threshold
        cdef double* values
        cdef SortedRows sorted_rows
        if routing == ALREADY_ROUTED:
            return 0
        if routing == ROUTE_BY_BITS:
            for index in range(n_rows):
                children[index] = open_node.split.right_rows >> index & 1
        elif node.n_terms or (feature.layout == SPARSE_SORTED and feature.is_categorical):
            for index in range(n_rows):
                child = route_row(node, split_arrays, self.prepared.matrix.columns, rows[index])
                children[index] = missing_child if child == UNKNOWN else child
        elif routing == ROUTE_BY_POSITION:
            find_sorted_rows(self, open_node, feature, &sorted_rows)
            for index in range(sorted_rows.n_present):
                children[sorted_rows.order[index]] = index >= n_left
            for index in range(sorted_rows.n_present, n_rows):
                children[sorted_rows.order[index]] = missing_child
        elif routing == ROUTE_BY_VALUE and not feature.is_categorical:
            values = <double*> reserve(&workspace.values, n_rows * sizeof(double))
            load_rows(&feature.column, rows, n_rows, values)
            for index in range(n_rows):
                child = values[index] > threshold
                children[index] = missing_child if values[index] != values[index] else child
        elif node.n_branches == 0:
            self.prepared.load_ranks(feature, rows, n_rows, children)
            route_ranks(open_node, missing_rank, children, children)
        else:
            child_by_rank = <int32_t*> reserve(
                &workspace.ranks, (missing_rank + 1) * sizeof(int32_t)
            )
            self.prepared.load_ranks(feature, rows, n_rows, children)
            if node.has_rest:
                for index in range(n_rows):
                    child_by_rank[children[index]] = node.n_children - 1
            for index in range(node.first_branch, node.first_branch + node.n_branches):
                child_by_rank[branches[index].level] = branches[index].child
            child_by_rank[missing_rank] = missing_child
            for index in range(n_rows):
                children[index] = child_by_rank[children[index]]
        return 0

    cdef int group_rows(
        self, const OpenNode* open_node, ChildRanges* ranges, SearchWorkspace* workspace
    ) except -1 nogil:
        """Group the rows by child, and record their new positions for `partition_orders`."""
        cdef int32_t* new_positions = self.get_children_buffer(open_node, workspace)
        if ranges.count == 2 and open_node.fractions == NULL:
            return partition_binary(
                open_node, new_positions, self.prepared.n_presorted > 0, ranges.starts, workspace
            )
        if self.prepared.n_presorted:
            memcpy(
                self.children + open_node.start, new_positions, open_node.n_rows * sizeof(int32_t)
            )
        return partition_multiway(open_node, new_positions, ranges[0], workspace)

    cdef int partition_orders(
        self,
        const OpenNode* open_node,
        ChildRanges ranges,
        Py_ssize_t first,
        Py_ssize_t last,
        SearchWorkspace* workspace,
    ) except -1 nogil:
        """Partition the presorted features from `first` up to `last` like the rows."""
        cdef const uint8_t* is_skipped = get_skip_flags(open_node)
        cdef const PreparedFeature* features = self.prepared.features
        cdef const int32_t* new_positions = self.new_positions + open_node.start
        cdef Py_ssize_t index, n_rows = open_node.n_rows
        cdef int32_t* scratch = <int32_t*> reserve(
            &workspace.order, (n_rows + ranges.count) * sizeof(int32_t)
        )
        cdef int32_t* order
        for index in range(first, last):
            if features[index].layout != PRESORTED or is_skipped[index]:
                continue
            order = self.orders + features[index].layout_index * self.stride + open_node.start
            if ranges.count == 2:
                partition_order(order, n_rows, new_positions, scratch)
            else:
                partition_order_multiway(
                    order, n_rows, new_positions, self.children + open_node.start, ranges, scratch
                )
        return 0
