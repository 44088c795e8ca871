from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t

from treefast._engine.model.node cimport MissingMode, Term


cdef enum:
    MAX_UNSHRUNK_CATEGORIES = 12  # `category_shrinkage` applies only to features with more


cdef enum CategoryGrouping:
    SUBSETS, ONE_VS_REST, MULTIWAY


cdef enum SplitSelection:
    BY_GAIN, BY_GAIN_RATIO, BY_C45


cdef class TreeParams:
    cdef readonly str missing
    cdef MissingMode mode
    cdef Py_ssize_t max_depth
    cdef Py_ssize_t max_leaves
    cdef Py_ssize_t min_split_rows
    cdef readonly Py_ssize_t min_leaf_rows
    cdef bint needs_gain
    cdef bint is_best_first
    cdef bint is_monotonic
    cdef const int8_t[::1] monotonic_cst
    cdef double category_penalty
    cdef const uint8_t[::1] excluded
    cdef bint limits_interactions
    cdef Py_ssize_t max_path_features
    cdef const int32_t[::1] group_starts
    cdef const int32_t[::1] grouped_features


cdef class ExactParams(TreeParams):
    cdef readonly Py_ssize_t max_features
    cdef readonly bint is_random
    cdef readonly bint is_multiway
    cdef readonly bint is_c45
    cdef CategoryGrouping grouping
    cdef SplitSelection selection
    cdef Py_ssize_t max_surrogates
    cdef double min_weight_fraction_leaf
    cdef double min_branch_weight
    cdef double min_impurity
    cdef double min_decrease
    cdef double min_score
    cdef double threshold_fraction
    cdef Py_ssize_t n_classes
    cdef bint is_averaged
    cdef uint64_t tie_seed
    cdef Py_ssize_t n_combinations
    cdef const Term[::1] standard_terms
    cdef bint is_serial


cdef class HistogramParams:
    cdef readonly bint is_newton
    cdef double feature_fraction
    cdef bint has_random_thresholds
    cdef double l1
    cdef double l2
    cdef double min_split_gain
    cdef double min_leaf_hessian
    cdef double max_value
