/* The type in which tables and networks compute. Geometry and sums are `real`, which is float64. */
#ifndef ENVMAT_CUDA_DENSE_NUMBER_CUH
#define ENVMAT_CUDA_DENSE_NUMBER_CUH

#include "base/inverse.h"
#include "cuda/warp.cuh"

#if EVM_NUMBER_BITS == 64
typedef double number;

KERNEL_INLINE number reciprocal(number x) {
    return inverse(x);
}
KERNEL_INLINE number reciprocal_root(number x) {
    return inverse_root(x);
}
#else
typedef float number;

KERNEL_INLINE number reciprocal(number x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
KERNEL_INLINE number reciprocal_root(number x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

constexpr bool MIXED = EVM_NUMBER_BITS == 32;

/* Numbers that are loaded and stored together. */
template <int COUNT>
struct alignas(MIN(COUNT * sizeof(number), 16)) numbers {
    number at[COUNT];

    __device__ number &operator[](int k) { return at[k]; }
    __device__ number operator[](int k) const { return at[k]; }
};

using duo = numbers<2>;
using quartet = numbers<4>;

KERNEL_INLINE number inner(const quartet &a, const quartet &b) {
    return fma(a[0], b[0], fma(a[1], b[1], fma(a[2], b[2], a[3] * b[3])));
}

KERNEL_INLINE void add_multiple(quartet &sum, number factor, const quartet &term) {
    for (int k = 0; k < 4; ++k)
        sum[k] = fma(factor, term[k], sum[k]);
}

#endif
