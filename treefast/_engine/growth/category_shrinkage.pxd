from libc.stdint cimport int32_t


cdef struct CategorySums:
    # `count` rows of `width` numbers: a category's row count first, its weight at index
    # `first_sum - 1`, and its weighted target sums from index `first_sum`.
    double* data
    Py_ssize_t count
    Py_ssize_t width
    Py_ssize_t first_sum


cdef struct SignalEstimate:
    # How informative the categories of one feature are. A variance_ratio of 0 means not at all.
    double variance_ratio     # between categories over within them
    float singleton_discount  # multiplies the reliability of a category that has one row
    int32_t feature


cdef inline SignalEstimate inherit_estimate(
    SignalEstimate ancestor, int32_t feature
) noexcept nogil:
    """An ancestor's estimate applies only to the feature that it was made for."""
    return ancestor if ancestor.feature == feature else SignalEstimate(0, 0, feature)


cdef bint shrink_category_sums(
    CategorySums categories,
    double total_squares,
    double penalty,
    SignalEstimate* estimate,
    double* scratch,
) noexcept nogil
