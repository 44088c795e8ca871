"""The structs of a fitted tree, and the routing of a feature value to a child.

The field names are those of the dtypes in `_tree.pyx`, and are stored in files. A `level` is the
code of a category.
"""

from libc.stdint cimport int32_t, int64_t

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.data.feature_matrix cimport MatrixColumn, get_feature_value


cdef enum:
    LEAF = -2     # the feature of a leaf, as in scikit-learn
    UNKNOWN = -1  # the child for a missing value or an unseen category


cdef enum MissingMode:
    LEARN, SURROGATE, FRACTIONAL


cdef struct Branch:
    # One category of a categorical split. The branches of a split are sorted by `level`.
    int32_t level
    int32_t child  # relative to the node's first child


cdef struct Term:
    # One feature of an oblique split.
    double weight
    double centre
    int64_t feature


cdef struct Node:
    double threshold
    double impurity
    double weight
    double gain
    int32_t first_branch
    int32_t n_branches  # zero for a numeric split
    int32_t feature
    int32_t first_child
    int32_t n_children
    int32_t missing_child
    int64_t n_rows
    int32_t first_surrogate
    int32_t n_surrogates
    int32_t first_term
    int32_t n_terms     # positive for an oblique split
    int32_t saw_missing
    int32_t has_rest    # the last child takes every category that has no branch


cdef struct Surrogate:
    double threshold
    double agreement
    double adjusted
    int32_t first_branch
    int32_t n_branches
    int32_t feature
    int32_t is_reversed  # values above the threshold go to the first child


ctypedef fused NodeOrSurrogate:
    Node
    Surrogate


cdef struct SplitArrays:
    const Branch* branches
    const Surrogate* surrogates
    const Term* terms


cdef inline double add_term(double total, const Term* term, double value) noexcept nogil:
    return total + term.weight * (value - term.centre)


cdef inline int32_t find_branch(
    const Branch* branches, Py_ssize_t count, int32_t rest_child, double code
) noexcept nogil:
    cdef Py_ssize_t half
    while count > 1:
        half = count // 2
        branches += half * (branches[half].level <= code)
        count -= half
    if branches.level == code:
        return branches.child
    return rest_child if code >= 0 else UNKNOWN


cdef inline int32_t route_value(
    const NodeOrSurrogate* split, const Branch* branches, double value
) noexcept nogil:
    """Return the child for `value`, or UNKNOWN if it is missing or an unseen category."""
    cdef int32_t rest_child = UNKNOWN, child = value > split.threshold
    if NodeOrSurrogate is Surrogate:
        child ^= split.is_reversed
    elif split.has_rest:
        rest_child = split.n_children - 1
    if split.n_branches:
        return find_branch(branches + split.first_branch, split.n_branches, rest_child, value)
    return UNKNOWN if value != value else child


cdef inline int32_t route_row(
    const Node* node, SplitArrays split_arrays, const MatrixColumn* columns, Py_ssize_t row
) noexcept nogil:
    """Return the child for `row` by the node's split or else its surrogates, or UNKNOWN."""
    cdef double value = 0 if node.n_terms else get_feature_value(columns + node.feature, row)
    cdef const Term* term
    cdef Py_ssize_t index
    for index in range(node.first_term, node.first_term + node.n_terms):
        term = split_arrays.terms + index
        value = add_term(value, term, get_feature_value(columns + term.feature, row))
    cdef int32_t child = route_value(node, split_arrays.branches, value)
    cdef const Surrogate* surrogate = split_arrays.surrogates + node.first_surrogate
    cdef const Surrogate* end = surrogate + node.n_surrogates
    while child == UNKNOWN and surrogate != end:
        value = get_feature_value(columns + surrogate.feature, row)
        child = route_value(surrogate, split_arrays.branches, value)
        surrogate += 1
    return child


cdef inline Py_ssize_t find_max_weight(
    const double* weights, size_t stride, Py_ssize_t count, bint prefers_last
) noexcept nogil:
    """Return the index of the maximum of `count` weights that are `stride` bytes apart."""
    cdef double weight, max_weight = weights[0]
    cdef double margin = -TIE_TOLERANCE if prefers_last else TIE_TOLERANCE
    cdef Py_ssize_t index, max_index = 0
    for index in range(1, count):
        weight = (<const double*> (<const char*> weights + index * stride))[0]
        if weight >= max_weight * (1 + margin):
            max_index = index
            max_weight = weight
    return max_index
