"""Builds the histograms of a node or a pair of siblings, and finds each feature's best gain.

1. Accumulate the rows of the smaller sibling into *code sums*. In a small node each thread takes
   whole column groups, from a batch of such nodes. In a large node each takes a row block
   (`accumulate_row_block`), and `reduce_thread_sums` adds the results.
2. `build_histogram` converts the code sums to the node's histogram, and clears them.
3. `subtract_histogram` computes the larger sibling's histogram from the parent's.
4. `evaluate_splits` finds each feature's best gain.

Steps 2 to 4 take a few features at a time, to stay in cache. If other processes hold rows,
`reduce_histograms` adds their integer sums after step 2, and every process runs the same steps 3
and 4.
"""

cimport cython
from libc.math cimport INFINITY
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memcpy, memset

from treefast._engine.hist.accumulate cimport accumulate_rows
from treefast._engine.hist.binned_matrix cimport BinnedFeature
from treefast._engine.hist.histogram_layout cimport (
    build_histogram,
    fill_most_frequent_bin,
    subtract_histogram,
    unbundle_sums,
)
from treefast._engine.hist.split_evaluator cimport (
    FeatureList,
    allocate_scan_buffers,
    evaluate_splits,
    has_many_categories,
    make_split_context,
)
from treefast._engine.objective.quantized_gradients cimport (
    MAX_PACKED_ROWS,
    MAX_WINDOW_ROWS,
    WINDOW_COUNT_SHIFT,
    add_pairs,
    add_totals,
    make_zero_totals,
    pack_sums,
)
from treefast._engine.support.buffer_pool cimport (
    CACHE_LINE,
    NO_BUFFER,
    acquire_buffer,
    get_pooled_buffer,
    release_pool,
    return_buffer,
)
from treefast._engine.support.memory cimport new_array
from treefast._engine.support.simd cimport has_avx2

import numpy as np


cdef enum:
    MAX_POOL_BYTES = 1 << 28  # for the histograms of all open nodes
    MAX_CACHED_BYTES = 1 << 20  # Reading a bin of a larger histogram costs as much as updating it.
    CODES_PER_ROW = 4  # Reducing this many code sums costs as much as gathering a row.
    MIN_ROW_PARALLEL_ROWS = 1000
    TOTALS_WORDS = 6  # in GradientTotals
    EVALUATED_BINS = 512  # Splits are evaluated when at least this many bins have been built.

cdef bint HAS_AVX2 = has_avx2()


cdef inline void copy_words(
    int64_t* sums, int64_t* message, Py_ssize_t count, bint is_received
) noexcept nogil:
    memcpy(sums if is_received else message, message if is_received else sums, count * 8)


cdef QuantizedGradientPair* allocate_sums(list arrays, Py_ssize_t count) except NULL:
    cdef size_t n_bytes = count * sizeof(QuantizedGradientPair) + CACHE_LINE
    cdef char* start = <char*> memset(new_array(arrays, n_bytes), 0, n_bytes)
    return <QuantizedGradientPair*> (start + -<size_t> start % CACHE_LINE)


@cython.callspec("TREEFAST_AVX2")
cdef void process_column_group_avx2(void* builder, Py_ssize_t index, int worker) noexcept nogil:
    (<HistogramBuilder> builder).process_column_group(index, worker)


cdef int process_column_group_task(void* builder, Py_ssize_t index, int worker) except -1 nogil:
    if HAS_AVX2:
        process_column_group_avx2(builder, index, worker)
    else:
        (<HistogramBuilder> builder).process_column_group(index, worker)
    return 0


@cython.final
cdef class HistogramBuilder:
    def __cinit__(
        self,
        BinnedMatrix matrix not None,
        RowPartitioner partitioner not None,
        TreeParams params,
        HistogramParams histogram_params,
        ThreadPool thread_pool,
        Py_ssize_t max_batch_size,
        shard,
    ):
        cdef Py_ssize_t index, n_codes = 0, n_code_sums = 0, n_member_bins = 0, n_bins = 0
        cdef Py_ssize_t n_threads = thread_pool.size
        cdef ColumnRange group = ColumnRange(0, matrix.n_columns)
        cdef ThreadWorkspace* workspace
        self.matrix = matrix
        self.partitioner = partitioner
        self.params = params
        self.histogram_params = histogram_params
        self.thread_pool = thread_pool
        self.shard = shard
        self.window_rows = PY_SSIZE_T_MAX
        if shard is not None and shard.add_integers(matrix.n_rows) > MAX_PACKED_ROWS:
            self.count_offset = matrix.histogram_size
            self.window_rows = MAX_WINDOW_ROWS // partitioner.n_blocks
        self.histogram_bytes = (matrix.histogram_size + self.count_offset) * sizeof(int64_t)
        self.arrays = []
        self.batch = <SiblingSearch*> new_array(self.arrays, max_batch_size * sizeof(SiblingSearch))
        # Processes must form the same batches, whatever their threads and bundles.
        cdef bint allows_row_parallelism = (
            n_threads > 1 and matrix.n_panels < 2 * n_threads and shard is None
        )
        self.min_row_parallel_rows = PY_SSIZE_T_MAX
        if allows_row_parallelism:
            for index in range(matrix.n_columns):
                n_codes += matrix.columns[index].n_codes
            n_codes += n_codes * n_threads // matrix.n_column_groups
            self.min_row_parallel_rows = MIN_ROW_PARALLEL_ROWS + n_codes // CODES_PER_ROW
        for index in range(matrix.n_column_groups):
            if not allows_row_parallelism:
                group = matrix.column_groups[index]
            n_code_sums = max(
                n_code_sums,
                matrix.columns[group.first + group.count].code_offset
                - matrix.columns[group.first].code_offset,
            )
        for index in range(matrix.n_columns):
            if matrix.columns[index].row_starts == NULL:
                n_member_bins = max(n_member_bins, matrix.columns[index].n_member_bins)
        for index in range(matrix.n_features):
            n_bins = max(n_bins, matrix.features[index].n_bins + 1)
            self.needs_products |= has_many_categories(matrix.features + index)
        self.needs_products &= params.category_penalty > 0
        self.workspaces = <ThreadWorkspace*> new_array(
            self.arrays, n_threads * sizeof(ThreadWorkspace)
        )
        for index in range(n_threads):
            workspace = self.workspaces + index
            workspace.code_sums = allocate_sums(self.arrays, n_code_sums + n_member_bins)
            workspace.has_rows = False
            workspace.member_sums = workspace.code_sums + n_code_sums
            allocate_scan_buffers(&workspace.scan_buffers, n_bins, self.arrays)

    def __dealloc__(self):
        release_pool(&self.pool)

    cdef int64_t* get_histogram(self, Py_ssize_t histogram_index) noexcept nogil:
        return <int64_t*> get_pooled_buffer(&self.pool, histogram_index)

    cdef void release_histogram(self, int32_t* histogram_index) noexcept nogil:
        return_buffer(&self.pool, histogram_index[0])
        histogram_index[0] = NO_BUFFER

    cdef bint should_keep_histogram(self, Py_ssize_t n_rows) noexcept nogil:
        """Whether an open node should keep its histogram, or have both its children's built."""
        cdef Py_ssize_t size = self.histogram_bytes
        cdef double n_updates = n_rows * self.matrix.codes_per_row
        cdef bint is_rebuilt_faster = n_updates * sizeof(QuantizedGradientPair) < size
        if size > MAX_CACHED_BYTES and is_rebuilt_faster and self.shard is None:
            return False
        return (self.pool.count - self.pool.free_count) * size <= MAX_POOL_BYTES

    cdef int add_search(self, SiblingSearch search, Py_ssize_t n_rows) except -1 nogil:
        """Add a search to the batch. `n_rows` is the row count of `search.built`.

        If this sets `is_row_parallel`, call `accumulate_row_block` for every row block before
        `finish_searches`.
        """
        search.built.histogram_index = acquire_buffer(&self.pool, self.histogram_bytes)
        self.is_row_parallel = n_rows >= self.min_row_parallel_rows
        self.batch[self.batch_size] = search
        self.batch_size += 1
        return 0

    cdef void accumulate_range(
        self,
        const SiblingSearch* search,
        ColumnRange column_range,
        Py_ssize_t row_block,
        QuantizedGradientPair* code_sums,
        GradientTotals* totals,
    ) noexcept nogil:
        cdef RowRange row_range = search.row_ranges[row_block]
        cdef Py_ssize_t n_skipped = min(self.window_start, <Py_ssize_t> row_range.count)
        accumulate_rows(
            self.matrix.columns + column_range.first,
            column_range.count,
            self.partitioner.rows + row_range.start + n_skipped,
            min(row_range.count - n_skipped, self.window_rows),
            self.gradients,
            &search.scales,
            self.needs_products,
            code_sums,
            totals,
        )

    cdef void accumulate_row_block(self, Py_ssize_t row_block, int worker) noexcept nogil:
        cdef ThreadWorkspace* workspace = self.workspaces + worker
        cdef GradientTotals unused_totals = make_zero_totals()
        cdef Py_ssize_t index
        cdef ColumnRange panel
        if not workspace.has_rows:
            workspace.totals = unused_totals
            workspace.has_rows = True
        for index in range(self.matrix.n_panels):
            panel = self.matrix.panels[index]
            self.accumulate_range(
                self.batch,
                panel,
                row_block,
                workspace.code_sums + self.matrix.columns[panel.first].code_offset,
                &unused_totals if index else &workspace.totals,
            )

    cdef int run_steps(self, bint builds, bint evaluates) except -1 nogil:
        self.builds, self.evaluates = builds, evaluates
        return self.thread_pool.run(
            process_column_group_task, <void*> self, self.batch_size * self.matrix.n_column_groups
        )

    cdef int finish_searches(self) except -1 nogil:
        cdef Py_ssize_t worker
        if self.batch_size and self.shard is not None:
            self.reduce_histograms()
        if self.batch_size:
            self.run_steps(self.shard is None, True)
        for worker in range(self.thread_pool.size * self.is_row_parallel):
            self.workspaces[worker].has_rows = False
        self.batch_size = self.is_row_parallel = 0
        return 0

    cdef int reduce_histograms(self) except -1 with gil:
        """Set the batch's built histograms and totals to their sums over all processes."""
        cdef Py_ssize_t index, max_rows = 0, n_blocks = self.partitioner.n_blocks
        cdef RowRange row_range
        message = self.build_message(0)
        for index in range(self.batch_size * n_blocks):
            row_range = self.batch[index // n_blocks].row_ranges[index % n_blocks]
            max_rows = max(max_rows, row_range.count)
        for window_start in range(self.window_rows, max_rows, self.window_rows):
            message += self.build_message(window_start)
        self.copy_sums(self.shard.add_integers(message), True)
        return 0

    cdef object build_message(self, Py_ssize_t window_start):
        """Return the sums of one window of each row range, in the layout of `copy_sums`."""
        cdef Py_ssize_t index, length = TOTALS_WORDS
        self.window_start = window_start
        with nogil:
            self.run_steps(True, False)
        for index in range(self.matrix.n_features):
            length += self.matrix.features[index].n_padded_bins
        message = np.empty((3 if self.count_offset else 2, self.batch_size, length), np.int64)
        message[1:, :, :TOTALS_WORDS] = 0
        self.copy_sums(message[:2], False)
        if self.count_offset:
            message[2], message[1] = np.divmod(message[1], <int64_t> 1 << WINDOW_COUNT_SHIFT)
        return message

    cdef void copy_sums(self, const int64_t[:, :, ::1] message, bint is_received) noexcept nogil:
        """The axes are: gradients, packed sums and any counts; searches; totals and then bins.

        The bins are in feature order, since bundles differ by process.
        """
        cdef Py_ssize_t field, search, index
        cdef NodeSearchState* state
        cdef const BinnedFeature* feature
        cdef int64_t* sums
        cdef int64_t* words
        for search in range(self.batch_size):
            state = self.batch[search].built
            words = <int64_t*> &message[0, search, 0]
            copy_words(<int64_t*> &state.totals, words, TOTALS_WORDS, is_received)
            for field in range(message.shape[0]):
                words = <int64_t*> &message[field, search, TOTALS_WORDS]
                for index in range(self.matrix.n_features):
                    feature = self.matrix.features + index
                    sums = self.get_histogram(state.histogram_index) + feature.histogram_offset
                    sums += (field > 0) * feature.n_padded_bins + (field > 1) * self.count_offset
                    copy_words(sums, words, feature.n_padded_bins, is_received)
                    words += feature.n_padded_bins

    cdef QuantizedGradientPair* reduce_thread_sums(
        self, ColumnRange group, int worker, GradientTotals* totals
    ) noexcept nogil:
        """Move the threads' code sums for `group` to one buffer: this thread's, if it has rows."""
        cdef const CodeColumn* columns = self.matrix.columns
        cdef Py_ssize_t offset, index, code
        cdef QuantizedGradientPair* code_sums = NULL
        cdef ThreadWorkspace* workspace
        for offset in range(self.thread_pool.size):
            workspace = self.workspaces + (worker + offset) % self.thread_pool.size
            if not workspace.has_rows:
                continue
            add_totals(totals, workspace.totals, 1)
            if code_sums == NULL:
                code_sums = workspace.code_sums
                continue
            for index in range(group.first, group.first + group.count):
                for code in range(
                    columns[index].code_offset, columns[index].code_offset + columns[index].n_codes
                ):
                    code_sums[code] = add_pairs(code_sums[code], workspace.code_sums[code])
                    workspace.code_sums[code] = QuantizedGradientPair(0, 0)
        return code_sums + columns[group.first].code_offset

    cdef SplitContext make_context(
        self, const NodeSearchState* search, GradientTotals totals, const QuantizationScales* scales
    ) noexcept nogil:
        return make_split_context(
            totals,
            scales,
            self.count_offset,
            self.params,
            self.histogram_params,
            search.lower,
            search.upper,
            search.estimate,
            search.seed,
        )

    cdef void reevaluate_splits(
        self, NodeSearchState* search, const SplitContext* context, Py_ssize_t histogram_index
    ) noexcept nogil:
        """Recompute every feature's gain from an existing histogram, under a new `context`."""
        cdef const CodeColumn* columns = self.matrix.columns
        cdef Py_ssize_t index
        for index in range(self.matrix.n_columns):
            evaluate_splits(
                context,
                FeatureList(self.matrix.features, columns[index].members, columns[index].n_members),
                self.get_histogram(histogram_index),
                search.gains,
                -INFINITY,
                &self.workspaces.scan_buffers,
            )

    cdef void process_column_group(self, Py_ssize_t task, int worker) noexcept nogil:
        """Run the steps for a column group of one search. Node 0 is `built`; 1 is `subtracted`."""
        cdef const SiblingSearch* search = self.batch + task // self.matrix.n_column_groups
        cdef ColumnRange group = self.matrix.column_groups[task % self.matrix.n_column_groups]
        cdef const CodeColumn* columns = self.matrix.columns + group.first
        cdef ThreadWorkspace* workspace = self.workspaces + worker
        cdef Py_ssize_t column, member, offset, row_block, node
        cdef Py_ssize_t n_nodes = 1 + (search.subtracted != NULL)
        cdef NodeSearchState* states[2]
        cdef int64_t* histograms[2]
        cdef GradientTotals[2] totals
        cdef SplitContext[2] contexts
        cdef double[2] gains_to_beat
        cdef QuantizedGradientPair* code_sums = workspace.code_sums
        cdef QuantizedGradientPair* sums
        cdef const BinnedFeature* feature
        cdef QuantizedGradientPair packed_total
        cdef bint is_sparse, is_last
        states[0], states[1] = search.built, search.subtracted
        totals[0] = make_zero_totals() if self.builds else states[0].totals
        if self.is_row_parallel:
            code_sums = self.reduce_thread_sums(group, worker, totals)
        for offset in range(self.partitioner.n_blocks * (self.builds and not self.is_row_parallel)):
            row_block = (worker + offset) % self.partitioner.n_blocks
            self.accumulate_range(search, group, row_block, code_sums, totals)
        if self.builds:
            packed_total = pack_sums(totals[0].sums, search.scales.count_shift)
        totals[1] = search.parent_totals
        add_totals(totals + 1, totals[0], -1)
        for node in range(n_nodes):
            contexts[node] = self.make_context(states[node], totals[node], &search.scales)
            gains_to_beat[node] = contexts[node].min_gain if self.params.needs_gain else -INFINITY
            histograms[node] = self.get_histogram(states[node].histogram_index)
            if group.first == 0 and (self.builds or node):
                states[node].totals = totals[node]

        # The features that are built but not yet evaluated, and the range of their histograms.
        cdef int32_t[EVALUATED_BINS] indexes
        cdef FeatureList pending = FeatureList(self.matrix.features, &indexes[0], 0)
        cdef Py_ssize_t start = pending.features[columns.members[0]].histogram_offset, end
        for column in range(group.count):
            sums = code_sums + columns[column].code_offset - columns.code_offset
            is_sparse = columns[column].row_starts != NULL
            if columns[column].n_members > 1 and not is_sparse and self.builds:
                unbundle_sums(columns + column, sums, workspace.member_sums)
                sums = workspace.member_sums
            for member in range(columns[column].n_members):
                indexes[pending.count] = columns[column].members[member]
                feature = pending.features + indexes[pending.count]
                pending.count += 1
                if self.builds and (columns[column].n_members > 1 or is_sparse):
                    fill_most_frequent_bin(feature, packed_total, sums + feature.member_offset)
                offset = feature.histogram_offset
                if self.builds:
                    build_histogram(
                        feature,
                        sums + feature.member_offset,
                        histograms[0] + offset,
                        histograms[n_nodes - 1] + offset,
                    )
                end = offset + 2 * feature.n_padded_bins
                is_last = column == group.count - 1 and member == columns[column].n_members - 1
                if end - start < 2 * EVALUATED_BINS and not is_last:
                    continue
                if n_nodes == 2 and self.evaluates:
                    subtract_histogram(histograms[0], histograms[1], start, end)
                if n_nodes == 2 and self.evaluates and self.count_offset:
                    offset = self.count_offset
                    subtract_histogram(histograms[0], histograms[1], start + offset, end + offset)
                for node in range(n_nodes):
                    if states[node].is_searched and self.evaluates:
                        gains_to_beat[node] = evaluate_splits(
                            contexts + node,
                            pending,
                            histograms[node],
                            states[node].gains,
                            gains_to_beat[node],
                            &workspace.scan_buffers,
                        )
                start, pending.count = end, 0
