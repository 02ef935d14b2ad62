/* A block's calls of common/attention, in float64 and in global memory. */
#ifndef ENVMAT_CUDA_ATTENTION_PLAIN_CUH
#define ENVMAT_CUDA_ATTENTION_PLAIN_CUH

#include "common/attention/gradients.h"

/* The tape and the room lie side by side. */
INLINE size_t plain_attention_bytes(const folded_attention *f, int32_t most) {
    carver both = {};
    carve_attention(f, most, &both, &both);
    return both.used;
}

/* Clears what the caller fills next: `terms`, and G in `x` with its `slopes`. */
KERNEL_INLINE attention_work open_plain_attention(const folded_attention *f, int32_t count,
                                                  int32_t idle, char *memory) {
    carver both = {memory, 0};
    attention_work w = carve_attention(f, count, &both, &both);
    w.numbers = f->numbers;
    w.idle = idle;
    for (int32_t k = first_worker(); k < SLOT_TERMS * w.pitch; k += count_workers())
        w.terms[k] = 0;
    for (int32_t k = first_worker(); k < f->rows * w.pitch; k += count_workers())
        w.x[k] = w.slopes[k] = 0;
    meet();
    return w;
}

static __device__ __noinline__ void attend_plainly(attention_work w) {
    meet();
    attend(&w, 0);
}

static __device__ __noinline__ void unattend_plainly(attention_work w, const double *by_A) {
    meet();
    unattend(&w, by_A, 0);
    pull_slots(&w);
}

/* After attend_plainly, a number of A. */
KERNEL_INLINE double sum_attended(const attention_work &w, int a, int32_t channel) {
    double sum = 0;
#pragma unroll 4
    for (int32_t i = 0; i < w.count; ++i)
        sum = fma(w.terms[(EM_TERM + a) * w.pitch + i], w.x[channel * w.pitch + i], sum);
    return sum;
}

#endif
