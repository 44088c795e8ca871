from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t


ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t


# For each byte, the indexes of its zero bits, followed by those of its one bits, as an
# `order` for `store_permuted`.
cdef int32_t[256][8] ZERO_BIT_INDICES

cdef Py_ssize_t partition_by_code(
    int32_t* rows,
    Py_ssize_t n_rows,
    const Code* codes,
    Py_ssize_t stride,
    const uint8_t* sides,
    int32_t* scratch,
) noexcept nogil
