"""RIPPER's kernels: the FOIL search for a rule's next condition, and description lengths.

Features are given as ranks among their distinct values, and a missing value has the rank after the
last. A *condition* is (column, low, high) and accepts the ranks in [low, high], which expresses
thresholds, categories and missingness alike. *Labels* are 1 (positive) for the class being learned
and 0 (negative) for the rest. *Description lengths* are in bits.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log, log2, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.radix_sort cimport interpolate_threshold
from treefast._engine.support.size_checks cimport check_indices, check_size
from treefast._engine.support.splitmix64 cimport random_below

import numpy as np

cdef enum:
    LANES = 4  # Histograms built interleaved, so that repeated values do not stall on one bin.
    WORD_BITS = 64  # Of the uint64 bitset.

cdef double RELATIVE_GAIN_TOLERANCE = 1e-12  # Times the positive weight. Closer gains are tied.
cdef Py_ssize_t VALUES_PER_SIGNAL_CHECK = 1 << 22


cdef struct LabelWeights:
    double negative
    double positive


cdef struct FoilState:
    double precision  # Of the rule without the new condition.
    double min_weight
    double tolerance
    double min_gain
    Py_ssize_t column  # The best condition so far. `column` is -1 while there is none.
    Py_ssize_t low
    Py_ssize_t high


cdef inline void add_weights(LabelWeights* total, LabelWeights weights) noexcept nogil:
    total.negative += weights.negative
    total.positive += weights.positive


cdef inline void evaluate_condition(
    FoilState* state, LabelWeights covered, Py_ssize_t column, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    """Keep the condition if its FOIL gain, positive weight * log(precision ratio), is the best."""
    cdef double expected = (covered.positive + covered.negative) * state.precision
    if covered.positive <= expected or covered.positive < state.min_weight:
        return
    cdef double ratio = covered.positive / expected
    # The upper bound log(x) <= (x - 1) / sqrt(x) avoids nearly every logarithm.
    if covered.positive * (ratio - 1) <= state.min_gain * sqrt(ratio):
        return
    cdef double gain = covered.positive * log(ratio)
    if gain > state.min_gain:
        state.min_gain = gain + state.tolerance
        state.column, state.low, state.high = column, low, high


cdef class FoilSearch:
    """Operations on subsets of the training rows, which are given as ascending row indices.

    `ranks` is columns x rows. The caller overwrites `labels` before it learns each class.
    """

    cdef const int32_t[:, ::1] ranks
    cdef const Py_ssize_t[::1] n_values
    cdef const uint8_t[::1] is_nominal
    cdef const double[::1] weights
    cdef const uint8_t[::1] labels
    cdef uint64_t random_state
    cdef double[:, :, ::1] bins  # Lanes x ranks x labels. All zero between searches.
    cdef uint64_t[::1] bitset  # One bit per rank. All zero between searches.
    cdef Py_ssize_t[::1] nonempty

    def __init__(self, ranks, n_values, is_nominal, weights, labels, seed):
        self.ranks, self.n_values, self.is_nominal = ranks, n_values, is_nominal.view(np.uint8)
        self.weights, self.labels, self.random_state = weights, labels, seed
        check_size("len(n_values)", len(n_values), "ranks.shape[0]", ranks.shape[0])
        check_size("len(is_nominal)", len(is_nominal), "ranks.shape[0]", ranks.shape[0])
        check_size("len(weights)", len(weights), "ranks.shape[1]", ranks.shape[1])
        check_size("len(labels)", len(labels), "ranks.shape[1]", ranks.shape[1])
        n_ranks = n_values.max() + 1
        self.bins = np.zeros((LANES, n_ranks, 2))
        self.bitset = np.zeros(n_ranks // WORD_BITS + 1, np.uint64)
        self.nonempty = np.empty(n_ranks, np.intp)

    def split_rows(self, const Py_ssize_t[::1] rows, double fraction):
        """Return a growing set and a pruning set: a random `fraction` per label, rounded down."""
        cdef Py_ssize_t[:, ::1] subsets = np.empty((2, rows.shape[0]), np.intp)
        cdef Py_ssize_t index, label, n_pruning = 0
        cdef Py_ssize_t[2] n_remaining = [0, 0]
        cdef Py_ssize_t[2] n_to_draw
        cdef bint is_drawn
        with nogil:
            for index in range(rows.shape[0]):
                n_remaining[1] += self.labels[rows[index]]
            n_remaining[0] = rows.shape[0] - n_remaining[1]
            for label in range(2):
                n_to_draw[label] = <Py_ssize_t> (n_remaining[label] * fraction)
            for index in range(rows.shape[0]):
                label = self.labels[rows[index]]
                is_drawn = random_below(&self.random_state, n_remaining[label]) < n_to_draw[label]
                n_remaining[label] -= 1
                n_to_draw[label] -= is_drawn
                subsets[0, index - n_pruning] = subsets[1, n_pruning] = rows[index]
                n_pruning += is_drawn
        return subsets.base[0, : rows.shape[0] - n_pruning], subsets.base[1, :n_pruning]

    def select_rows(self, const Py_ssize_t[::1] rows, conditions):
        """Return the rows that satisfy all `conditions`."""
        if rows.shape[0] == 0:
            return rows.base
        cdef Py_ssize_t[::1] kept = np.empty(rows.shape[0], np.intp)
        cdef Py_ssize_t column, low, high, index, row, n_rows, n_kept = rows.shape[0]
        cdef const Py_ssize_t* source = &rows[0]
        cdef const int32_t* ranks
        for column, low, high in conditions:
            ranks, n_rows, n_kept = &self.ranks[column, 0], n_kept, 0
            with nogil:
                for index in range(n_rows):
                    row = source[index]
                    kept[n_kept] = row
                    n_kept += <size_t> (ranks[row] - low) <= <size_t> (high - low)
            source = &kept[0]
        return kept.base[:n_kept].copy() if conditions else rows.base

    def sum_weights(self, const Py_ssize_t[::1] rows):
        """Return the negative and the positive weight of `rows`."""
        cdef double negative = 0, positive = 0, weight, positive_weight
        cdef Py_ssize_t index
        with nogil:
            for index in range(rows.shape[0]):
                weight = self.weights[rows[index]]
                positive_weight = weight * self.labels[rows[index]]
                positive += positive_weight
                negative += weight - positive_weight
        return negative, positive

    def find_condition(self, const Py_ssize_t[::1] rows, double min_weight):
        """Return the condition of maximum FOIL gain, or None if no gain is positive.

        A condition must cover a positive weight of at least `min_weight`.
        """
        cdef double negative, positive
        negative, positive = self.sum_weights(rows)
        if negative == 0 or positive == 0:
            return None
        cdef double tolerance = RELATIVE_GAIN_TOLERANCE * positive
        cdef FoilState state = FoilState(
            positive / (positive + negative), min_weight, tolerance, tolerance, -1, 0, 0
        )
        cdef Py_ssize_t column, first, n_nonempty
        cdef Py_ssize_t n_rows = rows.shape[0], n_columns = self.ranks.shape[0]
        cdef Py_ssize_t step = LANES * (VALUES_PER_SIGNAL_CHECK // (LANES * n_rows) + 1)
        for first in range(0, n_columns, step):
            with nogil:
                for column in range(first, min(first + step, n_columns)):
                    if column % LANES == 0:
                        self.build_histograms(column, &rows[0], n_rows)
                    n_nonempty = self.list_nonempty_bins(column, &rows[0], n_rows)
                    self.scan_histogram(&state, column, n_nonempty)
            PyErr_CheckSignals()
        return None if state.column < 0 else (state.column, state.low, state.high)

    cdef void build_histograms(
        self, Py_ssize_t first, const Py_ssize_t* rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Accumulate row weights into `bins` for up to `LANES` columns, starting at `first`."""
        cdef const int32_t* ranks = &self.ranks[first, 0]
        cdef const uint8_t* labels = &self.labels[0]
        cdef const double* weights = &self.weights[0]
        cdef double* bins = &self.bins[0, 0, 0]
        cdef Py_ssize_t index, row, lane, n_lanes = min(<int> LANES, self.ranks.shape[0] - first)
        cdef Py_ssize_t column_size = self.ranks.shape[1], n_ranks = self.bins.shape[1]
        cdef Py_ssize_t[LANES] indices
        cdef double weight
        for index in range(n_rows):
            row = rows[index]
            weight = weights[row]
            for lane in range(LANES):
                if lane < n_lanes:
                    indices[lane] = 2 * (lane * n_ranks + ranks[lane * column_size + row])
                    indices[lane] += labels[row]
            for lane in range(LANES):
                if lane < n_lanes:
                    bins[indices[lane]] += weight

    cdef Py_ssize_t list_nonempty_bins(
        self, Py_ssize_t column, const Py_ssize_t* rows, Py_ssize_t n_rows
    ) noexcept nogil:
        """Write the column's nonempty bins to `nonempty` in order, and return their count."""
        cdef const int32_t* ranks = &self.ranks[column, 0]
        cdef const double* bins = &self.bins[column % LANES, 0, 0]
        cdef Py_ssize_t index, rank, word, n_nonempty = 0, n_ranks = self.n_values[column] + 1
        if n_ranks <= n_rows:
            for rank in range(n_ranks):
                self.nonempty[n_nonempty] = rank
                n_nonempty += bins[2 * rank] + bins[2 * rank + 1] > 0
            return n_nonempty
        # Most bins are empty, and a bitset skips a word of them at a time.
        for index in range(n_rows):
            rank = ranks[rows[index]]
            self.bitset[<size_t> rank // WORD_BITS] |= 1ULL << (<size_t> rank % WORD_BITS)
        for word in range(n_ranks // WORD_BITS + 1):
            while self.bitset[word]:
                self.nonempty[n_nonempty] = WORD_BITS * word + trailing_zeros(self.bitset[word])
                self.bitset[word] &= self.bitset[word] - 1
                n_nonempty += 1
        return n_nonempty

    cdef void scan_histogram(
        self, FoilState* state, Py_ssize_t column, Py_ssize_t n_nonempty
    ) noexcept nogil:
        """Evaluate every condition on `column`, and reset its histogram.

        Thresholds lie midway between the ranks of adjacent nonempty bins.
        """
        cdef LabelWeights* bins = <LabelWeights*> &self.bins[column % LANES, 0, 0]
        cdef const Py_ssize_t* ranks = &self.nonempty[0]
        cdef Py_ssize_t index, low, high, missing_rank = self.n_values[column]
        cdef Py_ssize_t n_present = n_nonempty - (ranks[n_nonempty - 1] == missing_rank)
        cdef LabelWeights below = LabelWeights(0, 0), above = LabelWeights(0, 0)
        for index in range(n_present):
            add_weights(&below, bins[ranks[index]])
            if self.is_nominal[column]:
                evaluate_condition(state, bins[ranks[index]], column, ranks[index], ranks[index])
            elif index + 1 < n_present:
                high = (ranks[index] + ranks[index + 1] - 1) >> 1
                evaluate_condition(state, below, column, 0, high)
        if not self.is_nominal[column]:
            # Subtracting from the total instead would lose small weights to cancellation.
            for index in range(n_present - 1, 0, -1):
                add_weights(&above, bins[ranks[index]])
                low = (ranks[index - 1] + ranks[index] + 1) >> 1
                evaluate_condition(state, above, column, low, missing_rank - 1)
        if n_present < n_nonempty:
            evaluate_condition(state, below, column, 0, missing_rank - 1)
            evaluate_condition(state, bins[missing_rank], column, missing_rank, missing_rank)
        for index in range(n_nonempty):
            bins[ranks[index]] = LabelWeights(0, 0)


def compute_threshold(double low, double high):
    """Return t with low <= t < high: the midpoint, if that is representable."""
    return interpolate_threshold(low, high, 0.5)


cdef double compute_subset_bits(double size, double chosen, double expected) noexcept nogil:
    """The bits to identify `chosen` of `size` items, each with probability `expected / size`."""
    cdef double bits = 0
    if chosen > 0 and expected > 0:
        bits += chosen * (log2(size) - log2(expected))
    if chosen < size and expected < size:
        bits += (size - chosen) * (log2(size) - log2(size - expected))
    return bits


def compute_rule_bits(double n_conditions, double n_possible):
    """The bits for the number of conditions and their choice, halved to allow for redundancy."""
    cdef double count_bits = log2(n_conditions) + 2 * log2(max(log2(n_conditions), 1))
    n_possible = max(n_possible, n_conditions)
    return (count_bits + compute_subset_bits(n_possible, n_conditions, n_conditions)) / 2


cpdef double compute_error_bits(
    double negative, double positive, double covered_negative, double covered_positive
) noexcept nogil:
    """The bits to identify the false positives and the false negatives of a rule set.

    The larger of the covered and uncovered sets is expected to hold half of the errors, which
    penalizes rule sets whose errors are all of one type.
    """
    cdef double false_positive = max(covered_negative, 0)
    cdef double false_negative = max(positive - covered_positive, 0)
    cdef double covered = false_positive + max(covered_positive, 0)
    cdef double uncovered = false_negative + max(negative - covered_negative, 0)
    cdef double half = (false_positive + false_negative) / 2
    cdef double bits = compute_subset_bits(
        covered, false_positive, half if covered > uncovered else false_positive
    )
    return bits + compute_subset_bits(
        uncovered, false_negative, false_negative if covered > uncovered else half
    )


def drop_rules(
    list rules,
    const double[::1] weights,
    const uint8_t[::1] labels,
    double negative,
    double positive,
):
    """From last to first, drop each rule that does not reduce both errors and description length.

    A rule has `bits` and the `rows` that it covers. Return the total bits and the rules kept.
    """
    check_size("labels.shape[0]", labels.shape[0], "weights.shape[0]", weights.shape[0])
    cdef int32_t[::1] n_covering = np.zeros(weights.shape[0], np.int32)
    cdef const Py_ssize_t[::1] rows
    cdef double[2] covered = [0, 0]
    cdef double[2] without
    cdef double bits, bits_without
    cdef bint reduces_errors
    cdef Py_ssize_t index, row
    for rule in rules:
        rows = rule.rows
        check_indices("rule.rows", rows, weights.shape[0])
        for index in range(rows.shape[0]):
            row = rows[index]
            covered[labels[row]] += weights[row] * (n_covering[row] == 0)
            n_covering[row] += 1
    bits, kept = compute_error_bits(negative, positive, covered[0], covered[1]), []
    for rule in reversed(rules):
        rows, without = rule.rows, covered
        for index in range(rows.shape[0]):
            row = rows[index]
            without[labels[row]] -= weights[row] * (n_covering[row] == 1)
        bits_without = compute_error_bits(negative, positive, without[0], without[1])
        # More errors can take fewer bits if they balance the two types, so check the errors too.
        reduces_errors = covered[1] - without[1] > covered[0] - without[0]
        if reduces_errors and bits + rule.bits < bits_without:
            kept.append(rule)
            continue
        bits, covered = bits_without, without
        for index in range(rows.shape[0]):
            n_covering[rows[index]] -= 1
    return bits + sum([rule.bits for rule in kept]), kept[::-1]
