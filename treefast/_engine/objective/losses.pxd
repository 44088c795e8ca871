"""Each loss with its gradient and hessian, vectorized over a batch of rows."""

from treefast._engine.support.vector_math cimport (
    clip_value,
    compute_exp_ratios,
    exp_inplace,
    log_inplace,
)


cdef enum:
    BATCH_ROWS = 256  # Sums over rows use these fixed batches, for any number of threads.


cdef enum LossKind:
    SQUARED, PINBALL, HUBER, POISSON, GAMMA, TWEEDIE, LOGISTIC, EXPONENTIAL, SOFTMAX, CUSTOM


cdef struct LossParams:
    LossKind kind
    double positive_slope  # the pinball gradient where y > prediction, or Huber's upper limit
    double negative_slope  # the same where y < prediction, or the lower limit
    double zero_slope  # the pinball gradient where y == prediction
    double power  # Tweedie's, between 1 and 2


cdef inline void compute_exponents(
    LossKind kind, const double* y, const double* predictions, Py_ssize_t count, double* exponents
) noexcept nogil:
    cdef Py_ssize_t row
    cdef double sign = -1 if kind == GAMMA else 1
    cdef double label_sign = -2 if kind == LOGISTIC or kind == EXPONENTIAL else 0
    for row in range(count):
        exponents[row] = (sign + label_sign * y[row]) * predictions[row]


cdef inline void compute_tweedie_terms(
    double power,
    const double* y,
    const double* predictions,
    Py_ssize_t count,
    double* observed,
    double* expected,
) noexcept nogil:
    """Write y and the predicted mean, each times mean^(1 - power)."""
    cdef double[BATCH_ROWS] scratch
    cdef Py_ssize_t row
    for row in range(count):
        observed[row] = (1 - power) * predictions[row]
        expected[row] = (2 - power) * predictions[row]
    exp_inplace(observed, scratch, count)
    exp_inplace(expected, scratch, count)
    for row in range(count):
        observed[row] *= y[row]


cdef inline void compute_gradients(
    LossParams loss,
    Py_ssize_t output,
    const double* y,
    const double* predictions,
    Py_ssize_t count,
    double* gradients,
    double* hessians,
) noexcept nogil:
    """Write each row's negative gradient and hessian. Non-smooth losses get a hessian of 1."""
    cdef Py_ssize_t row
    cdef double term, error_probability
    if loss.kind <= HUBER:
        for row in range(count):
            hessians[row] = 1
    elif loss.kind == TWEEDIE:
        compute_tweedie_terms(loss.power, y, predictions, count, gradients, hessians)
    elif loss.kind < SOFTMAX:
        compute_exponents(loss.kind, y, predictions, count, gradients)
        compute_exp_ratios(gradients, hessians, count)
    if loss.kind == SQUARED:
        for row in range(count):
            gradients[row] = y[row] - predictions[row]
    elif loss.kind == PINBALL:
        for row in range(count):
            term = loss.negative_slope if y[row] < predictions[row] else loss.zero_slope
            gradients[row] = loss.positive_slope if y[row] > predictions[row] else term
    elif loss.kind == HUBER:
        for row in range(count):
            gradients[row] = clip_value(
                y[row] - predictions[row], loss.negative_slope, loss.positive_slope
            )
    elif loss.kind == POISSON:
        for row in range(count):
            hessians[row] = gradients[row] / hessians[row]
            gradients[row] = y[row] - hessians[row]
    elif loss.kind == GAMMA:
        for row in range(count):
            hessians[row] = y[row] * (gradients[row] / hessians[row])
            gradients[row] = hessians[row] - 1
    elif loss.kind == TWEEDIE:
        for row in range(count):
            term = (loss.power - 1) * gradients[row] + (2 - loss.power) * hessians[row]
            gradients[row] -= hessians[row]
            hessians[row] = term
    elif loss.kind == LOGISTIC:  # The ratio is the odds of the wrong class.
        for row in range(count):
            term = 1 / (gradients[row] + hessians[row])
            error_probability = gradients[row] * term
            gradients[row] = (2 * y[row] - 1) * error_probability
            hessians[row] *= term * error_probability
    elif loss.kind == EXPONENTIAL:
        for row in range(count):
            hessians[row] = gradients[row] / hessians[row]
            gradients[row] = (2 * y[row] - 1) * hessians[row]
    else:  # SOFTMAX: `predictions` are the probabilities of the class `output`.
        for row in range(count):
            gradients[row] = (1.0 if y[row] == output else 0.0) - predictions[row]
            hessians[row] = predictions[row] * (1 - predictions[row])


cdef inline void compute_losses(
    LossParams loss, const double* y, const double* predictions, Py_ssize_t count, double* losses
) noexcept nogil:
    """Write each row's loss, omitting the terms that depend only on y."""
    cdef double[BATCH_ROWS] scratch
    cdef Py_ssize_t row
    cdef double error, slope
    if loss.kind == TWEEDIE:
        compute_tweedie_terms(loss.power, y, predictions, count, losses, scratch)
    elif HUBER < loss.kind < SOFTMAX:
        compute_exponents(loss.kind, y, predictions, count, losses)
        exp_inplace(losses, scratch, count)
    if loss.kind == SQUARED:
        for row in range(count):
            losses[row] = 0.5 * (y[row] - predictions[row]) * (y[row] - predictions[row])
    elif loss.kind == PINBALL:
        for row in range(count):
            error = y[row] - predictions[row]
            losses[row] = error * (loss.positive_slope if error > 0 else loss.negative_slope)
    elif loss.kind == HUBER:
        for row in range(count):
            slope = clip_value(y[row] - predictions[row], loss.negative_slope, loss.positive_slope)
            losses[row] = slope * (y[row] - predictions[row] - 0.5 * slope)
    elif loss.kind == POISSON:
        for row in range(count):
            losses[row] -= y[row] * predictions[row]
    elif loss.kind == GAMMA:
        for row in range(count):
            losses[row] = predictions[row] + y[row] * losses[row]
    elif loss.kind == TWEEDIE:
        for row in range(count):
            losses[row] *= 1 / (loss.power - 1)
            losses[row] += scratch[row] * (1 / (2 - loss.power))
    elif loss.kind == LOGISTIC:
        for row in range(count):
            losses[row] += 1
        log_inplace(losses, scratch, count)
    elif loss.kind == SOFTMAX:  # `predictions` are the probabilities of the true classes.
        for row in range(count):
            losses[row] = 1 / (predictions[row] + 1e-305)
        log_inplace(losses, scratch, count)


cdef inline void compute_softmax(
    const double* predictions,
    double* probabilities,
    Py_ssize_t n_classes,
    Py_ssize_t stride,
    Py_ssize_t count,
) noexcept nogil:
    cdef double[BATCH_ROWS] maximums, totals, scratch
    cdef Py_ssize_t label, row
    for row in range(count):
        maximums[row] = predictions[row]
        totals[row] = 0
    for label in range(1, n_classes):
        for row in range(count):
            maximums[row] = max(maximums[row], predictions[label * stride + row])
    for label in range(n_classes):
        for row in range(count):
            probabilities[label * stride + row] = predictions[label * stride + row] - maximums[row]
        exp_inplace(probabilities + label * stride, scratch, count)
        for row in range(count):
            totals[row] += probabilities[label * stride + row]
    for row in range(count):
        totals[row] = 1 / totals[row]
    for label in range(n_classes):
        for row in range(count):
            probabilities[label * stride + row] *= totals[row]
