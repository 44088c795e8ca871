"""Packs one tree for prediction, and routes the rows that reach the packed tree's fallback node."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from treefast._engine.model.node cimport FRACTIONAL, LEARN, UNKNOWN, Branch, Term, route_row
from treefast._engine.predict.traversal cimport (
    FALLBACK_CHILD,
    FLAG_BITS,
    HAS_LOOKUP_TABLE,
    IS_EXTENDED,
    MISSING_FALLS_BACK,
    NO_SLOTS,
    ExtendedSplit,
    HashSlot,
    LookupTable,
    find_slot,
)
from treefast._engine.support.gil cimport MIN_ITEMS_WITHOUT_GIL
from treefast._engine.support.memory cimport release, reserve, reserve_zeroed, trim
from treefast._engine.support.size_checks cimport check_size

cnp.import_array()

cdef enum:
    # A categorical split gets a lookup table if its largest category code is below BASE_TABLE_SIZE
    # + ENTRIES_PER_ROW * n_rows, and a hash table otherwise.
    BASE_TABLE_SIZE = 32
    ENTRIES_PER_ROW = 4
    # Prefetching pays if `split_data` exceeds MAX_CACHED_SIZE bytes, and at least one step in
    # MAX_HASH_INTERVAL probes a hash table.
    MAX_CACHED_SIZE = 1 << 15
    MAX_HASH_INTERVAL = 16
    ALIGNMENT = 8  # of an extended split


cdef int raise_too_large() except -1 with gil:
    raise ValueError("The tree's categorical splits exceed 4 GB. Set max_depth or max_leaf_nodes.")


@cython.final
cdef class TreePredictor:
    """A tree's packed splits and its leaf values.

    The k-th leaf predicts `values[value_indexes[k]]`, where `values` is an array or `SparseValues`.
    By default, node k predicts `values[k]`, or else `tree.value[k]`. With ``missing="learn"``, the
    predictor keeps no other array of the tree alive.
    """

    def __cinit__(self, Tree tree not None, values=None, const int32_t[::1] value_indexes=None):
        cdef const double[:, :, ::1] dense
        cdef const double[::1] nonzeros
        cdef const Py_ssize_t[::1] starts
        cdef const int32_t[::1] columns
        values = tree.value if values is None else values
        if isinstance(values, cnp.ndarray):
            dense = values
            self.values = &dense[0, 0, 0]
        else:
            nonzeros, starts, columns = values.nonzeros, values.starts, values.columns
            self.values = &nonzeros[0]
            self.value_starts, self.value_columns = &starts[0], &columns[0]
        self.value_shape = values.shape[1:]
        self.n_classes = self.value_shape[1]
        self.value_size = self.value_shape[0] * self.n_classes
        self.n_features = tree.n_features
        self.is_fractional = tree.mode == FRACTIONAL
        self.split_arrays = tree.split_arrays
        self.arrays = [values]
        if tree.mode != LEARN:
            self.nodes = tree.node_data
            self.arrays += [tree.nodes, tree.branches, tree.surrogates, tree.terms]
        cdef const int32_t* rows = NULL
        if value_indexes is not None:
            check_size("len(value_indexes)", len(value_indexes), "n_leaves", tree.n_leaves)
            rows = &value_indexes[0]
        if tree.node_count < MIN_ITEMS_WITHOUT_GIL:
            self.pack(tree, rows)
            return
        with nogil:
            self.pack(tree, rows)

    def __dealloc__(self):
        release(self.memory, sizeof(self.memory))

    @property
    def nbytes(self):
        return self.memory[0].size + self.memory[1].size + self.memory[2].size

    cdef int pack(self, Tree tree, const int32_t* value_indexes) except -1 nogil:
        cdef PackedNode* records = <PackedNode*> reserve(
            &self.memory[0], (tree.node_count + 1) * sizeof(PackedNode)
        )
        cdef Py_ssize_t index, term, max_code, n_leaves = 0
        cdef const Node* node
        cdef PackedNode* record
        cdef bint needs_fallback
        cdef double n_visits = 0, n_hashed_visits = 0  # by the training rows
        self.is_used = <uint8_t*> reserve_zeroed(&self.memory[1], tree.n_features)
        self.is_used[0] = True  # A leaf reads feature 0 and ignores it.
        self.split_data_size = ALIGNMENT
        reserve_zeroed(&self.memory[2], self.split_data_size)
        self.packed.nodes = records
        self.packed.is_general = tree.mode != LEARN
        self.packed.fallback_node = tree.node_count
        self.packed.depth = tree.max_depth
        self.packed.first_interval = max(tree.quartile_depth, 1)
        self.is_binary = tree.mode == LEARN
        for index in range(tree.node_count + 1):
            node = tree.node_data + index
            record = records + index
            if index == tree.node_count or node.n_children == 0:
                record.operand.leaf = 0x7FF8000000000000ULL
                if index < tree.node_count:
                    record.operand.leaf |= value_indexes[n_leaves] if value_indexes else index
                    n_leaves += 1
                record.condition = 0
                record.first_child = index
                continue
            needs_fallback = self.is_fractional or node.n_surrogates > 0
            n_visits += node.n_rows
            self.packed.saw_missing |= node.saw_missing != 0
            self.is_binary &= node.n_children == 2 and node.n_terms == 0
            self.is_used[node.feature] = True
            for term in range(node.first_term, node.first_term + node.n_terms):
                self.is_used[self.split_arrays.terms[term].feature] = True
            record.first_child = node.first_child
            record.condition = <uint32_t> node.feature << FLAG_BITS
            if node.n_branches == 0 and node.n_terms == 0:
                record.operand.threshold = node.threshold
                record.condition |= MISSING_FALLS_BACK if needs_fallback else node.missing_child
                continue
            self.packed.is_general = True
            max_code = 0
            if node.n_branches:
                max_code = self.split_arrays.branches[node.first_branch + node.n_branches - 1].level
            if node.n_branches and node.n_children < FALLBACK_CHILD and (
                max_code < BASE_TABLE_SIZE + ENTRIES_PER_ROW * <double> node.n_rows
            ):
                self.add_lookup_table(node, record, max_code, needs_fallback)
            else:
                self.add_extended_split(node, record, max_code, needs_fallback)
                n_hashed_visits += node.n_rows if node.n_branches else 0
            if self.split_data_size >> 32:
                raise_too_large()
        self.packed.prefetches = (
            self.split_data_size > MAX_CACHED_SIZE
            and MAX_HASH_INTERVAL * n_hashed_visits > n_visits
        )
        self.packed.split_data = <uint8_t*> trim(&self.memory[2], self.split_data_size)
        return 0

    cdef int add_lookup_table(
        self, const Node* node, PackedNode* record, Py_ssize_t max_code, bint needs_fallback
    ) except -1 nogil:
        cdef const Branch* branches = self.split_arrays.branches
        cdef Py_ssize_t index, start = self.split_data_size
        cdef uint8_t* table = <uint8_t*> reserve(&self.memory[2], start + max_code + 3) + start
        table[0] = FALLBACK_CHILD if needs_fallback else node.missing_child
        memset(table + 1, node.n_children - 1 if node.has_rest else table[0], max_code + 2)
        for index in range(node.first_branch, node.first_branch + node.n_branches):
            table[1 + branches[index].level] = branches[index].child
        record.condition |= HAS_LOOKUP_TABLE
        record.operand.lookup = LookupTable(start, max_code + 2)
        self.split_data_size += max_code + 3
        return 0

    cdef int add_extended_split(
        self, const Node* node, PackedNode* record, Py_ssize_t max_code, bint needs_fallback
    ) except -1 nogil:
        cdef const Branch* branches = self.split_arrays.branches + node.first_branch
        cdef int32_t missing_child = UNKNOWN if needs_fallback else node.missing_child
        cdef int32_t rest_child = node.n_children - 1 if node.has_rest else missing_child
        cdef Py_ssize_t index, n_listed = 0, n_slots = 2 * (node.n_branches > 0)
        cdef uint32_t entry
        for index in range(node.n_branches):
            n_listed += branches[index].child != rest_child
        while 0 < n_slots <= 2 * n_listed:
            n_slots *= 2
        cdef Py_ssize_t start = self.split_data_size + -<size_t> self.split_data_size % ALIGNMENT
        cdef Py_ssize_t size = n_slots * sizeof(HashSlot) + node.n_terms * sizeof(Term)
        self.split_data_size = start + sizeof(ExtendedSplit) + size
        cdef ExtendedSplit* extended = <ExtendedSplit*> (
            <char*> reserve(&self.memory[2], self.split_data_size) + start
        )
        extended[0] = ExtendedSplit(node.threshold, max_code + 2, node.n_terms, missing_child)
        record.condition |= IS_EXTENDED
        record.operand.lookup = LookupTable(start, n_slots - 1 if n_slots else NO_SLOTS)
        if node.n_terms:
            memcpy(extended + 1, self.split_arrays.terms + node.first_term, size)
        for index in range(n_slots):
            (<HashSlot*> (extended + 1))[index] = HashSlot(0, rest_child)
        for index in range(node.n_branches):
            if branches[index].child != rest_child:
                entry = <uint32_t> branches[index].level + 1
                find_slot(extended, n_slots - 1, entry)[0] = HashSlot(entry, branches[index].child)
        return 0

    cdef Py_ssize_t find_leaf(self, const MatrixColumn* columns, Py_ssize_t row) noexcept nogil:
        """Route a row through the unpacked tree. A fractional row takes `missing_child`."""
        cdef const Node* node = self.nodes
        cdef int32_t child
        while node.n_children:
            child = route_row(node, self.split_arrays, columns, row)
            child = node.missing_child if child == UNKNOWN else child
            node = self.nodes + node.first_child + child
        return node - self.nodes

    cdef Py_ssize_t find_fractions(
        self, const MatrixColumn* columns, Py_ssize_t row, FractionBuffers* buffers
    ) except -1 nogil:
        """Write the leaves that a row reaches to `buffers.found`, and return their count."""
        cdef Py_ssize_t child, n_pending = 1, n_found = 0
        cdef NodeFraction* pending = <NodeFraction*> reserve(&buffers.pending, sizeof(NodeFraction))
        cdef const Node* node
        cdef NodeFraction current
        pending[0] = NodeFraction(0 if self.is_fractional else self.find_leaf(columns, row), 1)
        while n_pending:
            n_pending -= 1
            current = pending[n_pending]
            node = self.nodes + current.node
            if node.n_children == 0:
                reserve(&buffers.found, (n_found + 1) * sizeof(NodeFraction))
                (<NodeFraction*> buffers.found.data)[n_found] = current
                n_found += 1
                continue
            child = route_row(node, self.split_arrays, columns, row)
            if child != UNKNOWN:
                pending[n_pending].node = node.first_child + child
                n_pending += 1
                continue
            pending = <NodeFraction*> reserve(
                &buffers.pending, (n_pending + node.n_children) * sizeof(NodeFraction)
            )
            for child in range(node.first_child, node.first_child + node.n_children):
                pending[n_pending] = NodeFraction(
                    child, current.fraction * (self.nodes[child].weight / node.weight)
                )
                n_pending += self.nodes[child].weight > 0
        return n_found
