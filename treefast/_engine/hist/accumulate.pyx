"""The histogram inner loop: adds each row's gradient pair to the sum of its code in each column.

The sums of eight columns fill the L1 cache, so a chunk of rows is added to one block of up to eight
columns at a time. One load fetches a row's codes for the block, and one vector addition adds its
gradient, hessian and count. `binned_matrix` defines codes, columns and panels.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from treefast._engine.hist.binned_matrix cimport COLUMN_STRIDE
from treefast._engine.objective.quantized_gradients cimport add_sums, locate_row, unpack_pair
from treefast._engine.support.float_bits cimport ROUNDING_OFFSET, ROUNDING_OFFSET_BITS
from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.simd cimport has_simd
from treefast._engine.support.stable_partition cimport Code


cdef extern from *:
    """
    typedef uint64_t treefast_uint64x2 __attribute__((vector_size(16), aligned(8), may_alias));
    #define treefast_make_double_pair(first, second) ((treefast_pair) {first, second})
    #define treefast_make_integer_pair(first, second) ((treefast_uint64x2) {first, second})
    #define treefast_broadcast_second(vector) ((treefast_pair) {(vector)[1], (vector)[1]})
    #define treefast_pair_bits(vector) ((treefast_uint64x2) (vector))
    #define treefast_lane(vector, lane) ((vector)[lane])
    /* An opaque offset saves an instruction: the load and the store both use indexed addresses. */
    #ifdef __clang__  /* Its "X" constraint does not accept a vector. */
    #define treefast_make_opaque(offset, after) __asm__("" : "+r"(offset))
    #else
    #define treefast_make_opaque(offset, after) __asm__("" : "+r"(offset) : "X"(after))
    #endif
    #define treefast_add_at(sums, offset, addend) do { \\
        uint64_t at = offset; \\
        treefast_uint64x2 sum = *(treefast_uint64x2*) ((char*) (sums) + at) + addend; \\
        treefast_make_opaque(at, sum); \\
        *(treefast_uint64x2*) ((char*) (sums) + at) = sum; } while (0)
    #define treefast_prefetch_to_l2(address) __builtin_prefetch(address, 0, 2)
    typedef uint64_t treefast_word __attribute__((aligned(1), may_alias));
    #if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    #define treefast_load_word(bytes) __builtin_bswap64(*(const treefast_word*) (bytes))
    #else
    #define treefast_load_word(bytes) (*(const treefast_word*) (bytes))
    #endif
    """
    # Two-lane vectors, declared as scalars so that Cython accepts arithmetic operators on them.
    ctypedef double DoublePair "treefast_pair"
    ctypedef unsigned long long IntegerPair "treefast_uint64x2"
    DoublePair make_double_pair "treefast_make_double_pair" (double first, double second) nogil
    IntegerPair make_integer_pair "treefast_make_integer_pair" (uint64_t a, uint64_t b) nogil
    DoublePair broadcast_second "treefast_broadcast_second" (DoublePair vector) nogil
    IntegerPair get_pair_bits "treefast_pair_bits" (DoublePair vector) nogil
    uint64_t get_lane "treefast_lane" (IntegerPair vector, int lane) nogil
    void add_at_offset "treefast_add_at" (void* sums, uint64_t offset, IntegerPair addend) nogil
    void prefetch_to_l2 "treefast_prefetch_to_l2" (const void* address) nogil
    uint64_t load_word "treefast_load_word" (const uint8_t* bytes) nogil


cdef enum:
    CHUNK_ROWS = 1024
    BLOCK_COLUMNS = 8
    PAIR_SIZE_BITS = 4  # log2(sizeof(QuantizedGradientPair))
    PRELOADED_ROWS = 2  # Codes are loaded ahead, because a load can stall on an earlier store.

cdef bint HAS_SIMD = has_simd()


cdef struct RowChunk:
    const int32_t* rows
    const int32_t* next_rows
    Py_ssize_t n_rows
    RowGradients gradients
    const QuantizationScales* scales
    bint needs_products
    IntegerPair* quantized_pairs  # written by the first block and read by the others
    GradientTotals* totals
    Py_ssize_t row_stride
    Py_ssize_t n_narrow_columns


cdef inline void add_to_codes(
    QuantizedGradientPair* code_sums, uint64_t codes, IntegerPair quantized, int width
) noexcept nogil:
    cdef int column, shift
    cdef uint64_t offset
    for column in range(width):
        # One rotation selects the byte and multiplies it by the size of a pair.
        shift = (8 * column - PAIR_SIZE_BITS) & 63
        offset = (codes >> shift | codes << (64 - shift)) & (0xFF << PAIR_SIZE_BITS)
        add_at_offset(code_sums + column * COLUMN_STRIDE, offset, quantized)


cdef inline DoublePair load_gradient_pair(RowGradients gradients, Py_ssize_t row) noexcept nogil:
    if gradients.has_hessians:
        return (<const DoublePair*> gradients.values)[row]
    return make_double_pair(gradients.values[row], 1)


cdef inline uint64_t load_codes(
    RowChunk chunk, const uint8_t* codes, Py_ssize_t index, int width
) noexcept nogil:
    return load_word(codes + chunk.rows[index] * chunk.row_stride) if width else 0


cdef inline uint64_t shift_codes(uint64_t* preloaded, uint64_t new_codes) noexcept nogil:
    cdef uint64_t first = preloaded[0]
    cdef int index
    for index in range(1, PRELOADED_ROWS):
        preloaded[index - 1] = preloaded[index]
    preloaded[PRELOADED_ROWS - 1] = new_codes
    return first


cdef inline void add_first_block(
    RowChunk chunk, const uint8_t* codes, QuantizedGradientPair* code_sums, int width
) noexcept nogil:
    cdef DoublePair scaled, scale = make_double_pair(chunk.scales.gradient, chunk.scales.hessian)
    cdef DoublePair square_scale = make_double_pair(chunk.scales.square, 0)
    cdef DoublePair product_scale = make_double_pair(
        chunk.scales.gradient_product, chunk.scales.hessian_product
    )
    # Hessians round up, so that a nonzero gradient is never divided by a zero hessian.
    cdef DoublePair rounding_bias = make_double_pair(0, 0.5)
    cdef DoublePair offset = make_double_pair(ROUNDING_OFFSET, ROUNDING_OFFSET)
    cdef IntegerPair offset_bits = make_integer_pair(
        ROUNDING_OFFSET_BITS, ROUNDING_OFFSET_BITS - (<uint64_t> 1 << chunk.scales.count_shift)
    )
    cdef IntegerPair quantized, total = make_integer_pair(0, 0), squares = total, products = total
    cdef Py_ssize_t index, prefetch_row
    cdef uint64_t row_codes
    cdef uint64_t[PRELOADED_ROWS] preloaded
    for index in range(PRELOADED_ROWS):
        preloaded[index] = load_codes(chunk, codes, index, width)
    for index in range(chunk.n_rows):
        prefetch_row = chunk.rows[index + PREFETCH_DISTANCE]
        prefetch(locate_row(chunk.gradients, prefetch_row))
        if width:
            prefetch(codes + prefetch_row * chunk.row_stride)
            prefetch(codes + prefetch_row * chunk.row_stride + chunk.n_narrow_columns - 1)
        row_codes = shift_codes(preloaded, load_codes(chunk, codes, index + PRELOADED_ROWS, width))
        scaled = load_gradient_pair(chunk.gradients, chunk.rows[index]) * scale
        quantized = get_pair_bits(scaled + rounding_bias + offset) - offset_bits
        chunk.quantized_pairs[index] = quantized
        total += quantized
        if chunk.needs_products:
            squares += get_pair_bits(scaled * scaled * square_scale + offset)
            products += get_pair_bits(scaled * broadcast_second(scaled) * product_scale + offset)
        add_to_codes(code_sums, row_codes, quantized, width)
    cdef QuantizedGradientPair pair = QuantizedGradientPair(get_lane(total, 0), get_lane(total, 1))
    chunk.totals.sums = add_sums(chunk.totals.sums, unpack_pair(pair, chunk.scales.count_shift), 1)
    cdef uint64_t offset_sum = chunk.n_rows * <uint64_t> ROUNDING_OFFSET_BITS
    if chunk.needs_products:
        chunk.totals.squares += get_lane(squares, 0) - offset_sum
        chunk.totals.gradient_products += get_lane(products, 0) - offset_sum
        chunk.totals.hessian_products += get_lane(products, 1) - offset_sum


cdef inline void add_later_block(
    RowChunk chunk, const uint8_t* codes, QuantizedGradientPair* code_sums, Py_ssize_t block
) noexcept nogil:
    """These rows are cached, so blocks take turns to prefetch the next chunk's pairs and codes."""
    cdef const uint8_t* prefetched = codes if block % 3 else <const uint8_t*> chunk.gradients.values
    cdef Py_ssize_t gradient_stride = sizeof(double) << chunk.gradients.has_hessians
    cdef Py_ssize_t stride = chunk.row_stride if block % 3 else gradient_stride
    cdef Py_ssize_t index
    cdef uint64_t row_codes
    cdef uint64_t[PRELOADED_ROWS] preloaded
    for index in range(PRELOADED_ROWS):
        preloaded[index] = load_codes(chunk, codes, index, BLOCK_COLUMNS)
    for index in range(chunk.n_rows):
        prefetch_to_l2(prefetched + chunk.next_rows[index] * stride)
        row_codes = shift_codes(
            preloaded, load_codes(chunk, codes, index + PRELOADED_ROWS, BLOCK_COLUMNS)
        )
        add_to_codes(code_sums, row_codes, chunk.quantized_pairs[index], BLOCK_COLUMNS)


cdef inline void add_wide_column(
    RowChunk chunk, const Code* codes, QuantizedGradientPair* code_sums
) noexcept nogil:
    cdef Py_ssize_t index
    cdef uint64_t code
    cdef uint64_t[PRELOADED_ROWS] preloaded
    for index in range(PRELOADED_ROWS):
        preloaded[index] = codes[chunk.rows[index]]
    for index in range(chunk.n_rows):
        prefetch(codes + chunk.rows[index + PREFETCH_DISTANCE])
        code = shift_codes(preloaded, codes[chunk.rows[index + PRELOADED_ROWS]])
        (<IntegerPair*> code_sums)[code] += chunk.quantized_pairs[index]


cdef inline void add_nonzeros(
    RowChunk chunk, const CodeColumn* column, QuantizedGradientPair* code_sums
) noexcept nogil:
    cdef const int32_t* codes = <const int32_t*> column.codes
    cdef const int32_t* starts = column.row_starts
    cdef Py_ssize_t index, nonzero, row
    cdef IntegerPair quantized
    for index in range(chunk.n_rows):
        prefetch(starts + chunk.rows[index + PREFETCH_DISTANCE])
        prefetch(codes + starts[chunk.rows[index + PREFETCH_DISTANCE // 2]])
        row, quantized = chunk.rows[index], chunk.quantized_pairs[index]
        for nonzero in range(starts[row], starts[row + 1]):
            (<IntegerPair*> code_sums)[codes[nonzero]] += quantized


cdef inline void add_narrow_columns(
    RowChunk chunk, const CodeColumn* columns, QuantizedGradientPair* code_sums
) noexcept nogil:
    """The first block also quantizes the gradients, and is the only one that can be narrower."""
    cdef const uint8_t* codes = columns.panel_codes
    cdef Py_ssize_t column = (chunk.n_narrow_columns - 1) % BLOCK_COLUMNS + 1
    # A constant width unrolls the loop over the columns.
    if column == 8:
        add_first_block(chunk, codes, code_sums, 8)
    elif column == 7:
        add_first_block(chunk, codes, code_sums, 7)
    elif column == 6:
        add_first_block(chunk, codes, code_sums, 6)
    elif column == 5:
        add_first_block(chunk, codes, code_sums, 5)
    elif column == 4:
        add_first_block(chunk, codes, code_sums, 4)
    elif column == 3:
        add_first_block(chunk, codes, code_sums, 3)
    elif column == 2:
        add_first_block(chunk, codes, code_sums, 2)
    elif column == 1:
        add_first_block(chunk, codes, code_sums, 1)
    else:
        add_first_block(chunk, codes, code_sums, 0)
    while column < chunk.n_narrow_columns:
        add_later_block(
            chunk, codes + column, code_sums + column * COLUMN_STRIDE, (column - 1) // BLOCK_COLUMNS
        )
        column += BLOCK_COLUMNS


@cython.callspec("TREEFAST_AVX2")
cdef void add_narrow_columns_simd(
    const RowChunk* chunk, const CodeColumn* columns, QuantizedGradientPair* code_sums
) noexcept nogil:
    cdef RowChunk copy = chunk[0]
    if chunk.needs_products:  # Constants take the branches out of the loop over the rows.
        copy.needs_products = True
        add_narrow_columns(copy, columns, code_sums)
    elif chunk.gradients.has_hessians:
        copy.needs_products, copy.gradients.has_hessians = False, True
        add_narrow_columns(copy, columns, code_sums)
    else:
        copy.needs_products, copy.gradients.has_hessians = False, False
        add_narrow_columns(copy, columns, code_sums)


cdef inline void add_chunks(
    RowChunk chunk,
    const CodeColumn* columns,
    Py_ssize_t n_columns,
    QuantizedGradientPair* code_sums,
) noexcept nogil:
    cdef const int32_t* end = chunk.rows + chunk.n_rows
    cdef QuantizedGradientPair* sums
    cdef Py_ssize_t index
    while chunk.rows < end:
        chunk.n_rows = min(end - chunk.rows, <Py_ssize_t> CHUNK_ROWS)
        chunk.next_rows = min(chunk.rows + chunk.n_rows, end - chunk.n_rows)
        if HAS_SIMD:
            add_narrow_columns_simd(&chunk, columns, code_sums)
        else:
            add_narrow_columns(chunk, columns, code_sums)
        for index in range(chunk.n_narrow_columns, n_columns):
            sums = code_sums + columns[index].code_offset - columns.code_offset
            if columns[index].row_starts != NULL:
                add_nonzeros(chunk, columns + index, sums)
            elif columns[index].code_size == sizeof(uint16_t):
                add_wide_column(chunk, <const uint16_t*> columns[index].codes, sums)
            else:
                add_wide_column(chunk, <const uint32_t*> columns[index].codes, sums)
        chunk.rows += chunk.n_rows


cdef void accumulate_rows(
    const CodeColumn* columns,
    Py_ssize_t n_columns,
    const int32_t* rows,
    Py_ssize_t n_rows,
    RowGradients gradients,
    const QuantizationScales* scales,
    bint needs_products,
    QuantizedGradientPair* code_sums,
    GradientTotals* totals,
) noexcept nogil:
    """Add the `gradients` of `rows` to `totals`, and to a range's `code_sums`."""
    cdef QuantizedGradientPair[CHUNK_ROWS] quantized_pairs
    cdef Py_ssize_t n_narrow_columns = n_columns
    while n_narrow_columns and columns[n_narrow_columns - 1].panel_codes == NULL:
        n_narrow_columns -= 1
    cdef RowChunk chunk = RowChunk(
        rows,
        rows,
        n_rows,
        gradients,
        scales,
        needs_products,
        <IntegerPair*> quantized_pairs,
        totals,
        columns.row_stride,
        n_narrow_columns,
    )
    add_chunks(chunk, columns, n_columns, code_sums)
