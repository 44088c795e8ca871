"""The training rows in a tree's leaves, and the quantiles of their targets over a forest."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, uint64_t
from libc.string cimport memcpy, memset

from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.lanes cimport as_doubles, make_doubles
from treefast._engine.support.memory cimport Buffer, new_array, release, reserve
from treefast._engine.support.simd cimport has_avx2
from treefast._engine.support.size_checks cimport (
    check_indices,
    check_minimum,
    check_range,
    check_size,
)
from treefast._engine.support.splitmix64 cimport random_bits
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast.ensemble.quantile_selection cimport (
    Distribution,
    Interpolation,
    reserve_arrays,
    select_quantiles,
)

import numpy as np

INTERPOLATIONS = "linear", "lower", "higher", "midpoint", "nearest"

cdef enum:
    TASK_ROWS = 32
    COPIED_ROWS = 24  # A copy of this constant size has no branch, so smaller leaves use it too.

cdef bint HAS_AVX2 = has_avx2()


cdef struct SampleView:
    const int32_t* starts  # or NULL
    const int32_t* rows
    const double* targets
    const double* weights  # or NULL
    Py_ssize_t n_nodes
    Py_ssize_t n_samples
    bint is_last_of_load  # Consecutive trees that share their targets are loaded in one loop.


cdef struct SampleRange:
    int32_t start  # in `SampleView.rows`, or the training row itself if there are no `starts`
    int32_t count


@cython.final
cdef class LeafSamples:
    """Leaf k holds `rows[starts[k]:starts[k + 1]]`, or only `rows[k]` if `starts` is None.

    The rows index `targets`, of shape (n_rows, n_outputs), and `weights`, which may be None. The
    trees of one fit share those two arrays.
    """

    cdef readonly object starts, rows, targets, weights
    cdef SampleView view
    cdef Py_ssize_t n_outputs

    def __cinit__(self, starts, rows not None, targets not None, weights):
        cdef const int32_t[::1] start_view = starts, row_view = rows
        cdef const double[:, ::1] target_view = targets
        cdef const double[::1] weight_view = weights
        check_minimum("len(rows)", len(rows), 1)
        check_minimum("targets.size", targets.size, 1)
        check_indices("rows", row_view, len(targets))
        self.view = SampleView(
            NULL, &row_view[0], &target_view[0, 0], NULL, len(rows), len(rows), True
        )
        if starts is not None:
            check_minimum("len(starts)", len(starts), 2)
            check_indices("starts", start_view, len(rows) + 1)
            check_minimum("the smallest difference of starts", np.diff(starts).min(), 0)
            self.view.starts, self.view.n_nodes = &start_view[0], len(starts) - 1
        if weights is not None:
            check_size("len(weights)", len(weights), "len(targets)", len(targets))
            self.view.weights = &weight_view[0]
        self.starts, self.rows, self.targets, self.weights = starts, rows, targets, weights
        self.n_outputs = target_view.shape[1]
        for array in starts, rows, targets, weights:
            if array is not None:
                array.flags.writeable = False

    def __reduce__(self):
        return LeafSamples, (self.starts, self.rows, self.targets, self.weights)

    @property
    def n_nodes(self):
        return self.view.n_nodes


cdef struct LeafSampler:
    double step  # the weight between two samples
    double distance  # the weight until the next sample
    Py_ssize_t position, end  # in the result


def draw_leaf_rows(
    const int32_t[::1] rows not None,
    const Py_ssize_t[::1] leaves not None,
    const int32_t[::1] counts not None,
    const double[::1] weights not None,
    Py_ssize_t n_nodes,
    Py_ssize_t max_samples,
    uint64_t seed,
):
    """Return the `starts` and `rows` of `LeafSamples`, with at most `max_samples` rows in a leaf.

    The other arrays describe `rows`. A leaf takes as many samples as the sum of its `counts`, by
    systematic sampling in proportion to `weights`. With `weights` equal to `counts` and no binding
    limit, each row thus appears `counts` times.
    """
    for name, array in ("leaves", leaves), ("counts", counts), ("weights", weights):
        check_size(f"len({name})", len(array), "len(rows)", len(rows))
    check_indices("leaves", leaves, n_nodes)
    check_minimum("max_samples", max_samples, 1)
    check_minimum("min(counts)", np.min(counts), 0)
    cdef Py_ssize_t index, node, size, n_samples = 0
    cdef list owner = []
    cdef LeafSampler* samplers = <LeafSampler*> new_array(owner, n_nodes * sizeof(LeafSampler))
    cdef LeafSampler* sampler
    cdef int32_t[::1] starts = np.zeros(n_nodes + 1, np.int32)
    with nogil:
        memset(samplers, 0, n_nodes * sizeof(LeafSampler))
        for index in range(rows.shape[0]):
            samplers[leaves[index]].step += weights[index]
            samplers[leaves[index]].end += counts[index]
        for node in range(n_nodes):
            sampler = samplers + node
            size = min(sampler.end, max_samples)
            sampler.step /= max(size, 1)
            # With 32 random bits, subtracting integer weights from the distance is exact.
            sampler.distance = sampler.step * ((random_bits(&seed) >> 32) + 1) / 4294967296.0
            sampler.position = n_samples
            n_samples += 1 if max_samples == 1 else size
            sampler.end = starts[node + 1] = n_samples
    check_range("the number of samples", n_samples, 1, INT32_MAX)
    cdef int32_t[::1] samples = np.full(n_samples, rows[0], np.int32)
    with nogil:
        for index in range(rows.shape[0]):
            sampler = samplers + leaves[index]
            sampler.distance -= weights[index]
            while sampler.position < sampler.end:
                samples[sampler.position] = rows[index]  # Kept if rounding skips the last sample.
                if sampler.distance > 0:
                    break
                sampler.position += 1
                sampler.distance += sampler.step
    return None if max_samples == 1 else starts.base, samples.base


@cython.final
cdef class QuantileTask:
    """The arguments and results of `compute_quantiles`."""

    cdef SampleView* trees
    cdef const Py_ssize_t[::1, :] leaves
    cdef const double[::1] quantiles
    cdef Interpolation interpolation
    cdef bint weighted_leaves
    cdef bint is_weighted  # `weighted_leaves`, or some tree has weights
    cdef double[:, :, ::1] results
    cdef ThreadPool thread_pool

    cdef inline void find_ranges(
        self, Py_ssize_t first_row, Py_ssize_t n_rows, SampleRange* ranges, Py_ssize_t* sizes
    ) noexcept nogil:
        """Write each row's range in each tree, and add their counts to the row's size."""
        cdef Py_ssize_t index, row, leaf, n_trees = self.leaves.shape[1]
        cdef const Py_ssize_t* leaves
        cdef SampleView tree
        cdef const Py_ssize_t* next_leaves
        cdef const SampleView* next_tree
        cdef const int32_t* next_entries
        cdef SampleRange found
        for index in range(n_trees):
            tree, leaves = self.trees[index], &self.leaves[first_row, index]
            next_tree = self.trees + min(index + 2, n_trees - 1)  # the one to prefetch
            next_leaves = &self.leaves[first_row, next_tree - self.trees]
            next_entries = next_tree.rows if next_tree.starts == NULL else next_tree.starts
            for row in range(0, n_rows, 8):
                prefetch(leaves + TASK_ROWS + row)
            for row in range(n_rows):
                prefetch(next_entries + next_leaves[row])
                leaf = leaves[row]
                if not 0 <= leaf < tree.n_nodes:
                    found = SampleRange(0, 0)
                elif tree.starts == NULL:
                    found = SampleRange(tree.rows[leaf], 1)
                else:
                    found.start = tree.starts[leaf]
                    found.count = tree.starts[leaf + 1] - found.start
                    prefetch(tree.rows + found.start)
                ranges[row * n_trees + index] = found
                sizes[row] += found.count

    cdef inline void gather_targets(
        self, const SampleRange* ranges, Py_ssize_t output, Distribution* distribution
    ) noexcept nogil:
        cdef const SampleView* trees = self.trees
        cdef const SampleView* tree
        cdef Py_ssize_t index, start, count, first = 0, size = 0, n_trees = self.leaves.shape[1]
        cdef int32_t* rows = distribution.order
        distribution.unit = 1
        for index in range(n_trees):
            tree, start, count = trees + index, ranges[index].start, ranges[index].count
            if tree.starts == NULL:
                rows[size] = start
            elif count <= COPIED_ROWS <= tree.n_samples - start:
                memcpy(rows + size, tree.rows + start, COPIED_ROWS * sizeof(int32_t))
            else:
                memcpy(rows + size, tree.rows + start, count * sizeof(int32_t))
            size += count
            if tree.is_last_of_load:
                self.load_targets(tree, output, first, size, distribution)
                first = size

    cdef inline void load_targets(
        self,
        const SampleView* tree,
        Py_ssize_t output,
        Py_ssize_t start,
        Py_ssize_t end,
        Distribution* distribution,
    ) noexcept nogil:
        """Load the values and weights of the training rows in `order[start:end]`."""
        cdef int32_t* rows = distribution.order
        cdef const double* targets = tree.targets + output
        cdef double* values = distribution.values
        cdef double* weights = distribution.weights
        cdef double total = 0, unit = 1
        cdef Py_ssize_t index, n_outputs = self.results.shape[1]
        memset(rows + end, 0, 4 * sizeof(int32_t))
        for index in range(start, end, 4):
            as_doubles(values + index)[0] = make_doubles(
                targets[rows[index] * n_outputs],
                targets[rows[index + 1] * n_outputs],
                targets[rows[index + 2] * n_outputs],
                targets[rows[index + 3] * n_outputs],
            )
        for index in range(start, end * self.is_weighted):
            weights[index] = 1
        if tree.weights != NULL:
            for index in range(start, end):
                weights[index] = tree.weights[rows[index]]
                unit = min(unit, weights[index])
        if self.weighted_leaves:
            for index in range(start, end):
                total += weights[index]
            for index in range(start, end):
                weights[index] /= total
            unit /= total
        distribution.unit = min(distribution.unit, unit)

    cdef inline int predict_rows(self, Py_ssize_t task, Buffer* memory, int worker) except -1 nogil:
        cdef Py_ssize_t row, output, first_row = task * TASK_ROWS, n_trees = self.leaves.shape[1]
        cdef Py_ssize_t n_rows = min(self.leaves.shape[0] - first_row, <Py_ssize_t> TASK_ROWS)
        cdef Py_ssize_t[TASK_ROWS] sizes
        cdef Distribution distribution
        cdef SampleRange* ranges = <SampleRange*> reserve(
            memory, n_rows * n_trees * sizeof(SampleRange)
        )
        memset(sizes, 0, sizeof(sizes))
        self.find_ranges(first_row, n_rows, ranges, sizes)
        distribution.is_weighted = self.is_weighted
        for row in range(n_rows):
            reserve_arrays(&distribution, memory + 1, sizes[row])
            for output in range(self.results.shape[1] * (distribution.size > 0)):
                self.gather_targets(ranges + row * n_trees, output, &distribution)
                select_quantiles(
                    &distribution,
                    &self.quantiles[0],
                    self.quantiles.shape[0],
                    self.interpolation,
                    &self.results[first_row + row, output, 0],
                )
                if distribution.size > 10_000:
                    self.thread_pool.check_interrupt(worker)
        return 0


@cython.callspec("TREEFAST_AVX2")
cdef int predict_rows_avx2(
    void* context, Py_ssize_t task, Buffer* memory, int worker
) except -1 nogil:
    return (<QuantileTask> context).predict_rows(task, memory, worker)


cdef int run_task(void* context, Py_ssize_t task, int worker) except -1 nogil:
    cdef Buffer[2] memory = [Buffer(NULL, 0), Buffer(NULL, 0)]
    try:
        if HAS_AVX2:
            predict_rows_avx2(context, task, memory, worker)
        else:
            (<QuantileTask> context).predict_rows(task, memory, worker)
    finally:
        release(memory, sizeof(memory))
    return 0


def compute_quantiles(
    tuple trees not None,
    const Py_ssize_t[::1, :] leaves not None,
    const double[::1] quantiles not None,
    str interpolation,
    bint weighted_leaves,
    ThreadPool thread_pool not None,
):
    """Return the ascending `quantiles` of each row, of shape (n_rows, n_outputs, n_quantiles).

    `leaves[row, k]` is a node of the `LeafSamples` `trees[k]`, or -1 to leave that tree out. A row
    without samples is NaN. With `weighted_leaves`, each leaf has a total weight of 1.
    """
    check_minimum("len(trees)", len(trees), 1)
    check_minimum("len(quantiles)", len(quantiles), 1)
    check_size("leaves.shape[1]", leaves.shape[1], "len(trees)", len(trees))
    cdef QuantileTask task = QuantileTask()
    cdef LeafSamples tree, first = <LeafSamples?> trees[0]
    cdef Py_ssize_t index
    cdef SampleView* previous
    cdef list owner = []
    task.trees = <SampleView*> new_array(owner, len(trees) * sizeof(SampleView))
    for index in range(len(trees)):
        tree = <LeafSamples?> trees[index]
        check_size("n_outputs", tree.n_outputs, "that of tree 0", first.n_outputs)
        task.trees[index] = tree.view
        task.is_weighted |= weighted_leaves or tree.weights is not None
        if index and not weighted_leaves:
            previous = task.trees + index - 1
            previous.is_last_of_load = (
                previous.targets != tree.view.targets or previous.weights != tree.view.weights
            )
    task.leaves, task.quantiles, task.thread_pool = leaves, quantiles, thread_pool
    task.interpolation = <Interpolation> <int> INTERPOLATIONS.index(interpolation)
    task.weighted_leaves = weighted_leaves
    results = np.full((leaves.shape[0], first.n_outputs, len(quantiles)), np.nan)
    task.results = results
    with nogil:
        thread_pool.run(run_task, <void*> task, (leaves.shape[0] + TASK_ROWS - 1) // TASK_ROWS)
    return results
