"""Prefix sums of sorted rows, block by block, from which `sorted_scan` bounds each block's gain."""

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from treefast._criterion cimport (
    Criterion,
    Labels,
    RowSums,
    Shape,
    WeightedScalar,
    add_bin,
    add_row,
    add_rows,
    get_bin_width,
    read_row,
)


cdef enum:
    LANES = 4  # independent sums, so that one addition need not wait for the last


cdef struct RowBlocks:
    # Block k has the sorted rows from starts[k] up to starts[k + 1], and the threshold after each.
    Py_ssize_t count
    Py_ssize_t max_n_left
    int depth
    int32_t* starts
    double* prefixes  # the left child's bin before each block, and after the last
    double* slacks
    int32_t* promising  # the blocks that passed the gain bound
    Py_ssize_t n_promising


cdef inline void sum_scalar_blocks(
    Shape* shape, const Criterion* criterion, const int32_t* order, RowBlocks* blocks
) noexcept nogil:
    cdef const double* weighted_targets = criterion.weighted_targets
    cdef Py_ssize_t width = get_bin_width(shape, criterion)
    cdef Py_ssize_t block, lane, start, stop, index = blocks.starts[0]
    cdef double[LANES] sums, magnitudes, weights
    cdef double* prefix = blocks.prefixes
    cdef double weighted_target, total
    for block in range(blocks.count):
        start = index
        stop = blocks.starts[block + 1]
        for lane in range(LANES):
            sums[lane] = magnitudes[lane] = weights[lane] = 0
        while index + LANES <= stop:
            for lane in range(LANES):
                weighted_target = weighted_targets[order[index + lane]]
                sums[lane] += weighted_target
                magnitudes[lane] += fabs(weighted_target)
                if Shape is WeightedScalar:
                    weights[lane] += criterion.weights[order[index + lane]]
            index += LANES
        while index < stop:
            sums[0] += weighted_targets[order[index]]
            magnitudes[0] += fabs(weighted_targets[order[index]])
            if Shape is WeightedScalar:
                weights[0] += criterion.weights[order[index]]
            index += 1
        total = (sums[0] + sums[2]) + (sums[1] + sums[3])
        blocks.slacks[block] = (
            0.5 * ((magnitudes[0] + magnitudes[2]) + (magnitudes[1] + magnitudes[3]) - fabs(total))
        )
        prefix[width] = prefix[0] + (stop - start)
        if Shape is WeightedScalar and criterion.fractions != NULL:
            prefix[width] = prefix[0]
            for lane in range(start, stop):
                prefix[width] += criterion.fractions[order[lane]]
        if Shape is WeightedScalar:
            prefix[width + 1] = prefix[1] + ((weights[0] + weights[2]) + (weights[1] + weights[3]))
        prefix[2 * width - 1] = prefix[width - 1] + total
        prefix += width


cdef inline void sum_class_blocks(
    Shape* shape, const Criterion* criterion, const int32_t* order, RowBlocks* blocks
) noexcept nogil:
    cdef Criterion local = criterion[0]
    cdef Py_ssize_t width = local.width, size = blocks.starts[1] - blocks.starts[0]
    cdef Py_ssize_t lane, index, block = 0, start = blocks.starts[0]
    cdef double* bins = blocks.prefixes + width
    cdef double* bin
    cdef RowSums[LANES] rows
    memset(bins, 0, blocks.count * width * sizeof(double))
    memset(blocks.slacks, 0, blocks.count * sizeof(double))
    # Several blocks advance together, so that a row never waits for the previous row's sum.
    while start + LANES * size <= blocks.max_n_left:
        for index in range(start, start + size):
            for lane in range(LANES):
                rows[lane] = read_row(shape, &local, order[index + lane * size])
            for lane in range(LANES):
                bin = bins + (block + lane) * width
                if Shape is Labels and local.first_stat == 1:
                    bin[rows[lane].stat] += 1
                else:
                    add_row(shape, &local, bin, rows[lane])
        for lane in range(LANES if local.first_stat == 1 else 0):
            bins[(block + lane) * width] = size
        block += LANES
        start += LANES * size
    while start < blocks.max_n_left:
        add_rows(criterion, bins + block * width, order + start, blocks.starts[block + 1] - start)
        block += 1
        start += size
    for block in range(blocks.count):
        add_bin(bins + block * width, bins + (block - 1) * width, width)
