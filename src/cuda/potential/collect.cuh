/* The search's consumer for a potential. If a single part is all that reads the rows, it makes that
 * part's pair records at once. Otherwise it stores the rows, for choose.cuh. */
#ifndef ENVMAT_CUDA_POTENTIAL_COLLECT_CUH
#define ENVMAT_CUDA_POTENTIAL_COLLECT_CUH

#include "common/potential/inputs.h"
#include "cuda/forces/sink.cuh"
#include "cuda/moments/list_pairs.cuh"
#include "cuda/search/few_rows.cuh"

/* The places are the row's neighbours, or its slots. */
template <typename Row>
struct row_entries : entry_list {
    const Row &r;
    const struct job &job;
    int32_t first_atom;
    bool unsorted;

    /* In the consumer's own memory. */
    __device__ int32_t *filled() const { return (int32_t *)r.own(); }
    __device__ int2 *spline_and_place() const { return (int2 *)r.own() + tables.ntypes / 2 + 1; }

    __device__ int32_t neighbor_at(int32_t n) const { return unsorted ? n : r.slots()[n]; }
    __device__ bool holds(int32_t n) const { return neighbor_at(n) != r.blank(); }
    __device__ const real *d_at(int32_t n) const { return r.d(neighbor_at(n)); }
    __device__ int32_t atom_at(int32_t n) const {
        return first_atom + r.label(neighbor_at(n)).index;
    }

    /* A caller's slot counts for its section, whatever it holds. */
    __device__ int32_t type_at(int32_t n) const {
        if (job.source != FROM_SLOTS || job.descriptor.selection == ENVMAT_SELECT_MIXED)
            return r.label(neighbor_at(n)).type;
        int32_t u = 0;
        while (n >= r.sections()[u + 1])
            ++u;
        return u;
    }
};

/* By a warp. */
template <typename Row>
KERNEL_INLINE void store_neighbors(const row_entries<Row> &e, neighbor_record *to) {
    ROLLED
    for (int32_t first = 0; first < e.listed; first += WARP) {
        const int32_t n = first + e.r.lane;
        const bool held = n < e.listed && e.holds(n);
        const unsigned lanes = __ballot_sync(ALL_LANES, held);
        if (held)
            to[count_below(lanes, e.r.lane)] = {
                {e.d_at(n)[0], e.d_at(n)[1], e.d_at(n)[2]}, e.atom_at(n), (uint32_t)e.type_at(n)};
        to += __popc(lanes);
    }
}

struct pair_collector {
    packed_tables tables; /* of the first part */
    work_chunk chunk;
    force_sums sums;
    int32_t ndescriptor;
    int32_t cleared; /* members whose sums it must clear */
    bool selects;    /* selectors need rows in order, to break ties */

    static consumer_room room(const descriptor *desc) {
        return {(uint32_t)((desc->ntypes / 2 + desc->nnei + desc->ntypes + 2) * sizeof(int2)), 0};
    }

    __device__ void prepare(const job &job, const report_scratch &, int64_t first,
                            int64_t step) const {
        for (int m = 0; m < cleared; ++m)
            clear_sums(job, sums_of_member(job, sums, m), first, step);
    }

    __device__ bool needs_slots(const job &job) const { return job.deterministic || selects; }
    __device__ void vacate() const { __syncwarp(); }

    /* By THREADS threads, as for list_pairs. Only the last warp knows whether the row is cut. */
    template <int THREADS, typename Row>
    __device__ __forceinline__ void collect(const Row &r, const job &job, const centre &c,
                                            const outcome &found, int thread) const {
        const row_entries<Row> e = {{tables, tables.sections + c.type * tables.nsections,
                                     found.unsorted ? found.placed : job.descriptor.nnei},
                                    r,
                                    job,
                                    c.first_atom,
                                    found.unsorted};
        const int32_t own = c.row - chunk.first_row;
        uint32_t rank = thread == 0 ? atomicAdd(&chunk.tallied[c.type], 1) : 0;
        int32_t count = found.placed;
        if (!chunk.neighbors) {
            count = list_pairs<THREADS>(e, pairs_of(chunk, own), thread);
        } else if (thread >= THREADS - WARP) {
            store_neighbors(e, neighbors_of(chunk, own));
            if (r.lane == 0) chunk.notes[own] = {(int16_t)c.type, found.cut, false};
        }
        if (thread != 0) return;
        chunk.centres[own] = {c.row, c.frame, c.first_atom + c.index, count};
        chunk.by_type[(int64_t)c.type * chunk.nrows + rank] = own;
    }

    template <neighbor_source, typename Row>
    __device__ __forceinline__ void take(const Row &r, const job &job, const search_scratch &,
                                         const centre &c, const outcome &found) const {
        collect<WARP>(r, job, c, found, r.lane);
    }

    __device__ __forceinline__ void take_together(const row<true> &r, const few_centre &c,
                                                  const outcome &found, int) const {
        collect<FEW_THREADS>(r, c.job, c, found, (int)threadIdx.x);
    }

    __device__ __forceinline__ void take_blank(const job &job, const centre &c, int lane,
                                               int stride) const {
        blank_descriptor(&job, c.row, ndescriptor, c.type == FAULTY_ATOM ? (double)NAN : 0, lane,
                         stride);
        if (lane == 0)
            chunk.centres[c.row - chunk.first_row] = {c.row, c.frame, c.first_atom + c.index,
                                                      c.type};
    }
};

#endif
