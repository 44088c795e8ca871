cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from treefast._engine.growth.category_shrinkage cimport SignalEstimate
from treefast._engine.growth.tree_params cimport HistogramParams, TreeParams
from treefast._engine.hist.binned_matrix cimport BinnedMatrix, CodeColumn, ColumnRange
from treefast._engine.hist.position_scan cimport SplitContext
from treefast._engine.hist.row_partitioner cimport RowPartitioner, RowRange
from treefast._engine.hist.split_evaluator cimport ScanBuffers
from treefast._engine.objective.quantized_gradients cimport (
    GradientTotals,
    QuantizationScales,
    QuantizedGradientPair,
    RowGradients,
)
from treefast._engine.support.buffer_pool cimport CACHE_LINE, BufferPool
from treefast._engine.support.thread_pool cimport ThreadPool


cdef struct NodeSearchState:
    # The inputs and results of the split search in one node.
    int32_t histogram_index
    bint is_searched  # If false, the histogram is built only for subtraction.
    double lower
    double upper
    SignalEstimate estimate  # inherited from the parent
    uint64_t seed  # for feature subsampling and random thresholds
    double* gains  # by feature; a negative initial value excludes the feature
    GradientTotals totals


cdef struct SiblingSearch:
    NodeSearchState* built
    NodeSearchState* subtracted  # NULL, or initially holds its parent's histogram
    const RowRange* row_ranges  # of `built`, in each row block
    GradientTotals parent_totals
    QuantizationScales scales


cdef struct ThreadWorkspace:
    # Between searches, `code_sums` and `member_sums` are zero.
    QuantizedGradientPair* code_sums
    QuantizedGradientPair* member_sums
    ScanBuffers scan_buffers
    GradientTotals totals
    bint has_rows  # code_sums holds partial sums of the current node
    char[CACHE_LINE] padding  # prevents false sharing


@cython.final
cdef class HistogramBuilder:
    cdef BinnedMatrix matrix
    cdef RowPartitioner partitioner
    cdef TreeParams params
    cdef HistogramParams histogram_params
    cdef ThreadPool thread_pool
    cdef object shard  # None unless other processes hold rows
    cdef RowGradients gradients
    cdef Py_ssize_t histogram_bytes
    cdef Py_ssize_t count_offset  # See `SplitContext`. It is 0 up to MAX_PACKED_ROWS.
    cdef Py_ssize_t window_start, window_rows  # the part of each row range that is accumulated
    cdef ThreadWorkspace* workspaces
    cdef Py_ssize_t min_row_parallel_rows
    cdef bint needs_products
    cdef BufferPool pool
    cdef list arrays

    # The searches in progress. A row-parallel search is the only one.
    cdef SiblingSearch* batch
    cdef Py_ssize_t batch_size
    cdef bint is_row_parallel
    cdef bint builds, evaluates  # which steps `process_column_group` runs

    cdef int64_t* get_histogram(self, Py_ssize_t histogram_index) noexcept nogil
    cdef void release_histogram(self, int32_t* histogram_index) noexcept nogil
    cdef bint should_keep_histogram(self, Py_ssize_t n_rows) noexcept nogil
    cdef int add_search(self, SiblingSearch search, Py_ssize_t n_rows) except -1 nogil
    cdef void accumulate_range(
        self,
        const SiblingSearch* search,
        ColumnRange column_range,
        Py_ssize_t row_block,
        QuantizedGradientPair* code_sums,
        GradientTotals* totals,
    ) noexcept nogil
    cdef void accumulate_row_block(self, Py_ssize_t row_block, int worker) noexcept nogil
    cdef int run_steps(self, bint builds, bint evaluates) except -1 nogil
    cdef int finish_searches(self) except -1 nogil
    cdef int reduce_histograms(self) except -1 with gil
    cdef object build_message(self, Py_ssize_t window_start)
    cdef void copy_sums(self, const int64_t[:, :, ::1] message, bint is_received) noexcept nogil
    cdef QuantizedGradientPair* reduce_thread_sums(
        self, ColumnRange group, int worker, GradientTotals* totals
    ) noexcept nogil
    cdef void reevaluate_splits(
        self, NodeSearchState* search, const SplitContext* context, Py_ssize_t histogram_index
    ) noexcept nogil
    cdef void process_column_group(self, Py_ssize_t task, int worker) noexcept nogil
    cdef SplitContext make_context(
        self, const NodeSearchState* search, GradientTotals totals, const QuantizationScales* scales
    ) noexcept nogil
