/* From a tile's fitting network to the values of its centres. */
#ifndef ENVMAT_CUDA_DPA4C_HEAD_CUH
#define ENVMAT_CUDA_DPA4C_HEAD_CUH

#include "cuda/dpa4c/tile_kernels.cuh"
#include "cuda/potential/head.cuh"

static __global__ void __launch_bounds__(HEAD_THREADS)
    run_plain_heads(const __grid_constant__ job job, const __grid_constant__ dpa4c_chunk chunk,
                    const __grid_constant__ head_tile tile) {
    follow_previous_kernel();
    const int32_t first = (int32_t)blockIdx.x * PATCH, row = (int32_t)threadIdx.x / WARP;
    const int present = (int32_t)*chunk.total - first;
    if (present <= 0) return;
    const placed_centre c = chunk.placed[position_in_tile(row, present)];
    tile.run(job, c, c.type, first + row, row < present && c.count >= 0 && !c.aside, {});
}

#endif
