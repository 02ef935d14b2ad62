/* How every stage starts its kernels. */
#ifndef ENVMAT_CUDA_LAUNCH_CUH
#define ENVMAT_CUDA_LAUNCH_CUH

#include "cuda/launch.h"

#define TRY_CUDA(call)                                                                             \
    do {                                                                                           \
        cudaError_t tried = (call);                                                                \
        if (tried != cudaSuccess) return tried;                                                    \
    } while (0)

constexpr int PLAIN_THREADS = 256;

/* A call's first kernel waits for all that came before; the others may overlap the previous one. */
enum launch_kind { FOLLOWING, FIRST, FIRST_COOPERATIVE };

struct launch_shape {
    int64_t blocks;
    int threads;
    launch_kind kind;
    size_t shared_bytes;
    unsigned carveout; /* percent of on-chip memory to be shared memory; 0 for the default */
    unsigned cluster;  /* blocks in each, or 0 */
};

template <typename... Args>
static cudaError_t start(const launcher *l, void (*kernel)(Args...), launch_shape shape,
                         Args... args) {
    cudaLaunchAttribute attributes[3] = {}, *next = attributes;
    if (shape.kind == FIRST_COOPERATIVE) {
        next->id = cudaLaunchAttributeCooperative;
        next++->val.cooperative = 1;
    } else if (shape.kind == FOLLOWING && l->overlap) {
        next->id = cudaLaunchAttributeProgrammaticStreamSerialization;
        next++->val.programmaticStreamSerializationAllowed = 1;
    }
    if (shape.cluster) {
        next->id = cudaLaunchAttributeClusterDimension;
        next++->val.clusterDim = {shape.cluster, 1, 1};
    }
#if CUDART_VERSION >= 13000
    if (shape.carveout) {
        next->id = cudaLaunchAttributePreferredSharedMemoryCarveout;
        next++->val.sharedMemCarveout = shape.carveout;
    }
#endif
    cudaLaunchConfig_t config = {dim3((unsigned)shape.blocks),
                                 dim3((unsigned)shape.threads),
                                 shape.shared_bytes,
                                 l->stream,
                                 attributes,
                                 (unsigned)(next - attributes)};
    void *pointers[] = {&args...};
    ++*l->launches;
    return cudaLaunchKernelExC(&config, (const void *)kernel, pointers);
}

/* Lets the kernel have up to `limit` bytes of shared memory, its static part included. */
template <typename Kernel>
static cudaError_t allow_shared_memory(Kernel kernel, int limit) {
    cudaFuncAttributes compiled;
    TRY_CUDA(cudaFuncGetAttributes(&compiled, kernel));
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                limit - (int)compiled.sharedSizeBytes);
}

template <typename Kernel>
static cudaError_t resident_blocks(Kernel kernel, int device, int threads, size_t shared_bytes,
                                   int32_t *blocks) {
    int processors = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device));
    TRY_CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads, shared_bytes));
    *blocks *= processors;
    return cudaSuccess;
}

#endif
