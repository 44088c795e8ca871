from libc.stdint cimport int32_t, uint8_t

from treefast._criterion cimport Impurity


cdef struct Regularization:
    # Of a Newton step: the targets are gradient / hessian, and the weights are the hessians.
    double l1
    double l2
    double min_split_gain
    double min_child_weight


cdef class Targets:
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t n_outputs
    cdef readonly Py_ssize_t n_classes  # the maximum over the outputs; 1 for regression
    cdef double weight_unit             # sample_weight is `weights` times this
    cdef double total_weight
    cdef double min_weight              # of the positive `weights`
    cdef double max_weight
    cdef bint has_integer_weights
    cdef Impurity impurity
    cdef const int32_t* labels          # for classification
    cdef const double* values           # for regression
    cdef const double* weights          # NULL if all positive weights are equal
    cdef const uint8_t* has_weight      # NULL if every weight is positive
    cdef const int32_t* codes           # (weight - 1) << 16 | label, for small integer weights
    cdef bint is_regularized
    cdef Regularization regularization  # in the units of sample_weight
    cdef list arrays

    cdef int set_weights(self, const double[::1] weights) except -1
    cdef int set_codes(self) except -1


cdef inline int32_t decode_label(int32_t code) noexcept nogil:
    return code & 0xFFFF


cdef inline int32_t decode_count(int32_t code) noexcept nogil:
    return (code >> 16) + 1


cdef inline double get_row_weight(
    Targets targets, const int32_t* rows, const double* fractions, Py_ssize_t position
) noexcept nogil:
    cdef double weight = 1 if targets.weights == NULL else targets.weights[rows[position]]
    return weight if fractions == NULL else weight * fractions[position]
