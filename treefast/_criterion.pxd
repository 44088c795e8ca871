"""Impurity, gain, and upper bounds on the gain.

A *bin* is an array that sums a set of rows: [row count, weight, stat, stat, ...]. The weight is
omitted when every row weighs 1. A *stat* is the weight of one class, or the weighted sum of one
target. A stat's *deviation* is its value in the left child minus the value expected there: the
node's mean times the left weight.

For Gini impurity and squared error, gain = sum(deviation^2) x weight / (left weight x right
weight). Dividing each term by its stat's mean gives an upper bound on the gain under entropy and
Poisson deviance. So one division-free test, `passes_gain_bound`, filters the candidates for all
four criteria.
"""

from libc.math cimport fabs, log1p
from libc.stdint cimport int32_t

from treefast._engine.support.simd cimport add_pair


cdef extern from *:
    # A candidate must win by this fraction of the node's loss, so that rounding breaks no tie.
    const double TIE_TOLERANCE "1e-12"


cdef enum Impurity:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR
    AGREEMENT  # with the primary split, which a surrogate maximizes


cdef enum TargetShape:
    SCALAR, WEIGHTED_SCALAR, LABELS, OUTPUTS


# Kernels take a null pointer to one of these tags, and are compiled once for each.
cdef struct Scalar:  # one target, or two classes; unit weights
    char tag
cdef struct WeightedScalar:
    char tag
cdef struct Labels:  # three or more classes
    char tag
cdef struct Outputs:  # several targets
    char tag

ctypedef fused Shape:
    Scalar
    WeightedScalar
    Labels
    Outputs


cdef struct Criterion:
    Impurity impurity
    TargetShape shape
    Py_ssize_t width       # doubles in a bin
    Py_ssize_t first_stat  # 1 with unit weights, else 2; the weight comes just before it

    # The node's rows, by position. With several outputs, a row has n_outputs items.
    Py_ssize_t n_outputs
    const double* weights
    const double* fractions  # each row's fractional count; NULL if all are 1
    const double* weighted_targets
    const int32_t* stat_indexes

    # The rows being split. Arrays are indexed like a bin.
    double* total
    double* means     # stat / weight
    double* scales    # each stat's factor in `sum_squared_deviations`
    double* centers   # what was subtracted from each target
    double* minimums  # of each target
    double weight
    double entropy         # times the weight; zero for any other impurity
    bint has_small_counts  # every stat is an integer whose logarithm is in a lookup table


cdef struct RowSums:
    double count
    double weight
    double weighted_target
    Py_ssize_t stat


cdef void add_rows(
    const Criterion* criterion, double* bin, const int32_t* positions, Py_ssize_t n_positions
) noexcept nogil
cdef void update_from_total(Criterion* criterion) noexcept nogil
cdef double compute_class_loss(
    Impurity impurity, const double* weights, Py_ssize_t n_classes, double weight
) noexcept nogil
cdef double compute_gain(const Criterion* criterion, const double* left) noexcept nogil
cdef double compute_bin_score(const Criterion* criterion, const double* bin) noexcept nogil
cdef double compute_multiway_gain(
    const Criterion* criterion, double** bins, Py_ssize_t n_bins
) noexcept nogil
cdef double compute_split_information(const double* weights, Py_ssize_t n_children) noexcept nogil
cdef double compute_block_bound(
    const Criterion* criterion, const double* start, const double* end, double slack
) noexcept nogil


cdef inline Py_ssize_t get_bin_width(Shape* shape, const Criterion* criterion) noexcept nogil:
    if Shape is Scalar:
        return 2
    elif Shape is WeightedScalar:
        return 3
    else:
        return criterion.width


cdef inline Py_ssize_t get_first_stat(Shape* shape, const Criterion* criterion) noexcept nogil:
    if Shape is Scalar:
        return 1
    elif Shape is WeightedScalar:
        return 2
    else:
        return criterion.first_stat


cdef inline double get_weight(const Criterion* criterion, const double* bin) noexcept nogil:
    return bin[criterion.first_stat - 1]


cdef inline RowSums read_row(
    Shape* shape, const Criterion* criterion, Py_ssize_t position
) noexcept nogil:
    cdef RowSums row = RowSums(1, 1, 0, 0)
    if Shape is not Scalar:
        if Shape is WeightedScalar or criterion.first_stat == 2:
            row.weight = criterion.weights[position]
            if criterion.fractions != NULL:
                row.count = criterion.fractions[position]
    if Shape is Labels:
        row.stat = criterion.stat_indexes[position]
    elif Shape is Outputs:
        row.stat = position * criterion.n_outputs
    else:
        row.weighted_target = criterion.weighted_targets[position]
    return row


cdef inline void add_row(
    Shape* shape, const Criterion* criterion, double* bin, RowSums row
) noexcept nogil:
    cdef Py_ssize_t index
    if Shape is Scalar:
        add_pair(bin, 1, row.weighted_target)
    elif Shape is WeightedScalar:
        add_pair(bin, row.count, row.weight)
        bin[2] += row.weighted_target
    else:
        if criterion.first_stat == 2:
            add_pair(bin, row.count, row.weight)
        else:
            bin[0] += row.count
        if Shape is Labels:
            bin[row.stat] += row.weight
        else:
            for index in range(row.stat, row.stat + criterion.n_outputs):
                bin[criterion.stat_indexes[index]] += criterion.weighted_targets[index]


cdef inline void add_each_row(
    Shape* shape,
    const Criterion* criterion,
    double* bin,
    const int32_t* positions,
    Py_ssize_t n_positions,
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(n_positions):
        add_row(shape, criterion, bin, read_row(shape, criterion, positions[index]))


cdef inline void add_bin(double* bin, const double* other, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(width):
        bin[index] += other[index]


cdef inline void subtract_bin(double* bin, const double* other, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(width):
        bin[index] -= other[index]


cdef inline void copy_bin(double* bin, const double* other, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(width):
        bin[index] = other[index]


cdef inline double compute_weight_product(
    Shape* shape, const Criterion* criterion, const double* left
) noexcept nogil:
    """Left weight times right weight."""
    cdef double left_weight = left[get_first_stat(shape, criterion) - 1]
    return left_weight * fabs(criterion.weight - left_weight)


cdef inline double sum_squared_deviations(
    Shape* shape, const Criterion* criterion, const double* left
) noexcept nogil:
    """The gain is at most this sum x weight / `compute_weight_product`."""
    cdef Py_ssize_t stat, first_stat = get_first_stat(shape, criterion)
    cdef Py_ssize_t lane, width = get_bin_width(shape, criterion), first_remaining = first_stat
    cdef double deviation, squares = -0.0, weight = left[first_stat - 1]
    cdef double[4] lanes = [0, 0, 0, 0]  # so that one addition need not wait for the last
    if width - first_stat >= 8:
        first_remaining += (width - first_stat) // 4 * 4
        for stat in range(first_stat, first_remaining, 4):
            for lane in range(4):
                deviation = left[stat + lane] - criterion.means[stat + lane] * weight
                lanes[lane] += criterion.scales[stat + lane] * deviation * deviation
        squares = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for stat in range(first_remaining, width):
        deviation = left[stat] - criterion.means[stat] * weight
        squares += criterion.scales[stat] * deviation * deviation
    return squares


cdef inline bint passes_gain_bound(
    Shape* shape, const Criterion* criterion, const double* left, double min_unit_gain
) noexcept nogil:
    """False if the split's gain is certainly below `min_unit_gain` x the node's weight."""
    cdef double squares = sum_squared_deviations(shape, criterion, left)
    return squares >= min_unit_gain * compute_weight_product(shape, criterion, left)


cdef inline bint block_passes_gain_bound(
    Shape* shape,
    const Criterion* criterion,
    const double* start,
    const double* end,
    double slack,
    double min_unit_gain,
) noexcept nogil:
    """False if every threshold in a block of sorted rows fails `passes_gain_bound`.

    `start` and `end` are the left child before and after the block. Within the block each stat
    stays between the two, give or take `slack` if the block has targets of both signs.
    """
    cdef Py_ssize_t stat, first_stat = get_first_stat(shape, criterion)
    cdef double start_weight = start[first_stat - 1]
    cdef double end_weight = end[first_stat - 1]
    cdef double middle_weight = 0.5 * (start_weight + end_weight)
    cdef double deviation, variation, squares = -0.0
    for stat in range(first_stat, get_bin_width(shape, criterion)):
        deviation = 0.5 * (start[stat] + end[stat]) - criterion.means[stat] * middle_weight
        variation = fabs(end[stat] - start[stat])
        variation += fabs(criterion.means[stat]) * (end_weight - start_weight)
        deviation = fabs(deviation) + 0.5 * variation + slack
        squares += criterion.scales[stat] * deviation * deviation
    if first_stat == 1:
        start_weight += 1
    return squares >= min_unit_gain * min(
        start_weight * (criterion.weight - start_weight),
        end_weight * (criterion.weight - end_weight),
    )


cdef inline double compute_poisson_loss(
    double weight, double deviation, double mean
) noexcept nogil:
    """Half the deviance of predicting `mean` for targets that sum to weight x mean + deviation."""
    cdef double expected = weight * mean
    cdef double ratio = deviation / expected
    if ratio <= -1:
        return expected
    if fabs(ratio) < 1e-3:  # The logarithm's first term would cancel.
        return 0.5 * deviation * ratio * (
            1 - ratio * (1.0 / 3 - ratio * (1.0 / 6 - ratio * (0.1 - ratio / 15)))
        )
    return (expected + deviation) * log1p(ratio) - deviation
