/* Products of 16 x 16 patches of matrices, by a warp on the tensor cores.
 *
 * Lane l holds rows l / 4 and l / 4 + 8, and columns 4 (l % 4) to 4 (l % 4) + 3. The instructions
 * order columns otherwise, but weights are stored so that this cancels (pack_patches.c). A result
 * is therefore the next product's operand as it stands.
 *
 * In mixed mode each factor is the sum of two float16 numbers, and three of the four products give
 * 22 bits. Each row of an operand patch has its own power of two, so no value leaves float16's
 * range. */
#ifndef ENVMAT_CUDA_DENSE_PATCH_CUH
#define ENVMAT_CUDA_DENSE_PATCH_CUH

#include "cuda/dense/double_product.cuh"
#include "cuda/dense/network.h"
#include "cuda/dense/number.cuh"

#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>

struct patch {
    quartet row[2];
};

/* The widest load. In memory, a patch is the first word of every lane, then the second, and so on.
 */
typedef uint4 word;
constexpr int LANE_WORDS = sizeof(patch) / sizeof(word), WEIGHT_WORDS = LANE_WORDS * WARP;

struct weights {
    word words[LANE_WORDS];
};

KERNEL_INLINE weights load_weights(const word *from, int lane) {
    weights w;
    for (int k = 0; k < LANE_WORDS; ++k)
        w.words[k] = from[k * WARP + lane];
    return w;
}

/* Starts to copy this lane's words to shared memory. */
KERNEL_INLINE void request_weights(word *to, const word *from, int lane) {
    for (int k = 0; k < LANE_WORDS; ++k)
        __pipeline_memcpy_async(to + k * WARP + lane, from + k * WARP + lane, sizeof(word));
}

KERNEL_INLINE patch load_patch(const word *from, int lane) {
    const weights w = load_weights(from, lane);
    patch p;
    memcpy(&p, &w, sizeof p);
    return p;
}

KERNEL_INLINE void store_patch(word *to, int lane, const patch &p) {
    weights w;
    memcpy(&w, &p, sizeof p);
    for (int k = 0; k < LANE_WORDS; ++k)
        to[k * WARP + lane] = w.words[k];
}

KERNEL_INLINE void add_patch(patch &sum, const patch &term) {
    for (int k = 0; k < 8; ++k)
        sum.row[k / 4][k % 4] += term.row[k / 4][k % 4];
}

#if EVM_NUMBER_BITS == 64
constexpr int OPERAND_WORDS = WEIGHT_WORDS;

/* The left factor of a product. */
struct operand {
    double2 column[4];
};

KERNEL_INLINE operand to_operand(const patch &p) {
    operand a;
    for (int k = 0; k < 4; ++k)
        a.column[k] = {p.row[0][k], p.row[1][k]};
    return a;
}

KERNEL_INLINE patch to_patch(const operand &a) {
    patch p;
    for (int k = 0; k < 4; ++k) {
        p.row[0][k] = a.column[k].x;
        p.row[1][k] = a.column[k].y;
    }
    return p;
}

KERNEL_INLINE operand load_operand(const word *from, int lane) {
    operand a;
    for (int k = 0; k < 4; ++k)
        a.column[k] = ((const double2 *)from)[k * WARP + lane];
    return a;
}

KERNEL_INLINE void store_operand(word *to, int lane, const operand &a) {
    for (int k = 0; k < 4; ++k)
        ((double2 *)to)[k * WARP + lane] = a.column[k];
}

/* Weights in float64 have no scale. */
KERNEL_INLINE void rescale(operand &, const float *) {}

KERNEL_INLINE void add_product(patch &sum, const operand &a, const weights &w) {
    double b[8];
    memcpy(b, w.words, sizeof b);
    for (int c = 0; c < 4; c += 2)
        for (int k = 0; k < 4; k += 2)
            add_double_product(sum.row[0][c], sum.row[0][c + 1], sum.row[1][c], sum.row[1][c + 1],
                               a.column[k], a.column[k + 1], b[2 * c + k], b[2 * c + k + 1]);
}
#else
/* The rows' scales follow the lanes' words. */
constexpr int OPERAND_WORDS = WEIGHT_WORDS + PATCH * sizeof(float) / sizeof(word);

/* The left factor of a product: (high + low) scale. Register k has row k % 2. */
struct operand {
    word high, low;
    float2 scale;
};

KERNEL_INLINE float largest_in(const quartet &v) {
    return fmaxf(fmaxf(fabsf(v[0]), fabsf(v[1])), fmaxf(fabsf(v[2]), fabsf(v[3])));
}

KERNEL_INLINE uint32_t exponent_of(float largest) {
    return __float_as_uint(fmaxf(largest, 0x1p-100F)) >> 23;
}

/* The scale that brings a number of this exponent to 2^14 or more. */
KERNEL_INLINE float scale_for(uint32_t exponent) {
    return __uint_as_float((exponent - 14) << 23);
}

KERNEL_INLINE float inverse_power(float power_of_two) {
    return __uint_as_float((254U << 23) - __float_as_uint(power_of_two));
}

/* Those of a lane's two rows, from the largest number that it has in each. */
KERNEL_INLINE float2 row_scales(float upper, float lower) {
    uint32_t exponents = exponent_of(upper) | exponent_of(lower) << 16;
    exponents = __vmaxu2(exponents, __shfl_xor_sync(ALL_LANES, exponents, 1));
    exponents = __vmaxu2(exponents, __shfl_xor_sync(ALL_LANES, exponents, 2));
    return {scale_for(exponents & 0xff), scale_for(exponents >> 16)};
}

KERNEL_INLINE operand to_operand(const patch &p, float2 scale) {
    __half2 high[4], low[4];
    for (int r = 0; r < 2; ++r) {
        const float factor = inverse_power(r ? scale.y : scale.x);
        for (int c = 0; c < 4; c += 2) {
            float x = p.row[r][c] * factor, y = p.row[r][c + 1] * factor;
            high[c + r] = __floats2half2_rn(x, y);
            low[c + r] =
                __floats2half2_rn(x - __low2float(high[c + r]), y - __high2float(high[c + r]));
        }
    }
    operand a = {{}, {}, scale};
    memcpy(&a.high, high, sizeof high);
    memcpy(&a.low, low, sizeof low);
    return a;
}

KERNEL_INLINE operand to_operand(const patch &p) {
    return to_operand(p, row_scales(largest_in(p.row[0]), largest_in(p.row[1])));
}

KERNEL_INLINE float2 unpack_halves(uint32_t bits) {
    return __half22float2(
        __halves2half2(__ushort_as_half((uint16_t)bits), __ushort_as_half((uint16_t)(bits >> 16))));
}

KERNEL_INLINE patch to_patch(const operand &a) {
    const uint32_t high[] = {a.high.x, a.high.y, a.high.z, a.high.w},
                   low[] = {a.low.x, a.low.y, a.low.z, a.low.w};
    patch p;
    for (int k = 0; k < 4; ++k) {
        float2 h = unpack_halves(high[k]), l = unpack_halves(low[k]);
        float scale = k % 2 ? a.scale.y : a.scale.x;
        p.row[k % 2][k / 2 * 2] = (h.x + l.x) * scale;
        p.row[k % 2][k / 2 * 2 + 1] = (h.y + l.y) * scale;
    }
    return p;
}

KERNEL_INLINE operand load_operand(const word *from, int lane) {
    return {from[lane], from[WARP + lane], ((const float2 *)(from + WEIGHT_WORDS))[lane / 4]};
}

KERNEL_INLINE void store_operand(word *to, int lane, const operand &a) {
    to[lane] = a.high;
    to[WARP + lane] = a.low;
    if (lane % 4 == 0) ((float2 *)(to + WEIGHT_WORDS))[lane / 4] = a.scale;
}

KERNEL_INLINE void rescale(operand &a, const float *scale) {
    a.scale = {a.scale.x * *scale, a.scale.y * *scale};
}

/* Adds (16 x 16) (16 x 8). Volta's tensor cores have no such shape, so it does without them. */
KERNEL_INLINE void add_half_product(float4 &sum, const word &a, uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ < 750
    auto add = [](float &to, uint32_t left, uint32_t right) {
        const float2 l = unpack_halves(left), r = unpack_halves(right);
        to = fmaf(l.x, r.x, fmaf(l.y, r.y, to));
    };
    ROLLED
    for (int k = 0; k < 8; ++k) {
        const uint32_t upper = __shfl_sync(ALL_LANES, k < 4 ? a.x : a.z, k % 4, 4),
                       lower = __shfl_sync(ALL_LANES, k < 4 ? a.y : a.w, k % 4, 4),
                       first =
                           __shfl_sync(ALL_LANES, k < 4 ? b0 : b1, lane_index() % 4 * 8 + k % 4),
                       second = __shfl_sync(ALL_LANES, k < 4 ? b0 : b1,
                                            lane_index() % 4 * 8 + 4 + k % 4);
        add(sum.x, upper, first);
        add(sum.y, upper, second);
        add(sum.z, lower, first);
        add(sum.w, lower, second);
    }
#else
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
#else
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, "
        "%1, %2, %3};"
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, "
        "%1, %2, %3};"
#endif
        : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#endif
}

/* The long sum stays outside the tensor cores, which round toward zero. */
KERNEL_INLINE void add_product(patch &sum, const operand &a, const weights &w) {
    const word &high = w.words[0], &low = w.words[1];
    for (int c = 0; c < 4; c += 2) {
        float4 part = {};
        add_half_product(part, a.low, c ? high.z : high.x, c ? high.w : high.y);
        add_half_product(part, a.high, c ? low.z : low.x, c ? low.w : low.y);
        add_half_product(part, a.high, c ? high.z : high.x, c ? high.w : high.y);
        sum.row[0][c] = fmaf(part.x, a.scale.x, sum.row[0][c]);
        sum.row[0][c + 1] = fmaf(part.y, a.scale.x, sum.row[0][c + 1]);
        sum.row[1][c] = fmaf(part.z, a.scale.y, sum.row[1][c]);
        sum.row[1][c + 1] = fmaf(part.w, a.scale.y, sum.row[1][c + 1]);
    }
}
#endif

/* Applies the scale of the weights that a sum was made with. */
KERNEL_INLINE void rescale(patch &p, const float *scale) {
    for (int k = 0; k < 8 && MIXED; ++k)
        p.row[k / 4][k % 4] *= *scale;
}

#endif
