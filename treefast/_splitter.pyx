"""Finds the best split of one node: selects features, searches each, and compares the results.

`split/split_search.pxd` defines the terms, and `split/feature_dispatch.pyx` searches one feature.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint64_t

from treefast._criterion cimport ABSOLUTE_ERROR, TIE_TOLERANCE, WEIGHTED_SCALAR
from treefast._engine.data.targets cimport Regularization
from treefast._engine.growth.open_node cimport get_skip_flags
from treefast._engine.growth.split_record cimport ALREADY_ROUTED, ROWS_NOT_FOUND
from treefast._engine.growth.tree_params cimport BY_C45, BY_GAIN
from treefast._engine.model.node cimport LEARN
from treefast._engine.presort.prepared_features cimport PreparedFeature, is_keyed
from treefast._engine.split.bucket_scan cimport bound_histograms
from treefast._engine.split.categorical_split cimport (
    get_branches,
    initialize_category_buffers,
    is_shrunk,
)
from treefast._engine.split.feature_dispatch cimport FeatureSource, search_feature
from treefast._engine.split.feature_sampler cimport (
    FeatureDraw,
    apply_tie_order,
    initialize_sampler,
    list_features,
    select_features,
    undo_draw,
)
from treefast._engine.split.histogram_batch cimport (
    MAX_BATCH_HISTOGRAMS,
    HistogramBatch,
    build_histograms,
    take_histogram,
)
from treefast._engine.split.node_statistics cimport compute_total_squares, ensure_rows_encoded
from treefast._engine.split.oblique_split cimport search_combinations
from treefast._engine.split.partitioner cimport route_ranks
from treefast._engine.split.random_split_simd cimport (
    RandomSplitBatch,
    evaluate_lane,
    finish_random_batch,
    is_lane_promising,
    run_random_batch,
    take_lane,
)
from treefast._engine.split.sparse_scan cimport NodeNonzeros
from treefast._engine.split.split_search cimport (
    C45_TOLERANCE,
    SplitSearch,
    add_tolerance,
    compute_floor,
    raise_gain_to_beat,
    set_gain_to_beat,
)
from treefast._engine.split.value_histogram cimport ValueHistogram
from treefast._engine.support.buffer_pool cimport NO_BUFFER
from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.memory cimport release, reserve, reserve_zeroed

cdef enum:
    # A node is large if it searches this many values and has 1 / LARGE_ROW_DIVISOR of the rows.
    MIN_LARGE_VALUES = 1 << 16
    LARGE_ROW_DIVISOR = 256
    SPARSE_LARGE_ROW_DIVISOR = 32  # Most of a sparse node's values are never read.

# The histogram cache counts every feature for about a quarter of a node's rows, so it saves time
# only if nodes search at least this fraction of the features.
cdef double MIN_CACHED_FEATURE_FRACTION = 0.25


@cython.final
cdef class Splitter:
    """One thread's state for searching nodes."""

    def __cinit__(
        self,
        Partitioner partitioner,
        Targets targets,
        ExactParams params,
        ThreadPool thread_pool,
        int worker,
    ):
        cdef PreparedFeatures prepared = partitioner.prepared
        cdef Py_ssize_t n_features = prepared.n_features
        self.prepared = prepared
        self.partitioner = partitioner
        self.targets = targets
        self.params = params
        self.thread_pool = thread_pool
        self.worker = worker
        reads_many = MIN_CACHED_FEATURE_FRACTION * n_features <= params.max_features
        self.histogram_cache = ClassHistogramCache(
            prepared, targets, thread_pool, reads_many and prepared.keys is None
        )
        if prepared.sparse_index is not None:
            self.sparse_node = SparseNodeIndex(prepared.sparse_index)
        self.splits = <SplitRecord*> reserve(&self.split_memory, n_features * sizeof(SplitRecord))
        initialize_sampler(&self.sampler, n_features, params)
        initialize_category_buffers(
            &self.categories, prepared, params, partitioner.rows, partitioner.n_rows
        )
        self.small_search = SmallNodeSearch(partitioner, targets, params)
        self.small_search.categories = &self.categories
        # With very uneven weights, rounding can lose a child's weight and inflate its bound.
        self.compares_lanes = (
            params.allows_estimates and targets.max_weight < 1e4 * targets.min_weight
        )

    def __dealloc__(self):
        release(&self.split_memory, sizeof(Buffer))
        release(&self.sampler.memory, sizeof(self.sampler.memory))
        release(&self.categories.memory, sizeof(self.categories.memory))
        release(&self.node_stats.memory, sizeof(self.node_stats.memory))

    cdef bint is_large(self, const OpenNode* open_node) noexcept nogil:
        """Whether the node is searched in groups. This never depends on the number of threads."""
        cdef Py_ssize_t n_searched = min(self.prepared.n_features, self.params.max_features)
        cdef Py_ssize_t divisor = LARGE_ROW_DIVISOR
        if self.sparse_node is not None:
            divisor = SPARSE_LARGE_ROW_DIVISOR
        return (
            open_node.n_rows * n_searched >= MIN_LARGE_VALUES
            and open_node.n_rows >= self.partitioner.n_rows // divisor
            and not self.params.is_serial
        )

    cdef int find_split(self, OpenNode* open_node, bint use_threads) except -1 nogil:
        """Write the best split to `open_node.split`. `node_stats` must describe the node."""
        cdef Py_ssize_t n_features = self.prepared.n_features
        cdef FeatureDraw draw = FeatureDraw(
            ~open_node.seed, min(self.params.max_features, n_features), 0
        )
        cdef SplitRecord* split = &open_node.split
        split.gain = -1
        configure_task(self, open_node)
        self.begin_task(draw.n_required)
        # The first feature that splits two rows is nearly always perfect, and nothing can beat it.
        cdef bint is_pair = open_node.n_rows == 2 and not self.task.keeps_each_feature
        cdef bint is_continuation = False
        if self.sparse_node is not None and not self.sampler.is_random:  # Most are skipped.
            list_features(&self.sampler, self.task.is_skipped)
            if self.sampler.tie_order != NULL:
                apply_tie_order(&self.sampler)
            search_and_compare(self, use_threads, False)
            draw.n_drawn = n_features
        # Draw beyond `max_features` only while no feature has a valid split.
        while draw.n_drawn < (n_features if split.gain < 0 else draw.n_required):
            if split.gain >= 0:
                self.task.initial_gain_to_beat = add_tolerance(split.score, self.task.tolerance)
                if self.task.initial_gain_to_beat > self.node_stats.loss:
                    break
            select_features(
                &self.sampler,
                &draw,
                1 if is_pair else n_features,
                self.task.is_skipped,
                split.gain >= 0,
            )
            search_and_compare(self, use_threads, is_continuation)
            is_continuation = True
        undo_draw(&self.sampler, &draw)
        self.end_task()
        return search_oblique(self) if self.params.n_combinations else 0

    cdef int begin_task(self, Py_ssize_t n_searched) except -1 nogil:
        """Set `task.is_skipped`, and index the node's nonzeros until `end_task`."""
        self.task.is_skipped = get_skip_flags(self.task.open_node)
        if self.sparse_node is None:
            return 0
        cdef bint can_bound = (
            self.task.shares_gain_to_beat
            and self.node_stats.criterion.shape <= WEIGHTED_SCALAR
            and self.node_stats.criterion.impurity != ABSOLUTE_ERROR
            and (self.params.mode == LEARN or not self.prepared.sparse_index.has_missing)
        )
        self.task.is_skipped = self.sparse_node.open_node(
            &self.node_stats, self.task.is_skipped, n_searched, can_bound
        )
        return 0

    cdef void end_task(self) noexcept nogil:
        if self.sparse_node is not None:
            self.sparse_node.close_node()

    cdef int search_selected(self, bint use_threads) except -1 nogil:
        """Search the features that `sampler` has selected."""
        cdef Py_ssize_t count = self.sampler.count
        self.n_chunks = 1
        self.group_size = max(count, 1)
        if self.is_large(self.task.open_node):
            self.group_size = <Py_ssize_t> (sqrt(count * sqrt(count)) / 4) + 1
        if not use_threads or self.group_size >= count:
            return search_features(<void*> self, 0, self.worker)
        # A thread takes whole batches of histograms, or several chunks to even out their costs.
        cdef Py_ssize_t n_threads = self.thread_pool.size
        cdef Py_ssize_t n_batches = count // (MAX_BATCH_HISTOGRAMS * n_threads)
        self.n_chunks = min(count_groups(self), n_threads * max(min(n_batches, 4), 1))
        ensure_rows_encoded(&self.node_stats)  # The threads would race to do it.
        return self.thread_pool.run(search_features, <void*> self, self.n_chunks)


cdef inline void configure_task(Splitter splitter, OpenNode* open_node) noexcept nogil:
    cdef NodeSearch* task = &splitter.task
    cdef SplitConstraints* constraints = &task.constraints
    cdef const NodeStatistics* node_stats = &splitter.node_stats
    cdef const Regularization* regularization = &splitter.targets.regularization
    cdef bint has_fractions = open_node.fractions != NULL
    cdef double min_weight = (
        splitter.params.min_weight_fraction_leaf * splitter.targets.total_weight
    )
    task.tolerance = TIE_TOLERANCE * node_stats.loss
    if node_stats.criterion.weights != NULL:  # A light child's sums are differences of large sums.
        task.tolerance = max(task.tolerance, min(1e-14 * node_stats.weight, 1e-4 * node_stats.loss))
    constraints.min_rows = splitter.params.min_leaf_rows * (1 - 1e-10 * has_fractions)
    if splitter.params.selection == BY_C45:
        min_weight = (splitter.params.min_branch_weight - C45_TOLERANCE) / node_stats.weight_unit
        task.tolerance = C45_TOLERANCE * node_stats.weight / node_stats.loss_unit
        constraints.min_rows = -INFINITY
    constraints.is_regularized = splitter.targets.is_regularized
    if constraints.is_regularized:
        min_weight = max(min_weight, regularization.min_child_weight / node_stats.weight_unit)
        constraints.l1 = regularization.l1 / node_stats.weight_unit / node_stats.value_unit
        constraints.l2 = regularization.l2 / node_stats.weight_unit
        constraints.min_gain = max(
            regularization.min_split_gain / node_stats.weight_unit / node_stats.loss_unit,
            task.tolerance,
        )
    constraints.needs_every_subset = splitter.targets.n_classes > 2 and (
        splitter.params.min_leaf_rows > 1 or min_weight > 0 or has_fractions
    )
    constraints.min_weight = min_weight * (1 - TIE_TOLERANCE) if min_weight > 0 else -INFINITY
    constraints.lower = open_node.lower
    constraints.upper = open_node.upper
    task.open_node = open_node
    task.initial_gain_to_beat = -1
    task.cached_counters = NULL
    if open_node.histogram_index != NO_BUFFER:
        task.cached_counters = splitter.histogram_cache.get_counters(open_node.histogram_index)
    task.shares_gain_to_beat = splitter.params.selection == BY_GAIN
    task.keeps_each_feature = not task.shares_gain_to_beat or splitter.is_large(open_node)


# Searching features

cdef inline int initialize_search(
    Splitter splitter, SplitSearch* search, int worker
) except -1 nogil:
    cdef size_t bin_size = splitter.node_stats.criterion.width * sizeof(double)
    search.node_stats = &splitter.node_stats
    search.criterion = &splitter.node_stats.criterion
    search.constraints = splitter.task.constraints
    search.workspace = splitter.workspaces + worker
    search.thread_pool = <void*> splitter.thread_pool
    search.worker = worker
    search.n_rows = splitter.node_stats.n_rows
    search.left = <double*> reserve(&search.workspace.sums, 3 * bin_size)
    if bin_size >= search.workspace.zeros.size:
        reserve_zeroed(&search.workspace.zeros, bin_size)
    search.empty_bin = <double*> search.workspace.zeros.data
    search.best = &splitter.task.open_node.split
    search.tolerance = splitter.task.tolerance
    search.direction = 0
    search.missing_child = -1
    set_gain_to_beat(search, splitter.task.initial_gain_to_beat)
    return 0


cdef inline void mark_constant(const OpenNode* open_node, Py_ssize_t feature) noexcept nogil:
    if open_node.shared_flags == NULL:
        get_skip_flags(open_node)[feature] = True


cdef inline int load_nonzeros(
    Splitter splitter,
    SplitSearch* search,
    const int32_t* features,
    Py_ssize_t count,
    NodeNonzeros* nonzeros,
) except -1 nogil:
    """Find the nonzeros of the sparse `features[0]`. Return False if it need not be searched."""
    if count > 8 and features[8] != search.feature + 8:  # The CPU prefetches consecutive features.
        splitter.sparse_node.prefetch_features(features[8], features[4])
        prefetch(&splitter.prepared.features[features[4]].layout)
        prefetch(splitter.splits + features[4])
    if splitter.sparse_node.is_bounded and (
        not splitter.sparse_node.may_exceed(search.feature, search.gain_to_beat)
    ):
        return False
    splitter.sparse_node.find_nonzeros(search, nonzeros)
    return nonzeros.count > 0


cdef inline Py_ssize_t count_groups(Splitter splitter) noexcept nogil:
    return (splitter.sampler.count + splitter.group_size - 1) // splitter.group_size


cdef int search_features(void* splitter, Py_ssize_t chunk, int worker) except -1 nogil:
    """Search one chunk of the selected features, which consists of whole groups."""
    cdef const FeatureSampler* sampler = &(<Splitter> splitter).sampler
    cdef Py_ssize_t n_chunks = (<Splitter> splitter).n_chunks
    cdef Py_ssize_t size = (<Splitter> splitter).group_size
    cdef Py_ssize_t n_groups, start = 0, end = sampler.count
    if n_chunks > 1:
        n_groups = count_groups(<Splitter> splitter)
        start = n_groups * chunk // n_chunks * size
        end = min(n_groups * (chunk + 1) // n_chunks * size, end)
    return search_in_order(<Splitter> splitter, sampler.features + start, end - start, worker)


cdef inline void apply_floors(
    Splitter splitter, SplitSearch* search, const ValueHistogram* histogram, double floor
) noexcept nogil:
    """Skip the splits that cannot be the best of this feature, or of all the features."""
    cdef double gain_to_beat = search.gain_to_beat
    if histogram != NULL and histogram.is_bounded:
        gain_to_beat = max(gain_to_beat, histogram.floor)
    # In an averaged tree, `search_categories` asks whether an earlier feature has any gain.
    if gain_to_beat > search.tolerance or not (
        splitter.params.is_averaged and splitter.categories.has_shrunk_features
    ):
        gain_to_beat = max(gain_to_beat, min(floor, splitter.node_stats.loss))
    if gain_to_beat > search.gain_to_beat:
        set_gain_to_beat(search, gain_to_beat)


cdef inline int search_in_order(
    Splitter splitter, const int32_t* features, Py_ssize_t count, int worker
) except -1 nogil:
    cdef const NodeSearch* task = &splitter.task
    cdef const NodeStatistics* node_stats = &splitter.node_stats
    cdef Py_ssize_t index, n_planned = 0, group_end = 0
    cdef double floor = -INFINITY  # below the score of a split that one of these features has
    cdef SplitSearch search
    cdef HistogramBatch histograms
    cdef RandomSplitBatch random_batch
    cdef NodeNonzeros nonzeros
    cdef FeatureSource source = FeatureSource(task.open_node, NULL, &nonzeros, &splitter.categories)
    cdef bint is_in_batch, is_keyed_feature = False, has_keys = splitter.prepared.keys is not None
    initialize_search(splitter, &search, worker)
    random_batch.seed = task.open_node.seed
    random_batch.is_skipped = (
        get_skip_flags(task.open_node) if task.open_node.shared_flags == NULL else NULL
    )
    random_batch.children = (
        NULL
        if task.keeps_each_feature
        else splitter.partitioner.new_positions + task.open_node.start
    )
    random_batch.count = random_batch.n_taken = histograms.count = histograms.n_taken = 0
    random_batch.best_lane = -1
    for index in range(count if task.keeps_each_feature else 0):
        splitter.splits[features[index]].gain = -1
    for index in range(count):
        search.feature = features[index]
        if has_keys:
            is_keyed_feature = is_keyed(splitter.prepared, search.feature)
        is_in_batch = is_keyed_feature and random_batch.n_taken < random_batch.count
        if is_in_batch and not take_lane(&random_batch):
            continue
        if task.keeps_each_feature:
            if index >= group_end:
                group_end = index - index % splitter.group_size + splitter.group_size
                floor = -INFINITY
            elif task.shares_gain_to_beat and search.best.gain >= 0:
                floor = max(floor, compute_floor(&search, search.best.score))
            search.best = splitter.splits + search.feature
            set_gain_to_beat(&search, task.initial_gain_to_beat)
        elif search.gain_to_beat > node_stats.loss:  # Nothing can beat a perfect split.
            break
        if node_stats.n_rows > 1000 and (splitter.sparse_node is None or index % 64 == 0):
            splitter.thread_pool.check_interrupt(worker)

        # Keyed features and histograms are evaluated in batches, which start here when needed.
        if is_keyed_feature and not is_in_batch:
            finish_random_batch(&random_batch, &search)
            run_random_batch(
                &random_batch,
                splitter.prepared.keys,
                &search,
                features + index,
                count - index,
                splitter.compares_lanes,
            )
            if not take_lane(&random_batch):
                continue
        elif index >= n_planned and not is_keyed_feature:
            n_planned = index + build_histograms(
                &histograms,
                &search,
                splitter.histogram_cache,
                task.cached_counters,
                splitter.params,
                features + index,
                count - index,
            )
            if not splitter.params.is_random:
                bound_histograms(
                    &histograms,
                    &search,
                    &splitter.params.monotonic_cst[0] if splitter.params.is_monotonic else NULL,
                    NULL if task.keeps_each_feature else &floor,
                )
        source.histogram = take_histogram(&histograms, search.feature)
        apply_floors(splitter, &search, source.histogram, floor)
        if splitter.params.is_monotonic:
            search.direction = splitter.params.monotonic_cst[search.feature]
        if is_keyed_feature and is_lane_promising(&random_batch):
            evaluate_lane(
                &random_batch,
                splitter.prepared.keys,
                &search,
                get_branches(&splitter.categories, search.feature),
            )
            continue
        if (
            splitter.sparse_node is not None
            and splitter.prepared.sparse_index.is_sparse[search.feature]
            and not load_nonzeros(splitter, &search, features + index, count - index, &nonzeros)
        ):
            continue
        if not search_feature(&search, &source, splitter.partitioner, splitter.params):
            mark_constant(task.open_node, search.feature)
    finish_random_batch(&random_batch, &search)
    if random_batch.children != NULL:
        route_by_kept_ranks(splitter, &histograms, random_batch.children)
    return 0


cdef inline void route_by_kept_ranks(
    Splitter splitter, const HistogramBatch* batch, int32_t* children
) noexcept nogil:
    """If the best feature's ranks are still loaded, assign the children before they are lost."""
    cdef SplitRecord* split = &splitter.task.open_node.split
    cdef const ValueHistogram* histogram
    cdef Py_ssize_t index
    if split.gain < 0 or split.max_left_row != ROWS_NOT_FOUND:
        return
    for index in range(batch.count):
        histogram = &batch.histograms[index]
        if histogram.feature == split.feature and histogram.ranks != NULL:
            route_ranks(
                splitter.task.open_node,
                splitter.prepared.features[split.feature].n_ranks,
                histogram.ranks,
                children,
            )
            split.routing = ALREADY_ROUTED


cdef int search_oblique(Splitter splitter) except -1 nogil:
    cdef const OpenNode* open_node = splitter.task.open_node
    cdef uint64_t seed = open_node.seed ^ 0x5555555555555555ULL
    cdef SplitSearch search
    ensure_rows_encoded(&splitter.node_stats)
    initialize_search(splitter, &search, splitter.worker)
    if open_node.split.gain >= 0:
        raise_gain_to_beat(&search, open_node.split.score)
    return search_combinations(
        &search, splitter.prepared, splitter.params, seed, &splitter.combination
    )


cdef inline int search_and_compare(
    Splitter splitter, bint use_threads, bint is_continuation
) except -1 nogil:
    """Search the selected features, and write the best split among them to the node."""
    cdef NodeStatistics* node_stats = &splitter.node_stats
    cdef const PreparedFeature* feature
    cdef Py_ssize_t index
    cdef SplitSearch search
    for index in range(splitter.sampler.count if splitter.categories.has_shrunk_features else 0):
        feature = splitter.prepared.features + splitter.sampler.features[index]
        if node_stats.total_squares < 0 and is_shrunk(feature, splitter.params):
            node_stats.total_squares = compute_total_squares(node_stats)
    if node_stats.n_rows <= splitter.small_search.max_rows:
        initialize_search(splitter, &search, splitter.worker)
        return splitter.small_search.search_features(
            &search,
            splitter.task.open_node,
            splitter.sampler.features,
            splitter.sampler.count,
            is_continuation,
        )
    splitter.search_selected(use_threads)
    if splitter.task.keeps_each_feature:
        select_best_split(splitter)
    return 0


# Comparing the features' best splits

cdef inline bint has_many_categories(Splitter splitter, Py_ssize_t index) noexcept nogil:
    cdef const PreparedFeature* feature = splitter.prepared.features + index
    cdef double total_weight = splitter.targets.total_weight * splitter.targets.weight_unit
    return feature.is_categorical and feature.n_ranks >= 0.3 * total_weight - C45_TOLERANCE


cdef double compute_average_gain(Splitter splitter) noexcept nogil:
    """C4.5's average, which ignores features with many categories unless there are no others."""
    cdef Py_ssize_t index, feature, count = 0
    cdef bint all_have_many = True
    cdef double total = 0
    for feature in range(splitter.prepared.n_features):
        all_have_many = all_have_many and has_many_categories(splitter, feature)
    for index in range(splitter.sampler.count):
        feature = splitter.sampler.features[index]
        if splitter.splits[feature].gain >= 0 and (
            all_have_many or not has_many_categories(splitter, feature)
        ):
            total += max(splitter.splits[feature].score, 0)
            count += 1
    return total / count if count else INFINITY


cdef void select_best_split(Splitter splitter) noexcept nogil:
    """Compare by gain, by gain ratio, or as C4.5 does: by gain ratio among above-average gains."""
    cdef const SplitRecord* split
    cdef const SplitRecord* best = NULL
    cdef Py_ssize_t index
    cdef double divisor, tolerance, best_score = -INFINITY, min_gain = 0
    cdef double one_bit = splitter.node_stats.weight / splitter.node_stats.loss_unit
    if splitter.params.selection == BY_C45:
        best_score = 0
        min_gain = max(compute_average_gain(splitter) - 1e-3 * one_bit, 0)
    for index in range(splitter.sampler.count):
        split = splitter.splits + splitter.sampler.features[index]
        if split.gain < 0 or max(split.score, 0) < min_gain:
            continue
        divisor = 1
        if splitter.params.selection != BY_GAIN and split.score > 0:
            divisor = max(split.information, 1e-200)
        tolerance = TIE_TOLERANCE * (splitter.node_stats.loss if split.score > 0 else 1)
        if splitter.params.selection == BY_C45:
            if split.score / divisor <= best_score + C45_TOLERANCE * one_bit:
                continue
        elif split.score - tolerance <= best_score * divisor:
            continue
        best_score = split.score / divisor
        best = split
    if best != NULL:
        splitter.task.open_node.split = best[0]
