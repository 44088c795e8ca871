"""Rewrites a threshold on a statistic of categories as the subset of categories that it selects."""

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from treefast._engine.growth.node_storage cimport (
    NodeStorage,
    add_branches,
    add_nodes,
    build_tree,
    get_node,
    get_node_value,
)
from treefast._engine.model.node cimport Branch, Node
from treefast._engine.support.memory cimport Buffer, release, reserve
from treefast._engine.support.size_checks cimport check_size
from treefast._tree cimport Tree


cdef struct Interval:
    # The values with lower < value <= upper.
    double lower
    double upper


cdef Interval find_reachable_values(
    const Node* nodes, const int32_t* parents, Py_ssize_t index
) noexcept nogil:
    """Return the values of a node's split feature that its ancestors let through."""
    cdef Interval interval = Interval(-INFINITY, INFINITY)
    cdef int32_t feature = nodes[index].feature
    cdef const Node* parent
    while index:
        parent = nodes + parents[index]
        if parent.feature == feature and index == parent.first_child:
            interval.upper = min(interval.upper, parent.threshold)
        elif parent.feature == feature:
            interval.lower = max(interval.lower, parent.threshold)
        index = parents[index]
    return interval


cdef Py_ssize_t list_categories(
    const double* values, Py_ssize_t n_categories, Interval interval, Branch* branches
) noexcept nogil:
    """Write a branch to the first child for each category in `interval`. Return their number."""
    cdef Py_ssize_t category, count = 0
    for category in range(n_categories):
        branches[count] = Branch(category, 0)
        count += (interval.lower < values[category]) & (values[category] <= interval.upper)
    return count


cdef bint write_subset(
    NodeStorage* storage,
    Node* node,
    Interval reachable,
    const double* values,
    Py_ssize_t n_categories,
    Branch* scratch,
) except -1 nogil:
    """List the side with fewer categories as the first child. Return whether that is the right.

    `values[n_categories]` is the statistic of a missing value.
    """
    cdef Branch* left = scratch
    cdef Branch* right = scratch + n_categories
    cdef Py_ssize_t n_left = list_categories(
        values, n_categories, Interval(reachable.lower, node.threshold), left
    )
    cdef Py_ssize_t n_right = list_categories(
        values, n_categories, Interval(node.threshold, reachable.upper), right
    )
    cdef bint is_swapped = n_left == 0 or 0 < n_right < n_left
    # If no category reaches the node, any one can be listed: a split needs a branch.
    node.n_branches = max(n_right if is_swapped else n_left, 1)
    node.first_branch = add_branches(storage, right if is_swapped else left, node.n_branches)
    node.has_rest = node.saw_missing = True
    node.missing_child = (values[n_categories] > node.threshold) != is_swapped
    node.threshold = NAN
    return is_swapped


cdef void swap_siblings(NodeStorage* storage, Py_ssize_t first) noexcept nogil:
    cdef Node* nodes = get_node(storage, first)
    cdef double* values = get_node_value(storage, first)
    nodes[0], nodes[1] = nodes[1], nodes[0]
    values[0], values[1] = values[1], values[0]


def restore_category_splits(
    Tree tree not None,
    const int64_t[::1] sources,
    const int64_t[::1] starts,
    const double[::1] values,
    Py_ssize_t n_features,
):
    """Return a binary regression tree that predicts the same from the original features.

    Feature k of `tree` comes from the original feature `sources[k]`. If it is a statistic,
    `values[starts[k]:starts[k + 1]]` holds it for each category, and then for a missing value.
    """
    check_size("len(sources)", len(sources), "tree.n_features", tree.n_features)
    check_size("len(starts)", len(starts), "tree.n_features + 1", tree.n_features + 1)
    cdef const int32_t[::1] parents = tree.compute_parents()
    cdef const double[:, :, ::1] node_values = tree.value
    cdef NodeStorage storage
    cdef Buffer scratch = Buffer(NULL, 0)
    cdef Py_ssize_t index, feature, n_values
    cdef Node* node
    memset(&storage, 0, sizeof(storage))
    storage.value_size = 1
    try:
        with nogil:
            add_nodes(&storage, tree.node_count)
            # Children come first, so that they are complete when their parent swaps them.
            for index in reversed(range(tree.node_count)):
                node = get_node(&storage, index)
                node[0] = tree.node_data[index]
                get_node_value(&storage, index)[0] = node_values[index, 0, 0]
                if node.n_children == 0:
                    continue
                feature, node.feature = node.feature, sources[node.feature]
                n_values = starts[feature + 1] - starts[feature]
                if n_values == 0:
                    node.first_branch = add_branches(
                        &storage, tree.split_arrays.branches + node.first_branch, node.n_branches
                    )
                elif write_subset(
                    &storage,
                    node,
                    find_reachable_values(tree.node_data, &parents[0], index),
                    &values[starts[feature]],
                    n_values - 1,
                    <Branch*> reserve(&scratch, 2 * n_values * sizeof(Branch)),
                ):
                    swap_siblings(&storage, node.first_child)
        return build_tree(&storage, 1, n_features, "learn")
    finally:
        release(&storage.memory, sizeof(storage.memory))
        release(&scratch, sizeof(scratch))
