"""The arrays of a tree while it grows, and the merging of subtrees that different threads grew."""

from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy

from treefast._engine.model.node cimport LEAF, UNKNOWN
from treefast._engine.support.memory cimport move_to_numpy, release, reserve

import numpy as np

from treefast._tree import BRANCH_TYPE, NODE_TYPE, SURROGATE_TYPE, TERM_TYPE, assemble_tree

VALUE_TYPE = np.dtype(np.float64)


cdef int raise_too_many_nodes() except -1 with gil:
    raise ValueError(f"A tree is limited to {INT32_MAX:,} nodes, and as many branches.")


cdef Py_ssize_t add_nodes(NodeStorage* storage, Py_ssize_t count) except -1 nogil:
    """Append uninitialized nodes, and return the index of the first."""
    if storage.n_nodes + count > INT32_MAX:
        raise_too_many_nodes()
    storage.n_nodes += count
    reserve(&storage.memory.nodes, storage.n_nodes * sizeof(Node))
    reserve(&storage.memory.values, storage.n_nodes * storage.value_size * sizeof(double))
    return storage.n_nodes - count


cdef Py_ssize_t append_items(
    Buffer* buffer, Py_ssize_t* length, const void* items, Py_ssize_t count, size_t item_size
) except -1 nogil:
    """Append to a buffer, and return the index of the first new item."""
    cdef Py_ssize_t first = length[0]
    if count == 0:
        return 0
    if first + count > INT32_MAX:
        raise_too_many_nodes()
    length[0] += count
    memcpy(
        <char*> reserve(buffer, length[0] * item_size) + first * item_size, items, count * item_size
    )
    return first


cdef Py_ssize_t add_branches(
    NodeStorage* storage, const Branch* branches, Py_ssize_t count
) except -1 nogil:
    return append_items(
        &storage.memory.branches, &storage.n_branches, branches, count, sizeof(Branch)
    )


cdef Py_ssize_t add_terms(
    NodeStorage* storage, const Term* terms, Py_ssize_t count
) except -1 nogil:
    return append_items(&storage.memory.terms, &storage.n_terms, terms, count, sizeof(Term))


cdef int add_surrogate(
    NodeStorage* storage, Node* node, Surrogate surrogate, const Branch* branches
) except -1 nogil:
    """Append to the node's surrogates, which must be the last ones added."""
    surrogate.first_branch = add_branches(storage, branches, surrogate.n_branches)
    append_items(
        &storage.memory.surrogates, &storage.n_surrogates, &surrogate, 1, sizeof(Surrogate)
    )
    node.n_surrogates += 1
    node.first_surrogate = storage.n_surrogates - node.n_surrogates
    return 0


cdef void make_leaf(Node* node) noexcept nogil:
    node.threshold = node.feature = LEAF
    node.gain = 0
    node.first_child = -1
    node.missing_child = UNKNOWN
    node.first_branch = node.n_branches = node.n_children = node.first_term = node.n_terms = 0
    node.first_surrogate = node.n_surrogates = node.saw_missing = node.has_rest = 0


cdef int copy_split(
    NodeStorage* target, Node* copy, const Node* node, SplitArrays split_arrays
) except -1 nogil:
    """Copy a node with its branches, terms and surrogates."""
    cdef const Surrogate* surrogate
    cdef Py_ssize_t index
    copy[0] = node[0]
    copy.first_branch = add_branches(
        target, split_arrays.branches + node.first_branch, node.n_branches
    )
    copy.first_term = add_terms(target, split_arrays.terms + node.first_term, node.n_terms)
    copy.n_surrogates = 0
    for index in range(node.n_surrogates):
        surrogate = split_arrays.surrogates + node.first_surrogate + index
        add_surrogate(target, copy, surrogate[0], split_arrays.branches + surrogate.first_branch)
    return 0


cdef Py_ssize_t copy_nodes(
    NodeStorage* target, const NodeStorage* source, Py_ssize_t first, Py_ssize_t count
) except -1 nogil:
    """Append nodes to `target`, shifting their child indexes. Return the index of the first."""
    cdef Py_ssize_t index, start = add_nodes(target, count)
    cdef bint has_split_arrays = source.n_branches + source.n_surrogates + source.n_terms > 0
    cdef Node* node
    memcpy(
        get_node_value(target, start),
        get_node_value(source, first),
        count * source.value_size * sizeof(double),
    )
    for index in range(count):
        node = get_node(target, start + index)
        if has_split_arrays:
            copy_split(target, node, get_node(source, first + index), get_split_arrays(source))
        else:
            node[0] = get_node(source, first + index)[0]
        node.first_child += (start - first) * (node.n_children > 0)
    return start


cdef int merge_subtrees(
    NodeStorage* merged_tree,
    const NodeStorage* top_tree,
    NodeStorage* subtrees,
    const int32_t* roots,
    Py_ssize_t n_roots,
) except -1 nogil:
    """Attach each subtree to the top tree at its root, numbering nodes as one thread would."""
    cdef Py_ssize_t index, old_index, new_index, child, first
    cdef Py_ssize_t stack_size = 1, n_nodes = top_tree.n_nodes
    cdef const Node* node
    cdef NodeStorage* subtree = NULL
    cdef Buffer memory = Buffer(NULL, 0)
    cdef int32_t* subtree_indexes = <int32_t*> reserve(
        &memory, 3 * top_tree.n_nodes * sizeof(int32_t)
    )
    cdef int32_t* stack = subtree_indexes + top_tree.n_nodes
    cdef int32_t* new_indexes = stack + top_tree.n_nodes
    try:
        for index in range(top_tree.n_nodes):
            subtree_indexes[index] = -1
        for index in range(n_roots):
            subtree_indexes[roots[index]] = index
            n_nodes += subtrees[index].n_nodes - 1
        add_nodes(merged_tree, n_nodes)  # Allocate once, so that the nodes never move.
        merged_tree.n_nodes = 0
        stack[0] = new_indexes[0] = copy_nodes(merged_tree, top_tree, 0, 1)
        while stack_size:
            stack_size -= 1
            old_index = stack[stack_size]
            if subtree_indexes[old_index] >= 0:
                subtree = subtrees + subtree_indexes[old_index]
                node = get_node(subtree, 0)
                first = copy_nodes(merged_tree, subtree, 1, subtree.n_nodes - 1)
            else:
                node = get_node(top_tree, old_index)
                if node.n_children == 0:
                    continue
                first = copy_nodes(merged_tree, top_tree, node.first_child, node.n_children)
                for child in reversed(range(node.n_children)):
                    new_indexes[node.first_child + child] = first + child
                    stack[stack_size] = node.first_child + child
                    stack_size += 1
            new_index = new_indexes[old_index]
            # The subtree's copy of the root has the complete split.
            if subtree_indexes[old_index] >= 0:
                copy_split(
                    merged_tree, get_node(merged_tree, new_index), node, get_split_arrays(subtree)
                )
                release(&subtree.memory, sizeof(subtree.memory))
            get_node(merged_tree, new_index).first_child = first
    finally:
        release(&memory, sizeof(memory))
    return 0


cdef Tree build_tree(
    NodeStorage* storage, Py_ssize_t n_outputs, Py_ssize_t n_features, str missing
):
    """Move the storage's memory into a new Tree."""
    values = move_to_numpy(&storage.memory.values, storage.n_nodes * storage.value_size, VALUE_TYPE)
    return assemble_tree(
        move_to_numpy(&storage.memory.nodes, storage.n_nodes, NODE_TYPE),
        values.reshape(storage.n_nodes, n_outputs, -1),
        move_to_numpy(&storage.memory.branches, storage.n_branches, BRANCH_TYPE),
        move_to_numpy(&storage.memory.surrogates, storage.n_surrogates, SURROGATE_TYPE),
        move_to_numpy(&storage.memory.terms, storage.n_terms, TERM_TYPE),
        n_features,
        missing,
    )
