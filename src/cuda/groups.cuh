/* How kernels find their rows among the groups. */
#ifndef ENVMAT_CUDA_GROUPS_CUH
#define ENVMAT_CUDA_GROUPS_CUH

#include "cuda/call.cuh"
#include "cuda/groups.h"
#include "cuda/launch.cuh"

/* Of the kernels in which a warp takes a centre. */
constexpr int CENTRE_WARPS = 4, CENTRE_THREADS = CENTRE_WARPS * WARP;

KERNEL_INLINE int32_t warp_in_grid() {
    return uniform((int32_t)(blockIdx.x * (blockDim.x / WARP) + threadIdx.x / WARP));
}

static inline launch_shape warp_for_each(int64_t count) {
    return {divide_up(count, CENTRE_WARPS), CENTRE_THREADS};
}

/* The rows from some position to the end of their type. */
struct type_span {
    int32_t type, first_rank;
    int32_t count; /* not above 0 if there are none */
};

/* The counts of the types, of which each lane loads one at once. */
struct type_counter {
    const uint32_t *counts;
    int32_t ntypes, own;

    __device__ type_counter(const uint32_t *counts, int32_t ntypes)
        : counts(counts), ntypes(ntypes), own(load(0)) {}
    __device__ int32_t load(int first) const {
        return first + lane_index() < ntypes ? (int32_t)counts[first + lane_index()] : 0;
    }
};

/* The whole warp calls this. */
KERNEL_INLINE type_span span_at(const type_counter &types, int32_t granule, int32_t position) {
    ROLLED
    for (int first = 0; first < types.ntypes; first += WARP) {
        int32_t count = first ? types.load(first) : types.own;
        int32_t padded = (count + granule - 1) & -granule, end = inclusive_sum(padded);
        unsigned beyond = __ballot_sync(ALL_LANES, position < end);
        if (beyond) {
            int owner = __ffs((int)beyond) - 1;
            int32_t rank = position - __shfl_sync(ALL_LANES, end - padded, owner);
            return {first + owner, rank, __shfl_sync(ALL_LANES, count, owner) - rank};
        }
        position -= __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    return {};
}

/* The counts, for a kernel that may come before they are copied. */
KERNEL_INLINE type_counter early_counts(const type_groups &chunk, int32_t ntypes) {
    return {chunk.tallied ? chunk.tallied : chunk.counts, ntypes};
}

#endif
