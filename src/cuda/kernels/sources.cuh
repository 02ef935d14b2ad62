/* The three sources of a centre's neighbours. */
#ifndef ENVMAT_CUDA_SOURCES_CUH
#define ENVMAT_CUDA_SOURCES_CUH

#include "cuda/kernels/row.cuh"

struct centre {
    frame_span frame;
    int32_t index;
    atom own;

    __device__ int64_t row() const { return frame.first_row + index; }
};

/* Each lane brings a run; their atoms are dealt out evenly, whatever the lengths of the runs. */
template <typename Row>
KERNEL_INLINE void scan_runs(const Row &r, int32_t &length, const job &job, const scratch &s,
                             real rcut2, const centre &c, const home &h, const run &own) {
    const grid *g = &s.grids[c.frame.index];
    real cell[3][3];
    for (int k = 0; k < 9; ++k)
        cell[k / 3][k % 3] = __ldg(&g->cell[k / 3][k % 3]);
    bool shifted = own.image[0] | own.image[1] | own.image[2];
    uint32_t label = encode_image(g, own.image) << TAG_BITS | own.tag;
    int32_t end = inclusive_sum(own.count), total = __shfl_sync(ALL_LANES, end, WARP - 1);
    int32_t offset = own.first - (end - own.count);
    unsigned unshifted = __ballot_sync(ALL_LANES, !shifted);
#pragma unroll 1
    for (int32_t first = 0; first < total; first += WARP) {
        int32_t number = MIN(first + lane_index(), total - 1), owner = 0;
        for (int step = WARP / 2; step; step /= 2)
            if (__shfl_sync(ALL_LANES, end, owner + step - 1) <= number) owner += step;
        int64_t place = c.frame.first_atom + (number + __shfl_sync(ALL_LANES, offset, owner));
        const atom other = s.binned[place];
        const int4 wraps = s.binned_wraps[place];
        const int32_t wrap[3] = {wraps.x, wraps.y, wraps.z};
        real shift[3];
        for (int k = 0; k < 3; ++k)
            shift[k] = (real)(__shfl_sync(ALL_LANES, own.image[k] + h.wrap[k], owner) - wrap[k]);
        uint32_t run_label = __shfl_sync(ALL_LANES, label, owner);

        neighbor n = {{}, 0, run_label >> TAG_BITS, wraps.w & TYPE_MASK};
        for (int k = 0; k < 3; ++k)
            n.d[k] = DISPLACEMENT(other.x[k], c.own.x[k], shift, cell, k);
        bool itself = other.id == c.index && unshifted >> owner & 1;
        bool stranger = (uint32_t)wraps.w >> TAG_SHIFT != run_label % (1 << TAG_BITS);
        keep_within(r, length, &job.model, rcut2, n, other.id,
                    first + lane_index() < total && !itself && !stranger);
    }
}

template <typename Row>
KERNEL_INLINE int32_t search_row(const Row &r, const job &job, const scratch &s, real rcut2,
                                 const centre &c) {
    const grid *g = &s.grids[c.frame.index];
    const home h = s.homes[c.frame.first_atom + c.index];
    const int32_t *starts = s.starts + table_start(c.frame.first_atom, c.frame.index);
    steps across = steps_in_reach(g, &h, 0), up = steps_in_reach(g, &h, 1);
    uint32_t column = up.last - up.first + 1, lines = (across.last - across.first + 1) * column;
    int32_t length = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < lines; first += WARP) {
        uint32_t number = first + lane_index();
        line l = open_line(g, &h, across.first + (int32_t)(number / column),
                           up.first + (int32_t)(number % column));
        if (number >= lines) l.remaining = 0;
        while (__any_sync(ALL_LANES, l.remaining > 0)) {
            run own = {};
            if (l.remaining > 0) own = next_run(g, starts, &l);
            scan_runs(r, length, job, s, rcut2, c, h, own);
        }
    }
    return length;
}

template <typename Row>
KERNEL_INLINE int32_t filter_row(const Row &r, const job &job, const scratch &s, real rcut2,
                                 const centre &c, candidate_row candidates, outcome &result) {
    const atom *atoms = s.atoms + c.frame.first_atom;
    auto entry = [&](uint32_t k) {
        return k < (uint32_t)candidates.count ? candidates.entries[k] & job.list.mask : c.index;
    };
    int32_t length = 0;
    bool outside = false;
    uint32_t next = entry(lane_index());
#pragma unroll 1
    for (uint32_t first = 0; first < (uint32_t)candidates.count; first += WARP) {
        int32_t j = next < (uint32_t)c.frame.natoms ? (int32_t)next : c.index;
        outside |= (uint32_t)j != next;
        const atom other = atoms[j];
        next = entry(first + WARP + lane_index());
        neighbor n = {{}, 0, first + lane_index(), other.id};
        for (int k = 0; k < 3; ++k)
            n.d[k] = other.x[k] - c.own.x[k];
        keep_within(r, length, &job.model, rcut2, n, j, j != c.index && other.id >= 0);
    }
    if (__any_sync(ALL_LANES, outside)) result.fault = CAUSE_LIST_INDEX;
    if (candidates.listing == ROW_MALFORMED) result.fault = CAUSE_LIST_ROW;
    return length;
}

template <typename Row>
KERNEL_INLINE void take_slots(const Row &r, const job &job, const scratch &s, real rcut2,
                              const centre &c, outcome &result) {
    const atom *atoms = s.atoms + c.frame.first_atom;
    unsigned long long best = 0; /* ~key */
    int32_t best_slot = 0, placed = 0;
    bool outside = false;
    __syncwarp();
#pragma unroll 1
    for (int slot = lane_index(); slot < job.model.nnei; slot += WARP) {
        int64_t j = read_integer(&job.arrays[IN_NLIST], c.row(), slot);
        outside |= j < -1 || j >= c.frame.natoms;
        if (j < 0 || j >= c.frame.natoms) continue;
        const atom other = atoms[j];
        if (other.id < 0) continue;
        neighbor n = {{}, 0, 0, other.id};
        slot_displacement(&job, &s.grids[c.frame.index], c.row(), slot, &other, &c.own, n.d);
        real r2 = SQUARED_LENGTH(n.d);
        n.key = neighbor_key(r2, (uint32_t)j);
        put_neighbor(r, slot, n);
        r.slots()[slot] = slot;
        ++placed;
        if (!(r2 <= rcut2)) continue;
        atomicAdd(&r.by_type()[other.id], 1);
        if (~n.key > best) best_slot = slot;
        best = MAX(~n.key, best);
    }
    result.placed = warp_sum(placed);
    int winner = __ffs((int)__ballot_sync(ALL_LANES, best == warp_max(best))) - 1;
    result.nearest = __shfl_sync(ALL_LANES, best_slot, winner);
    if (__any_sync(ALL_LANES, outside)) result.fault = CAUSE_LIST_INDEX;
}

#endif
