"""Weight updates: the perceptron's epoch, and momentum SGD and Adam for the MLP."""

from cython cimport floating
from libc.math cimport fabs, fabsf, sqrt, sqrtf
from libc.stdint cimport int32_t, uint64_t

from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.size_checks cimport check_indices, check_minimum, check_size
from treefast._engine.support.splitmix64 cimport random_below

import numpy as np

cdef enum:
    LANES = 8
    CACHE_LINE = 64  # In bytes.
    PREFETCH_DISTANCE = 8  # In rows.
    MAX_PREFETCH_LINES = 8  # Per row.


cdef inline double dot(const double* first, const double* second, Py_ssize_t size) noexcept nogil:
    cdef double sums[LANES]
    cdef double total = 0
    cdef Py_ssize_t block, lane
    for lane in range(LANES):
        sums[lane] = 0
    for block in range(size // LANES):
        for lane in range(LANES):
            sums[lane] += first[LANES * block + lane] * second[LANES * block + lane]
    for lane in range(size - size % LANES, size):
        total += first[lane] * second[lane]
    total += (sums[0] + sums[2]) + (sums[4] + sums[6])
    return total + ((sums[1] + sums[3]) + (sums[5] + sums[7]))


def shuffle(int32_t[::1] order, uint64_t seed):
    cdef Py_ssize_t last, other
    with nogil:
        for last in range(order.shape[0] - 1, 0, -1):
            other = random_below(&seed, last + 1)
            order[last], order[other] = order[other], order[last]


def run_perceptron_epoch(
    const double[:, ::1] inputs,
    const double[::1] steps,
    const int32_t[::1] order,
    Py_ssize_t batch_size,
    double intercept_input,
    double[::1] coef,
    double[::1] weighted_updates,
    double n_seen,
):
    """Update `coef`, and return the number of misclassified rows and their perceptron loss.

    `steps` is each row's learning rate, signed by its class. `coef[-1]` is the intercept, whose
    input is `intercept_input`. `weighted_updates` sums the updates, each multiplied by the number
    of rows seen before it, from which the caller computes the averaged perceptron.
    """
    check_size("steps.shape[0]", steps.shape[0], "inputs.shape[0]", inputs.shape[0])
    check_size("coef.shape[0]", coef.shape[0], "inputs.shape[1] + 1", inputs.shape[1] + 1)
    check_size("len(weighted_updates)", weighted_updates.shape[0], "len(coef)", coef.shape[0])
    check_minimum("batch_size", batch_size, 1)
    check_indices("order", order, inputs.shape[0])
    cdef Py_ssize_t n_rows = order.shape[0], width = inputs.shape[1], n_misclassified = 0
    cdef Py_ssize_t batch, index, column, next_row, n_updates
    cdef Py_ssize_t line_size = CACHE_LINE // sizeof(double)
    cdef Py_ssize_t n_lines = min((width + line_size - 1) // line_size, <int> MAX_PREFETCH_LINES)
    cdef int32_t[::1] update_rows = np.empty(batch_size, np.int32)
    cdef const double* row
    cdef double margin, step, loss = 0
    with nogil:
        for batch in range((n_rows + batch_size - 1) // batch_size):
            n_updates = 0
            for index in range(batch * batch_size, min((batch + 1) * batch_size, n_rows)):
                next_row = order[min(index + <int> PREFETCH_DISTANCE, n_rows - 1)]
                prefetch(&steps[next_row])
                for column in range(n_lines):
                    prefetch(&inputs[next_row, line_size * column])
                margin = dot(&inputs[order[index], 0], &coef[0], width) + coef[width]
                margin = margin if steps[order[index]] > 0 else -margin
                if not margin > 0:
                    loss -= margin
                    update_rows[n_updates] = order[index]
                    n_updates += 1
            for index in range(n_updates):
                row, step = &inputs[update_rows[index], 0], steps[update_rows[index]]
                for column in range(width):
                    coef[column] += step * row[column]
                    weighted_updates[column] += n_seen * step * row[column]
                coef[width] += step * intercept_input
                weighted_updates[width] += n_seen * step * intercept_input
            n_misclassified += n_updates
            n_seen += min(batch_size, n_rows - batch * batch_size)
    return n_misclassified, loss


cdef inline floating flush_to_zero(floating value, floating cutoff) noexcept nogil:
    # The weights of an inactive unit decay toward subnormal numbers, whose arithmetic is slow.
    if floating is float:
        return 0 if fabsf(value) < cutoff else value
    else:
        return 0 if fabs(value) < cutoff * cutoff else value


def apply_momentum_step(
    floating[::1] values,
    floating[::1] gradient,
    floating[::1] velocity,
    double learning_rate,
    double momentum,
    bint is_nesterov,
):
    check_size("gradient.shape[0]", gradient.shape[0], "values.shape[0]", values.shape[0])
    check_size("velocity.shape[0]", velocity.shape[0], "values.shape[0]", values.shape[0])
    cdef floating rate = learning_rate, decay = momentum, cutoff = 1e-18, step
    cdef Py_ssize_t index
    with nogil:
        for index in range(values.shape[0]):
            step = flush_to_zero(decay * velocity[index] - rate * gradient[index], cutoff)
            velocity[index] = step
            step = decay * step - rate * gradient[index] if is_nesterov else step
            values[index] = flush_to_zero(values[index] + step, cutoff)


def apply_adam_step(
    floating[::1] values,
    floating[::1] gradient,
    floating[::1] means,
    floating[::1] squares,
    double learning_rate,
    double mean_decay,
    double square_decay,
    double square_gain,
    double epsilon,
):
    """Adam. With `mean_decay=0` and `square_decay=square_gain=1`, it is AdaGrad."""
    check_size("gradient.shape[0]", gradient.shape[0], "values.shape[0]", values.shape[0])
    check_size("means.shape[0]", means.shape[0], "values.shape[0]", values.shape[0])
    check_size("squares.shape[0]", squares.shape[0], "values.shape[0]", values.shape[0])
    # Copies in the arrays' precision, so that the float32 loop vectorizes without conversions.
    cdef floating rate = learning_rate, beta_1 = mean_decay, gain_1 = 1 - mean_decay
    cdef floating beta_2 = square_decay, gain_2 = square_gain, offset = epsilon
    cdef floating cutoff = 1e-15, derivative, mean, square, root
    cdef Py_ssize_t index
    with nogil:
        for index in range(values.shape[0]):
            derivative = flush_to_zero(gradient[index], cutoff)
            mean = flush_to_zero(beta_1 * means[index] + gain_1 * derivative, cutoff)
            square = beta_2 * squares[index] + gain_2 * derivative * derivative
            means[index] = mean
            squares[index] = flush_to_zero(square, cutoff * cutoff)
            if floating is float:
                root = sqrtf(square)
            else:
                root = sqrt(square)
            values[index] = flush_to_zero(values[index] - rate * mean / (root + offset), cutoff)
