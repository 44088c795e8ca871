"""Growable memory for kernels that run without the GIL. Failure is a MemoryError."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawRealloc
from cpython.object cimport PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF
from libc.string cimport memset

from treefast._engine.support.intrinsics cimport exchange, fetch_add, load, prefer_huge_pages

cnp.import_array()


cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <malloc.h>
    #include <sanitizer/asan_interface.h>
    #define TREEFAST_SANITIZED 1
    #define treefast_capacity(data) malloc_usable_size(data)
    #else
    #define TREEFAST_SANITIZED 0
    #define treefast_capacity(data) 0
    #define ASAN_POISON_MEMORY_REGION(start, size)
    #define ASAN_UNPOISON_MEMORY_REGION(start, size)
    #endif
    #ifdef __SANITIZE_THREAD__
    #define TREEFAST_THREAD_SANITIZED 1
    #else
    #define TREEFAST_THREAD_SANITIZED 0
    #endif
    """
    const bint THREAD_SANITIZED "TREEFAST_THREAD_SANITIZED"
    const bint SANITIZED "TREEFAST_SANITIZED"
    size_t get_usable_size "treefast_capacity" (void* data) nogil
    void poison "ASAN_POISON_MEMORY_REGION" (void* start, size_t size) nogil
    void unpoison "ASAN_UNPOISON_MEMORY_REGION" (void* start, size_t size) nogil


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object new_from_descr "PyArray_NewFromDescr" (
        PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, void*
    )


cdef enum:
    PAGE_SIZE = 4096
    MIN_HUGE_PAGE_BYTES = 1 << 22

IS_SANITIZED = SANITIZED or THREAD_SANITIZED
cdef Py_ssize_t allocations_until_failure = 0


def fail_allocation(Py_ssize_t countdown):
    """For tests: make the engine's n-th allocation from now fail, for `countdown` n > 0.

    Return the remaining value of the previous countdown.
    """
    return exchange(&allocations_until_failure, countdown)


cdef int raise_memory_error(size_t size) except -1 with gil:
    raise MemoryError(f"Unable to allocate {size:,} bytes.")


cdef void* reallocate(void* memory, size_t size) except NULL nogil:
    if load(&allocations_until_failure) > 0 and fetch_add(&allocations_until_failure, -1) == 1:
        raise_memory_error(size)
    memory = PyMem_RawRealloc(memory, size)
    if memory == NULL:
        raise_memory_error(size)
    return memory


cdef void* allocate(size_t size) except NULL nogil:
    """Return memory that the caller must free with PyMem_RawFree."""
    return reallocate(NULL, size)


cdef int resize(Buffer* buffer, size_t size, size_t capacity) except -1 nogil:
    """Reallocate to `capacity` bytes. A sanitized build poisons all bytes beyond `size`."""
    cdef char* data = <char*> reallocate(buffer.data, capacity)
    if capacity >= MIN_HUGE_PAGE_BYTES:
        # madvise on a subrange would split the mapping, and make the next realloc copy.
        prefer_huge_pages(data - <size_t> data % PAGE_SIZE, capacity + <size_t> data % PAGE_SIZE)
    buffer.data = data
    buffer.size = size if SANITIZED else capacity
    poison(data + size, capacity - size)
    return 0


cdef int grow(Buffer* buffer, size_t size) except -1 nogil:
    if size > <size_t> PY_SSIZE_T_MAX:  # A negative size, which the padding could overflow.
        raise_memory_error(size)
    if SANITIZED and size < get_usable_size(buffer.data):
        unpoison(buffer.data + buffer.size, size - buffer.size)
        buffer.size = size
        return 0
    return resize(buffer, size, max(size + 64, buffer.size + buffer.size // 2))


cdef void* trim(Buffer* buffer, size_t size) except NULL nogil:
    """Shrink the buffer to its first `size` bytes."""
    resize(buffer, size, size + 64)
    return buffer.data


cdef void* reserve_zeroed(Buffer* buffer, size_t size) except NULL nogil:
    """Like `reserve`, but fill the added bytes with zeros."""
    cdef size_t zeroed = buffer.size
    if size >= zeroed:
        grow(buffer, size)
        memset(buffer.data + zeroed, 0, buffer.size - zeroed)
    return buffer.data


cdef void release(void* buffers, size_t size) noexcept nogil:
    """Free a Buffer, or a struct of `size` bytes that holds nothing but Buffers."""
    cdef size_t index
    for index in range(size // sizeof(Buffer)):
        PyMem_RawFree((<Buffer*> buffers)[index].data)
        (<Buffer*> buffers)[index] = Buffer(NULL, 0)


cdef class _BufferOwner:
    cdef Buffer buffer

    def __dealloc__(self):
        release(&self.buffer, sizeof(Buffer))


cdef object move_to_numpy(Buffer* buffer, Py_ssize_t length, object dtype):
    """Return an array that owns the buffer's first `length` items. The buffer is left empty."""
    cdef _BufferOwner owner = _BufferOwner()
    cdef cnp.npy_intp shape = length
    owner.buffer = buffer[0]
    memset(buffer, 0, sizeof(Buffer))
    trim(&owner.buffer, length * dtype.itemsize)
    Py_INCREF(dtype)  # The next call steals a reference.
    array = new_from_descr(
        &PyArray_Type, dtype, 1, &shape, NULL, owner.buffer.data, cnp.NPY_ARRAY_CARRAY, NULL
    )
    cnp.set_array_base(array, owner)
    return array


cdef void* new_array(list owner, Py_ssize_t size) except NULL:
    """Return `size` bytes that stay valid as long as the list `owner` is alive."""
    cdef cnp.npy_intp length = max(size, 1)
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &length, cnp.NPY_UINT8, 0)
    owner.append(array)
    return array.data
