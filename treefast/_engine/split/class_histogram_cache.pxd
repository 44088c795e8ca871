cimport cython
from libc.stdint cimport int32_t, uint64_t

from treefast._engine.data.targets cimport Targets, decode_count
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.presort.prepared_features cimport PreparedFeatures
from treefast._engine.split.partitioner cimport ChildRanges
from treefast._engine.support.buffer_pool cimport BufferPool
from treefast._engine.support.memory cimport Buffer
from treefast._engine.support.thread_pool cimport ThreadPool


cdef struct ClassHistogramMemory:
    Buffer offsets, columns, chunks


@cython.final
cdef class ClassHistogramCache:
    cdef PreparedFeatures prepared
    cdef Targets targets
    cdef ThreadPool thread_pool
    cdef Py_ssize_t* offsets  # of each feature's counters in a histogram; -1 if not cached
    cdef Py_ssize_t size      # counters in a histogram
    cdef Py_ssize_t min_rows
    cdef BufferPool pool
    cdef ClassHistogramMemory memory

    # The histogram being built.
    cdef const OpenNode* open_node
    cdef const int32_t* rows
    cdef Py_ssize_t n_rows
    cdef Py_ssize_t n_chunks
    cdef uint64_t* counters

    cdef uint64_t* get_counters(self, Py_ssize_t histogram) noexcept nogil
    cdef int build_histogram(
        self, const OpenNode* open_node, const int32_t* rows, Py_ssize_t n_rows, bint use_threads
    ) except -2 nogil
    cdef int split_histogram(
        self,
        const OpenNode* open_node,
        ChildRanges ranges,
        int32_t* child_histograms,
        bint use_threads,
    ) except -1 nogil
    cdef void discard(self, Py_ssize_t histogram) noexcept nogil
    cdef void count_chunk(self, Py_ssize_t chunk) noexcept nogil


cdef inline uint64_t get_increment(int32_t code) noexcept nogil:
    """What a row adds to its counter."""
    return <uint64_t> decode_count(code) << 32 | 1
