"""256-bit vectors on the compiler's generic types, which need no particular instruction set.

They are declared as numbers, so that Cython's operators apply to every lane. A function that takes
or returns one must be inlined, by the macros of `simd.pxd`. A *mask* has lanes of -1 or 0.

NEON has 128-bit registers. GCC splits an operator into two instructions there, but compiles every
other operation on a 256-bit vector lane by lane, through the stack. A few macros therefore have a
version for ARM64 that works on the two halves, and the last block is written in terms of those.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t


cdef extern from *:
    """
    #define TREEFAST_VECTOR(name, type, size) \\
        typedef type name __attribute__((vector_size(size), aligned(sizeof(type)), may_alias))
    TREEFAST_VECTOR(tf_ints, int32_t, 32);
    TREEFAST_VECTOR(tf_unsigned, uint32_t, 32);
    TREEFAST_VECTOR(tf_floats, float, 32);
    TREEFAST_VECTOR(tf_doubles, double, 32);
    TREEFAST_VECTOR(tf_longs, int64_t, 32);
    TREEFAST_VECTOR(tf_half, int32_t, 16);
    TREEFAST_VECTOR(tf_half_floats, float, 16);
    typedef int32_t tf_unaligned __attribute__((aligned(1), may_alias));

    #ifdef __aarch64__
    #include <arm_neon.h>
    #define tf_half_type(type) __typeof__(((type) {0})[0]) __attribute__((vector_size(16)))
    #define tf_split(type, v, h) ({ type whole_ = (v); tf_half* halves_ = (tf_half*) &whole_; \\
        (tf_half_type(type)) ((h) ? halves_[1] : halves_[0]); })
    #define tf_join(type, low, high) ({ \\
        type joined_; tf_half low_ = (tf_half) (low), high_ = (tf_half) (high); \\
        ((tf_half*) &joined_)[0] = low_; ((tf_half*) &joined_)[1] = high_; joined_; })
    #define tf_get_half(v, h) tf_split(tf_ints, v, h)
    #define tf_make_four(type, a, b, c, d) \\
        tf_join(type, ((tf_half_type(type)) {a, b}), ((tf_half_type(type)) {c, d}))
    #define tf_make_eight(a, b, c, d, ...) \\
        tf_join(tf_ints, ((tf_half) {a, b, c, d}), ((tf_half) {__VA_ARGS__}))
    #define tf_repeat(type, k) ({ __auto_type k_ = tf_broadcast(tf_half_type(type), k); \\
        tf_join(type, k_, k_); })
    #define tf_map(type, operation, a, b) ({ type p_ = (a), q_ = (b); tf_join(type, \\
        operation(tf_split(type, p_, 0), tf_split(type, q_, 0)), \\
        operation(tf_split(type, p_, 1), tf_split(type, q_, 1))); })
    #define tf_convert(source, type, v) ({ source c_ = (v); tf_join(type, \\
        __builtin_convertvector(tf_split(source, c_, 0), tf_half_type(type)), \\
        __builtin_convertvector(tf_split(source, c_, 1), tf_half_type(type))); })
    #define tf_widen(type, v) ({ int32x4_t n_ = (v); tf_convert(tf_longs, type, \\
        tf_join(tf_longs, vmovl_s32(vget_low_s32(n_)), vmovl_high_s32(n_))); })
    #define tf_pick(a, order, b) ({ __auto_type x_ = (a); __auto_type y_ = (b); \\
        (__typeof__(x_)) vbslq_u8((uint8x16_t) (x_ order y_), (uint8x16_t) x_, (uint8x16_t) y_); })
    #define tf_int_min vminq_s32
    #define tf_int_max vmaxq_s32
    #define tf_reduce(v, combine, reduce_half) ({ tf_ints r_ = (v); \\
        reduce_half(combine(tf_get_half(r_, 0), tf_get_half(r_, 1))); })
    #define tf_mask_bits(mask) ((uint64_t) (uint32_t) tf_reduce_add((mask) & tf_lane_bits()))
    #define tf_sign_bits(v) tf_mask_bits((v) >> 31)
    #define tf_encode_lane(k) (0x03020100 + 0x04040404 * (k))  /* the indexes of its bytes */
    #define tf_get_bytes(v, h) ((uint8x16_t) tf_get_half(v, h))
    #define tf_permute_half(v, bytes) \\
        vqtbx1q_u8(vqtbl1q_u8(tf_get_bytes(v, 0), bytes), tf_get_bytes(v, 1), (bytes) - 16)
    #define tf_permute(v, order) ({ tf_ints t_ = (v), o_ = (order); tf_join(tf_ints, \\
        tf_permute_half(t_, tf_get_bytes(o_, 0)), tf_permute_half(t_, tf_get_bytes(o_, 1))); })
    #define tf_shuffle(a, b, i, j, k, l) \\
        tf_make_doubles(tf_select(a, b, i), tf_select(a, b, j), \\
            tf_select(a, b, k), tf_select(a, b, l))
    #define tf_select(a, b, i) tf_split(tf_doubles, (i) < 4 ? a : b, (i) / 2 % 2)[(i) % 2]
    #else
    #define tf_get_half(v, h) ({ tf_ints w_ = (v); (h) ? (tf_half) {w_[4], w_[5], w_[6], w_[7]} \\
        : (tf_half) {w_[0], w_[1], w_[2], w_[3]}; })
    #define tf_make_four(type, ...) ((type) {__VA_ARGS__})
    #define tf_make_eight(...) ((tf_ints) {__VA_ARGS__})
    #define tf_repeat tf_broadcast
    #define tf_map(type, operation, a, b) ((type) operation(a, b))
    #define tf_convert(source, type, v) __builtin_convertvector(v, type)
    #define tf_widen(type, v) ({ tf_half n_ = (v); (type) {n_[0], n_[1], n_[2], n_[3]}; })
    #define tf_pick(a, order, b) ({ __typeof__((a) + (b)) x_ = (a), y_ = (b), z_; \\
        _Pragma("GCC unroll 1") for (size_t i_ = 0; i_ < sizeof(z_) / sizeof(z_[0]); i_++) \\
            z_[i_] = x_[i_] order y_[i_] ? x_[i_] : y_[i_]; \\
        z_; })
    #define tf_int_min tf_min
    #define tf_int_max tf_max
    #define tf_swap_lanes(v, k) ({ tf_ints v_ = (v); (tf_ints) {v_[k], v_[1 ^ k], v_[2 ^ k], \\
        v_[3 ^ k], v_[4 ^ k], v_[5 ^ k], v_[6 ^ k], v_[7 ^ k]}; })
    #define tf_reduce(v, combine, reduce_half) ({ tf_ints r_ = (v); \\
        r_ = combine(r_, tf_swap_lanes(r_, 4)); r_ = combine(r_, tf_swap_lanes(r_, 2)); \\
        combine(r_, tf_swap_lanes(r_, 1))[0]; })
    #define tf_mask_bits(mask) \\
        ({ tf_ints m_ = (mask); (uint64_t) (tf_half_bits(m_, 0) | tf_half_bits(m_, 4) << 4); })
    #define tf_encode_lane(k) (k)
    #ifdef __clang__
    #define tf_shuffle __builtin_shufflevector
    #else
    #define tf_shuffle(a, b, ...) __builtin_shuffle(a, b, (tf_longs) {__VA_ARGS__})
    #endif
    #endif

    #ifdef __x86_64__
    /* Built-ins, because <immintrin.h> would take longer to compile than most modules do. */
    #define tf_half_bits(v, k) __builtin_ia32_movmskps( \\
        (tf_half_floats) (tf_half) {v[k], v[k + 1], v[k + 2], v[k + 3]})
    #define tf_sign_bits(v) __builtin_ia32_movmskps256((tf_floats) (v))
    #define tf_permute __builtin_ia32_permvarsi256
    #else
    #define tf_half_bits(v, k) ((v[k] & 1) | (v[k + 1] & 2) | (v[k + 2] & 4) | (v[k + 3] & 8))
    #endif
    #if !defined(__x86_64__) && !defined(__aarch64__)
    #define tf_sign_bits(v) (abort(), 0)
    #define tf_permute(v, order) (abort(), v)
    #endif

    #define tf_load_word(address) (*(const tf_unaligned*) (address))
    #define tf_apply(macro, ...) macro(__VA_ARGS__)  /* expands the arguments first */
    #define tf_load_four(base, at, k) tf_load_word((base) + (at)[k]), \\
        tf_load_word((base) + (at)[k + 1]), tf_load_word((base) + (at)[k + 2]), \\
        tf_load_word((base) + (at)[k + 3])
    #define tf_gather(base, at) \\
        tf_apply(tf_make_eight, tf_load_four(base, at, 0), tf_load_four(base, at, 4))
    #define tf_gather_half(base, at) tf_apply(tf_make_eight, tf_load_four(base, at, 0), 0, 0, 0, 0)
    #define tf_gather_ints(from, at) tf_make_eight((from)[(at)[0]], (from)[(at)[1]], \\
        (from)[(at)[2]], (from)[(at)[3]], (from)[(at)[4]], (from)[(at)[5]], \\
        (from)[(at)[6]], (from)[(at)[7]])
    #define tf_broadcast(type, k) ({ __typeof__(((type) {0})[0]) e_ = (k); e_ - (type) {0}; })
    #define tf_repeat_int(k) tf_repeat(tf_ints, k)
    #define tf_repeat_float(k) tf_repeat(tf_floats, k)
    #define tf_repeat_double(k) tf_repeat(tf_doubles, k)
    #define tf_make_doubles(a, b, c, d) tf_make_four(tf_doubles, a, b, c, d)
    #define tf_to_floats(v) tf_convert(tf_ints, tf_floats, v)
    #define tf_to_ints(v) tf_convert(tf_floats, tf_ints, v)
    #define tf_half_to_doubles(v, h) tf_widen(tf_doubles, tf_get_half(v, h))
    #define tf_keep_unless(x, v, h) \\
        ((tf_doubles) (~tf_widen(tf_longs, tf_get_half(v, h)) & (tf_longs) (x)))
    #define tf_store_ints(target, v) (*(tf_half*) (target) = __builtin_convertvector(v, tf_half))
    #define tf_store_permuted(target, v, order) \\
        (*(tf_ints*) (target) = tf_permute(v, *(tf_ints*) (order)))
    #define tf_lanes_from(k) tf_greater(((tf_ints) {1, 2, 3, 4, 5, 6, 7, 8}), tf_repeat_int(k))
    #define tf_lane_bits() ((tf_ints) {1, 2, 4, 8, 16, 32, 64, 128})
    #define tf_get_lane(v, k) ((v)[k])
    #define tf_sum(v) ({ tf_doubles s_ = (v); (s_[0] + s_[2]) + (s_[1] + s_[3]); })
    #define tf_multiply_wrapping(a, k) ((tf_ints) ((tf_unsigned) (a) * (uint32_t) (k)))
    #define tf_shift_unsigned(a, k) ((tf_ints) ((tf_unsigned) (a) >> (k)))
    #define tf_add_wrapping(a, b) ((tf_ints) ((tf_unsigned) (a) + (tf_unsigned) (b)))
    #define tf_abs(v) ((tf_doubles) ((tf_longs) (v) & INT64_MAX))
    #define tf_min(a, b) tf_pick(a, <, b)
    #define tf_max(a, b) tf_pick(a, >, b)
    #define tf_add(a, b) ((a) + (b))
    #define tf_or(a, b) ((a) | (b))
    #define tf_or_lanes(v) ({ tf_half l_ = (v); l_[0] | l_[1] | l_[2] | l_[3]; })
    #define tf_is_above(a, b) ((a) > (b))
    #define tf_is_equal(a, b) ((a) == (b))
    #define tf_greater(a, b) tf_map(tf_ints, tf_is_above, a, b)
    #define tf_equal(a, b) tf_map(tf_ints, tf_is_equal, a, b)
    #define tf_min_ints(a, b) tf_map(tf_ints, tf_int_min, a, b)
    #define tf_max_ints(a, b) tf_map(tf_ints, tf_int_max, a, b)
    #define tf_min_doubles(a, b) tf_map(tf_doubles, tf_min, a, b)
    #define tf_max_doubles(a, b) tf_map(tf_doubles, tf_max, a, b)
    #define tf_reduce_min(v) tf_reduce(v, tf_int_min, vminvq_s32)
    #define tf_reduce_max(v) tf_reduce(v, tf_int_max, vmaxvq_s32)
    #define tf_reduce_add(v) tf_reduce(v, tf_add, vaddvq_s32)
    #define tf_reduce_or(v) tf_reduce(v, tf_or, tf_or_lanes)
    #define tf_reduce_max_double(v) ({ tf_doubles d_ = (v); \\
        d_ = tf_max_doubles(d_, tf_make_doubles(d_[2], d_[3], d_[0], d_[1])); \\
        d_[0] > d_[1] ? d_[0] : d_[1]; })
    #define tf_transpose(v) ({ tf_doubles a_ = (v)[0], b_ = (v)[1], c_ = (v)[2], d_ = (v)[3]; \\
        tf_doubles e_ = tf_shuffle(a_, b_, 0, 4, 2, 6), f_ = tf_shuffle(a_, b_, 1, 5, 3, 7); \\
        tf_doubles g_ = tf_shuffle(c_, d_, 0, 4, 2, 6), h_ = tf_shuffle(c_, d_, 1, 5, 3, 7); \\
        (v)[0] = tf_shuffle(e_, g_, 0, 1, 4, 5); (v)[1] = tf_shuffle(f_, h_, 0, 1, 4, 5); \\
        (v)[2] = tf_shuffle(e_, g_, 2, 3, 6, 7); (v)[3] = tf_shuffle(f_, h_, 2, 3, 6, 7); })
    #define tf_negative_bits(v) ({ tf_ints u_ = (tf_ints) (v); \\
        tf_half h_ = (tf_half) {u_[1], u_[3], u_[5], u_[7]} >> 31; tf_half_bits(h_, 0); })
    #define tf_keep_if_above(v, a, b) \\
        ((tf_doubles) ((tf_longs) (v) & (tf_longs) tf_map(tf_doubles, tf_is_above, a, b)))
    """
    ctypedef int Ints "tf_ints"  # 8 lanes of int32
    ctypedef float Floats "tf_floats"  # 8 lanes
    ctypedef double Doubles "tf_doubles"  # 4 lanes

    int32_t load_word "tf_load_word" (const char* address) nogil  # at any alignment
    Ints gather_words "tf_gather" (const char* base, const Py_ssize_t* offsets) nogil
    Ints gather_half_words "tf_gather_half" (const char* base, const Py_ssize_t* offsets) nogil
    Ints gather_ints "tf_gather_ints" (const int32_t* source, const int32_t* indexes) nogil
    Ints repeat_int "tf_repeat_int" (int32_t value) nogil
    Floats repeat_float "tf_repeat_float" (float value) nogil
    Doubles repeat_double "tf_repeat_double" (double value) nogil
    Doubles make_doubles "tf_make_doubles" (double a, double b, double c, double d) nogil

    Floats convert_to_floats "tf_to_floats" (Ints values) nogil
    Ints convert_to_ints "tf_to_ints" (Floats values) nogil
    # `half` is 0 for the first four lanes of `Ints`, and 1 for the others.
    Doubles convert_half_to_doubles "tf_half_to_doubles" (Ints values, int half) nogil
    Doubles keep_unless_half "tf_keep_unless" (Doubles values, Ints mask, int half) nogil
    void store_as_ints "tf_store_ints" (int32_t* target, Doubles values) nogil
    int32_t get_lane "tf_get_lane" (Ints values, int lane) nogil
    Floats view_as_floats "(tf_floats)" (Ints bits) nogil
    Ints view_as_ints "(tf_ints)" (Floats values) nogil

    Ints add_wrapping "tf_add_wrapping" (Ints first, Ints second) nogil
    Ints multiply_wrapping "tf_multiply_wrapping" (Ints values, uint32_t factor) nogil
    Ints shift_right_unsigned "tf_shift_unsigned" (Ints values, int n_bits) nogil
    Ints compare_greater "tf_greater" (Ints first, Ints second) nogil
    Ints compare_equal "tf_equal" (Ints first, Ints second) nogil
    Ints mask_lanes_from "tf_lanes_from" (int32_t first_lane) nogil
    Ints get_lane_bits "tf_lane_bits" () nogil  # 1 << lane
    Ints min_ints "tf_min_ints" (Ints first, Ints second) nogil
    Ints max_ints "tf_max_ints" (Ints first, Ints second) nogil
    int32_t reduce_min "tf_reduce_min" (Ints values) nogil
    int32_t reduce_max "tf_reduce_max" (Ints values) nogil
    int32_t reduce_add "tf_reduce_add" (Ints values) nogil
    int32_t reduce_or "tf_reduce_or" (Ints values) nogil
    uint64_t get_mask_bits "tf_mask_bits" (Ints mask) nogil

    # These require `has_simd()`. Each element of `order` is a result of `encode_lane_index`.
    int get_sign_bits "tf_sign_bits" (Ints values) nogil
    void store_permuted "tf_store_permuted" (int32_t* target, Ints values, int32_t* order) nogil
    int32_t encode_lane_index "tf_encode_lane" (int32_t lane) nogil

    Doubles abs_doubles "tf_abs" (Doubles values) nogil
    Doubles min_doubles "tf_min_doubles" (Doubles first, Doubles second) nogil
    Doubles max_doubles "tf_max_doubles" (Doubles first, Doubles second) nogil
    double reduce_add_double "tf_sum" (Doubles values) nogil
    uint32_t get_negative_bits "tf_negative_bits" (Doubles values) nogil
    double reduce_max_double "tf_reduce_max_double" (Doubles values) nogil
    # `values` where `first` is above `second`, and zero elsewhere.
    Doubles keep_if_above "tf_keep_if_above" (Doubles values, Doubles first, Doubles second) nogil
    void transpose "tf_transpose" (Doubles* four_vectors) nogil


cdef enum:
    MAX_CACHED_BYTES = 1 << 20  # Gathering from a larger matrix gains from prefetching.


cdef inline Ints* as_ints(const int32_t* numbers) noexcept nogil:
    return <Ints*> numbers


cdef inline void locate_eight_rows(
    const int32_t* rows, Py_ssize_t n_remaining, Py_ssize_t row_size, Py_ssize_t* offsets
) noexcept nogil:
    """Write offsets for `gather_words`. The last row stands in for any beyond the end."""
    cdef Py_ssize_t lane
    if n_remaining >= 8:
        for lane in range(8):
            offsets[lane] = rows[lane] * row_size
    else:
        for lane in range(8):
            offsets[lane] = rows[min(lane, n_remaining - 1)] * row_size


cdef inline Doubles* as_doubles(const double* numbers) noexcept nogil:
    return <Doubles*> numbers
