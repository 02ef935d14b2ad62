/* How a warp's values for consecutive slots reach memory in whole sectors. */
#ifndef ENVMAT_CUDA_STORES_CUH
#define ENVMAT_CUDA_STORES_CUH

#include "common/real.h"
#include "cuda/kernels/warp.cuh"

/* The widest load or store. */
constexpr int CHUNK_REALS = 16 / sizeof(real);
struct alignas(16) chunk {
    real values[CHUNK_REALS];
};

/* Puts a lane's values at their place among those of its warp. */
KERNEL_INLINE void stage_values(real *stage, int lane, int width, const real *values) {
    if (width % CHUNK_REALS) {
        for (int k = 0; k < width; ++k)
            stage[lane * width + k] = values[k];
        return;
    }
    for (int k = 0; k < width; k += CHUNK_REALS) {
        chunk c;
        for (int n = 0; n < CHUNK_REALS; ++n)
            c.values[n] = values[k + n];
        *(chunk *)(stage + lane * width + k) = c;
    }
}

KERNEL_INLINE bool is_aligned(const void *address) {
    return (uintptr_t)address % sizeof(chunk) == 0;
}

/* Outputs stream through the caches, so that the atoms and tables stay there. */
template <typename T>
KERNEL_INLINE void copy_items(T *to, const T *stage, int count, int most, int lane) {
    to += lane;
    asm("" : "+l"(to)); /* one address, and constant offsets from it */
    for (int k = 0; k < most; ++k)
        if (k * WARP < count - lane) __stcs(to + k * WARP, stage[lane + k * WARP]);
}

/* The warp copies `count` reals, which is at most `width` a lane. */
KERNEL_INLINE void copy_out(real *to, const real *stage, int count, int width, int lane) {
    if (width % CHUNK_REALS == 0 && is_aligned(to))
        copy_items((int4 *)to, (const int4 *)stage, count / CHUNK_REALS, width / CHUNK_REALS, lane);
    else
        copy_items(to, stage, count, width, lane);
}

/* From Hopper on, a copy engine reads shared memory and spares the warp those instructions. */
#if __CUDA_ARCH__ >= 900
constexpr bool HAS_BULK_STORES = true;

/* The lanes have written `stage`; one of them then calls start_bulk_store. */
KERNEL_INLINE void publish_stage() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
}

KERNEL_INLINE void start_bulk_store(void *to, const void *stage, uint32_t bytes) {
    uint64_t policy;

    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;" ::"l"(to),
        "r"((uint32_t)__cvta_generic_to_shared(stage)), "r"(bytes), "l"(policy)
        : "memory");
}

KERNEL_INLINE void commit_bulk_stores() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Returns when the stage may be written again. */
KERNEL_INLINE void reclaim_stage() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
}
#else
constexpr bool HAS_BULK_STORES = false;
KERNEL_INLINE void publish_stage() {
    __syncwarp();
}
KERNEL_INLINE void start_bulk_store(void *, const void *, uint32_t) {}
KERNEL_INLINE void commit_bulk_stores() {}
KERNEL_INLINE void reclaim_stage() {
    __syncwarp();
}
#endif

#endif
