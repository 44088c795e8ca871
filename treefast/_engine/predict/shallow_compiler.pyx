"""Compiles an ensemble of shallow binary trees to the instructions of `shallow_predictor`."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t, uint64_t

from treefast._engine.predict.ensemble_predictor cimport EnsemblePredictor
from treefast._engine.predict.shallow_predictor cimport (
    GROUP_TREES,
    MAX_LEAVES,
    PAGE_THRESHOLDS,
    CategoryEncoder,
    NumericEncoder,
    ShallowPredictor,
    SplitInstruction,
    TreeGroup,
)
from treefast._engine.predict.traversal cimport (
    FLAG_BITS,
    MISSING_GOES_RIGHT,
    PackedNode,
    PackedTree,
    get_category_side,
    get_last_table_index,
    get_value_index,
)
from treefast._engine.predict.tree_predictor cimport TreePredictor
from treefast._engine.support.binary_search cimport fill_eytzinger_array, get_search_depth

import numpy as np

cnp.import_array()

cdef enum:
    SPLITS_PER_LINE = 7
    MAX_ENTRIES = 1 << 26
    MAX_DENSIFIED_SIZE = 64  # For larger sparse values, adding only the nonzeros is faster.
    FIRST_STACK_LINE = 1 + GROUP_TREES


cdef struct PendingNode:
    int32_t node
    bint is_expanded


cdef struct CompiledSubtree:
    int32_t line
    int32_t n_leaves


cdef void copy_value(
    TreePredictor predictor, Py_ssize_t index, double* output, Py_ssize_t stride
) noexcept:
    """Write a leaf value to `output`, which must be all zeros."""
    cdef Py_ssize_t entry
    if predictor.value_starts == NULL:
        for entry in range(predictor.value_size):
            output[entry * stride] = predictor.values[index * predictor.value_size + entry]
    else:
        for entry in range(predictor.value_starts[index], predictor.value_starts[index + 1]):
            output[predictor.value_columns[entry] * stride] = predictor.values[entry]


@cython.final
cdef class ShallowCompiler:
    cdef EnsemblePredictor ensemble
    cdef list arrays
    cdef SplitInstruction* splits
    cdef Py_ssize_t n_splits
    cdef Py_ssize_t n_lines
    # The source of each instruction, from which its `code` line is assigned later.
    cdef int32_t[::1] trees, nodes, features, last_indexes
    cdef double[::1] thresholds

    def __cinit__(self, EnsemblePredictor ensemble, Py_ssize_t max_splits):
        self.ensemble = ensemble
        self.arrays = []
        self.splits = <SplitInstruction*> self.retain(
            np.zeros(max_splits * sizeof(SplitInstruction), np.uint8), np.uint8
        )
        self.trees, self.nodes, self.features, self.last_indexes = np.zeros(
            (4, max_splits), np.int32
        )
        self.thresholds = np.zeros(max_splits)
        self.n_lines = FIRST_STACK_LINE

    cdef void* retain(self, array, dtype) except NULL:
        cdef cnp.ndarray retained = np.ascontiguousarray(array, dtype)
        self.arrays.append(retained)
        return retained.data

    cdef Py_ssize_t add_tree(self, Py_ssize_t tree, int32_t line, double* values) except -1:
        """Emit a tree's splits in post-order, and its leaf values from left to right."""
        cdef TreePredictor predictor = self.ensemble.predictors[tree]
        cdef const PackedTree* packed = &predictor.packed
        cdef PendingNode[2 * MAX_LEAVES + 1] pending
        cdef CompiledSubtree[MAX_LEAVES] found
        cdef Py_ssize_t value_index, n_pending = 1, n_found = 0, n_listed = 0
        cdef Py_ssize_t n_leaves = (packed.fallback_node + 1) // 2
        cdef const PackedNode* record
        cdef PendingNode top
        pending[0] = PendingNode(0, False)
        while n_pending:
            n_pending -= 1
            top = pending[n_pending]
            record = packed.nodes + top.node
            if record.first_child == top.node:
                value_index = get_value_index(packed, top.node)
                copy_value(predictor, value_index, values + n_listed, n_leaves)
                found[n_found] = CompiledSubtree(0, 1)
                n_found += 1
                n_listed += 1
            elif top.is_expanded:
                n_found -= 1
                self.add_split(
                    tree, top.node, found + n_found - 1, FIRST_STACK_LINE + 2 * n_found - 2
                )
            else:
                pending[n_pending] = PendingNode(top.node, True)
                pending[n_pending + 1] = PendingNode(record.first_child + 1, False)
                pending[n_pending + 2] = PendingNode(record.first_child, False)
                n_pending += 3
        if n_leaves == 1:  # The instruction only clears the result line.
            self.features[self.n_splits] = -1
            self.n_splits += 1
        self.splits[self.n_splits - 1].result = line
        return n_leaves

    cdef void add_split(
        self, int32_t tree, int32_t node, CompiledSubtree* children, int32_t line
    ) noexcept:
        """Replace `children[0]` by the parent of both, with its result on `line` or the next."""
        line += children[0].line == line
        cdef const PackedTree* packed = self.ensemble.packed_trees[tree]
        cdef const PackedNode* record = packed.nodes + node
        self.splits[self.n_splits] = SplitInstruction(
            record.condition & MISSING_GOES_RIGHT,
            children[0].line,
            children[1].line,
            line,
            -1,
            0,
            children[0].n_leaves,
        )
        self.trees[self.n_splits], self.nodes[self.n_splits] = tree, node
        self.features[self.n_splits] = record.condition >> FLAG_BITS
        self.thresholds[self.n_splits] = record.operand.threshold
        self.last_indexes[self.n_splits] = get_last_table_index(packed, record)
        self.n_splits += 1
        self.n_lines = max(self.n_lines, line + 1)
        children[0] = CompiledSubtree(line, children[0].n_leaves + children[1].n_leaves)

    cdef list group_splits(self, bint select_categorical):
        """Return (feature, split indexes) for the categorical or for the numeric splits."""
        features = np.asarray(self.features[: self.n_splits])
        is_categorical = np.asarray(self.last_indexes[: self.n_splits]) > 0
        splits = np.flatnonzero((features >= 0) & (is_categorical == select_categorical))
        splits = splits[features[splits].argsort(kind="stable")]
        distinct, starts = np.unique(features[splits], return_index=True)
        return list(zip(distinct.tolist(), np.split(splits, starts[1:])))

    cdef int encode_numeric(self, ShallowPredictor shallow) except -1:
        cdef const double[::1] distinct
        cdef const Py_ssize_t[::1] splits, ranks
        cdef uint64_t[::1] keys
        cdef SplitInstruction* split
        cdef Py_ssize_t index, n_keys = 0
        cdef list encoders = [], key_arrays = [np.empty(0, np.uint64)]
        for feature, splits in self.group_splits(False):
            distinct, ranks = np.unique(np.take(self.thresholds, splits), return_inverse=True)
            keys = np.zeros(1 << get_search_depth(len(distinct)), np.uint64)
            fill_eytzinger_array(&distinct[0], len(distinct), &keys[0])
            for index in range(len(splits)):
                split = self.splits + splits[index]
                split.code += self.n_lines + 2 * (ranks[index] // PAGE_THRESHOLDS)
                split.threshold = ranks[index] % PAGE_THRESHOLDS - 128
            encoders.append((feature, self.n_lines, len(distinct), n_keys))
            key_arrays.append(keys)
            n_keys += len(keys)
            self.n_lines += 2 * ((len(distinct) - 1) // PAGE_THRESHOLDS + 1)
        shallow.numeric_encoders = <NumericEncoder*> self.retain(encoders, np.int32)
        shallow.n_numeric_encoders = len(encoders)
        shallow.keys = <uint64_t*> self.retain(np.concatenate(key_arrays), np.uint64)
        return 0

    cdef int encode_categories(self, ShallowPredictor shallow) except -1:
        """Return False if the lookup tables would exceed MAX_ENTRIES."""
        cdef const Py_ssize_t[::1] splits
        cdef uint8_t[:, ::1] table
        cdef Py_ssize_t index, split, entry, last, n_entries = 0
        cdef const PackedTree* packed
        cdef list encoders = [], tables = []
        for feature, splits in self.group_splits(True):
            last = np.take(self.last_indexes, splits).max()
            if n_entries + len(splits) * (last + 1) > MAX_ENTRIES:
                return False
            table = np.zeros(((len(splits) - 1) // SPLITS_PER_LINE + 1, last + 1), np.uint8)
            for index in range(len(splits)):
                split = splits[index]
                packed = self.ensemble.packed_trees[self.trees[split]]
                self.splits[split].code = self.n_lines + index // SPLITS_PER_LINE
                self.splits[split].mask = 1 << index % SPLITS_PER_LINE
                for entry in range(last + 1):
                    table[index // SPLITS_PER_LINE, entry] |= self.splits[split].mask * (
                        get_category_side(packed, self.nodes[split], entry)
                    )
            for _ in range(len(table)):
                encoders.append((feature, self.n_lines, n_entries, last))
                self.n_lines += 1
                n_entries += last + 1
            tables.append(table.base.ravel())
        shallow.category_encoders = <CategoryEncoder*> self.retain(encoders, np.int32)
        shallow.n_category_encoders = len(encoders)
        tables.append(np.zeros(16, np.uint8))  # Entries are read sixteen at a time.
        shallow.entries = <uint8_t*> self.retain(np.concatenate(tables), np.uint8)
        return True


def compile_shallow(EnsemblePredictor ensemble not None, Py_ssize_t n_outputs):
    """Tree k adds to output k % n_outputs. Return None unless all trees are small and binary."""
    cdef TreePredictor predictor
    cdef Py_ssize_t output, first, first_split, position, n_leaves = 0
    for predictor in ensemble.predictors:
        if not predictor.is_binary or predictor.packed.fallback_node >= 2 * MAX_LEAVES:
            return None
        if predictor.value_starts != NULL and predictor.value_size > MAX_DENSIFIED_SIZE:
            return None
        n_leaves += (predictor.packed.fallback_node + 1) // 2
    cdef ShallowCompiler compiler = ShallowCompiler(ensemble, n_leaves)
    cdef ShallowPredictor shallow = ShallowPredictor()
    cdef double* values = <double*> compiler.retain(
        np.zeros(n_leaves * predictor.value_size), np.float64
    )
    cdef list groups = [], starts = [0]
    n_leaves = 0
    for output in range(n_outputs):
        trees = range(output, ensemble.n_trees, n_outputs)
        for first in range(0, len(trees), GROUP_TREES):
            first_split, group = compiler.n_splits, trees[first : first + GROUP_TREES]
            for position, tree in enumerate(group):
                n_leaves += compiler.add_tree(
                    tree, 1 + position, values + n_leaves * predictor.value_size
                )
                starts.append(n_leaves)
            first_tree = len(starts) - 1 - len(group)
            groups.append(
                (first_split, compiler.n_splits - first_split, first_tree, len(group), output)
            )
    compiler.encode_numeric(shallow)
    if not compiler.encode_categories(shallow):
        return None
    shallow.splits, shallow.values = compiler.splits, values
    shallow.groups, shallow.n_groups = <TreeGroup*> compiler.retain(groups, np.intp), len(groups)
    shallow.value_starts = <Py_ssize_t*> compiler.retain(starts, np.intp)
    shallow.n_lines, shallow.value_size = compiler.n_lines, predictor.value_size
    shallow.n_sums = n_outputs * predictor.value_size
    shallow.owner = compiler.arrays
    return shallow
