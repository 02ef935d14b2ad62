/* Small copies to the device that travel as kernel arguments, and what all kernels were compiled
 * for. */
#include "cuda/launch.cuh"

#include <stdio.h>

/* Kernel arguments may take 4,096 bytes. */
constexpr int PARCEL_WORDS = 504;
struct parcel {
    uint64_t words[PARCEL_WORDS];
};

static __global__ void unwrap(uint64_t *to, const __grid_constant__ parcel from) {
    to[threadIdx.x] = from.words[threadIdx.x];
}

cudaError_t evm_cuda_write(const launcher *l, void *to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += sizeof(parcel)) {
        parcel next = {};
        size_t size = MIN(bytes - done, sizeof next);
        memcpy(&next, (const char *)from + done, size);
        TRY_CUDA(start(l, unwrap, {1, (int)(size / sizeof(uint64_t)), FIRST},
                       (uint64_t *)((char *)to + done), next));
    }
    return cudaSuccess;
}

cudaError_t evm_cuda_fit_overlap(occupancy *o) {
    cudaFuncAttributes compiled;
    TRY_CUDA(cudaFuncGetAttributes(&compiled, unwrap));
    o->can_overlap = compiled.ptxVersion >= 90;
    return cudaSuccess;
}

void evm_cuda_architectures(char *text, size_t size) {
    constexpr int compiled[] = {__CUDA_ARCH_LIST__};
    size_t used = 0;
    for (int architecture : compiled)
        if (used < size)
            used +=
                snprintf(text + used, size - used, "%ssm_%d", used ? " " : "", architecture / 10);
}
