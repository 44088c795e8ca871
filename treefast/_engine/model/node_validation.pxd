"""Validates the indexes of a split, which the kernels then use without bounds checks."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from treefast._engine.model.node cimport (
    LEARN,
    Branch,
    MissingMode,
    Node,
    NodeOrSurrogate,
    Surrogate,
    Term,
)


cdef struct IndexBounds:
    const Branch* branches
    const Surrogate* surrogates
    const Term* terms
    Py_ssize_t n_branches, n_surrogates, n_terms, n_features, n_nodes
    bint allows_surrogates


cdef inline IndexBounds get_index_bounds(
    cnp.ndarray branches,
    cnp.ndarray surrogates,
    cnp.ndarray terms,
    Py_ssize_t n_features,
    Py_ssize_t n_nodes,
    MissingMode mode,
) noexcept:
    return IndexBounds(
        <Branch*> branches.data,
        <Surrogate*> surrogates.data,
        <Term*> terms.data,
        branches.shape[0],
        surrogates.shape[0],
        terms.shape[0],
        n_features,
        n_nodes,
        mode != LEARN,
    )


cdef inline bint is_within(
    Py_ssize_t first, Py_ssize_t count, Py_ssize_t length
) noexcept nogil:
    return count >= 0 and 0 <= first <= length - count


cdef inline bint is_valid_condition(
    const IndexBounds* bounds, const NodeOrSurrogate* split, Py_ssize_t n_children
) noexcept nogil:
    cdef const Branch* branches = bounds.branches
    cdef Py_ssize_t index
    cdef int32_t level = -1
    if not 0 <= split.feature < bounds.n_features:
        return False
    if not is_within(split.first_branch, split.n_branches, bounds.n_branches):
        return False
    for index in range(split.first_branch, split.first_branch + split.n_branches):
        if not (level < branches[index].level and 0 <= branches[index].child < n_children):
            return False
        level = branches[index].level
    return split.n_branches > 0 or n_children == 2


cdef inline bint is_valid_split(
    const IndexBounds* bounds, const Node* node, Py_ssize_t node_index
) noexcept nogil:
    cdef Py_ssize_t index
    if not is_within(node.first_surrogate, node.n_surrogates, bounds.n_surrogates):
        return False
    if node.n_surrogates and (not bounds.allows_surrogates or node.n_children != 2):
        return False
    for index in range(node.first_surrogate, node.first_surrogate + node.n_surrogates):
        if not is_valid_condition(bounds, bounds.surrogates + index, node.n_children):
            return False
        if not 0 <= bounds.surrogates[index].is_reversed <= 1:
            return False
    if not is_within(node.first_term, node.n_terms, bounds.n_terms):
        return False
    if node.n_terms and node.n_branches:
        return False
    for index in range(node.first_term, node.first_term + node.n_terms):
        if not 0 <= bounds.terms[index].feature < bounds.n_features:
            return False
    return (
        0 <= node.missing_child < node.n_children
        and node_index < node.first_child <= bounds.n_nodes - node.n_children
        and is_valid_condition(bounds, node, node.n_children)
    )
