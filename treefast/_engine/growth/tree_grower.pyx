"""The growth loop that the exact and histogram searches share.

A node is searched as soon as it is created, and then queued to be split. Depth-first and best-first
growth differ only in the queue's order. Subclasses search nodes and partition rows.
"""

from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY, NAN
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from treefast._engine.growth.interaction_constraints cimport apply_interaction_constraints
from treefast._engine.growth.node_queue cimport (
    get_queued_node,
    peek_node,
    pop_node,
    push_staged_node,
    stage_node,
)
from treefast._engine.growth.node_storage cimport add_branches, add_nodes, get_node, make_leaf
from treefast._engine.growth.open_node cimport free_owned_rows, get_skip_flags
from treefast._engine.model.node cimport LEARN, UNKNOWN, find_max_weight
from treefast._engine.support.buffer_pool cimport NO_BUFFER
from treefast._engine.support.memory cimport release, reserve_zeroed
from treefast._engine.support.radix_sort cimport interpolate_threshold
from treefast._engine.support.splitmix64 cimport random_bits

cdef enum:
    WORK_PER_INTERRUPT_CHECK = 1 << 17
    MAX_SPARSE_FLAGS = 256


cdef double compute_threshold(const SplitRecord* split, double fraction) noexcept nogil:
    """Interpolate between the split's values. It is infinite if only missing values go right."""
    if split.n_branches:
        return NAN
    return INFINITY if split.min_right_value != split.min_right_value else interpolate_threshold(
        split.max_left_value, split.min_right_value, fraction
    )


cdef class TreeGrower:
    """One thread's state while it grows a tree or a subtree."""

    cdef int initialize(
        self,
        TreeParams params,
        ThreadPool thread_pool,
        int worker,
        Py_ssize_t n_features,
        bint is_sparse,
    ) except -1:
        cdef Py_ssize_t n_flags = n_features * (1 + params.limits_interactions)
        # Sparse data gives deep trees, whose many queued nodes would each hold all the flags.
        if is_sparse and n_features > MAX_SPARSE_FLAGS and not params.limits_interactions:
            reserve_zeroed(&self.shared_flags, n_features)
            n_flags = 0
        self.params = params
        self.thread_pool = thread_pool
        self.worker = worker
        self.n_features = n_features
        self.queue.item_size = sizeof(OpenNode) + n_flags + -<size_t> n_flags % sizeof(double)
        self.queue.is_heap = params.is_best_first
        self.open_node = <OpenNode*> reserve_zeroed(&self.node_memory, self.queue.item_size)
        return 0

    def __dealloc__(self):
        for index in range(self.queue.length):
            free_owned_rows(get_queued_node(&self.queue, index))
        if self.open_node != NULL:
            free_owned_rows(self.open_node)
        PyMem_RawFree(self.pending_fractions)
        release(&self.node_memory, sizeof(Buffer))
        release(&self.shared_flags, sizeof(Buffer))
        release(&self.queue.memory, sizeof(Buffer))

    cdef int create_root(self, int32_t* rows, Py_ssize_t n_rows, uint64_t seed) except -1 nogil:
        memset(self.open_node, 0, self.queue.item_size)
        cdef OpenNode* root = stage_node(&self.queue, self.open_node)
        root.node = add_nodes(self.storage, 1)
        root.rows = rows
        root.n_rows = n_rows
        root.lower = -INFINITY
        root.upper = INFINITY
        root.seed = seed
        root.histogram_index = NO_BUFFER
        root.shared_flags = <uint8_t*> self.shared_flags.data
        if self.params.excluded is not None:
            memcpy(get_skip_flags(root), &self.params.excluded[0], self.n_features)
        return self.search_and_enqueue(root)

    cdef int grow(self, double min_priority) except -1 nogil:
        """Split queued nodes while any has `min_priority` and the tree is below `max_leaves`."""
        while (
            self.queue.length
            and peek_node(&self.queue).priority >= min_priority
            and not self.has_max_leaves()
        ):
            pop_node(&self.queue, self.open_node)
            self.split_node()
            free_owned_rows(self.open_node)
            self.work_since_check += (
                self.open_node.n_rows * self.n_features * self.storage.value_size
            )
            if self.work_since_check > WORK_PER_INTERRUPT_CHECK:
                self.work_since_check = 0
                self.thread_pool.check_interrupt(self.worker)
        return 0

    cdef bint has_max_leaves(self) noexcept nogil:
        return (self.storage.n_nodes + 1) // 2 >= self.params.max_leaves

    cdef void finalize_leaves(self) noexcept nogil:
        """Make leaves of the nodes that are still queued."""
        while self.queue.length:
            self.queue.length -= 1
            free_owned_rows(get_queued_node(&self.queue, self.queue.length))
            make_leaf(get_node(self.storage, get_queued_node(&self.queue, self.queue.length).node))

    cdef int search_and_enqueue(self, OpenNode* open_node) except -1 nogil:
        cdef Node* node = get_node(self.storage, open_node.node)
        self.pending_fractions = open_node.fractions
        make_leaf(node)
        node.n_rows = open_node.n_rows
        if self.find_split(open_node):
            push_staged_node(&self.queue)
        else:
            free_owned_rows(open_node)
        self.pending_fractions = NULL
        return 0

    cdef int record_split(
        self, OpenNode* open_node, double gain, const Branch* branches
    ) except -1 nogil:
        """Write `open_node.split` to the stored node, and set the priority."""
        cdef Node* node = get_node(self.storage, open_node.node)
        node.feature = open_node.split.feature
        node.gain = gain
        node.n_branches = open_node.split.n_branches
        node.first_branch = add_branches(self.storage, branches, node.n_branches)
        node.has_rest = open_node.split.has_rest
        node.missing_child = open_node.split.missing_child
        node.saw_missing = node.missing_child != UNKNOWN
        if open_node.split.estimate.variance_ratio > 0:
            open_node.estimate = open_node.split.estimate
        if not self.params.is_best_first:
            open_node.priority = open_node.n_rows
        elif open_node.split.score > 0:
            open_node.priority = gain * (open_node.split.score / open_node.split.gain)
        else:
            open_node.priority = 0
        return 0

    cdef int split_node(self) except -1 nogil:
        """Split `self.open_node`, and search and enqueue its children."""
        cdef OpenNode* open_node = self.open_node
        cdef Py_ssize_t child, n_children = open_node.split.n_children
        cdef Py_ssize_t first = add_nodes(self.storage, n_children)
        cdef Node* node = get_node(self.storage, open_node.node)
        cdef OpenNode* child_node
        node.first_child = first
        node.n_children = n_children
        if self.params.limits_interactions:
            apply_interaction_constraints(
                self.params, node.feature, get_skip_flags(open_node), self.n_features
            )
        self.partition_rows(node)
        for child in reversed(range(n_children)):  # The first child ends on top of the stack.
            child_node = stage_node(&self.queue, open_node)
            child_node.node = first + child
            child_node.fractions = NULL
            child_node.depth += 1
            child_node.seed = random_bits(&open_node.seed)
            self.compute_child_bounds(child, &child_node.lower, &child_node.upper)
            self.initialize_child(child_node, child)
            self.search_and_enqueue(child_node)
        if not node.saw_missing:
            node.missing_child = find_max_weight(
                &get_node(self.storage, first).weight,
                sizeof(Node),
                n_children,
                self.params.mode == LEARN and n_children == 2,
            )
        return 0

    cdef void compute_child_bounds(
        self, Py_ssize_t child, double* lower, double* upper
    ) noexcept nogil:
        """The bounds that `monotonic_cst` puts on the value of a child of `self.open_node`."""
        cdef const SplitRecord* split = &self.open_node.split
        cdef int direction = (
            self.params.monotonic_cst[split.feature] if self.params.is_monotonic else 0
        )
        lower[0] = split.middle_value if direction == 2 * child - 1 else self.open_node.lower
        upper[0] = split.middle_value if direction == 1 - 2 * child else self.open_node.upper

    cdef int find_split(self, OpenNode* open_node) except -1 nogil:
        """Set a new node's statistics. To split it, call `record_split` and return True."""
        raise NotImplementedError

    cdef int partition_rows(self, Node* node) except -1 nogil:
        """Set the threshold of `self.open_node`, and group its rows by child."""
        raise NotImplementedError

    cdef int initialize_child(self, OpenNode* child_node, Py_ssize_t child) except -1 nogil:
        """Set the rows and the histogram index of a child of `self.open_node`."""
        raise NotImplementedError
