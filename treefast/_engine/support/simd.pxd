"""Small SIMD types, and the selection of an instruction set at run time.

Cython has no syntax for C attributes, but copies the argument of `@cython.callspec` into the
declaration of a function. Two macros are defined for it:

    TREEFAST_FLATTEN    every call in the function is inlined
    TREEFAST_AVX2       the same, and on x86-64 the function is compiled for AVX2

`has_avx2()` selects a copy of a function that differs only in being compiled for AVX2. ARM64 needs
none, because all its code can use NEON. `has_simd()` is true with either, and selects a kernel that
permutes lanes or is specialized for speed. Both are false if `TREEFAST_PORTABLE` is set.
"""

from libc.stdint cimport int32_t


cdef extern from *:
    """
    typedef double treefast_pair __attribute__((vector_size(16), aligned(8), may_alias));
    #define treefast_add_pair(target, a, b) (*(treefast_pair*) (target) += (treefast_pair) {a, b})

    typedef __typeof__((treefast_pair) {0, 0} <= (treefast_pair) {0, 0}) treefast_pair_mask;
    #define treefast_load_pair(source) (*(const treefast_pair*) (source))
    #define treefast_broadcast_pair(value) ((treefast_pair) {value, value})
    #define treefast_less_equal(pair, limit) ((pair) <= (limit))
    #define treefast_add_where(sums, mask, pair) \\
        ((sums) + (treefast_pair) ((mask) & (treefast_pair_mask) (pair)))
    #define treefast_sum_pair(pair) ((pair)[0] + (pair)[1])

    typedef double treefast_four __attribute__((vector_size(32), aligned(8), may_alias));
    #define treefast_add_four(target, a, b, c, d) \\
        (*(treefast_four*) (target) += (treefast_four) {a, b, c, d})

    typedef int32_t treefast_quad __attribute__((vector_size(16), aligned(4), may_alias));
    #define treefast_zero_quad() ((treefast_quad) {0, 0, 0, 0})
    #define treefast_load_quad(source) (*(const treefast_quad*) (source))
    #define treefast_store_quad(target, quad) (*(treefast_quad*) (target) = (quad))
    #define treefast_count_above(counts, quad, key) ((counts) - ((quad) > (key)))

    #define TREEFAST_FLATTEN __attribute__((flatten))
    #ifdef __x86_64__
    #define TREEFAST_AVX2 __attribute__((target("avx2,bmi2,popcnt"), flatten))
    #define treefast_has_avx2() \\
        (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") \\
            && !getenv("TREEFAST_PORTABLE"))
    #else
    #define TREEFAST_AVX2 TREEFAST_FLATTEN
    #define treefast_has_avx2() 0
    #endif
    #ifdef __aarch64__
    #define treefast_has_simd() (!getenv("TREEFAST_PORTABLE"))
    #else
    #define treefast_has_simd treefast_has_avx2
    #endif
    """
    void add_pair "treefast_add_pair" (double* target, double first, double second) nogil
    void add_four "treefast_add_four" (double* target, double a, double b, double c, double d) nogil

    ctypedef struct Float64x2 "treefast_pair":
        pass
    ctypedef struct Mask64x2 "treefast_pair_mask":
        pass
    Float64x2 load_pair "treefast_load_pair" (const double* source) nogil
    Float64x2 broadcast_pair "treefast_broadcast_pair" (double value) nogil
    Mask64x2 compare_less_equal "treefast_less_equal" (Float64x2 pair, Float64x2 limit) nogil
    Float64x2 add_where "treefast_add_where" (Float64x2 sums, Mask64x2 mask, Float64x2 pair) nogil
    double sum_pair "treefast_sum_pair" (Float64x2 pair) nogil

    ctypedef struct Int32x4 "treefast_quad":
        pass
    Int32x4 zero_quad "treefast_zero_quad" () nogil
    Int32x4 load_quad "treefast_load_quad" (const int32_t* source) nogil
    void store_quad "treefast_store_quad" (int32_t* target, Int32x4 quad) nogil
    Int32x4 count_above "treefast_count_above" (Int32x4 counts, Int32x4 quad, int32_t key) nogil

    bint has_avx2 "treefast_has_avx2" () nogil
    bint has_simd "treefast_has_simd" () nogil
    int count_bits "__builtin_popcount" (int bits) nogil
