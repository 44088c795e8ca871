"""The targets and sample weights of a fit."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX

from treefast._criterion cimport ABSOLUTE_ERROR, ENTROPY, GINI, POISSON, SQUARED_ERROR
from treefast._engine.support.size_checks cimport check_size

import numpy as np

IMPURITIES = {
    "gini": GINI,
    "entropy": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}

cdef enum:
    MAX_CODED_CLASSES = 128
    MAX_CODED_WEIGHT = 1 << 15


cdef class Targets:
    """Class indexes or regression targets of shape (n_rows, n_outputs), and optional weights.

    `regularization` has the fields of `Regularization`. It requires one output and squared error.
    """

    def __cinit__(self, str impurity, y, weights, Py_ssize_t n_classes=1, regularization=None):
        cdef const int32_t[:, ::1] labels
        cdef const double[:, ::1] values
        self.impurity = IMPURITIES[impurity]
        self.n_rows, self.n_outputs = y.shape
        self.n_classes = n_classes
        self.weight_unit = self.min_weight = self.max_weight = 1
        self.has_integer_weights = True
        self.total_weight = self.n_rows
        self.arrays = [y]
        self.is_regularized = regularization is not None
        if self.is_regularized:
            self.regularization = regularization
        if self.impurity <= ENTROPY:
            labels = y
            self.labels = &labels[0, 0]
        else:
            values = y
            self.values = &values[0, 0]
        if weights is not None:
            self.set_weights(weights)
        if self.labels != NULL and self.n_outputs == 1 and n_classes <= MAX_CODED_CLASSES:
            if self.has_integer_weights:
                self.set_codes()

    cdef int set_weights(self, const double[::1] weights) except -1:
        cdef uint8_t[::1] has_weight = np.empty(self.n_rows, np.uint8)
        cdef double weight, min_weight = INFINITY, max_weight = 0, total = 0
        cdef double[2] zero_offset = [INFINITY, 0]  # Avoids an unpredictable branch.
        cdef Py_ssize_t row, n_active = 0
        cdef bint is_integer = True
        check_size("len(sample_weight)", len(weights), "len(y)", self.n_rows)
        with nogil:
            for row in range(self.n_rows):
                weight = weights[row]
                has_weight[row] = weight > 0
                n_active += weight > 0
                total += weight
                is_integer &= <int32_t> min(weight, <double> MAX_CODED_WEIGHT) == weight
                max_weight = max(max_weight, weight)
                min_weight = min(min_weight, weight + zero_offset[weight > 0])
        if n_active == 0:
            raise ValueError("sample_weight must be positive for at least one row, got only zeros.")
        if n_active < self.n_rows:
            self.has_weight = &has_weight[0]
            self.arrays.append(has_weight)
        if min_weight == max_weight:
            self.weight_unit = max_weight
            self.total_weight = n_active
            return 0
        if not 1e-6 < max_weight < 1e6 or min_weight < 1e-100:
            # Products of such weights could overflow or underflow. Scaling by 2^k is exact.
            exponent = np.frexp(max_weight)[1] - 1
            self.weight_unit = np.ldexp(1.0, exponent)
            weights = np.ldexp(weights, -exponent).clip(1e-100) * has_weight.base
            total = weights.base.sum()
            min_weight = max(min_weight / self.weight_unit, 1e-100)
            max_weight /= self.weight_unit
        self.weights = &weights[0]
        self.total_weight = total
        self.min_weight = min_weight
        self.max_weight = max_weight
        self.has_integer_weights = is_integer and total < INT32_MAX
        self.arrays.append(weights)
        return 0

    cdef int set_codes(self) except -1:
        if self.weights == NULL:
            self.codes = self.labels
            return 0
        cdef int32_t[::1] codes = np.empty(self.n_rows, np.int32)
        cdef const double* weights = self.weights
        cdef const int32_t* labels = self.labels
        cdef Py_ssize_t row
        with nogil:
            for row in range(self.n_rows):
                codes[row] = (<int32_t> weights[row] - 1) * 0x10000 + labels[row]
        self.codes = &codes[0]
        self.arrays.append(codes)
        return 0
