"""The best split found for a node, as either search reports it."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from treefast._engine.growth.category_shrinkage cimport SignalEstimate


cdef enum Routing:
    # The cheapest way for the exact search to find each row's child under a numeric split.
    ROUTE_BY_VALUE     # compare the raw value with the threshold
    ROUTE_BY_POSITION  # the first `n_left` rows in sorted order go left
    ROUTE_BY_RANK      # ranks from `min_right_rank` up go right
    ROUTE_BY_BITS      # the positions in `right_rows` go right
    ALREADY_ROUTED     # the search has written the children


cdef enum:
    ROWS_NOT_FOUND = -2  # as `max_left_row`: `assign_children` must find the rows by their ranks


cdef struct SplitRecord:
    double gain  # negative while there is no candidate
    double left_weight
    double score             # what splits are compared by; see `compute_score`
    SignalEstimate estimate  # has a variance_ratio of 0 unless the categories were shrunk
    double information       # the divisor of the gain ratio; set only if that is used
    double middle_value      # halfway between the children's values, under `monotonic_cst`
    double max_left_value    # the feature values on either side of the threshold
    double min_right_value
    uint64_t right_rows
    int32_t max_left_row  # if not negative, those values must still be read from these rows
    int32_t min_right_row
    int32_t feature
    Routing routing
    int32_t n_left
    int32_t min_right_rank
    int32_t missing_child
    int32_t n_branches
    int32_t n_children
    uint8_t has_rest     # categories without a branch go to the last child
    uint8_t is_reversed  # a surrogate whose left side predicts the right child


cdef inline void route_by_position(SplitRecord* split, Py_ssize_t n_left) noexcept nogil:
    split.routing = ROUTE_BY_POSITION
    split.n_left = n_left


cdef inline void route_by_rank(SplitRecord* split, Py_ssize_t min_right_rank) noexcept nogil:
    split.routing = ROUTE_BY_RANK
    split.min_right_rank = min_right_rank
