"""Computes a node's value and impurity, and encodes its targets for a fast and accurate search.

Regression targets are centered on the node's mean and divided by their range. Classes that are
absent from the node get no stat, and two classes need only one.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.string cimport memset

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    GINI,
    LABELS,
    OUTPUTS,
    POISSON,
    SCALAR,
    SQUARED_ERROR,
    TIE_TOLERANCE,
    WEIGHTED_SCALAR,
    Impurity,
    compute_class_loss,
    compute_poisson_loss,
    update_from_total,
)
from treefast._engine.data.targets cimport decode_count, decode_label
from treefast._engine.support.lanes cimport (
    Doubles,
    Ints,
    as_doubles,
    as_ints,
    compare_equal,
    convert_half_to_doubles,
    gather_words,
    get_mask_bits,
    keep_if_above,
    locate_eight_rows,
    make_doubles,
    mask_lanes_from,
    max_doubles,
    min_doubles,
    reduce_add,
    reduce_add_double,
    reduce_max_double,
    repeat_double,
    repeat_int,
)
from treefast._engine.support.memory cimport release, reserve
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.simd cimport has_avx2

import numpy as np

cdef bint HAS_AVX2 = has_avx2()


def measure_impurity(Targets targets not None):
    """The impurity of all rows, as a tree's root would have it."""
    cdef int32_t[::1] rows = np.arange(targets.n_rows, dtype=np.int32)
    cdef double[::1] value = np.empty(targets.n_outputs * targets.n_classes)
    cdef NodeStatistics node_stats
    memset(&node_stats, 0, sizeof(NodeStatistics))
    try:
        compute_node_statistics(&node_stats, targets, &rows[0], NULL, targets.n_rows, &value[0])
    finally:
        release(&node_stats.memory, sizeof(node_stats.memory))
    return node_stats.impurity


cdef inline Doubles gather_four(
    const double* source, Py_ssize_t stride, const int32_t* rows, Py_ssize_t n_remaining
) noexcept nogil:
    """Load the values of the next four rows. The last row stands in for any beyond the end."""
    if n_remaining >= 4:
        return make_doubles(
            source[rows[0] * stride],
            source[rows[1] * stride],
            source[rows[2] * stride],
            source[rows[3] * stride],
        )
    cdef double last = source[rows[n_remaining - 1] * stride]
    return make_doubles(
        source[rows[0] * stride], source[rows[n_remaining > 1] * stride], last, last
    )


cdef inline void gather_weights(
    NodeStatistics* node_stats, const double* source, const double* fractions
) noexcept nogil:
    cdef double* weights = get_padded_weights(node_stats)
    cdef Py_ssize_t start, n_rows = node_stats.n_rows
    cdef const int32_t* rows = node_stats.rows
    cdef Doubles weight = repeat_double(1), total = repeat_double(0)
    for start in range(0, n_rows, 4):
        if source != NULL:
            weight = gather_four(source, 1, rows + start, n_rows - start)
        if start + 4 > n_rows:
            weight = keep_if_above(weight, repeat_double(n_rows - start), make_doubles(0, 1, 2, 3))
        as_doubles(weights + start)[0] = weight
        total += weight
    node_stats.weight = reduce_add_double(total)
    if fractions != NULL:
        node_stats.weight = node_stats.fractional_row_count = 0
        for start in range(n_rows):
            weights[start] *= fractions[start]
            node_stats.weight += weights[start]
            node_stats.fractional_row_count += fractions[start]


cdef inline int summarize_node(
    NodeStatistics* node_stats, Targets targets, const double* fractions, double* value
) except -1 nogil:
    if node_stats.codes != NULL:
        return summarize_codes(node_stats, targets, value)
    gather_weights(node_stats, targets.weights, fractions)
    if targets.labels != NULL:
        count_labels(node_stats, targets, reserve_class_weights(node_stats, targets.n_outputs))
        return summarize_classes(node_stats, targets.n_outputs, targets.n_classes, value)
    if targets.n_outputs == 1 and targets.impurity == SQUARED_ERROR:  # Constants remove the loops.
        return summarize_regression(node_stats, targets, 1, SQUARED_ERROR, value)
    return summarize_regression(node_stats, targets, targets.n_outputs, targets.impurity, value)


@cython.callspec("TREEFAST_FLATTEN")
cdef int summarize_portable(
    NodeStatistics* node_stats, Targets targets, const double* fractions, double* value
) except -1 nogil:
    return summarize_node(node_stats, targets, fractions, value)


@cython.callspec("TREEFAST_AVX2")
cdef int summarize_avx2(
    NodeStatistics* node_stats, Targets targets, const double* fractions, double* value
) except -1 nogil:
    return summarize_node(node_stats, targets, fractions, value)


cdef int compute_node_statistics(
    NodeStatistics* node_stats,
    Targets targets,
    const int32_t* rows,
    const double* fractions,
    Py_ssize_t n_rows,
    double* value,
) except -1 nogil:
    """Write the node's prediction to `value`. To search classes, also call `encode_classes`."""
    cdef Criterion* criterion = &node_stats.criterion
    cdef double* weights = <double*> reserve(
        &node_stats.memory.weights, (n_rows + 8) * sizeof(double)
    )
    cdef bint is_weighted = targets.weights != NULL or fractions != NULL
    node_stats.rows = rows
    node_stats.weight_unit = targets.weight_unit
    node_stats.min_row_weight = targets.min_weight
    node_stats.total_squares = -1
    node_stats.n_rows = n_rows
    node_stats.fractional_row_count = n_rows
    node_stats.codes = NULL
    if targets.codes != NULL and fractions == NULL:
        node_stats.codes = <int32_t*> reserve(
            &node_stats.memory.codes, (n_rows + 8) * sizeof(int32_t)
        )
    node_stats.n_classes = targets.n_classes
    node_stats.has_encoded_rows = targets.labels == NULL
    criterion.weights = weights if is_weighted else NULL
    criterion.fractions = fractions
    criterion.first_stat = 1 + is_weighted
    criterion.impurity = targets.impurity
    criterion.n_outputs = targets.n_outputs
    if HAS_AVX2:
        return summarize_avx2(node_stats, targets, fractions, value)
    return summarize_portable(node_stats, targets, fractions, value)


cdef int allocate_totals(NodeStatistics* node_stats, Py_ssize_t n_stats) except -1 nogil:
    cdef Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t width = criterion.first_stat + n_stats
    criterion.width = width
    criterion.total = <double*> reserve(&node_stats.memory.totals, 5 * width * sizeof(double))
    criterion.means = criterion.total + width
    criterion.scales = criterion.total + 2 * width
    criterion.centers = criterion.total + 3 * width
    criterion.minimums = criterion.total + 4 * width
    criterion.total[0] = node_stats.fractional_row_count
    criterion.total[criterion.first_stat - 1] = node_stats.weight
    if criterion.n_outputs > 1:
        criterion.shape = OUTPUTS
    elif n_stats > 1:
        criterion.shape = LABELS
    else:
        criterion.shape = SCALAR if criterion.weights == NULL else WEIGHTED_SCALAR
    return 0


cdef double compute_total_squares(const NodeStatistics* node_stats) except -1 nogil:
    """Sum the squares of the rows' weighted residuals from the node's mean, over all stats."""
    cdef const Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t position, index, stat, n_outputs = criterion.n_outputs
    cdef double weight, weighted_target, squared_weights = 0, squared_means = 0, total = 0
    if criterion.weights == NULL and criterion.impurity in (GINI, SQUARED_ERROR):
        return node_stats.loss
    ensure_rows_encoded(node_stats)
    cdef Doubles residual, squares = repeat_double(0)
    if criterion.shape < LABELS:
        for position in range(0, node_stats.n_rows, 4):
            residual = as_doubles(criterion.weighted_targets + position)[0] - (
                as_doubles(get_padded_weights(node_stats) + position)[0]
                * repeat_double(criterion.means[criterion.first_stat])
            )
            squares += residual * residual
        return reduce_add_double(squares)
    for position in range(node_stats.n_rows):
        weight = 1 if criterion.weights == NULL else criterion.weights[position]
        squared_weights += weight * weight
        for index in range(position * n_outputs, (position + 1) * n_outputs):
            stat = criterion.stat_indexes[index]
            weighted_target = (
                weight if criterion.shape == LABELS else criterion.weighted_targets[index]
            )
            total += weighted_target * (weighted_target - 2 * weight * criterion.means[stat])
    for stat in range(criterion.first_stat, criterion.width):
        squared_means += criterion.means[stat] * criterion.means[stat]
    return max(total + squared_weights * squared_means, 0)


# Classification

cdef inline double* reserve_class_weights(
    NodeStatistics* node_stats, Py_ssize_t n_outputs
) except NULL nogil:
    """Also reserve the rows' labels, and four counters for each class after its weights."""
    reserve(&node_stats.memory.stat_indexes, (node_stats.n_rows * n_outputs + 8) * sizeof(int32_t))
    node_stats.class_weights = <double*> reserve(
        &node_stats.memory.class_weights,
        n_outputs * node_stats.n_classes * (sizeof(double) + 4 * sizeof(int32_t)),
    )
    return <double*> node_stats.class_weights


cdef inline void count_codes(
    const int32_t* codes, Py_ssize_t n_rows, Py_ssize_t n_classes, double* counts
) noexcept nogil:
    """With one counter per class, consecutive rows of a class would wait for each other."""
    cdef Py_ssize_t position, lane, label, n_lanes = 4 if n_rows > 8 * n_classes else 1
    cdef int32_t* lane_counts = <int32_t*> (counts + n_classes)
    cdef int32_t[4] batch
    memset(lane_counts, 0, n_lanes * n_classes * sizeof(int32_t))
    for position in range(0, n_rows, 4):
        for lane in range(4):
            batch[lane] = codes[position + lane]
        for lane in range(4):
            label = (lane & n_lanes - 1) * n_classes + decode_label(batch[lane])
            lane_counts[label] += decode_count(batch[lane])
    for lane in range(1, n_lanes):
        for label in range(n_classes):
            lane_counts[label] += lane_counts[lane * n_classes + label]
    for label in range(n_classes):
        counts[label] = lane_counts[label]


cdef inline int summarize_codes(
    NodeStatistics* node_stats, Targets targets, double* value
) except -1 nogil:
    """Gather the rows' codes, padded with a weight of zero, and sum the weight of each class."""
    cdef double* counts = reserve_class_weights(node_stats, 1)
    cdef int32_t* codes = <int32_t*> node_stats.codes
    cdef const int32_t* rows = node_stats.rows
    cdef const int32_t* source = targets.codes
    cdef Py_ssize_t[8] offsets
    cdef Py_ssize_t start, n_rows = node_stats.n_rows
    cdef int32_t first_label = decode_label(source[rows[0]])
    cdef Ints code, count, total = repeat_int(0), first_class = repeat_int(0)
    for start in range(0, n_rows, 8):
        locate_eight_rows(rows + start, n_rows - start, sizeof(int32_t), offsets)
        code = gather_words(<const char*> source, offsets)
        if start + 8 > n_rows:
            code |= mask_lanes_from(n_rows - start) << 16
        as_ints(codes + start)[0] = code
        count = (code >> 16) + 1
        total += count
        first_class += count & compare_equal(code & 0xFFFF, repeat_int(first_label))
    node_stats.weight = reduce_add(total)
    if get_mask_bits(compare_equal(total, first_class)) == 255:
        memset(value, 0, targets.n_classes * sizeof(double))
        value[first_label] = node_stats.is_pure = 1
        node_stats.impurity = 0
        return 0
    if targets.n_classes == 2:
        counts[first_label] = reduce_add(first_class)
        counts[1 - first_label] = node_stats.weight - counts[first_label]
        return summarize_classes(node_stats, 1, 2, value)
    count_codes(codes, n_rows, targets.n_classes, counts)
    return summarize_classes(node_stats, 1, targets.n_classes, value)


cdef void count_labels(
    const NodeStatistics* node_stats, Targets targets, double* counts
) noexcept nogil:
    """Gather the node's labels, numbered across the outputs, and sum the weight of each."""
    cdef Py_ssize_t n_outputs = targets.n_outputs, n_classes = targets.n_classes
    cdef int32_t* labels = <int32_t*> node_stats.memory.stat_indexes.data
    cdef const double* weights = node_stats.criterion.weights
    cdef Py_ssize_t position, output, label
    memset(counts, 0, n_outputs * n_classes * sizeof(double))
    for output in range(n_outputs):
        for position in range(node_stats.n_rows):
            labels[position * n_outputs + output] = (
                output * n_classes + targets.labels[node_stats.rows[position] * n_outputs + output]
            )
        for position in range(node_stats.n_rows):
            label = labels[position * n_outputs + output]
            counts[label] += 1 if weights == NULL else weights[position]
    memset(labels + node_stats.n_rows * n_outputs, 0, 8 * sizeof(int32_t))


cdef inline int summarize_classes(
    NodeStatistics* node_stats, Py_ssize_t n_outputs, Py_ssize_t n_classes, double* value
) except -1 nogil:
    cdef const double* counts = node_stats.class_weights
    cdef Py_ssize_t label, n_present = 0
    cdef double max_count, count, weight = 0
    node_stats.loss = 0
    for _ in range(n_outputs):
        max_count = weight = 0
        for label in range(n_classes):
            weight += counts[label]
            max_count = max(max_count, counts[label])
            n_present += counts[label] > 0
        node_stats.loss += compute_class_loss(
            node_stats.criterion.impurity, counts, n_classes, weight
        )
        for label in range(n_classes):
            # Rounding in the weights must not break a tie for the majority.
            count = max_count if counts[label] > max_count * (1 - TIE_TOLERANCE) else counts[label]
            value[label] = count / weight
        counts += n_classes
        value += n_classes
    node_stats.weight = weight
    node_stats.is_pure = n_present == n_outputs
    node_stats.loss_unit = 1.0 / n_outputs
    node_stats.impurity = node_stats.loss * node_stats.loss_unit / node_stats.weight
    return 0


cdef int encode_classes(NodeStatistics* node_stats) except -1 nogil:
    """Assign a stat to each class in the node. `encode_rows` does the same for the rows."""
    cdef Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t label, n_present = 0, n_labels = criterion.n_outputs * node_stats.n_classes
    cdef const double* counts = node_stats.class_weights
    cdef int32_t* stat_by_label = <int32_t*> reserve(
        &node_stats.memory.classes, 2 * n_labels * sizeof(int32_t)
    )
    cdef int32_t* present = stat_by_label + n_labels
    for label in range(n_labels):
        stat_by_label[label] = criterion.first_stat + n_present
        present[n_present] = label
        n_present += counts[label] > 0
    node_stats.classes = present
    node_stats.stat_by_label = stat_by_label
    if criterion.n_outputs == 1 and n_present == 2:
        # The stat is the minority class. The other is a difference, so it is less precise.
        node_stats.value_origin = counts[present[0]] < counts[present[1]]
        node_stats.value_unit = 1 - 2 * node_stats.value_origin
        if node_stats.value_origin == 0:
            present[0], present[1] = present[1], present[0]
        n_present = 1
        if criterion.impurity == GINI:
            node_stats.loss /= 2
            node_stats.loss_unit *= 2
    allocate_totals(node_stats, n_present)
    for label in range(n_present):
        criterion.total[criterion.first_stat + label] = counts[present[label]]
    update_from_total(criterion)
    return 0


cdef inline int encode_labels(NodeStatistics* node_stats) except -1 nogil:
    cdef Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t index, n_outputs = criterion.n_outputs, n_rows = node_stats.n_rows
    cdef const int32_t* stat_by_label = node_stats.stat_by_label
    cdef int32_t* labels = <int32_t*> node_stats.memory.stat_indexes.data
    cdef const int32_t* codes = node_stats.codes
    cdef double* weights = get_padded_weights(node_stats)
    cdef double* weighted_targets = NULL
    cdef Ints code, is_minority, minority_class = repeat_int(node_stats.classes[0])
    cdef int half
    for index in range(0, 0 if node_stats.codes == NULL else n_rows, 8):
        code = as_ints(codes + index)[0]
        as_ints(labels + index)[0] = code & 0xFFFF
        for half in range(2):
            as_doubles(weights + index)[half] = convert_half_to_doubles((code >> 16) + 1, half)
    if criterion.shape != LABELS:
        weighted_targets = <double*> reserve(
            &node_stats.memory.weighted_targets, (n_rows * n_outputs + 8) * sizeof(double)
        )
    if criterion.shape < LABELS:
        for index in range(0, n_rows, 8):
            is_minority = compare_equal(as_ints(labels + index)[0], minority_class) & 1
            for half in range(2):
                as_doubles(weighted_targets + index)[half] = (
                    as_doubles(weights + index)[half] * convert_half_to_doubles(is_minority, half)
                )
    else:
        for index in range(n_rows * n_outputs):
            labels[index] = stat_by_label[labels[index]]
        for index in range(n_rows * n_outputs if n_outputs > 1 else 0):
            weighted_targets[index] = weights[index // n_outputs]
    criterion.weighted_targets = weighted_targets
    criterion.stat_indexes = labels
    node_stats.has_encoded_rows = True
    return 0


@cython.callspec("TREEFAST_FLATTEN")
cdef int encode_rows_portable(NodeStatistics* node_stats) except -1 nogil:
    return encode_labels(node_stats)


@cython.callspec("TREEFAST_AVX2")
cdef int encode_rows_avx2(NodeStatistics* node_stats) except -1 nogil:
    return encode_labels(node_stats)


cdef int encode_rows(NodeStatistics* node_stats) except -1 nogil:
    return encode_rows_avx2(node_stats) if HAS_AVX2 else encode_rows_portable(node_stats)


# Regression

cdef struct TargetSummary:
    double minimum
    double maximum
    double mean


cdef inline TargetSummary gather_targets(
    const NodeStatistics* node_stats, const double* source, Py_ssize_t stride, double* column
) noexcept nogil:
    cdef const double* weights = get_padded_weights(node_stats)
    cdef const int32_t* rows = node_stats.rows
    cdef Doubles lowest = repeat_double(INFINITY), highest = repeat_double(-INFINITY)
    cdef Doubles target, total = repeat_double(0)
    cdef Py_ssize_t start, n_rows = node_stats.n_rows
    for start in range(0, n_rows, 4):
        target = gather_four(source, stride, rows + start, n_rows - start)
        as_doubles(column + start)[0] = target
        lowest = min_doubles(lowest, target)
        highest = max_doubles(highest, target)
        total += as_doubles(weights + start)[0] * target
    cdef double minimum = -reduce_max_double(-lowest), maximum = reduce_max_double(highest)
    cdef double mean = reduce_add_double(total) / node_stats.weight
    return TargetSummary(minimum, maximum, min(max(mean, minimum), maximum))


cdef inline double center_targets(
    NodeStatistics* node_stats,
    Impurity impurity,
    double* column,
    double center,
    double scale,
    double* total,
) noexcept nogil:
    """Center, scale and weight one output's targets, set their total and return their loss.

    A weighted target is the row's weight times its negative gradient: under absolute error, a sign.
    """
    cdef const double* weights = get_padded_weights(node_stats)
    cdef Py_ssize_t start
    cdef Doubles deviation, weighted_target, one = repeat_double(1), zero = repeat_double(0)
    cdef Doubles totals = zero, losses = zero
    cdef double loss = 0
    for start in range(0, node_stats.n_rows, 4):
        deviation = (as_doubles(column + start)[0] - repeat_double(center)) * repeat_double(scale)
        if impurity == ABSOLUTE_ERROR:
            deviation = keep_if_above(one, deviation, zero) - keep_if_above(one, zero, deviation)
        weighted_target = as_doubles(weights + start)[0] * deviation
        as_doubles(column + start)[0] = weighted_target
        totals += weighted_target
        losses += weighted_target * deviation
    total[0] = reduce_add_double(totals)
    # Either loss is corrected for the rounding error in `center`.
    if impurity != POISSON or center <= 0:
        return max(reduce_add_double(losses) - total[0] * total[0] / node_stats.weight, 0)
    for start in range(node_stats.n_rows):
        loss += compute_poisson_loss(weights[start], column[start], center * scale)
    return max(loss - compute_poisson_loss(node_stats.weight, total[0], center * scale), 0)


cdef double sort_targets(
    NodeStatistics* node_stats,
    Py_ssize_t output,
    const double* values,
    double scale,
    double* median,
) except -1 nogil:
    """Sort one output's targets, find their weighted median and return their absolute loss."""
    cdef Py_ssize_t position, rank = 0, n_rows = node_stats.n_rows
    cdef SortedTargets sorted_targets = get_sorted_targets(node_stats, output)
    cdef uint64_t* scratch = <uint64_t*> reserve(
        &node_stats.memory.scratch, 2 * n_rows * sizeof(uint64_t)
    )
    cdef double weight_below = 0, loss = 0
    for position in range(n_rows):
        sorted_targets.positions[position] = position
    sort_by_value(values, sorted_targets.positions, n_rows, scratch)
    for rank in range(n_rows):
        position = sorted_targets.positions[rank]
        sorted_targets.targets[rank] = values[position]
        sorted_targets.weights[rank] = get_padded_weights(node_stats)[position]
    for rank in range(n_rows):
        weight_below += sorted_targets.weights[rank]
        if 2 * weight_below >= node_stats.weight * (1 - TIE_TOLERANCE):
            break
    median[0] = sorted_targets.targets[rank]
    if rank + 1 < n_rows and 2 * weight_below <= node_stats.weight * (1 + TIE_TOLERANCE):
        median[0] = (median[0] + sorted_targets.targets[rank + 1]) / 2
    for rank in range(n_rows):
        sorted_targets.targets[rank] = (sorted_targets.targets[rank] - median[0]) * scale
        loss += sorted_targets.weights[rank] * fabs(sorted_targets.targets[rank])
    return loss


cdef inline int summarize_regression(
    NodeStatistics* node_stats,
    Targets targets,
    Py_ssize_t n_outputs,
    Impurity impurity,
    double* value,
) except -1 nogil:
    cdef Criterion* criterion = &node_stats.criterion
    cdef Py_ssize_t output, stat, index, n_values = node_stats.n_rows * n_outputs
    cdef Py_ssize_t column_size = node_stats.n_rows + 8
    # Several outputs are processed in a column each, and then interleaved.
    cdef Py_ssize_t n_interleaved = n_values if n_outputs > 1 else 0
    cdef double* weighted_targets = <double*> reserve(
        &node_stats.memory.weighted_targets,
        (n_interleaved + n_outputs * column_size) * sizeof(double),
    )
    cdef double* columns = weighted_targets + n_interleaved
    cdef double* column
    cdef double loss, scale, span = 0
    cdef int32_t* stat_indexes
    cdef TargetSummary summary
    allocate_totals(node_stats, n_outputs)
    criterion.weighted_targets = weighted_targets
    for output in range(n_outputs):
        summary = gather_targets(
            node_stats, targets.values + output, n_outputs, columns + output * column_size
        )
        value[output] = summary.mean
        criterion.minimums[criterion.first_stat + output] = summary.minimum
        span = max(span, summary.maximum - summary.minimum)
    node_stats.is_pure = span == 0
    node_stats.loss = node_stats.impurity = 0
    if node_stats.is_pure:
        return 0

    span = max(span, 1e-300)
    scale = 1 / span
    if impurity == ABSOLUTE_ERROR:
        reserve(&node_stats.memory.sorted_targets, 3 * n_values * sizeof(double))
    for output in range(n_outputs):
        stat = criterion.first_stat + output
        column = columns + output * column_size
        if impurity == ABSOLUTE_ERROR:
            node_stats.loss += sort_targets(node_stats, output, column, scale, value + output)
        node_stats.value_origin = value[output]
        criterion.centers[stat] = value[output] * scale
        loss = center_targets(
            node_stats, impurity, column, value[output], scale, criterion.total + stat
        )
        if impurity != ABSOLUTE_ERROR:
            node_stats.loss += loss
            value[output] += span * criterion.total[stat] / node_stats.weight
    if n_outputs > 1:
        stat_indexes = <int32_t*> reserve(
            &node_stats.memory.stat_indexes, n_values * sizeof(int32_t)
        )
        for index in range(n_values):
            stat_indexes[index] = criterion.first_stat + index % n_outputs
            weighted_targets[index] = columns[index % n_outputs * column_size + index // n_outputs]
        criterion.stat_indexes = stat_indexes
    node_stats.value_unit = span
    node_stats.loss_unit = (span * span if impurity == SQUARED_ERROR else span) / n_outputs
    node_stats.impurity = node_stats.loss / node_stats.weight * node_stats.loss_unit
    update_from_total(criterion)
    return 0
