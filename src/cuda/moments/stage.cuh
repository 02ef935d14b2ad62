/* A window's coefficients, for a block that has a multiprocessor to itself.
 *
 * Such a block has nothing to fill its waits, but memory to spare. So from Hopper on, the copy
 * engine brings the coefficients there while the block works on pairs. */
#ifndef ENVMAT_CUDA_MOMENTS_STAGE_CUH
#define ENVMAT_CUDA_MOMENTS_STAGE_CUH

#include "cuda/dense/patch.cuh"
#include "cuda/moments/tables.h"

#include <cuda_runtime_api.h>

/* Before CUDA 12.8 a bulk copy can only be addressed to a cluster's memory. For GPUs of compute
 * capability 12 that becomes a call with a stack, for which the driver reserves gigabytes. */
#define STAGES_WINDOWS (CUDART_VERSION >= 12080)

INLINE int window_words(const packed_tables *t) {
    return t->window / PATCH * t->channel_patches * WEIGHT_WORDS;
}

/* The whole block makes each call, with a barrier before every `request` and the first `await`. */
struct window_stage {
    word *room; /* in shared memory; null if the coefficients stay where they are */
    uint32_t requests = 0;

    static __device__ uint32_t arrivals() {
        __shared__ uint64_t counter;
        return shared_address(&counter);
    }

    /* Returns where the words are after `await`. */
    __device__ __forceinline__ const word *request(const word *from, int words) {
#if __CUDA_ARCH__ >= 900 && STAGES_WINDOWS
        if (!room) return from;
        if (threadIdx.x == 0 && !requests)
            asm volatile(
                "mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" ::"r"(
                    arrivals())
                : "memory");
        if (threadIdx.x == 0)
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                         " cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%2], "
                         "[%3], %1, [%0];" ::"r"(arrivals()),
                         "r"(words * (int)sizeof(word)), "r"(shared_address(room)), "l"(from)
                         : "memory");
        ++requests;
        return room;
#else
        return from;
#endif
    }

    __device__ __forceinline__ void await() const {
#if __CUDA_ARCH__ >= 900 && STAGES_WINDOWS
        for (uint32_t done = !room; !done;)
            asm volatile("{.reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%1], "
                         "%2; selp.u32 %0, 1, 0, done;}"
                         : "=r"(done)
                         : "r"(arrivals()), "r"((requests - 1) % 2)
                         : "memory");
#endif
    }
};

#endif
