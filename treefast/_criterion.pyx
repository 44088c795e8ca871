"""Sums of rows, and exact gains for the few candidates that pass `passes_gain_bound`."""

from libc.math cimport INFINITY, M_LN2, log2
from libc.stdint cimport uint64_t

cdef enum:
    N_LOGS = 8192

# A Poisson child whose target sum is below this fraction of the node's counts as all zero.
cdef double POISSON_ZERO_FRACTION = 1e-12
cdef double[N_LOGS] LOGS


cdef void fill_logs() noexcept:
    cdef Py_ssize_t count
    for count in range(1, N_LOGS):
        LOGS[count] = log2(count)


fill_logs()


cdef inline double compute_information(
    const Criterion* criterion, double count, double total
) noexcept nogil:
    """-count x log2(count / total), where `total` is at most the criterion's weight."""
    if criterion.has_small_counts:
        return count * (LOGS[<int> total] - LOGS[<int> count])
    return -count * log2(count / total) if count > 0 and total > 0 else 0


cdef inline double compute_bin_entropy(
    const Criterion* criterion, const double* bin
) noexcept nogil:
    cdef Py_ssize_t stat
    cdef double weight = get_weight(criterion, bin)
    cdef double entropy = 0
    for stat in range(criterion.first_stat, criterion.width):
        entropy += compute_information(criterion, bin[stat], weight)
    if criterion.shape <= WEIGHTED_SCALAR:
        entropy += compute_information(criterion, weight - bin[criterion.first_stat], weight)
    return entropy


cdef inline double compute_class_entropy(
    const Criterion* criterion, double left, double total, double left_weight
) noexcept nogil:
    """One class's terms in the entropies of both children."""
    return compute_information(criterion, left, left_weight) + compute_information(
        criterion, total - left, criterion.weight - left_weight
    )


cdef inline double compute_poisson_gain(
    const Criterion* criterion, Py_ssize_t stat, double left, double left_weight
) noexcept nogil:
    cdef double mean = criterion.centers[stat] + criterion.means[stat]
    cdef double deviation = left - criterion.means[stat] * left_weight
    if mean <= 0:
        return 0
    return compute_poisson_loss(left_weight, deviation, mean) + compute_poisson_loss(
        criterion.weight - left_weight, -deviation, mean
    )


cdef bint has_all_zero_child(const Criterion* criterion, const double* left) noexcept nogil:
    """Whether a child would predict a rate of zero, which has infinite deviance on new rows."""
    cdef Py_ssize_t stat
    cdef double left_sum, total
    for stat in range(criterion.first_stat, criterion.width):
        if criterion.minimums[stat] > 0:
            continue
        left_sum = left[stat] + criterion.centers[stat] * get_weight(criterion, left)
        total = criterion.total[stat] + criterion.centers[stat] * criterion.weight
        if min(left_sum, total - left_sum) < POISSON_ZERO_FRACTION * total:
            return True
    return False


cdef void update_from_total(Criterion* criterion) noexcept nogil:
    """Compute the weight, means, scales and entropy from `criterion.total`."""
    cdef Py_ssize_t stat
    cdef double mean
    criterion.weight = get_weight(criterion, criterion.total)
    for stat in range(criterion.first_stat, criterion.width):
        mean = criterion.total[stat] / criterion.weight
        criterion.means[stat] = mean
        if criterion.impurity == POISSON:
            mean += criterion.centers[stat]
        elif criterion.impurity != ENTROPY:
            mean = 1
        else:
            mean *= M_LN2 * (1 - mean if criterion.shape <= WEIGHTED_SCALAR else 1)
        criterion.scales[stat] = 1 / max(mean, 1e-200) if mean > 0 else 0
    criterion.entropy = 0
    if criterion.impurity == ENTROPY:
        criterion.has_small_counts = criterion.first_stat == 1 and criterion.weight < N_LOGS
        criterion.entropy = compute_bin_entropy(criterion, criterion.total)


cdef double compute_class_loss(
    Impurity impurity, const double* weights, Py_ssize_t n_classes, double weight
) noexcept nogil:
    """Weight times Gini impurity, or times entropy in bits."""
    cdef Py_ssize_t index
    cdef double loss = 0, before = 0
    for index in range(n_classes):
        if impurity == GINI:
            loss += weights[index] * before
            before += weights[index]
        elif weights[index] > 0:
            loss += weights[index] * log2(weight / weights[index])
    return 2 * loss / weight if impurity == GINI else loss


cdef double compute_gain(const Criterion* criterion, const double* left) noexcept nogil:
    """The decrease in loss if the rows summed in `left` are split from the rest."""
    cdef Py_ssize_t stat, first_stat = criterion.first_stat
    cdef double left_weight = left[first_stat - 1]
    cdef double right_weight = criterion.weight - left_weight
    cdef double gain = 0
    if left_weight <= 0 or right_weight <= 0:  # One child's weight was lost in rounding.
        return 0
    if criterion.impurity == ENTROPY:
        for stat in range(first_stat, criterion.width):
            gain += compute_class_entropy(criterion, left[stat], criterion.total[stat], left_weight)
        if criterion.shape <= WEIGHTED_SCALAR:
            gain += compute_class_entropy(
                criterion,
                left_weight - left[first_stat],
                criterion.weight - criterion.total[first_stat],
                left_weight,
            )
        return max(criterion.entropy - gain, 0)
    if criterion.impurity == POISSON:
        if has_all_zero_child(criterion, left):
            return -INFINITY
        for stat in range(first_stat, criterion.width):
            gain += compute_poisson_gain(criterion, stat, left[stat], left_weight)
        return gain
    gain = sum_squared_deviations(<Labels*> NULL, criterion, left)
    return gain / left_weight * criterion.weight / right_weight


cdef double compute_bin_score(const Criterion* criterion, const double* bin) noexcept nogil:
    """The gain of any partition is `criterion.entropy` plus the scores of its children."""
    cdef Py_ssize_t stat
    cdef double weight = get_weight(criterion, bin)
    cdef double deviation, score = 0
    if criterion.impurity == ENTROPY:
        return -compute_bin_entropy(criterion, bin)
    for stat in range(criterion.first_stat, criterion.width):
        deviation = bin[stat] - criterion.means[stat] * weight
        if criterion.impurity != POISSON:
            score += deviation * deviation / weight
        elif criterion.scales[stat] > 0:
            score += compute_poisson_loss(
                weight, deviation, criterion.centers[stat] + criterion.means[stat]
            )
    return score


cdef double compute_multiway_gain(
    const Criterion* criterion, double** bins, Py_ssize_t n_bins
) noexcept nogil:
    """The gain of giving each bin its own child. No grouping of the bins gains more."""
    cdef Py_ssize_t index
    cdef double gain = criterion.entropy
    for index in range(n_bins):
        gain += compute_bin_score(criterion, bins[index])
    return max(gain, 0)


cdef double compute_split_information(const double* weights, Py_ssize_t n_children) noexcept nogil:
    """The entropy in bits of the children's weights: the divisor of the gain ratio."""
    cdef Py_ssize_t index
    cdef double weight = 0
    for index in range(n_children):
        weight += weights[index]
    return compute_class_loss(ENTROPY, weights, n_children, weight) / weight


cdef double compute_block_bound(
    const Criterion* criterion, const double* start, const double* end, double slack
) noexcept nogil:
    """An upper bound on a block's gains, tighter and slower than `block_passes_gain_bound`.

    With one stat the gain is convex in (stat, weight), so it peaks at a corner of their range. With
    more, the block's rows are left out of both children: adding rows never lowers a loss.
    """
    cdef Py_ssize_t stat, first_stat = criterion.first_stat
    cdef double start_weight = start[first_stat - 1]
    cdef double end_weight = end[first_stat - 1]
    cdef double min_sum, max_sum, center, min_right_sum, entropy = 0
    if criterion.impurity == POISSON:
        min_sum = min(start[first_stat], end[first_stat]) - slack
        max_sum = max(start[first_stat], end[first_stat]) + slack
        center = criterion.centers[first_stat]
        min_right_sum = (
            criterion.total[first_stat] - max_sum + center * (criterion.weight - end_weight)
        )
        # The gain is not convex where a child would be empty or have a negative sum.
        if min(start_weight, criterion.weight - end_weight) <= 0 or (
            min(min_sum + center * start_weight, min_right_sum) < 0
        ):
            return INFINITY
        return max(
            compute_poisson_gain(criterion, first_stat, min_sum, start_weight),
            compute_poisson_gain(criterion, first_stat, min_sum, end_weight),
            compute_poisson_gain(criterion, first_stat, max_sum, start_weight),
            compute_poisson_gain(criterion, first_stat, max_sum, end_weight),
        )
    if criterion.impurity == SQUARED_ERROR:
        return INFINITY
    if criterion.shape <= WEIGHTED_SCALAR:
        return max(
            compute_gain(criterion, start),
            compute_gain(criterion, end),
            compute_corner_gain(criterion, start_weight + end[first_stat] - start[first_stat], end),
            compute_corner_gain(criterion, end_weight - end[first_stat] + start[first_stat], start),
        )
    cdef double right, right_weight = criterion.weight - end_weight
    cdef double left_squares = 0, right_squares = 0, total_squares = 0
    for stat in range(first_stat, criterion.width):
        right = criterion.total[stat] - end[stat]
        if criterion.impurity == ENTROPY:
            entropy += compute_information(criterion, start[stat], start_weight)
            entropy += compute_information(criterion, right, right_weight)
        else:
            left_squares += start[stat] * start[stat]
            right_squares += right * right
            total_squares += criterion.total[stat] * criterion.means[stat]
    if criterion.impurity == ENTROPY:
        return criterion.entropy - entropy
    return (
        (left_squares / start_weight if start_weight > 0 else 0)
        + (right_squares / right_weight if right_weight > 0 else 0)
        + criterion.n_outputs * (end_weight - start_weight + 1e-14 * criterion.weight)
        - total_squares
    )


cdef inline double compute_corner_gain(
    const Criterion* criterion, double weight, const double* bin
) noexcept nogil:
    cdef double[3] corner
    corner[criterion.first_stat - 1] = weight
    corner[criterion.first_stat] = bin[criterion.first_stat]
    return compute_gain(criterion, corner)


cdef inline void count_labels(
    const Criterion* criterion, double* bin, const int32_t* positions, Py_ssize_t n_positions
) noexcept nogil:
    """Add rows of unit weight. Counts of up to 16 classes are packed in a register, 4 bits each."""
    cdef const int32_t* stat_indexes = criterion.stat_indexes
    cdef Py_ssize_t index = 0, stat
    cdef uint64_t packed, even = 0, odd = 0
    bin[0] += n_positions
    if criterion.width > 17:
        for index in range(n_positions):
            bin[stat_indexes[positions[index]]] += 1
        return
    while n_positions > 0:
        # A nibble holds 15 rows, and a byte 17 such nibbles.
        even = odd = 0
        for _ in range(17):
            packed = 0
            for index in range(min(n_positions, 15)):
                packed += <uint64_t> 1 << (4 * stat_indexes[positions[index]] - 4)
            even += packed & 0x0F0F0F0F0F0F0F0FULL
            odd += packed >> 4 & 0x0F0F0F0F0F0F0F0FULL
            positions += 15
            n_positions -= 15
            if n_positions <= 0:
                break
        for stat in range(criterion.width - 1):
            bin[stat + 1] += <int> ((odd if stat & 1 else even) >> (stat >> 1) * 8 & 0xFF)


cdef void add_rows(
    const Criterion* criterion, double* bin, const int32_t* positions, Py_ssize_t n_positions
) noexcept nogil:
    cdef double[3] sums = [0, 0, 0]
    if criterion.shape == SCALAR:
        add_each_row(<Scalar*> NULL, criterion, sums, positions, n_positions)
        add_bin(bin, sums, 2)
    elif criterion.shape == WEIGHTED_SCALAR:
        add_each_row(<WeightedScalar*> NULL, criterion, sums, positions, n_positions)
        add_bin(bin, sums, 3)
    elif criterion.shape == LABELS and criterion.weights == NULL:
        count_labels(criterion, bin, positions, n_positions)
    elif criterion.shape == LABELS:
        add_each_row(<Labels*> NULL, criterion, bin, positions, n_positions)
    else:
        add_each_row(<Outputs*> NULL, criterion, bin, positions, n_positions)
