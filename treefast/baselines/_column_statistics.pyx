"""Column statistics and scaling of row-major matrices, for naive Bayes and input encoding.

The statistics skip missing values (NaN). Each pass updates its output arguments in place, so a
matrix can be processed in blocks of rows. Moments are those of `(number - origin) * scale`, and are
stored as groups x columns, where `groups` assigns each row to a group such as its class.
"""

cimport cython
from cython cimport floating
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport sqrt

from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport check_indices, check_minimum, check_size

cdef bint HAS_AVX2 = has_avx2()

cdef enum:
    MIN_AVX2_COLUMNS = 16  # Narrower rows use the portable loop.

ctypedef fused OutputFloat:  # Specialized independently of `floating`.
    float
    double


cdef struct MomentAccumulator:
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    const Py_ssize_t* groups
    const double* weights
    const double* origin
    const double* scale
    const double* means  # NULL to accumulate sums instead of squares.
    double* counts  # Updated only for sums.
    double* totals  # The sums or the squares.


cdef inline void accumulate_moments(MomentAccumulator block, const floating* row) noexcept nogil:
    cdef Py_ssize_t index, column, start
    cdef double value, weight
    for index in range(block.n_rows):
        start, weight = block.groups[index] * block.n_columns, block.weights[index]
        if block.means == NULL:
            for column in range(block.n_columns):
                value = (row[column] - block.origin[column]) * block.scale[column]
                block.counts[start + column] += weight if value == value else 0
                block.totals[start + column] += weight * value if value == value else 0
        else:
            for column in range(block.n_columns):
                value = (row[column] - block.origin[column]) * block.scale[column]
                value -= block.means[start + column]
                block.totals[start + column] += weight * (value * value) if value == value else 0
        row += block.n_columns


@cython.callspec("TREEFAST_AVX2")
cdef void accumulate_moments_avx2(MomentAccumulator block, const floating* row) noexcept nogil:
    accumulate_moments(block, row)


cdef int accumulate_rows(
    const floating[:, ::1] numbers,
    const Py_ssize_t[::1] groups,
    const double[::1] weights,
    const double[::1] origin,
    const double[::1] scale,
    const double* means,
    double* counts,
    double[:, ::1] totals,
) except -1:
    """Accumulate squared deviations from `means` or, if that is NULL, sums and `counts`."""
    cdef Py_ssize_t n_rows = numbers.shape[0], n_columns = numbers.shape[1]
    check_size("groups.shape[0]", groups.shape[0], "numbers.shape[0]", n_rows)
    check_size("weights.shape[0]", weights.shape[0], "numbers.shape[0]", n_rows)
    check_size("origin.shape[0]", origin.shape[0], "numbers.shape[1]", n_columns)
    check_size("scale.shape[0]", scale.shape[0], "numbers.shape[1]", n_columns)
    check_size("totals.shape[1]", totals.shape[1], "numbers.shape[1]", n_columns)
    check_indices("groups", groups, totals.shape[0])
    cdef MomentAccumulator block = MomentAccumulator(
        n_rows, n_columns, &groups[0], &weights[0], &origin[0], &scale[0], means, counts,
        &totals[0, 0],
    )
    with nogil:
        if HAS_AVX2 and n_columns >= MIN_AVX2_COLUMNS:
            accumulate_moments_avx2(block, &numbers[0, 0])
        else:
            accumulate_moments(block, &numbers[0, 0])
    return 0


cdef int check_same_shape(
    str name, const double[:, ::1] matrix, str expected_name, const double[:, ::1] expected
) except -1:
    cdef int axis
    for axis in range(2):
        if matrix.shape[axis] != expected.shape[axis]:
            name, expected_name = f"{name}.shape[{axis}]", f"{expected_name}.shape[{axis}]"
            check_size(name, matrix.shape[axis], expected_name, expected.shape[axis])
    return 0


def update_min_max(const floating[:, ::1] numbers, double[::1] minimums, double[::1] maximums):
    check_size("minimums.shape[0]", minimums.shape[0], "numbers.shape[1]", numbers.shape[1])
    check_size("maximums.shape[0]", maximums.shape[0], "numbers.shape[1]", numbers.shape[1])
    cdef Py_ssize_t row, column
    cdef double number, low, high
    with nogil:
        for row in range(numbers.shape[0]):
            for column in range(numbers.shape[1]):
                number, low, high = numbers[row, column], minimums[column], maximums[column]
                minimums[column] = number if number < low else low
                maximums[column] = number if number > high else high


def accumulate_sums(
    const floating[:, ::1] numbers, groups, weights, origin, scale, double[:, ::1] counts, sums
):
    """Add the weights of non-missing values to `counts`, and the weighted values to `sums`."""
    check_same_shape("counts", counts, "sums", sums)
    if numbers.shape[0] == 0 or numbers.shape[1] == 0:
        return
    accumulate_rows[floating](numbers, groups, weights, origin, scale, NULL, &counts[0, 0], sums)


def accumulate_squares(
    const floating[:, ::1] numbers,
    groups,
    weights,
    origin,
    scale,
    const double[:, ::1] means,
    squares,
):
    """Add the weighted squared deviations from each group's `means` to `squares`."""
    check_same_shape("means", means, "squares", squares)
    if numbers.shape[0] == 0 or numbers.shape[1] == 0:
        return
    accumulate_rows[floating](numbers, groups, weights, origin, scale, &means[0, 0], NULL, squares)


def finalize_means(const double[:, ::1] counts, double[:, ::1] sums, const double[::1] pooled_mean):
    """Convert `sums` to means in place. A group whose count is 0 gets `pooled_mean`."""
    check_same_shape("sums", sums, "counts", counts)
    check_size("pooled_mean.shape[0]", pooled_mean.shape[0], "counts.shape[1]", counts.shape[1])
    cdef Py_ssize_t group, column
    cdef double count, mean, pooled
    with nogil:
        for group in range(counts.shape[0]):
            for column in range(counts.shape[1]):
                count, pooled = counts[group, column], pooled_mean[column]
                mean = sums[group, column] / max(count, DBL_MIN)
                sums[group, column] = mean if count > 0 else pooled


def finalize_deviations(
    const double[:, ::1] counts,
    double[:, ::1] squares,
    const double[::1] pooled_variance,
    const double[::1] unit,
    double ddof,
    double smoothing,
):
    """Convert `squares` in place to positive, finite standard deviations, multiplied by `unit`.

    A group whose count is at most `ddof` gets `pooled_variance`.
    """
    cdef Py_ssize_t group, column, n_columns = counts.shape[1]
    cdef double count, pooled, variance, deviation
    check_same_shape("squares", squares, "counts", counts)
    check_size("pooled_variance.shape[0]", pooled_variance.shape[0], "counts.shape[1]", n_columns)
    check_size("unit.shape[0]", unit.shape[0], "counts.shape[1]", n_columns)
    with nogil:
        for group in range(counts.shape[0]):
            for column in range(n_columns):
                count, pooled = counts[group, column], pooled_variance[column]
                variance = squares[group, column] / (count - ddof)
                variance = (variance if count > ddof else pooled) + smoothing * pooled
                deviation = sqrt(max(DBL_EPSILON * DBL_EPSILON, variance)) * unit[column]
                squares[group, column] = min(max(deviation, DBL_MIN), DBL_MAX)


def scale_rows(
    const floating[:, ::1] numbers,
    const double[::1] centers,
    const double[::1] factors,
    OutputFloat[:, ::1] inputs,
):
    """Write `(numbers - centers) * factors`, in float64 arithmetic, into `inputs`."""
    check_size("centers.shape[0]", centers.shape[0], "factors.shape[0]", factors.shape[0])
    check_size("inputs.shape[0]", inputs.shape[0], "numbers.shape[0]", numbers.shape[0])
    check_minimum("numbers.shape[1]", numbers.shape[1], factors.shape[0])
    check_minimum("inputs.shape[1]", inputs.shape[1], factors.shape[0])
    cdef Py_ssize_t row, column
    with nogil:
        for row in range(numbers.shape[0]):
            for column in range(factors.shape[0]):
                inputs[row, column] = (numbers[row, column] - centers[column]) * factors[column]
