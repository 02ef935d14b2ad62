/* Sums and extremes across a warp. */
#ifndef ENVMAT_CUDA_WARP_CUH
#define ENVMAT_CUDA_WARP_CUH

#include "common/portable.h"



constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0U;

/* Volatile, or the compiler works out every lane's every offset up front and then spills them. */
KERNEL_INLINE int lane_index() {
    int lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    __builtin_assume(lane >= 0 && lane < WARP);
    return lane;
}

/* Lane 0's value. The compiler takes what it loads to differ among lanes; after this it knows
 * better, keeps the value in a uniform register, and adds no code for divergence. */
KERNEL_INLINE int32_t uniform(int32_t value) { return __shfl_sync(ALL_LANES, value, 0); }

KERNEL_INLINE int count_below(unsigned lanes) {
    return __popc(lanes & ((1U << lane_index()) - 1));
}

KERNEL_INLINE int warp_in_grid() {
    return (int)((blockIdx.x * blockDim.x + threadIdx.x) / WARP);
}
KERNEL_INLINE int warps_in_grid() {
    return (int)(gridDim.x * blockDim.x / WARP);
}

KERNEL_INLINE int32_t inclusive_sum(int32_t value) {
    for (int step = 1; step < WARP; step *= 2) {
        int32_t below = __shfl_up_sync(ALL_LANES, value, step);
        if (lane_index() >= step) value += below;
    }
    return value;
}

template <typename T> KERNEL_INLINE T warp_sum(T value) {

    for (int step = WARP / 2; step; step /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

#if __CUDA_ARCH__ >= 800
KERNEL_INLINE int32_t warp_sum(int32_t value) { return __reduce_add_sync(ALL_LANES, value); }
#endif

KERNEL_INLINE unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
    return __reduce_or_sync(ALL_LANES, bits);
#else
    for (int step = WARP / 2; step; step /= 2)
        bits |= __shfl_xor_sync(ALL_LANES, bits, step);
    return bits;
#endif
}

template <typename T> KERNEL_INLINE T warp_max(T value) {
    for (int step = WARP / 2; step; step /= 2) {
        T other = __shfl_xor_sync(ALL_LANES, value, step);
        value = MAX(other, value);
    }
    return value;
}

/* atomicMax, skipped when it would change nothing, as it soon does for most callers. */
template <typename T>
KERNEL_INLINE void raise_to(T *target, T value) {
    if (value > *(volatile T *)target) atomicMax(target, value);
}

#endif
