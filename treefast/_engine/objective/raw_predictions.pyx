"""A booster's raw predictions during training, with their losses, gradients and hessians.

Each pass over the rows is an `Operation`. A thread takes one contiguous chunk of the rows and
processes it in batches of BATCH_ROWS, through one function that is also compiled for AVX2.
"""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from treefast._engine.data.feature_matrix cimport load_range
from treefast._engine.objective.losses cimport (
    BATCH_ROWS,
    CUSTOM,
    HUBER,
    SOFTMAX,
    LossKind,
    compute_gradients,
    compute_losses,
    compute_softmax,
)
from treefast._engine.support.compensated_sum cimport (
    CompensatedSum,
    add_compensated,
    sum_compensated,
)
from treefast._engine.support.float_bits cimport bits_to_float, float_to_bits
from treefast._engine.support.simd cimport add_four, has_avx2
from treefast._engine.support.size_checks cimport check_range, check_size
from treefast._engine.support.thread_pool cimport ThreadPool

import numpy as np

LOSS_KINDS = (
    "squared pinball huber poisson gamma tweedie logistic exponential softmax custom".split()
)

cdef enum:
    LANES = 8
    ROWS_PER_THREAD = 2048
    N_ACCUMULATORS = 4

cdef bint HAS_AVX2 = has_avx2()


cdef inline double sum_batch(const double* values, Py_ssize_t count) noexcept nogil:
    """Sum in a fixed order that the compiler can vectorize."""
    cdef double[LANES] sums
    cdef Py_ssize_t start, lane, n_vectorized = count - count % LANES
    for lane in range(LANES):
        sums[lane] = values[n_vectorized + lane] if n_vectorized + lane < count else 0
    for start in range(0, n_vectorized, 8):
        for lane in range(LANES):
            sums[lane] += values[start + lane]
    for lane in range(4):
        sums[lane] += sums[lane + 4]
    return (sums[0] + sums[2]) + (sums[1] + sums[3])


cdef inline double find_batch_maximum(const double* values, Py_ssize_t count) noexcept nogil:
    """Floats that are not negative order like their bits, and that loop is vectorized."""
    cdef int64_t max_bits = 0
    cdef Py_ssize_t index
    for index in range(count):
        max_bits = max(max_bits, float_to_bits(values[index]))
    return bits_to_float(max_bits)


cdef inline GradientMagnitudes apply_weights(
    double* gradients,
    double* hessians,
    const double* weights,
    Py_ssize_t count,
    bint needs_maximums,
) noexcept nogil:
    cdef double[BATCH_ROWS] absolute_gradients
    cdef Py_ssize_t row
    if weights != NULL:
        for row in range(count):
            gradients[row] *= weights[row]
            hessians[row] *= weights[row]
    for row in range(count):
        absolute_gradients[row] = fabs(gradients[row])
    return GradientMagnitudes(
        sum_batch(absolute_gradients, count),
        sum_batch(hessians, count),
        count if weights == NULL else sum_batch(weights, count),
        find_batch_maximum(absolute_gradients, count) if needs_maximums else 0,
        find_batch_maximum(hessians, count) if needs_maximums else 0,
    )


cdef enum Operation:
    GRADIENTS, WEIGHTED_GRADIENTS, LEAF_SUMS, PROBABILITIES, ADD_LEAF_VALUES, LOSS_SUMS


cdef struct BatchTask:
    # One operation on `count` rows from `start`. Each operation reads only the fields it needs.
    Operation operation
    void* predictions
    Py_ssize_t output  # the index of one output of the raw predictions
    Py_ssize_t n_subsets
    Py_ssize_t start
    Py_ssize_t count
    double* results
    const int32_t* leaves
    const double* leaf_values
    Py_ssize_t n_chunks
    Py_ssize_t n_sums  # the length of each chunk's results, for LEAF_SUMS
    bint is_newton
    bint needs_maximums
    GradientMagnitudes magnitudes


cdef inline const double* get_batch_weights(
    RawPredictions predictions, Py_ssize_t start
) noexcept nogil:
    if predictions.weights == NULL:
        return NULL
    return predictions.weights + start


cdef inline void load_subset_weights(
    RawPredictions predictions, const BatchTask* task, uint8_t subset, double* weights
) noexcept nogil:
    """Write the batch's weights, with zero for the rows outside `subset`."""
    cdef const double* row_weights = get_batch_weights(predictions, task.start)
    cdef const uint8_t* subset_ids = predictions.subset_ids
    cdef Py_ssize_t row, start = task.start, count = task.count
    for row in range(count):
        weights[row] = 1 if row_weights == NULL else row_weights[row]
    for row in range(0 if subset_ids == NULL else count):
        weights[row] = weights[row] if subset_ids[start + row] == subset else 0


cdef inline void add_to_leaves(
    RawPredictions predictions, const BatchTask* task, double* gradients, double* hessians
) noexcept nogil:
    """Consecutive rows use different accumulators, which avoids store-to-load dependencies."""
    cdef double[BATCH_ROWS] weights
    cdef double[4 * BATCH_ROWS] terms
    cdef const int32_t* leaves = task.leaves + task.start
    cdef Py_ssize_t row, lane, count = task.count
    cdef double* sums = task.results
    cdef double* accumulators[N_ACCUMULATORS]
    load_subset_weights(predictions, task, 0, weights)
    for row in range(count):
        terms[4 * row] = weights[row]
        terms[4 * row + 1] = weights[row] * gradients[row]
        terms[4 * row + 2] = weights[row] * gradients[row] * gradients[row]
        terms[4 * row + 3] = weights[row] * hessians[row]
    for row in range(0, count - 3, 4):
        for lane in range(N_ACCUMULATORS):
            accumulators[lane] = sums + 4 * (
                N_ACCUMULATORS * <Py_ssize_t> leaves[row + lane] + lane
            )
        for lane in range(N_ACCUMULATORS):
            add_terms(accumulators[lane], terms + 4 * (row + lane))
    for row in range(count - count % N_ACCUMULATORS, count):
        add_terms(sums + 4 * N_ACCUMULATORS * <Py_ssize_t> leaves[row], terms + 4 * row)


cdef inline void add_terms(double* sums, const double* terms) noexcept nogil:
    add_four(sums, terms[0], terms[1], terms[2], terms[3])


cdef inline void compute_batch_gradients(
    RawPredictions predictions, BatchTask* task
) noexcept nogil:
    cdef double[BATCH_ROWS] y, gradients, hessians
    cdef LossParams loss = predictions.loss
    cdef const double* values = &predictions.raw_values[task.output, task.start]
    cdef const double* weights = get_batch_weights(predictions, task.start)
    cdef double* pairs = task.results
    cdef Py_ssize_t row, count = task.count
    if loss.kind == SOFTMAX:
        values = &predictions.probabilities[task.output, task.start]
    if loss.kind == CUSTOM:
        for row in range(count):
            gradients[row] = predictions.custom_gradients[task.output, task.start + row, 0]
            hessians[row] = predictions.custom_gradients[task.output, task.start + row, 1]
    else:
        load_range(predictions.targets.columns, task.start, count, y)
        compute_gradients(loss, task.output, y, values, count, gradients, hessians)
    if task.operation == LEAF_SUMS:
        add_to_leaves(predictions, task, gradients, hessians)
        return
    if task.operation == WEIGHTED_GRADIENTS:
        for row in range(0 if task.is_newton else count):
            hessians[row] = 1
        task.magnitudes = apply_weights(gradients, hessians, weights, count, task.needs_maximums)
        if not predictions.has_hessians(task.is_newton):
            memcpy(pairs, gradients, count * sizeof(double))
            return
    for row in range(count):
        pairs[2 * row] = gradients[row]
        pairs[2 * row + 1] = hessians[row]


cdef inline void sum_batch_losses(
    RawPredictions predictions, const BatchTask* task, CompensatedSum* totals
) noexcept nogil:
    """Write the weighted loss sum and the weight sum of each subset."""
    cdef double[BATCH_ROWS] y, losses, terms, weights
    cdef const double* values = &predictions.raw_values[0, task.start]
    cdef Py_ssize_t row, subset, count = task.count
    load_range(predictions.targets.columns, task.start, count, y)
    if predictions.loss.kind == SOFTMAX:
        for row in range(count):
            terms[row] = predictions.probabilities[<Py_ssize_t> y[row], task.start + row]
        values = terms
    compute_losses(predictions.loss, y, values, count, losses)
    for subset in range(task.n_subsets):
        load_subset_weights(predictions, task, subset, weights)
        for row in range(count):
            terms[row] = weights[row] * losses[row]
        totals[2 * subset] = sum_compensated(terms, count)
        if predictions.weights == NULL:
            totals[2 * subset + 1] = CompensatedSum(sum_batch(weights, count), 0)
        else:
            totals[2 * subset + 1] = sum_compensated(weights, count)


cdef inline void run_operation(RawPredictions predictions, BatchTask* task) noexcept nogil:
    cdef double* values = &predictions.raw_values[0, task.start]
    cdef const int32_t* leaves
    cdef const double* leaf_values = task.leaf_values
    cdef double[BATCH_ROWS] increments
    cdef Py_ssize_t row, count = task.count
    if task.operation <= LEAF_SUMS:
        compute_batch_gradients(predictions, task)
    elif task.operation == PROBABILITIES:
        compute_softmax(
            values,
            &predictions.probabilities[0, task.start],
            predictions.n_outputs,
            predictions.n_rows,
            count,
        )
    elif task.operation == ADD_LEAF_VALUES:
        leaves = task.leaves + task.start
        values += task.output * predictions.n_rows
        for row in range(count):
            increments[row] = leaf_values[leaves[row]]
        for row in range(count):
            values[row] += increments[row]
    elif task.operation == LOSS_SUMS:
        sum_batch_losses(
            predictions,
            task,
            <CompensatedSum*> task.results + task.start // BATCH_ROWS * 2 * task.n_subsets,
        )


@cython.callspec("TREEFAST_AVX2")
cdef void run_operation_avx2(BatchTask* task) noexcept nogil:
    run_operation(<RawPredictions> task.predictions, task)


cdef void run_batch(BatchTask* task) noexcept nogil:
    if HAS_AVX2:
        run_operation_avx2(task)
    else:
        run_operation(<RawPredictions> task.predictions, task)


cdef int run_chunk(void* context, Py_ssize_t chunk, int worker) except -1 nogil:
    cdef BatchTask task = (<BatchTask*> context)[0]
    cdef Py_ssize_t n_rows = (<RawPredictions> task.predictions).n_rows
    cdef Py_ssize_t batch, n_batches = (n_rows - 1) // BATCH_ROWS + 1
    cdef double* results = task.results
    if task.operation == LEAF_SUMS:
        task.results += chunk * task.n_sums
    for batch in range(
        n_batches * chunk // task.n_chunks, n_batches * (chunk + 1) // task.n_chunks
    ):
        task.start = batch * BATCH_ROWS
        task.count = min(n_rows - task.start, <Py_ssize_t> BATCH_ROWS)
        if task.operation == GRADIENTS:
            task.results = results + 2 * task.start
        run_batch(&task)
    return 0


cdef int run_on_all_rows(
    RawPredictions predictions, BatchTask* task, ThreadPool thread_pool
) except -1:
    task.predictions = <void*> predictions
    if task.operation != LEAF_SUMS:
        task.n_chunks = min(
            <Py_ssize_t> thread_pool.size, predictions.n_rows // ROWS_PER_THREAD + 1
        )
    with nogil:
        thread_pool.run(run_chunk, task, task.n_chunks)
    return 0


@cython.final
cdef class RawPredictions:
    """Wraps `values`, of shape (n_outputs, n_rows), and updates it in place.

    `y` is a column of numeric targets or class indexes. A row's subset id is 0 for training, 1 for
    validation and 2 for out-of-bag.
    """

    def __cinit__(self, str kind, y, const double[::1] weights, double[:, ::1] values not None):
        self.loss.kind = <LossKind> <int> LOSS_KINDS.index(kind)
        self.targets = FeatureMatrix(y)
        self.raw_values = values
        self.n_outputs, self.n_rows = values.shape[0], values.shape[1]
        check_size("len(y)", len(y), "values.shape[1]", self.n_rows)
        if weights is not None:
            check_size("len(weights)", len(weights), "values.shape[1]", self.n_rows)
            self.weight_array = weights
            self.weights = &weights[0]
        if self.loss.kind == SOFTMAX:
            check_range("y.min()", y.min(), 0, self.n_outputs - 1)
            check_range("y.max()", y.max(), 0, self.n_outputs - 1)
            self.probabilities = np.empty_like(self.values)

    @property
    def values(self):
        return self.raw_values.base

    def get_probabilities(self):
        """Return the softmax of `values`, as of the last `update_probabilities`."""
        return self.probabilities.base

    def set_subset_ids(self, const uint8_t[::1] subset_ids not None):
        check_size("len(subset_ids)", len(subset_ids), "n_rows", self.n_rows)
        check_range("max(subset_ids)", np.max(subset_ids), 0, N_SUBSETS - 1)
        self.subset_array = subset_ids
        self.subset_ids = &subset_ids[0]

    def set_slopes(self, double positive_slope, double negative_slope, double zero_slope=0):
        self.loss = LossParams(self.loss.kind, positive_slope, negative_slope, zero_slope, 0)

    def set_tweedie_power(self, double power):
        self.loss.power = power

    def set_gradient_pairs(self, pairs):
        """Set the gradients and hessians of the "custom" loss."""
        expected = self.n_outputs, self.n_rows, 2
        if pairs.shape != expected:
            raise ValueError(f"pairs.shape={pairs.shape} must equal {expected}.")
        self.custom_gradients = pairs

    def update_probabilities(self, ThreadPool thread_pool not None):
        """For the "softmax" loss, this must be called after each change of `values`."""
        cdef BatchTask task
        task.operation = PROBABILITIES
        if self.loss.kind == SOFTMAX:
            run_on_all_rows(self, &task, thread_pool)

    def add_leaf_values(
        self,
        Py_ssize_t output,
        const int32_t[::1] leaves,
        const double[::1] leaf_values,
        ThreadPool thread_pool,
    ):
        """Add `leaf_values[leaves[row]]` to each row's raw prediction for `output`."""
        cdef BatchTask task
        task.operation, task.output = ADD_LEAF_VALUES, output
        task.leaves, task.leaf_values = &leaves[0], &leaf_values[0]
        run_on_all_rows(self, &task, thread_pool)

    def compute_gradient_pairs(self, Py_ssize_t output, ThreadPool thread_pool not None):
        """Return each row's unweighted (gradient, hessian)."""
        cdef double[:, ::1] pairs = np.empty((self.n_rows, 2))
        cdef BatchTask task
        task.operation, task.output, task.results = GRADIENTS, output, &pairs[0, 0]
        run_on_all_rows(self, &task, thread_pool)
        return pairs.base

    def sum_by_leaf(
        self,
        Py_ssize_t output,
        const int32_t[::1] leaves,
        Py_ssize_t n_nodes,
        ThreadPool thread_pool not None,
    ):
        """Return each node's weighted training sums of (1, gradient, gradient^2, hessian)."""
        cdef BatchTask task
        # The chunks do not depend on the number of threads, so neither does the rounding.
        task.n_chunks = self.n_rows // max(<Py_ssize_t> ROWS_PER_THREAD, 64 * n_nodes) + 1
        task.n_sums = n_nodes * N_ACCUMULATORS * 4
        cdef double[:, :, :, ::1] sums = np.zeros((task.n_chunks, n_nodes, N_ACCUMULATORS, 4))
        task.operation, task.output, task.leaves = LEAF_SUMS, output, &leaves[0]
        task.results = &sums[0, 0, 0, 0]
        run_on_all_rows(self, &task, thread_pool)
        return sums.base.sum(axis=(0, 2))

    def sum_losses(self, Py_ssize_t n_subsets, ThreadPool thread_pool not None):
        """Return the compensated sums of each subset's weighted losses and then of its weights.

        The result has shape (2 * n_subsets, 2), for subsets 0 to n_subsets - 1.
        """
        cdef Py_ssize_t batch, index, n_batches = (self.n_rows - 1) // BATCH_ROWS + 1
        cdef double[:, :, ::1] sums = np.empty((n_batches, 2 * n_subsets, 2))
        cdef BatchTask task
        task.operation, task.n_subsets, task.results = LOSS_SUMS, n_subsets, &sums[0, 0, 0]
        run_on_all_rows(self, &task, thread_pool)
        cdef CompensatedSum* totals = <CompensatedSum*> task.results
        for batch in range(1, n_batches):
            for index in range(2 * n_subsets):
                add_compensated(totals + index, sums[batch, index, 0], sums[batch, index, 1])
        return sums.base[0]

    cdef bint has_hessians(self, bint is_newton) noexcept nogil:
        """Whether the weighted hessians can differ from 1."""
        return self.weights != NULL or (is_newton and self.loss.kind > HUBER)

    cdef GradientMagnitudes compute_weighted_gradients(
        self,
        Py_ssize_t output,
        Py_ssize_t start,
        Py_ssize_t count,
        bint is_newton,
        bint needs_maximums,
        double* pairs,
    ) noexcept nogil:
        """Write the `RowGradients.values` of at most BATCH_ROWS rows to `pairs`.

        Unless `is_newton`, a row's hessian is its weight. The result's maximums are zero unless
        `needs_maximums`: only the scales of category shrinkage use them.
        """
        cdef BatchTask task
        task.operation, task.predictions = WEIGHTED_GRADIENTS, <void*> self
        task.output, task.results = output, pairs
        task.start, task.count = start, count
        task.is_newton, task.needs_maximums = is_newton, needs_maximums
        run_batch(&task)
        return task.magnitudes
