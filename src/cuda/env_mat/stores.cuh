/* How a warp's values for consecutive slots reach memory in whole sectors: by way of a tray in
 * shared memory. */
#ifndef ENVMAT_CUDA_ENV_MAT_STORES_CUH
#define ENVMAT_CUDA_ENV_MAT_STORES_CUH

#include "base/real.h"
#include "cuda/warp.cuh"

/* The widest load or store. */
constexpr int CHUNK_REALS = 16 / sizeof(real);
struct alignas(16) chunk {
    real values[CHUNK_REALS];
};

/* Puts a lane's values at their place among those of its warp. */
KERNEL_INLINE void put_on_tray(real *tray, int lane, int width, const real *values) {
    if (width % CHUNK_REALS) {
        for (int k = 0; k < width; ++k)
            tray[lane * width + k] = values[k];
        return;
    }
    for (int k = 0; k < width; k += CHUNK_REALS) {
        chunk c;
        for (int n = 0; n < CHUNK_REALS; ++n)
            c.values[n] = values[k + n];
        *(chunk *)(tray + lane * width + k) = c;
    }
}

KERNEL_INLINE bool is_aligned(const void *address) {
    return (uintptr_t)address % sizeof(chunk) == 0;
}

/* Outputs stream through the caches, so that the atoms and the norm stay there. */
template <typename T>
KERNEL_INLINE void copy_items(T *to, const T *tray, int count, int most, int lane) {
    to += lane;
    asm("" : "+l"(to)); /* one address, and constant offsets from it */
    for (int k = 0; k < most; ++k)
        if (k * WARP < count - lane) __stcs(to + k * WARP, tray[lane + k * WARP]);
}

/* The warp copies `count` reals, which is at most `width` a lane. */
KERNEL_INLINE void copy_out(real *to, const real *tray, int count, int width, int lane) {
    if (width % CHUNK_REALS == 0 && is_aligned(to))
        copy_items((int4 *)to, (const int4 *)tray, count / CHUNK_REALS, width / CHUNK_REALS, lane);
    else
        copy_items(to, tray, count, width, lane);
}

/* From Hopper on, a copy engine reads shared memory and spares the warp those instructions. */
#if __CUDA_ARCH__ >= 900
constexpr bool HAS_BULK_STORES = true;

/* The lanes have written `tray`; one of them then calls start_bulk_store. */
KERNEL_INLINE void publish_tray() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncwarp();
}

KERNEL_INLINE void start_bulk_store(void *to, const void *tray, uint32_t bytes) {
    uint64_t policy;

    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;" ::"l"(to),
        "r"(shared_address(tray)), "r"(bytes), "l"(policy)
        : "memory");
}

KERNEL_INLINE void commit_bulk_stores() {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Returns when the tray may be written again. */
KERNEL_INLINE void reclaim_tray() {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
    __syncwarp();
}
#else
constexpr bool HAS_BULK_STORES = false;
KERNEL_INLINE void publish_tray() {
    __syncwarp();
}
KERNEL_INLINE void start_bulk_store(void *, const void *, uint32_t) {}
KERNEL_INLINE void commit_bulk_stores() {}
KERNEL_INLINE void reclaim_tray() {
    __syncwarp();
}
#endif

#endif
