/* From stored rows to the pairs of each part. In both kernels a warp takes a centre. */
#ifndef ENVMAT_CUDA_POTENTIAL_CHOOSE_CUH
#define ENVMAT_CUDA_POTENTIAL_CHOOSE_CUH

#include "common/search/lattice.h"
#include "cuda/moments/list_pairs.cuh"

struct choose_args {
    report_scratch report;
    const neighbor_choice *selectors;
    int32_t nselectors;
    bool repeated; /* the call has counted these rows before */
};

/* Whether neighbour `n`, which is within reach, is among the nearest that the choice keeps. `rcut`
 * is the search's. */
KERNEL_INLINE bool ranks_within(const neighbor_choice &choice, double rcut,
                                const neighbor_record *row, int32_t count, int32_t n) {
    const uint64_t own = neighbor_key(row[n].r2(), 0);
    const uint32_t direction = direction_key(row[n].d, rcut);
    const int32_t type = row[n].type();
    int32_t rank = 0, rank_in_type = 0;
    ROLLED
    for (int32_t k = 0; k < count; ++k) {
        const neighbor_record other = row[k];
        const uint64_t key = neighbor_key(other.r2(), 0);
        bool before = key < own;
        if (key == own) before = direction_key(other.d, rcut) < direction + (k < n);
        before &= other.r2() <= squared_cutoff(choice.reach);
        rank += before;
        rank_in_type += before && other.type() == type;
    }
    return rank < choice.pool && rank_in_type < choice.sel[type];
}

/* Marks the neighbours that it keeps, and returns whether it cuts the row. */
KERNEL_INLINE bool run_selector(const neighbor_choice &choice, int bit, const descriptor &search,
                                neighbor_record *row, int32_t count, int32_t *of_type) {
    const int lane = lane_index();
    const double reach2 = squared_cutoff(choice.reach);
    for (int t = lane; t < search.ntypes; t += WARP)
        of_type[t] = 0;
    __syncwarp();
    int32_t seen = 0;
    for (int32_t n = lane; n < count; n += WARP) {
        if (!(row[n].r2() <= reach2)) continue;
        atomicAdd(&of_type[row[n].type()], 1);
        ++seen;
    }
    __syncwarp();
    const bool overflows = warp_sum(seen) > choice.pool;
    bool cut = false;
    ROLLED
    for (int32_t n = lane; n < count; n += WARP) {
        const neighbor_record own = row[n];
        if (!(own.r2() <= reach2)) continue;
        if ((!overflows && of_type[own.type()] <= choice.sel[own.type()]) ||
            ranks_within(choice, search.rcut, row, count, n))
            row[n].labels = own.labels | 1U << (neighbor_record::TYPE_BITS + bit);
        else
            cut |= own.r2() <= squared_cutoff(choice.rcut);
    }
    __syncwarp();
    return __any_sync(ALL_LANES, cut);
}

/* Runs the selectors, and takes the counts of types out of the tally. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    choose_neighbors(const __grid_constant__ job job, const __grid_constant__ work_chunk chunk,
                     const __grid_constant__ choose_args args) {
    __shared__ int32_t of_type[CENTRE_WARPS][MOST_MODEL_TYPES];
    follow_previous_kernel();
    const int ntypes = job.descriptor.ntypes;
    for (int t = (int)threadIdx.x; t < ntypes && blockIdx.x == 0; t += CENTRE_THREADS) {
        chunk.counts[t] = chunk.tallied[t];
        chunk.tallied[t] = 0;
    }
    const int32_t index = warp_in_grid();
    if (index >= chunk.nrows) return;
    const chunk_centre c = chunk.centres[index];
    bool cut = false;
    ROLLED
    for (int bit = 0; bit < args.nselectors && c.count > 0; ++bit)
        cut |= run_selector(args.selectors[bit], bit, job.descriptor, neighbors_of(chunk, index),
                            c.count, of_type[threadIdx.x / WARP]);
    if (!cut || lane_index()) return;
    if (!args.repeated && !chunk.notes[index].cut) atomicAdd(&args.report.tally->cut_rows, 1);
    if (!job.descriptor.strict) return;
    report_row_fault(args.report, c.frame, index_in_frame(job, c), CAUSE_CUT);
    chunk.centres[index].count = FAULTY_ATOM;
}

struct stored_entries : entry_list {
    const neighbor_record *row;
    int32_t *counts;
    int2 *places;

    __device__ int32_t *filled() const { return counts; }
    __device__ int2 *spline_and_place() const { return places; }
    __device__ bool holds(int32_t n) const { return row[n].is_kept_by(tables.selector); }
    __device__ const double *d_at(int32_t n) const { return row[n].d; }
    __device__ int32_t atom_at(int32_t n) const { return row[n].atom; }
    __device__ int32_t type_at(int32_t n) const { return row[n].type(); }
};

/* Fills the part's own chunk from the rows, whose centres are `rows`. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    collect_part(const __grid_constant__ packed_tables t, const __grid_constant__ work_chunk chunk,
                 const chunk_centre *rows) {
    __shared__ int32_t filled[CENTRE_WARPS][MOST_MODEL_TYPES + 1];
    follow_previous_kernel();
    const int32_t index = warp_in_grid();
    if (index >= chunk.nrows) return;
    chunk_centre c = rows[index];
    if (c.count >= 0) {
        const stored_entries e = {{t, t.sections + chunk.notes[index].type * t.nsections, c.count},
                                  neighbors_of(chunk, index),
                                  filled[threadIdx.x / WARP],
                                  chunk.places +
                                      (int64_t)index * (chunk.most_neighbors + t.nsections)};
        c.count = list_pairs<WARP>(e, pairs_of(chunk, index), lane_index());
    }
    c.count = max(c.count, 0);
    if (lane_index() == 0) chunk.centres[index] = c;
}

#endif
