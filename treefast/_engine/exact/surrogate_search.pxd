"""Adds surrogate splits to a node: searches the other features, and keeps the best."""

from libc.stdint cimport int32_t

from treefast._criterion cimport TIE_TOLERANCE
from treefast._engine.growth.node_storage cimport NodeStorage, add_surrogate
from treefast._engine.growth.open_node cimport OpenNode
from treefast._engine.growth.split_record cimport SplitRecord
from treefast._engine.growth.tree_grower cimport compute_threshold
from treefast._engine.model.node cimport Node, Surrogate
from treefast._engine.split.categorical_split cimport get_branches
from treefast._engine.split.feature_sampler cimport FeatureSampler, list_features
from treefast._engine.split.surrogate_split cimport get_majority_weight, set_surrogate_targets
from treefast._splitter cimport NodeSearch, Splitter


cdef inline int search_surrogates(
    Splitter splitter, OpenNode* open_node, const int32_t* children, bint use_threads
) except -1 nogil:
    """Write each feature's best surrogate to `splitter.splits`. Its gain is its agreement."""
    cdef double min_row_weight = set_surrogate_targets(
        &splitter.node_stats, splitter.targets, open_node, children
    )
    cdef NodeSearch* task = &splitter.task
    cdef FeatureSampler* sampler = &splitter.sampler
    cdef Py_ssize_t index, feature, count = 0
    task.open_node = open_node
    task.cached_counters = NULL
    task.constraints.min_weight = 2 * min_row_weight * (1 - TIE_TOLERANCE)
    task.tolerance = TIE_TOLERANCE * splitter.node_stats.weight
    task.initial_gain_to_beat = get_majority_weight(&splitter.node_stats) + task.tolerance
    task.shares_gain_to_beat = False
    task.keeps_each_feature = True
    splitter.begin_task(sampler.n_features)
    list_features(sampler, task.is_skipped)
    for index in range(sampler.count):
        feature = sampler.features[count] = sampler.features[index]
        # A surrogate on a constrained feature could violate `monotonic_cst`.
        count += (
            feature != open_node.split.feature
            and not (splitter.params.is_monotonic and splitter.params.monotonic_cst[feature])
        )
    sampler.count = count
    splitter.search_selected(use_threads)
    splitter.end_task()
    return 0


cdef inline SplitRecord* find_best_surrogate(Splitter splitter) noexcept nogil:
    """Return NULL if no split has a positive gain."""
    cdef SplitRecord* split
    cdef SplitRecord* best = NULL
    cdef double gain_to_beat = 0
    cdef Py_ssize_t index
    for index in range(splitter.sampler.count):
        split = splitter.splits + splitter.sampler.features[index]
        if split.gain > gain_to_beat:
            best = split
            gain_to_beat = split.gain + splitter.task.tolerance
    return best


cdef inline int store_surrogates(
    Splitter splitter, NodeStorage* storage, Node* node
) except -1 nogil:
    """Append the best `max_surrogates` results of `search_surrogates` to the node."""
    cdef double weight = splitter.node_stats.weight
    cdef double majority = get_majority_weight(&splitter.node_stats)
    cdef Surrogate surrogate
    cdef SplitRecord* split
    while node.n_surrogates < splitter.params.max_surrogates:
        split = find_best_surrogate(splitter)
        if split == NULL:
            break
        surrogate.threshold = compute_threshold(split, 0.5)
        surrogate.agreement = split.gain / weight
        surrogate.adjusted = (split.gain - majority) / (weight - majority)
        surrogate.n_branches = split.n_branches
        surrogate.feature = split.feature
        surrogate.is_reversed = split.is_reversed
        add_surrogate(storage, node, surrogate, get_branches(&splitter.categories, split.feature))
        split.gain = -1
    return 0
