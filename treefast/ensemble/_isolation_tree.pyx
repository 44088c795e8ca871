"""Converts a random tree to an isolation tree, whose leaves hold path lengths."""

cimport numpy as cnp
from libc.math cimport log, rint

from treefast._engine.model.node cimport Branch, Node
from treefast._engine.support.size_checks cimport check_size
from treefast._tree cimport Tree

import numpy as np

from treefast._tree import assemble_tree

cnp.import_array()

cdef double EULER_GAMMA = np.euler_gamma
# Path lengths are multiples of this, so that their sums are exact. A row whose mean path length
# equals the expected one then scores exactly -0.5, which is the default `offset_`.
cdef double PATH_LENGTH_UNIT = 2.0 ** -32


cpdef double get_expected_path_length(double n_rows) noexcept:
    """Return the mean depth of the leaves of a fully grown random tree on `n_rows`."""
    if n_rows <= 2:
        return n_rows == 2
    cdef double length = 2 * (log(n_rows - 1) + EULER_GAMMA - (n_rows - 1) / n_rows)
    return rint(length / PATH_LENGTH_UNIT) * PATH_LENGTH_UNIT


cdef void route_absent_categories(Node* node, Node* children, Branch* branches) noexcept:
    """Send the categories that the node's rows lack to the child with fewer rows."""
    cdef Py_ssize_t index
    if node.n_branches and children[0].n_rows < children[1].n_rows:
        children[0], children[1] = children[1], children[0]  # `has_rest` applies to the last.
        node.missing_child ^= 1
        for index in range(node.first_branch, node.first_branch + node.n_branches):
            branches[index].child ^= 1
    node.has_rest = node.n_branches > 0
    if not node.saw_missing:
        node.missing_child = children[1].n_rows <= children[0].n_rows


def convert_to_isolation_tree(Tree tree not None, const cnp.npy_bool[::1] is_categorical not None):
    """Return a copy of a binary tree, for `CompactTree` to pack: only the leaves' values are final.

    The impurities and gains, which describe the random targets, are set to zero.
    """
    check_size("len(is_categorical)", len(is_categorical), "n_features", tree.n_features)
    # `ndarray.copy` would copy a structured array one field at a time.
    cdef cnp.ndarray node_array = np.frombuffer(bytearray(tree.nodes.tobytes()), tree.nodes.dtype)
    cdef cnp.ndarray branch_array = tree.branches.copy()
    cdef cnp.ndarray values = np.zeros((tree.node_count, 1, 1))
    cdef Node* nodes = <Node*> node_array.data
    cdef double* lengths = <double*> values.data
    cdef Node* node
    cdef Py_ssize_t index
    for index in range(tree.node_count):
        node = nodes + index
        node.impurity = node.gain = 0
        if node.n_children:
            lengths[node.first_child] = lengths[node.first_child + 1] = lengths[index] + 1
            if is_categorical[node.feature]:
                route_absent_categories(node, nodes + node.first_child, <Branch*> branch_array.data)
        else:
            lengths[index] += get_expected_path_length(node.n_rows)
    return assemble_tree(
        node_array, values, branch_array, tree.surrogates, tree.terms, tree.n_features, tree.missing
    )
