"""Bottom-up passes that compare the cost of each subtree with that of a single leaf.

A node's effective alpha is the penalty per leaf at which cost-complexity pruning collapses it:
the increase in cost divided by the number of leaves removed.
"""

from libc.stdint cimport int32_t, uint8_t

from treefast._engine.model.node cimport Node
from treefast._tree cimport Tree

import numpy as np

# Costs within this relative tolerance are equal. It is larger than the grower's TIE_TOLERANCE,
# because a node and its children sum the same rows independently.
COST_TOLERANCE = 1e-10

cdef enum:
    NO_NODE = -1


cdef const double[::1] broadcast_to_nodes(Tree tree, numbers) except *:
    return np.ascontiguousarray(np.broadcast_to(numbers, tree.node_count), np.float64)


def find_min_cost_subtree(Tree tree not None, leaf_costs, split_costs=0.0, double slack=0):
    """Return the smallest subtree with the minimum total cost of leaves and splits.

    With `slack`, a leaf replaces a subtree even if it costs that much more.
    """
    cdef double[::1] costs = np.array(broadcast_to_nodes(tree, leaf_costs))
    cdef const double[::1] node_split_costs = broadcast_to_nodes(tree, split_costs)
    cdef uint8_t[::1] becomes_leaf = np.ones(tree.node_count, np.uint8)
    cdef double subtree_cost, tolerance = COST_TOLERANCE
    cdef Py_ssize_t index, child
    cdef const Node* node
    with nogil:
        for index in reversed(range(tree.node_count)):
            node = tree.node_data + index
            subtree_cost = node_split_costs[index]
            for child in range(node.first_child, node.first_child + node.n_children):
                subtree_cost += costs[child]
            if node.n_children and subtree_cost + slack < costs[index] * (1 - tolerance):
                costs[index] = subtree_cost
                becomes_leaf[index] = False
    return tree.collapse(becomes_leaf.base)


cdef struct AlphaHeapNode:
    # A node, merged with the splits below it that remain until it is collapsed.
    double alpha  # cost_increase / n_removed
    double cost_increase
    double n_removed  # the number of leaves that collapsing it removes
    int32_t left, right  # children in a skew heap with the maximum alpha at the root


cdef int32_t merge_heaps(AlphaHeapNode* heap, int32_t first, int32_t second) noexcept nogil:
    """Merge two skew heaps in amortized logarithmic time, and return the new root."""
    cdef int32_t top = NO_NODE, rest
    cdef int32_t* pointer = &top
    while first != NO_NODE and second != NO_NODE:
        if heap[first].alpha < heap[second].alpha:
            first, second = second, first
        pointer[0] = first
        rest = heap[first].right
        heap[first].right = heap[first].left
        pointer = &heap[first].left
        first = rest
    pointer[0] = second if first == NO_NODE else first
    return top


cdef void push_node(
    AlphaHeapNode* heap, const Node* nodes, const double* costs, int32_t index
) noexcept nogil:
    """Compute a node's alpha from its children's heaps, and make it the root of what remains."""
    cdef const Node* node = nodes + index
    cdef AlphaHeapNode entry = AlphaHeapNode(0, costs[index], node.n_children - 1, NO_NODE, NO_NODE)
    cdef int32_t child, top = NO_NODE
    for child in range(node.first_child, node.first_child + node.n_children):
        entry.cost_increase -= costs[child]
        if nodes[child].n_children:
            top = merge_heaps(heap, top, child)
    # A descendant with an alpha at least this high is collapsed together with this node.
    while top != NO_NODE and heap[top].alpha * entry.n_removed >= entry.cost_increase:
        entry.cost_increase += heap[top].cost_increase
        entry.n_removed += heap[top].n_removed
        top = merge_heaps(heap, heap[top].left, heap[top].right)
    entry.alpha = entry.cost_increase / entry.n_removed
    entry.left = top
    heap[index] = entry


def compute_effective_alphas(Tree tree not None, leaf_costs):
    """Return each node's effective alpha, and the minimum alpha that equals it within tolerance.

    No node's alpha exceeds its parent's. Both are zero for leaves.
    """
    cdef const double[::1] costs = broadcast_to_nodes(tree, leaf_costs)
    cdef uint8_t[::1] memory = np.empty(tree.node_count * sizeof(AlphaHeapNode), np.uint8)
    cdef AlphaHeapNode* heap = <AlphaHeapNode*> &memory[0]
    cdef double[::1] alphas = np.zeros(tree.node_count), lower_bounds = np.zeros(tree.node_count)
    cdef const Node* nodes = tree.node_data
    cdef double lower_bound, tolerance = COST_TOLERANCE
    cdef Py_ssize_t index, first, child
    with nogil:
        for index in reversed(range(tree.node_count)):
            if nodes[index].n_children:
                push_node(heap, nodes, &costs[0], index)
                lower_bound = heap[index].alpha - tolerance * costs[index] / heap[index].n_removed
                if lower_bound > 0:
                    alphas[index] = heap[index].alpha
                    lower_bounds[index] = lower_bound
        for index in range(tree.node_count):
            first = nodes[index].first_child
            for child in range(first, first + nodes[index].n_children):
                if alphas[child] >= alphas[index]:
                    alphas[child] = alphas[index]
                    lower_bounds[child] = lower_bounds[index]
    return alphas.base, lower_bounds.base
