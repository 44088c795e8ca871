from libc.stdint cimport int32_t

from treefast._engine.model.node cimport Branch, Node, SplitArrays, Surrogate, Term
from treefast._engine.support.memory cimport Buffer
from treefast._tree cimport Tree


cdef struct NodeStorageMemory:
    Buffer nodes, values, branches, surrogates, terms


cdef struct NodeStorage:
    Py_ssize_t n_nodes
    Py_ssize_t n_branches
    Py_ssize_t n_surrogates
    Py_ssize_t n_terms
    Py_ssize_t value_size  # doubles per node
    NodeStorageMemory memory
    char[64] padding  # prevents false sharing between threads


cdef inline Node* get_node(const NodeStorage* storage, Py_ssize_t node) noexcept nogil:
    return <Node*> storage.memory.nodes.data + node


cdef inline double* get_node_value(const NodeStorage* storage, Py_ssize_t node) noexcept nogil:
    return <double*> storage.memory.values.data + node * storage.value_size


cdef inline SplitArrays get_split_arrays(const NodeStorage* storage) noexcept nogil:
    cdef const NodeStorageMemory* memory = &storage.memory
    return SplitArrays(
        <Branch*> memory.branches.data,
        <Surrogate*> memory.surrogates.data,
        <Term*> memory.terms.data,
    )


cdef Py_ssize_t add_nodes(NodeStorage* storage, Py_ssize_t count) except -1 nogil
cdef Py_ssize_t add_branches(
    NodeStorage* storage, const Branch* branches, Py_ssize_t count
) except -1 nogil
cdef Py_ssize_t add_terms(NodeStorage* storage, const Term* terms, Py_ssize_t count) except -1 nogil
cdef int add_surrogate(
    NodeStorage* storage, Node* node, Surrogate surrogate, const Branch* branches
) except -1 nogil
cdef void make_leaf(Node* node) noexcept nogil
cdef Py_ssize_t copy_nodes(
    NodeStorage* target, const NodeStorage* source, Py_ssize_t first, Py_ssize_t count
) except -1 nogil
cdef int merge_subtrees(
    NodeStorage* merged_tree,
    const NodeStorage* top_tree,
    NodeStorage* subtrees,
    const int32_t* roots,
    Py_ssize_t n_roots,
) except -1 nogil
cdef Tree build_tree(NodeStorage* storage, Py_ssize_t n_outputs, Py_ssize_t n_features, str missing)
