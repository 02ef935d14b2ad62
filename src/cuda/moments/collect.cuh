/* From neighbours to one part's pairs. If a single part is all that reads the rows, the search's
 * consumer makes its pairs at once. Otherwise each part collects them from the edge list. */
#ifndef ENVMAT_CUDA_MOMENTS_COLLECT_CUH
#define ENVMAT_CUDA_MOMENTS_COLLECT_CUH

#include "cuda/edges/collect.cuh"
#include "cuda/moments/list_pairs.cuh"

template <typename Row>
struct row_entries : entry_list, found_row<Row> {
    using entry_list::listed;

    /* In the consumer's own memory. */
    __device__ int32_t *filled() const { return (int32_t *)this->r.own(); }
    __device__ int2 *spline_and_place() const {
        return (int2 *)this->r.own() + tables.ntypes / 2 + 2;
    }
};

static_assert(sizeof(edge) <= sizeof(pair_record),
              "a crowded centre's edges take the place of its pairs");

struct pair_collector : centre_consumer<pair_collector> {
    packed_tables tables;
    work_chunk chunk;

    static consumer_room room(const descriptor *desc) {
        return {(uint32_t)((desc->ntypes / 2 + desc->nnei + desc->ntypes + 3) * sizeof(int2)), 0};
    }

    __device__ bool needs_slots(const job &job) const { return job.deterministic; }

    /* A crowded centre goes on without pairs, and its results are replaced later. */
    template <int THREADS, typename Row>
    __device__ __forceinline__ void collect(const Row &r, const job &job, const centre &c,
                                            const outcome &found, int thread) const {
        const found_row<Row> places = places_of(r, job, c, found);
        const row_entries<Row> e = {entries_for(tables, c.type, places.listed), places};
        const int32_t own = c.row - chunk.first_row;
        const uint32_t rank = thread == 0 ? atomicAdd(&chunk.tallied[c.type], 1) : 0;
        const listed_pairs made =
            list_pairs<THREADS>(e, pairs_of(chunk, own), thread, found.overflows);
        if (thread == 0) list_centre(chunk, c, rank, made.crowded ? 0 : made.count);
        if (!made.crowded) return;
        THREADS == WARP ? __syncwarp() : __syncthreads();
        if (thread < THREADS - WARP) return;
        edge *edges = (edge *)pairs_of(chunk, own);
        store_edges(places, edges);
        if (r.lane == 0)
            set_aside(chunk, chunk.crowded, {edges, own, found.placed, c.type, found.overflows});
    }
};

struct stored_entries : entry_list {
    const edge *row;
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
    __shared__ int32_t filled[CENTRE_WARPS][MOST_MODEL_TYPES + 2];
    follow_previous_kernel();
    const int32_t index = warp_in_grid();
    if (index >= chunk.nrows) return;
    chunk_centre c = rows[index];
    if (c.count >= 0) {
        const stored_entries e = {entries_for(t, chunk.notes[index].type, c.count),
                                  edges_of(chunk, index), filled[threadIdx.x / WARP],
                                  chunk.places + (int64_t)index * (chunk.most_edges + t.nsections)};
        const listed_pairs made = list_pairs<WARP>(e, pairs_of(chunk, index), lane_index(), false);
        if (made.crowded && lane_index() == 0) chunk.notes[index].crowded = true;
        c.count = made.count;
    }
    c.count = max(c.count, 0);
    if (lane_index() == 0) chunk.centres[index] = c;
}

#endif
