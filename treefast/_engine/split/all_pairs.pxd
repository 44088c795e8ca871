"""Estimates the gains of eight splits of a small node at once, without sorting or branching.

Each lane is one split, and every row is added to the lanes in which it goes right. Sums are fixed
point and gains are float32, so an estimate only selects splits for exact evaluation.

A *unit gain* is a gain divided by the node's weight. Estimates of it are returned as the bits of
their float32, which order as integers do, or as `INVALID` if a child would have too few rows.
"""

from libc.stdint cimport int32_t

from treefast._criterion cimport ENTROPY, LABELS, Criterion
from treefast._engine.split.node_statistics cimport NodeStatistics, get_padded_weights
from treefast._engine.support.lanes cimport (
    Doubles,
    Floats,
    Ints,
    as_doubles,
    as_ints,
    compare_equal,
    compare_greater,
    convert_to_floats,
    convert_to_ints,
    max_ints,
    min_ints,
    repeat_double,
    repeat_float,
    repeat_int,
    store_as_ints,
    view_as_floats,
    view_as_ints,
)


cdef enum:
    MAX_SMALL_ROWS = 64
    INVALID = -1
    COUNT_BITS = 7
    WEIGHT_BITS = 17  # of one row, so that the sums of a node fit in 31 bits with their count
    DEVIATION_SCALE = 1 << 30


cdef struct PackedRows:
    # By position, and padded to a multiple of four with zeros. Every lane has the same value.
    Ints[MAX_SMALL_ROWS] sizes       # weight << COUNT_BITS | 1
    Ints[MAX_SMALL_ROWS] deviations  # weight x (target - mean) / the node's weight
    Ints total_size
    Floats deviation_factor  # gives `deviations` the units of the weights
    Floats unit              # one over the total weight
    Floats offset            # the node's own term in the gain
    int32_t[8] min_rows
    Ints[MAX_SMALL_ROWS] class_sizes
    int32_t[MAX_SMALL_ROWS] class_ends
    # Zero if `deviations` determine the gain. Otherwise the rows of each class are consecutive.
    Py_ssize_t n_classes
    Py_ssize_t count
    bint is_entropy


cdef inline void pack_rows(
    PackedRows* rows, const NodeStatistics* node_stats, double weight_scale
) noexcept nogil:
    cdef const Criterion* criterion = &node_stats.criterion
    cdef const double* weights = get_padded_weights(node_stats)
    cdef const double* weighted_targets = (
        weights if criterion.shape == LABELS else criterion.weighted_targets
    )
    cdef Doubles weight, mean = repeat_double(criterion.means[criterion.first_stat])
    cdef Doubles deviation_scale = repeat_double(<double> DEVIATION_SCALE / criterion.weight)
    cdef Py_ssize_t start, lane
    cdef int32_t[4] sizes, deviations
    cdef Ints size, total = repeat_int(0)
    for start in range(0, node_stats.n_rows, 4):
        weight = as_doubles(weights + start)[0]
        store_as_ints(sizes, weight * repeat_double(weight_scale) + repeat_double(0.5))
        store_as_ints(
            deviations, (as_doubles(weighted_targets + start)[0] - mean * weight) * deviation_scale
        )
        for lane in range(4):
            size = repeat_int(sizes[lane])
            size = size << <int> COUNT_BITS | min_ints(size, repeat_int(1))
            rows.sizes[start + lane] = size
            rows.deviations[start + lane] = repeat_int(deviations[lane])
            total += size
    rows.count = node_stats.n_rows
    rows.total_size = total
    rows.deviation_factor = unpack_weights(total) * repeat_float(1.0 / <double> DEVIATION_SCALE)
    rows.is_entropy = criterion.impurity == ENTROPY
    rows.n_classes = 0
    if rows.is_entropy or criterion.shape == LABELS:
        find_class_ranges(rows, criterion)


cdef inline void find_class_ranges(PackedRows* rows, const Criterion* criterion) noexcept nogil:
    cdef const int32_t* labels = criterion.stat_indexes
    cdef Py_ssize_t position, index = 0
    cdef Ints total = repeat_int(0)
    cdef Floats fraction
    for position in range(rows.count):
        index += labels[position] != labels[max(position - 1, 0)]
        total += rows.sizes[position]
        rows.class_ends[index] = position + 1
        rows.class_sizes[index] = total
    rows.n_classes = index + 1
    rows.unit = repeat_float(1) / unpack_weights(total)
    rows.offset = repeat_float(criterion.entropy / criterion.weight)
    for index in reversed(range(rows.n_classes)):
        if index:
            rows.class_sizes[index] -= rows.class_sizes[index - 1]
        if not rows.is_entropy:
            fraction = unpack_weights(rows.class_sizes[index]) * rows.unit
            rows.offset -= fraction * fraction


cdef inline Floats unpack_weights(Ints sizes) noexcept nogil:
    return convert_to_floats(sizes >> <int> COUNT_BITS)


cdef inline Floats compute_x_log2_x(Floats values) noexcept nogil:
    """For values in [0, 1], with an error below 2e-6 times the value."""
    cdef Ints exponents = (view_as_ints(values) - 0x3F3504F3) >> 23  # 0x3F3504F3 is sqrt(1/2).
    cdef Floats mantissas = view_as_floats(view_as_ints(values) - (exponents << 23))
    cdef Floats ratios = (mantissas - repeat_float(1)) / (mantissas + repeat_float(1))
    cdef Floats squares = ratios * ratios
    cdef Floats series = repeat_float(0.96179669) + squares * repeat_float(0.57707802)
    return values * (
        convert_to_floats(exponents) + ratios * (repeat_float(2.88539008) + squares * series)
    )


cdef inline Ints mark_invalid(const PackedRows* rows, Floats gains, Ints right) noexcept nogil:
    cdef int32_t count_mask = (1 << COUNT_BITS) - 1
    cdef Ints smaller_count = min_ints(right & count_mask, (rows.total_size - right) & count_mask)
    return max_ints(view_as_ints(gains), repeat_int(0)) | compare_greater(
        as_ints(rows.min_rows)[0], smaller_count
    )


cdef inline void sum_matching_rows(
    const PackedRows* rows,
    const int32_t* keys,
    Ints lane_keys,
    bint matches_equal,
    Ints* sizes,
    Ints* deviations,
) noexcept nogil:
    """In each lane, sum the rows whose key is above the lane's or, if `matches_equal`, equal."""
    cdef Ints key, mask
    cdef Py_ssize_t start, offset
    sizes[0] = deviations[0] = repeat_int(0)
    for start in range(0, rows.count, 4):
        for offset in range(4):
            key = repeat_int(keys[start + offset])
            if matches_equal:
                mask = compare_equal(key, lane_keys)
            else:
                mask = compare_greater(key, lane_keys)
            sizes[0] += mask & rows.sizes[start + offset]
            deviations[0] += mask & rows.deviations[start + offset]


cdef inline Ints estimate_scalar_gains(
    const PackedRows* rows, const int32_t* keys, Ints thresholds
) noexcept nogil:
    cdef Ints right, deviations
    sum_matching_rows(rows, keys, thresholds, False, &right, &deviations)
    cdef Floats ratios = convert_to_floats(deviations) * rows.deviation_factor
    cdef Floats products = unpack_weights(right) * unpack_weights(rows.total_size - right)
    return mark_invalid(rows, ratios * ratios / products, right)


cdef inline Ints estimate_class_gains(
    const PackedRows* rows, const int32_t* keys, Ints thresholds, bint is_entropy
) noexcept nogil:
    cdef Ints class_right, right = repeat_int(0)
    cdef Floats left_weights, right_weights, unit = rows.unit
    cdef Floats left_scores = repeat_float(0), right_scores = repeat_float(0), gains
    cdef Py_ssize_t index, position = 0
    for index in range(rows.n_classes):
        class_right = compare_greater(repeat_int(keys[position]), thresholds) & rows.sizes[position]
        position += 1
        while position < rows.class_ends[index]:
            class_right += (
                compare_greater(repeat_int(keys[position]), thresholds) & rows.sizes[position]
            )
            position += 1
        right += class_right
        left_weights = unpack_weights(rows.class_sizes[index] - class_right)
        right_weights = unpack_weights(class_right)
        if is_entropy:
            left_scores += compute_x_log2_x(left_weights * unit)
            right_scores += compute_x_log2_x(right_weights * unit)
        else:
            left_scores += left_weights * left_weights
            right_scores += right_weights * right_weights
    left_weights = unpack_weights(rows.total_size - right)
    right_weights = unpack_weights(right)
    if is_entropy:
        gains = (left_scores - compute_x_log2_x(left_weights * unit)) + (
            right_scores - compute_x_log2_x(right_weights * unit)
        )
    else:
        gains = (left_scores / left_weights + right_scores / right_weights) * unit
    return mark_invalid(rows, gains + rows.offset, right)


cdef inline Ints estimate_gains(
    const PackedRows* rows, const int32_t* keys, Ints thresholds
) noexcept nogil:
    if rows.n_classes == 0:
        return estimate_scalar_gains(rows, keys, thresholds)
    if rows.is_entropy:
        return estimate_class_gains(rows, keys, thresholds, True)
    return estimate_class_gains(rows, keys, thresholds, False)


cdef inline Ints compute_mean_keys(
    const PackedRows* rows, const int32_t* codes, Ints categories, float sign
) noexcept nogil:
    """Keys that order the categories by `sign` times their mean target."""
    cdef Ints sizes, deviations
    sum_matching_rows(rows, codes, categories, True, &sizes, &deviations)
    return convert_to_ints(
        convert_to_floats(deviations)
        * (repeat_float(sign) * unpack_weights(rows.total_size))
        / unpack_weights(max_ints(sizes, repeat_int(1 << COUNT_BITS)))
    )
