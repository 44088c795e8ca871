from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from treefast._engine.model.node cimport Branch
from treefast._engine.presort.float32_keys cimport Float32Keys
from treefast._engine.split.split_search cimport SplitSearch


cdef enum:
    N_LANES = 8


cdef struct RandomSplitBatch:
    # One random split of each of a few features.
    uint64_t seed        # the node's
    uint8_t* is_skipped  # if not NULL, receives a flag for each constant feature
    int32_t* children    # if not NULL, may receive each position's child under the best split
    Py_ssize_t count
    int32_t[N_LANES] features
    # Sets of lanes.
    uint32_t is_promising      # its split may exceed the gain to beat, and the other lanes' splits
    uint32_t needs_raw_values  # its keys are too coarse in this node
    Py_ssize_t n_taken
    Py_ssize_t best_lane  # the last lane whose split was accepted, or -1
    # A key goes left if (key & mask) + shift <= threshold.
    int32_t[N_LANES] masks
    int32_t[N_LANES] shifts  # 1 wraps the key of a missing value around to the minimum
    int32_t[N_LANES] thresholds
    int32_t[N_LANES] seen  # the OR of categorical keys, or whether a value is missing
    int32_t* tile_keys     # by position and lane or, if `column_size` is not 0, transposed
    Py_ssize_t column_size
    double* sums           # the left children's bins, with N_LANES doubles for each item


cdef int run_random_batch(
    RandomSplitBatch* batch,
    Float32Keys keys,
    SplitSearch* search,
    const int32_t* features,
    Py_ssize_t count,
    bint compares_lanes,
) except -1 nogil
cdef void evaluate_lane(
    RandomSplitBatch* batch, Float32Keys keys, SplitSearch* search, Branch* branches
) noexcept nogil
cdef void assign_children_from_keys(
    const RandomSplitBatch* batch, SplitSearch* search
) noexcept nogil


cdef inline void finish_random_batch(RandomSplitBatch* batch, SplitSearch* search) noexcept nogil:
    if batch.best_lane >= 0 and batch.children != NULL:
        assign_children_from_keys(batch, search)
    batch.best_lane = -1


cdef inline bint take_lane(RandomSplitBatch* batch) noexcept nogil:
    """Advance to the next lane, and return whether its feature needs more work."""
    batch.n_taken += 1
    return (batch.is_promising | batch.needs_raw_values) >> batch.n_taken - 1 & 1


cdef inline bint is_lane_promising(const RandomSplitBatch* batch) noexcept nogil:
    """Whether the lane that was taken last has a split for `evaluate_lane`."""
    return batch.is_promising >> batch.n_taken - 1 & 1
