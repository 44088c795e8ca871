"""The fitted tree that every estimator uses."""

cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from treefast._engine.model.node cimport LEAF, UNKNOWN, Branch, Surrogate, Term
from treefast._engine.model.node_validation cimport (
    IndexBounds,
    get_index_bounds,
    is_valid_split,
    is_within,
)
from treefast._engine.support.gil cimport release_gil, restore_gil

import numpy as np

cnp.import_array()

NODE_TYPE = np.dtype(
    [
        ("threshold", np.float64),
        ("impurity", np.float64),
        ("weight", np.float64),
        ("gain", np.float64),
        ("first_branch", np.int32),
        ("n_branches", np.int32),
        ("feature", np.int32),
        ("first_child", np.int32),
        ("n_children", np.int32),
        ("missing_child", np.int32),
        ("n_rows", np.int64),
        ("first_surrogate", np.int32),
        ("n_surrogates", np.int32),
        ("first_term", np.int32),
        ("n_terms", np.int32),
        ("saw_missing", np.int32),
        ("has_rest", np.int32),
    ]
)
BRANCH_TYPE = np.dtype([("level", np.int32), ("child", np.int32)])
SURROGATE_TYPE = np.dtype(
    [
        ("threshold", np.float64),
        ("agreement", np.float64),
        ("adjusted", np.float64),
        ("first_branch", np.int32),
        ("n_branches", np.int32),
        ("feature", np.int32),
        ("is_reversed", np.int32),
    ]
)
TERM_TYPE = np.dtype([("weight", np.float64), ("centre", np.float64), ("feature", np.int64)])
# A leaf's values for the fields that describe a split.
LEAF_FIELDS = {
    "threshold": LEAF,
    "gain": 0,
    "first_branch": 0,
    "n_branches": 0,
    "feature": LEAF,
    "first_child": -1,
    "n_children": 0,
    "missing_child": UNKNOWN,
    "first_surrogate": 0,
    "n_surrogates": 0,
    "first_term": 0,
    "n_terms": 0,
    "saw_missing": 0,
    "has_rest": 0,
}
# The predictors import this module, so `tree/routing.py` supplies the methods that need them.
ROUTING_FUNCTIONS = {}


cdef MissingMode parse_missing_mode(str name) except *:
    return <MissingMode> <int> ["learn", "surrogate", "fractional"].index(name)


cpdef object as_read_only(array, dtype, int ndim):
    cdef cnp.ndarray view = np.asarray(array, dtype).view()
    if not cnp.PyArray_ISCARRAY_RO(view):
        view = view.copy()
    if view.ndim != ndim:
        raise ValueError(f"The tree is corrupt: an array has ndim={view.ndim}, expected {ndim}.")
    cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
    return view


cdef Py_ssize_t find_invalid_node(
    Tree tree, const IndexBounds* bounds, int32_t* depths
) noexcept nogil:
    """Fill `depths` and set the tree's size attributes. Return -1 if every node is valid."""
    cdef Py_ssize_t index, child, n_leaves = 0
    cdef int32_t depth, max_depth = 0
    cdef const Node* node
    cdef double[64] rows_by_depth
    cdef double n_finished = 0
    memset(rows_by_depth, 0, sizeof(rows_by_depth))
    memset(depths, -1, tree.node_count * sizeof(int32_t))
    depths[0] = 0
    for index in range(tree.node_count):
        node, depth = tree.node_data + index, depths[index]
        if depth < 0:
            return index
        if node.n_children == 0 and node.feature == LEAF:
            n_leaves += 1
            rows_by_depth[min(depth, 63)] += node.n_rows
            max_depth = max(max_depth, depth)
            continue
        if not is_valid_split(bounds, node, index):
            return index
        for child in range(node.first_child, node.first_child + node.n_children):
            if depths[child] >= 0:
                return child
            depths[child] = depth + 1
    for depth in range(64):
        n_finished += rows_by_depth[depth]
        if 4 * n_finished >= tree.node_data.n_rows:
            break
    tree.n_leaves, tree.max_depth, tree.quartile_depth = n_leaves, max_depth, depth
    return -1


cdef object validate_and_compute_depths(Tree tree):
    """Return each node's depth, and set the tree's size attributes. Raise if it is corrupt."""
    cdef cnp.npy_intp n_nodes = tree.node_count
    cdef cnp.ndarray depths = cnp.PyArray_EMPTY(1, &n_nodes, cnp.NPY_INT32, 0)
    cdef IndexBounds bounds = get_index_bounds(
        tree.branches, tree.surrogates, tree.terms, tree.n_features, n_nodes, tree.mode
    )
    cdef PyThreadState* state = release_gil(n_nodes)
    cdef Py_ssize_t node = find_invalid_node(tree, &bounds, <int32_t*> depths.data)
    restore_gil(state)
    if node >= 0:
        raise ValueError(
            f"The tree is corrupt at node {node}: an index is invalid, or it has two parents."
        )
    return depths


cdef object find_reachable(const int32_t[:] first_child, const int32_t[:] n_children):
    is_reached = np.zeros(len(first_child), bool)
    cdef cnp.npy_bool* flags = <cnp.npy_bool*> (<cnp.ndarray> is_reached).data
    cdef Py_ssize_t index, child
    flags[0] = True
    for index in range(len(first_child)):
        if flags[index] and n_children[index]:
            if not is_within(first_child[index], n_children[index], first_child.shape[0]):
                raise ValueError(f"The tree is corrupt at node {index}: an index is invalid.")
            for child in range(n_children[index]):
                flags[first_child[index] + child] = True
    return is_reached


cdef object gather_slices(cnp.ndarray source, cnp.ndarray owners, str first_name, str count_name):
    """Concatenate the slices of `source` that two fields of `owners` give, and update the first."""
    cdef int32_t[:] firsts = owners[first_name]
    cdef const int32_t[:] counts = owners[count_name]
    cdef Py_ssize_t index, invalid = -1, length = 0, size = cnp.PyArray_ITEMSIZE(source)
    source = np.ascontiguousarray(source)
    cdef PyThreadState* state = release_gil(counts.shape[0])
    for index in range(counts.shape[0]):
        if not is_within(firsts[index] * (counts[index] != 0), counts[index], source.shape[0]):
            invalid = index
        length += counts[index]
    restore_gil(state)
    if invalid >= 0:
        raise ValueError(f"The tree is corrupt at node {invalid}: an index is invalid.")
    cdef cnp.ndarray taken = np.empty(length, (<object> source).dtype)
    length = 0
    state = release_gil(counts.shape[0])
    for index in range(counts.shape[0]):
        if counts[index]:
            memcpy(
                taken.data + length * size, source.data + firsts[index] * size, counts[index] * size
            )
            firsts[index] = length
            length += counts[index]
    restore_gil(state)
    return taken


def assemble_tree(nodes, value, branches, surrogates, terms, n_features, missing):
    """Return a Tree whose split arrays hold only what `nodes` use. `nodes` is modified."""
    if len(surrogates):
        surrogates = gather_slices(surrogates, nodes, "first_surrogate", "n_surrogates")
    if len(branches):
        used_branches = gather_slices(branches, nodes, "first_branch", "n_branches")
        if len(surrogates):
            surrogate_branches = gather_slices(branches, surrogates, "first_branch", "n_branches")
            surrogates["first_branch"][surrogates["n_branches"] > 0] += len(used_branches)
            used_branches = np.concatenate([used_branches, surrogate_branches])
        branches = used_branches
    if len(terms):
        terms = gather_slices(terms, nodes, "first_term", "n_terms")
    return Tree(nodes, value, branches, surrogates, terms, n_features, missing)


cdef class Tree:
    """A fitted tree, as read-only arrays with one entry per node.

    Node 0 is the root. A node's children are adjacent and come after it, so a loop in reverse
    visits children before parents.

    Attributes
    ----------
    node_count, capacity, n_leaves, max_depth, n_features, n_outputs : int
    missing : "learn", "surrogate" or "fractional": how missing values are routed.
    feature : the feature that the node splits on; -2 at a leaf.
    threshold : values at most this go to the first child. NaN for a categorical split (see
        `branches_of`), and infinity where only missing values go to the second.
    split_kind : -1 at a leaf, 0 for a threshold, and 1 for a set of categories.
    first_child, n_children : the children are ``first_child + range(n_children)``.
    children_left, children_right : the first and last child; -1 at a leaf.
    missing_child : the child for a missing value or an unseen category, relative to the first.
    missing_go_to_left : whether that is the first child.
    saw_missing : whether that child was learned from missing values, or has the largest weight.
    has_rest : whether a categorical split sends every category without a branch to its last child.
    value : class probabilities or predictions, of shape (n_nodes, n_outputs, n_classes or 1).
    max_n_classes, n_classes : the last of those lengths, and the same once for each output.
    impurity, n_node_samples, weighted_n_node_samples : of the training rows in the node.
    gain : the impurity decrease at the node, times the node's fraction of the training weight.
    """

    def __cinit__(self, nodes, value, branches, surrogates, terms, Py_ssize_t n_features, missing):
        self.nodes = as_read_only(nodes, NODE_TYPE, 1)
        self.value = as_read_only(value, np.float64, 3)
        self.branches = as_read_only(branches, BRANCH_TYPE, 1)
        self.surrogates = as_read_only(surrogates, SURROGATE_TYPE, 1)
        self.terms = as_read_only(terms, TERM_TYPE, 1)
        self.missing = missing
        self.mode = parse_missing_mode(missing)
        self.node_count = len(self.nodes)
        self.n_features = n_features
        self.node_data = <Node*> (<cnp.ndarray> self.nodes).data
        self.split_arrays.branches = <Branch*> (<cnp.ndarray> self.branches).data
        self.split_arrays.surrogates = <Surrogate*> (<cnp.ndarray> self.surrogates).data
        self.split_arrays.terms = <Term*> (<cnp.ndarray> self.terms).data
        self.cache = {}
        if len(self.value) != self.node_count or self.value.size == 0:
            raise ValueError(
                f"The tree is corrupt: value.shape={self.value.shape}, "
                f"but node_count={self.node_count}."
            )
        if n_features < 1:
            raise ValueError(f"The tree is corrupt: n_features={n_features} must be at least 1.")
        validate_and_compute_depths(self)

    def __reduce__(self):
        arrays = self.nodes, self.value, self.branches, self.surrogates, self.terms
        return Tree, (*arrays, self.n_features, self.missing)

    def __repr__(self):
        return f"<Tree of {self.node_count:,} nodes and depth {self.max_depth:,}>"

    def apply(self, X):
        """Return each row's leaf. X is read as the estimator that owns the tree reads it."""
        return ROUTING_FUNCTIONS["apply"](self, X)

    def predict(self, X):
        """Return the `value` of each row's leaf, without the axis of a single output."""
        return ROUTING_FUNCTIONS["predict"](self, X)

    def decision_path(self, X):
        """Return a sparse rows x nodes matrix, with 1 where a row passes through a node."""
        return ROUTING_FUNCTIONS["decision_path"](self, X)

    def branches_of(self, node):
        """Return the category code (`level`) and `child` of each branch of a categorical split."""
        first, count = self.nodes[["first_branch", "n_branches"]][node].item()
        return self.branches[first : first + count]

    def surrogates_of(self, node):
        """Return a node's surrogate splits, best first, with their `agreement`."""
        first, count = self.nodes[["first_surrogate", "n_surrogates"]][node].item()
        return self.surrogates[first : first + count]

    def terms_of(self, node):
        """Return the terms of an oblique split, on the sum of `weight` x (`feature` - `centre`)."""
        first, count = self.nodes[["first_term", "n_terms"]][node].item()
        return self.terms[first : first + count]

    def collapse(self, becomes_leaf):
        """Return a copy in which the nodes of a boolean mask are leaves."""
        return self.with_nodes(self.nodes, self.value, becomes_leaf)

    def with_values(self, value, nodes=None):
        """Return a tree with the same splits, a new `value`, and optionally new `nodes`."""
        nodes = self.nodes if nodes is None else nodes
        split_arrays = self.branches, self.surrogates, self.terms
        return Tree(nodes, value, *split_arrays, self.n_features, self.missing)

    def with_nodes(self, nodes, value, becomes_leaf=None):
        """Return a tree from modified `nodes` and `value`, without the unreachable nodes."""
        is_inner = nodes["n_children"] > 0
        if becomes_leaf is not None:
            is_inner &= ~np.asarray(becomes_leaf, bool)
        is_kept = find_reachable(nodes["first_child"], nodes["n_children"] * is_inner)
        kept = np.flatnonzero(is_kept)
        nodes = nodes.take(kept)
        nodes["first_child"] = (is_kept.cumsum() - 1).take(nodes["first_child"])
        collapsed = np.flatnonzero(~is_inner[kept] & (nodes["feature"] != LEAF))
        nodes["first_child"][nodes["n_children"] == 0] = -1
        for field, empty in LEAF_FIELDS.items():
            nodes[field][collapsed] = empty
        split_arrays = self.branches, self.surrogates, self.terms
        return assemble_tree(nodes, value[kept], *split_arrays, self.n_features, self.missing)

    def sum_subtrees(self, values):
        """Return the sum of `values`, of shape (n_nodes, ...), over each node's subtree."""
        totals = np.array(values, np.float64, order="C")
        cdef double[:, ::1] rows = totals.reshape(self.node_count, -1)
        cdef Py_ssize_t index, child, offset
        cdef const Node* node
        with nogil:
            for index in reversed(range(self.node_count)):
                node = self.node_data + index
                for child in range(node.first_child, node.first_child + node.n_children):
                    for offset in range(rows.shape[1]):
                        rows[index, offset] += rows[child, offset]
        return totals

    def compute_node_depths(self):
        """Return each node's depth, counting the root as 1, as scikit-learn does."""
        return validate_and_compute_depths(self) + 1

    def compute_heights(self):
        """Return the number of splits on the longest path from each node to a leaf."""
        cdef int32_t[::1] heights = np.zeros(self.node_count, np.int32)
        cdef Py_ssize_t index, child
        for index in reversed(range(self.node_count)):
            for child in range(self.node_data[index].n_children):
                heights[index] = max(
                    heights[index], heights[self.node_data[index].first_child + child] + 1
                )
        return heights.base

    def compute_parents(self):
        """Return each node's parent; -1 for the root."""
        cdef int32_t[::1] parents = np.full(self.node_count, -1, np.int32)
        cdef Py_ssize_t index, child
        for index in range(self.node_count):
            for child in range(self.node_data[index].n_children):
                parents[self.node_data[index].first_child + child] = index
        return parents.base

    def compute_feature_importances(self, normalize=True):
        """Return each feature's total gain. A surrogate gets the gain times its `adjusted`."""
        totals = np.zeros(self.n_features)
        cdef double[::1] sums = totals
        cdef const Node* node
        cdef const Surrogate* surrogate
        cdef Py_ssize_t index, offset
        for index in range(self.node_count):
            node = self.node_data + index
            if node.n_children == 0:
                continue
            if node.n_terms == 0:
                sums[node.feature] += node.gain
            for offset in range(node.first_term, node.first_term + node.n_terms):
                sums[self.split_arrays.terms[offset].feature] += node.gain / node.n_terms
            for offset in range(node.n_surrogates):
                surrogate = self.split_arrays.surrogates + node.first_surrogate + offset
                sums[surrogate.feature] += node.gain * surrogate.adjusted
        return totals / totals.sum() if normalize and totals.any() else totals

    @property
    def nbytes(self):
        return sum(array.nbytes for array in self.__reduce__()[1][:5])

    @property
    def capacity(self):
        return self.node_count

    @property
    def split_kind(self):
        return np.where(self.n_children > 0, self.nodes["n_branches"] > 0, -1).astype(np.int8)

    @property
    def n_outputs(self):
        return self.value.shape[1]

    @property
    def max_n_classes(self):
        return self.value.shape[2]

    @property
    def n_classes(self):
        return np.full(self.n_outputs, self.max_n_classes, np.intp)

    @property
    def feature(self):
        return self.nodes["feature"]

    @property
    def threshold(self):
        return self.nodes["threshold"]

    @property
    def first_child(self):
        return self.nodes["first_child"]

    @property
    def n_children(self):
        return self.nodes["n_children"]

    @property
    def missing_child(self):
        return self.nodes["missing_child"]

    @property
    def saw_missing(self):
        return self.nodes["saw_missing"]

    @property
    def has_rest(self):
        return self.nodes["has_rest"]

    @property
    def impurity(self):
        return self.nodes["impurity"]

    @property
    def gain(self):
        return self.nodes["gain"]

    @property
    def n_node_samples(self):
        return self.nodes["n_rows"]

    @property
    def weighted_n_node_samples(self):
        return self.nodes["weight"]

    @property
    def children_left(self):
        return self.first_child

    @property
    def children_right(self):
        return self.get_cached(_compute_children_right)

    @property
    def missing_go_to_left(self):
        return self.get_cached(_compute_missing_go_to_left)

    def get_cached(self, compute):
        """Return `compute(self)`, which is cached and never saved."""
        result = self.cache.get(compute)
        if result is None:
            result = self.cache[compute] = compute(self)
        return result


def _compute_children_right(tree):
    return as_read_only(tree.first_child + np.maximum(tree.n_children - 1, 0), np.int32, 1)


def _compute_missing_go_to_left(tree):
    return as_read_only(tree.missing_child == 0, np.uint8, 1)
