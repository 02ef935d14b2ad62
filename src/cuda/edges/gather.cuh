/* All the edges of a centre whose row overflowed. A block finds them anew, a batch at a time, so no
 * number of them needs more memory, and a call that only enqueues loses none. It is slow, and so
 * the host makes rows longer once it has learnt of the need. */
#ifndef ENVMAT_CUDA_EDGES_GATHER_CUH
#define ENVMAT_CUDA_EDGES_GATHER_CUH

#include "cuda/edges/list.cuh"
#include "cuda/search/few_rows.cuh"

constexpr int GATHERED_EDGES = 1024;

struct edge_source {
    search_scratch search;
    bool binned; /* which a small call is not */
};

template <typename Offer>
KERNEL_INLINE void offer_binned(const search_scratch &s, const frame_span &frame, int32_t i,
                                Offer offer) {
    const grid *g = &s.grids[frame.index];
    const home h = s.homes[frame.first_atom + i];
    const atom own = s.atoms[frame.first_atom + i];
    const int32_t *starts = s.starts + directory_start(frame.first_atom, frame.index);
    const steps across = steps_in_reach(g, &h, 0), up = steps_in_reach(g, &h, 1);
    const int32_t column = up.last - up.first + 1,
                  lines = (across.last - across.first + 1) * column;
    for (int32_t n = (int32_t)threadIdx.x / WARP; n < lines; n += blockDim.x / WARP)
        for (line l = open_line(g, &h, across.first + n / column, up.first + n % column, 0);
             l.remaining > 0;) {
            const run span = next_run(g, starts, &l);
            for (int32_t k = lane_index(); k < span.count; k += WARP) {
                const atom other = s.binned[frame.first_atom + span.first + k];
                const int4 wrap = s.binned_wraps[frame.first_atom + span.first + k];
                const int32_t cells[3] = {span.image[0] + h.wrap[0] - wrap.x,
                                          span.image[1] + h.wrap[1] - wrap.y,
                                          span.image[2] + h.wrap[2] - wrap.z};
                if (wrap.w >> TAG_SHIFT == span.tag)
                    offer(own, other, other.id, wrap.w & TYPE_MASK, cells, g->cell);
            }
        }
}

template <typename Offer>
KERNEL_INLINE void offer_all_atoms(const job &job, const frame_span &frame, int32_t i,
                                   Offer offer) {
    const lattice l = lattice_of(&job, &frame);
    few_centre c = {
        {}, job, l, frame_input(&job, &frame, IN_COORD), frame_input(&job, &frame, IN_ATYPE)};
    c.own = c.load(i, c.span);
    for (int32_t j = (int32_t)threadIdx.x; j < frame.natoms; j += blockDim.x) {
        extent seen;
        const atom other = c.load(j, seen);
        if (other.id < 0) continue;
        const image_box box = images_in_reach(c, seen);
        for (uint32_t image = 0; image < box.size(); ++image) {
            int32_t cells[3];
            box.shift_of(image, cells);
            offer(c.own, other, j, other.id, cells, l.cell);
        }
    }
}

template <typename Offer>
KERNEL_INLINE void offer_candidates(const job &job, const search_scratch &s,
                                    const frame_span &frame, int32_t i, Offer offer) {
    const candidate_row row = candidates_of(&job, frame.first_row + i);
    const atom *atoms = s.atoms + frame.first_atom;
    const int32_t cells[3] = {};
    const real no_cell[3][3] = {};
    for (int32_t k = (int32_t)threadIdx.x; k < row.count; k += blockDim.x) {
        const int32_t j = (int32_t)((uint32_t)row.entries[k] & job.list.mask);
        if (atoms[j].id >= 0) offer(atoms[i], atoms[j], j, atoms[j].id, cells, no_cell);
    }
}

/* Batches are ranges of this, and are sorted by it, so that sums have the same order on every run.
 */
KERNEL_INLINE uint64_t gathering_key(const edge &e, double rcut) {
    return (uint64_t)direction_key(e.d, rcut) << 31 | (uint32_t)e.atom;
}

/* Returns how many edges have a key from `low` to before `end`, and stores those that fit. */
static __device__ __noinline__ int32_t gather_range(const job &job, const edge_source &from,
                                                    const chunk_centre &c, uint64_t low,
                                                    uint64_t end, edge *to) {
    __shared__ int32_t count;
    const frame_span frame = frame_at(&job.layout, c.frame);
    const int32_t i = index_in_frame(job, c);
    auto offer = [&](const atom &own, const atom &other, int32_t j, int32_t type,
                     const int32_t *cells, const real(*cell)[3]) {
        const real shift[3] = {(real)cells[0], (real)cells[1], (real)cells[2]};
        edge e = {{}, (int32_t)frame.first_atom + j, (uint32_t)type};
        for (int k = 0; k < 3; ++k)
            e.d[k] = DISPLACEMENT(other.x[k], own.x[k], shift, cell, k);
        if (!(e.r2() <= squared_cutoff(job.descriptor.rcut)) ||
            !((j ^ i) | cells[0] | cells[1] | cells[2]))
            return;
        const uint64_t key = gathering_key(e, job.descriptor.rcut);
        const int32_t place = key >= low && key < end ? atomicAdd(&count, 1) : GATHERED_EDGES;
        if (place < GATHERED_EDGES) to[place] = e;
    };
    __syncthreads();
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    if (job.source == FROM_CANDIDATES)
        offer_candidates(job, from.search, frame, i, offer);
    else if (from.binned)
        offer_binned(from.search, frame, i, offer);
    else
        offer_all_atoms(job, frame, i, offer);
    __syncthreads();
    return count;
}

/* Goes through a centre's edges. The whole block makes each call, and `room` holds two batches. */
struct edge_batches {
    static constexpr uint64_t KEYS = (uint64_t)1 << 62;
    edge *room;
    uint64_t low = 0, span = KEYS;
    bool repeats = false; /* the caller's list names a neighbour twice */

    __device__ bool done() const { return low >= KEYS; }

    /* Returns the length of the next batch, which lies at `room`. */
    __device__ int32_t next(const job &job, const edge_source &from, const chunk_centre &c) {
        edge *found = room + GATHERED_EDGES;
        int32_t count;
        while ((count = gather_range(job, from, c, low, low + span, found)) > GATHERED_EDGES &&
               span > 1)
            span /= 2;
        low += span;
        if (count < GATHERED_EDGES / 4 && low % (2 * span) == 0) span *= 2;
        count = min(count, GATHERED_EDGES);
        bool twice = false;
        for (int32_t n = (int32_t)threadIdx.x; n < count; n += blockDim.x) {
            const uint64_t own = gathering_key(found[n], job.descriptor.rcut);
            int32_t rank = 0;
            for (int32_t k = 0; k < count; ++k) {
                const uint64_t key = gathering_key(found[k], job.descriptor.rcut);
                rank += key < own + (k < n);
                twice |= key == own && k != n;
            }
            room[rank] = found[n];
        }
        repeats |= __syncthreads_or(twice) && job.source == FROM_CANDIDATES;
        return count;
    }
};

#endif
