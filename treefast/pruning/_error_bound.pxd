cdef class ErrorBound:
    cdef double log_confidence
    cdef double z_score
    cdef Py_ssize_t n_outputs
    cdef Py_ssize_t n_classes
    cdef const double[:, ::1] costs
    cdef bint has_costs

    cdef double estimate_leaf(self, const double* proba, double count) noexcept nogil
    cdef double estimate_output(self, const double* proba, double count) noexcept nogil
    cdef double compute_upper_limit(self, double errors, double count) noexcept nogil
