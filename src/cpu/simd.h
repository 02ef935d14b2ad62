/* Vectors of the instruction set that this file is being compiled for. All intrinsics are here. */
#ifndef ENVMAT_CPU_SIMD_H
#define ENVMAT_CPU_SIMD_H

#include "base/real.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#if EVM_VECTOR_BITS == 512
#define X86(name) _mm512_##name
#elif EVM_VECTOR_BITS == 256
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
#define X86(name) _mm_##name
#endif

#if EVM_REAL_BITS == 64
#define X86_REAL(name) X86(name##_pd)
typedef int64_t lane_bits;
typedef uint64_t lane_unsigned;
#else
#define X86_REAL(name) X86(name##_ps)
typedef int32_t lane_bits;
typedef uint32_t lane_unsigned;
#endif

#define LANES (EVM_VECTOR_BITS / EVM_REAL_BITS)
enum { VECTOR_BYTES = EVM_VECTOR_BITS / 8, MAX_LANES = 16 };

/* All may be read from and written to arrays of their elements, at any index. */
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
typedef real wide VECTOR(VECTOR_BYTES);
typedef lane_bits wide_mask VECTOR(VECTOR_BYTES);
typedef lane_unsigned wide_unsigned VECTOR(VECTOR_BYTES);
typedef int32_t wide_int VECTOR(4 * LANES);
typedef int64_t wide_long VECTOR(8 * LANES);
typedef float wide_float VECTOR(4 * LANES);
typedef double wide_double VECTOR(8 * LANES);
typedef double double_quad VECTOR(32);

/* For sums that stay in registers through a loop. GCC copies a `wide` about, and spills it. */
typedef real wide_register __attribute__((vector_size(VECTOR_BYTES)));

/* f(0, x), f(1, x), ... for each lane. */
#if LANES == 2
#define EACH_LANE(f, x) f(0, x), f(1, x)
#elif LANES == 4
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x)
#elif LANES == 8
#define EACH_LANE(f, x) f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x)
#else
#define EACH_LANE(f, x)                                                                            \
    f(0, x), f(1, x), f(2, x), f(3, x), f(4, x), f(5, x), f(6, x), f(7, x), f(8, x), f(9, x),      \
        f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#endif

#define SAME(lane, x) (x)
INLINE wide wide_splat(real x) {
    return (wide){EACH_LANE(SAME, x)};
}
INLINE wide_int int_splat(int32_t x) {
    return (wide_int){EACH_LANE(SAME, x)};
}
INLINE wide_mask widen_mask(wide_int mask) {
    return __builtin_convertvector(mask, wide_mask);
}

INLINE wide wide_select(wide_mask mask, wide yes, wide no) {
    return (wide)((mask & (wide_mask)yes) | (~mask & (wide_mask)no));
}

INLINE real wide_sum(wide v) {
    real sum = 0;
    for (int lane = 0; lane < LANES; ++lane)
        sum += v[lane];
    return sum;
}

#ifdef X86
INLINE wide wide_min(wide a, wide b) {
    return X86_REAL(min)(a, b);
}
INLINE wide wide_max(wide a, wide b) {
    return X86_REAL(max)(a, b);
}
#else
INLINE wide wide_min(wide a, wide b) {
    return wide_select(a < b, a, b);
}
INLINE wide wide_max(wide a, wide b) {
    return wide_select(a > b, a, b);
}
#endif

INLINE wide wide_fma(wide a, wide b, wide c) {
#if EVM_VECTOR_BITS > 128
    return X86_REAL(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}

/* wide_fma in the register of `sum`. Left to choose, GCC moves sums about and spills them. */
INLINE wide_register add_product(wide_register sum, real factor, wide_register v) {
    wide_register factors = {EACH_LANE(SAME, factor)};
#if EVM_VECTOR_BITS > 128 && EVM_REAL_BITS == 64
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(factors), "v"(v));
#elif EVM_VECTOR_BITS > 128
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(factors), "v"(v));
#else
    sum += factors * v;
#endif
    return sum;
}

INLINE wide wide_rsqrt(wide x) {
#if EVM_VECTOR_BITS == 512
    /* Each Newton step doubles the estimate's 14 bits. */
    wide y = X86_REAL(rsqrt14)(x);
    for (int step = 0; step < EVM_REAL_BITS / 32; ++step)
        y = wide_fma((real)0.5 * y, wide_fma(-x * y, y, wide_splat(1)), y);
    return y;
#elif defined(X86)
    return 1 / (wide)X86_REAL(sqrt)(x);
#else
    for (int lane = 0; lane < LANES; ++lane)
        x[lane] = 1 / (real)sqrt(x[lane]);
    return x;
#endif
}

/* For x below 80. Results that would be subnormal are 0. */
INLINE wide wide_exp(wide x) {
    enum { SINGLE = EVM_REAL_BITS == 32, MANTISSA = SINGLE ? 23 : 52, DEGREE = SINGLE ? 7 : 13 };
    const wide lowest = wide_splat(SINGLE ? -87 : -708);
    const real rounder = (real)(SINGLE ? 0x1.8p23 : 0x1.8p52);
    const real ln2_high = (real)0x1.62e4p-1, ln2_low = (real)1.42860682030941723212e-6;
    wide bounded = wide_max(x, lowest);
    wide shifted = bounded * (real)1.44269504088896340736 + rounder, n = shifted - rounder;
    wide rest = bounded - n * ln2_high - n * ln2_low, series = wide_splat(1);
    for (int k = DEGREE; k > 0; --k)
        series = wide_fma(series, rest * (real)(1.0 / k), wide_splat(1));
    wide_mask exponent = (wide_mask)shifted - (wide_mask)wide_splat(rounder);
    wide power = (wide)((exponent + (SINGLE ? 127 : 1023)) << MANTISSA);
    return wide_select(x < lowest, wide_splat(0), series * power);
}

/* A bit for each lane in which a <= b. */
INLINE unsigned lanes_at_most(wide a, wide b) {
#if EVM_VECTOR_BITS == 512 && EVM_REAL_BITS == 64
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif EVM_VECTOR_BITS == 512
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#elif defined(X86)
    return (unsigned)X86_REAL(movemask)((wide)(a <= b));
#else
    unsigned lanes = 0;
    for (int lane = 0; lane < LANES; ++lane)
        lanes |= (unsigned)(a[lane] <= b[lane]) << lane;
    return lanes;
#endif
}

INLINE unsigned lanes_equal(wide_int a, int32_t b) {
#if EVM_VECTOR_BITS == 512 && EVM_REAL_BITS == 64
    return _mm256_cmpeq_epi32_mask((__m256i)a, (__m256i)int_splat(b));
#elif EVM_VECTOR_BITS == 512
    return _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)int_splat(b));
#elif EVM_VECTOR_BITS == 256 && LANES == 4
    return (unsigned)_mm_movemask_ps((__m128)(a == b));
#elif defined(X86) && EVM_REAL_BITS == 32
    return (unsigned)X86(movemask_ps)((wide)(a == b));
#else
    return lanes_at_most(__builtin_convertvector(a == b, wide), wide_splat(-1));
#endif
}

/* As many 32-bit integers as a vector holds, whatever the precision. */
typedef int32_t full_int VECTOR(VECTOR_BYTES);
enum { FULL_INTS = VECTOR_BYTES / sizeof(int32_t) };

/* Adds one in each lane where `value` is less than `bound`. */
INLINE full_int count_less(full_int counts, int32_t value, full_int bound) {
#if EVM_VECTOR_BITS == 512
    __mmask16 less = _mm512_cmpgt_epi32_mask((__m512i)bound, _mm512_set1_epi32(value));
    return (full_int)_mm512_mask_add_epi32((__m512i)counts, less, (__m512i)counts,
                                           _mm512_set1_epi32(1));
#else
    return counts - (value < bound);
#endif
}

INLINE unsigned first_lanes(int32_t count) {
    return (1U << MIN(count, LANES)) - 1;
}

/* Vector `part` of the records, of four reals each, if they lay side by side. */
INLINE wide load_records(const real *const records[LANES], int part) {
    const real *const *own = records + part * LANES / 4;
#if LANES == 16
    __m256 low = _mm256_loadu2_m128(own[1], own[0]), high = _mm256_loadu2_m128(own[3], own[2]);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif LANES == 8 && EVM_REAL_BITS == 64
    return _mm512_insertf64x4(_mm512_castpd256_pd512(_mm256_loadu_pd(own[0])),
                              _mm256_loadu_pd(own[1]), 1);
#elif LANES == 8
    return _mm256_loadu2_m128(own[1], own[0]);
#else
    return *(const wide *)(own[0] + part * LANES % 4);
#endif
}

#if EVM_VECTOR_BITS == 256
/* The permutation of 32-bit words that moves the chosen lanes, of `words` each, to the front. */
INLINE __m256i lanes_to_front(unsigned lanes, int words) {
    static const uint32_t of_nibble[16] = {0x0,   0x0,     0x1,     0x100,    0x2,   0x200,
                                           0x201, 0x20100, 0x3,     0x300,    0x301, 0x30100,
                                           0x302, 0x30200, 0x30201, 0x3020100};
    static const uint64_t of_pairs[16] = {
        0x0,       0x100,         0x302,         0x3020100,        0x504,     0x5040100,
        0x5040302, 0x50403020100, 0x706,         0x7060100,        0x7060302, 0x70603020100,
        0x7060504, 0x70605040100, 0x70605040302, 0x706050403020100};
    uint64_t order = words == 2 ? of_pairs[lanes] : of_nibble[lanes & 15];
    if (LANES == 8)
        order |= (uint64_t)(of_nibble[lanes >> 4] + 0x04040404U)
                 << 8 * __builtin_popcount(lanes & 15);
    return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128((long long)order));
}
#endif

/* These store the chosen lanes side by side, and may write a whole vector. */
INLINE void compress(real *to, wide v, unsigned lanes) {
#if EVM_VECTOR_BITS == 512
    *(wide *)to = X86_REAL(maskz_compress)(lanes, v);
#elif EVM_VECTOR_BITS == 256
    *(wide *)to = (wide)_mm256_permutevar8x32_ps((__m256)v, lanes_to_front(lanes, 8 / LANES));
#else
    for (int lane = 0; lane < LANES; to += lanes >> lane++ & 1)
        *to = v[lane];
#endif
}

INLINE void compress_ints(int32_t *to, wide_int v, unsigned lanes) {
#if EVM_VECTOR_BITS == 512 && LANES == 8
    *(wide_int *)to = (wide_int)_mm256_maskz_compress_epi32(lanes, (__m256i)v);
#elif EVM_VECTOR_BITS == 512
    *(wide_int *)to = (wide_int)_mm512_maskz_compress_epi32(lanes, (__m512i)v);
#elif EVM_VECTOR_BITS == 256 && LANES == 8
    *(wide_int *)to = (wide_int)_mm256_permutevar8x32_epi32((__m256i)v, lanes_to_front(lanes, 1));
#elif EVM_VECTOR_BITS == 256
    *(wide_int *)to =
        (wide_int)_mm_permutevar_ps((__m128)v, _mm256_castsi256_si128(lanes_to_front(lanes, 1)));
#else
    for (int lane = 0; lane < LANES; to += lanes >> lane++ & 1)
        *to = v[lane];
#endif
}

/* Results that would be subnormal, which x86 is very slow to make, are 0 between these two. */
INLINE unsigned flush_subnormals(void) {
#ifdef X86
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
    return mode;
#else
    return 0;
#endif
}

INLINE void restore_subnormals(unsigned mode) {
#ifdef X86
    _mm_setcsr(mode);
#else
    (void)mode;
#endif
}

/* Stores past the cache, at an aligned address. Other threads see it after stream_fence. */
INLINE void stream_store(char *to, wide v) {
#ifdef X86
    X86_REAL(stream)((real *)to, v);
#else
    *(wide *)to = v;
#endif
}

#if EVM_VECTOR_BITS == 256
enum { HALF_BYTES = VECTOR_BYTES / 2 };

/* The same for the halves of `v` that begin within `bytes`. They need only malloc's alignment. */
INLINE void stream_halves(char *to, wide v, int bytes) {
    if (bytes > 0) _mm_stream_ps((float *)to, _mm256_castps256_ps128((__m256)v));
    if (bytes > HALF_BYTES)
        _mm_stream_ps((float *)(to + HALF_BYTES), _mm256_extractf128_ps((__m256)v, 1));
}
#endif

INLINE void stream_fence(void) {
#ifdef X86
    _mm_sfence();
#endif
}

#endif
