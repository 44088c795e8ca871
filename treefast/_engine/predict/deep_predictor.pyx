"""Predicts with many deep binary trees, using 8-byte nodes and quantized rows.

A quantized row has a 32-bit *slot* for each feature in use: the table index of a category, or an
order-preserving float32 key. Slot 0 is zero, for leaves. A missing numeric value has the lowest
key. If there are any, a second set of slots follows in which they have the highest key, for the
splits that send them right. A block of rows is stored slot by slot.
"""

cimport cython
from libc.stdint cimport INT32_MAX, UINT32_MAX, uint32_t
from libc.string cimport memset

from treefast._engine.data.feature_matrix cimport load_range
from treefast._engine.predict.ensemble_predictor cimport EnsemblePredictor
from treefast._engine.predict.quantized_traversal cimport (
    SLOT_STRIDE,
    QuantizedNode,
    traverse_simd,
    traverse_portable,
)
from treefast._engine.predict.traversal cimport (
    BLOCK_ROWS,
    FLAG_BITS,
    MISSING_GOES_RIGHT,
    PackedNode,
    get_category_side,
    get_last_table_index,
    get_value_index,
    to_table_index,
)
from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.radix_sort cimport to_float32_key
from treefast._engine.support.simd cimport has_simd

import numpy as np

from treefast._engine.support.thread_pool import ThreadPool
from treefast._parallel import count_threads

cdef enum:
    FIRST_SLOT = 1
    FEATURES_PER_TREE = 12  # With more, quantizing the rows costs more than it saves.
    MAX_BITS_PER_NODE = 128

cdef bint HAS_SIMD = has_simd()


cdef inline bint quantize_values(
    const double* values, uint32_t last_index, uint32_t* codes, QuantizedBlock* block
) noexcept nogil:
    """Numeric values are rounded up to float32. Return whether any of them is missing."""
    cdef Py_ssize_t row
    cdef uint32_t is_above, max_code = 0, is_rounded = False
    if last_index:
        for row in range(BLOCK_ROWS):
            codes[row] = min(to_table_index(values[row]), last_index)
        return False
    for row in range(BLOCK_ROWS):
        is_above = <float> values[row] < values[row]
        codes[row] = to_float32_key(values[row]) + is_above
        is_rounded |= is_above | <uint32_t> (<float> values[row] > values[row])
        max_code = max(max_code, codes[row])
    block.is_rounded |= is_rounded
    return max_code == UINT32_MAX


@cython.callspec("TREEFAST_AVX2")
cdef bint quantize_values_simd(
    const double* values, uint32_t last_index, uint32_t* codes, QuantizedBlock* block
) noexcept nogil:
    return quantize_values(values, last_index, codes, block)


@cython.final
cdef class DeepPredictor:
    """Created by `compile_deep`."""

    cdef int quantize_tree(self, const PackedTree* packed, QuantizedTree* output) except -1 nogil:
        cdef Py_ssize_t node, entry, feature, n_bits = 2
        cdef const PackedNode* record
        cdef QuantizedNode* records
        cdef uint32_t* bits
        cdef double threshold
        cdef uint32_t key, slot, side
        for node in range(packed.fallback_node * packed.is_general):
            if packed.nodes[node].first_child != node:
                n_bits += self.last_indexes[packed.nodes[node].condition >> FLAG_BITS] + 1
        cdef Py_ssize_t n_bytes = (n_bits // 32 + 1) * sizeof(uint32_t)
        with gil:
            records = <QuantizedNode*> new_array(
                self.arrays, packed.fallback_node * sizeof(QuantizedNode)
            )
            bits = <uint32_t*> new_array(self.arrays, n_bytes)
        memset(bits, 0, n_bytes)
        bits[0], n_bits = 0b10, 2
        for node in range(packed.fallback_node):
            record = packed.nodes + node
            feature = record.condition >> FLAG_BITS
            records[node].link = <uint32_t> record.first_child << (self.slot_bits + 2)
            if record.first_child == node:
                records[node].operand = get_value_index(packed, node) + 1
                records[node].link |= 1
            elif self.last_indexes[feature]:
                records[node].operand = n_bits
                records[node].link |= self.slots[feature] << 1
                for entry in range(self.last_indexes[feature] + 1):
                    side = get_category_side(packed, node, entry)
                    bits[n_bits // 32] |= side << n_bits % 32
                    n_bits += 1
            else:  # The key of the nearest float32 below the threshold.
                threshold = record.operand.threshold
                key = to_float32_key(threshold) - (<float> threshold > threshold)
                side = record.condition & MISSING_GOES_RIGHT
                slot = self.slots[feature] | side << self.slot_bits
                records[node].operand = ~key
                records[node].link |= slot << 1 | 1
        output[0] = QuantizedTree(packed, records, bits, self.slot_bits)
        return 0

    cdef Py_ssize_t get_block_size(self, bint has_missing) noexcept nogil:
        """Return the length of `QuantizedBlock.slots`."""
        return (self.n_slots + (<Py_ssize_t> has_missing << self.slot_bits)) * SLOT_STRIDE

    cdef bint quantize_block(self, QuantizedBlock* block) noexcept nogil:
        """Return False if a numeric value is missing although `block.has_missing` is False."""
        cdef double[BLOCK_ROWS] values
        cdef Py_ssize_t index, row, second_set = <Py_ssize_t> SLOT_STRIDE << self.slot_bits
        cdef uint32_t last
        cdef uint32_t* codes
        cdef bint found_missing
        memset(values, 0, sizeof(values))
        memset(block.slots, 0, BLOCK_ROWS * sizeof(uint32_t))
        for index in range(self.features.shape[0]):
            last = self.last_indexes[self.features[index]]
            codes = block.slots + (FIRST_SLOT + index) * SLOT_STRIDE
            load_range(block.columns + self.features[index], block.start, block.n_rows, values)
            if HAS_SIMD:
                found_missing = quantize_values_simd(values, last, codes, block)
            else:
                found_missing = quantize_values(values, last, codes, block)
            if found_missing and not block.has_missing:
                return False
            for row in range(BLOCK_ROWS * block.has_missing):
                codes[second_set + row] = codes[row]
                codes[row] &= -<uint32_t> (codes[row] != UINT32_MAX)
        return True

    cdef void prefetch_tree(self, Py_ssize_t tree, Py_ssize_t n_rows) noexcept nogil:
        """Load the nodes sequentially, if `n_rows` rows will visit most of their cache lines."""
        cdef const QuantizedNode* nodes = self.trees[tree].nodes
        cdef Py_ssize_t node, n_nodes = self.trees[tree].packed.fallback_node
        for node in range(0, n_nodes * (n_nodes < 8 * n_rows), 8):
            prefetch(nodes + node)

    cdef void traverse(self, Py_ssize_t tree, QuantizedBlock block, int32_t* leaves) noexcept nogil:
        if HAS_SIMD:
            traverse_simd(self.trees[tree], block, leaves)
        elif self.trees[tree].packed.is_general:
            traverse_portable(self.trees[tree], block, leaves, True)
        else:
            traverse_portable(self.trees[tree], block, leaves, False)


cdef void count_splits(const PackedTree* packed, Py_ssize_t[:, ::1] usage) noexcept nogil:
    """Update each feature's numeric and categorical split counts, and its last table index."""
    cdef Py_ssize_t node, feature, last
    cdef const PackedNode* record
    for node in range(packed.fallback_node):
        record = packed.nodes + node
        feature, last = record.condition >> FLAG_BITS, get_last_table_index(packed, record)
        usage[feature, <int> (last > 0)] += record.first_child != node
        usage[feature, 2] = max(last, usage[feature, 2])


def compile_deep(EnsemblePredictor ensemble not None, n_jobs=1):
    """Return None unless `ensemble.is_binary`, and quantizing the rows is worth its cost."""
    cdef DeepPredictor deep = DeepPredictor()
    cdef Py_ssize_t index, max_nodes = 0
    if not ensemble.is_binary:
        return None
    for index in range(ensemble.n_trees):
        max_nodes = max(max_nodes, ensemble.packed_trees[index].fallback_node)

    def count_tree_splits(Py_ssize_t tree, worker):
        cdef Py_ssize_t[:, ::1] usage = usages[worker]
        with nogil:
            count_splits(ensemble.packed_trees[tree], usage)

    def quantize_tree(Py_ssize_t tree, worker):
        with nogil:
            deep.quantize_tree(ensemble.packed_trees[tree], deep.trees + tree)

    with ThreadPool(count_threads(n_jobs, ensemble.n_nodes // 4)) as thread_pool:
        # The padding prevents false sharing.
        usages = np.zeros((thread_pool.size, ensemble.n_features + 8, 3), np.intp)[:, :-8]
        thread_pool.for_each(count_tree_splits, ensemble.n_trees)
        counts, last_indexes = usages[:, :, :2].sum(axis=0), usages[:, :, 2].max(axis=0)
        features = np.flatnonzero(counts.any(axis=1))
        deep.features, deep.n_slots = features.astype(np.int32), FIRST_SLOT + len(features)
        deep.slot_bits = (FIRST_SLOT + len(features) - 1).bit_length()
        n_bits = counts[:, 1] @ (last_indexes + 1.0)
        if (
            len(features) > FEATURES_PER_TREE * (ensemble.n_trees - 1)
            or max_nodes << (deep.slot_bits + 2) > UINT32_MAX
            or deep.get_block_size(True) > INT32_MAX
            or counts.all(axis=1).any()
            or n_bits > min(MAX_BITS_PER_NODE * ensemble.n_nodes, 2.0**31 - 2)
        ):
            return None
        deep.last_indexes = last_indexes.astype(np.int32)
        deep.slots = np.zeros(ensemble.n_features, np.int32)
        np.asarray(deep.slots)[features] = np.arange(FIRST_SLOT, deep.n_slots)
        deep.arrays = []
        deep.trees = <QuantizedTree*> new_array(
            deep.arrays, ensemble.n_trees * sizeof(QuantizedTree)
        )
        thread_pool.for_each(quantize_tree, ensemble.n_trees)
    return deep
