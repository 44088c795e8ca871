"""SplitMix64. Each node owns a state, so the order in which nodes are grown changes no draw."""

from libc.stdint cimport uint64_t


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline double random_uniform(uint64_t* state) noexcept nogil:
    """Return a uniform value in [0, 1)."""
    return (random_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t random_below(uint64_t* state, Py_ssize_t limit) noexcept nogil:
    return ((random_bits(state) >> 32) * <uint64_t> limit) >> 32
