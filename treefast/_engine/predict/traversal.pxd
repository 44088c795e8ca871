"""The packed form of a tree, and the traversal of a block of rows through it.

All rows of a block advance one depth level at a time. Their loads are independent and no branch
depends on a comparison, so the cache misses and mispredictions of a row-by-row loop are avoided.

- A *table index* is 0 for a missing value and 1 + k for category k.
- An *extended split* is an oblique split, or a categorical one too large for a lookup table. The
  latter has a hash table of the categories that do not go to the child of unlisted ones.
- The *fallback node* receives the rows that need surrogate splits or fractional routing, which
  `TreePredictor` then routes through the unpacked tree.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from treefast._engine.model.node cimport UNKNOWN, Term, add_term
from treefast._engine.support.intrinsics cimport prefetch, unlikely


cdef enum:
    BLOCK_ROWS = 256
    COMPACTION_INTERVAL = 4  # depth levels between two removals of the rows that are in a leaf

    # `PackedNode.condition` is the feature, shifted above these flags.
    FLAG_BITS = 4
    MISSING_GOES_RIGHT = 1
    HAS_LOOKUP_TABLE = 2
    MISSING_FALLS_BACK = 4
    IS_EXTENDED = 8
    FALLBACK_CHILD = 255  # in a lookup table
    NO_SLOTS = 0  # `LookupTable.last` of an oblique split


cdef enum TraversalMode:
    # The first two handle numeric splits only, with and without a branch on missing values.
    RARE_MISSING, FREQUENT_MISSING, GENERAL


cdef struct LookupTable:
    uint32_t start  # offset in `split_data`
    uint32_t last   # the table index that stands for all higher ones, or a hash table's last slot


cdef union NodeOperand:
    double threshold
    LookupTable lookup
    uint64_t leaf   # a NaN, so that no value exceeds it, whose payload is the leaf's value index


cdef struct PackedNode:
    NodeOperand operand
    uint32_t condition
    int32_t first_child  # a leaf is its own child


cdef struct HashSlot:
    uint32_t entry  # a table index, or 0 in a free slot
    int32_t child   # in a free slot, that of the unlisted categories


cdef struct ExtendedSplit:
    # Its hash slots or terms follow it in `split_data`. An UNKNOWN child is the fallback node.
    double threshold
    uint32_t last_index  # the table index that stands for all higher ones
    int32_t n_terms
    int32_t missing_child


cdef struct PackedTree:
    const PackedNode* nodes
    const uint8_t* split_data  # lookup tables and extended splits
    bint is_general            # the tree requires the GENERAL mode
    bint prefetches            # it has hash tables, whose branches keep loads from overlapping
    int32_t fallback_node      # equal to the node count
    Py_ssize_t depth
    Py_ssize_t first_interval  # depth levels before the first compaction
    bint saw_missing           # in training, which selects FREQUENT_MISSING


ctypedef fused Element:
    float
    double
    uint8_t


cdef inline uint32_t get_value_index(const PackedTree* packed, Py_ssize_t leaf) noexcept nogil:
    return <uint32_t> packed.nodes[leaf].operand.leaf


cdef inline double read_feature(
    const Element* row, Py_ssize_t feature, Py_ssize_t stride
) noexcept nogil:
    return (<const Element*> (<const char*> row + feature * stride))[0]


cdef inline uint32_t to_table_index(double code) noexcept nogil:
    """Return 1 + a category code, or 0 for -1 and NaN, without a branch."""
    cdef double shifted = code + 6755399441055745.0  # 1.5 x 2^52 + 1 rounds into the low bits.
    cdef uint64_t bits
    memcpy(&bits, &shifted, sizeof(bits))
    return <uint32_t> bits & -<uint32_t> (code == code)


cdef inline uint32_t hash_table_index(uint32_t entry) noexcept nogil:
    return entry * 0x9E3779B97F4A7C15ULL >> 32


cdef inline HashSlot* find_slot(
    const ExtendedSplit* extended, uint32_t last_slot, uint32_t entry
) noexcept nogil:
    """Return the slot that holds a table index, or else the free one at which probing ends."""
    cdef HashSlot* slots = <HashSlot*> (extended + 1)
    cdef uint32_t slot = hash_table_index(entry) & last_slot
    while min(slots[slot].entry, slots[slot].entry ^ entry):
        slot = (slot + 1) & last_slot
    return slots + slot


cdef inline void prefetch_split_data(
    const PackedTree* packed, Py_ssize_t node, const Element* row, Py_ssize_t stride
) noexcept nogil:
    """Prefetch, without a branch, the table entry or hash slot that `get_next_node` will read."""
    cdef const PackedNode* record = packed.nodes + node
    cdef LookupTable table = record.operand.lookup
    cdef uint32_t entry = to_table_index(read_feature(row, record.condition >> FLAG_BITS, stride))
    cdef uint32_t slot = hash_table_index(entry) & table.last
    cdef uint32_t slot_offset = table.start + sizeof(ExtendedSplit) + slot * sizeof(HashSlot)
    cdef uint32_t entry_offset = table.start + min(entry, table.last)
    slot_offset &= -(record.condition // IS_EXTENDED & 1)
    entry_offset &= -(record.condition // HAS_LOOKUP_TABLE & 1)
    prefetch(packed.split_data + (slot_offset | entry_offset))


cdef inline int32_t route_extended(
    const PackedTree* packed,
    const PackedNode* record,
    double value,
    const Element* row,
    Py_ssize_t stride,
) noexcept nogil:
    cdef const ExtendedSplit* extended = <const ExtendedSplit*> (
        packed.split_data + record.operand.lookup.start
    )
    cdef const Term* terms = <const Term*> (extended + 1)
    cdef Py_ssize_t index
    cdef int32_t child
    cdef bint is_missing
    if record.operand.lookup.last != NO_SLOTS:
        child = find_slot(extended, record.operand.lookup.last, to_table_index(value)).child
        is_missing = not value >= 0
    else:
        value = 0
        for index in range(extended.n_terms):
            value = add_term(value, terms + index, read_feature(row, terms[index].feature, stride))
        child, is_missing = value > extended.threshold, value != value
    if is_missing:
        child = extended.missing_child
    return packed.fallback_node if child == UNKNOWN else record.first_child + child


cdef inline int32_t get_next_node(
    const PackedTree* packed,
    Py_ssize_t node,
    const Element* row,
    Py_ssize_t stride,
    TraversalMode mode,
) noexcept nogil:
    cdef const PackedNode* record = packed.nodes + node
    cdef double value = read_feature(row, record.condition >> FLAG_BITS, stride)
    if mode == RARE_MISSING:
        if unlikely(value != value):
            return record.first_child + (record.condition & MISSING_GOES_RIGHT)
        return record.first_child + (value > record.operand.threshold)
    cdef uint32_t missing_flags = record.condition & -<uint32_t> (value != value)
    cdef int32_t child = (value > record.operand.threshold) | (missing_flags & MISSING_GOES_RIGHT)
    cdef uint32_t mask, entry
    if mode == FREQUENT_MISSING:
        return record.first_child + child
    # To avoid a branch, a numeric split reads `split_data[0]`, which is zero.
    mask = -(record.condition // HAS_LOOKUP_TABLE & 1)
    entry = record.operand.lookup.start + min(to_table_index(value), record.operand.lookup.last)
    child = packed.split_data[entry & mask] | (child & ~mask)
    if unlikely(record.condition & IS_EXTENDED):
        return route_extended(packed, record, value, row, stride)
    if unlikely(child == FALLBACK_CHILD or missing_flags & MISSING_FALLS_BACK):
        return packed.fallback_node
    return record.first_child + child


cdef inline Py_ssize_t get_last_table_index(
    const PackedTree* packed, const PackedNode* record
) noexcept nogil:
    """Return `LookupTable.last` for a categorical split, and zero for a numeric one."""
    cdef const ExtendedSplit* extended
    if not record.condition & IS_EXTENDED:
        return record.operand.lookup.last if record.condition & HAS_LOOKUP_TABLE else 0
    extended = <const ExtendedSplit*> (packed.split_data + record.operand.lookup.start)
    return extended.last_index


cdef inline int get_category_side(
    const PackedTree* packed, Py_ssize_t node, Py_ssize_t entry
) noexcept nogil:
    cdef double code = <double> (entry - 1) if entry else NAN
    return get_next_node(packed, node, &code, 0, GENERAL) - packed.nodes[node].first_child


cdef inline void advance(
    const PackedTree* packed,
    const Element** rows,
    Py_ssize_t stride,
    int32_t* nodes,
    Py_ssize_t n_rows,
) noexcept nogil:
    cdef Py_ssize_t index
    if packed.is_general:
        for index in range(n_rows * packed.prefetches):
            prefetch_split_data(packed, nodes[index], rows[index], stride)
        for index in range(n_rows):
            nodes[index] = get_next_node(packed, nodes[index], rows[index], stride, GENERAL)
    elif packed.saw_missing:
        for index in range(n_rows):
            nodes[index] = get_next_node(
                packed, nodes[index], rows[index], stride, FREQUENT_MISSING
            )
    else:
        for index in range(n_rows):
            nodes[index] = get_next_node(packed, nodes[index], rows[index], stride, RARE_MISSING)


cdef inline Py_ssize_t compact_active_rows(
    const PackedTree* packed,
    int32_t* rows,
    int32_t* nodes,
    Py_ssize_t first,
    Py_ssize_t count,
    Py_ssize_t n_active,
    int32_t* leaves,
) noexcept nogil:
    """Store the nodes of up to 8 rows in `leaves`, and append the active rows at `n_active`."""
    cdef int32_t[8] batch_rows, batch_nodes, is_active
    cdef Py_ssize_t lane
    for lane in range(count):
        batch_rows[lane], batch_nodes[lane] = rows[first + lane], nodes[first + lane]
        is_active[lane] = packed.nodes[batch_nodes[lane]].first_child != batch_nodes[lane]
    for lane in range(count):
        rows[n_active] = batch_rows[lane]
        leaves[batch_rows[lane]] = nodes[n_active] = batch_nodes[lane]
        n_active += is_active[lane]
    return n_active


cdef inline void traverse(
    PackedTree packed, const Element** starts, Py_ssize_t stride, Py_ssize_t n_rows, int32_t* leaves
) noexcept nogil:
    """Move at most BLOCK_ROWS rows from the nodes in `leaves` to their leaves.

    `starts` holds the address of each row, and `stride` is the distance in bytes between features.
    """
    cdef const Element* addresses[BLOCK_ROWS]
    cdef int32_t[BLOCK_ROWS] rows, nodes
    cdef Py_ssize_t index, n_active, interval, depth = 0
    for index in range(n_rows):
        rows[index] = index
        nodes[index] = leaves[index]
    while n_rows:
        for index in range(n_rows):
            addresses[index] = starts[rows[index]]
        interval = packed.first_interval if depth == 0 else COMPACTION_INTERVAL
        for _ in range(min(packed.depth - depth, interval)):
            advance(&packed, &addresses[0], stride, nodes, n_rows)
            depth += 1
        n_active = 0
        for index in range(0, n_rows - 7, 8):
            n_active = compact_active_rows(&packed, rows, nodes, index, 8, n_active, leaves)
        for index in range(n_rows - n_rows % 8, n_rows):
            n_active = compact_active_rows(&packed, rows, nodes, index, 1, n_active, leaves)
        n_rows = n_active


cdef inline void traverse_interleaved(
    const PackedTree** packed_trees,
    Py_ssize_t n_trees,
    const Element* row,
    Py_ssize_t stride,
    int32_t* leaves,
) noexcept nogil:
    """Move one row through at most BLOCK_ROWS trees together, so that their loads overlap."""
    cdef int32_t[BLOCK_ROWS] trees, nodes
    cdef Py_ssize_t index, n_active
    cdef int32_t tree
    for index in range(n_trees):
        trees[index] = index
        nodes[index] = 0
    while n_trees:
        for _ in range(COMPACTION_INTERVAL - 1):
            for index in range(n_trees):
                nodes[index] = get_next_node(
                    packed_trees[trees[index]], nodes[index], row, stride, GENERAL
                )
        n_active = 0
        for index in range(n_trees):
            tree = trees[n_active] = trees[index]
            leaves[tree] = nodes[n_active] = nodes[index]
            n_active += packed_trees[tree].nodes[leaves[tree]].first_child != leaves[tree]
        n_trees = n_active


cdef struct RowView:
    # A strided matrix of one element type.
    const char* first
    Py_ssize_t row_stride
    Py_ssize_t column_stride
    const int32_t* rows  # row indexes, or NULL for consecutive rows


cdef struct TraversalBlock:
    # Many rows and one tree, or one row and many trees.
    Py_ssize_t first_tree
    Py_ssize_t n_trees
    Py_ssize_t first_row
    Py_ssize_t n_rows


cdef inline void traverse_block(
    const Element* tag,
    const PackedTree** packed_trees,
    RowView view,
    TraversalBlock block,
    int32_t* leaves,
) noexcept nogil:
    cdef const Element* addresses[BLOCK_ROWS]
    cdef Py_ssize_t index, row
    for index in range(block.n_rows):
        row = block.first_row + index
        row = row if view.rows == NULL else view.rows[row]
        addresses[index] = <const Element*> (view.first + row * view.row_stride)
        leaves[index] = 0
    if block.n_trees > 1:
        traverse_interleaved(packed_trees, block.n_trees, addresses[0], view.column_stride, leaves)
    else:
        traverse(packed_trees[0][0], &addresses[0], view.column_stride, block.n_rows, leaves)
