"""Factorizes a column: gives each distinct value a code in order of appearance, and missing -1.

The frame libraries take 20 to 60 ns per value for this, longer than growing a tree on the column.
A value's "head" is its first HEAD_BYTES bytes, padded with zeros and compared word by word.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from treefast._engine.support.gil cimport release_gil, restore_gil
from treefast._engine.support.intrinsics cimport set_flag
from treefast._engine.support.memory cimport Buffer, release, reserve
from treefast._engine.support.thread_pool cimport ThreadPool

from datetime import date

import numpy as np

cdef extern from *:
    bint likely(bint condition) nogil

cdef enum:
    MISSING = -1
    UNRESOLVED = -2  # the code of text that a frozen table leaves to its caller
    HEAD_WORDS = 4
    WORD_BYTES = 8
    HEAD_BYTES = HEAD_WORDS * WORD_BYTES
    INITIAL_SLOT_BITS = 11
    SLOTS_PER_KEY = 8  # a low load factor, since every collision is a mispredicted branch
    CACHE_BITS = 11
    MAX_INLINE_LENGTH = 12
    BLOCK_ROWS = 1 << 13  # of one task of a thread pool

ctypedef fused code_t:
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused value_t:
    int8_t
    int16_t
    int32_t
    float

ctypedef fused offset_t:
    int32_t
    int64_t

# The structs of Arrow's C data interface, which pyarrow and polars both export.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowStream:
    int (*get_schema)(ArrowStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowStream*, ArrowArray*) noexcept

cdef struct StringView:
    int32_t length
    int32_t prefix
    int32_t buffer
    int32_t offset

cdef struct HashedKey:
    uint64_t head[HEAD_WORDS]
    uint64_t hash
    Py_ssize_t length
    const char* content

# The mask at offset HEAD_BYTES - n keeps the first n bytes of a head.
cdef char[2 * HEAD_BYTES] HEAD_MASK
memset(HEAD_MASK, 0xFF, HEAD_BYTES)

cdef uint64_t[HEAD_WORDS] MULTIPLIERS = [
    0x9E3779B97F4A7C15ULL, 0xC2B2AE3D27D4EB4FULL, 0xD6E8FEB86659FD93ULL, 0xA0761D6478BD642FULL
]


cdef inline uint64_t load_word(const char* source) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, source, sizeof(word))
    return word


cdef inline uint64_t mix_hash(uint64_t state, uint64_t word) noexcept nogil:
    return (((state << 29) | (state >> 35)) ^ word) * MULTIPLIERS[0]


@cython.final
cdef class CodeHashTable:
    """A hash table from byte strings to codes, with linear probing.

    Given distinct `texts`, it holds their UTF-8 encodings and is frozen, so threads may share it.
    Any other string then has the code MISSING, or UNRESOLVED if it ends with ".0", since it may
    equal one of them as a number.
    """

    cdef HashedKey* keys
    cdef uint64_t slot_mask
    cdef Py_ssize_t shift
    cdef Py_ssize_t n_words  # the word count of the longest key that fits in a head
    cdef int32_t* slots  # code + 1, or 0 when free
    cdef bint is_frozen
    cdef bint defers_new_keys  # they are UNRESOLVED, while threads share a table that can grow
    cdef list contents
    cdef Buffer[2] memory

    def __cinit__(self, texts=()):
        cdef bytes content
        self.contents = []
        self.resize(INITIAL_SLOT_BITS)
        for text in texts:
            content = text.encode(errors="surrogatepass")
            self.probe_or_add(content, len(content))
        self.is_frozen = len(self.contents) > 0

    def __dealloc__(self):
        release(self.memory, sizeof(self.memory))

    cdef int resize(self, int slot_bits) except -1:
        cdef size_t n_slots = <size_t>1 << slot_bits
        cdef size_t capacity = n_slots // SLOTS_PER_KEY
        cdef Py_ssize_t code
        self.keys = <HashedKey*>reserve(&self.memory[0], capacity * sizeof(HashedKey))
        self.slots = <int32_t*>reserve(&self.memory[1], n_slots * sizeof(int32_t))
        memset(self.slots, 0, n_slots * sizeof(int32_t))
        self.slot_mask = n_slots - 1
        self.shift = 64 - slot_bits
        for code in range(len(self.contents)):
            self.insert_slot(code)
        return PyErr_CheckSignals()

    cdef void insert_slot(self, int32_t code) noexcept:
        cdef uint64_t slot = self.keys[code].hash >> self.shift
        while self.slots[slot]:
            slot = (slot + 1) & self.slot_mask
        self.slots[slot] = code + 1

    cdef int32_t add_key(self, HashedKey* key) except -1 with gil:
        cdef int32_t code = len(self.contents)
        cdef bytes copy = key.content[:key.length]
        if <uint64_t>code * SLOTS_PER_KEY > self.slot_mask:
            self.resize(64 - self.shift + 1)
        self.contents.append(copy)
        self.keys[code] = key[0]
        self.keys[code].content = copy
        self.insert_slot(code)
        if key.length <= HEAD_BYTES:
            self.n_words = max(self.n_words, (key.length + WORD_BYTES - 1) // WORD_BYTES)
        return code

    cdef int32_t probe_or_add(self, const char* content, Py_ssize_t length) except -3 nogil:
        """Return the code of a byte string, adding it if it is new."""
        cdef HashedKey query
        cdef bint ends_as_float
        cdef HashedKey* key
        cdef Py_ssize_t word, start = HEAD_BYTES
        query.content = content
        query.length = length
        query.hash = 0
        if length >= HEAD_BYTES:
            memcpy(query.head, content, HEAD_BYTES)
        else:
            memset(query.head, 0, HEAD_BYTES)
            memcpy(query.head, content, length)
        for word in range(HEAD_WORDS):
            query.hash += query.head[word] * MULTIPLIERS[word]
        while start < length:
            query.hash = mix_hash(query.hash, load_word(content + min(start, length - WORD_BYTES)))
            start += WORD_BYTES

        cdef uint64_t slot = query.hash >> self.shift
        while self.slots[slot]:
            key = &self.keys[self.slots[slot] - 1]
            if key.hash == query.hash and key.length == length:
                if memcmp(key.content, content, length) == 0:
                    return self.slots[slot] - 1
            slot = (slot + 1) & self.slot_mask
        if self.defers_new_keys:
            return UNRESOLVED
        if self.is_frozen:
            ends_as_float = length >= 2 and memcmp(content + length - 2, b".0", 2) == 0
            return UNRESOLVED if ends_as_float else MISSING
        return self.add_key(&query)

    cdef inline int32_t probe_first_slot(
        self, const char* content, Py_ssize_t length, Py_ssize_t readable
    ) noexcept nogil:
        """Return the code of a short key that is in its first probed slot, and otherwise -1.

        Lengths vary at random, so the same number of words is read for each and then masked.
        `readable` counts the bytes from `content` to the end of its buffer.
        """
        if not likely(length <= HEAD_BYTES and readable >= HEAD_BYTES):
            return -1
        cdef const char* mask = &HEAD_MASK[HEAD_BYTES - length]
        cdef uint64_t head[HEAD_WORDS]
        cdef uint64_t hash = 0
        cdef Py_ssize_t word
        memset(head, 0, HEAD_BYTES)
        for word in range(HEAD_WORDS):
            head[word] = load_word(content + WORD_BYTES * word)
            head[word] &= load_word(mask + WORD_BYTES * word)
            hash += head[word] * MULTIPLIERS[word]
            if word + 1 >= self.n_words:
                break
        cdef int32_t code = self.slots[hash >> self.shift] - 1
        if code < 0:
            return -1
        cdef const HashedKey* key = &self.keys[code]
        cdef uint64_t difference = key.length ^ length
        for word in range(HEAD_WORDS):
            difference |= key.head[word] ^ head[word]
            if word + 1 >= self.n_words:
                break
        return -1 if difference else code

    cdef inline int32_t get_or_add(
        self, const char* content, Py_ssize_t length, Py_ssize_t readable
    ) except -3 nogil:
        cdef int32_t code = self.probe_first_slot(content, length, readable)
        return code if likely(code >= 0) else self.probe_or_add(content, length)


cdef inline bint is_null(const uint8_t* validity, Py_ssize_t position) noexcept nogil:
    return validity != NULL and not (validity[position >> 3] >> (position & 7)) & 1


cdef struct TextChunk:
    void* table  # a CodeHashTable
    ArrowArray array
    char layout  # the first character of the Arrow format
    int32_t* codes
    bint has_unresolved


cdef int read_offsets(
    CodeHashTable table,
    const ArrowArray* chunk,
    const offset_t* offsets,
    Py_ssize_t begin,
    Py_ssize_t stop,
    int32_t* codes,
) except -1 nogil:
    cdef const uint8_t* validity = <const uint8_t*>chunk.buffers[0]
    cdef const char* text = <const char*>chunk.buffers[2]
    cdef Py_ssize_t first = chunk.offset, end = offsets[first + chunk.length], position, start
    for position in range(first + begin, first + stop):
        start = offsets[position]
        if is_null(validity, position):
            codes[position - first] = MISSING
        else:
            codes[position - first] = table.get_or_add(
                text + start, offsets[position + 1] - start, end - start
            )
    return 0


cdef int read_views(
    CodeHashTable table, const ArrowArray* chunk, Py_ssize_t begin, Py_ssize_t stop, int32_t* codes
) except -1 nogil:
    cdef const uint8_t* validity = <const uint8_t*>chunk.buffers[0]
    cdef const StringView* views = <const StringView*>chunk.buffers[1]
    cdef const int64_t* text_sizes = <const int64_t*>chunk.buffers[chunk.n_buffers - 1]
    cdef Py_ssize_t first = chunk.offset, position, buffer, start, inline_start, is_long
    # Buffer 1 holds the views, and the short strings inside them; text buffers follow.
    cdef int64_t views_size = (first + chunk.length) * sizeof(StringView)
    cdef const int64_t* sizes[2]
    sizes[0], sizes[1] = &views_size, text_sizes
    for position in range(first + begin, first + stop):
        if is_null(validity, position):
            codes[position - first] = MISSING
            continue
        # Branchless, because short and long strings alternate unpredictably.
        is_long = -<Py_ssize_t>(views[position].length > MAX_INLINE_LENGTH)
        buffer = 1 + (is_long & (<Py_ssize_t>views[position].buffer + 1))
        inline_start = position * sizeof(StringView) + sizeof(int32_t)  # after `length`
        start = (is_long & views[position].offset) | (~is_long & inline_start)
        codes[position - first] = table.get_or_add(
            <const char*>chunk.buffers[buffer] + start,
            views[position].length,
            sizes[-is_long][is_long & (buffer - 2)] - start,
        )
    return 0


cdef int read_text(TextChunk* chunk, Py_ssize_t begin, Py_ssize_t stop) except -1 nogil:
    cdef const ArrowArray* array = &chunk.array
    cdef int32_t* codes = chunk.codes
    cdef Py_ssize_t row
    cdef bint has_unresolved = False
    if chunk.layout == b"v":
        read_views(<CodeHashTable>chunk.table, array, begin, stop, codes)
    elif chunk.layout == b"u":
        read_offsets(
            <CodeHashTable>chunk.table, array, <int32_t*>array.buffers[1], begin, stop, codes
        )
    else:
        read_offsets(
            <CodeHashTable>chunk.table, array, <int64_t*>array.buffers[1], begin, stop, codes
        )
    for row in range(begin, stop):
        has_unresolved |= codes[row] == UNRESOLVED
    if has_unresolved:
        set_flag(&chunk.has_unresolved)
    return 0


cdef int read_text_block(void* context, Py_ssize_t block, int worker) except -1 nogil:
    cdef TextChunk* chunk = <TextChunk*>context
    return read_text(chunk, block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, chunk.array.length))


cdef int read_text_on_threads(TextChunk* chunk, ThreadPool thread_pool) except -1:
    """A table that can grow takes the first block, and afterwards the rows that it lacked."""
    cdef CodeHashTable table = <CodeHashTable>chunk.table
    cdef Py_ssize_t row, n_blocks = (chunk.array.length + BLOCK_ROWS - 1) // BLOCK_ROWS
    if not (table.is_frozen or table.contents):
        read_text_block(chunk, 0, 0)
    table.defers_new_keys = not table.is_frozen
    with nogil:
        thread_pool.run(read_text_block, chunk, n_blocks)
    table.defers_new_keys = False
    if chunk.has_unresolved and not table.is_frozen:
        chunk.has_unresolved = False
        for row in range(chunk.array.length):
            if chunk.codes[row] == UNRESOLVED:
                read_text(chunk, row, row + 1)
    return 0


def encode_arrow_strings(
    column, CodeHashTable table not None, ThreadPool thread_pool=None, const int32_t[:] rows=None
):
    """Return the codes of a column that exports an Arrow stream, or None if one is UNRESOLVED.

    Given `rows`, the other rows are not read, and are MISSING.
    """
    capsule = column.__arrow_c_stream__()
    cdef ArrowStream* stream = <ArrowStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    cdef TextChunk chunk
    cdef Py_ssize_t index, row = 0
    result = np.empty(len(column), np.int32)
    cdef int32_t[::1] codes = result

    if stream.get_schema(stream, &schema):
        raise ValueError("its Arrow type could not be read.")
    cdef bytes layout = schema.format
    schema.release(&schema)
    if layout not in (b"u", b"U", b"vu"):
        raise TypeError(f"Arrow format {layout!r} is not text.")
    chunk.table, chunk.layout, chunk.has_unresolved = <void*>table, layout[0], False
    while row < codes.shape[0]:
        if stream.get_next(stream, &chunk.array) or chunk.array.release == NULL:
            raise ValueError("its Arrow data could not be read.")
        try:
            if chunk.array.length > codes.shape[0] - row:
                raise ValueError(f"its Arrow data has more than the column's {len(column)} rows.")
            chunk.codes = &codes[row]
            if rows is not None:
                memset(chunk.codes, MISSING, chunk.array.length * sizeof(int32_t))
                for index in range(rows.shape[0]):
                    if 0 <= rows[index] - row < chunk.array.length:
                        read_text(&chunk, rows[index] - row, rows[index] - row + 1)
            elif chunk.array.length > BLOCK_ROWS and thread_pool and thread_pool.size > 1:
                read_text_on_threads(&chunk, thread_pool)
            elif chunk.array.length:
                read_text(&chunk, 0, chunk.array.length)
            row += chunk.array.length
        finally:
            chunk.array.release(&chunk.array)
    return None if chunk.has_unresolved else result


def factorize_arrow_strings(column, ThreadPool thread_pool=None):
    """Return the codes and distinct strings of a column that exports an Arrow stream."""
    cdef CodeHashTable table = CodeHashTable()
    codes = encode_arrow_strings(column, table, thread_pool)
    return codes, [content.decode() for content in table.contents]


def factorize_fixed_width(values):
    """Return the codes and the distinct bit patterns of a 1-D array that holds no objects."""
    cdef const uint8_t[::1] data = np.ascontiguousarray(values).view(np.uint8)
    cdef const char* start = <const char*>&data[0]
    cdef Py_ssize_t width = values.itemsize, size = data.shape[0], row
    cdef CodeHashTable table = CodeHashTable()
    result = np.empty(len(values), np.int32)
    cdef int32_t[::1] codes = result
    for row in range(codes.shape[0]):
        codes[row] = table.get_or_add(start + row * width, width, size - row * width)
    return result, np.frombuffer(b"".join(table.contents), values.dtype)


def encode_python_strings(values, dict known not None):
    """Look up an object array as `encode_arrow_strings` does. Other types are UNRESOLVED."""
    result = np.empty(len(values), np.int32)
    cdef int32_t[::1] codes = result
    cdef Py_ssize_t row
    for row, value in enumerate(values.tolist()):
        if type(value) is str:
            codes[row] = known.get(value, MISSING)
            if codes[row] == MISSING and (<str>value).endswith(".0"):
                return None
        elif value is None or (type(value) is float and value != value):
            codes[row] = MISSING
        else:
            return None
    return result


cdef int32_t find_object(value, list categories, dict known) except -2:
    if value is None or (type(value) is float and value != value):
        return MISSING
    # Other types are not deduplicated: datetimes that differ only in `fold` compare equal.
    if isinstance(value, str) or type(value) is date:
        code = known.get(value)
        if code is not None:
            return code
        known[value] = len(categories)
    categories.append(value)
    return len(categories) - 1


def factorize_objects(values):
    """Return the codes and categories of a 1-D object array. Non-text categories may repeat."""
    cdef const char* start = <const char*><uintptr_t>values.__array_interface__["data"][0]
    cdef Py_ssize_t stride = values.strides[0], row
    # Parsers reuse one object for equal values, so most are found by address in this cache.
    cdef PyObject* cached_objects[1 << CACHE_BITS]
    cdef int32_t cached_codes[1 << CACHE_BITS]
    cdef PyObject* item
    cdef uint64_t slot
    cdef list categories = []
    cdef dict known = {}
    result = np.empty(len(values), np.int32)
    cdef int32_t[::1] codes = result

    memset(cached_objects, 0, sizeof(cached_objects))
    cached_codes[0] = MISSING  # the slot of NULL, which NumPy reads as None
    for row in range(codes.shape[0]):
        memcpy(&item, start + row * stride, sizeof(item))
        slot = mix_hash(0, <uintptr_t>item >> 4) >> (64 - CACHE_BITS)
        if cached_objects[slot] != item:
            cached_codes[slot] = find_object(<object>item if item else None, categories, known)
            cached_objects[slot] = item
            PyErr_CheckSignals()
        codes[row] = cached_codes[slot]
    return result, categories


def find_rows(const code_t[:] codes, Py_ssize_t n_categories):
    """Return a row that holds each code, or -1 where none does."""
    result = np.full(n_categories + 1, -1, np.intp)
    cdef Py_ssize_t[::1] rows = result
    cdef Py_ssize_t row
    for row in range(codes.shape[0]):
        rows[min(<size_t>codes[row], <size_t>n_categories)] = row
    return result[:n_categories]


def recode(const code_t[:] codes, const value_t[::1] table, value_t[::1] out):
    """Set `out` to `table[codes]`. Codes out of range take the last entry of `table`."""
    cdef size_t last = table.shape[0] - 1
    cdef Py_ssize_t row
    cdef PyThreadState* state = release_gil(codes.shape[0])
    for row in range(codes.shape[0]):
        out[row] = table[min(<size_t>codes[row], last)]
    restore_gil(state)
