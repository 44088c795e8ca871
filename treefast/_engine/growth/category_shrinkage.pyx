"""Shrinks the target sums of a feature with many categories, to separate signal from noise.

The best subset of many categories has a large gain even if they are unrelated to the target. So
each category's mean is first shrunk towards a common mean, as in a random-effects model: a category
of n rows keeps the fraction n r / (n r + 1) of its difference, its *reliability*, where r is the
variance between categories over the variance within them. Every search then scores splits on the
shrunk sums. docs/mathematics.md derives the formulas.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memset

from treefast._criterion cimport add_bin
from treefast._engine.support.simd cimport has_simd


cdef extern from *:
    """
    #define treefast_flag_at_least(values, limit) ((treefast_four) \\
        (((values) >= (limit)) & (__typeof__((values) >= (limit))) (treefast_four) {1, 1, 1, 1}))
    #define treefast_sum_lanes(lanes) (((lanes)[0] + (lanes)[2]) + ((lanes)[1] + (lanes)[3]))
    """
    ctypedef double Float64x4 "treefast_four"  # Declared as a scalar for Cython's operators.
    Float64x4 flag_at_least "treefast_flag_at_least" (Float64x4 values, double limit) nogil
    double sum_lanes "treefast_sum_lanes" (Float64x4 lanes) nogil


cdef enum:
    TILE_SIZE = 64
    LANES = 4

cdef bint HAS_SIMD = has_simd()

# A child predicts its unshrunk mean, so a split at a reliability near zero raises held-out error.
# This factor and margin, in standard errors, were chosen on the tables of bench_quality.py.
cdef double NOISE_FACTOR = 1.75
cdef double SIGNIFICANCE_MARGIN = 1
# Degrees of freedom, at the node's own variance, that are added to those within categories: the
# rows of a few small categories often agree by chance.
cdef double PRIOR_FREEDOM = 2
cdef double MIN_REPEATED_ROWS = 1 + 1e-9  # Counts of fractional rows have rounding error.


cdef struct VarianceAnalysis:
    # One-way analysis of variance of the rows' weighted residuals. A category with one row, a
    # singleton, cannot tell its effect from noise, so only the others are `repeated`.
    double row_count
    double squared_row_counts
    double within_squares
    double singleton_count
    double repeated_count
    double repeated_row_count
    double repeated_squared_row_counts
    double repeated_between_squares


cdef inline void compute_between_squares(
    CategorySums categories, const double* means, double* row_counts, double* between_squares
) noexcept nogil:
    cdef Py_ssize_t index, column
    cdef const double* sums
    cdef double residual, squares
    for index in range(categories.count):
        sums = categories.data + index * categories.width
        squares = 0
        for column in range(categories.first_sum, categories.width):
            residual = sums[column] - means[column] * sums[categories.first_sum - 1]
            squares += residual * residual
        row_counts[index] = sums[0]
        between_squares[index] = squares / sums[0]


cdef VarianceAnalysis analyze_variance(
    CategorySums categories, const double* means, double total_squares
) noexcept nogil:
    """`means[0]` is the total row count.

    Each sum has LANES accumulators, in the same order on every processor.
    """
    cdef double[TILE_SIZE + LANES] row_counts, between_squares
    cdef Float64x4 counts, squares, is_repeated
    cdef Float64x4[6] sums
    cdef CategorySums tile = categories
    cdef Py_ssize_t start, index
    memset(sums, 0, sizeof(sums))
    for start in range(0, categories.count, 64):
        tile.data = categories.data + start * categories.width
        tile.count = min(categories.count - start, <Py_ssize_t> TILE_SIZE)
        compute_between_squares(tile, means, row_counts, between_squares)
        for index in range(LANES):
            row_counts[tile.count + index] = between_squares[tile.count + index] = 0
        for index in range(0, tile.count, 4):
            counts = (<Float64x4*> &row_counts[index])[0]
            squares = (<Float64x4*> &between_squares[index])[0]
            is_repeated = flag_at_least(counts, MIN_REPEATED_ROWS)
            sums[0] += counts * counts
            sums[1] += squares
            sums[2] += is_repeated
            sums[3] += is_repeated * counts
            sums[4] += is_repeated * counts * counts
            sums[5] += is_repeated * squares
    return VarianceAnalysis(
        row_count=means[0],
        squared_row_counts=sum_lanes(sums[0]),
        within_squares=total_squares - sum_lanes(sums[1]),
        singleton_count=categories.count - sum_lanes(sums[2]),
        repeated_count=sum_lanes(sums[2]),
        repeated_row_count=sum_lanes(sums[3]),
        repeated_squared_row_counts=sum_lanes(sums[4]),
        repeated_between_squares=sum_lanes(sums[5]),
    )


cdef double estimate_variance_ratio(
    const VarianceAnalysis* analysis, double total_squares, double penalty
) noexcept nogil:
    """The method-of-moments estimate, or 0 unless the categories differ by more than chance."""
    cdef double row_count = analysis.row_count
    cdef double between_freedom = analysis.repeated_count - analysis.repeated_row_count / row_count
    cdef double within_freedom = (
        analysis.repeated_row_count - analysis.repeated_count + PRIOR_FREEDOM
    )
    cdef double within_squares = (
        max(analysis.within_squares, 0) + PRIOR_FREEDOM * total_squares / (row_count - 1)
    )
    cdef double noise = penalty * NOISE_FACTOR * within_squares / within_freedom
    if not (noise > 0 and between_freedom > 0):
        return 0
    cdef double standard_error = sqrt(2 * between_freedom * (1 + between_freedom / within_freedom))
    cdef double signal = analysis.repeated_between_squares - noise * (
        between_freedom + SIGNIFICANCE_MARGIN * standard_error
    )
    # What a variance of 1 between categories adds to the expected `repeated_between_squares`.
    cdef double coefficient = (
        analysis.repeated_row_count * (1 + analysis.squared_row_counts / (row_count * row_count))
        - 2 * analysis.repeated_squared_row_counts / row_count
    )
    return min(signal / (coefficient * noise), 1e100) if signal > 0 and coefficient > 0 else 0


cdef inline bint divide_by_weight(CategorySums categories, double* sums) noexcept nogil:
    """Turn one row of sums into means. Returns False if it has no weight."""
    cdef Py_ssize_t column
    cdef double weight = sums[categories.first_sum - 1]
    for column in range(categories.first_sum, categories.width):
        sums[column] /= weight
    return weight > 0


cdef void apply_reliabilities(
    CategorySums categories, SignalEstimate estimate, double* means, double* shrinkages
) noexcept nogil:
    """Shrink towards the mean of the parts removed, which leaves the node's totals unchanged."""
    cdef Py_ssize_t index, column, width = categories.width, first_sum = categories.first_sum
    cdef double shrinkage  # 1 - reliability
    cdef double discount, min_repeated_rows = MIN_REPEATED_ROWS
    cdef double* sums
    memset(means, 0, width * sizeof(double))
    for index in range(categories.count):
        sums = categories.data + index * width
        shrinkage = 1 / (1 + sums[0] * estimate.variance_ratio)
        discount = 1 - estimate.singleton_discount if sums[0] < min_repeated_rows else 0
        shrinkages[index] = shrinkage + (1 - shrinkage) * discount
    for index in range(categories.count):
        sums = categories.data + index * width
        for column in range(first_sum - 1, width):
            means[column] += shrinkages[index] * sums[column]
    if not divide_by_weight(categories, means):
        return
    for index in range(categories.count):
        sums = categories.data + index * width
        for column in range(first_sum, width):
            sums[column] += shrinkages[index] * (means[column] * sums[first_sum - 1] - sums[column])


cdef bint estimate_and_shrink(
    CategorySums categories,
    double total_squares,
    double penalty,
    SignalEstimate* estimate,
    double* means,
    double* shrinkages,
) noexcept nogil:
    cdef Py_ssize_t index
    memset(means, 0, categories.width * sizeof(double))
    for index in range(categories.count):
        add_bin(means, categories.data + index * categories.width, categories.width)
    if not divide_by_weight(categories, means):
        return False
    cdef VarianceAnalysis analysis = analyze_variance(categories, means, total_squares)
    estimate.variance_ratio = max(
        estimate.variance_ratio, estimate_variance_ratio(&analysis, total_squares, penalty)
    )
    if estimate.variance_ratio == 0:
        return False
    # This bounds the Good-Turing estimate of how often a singleton recurs in as many new rows.
    # Below one half, as for an identifier, singletons are not separated from each other at all.
    cdef double recurrence = min(2 * analysis.repeated_count / max(analysis.singleton_count, 1), 1)
    estimate.singleton_discount = max(estimate.singleton_discount, <float> (2 * recurrence - 1))
    apply_reliabilities(categories, estimate[0], means, shrinkages)
    return True


@cython.callspec("TREEFAST_AVX2")
cdef bint shrink_one_target_simd(
    CategorySums categories,
    double total_squares,
    double penalty,
    SignalEstimate* estimate,
    double* scratch,
) noexcept nogil:
    """With a constant width, the compiler keeps the accumulators in registers."""
    cdef double[3] means
    categories.width, categories.first_sum = 3, 2
    return estimate_and_shrink(categories, total_squares, penalty, estimate, means, scratch)


cdef bint shrink_category_sums(
    CategorySums categories,
    double total_squares,
    double penalty,
    SignalEstimate* estimate,
    double* scratch,
) noexcept nogil:
    """Shrink the sums in place, or return False if the categories show no signal.

    `total_squares` sums the rows' squared weighted residuals from the node's mean. `scratch`
    holds `categories.width + categories.count` numbers.

    `estimate` comes in as an ancestor's, and is raised to this node's own. A split groups
    categories with similar means, so a child's rows alone understate the variance between them.
    """
    if HAS_SIMD and categories.width == 3 and categories.first_sum == 2:
        return shrink_one_target_simd(categories, total_squares, penalty, estimate, scratch)
    return estimate_and_shrink(
        categories, total_squares, penalty, estimate, scratch, scratch + categories.width
    )
