cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t

from treefast._engine.data.feature_matrix cimport MatrixColumn


cdef enum:
    ROWS = 256  # rows in a block, and bytes in a line
    MAX_LEAVES = 256
    PAGE_THRESHOLDS = 254  # thresholds that one byte can distinguish, besides a missing value
    GROUP_TREES = 16


cdef struct SplitInstruction:
    # result = right + shift if (code & mask) > threshold else left, where the first four fields are
    # line indexes. A result is the index of the row's leaf within the split's subtree.
    int32_t code
    int32_t left
    int32_t right
    int32_t result
    int8_t mask
    int8_t threshold
    uint8_t shift


cdef struct NumericEncoder:
    # Each page of thresholds has two lines, with missing values lowest and highest.
    int32_t feature
    int32_t first_line
    int32_t n_thresholds
    int32_t first_key


cdef struct CategoryEncoder:
    # A lookup table gives each category one bit for each of up to seven splits.
    int32_t feature
    int32_t line
    int32_t first_entry
    int32_t last_index  # relative to `first_entry`; it stands for all higher categories


cdef struct TreeGroup:
    # Trees that add to the same sums.
    Py_ssize_t first_split
    Py_ssize_t n_splits
    Py_ssize_t first_tree
    Py_ssize_t n_trees
    Py_ssize_t first_sum


@cython.final
cdef class ShallowPredictor:
    cdef const SplitInstruction* splits
    cdef const NumericEncoder* numeric_encoders
    cdef const CategoryEncoder* category_encoders
    cdef const TreeGroup* groups
    cdef const uint64_t* keys
    cdef const uint8_t* entries
    cdef const double* values           # of each tree: value_size x leaves
    cdef const Py_ssize_t* value_starts
    cdef Py_ssize_t n_numeric_encoders
    cdef Py_ssize_t n_category_encoders
    cdef Py_ssize_t n_groups
    cdef Py_ssize_t n_lines
    cdef Py_ssize_t n_sums
    cdef Py_ssize_t value_size
    cdef object owner

    cdef Py_ssize_t get_scratch_size(self) noexcept nogil
    cdef void add_block(
        self,
        const MatrixColumn* columns,
        Py_ssize_t start,
        Py_ssize_t n_rows,
        double* sums,
        char* scratch,
    ) noexcept nogil
