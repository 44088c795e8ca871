from libc.stdint cimport int32_t

from treefast._engine.model.node cimport Node, SplitArrays
from treefast._engine.support.memory cimport Buffer


cdef enum:
    LIGHT = 0
    HEAVY = 1
    CONSTANT = -1  # the buffer index of a mean that is the same for every row
    NO_LOOKUP = -1


cdef struct BinarySplit:
    # Its edges are numbered 2 * depth + LIGHT and 2 * depth + HEAVY. Edge 0 leads to the root.
    double threshold
    double weight_fraction   # of the training weight here that goes to the light child
    double missing_fraction  # of a row with a missing value that goes to the light child
    double zero_fraction     # the product of the weight fractions at earlier splits on this feature
    int32_t feature
    int32_t lookup           # the `ChildLookup` to evaluate first, or NO_LOOKUP
    int32_t lookup_depth     # where the child index is stored; 0 if `threshold` is on the feature
    int32_t depth
    int32_t edge             # that leads to this split
    int32_t feature_edge     # the last edge on the path that leaves a split on this feature, or 0
    int32_t n_path_features  # the number of distinct features from the root through this split
    int32_t path_index       # the index of `feature` among those, in order of first use
    int32_t n_merges         # to run between this split and the next
    char is_light_above
    char has_splits_below


cdef struct SubtreeMean:
    # The mean of one score over the leaves of a subtree.
    double value  # when no feature is known
    Py_ssize_t buffer  # where the kernel stores the mean for each row and point, or CONSTANT


cdef struct MeanMerge:
    # Combines the means of one score in the two subtrees of a split.
    double[2] values
    int32_t[2] buffers
    int32_t target
    int32_t split
    int32_t score


cdef struct ChildLookup:
    # A categorical split, or a split with surrogates. `n_entries` > 0 if it has a lookup table from
    # category to child index.
    Node node
    Py_ssize_t first_entry
    Py_ssize_t n_entries


cdef struct ShapProgram:
    Buffer splits
    Buffer merges
    Buffer lookups
    Buffer entries


cdef class CompiledTree:
    cdef readonly object base_values
    cdef readonly Py_ssize_t n_features
    cdef readonly Py_ssize_t first_score
    cdef readonly Py_ssize_t n_scores
    cdef readonly Py_ssize_t n_path_features  # the most distinct features on one path
    cdef ShapProgram program
    cdef Py_ssize_t n_splits
    cdef Py_ssize_t n_merges
    cdef Py_ssize_t n_buffers
    cdef Py_ssize_t depth
    cdef bint has_fractional_rows  # a fraction of a row can reach a split that knows its category
    cdef bint has_simple_routing  # each split selects one child by the value of one feature
    cdef SplitArrays split_arrays
    cdef tuple arrays
