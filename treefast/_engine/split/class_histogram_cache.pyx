"""Class histograms of all low-cardinality features, cached for the larger open nodes.

A 64-bit *counter* sums the rows of one rank and class: their integer weight in its upper half and
their count in its lower. Counters subtract exactly, so only the smaller child of a split is
counted, and the larger is the parent minus the smaller. The cache never changes a result.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memset

from treefast._engine.data.targets cimport decode_label
from treefast._engine.growth.open_node cimport get_skip_flags
from treefast._engine.presort.prepared_features cimport LOW_CARDINALITY, PreparedFeature
from treefast._engine.support.buffer_pool cimport (
    NO_BUFFER,
    acquire_buffer,
    get_pooled_buffer,
    release_pool,
    return_buffer,
)
from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.lanes cimport load_word
from treefast._engine.support.memory cimport release, reserve

import sys

cdef enum:
    MAX_FEATURE_COUNTERS = 1 << 14
    MIN_ROWS = 130  # Smaller nodes are searched faster than a histogram is subtracted and read.
    ROW_BATCH = 8
    MIN_PARALLEL_VALUES = 1 << 18
    PADDING = 16  # counters between two threads' histograms


cdef struct CountedColumn:
    uint64_t* counters
    Py_ssize_t offset  # with `mask`, locates the rank in a row
    size_t mask


cdef inline void count_rows(
    ClassHistogramCache cache,
    const int32_t* rows,
    Py_ssize_t n_rows,
    const CountedColumn* columns,
    Py_ssize_t n_columns,
) noexcept nogil:
    """Add up to ROW_BATCH rows, whose counters are all looked up before any is added to."""
    cdef const char* addresses[ROW_BATCH]
    cdef size_t[ROW_BATCH] labels, indexes
    cdef uint64_t[ROW_BATCH] increments
    cdef Py_ssize_t index, lane, n_classes = cache.targets.n_classes
    cdef CountedColumn column
    for lane in range(n_rows):
        addresses[lane] = cache.prepared.ranks + rows[lane] * cache.prepared.rank_row_size
        labels[lane] = decode_label(cache.targets.codes[rows[lane]])
        increments[lane] = get_increment(cache.targets.codes[rows[lane]])
    for index in range(n_columns):
        column = columns[index]
        for lane in range(n_rows):
            indexes[lane] = load_word(addresses[lane] + column.offset) & column.mask
            indexes[lane] = indexes[lane] * n_classes + labels[lane]
        for lane in range(n_rows):
            column.counters[indexes[lane]] += increments[lane]


cdef int count_task(void* context, Py_ssize_t chunk, int worker) except -1 nogil:
    (<ClassHistogramCache> context).count_chunk(chunk)
    return 0


@cython.final
cdef class ClassHistogramCache:
    """One thread's histograms. It builds none unless `is_enabled` and the targets have codes."""

    def __cinit__(
        self, PreparedFeatures prepared, Targets targets, ThreadPool thread_pool, bint is_enabled
    ):
        cdef Py_ssize_t index, size, n_cached = 0
        cdef const PreparedFeature* feature
        self.prepared = prepared
        self.targets = targets
        self.thread_pool = thread_pool
        self.min_rows = sys.maxsize
        if not is_enabled or targets.codes == NULL:
            return
        self.offsets = <Py_ssize_t*> reserve(
            &self.memory.offsets, prepared.n_features * sizeof(Py_ssize_t)
        )
        reserve(
            &self.memory.columns, thread_pool.size * prepared.n_features * sizeof(CountedColumn)
        )
        for index in range(prepared.n_features):
            feature = prepared.features + index
            size = (feature.n_ranks + 1) * targets.n_classes
            self.offsets[index] = -1
            if (
                feature.layout == LOW_CARDINALITY
                and targets.n_classes < size <= MAX_FEATURE_COUNTERS
            ):
                self.offsets[index] = self.size
                self.size += size
                n_cached += 1
        if n_cached:
            # Caching pays while the node has about as many values as a histogram has counters.
            self.min_rows = max(2 * self.size // n_cached, <Py_ssize_t> MIN_ROWS)

    def __dealloc__(self):
        release_pool(&self.pool)
        release(&self.memory, sizeof(self.memory))

    cdef uint64_t* get_counters(self, Py_ssize_t histogram) noexcept nogil:
        return <uint64_t*> get_pooled_buffer(&self.pool, histogram)

    cdef void discard(self, Py_ssize_t histogram) noexcept nogil:
        return_buffer(&self.pool, histogram)

    cdef void count_chunk(self, Py_ssize_t chunk) noexcept nogil:
        cdef const uint8_t* is_skipped = get_skip_flags(self.open_node)
        cdef Py_ssize_t first = self.n_rows * chunk // self.n_chunks
        cdef Py_ssize_t n_rows = self.n_rows * (chunk + 1) // self.n_chunks - first
        cdef Py_ssize_t index, start, n_columns = 0, row_size = self.prepared.rank_row_size
        cdef Py_ssize_t n_prefetched = n_rows if row_size > 32 else 0
        cdef const PreparedFeature* features = self.prepared.features
        cdef const int32_t* rows = self.rows + first
        cdef CountedColumn* columns = (
            <CountedColumn*> self.memory.columns.data + chunk * self.prepared.n_features
        )
        cdef uint64_t* histogram = self.counters
        if chunk:
            histogram = <uint64_t*> self.memory.chunks.data + chunk * (self.size + PADDING)
        memset(histogram, 0, self.size * sizeof(uint64_t))
        for index in range(self.prepared.n_features):
            columns[n_columns] = CountedColumn(
                histogram + self.offsets[index],
                features[index].rank_offset,
                features[index].rank_mask,
            )
            n_columns += self.offsets[index] >= 0 and not is_skipped[index]
        for start in range(0, n_rows - 7, 8):
            for index in range(start + 2 * ROW_BATCH, min(start + 3 * ROW_BATCH, n_prefetched)):
                prefetch(self.prepared.ranks + rows[index] * row_size)
                prefetch(self.prepared.ranks + (rows[index] + 1) * row_size - 1)
            count_rows(self, rows + start, ROW_BATCH, columns, n_columns)
        for start in range(n_rows - n_rows % ROW_BATCH, n_rows):
            count_rows(self, rows + start, 1, columns, n_columns)

    cdef int build_histogram(
        self, const OpenNode* open_node, const int32_t* rows, Py_ssize_t n_rows, bint use_threads
    ) except -2 nogil:
        """Count some of the node's rows into a new histogram, and return its index."""
        cdef Py_ssize_t index, chunk, histogram, size = n_rows * self.prepared.n_ranked
        cdef const uint64_t* chunk_counters
        histogram = acquire_buffer(&self.pool, self.size * sizeof(uint64_t))
        self.counters = self.get_counters(histogram)
        self.open_node = open_node
        self.rows = rows
        self.n_rows = n_rows
        self.n_chunks = 1
        if not use_threads or size < max(<Py_ssize_t> MIN_PARALLEL_VALUES, 4 * self.size):
            self.count_chunk(0)
            return histogram
        self.n_chunks = self.thread_pool.size
        reserve(&self.memory.chunks, self.n_chunks * (self.size + PADDING) * sizeof(uint64_t))
        self.thread_pool.run(count_task, <void*> self, self.n_chunks)
        for chunk in range(1, self.n_chunks):
            chunk_counters = <uint64_t*> self.memory.chunks.data + chunk * (self.size + PADDING)
            for index in range(self.size):
                self.counters[index] += chunk_counters[index]
        return histogram

    cdef int split_histogram(
        self,
        const OpenNode* open_node,
        ChildRanges ranges,
        int32_t* child_histograms,
        bint use_threads,
    ) except -1 nogil:
        """Derive the two children's histograms from the node's, if they are large enough."""
        cdef int32_t[2] sizes = [ranges.starts[1], ranges.starts[2] - ranges.starts[1]]
        cdef Py_ssize_t index, smaller = sizes[1] < sizes[0], larger = 1 - smaller
        cdef uint64_t* larger_counters
        cdef const uint64_t* smaller_counters
        child_histograms[0] = child_histograms[1] = NO_BUFFER
        if open_node.histogram_index == NO_BUFFER or ranges.count > 2 or (
            sizes[larger] < self.min_rows
        ):
            self.discard(open_node.histogram_index)
            return 0
        child_histograms[larger] = open_node.histogram_index
        child_histograms[smaller] = self.build_histogram(
            open_node, open_node.rows + ranges.starts[smaller], sizes[smaller], use_threads
        )
        larger_counters = self.get_counters(child_histograms[larger])
        smaller_counters = self.get_counters(child_histograms[smaller])
        for index in range(self.size):
            larger_counters[index] -= smaller_counters[index]
        if 2 * sizes[smaller] < self.min_rows:
            self.discard(child_histograms[smaller])
            child_histograms[smaller] = NO_BUFFER
        return 0
