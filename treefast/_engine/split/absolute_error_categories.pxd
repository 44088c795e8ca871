from libc.stdint cimport int32_t


# Write preferences[c] = f_c(a) - f_c(b) for the best pair of centers a <= b, where f_c(t) is the
# sum of w|y - t| over category c's rows. Sorted by preference, the categories have an optimal
# binary partition among their prefixes. Targets must ascend, weights must be positive, and every
# category must occur.
cdef int compute_category_preferences(
    const double* targets,
    const double* weights,
    const int32_t* categories,
    int32_t n_rows,
    int32_t n_categories,
    double* preferences,
) except -1 nogil
