"""Moves a block of quantized rows through a tree.

With SIMD, each depth level is a few short passes over vectors of eight rows. A pass has one indexed
load for each row, and no store whose address depends on it, so that many cache misses overlap.
`deep_predictor.pyx` describes the quantized rows.
"""

cimport cython
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, uint8_t, uint32_t, uint64_t

from treefast._engine.data.feature_matrix cimport MatrixColumn, get_feature_value
from treefast._engine.predict.traversal cimport (
    BLOCK_ROWS,
    COMPACTION_INTERVAL,
    FLAG_BITS,
    PackedNode,
    PackedTree,
)
from treefast._engine.support.intrinsics cimport trailing_zeros, unlikely
from treefast._engine.support.lanes cimport (
    Ints,
    add_wrapping,
    as_ints,
    compare_equal,
    compare_greater,
    gather_ints,
    get_mask_bits,
    repeat_int,
    shift_right_unsigned,
    store_permuted,
)
from treefast._engine.support.simd cimport count_bits
from treefast._engine.support.stable_partition cimport ZERO_BIT_INDICES


cdef extern from *:
    """
    typedef int64_t tf_record __attribute__((aligned(4), may_alias));
    #define tf_gather_records(r, at) ((tf_floats) tf_make_four(tf_longs, \\
        ((tf_record*) r)[(at)[0]], ((tf_record*) r)[(at)[1]], \\
        ((tf_record*) r)[(at)[4]], ((tf_record*) r)[(at)[5]]))
    /* In each half, every second lane of a and then of b, from lane k. */
    #if defined(__aarch64__)
    #define tf_unzip(a, b, k) tf_map(tf_floats, tf_unzip_##k, a, b)
    #define tf_unzip_0 vuzp1q_f32
    #define tf_unzip_1 vuzp2q_f32
    #elif defined(__clang__)
    #define tf_unzip(a, b, k) __builtin_shufflevector(a, b, tf_unzip_order(k))
    #else
    #define tf_unzip(a, b, k) __builtin_shuffle(a, b, (tf_ints) {tf_unzip_order(k)})
    #endif
    #define tf_unzip_order(k) k, k + 2, k + 8, k + 10, k + 4, k + 6, k + 12, k + 14
    #define tf_gather_field(r, at, k) \\
        (tf_ints) tf_unzip(tf_gather_records(r, at), tf_gather_records(r, at + 2), k)
    """
    # One field of eight 8-byte records. `field` must be the literal 0 or 1.
    Ints gather_field "tf_gather_field" (const void* records, const int32_t* at, int field) nogil


cdef enum:
    PADDED_ROWS = BLOCK_ROWS + 8  # A vector can be stored at any row.
    SLOT_STRIDE = BLOCK_ROWS + 16  # The padding keeps slots out of each other's cache sets.


cdef struct QuantizedNode:
    # For a numeric split, key + operand overflows if the row goes right. For a categorical one,
    # table index + operand is an index into `bits`. For a leaf, operand is 1 + its value index.
    uint32_t operand
    uint32_t link  # from high bits to low: the first child, the slot, and 1 unless categorical


cdef struct QuantizedTree:
    const PackedTree* packed
    const QuantizedNode* nodes
    const uint32_t* bits  # 0, 1, then each category's side in each categorical split
    int slot_bits


cdef struct QuantizedBlock:
    uint32_t* slots    # Slot k of a row is at k * SLOT_STRIDE + row.
    bint has_missing   # the rows have their second set of slots
    bint is_rounded    # some value is not a float32
    const MatrixColumn* columns  # the unquantized values
    Py_ssize_t start
    Py_ssize_t n_rows


cdef struct ActiveRows:
    # Lanes beyond `count` hold valid indexes, and their results are ignored.
    int32_t[PADDED_ROWS] rows, nodes, operands, links, indexes
    uint8_t[BLOCK_ROWS] leaf_masks  # by vector: the rows that were already in a leaf
    Py_ssize_t count


cdef inline Ints get_first_children(QuantizedTree tree, Ints links) noexcept nogil:
    return shift_right_unsigned(links, tree.slot_bits + 2)


cdef inline void load_nodes(
    QuantizedTree tree, QuantizedBlock block, ActiveRows* active, bint finds_leaves
) noexcept nogil:
    """Load each row's node, and compute the index of the slot that it tests."""
    cdef int32_t slot_mask = (1 << (tree.slot_bits + block.has_missing)) - 1
    cdef Ints operands, links
    cdef Py_ssize_t first
    for first in range(0, active.count, 8):
        operands = gather_field(tree.nodes, active.nodes + first, 0)
        links = gather_field(tree.nodes, active.nodes + first, 1)
        as_ints(active.operands + first)[0] = operands
        as_ints(active.links + first)[0] = links
        as_ints(active.indexes + first)[0] = (
            (links >> 1 & slot_mask) * <int32_t> SLOT_STRIDE + as_ints(active.rows + first)[0]
        )
        if finds_leaves:
            active.leaf_masks[first >> 3] = get_mask_bits(
                compare_equal(get_first_children(tree, links), as_ints(active.nodes + first)[0])
            )


cdef inline bint resolve_tie(
    QuantizedTree tree, QuantizedBlock block, ActiveRows* active, Py_ssize_t index
) noexcept nogil:
    """float32 cannot distinguish the value from the threshold, so compare the originals."""
    cdef const PackedNode* record = tree.packed.nodes + active.nodes[index]
    cdef const MatrixColumn* column = block.columns + (record.condition >> FLAG_BITS)
    return get_feature_value(column, block.start + active.rows[index]) > record.operand.threshold


cdef inline void advance_rows(
    QuantizedTree tree, QuantizedBlock block, ActiveRows* active, bint is_categorical
) noexcept nogil:
    """Move each row to a child of its loaded node. A leaf is its own child."""
    cdef Py_ssize_t first, index, count = active.count
    cdef Ints keys, operands, totals, sides
    cdef uint32_t ties
    for first in range(0, count, 8):
        keys = gather_ints(<const int32_t*> block.slots, active.indexes + first)
        operands = as_ints(active.operands + first)[0]
        totals = add_wrapping(keys, operands)
        sides = -compare_greater(keys ^ <int32_t> INT32_MIN, operands ^ <int32_t> INT32_MAX)
        if is_categorical:
            sides = totals ^ ((totals ^ sides) & -(as_ints(active.links + first)[0] & 1))
        ties = get_mask_bits(compare_equal(totals, repeat_int(0))) if block.is_rounded else 0
        if unlikely(ties):
            as_ints(active.indexes + first)[0] = sides
            while ties:
                index = first + trailing_zeros(ties)
                active.indexes[index] = resolve_tie(tree, block, active, index)
                ties &= ties - 1
            sides = as_ints(active.indexes + first)[0]
        if is_categorical:
            as_ints(active.indexes + first)[0] = sides >> 5
            as_ints(active.operands + first)[0] = sides & 31
        else:
            move_to_children(tree, active, first, sides)
    for first in range(0, count * is_categorical, 8):
        sides = gather_ints(<const int32_t*> tree.bits, active.indexes + first)
        move_to_children(tree, active, first, sides >> as_ints(active.operands + first)[0] & 1)


cdef inline void move_to_children(
    QuantizedTree tree, ActiveRows* active, Py_ssize_t first, Ints sides
) noexcept nogil:
    cdef Ints children = get_first_children(tree, as_ints(active.links + first)[0])
    as_ints(active.nodes + first)[0] = children + sides


@cython.callspec("TREEFAST_AVX2")
cdef inline void traverse_simd(
    QuantizedTree tree, QuantizedBlock block, int32_t* leaves
) noexcept nogil:
    cdef ActiveRows active
    cdef int32_t[PADDED_ROWS] finished_rows, finished_nodes
    cdef Py_ssize_t first, n_active, n_finished = 0, depth = 0
    cdef int32_t row, last_row = block.n_rows - 1
    cdef uint32_t valid_mask, leaf_mask
    cdef Ints rows, nodes
    for row in range(PADDED_ROWS):
        active.rows[row], active.nodes[row] = min(row, last_row), 0
    active.count = block.n_rows
    while active.count:
        load_nodes(tree, block, &active, depth >= tree.packed.first_interval)
        if tree.packed.is_general:
            advance_rows(tree, block, &active, True)
        else:
            advance_rows(tree, block, &active, False)
        depth += 1
        if depth <= tree.packed.first_interval:
            continue
        n_active = 0
        for first in range(0, active.count, 8):
            valid_mask = (1 << min(active.count - first, 8)) - 1
            leaf_mask = active.leaf_masks[first >> 3] & valid_mask
            rows, nodes = as_ints(active.rows + first)[0], as_ints(active.nodes + first)[0]
            store_permuted(finished_rows + n_finished, rows, ZERO_BIT_INDICES[255 - leaf_mask])
            store_permuted(finished_nodes + n_finished, nodes, ZERO_BIT_INDICES[255 - leaf_mask])
            store_permuted(active.rows + n_active, rows, ZERO_BIT_INDICES[leaf_mask])
            store_permuted(active.nodes + n_active, nodes, ZERO_BIT_INDICES[leaf_mask])
            n_finished += count_bits(leaf_mask)
            n_active += count_bits(leaf_mask ^ valid_mask)
        active.count = n_active
    for row in range(n_finished):
        leaves[finished_rows[row]] = finished_nodes[row]


cdef inline void traverse_portable(
    QuantizedTree tree, QuantizedBlock block, int32_t* leaves, bint is_categorical
) noexcept nogil:
    """Without SIMD, emulated vectors take several times as long as this scalar loop."""
    cdef ActiveRows active
    cdef Py_ssize_t index, n_active, count = block.n_rows, interval = tree.packed.first_interval
    cdef uint64_t link, total, side, slot_mask = (1 << (tree.slot_bits + block.has_missing)) - 1
    cdef int32_t row, node, shift = tree.slot_bits + 2
    for index in range(count):
        active.rows[index], active.nodes[index] = index, 0
    while count:
        for _ in range(interval):
            for index in range(count):
                row, node = active.rows[index], active.nodes[index]
                link, total = tree.nodes[node].link, tree.nodes[node].operand
                total += block.slots[(link >> 1 & slot_mask) * SLOT_STRIDE + row]
                side = total >> (32 * (link & 1) if is_categorical else 32)
                if is_categorical:
                    side = tree.bits[side >> 5] >> (side & 31) & 1
                if unlikely(<uint32_t> total == 0 and block.is_rounded):
                    side = resolve_tie(tree, block, &active, index)
                active.nodes[index] = (link >> shift) + side
        for index in range(count):
            active.links[index] = tree.nodes[active.nodes[index]].link >> shift
        n_active, interval = 0, COMPACTION_INTERVAL
        for index in range(count):
            row, node = active.rows[index], active.nodes[index]
            active.rows[n_active], active.nodes[n_active], leaves[row] = row, node, node
            n_active += active.links[index] != node
        count = n_active
