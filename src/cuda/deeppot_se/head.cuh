/* From a tile's fitting network and its A to the values of its centres. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_HEAD_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_HEAD_CUH

#include "cuda/deeppot_se/packed.h"
#include "cuda/moments/chunk.cuh"
#include "cuda/potential/head.cuh"

/* The parts that give the head its vectors. Only the last can have onsets. */
struct vector_parts {
    int32_t count;
    struct source {
        int32_t channels, pitch;
        quartet *embedded;
        const float *onsets;
    } at[MOST_PARTS];
    quartet *vectors; /* [position][vector_pitch], in which several parts are joined */
};

/* The whole warp calls this. */
KERNEL_INLINE head_vectors gather_vectors(const vector_parts &parts, const work_chunk &chunk,
                                          int64_t position) {
    head_vectors v = {0, parts.vectors + position * chunk.vector_pitch,
                      chunk.by_vectors + position * chunk.vector_pitch};
    ROLLED
    for (int k = 0; k < parts.count; ++k) {
        const vector_parts::source &part = parts.at[k];
        const int32_t live = live_channels(part.onsets, part.channels, chunk);
        quartet *own = part.embedded + position * part.pitch;
        if (parts.count == 1) v.at = own;
        for (int32_t c = lane_index(); c < live && parts.count > 1; c += WARP)
            v.at[v.count + c] = own[c];
        v.count += live;
    }
    __syncwarp();
    return v;
}

static __global__ void __launch_bounds__(HEAD_THREADS)
    run_heads(const __grid_constant__ job job, const __grid_constant__ work_chunk chunk,
              const __grid_constant__ vector_parts parts, const __grid_constant__ head_tile tile) {
    follow_previous_kernel();
    const int32_t first = (int32_t)blockIdx.x * PATCH, centre = (int32_t)threadIdx.x / WARP;
    const type_span span = span_at({chunk.counts, job.descriptor.ntypes}, chunk.granule, first);
    if (span.count <= 0) return;
    const chunk_centre c = chunk.centres[number_at(chunk, span, min(centre, span.count - 1))];
    tile.run(job, c, span.type, fitting_row(chunk, first + centre),
             centre < span.count && c.count >= 0, gather_vectors(parts, chunk, first + centre));
}

#endif
