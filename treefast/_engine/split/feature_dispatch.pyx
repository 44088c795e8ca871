"""Searches one feature of a node, with the scan that suits its layout and the parameters."""

from libc.math cimport log2
from libc.stdint cimport int32_t
from libc.string cimport memset

from treefast._criterion cimport (
    ABSOLUTE_ERROR,
    AGREEMENT,
    Criterion,
    add_rows,
    compute_split_information,
    get_weight,
)
from treefast._engine.growth.split_record cimport ROUTE_BY_VALUE
from treefast._engine.growth.tree_params cimport BY_C45, BY_GAIN, MULTIWAY
from treefast._engine.model.node cimport LEARN
from treefast._engine.presort.prepared_features cimport (
    LOW_CARDINALITY,
    PRESORTED,
    SPARSE_SORTED,
    PreparedFeature,
    PreparedFeatures,
)
from treefast._engine.split.absolute_error_scan cimport scan_absolute_error
from treefast._engine.split.bucket_scan cimport convert_position_to_rank, scan_buckets, sort_rows
from treefast._engine.split.categorical_split cimport get_branches, search_categories
from treefast._engine.split.node_statistics cimport ensure_rows_encoded
from treefast._engine.split.partitioner cimport find_sorted_rows
from treefast._engine.split.random_split cimport try_random_bin_threshold, try_random_threshold
from treefast._engine.split.sorted_scan cimport SortedRows, get_sorted_value, scan_sorted_rows
from treefast._engine.split.sparse_scan cimport build_sparse_histogram, sort_sparse_rows
from treefast._engine.split.split_search cimport (
    C45_TOLERANCE,
    exclude_missing_rows,
    is_best_feature,
    satisfies_min_leaf_size,
    set_gain_to_beat,
)
from treefast._engine.split.surrogate_split cimport (
    find_surrogate_in_bins,
    find_surrogate_in_rows,
    find_surrogate_subset,
)
from treefast._engine.split.value_histogram cimport (
    NonEmptyBins,
    build_compact_histogram,
    list_non_empty_bins,
    scan_bins,
)


# C4.5 requires larger children of a numeric split, and subtracts log2(number of thresholds).

cdef inline void set_c45_min_weight(SplitSearch* search, ExactParams params) noexcept nogil:
    cdef double unit = search.node_stats.weight_unit
    cdef double scaled_weight = 0.1 * (search.criterion.weight * unit) / params.n_classes
    cdef double min_weight = max(params.min_branch_weight, min(scaled_weight, 25.0))
    search.constraints.min_weight = (min_weight - C45_TOLERANCE) / unit


cdef inline void apply_threshold_penalty(
    SplitSearch* search, Py_ssize_t n_thresholds
) noexcept nogil:
    search.best.gain -= (
        log2(n_thresholds) / (search.node_stats.weight_unit * search.node_stats.loss_unit)
    )
    if search.best.gain <= search.tolerance:
        search.best.gain = -1
    search.best.score = search.best.gain


cdef Py_ssize_t count_row_thresholds(
    const SplitSearch* search, const int32_t* order, const int32_t* ranks
) noexcept nogil:
    cdef const double* weights = search.criterion.weights
    cdef Py_ssize_t n_left, n_thresholds = 0
    cdef double left_weight = 0
    cdef bint is_boundary
    for n_left in range(1, search.n_rows):
        left_weight += 1 if weights == NULL else weights[order[n_left - 1]]
        is_boundary = ranks[order[n_left - 1]] != ranks[order[n_left]]
        n_thresholds += is_boundary & satisfies_min_leaf_size(search, n_left, left_weight)
    return max(n_thresholds, 1)


cdef Py_ssize_t count_bin_thresholds(
    const SplitSearch* search, const NonEmptyBins* non_empty
) noexcept nogil:
    cdef Py_ssize_t index, n_thresholds = 0
    cdef double left_rows = 0, left_weight = 0
    for index in range(non_empty.count - 1):
        left_rows += non_empty.bins[index][0]
        left_weight += get_weight(search.criterion, non_empty.bins[index])
        n_thresholds += satisfies_min_leaf_size(search, left_rows, left_weight)
    return max(n_thresholds, 1)


# Each search returns False if the feature cannot split this node or any descendant.

cdef inline int search_sorted(
    SplitSearch* search,
    const FeatureSource* source,
    Partitioner partitioner,
    ExactParams params,
    Criterion* present_criterion,
) except -1 nogil:
    cdef const PreparedFeature* feature = partitioner.prepared.features + search.feature
    cdef SortedRows sorted_rows
    ensure_rows_encoded(search.node_stats)
    if feature.layout == PRESORTED:
        find_sorted_rows(partitioner, source.open_node, feature, &sorted_rows)
    elif feature.layout == SPARSE_SORTED:
        sort_sparse_rows(source.nonzeros, search, &sorted_rows)
        sorted_rows.column = &feature.column
    else:
        sort_rows(partitioner.prepared, feature, search, &sorted_rows)
        if search.criterion.impurity == AGREEMENT:  # Surrogates need the values.
            sorted_rows.ranks = NULL
    if sorted_rows.n_present == 0:
        return False
    if params.mode != LEARN and sorted_rows.n_present < search.n_rows:
        memset(search.left, 0, search.criterion.width * sizeof(double))
        add_rows(
            search.criterion,
            search.left,
            sorted_rows.order + sorted_rows.n_present,
            search.n_rows - sorted_rows.n_present,
        )
        exclude_missing_rows(search, present_criterion, search.left)
        search.n_rows = sorted_rows.n_present
    if search.n_rows == 1 or (
        sorted_rows.is_repetitive
        and get_sorted_value(&sorted_rows, 0) == get_sorted_value(&sorted_rows, search.n_rows - 1)
    ):
        return False

    if params.selection == BY_C45:
        set_c45_min_weight(search, params)
    if search.criterion.impurity == AGREEMENT:
        find_surrogate_in_rows(search, &sorted_rows)
        return True
    if search.criterion.impurity == ABSOLUTE_ERROR:
        scan_absolute_error(search, &sorted_rows)
    else:
        scan_sorted_rows(search, &sorted_rows)
    if feature.layout != PRESORTED and feature.layout != SPARSE_SORTED and is_best_feature(search):
        convert_position_to_rank(search.best, &sorted_rows)
        if params.selection == BY_C45:
            apply_threshold_penalty(
                search, count_row_thresholds(search, sorted_rows.order, sorted_rows.ranks)
            )
    return True


cdef inline int search_bins(
    SplitSearch* search,
    const FeatureSource* source,
    const PreparedFeature* feature,
    const NonEmptyBins* non_empty,
    ExactParams params,
) except -1 nogil:
    if search.criterion.impurity == AGREEMENT and feature.is_categorical:
        find_surrogate_subset(search, non_empty, get_branches(source.categories, search.feature))
    elif search.criterion.impurity == AGREEMENT:
        find_surrogate_in_bins(search, non_empty, feature.values)
    elif params.is_random and not feature.is_categorical:
        try_random_bin_threshold(
            search,
            non_empty,
            feature.values,
            source.open_node.seed,
        )
    elif not feature.is_categorical:
        if params.selection == BY_C45:
            set_c45_min_weight(search, params)
        scan_bins(search, non_empty, feature.values)
        if params.selection == BY_C45 and is_best_feature(search):
            apply_threshold_penalty(search, count_bin_thresholds(search, non_empty))
    else:
        search_categories(search, source.open_node, feature, non_empty, params, source.categories)
    return 0


cdef inline int search_histogram(
    SplitSearch* search,
    const FeatureSource* source,
    PreparedFeatures prepared,
    ExactParams params,
    Criterion* present_criterion,
) except -1 nogil:
    cdef const PreparedFeature* feature = prepared.features + search.feature
    cdef NonEmptyBins non_empty
    if feature.layout == SPARSE_SORTED:
        build_sparse_histogram(source.nonzeros, search, feature.is_categorical, &non_empty)
    elif source.histogram == NULL:
        ensure_rows_encoded(search.node_stats)
        build_compact_histogram(prepared, feature, search.node_stats, &non_empty, search.workspace)
    else:
        list_non_empty_bins(source.histogram, feature.n_ranks, search, &non_empty)
    if params.mode != LEARN and non_empty.has_missing:
        non_empty.count -= 1
        non_empty.has_missing = False
        exclude_missing_rows(search, present_criterion, non_empty.bins[non_empty.count])
        if params.selection == BY_C45:  # A gain of zero counts in C4.5's average.
            set_gain_to_beat(search, -1)
    cdef bint varies = non_empty.count > 1
    if varies:
        search_bins(search, source, feature, &non_empty, params)
    return varies


cdef inline bint uses_histogram(
    const SplitSearch* search,
    const FeatureSource* source,
    const PreparedFeature* feature,
    ExactParams params,
) noexcept nogil:
    if feature.layout != SPARSE_SORTED:
        return (
            feature.layout == LOW_CARDINALITY
            and (feature.is_categorical or source.histogram != NULL)
        )
    if feature.is_categorical or params.is_c45 or search.criterion.impurity == AGREEMENT:
        return True
    # With very many classes, a bin for each nonzero costs more than scanning the rows.
    return search.criterion.impurity != ABSOLUTE_ERROR and (
        source.nonzeros.count * search.criterion.width <= 16 * search.n_rows
    )


cdef int search_feature(
    SplitSearch* search, const FeatureSource* source, Partitioner partitioner, ExactParams params
) except -1 nogil:
    cdef const PreparedFeature* feature = partitioner.prepared.features + search.feature
    cdef double min_weight = search.constraints.min_weight, gain_to_beat = search.gain_to_beat
    cdef double[3] weights
    cdef Criterion present_criterion
    cdef bint varies
    if source.histogram != NULL and source.histogram.n_bins == 0:
        return False
    if source.histogram != NULL and source.histogram.is_bounded:
        varies = scan_buckets(partitioner.prepared, search, source.histogram)
    elif uses_histogram(search, source, feature, params):
        varies = search_histogram(search, source, partitioner.prepared, params, &present_criterion)
    elif params.is_random and search.criterion.impurity != AGREEMENT:
        ensure_rows_encoded(search.node_stats)
        varies = try_random_threshold(
            search,
            &feature.column,
            source.open_node.seed,
            NULL if params.mode == LEARN else &present_criterion,
        )
    else:
        varies = search_sorted(search, source, partitioner, params, &present_criterion)

    if feature.layout == SPARSE_SORTED and is_best_feature(search):
        search.best.routing = ROUTE_BY_VALUE  # Sparse features have no stored order or ranks.
    if params.selection != BY_GAIN and is_best_feature(search) and not (
        params.grouping == MULTIWAY and feature.is_categorical
    ):
        weights[0] = search.best.left_weight
        weights[1] = search.criterion.weight - search.best.left_weight
        weights[2] = search.node_stats.weight - search.criterion.weight
        search.best.information = compute_split_information(weights, 3)
    search.constraints.min_weight = min_weight
    if search.criterion == &present_criterion:
        search.criterion = &search.node_stats.criterion
        search.n_rows = search.node_stats.n_rows
        set_gain_to_beat(search, search.gain_to_beat if is_best_feature(search) else gain_to_beat)
    return varies
