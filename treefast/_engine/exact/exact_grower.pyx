"""`TreeGrower` for the exact search, which considers every threshold between two values."""

cimport cython
from libc.string cimport memcpy

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.data.feature_matrix cimport FeatureMatrix, MatrixColumn, get_feature_value
from treefast._engine.data.targets cimport get_row_weight
from treefast._engine.exact.surrogate_search cimport search_surrogates, store_surrogates
from treefast._engine.growth.node_storage cimport (
    add_nodes,
    add_terms,
    get_node,
    get_node_value,
    get_split_arrays,
    make_leaf,
)
from treefast._engine.growth.open_node cimport get_skip_flags
from treefast._engine.growth.split_record cimport ALREADY_ROUTED, ROUTE_BY_BITS, ROWS_NOT_FOUND
from treefast._engine.growth.tree_grower cimport can_split, compute_threshold
from treefast._engine.growth.tree_params cimport BY_GAIN
from treefast._engine.model.node cimport FRACTIONAL, LEARN, UNKNOWN, find_max_weight, route_row
from treefast._engine.split.categorical_split cimport get_branches
from treefast._engine.split.node_statistics cimport (
    NodeStatistics,
    compute_node_statistics,
    encode_classes,
)
from treefast._engine.support.buffer_pool cimport NO_BUFFER
from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.memory cimport allocate, release, reserve, reserve_zeroed
from treefast._engine.support.splitmix64 cimport random_bits
from treefast._engine.support.thread_pool cimport ThreadPool

cdef enum:
    MIN_PARALLEL_ROWS = 1000


cdef void clip_value(double* value, Py_ssize_t size, double lower, double upper) noexcept nogil:
    """Clip a regression value, or the probability of the second of two classes."""
    cdef double clipped = min(max(value[size - 1], lower), upper)
    if clipped != value[size - 1]:
        value[0] = 1 - clipped
        value[size - 1] = clipped


cdef inline Py_ssize_t partition_by_bits(
    int32_t* rows, Py_ssize_t n_rows, uint64_t right_rows
) noexcept nogil:
    """Stably move the positions in `right_rows` to the end. Return the number of others."""
    cdef int32_t[MAX_SUBTREE_ROWS] right
    cdef Py_ssize_t position, n_right = 0
    for position in range(n_rows):
        rows[position - n_right] = right[n_right] = rows[position]
        n_right += right_rows >> position & 1
    memcpy(rows + n_rows - n_right, right, n_right * sizeof(int32_t))
    return n_rows - n_right


cdef inline void copy_row(
    Targets targets, Py_ssize_t row, Node* leaf, double* value
) noexcept nogil:
    cdef Py_ssize_t output
    leaf.impurity = 0
    leaf.weight = targets.weight_unit * (1 if targets.weights == NULL else targets.weights[row])
    value[0] = targets.values[row * targets.n_outputs]
    for output in range(1, targets.n_outputs):
        value[output] = targets.values[row * targets.n_outputs + output]


cdef int partition_order_task(void* context, Py_ssize_t feature, int worker) except -1 nogil:
    return (<ExactGrower> context).partitioner.partition_orders(
        (<ExactGrower> context).open_node,
        (<ExactGrower> context).ranges,
        feature,
        feature + 1,
        (<ExactGrower> context).splitter.workspaces + worker,
    )


@cython.final
cdef class ExactGrower(TreeGrower):
    def __cinit__(
        self,
        Partitioner partitioner,
        Targets targets,
        ExactParams params,
        ThreadPool thread_pool,
        int worker,
    ):
        cdef FeatureMatrix matrix = partitioner.prepared.matrix
        self.initialize(params, thread_pool, worker, matrix.n_columns, matrix.is_sparse)
        self.exact_params = params
        self.partitioner = partitioner
        self.targets = targets
        self.splitter = Splitter(partitioner, targets, params, thread_pool, worker)
        self.histogram_cache = self.splitter.histogram_cache
        if params.allows_estimates and not (
            params.is_best_first or params.limits_interactions or matrix.is_sparse
        ):
            # The recursion does not partition presorted orders.
            self.max_subtree_rows = (
                self.splitter.small_search.max_rows
                if partitioner.prepared.n_presorted
                else MAX_SUBTREE_ROWS
            )
            # Each node of the recursion is followed in memory by its current child.
            self.open_node = <OpenNode*> reserve_zeroed(
                &self.node_memory, (MAX_SUBTREE_ROWS + 1) * self.queue.item_size
            )

    def __dealloc__(self):
        release(&self.memory, sizeof(Buffer))

    cdef int split_node(self) except -1 nogil:
        if self.open_node.n_rows > self.max_subtree_rows:
            return TreeGrower.split_node(self)
        cdef const PendingThreshold* pending
        cdef SplitRecord* split = &self.open_node.split
        cdef Py_ssize_t index
        self.n_pending_thresholds = 0
        self.grow_subtree(self.open_node)
        split.n_branches = 0
        for index in range(self.n_pending_thresholds):  # Their values have been prefetched.
            pending = &self.pending_thresholds[index]
            split.max_left_row = pending.max_left_row
            split.min_right_row = pending.min_right_row
            self.set_threshold(get_node(self.storage, pending.node), split)
        return 0

    cdef uint64_t find_right_rows(self, OpenNode* open_node, Node* node) except? 0 nogil:
        """Return a bit for each position that goes right. Set the threshold, or queue that."""
        cdef SplitRecord* split = &open_node.split
        cdef const MatrixColumn* column = &self.partitioner.prepared.features[node.feature].column
        cdef const int32_t* children = self.partitioner.new_positions + open_node.start
        cdef Py_ssize_t position
        cdef uint64_t right_rows = 0
        if split.routing == ROUTE_BY_BITS and split.max_left_row >= 0:
            prefetch(column.data + split.max_left_row * column.stride)
            prefetch(column.data + split.min_right_row * column.stride)
            self.pending_thresholds[self.n_pending_thresholds] = PendingThreshold(
                open_node.node, split.max_left_row, split.min_right_row
            )
            self.n_pending_thresholds += 1
            return split.right_rows
        if split.routing == ROUTE_BY_BITS or split.routing == ALREADY_ROUTED:
            self.set_threshold(node, split)
        else:
            self.assign_children(open_node, node)
        if split.routing == ROUTE_BY_BITS:
            return split.right_rows
        for position in reversed(range(open_node.n_rows)):
            right_rows = 2 * right_rows + children[position]
        return right_rows

    cdef int grow_subtree(self, OpenNode* open_node) except -1 nogil:
        """Split a small node and all its descendants, as `TreeGrower.split_node` would."""
        cdef Py_ssize_t side, first = add_nodes(self.storage, 2)
        cdef Node* node = get_node(self.storage, open_node.node)
        cdef OpenNode* child = <OpenNode*> (<char*> open_node + self.queue.item_size)
        node.first_child = first
        node.n_children = 2
        cdef Py_ssize_t n_left = partition_by_bits(
            open_node.rows, open_node.n_rows, self.find_right_rows(open_node, node)
        )
        cdef uint64_t[2] seeds
        seeds[1] = random_bits(&open_node.seed)
        seeds[0] = random_bits(&open_node.seed)
        child.depth = open_node.depth + 1
        child.histogram_index = NO_BUFFER
        child.is_prepared = True
        for side in range(2):
            node = get_node(self.storage, first + side)
            make_leaf(node)
            child.node = first + side
            child.rows = open_node.rows + side * n_left
            node.n_rows = child.n_rows = open_node.n_rows - n_left if side else n_left
            if child.n_rows == 1 and self.targets.values != NULL:  # half of a full tree's nodes
                copy_row(
                    self.targets, child.rows[0], node, get_node_value(self.storage, child.node)
                )
                continue
            child.start = open_node.start + side * n_left
            child.seed = seeds[side]
            child.estimate = open_node.estimate
            memcpy(get_skip_flags(child), get_skip_flags(open_node), self.n_features)
            if self.search_node(child):
                self.grow_subtree(child)
        node = get_node(self.storage, open_node.node)
        if not node.saw_missing:
            node.missing_child = find_max_weight(
                &get_node(self.storage, first).weight, sizeof(Node), 2, True
            )
        return 0

    cdef int find_split(self, OpenNode* open_node) except -1 nogil:
        if self.search_node(open_node):
            return True
        self.histogram_cache.discard(open_node.histogram_index)
        return False

    cdef int search_node(self, OpenNode* open_node) except -1 nogil:
        cdef NodeStatistics* node_stats = &self.splitter.node_stats
        cdef Node* node = get_node(self.storage, open_node.node)
        cdef double* value = get_node_value(self.storage, open_node.node)
        cdef const SplitRecord* split = &open_node.split
        if open_node.n_rows == 0:  # An absent category predicts the parent's value.
            node.weight = node.impurity = 0
            memcpy(
                value,
                get_node_value(self.storage, self.open_node.node),
                self.storage.value_size * sizeof(double),
            )
            return False
        compute_node_statistics(
            node_stats, self.targets, open_node.rows, open_node.fractions, open_node.n_rows, value
        )
        if self.params.is_monotonic:
            clip_value(value, self.storage.value_size, open_node.lower, open_node.upper)
        node.impurity = node_stats.impurity
        node.weight = node_stats.weight * self.targets.weight_unit
        cdef double n_rows = (
            open_node.n_rows if self.exact_params.is_c45 else node_stats.fractional_row_count
        )
        if (
            node_stats.is_pure
            or self.has_max_leaves()
            or node_stats.impurity * (1 + TIE_TOLERANCE) < self.exact_params.min_impurity
            or not can_split(self.params, n_rows, open_node.depth)
        ):
            return False

        if open_node.n_rows <= self.splitter.small_search.max_rows and not open_node.is_prepared:
            open_node.is_prepared = True
            if self.splitter.small_search.prepare_subtree(open_node):
                compute_node_statistics(
                    node_stats, self.targets, open_node.rows, NULL, open_node.n_rows, value
                )
        if self.targets.labels != NULL:
            encode_classes(node_stats)
        if open_node.histogram_index == NO_BUFFER and node_stats.codes != NULL and (
            open_node.n_rows >= self.histogram_cache.min_rows
        ):
            open_node.histogram_index = self.histogram_cache.build_histogram(
                open_node, open_node.rows, open_node.n_rows, self.use_threads
            )
        self.splitter.find_split(open_node, self.use_threads)
        if not self.has_enough_gain(open_node):
            return False
        self.record_split(
            open_node,
            split.gain / self.targets.total_weight * node_stats.loss_unit,
            get_branches(&self.splitter.categories, split.feature),
        )
        node.n_terms = self.splitter.combination.n_terms
        if node.n_terms:
            node.first_term = add_terms(self.storage, self.splitter.combination.terms, node.n_terms)
        return True

    cdef bint has_enough_gain(self, const OpenNode* open_node) noexcept nogil:
        cdef const NodeStatistics* node_stats = &self.splitter.node_stats
        cdef double tolerance = TIE_TOLERANCE * node_stats.loss
        cdef double decrease = (max(open_node.split.score, 0) + tolerance) * node_stats.loss_unit
        if open_node.split.gain < 0 or (
            self.params.needs_gain and open_node.split.gain <= tolerance
        ):
            return False
        if decrease < self.exact_params.min_decrease * self.targets.total_weight:
            return False
        if self.exact_params.selection != BY_GAIN:
            decrease /= open_node.split.information
        return not decrease < self.exact_params.min_score * node_stats.weight

    cdef int partition_rows(self, Node* node) except -1 nogil:
        cdef OpenNode* open_node = self.open_node
        cdef Py_ssize_t position
        self.child_histograms[0] = self.child_histograms[1] = NO_BUFFER
        self.group_rows(node)
        self.copies_rows = open_node.fractions != NULL or self.ranges.count > node.n_children
        self.present_weight = 0
        for position in range(self.ranges.starts[node.n_children] * self.copies_rows):
            self.present_weight += get_row_weight(
                self.targets, open_node.rows, open_node.fractions, position
            )
        return 0

    cdef void set_threshold(self, Node* node, SplitRecord* split) noexcept nogil:
        cdef const MatrixColumn* column = &self.partitioner.prepared.features[node.feature].column
        if split.max_left_row >= 0:
            split.max_left_value = get_feature_value(column, split.max_left_row)
            split.min_right_value = get_feature_value(column, split.min_right_row)
        node.threshold = compute_threshold(split, self.exact_params.threshold_fraction)

    cdef int assign_children(self, OpenNode* open_node, Node* node) except -1 nogil:
        """Routing by value needs the threshold first, and routing by rank may find its rows."""
        cdef bint needs_rows = open_node.split.max_left_row == ROWS_NOT_FOUND
        if not needs_rows:
            self.set_threshold(node, &open_node.split)
        self.partitioner.assign_children(
            open_node, node, get_split_arrays(self.storage), self.workspace
        )
        if needs_rows:
            self.set_threshold(node, &open_node.split)
        return 0

    cdef int initialize_child(self, OpenNode* child_node, Py_ssize_t child) except -1 nogil:
        cdef const int32_t* starts = self.ranges.starts
        child_node.start += starts[child]
        child_node.rows += starts[child]
        child_node.n_rows = starts[child + 1] - starts[child]
        child_node.histogram_index = self.child_histograms[child] if child < 2 else NO_BUFFER
        if self.copies_rows and child_node.n_rows:
            self.copy_fractional_rows(child_node, child)
        return 0

    cdef int group_rows(self, Node* node) except -1 nogil:
        """Group the node's rows by child. Rows that go fractionally to every child come last."""
        cdef OpenNode* open_node = self.open_node
        cdef int32_t* children = self.partitioner.get_children_buffer(open_node, self.workspace)
        cdef Py_ssize_t feature, n_features = self.partitioner.prepared.n_features
        cdef const int32_t* starts
        self.assign_children(open_node, node)
        if self.exact_params.max_surrogates:
            search_surrogates(self.splitter, open_node, children, self.use_threads)
            store_surrogates(self.splitter, self.storage, node)
        self.ranges.count = node.n_children
        if self.params.mode != LEARN:
            self.ranges.count += self.assign_missing_rows(node, children)
        starts = self.ranges.starts = <int32_t*> reserve(
            &self.memory, (self.ranges.count + 1) * sizeof(int32_t)
        )
        self.partitioner.group_rows(open_node, &self.ranges, self.workspace)

        if self.has_max_leaves() or not can_split(
            self.params, max(starts[1], open_node.n_rows - starts[1]), open_node.depth + 1
        ):
            self.histogram_cache.discard(open_node.histogram_index)
            return 0
        self.histogram_cache.split_histogram(
            open_node, self.ranges, self.child_histograms, self.use_threads
        )
        if (
            self.partitioner.prepared.n_presorted == 0
            or open_node.n_rows <= self.splitter.small_search.max_rows
        ):
            return 0
        if open_node.n_rows < MIN_PARALLEL_ROWS or (
            self.use_threads and not self.splitter.is_large(open_node)
        ):
            return self.partitioner.partition_orders(
                open_node, self.ranges, 0, n_features, self.workspace
            )
        if self.use_threads:
            return self.thread_pool.run(partition_order_task, <void*> self, n_features)
        for feature in range(n_features):
            self.thread_pool.check_interrupt(self.worker)
            partition_order_task(<void*> self, feature, self.worker)
        return 0

    cdef int assign_missing_rows(self, Node* node, int32_t* children) except -1 nogil:
        """Route the rows whose child is UNKNOWN. Return True if they form a fractional group."""
        cdef const OpenNode* open_node = self.open_node
        cdef Py_ssize_t position, n_missing = 0
        cdef int32_t child, fallback = node.n_children
        cdef double right_excess = 0, present_weight = 0, weight
        for position in range(open_node.n_rows):
            n_missing += children[position] == UNKNOWN
        if n_missing == 0:
            return False
        if self.params.mode != FRACTIONAL:
            for position in range(open_node.n_rows):
                weight = get_row_weight(self.targets, open_node.rows, NULL, position)
                weight *= children[position] != UNKNOWN
                present_weight += weight
                right_excess += weight * (2 * children[position] - 1)
            fallback = right_excess > TIE_TOLERANCE * present_weight
        for position in range(open_node.n_rows):
            if children[position] == UNKNOWN:
                child = route_row(
                    node,
                    get_split_arrays(self.storage),
                    self.partitioner.prepared.matrix.columns,
                    open_node.rows[position],
                )
                children[position] = fallback if child == UNKNOWN else child
        return self.params.mode == FRACTIONAL

    cdef int copy_fractional_rows(self, OpenNode* child, Py_ssize_t child_index) except -1 nogil:
        """Give a child a new row list: its own rows, then a fraction of each missing row."""
        cdef const OpenNode* open_node = self.open_node
        cdef Py_ssize_t index, position, start = self.ranges.starts[child_index]
        cdef Py_ssize_t n_own = child.n_rows
        cdef Py_ssize_t n_present = self.ranges.starts[open_node.split.n_children]
        cdef double fraction, child_fraction = 0
        for position in range(start, start + n_own):
            child_fraction += get_row_weight(
                self.targets, open_node.rows, open_node.fractions, position
            )
        child_fraction /= self.present_weight
        child.n_rows += open_node.n_rows - n_present
        child.fractions = <double*> allocate(child.n_rows * (sizeof(double) + sizeof(int32_t)))
        child.rows = <int32_t*> (child.fractions + child.n_rows)
        for index in range(child.n_rows):
            position = start + index if index < n_own else n_present + index - n_own
            fraction = 1 if open_node.fractions == NULL else open_node.fractions[position]
            child.rows[index] = open_node.rows[position]
            child.fractions[index] = fraction if index < n_own else max(
                fraction * child_fraction, 1e-100
            )
        return 0
