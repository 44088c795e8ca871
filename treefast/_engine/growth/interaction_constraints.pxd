"""Interaction constraints: which features may be used together on one path from the root."""

from libc.stdint cimport int32_t, uint8_t

from treefast._engine.growth.tree_params cimport TreeParams

cdef enum:
    ON_PATH = 1
    ALLOWED = 2


cdef inline void apply_interaction_constraints(
    TreeParams params, Py_ssize_t split_feature, uint8_t* is_skipped, Py_ssize_t n_features
) noexcept nogil:
    """Set `is_skipped` for the features that may not follow a split on `split_feature`.

    `is_skipped` is followed in memory by another `n_features` flags, which record the path.
    """
    cdef uint8_t* path_flags = is_skipped + n_features
    cdef Py_ssize_t feature, group, index, n_shared, n_on_path = 0
    cdef const int32_t* starts = &params.group_starts[0]
    if path_flags[split_feature] & ON_PATH:
        return
    path_flags[split_feature] = ON_PATH
    for feature in range(n_features):
        path_flags[feature] &= ON_PATH
        n_on_path += path_flags[feature]
    if n_on_path < params.max_path_features:
        return
    for group in range(params.group_starts.shape[0] - 1):
        n_shared = 0
        for index in range(starts[group], starts[group + 1]):
            n_shared += path_flags[params.grouped_features[index]] & ON_PATH
        if n_shared == n_on_path:
            for index in range(starts[group], starts[group + 1]):
                path_flags[params.grouped_features[index]] |= ALLOWED
    for feature in range(n_features):
        is_skipped[feature] |= path_flags[feature] == 0
