"""Exact path-dependent TreeSHAP by Gauss-Legendre quadrature, for a block of rows at a time.

Let each feature be known with probability t. A row then descends a tree at random: by its own value
where that is known, and by the training weights otherwise. A Shapley value is an integral over t of
a polynomial, which the quadrature evaluates exactly. docs/mathematics.md derives the quantities
below for a binary split on feature i, whose *light* child is the one with less training weight.

weight_fraction  s  the fraction of the split's training weight that goes to the light child
row_fraction     a  the fraction of the row that does: 0 or 1, except under fractional routing
zero_fraction    z  the fraction of the training weight that passed the earlier splits on i
one_fraction     o  the fraction of the row that passed them
deviation           o * (a - s)
slope               t / f, where f = t * o + (1 - t) * z
coefficient         quadrature weight * z / f**2
probability      P  of reaching the split. The light child gets P * (s + deviation * slope)
difference          the light subtree's mean score minus the heavy subtree's
log_derivative      (o - z) / f, the derivative of log(f) with respect to t

A split adds deviation * sum(coefficient * P * difference) to feature i. The sum is over t.
With one more factor in that sum, the log derivative of a feature j above the split, it adds to the
interaction of i and j.
"""

from treefast._engine.support.memory cimport Buffer
from treefast.inspection._tree_shap_block cimport (
    BlockRouter,
    Double4,
    InterruptPoller,
    QuadraturePoint,
    QuadratureRule,
    ShapBlock,
    TreeView,
    broadcast,
    compute_row_fraction,
    make_router,
    poll_interrupt,
    reserve_vectors,
    store_result,
)
from treefast.inspection._tree_shap_compiler cimport CONSTANT, HEAVY, LIGHT, BinarySplit, MeanMerge


cdef enum:
    WIDTH = 8  # vectors in a full block of rows
    MAX_POINTS = 16  # quadrature points in one pass over a tree; bounds the memory per depth


cdef struct LoopBounds:
    # Passed by value, so that the compiler can unroll the loops wherever it is a constant.
    Py_ssize_t n_points
    Py_ssize_t width
    bint has_interactions


cdef struct PathFeature:
    Py_ssize_t feature
    Py_ssize_t edge  # the last one on the path that leaves a split on `feature`


cdef struct ShapTraversal:
    # One pass of a block over a tree. Arrays that depend on t have shape (n_points, width).
    ShapBlock block
    TreeView tree
    QuadratureRule rule
    InterruptPoller poller
    Double4* one_fractions  # by edge
    Double4* probabilities  # by edge
    Double4* deviations  # by depth
    Double4* slopes  # by depth, with one vector per point
    Double4* coefficients  # likewise
    Double4* means  # by buffer index
    # For interactions only:
    Double4* summands  # coefficient * P * difference, of the last merge
    Double4* log_derivatives  # by depth, of the edge that leaves it
    const BinarySplit** path  # by depth
    PathFeature* path_features  # by path index


cdef inline int initialize_traversal(ShapTraversal* state, Buffer* buffer) except -1 nogil:
    cdef Py_ssize_t width = state.block.width, n_points = state.rule.n_points
    cdef Py_ssize_t n_depths = state.tree.depth + 1, n_edges = 2 * n_depths
    cdef Py_ssize_t array_size = n_points * width, edge_size = 2 * width + array_size + n_points
    cdef Py_ssize_t n_arrays = state.tree.n_buffers + 1 + n_depths
    state.one_fractions = reserve_vectors(buffer, n_edges * (edge_size + 1) + n_arrays * array_size)
    state.probabilities = state.one_fractions + n_edges * width
    state.block.child_indices = state.probabilities + n_edges * array_size
    state.deviations = state.block.child_indices + n_depths * width
    state.slopes = state.deviations + n_depths * width
    state.coefficients = state.slopes + n_depths * n_points
    state.means = state.coefficients + n_depths * n_points
    state.summands = state.means + state.tree.n_buffers * array_size
    state.log_derivatives = state.summands + array_size
    state.path = <const BinarySplit**> (state.log_derivatives + n_depths * array_size)
    state.path_features = <PathFeature*> (state.path + n_depths)
    return 0


cdef inline Double4 invert_denominator(
    const QuadraturePoint* point, Double4 one_fraction, Double4 zero_fraction
) noexcept nogil:
    """Return 1 / f. The constant keeps it finite at an unreachable split, where f is 0."""
    return broadcast(1) / (one_fraction * point.known + zero_fraction * point.unknown + 1e-290)


cdef inline void compute_deviations(
    const ShapTraversal* state, const BinarySplit* split, Py_ssize_t width, bint has_splits_below
) noexcept nogil:
    """Compute the deviations at a split, and the one fractions of its two edges."""
    cdef BlockRouter router = make_router(&state.block, &state.tree, split, width)
    cdef const Double4* one_fractions = state.one_fractions + split.feature_edge * width
    cdef Double4* edge_fractions = state.one_fractions + 2 * split.depth * width
    cdef Double4* deviations = state.deviations + split.depth * width
    cdef Double4 weight_fraction = broadcast(split.weight_fraction)
    cdef Double4 row_fraction, one_fraction
    cdef Py_ssize_t vector
    for vector in range(width):
        row_fraction = compute_row_fraction(router, vector)
        one_fraction = one_fractions[vector]
        deviations[vector] = one_fraction * (row_fraction - weight_fraction)
        if has_splits_below:
            edge_fractions[LIGHT * width + vector] = one_fraction * row_fraction
            edge_fractions[HEAVY * width + vector] = one_fraction - one_fraction * row_fraction


cdef inline void compute_coefficients(
    const ShapTraversal* state, const BinarySplit* split, Py_ssize_t n_points
) noexcept nogil:
    """Compute a split's slopes and coefficients.

    They matter only for rows with a nonzero deviation, whose one fraction is normally 1, so all
    rows share them. If `has_fractional_rows`, that does not hold, and a block is one vector wide.
    """
    cdef Py_ssize_t index
    cdef Double4* slopes = state.slopes + split.depth * n_points
    cdef Double4* coefficients = state.coefficients + split.depth * n_points
    cdef Double4 inverse, zero_fraction = broadcast(split.zero_fraction)
    cdef Py_ssize_t edge = split.feature_edge if state.tree.has_fractional_rows else 0
    cdef Double4 one_fraction = state.one_fractions[edge]
    cdef const QuadraturePoint* point
    for index in range(n_points):
        point = state.rule.points + index
        inverse = invert_denominator(point, one_fraction, zero_fraction)
        slopes[index] = point.known * inverse
        coefficients[index] = point.weight * zero_fraction * inverse * inverse


cdef inline void propagate_probabilities(
    const ShapTraversal* state, const BinarySplit* split, LoopBounds bounds
) noexcept nogil:
    """Divide the probability of reaching a split between its two edges."""
    cdef Py_ssize_t point, vector, n_points = bounds.n_points, width = bounds.width
    cdef const Double4* slopes = state.slopes + split.depth * n_points
    cdef const Double4* probabilities = state.probabilities + split.edge * n_points * width
    cdef Double4* light = state.probabilities + (2 * split.depth + LIGHT) * n_points * width
    cdef Double4* heavy = state.probabilities + (2 * split.depth + HEAVY) * n_points * width
    cdef Double4 slope, probability, light_probability
    cdef Double4 weight_fraction = broadcast(split.weight_fraction)
    cdef Double4[WIDTH] deviations  # a copy can stay in registers
    for vector in range(width):
        deviations[vector] = state.deviations[split.depth * width + vector]
    for point in range(n_points):
        slope = slopes[point]
        for vector in range(width):
            probability = probabilities[point * width + vector]
            light_probability = probability * (weight_fraction + deviations[vector] * slope)
            light[point * width + vector] = light_probability
            heavy[point * width + vector] = probability - light_probability


cdef inline void merge_subtrees(
    const ShapTraversal* state,
    const MeanMerge* merge,
    LoopBounds bounds,
    bint light_varies,
    bint heavy_varies,
) noexcept nogil:
    """Add a split's contribution to its feature's Shapley value, and merge its subtrees' means."""
    cdef const BinarySplit* split = state.tree.splits + merge.split
    cdef Py_ssize_t point, vector, index, n_points = bounds.n_points, width = bounds.width
    cdef const Double4* deviations = state.deviations + split.depth * width
    cdef const Double4* slopes = state.slopes + split.depth * n_points
    cdef const Double4* coefficients = state.coefficients + split.depth * n_points
    cdef const Double4* probabilities = state.probabilities + split.edge * n_points * width
    cdef const Double4* light_means = state.means + max(merge.buffers[LIGHT], 0) * n_points * width
    cdef const Double4* heavy_means = state.means + max(merge.buffers[HEAVY], 0) * n_points * width
    cdef Double4* means = state.means + merge.target * n_points * width
    cdef Double4* summands = state.summands
    cdef Double4* shap_values = state.block.shap_values
    cdef Double4 light = broadcast(merge.values[LIGHT]), heavy = broadcast(merge.values[HEAVY])
    cdef Double4 slope, coefficient, summand, mean, difference = light - heavy
    cdef Double4 weight_fraction = broadcast(split.weight_fraction)
    cdef Double4[WIDTH] totals
    for vector in range(width):
        totals[vector] = broadcast(0)
    for point in range(n_points):
        slope = slopes[point]
        coefficient = coefficients[point]
        for vector in range(width):
            index = point * width + vector
            if not (light_varies or heavy_varies):  # Grouped to hoist the loop invariants.
                summand = probabilities[index] * (coefficient * difference)
                mean = heavy + weight_fraction * difference
                means[index] = mean + deviations[vector] * (slope * difference)
            else:
                if light_varies:
                    light = light_means[index]
                if heavy_varies:
                    heavy = heavy_means[index]
                difference = light - heavy
                summand = probabilities[index] * coefficient * difference
                means[index] = heavy + (weight_fraction + deviations[vector] * slope) * difference
            totals[vector] += summand
            if bounds.has_interactions:
                summands[index] = summand
    shap_values += (split.feature * state.block.n_scores + merge.score) * width
    for vector in range(width):
        shap_values[vector] += deviations[vector] * totals[vector]


cdef inline void extend_path(
    const ShapTraversal* state, const BinarySplit* split, LoopBounds bounds
) noexcept nogil:
    """Record `split` on the path, and compute the log derivatives of the edge that leads to it."""
    state.path[split.depth] = split
    if split.edge == 0:
        return
    cdef const BinarySplit* parent = state.path[split.depth - 1]
    cdef Py_ssize_t point, vector, n_points = bounds.n_points, width = bounds.width
    cdef const QuadraturePoint* points = state.rule.points
    cdef Double4* log_derivatives = state.log_derivatives + parent.depth * n_points * width
    # The weight fraction of the light edge, or its complement, without a branch.
    cdef double weight_fraction = abs(split.edge % 2 - parent.weight_fraction)
    cdef Double4 one_fraction, zero_fraction = broadcast(parent.zero_fraction * weight_fraction)
    state.path_features[parent.path_index] = PathFeature(parent.feature, split.edge)
    for vector in range(width):
        one_fraction = state.one_fractions[split.edge * width + vector]
        for point in range(n_points):
            log_derivatives[point * width + vector] = (one_fraction - zero_fraction) * (
                invert_denominator(points + point, one_fraction, zero_fraction)
            )


cdef inline Py_ssize_t count_pair_results(
    const ShapBlock* block, Py_ssize_t n_features
) noexcept nogil:
    """Return the number of results up to the last pair of the first `n_features` features.

    The Shapley values are followed by a lower triangle of interactions, whose diagonal is ignored.
    """
    return (block.n_features + n_features * (n_features + 1) // 2) * block.n_scores


cdef inline Double4* get_pair_results(
    const ShapBlock* block, Py_ssize_t first, Py_ssize_t second
) noexcept nogil:
    cdef Py_ssize_t index = count_pair_results(block, max(first, second))
    return block.shap_values + (index + min(first, second) * block.n_scores) * block.width


cdef inline void add_interactions(
    const ShapTraversal* state, const MeanMerge* merge, LoopBounds bounds
) noexcept nogil:
    """Add a merged split's interaction with each feature above it, and remove it from the path."""
    cdef const BinarySplit* split = state.tree.splits + merge.split
    cdef Py_ssize_t point, vector, index, n_points = bounds.n_points, width = bounds.width
    cdef const Double4* deviations = state.deviations + split.depth * width
    cdef const Double4* summands = state.summands
    cdef const Double4* log_derivatives
    cdef Double4* results
    cdef Double4[WIDTH] totals
    cdef PathFeature above
    cdef ShapBlock block = state.block  # a copy can stay in registers
    block.width = width
    state.path_features[split.path_index].edge = split.feature_edge
    for index in range(split.n_path_features - (split.feature_edge == 0)):
        above = state.path_features[index]
        log_derivatives = state.log_derivatives + (above.edge >> 1) * n_points * width
        for vector in range(width):
            totals[vector] = summands[vector] * log_derivatives[vector]
        for point in range(1, n_points):
            log_derivatives += width
            for vector in range(width):
                totals[vector] += summands[point * width + vector] * log_derivatives[vector]
        results = get_pair_results(&block, split.feature, above.feature) + merge.score * width
        for vector in range(width):
            results[vector] += deviations[vector] * totals[vector]


cdef inline int store_interactions(ShapTraversal* state, double* values) except -1 nogil:
    """Add half of each interaction to both of its entries, and the remainders to the diagonal."""
    cdef const ShapBlock* block = &state.block
    cdef Py_ssize_t first, second, index, score, n_scores = block.n_scores, width = block.width
    cdef Py_ssize_t stride = block.n_features * n_scores, row_size = block.n_features * stride
    cdef Double4* results
    cdef double* entry
    for first in reversed(range(block.n_features)):
        poll_interrupt(&state.poller, first * n_scores)
        for second in range(first + 1):
            results = block.shap_values + first * n_scores * width
            if second < first:
                results = get_pair_results(block, first, second)
                for index in range(n_scores * width):
                    results[index] = results[index] * 0.5
                    block.shap_values[first * n_scores * width + index] -= results[index]
                    block.shap_values[second * n_scores * width + index] -= results[index]
            for score in range(n_scores):
                entry = values + first * stride + second * n_scores + score
                store_result(block, results + score * width, entry, row_size)
                if second < first:
                    entry = values + second * stride + first * n_scores + score
                    store_result(block, results + score * width, entry, row_size)
    return 0


cdef inline int run_instructions(ShapTraversal* state, LoopBounds bounds) except -1 nogil:
    cdef const MeanMerge* merge = state.tree.merges
    cdef const BinarySplit* split
    cdef Py_ssize_t index, _
    cdef InterruptPoller poller = state.poller  # a copy can stay in registers
    for index in range(bounds.width):
        state.one_fractions[index] = broadcast(1)
    for index in range(bounds.n_points * bounds.width):
        state.probabilities[index] = broadcast(1)
    for index in range(state.tree.n_splits):
        split = state.tree.splits + index
        compute_coefficients(state, split, bounds.n_points)
        if bounds.has_interactions:
            extend_path(state, split, bounds)
        if split.has_splits_below:
            compute_deviations(state, split, bounds.width, True)
            propagate_probabilities(state, split, bounds)
        else:
            compute_deviations(state, split, bounds.width, False)
        for _ in range(split.n_merges):
            if merge.buffers[LIGHT] == CONSTANT and merge.buffers[HEAVY] == CONSTANT:
                merge_subtrees(state, merge, bounds, False, False)
            elif merge.buffers[LIGHT] == CONSTANT:
                merge_subtrees(state, merge, bounds, False, True)
            elif merge.buffers[HEAVY] == CONSTANT:
                merge_subtrees(state, merge, bounds, True, False)
            else:
                merge_subtrees(state, merge, bounds, True, True)
            if bounds.has_interactions:
                add_interactions(state, merge, bounds)
            merge += 1
            poll_interrupt(&poller, split.n_path_features if bounds.has_interactions else 1)
    state.poller = poller
    return 0


cdef inline int run_unrolled(ShapTraversal* state, bint has_interactions) except -1 nogil:
    cdef Py_ssize_t n_points = state.rule.n_points
    if state.block.width == WIDTH:
        return run_instructions(state, LoopBounds(n_points, WIDTH, has_interactions))
    if n_points == 1:
        return run_instructions(state, LoopBounds(1, 1, has_interactions))
    if n_points == 2:
        return run_instructions(state, LoopBounds(2, 1, has_interactions))
    return run_instructions(state, LoopBounds(n_points, 1, has_interactions))
