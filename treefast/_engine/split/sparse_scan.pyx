"""Finds a node's nonzeros in each sparse feature, and converts them to sorted rows or bins.

A large node looks up the row of each nonzero of a feature. A small one first sets a bit for each
nonzero of its own rows, and so pays only for those. The zeros form one bin, whose sums are the
node's totals minus those of the nonzeros.
"""

cimport cython
from libc.string cimport memcpy, memset

from treefast._criterion cimport (
    LABELS,
    SCALAR,
    WEIGHTED_SCALAR,
    Criterion,
    Labels,
    Outputs,
    Scalar,
    Shape,
    WeightedScalar,
    add_row,
    add_rows,
    copy_bin,
    get_bin_width,
    get_first_stat,
    read_row,
    subtract_bin,
)
from treefast._engine.presort.sparse_index cimport IMPLICIT_ZERO
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.value_histogram cimport reserve_non_empty_bins
from treefast._engine.support.intrinsics cimport prefetch, trailing_zeros
from treefast._engine.support.memory cimport reserve

import numpy as np

cdef enum:
    GROUP_BITS = 10  # A group of the bitset covers 2 ** GROUP_BITS nonzeros.
    # Costs, in lookups of one nonzero.
    BITSET_COST = 12
    FEATURE_COST = 16
    ROW_GAIN_COST = 1
    SHORT_COLUMN = 32  # A feature with so few nonzeros is faster to read without the bitset.

# Zeros with a smaller fraction of the node's weight are summed directly, to avoid cancellation.
cdef double MIN_ZERO_FRACTION = 1e-3


@cython.final
cdef class SparseNodeIndex:
    """One thread's index of the node that it searches, from `open_node` to `close_node`."""

    def __cinit__(self, SparseIndex sparse_index not None):
        self.sparse_index = sparse_index
        self.positions = np.zeros(sparse_index.matrix.n_rows, np.int32)
        self.generations = np.zeros(sparse_index.matrix.n_rows, np.uint8)
        self.group_has_bits = np.zeros((sparse_index.count >> GROUP_BITS) + 1, np.uint8)
        self.bitset = np.zeros(sparse_index.count // 64 + 1, np.uint64)
        self.is_skipped = np.empty(sparse_index.matrix.n_columns, np.uint8)
        self.row_gains = np.zeros((sparse_index.matrix.n_rows, 2))

    cdef const uint8_t* open_node(
        self,
        const NodeStatistics* node_stats,
        const uint8_t* is_excluded,
        Py_ssize_t n_searched,
        bint may_bound,
    ) except NULL nogil:
        """Return flags for the features to skip: those excluded, or all zero in the node."""
        cdef double n_read = (
            self.sparse_index.count * <double> n_searched / self.is_skipped.shape[0]
        )
        cdef int32_t* positions = &self.positions[0]
        cdef const int32_t* rows = node_stats.rows
        cdef Py_ssize_t position
        self.node_stats = node_stats
        ensure_rows_encoded(node_stats)
        for position in range(node_stats.n_rows):
            positions[rows[position]] = position
        self.is_bounded = may_bound and n_read > ROW_GAIN_COST * node_stats.n_rows
        if self.is_bounded:
            self.compute_row_gains()
        self.uses_bitset = self.has_fewer_nonzeros(
            (n_read + FEATURE_COST * n_searched) / BITSET_COST
        )
        if not self.uses_bitset:
            self.set_row_generations()
            return is_excluded
        self.fill_bitset(is_excluded)
        return &self.is_skipped[0]

    cdef void close_node(self) noexcept nogil:
        cdef const Py_ssize_t* row_starts = &self.sparse_index.row_starts[0]
        cdef const int32_t* by_row = &self.sparse_index.by_row[0, 0]
        cdef Py_ssize_t position, index, row
        for position in range(self.node_stats.n_rows * self.is_bounded):
            row = self.node_stats.rows[position]
            self.row_gains[row, 0] = self.row_gains[row, 1] = 0
        for position in range(self.node_stats.n_rows * self.uses_bitset):
            row = self.node_stats.rows[position]
            for index in range(row_starts[row], row_starts[row + 1]):
                self.bitset[by_row[2 * index] >> 6] = 0
                self.group_has_bits[by_row[2 * index] >> GROUP_BITS] = False

    cdef bint has_fewer_nonzeros(self, double limit) noexcept nogil:
        cdef const Py_ssize_t* row_starts = &self.sparse_index.row_starts[0]
        cdef Py_ssize_t position, row, count = 0
        for position in range(self.node_stats.n_rows):
            row = self.node_stats.rows[position]
            count += row_starts[row + 1] - row_starts[row]
            if count >= limit:
                return False
        return True

    cdef void set_row_generations(self) noexcept nogil:
        cdef uint8_t* generations = &self.generations[0]
        cdef const int32_t* rows = self.node_stats.rows
        cdef uint8_t generation = self.generation % 255 + 1
        cdef Py_ssize_t position
        if self.generation == 255:
            memset(generations, 0, self.generations.shape[0])
        self.generation = generation
        for position in range(self.node_stats.n_rows):
            generations[rows[position]] = generation

    cdef void fill_bitset(self, const uint8_t* is_excluded) noexcept nogil:
        cdef const Py_ssize_t* row_starts = &self.sparse_index.row_starts[0]
        cdef const int32_t* by_row = &self.sparse_index.by_row[0, 0]
        cdef const uint8_t* is_sparse = &self.sparse_index.is_sparse[0]
        cdef uint8_t* is_skipped = &self.is_skipped[0]
        cdef uint8_t* group_has_bits = &self.group_has_bits[0]
        cdef uint64_t* bitset = &self.bitset[0]
        cdef Py_ssize_t position, index, row, nonzero, n_features = self.is_skipped.shape[0]
        for index in range(n_features):
            is_skipped[index] = is_sparse[index] | is_excluded[index]
        for position in range(self.node_stats.n_rows):
            row = self.node_stats.rows[position]
            for index in range(row_starts[row], row_starts[row + 1]):
                nonzero = by_row[2 * index]
                bitset[nonzero >> 6] |= <uint64_t> 1 << (nonzero & 63)
                group_has_bits[nonzero >> GROUP_BITS] = True
                is_skipped[by_row[2 * index + 1]] = is_excluded[by_row[2 * index + 1]]

    cdef void compute_row_gains(self) noexcept nogil:
        """A row's gain is its squared deviation over its weight, times the stat's scale."""
        cdef const Criterion* criterion = &self.node_stats.criterion
        cdef double mean = criterion.means[criterion.first_stat]
        cdef double scale = criterion.scales[criterion.first_stat] * (1 + 1e-9)
        cdef double weight, deviation
        cdef Py_ssize_t position
        self.max_row_weight = 0
        for position in range(self.node_stats.n_rows):
            weight = 1 if criterion.weights == NULL else criterion.weights[position]
            deviation = criterion.weighted_targets[position] - mean * weight
            self.row_gains[self.node_stats.rows[position], <int> (deviation < 0)] = (
                scale * deviation * (deviation / weight)
            )
            self.max_row_weight = max(self.max_row_weight, weight)

    cdef bint may_exceed(self, Py_ssize_t feature, double gain_to_beat) noexcept nogil:
        """False if splitting off any subset of the feature's nonzeros cannot exceed the gain.

        One child of every split is such a subset. By Cauchy-Schwarz, its squared deviation is at
        most its weight times the summed `row_gains` of the nonzeros on one side of the mean.
        """
        cdef Py_ssize_t nonzero, start = self.sparse_index.starts[feature]
        cdef Py_ssize_t count = self.sparse_index.starts[feature + 1] - start
        cdef const int32_t* rows = &self.sparse_index.rows[0]
        cdef const double* row_gains = &self.row_gains[0, 0]
        cdef double above = 0, below = 0, weight = self.node_stats.weight
        cdef double min_rest_weight = weight - count * self.max_row_weight
        if min_rest_weight < weight / 2 or (self.uses_bitset and count > SHORT_COLUMN):
            return True
        for nonzero in range(start, start + count):
            above += row_gains[2 * <Py_ssize_t> rows[nonzero]]
            below += row_gains[2 * <Py_ssize_t> rows[nonzero] + 1]
        return not max(above, below) * weight < gain_to_beat * min_rest_weight

    cdef int find_nonzeros(self, SplitSearch* search, NodeNonzeros* nonzeros) except -1 nogil:
        cdef Py_ssize_t start = self.sparse_index.starts[search.feature]
        cdef Py_ssize_t end = self.sparse_index.starts[search.feature + 1]
        cdef Py_ssize_t nonzero, count = 0, n_rows = self.node_stats.n_rows
        cdef Py_ssize_t capacity = min(end - start, n_rows) + 1
        cdef const int32_t* rows = &self.sparse_index.rows[0]
        cdef const uint8_t* generations = &self.generations[0]
        cdef const int32_t* positions = &self.positions[0]
        cdef int32_t* found = <int32_t*> reserve(
            &search.workspace.nonzeros, 2 * capacity * sizeof(int32_t)
        )
        cdef uint64_t bits
        if self.uses_bitset:
            count = list_bit_range(&self.bitset[0], &self.group_has_bits[0], start, end, found)
        while start < end and not self.uses_bitset:
            bits = 0
            for nonzero in reversed(range(start, min(start + 64, end))):
                bits = 2 * bits + (generations[rows[nonzero]] == self.generation)
            count += list_bits(bits, start, found + count)
            start += 64
        for nonzero in range(count):
            found[capacity + nonzero] = positions[rows[found[nonzero]]]
        nonzeros[0] = NodeNonzeros(count, found, found + capacity, &self.sparse_index.values[0])
        return 0

    cdef void prefetch_features(
        self, Py_ssize_t later_feature, Py_ssize_t next_feature
    ) noexcept nogil:
        cdef Py_ssize_t start = self.sparse_index.starts[next_feature]
        cdef Py_ssize_t last = self.sparse_index.starts[next_feature + 1] - 1
        prefetch(&self.sparse_index.starts[later_feature])
        prefetch(&self.sparse_index.values[last])
        prefetch(&self.sparse_index.values[(start + last) // 2])
        prefetch(&self.sparse_index.values[min(start, last)])
        prefetch(&self.sparse_index.rows[last])
        prefetch(&self.sparse_index.rows[min(start, last)])


cdef inline Py_ssize_t list_bits(uint64_t bits, Py_ssize_t first, int32_t* found) noexcept nogil:
    cdef Py_ssize_t count = 0
    while bits:
        found[count] = first + trailing_zeros(bits)
        count += 1
        bits &= bits - 1
    return count


cdef inline Py_ssize_t list_bit_range(
    const uint64_t* bitset,
    const uint8_t* group_has_bits,
    Py_ssize_t start,
    Py_ssize_t end,
    int32_t* found,
) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef uint64_t bits
    while start < end:
        if not group_has_bits[start >> GROUP_BITS]:
            start = (start | ((1 << GROUP_BITS) - 1)) + 1
            continue
        bits = bitset[start >> 6] >> (start & 63)
        if end - start < 64:
            bits &= (<uint64_t> 1 << (end - start)) - 1
        count += list_bits(bits, start, found + count)
        start = (start | 63) + 1
    return count


cdef inline Py_ssize_t count_negative(const NodeNonzeros* nonzeros) noexcept nogil:
    cdef Py_ssize_t count = 0
    while count < nonzeros.count and nonzeros.values[nonzeros.indexes[count]] < 0:
        count += 1
    return count


cdef int sort_sparse_rows(
    const NodeNonzeros* nonzeros, SplitSearch* search, SortedRows* sorted_rows
) except -1 nogil:
    """Sort all the node's rows, including the zeros. The caller sets `sorted_rows.column`."""
    cdef Py_ssize_t index, n_rows = search.node_stats.n_rows, n_negative = count_negative(nonzeros)
    cdef int32_t* order = <int32_t*> reserve(
        &search.workspace.order, (n_rows + 1) * sizeof(int32_t)
    )
    cdef uint8_t* is_nonzero = <uint8_t*> reserve(&search.workspace.scratch, n_rows)
    cdef Py_ssize_t count = n_negative
    cdef double value
    sorted_rows[0] = SortedRows(order, n_rows, search.node_stats.rows, NULL, NULL, True)
    memset(is_nonzero, 0, n_rows)
    for index in range(nonzeros.count):
        is_nonzero[nonzeros.positions[index]] = True
        value = nonzeros.values[nonzeros.indexes[index]]
        sorted_rows.n_present -= value != value
    for index in range(n_rows):
        order[count] = index
        count += not is_nonzero[index]
    memcpy(order, nonzeros.positions, n_negative * sizeof(int32_t))
    memcpy(order + count, nonzeros.positions + n_negative, (n_rows - count) * sizeof(int32_t))
    return 0


cdef inline double* append_bin(
    NonEmptyBins* non_empty, int32_t nonzero, double* bins, Py_ssize_t width
) noexcept nogil:
    cdef double* bin = bins + non_empty.count * width
    non_empty.ranks[non_empty.count] = nonzero
    non_empty.bins[non_empty.count] = bin
    non_empty.count += 1
    return <double*> memset(bin, 0, width * sizeof(double))


cdef inline void append_bins(
    Shape* shape,
    const Criterion* criterion,
    const NodeNonzeros* nonzeros,
    Py_ssize_t first,
    Py_ssize_t end,
    double* bins,
    NonEmptyBins* non_empty,
) noexcept nogil:
    cdef Py_ssize_t index = first, width = get_bin_width(shape, criterion)
    cdef double[3] registers
    cdef double value, next_value
    cdef double* bin
    cdef double* sums
    while index < end:
        value = next_value = nonzeros.values[nonzeros.indexes[index]]
        sums = bin = append_bin(non_empty, nonzeros.indexes[index], bins, width)
        non_empty.has_missing = value != value
        if Shape is Scalar or Shape is WeightedScalar:
            sums = registers
            copy_bin(sums, bin, width)
        while index < end and (next_value == value or value != value):
            add_row(shape, criterion, sums, read_row(shape, criterion, nonzeros.positions[index]))
            index += 1
            next_value = nonzeros.values[nonzeros.indexes[min(index, end - 1)]]
        if Shape is Scalar or Shape is WeightedScalar:
            copy_bin(bin, sums, width)


cdef inline int build_shaped_histogram(
    Shape* shape, const NodeNonzeros* nonzeros, SplitSearch* search, NonEmptyBins* non_empty
) except -1 nogil:
    cdef const Criterion* criterion = search.criterion
    cdef Py_ssize_t index, width = get_bin_width(shape, criterion)
    cdef Py_ssize_t n_negative = count_negative(nonzeros)
    cdef Py_ssize_t n_zeros = search.node_stats.n_rows - nonzeros.count
    cdef double* bins = <double*> reserve(
        &search.workspace.compact_bins, (nonzeros.count + 1) * width * sizeof(double)
    )
    cdef double* zeros = NULL
    cdef SortedRows sorted_rows
    reserve_non_empty_bins(non_empty, nonzeros.count + 1, search.workspace)
    non_empty.count = non_empty.has_missing = 0
    append_bins(shape, criterion, nonzeros, 0, n_negative, bins, non_empty)
    if n_zeros:
        zeros = append_bin(non_empty, IMPLICIT_ZERO, bins, width)
    append_bins(shape, criterion, nonzeros, n_negative, nonzeros.count, bins, non_empty)
    if n_zeros == 0:
        return 0
    cdef double[3] registers
    cdef double* remainder = search.left
    if Shape is Scalar or Shape is WeightedScalar:
        remainder = registers
    copy_bin(remainder, criterion.total, width)
    for index in range(non_empty.count):
        subtract_bin(remainder, bins + index * width, width)
    if remainder[get_first_stat(shape, criterion) - 1] >= MIN_ZERO_FRACTION * criterion.weight:
        copy_bin(zeros, remainder, width)
    else:
        sort_sparse_rows(nonzeros, search, &sorted_rows)
        add_rows(criterion, zeros, sorted_rows.order + n_negative, n_zeros)
    return 0


cdef int build_sparse_histogram(
    const NodeNonzeros* nonzeros, SplitSearch* search, bint is_boolean, NonEmptyBins* non_empty
) except -1 nogil:
    """One bin per value. Its rank is the index of such a nonzero or, if boolean, the value."""
    cdef Py_ssize_t index
    if search.criterion.shape == SCALAR:
        build_shaped_histogram(<Scalar*> NULL, nonzeros, search, non_empty)
    elif search.criterion.shape == WEIGHTED_SCALAR:
        build_shaped_histogram(<WeightedScalar*> NULL, nonzeros, search, non_empty)
    elif search.criterion.shape == LABELS:
        build_shaped_histogram(<Labels*> NULL, nonzeros, search, non_empty)
    else:
        build_shaped_histogram(<Outputs*> NULL, nonzeros, search, non_empty)
    for index in range(non_empty.count if is_boolean else 0):
        non_empty.ranks[index] = non_empty.ranks[index] != IMPLICIT_ZERO
    return 0
