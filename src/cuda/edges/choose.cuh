/* Which of a centre's edges each selector keeps. A warp takes a centre. */
#ifndef ENVMAT_CUDA_EDGES_CHOOSE_CUH
#define ENVMAT_CUDA_EDGES_CHOOSE_CUH

#include "common/search/lattice.h"
#include "cuda/edges/list.cuh"

struct choose_args {
    report_scratch report;
    const neighbor_choice *selectors;
    int32_t nselectors;
    bool repeated; /* the call has counted these rows before */
};

/* A choice, for one type of centre. */
struct centre_choice {
    const neighbor_choice &choice;
    const pair_rule *rules;

    __device__ bool reaches(const edge &e) const { return e.r2() <= squared_cutoff(choice.reach); }
    __device__ bool wants(const edge &e) const {
        return !choice.drops || rules[e.type()] != PAIR_DROPPED;
    }
};

/* Whether each lane's edge, number `n`, is near enough for the choice if it is within reach. The
 * whole warp calls this. `rcut` is the search's. */
KERNEL_INLINE bool ranks_within(const centre_choice &c, double rcut, const edge *row, int32_t count,
                                const edge &own, int32_t n) {
    const uint64_t own_key = neighbor_key(own.r2(), 0);
    const uint32_t direction = direction_key(own.d, rcut);
    int32_t rank = 0, wanted = 0, rank_in_type = 0;
    ROLLED
    for (int32_t first = 0; first < count; first += WARP) {
        const edge other = row[min(first + lane_index(), count - 1)];
        const uint64_t keys = neighbor_key(other.r2(), 0);
        const uint32_t directions = direction_key(other.d, rcut);
        const unsigned wants = __ballot_sync(ALL_LANES, c.wants(other));
        ROLLED
        for (unsigned left =
                 __ballot_sync(ALL_LANES, first + lane_index() < count && c.reaches(other));
             left; left &= left - 1) {
            const int k = __ffs((int)left) - 1;
            const uint64_t key = __shfl_sync(ALL_LANES, keys, k);
            const uint32_t way = __shfl_sync(ALL_LANES, directions, k);
            const int32_t type = __shfl_sync(ALL_LANES, other.type(), k);
            const bool before = key == own_key ? way < direction + (first + k < n) : key < own_key;
            rank += before;
            wanted += before && wants >> k & 1;
            rank_in_type += before && type == own.type();
        }
    }
    return rank < c.choice.pool &&
           (!c.wants(own) || (wanted < c.choice.most && rank_in_type < c.choice.sel[own.type()]));
}

/* Marks the edges that it keeps, and returns whether it cuts the row. */
KERNEL_INLINE bool run_selector(const centre_choice &c, int bit, const descriptor &search,
                                edge *row, int32_t count, int32_t *of_type) {
    const int lane = lane_index();
    for (int t = lane; t < search.ntypes; t += WARP)
        of_type[t] = 0;
    __syncwarp();
    int32_t seen = 0;
    for (int32_t n = lane; n < count; n += WARP) {
        if (!c.reaches(row[n])) continue;
        atomicAdd(&of_type[row[n].type()], 1);
        ++seen;
    }
    __syncwarp();
    const bool all_fit = warp_sum(seen) <= min(c.choice.pool, c.choice.most);
    bool cut = false;
    ROLLED
    for (int32_t n = lane; n - lane < count; n += WARP) {
        const edge own = n < count ? row[n] : edge{};
        const bool reached = n < count && c.reaches(own);
        bool kept = all_fit && of_type[own.type()] <= c.choice.sel[own.type()];
        if (__any_sync(ALL_LANES, reached && !kept))
            kept |= ranks_within(c, search.rcut, row, count, own, n);
        if (!reached) continue;
        if (kept)
            row[n].labels = own.labels | (uint32_t)c.wants(own) << (edge::TYPE_BITS + bit);
        else
            cut |= own.r2() <= squared_cutoff(c.choice.rcut);
    }
    __syncwarp();
    return __any_sync(ALL_LANES, cut);
}

/* Runs the selectors, and takes the counts of types out of the tally. */
static __global__ void __launch_bounds__(CENTRE_THREADS)
    choose_neighbors(const __grid_constant__ job job, const __grid_constant__ edge_chunk chunk,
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
    for (int bit = 0; bit < args.nselectors && c.count > 0; ++bit) {
        const neighbor_choice &choice = args.selectors[bit];
        cut |= run_selector({choice, choice.rules + chunk.notes[index].type * ntypes}, bit,
                            job.descriptor, edges_of(chunk, index), c.count,
                            of_type[threadIdx.x / WARP]);
    }
    if (!cut || lane_index()) return;
    if (!args.repeated && !chunk.notes[index].cut) atomicAdd(&args.report.tally->cut_rows, 1);
    if (!job.descriptor.strict) return;
    report_row_fault(args.report, c.frame, index_in_frame(job, c), CAUSE_CUT);
    chunk.centres[index].count = FAULTY_ATOM;
}

#endif
