"""The entry points of prediction, which select a predictor and divide the rows among threads.

`trees` is a tuple of `TreePredictor`s, or an `EnsemblePredictor` that the caller reuses. Only the
latter is compiled to a shallow or deep predictor. All predictors give bit-identical results.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from treefast._engine.data.feature_matrix cimport (
    FLOAT32,
    FLOAT64,
    UINT8,
    FeatureMatrix,
    MatrixColumn,
    load_range,
    load_rows,
)
from treefast._engine.predict.deep_predictor cimport DeepPredictor
from treefast._engine.predict.ensemble_predictor cimport EnsemblePredictor
from treefast._engine.predict.quantized_traversal cimport QuantizedBlock, QuantizedNode
from treefast._engine.predict.shallow_predictor cimport ROWS, ShallowPredictor
from treefast._engine.predict.sparse_predictor cimport SET_ROWS, RowSet, SparsePredictor
from treefast._engine.predict.traversal cimport (
    BLOCK_ROWS,
    PackedTree,
    RowView,
    TraversalBlock,
    get_value_index,
    traverse_block,
)
from treefast._engine.predict.tree_predictor cimport (
    FractionBuffers,
    NodeFraction,
    TreePredictor,
    add_leaf_values,
    add_leaf_votes,
)
from treefast._engine.support.intrinsics cimport fetch_add, unlikely
from treefast._engine.support.memory cimport Buffer, move_to_numpy, release, reserve, reserve_zeroed
from treefast._engine.support.size_checks cimport (
    check_indices,
    check_minimum,
    check_range,
    check_size,
)
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._tree cimport Tree

import numpy as np

from treefast._engine.predict.deep_predictor import compile_deep
from treefast._engine.predict.shallow_compiler import compile_shallow
from treefast._parallel import count_threads

cnp.import_array()

cdef enum:
    # A chunk of rows passes through one tree after another. Large chunks amortize the loading of a
    # tree, but with a single tree the chunk should be small enough to stay in the cache.
    CHUNK_ROWS = 1 << 15
    CHUNK_VALUES = 1 << 20
    MIN_BLOCK_ROWS = 8  # Fewer rows traverse all trees interleaved, one row at a time.
    MIN_SHALLOW_ROWS = 48
    MIN_SHALLOW_TREES = 8
    MIN_DEEP_ROWS = 1000
    NODES_PER_ROW = 6  # A deep predictor saves on each row the time to compile this many nodes.
    NONZEROS_PER_TREE = 2  # per row; above this, converting CSR to CSC is not worthwhile
    DEEP_CHUNK_BYTES = 1 << 20  # of quantized rows and their results
    SCRATCH_SPACING = 3  # prevents false sharing between threads


cdef struct PredictionScratch:
    Buffer loaded
    FractionBuffers buffers


cdef inline Py_ssize_t get_column_stride(Py_ssize_t n_rows) noexcept nogil:
    """An odd number of cache lines keeps loaded columns out of each other's cache sets."""
    return n_rows if n_rows < 64 else ((n_rows + 7) // 8 | 1) * 8


cdef int run_prediction_chunk(void* context, Py_ssize_t chunk, int worker) except -1 nogil:
    return (<PredictionTask> context).run_chunk(chunk, worker)


@cython.final
cdef class PredictionTask:
    """The trees, rows and results of one prediction call."""

    cdef EnsemblePredictor ensemble
    cdef bint is_cached  # the caller reuses `ensemble`, so compiling it is worthwhile
    cdef ShallowPredictor shallow
    cdef DeepPredictor deep
    cdef FeatureMatrix matrix
    cdef const int32_t* rows
    cdef Py_ssize_t n_rows
    cdef bint is_in_place
    cdef SparsePredictor sparse  # None unless X is read in CSR form
    cdef bint is_hard_voting
    cdef Py_ssize_t n_sums  # if positive, tree k is added to column k % n_sums of the results
    cdef Py_ssize_t chunk_rows
    cdef Py_ssize_t value_size  # zero if the results are leaf indexes
    cdef cnp.ndarray results
    cdef ThreadPool thread_pool
    cdef object row_array
    cdef Buffer scratches

    def __cinit__(self, trees, X, rows):
        self.is_cached = isinstance(trees, EnsemblePredictor)
        self.ensemble = trees if self.is_cached else EnsemblePredictor(trees)
        self.matrix = FeatureMatrix(X, is_lazy=True)
        check_size("X.shape[1]", self.matrix.n_columns, "n_features", self.ensemble.n_features)
        self.n_rows = self.matrix.n_rows
        if rows is not None:
            self.row_array = np.ascontiguousarray(rows, np.int32)
            self.n_rows = len(self.row_array)
            self.rows = <int32_t*> (<cnp.ndarray> self.row_array).data
            if self.n_rows and not 0 <= np.min(rows) <= np.max(rows) < self.matrix.n_rows:
                raise IndexError(
                    f"rows from {np.min(rows)} to {np.max(rows)} must be in "
                    f"[0, {self.matrix.n_rows - 1}]."
                )
        self.is_in_place = self.matrix.is_matrix and self.matrix.columns.type in (
            FLOAT32, FLOAT64, UINT8
        )

    def __dealloc__(self):
        release(self.scratches.data, self.scratches.size)
        release(&self.scratches, sizeof(Buffer))

    cdef PredictionScratch* reserve_scratch(self, int n_workers) except NULL:
        return <PredictionScratch*> reserve_zeroed(
            &self.scratches, SCRATCH_SPACING * n_workers * sizeof(PredictionScratch)
        )

    cdef inline PredictionScratch* get_scratch(self, int worker) noexcept nogil:
        return <PredictionScratch*> self.scratches.data + SCRATCH_SPACING * worker

    cdef object run(self, bint returns_values, n_jobs):
        cdef TreePredictor first = self.ensemble.predictors[0]
        cdef cnp.npy_intp[3] shape = [self.n_rows, self.ensemble.n_trees, 0]
        cdef Py_ssize_t n_steps = self.n_rows * self.ensemble.n_trees * min(first.packed.depth, 8)
        if self.n_sums:
            self.value_size = 1
        elif returns_values:
            self.value_size = first.value_size
            shape[1], shape[2] = first.value_shape
            self.results = cnp.PyArray_EMPTY(3, shape, cnp.NPY_DOUBLE, False)
        else:
            self.results = cnp.PyArray_EMPTY(2, shape, cnp.NPY_INTP, True)  # column-major
        self.chunk_rows = CHUNK_ROWS if self.ensemble.n_trees > 1 else 4 * BLOCK_ROWS
        if not self.is_in_place:
            self.chunk_rows = min(self.chunk_rows, CHUNK_VALUES // self.matrix.n_columns + 1)
        if self.matrix.is_sparse:
            self.select_sparse_predictor()
        else:
            self.select_predictor(True, n_jobs)
        if n_steps < 4096 and self.n_rows <= self.chunk_rows and not first.is_fractional:
            self.reserve_scratch(1)  # Too little work to release the GIL.
            self.run_chunk(0, 0)
            return self.results
        cdef int n_threads = count_threads(n_jobs, n_steps // 2)
        cdef Py_ssize_t n_chunks = n_threads
        with ThreadPool(n_threads) as self.thread_pool:
            self.reserve_scratch(n_threads)
            if self.deep is not None:  # Its chunks are few, so give each thread the same number.
                n_chunks *= self.n_rows // (self.chunk_rows * n_threads) + 1
            self.chunk_rows = min(self.chunk_rows, self.n_rows // n_chunks + 1)
            with nogil:
                self.thread_pool.run(
                    run_prediction_chunk, <void*> self, (self.n_rows - 1) // self.chunk_rows + 1
                )
        return self.results

    cdef int select_sparse_predictor(self) except -1:
        """Reading by column requires a conversion to CSC, which pays only for many small trees."""
        if self.matrix.source.matrix.nnz < NONZEROS_PER_TREE * self.ensemble.n_trees * self.n_rows:
            self.select_predictor(False, 1)
        if self.shallow is not None or not self.ensemble.is_binary:
            return self.matrix.view_sparse()
        is_used = (<char*> self.ensemble.is_used)[:self.ensemble.n_features]
        self.sparse = SparsePredictor(self.matrix.source, is_used)
        self.chunk_rows = 16 * SET_ROWS
        return 0

    cdef int select_predictor(self, bint allow_deep, n_jobs) except -1:
        """Compile a cached ensemble to a shallow or deep predictor, if there are enough rows."""
        cdef EnsemblePredictor ensemble = self.ensemble
        cdef Py_ssize_t row_size, n_batch_rows
        if not self.is_cached or self.rows != NULL or self.n_rows < MIN_SHALLOW_ROWS:
            return 0
        if self.value_size and not self.is_hard_voting and ensemble.n_trees >= MIN_SHALLOW_TREES:
            if self.n_sums not in ensemble.compiled:
                ensemble.compiled[self.n_sums] = compile_shallow(ensemble, self.n_sums or 1)
            self.shallow = ensemble.compiled[self.n_sums]
        if self.shallow is not None:
            self.chunk_rows = 16 * ROWS
        if self.shallow is not None or not allow_deep:
            return 0
        if "deep" not in ensemble.compiled and self.n_rows >= MIN_DEEP_ROWS:
            n_batch_rows = fetch_add(&ensemble.n_batch_rows, self.n_rows) + self.n_rows
            if NODES_PER_ROW * n_batch_rows >= ensemble.n_nodes // ensemble.n_trees:
                ensemble.compiled["deep"] = compile_deep(ensemble, n_jobs)
        self.deep = ensemble.compiled.get("deep")
        if self.deep is not None:
            row_size = self.deep.n_slots * sizeof(uint32_t) + self.value_size * sizeof(double)
            self.chunk_rows = max(DEEP_CHUNK_BYTES // row_size // BLOCK_ROWS, 2) * BLOCK_ROWS
        return 0

    cdef RowView load_view(
        self, Py_ssize_t start, Py_ssize_t n_rows, double* loaded
    ) noexcept nogil:
        cdef const MatrixColumn* columns = self.matrix.columns
        cdef const uint8_t* is_used = self.ensemble.is_used
        cdef Py_ssize_t feature, stride = columns[self.matrix.n_columns > 1].data - columns.data
        if self.is_in_place and self.rows != NULL:
            return RowView(columns.data, columns.stride, stride, self.rows + start)
        if self.is_in_place:
            return RowView(columns.data + start * columns.stride, columns.stride, stride, NULL)
        stride = get_column_stride(n_rows)
        for feature in range(self.matrix.n_columns):
            if is_used[feature] and self.rows == NULL:
                load_range(columns + feature, start, n_rows, loaded + feature * stride)
            elif is_used[feature]:
                load_rows(columns + feature, self.rows + start, n_rows, loaded + feature * stride)
        return RowView(<char*> loaded, sizeof(double), stride * sizeof(double), NULL)

    cdef int run_chunk(self, Py_ssize_t chunk, int worker) except -1 nogil:
        cdef Py_ssize_t index, start = chunk * self.chunk_rows
        cdef Py_ssize_t n_rows = min(self.chunk_rows, self.n_rows - start)
        cdef double* values = <double*> self.results.data + start * self.value_size
        if not self.n_sums:
            memset(values, 0, n_rows * self.value_size * sizeof(double))
        if self.sparse is not None:
            self.predict_sparse(start, start + n_rows, worker)
        elif self.deep is not None:
            self.predict_deep(start, n_rows, worker)
        elif self.shallow is None:
            self.predict_dense(start, n_rows, worker)
        else:
            self.predict_shallow(start, start + n_rows, worker)
        if self.ensemble.n_trees > 1 and not self.n_sums:
            for index in range(n_rows * self.value_size):
                values[index] /= self.ensemble.n_trees
        return 0

    cdef int predict_shallow(self, Py_ssize_t start, Py_ssize_t end, int worker) except -1 nogil:
        cdef PredictionScratch* scratch = self.get_scratch(worker)
        reserve(&scratch.loaded, self.shallow.get_scratch_size())
        while start < end:
            self.shallow.add_block(
                self.matrix.columns,
                start,
                min(end - start, <Py_ssize_t> ROWS),
                <double*> self.results.data + start * self.shallow.n_sums,
                scratch.loaded.data,
            )
            start += ROWS
            if self.thread_pool is not None:
                self.thread_pool.check_interrupt(worker)
        return 0

    cdef int predict_sparse(self, Py_ssize_t start, Py_ssize_t end, int worker) except -1 nogil:
        cdef PredictionScratch* scratch = self.get_scratch(worker)
        cdef int32_t[SET_ROWS] leaves
        cdef Py_ssize_t index, tree
        cdef RowSet rows
        rows.stored = <uint64_t*> reserve_zeroed(
            &scratch.loaded, self.matrix.n_columns * sizeof(uint64_t)
        )
        while start < end:
            rows.count = min(end - start, <Py_ssize_t> SET_ROWS)
            for index in range(rows.count):
                rows.rows[index] = start + index if self.rows == NULL else self.rows[start + index]
            self.sparse.set_bits(&rows)
            for tree in range(self.ensemble.n_trees):
                self.sparse.traverse(self.ensemble.packed_trees[tree], &rows, leaves)
                self.store_results(tree, start, rows.count, leaves, worker)
            self.sparse.clear_bits(&rows)
            start += SET_ROWS
            if self.thread_pool is not None:
                self.thread_pool.check_interrupt(worker)
        return 0

    cdef int quantize_rows(
        self, Py_ssize_t start, Py_ssize_t n_rows, bint has_missing, Buffer* memory
    ) except -1 nogil:
        """Fill `memory` with an array of `QuantizedBlock`s, followed by their slots."""
        cdef Py_ssize_t index, n_blocks = (n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
        cdef Py_ssize_t size = self.deep.get_block_size(has_missing)
        cdef QuantizedBlock* blocks = <QuantizedBlock*> reserve(
            memory, n_blocks * (sizeof(QuantizedBlock) + size * sizeof(uint32_t))
        )
        for index in range(n_blocks):
            blocks[index] = QuantizedBlock(
                <uint32_t*> (blocks + n_blocks) + index * size,
                has_missing,
                False,
                self.matrix.columns,
                start + index * BLOCK_ROWS,
                min(n_rows - index * BLOCK_ROWS, <Py_ssize_t> BLOCK_ROWS),
            )
            if not self.deep.quantize_block(blocks + index):
                return self.quantize_rows(start, n_rows, True, memory)
        return 0

    cdef int predict_deep(self, Py_ssize_t start, Py_ssize_t n_rows, int worker) except -1 nogil:
        cdef Buffer* memory = &self.get_scratch(worker).loaded
        cdef int32_t[BLOCK_ROWS] leaves
        cdef Py_ssize_t tree, index
        cdef QuantizedBlock block
        self.quantize_rows(start, n_rows, False, memory)
        for tree in range(self.ensemble.n_trees):
            self.deep.prefetch_tree(tree, n_rows)
            for index in range((n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
                block = (<QuantizedBlock*> memory.data)[index]
                self.deep.traverse(tree, block, leaves)
                self.store_results(tree, block.start, block.n_rows, leaves, worker)
            if self.thread_pool is not None:
                self.thread_pool.check_interrupt(worker)
        return 0

    cdef int predict_dense(self, Py_ssize_t start, Py_ssize_t n_rows, int worker) except -1 nogil:
        cdef PredictionScratch* scratch = self.get_scratch(worker)
        cdef Py_ssize_t size, tree, index, count, n_trees = self.ensemble.n_trees
        if not self.is_in_place:
            size = self.matrix.n_columns * get_column_stride(n_rows) * sizeof(double)
            reserve(&scratch.loaded, size)
        cdef RowView view = self.load_view(start, n_rows, <double*> scratch.loaded.data)
        if n_rows < min(n_trees, <Py_ssize_t> MIN_BLOCK_ROWS):
            for index in range(n_rows):
                for tree in range(0, n_trees, 256):
                    count = min(n_trees - tree, <Py_ssize_t> BLOCK_ROWS)
                    self.run_block(TraversalBlock(tree, count, index, 1), view, start, worker)
            return 0
        for tree in range(n_trees):
            for index in range(0, n_rows, 256):
                count = min(n_rows - index, <Py_ssize_t> BLOCK_ROWS)
                self.run_block(TraversalBlock(tree, 1, index, count), view, start, worker)
            if n_rows >= BLOCK_ROWS and self.thread_pool is not None:
                self.thread_pool.check_interrupt(worker)
        return 0

    cdef int run_block(
        self, TraversalBlock block, RowView view, Py_ssize_t start, int worker
    ) except -1 nogil:
        cdef const PackedTree** packed_trees = self.ensemble.packed_trees + block.first_tree
        cdef int32_t[BLOCK_ROWS] leaves
        cdef Py_ssize_t index
        if not self.is_in_place or self.matrix.columns.type == FLOAT64:
            traverse_block(<double*> NULL, packed_trees, view, block, leaves)
        elif self.matrix.columns.type == FLOAT32:
            traverse_block(<float*> NULL, packed_trees, view, block, leaves)
        else:
            traverse_block(<uint8_t*> NULL, packed_trees, view, block, leaves)
        for index in range(block.n_trees):
            self.store_results(
                block.first_tree + index,
                start + block.first_row,
                block.n_rows,
                leaves + index,
                worker,
            )
        return 0

    cdef inline int store_results(
        self, Py_ssize_t tree, Py_ssize_t start, Py_ssize_t n_rows, int32_t* leaves, int worker
    ) except -1 nogil:
        cdef void* predictor = self.ensemble.trees[tree]
        cdef Py_ssize_t index, position, leaf
        if self.value_size and not (self.is_hard_voting or self.ensemble.needs_fallback):
            self.add_leaves(<TreePredictor> predictor, tree, start, n_rows, leaves)
            return 0
        cdef Py_ssize_t* leaf_results = <Py_ssize_t*> self.results.data
        if not (self.value_size or self.ensemble.needs_fallback):
            leaf_results += tree * self.n_rows + start
            for index in range(n_rows):
                leaf_results[index] = leaves[index]
            return 0
        for index in range(n_rows):
            position = start + index
            leaf = leaves[index]
            if unlikely(leaf == (<TreePredictor> predictor).packed.fallback_node):
                self.route_fallback(<TreePredictor> predictor, tree, position, worker)
            elif self.value_size:
                self.add_value(<TreePredictor> predictor, position, leaf, 1)
            else:
                leaf_results[tree * self.n_rows + position] = leaf
        return 0

    cdef inline void add_leaves(
        self,
        TreePredictor predictor,
        Py_ssize_t tree,
        Py_ssize_t start,
        Py_ssize_t n_rows,
        int32_t* leaves,
    ) noexcept nogil:
        cdef Py_ssize_t index, size = self.value_size, stride = max(self.n_sums, size)
        cdef double* sums = <double*> self.results.data + start * stride
        cdef const QuantizedNode* records
        if self.deep is None:
            for index in range(n_rows):
                leaves[index] = get_value_index(&predictor.packed, leaves[index])
        else:
            records = self.deep.trees[tree].nodes
            for index in range(n_rows):
                leaves[index] = records[leaves[index]].operand - 1
        if size == 1:
            add_leaf_values(predictor, leaves, n_rows, 1, 1, sums + tree % stride, stride)
        elif size == 2:
            add_leaf_values(predictor, leaves, n_rows, 2, 1, sums, 2)
        else:
            add_leaf_values(predictor, leaves, n_rows, size, 1, sums, size)

    cdef inline void add_value(
        self, TreePredictor predictor, Py_ssize_t position, Py_ssize_t leaf, double fraction
    ) noexcept nogil:
        cdef double* sums = <double*> self.results.data + position * self.value_size
        cdef int32_t value_index = get_value_index(&predictor.packed, leaf)
        if self.is_hard_voting:
            add_leaf_votes(predictor, value_index, fraction, sums)
        else:
            add_leaf_values(predictor, &value_index, 1, self.value_size, fraction, sums, 0)

    cdef int route_fallback(
        self, TreePredictor predictor, Py_ssize_t tree, Py_ssize_t position, int worker
    ) except -1 nogil:
        cdef FractionBuffers* buffers = &self.get_scratch(worker).buffers
        cdef Py_ssize_t index, row = position if self.rows == NULL else self.rows[position]
        if self.value_size == 0:
            index = tree * self.n_rows + position
            (<Py_ssize_t*> self.results.data)[index] = predictor.find_leaf(self.matrix.columns, row)
            return 0
        cdef Py_ssize_t n_found = predictor.find_fractions(self.matrix.columns, row, buffers)
        cdef const NodeFraction* found = <NodeFraction*> buffers.found.data
        for index in range(n_found):
            self.add_value(predictor, position, found[index].node, found[index].fraction)
        if n_found > 1000 and self.thread_pool is not None:
            self.thread_pool.check_interrupt(worker)
        return 0


def find_leaves(trees, X, n_jobs, rows=None):
    """Return leaf indexes of shape (n_rows, n_trees). A fractional row takes `missing_child`."""
    return PredictionTask(trees, X, rows).run(False, n_jobs)


def average_values(trees, X, n_jobs, rows=None, bint is_hard_voting=False):
    """Return the mean leaf value over the trees, of shape (n_rows, n_outputs, n_classes).

    With `is_hard_voting`, a leaf counts as 1 for its most probable class and 0 for the others.
    """
    cdef PredictionTask task = PredictionTask(trees, X, rows)
    task.is_hard_voting = is_hard_voting
    return task.run(True, n_jobs)


def add_values(trees, X, n_jobs, double[:, ::1] sums not None):
    """Add the scalar leaf values of tree k to column k % sums.shape[1] of `sums`."""
    cdef PredictionTask task = PredictionTask(trees, X, None)
    if task.ensemble.needs_fallback:
        raise ValueError('add_values requires trees with missing="learn".')
    check_range("value_size", (<TreePredictor> task.ensemble.trees[0]).value_size, 1, 1)
    check_size("sums.shape[0]", sums.shape[0], "X.shape[0]", task.n_rows)
    check_minimum("sums.shape[1]", sums.shape[1], 1)
    task.n_sums = sums.shape[1]
    task.results = sums.base
    task.run(True, n_jobs)


def find_leaf_fractions(TreePredictor predictor not None, X, rows):
    """Return three parallel arrays: the row, a leaf that it reaches, and its fraction there."""
    cdef PredictionTask task = PredictionTask((predictor,), X, rows)
    if not predictor.is_fractional:
        return rows, task.run(False, 1)[:, 0], np.ones(len(rows))
    if task.matrix.is_sparse:
        task.matrix.view_sparse()
    cdef PredictionScratch* scratch = task.reserve_scratch(1)
    cdef Py_ssize_t index, count, total = 0
    cdef Py_ssize_t[::1] counts = np.empty(len(rows), np.intp)
    with nogil:
        for index in range(task.n_rows):
            count = predictor.find_fractions(
                task.matrix.columns, task.rows[index], &scratch.buffers
            )
            reserve(&scratch.loaded, (total + count) * sizeof(NodeFraction))
            memcpy(
                <NodeFraction*> scratch.loaded.data + total,
                scratch.buffers.found.data,
                count * sizeof(NodeFraction),
            )
            counts[index] = count
            total += count
    leaves = move_to_numpy(&scratch.loaded, total, np.dtype([("leaf", np.intp), ("fraction", "d")]))
    return np.repeat(rows, counts), leaves["leaf"].copy(), leaves["fraction"].copy()


def compute_decision_paths(Tree tree not None, const Py_ssize_t[::1] leaves not None):
    """Return the root-to-leaf paths as the `indices` and `indptr` of a CSR matrix."""
    check_indices("leaves", leaves, tree.node_count)
    cdef const int32_t[::1] parents = tree.compute_parents()
    offsets = np.concatenate([[0], tree.compute_node_depths().take(leaves).cumsum(dtype=np.int64)])
    cdef const int64_t[::1] starts = offsets
    cdef int32_t[::1] nodes = np.empty(starts[len(leaves)], np.int32)
    cdef Py_ssize_t row, index, node
    with nogil:
        for row in range(leaves.shape[0]):
            node = leaves[row]
            for index in reversed(range(starts[row], starts[row + 1])):
                nodes[index] = node
                node = parents[node]
    return nodes.base, offsets
