"""Exact interventional TreeSHAP for a block of rows against a block of background rows.

A row's *mask* at a leaf has a bit for each distinct feature on the path, which is set if the row
violates a condition on that feature. A hybrid of a row and a background row can reach the leaf only
if their masks are disjoint. It then needs the row's value for the `a` features in the background
row's mask, and the background row's value for the `c` features in the row's mask. Each of the
former gains the leaf's value times shapley_weights[c][a], and each of the latter loses that value
times shapley_weights[a][c]. With few features on the path, `tabulate_masks` computes every mask at
once instead.

The trees must have simple routing, and at most MASK_BITS distinct features on a path.
"""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memset

from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.memory cimport Buffer
from treefast.inspection._tree_shap_block cimport (
    LANES,
    BlockRouter,
    Double4,
    InterruptPoller,
    ShapBlock,
    TreeView,
    broadcast,
    compute_row_fraction,
    count_vectors,
    make_router,
    poll_interrupt,
    reserve_vectors,
)
from treefast.inspection._tree_shap_compiler cimport CONSTANT, HEAVY, LIGHT, BinarySplit, MeanMerge


cdef extern from *:
    """
    typedef uint64_t treefast_mask4 __attribute__((vector_size(32), aligned(8), may_alias));
    #define treefast_make_mask4(a, b, c, d) ((treefast_mask4) {a, b, c, d})
    #define treefast_make_four(a, b, c, d) ((treefast_four) {a, b, c, d})
    #define treefast_is_zero(vector) ((treefast_mask4) ((vector) == 0))
    #define treefast_or_lanes(bits) ((bits)[0] | (bits)[1] | (bits)[2] | (bits)[3])
    """
    ctypedef uint64_t Mask4 "treefast_mask4"  # a vector, like Double4
    Mask4 make_mask4 "treefast_make_mask4" (uint64_t a, uint64_t b, uint64_t c, uint64_t d) nogil
    Double4 make_double4 "treefast_make_four" (double a, double b, double c, double d) nogil
    Mask4 is_zero "treefast_is_zero" (Double4 values) nogil
    Mask4 is_empty "treefast_is_zero" (Mask4 masks) nogil
    uint64_t or_lanes "treefast_or_lanes" (Mask4 bits) nogil
    int count_mask_bits "__builtin_popcountll" (uint64_t mask) nogil


cdef enum:
    MASK_BITS = 64
    PASS_VECTORS = 4  # of attributions that one pass over the background computes
    MAX_BLOCK_ROWS = 1000
    MAX_MASK_DEPTH = 1000  # bounds the memory of the masks
    MAX_TABLE_BITS = 10
    PAIRS_PER_ENTRY = 32  # pairs of rows that cost as much as one entry of `tabulate_masks`


cdef struct MaskConstants:
    double[MASK_BITS + 1][MASK_BITS + 1] shapley_weights  # [c][a] is (a - 1)! c! / (a + c)!
    Double4[1 << LANES] bit_vectors  # the bits of the index, as 0.0 and 1.0
    double[MAX_BLOCK_ROWS] ones
    uint64_t[MAX_BLOCK_ROWS + LANES] row_indexes
    # One quadrature point per lane: the rule of 4 points, then the two halves of the rule of 8.
    Double4[3][MAX_TABLE_BITS + 1] known_powers    # t**a
    Double4[3][MAX_TABLE_BITS + 1] unknown_powers  # weight * (1 - t)**c / t


cdef struct WeightedMasks:
    const uint64_t* masks
    const double* weights
    Py_ssize_t count


cdef struct MaskedBlock:
    ShapBlock block
    Mask4* masks  # by edge


cdef struct MaskTraversal:
    MaskedBlock rows
    MaskedBlock background
    TreeView tree
    InterruptPoller poller
    const MaskConstants* constants
    const double* pair_weights  # NULL, or of shape (all rows, n_scores, n_background_rows)
    Py_ssize_t n_background_rows
    Py_ssize_t max_table_size
    Double4* attributions  # of a leaf of value 1, by key and path index
    const uint64_t* keys  # by row
    Py_ssize_t[MASK_BITS] path_features


cdef inline void initialize_constants(
    MaskConstants* constants, const double* points
) noexcept nogil:
    """`points` has a row of (t, 1 - t, weight) for each point of the two rules."""
    cdef Py_ssize_t index, power, n_gaining, n_losing
    cdef double n_coalitions, known, unknown
    for index in range(3 * LANES):
        known, unknown = 1, points[3 * index + 2] / points[3 * index]
        for power in range(MAX_TABLE_BITS + 1):
            (<double*> &constants.known_powers[index // LANES][power])[index % LANES] = known
            (<double*> &constants.unknown_powers[index // LANES][power])[index % LANES] = unknown
            known *= points[3 * index]
            unknown *= points[3 * index + 1]
    for n_losing in range(MASK_BITS + 1):
        n_coalitions = 1
        for n_gaining in range(1, MASK_BITS + 1):
            n_coalitions = n_coalitions * (n_gaining + n_losing) / n_gaining
            constants.shapley_weights[n_losing][n_gaining] = 1 / (n_gaining * n_coalitions)
    for index in range(LANES << LANES):
        (<double*> constants.bit_vectors)[index] = (index // LANES >> index % LANES) & 1
    for index in range(MAX_BLOCK_ROWS):
        constants.ones[index] = 1
    for index in range(MAX_BLOCK_ROWS + LANES):
        constants.row_indexes[index] = index


cdef inline Py_ssize_t count_attribution_vectors(Py_ssize_t n_path_features) noexcept nogil:
    if n_path_features <= 2 * LANES:
        return 2
    return (count_vectors(n_path_features) + PASS_VECTORS - 1) // PASS_VECTORS * PASS_VECTORS


cdef inline Double4* initialize_masks(
    MaskedBlock* masked, Py_ssize_t n_depths, Double4* memory
) noexcept nogil:
    """Take `3 * n_depths * width` vectors from `memory`, and return the rest of it."""
    masked.block.child_indices = memory
    masked.masks = <Mask4*> (memory + n_depths * masked.block.width)
    memset(masked.masks, 0, masked.block.width * sizeof(Mask4))
    return memory + 3 * n_depths * masked.block.width


cdef inline int initialize_mask_traversal(MaskTraversal* state, Buffer* buffer) except -1 nogil:
    cdef Py_ssize_t n_depths = state.tree.depth + 1, width = state.rows.block.width
    cdef Py_ssize_t n_keys = max(state.max_table_size, width * LANES)
    cdef Py_ssize_t n_vectors = count_attribution_vectors(state.tree.n_path_features)
    cdef Double4* memory = reserve_vectors(
        buffer, 3 * n_depths * (width + state.background.block.width) + n_keys * n_vectors
    )
    memory = initialize_masks(&state.rows, n_depths, memory)
    state.attributions = initialize_masks(&state.background, n_depths, memory)
    # Padding lanes read attributions that no leaf writes.
    memset(state.attributions, 0, width * LANES * n_vectors * sizeof(Double4))
    return 0


cdef inline void propagate_masks(
    const MaskedBlock* masked, const TreeView* tree, const BinarySplit* split
) noexcept nogil:
    cdef Py_ssize_t vector, width = masked.block.width
    cdef BlockRouter router = make_router(&masked.block, tree, split, width)
    cdef const Mask4* masks = masked.masks + split.edge * width
    cdef Mask4* light = masked.masks + (2 * split.depth + LIGHT) * width
    cdef Mask4* heavy = masked.masks + (2 * split.depth + HEAVY) * width
    cdef uint64_t bit = <uint64_t> 1 << split.path_index
    cdef Mask4 mask, violations, bits = make_mask4(bit, bit, bit, bit)
    for vector in range(width):
        mask = masks[vector]
        violations = is_zero(compute_row_fraction(router, vector)) & bits
        light[vector] = mask | violations
        heavy[vector] = mask | (violations ^ bits)


cdef inline double sum_lanes(Double4 vector) noexcept nogil:
    cdef const double* lanes = <double*> &vector
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


cdef inline void tabulate_masks(
    const MaskTraversal* state, WeightedMasks background, Py_ssize_t n_bits
) noexcept nogil:
    """Store the attributions of all 2**n_bits masks against an unweighted background.

    A Shapley weight is the integral of t**(a - 1) * (1 - t)**c. Let U(C) be the sum of t**a over
    the background masks that are disjoint from C, and I(C, k) the integral of U(C) * (1 - t)**k / t
    over t. Then feature j gets I(C, |C|) - I(D, |D| - 1), where D is the union of C and j.
    """
    cdef Py_ssize_t mask, index, bit, part, n_losing, n_masks = 1 << n_bits
    cdef int32_t[1 << MAX_TABLE_BITS] counts
    cdef Double4[1 << MAX_TABLE_BITS] sums  # by the complement of C
    cdef double[1 << MAX_TABLE_BITS] minuends, subtrahends
    cdef const Double4* powers
    cdef double* attributions = <double*> state.attributions
    memset(counts, 0, n_masks * sizeof(int32_t))
    for index in range(background.count):
        counts[background.masks[index]] += 1
    for part in range(n_bits > 2 * LANES, 1 + 2 * (n_bits > 2 * LANES)):
        powers = state.constants.known_powers[part]
        for mask in range(n_masks):
            sums[mask] = broadcast(counts[mask]) * powers[count_mask_bits(mask)]
        for bit in range(n_bits):
            for index in range(n_masks >> 1):
                mask = index + (index & -(1 << bit))  # `index` with a zero inserted at `bit`
                sums[mask | 1 << bit] += sums[mask]
        powers = state.constants.unknown_powers[part]
        for mask in range(n_masks):
            n_losing, index = count_mask_bits(mask), n_masks - 1 - mask
            if part < 2:
                minuends[mask] = subtrahends[mask] = 0
            minuends[mask] += sum_lanes(sums[index] * powers[n_losing])
            subtrahends[mask] += sum_lanes(sums[index] * powers[max(n_losing - 1, 0)])
    for mask in range(n_masks):
        for bit in range(n_bits):
            attributions[bit] = minuends[mask] - subtrahends[mask | 1 << bit]
        attributions += LANES * count_attribution_vectors(n_bits)


cdef inline uint64_t find_disjoint(
    const uint64_t* masks, Py_ssize_t count, uint64_t mask
) noexcept nogil:
    """Return a bit for each of `count` <= 64 `masks` that is disjoint from `mask`."""
    cdef Mask4 found = make_mask4(0, 0, 0, 0), bits = make_mask4(1, 2, 4, 8)
    cdef Py_ssize_t vector
    for vector in range(count_vectors(count)):
        found |= is_empty((<const Mask4*> masks)[vector] & mask) & bits
        bits <<= 4
    return or_lanes(found) & (<uint64_t> -1 >> (64 - count))


cdef inline void attribute_mask(
    const MaskConstants* constants,
    uint64_t mask,
    WeightedMasks background,
    Double4* attributions,
    Py_ssize_t first_vector,
    Py_ssize_t n_vectors,
) noexcept nogil:
    """Store part of a row's Shapley values for a leaf of value 1, summed over the background."""
    cdef Py_ssize_t index, vector, n_gaining, first = 0, n_losing = count_mask_bits(mask)
    cdef uint64_t disjoint, other
    cdef double weight, gain, loss = 0
    cdef Double4[PASS_VECTORS] gains
    for vector in range(n_vectors):
        gains[vector] = broadcast(0)
    while first < background.count:
        disjoint = find_disjoint(background.masks + first, min(background.count - first, 64), mask)
        while disjoint:
            index = first + trailing_zeros(disjoint)
            disjoint &= disjoint - 1
            other, weight = background.masks[index], background.weights[index]
            n_gaining = count_mask_bits(other)
            gain = weight * constants.shapley_weights[n_losing][n_gaining]
            loss += weight * constants.shapley_weights[n_gaining][n_losing]
            other >>= LANES * first_vector
            for vector in range(n_vectors):
                gains[vector] += gain * constants.bit_vectors[(other >> LANES * vector) & 15]
        first += 64
    mask >>= LANES * first_vector
    for vector in range(n_vectors):
        attributions[first_vector + vector] = (
            gains[vector] - loss * constants.bit_vectors[(mask >> LANES * vector) & 15]
        )


cdef inline int attribute_leaf(
    MaskTraversal* state, const MeanMerge* merge, Py_ssize_t side
) except -1 nogil:
    """Compute `attributions` and `keys` for the leaf on one side of a merge."""
    cdef const BinarySplit* split = state.tree.splits + merge.split
    cdef const ShapBlock* block = &state.rows.block
    cdef const MaskConstants* constants = state.constants
    cdef Py_ssize_t index, batch, first, weight_row, edge = 2 * split.depth + side
    cdef Py_ssize_t n_vectors = count_attribution_vectors(split.n_path_features)
    cdef Double4* attributions
    cdef const uint64_t* masks = <uint64_t*> (state.rows.masks + edge * block.width)
    cdef WeightedMasks background = WeightedMasks(
        <uint64_t*> (state.background.masks + edge * state.background.block.width),
        &constants.ones[0],
        state.background.block.n_rows,
    )
    if 1 << min(split.n_path_features, MAX_TABLE_BITS + 1) <= state.max_table_size:
        tabulate_masks(state, background, split.n_path_features)
        state.keys = masks
        return poll_interrupt(&state.poller, 1 << split.n_path_features >> 3)
    state.keys = &constants.row_indexes[0]
    for index in range(block.n_rows):
        if state.pair_weights != NULL:
            weight_row = (block.start + index) * block.n_scores + merge.score
            background.weights = state.pair_weights + weight_row * state.n_background_rows
            background.weights += state.background.block.start
        attributions = state.attributions + index * n_vectors
        # With a constant number of vectors, the sums stay in registers.
        if n_vectors == 2:
            attribute_mask(constants, masks[index], background, attributions, 0, 2)
        for batch in range(n_vectors // PASS_VECTORS):
            first = batch * PASS_VECTORS
            attribute_mask(constants, masks[index], background, attributions, first, PASS_VECTORS)
    return poll_interrupt(&state.poller, block.n_rows * background.count >> 6)


cdef inline void add_leaf(
    const MaskTraversal* state, const MeanMerge* merge, Py_ssize_t side
) noexcept nogil:
    """Add the leaf's value times its attributions to the Shapley values of its path's features."""
    cdef Py_ssize_t n_path_features = state.tree.splits[merge.split].n_path_features
    cdef Py_ssize_t vector, index, lane, width = state.rows.block.width
    cdef Py_ssize_t n_vectors = count_attribution_vectors(n_path_features)
    cdef const Double4* attributions = state.attributions
    cdef const uint64_t* keys = state.keys
    cdef Double4 value = broadcast(merge.values[side])
    cdef (Double4*)[MASK_BITS] results
    cdef (double*)[LANES] rows
    for index in range(n_path_features):
        results[index] = state.rows.block.shap_values + width * (
            state.path_features[index] * state.rows.block.n_scores + merge.score
        )
    for vector in range(width):
        for lane in range(LANES):
            rows[lane] = <double*> (attributions + keys[vector * LANES + lane] * n_vectors)
        for index in range(n_path_features):
            results[index][vector] += value * make_double4(
                rows[0][index], rows[1][index], rows[2][index], rows[3][index]
            )


cdef inline int add_leaves(
    MaskTraversal* state, const MeanMerge* merges, Py_ssize_t n_merges, Py_ssize_t side
) except -1 nogil:
    """Add each merge's subtree on this side, if its score is a constant other than zero."""
    cdef const MeanMerge* merge
    cdef Py_ssize_t index, attributed_split = -1
    for index in range(n_merges):
        merge = merges + index
        if merge.buffers[side] != CONSTANT or merge.values[side] == 0:
            continue
        if merge.split != attributed_split or state.pair_weights != NULL:
            attributed_split = merge.split
            attribute_leaf(state, merge, side)
        add_leaf(state, merge, side)
        poll_interrupt(&state.poller, state.rows.block.width >> 3)
    return 0


cdef inline int traverse_with_masks(MaskTraversal* state) except -1 nogil:
    cdef const MeanMerge* merges = state.tree.merges
    cdef const BinarySplit* split
    cdef Py_ssize_t index, side
    for index in range(state.tree.n_splits):
        split = state.tree.splits + index
        state.path_features[split.path_index] = split.feature
        propagate_masks(&state.rows, &state.tree, split)
        propagate_masks(&state.background, &state.tree, split)
        for side in range(2):
            add_leaves(state, merges, split.n_merges, side)
        merges += split.n_merges
        poll_interrupt(&state.poller, 1)
    return 0
