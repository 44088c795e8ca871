"""Converts each feature once to the `FeatureLayout` in which it is cheapest to search.

A value's *rank* is its index among the feature's sorted distinct values, or its category code.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, isnan
from libc.stdint cimport INT32_MAX, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memmove, memset

from treefast._engine.data.feature_matrix cimport FLOAT32, SPARSE, get_feature_value, load_range
from treefast._engine.support.float_hash_table cimport (
    FloatHashTable,
    assign_value_ids,
    create_hash_table,
    get_hash_table_nbytes,
)
from treefast._engine.support.intrinsics cimport load_flag, set_flag
from treefast._engine.support.lanes cimport as_ints, gather_words, load_word, locate_eight_rows
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.radix_sort cimport (
    get_item_key,
    make_item,
    sort_by_value,
    sort_items,
    to_float32_key,
)
from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.thread_pool cimport ThreadPool

import numpy as np

cnp.import_array()

cdef enum:
    # Values are read in tiles, so that a row-major X is fetched from memory only once.
    TILE_ROWS = 256
    TILE_COLUMNS = 16
    ROWS_PER_TASK = 16 * TILE_ROWS

cdef bint HAS_AVX2 = has_avx2()
cdef uint64_t MISSING_SORT_KEY = 0xFFFFFFFFU
SORTED_LAYOUTS = {"presorted": PRESORTED, "ranked": RANKED, "mixed": PRESORTED}


cdef inline void store_ranks(
    char* target, Py_ssize_t stride, const int32_t* ranks, Py_ssize_t n_rows, size_t size
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(n_rows):
        memcpy(target + index * stride, ranks + index, size)  # The low bytes come first.


@cython.callspec("TREEFAST_FLATTEN")
cdef inline void gather_ranks(
    const char* column,
    Py_ssize_t stride,
    int32_t mask,
    const int32_t* rows,
    Py_ssize_t n_rows,
    int32_t* ranks,
) noexcept nogil:
    cdef Py_ssize_t[8] offsets
    cdef Py_ssize_t index
    for index in range(0, n_rows - 7, 8):
        locate_eight_rows(rows + index, 8, stride, offsets)
        as_ints(ranks + index)[0] = gather_words(column, offsets) & mask
    for index in range(n_rows & ~7, n_rows):
        ranks[index] = load_word(column + rows[index] * stride) & mask


@cython.callspec("TREEFAST_AVX2")
cdef void gather_ranks_avx2(
    const char* column,
    Py_ssize_t stride,
    int32_t mask,
    const int32_t* rows,
    Py_ssize_t n_rows,
    int32_t* ranks,
) noexcept nogil:
    gather_ranks(column, stride, mask, rows, n_rows, ranks)


cdef void sort_equal_keys(
    const MatrixColumn* column,
    const uint64_t* items,
    Py_ssize_t n_items,
    int32_t* order,
    double* values,
    uint64_t* scratch,
) noexcept nogil:
    """Sort each run of equal keys by full value. Loads `values[row]` for the rows of such runs."""
    cdef Py_ssize_t index, start = 0, end
    while start < n_items:
        end = start + 1
        while end < n_items and get_item_key(items[end]) == get_item_key(items[start]):
            end += 1
        if end - start > 1:
            for index in range(start, end):
                values[order[index]] = get_feature_value(column, order[index])
            sort_by_value(values, order + start, end - start, scratch)
        start = end


cdef void sort_feature(
    PreparedFeature* feature, int32_t* order, Py_ssize_t n_rows, bint is_inexact, uint64_t* scratch
) noexcept nogil:
    """Replace the float32 sort keys in `order` by the sorted rows or, if RANKED, by their ranks.

    `scratch` has 4 * n_rows items. The second half is used only if `is_inexact`.
    """
    cdef double* values = <double*> (scratch + 3 * n_rows)
    cdef uint64_t* items = scratch
    cdef Py_ssize_t index, n_present = n_rows
    cdef int32_t rank = -1
    for index in range(n_rows):
        items[index] = make_item(order[index], index)
    items = sort_items(items, scratch + n_rows, n_rows)
    while n_present > 0 and get_item_key(items[n_present - 1]) == MISSING_SORT_KEY:
        n_present -= 1
    for index in range(n_rows):
        order[index] = <int32_t> items[index]
    feature.has_missing = n_present < n_rows
    cdef int32_t n_ranks = n_present > 0
    for index in range(1, n_present):
        n_ranks += get_item_key(items[index]) != get_item_key(items[index - 1])
    feature.n_ranks = n_ranks
    feature.is_repetitive = n_ranks < 0.75 * n_rows
    if is_inexact:
        memmove(scratch, items, n_rows * sizeof(uint64_t))
        items = scratch
        sort_equal_keys(&feature.column, items, n_present, order, values, scratch + n_rows)
    if feature.layout != RANKED:
        return

    for index in range(n_present):
        items[index] = make_item(get_item_key(items[index]), order[index])
    for index in range(n_present):
        rank += (
            index == 0
            or get_item_key(items[index]) != get_item_key(items[index - 1])
            or is_inexact
            and values[<int32_t> items[index]] != values[<int32_t> items[index - 1]]
        )
        order[<int32_t> items[index]] = rank
    feature.n_ranks = rank + 1
    for index in range(n_present, n_rows):
        order[<int32_t> items[index]] = feature.n_ranks


cdef struct FeaturePreparation:
    # The state of one feature between the passes over it.
    uint16_t* ids
    int32_t* rank_by_id
    int32_t* order
    bint is_inexact  # some value is not a float32


@cython.final
cdef class _LayoutBuilder:
    """The passes that fill a PreparedFeatures. Each Python method is one thread pool task."""

    cdef PreparedFeatures prepared
    cdef FeaturePreparation* preparations
    cdef const Py_ssize_t[::1] dense  # the features that need these passes
    cdef Py_ssize_t max_cardinality
    cdef Py_ssize_t group_size
    cdef Py_ssize_t features_per_sort_task
    cdef list arrays
    cdef list scratch

    def __cinit__(self, PreparedFeatures prepared, Py_ssize_t max_cardinality, int n_workers):
        cdef Py_ssize_t size = prepared.n_features * sizeof(FeaturePreparation)
        self.prepared = prepared
        self.max_cardinality = min(max(max_cardinality, 2), 0xFFFF)
        if prepared.sparse_index is None:
            self.dense = np.arange(prepared.n_features)
        else:
            self.dense = np.flatnonzero(prepared.sparse_index.is_sparse.base == 0)
        self.group_size = max(1, min(<int> TILE_COLUMNS, len(self.dense) // (4 * n_workers)))
        self.features_per_sort_task = ROWS_PER_TASK // prepared.n_rows + 1
        self.arrays = []
        self.scratch = [[] for _ in range(n_workers)]
        self.preparations = <FeaturePreparation*> new_array(self.arrays, size)
        memset(self.preparations, 0, size)

    def find_distinct_values(self, Py_ssize_t group, int worker):
        """Find which numeric features of a group have few values, and rank those values."""
        cdef const Py_ssize_t* group_features = &self.dense[group * self.group_size]
        cdef Py_ssize_t size = min(self.group_size, len(self.dense) - group * self.group_size)
        cdef Py_ssize_t n_rows = self.prepared.n_rows
        cdef PreparedFeature* features = self.prepared.features
        cdef FeaturePreparation* preparation
        cdef FloatHashTable[TILE_COLUMNS] hash_tables
        cdef double[TILE_ROWS] values
        cdef Py_ssize_t index, length, start = 0
        cdef Py_ssize_t n_bytes = get_hash_table_nbytes(self.max_cardinality)
        cdef list memory = []
        cdef char* table_memory = <char*> new_array(memory, size * n_bytes)
        id_arrays = [[] for _ in range(size)]
        for index in range(size):
            hash_tables[index] = create_hash_table(
                table_memory + index * n_bytes, self.max_cardinality
            )
            if not features[group_features[index]].is_categorical:
                self.preparations[group_features[index]].ids = <uint16_t*> new_array(
                    id_arrays[index], n_rows * sizeof(uint16_t)
                )
        with nogil:
            while start < n_rows:
                length = min(<Py_ssize_t> TILE_ROWS, n_rows - start)
                for index in range(size):
                    preparation = self.preparations + group_features[index]
                    if preparation.ids == NULL:
                        continue
                    load_range(&features[group_features[index]].column, start, length, values)
                    if not assign_value_ids(
                        &hash_tables[index], values, length, preparation.ids + start
                    ):
                        preparation.ids = NULL
                start += length
        for index in range(size):
            preparation = self.preparations + group_features[index]
            if preparation.ids != NULL:
                self.arrays.append(id_arrays[index])
                self.rank_distinct_values(
                    &hash_tables[index], features + group_features[index], preparation
                )

    cdef int rank_distinct_values(
        self, FloatHashTable* hash_table, PreparedFeature* feature, FeaturePreparation* preparation
    ) except -1:
        cdef Py_ssize_t index, n_ranks = 0, n_values = hash_table.n_values
        cdef int32_t* ids = <int32_t*> hash_table.ids
        for index in range(n_values):
            ids[n_ranks] = index
            n_ranks += not isnan(hash_table.values[index])
        sort_by_value(hash_table.values, ids, n_ranks, hash_table.slots)
        feature.layout = LOW_CARDINALITY
        feature.n_ranks = n_ranks
        feature.has_missing = n_ranks < n_values
        feature.is_repetitive = True
        feature.values = <double*> new_array(self.prepared.arrays, n_ranks * sizeof(double))
        preparation.rank_by_id = <int32_t*> new_array(self.arrays, n_values * sizeof(int32_t))
        for index in range(n_values):
            preparation.rank_by_id[index] = n_ranks
        for index in range(n_ranks):
            feature.values[index] = hash_table.values[ids[index]]
            preparation.rank_by_id[ids[index]] = index
        return 0

    cdef Py_ssize_t allocate_orders(self, FeatureLayout layout) except -1:
        """Allocate for the features that need a sort, and return how many do."""
        cdef PreparedFeatures prepared = self.prepared
        cdef list features = [
            index
            for index in range(prepared.n_features)
            if prepared.features[index].layout == layout != RAW
        ]
        cdef Py_ssize_t layout_index, feature
        cdef int32_t* orders = <int32_t*> new_array(
            prepared.arrays if layout == PRESORTED else self.arrays,
            len(features) * prepared.n_rows * sizeof(int32_t),
        )
        for layout_index, feature in enumerate(features):
            prepared.features[feature].layout_index = layout_index
            self.preparations[feature].order = orders + layout_index * prepared.n_rows
        if layout == PRESORTED:
            prepared.orders = orders
            prepared.n_presorted = len(features)
        return len(features)

    cdef Py_ssize_t allocate_ranks(self) except -1:
        """Allocate the rank matrix, and return how many features it holds."""
        cdef PreparedFeatures prepared = self.prepared
        cdef PreparedFeature* feature
        cdef Py_ssize_t index, size
        for index in range(prepared.n_features):
            feature = prepared.features + index
            if feature.layout == LOW_CARDINALITY or feature.layout == RANKED:
                size = 1
                while size < 4 and (feature.n_ranks - 1 + feature.has_missing) >> 8 * size:
                    size += 1
                feature.rank_offset = prepared.rank_row_size
                feature.rank_mask = INT32_MAX if size == 4 else (1 << 8 * size) - 1
                prepared.rank_row_size += size
                prepared.n_ranked += 1
        prepared.ranks = <char*> new_array(
            prepared.arrays, prepared.n_rows * prepared.rank_row_size + sizeof(int32_t)
        )
        return prepared.n_ranked

    def write_keys(self, Py_ssize_t task, int worker):
        """Transpose a range of rows into sort keys, in the memory that the orders will use."""
        cdef Py_ssize_t start = task * ROWS_PER_TASK
        cdef Py_ssize_t end = min(start + ROWS_PER_TASK, self.prepared.n_rows)
        cdef Py_ssize_t dense_index, feature, index, length
        cdef double[TILE_ROWS] values
        cdef uint32_t* keys
        cdef bint* is_inexact
        with nogil:
            while start < end:
                length = min(<Py_ssize_t> TILE_ROWS, end - start)
                for dense_index in range(self.dense.shape[0]):
                    feature = self.dense[dense_index]
                    if self.preparations[feature].order == NULL:
                        continue
                    keys = <uint32_t*> self.preparations[feature].order + start
                    load_range(&self.prepared.features[feature].column, start, length, values)
                    for index in range(length):
                        keys[index] = to_float32_key(values[index])
                    is_inexact = &self.preparations[feature].is_inexact
                    if not load_flag(is_inexact) and differs_from_float32(
                        &self.prepared.features[feature].column, values, length
                    ):
                        set_flag(is_inexact)
                start += length

    def sort_group(self, Py_ssize_t group, int worker):
        """If X has few rows, each task sorts several features."""
        cdef const FeaturePreparation* preparation
        cdef Py_ssize_t dense_index, index, first = group * self.features_per_sort_task
        cdef Py_ssize_t end = min(first + self.features_per_sort_task, len(self.dense))
        cdef list scratch = self.scratch[worker]
        if not scratch:
            new_array(scratch, 4 * self.prepared.n_rows * sizeof(uint64_t))
        cdef uint64_t* items = <uint64_t*> (<cnp.ndarray> scratch[0]).data
        with nogil:
            for dense_index in range(first, end):
                index = self.dense[dense_index]
                preparation = self.preparations + index
                if preparation.order != NULL:
                    sort_feature(
                        self.prepared.features + index,
                        preparation.order,
                        self.prepared.n_rows,
                        preparation.is_inexact,
                        items,
                    )

    def write_ranks(self, Py_ssize_t task, int worker):
        """Fill a range of rows of the rank matrix."""
        cdef PreparedFeatures prepared = self.prepared
        cdef Py_ssize_t start = task * ROWS_PER_TASK
        cdef Py_ssize_t end = min(start + ROWS_PER_TASK, prepared.n_rows)
        cdef Py_ssize_t dense_index, index, length, stride = prepared.rank_row_size
        cdef int32_t[TILE_ROWS] ranks
        cdef PreparedFeature* feature
        cdef char* target
        with nogil:
            while start < end:
                length = min(<Py_ssize_t> TILE_ROWS, end - start)
                for dense_index in range(self.dense.shape[0]):
                    index = self.dense[dense_index]
                    feature = prepared.features + index
                    if feature.layout != LOW_CARDINALITY and feature.layout != RANKED:
                        continue
                    load_prepared_ranks(feature, self.preparations + index, start, length, ranks)
                    target = prepared.ranks + start * stride + feature.rank_offset
                    if feature.rank_mask == 0xFF:
                        store_ranks(target, stride, ranks, length, 1)
                    elif feature.rank_mask == 0xFFFF:
                        store_ranks(target, stride, ranks, length, 2)
                    elif feature.rank_mask == 0xFFFFFF:
                        store_ranks(target, stride, ranks, length, 3)
                    else:
                        store_ranks(target, stride, ranks, length, 4)
                start += length


cdef inline bint differs_from_float32(
    const MatrixColumn* column, const double* values, Py_ssize_t n_values
) noexcept nogil:
    cdef Py_ssize_t index
    if column.type == FLOAT32:
        return False
    for index in range(n_values):
        if fabs(<float> values[index] - values[index]) > 0:
            return True
    return False


cdef void load_prepared_ranks(
    const PreparedFeature* feature,
    const FeaturePreparation* preparation,
    Py_ssize_t start,
    Py_ssize_t n_rows,
    int32_t* ranks,
) noexcept nogil:
    cdef double[TILE_ROWS] codes
    cdef double code, n_ranks = feature.n_ranks
    cdef Py_ssize_t index
    if feature.is_categorical:
        load_range(&feature.column, start, n_rows, codes)
        for index in range(n_rows):
            code = codes[index] if codes[index] < n_ranks else n_ranks
            ranks[index] = <int32_t> (code if code >= 0 else n_ranks)
    elif feature.layout == LOW_CARDINALITY:
        for index in range(n_rows):
            ranks[index] = preparation.rank_by_id[preparation.ids[start + index]]
    else:
        memcpy(ranks, preparation.order + start, n_rows * sizeof(int32_t))


cdef class PreparedFeatures:
    """Every feature of X, prepared for the exact search.

    A feature with `n_categories` above zero is categorical. It is LOW_CARDINALITY, and so is a
    numeric feature with at most `max_cardinality` distinct values. The others have the
    `default_layout`: "presorted", "ranked", "raw", or "keyed", which is raw with `Float32Keys`.
    "keyed_columns" stores the keys by feature, for nodes that read only one.
    "mixed" is "ranked" if they are at most half of the features, and otherwise "presorted". A
    sparse feature is always SPARSE_SORTED.
    """

    def __cinit__(
        self,
        FeatureMatrix matrix not None,
        const int32_t[::1] n_categories not None,
        Py_ssize_t max_cardinality,
        str default_layout,
        ThreadPool thread_pool not None,
    ):
        cdef Py_ssize_t index, size = matrix.n_columns * sizeof(PreparedFeature)
        cdef FeatureLayout layout = SORTED_LAYOUTS.get(default_layout, RAW)
        self.matrix = matrix
        self.n_rows = matrix.n_rows
        self.n_features = matrix.n_columns
        self.arrays = []
        self.features = <PreparedFeature*> new_array(self.arrays, size)
        memset(self.features, 0, size)
        self.sparse_index = SparseIndex(matrix, thread_pool) if matrix.is_sparse else None
        if default_layout in ("keyed", "keyed_columns"):
            self.keys = Float32Keys(matrix, n_categories, default_layout != "keyed", thread_pool)
        if self.keys is not None and not self.keys.features:
            self.keys = None  # Each lookup would be a cache miss if X has many features.
        for index in range(self.n_features):
            self.features[index].column = matrix.columns[index]
            self.features[index].n_ranks = n_categories[index]
            self.features[index].is_categorical = n_categories[index] > 0
            self.features[index].has_missing = n_categories[index] > 0
            self.features[index].layout = LOW_CARDINALITY if n_categories[index] > 0 else layout
            if matrix.columns[index].type == SPARSE:
                self.features[index].layout = SPARSE_SORTED
                self.features[index].values = &self.sparse_index.values[0]

        cdef _LayoutBuilder builder = _LayoutBuilder(self, max_cardinality, thread_pool.size)
        cdef Py_ssize_t n_row_tasks = (self.n_rows + ROWS_PER_TASK - 1) // ROWS_PER_TASK
        cdef Py_ssize_t n_dense = len(builder.dense)
        if max_cardinality > 0:
            thread_pool.for_each(
                builder.find_distinct_values,
                (n_dense + builder.group_size - 1) // builder.group_size,
            )
        sorted_features = (
            [index for index in range(self.n_features) if self.features[index].layout == layout]
        )
        if default_layout == "mixed" and 2 * len(sorted_features) <= n_dense:
            layout = RANKED
            for index in sorted_features:
                self.features[index].layout = RANKED
        if builder.allocate_orders(layout):
            thread_pool.for_each(builder.write_keys, n_row_tasks)
            thread_pool.for_each(
                builder.sort_group, (n_dense - 1) // builder.features_per_sort_task + 1
            )
            builder.scratch.clear()
        if builder.allocate_ranks():
            thread_pool.for_each(builder.write_ranks, n_row_tasks)

    cdef void load_ranks(
        self, const PreparedFeature* feature, const int32_t* rows, Py_ssize_t n_rows, int32_t* ranks
    ) noexcept nogil:
        cdef const char* column = self.ranks + feature.rank_offset
        if HAS_AVX2:
            gather_ranks_avx2(column, self.rank_row_size, feature.rank_mask, rows, n_rows, ranks)
        else:
            gather_ranks(column, self.rank_row_size, feature.rank_mask, rows, n_rows, ranks)
