"""C4.5's estimate of a leaf's errors: the upper limit of a confidence interval."""

cimport cython
from libc.math cimport INFINITY, expm1, log, sqrt

from treefast._criterion cimport TIE_TOLERANCE
from treefast._tree cimport Tree

from statistics import NormalDist

import numpy as np


@cython.final
cdef class ErrorBound:
    """Error estimates for one tree. `costs` is None or indexed by [true, predicted] class."""

    def __cinit__(self, Tree tree not None, double confidence, costs):
        self.log_confidence = log(confidence)
        self.z_score = -NormalDist().inv_cdf(confidence)
        self.n_outputs, self.n_classes = tree.value.shape[1:]
        self.has_costs = costs is not None
        if self.has_costs:
            self.costs = np.ascontiguousarray(costs).reshape(self.n_classes, self.n_classes)

    def estimate_leaves(
        self, const double[:, :, ::1] proba not None, const double[::1] counts not None
    ):
        """Return each leaf's estimate, given its class probabilities and its row count."""
        expected_shape = len(counts), self.n_outputs, self.n_classes
        if np.shape(proba) != expected_shape:
            raise ValueError(f"proba.shape={np.shape(proba)} must equal {expected_shape}.")
        cdef double[::1] estimates = np.empty(len(counts))
        cdef Py_ssize_t index
        with nogil:
            for index in range(counts.shape[0]):
                estimates[index] = self.estimate_leaf(&proba[index, 0, 0], counts[index])
        return estimates.base

    cdef double estimate_leaf(self, const double* proba, double count) noexcept nogil:
        cdef Py_ssize_t output
        cdef double total = 0
        if count > 0:
            for output in range(self.n_outputs):
                total += self.estimate_output(proba + output * self.n_classes, count)
        return total / self.n_outputs

    cdef double estimate_output(self, const double* proba, double count) noexcept nogil:
        """With costs, each unobserved error has the mean cost of the predicted class's errors."""
        cdef Py_ssize_t label, true_class, predicted = 0
        cdef double cost, min_cost = INFINITY, errors = 0, mean_cost = 0
        for label in range(self.n_classes):
            cost = 0 if self.has_costs else -proba[label]
            for true_class in range(self.n_classes * self.has_costs):
                cost += proba[true_class] * self.costs[true_class, label]
            if cost * (1 + TIE_TOLERANCE) < min_cost:
                predicted = label
                min_cost = cost
        for true_class in range(self.n_classes):
            errors += proba[true_class] * count * (true_class != predicted)
        if not self.has_costs:
            return self.compute_upper_limit(errors, count)
        for true_class in range(self.n_classes):
            if true_class != predicted:
                mean_cost += self.costs[true_class, predicted] / (self.n_classes - 1)
        return min_cost * count + (self.compute_upper_limit(errors, count) - errors) * mean_cost

    cdef double compute_upper_limit(self, double errors, double count) noexcept nogil:
        cdef double zero_error_limit, one_error_limit, corrected, margin
        cdef double z_squared = self.z_score * self.z_score
        if errors < 1:
            zero_error_limit = -count * expm1(self.log_confidence / count)
            if errors == 0:
                return zero_error_limit
            # Interpolate between the limits for zero errors and for one.
            one_error_limit = self.compute_upper_limit(1, count)
            return zero_error_limit + errors * (one_error_limit - zero_error_limit)
        corrected = errors + 0.5
        if corrected >= count:
            return max(count, errors)
        # The upper limit of the Wilson score interval, with continuity correction.
        margin = self.z_score * sqrt(corrected * (1 - corrected / count) + z_squared / 4)
        return (corrected + z_squared / 2 + margin) / (1 + z_squared / count)
