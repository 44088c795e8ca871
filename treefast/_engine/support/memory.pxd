cdef struct Buffer:
    char* data
    size_t size


cdef int raise_memory_error(size_t size) except -1 with gil
cdef int grow(Buffer* buffer, size_t size) except -1 nogil
cdef void* trim(Buffer* buffer, size_t size) except NULL nogil
cdef void release(void* buffers, size_t size) noexcept nogil
cdef void* allocate(size_t size) except NULL nogil
cdef void* new_array(list owner, Py_ssize_t size) except NULL
cdef object move_to_numpy(Buffer* buffer, Py_ssize_t length, object dtype)


cdef inline void* reserve(Buffer* buffer, size_t size) except NULL nogil:
    """Return the buffer's data, grown to at least `size` bytes. It may move, like `realloc`'s."""
    if size >= buffer.size:
        grow(buffer, size)
    return buffer.data


cdef void* reserve_zeroed(Buffer* buffer, size_t size) except NULL nogil
