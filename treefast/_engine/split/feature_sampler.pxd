"""Selects the features that a node searches, and their order: the first feature wins a tie.

A node either lists all the features that are not skipped, or draws `max_features` at random.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from treefast._engine.growth.tree_params cimport ExactParams
from treefast._engine.support.intrinsics cimport trailing_zeros
from treefast._engine.support.memory cimport Buffer, reserve, reserve_zeroed
from treefast._engine.support.radix_sort cimport sort_by_value
from treefast._engine.support.splitmix64 cimport random_below, random_uniform


cdef struct FeatureSamplerMemory:
    Buffer features, shuffled, tie_order, tie_keys, tie_bitset


cdef struct FeatureSampler:
    Py_ssize_t n_features  # in X
    bint is_random         # a node draws only some of them
    const uint8_t* excluded  # NULL, or a flag for each feature that does not count as drawn
    int32_t* features      # the selected features
    Py_ssize_t count
    int32_t* shuffled     # the identity permutation between nodes, then the swaps that were made
    int32_t* tie_order    # NULL, or a random permutation of the features, then its inverse
    uint64_t* tie_bitset  # by index in `tie_order`; all zero between uses
    FeatureSamplerMemory memory


cdef struct FeatureDraw:
    # The progress of one node's Fisher-Yates shuffle.
    uint64_t seed
    Py_ssize_t n_required
    Py_ssize_t n_drawn


cdef inline int initialize_sampler(
    FeatureSampler* sampler, Py_ssize_t n_features, ExactParams params
) except -1:
    cdef Py_ssize_t index
    cdef size_t size = n_features * sizeof(int32_t)
    sampler.n_features = n_features
    sampler.is_random = params.max_features < n_features
    if params.excluded is not None:
        sampler.excluded = &params.excluded[0]
    sampler.features = <int32_t*> reserve(&sampler.memory.features, size)
    sampler.shuffled = <int32_t*> reserve(&sampler.memory.shuffled, 2 * size)
    for index in range(n_features):
        sampler.shuffled[index] = index
    if params.is_averaged and params.max_features >= n_features:
        draw_tie_order(sampler, params.tie_seed ^ 0x3333333333333333ULL)
    return 0


cdef inline int draw_tie_order(FeatureSampler* sampler, uint64_t seed) except -1:
    """Sort by random keys, so that appending features to X keeps the order of the others."""
    cdef Py_ssize_t index, n_features = sampler.n_features
    cdef double* keys = <double*> reserve(&sampler.memory.tie_keys, 3 * n_features * sizeof(double))
    cdef int32_t* order = <int32_t*> reserve(
        &sampler.memory.tie_order, 2 * n_features * sizeof(int32_t)
    )
    sampler.tie_order = order
    sampler.tie_bitset = <uint64_t*> reserve_zeroed(
        &sampler.memory.tie_bitset, (n_features // 64 + 1) * sizeof(uint64_t)
    )
    for index in range(n_features):
        keys[index] = random_uniform(&seed)
        order[index] = index
    sort_by_value(keys, order, n_features, <uint64_t*> (keys + n_features))
    for index in range(n_features):
        order[n_features + order[index]] = index
    return 0


cdef inline void list_features(FeatureSampler* sampler, const uint8_t* is_skipped) noexcept nogil:
    """Select every feature that is not skipped, in ascending order."""
    cdef Py_ssize_t start, index, count = 0, n_features = sampler.n_features
    cdef uint64_t flags = 0
    for start in range(0, n_features, 8):
        if start + 8 <= n_features:  # Most sparse features are skipped, so test eight at once.
            memcpy(&flags, is_skipped + start, sizeof(flags))
            if flags == 0x0101010101010101ULL:
                continue
        for index in range(start, min(start + 8, n_features)):
            sampler.features[count] = index
            count += is_skipped[index] == 0
    sampler.count = count


cdef inline void apply_tie_order(FeatureSampler* sampler) noexcept nogil:
    """Sort the selected features into `tie_order`, through a bitset of their indexes in it."""
    cdef const int32_t* inverse = sampler.tie_order + sampler.n_features
    cdef Py_ssize_t index, word, count = 0
    cdef uint64_t bits
    for index in range(sampler.count):
        word = inverse[sampler.features[index]]
        sampler.tie_bitset[word >> 6] |= <uint64_t> 1 << (word & 63)
    for word in range(sampler.n_features // 64 + 1):
        bits, sampler.tie_bitset[word] = sampler.tie_bitset[word], 0
        while bits:
            sampler.features[count] = sampler.tie_order[64 * word + trailing_zeros(bits)]
            count += 1
            bits &= bits - 1


cdef inline void select_features(
    FeatureSampler* sampler,
    FeatureDraw* draw,
    Py_ssize_t step,
    const uint8_t* is_skipped,
    bint has_split,
) noexcept nogil:
    """Take the next `step` features, but none beyond `n_required` once any is selected."""
    cdef Py_ssize_t other, count = 0, n_features = sampler.n_features, index = draw.n_drawn
    cdef Py_ssize_t end = min(index + step, draw.n_required)
    cdef int32_t feature
    cdef int32_t* features = sampler.features
    cdef int32_t* shuffled = sampler.shuffled
    cdef const int32_t* order = shuffled if sampler.tie_order == NULL else sampler.tie_order
    cdef const uint8_t* excluded = sampler.excluded
    cdef uint64_t seed = draw.seed
    cdef bint is_random = sampler.is_random
    while index < end or (count == 0 and index < (draw.n_required if has_split else n_features)):
        if is_random:
            other = shuffled[n_features + index] = index + random_below(&seed, n_features - index)
            shuffled[index], shuffled[other] = shuffled[other], shuffled[index]
        feature = features[count] = order[index]
        count += is_skipped[feature] == 0
        index += 1
        if excluded != NULL and excluded[feature] and draw.n_required < n_features:
            end += end == draw.n_required
            draw.n_required += 1
    sampler.count = count
    draw.seed = seed
    draw.n_drawn = index


cdef inline void undo_draw(FeatureSampler* sampler, const FeatureDraw* draw) noexcept nogil:
    """Restore the identity permutation, so that no node's draw depends on another's."""
    cdef const int32_t* swaps = sampler.shuffled + sampler.n_features
    cdef Py_ssize_t index
    for index in range(draw.n_drawn * sampler.is_random):
        sampler.shuffled[index] = index
        sampler.shuffled[swaps[index]] = swaps[index]
