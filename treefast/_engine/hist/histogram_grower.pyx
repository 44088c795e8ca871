"""The `TreeGrower` of the histogram search, whose split gain is that of a Newton step.

To *expand* a node is to partition its rows and search its children. Threads expand a small node
together with the queued nodes that are likely to follow it. The growth loop still splits nodes in
order and only then reads their expansions, so the tree does not depend on the batches.
"""

cimport cython
from libc.math cimport INFINITY, ceil, fabs, frexp, isfinite, ldexp, rint
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from treefast._engine.growth.category_shrinkage cimport SignalEstimate
from treefast._engine.growth.interaction_constraints cimport apply_interaction_constraints
from treefast._engine.growth.node_queue cimport get_queued_node
from treefast._engine.growth.node_storage cimport NodeStorage, build_tree, get_node, get_node_value
from treefast._engine.growth.open_node cimport OpenNode, get_skip_flags
from treefast._engine.growth.tree_grower cimport TreeGrower, can_split, compute_threshold
from treefast._engine.growth.tree_params cimport HistogramParams, TreeParams
from treefast._engine.hist.binned_matrix cimport BestSplit, BinnedMatrix
from treefast._engine.hist.histogram_builder cimport (
    HistogramBuilder,
    NodeSearchState,
    SiblingSearch,
)
from treefast._engine.hist.position_scan cimport SplitContext
from treefast._engine.hist.row_partitioner cimport RowPartitioner, RowRange, get_row_range
from treefast._engine.hist.split_evaluator cimport GAIN_TOLERANCE, get_best_split
from treefast._engine.model.node cimport Branch, Node
from treefast._engine.objective.losses cimport BATCH_ROWS
from treefast._engine.objective.quantized_gradients cimport (
    MAX_WINDOW_ROWS,
    GradientMagnitudes,
    GradientSums,
    GradientTotals,
    QuantizationScales,
    RowGradients,
    accumulate_magnitudes,
    add_sums,
    compute_scales,
    locate_row,
    make_zero_totals,
)
from treefast._engine.objective.raw_predictions cimport RawPredictions
from treefast._engine.support.buffer_pool cimport NO_BUFFER, return_all_buffers
from treefast._engine.support.memory cimport Buffer, new_array, release, reserve
from treefast._engine.support.size_checks cimport check_range, check_size
from treefast._engine.support.splitmix64 cimport random_below
from treefast._engine.support.thread_pool cimport ThreadPool
from treefast._engine.support.vector_math cimport clip_value

import numpy as np

cdef enum:
    # A node whose rows average fewer quantized units than these is rebuilt with its own scales.
    MIN_HESSIAN_UNITS = 64
    MIN_GRADIENT_UNITS = 1024
    MIN_PARALLEL_ROWS = 1000
    EXPANSIONS_PER_THREAD = 4
    MAX_REDUCED_NODES = 16  # A batch takes one reduction between processes.
    MAX_EXPANSION_BYTES = 1 << 24  # for the histograms of nodes that are expanded early
    # A queued node is expanded early if this many splits remain for each node ahead of it.
    SPLITS_PER_QUEUED_NODE = 4

# Newton gains within this relative tolerance are tied. In a nearly pure node the gain is a small
# difference of large terms, so its rounding error far exceeds GAIN_TOLERANCE.
cdef double NEWTON_TIE_TOLERANCE = 1e-6


cdef struct Expansion


cdef struct NodeGradientStats:
    # The training state of a node that the tree does not store.
    GradientTotals totals
    QuantizationScales scales
    GradientSums left
    int64_t weight
    Expansion* expansion  # NULL until the node is expanded


cdef struct Expansion:
    Py_ssize_t node  # negative if the struct is unused
    NodeSearchState[2] searches
    NodeGradientStats[2] child_stats
    Py_ssize_t smaller_child
    bint uses_subtraction
    RowRange* child_ranges  # see `RowPartitioner.partition_node`
    int64_t* block_weights  # the smaller child's weight in each row block


cdef inline double round_priority(double priority) noexcept nogil:
    """Round to 20 bits, about NEWTON_TIE_TOLERANCE, so that the node index orders tied leaves."""
    cdef int exponent
    cdef double mantissa = frexp(priority, &exponent)
    return ldexp(rint(ldexp(mantissa, 20)), exponent - 20)


cdef int raise_gradient_overflow() except -1 with gil:
    raise ValueError(
        "The gradients are not finite. Lower the learning rate, or rescale y or sample_weight."
    )


cdef int reduce_integers(shard, int64_t* values, Py_ssize_t count) except -1 with gil:
    """Replace `values` with their sums over all processes."""
    cdef Py_ssize_t index
    totals = shard.add_integers(np.array([values[index] for index in range(count)]))
    for index in range(count):
        values[index] = totals[index]
    return 0


def merge_magnitudes(first, second):
    """Combine two pairs of `GradientMagnitudes` and a row count."""
    cdef GradientMagnitudes magnitudes = first[0]
    accumulate_magnitudes(&magnitudes, second[0])
    return magnitudes, first[1] + second[1]


cdef Py_ssize_t reduce_magnitudes(
    shard, GradientMagnitudes* magnitudes, Py_ssize_t n_rows
) except -1 with gil:
    magnitudes[0], n_rows = shard.reduce((magnitudes[0], n_rows), merge_magnitudes)
    return n_rows


cdef int initialize_row_block_task(void* grower, Py_ssize_t row_block, int worker) except -1 nogil:
    (<HistogramGrower> grower).initialize_row_block(row_block)
    return 0


cdef int accumulate_row_block_task(void* builder, Py_ssize_t row_block, int worker) except -1 nogil:
    (<HistogramBuilder> builder).accumulate_row_block(row_block, worker)
    return 0


cdef int partition_row_block_task(void* grower, Py_ssize_t task, int worker) except -1 nogil:
    (<HistogramGrower> grower).partition_row_block(task, worker)
    return 0


cdef int assign_leaves_task(void* grower, Py_ssize_t row_block, int worker) except -1 nogil:
    (<HistogramGrower> grower).partitioner.assign_leaves(
        row_block, (<HistogramGrower> grower).storage, (<HistogramGrower> grower).leaf_of_row
    )
    return 0


@cython.final
cdef class HistogramGrower(TreeGrower):
    """Grows one tree at a time. `leaves` holds each row's leaf in the most recent tree.

    Unless `histogram_params.is_newton`, all hessians are 1, which gives the squared-error gain.
    With a `shard`, other processes hold more rows, and must all grow the same trees together.
    """

    cdef readonly object leaves
    cdef int32_t* leaf_of_row
    cdef BinnedMatrix matrix
    cdef RowPartitioner partitioner
    cdef HistogramBuilder builder
    cdef object shard
    cdef RawPredictions predictions
    cdef Py_ssize_t output
    cdef HistogramParams histogram_params
    cdef bint tracks_weights  # if a node's weight is neither its row count nor its hessian
    cdef NodeStorage tree
    cdef RowGradients gradients
    cdef GradientMagnitudes* batch_magnitudes
    cdef BestSplit numeric_split
    cdef uint8_t* is_constant  # by feature: it has no valid split, and no histogram
    cdef Buffer node_stats
    cdef list arrays

    cdef Expansion* expansions
    cdef Py_ssize_t n_expansions
    cdef Expansion* current  # of the node being split; its first search also serves the root
    cdef Expansion** batch
    cdef Py_ssize_t batch_size
    cdef int64_t* smaller_weights  # of each expansion in the batch

    def __cinit__(
        self,
        BinnedMatrix matrix not None,
        TreeParams params not None,
        HistogramParams histogram_params not None,
        ThreadPool thread_pool not None,
        shard=None,
    ):
        cdef Py_ssize_t index
        # The leaves are assigned when the gradients are no longer needed, and overwrite them.
        cdef int32_t[::1] leaves = np.zeros(2 * matrix.n_rows).view(np.int32)[: matrix.n_rows]
        self.initialize(params, thread_pool, 0, matrix.n_features, matrix.is_sparse)
        self.leaves = leaves.base
        self.leaf_of_row = &leaves[0]
        self.matrix = matrix
        self.histogram_params = histogram_params
        self.shard = shard
        self.storage = &self.tree
        self.tree.value_size = 1
        self.arrays = []
        self.partitioner = RowPartitioner(matrix, thread_pool.size)
        self.allocate_expansions()
        self.builder = HistogramBuilder(
            matrix,
            self.partitioner,
            params,
            histogram_params,
            thread_pool,
            self.n_expansions,
            shard,
        )
        self.gradients.values = <double*> self.leaf_of_row
        self.batch_magnitudes = <GradientMagnitudes*> new_array(
            self.arrays, (matrix.n_rows // BATCH_ROWS + 1) * sizeof(GradientMagnitudes)
        )
        self.is_constant = <uint8_t*> new_array(self.arrays, matrix.n_features)
        for index in range(matrix.n_features):
            self.is_constant[index] = matrix.features[index].column < 0

    cdef int allocate_expansions(self) except -1:
        cdef Py_ssize_t index, n_blocks = self.partitioner.n_blocks, n_features = self.n_features
        cdef Py_ssize_t n_bytes = (self.matrix.histogram_size + 2 * n_features) * sizeof(int64_t)
        cdef Expansion* expansion
        self.n_expansions = 1
        if self.shard is not None:
            self.n_expansions += min(<Py_ssize_t> MAX_REDUCED_NODES, MAX_EXPANSION_BYTES // n_bytes)
        elif n_blocks > 1 and not self.matrix.is_sparse:
            self.n_expansions += min(
                EXPANSIONS_PER_THREAD * n_blocks, MAX_EXPANSION_BYTES // n_bytes
            )
        self.expansions = <Expansion*> new_array(self.arrays, self.n_expansions * sizeof(Expansion))
        self.batch = <Expansion**> new_array(self.arrays, self.n_expansions * sizeof(Expansion*))
        self.smaller_weights = <int64_t*> new_array(self.arrays, self.n_expansions * 8)
        for index in range(self.n_expansions):
            expansion = self.expansions + index
            expansion.searches[0].gains = <double*> new_array(
                self.arrays, (2 * n_features + 3 * n_blocks) * sizeof(double)
            )
            expansion.searches[1].gains = expansion.searches[0].gains + n_features
            expansion.block_weights = <int64_t*> (expansion.searches[1].gains + n_features)
            expansion.child_ranges = <RowRange*> (expansion.block_weights + n_blocks)
        return 0

    def __dealloc__(self):
        release(&self.tree.memory, sizeof(self.tree.memory))
        release(&self.node_stats, sizeof(Buffer))

    def grow_tree(self, RawPredictions predictions not None, Py_ssize_t output, uint64_t seed):
        """Return a tree fitted to the gradients of one output of `predictions`."""
        check_size("predictions.n_rows", predictions.n_rows, "matrix.n_rows", self.matrix.n_rows)
        check_range("output", output, 0, predictions.n_outputs - 1)
        self.predictions = predictions
        self.output = output
        self.tracks_weights = self.histogram_params.is_newton and predictions.weights != NULL
        self.gradients.has_hessians = predictions.has_hessians(self.histogram_params.is_newton)
        self.builder.gradients = self.gradients
        self.tree.n_nodes = self.tree.n_branches = self.queue.length = 0
        with nogil:
            return_all_buffers(&self.builder.pool)
            self.reserve_nodes(1)
            self.thread_pool.run(initialize_row_block_task, <void*> self, self.partitioner.n_blocks)
            self.create_root(NULL, self.initialize_root_stats(seed), seed)
            self.grow(-INFINITY)
            self.finalize_leaves()
            self.thread_pool.run(assign_leaves_task, <void*> self, self.partitioner.n_blocks)
        return build_tree(&self.tree, 1, self.matrix.n_features, "learn")

    def get_gradient_sums(self):
        """Return each node's weighted gradient sum in the most recent tree."""
        cdef double[::1] sums = np.empty(self.tree.n_nodes)
        cdef Py_ssize_t node
        for node in range(self.tree.n_nodes):
            sums[node] = self.get_stats(node).totals.sums.gradient
            sums[node] /= self.get_stats(node).scales.gradient
        return sums.base

    cdef inline NodeGradientStats* get_stats(self, Py_ssize_t node) noexcept nogil:
        return <NodeGradientStats*> self.node_stats.data + node

    cdef int reserve_nodes(self, Py_ssize_t n_nodes) except -1 nogil:
        reserve(&self.node_stats, n_nodes * sizeof(NodeGradientStats))
        return self.partitioner.reserve_nodes(n_nodes)

    cdef void initialize_row_block(self, Py_ssize_t row_block) noexcept nogil:
        cdef Py_ssize_t start = self.partitioner.bounds[row_block]
        cdef Py_ssize_t end = self.partitioner.bounds[row_block + 1]
        cdef GradientMagnitudes* magnitudes = self.batch_magnitudes
        while start < end:
            magnitudes[start // BATCH_ROWS] = self.predictions.compute_weighted_gradients(
                self.output,
                start,
                min(end - start, <Py_ssize_t> BATCH_ROWS),
                self.histogram_params.is_newton,
                self.builder.needs_products,
                locate_row(self.gradients, start),
            )
            start += BATCH_ROWS
        self.partitioner.initialize_root(row_block, self.predictions.subset_ids)

    cdef Py_ssize_t initialize_root_stats(self, uint64_t seed) except -1 nogil:
        """Return the root's row count."""
        cdef GradientMagnitudes magnitudes = GradientMagnitudes(0, 0, 0, 0, 0)
        cdef Py_ssize_t index
        for index in range((self.matrix.n_rows - 1) // BATCH_ROWS + 1):
            accumulate_magnitudes(&magnitudes, self.batch_magnitudes[index])
        cdef Py_ssize_t n_rows = self.set_scales(0, magnitudes)
        self.get_stats(0).expansion = NULL
        for index in range(self.n_expansions):
            self.expansions[index].node = -1
        self.current = self.expansions
        cdef NodeSearchState* search = self.current.searches
        search.estimate = SignalEstimate(0, 0, 0)
        search.seed = seed
        search.lower, search.upper = -INFINITY, INFINITY
        search.is_searched = can_split(self.params, n_rows, 0)
        return n_rows

    cdef Py_ssize_t set_scales(
        self, Py_ssize_t node, GradientMagnitudes magnitudes
    ) except -1 nogil:
        """Return the node's row count. `magnitudes` are those of this process's rows."""
        cdef NodeGradientStats* stats = self.get_stats(node)
        cdef Py_ssize_t row_block, n_rows = 0
        for row_block in range(self.partitioner.n_blocks):
            n_rows += get_row_range(self.partitioner, node, row_block).count
        if self.shard is not None:
            n_rows = reduce_magnitudes(self.shard, &magnitudes, n_rows)
        if not isfinite(magnitudes.gradient_sum + magnitudes.hessian_sum):
            raise_gradient_overflow()
        stats.scales = compute_scales(
            magnitudes, MAX_WINDOW_ROWS if self.builder.count_offset else n_rows
        )
        stats.weight = 0
        for row_block in range(self.partitioner.n_blocks if self.tracks_weights else 0):
            stats.weight += self.partitioner.sum_weights(
                get_row_range(self.partitioner, node, row_block)[0],
                self.predictions.weights,
                stats.scales.weight,
            )
        if self.tracks_weights and self.shard is not None:
            reduce_integers(self.shard, &stats.weight, 1)
        return n_rows

    cdef bint needs_rescaling(
        self, const NodeGradientStats* stats, const NodeSearchState* search, double n_rows
    ) noexcept nogil:
        """Whether the scales are too coarse. A large sum or gain proves large gradients."""
        cdef double hessian = stats.totals.sums.hessian
        cdef double min_sum = MIN_GRADIENT_UNITS * n_rows
        if hessian < MIN_HESSIAN_UNITS * n_rows:
            return True
        return fabs(<double> stats.totals.sums.gradient) < min_sum and not (
            search.is_searched and self.get_best_gain(search) * hessian > min_sum * min_sum
        )

    cdef double get_best_gain(self, const NodeSearchState* search) noexcept nogil:
        cdef Py_ssize_t feature
        cdef double best_gain = 0
        for feature in range(self.n_features):
            best_gain = max(best_gain, search.gains[feature])
        return best_gain

    cdef void draw_features(
        self, NodeSearchState* search, const uint8_t* is_excluded
    ) noexcept nogil:
        """Initialize the gains, with a negative value for each feature that is not searched."""
        cdef double* gains = search.gains
        cdef uint64_t seed = search.seed
        cdef Py_ssize_t index, n_drawn, n_allowed = 0
        cdef bint is_drawn
        for index in range(self.n_features):
            gains[index] = -<double> (is_excluded[index] | self.is_constant[index])
            n_allowed += not is_excluded[index]
        if self.histogram_params.feature_fraction == 1:
            return
        n_drawn = <Py_ssize_t> ceil(self.histogram_params.feature_fraction * n_allowed)
        for index in range(self.n_features):
            if not is_excluded[index]:
                is_drawn = random_below(&seed, n_allowed) < n_drawn
                gains[index] -= not is_drawn
                n_drawn -= is_drawn
                n_allowed -= 1

    cdef int search_without_subtraction(
        self, OpenNode* open_node, NodeSearchState* search
    ) except -1 nogil:
        """Build a node's histogram from its own rows, and evaluate its splits."""
        cdef NodeGradientStats* stats = self.get_stats(open_node.node)
        self.builder.release_histogram(&open_node.histogram_index)
        self.draw_features(search, get_skip_flags(open_node))
        cdef const RowRange* ranges = get_row_range(self.partitioner, open_node.node, 0)
        self.builder.add_search(
            SiblingSearch(search, NULL, ranges, make_zero_totals(), stats.scales), open_node.n_rows
        )
        if self.builder.is_row_parallel:
            self.thread_pool.run(
                accumulate_row_block_task, <void*> self.builder, self.partitioner.n_blocks
            )
        self.builder.finish_searches()
        open_node.histogram_index = search.histogram_index
        stats.totals = search.totals
        return 0

    cdef int find_split(self, OpenNode* open_node) except -1 nogil:
        cdef NodeGradientStats* stats = self.get_stats(open_node.node)
        cdef Node* node = get_node(self.storage, open_node.node)
        cdef bint is_right_child = open_node.node > 0 and open_node.node % 2 == 0
        cdef NodeSearchState* search = &self.current.searches[is_right_child]
        cdef GradientMagnitudes magnitudes
        if open_node.node == 0 or (search.is_searched and open_node.histogram_index == NO_BUFFER):
            self.search_without_subtraction(open_node, search)
        if self.needs_rescaling(stats, search, open_node.n_rows):
            magnitudes = self.partitioner.compute_magnitudes(
                open_node.node, self.gradients, self.predictions.weights
            )
            self.set_scales(open_node.node, magnitudes)
            self.search_without_subtraction(open_node, search)
        cdef SplitContext context = self.builder.make_context(search, stats.totals, &stats.scales)
        cdef double gain, value_unit = stats.scales.hessian / stats.scales.gradient
        get_node_value(self.storage, open_node.node)[0] = clip_value(
            context.value * value_unit,
            -self.histogram_params.max_value,
            self.histogram_params.max_value,
        )
        node.impurity = 0
        node.weight = open_node.n_rows
        if self.tracks_weights:
            node.weight = stats.weight / stats.scales.weight
        elif self.predictions.weights != NULL:
            node.weight = context.total.hessian / stats.scales.hessian
        cdef const BestSplit* split = NULL
        if search.is_searched:
            split = self.choose_split(open_node, search, &context)
        if split != NULL:
            stats.left = split.left
            open_node.split.middle_value *= value_unit
            gain = open_node.split.gain * (value_unit / get_node(self.storage, 0).weight)
            self.record_split(open_node, gain / stats.scales.gradient, <const Branch*> (split + 1))
            if self.histogram_params.is_newton:
                open_node.priority = round_priority(open_node.priority)
        if split == NULL or not self.builder.should_keep_histogram(open_node.n_rows):
            self.builder.release_histogram(&open_node.histogram_index)
        return split != NULL

    cdef inline double get_tie_tolerance(self, Py_ssize_t feature) noexcept nogil:
        """`evaluate_splits` can skip a categorical feature further below the best gain."""
        if self.histogram_params.is_newton and not self.matrix.features[feature].is_categorical:
            return NEWTON_TIE_TOLERANCE
        return GAIN_TOLERANCE

    cdef const BestSplit* choose_split(
        self, OpenNode* open_node, NodeSearchState* search, SplitContext* context
    ) noexcept nogil:
        cdef Py_ssize_t feature
        cdef double best_gain = self.get_best_gain(search)
        if best_gain <= context.min_gain:
            if self.params.needs_gain or self.partitioner.is_pure(open_node.node, self.gradients):
                return NULL
            context.scores_balance = True  # A zero-gain split can enable a later gain.
            self.builder.reevaluate_splits(search, context, open_node.histogram_index)
            best_gain = self.get_best_gain(search)
        feature = 0
        while feature < self.n_features and (
            search.gains[feature] < best_gain * (1 - self.get_tie_tolerance(feature))
        ):
            feature += 1
        if feature == self.n_features:
            return NULL
        cdef const BestSplit* split = get_best_split(
            context,
            self.matrix.features,
            feature,
            self.builder.get_histogram(open_node.histogram_index),
            &self.builder.workspaces.scan_buffers,
            &self.numeric_split,
        )
        open_node.split = split.record
        open_node.split.feature = feature
        return split

    cdef int partition_rows(self, Node* node) except -1 nogil:
        cdef Py_ssize_t child, n_blocks = self.partitioner.n_blocks
        self.current.node = -1
        self.reserve_nodes(self.storage.n_nodes)
        if self.get_stats(self.open_node.node).expansion == NULL:
            self.expand_batch()
        cdef Expansion* expansion = self.get_stats(self.open_node.node).expansion
        cdef NodeGradientStats* child_stats = self.get_stats(node.first_child)
        self.current = expansion
        memcpy(
            get_row_range(self.partitioner, node.first_child, 0),
            expansion.child_ranges,
            2 * n_blocks * sizeof(RowRange),
        )
        for child in range(2):
            child_stats[child] = expansion.child_stats[child]
            expansion.searches[child].is_searched &= not self.has_max_leaves()
            if expansion.uses_subtraction:
                child_stats[child].totals = expansion.searches[child].totals
        return 0

    cdef int expand_batch(self) except -1 nogil:
        """Expand `self.open_node` and, unless it is large, some small queued nodes."""
        cdef Py_ssize_t task, rank = 0, length = self.queue.length
        cdef Py_ssize_t n_remaining = self.params.max_leaves - (self.storage.n_nodes + 1) // 2
        # A reduction between processes costs more than a wasted expansion does.
        cdef Py_ssize_t n_splits = SPLITS_PER_QUEUED_NODE // (1 if self.shard is None else 2)
        cdef Py_ssize_t n_candidates = min(length, n_remaining // n_splits)
        cdef Py_ssize_t n_rows = self.open_node.n_rows
        cdef Expansion* expansion = self.current
        cdef OpenNode* candidate
        self.batch_size = 0
        self.add_expansion(self.open_node, expansion)
        expansion = self.expansions + (self.n_expansions if self.builder.is_row_parallel else 0)
        while rank < n_candidates and expansion < self.expansions + self.n_expansions:
            if expansion.node >= 0:
                expansion += 1
                continue
            rank += 1
            candidate = get_queued_node(
                &self.queue, rank - 1 if self.queue.is_heap else length - rank
            )
            if self.can_join_batch(candidate):
                self.add_expansion(candidate, expansion)
                n_rows += candidate.n_rows
        cdef Py_ssize_t n_tasks = self.batch_size * self.partitioner.n_blocks
        if n_rows >= MIN_PARALLEL_ROWS:
            self.thread_pool.run(partition_row_block_task, <void*> self, n_tasks)
        else:
            for task in range(n_tasks):
                self.partition_row_block(task, 0)
        if self.tracks_weights:
            self.set_child_weights()
        return self.builder.finish_searches()

    cdef int set_child_weights(self) except -1 nogil:
        cdef Py_ssize_t index, row_block
        cdef Expansion* expansion
        cdef int64_t* weights = self.smaller_weights
        for index in range(self.batch_size):
            weights[index] = 0
            for row_block in range(self.partitioner.n_blocks):
                weights[index] += self.batch[index].block_weights[row_block]
        if self.shard is not None:
            reduce_integers(self.shard, weights, self.batch_size)
        for index in range(self.batch_size):
            expansion = self.batch[index]
            expansion.child_stats[expansion.smaller_child].weight = weights[index]
            expansion.child_stats[1 - expansion.smaller_child].weight -= weights[index]
        return 0

    cdef bint can_join_batch(self, const OpenNode* open_node) noexcept nogil:
        cdef const NodeGradientStats* stats = self.get_stats(open_node.node)
        cdef Py_ssize_t n_left = stats.left.n_rows
        return stats.expansion == NULL and (
            min(n_left, open_node.n_rows - n_left) < self.builder.min_row_parallel_rows
        )

    cdef int add_expansion(self, OpenNode* open_node, Expansion* expansion) except -1 nogil:
        """Initialize the node's children, and add them to the builder's batch."""
        cdef NodeGradientStats* parent = self.get_stats(open_node.node)
        cdef GradientSums right = add_sums(parent.totals.sums, parent.left, -1)
        cdef Py_ssize_t child
        cdef int64_t[2] row_counts
        cdef NodeSearchState* search
        cdef NodeGradientStats* stats
        get_node(self.storage, open_node.node).threshold = compute_threshold(&open_node.split, 0.5)
        if self.params.limits_interactions:  # The growth loop's second call has no effect.
            apply_interaction_constraints(
                self.params, open_node.split.feature, get_skip_flags(open_node), self.n_features
            )
        for child in range(2):
            stats, search = &expansion.child_stats[child], &expansion.searches[child]
            stats[0] = parent[0]
            stats.totals.sums = right if child else parent.left
            search.seed = ~open_node.seed + child
            row_counts[child] = stats.totals.sums.n_rows
            search.histogram_index = NO_BUFFER
            search.estimate = open_node.estimate
            search.is_searched = not self.has_max_leaves() and can_split(
                self.params, row_counts[child], open_node.depth + 1
            )
            open_node, self.open_node = self.open_node, open_node
            self.compute_child_bounds(child, &search.lower, &search.upper)
            open_node, self.open_node = self.open_node, open_node
        parent.expansion = self.batch[self.batch_size] = expansion
        self.batch_size += 1
        expansion.node = open_node.node
        child = expansion.smaller_child = row_counts[1] < row_counts[0]
        search = &expansion.searches[1 - child]
        expansion.uses_subtraction = search.is_searched and open_node.histogram_index != NO_BUFFER
        if not expansion.uses_subtraction:
            self.builder.release_histogram(&open_node.histogram_index)
            return 0
        search.histogram_index = open_node.histogram_index
        self.builder.add_search(
            SiblingSearch(
                &expansion.searches[child],
                search,
                expansion.child_ranges + child * self.partitioner.n_blocks,
                parent.totals,
                parent.scales,
            ),
            row_counts[child],
        )
        for child in range(2):
            self.draw_features(&expansion.searches[child], get_skip_flags(open_node))
        return 0

    cdef void partition_row_block(self, Py_ssize_t task, int worker) noexcept nogil:
        cdef Py_ssize_t index, node, scratch_offset = 0, n_blocks = self.partitioner.n_blocks
        cdef Py_ssize_t row_block = task % n_blocks
        cdef Expansion* expansion = self.batch[task // n_blocks]
        for index in range(task // n_blocks):
            node = self.batch[index].node
            scratch_offset += get_row_range(self.partitioner, node, row_block).count
        self.partitioner.partition_node(
            row_block, self.storage, expansion.node, expansion.child_ranges, scratch_offset, worker
        )
        if self.tracks_weights:
            expansion.block_weights[row_block] = self.partitioner.sum_weights(
                expansion.child_ranges[expansion.smaller_child * n_blocks + row_block],
                self.predictions.weights,
                expansion.child_stats[0].scales.weight,
            )
        if self.builder.is_row_parallel:
            self.builder.accumulate_row_block(row_block, worker)

    cdef int initialize_child(self, OpenNode* child_node, Py_ssize_t child) except -1 nogil:
        cdef const NodeGradientStats* stats = self.get_stats(child_node.node)
        child_node.n_rows = stats.totals.sums.n_rows
        child_node.histogram_index = self.current.searches[child].histogram_index
        return 0
