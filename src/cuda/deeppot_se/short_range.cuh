/* From the fitting network's results to a centre's energy or its fault, with the pair table. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_SHORT_RANGE_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_SHORT_RANGE_CUH

#include "cuda/deeppot_se/table_row.cuh"
#include "cuda/edges/energies.cuh"
#include "cuda/moments/chunk.cuh"

/* With an edge list. A warp takes a position, and leaves the networks' share of its gradient, or
 * sets it aside. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    settle_centres(const __grid_constant__ job job, const __grid_constant__ work_chunk chunk,
                   const __grid_constant__ network_shape f,
                   const __grid_constant__ settle_args args,
                   const __grid_constant__ pair_table table, int32_t selector) {
    __shared__ sink_buffer buffers[CENTRE_WARPS];
    follow_previous_kernel();
    spoil_faulty(chunk, args);

    const int32_t position = warp_in_grid(), lane = lane_index();
    const type_span span = span_at({chunk.counts, f.ntypes}, chunk.granule, position);
    if (span.count <= 0) return;
    const int32_t own = number_at(chunk, span, 0);
    const chunk_centre c = chunk.centres[own];
    const bool crowded = chunk.notes[own].crowded, overflows = chunk.notes[own].overflows;
    __syncwarp();
    if (lane == 0) chunk.notes[own].crowded = chunk.notes[own].sound = false;
    if (c.count >= 0 && (crowded || overflows)) {
        if (lane == 0)
            set_aside(chunk, chunk.crowded,
                      {edges_of(chunk, own), own, c.count, span.type, overflows});
        return;
    }
    if (c.count < 0) {
        blank_descriptor(&job, c.row, args.ndescriptor, NAN, lane, WARP);
        return;
    }
    const int64_t row = fitting_row(chunk, position);
    const table_row t = {table, edges_of(chunk, own), c.count, selector, span.type * f.ntypes};
    const table_blend blend = blend_row(t, span.type, read_out(chunk, f, span.type, row));
    const bool sound = settle_energy(job, args, c, blend.energy, lane < HALF_WARP);
    if (lane == 0) chunk.notes[own].sound = sound;
    if (!sound || !(blend.share > 0) || !wants_forces(&job)) return;
    for (int k = lane; k < f.gradient_patches * PATCH; k += WARP)
        input_gradient(chunk, f, row)[k] *= (number)(1 - blend.share);
    add_table_forces({job, args.sums.atoms, args.summation, buffers[threadIdx.x / WARP], lane}, t,
                     blend, c.atom);
}

#endif
