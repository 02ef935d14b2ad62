/* From the rows' moments to outputs.statistics, once finish_call has found the sound frames. */
#ifndef ENVMAT_CUDA_ENV_MAT_STATISTICS_CUH
#define ENVMAT_CUDA_ENV_MAT_STATISTICS_CUH

#include "common/env_mat/rows.h"
#include "common/search/lattice.h"
#include "cuda/call.cuh"

/* A thread takes a row, and its warp adds up one type at a time. */
static __global__ void add_statistics(const __grid_constant__ job job,
                                      const __grid_constant__ report_scratch s,
                                      const row_moments *moments) {
    follow_previous_kernel();
    int64_t row = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    row_moments own = {{}, VIRTUAL_ATOM};
    if (row < job.layout.nrows &&
        !s.faults[frame_of_row(&job.layout, row).index * s.faults_per_frame])
        own = moments[row];
    for (int32_t type; (type = warp_max(own.type)) >= 0;) {
        double *sums = (double *)row_at(&job.arrays[OUT_STATISTICS], type);
        for (int k = 0; k < ENVMAT_STATISTICS_WIDTH; ++k) {
            double share = k == SUM_ROWS ? 1 : (double)own.sums[k - SUM_RADIAL];
            double sum = warp_sum(own.type == type ? share : 0);
            if (lane_index() == 0) atomicAdd(&sums[k], sum);
        }
        if (own.type == type) own.type = VIRTUAL_ATOM;
    }
}

#endif
