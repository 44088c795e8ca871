cimport cython
from libc.stdint cimport int32_t

from treefast._engine.predict.quantized_traversal cimport QuantizedBlock, QuantizedTree
from treefast._engine.predict.traversal cimport PackedTree


@cython.final
cdef class DeepPredictor:
    cdef QuantizedTree* trees
    cdef const int32_t[::1] features  # the features in use, in slot order
    cdef int32_t[::1] last_indexes    # by feature: `LookupTable.last`, or 0 if numeric
    cdef int32_t[::1] slots
    cdef Py_ssize_t n_slots
    cdef int slot_bits
    cdef list arrays

    cdef int quantize_tree(self, const PackedTree* packed, QuantizedTree* output) except -1 nogil
    cdef Py_ssize_t get_block_size(self, bint has_missing) noexcept nogil
    cdef bint quantize_block(self, QuantizedBlock* block) noexcept nogil
    cdef void traverse(self, Py_ssize_t tree, QuantizedBlock block, int32_t* leaves) noexcept nogil
    cdef void prefetch_tree(self, Py_ssize_t tree, Py_ssize_t n_rows) noexcept nogil
