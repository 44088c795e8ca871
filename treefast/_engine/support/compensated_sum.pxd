"""Sums with about 100 bits of precision, so that their rounded value does not depend on the order.

Processes can therefore add their own rows, and get the result of a sum over all rows.
"""


cdef extern from *:
    """
    typedef double treefast_sum_lanes4 __attribute__((vector_size(32), aligned(8), may_alias));
    /* Exactly what `first + second` loses, by Knuth's two-sum, for scalars or vectors. */
    #define treefast_rounding_error(first, second) \\
        (((first) - (((first) + (second)) - (((first) + (second)) - (first)))) \\
         + ((second) - (((first) + (second)) - (first))))
    """
    ctypedef double SumLanes "treefast_sum_lanes4"  # Declared as a scalar for Cython's operators.
    double compute_rounding_error "treefast_rounding_error" (double first, double second) nogil
    SumLanes compute_lane_errors "treefast_rounding_error" (SumLanes first, SumLanes second) nogil


cdef struct CompensatedSum:
    double value
    double error  # what the rounding of `value` has lost


cdef inline void add_compensated(CompensatedSum* total, double value, double error) noexcept nogil:
    total.error += compute_rounding_error(total.value, value) + error
    total.value += value


cdef inline CompensatedSum sum_compensated(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]
    cdef double[4] errors = [0, 0, 0, 0]
    cdef SumLanes terms, lane_sums = (<SumLanes*> sums)[0], lane_errors = lane_sums
    cdef CompensatedSum total = CompensatedSum(0, 0)
    cdef Py_ssize_t start, lane, n_vectorized = count - count % 4
    for start in range(0, n_vectorized, 4):
        terms = (<const SumLanes*> (values + start))[0]
        lane_errors += compute_lane_errors(lane_sums, terms)
        lane_sums += terms
    (<SumLanes*> sums)[0], (<SumLanes*> errors)[0] = lane_sums, lane_errors
    for lane in range(4):
        add_compensated(&total, sums[lane], errors[lane])
    for start in range(n_vectorized, count):
        add_compensated(&total, values[start], 0)
    return total
