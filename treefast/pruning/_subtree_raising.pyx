"""C4.5's pruning with subtree raising.

Bottom-up, each node is replaced by a leaf, replaced by its heaviest child (the child is "raised"),
or kept, whichever has the lowest error estimate. Raising changes which rows reach the nodes below,
so the training rows are routed through the existing splits again, depth first.

A row is "shared" at a node if it lacks the split feature under ``missing="fractional"``. It then
goes to every child, with a fraction of its weight.
"""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from treefast._engine.data.feature_matrix cimport FeatureMatrix, load_rows
from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.node_storage cimport make_leaf
from treefast._engine.model.node cimport (
    FRACTIONAL,
    LEARN,
    UNKNOWN,
    Node,
    find_max_weight,
    route_row,
    route_value,
)
from treefast._engine.split.node_statistics cimport NodeStatistics, compute_node_statistics
from treefast._engine.support.memory cimport Buffer, release, reserve
from treefast._engine.support.size_checks cimport check_size
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._tree cimport Tree
from treefast.pruning._error_bound cimport ErrorBound

import numpy as np

from treefast.pruning._subtree_costs import COST_TOLERANCE

cnp.import_array()

cdef enum:
    ROWS_BETWEEN_CHECKS = 1 << 16


cdef struct Visit:
    Py_ssize_t node
    Py_ssize_t parent
    Py_ssize_t start  # of the node's own rows in `VisitStack.rows`
    Py_ssize_t n_rows
    Py_ssize_t shared_start  # of the rows that it shares with its siblings
    Py_ssize_t n_shared
    double fraction  # of each shared row's weight
    Py_ssize_t free_start  # `VisitStack.rows` is unused from this index on
    bint is_partitioned
    bint is_raised


cdef bint missing_prefers_last(Tree tree, const Node* node) noexcept nogil:
    """Return whether the grower sends missing values to the last of equally heavy children."""
    return tree.mode == LEARN and node.n_children == 2


@cython.final
cdef class VisitStack:
    """The nodes of a depth-first traversal, each with a range of `rows` and `fractions`.

    A child's range is part of its parent's, unless it has shared rows: then it is a copy at
    `free_start`. Initially the stack holds the root, with every row of positive weight.
    """

    cdef Tree tree
    cdef FeatureMatrix X
    cdef ThreadPool thread_pool
    cdef const double[::1] weights
    cdef Py_ssize_t depth
    cdef Py_ssize_t unchecked_rows
    cdef int32_t* rows
    cdef double* fractions
    cdef Visit* stack
    cdef Buffer stack_buffer, row_buffer, fraction_buffer, float_scratch, integer_scratch

    def __cinit__(self, Tree tree, FeatureMatrix X, weights, ThreadPool thread_pool):
        cdef Py_ssize_t row
        cdef Visit* root = self.push(1)
        self.tree = tree
        self.X = X
        self.weights = weights
        self.thread_pool = thread_pool
        self.rows = <int32_t*> reserve(&self.row_buffer, X.n_rows * sizeof(int32_t))
        self.fractions = <double*> reserve(&self.fraction_buffer, X.n_rows * sizeof(double))
        for row in range(X.n_rows):
            self.rows[root.n_rows] = row
            self.fractions[root.n_rows] = 1
            root.n_rows += self.weights[row] > 0
        root.free_start = root.n_rows

    def __dealloc__(self):
        release(&self.stack_buffer, sizeof(Buffer))
        release(&self.row_buffer, sizeof(Buffer))
        release(&self.fraction_buffer, sizeof(Buffer))
        release(&self.float_scratch, sizeof(Buffer))
        release(&self.integer_scratch, sizeof(Buffer))

    cdef Visit* push(self, Py_ssize_t count) except NULL nogil:
        """Push `count` zeroed visits and return the first. This may reallocate the stack."""
        self.depth += count
        self.stack = <Visit*> reserve(&self.stack_buffer, self.depth * sizeof(Visit))
        return <Visit*> memset(self.stack + self.depth - count, 0, count * sizeof(Visit))

    cdef int append_rows(
        self, Visit* visit, Py_ssize_t start, Py_ssize_t n_rows, double fraction
    ) except -1 nogil:
        """Append rows to the range of `visit`, which ends at `free_start`, scaled by `fraction`."""
        cdef Py_ssize_t index, end = visit.free_start + n_rows
        cdef double scaled
        self.rows = <int32_t*> reserve(&self.row_buffer, end * sizeof(int32_t))
        self.fractions = <double*> reserve(&self.fraction_buffer, end * sizeof(double))
        memcpy(self.rows + visit.free_start, self.rows + start, n_rows * sizeof(int32_t))
        for index in range(n_rows):
            scaled = self.fractions[start + index] * fraction
            self.fractions[visit.free_start + index] = max(scaled, 1e-100)
        visit.n_rows += n_rows
        visit.free_start = end
        return 0

    cdef int merge_shared_rows(self, Visit* visit) except -1 nogil:
        """Merge the own rows and the shared rows of `visit` into one range."""
        cdef Py_ssize_t start = visit.start, n_own = visit.n_rows
        self.unchecked_rows += n_own + visit.n_shared + 1
        if self.unchecked_rows > ROWS_BETWEEN_CHECKS:
            self.unchecked_rows = 0
            self.thread_pool.check_interrupt(0)
        if visit.n_shared and visit.fraction > 0:
            visit.start = visit.free_start
            visit.n_rows = 0
            self.append_rows(visit, start, n_own, 1)
            self.append_rows(visit, visit.shared_start, visit.n_shared, visit.fraction)
            visit.n_shared = 0
        return 0

    cdef int partition_rows(self, const Node* nodes, bint is_incremental) except -1 nogil:
        """Partition the rows of the top visit, and push its children.

        With `is_incremental`, the children already hold rows, of the weights in `nodes`. Return
        whether the children's weights determined the child of some row.
        """
        cdef Visit visit = self.stack[self.depth - 1]
        cdef const Node* node = nodes + visit.node
        cdef Visit* children = self.push(node.n_children)
        cdef const int32_t* rows = self.rows + visit.start
        cdef const double* fractions = self.fractions + visit.start
        cdef double* values = <double*> reserve(&self.float_scratch, visit.n_rows * sizeof(double))
        # The second half is for `sort_rows`.
        cdef int32_t* child_indices = <int32_t*> reserve(
            &self.integer_scratch, 2 * visit.n_rows * sizeof(int32_t)
        )
        cdef Py_ssize_t index, child, fallback, n_unknown = 0
        cdef double known_weight = 0
        cdef bint prefers_last = missing_prefers_last(self.tree, node)
        load_rows(self.X.columns + node.feature, rows, visit.n_rows, values)
        for index in range(visit.n_rows):
            if node.n_terms:
                child = route_row(node, self.tree.split_arrays, self.X.columns, rows[index])
            else:
                child = route_value(node, self.tree.split_arrays.branches, values[index])
            child_indices[index] = child
            if child == UNKNOWN:
                n_unknown += 1
            else:
                children[child].n_rows += 1
                children[child].fraction += self.weights[rows[index]] * fractions[index]
        for child in range(node.n_children):
            children[child].fraction += nodes[node.first_child + child].weight * is_incremental
            known_weight += children[child].fraction

        if node.saw_missing or known_weight == 0:
            fallback = node.missing_child
        else:
            fallback = find_max_weight(
                &children.fraction, sizeof(Visit), node.n_children, prefers_last
            )
        if n_unknown and (self.tree.mode != FRACTIONAL or known_weight == 0):
            for index in range(visit.n_rows):
                if child_indices[index] == UNKNOWN:
                    child = route_row(node, self.tree.split_arrays, self.X.columns, rows[index])
                    child_indices[index] = fallback if child == UNKNOWN else child
                    children[child_indices[index]].n_rows += 1
        for child in range(node.n_children):
            children[child].node = node.first_child + child
            children[child].parent = visit.node
            children[child].fraction /= known_weight
            children[child].free_start = visit.free_start
            children[child].is_raised = visit.is_raised
        cdef int32_t* row_scratch = child_indices + visit.n_rows
        self.sort_rows(&visit, child_indices, children, node.n_children, row_scratch, values)
        return n_unknown > 0 and not node.saw_missing

    cdef int sort_rows(
        self,
        const Visit* visit,
        const int32_t* child_indices,
        Visit* children,
        Py_ssize_t n_children,
        int32_t* rows,
        double* fractions,
    ) except -1 nogil:
        """Sort the range of `visit` by child, shared rows last, and set the children's ranges.

        `rows` and `fractions` are scratch buffers of `visit.n_rows` elements.
        """
        cdef Py_ssize_t index, child, target, end = visit.start
        memcpy(rows, self.rows + visit.start, visit.n_rows * sizeof(int32_t))
        memcpy(fractions, self.fractions + visit.start, visit.n_rows * sizeof(double))
        for child in range(n_children):
            children[child].start = end
            end += children[child].n_rows
        cdef Py_ssize_t n_assigned = end - visit.start
        for index in range(visit.n_rows):
            if child_indices[index] == UNKNOWN:
                target = end
                end += 1
            else:
                target = children[child_indices[index]].start
                children[child_indices[index]].start += 1
            self.rows[target] = rows[index]
            self.fractions[target] = fractions[index]
        for child in range(n_children):
            children[child].start -= children[child].n_rows
            children[child].shared_start = visit.start + n_assigned
            children[child].n_shared = visit.n_rows - n_assigned
        return 0


@cython.final
cdef class RaisingPruner:
    """Prunes copies of a tree's nodes and values in place."""

    cdef Tree tree
    cdef Targets targets
    cdef VisitStack visits
    cdef ErrorBound bound
    cdef double count_scale, slack, tolerance
    cdef cnp.ndarray node_array
    cdef Node* nodes
    cdef double[:, ::1] values
    cdef double[::1] probabilities
    cdef double[::1] estimates  # the error estimate of each pruned subtree
    # Whether, anywhere in the subtree, the children's weights determined the child of a row.
    cdef uint8_t[::1] is_weight_dependent
    cdef NodeStatistics statistics

    def __cinit__(self, Tree tree, Targets targets, VisitStack visits, ErrorBound bound):
        self.tree = tree
        self.targets = targets
        self.visits = visits
        self.bound = bound
        self.tolerance = COST_TOLERANCE
        self.node_array = tree.nodes.copy()
        self.nodes = <Node*> self.node_array.data
        self.values = tree.value.reshape(tree.node_count, -1).copy()
        self.probabilities = np.empty(self.values.shape[1])
        self.estimates = np.empty(tree.node_count)
        self.is_weight_dependent = np.zeros(tree.node_count, np.uint8)

    def __dealloc__(self):
        release(&self.statistics.memory, sizeof(self.statistics.memory))

    cdef int run(self) except -1 nogil:
        cdef Visit* visit
        cdef Py_ssize_t index
        while self.visits.depth:
            visit = self.visits.stack + self.visits.depth - 1
            index = visit.node
            if visit.is_partitioned:
                self.prune_node(visit[0])
                continue
            self.visits.merge_shared_rows(visit)
            self.update_statistics(visit)
            if self.nodes[index].n_children and self.nodes[index].weight > 0:
                visit.is_partitioned = True
                self.is_weight_dependent[index] = self.visits.partition_rows(self.nodes, False)
            else:
                self.collapse_to_leaf(index)
        return 0

    cdef int update_statistics(self, const Visit* visit) except -1 nogil:
        """Recompute a node's weight, value and impurity from the rows that now reach it."""
        cdef Node* node = self.nodes + visit.node
        cdef double* value = &self.values[visit.node, 0]
        node.n_rows = visit.n_rows
        if visit.n_rows == 0:
            node.weight = node.impurity = 0
            memcpy(value, &self.values[visit.parent, 0], self.values.shape[1] * sizeof(double))
            return 0
        compute_node_statistics(
            &self.statistics,
            self.targets,
            self.visits.rows + visit.start,
            self.visits.fractions + visit.start,
            visit.n_rows,
            value,
        )
        node.weight = self.statistics.weight * self.targets.weight_unit
        node.impurity = self.statistics.impurity
        return 0

    cdef double estimate_leaf(self, Py_ssize_t index) noexcept nogil:
        return self.bound.estimate_leaf(
            &self.values[index, 0], self.nodes[index].weight * self.count_scale
        )

    cdef void collapse_to_leaf(self, Py_ssize_t index) noexcept nogil:
        make_leaf(self.nodes + index)
        self.estimates[index] = self.estimate_leaf(index)
        self.is_weight_dependent[index] = False
        self.visits.depth -= 1

    cdef bint is_no_worse(self, double simpler, double other) noexcept nogil:
        return simpler * (1 - self.tolerance) <= other + self.slack

    cdef int prune_node(self, Visit visit) except -1 nogil:
        """Collapse, replace or keep the top visit's node, whose children are already pruned."""
        cdef Node* node = self.nodes + visit.node
        cdef Py_ssize_t child, heaviest = node.first_child + self.find_heaviest_child(node, True)
        cdef double leaf_estimate = self.estimate_leaf(visit.node)
        cdef double subtree_estimate = 0, branch_estimate = leaf_estimate
        for child in range(node.first_child, node.first_child + node.n_children):
            subtree_estimate += self.estimates[child]
            self.is_weight_dependent[visit.node] |= self.is_weight_dependent[child]
        if self.nodes[heaviest].n_children:
            branch_estimate = self.estimate_branch(&visit, heaviest, subtree_estimate)

        if self.is_no_worse(leaf_estimate, min(subtree_estimate, branch_estimate)):
            self.collapse_to_leaf(visit.node)
        elif self.is_no_worse(branch_estimate, subtree_estimate):
            node[0] = self.nodes[heaviest]
            visit.is_partitioned = False
            visit.is_raised = True
            self.visits.stack[self.visits.depth - 1] = visit
        else:
            self.estimates[visit.node] = subtree_estimate
            self.update_split(node, visit.is_raised)
            self.visits.depth -= 1
        return 0

    cdef Py_ssize_t find_heaviest_child(self, const Node* node, bint prefers_last) noexcept nogil:
        return find_max_weight(
            &self.nodes[node.first_child].weight, sizeof(Node), node.n_children, prefers_last
        )

    cdef void update_split(self, Node* node, bint is_raised) noexcept nogil:
        cdef Py_ssize_t child
        cdef bint prefers_last
        cdef double gain = node.weight * node.impurity
        if not node.saw_missing:
            prefers_last = missing_prefers_last(self.tree, node)
            node.missing_child = self.find_heaviest_child(node, prefers_last)
        if is_raised:
            for child in range(node.first_child, node.first_child + node.n_children):
                gain -= self.nodes[child].weight * self.nodes[child].impurity
            node.gain = max(gain, 0) / self.nodes[0].weight

    cdef double estimate_branch(
        self, const Visit* parent, Py_ssize_t branch, double subtree_estimate
    ) except -1 nogil:
        """Return the error estimate of the child `branch` if it received all rows of `parent`.

        The sum stops early once it exceeds `subtree_estimate`. Unless new weights can reroute the
        child's own rows, only its siblings' rows are routed (`is_incremental`).
        """
        cdef bint is_incremental = not self.is_weight_dependent[parent.node]
        cdef Py_ssize_t initial_depth = self.visits.depth
        cdef double total = 0
        cdef Visit* visit = self.visits.push(1)
        visit[0] = parent[0]
        visit.node = branch
        visit.is_partitioned = False
        if is_incremental:
            self.select_sibling_rows(visit, parent)
        while self.visits.depth > initial_depth and self.is_no_worse(total, subtree_estimate):
            visit = self.visits.stack + self.visits.depth - 1
            if not visit.is_partitioned:
                self.visits.merge_shared_rows(visit)
                if visit.n_rows == 0:
                    total += self.estimates[visit.node] * is_incremental
                elif self.nodes[visit.node].n_children == 0:
                    total += self.estimate_leaf_with_rows(visit, is_incremental)
                else:
                    visit.is_partitioned = True
                    self.visits.partition_rows(self.nodes, is_incremental)
                    continue
            self.visits.depth -= 1
        self.visits.depth = initial_depth
        return total

    cdef int select_sibling_rows(self, Visit* branch, const Visit* parent) except -1 nogil:
        """Set the range of `branch` to its siblings' rows. The parent's are sorted by child."""
        cdef Py_ssize_t sibling, n_before = 0
        for sibling in range(self.nodes[parent.node].first_child, branch.node):
            n_before += self.nodes[sibling].n_rows
        cdef Py_ssize_t end = n_before + self.nodes[branch.node].n_rows
        branch.start = branch.free_start
        branch.n_rows = 0
        self.visits.append_rows(branch, parent.start, n_before, 1)
        return self.visits.append_rows(branch, parent.start + end, parent.n_rows - end, 1)

    cdef double estimate_leaf_with_rows(
        self, const Visit* visit, bint is_incremental
    ) noexcept nogil:
        """Return a leaf's estimate with the rows of `visit`, plus its own if `is_incremental`."""
        cdef Py_ssize_t n_outputs = self.targets.n_outputs, n_classes = self.targets.n_classes
        cdef Py_ssize_t index, row, output
        cdef const int32_t* labels = self.targets.labels
        cdef double* probabilities = &self.probabilities[0]
        cdef double weight, total = self.nodes[visit.node].weight * is_incremental
        for index in range(n_outputs * n_classes):
            probabilities[index] = self.values[visit.node, index] * total
        for index in range(visit.start, visit.start + visit.n_rows):
            row = self.visits.rows[index]
            weight = self.visits.weights[row] * self.visits.fractions[index]
            total += weight
            for output in range(n_outputs):
                probabilities[output * n_classes + labels[row * n_outputs + output]] += weight
        for index in range(n_outputs * n_classes):
            probabilities[index] /= total
        return self.bound.estimate_leaf(probabilities, total * self.count_scale)


def prune_with_raising(
    Tree tree not None,
    FeatureMatrix X not None,
    Targets targets not None,
    weights,
    ErrorBound bound not None,
    double count_scale,
    double slack,
):
    """Prune a classification tree, given its training rows.

    A weight times `count_scale` is a row count. The simpler tree wins unless its error estimate is
    higher by more than `slack`.
    """
    if targets.labels == NULL:
        raise ValueError("targets must hold class labels, got numeric targets.")
    check_size("targets.n_rows", targets.n_rows, "X.n_rows", X.n_rows)
    check_size("len(weights)", len(weights), "X.n_rows", X.n_rows)
    check_size("X.n_columns", X.n_columns, "tree.n_features", tree.n_features)
    check_size("targets.n_outputs", targets.n_outputs, "tree.value.shape[1]", tree.value.shape[1])
    check_size("targets.n_classes", targets.n_classes, "tree.value.shape[2]", tree.value.shape[2])
    cdef RaisingPruner pruner
    with ThreadPool(1) as thread_pool:
        visits = VisitStack(tree, X, weights, thread_pool)
        pruner = RaisingPruner(tree, targets, visits, bound)
        pruner.count_scale = count_scale
        pruner.slack = slack
        with nogil:
            pruner.run()
    return tree.with_nodes(pruner.node_array, pruner.values.base.reshape(tree.value.shape))
