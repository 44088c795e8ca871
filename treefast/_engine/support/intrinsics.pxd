"""Atomics, bit scans and other C built-ins that Cython has no syntax for."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef extern from *:
    """
    #define treefast_fetch_add(target, amount) __atomic_fetch_add(target, amount, __ATOMIC_SEQ_CST)
    #define treefast_exchange(target, value) __atomic_exchange_n(target, value, __ATOMIC_SEQ_CST)
    #define treefast_load(source) __atomic_load_n(source, __ATOMIC_SEQ_CST)
    #define treefast_load_flag(flag) __atomic_load_n(flag, __ATOMIC_RELAXED)
    #define treefast_set_flag(flag) __atomic_store_n(flag, 1, __ATOMIC_RELAXED)
    #include <sched.h>
    #ifdef __linux__
    #include <sys/mman.h>
    #define treefast_prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define treefast_prefer_huge_pages(start, size)
    #endif
    """
    Py_ssize_t fetch_add "treefast_fetch_add" (Py_ssize_t* target, Py_ssize_t amount) nogil
    Py_ssize_t exchange "treefast_exchange" (Py_ssize_t* target, Py_ssize_t value) nogil
    Py_ssize_t load "treefast_load" (Py_ssize_t* source) nogil
    int sched_yield() nogil
    bint load_flag "treefast_load_flag" (bint* flag) nogil
    void set_flag "treefast_set_flag" (bint* flag) nogil
    void set_byte_flag "treefast_set_flag" (uint8_t* flag) nogil
    void prefer_huge_pages "treefast_prefer_huge_pages" (void* start, size_t size) nogil
    void prefetch "__builtin_prefetch" (const void* address) nogil
    int trailing_zeros "__builtin_ctzll" (uint64_t bits) nogil
    int leading_zeros "__builtin_clz" (uint32_t bits) nogil
    bint isunordered "__builtin_isunordered" (double first, double second) nogil
    bint unlikely(bint condition) nogil


cdef enum:
    # A load may have to wait until the address of every earlier store is known. Loops that
    # store to looked-up addresses therefore look up this many before they store any.
    STORE_BATCH = 4
