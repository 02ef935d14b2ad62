/* Sums and extremes across a warp. */
#ifndef ENVMAT_CUDA_WARP_CUH
#define ENVMAT_CUDA_WARP_CUH

#include "base/portable.h"

constexpr int WARP = 32, HALF_WARP = WARP / 2;
constexpr unsigned ALL_LANES = ~0U;

KERNEL_INLINE int lane_index() {
    return (int)(threadIdx.x % WARP);
}

/* The same, but nothing derived from it moves out of the loop that it is read in. Otherwise the
 * compiler works out every offset of a long loop body up front, and then spills them. */
KERNEL_INLINE int fresh_lane_index() {
    int lane;
    asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane));
    __builtin_assume(lane >= 0 && lane < WARP);
    return lane;
}

/* Lane 0's value. The compiler takes what it loads to differ among lanes; after this it knows
 * better, and adds no code for divergence. */
KERNEL_INLINE int32_t uniform(int32_t value) {
    return __shfl_sync(ALL_LANES, value, 0);
}

KERNEL_INLINE int count_below(unsigned lanes, int lane) {
    return __popc(lanes & ~(ALL_LANES << lane));
}

/* How many of the lanes are in this lane's half of the warp. */
KERNEL_INLINE int count_in_half(unsigned lanes) {
    return __popc(lanes >> (lane_index() & HALF_WARP) & 0xffff);
}

KERNEL_INLINE int32_t inclusive_sum(int32_t value) {
    for (int step = 1; step < WARP; step *= 2)
        asm volatile("{.reg .s32 below; .reg .pred inside;"
                     " shfl.sync.up.b32 below|inside, %0, %1, 0, -1;"
                     " @inside add.s32 %0, %0, below;}"
                     : "+r"(value)
                     : "r"(step));
    return value;
}

/* Over each group of LANES consecutive lanes. */
template <int LANES, typename T>
KERNEL_INLINE T lane_sum(T value) {
    for (int step = LANES / 2; step; step /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

template <typename T>
KERNEL_INLINE T warp_sum(T value) {
    return lane_sum<WARP>(value);
}

/* The same for a power of two of values at once. A lane gets the sum of number lane % COUNT. */
template <int COUNT, typename T>
KERNEL_INLINE T spread_sums(T (&values)[COUNT], int lanes) {
    UNROLLED
    for (int step = COUNT / 2; step; step /= 2) {
        const bool upper = lane_index() & step;
        UNROLLED
        for (int k = 0; k < COUNT / 2; ++k)
            if (k < step)
                values[k] = (upper ? values[k + step] : values[k]) +
                            __shfl_xor_sync(ALL_LANES, upper ? values[k] : values[k + step], step);
    }
    for (int step = COUNT; step < lanes; step *= 2)
        values[0] += __shfl_xor_sync(ALL_LANES, values[0], step);
    return values[0];
}

template <typename T>
KERNEL_INLINE T warp_max(T value) {
    for (int step = WARP / 2; step; step /= 2) {
        T other = __shfl_xor_sync(ALL_LANES, value, step);
        value = MAX(other, value);
    }
    return value;
}

#if __CUDA_ARCH__ >= 800
KERNEL_INLINE int32_t warp_sum(int32_t value) {
    return __reduce_add_sync(ALL_LANES, value);
}
KERNEL_INLINE int32_t warp_max(int32_t value) {
    return __reduce_max_sync(ALL_LANES, value);
}
KERNEL_INLINE unsigned warp_or(unsigned bits) {
    return __reduce_or_sync(ALL_LANES, bits);
}
#else
KERNEL_INLINE unsigned warp_or(unsigned bits) {
    for (int step = WARP / 2; step; step /= 2)
        bits |= __shfl_xor_sync(ALL_LANES, bits, step);
    return bits;
}
#endif

/* atomicMax, skipped when it would change nothing, as it soon does for most callers. */
template <typename T>
KERNEL_INLINE void raise_to(T *target, T value) {
    if (value > *(volatile T *)target) atomicMax(target, value);
}

KERNEL_INLINE uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

KERNEL_INLINE void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

#endif
