"""Copies the fields of records to arrays of the smallest dtype that preserves every bit.

The dtypes are guessed from a sample, and checked while the arrays are written. A field that needs a
wider one is written again. Records are read a tile at a time, which stays in the cache while each
field is loaded from it as 64-bit words.
"""

cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from treefast._engine.support.gil cimport release_gil, restore_gil


cdef enum:
    TILE_RECORDS = 256
    MAX_FIELDS = 16


cdef union Word:
    uint64_t bits  # a sign-extended integer
    double number


cdef struct DowncastField:
    const char* source  # in the first record
    int source_type
    int source_size
    bint is_float
    uint64_t first_bits
    uint64_t varying_bits   # nonzero unless all values are equal
    uint64_t integer_bits   # the union of the values as integers; negative if one is not a uint32
    uint64_t float32_error  # nonzero if float32 loses a bit
    bint is_pending         # the output has yet to be written
    int type
    int size
    Py_ssize_t length
    char* output


ctypedef fused FieldInteger:
    uint8_t
    int16_t
    int32_t
    int64_t


cdef inline void load_typed(
    const FieldInteger* first,
    Py_ssize_t stride,
    const int32_t* indexes,
    Py_ssize_t start,
    Py_ssize_t count,
    Word* words,
) noexcept nogil:
    cdef Py_ssize_t index, record
    for index in range(count):
        record = start + index if indexes == NULL else indexes[start + index]
        words[index].bits = (<const FieldInteger*> (<const char*> first + record * stride))[0]


cdef inline void load_words(
    const DowncastField* field,
    Py_ssize_t stride,
    const int32_t* indexes,
    Py_ssize_t start,
    Py_ssize_t count,
    Word* words,
) noexcept nogil:
    if field.source_size == 2:
        load_typed(<const int16_t*> field.source, stride, indexes, start, count, words)
    elif field.source_size == 4:
        load_typed(<const int32_t*> field.source, stride, indexes, start, count, words)
    else:
        load_typed(<const int64_t*> field.source, stride, indexes, start, count, words)


cdef inline uint32_t round_to_uint32(double number) noexcept nogil:
    """The result is arbitrary if `number` is out of range."""
    cdef Word shifted
    shifted.number = number + 4503599627370496.0  # 2^52 rounds into the low bits.
    return <uint32_t> shifted.bits


cdef inline void scan_words(
    DowncastField* field, const Word* words, Py_ssize_t count
) noexcept nogil:
    cdef uint64_t varying_bits = 0, integer_bits = 0, integer_error = 0, float32_error = 0
    cdef Py_ssize_t index
    cdef Word restored
    if field.is_float:
        for index in range(count):
            integer_bits |= round_to_uint32(words[index].number)
            restored.number = round_to_uint32(words[index].number)
            integer_error |= restored.bits ^ words[index].bits
            restored.number = <float> words[index].number
            float32_error |= restored.bits ^ words[index].bits
            varying_bits |= words[index].bits ^ field.first_bits
    else:
        for index in range(count):
            integer_bits |= words[index].bits
            varying_bits |= words[index].bits ^ field.first_bits
    field.varying_bits |= varying_bits
    field.integer_bits |= integer_bits | -<uint64_t> (integer_error != 0)
    field.float32_error |= float32_error


cdef inline void choose_type(DowncastField* field) noexcept nogil:
    field.type, field.size = field.source_type, field.source_size
    if field.integer_bits >> 8 == 0:
        field.type, field.size = cnp.NPY_UINT8, 1
    elif field.integer_bits >> 16 == 0:
        field.type, field.size = cnp.NPY_UINT16, 2
    elif field.integer_bits >> 32 == 0:
        field.type, field.size = cnp.NPY_UINT32, 4
    elif field.is_float and not field.float32_error:
        field.type, field.size = cnp.NPY_FLOAT32, 4


cdef inline void store_typed(
    FieldInteger* output, const Word* words, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        output[index] = <FieldInteger> words[index].bits


cdef inline void store_words(
    const DowncastField* field, Word* words, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef char* output = field.output + start * field.size
    cdef Py_ssize_t index
    if field.type == cnp.NPY_FLOAT32:
        for index in range(count):
            (<float*> output)[index] = <float> words[index].number
        return
    if field.is_float and field.type != cnp.NPY_FLOAT64:
        for index in range(count):
            words[index].bits = round_to_uint32(words[index].number)
    if field.size == 1:
        store_typed(<uint8_t*> output, words, count)
    elif field.size == 2:
        store_typed(<int16_t*> output, words, count)
    elif field.size == 4:
        store_typed(<int32_t*> output, words, count)
    else:
        store_typed(<int64_t*> output, words, count)


cdef inline void copy_tile(
    DowncastField* fields,
    Py_ssize_t n_fields,
    Py_ssize_t stride,
    const int32_t* indexes,
    Py_ssize_t start,
    Py_ssize_t length,
) noexcept nogil:
    """Scan the pending fields of the tile at `start`, and store what fits in their outputs."""
    cdef Word[TILE_RECORDS] words
    cdef Py_ssize_t index, count = min(length - start, <Py_ssize_t> TILE_RECORDS)
    cdef DowncastField* field
    for index in range(n_fields):
        field = fields + index
        if not field.is_pending:
            continue
        load_words(field, stride, indexes, start, count, words)
        field.first_bits = field.first_bits if start else words[0].bits
        if not (field.float32_error and field.varying_bits and field.integer_bits >> 32):
            scan_words(field, words, count)
        if start < field.length:
            store_words(field, words, start, min(count, field.length - start))


cdef inline dict downcast_records(
    cnp.ndarray records,
    list names,
    const int32_t* indexes,
    Py_ssize_t length,
    bint merges_constants,
):
    """Return an array for each named field, of `length` records at `indexes`, or the first ones.

    An array without fields has one that is named None.
    With `merges_constants`, a field whose values are all equal gets an array of length 1.
    """
    cdef DowncastField[MAX_FIELDS] fields
    cdef DowncastField* field
    cdef Py_ssize_t index, tile, offset, n_fields = len(names)
    cdef cnp.npy_intp output_length
    cdef int previous_type
    cdef bint is_pending
    cdef PyThreadState* state
    cdef cnp.dtype dtype
    cdef cnp.ndarray array
    if n_fields > MAX_FIELDS or records.ndim != 1:
        raise ValueError(f"records must be 1-D, with at most {MAX_FIELDS} names, got {names}.")
    cdef Py_ssize_t stride = records.strides[0]
    layout = (<object> records).dtype.fields or {None: ((<object> records).dtype, 0)}
    for index in range(n_fields):
        dtype, offset = layout[names[index]]
        if not (dtype.type_num == cnp.NPY_FLOAT64 or (dtype.kind == b"i" and dtype.itemsize > 1)):
            raise TypeError(f"{names[index]} must be float64, or int16 to int64, got {dtype}.")
        field = <DowncastField*> memset(fields + index, 0, sizeof(DowncastField))
        field.source, field.is_float = records.data + offset, dtype.kind == b"f"
        field.source_type, field.source_size = dtype.type_num, dtype.itemsize
        field.is_pending = True
    if length:
        copy_tile(fields, n_fields, stride, indexes, 0, length)
    if length > TILE_RECORDS:
        copy_tile(fields, n_fields, stride, indexes, length - TILE_RECORDS, length)
    cdef dict arrays = {}
    while True:
        is_pending = False
        for index in range(n_fields):
            field, previous_type = fields + index, fields[index].type
            choose_type(field)
            output_length = length if field.varying_bits or not merges_constants else length > 0
            field.is_pending = field.type != previous_type or field.length != output_length
            if field.is_pending:
                arrays[names[index]] = array = cnp.PyArray_EMPTY(1, &output_length, field.type, 0)
                field.output, field.length, is_pending = array.data, output_length, True
        if not is_pending:
            return arrays
        state = release_gil(length)
        for tile in range((length + TILE_RECORDS - 1) // TILE_RECORDS):
            copy_tile(fields, n_fields, stride, indexes, tile * TILE_RECORDS, length)
        restore_gil(state)
