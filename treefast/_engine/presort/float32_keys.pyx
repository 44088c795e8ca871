"""X as 32-bit keys, on which `random_split_simd` evaluates several features at once.

A numeric key is the value rounded up to a float32, so comparing keys is exact for a threshold that
is a float32. A categorical key has one bit set, whose index is the category code.
"""

cimport cython
from libc.stdint cimport uint16_t

from treefast._engine.data.feature_matrix cimport SPARSE, load_range
from treefast._engine.growth.tree_params cimport MAX_UNSHRUNK_CATEGORIES
from treefast._engine.support.float_hash_table cimport (
    FloatHashTable,
    assign_value_ids,
    create_hash_table,
    get_hash_table_nbytes,
)
from treefast._engine.support.intrinsics cimport set_byte_flag
from treefast._engine.support.memory cimport new_array

import numpy as np

cdef enum:
    TILE_ROWS = 256  # so that a row-major X is fetched from memory only once
    VALUES_PER_TASK = 1 << 18
    MAX_CHECKED_VALUES = 1024
    MAX_ROW_KEYS = 128  # A node would read little of each cache line of a longer row.


cdef inline bint encode_numbers(
    const double* values, Py_ssize_t count, int32_t* keys
) noexcept nogil:
    """Return whether any value was rounded."""
    cdef Py_ssize_t index, n_rounded = 0
    cdef double value
    for index in range(count):
        value = values[index]
        keys[index] = encode_key_rounded_up(value)
        n_rounded += (<float> value < value) | (<float> value > value)
    return n_rounded > 0


cdef inline void encode_categories(
    const double* codes, Py_ssize_t count, int n_categories, int32_t* keys
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        keys[index] = (
            1 << (<int> codes[index] if 0 <= codes[index] < n_categories else n_categories)
        )


@cython.final
cdef class Float32Keys:
    """Sparse features and features with many categories have no keys."""

    def __cinit__(
        self,
        FeatureMatrix matrix not None,
        const int32_t[::1] n_categories not None,
        bint is_column_major,
        thread_pool,
    ):
        cdef Py_ssize_t feature
        self.matrix = matrix
        self.n_categories = n_categories
        self.features = []
        self.layout_indexes = np.full(matrix.n_columns, NOT_KEYED, np.int32)
        self.is_rounded = np.zeros(matrix.n_columns, np.uint8)
        for feature in range(matrix.n_columns):
            if matrix.columns[feature].type != SPARSE and (
                n_categories[feature] <= MAX_UNSHRUNK_CATEGORIES
            ):
                self.layout_indexes[feature] = len(self.features)
                self.features.append(feature)
        if self.features:
            order = "F" if is_column_major or len(self.features) > MAX_ROW_KEYS else "C"
            self.keys = np.empty((matrix.n_rows, len(self.features)), np.int32, order)
            thread_pool.for_each(
                self.write_rows, (matrix.n_rows - 1) // self.get_rows_per_task() + 1
            )
            rounded = np.flatnonzero(self.is_rounded.base)
            thread_pool.for_each(
                lambda task, worker: self.check_rounding(rounded[task]), len(rounded)
            )

    def check_rounding(self, Py_ssize_t feature):
        """Clear `is_rounded` if the feature has few values, and each has a key of its own."""
        cdef list memory = []
        cdef FloatHashTable table = create_hash_table(
            <char*> new_array(memory, get_hash_table_nbytes(MAX_CHECKED_VALUES)), MAX_CHECKED_VALUES
        )
        cdef Py_ssize_t index, length, start = 0
        cdef double[TILE_ROWS] values
        cdef uint16_t[TILE_ROWS] ids
        cdef bint has_few_values = True
        with nogil:
            while has_few_values and start < self.matrix.n_rows:
                length = min(<Py_ssize_t> TILE_ROWS, self.matrix.n_rows - start)
                load_range(self.matrix.columns + feature, start, length, values)
                has_few_values = assign_value_ids(&table, values, length, ids)
                start += length
        if has_few_values:
            keys = {encode_key_rounded_up(table.values[index]) for index in range(table.n_values)}
            self.is_rounded[feature] = len(keys) < table.n_values

    def get_rows_per_task(self):
        return (VALUES_PER_TASK // (TILE_ROWS * len(self.features)) + 1) * TILE_ROWS

    def write_rows(self, Py_ssize_t task, int worker):
        cdef Py_ssize_t start = task * self.get_rows_per_task()
        cdef Py_ssize_t end = min(start + self.get_rows_per_task(), self.matrix.n_rows)
        cdef const int32_t[::1] features = np.array(self.features, np.int32)
        cdef Py_ssize_t layout_index, feature, index, length
        cdef double[TILE_ROWS] values
        cdef int32_t[TILE_ROWS] keys
        with nogil:
            while start < end:
                length = min(<Py_ssize_t> TILE_ROWS, end - start)
                for layout_index in range(features.shape[0]):
                    feature = features[layout_index]
                    load_range(self.matrix.columns + feature, start, length, values)
                    if self.n_categories[feature]:
                        encode_categories(values, length, self.n_categories[feature], keys)
                    elif encode_numbers(values, length, keys):
                        set_byte_flag(&self.is_rounded[feature])
                    for index in range(length):
                        self.keys[start + index, layout_index] = keys[index]
                start += length
