"""Searches a node of at most 64 rows, as most nodes of a deep tree are.

`all_pairs` estimates every split of a batch of features. Those within the estimates' error of the
best are then evaluated exactly, in the order of a feature-by-feature search, so the result is the
same.
"""

cimport cython
from libc.math cimport frexp, ldexp, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from treefast._criterion cimport ENTROPY, LABELS, SQUARED_ERROR
from treefast._engine.data.feature_matrix cimport load_rows
from treefast._engine.data.targets cimport Targets
from treefast._engine.growth.open_node cimport get_skip_flags
from treefast._engine.growth.tree_params cimport SUBSETS
from treefast._engine.model.node cimport UNKNOWN
from treefast._engine.presort.prepared_features cimport PRESORTED, PreparedFeature, PreparedFeatures
from treefast._engine.split.all_pairs cimport MAX_SMALL_ROWS, WEIGHT_BITS
from treefast._engine.split.categorical_split cimport get_branches, is_shrunk, write_subset
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.small_batch cimport (
    CATEGORICAL,
    GENERAL,
    MAX_BATCH_FEATURES,
    NUMERIC,
    Batch,
    FeatureKind,
    KeyColumn,
    SearchState,
    look_up_values,
    route_by_bits,
    search_batch,
    search_without_estimates,
)
from treefast._engine.split.split_search cimport SplitCandidate, accept_candidate
from treefast._engine.support.lanes cimport load_word
from treefast._engine.support.memory cimport release, reserve
from treefast._engine.support.radix_sort cimport sort_by_rank
from treefast._engine.support.simd cimport has_simd

cdef enum:
    MAX_WEIGHT_RATIO = 2048  # Beyond this, the estimates would exclude few splits.
    MAX_SUBSET_CATEGORIES = 30

cdef bint HAS_SIMD = has_simd()
cdef Py_ssize_t max_small_rows = MAX_SMALL_ROWS


def set_max_rows(Py_ssize_t n_rows):
    """For tests: use this search only up to `n_rows` rows. Return the previous limit."""
    global max_small_rows
    previous, max_small_rows = max_small_rows, min(n_rows, <Py_ssize_t> MAX_SMALL_ROWS)
    return previous


@cython.callspec("TREEFAST_FLATTEN")
cdef int search_batch_portable(const Batch* batch) except -1 nogil:
    return search_batch(batch[0])


@cython.callspec("TREEFAST_AVX2")
cdef int search_batch_simd(const Batch* batch) except -1 nogil:
    cdef Batch one_vector = batch[0]
    one_vector.n_vectors = 1  # The constant removes the loops over vectors.
    return search_batch(one_vector) if batch.n_vectors == 1 else search_batch(batch[0])


cdef inline int search_pair(Batch batch) except -1 nogil:
    """Any feature that differs between two rows splits them perfectly."""
    cdef SplitSearch* search = batch.search
    cdef const int32_t* rows = batch.open_node.rows
    cdef KeyColumn column = batch.state.columns[batch.features[0]]
    cdef int32_t[2] ranks
    cdef Py_ssize_t right, offset
    for right in range(2):
        offset = rows[right] * batch.state.row_stride
        if column.is_presorted:
            offset = batch.state.rank_indexes[rows[right]] * sizeof(int32_t)
        ranks[right] = load_word(column.words + offset) & column.mask
    if ranks[0] == ranks[1]:
        return 0
    right = ranks[1] > ranks[0]
    cdef const double* targets
    if column.kind == CATEGORICAL:
        ensure_rows_encoded(search.node_stats)
        targets = search.criterion.weighted_targets
        right = (targets[1] > targets[0]) ^ (search.node_stats.value_unit < 0)
    cdef SplitCandidate candidate = SplitCandidate(search.node_stats.loss, 0, 0)
    search.feature = batch.features[0]
    search.missing_child = 1 if ranks[right] == column.n_ranks else UNKNOWN
    accept_candidate(search, &candidate, 0, 0)
    route_by_bits(search.best, 1 << right)
    if column.kind == CATEGORICAL:
        write_subset(
            search.best,
            1U << ranks[0] | 1U << ranks[1],
            1U << ranks[right],
            column.n_ranks,
            get_branches(batch.state.categories, search.feature),
        )
    elif not look_up_values(search.best, &column, ranks[1 - right], ranks[right]):
        search.best.max_left_row = rows[1 - right]
        search.best.min_right_row = rows[right]
    return 0


cdef void convert_orders_to_ranks(
    Partitioner partitioner, const OpenNode* open_node
) noexcept nogil:
    """Overwrite the node's presorted orders with its rows' ranks within the node.

    `partitioner.rank_indexes` then locates a row's rank in each order, however the rows are moved.
    """
    cdef const PreparedFeature* feature
    cdef const int32_t* rows = open_node.rows
    cdef Py_ssize_t index, sorted_index, n_rows = open_node.n_rows
    cdef int32_t[MAX_SMALL_ROWS] order
    cdef double[MAX_SMALL_ROWS] values
    cdef int32_t* ranks
    cdef int32_t rank
    cdef double value, previous
    for index in range(n_rows):
        partitioner.rank_indexes[rows[index]] = open_node.start + index
    for index in range(partitioner.prepared.n_features):
        feature = partitioner.prepared.features + index
        if feature.layout != PRESORTED or get_skip_flags(open_node)[index]:
            continue
        ranks = partitioner.orders + feature.layout_index * partitioner.stride + open_node.start
        memcpy(order, ranks, n_rows * sizeof(int32_t))
        load_rows(&feature.column, rows, n_rows, values)
        previous, rank = values[order[0]], 0
        for sorted_index in range(n_rows):
            value = values[order[sorted_index]]
            rank += value > previous
            ranks[order[sorted_index]] = rank if value == value else <int32_t> MAX_SMALL_ROWS
            previous = value


cdef void set_error_bounds(SearchState* state, Targets targets) noexcept:
    """docs/mathematics.md derives these."""
    cdef int exponent
    cdef double ratio = targets.max_weight / targets.min_weight
    frexp(targets.max_weight, &exponent)
    state.weight_scale = ldexp(1, WEIGHT_BITS - exponent)
    cdef double weight_error = (
        0 if targets.has_integer_weights and state.weight_scale >= 1
        else 0.5 / (targets.min_weight * state.weight_scale)
    )
    state.relative_error = 1e-5 + 5 * weight_error
    state.absolute_error = 4e-6 * sqrt(ratio)
    if targets.labels != NULL:
        state.absolute_error += (2e-5 + 8 * weight_error) * (
            10 if targets.impurity == ENTROPY else 1
        )
    state.min_subset_gain = max(
        4 * state.absolute_error,
        (MAX_SMALL_ROWS * ratio * (2 * weight_error + 2e-7 * ratio)) ** 2,
    )


cdef KeyColumn describe_column(
    Partitioner partitioner, ExactParams params, Py_ssize_t index
) noexcept:
    cdef const PreparedFeature* feature = partitioner.prepared.features + index
    cdef const int32_t* order = partitioner.orders + feature.layout_index * partitioner.stride
    if feature.layout == PRESORTED:
        return KeyColumn(<const char*> order, NULL, True, -1, MAX_SMALL_ROWS, NUMERIC)
    cdef KeyColumn column = KeyColumn(
        partitioner.prepared.ranks + feature.rank_offset,
        feature.values,
        False,
        feature.rank_mask,
        feature.n_ranks,
        CATEGORICAL if feature.is_categorical else NUMERIC,
    )
    if feature.is_categorical and (
        is_shrunk(feature, params)
        or feature.n_ranks > MAX_SUBSET_CATEGORIES
        or params.grouping != SUBSETS
        or params.min_leaf_rows > 1
    ):
        column.kind = GENERAL
    return column


@cython.final
cdef class SmallNodeSearch:
    def __cinit__(self, Partitioner partitioner, Targets targets, ExactParams params):
        cdef PreparedFeatures prepared = partitioner.prepared
        cdef Py_ssize_t index
        self.partitioner = partitioner
        self.params = params
        if not (
            params.allows_estimates
            and targets.impurity <= SQUARED_ERROR
            and targets.n_outputs == 1
            and targets.max_weight <= MAX_WEIGHT_RATIO * targets.min_weight
            and prepared.n_ranked + prepared.n_presorted == prepared.n_features
            and not (params.is_random or prepared.matrix.is_sparse or targets.is_regularized)
        ):
            return
        self.max_rows = max_small_rows
        self.needs_class_order = targets.n_classes > 2 or targets.impurity == ENTROPY
        cdef SearchState* state = <SearchState*> reserve(
            &self.memory, 64 + sizeof(SearchState) + prepared.n_features * sizeof(KeyColumn)
        )
        state = <SearchState*> (<char*> state + -<size_t> state % 64)
        cdef KeyColumn* columns = <KeyColumn*> (state + 1)
        self.state = state
        state.partitioner = <void*> partitioner
        state.params = <void*> params
        state.columns = columns
        for index in range(MAX_SMALL_ROWS):
            state.all_ranks[index] = index
        state.max_kind = NUMERIC
        state.is_plain = True
        state.labels = targets.labels
        for index in range(8):
            state.rows.min_rows[index] = min(params.min_leaf_rows, <Py_ssize_t> MAX_SMALL_ROWS)
        state.rank_indexes = NULL
        if prepared.n_presorted:
            state.rank_indexes = partitioner.rank_indexes
        state.row_stride = prepared.rank_row_size
        for index in range(prepared.n_features):
            columns[index] = describe_column(partitioner, params, index)
            state.is_plain &= not prepared.features[index].has_missing
            state.max_kind = max(state.max_kind, columns[index].kind)
        set_error_bounds(state, targets)

    def __dealloc__(self):
        release(&self.memory, sizeof(Buffer))

    cdef bint prepare_subtree(self, const OpenNode* open_node) noexcept nogil:
        """Call before the first search in a small subtree. Return whether the rows were moved."""
        cdef const int32_t* labels = (<SearchState*> self.state).labels
        cdef uint64_t[2 * MAX_SMALL_ROWS] scratch
        cdef int32_t max_label = 0
        cdef Py_ssize_t position
        if self.partitioner.prepared.n_presorted:
            convert_orders_to_ranks(self.partitioner, open_node)
        if self.needs_class_order:  # Stable partitions keep the rows of each class consecutive.
            for position in range(open_node.n_rows):
                max_label = max(max_label, labels[open_node.rows[position]])
            sort_by_rank(labels, open_node.rows, open_node.n_rows, max_label, scratch)
        return self.needs_class_order

    cdef int search_features(
        self,
        SplitSearch* search,
        const OpenNode* open_node,
        const int32_t* features,
        Py_ssize_t count,
        bint is_continuation,
    ) except -1 nogil:
        """Search the features in order. `is_continuation` if others of the node were searched."""
        cdef SearchState* state = <SearchState*> self.state
        cdef const int32_t* end = features + count
        cdef Batch batch = Batch(state, search, open_node, features, 0, (search.n_rows + 7) >> 3)
        # Subsets have no order with three classes.
        cdef FeatureKind max_kind = CATEGORICAL if search.criterion.shape < LABELS else NUMERIC
        cdef Py_ssize_t limit
        state.categories = self.categories
        state.is_skipped = get_skip_flags(open_node)
        state.is_packed &= is_continuation
        while batch.features < end and search.gain_to_beat <= search.node_stats.loss:
            limit = min(end - batch.features, <Py_ssize_t> MAX_BATCH_FEATURES)
            batch.count = 0 if state.max_kind > max_kind else limit
            while (
                batch.count < limit and state.columns[batch.features[batch.count]].kind <= max_kind
            ):
                batch.count += 1
            if batch.count == 0:
                search_without_estimates(batch, batch.features[0])
            elif search.n_rows == 2:
                batch.count = 1
                search_pair(batch)
            elif HAS_SIMD:
                search_batch_simd(&batch)
            else:
                search_batch_portable(&batch)
            batch.features += max(batch.count, 1)
        return 0
