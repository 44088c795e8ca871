"""Buffers of one size that are reused by index, such as the histograms of open nodes."""

from libc.stdint cimport int32_t

from treefast._engine.support.memory cimport Buffer, release, reserve, reserve_zeroed


cdef enum:
    NO_BUFFER = -1
    CACHE_LINE = 64  # Buffers are aligned, since a store across two cache lines is slow.


cdef struct BufferPool:
    Buffer buffers  # of `Buffer`
    Buffer free_indexes
    Py_ssize_t count
    Py_ssize_t free_count


cdef inline void* get_pooled_buffer(const BufferPool* pool, Py_ssize_t index) noexcept nogil:
    cdef char* start = (<Buffer*> pool.buffers.data)[index].data
    return start + -<size_t> start % CACHE_LINE


cdef inline int acquire_buffer(BufferPool* pool, size_t size) except -1 nogil:
    """Return the index of an unused buffer. `size` must be the same in every call."""
    cdef Buffer* buffers
    if pool.free_count:
        pool.free_count -= 1
        return (<int32_t*> pool.free_indexes.data)[pool.free_count]
    buffers = <Buffer*> reserve_zeroed(&pool.buffers, (pool.count + 1) * sizeof(Buffer))
    reserve(&pool.free_indexes, (pool.count + 1) * sizeof(int32_t))
    reserve(buffers + pool.count, size + CACHE_LINE)
    pool.count += 1
    return pool.count - 1


cdef inline void return_buffer(BufferPool* pool, Py_ssize_t index) noexcept nogil:
    if index != NO_BUFFER:
        (<int32_t*> pool.free_indexes.data)[pool.free_count] = index
        pool.free_count += 1


cdef inline void return_all_buffers(BufferPool* pool) noexcept nogil:
    cdef Py_ssize_t index
    pool.free_count = 0
    for index in reversed(range(pool.count)):
        return_buffer(pool, index)


cdef inline void release_pool(BufferPool* pool) noexcept nogil:
    release(pool.buffers.data, pool.count * sizeof(Buffer))
    release(&pool.buffers, sizeof(Buffer))
    release(&pool.free_indexes, sizeof(Buffer))
