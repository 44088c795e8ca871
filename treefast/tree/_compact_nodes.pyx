"""Converts between an array of `Node` structs and one array per field, as compact trees store."""

cimport cython
cimport numpy as cnp
from cpython.pystate cimport PyThreadState
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memchr, memcpy, memset

from treefast._engine.model.node cimport LEAF, LEARN, UNKNOWN, Node
from treefast._engine.model.node_validation cimport IndexBounds, get_index_bounds, is_valid_split
from treefast._engine.support.gil cimport release_gil, restore_gil
from treefast._tree cimport Tree
from treefast.tree._downcast cimport downcast_records

import numpy as np

from treefast._engine.model.sparse_values import SparseValues
from treefast._tree import BRANCH_TYPE, NODE_TYPE, SURROGATE_TYPE, TERM_TYPE, as_read_only

cnp.import_array()

NO_SURROGATES = np.empty(0, SURROGATE_TYPE)

cdef enum:
    # Leaf values are stored sparsely from this many classes, if at most one in SPARSITY is nonzero.
    MIN_SPARSE_CLASSES = 16
    SPARSITY = 4


cdef inline cnp.ndarray new_vector(cnp.npy_intp length, int type):
    return cnp.PyArray_EMPTY(1, &length, type, 0)


def downcast_fields(cnp.ndarray records not None, list names):
    """Return each named field of a 1-D structured array in its smallest lossless dtype."""
    return downcast_records(records, names, NULL, len(records), False)


def downcast_losslessly(cnp.ndarray values not None):
    """Return a 1-D array of signed integers or float64 in its smallest lossless dtype."""
    return downcast_records(values, [None], NULL, len(values), False)[None]


@cython.final
cdef class TreeCompressor:
    """Extracts the arrays of a compact tree. `inner_bits` has a packed flag for each inner node."""

    cdef readonly cnp.ndarray inner_bits
    cdef Tree tree
    cdef cnp.ndarray indexes
    cdef int32_t* inner
    cdef int32_t* leaves

    def __cinit__(self, Tree tree not None):
        cdef Py_ssize_t index, n_inner = 0, n_nodes = tree.node_count
        self.tree = tree
        self.indexes = new_vector(n_nodes + 2, cnp.NPY_INT32)
        self.inner_bits = new_vector((n_nodes + 7) // 8, cnp.NPY_UINT8)
        cdef uint8_t* bits = <uint8_t*> self.inner_bits.data
        cdef int32_t* inner = <int32_t*> self.indexes.data
        cdef int32_t* leaves = inner + n_nodes - tree.n_leaves + 1
        cdef const Node* nodes = tree.node_data
        cdef uint32_t recent_flags = 0
        cdef PyThreadState* state = release_gil(n_nodes)
        for index in range(n_nodes):
            inner[n_inner] = leaves[index - n_inner] = index
            recent_flags = recent_flags << 1 | (nodes[index].n_children != 0)
            n_inner += recent_flags & 1
            bits[index >> 3] = recent_flags
        bits[(n_nodes - 1) >> 3] <<= -n_nodes & 7
        restore_gil(state)
        self.inner, self.leaves = inner, leaves

    def take_splits(self, list names):
        """Return each named field of the inner nodes, downcast; one value if all are equal."""
        cdef Py_ssize_t n_inner = self.tree.node_count - self.tree.n_leaves
        return downcast_records(self.tree.nodes, names, self.inner, n_inner, True)

    def take_leaves(self, list names):
        """Return each named field of the leaves, as `take_splits` does."""
        return downcast_records(self.tree.nodes, names, self.leaves, self.tree.n_leaves, True)

    def take_values(self):
        """Return the leaves' values, and each leaf's int32 index into them.

        With one output, the pure leaves of a class share a value. The values are an array of shape
        (n_values, n_outputs, n_classes), or `SparseValues`.
        """
        cdef cnp.ndarray source = self.tree.value
        cdef cnp.npy_intp[3] shape = [0, source.shape[1], source.shape[2]]
        cdef Py_ssize_t index, size = shape[1] * shape[2], n_leaves = self.tree.n_leaves
        cdef cnp.ndarray value_indexes = new_vector(n_leaves, cnp.NPY_INT32)
        cdef cnp.ndarray scratch = new_vector(n_leaves + size, cnp.NPY_INT32)
        cdef int32_t* kept = <int32_t*> scratch.data
        cdef Py_ssize_t n_nonzeros = 0
        cdef PyThreadState* state = release_gil(n_leaves * size)
        if shape[2] == 1:
            shape[0], kept = n_leaves, self.leaves
            for index in range(n_leaves):
                (<int32_t*> value_indexes.data)[index] = index
        else:
            shape[0] = deduplicate_pure_values(
                <double*> source.data,
                size,
                self.leaves,
                n_leaves,
                kept,
                <int32_t*> value_indexes.data,
                &n_nonzeros,
            )
        restore_gil(state)
        if shape[2] >= MIN_SPARSE_CLASSES and SPARSITY * n_nonzeros <= shape[0] * size:
            return take_sparse_values(source, kept, shape[0], n_nonzeros), value_indexes
        cdef cnp.ndarray values = cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT64, 0)
        cdef const double* node_values = <double*> source.data
        cdef double* output = <double*> values.data
        state = release_gil(shape[0] * size)
        for index in range(shape[0]):
            if size == 1:
                output[index] = node_values[kept[index]]
            else:
                memcpy(output + index * size, node_values + kept[index] * size, 8 * size)
        restore_gil(state)
        return values, value_indexes


cdef Py_ssize_t deduplicate_pure_values(
    const double* node_values,
    Py_ssize_t size,
    const int32_t* leaves,
    Py_ssize_t n_leaves,
    int32_t* kept,
    int32_t* value_indexes,
    Py_ssize_t* n_nonzeros,
) noexcept nogil:
    """List in `kept` every leaf but the later pure ones of a class, and return their count.

    `kept` needs `size` more entries of scratch space. `n_nonzeros` counts the kept leaves' entries.
    """
    cdef int32_t* index_of_class = <int32_t*> memset(kept + n_leaves, -1, size * sizeof(int32_t))
    cdef Py_ssize_t index, column, count, column_sum, n_kept = 0
    cdef const double* value
    for index in range(n_leaves):
        value = node_values + leaves[index] * size
        count = column_sum = 0
        for column in range(size):
            count += value[column] != 0
            column_sum += column * (value[column] != 0)
        if count == 1 and value[column_sum] == 1:
            if index_of_class[column_sum] >= 0:
                value_indexes[index] = index_of_class[column_sum]
                continue
            index_of_class[column_sum] = n_kept
        value_indexes[index], kept[n_kept] = n_kept, leaves[index]
        n_nonzeros[0] += count
        n_kept += 1
    return n_kept


cdef object take_sparse_values(
    cnp.ndarray source, const int32_t* nodes, Py_ssize_t n_values, Py_ssize_t n_nonzeros
):
    cdef cnp.ndarray starts = new_vector(n_values + 1, cnp.NPY_INTP)
    cdef cnp.ndarray columns = new_vector(n_nonzeros, cnp.NPY_INT32)
    cdef cnp.ndarray nonzeros = new_vector(n_nonzeros, cnp.NPY_FLOAT64)
    cdef Py_ssize_t index, column, count = 0, size = source.shape[1] * source.shape[2]
    cdef const double* value
    cdef PyThreadState* state = release_gil(n_values * size)
    for index in range(n_values):
        (<Py_ssize_t*> starts.data)[index] = count
        value = <double*> source.data + nodes[index] * size
        for column in range(size):
            if value[column] != 0:
                (<int32_t*> columns.data)[count] = column
                (<double*> nonzeros.data)[count] = value[column]
                count += 1
    (<Py_ssize_t*> starts.data)[n_values] = count
    restore_gil(state)
    return SparseValues((n_values, source.shape[1], source.shape[2]), starts, columns, nonzeros)


cdef struct FieldView:
    # A view of one field's array, of a NumPy `type`. With `stride` 0, one value serves all nodes.
    const char* data
    Py_ssize_t stride
    int type


cdef struct NodeFieldViews:
    FieldView threshold, gain, feature, first_child, n_children, missing_child, saw_missing
    FieldView has_rest, n_branches, n_surrogates, n_terms
    FieldView impurity, weight, n_rows


cdef inline int32_t read_integer(const FieldView* view, Py_ssize_t index) noexcept:
    cdef const char* address = view.data + index * view.stride
    if view.type == cnp.NPY_UINT8:
        return (<const uint8_t*> address)[0]
    if view.type == cnp.NPY_UINT16:
        return (<const uint16_t*> address)[0]
    return <int32_t> (<const uint32_t*> address)[0]


cdef inline double read_float(const FieldView* view, Py_ssize_t index) noexcept:
    cdef const char* address = view.data + index * view.stride
    if view.type == cnp.NPY_FLOAT64:
        return (<const double*> address)[0]
    if view.type == cnp.NPY_FLOAT32:
        return (<const float*> address)[0]
    return <uint32_t> read_integer(view, index)


cdef inline void read_split_indices(
    const NodeFieldViews* views, Py_ssize_t index, Node* node, int64_t* used
) noexcept:
    """Read a split's indices. `used` counts the branches, surrogates and terms before it."""
    node.feature = read_integer(&views.feature, index)
    node.first_child = read_integer(&views.first_child, index)
    node.n_children = read_integer(&views.n_children, index)
    node.missing_child = read_integer(&views.missing_child, index)
    node.n_branches = read_integer(&views.n_branches, index)
    node.n_surrogates = read_integer(&views.n_surrogates, index)
    node.n_terms = read_integer(&views.n_terms, index)
    node.first_branch = used[0] * (node.n_branches > 0)
    node.first_surrogate = used[1] * (node.n_surrogates > 0)
    node.first_term = used[2] * (node.n_terms > 0)
    used[0] += node.n_branches
    used[1] += node.n_surrogates
    used[2] += node.n_terms


cdef class NodeColumns:
    """A tree's nodes, as an array or a single value for each field of the splits and the leaves.

    The splits own consecutive ranges of the branch, surrogate and term arrays, in node order.
    """

    cdef readonly Py_ssize_t n_leaves
    cdef Py_ssize_t n_nodes, n_inner
    cdef const int32_t* inner
    cdef const int32_t* leaves
    cdef NodeFieldViews views
    cdef list arrays

    def __cinit__(self, cnp.ndarray is_inner not None, dict splits not None, dict leaves not None):
        self.arrays = []
        self.index_nodes(as_read_only(is_inner, bool, 1))
        self.views.threshold = self.make_view(splits["threshold"], self.n_inner, True)
        self.views.gain = self.make_view(splits["gain"], self.n_inner, True)
        self.views.feature = self.make_view(splits["feature"], self.n_inner, False)
        self.views.first_child = self.make_view(splits["first_child"], self.n_inner, False)
        self.views.n_children = self.make_view(splits["n_children"], self.n_inner, False)
        self.views.missing_child = self.make_view(splits["missing_child"], self.n_inner, False)
        self.views.saw_missing = self.make_view(splits["saw_missing"], self.n_inner, False)
        self.views.has_rest = self.make_view(splits["has_rest"], self.n_inner, False)
        self.views.n_branches = self.make_view(splits["n_branches"], self.n_inner, False)
        self.views.n_surrogates = self.make_view(splits["n_surrogates"], self.n_inner, False)
        self.views.n_terms = self.make_view(splits["n_terms"], self.n_inner, False)
        self.views.impurity = self.make_view(leaves["impurity"], self.n_leaves, True)
        self.views.weight = self.make_view(leaves["weight"], self.n_leaves, True)
        self.views.n_rows = self.make_view(leaves["n_rows"], self.n_leaves, False)

    cdef int32_t* new_integers(self, cnp.npy_intp length) except NULL:
        cdef cnp.ndarray array = new_vector(length, cnp.NPY_INT32)
        self.arrays.append(array)
        return <int32_t*> array.data

    cdef int index_nodes(self, cnp.ndarray is_inner) except -1:
        cdef Py_ssize_t index, n_inner = 0, n_nodes = is_inner.shape[0]
        cdef const char* flags = is_inner.data
        if not 0 < n_nodes < 2**31:
            raise ValueError(f"The tree is corrupt: n_nodes={n_nodes} must be in [1, 2**31).")
        cdef int32_t* inner = self.new_integers(2 * n_nodes)
        cdef int32_t* leaves = inner + n_nodes
        for index in range(n_nodes):
            inner[n_inner] = leaves[index - n_inner] = index
            n_inner += flags[index] != 0
        self.inner, self.leaves = inner, leaves
        self.n_nodes, self.n_inner, self.n_leaves = n_nodes, n_inner, n_nodes - n_inner
        return 0

    cdef FieldView make_view(self, array, Py_ssize_t length, bint is_float) except *:
        cdef cnp.ndarray column = <cnp.ndarray?> array
        cdef int type = cnp.PyArray_TYPE(column)
        cdef bint is_readable = type in (cnp.NPY_UINT8, cnp.NPY_UINT16, cnp.NPY_UINT32)
        is_readable |= is_float and type in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
        if column.ndim != 1 or (column.shape[0] != 1 and column.shape[0] != length):
            raise ValueError(
                f"The tree is corrupt: a field has shape {np.shape(column)}, "
                f"expected (1,) or ({length},)."
            )
        if not (is_readable and cnp.PyArray_ISBEHAVED_RO(column)):
            column = np.array(column, np.float64 if is_float else np.uint32)
        self.arrays.append(column)
        return FieldView(
            column.data, column.strides[0] * (column.shape[0] > 1), cnp.PyArray_TYPE(column)
        )

    cdef const int32_t* count_rows(self) except NULL:
        """Return each node's row count. An inner node's is the sum of its children's."""
        cdef int32_t* rows = self.new_integers(self.n_nodes)
        cdef Py_ssize_t index, child, first_child, n_children, total, n_edges = 0
        for index in range(self.n_leaves):
            rows[self.leaves[index]] = read_integer(&self.views.n_rows, index)
        for index in reversed(range(self.n_inner)):
            first_child = read_integer(&self.views.first_child, index)
            n_children = read_integer(&self.views.n_children, index)
            n_edges += n_children
            if n_children < 1 or n_edges >= self.n_nodes or not (
                self.inner[index] < first_child <= self.n_nodes - n_children
            ):
                raise ValueError(f"The tree is corrupt at node {self.inner[index]}.")
            total = 0
            for child in range(first_child, first_child + n_children):
                total += rows[child]
            rows[self.inner[index]] = total
        return rows

    def join(self):
        """Return the nodes, unvalidated. Inner nodes have zero weight and impurity."""
        cdef const int32_t* rows = self.count_rows()
        cdef cnp.ndarray joined = np.empty(self.n_nodes, NODE_TYPE)
        cdef int64_t[3] used = [0, 0, 0]
        cdef Py_ssize_t index
        cdef Node* node
        for index in range(self.n_leaves):
            node = <Node*> joined.data + self.leaves[index]
            memset(node, 0, sizeof(Node))
            node.threshold = node.feature = LEAF
            node.first_child = -1
            node.missing_child = UNKNOWN
            node.impurity = read_float(&self.views.impurity, index)
            node.weight = read_float(&self.views.weight, index)
            node.n_rows = rows[self.leaves[index]]
        for index in range(self.n_inner):
            node = <Node*> joined.data + self.inner[index]
            read_split_indices(&self.views, index, node, used)
            node.threshold = read_float(&self.views.threshold, index)
            node.gain = read_float(&self.views.gain, index)
            node.saw_missing = read_integer(&self.views.saw_missing, index)
            node.has_rest = read_integer(&self.views.has_rest, index)
            node.impurity = node.weight = 0
            node.n_rows = rows[self.inner[index]]
        return joined

    def check(self, branches, terms, Py_ssize_t n_features):
        """Validate as `Tree` does under ``missing="learn"``, without building the nodes.

        Return each feature's maximum category code in any split, or -1.
        """
        branches, terms = as_read_only(branches, BRANCH_TYPE, 1), as_read_only(terms, TERM_TYPE, 1)
        cdef IndexBounds bounds = get_index_bounds(
            branches, NO_SURROGATES, terms, n_features, self.n_nodes, LEARN
        )
        if n_features < 1:
            raise ValueError(f"The tree is corrupt: n_features={n_features} must be positive.")
        cdef cnp.ndarray result = new_vector(n_features, cnp.NPY_INT32)
        cdef int32_t* max_codes = <int32_t*> memset(result.data, -1, n_features * sizeof(int32_t))
        cdef NodeFieldViews views = self.views  # A local copy is not reloaded after each store.
        cdef const int32_t* inner = self.inner
        cdef uint8_t* has_parent = <uint8_t*> self.new_integers(self.n_nodes // sizeof(int32_t) + 1)
        cdef int64_t[3] used = [0, 0, 0]
        cdef Py_ssize_t index, child, n_edges = 0
        cdef int32_t code
        cdef Node node
        memset(has_parent, 0, self.n_nodes)
        for index in range(self.n_inner):
            read_split_indices(&views, index, &node, used)
            if not is_valid_split(&bounds, &node, inner[index]):
                raise ValueError(f"The tree is corrupt at node {inner[index]}.")
            n_edges += node.n_children
            if n_edges >= bounds.n_nodes:
                break
            has_parent[node.first_child] = has_parent[node.first_child + node.n_children - 1] = True
            for child in range(node.first_child + 1, node.first_child + node.n_children - 1):
                has_parent[child] = True
            if node.n_branches:
                code = bounds.branches[used[0] - 1].level
                max_codes[node.feature] = max(max_codes[node.feature], code)
        # Given n_nodes - 1 edges, a node with two parents implies another with none.
        if n_edges != self.n_nodes - 1 or memchr(has_parent + 1, False, n_edges) != NULL:
            raise ValueError("The tree is corrupt: a node has no parent, or two.")
        return result
