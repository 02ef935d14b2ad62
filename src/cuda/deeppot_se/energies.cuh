/* From the fitting network's results to a centre's energy or its fault, with the pair table. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_ENERGIES_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_ENERGIES_CUH

#include "common/potential/inputs.h"
#include "common/potential/pair_table.h"
#include "common/search/lattice.h"
#include "cuda/forces/sink.cuh"
#include "cuda/moments/tile.cuh"

/* What the kernels after the fitting network need of the call. */
struct settle_args {
    packed_fitting fitting;
    report_scratch report;
    force_sums sums;
    enum summation summation;
};

/* By half a warp, like the next two. */
KERNEL_INLINE double network_energy(const work_chunk &chunk, const packed_fitting &f, int32_t type,
                                    int64_t row) {
    double energy = 0;
    for (int k = lane_index() % HALF_WARP; k < f.energy_patches; k += HALF_WARP)
        energy += chunk.energies[row * f.energy_patches + k];
    return lane_sum<HALF_WARP>(energy) + f.bias[type];
}

/* Stores the centre's energy, or its fault. Returns whether it is sound. Only a half warp that
 * `reports` writes anything. */
KERNEL_INLINE bool settle_energy(const job &job, const settle_args &args, const chunk_centre &c,
                                 double energy, bool reports) {
    const packed_fitting &f = args.fitting;
    const int lane = lane_index() % HALF_WARP;
    bool finite = has_finite_parameters(&job, f.fparam.count, f.aparam.count, c.frame, c.row, lane,
                                        HALF_WARP);
    fault_cause fault = count_in_half(__ballot_sync(ALL_LANES, !finite)) ? CAUSE_PARAMETER
                        : isfinite(energy)                               ? CAUSE_NONE
                                                                         : CAUSE_ENERGY;
    if (!reports) return !fault;
    if (fault) blank_descriptor(&job, c.row, f.ndescriptor, NAN, lane, HALF_WARP);
    if (lane == 0 && fault) {
        report_row_fault(args.report, c.frame, index_in_frame(job, c), fault);
        spoil_atom(&args.sums.atoms[c.atom], args.summation);
    } else if (lane == 0) {
        args.sums.atoms[c.atom].energy = energy;
    }
    return !fault;
}

/* Every thread of the grid calls this, for the centres that the search found at fault. */
KERNEL_INLINE void spoil_faulty(const work_chunk &chunk, const settle_args &args) {
    const int64_t own = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (own < chunk.nrows && chunk.centres[own].count == FAULTY_ATOM)
        spoil_atom(&args.sums.atoms[chunk.centres[own].atom], args.summation);
}

/* A centre's row, as the pair table sees it. A warp shares it. */
struct table_row {
    const pair_table &table;
    const neighbor_record *row;
    int32_t count, selector, first_pair;

    /* Neighbour n's pair of types, or -1 if the table leaves it out. */
    __device__ int32_t pair_at(int32_t n) const {
        if (n >= count || !row[n].is_kept_by(selector)) return -1;
        const int32_t pair = first_pair + row[n].type();
        return table.choice.rules[pair] == PAIR_NORMAL ? pair : -1;
    }
};

KERNEL_INLINE table_blend blend_row(const table_row &t, int32_t type, double energy) {
    bool near = false; /* a soft minimum is never below the least distance */
    for (int32_t n = lane_index(); n < t.count && t.table.rows; n += WARP)
        near |= t.row[n].r2() < t.table.outer * t.table.outer;
    if (!__any_sync(ALL_LANES, near)) return {0, energy};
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

/* For stored rows. A warp takes a position, and leaves the networks' share of its gradient. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    settle_centres(const __grid_constant__ job job, const __grid_constant__ work_chunk chunk,
                   const __grid_constant__ settle_args args,
                   const __grid_constant__ pair_table table, int32_t selector) {
    __shared__ sink_buffer buffers[CENTRE_WARPS];
    follow_previous_kernel();
    spoil_faulty(chunk, args);
    const packed_fitting &f = args.fitting;
    const int32_t position = warp_in_grid(), lane = lane_index();
    const type_span span = span_at({chunk.counts, f.ntypes}, chunk.granule, position);
    if (span.count <= 0) return;
    const int32_t own = number_at(chunk, span, 0);
    const chunk_centre c = chunk.centres[own];
    if (c.count < 0) {
        blank_descriptor(&job, c.row, f.ndescriptor, NAN, lane, WARP);
        return;
    }
    const int64_t row = fitting_row(chunk, position);
    const table_row t = {table, neighbors_of(chunk, own), c.count, selector, span.type * f.ntypes};
    const table_blend blend = blend_row(t, span.type, network_energy(chunk, f, span.type, row));
    const bool sound = settle_energy(job, args, c, blend.energy, lane < HALF_WARP);
    if (lane == 0) chunk.notes[own].sound = sound;
    if (!sound || !(blend.share > 0) || !wants_forces(&job)) return;
    for (int k = lane; k < f.gradient_patches * PATCH; k += WARP)
        input_gradient(chunk, f, row)[k] *= (number)(1 - blend.share);
    add_table_forces({job, args.sums.atoms, args.summation, buffers[threadIdx.x / WARP], lane}, t,
                     blend, c.atom);
}

#endif
