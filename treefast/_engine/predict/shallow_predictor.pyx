"""Predicts with many shallow binary trees by evaluating every split for a whole block of rows.

The block's feature values are first encoded as bytes, against the model's thresholds. One AVX2
instruction then evaluates a split for 32 rows, which is faster than following each row's path.

A *line* is an array of one byte for each row of the block. Line 0 is all zeros, the next
GROUP_TREES lines receive the leaf indexes of a group of trees, and the others hold intermediate
results and encoded features.
"""

cimport cython
cimport treefast._engine.support.lanes  # Defines tf_map and tf_join.
from libc.stdint cimport uint32_t
from libc.string cimport memset

from treefast._engine.data.feature_matrix cimport load_range
from treefast._engine.predict.traversal cimport to_table_index
from treefast._engine.support.binary_search cimport get_search_depth, rank_values
from treefast._engine.support.buffer_pool cimport CACHE_LINE
from treefast._engine.support.simd cimport has_simd


cdef extern from *:
    """
    typedef uint8_t treefast_bytes __attribute__((vector_size(32), aligned(1), may_alias));
    #define treefast_zero_bytes() ((treefast_bytes) {0})
    #if defined(__x86_64__)
    #include <immintrin.h>
    #define treefast_look_up(table, indexes) ((treefast_bytes) _mm256_shuffle_epi8( \\
        _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i*) (table))), \\
        _mm256_adds_epu8((__m256i) (indexes), _mm256_set1_epi8(0x70))))
    #elif defined(__aarch64__)
    #define treefast_look_up(table, indexes) tf_map(treefast_bytes, vqtbl1q_u8, \\
        tf_join(treefast_bytes, vld1q_u8(table), vld1q_u8(table)), indexes)
    #else
    #define treefast_look_up(table, indexes) (abort(), indexes)
    #endif
    """
    # 32 lanes with wraparound. Declaring it as an integer enables Cython's operators.
    ctypedef long long Uint8x32 "treefast_bytes"
    Uint8x32 zero_bytes "treefast_zero_bytes" () nogil
    # table[index] for indexes in [0, 15], and otherwise zero. Requires `has_simd()`.
    Uint8x32 look_up "treefast_look_up" (const uint8_t* table, Uint8x32 indexes) nogil
    # A line that no other argument overlaps, so that loops over it are vectorized.
    ctypedef int8_t* RestrictLine "int8_t* __restrict"


cdef enum:
    LANES = 8
    VECTORS = 8  # of 32 bytes in a line

cdef bint HAS_SIMD = has_simd()


cdef inline void encode_page(
    const int32_t* ranks, int32_t first, RestrictLine lines
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(ROWS):
        lines[row] = min(max(ranks[row] - first, <int32_t> 0), <int32_t> PAGE_THRESHOLDS) - 128
        lines[ROWS + row] = 127 if ranks[row] < 0 else lines[row]


cdef inline void encode_numeric(
    NumericEncoder encoder, const uint64_t* keys, const double* values, int8_t* lines
) noexcept nogil:
    cdef int32_t[ROWS] ranks
    cdef Py_ssize_t page
    rank_values(
        keys + encoder.first_key, get_search_depth(encoder.n_thresholds), values, ROWS, -1, ranks
    )
    for page in range((encoder.n_thresholds - 1) // PAGE_THRESHOLDS + 1):
        encode_page(ranks, page * PAGE_THRESHOLDS, lines + (encoder.first_line + 2 * page) * ROWS)


cdef inline void encode_categories(
    const uint8_t* table, const uint32_t* entries, RestrictLine line
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(ROWS):
        line[row] = table[entries[row]]


@cython.callspec("TREEFAST_AVX2")
cdef void encode_categories_simd(
    const uint8_t* table, Py_ssize_t last_index, const uint8_t* entries, int8_t* line
) noexcept nogil:
    cdef Py_ssize_t page, vector
    cdef Uint8x32[VECTORS] indexes, codes
    for vector in range(VECTORS):
        indexes[vector], codes[vector] = (<const Uint8x32*> entries)[vector], zero_bytes()
    for page in range(last_index // 16 + 1):
        for vector in range(VECTORS):
            codes[vector] |= look_up(table + 16 * page, indexes[vector])
            indexes[vector] -= 16
    for vector in range(VECTORS):
        (<Uint8x32*> line)[vector] = codes[vector]


cdef inline void encode_block(
    ShallowPredictor trees,
    const MatrixColumn* columns,
    Py_ssize_t start,
    Py_ssize_t n_rows,
    int8_t* lines,
) noexcept nogil:
    cdef double[ROWS] values
    cdef uint32_t[ROWS] entries
    cdef Py_ssize_t index, row, loaded = -1
    cdef uint8_t[ROWS] short_entries
    cdef CategoryEncoder encoder
    cdef const uint8_t* table
    cdef int8_t* line
    memset(values, 0, sizeof(values))
    for index in range(trees.n_numeric_encoders):
        load_range(columns + trees.numeric_encoders[index].feature, start, n_rows, values)
        encode_numeric(trees.numeric_encoders[index], trees.keys, values, lines)
    for index in range(trees.n_category_encoders):
        encoder = trees.category_encoders[index]
        if encoder.feature != loaded:
            loaded = encoder.feature
            load_range(columns + loaded, start, n_rows, values)
            for row in range(ROWS):
                entries[row] = min(to_table_index(values[row]), <uint32_t> encoder.last_index)
                short_entries[row] = entries[row]
        table, line = trees.entries + encoder.first_entry, lines + <Py_ssize_t> encoder.line * ROWS
        if HAS_SIMD and encoder.last_index < 256:
            encode_categories_simd(table, encoder.last_index, short_entries, line)
        else:
            encode_categories(table, entries, line)


cdef inline void evaluate_split(
    SplitInstruction split, const int8_t* lines, RestrictLine results
) noexcept nogil:
    cdef const int8_t* codes = lines + <Py_ssize_t> split.code * ROWS
    cdef const int8_t* lefts = lines + <Py_ssize_t> split.left * ROWS
    cdef const int8_t* rights = lines + <Py_ssize_t> split.right * ROWS
    cdef int8_t left, right, goes_right
    cdef Py_ssize_t row
    for row in range(ROWS):
        left, right = lefts[row], <int8_t> (rights[row] + split.shift)
        goes_right = <int8_t> (codes[row] & split.mask) > split.threshold
        results[row] = (right & -goes_right) | (left & ~-goes_right)  # Clang would branch on an if.


cdef inline void add_leaves(
    const double** values, Py_ssize_t n_trees, const uint8_t* leaves, double* sums
) noexcept nogil:
    """Trees are added in order, as in every predictor, so that the sums are bit-identical."""
    cdef double[LANES] totals
    cdef Py_ssize_t row, tree, lane
    for row in range(0, ROWS, 8):
        for lane in range(LANES):
            totals[lane] = sums[row + lane]
        for tree in range(n_trees):
            for lane in range(LANES):
                totals[lane] += values[tree][leaves[tree * ROWS + row + lane]]
        for lane in range(LANES):
            sums[row + lane] = totals[lane]


cdef inline void run_groups(ShallowPredictor trees, int8_t* lines, double* sums) noexcept nogil:
    cdef const double* values[GROUP_TREES]
    cdef const SplitInstruction* splits = trees.splits
    cdef const Py_ssize_t* starts
    cdef Py_ssize_t index, split, entry, tree
    cdef TreeGroup group
    for index in range(trees.n_groups):
        group = trees.groups[index]
        starts = trees.value_starts + group.first_tree
        for split in range(group.first_split, group.first_split + group.n_splits):
            evaluate_split(splits[split], lines, lines + <Py_ssize_t> splits[split].result * ROWS)
        for entry in range(trees.value_size):
            for tree in range(group.n_trees):
                values[tree] = trees.values + (
                    starts[tree] * trees.value_size + entry * (starts[tree + 1] - starts[tree])
                )
            add_leaves(
                &values[0],
                group.n_trees,
                <uint8_t*> lines + ROWS,
                sums + (group.first_sum + entry) * ROWS,
            )


cdef inline void run_block(
    ShallowPredictor trees,
    const MatrixColumn* columns,
    Py_ssize_t start,
    Py_ssize_t n_rows,
    double* sums,
    char* scratch,
) noexcept nogil:
    cdef double* by_sum = <double*> (scratch + -<size_t> scratch % CACHE_LINE)
    cdef int8_t* lines = <int8_t*> (by_sum + trees.n_sums * ROWS)
    cdef Py_ssize_t row, entry, n_sums = trees.n_sums
    memset(lines, 0, ROWS)
    for entry in range(n_sums):
        for row in range(ROWS):
            by_sum[entry * ROWS + row] = sums[row * n_sums + entry] if row < n_rows else 0
    encode_block(trees, columns, start, n_rows, lines)
    run_groups(trees, lines, by_sum)
    for entry in range(n_sums):
        for row in range(n_rows):
            sums[row * n_sums + entry] = by_sum[entry * ROWS + row]


@cython.callspec("TREEFAST_AVX2")
cdef void run_block_simd(
    ShallowPredictor trees,
    const MatrixColumn* columns,
    Py_ssize_t start,
    Py_ssize_t n_rows,
    double* sums,
    char* scratch,
) noexcept nogil:
    run_block(trees, columns, start, n_rows, sums, scratch)


@cython.final
cdef class ShallowPredictor:
    """Created by `compile_shallow`."""

    cdef Py_ssize_t get_scratch_size(self) noexcept nogil:
        return (self.n_lines + self.n_sums * sizeof(double)) * ROWS + CACHE_LINE

    cdef void add_block(
        self,
        const MatrixColumn* columns,
        Py_ssize_t start,
        Py_ssize_t n_rows,
        double* sums,
        char* scratch,
    ) noexcept nogil:
        """Add the trees' values for at most ROWS rows to their `sums`, rows x n_sums."""
        if HAS_SIMD:
            run_block_simd(self, columns, start, n_rows, sums, scratch)
        else:
            run_block(self, columns, start, n_rows, sums, scratch)
