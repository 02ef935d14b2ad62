/* From the fitting network's results to a centre's energy or its fault, with the pair table. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_SHORT_RANGE_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_SHORT_RANGE_CUH

#include "common/deeppot_se/pair_table.h"
#include "cuda/edges/energies.cuh"
#include "cuda/moments/chunk.cuh"

/* A centre's row, as the pair table sees it. A warp shares it. */
struct table_row {
    const pair_table &table;
    const edge *row;
    int32_t count, selector, first_pair;

    /* Neighbour n's pair of types, or -1 if the table leaves it out. */
    __device__ int32_t pair_at(int32_t n) const {
        if (n >= count || !row[n].is_kept_by(selector)) return -1;
        const int32_t pair = first_pair + row[n].type();
        return table.choice.rules[pair] == PAIR_NORMAL ? pair : -1;
    }
};

KERNEL_INLINE table_blend blend_row(const table_row &t, int32_t type, double energy) {
    if (!t.table.rows) return {0, energy};
    const double anchor = floor_distance(&t.table);
    bool near = false, anchored = t.table.least_sum == 0;
    for (int32_t n = lane_index(); n < t.count; n += WARP) {
        near |= t.row[n].r2() < t.table.outer * t.table.outer;
        if (!anchored) anchored = t.row[n].r2() < anchor * anchor && t.pair_at(n) >= 0;
    }
    if (!__any_sync(ALL_LANES, near) && __any_sync(ALL_LANES, anchored)) return {0, energy};
    table_sums sums = {};
    ROLLED
    for (int32_t n = lane_index(); n < t.count; n += WARP) {
        const double r = sqrt(t.row[n].r2());
        if (t.pair_at(n) >= 0) add_table_term(&sums, table_term_at(&t.table, t.pair_at(n), r), r);
    }
    sums = {warp_sum(sums.weight), warp_sum(sums.moment), warp_sum(sums.energy)};
    return blend_table(&t.table, type, sums, energy);
}

KERNEL_INLINE void add_table_forces(const force_sink &sink, const table_row &t,
                                    const table_blend &blend, int32_t centre) {
    double own[SHARE_WIDTH] = {};
    ROLLED
    for (int32_t first = 0; first < t.count; first += WARP) {
        const int32_t n = first + sink.lane, pair = t.pair_at(n);
        double share[SHARE_WIDTH] = {};
        if (pair >= 0)
            table_shares(&t.table, &blend, pair, t.row[n].d, sqrt(t.row[n].r2()), share, own);
        scatter<SHARE_WIDTH>(sink, pair >= 0 ? t.row[n].atom : -1, share);
    }
    for (double &component : own)
        component = warp_sum(component);
    scatter<SHARE_WIDTH>(sink, sink.lane ? -1 : centre, own);
}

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
