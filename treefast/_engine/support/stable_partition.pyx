"""Stable partition of row indexes by a lookup table over their codes."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from treefast._engine.support.intrinsics cimport prefetch
from treefast._engine.support.lanes cimport Ints, as_ints, encode_lane_index, store_permuted
from treefast._engine.support.simd cimport count_bits, has_simd

cdef bint HAS_SIMD = has_simd()

for pattern in range(256):
    ZERO_BIT_INDICES[pattern] = [
        encode_lane_index(lane) for lane in sorted(range(8), key=lambda bit: pattern >> bit & 1)
    ]


cdef inline uint64_t load_sides(
    const int32_t* rows, const Code* codes, Py_ssize_t stride, const uint8_t* sides
) noexcept nogil:
    """Return the sides of 8 rows as bits."""
    cdef uint64_t pattern = 0
    cdef Py_ssize_t lane
    for lane in reversed(range(8)):
        pattern = 2 * pattern + sides[codes[rows[lane] * stride]]
    return pattern


@cython.callspec("TREEFAST_AVX2")
cdef Py_ssize_t partition_simd(
    int32_t* rows,
    Py_ssize_t n_rows,
    const Code* codes,
    Py_ssize_t stride,
    const uint8_t* sides,
    int32_t* right,
) noexcept nogil:
    """Partition a multiple of 8 rows. The sides of 64 rows are loaded before any row is stored."""
    cdef Py_ssize_t start, end, index, lane, n_right = 0
    cdef uint64_t pattern, patterns
    cdef Ints lanes
    for start in range(0, n_rows, 64):
        end = min(start + 64, n_rows)
        patterns = 0
        for index in range(start, end, 8):
            if stride == 1:
                pattern = load_sides(rows + index, codes, 1, sides)
            else:
                for lane in range(8 if index + 72 <= n_rows else 0):
                    prefetch(codes + rows[index + 64 + lane] * stride)
                pattern = load_sides(rows + index, codes, stride, sides)
            patterns |= pattern << (index - start)
        for index in range(start, end, 8):
            pattern = patterns & 255
            patterns >>= 8
            lanes = as_ints(rows + index)[0]
            store_permuted(rows + index - n_right, lanes, ZERO_BIT_INDICES[pattern])
            store_permuted(right + n_right, lanes, ZERO_BIT_INDICES[255 - pattern])
            n_right += count_bits(pattern)
    return n_right


cdef Py_ssize_t partition_by_code(
    int32_t* rows,
    Py_ssize_t n_rows,
    const Code* codes,
    Py_ssize_t stride,
    const uint8_t* sides,
    int32_t* scratch,
) noexcept nogil:
    """Stably partition `rows` by `sides[codes[row * stride]]`, 0 or 1. Return the left count."""
    cdef Py_ssize_t index, row, n_right = 0, n_done = n_rows // 8 * 8 * HAS_SIMD
    if n_done:
        n_right = partition_simd(rows, n_done, codes, stride, sides, scratch)
    for index in range(n_done, n_rows):
        row = rows[index]
        rows[index - n_right] = scratch[n_right] = row
        n_right += sides[codes[row * stride]]
    memcpy(rows + n_rows - n_right, scratch, n_right * sizeof(int32_t))
    return n_rows - n_right
