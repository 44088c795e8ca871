"""Checks that a kernel makes of its arguments before it indexes them without bounds checks."""

from libc.stdint cimport int32_t

ctypedef fused IndexValue:
    int32_t
    Py_ssize_t


cdef inline int check_size(
    str name, Py_ssize_t size, str expected_name, Py_ssize_t expected
) except -1:
    if size != expected:
        raise ValueError(f"{name}={size} must equal {expected_name}={expected}.")
    return 0


cdef inline int check_range(
    str name, Py_ssize_t value, Py_ssize_t minimum, Py_ssize_t maximum
) except -1:
    if not minimum <= value <= maximum:
        raise ValueError(f"{name}={value} must be in [{minimum}, {maximum}].")
    return 0


cdef inline int check_minimum(str name, Py_ssize_t value, Py_ssize_t minimum) except -1:
    if value < minimum:
        raise ValueError(f"{name}={value} must be at least {minimum}.")
    return 0


cdef inline int check_indices(str name, const IndexValue[::1] indices, Py_ssize_t size) except -1:
    cdef Py_ssize_t position
    for position in range(indices.shape[0]):
        if not 0 <= indices[position] < size:
            check_range(f"{name}[{position}]", indices[position], 0, size - 1)
    return 0
