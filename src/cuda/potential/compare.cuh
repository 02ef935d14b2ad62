/* An ensemble's results, once every member has fed its sums. */
#ifndef ENVMAT_CUDA_POTENTIAL_COMPARE_CUH
#define ENVMAT_CUDA_POTENTIAL_COMPARE_CUH

#include "common/potential/ensemble.h"
#include "cuda/forces/deliver.cuh"

constexpr int COMPARING_THREADS = 512;

/* A block takes a frame. */
static __global__ void __launch_bounds__(COMPARING_THREADS)
    compare_members(const __grid_constant__ job job) {
    __shared__ spread spreads[COMPARING_THREADS];
    follow_previous_kernel();
    const frame_span frame = frame_at(&job.layout, blockIdx.x);
    spreads[threadIdx.x] = compare_forces(&job, &frame, (int32_t)threadIdx.x, COMPARING_THREADS);
    for (unsigned half = COMPARING_THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) merge_spread(&spreads[threadIdx.x], spreads[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) write_deviation(&job, frame.index, spreads[0]);
}

/* `whole` has the members' arrays. */
static inline cudaError_t start_comparison(const launcher *l, const job &whole,
                                           const force_sums &sums) {
    job own;
    launcher for_member = *l;
    for_member.job = &own;
    for (int m = 0; m < whole.compared; ++m) {
        narrow_to_member(&own, &whole, m);
        TRY_CUDA(start_delivery(&for_member, sums_of_member(&whole, sums, m)));
    }
    if (!wants_deviation(&whole)) return cudaSuccess;
    return start(l, compare_members, {whole.layout.nframes, COMPARING_THREADS}, whole);
}

#endif
