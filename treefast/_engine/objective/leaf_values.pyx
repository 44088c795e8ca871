"""Computes a boosted tree's node values from quantiles or sums over the rows of each leaf."""

cimport numpy as cnp
from libc.math cimport INFINITY, nextafter, sqrt
from libc.stdint cimport int32_t, uint64_t

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.model.node cimport Node
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.splitmix64 cimport random_below
from treefast._tree cimport Tree

import numpy as np

cnp.import_array()


cdef enum:
    TILE_SIZE = 64
    MAX_SAMPLE_SIZE = 96


cdef struct WeightedValue:
    double value
    double weight


cdef struct FilterResult:
    Py_ssize_t count
    double weight
    double weight_below


cdef FilterResult filter_range(
    const WeightedValue* entries, Py_ssize_t count, double low, double high, WeightedValue* output
) noexcept nogil:
    cdef FilterResult result = FilterResult(0, 0, 0)
    cdef Py_ssize_t start, index, end
    cdef double[2] flags = [0, 1]
    cdef int32_t[TILE_SIZE] destinations
    for start in range(0, count, 64):
        end = min(count - start, <Py_ssize_t> TILE_SIZE)
        for index in range(end):  # Compute all destinations before the first store.
            destinations[index] = result.count
            result.weight_below += entries[index].weight * flags[entries[index].value < low]
            result.count += (entries[index].value >= low) & (entries[index].value <= high)
        for index in range(end):
            output[destinations[index]] = entries[index]
        entries += TILE_SIZE
    for index in range(result.count):
        result.weight += output[index].weight
    return result


cdef double select_quantile(
    WeightedValue* entries,
    WeightedValue* scratch_entries,
    Py_ssize_t count,
    double weight,
    double target_weight,
) noexcept nogil:
    """Return the smallest value whose cumulative weight reaches `target_weight`.

    Two values from a sample bracket the result, as in Floyd and Rivest's selection algorithm.
    `weight` is the total weight. Both arrays are overwritten.
    """
    cdef double[MAX_SAMPLE_SIZE] sample
    cdef int32_t[MAX_SAMPLE_SIZE] order
    cdef uint64_t[2 * MAX_SAMPLE_SIZE] scratch
    cdef Py_ssize_t index, sample_size, rank, radius
    cdef double low, high
    cdef bint made_no_progress = False
    cdef uint64_t seed = 0
    cdef FilterResult bracketed, remaining
    while True:
        sample_size = min(count // 24 + 1, <Py_ssize_t> MAX_SAMPLE_SIZE)
        for index in range(sample_size):
            sample[index], order[index] = entries[random_below(&seed, count)].value, index
        sort_by_value(sample, order, sample_size, scratch)
        rank = min(<Py_ssize_t> (min(target_weight / weight, 1.0) * sample_size), sample_size - 1)
        radius = 0 if made_no_progress else <Py_ssize_t> (0.9 * sqrt(sample_size))
        low = sample[order[max(rank - radius, 0)]]
        high = sample[order[min(rank + radius, sample_size - 1)]]
        remaining = bracketed = filter_range(entries, count, low, high, scratch_entries)
        if target_weight <= bracketed.weight_below and bracketed.weight_below > 0:
            remaining = filter_range(
                entries, count, -INFINITY, nextafter(low, -INFINITY), scratch_entries
            )
        elif target_weight > bracketed.weight_below + bracketed.weight:
            remaining = filter_range(
                entries, count, nextafter(high, INFINITY), INFINITY, scratch_entries
            )
        elif low == high:
            return low
        if remaining.count == 0:  # target_weight is the total weight, up to rounding.
            return high
        made_no_progress = remaining.count == count
        entries, scratch_entries = scratch_entries, entries
        count, weight = remaining.count, remaining.weight
        target_weight = max(target_weight - remaining.weight_below, 0.0)


def select_shard_quantiles(values, weights, leaves, Py_ssize_t n_nodes, double quantile, shard):
    """Return what `compute_leaf_quantiles` would for the rows of all processes.

    `weights` must be integers that add up exactly. Each step finds one byte of every quantile.
    """
    weights = np.ones(len(values)) if weights is None else weights
    rows, nodes = np.flatnonzero(weights), np.arange(n_nodes)
    keys, weights = flip_negative_bits(values[rows].view(np.int64)), weights[rows]
    leaves, results = leaves[rows].astype(np.intp), np.zeros(n_nodes, np.int64)
    for shift in range(56, -1, -8):
        digits = (keys >> shift) + 128 if shift == 56 else keys >> shift & 255
        sums = shard.add_integers(np.bincount(256 * leaves + digits, weights, 256 * n_nodes))
        sums = sums.reshape(n_nodes, 256)
        cumulative = sums.cumsum(axis=1)
        if shift == 56:
            totals = cumulative[:, 255]
            targets = np.ceil(quantile * totals * (1 - TIE_TOLERANCE)).clip(1, totals)
        chosen = np.count_nonzero(cumulative < targets[:, None], axis=1)
        targets -= (cumulative - sums)[nodes, chosen]
        results |= (chosen - 128 * (shift == 56)) << shift
        rows = np.flatnonzero(digits == chosen[leaves])
        keys, weights, leaves = keys[rows], weights[rows], leaves[rows]
    return np.where(totals > 0, flip_negative_bits(results).view(np.float64), 0)


def flip_negative_bits(bits):
    """Convert between the bits of floats and integers that have the same order."""
    return bits ^ (bits >> 63 & np.iinfo(np.int64).max)


def compute_leaf_quantiles(
    const double[::1] values not None,
    const double[::1] weights,
    const int32_t[::1] leaves not None,
    Py_ssize_t n_nodes,
    double quantile,
):
    """Return the weighted `quantile` of `values` in each node, or zero if it has no weight."""
    cdef Py_ssize_t[::1] ends = np.zeros(n_nodes + 1, np.intp)
    cdef double[::1] quantiles = np.zeros(n_nodes)
    cdef double[:, :, ::1] buffers = np.empty((2, leaves.shape[0], 2))
    cdef WeightedValue* entries = <WeightedValue*> &buffers[0, 0, 0]
    cdef Py_ssize_t row, node, start = 0
    cdef double weight
    with nogil:
        for row in range(leaves.shape[0]):
            ends[leaves[row] + 1] += weights is None or weights[row] > 0
        for node in range(n_nodes):
            ends[node + 1] += ends[node]
        for row in range(leaves.shape[0]):
            weight = 1 if weights is None else weights[row]
            if weight > 0:
                entries[ends[leaves[row]]] = WeightedValue(values[row], weight)
                ends[leaves[row]] += 1
        for node in range(n_nodes):
            weight = 0
            for row in range(start, ends[node]):
                weight += entries[row].weight
            if ends[node] > start:
                quantiles[node] = select_quantile(
                    entries + start,
                    <WeightedValue*> &buffers[1, 0, 0],
                    ends[node] - start,
                    weight,
                    quantile * weight * (1 - TIE_TOLERANCE),
                )
            start = ends[node]
    return quantiles.base


def propagate_leaf_values(Tree tree not None, leaf_values, const signed char[::1] monotonic_cst):
    """Return node values, with each internal node set to the weighted mean of its leaves.

    Below a split on a feature in `monotonic_cst`, values are clipped at the midpoint of the two
    children's values.
    """
    cdef double[::1] values = np.array(leaf_values, np.float64)
    cdef double[:, ::1] bounds = np.empty((tree.node_count, 2))
    cdef Py_ssize_t index, child, left, is_upper
    cdef const Node* node
    cdef double right_fraction, midpoint
    for index in reversed(range(tree.node_count)):
        node = tree.node_data + index
        left = node.first_child
        if node.n_children:
            right_fraction = tree.node_data[left + 1].weight / node.weight
            values[index] = values[left] + right_fraction * (values[left + 1] - values[left])
    bounds[0, 0], bounds[0, 1] = -INFINITY, INFINITY
    for index in range(0 if monotonic_cst is None else tree.node_count):
        node = tree.node_data + index
        left = node.first_child
        values[index] = min(max(values[index], bounds[index, 0]), bounds[index, 1])
        for child in range(node.n_children):
            midpoint = (values[left] + values[left + 1]) / 2
            midpoint = min(max(midpoint, bounds[index, 0]), bounds[index, 1])
            bounds[left + child, 0] = bounds[index, 0]
            bounds[left + child, 1] = bounds[index, 1]
            if monotonic_cst[node.feature]:
                is_upper = monotonic_cst[node.feature] == 1 - 2 * child
                bounds[left + child, is_upper] = midpoint
    return values.base


def compute_node_statistics(Tree tree not None, sums):
    """Return a copy of the nodes with weights and variances set, and the nodes' mean gradients.

    `sums` is the result of `RawPredictions.sum_by_leaf`.
    """
    cdef const double[:, ::1] totals = tree.sum_subtrees(sums)
    cdef double[::1] means = np.empty(tree.node_count)
    cdef cnp.ndarray node_array = tree.nodes.copy()
    cdef Node* nodes = <Node*> node_array.data
    cdef Py_ssize_t index
    for index in range(tree.node_count):
        nodes[index].weight = totals[index, 0]
        means[index] = totals[index, 1] / totals[index, 0]
        nodes[index].impurity = max(totals[index, 2] / totals[index, 0] - means[index] ** 2, 0)
    return node_array, means.base
