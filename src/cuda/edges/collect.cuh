/* The search's consumer that makes an edge list, and what any consumer of a potential needs. */
#ifndef ENVMAT_CUDA_EDGES_COLLECT_CUH
#define ENVMAT_CUDA_EDGES_COLLECT_CUH

#include "common/potential/inputs.h"
#include "cuda/edges/list.cuh"
#include "cuda/forces/sink.cuh"
#include "cuda/search/few_rows.cuh"

/* A finished row, as places that may hold a neighbour: the neighbours themselves, or its slots. */
template <typename Row>
struct found_row {
    const Row &r;
    const struct job &job;
    int32_t first_atom, listed;
    bool unsorted;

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

template <typename Row>
KERNEL_INLINE found_row<Row> places_of(const Row &r, const job &job, const centre &c,
                                       const outcome &found) {
    return {r, job, c.first_atom, found.unsorted ? found.placed : job.descriptor.nnei,
            found.unsorted};
}

/* By a warp. */
template <typename Row>
KERNEL_INLINE void store_edges(const found_row<Row> &e, edge *to) {
    /* Two lanes share an edge if there are no gaps, so that each store fills whole sectors. */
    ROLLED
    for (int32_t half = e.r.lane; e.unsorted && half < 2 * e.listed; half += WARP) {
        const double *d = e.r.d(half / 2);
        const neighbor_label &label = e.r.label(half / 2);
        ((double2 *)to)[half] = {d[half % 2 * 2],
                                 half % 2 ? __hiloint2double(label.type, e.first_atom + label.index)
                                          : d[1]};
    }
    ROLLED
    for (int32_t first = 0; !e.unsorted && first < e.listed; first += WARP) {
        const int32_t n = first + e.r.lane;
        const bool held = n < e.listed && e.holds(n);
        const unsigned lanes = __ballot_sync(ALL_LANES, held);
        if (held)
            to[count_below(lanes, e.r.lane)] = {
                {e.d_at(n)[0], e.d_at(n)[1], e.d_at(n)[2]}, e.atom_at(n), (uint32_t)e.type_at(n)};
        to += __popc(lanes);
    }
}

/* What the consumers of a potential do besides storing rows. */
struct call_duties {
    force_sums sums; /* of all members that run */
    int32_t cleared; /* members whose sums it must clear */
    int32_t ndescriptor;
};

/* `Self` has a `chunk`, and collect<THREADS>(row, job, centre, outcome, thread) for a warp or a
 * block, of which only the last warp knows whether the row is cut. */
template <typename Self>
struct centre_consumer : call_duties {
    static constexpr bool TAKES_SKIN = true;

    __device__ const Self &self() const { return static_cast<const Self &>(*this); }

    __device__ void prepare(const job &job, const report_scratch &, int64_t first,
                            int64_t step) const {
        for (int m = 0; m < cleared; ++m)
            clear_sums(job, sums_of_member(&job, sums, m), first, step);
    }

    __device__ void vacate() const { __syncwarp(); }

    template <neighbor_source, typename Row>
    __device__ __forceinline__ void take(const Row &r, const job &job, const search_scratch &,
                                         const centre &c, const outcome &found) const {
        self().template collect<WARP>(r, job, c, found, r.lane);
    }

    __device__ __forceinline__ void take_together(const row<true> &r, const few_centre &c,
                                                  const outcome &found, int) const {
        self().template collect<FEW_THREADS>(r, c.job, c, found, (int)threadIdx.x);
    }

    __device__ __forceinline__ void take_blank(const job &job, const centre &c, int lane,
                                               int stride) const {
        const edge_chunk &chunk = self().chunk;
        blank_descriptor(&job, c.row, ndescriptor, c.type == FAULTY_ATOM ? (double)NAN : 0, lane,
                         stride);
        if (lane == 0)
            chunk.centres[c.row - chunk.first_row] = {c.row, c.frame, c.first_atom + c.index,
                                                      c.type};
    }
};

/* By one thread. `rank` is the centre's among those of its type. */
KERNEL_INLINE void list_centre(const edge_chunk &chunk, const centre &c, uint32_t rank,
                               int32_t count) {
    const int32_t own = c.row - chunk.first_row;
    chunk.centres[own] = {c.row, c.frame, c.first_atom + c.index, count};
    chunk.by_type[(int64_t)c.type * chunk.nrows + rank] = own;
}

struct edge_collector : centre_consumer<edge_collector> {
    edge_chunk chunk;

    static consumer_room room(const descriptor *) { return {}; }
    __device__ bool needs_slots(const job &job) const { return job.deterministic; }

    template <int THREADS, typename Row>
    __device__ __forceinline__ void collect(const Row &r, const job &job, const centre &c,
                                            const outcome &found, int thread) const {
        if (thread < THREADS - WARP) return;
        const int32_t own = c.row - chunk.first_row;
        const uint32_t rank = r.lane == 0 ? atomicAdd(&chunk.tallied[c.type], 1) : 0;
        store_edges(places_of(r, job, c, found), edges_of(chunk, own));
        if (r.lane != 0) return;
        chunk.notes[own] = {(uint8_t)c.type, found.cut, found.overflows};
        list_centre(chunk, c, rank, found.placed);
    }
};

#endif
