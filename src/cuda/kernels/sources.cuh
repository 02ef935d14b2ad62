/* The three sources of a centre's neighbours. */
#ifndef ENVMAT_CUDA_SOURCES_CUH
#define ENVMAT_CUDA_SOURCES_CUH

#include "cuda/kernels/row.cuh"

/* In 16-byte loads, which the compiler would split up to leave out the padding. */
KERNEL_INLINE atom load_whole(const atom *from) {
    int4 words[sizeof(atom) / sizeof(int4)];
    for (size_t k = 0; k < sizeof(atom) / sizeof(int4); ++k)
        words[k] = __ldg((const int4 *)from + k);
    atom a;
    memcpy(&a, words, sizeof a);
    return a;
}

struct centre : row_place {
    atom own;
};

/* The atoms of the run table, numbered from 0. Each lane knows where its two runs start. */
struct run_numbers {
    uint32_t starts[2]; /* beyond all atoms for an empty run */
    int32_t total;
};

/* A search's progress. Each round gives every lane a line of bins, and takes two runs from it. */
struct walk {
    uint32_t first_line;
    int32_t skipped; /* bins of the lane's line that earlier rounds took */
    bool done;
};

KERNEL_INLINE run_numbers list_runs(run_table *table, const scratch &s, const centre &c, walk &w) {
    const grid *g = &s.grids[c.frame];
    const home h = s.homes[c.first_atom + c.index];
    const int32_t *starts = s.starts + table_start(c.first_atom, c.frame);
    steps across = steps_in_reach(g, &h, 0), up = steps_in_reach(g, &h, 1);
    uint32_t column = up.last - up.first + 1, lines = (across.last - across.first + 1) * column;
    uint32_t number = w.first_line + lane_index();
    line l = open_line(g, &h, across.first + (int32_t)(number / column),
                       up.first + (int32_t)(number % column), w.skipped);
    if (number >= lines) l.remaining = 0;
    w.skipped += l.remaining;
    run runs[2] = {};
    for (run &next : runs)
        if (l.remaining > 0) next = next_run(g, starts, &l);
    w.skipped -= l.remaining;
    if (!__any_sync(ALL_LANES, l.remaining > 0)) w = {w.first_line + WARP, 0, w.first_line + WARP >= uniform(lines)};

    int32_t count = runs[0].count + runs[1].count, start = inclusive_sum(count) - count;
    int place = count_below(__ballot_sync(ALL_LANES, runs[0].count)) +
                count_below(__ballot_sync(ALL_LANES, runs[1].count));
    run_numbers numbers = {{UINT32_MAX, UINT32_MAX}, __shfl_sync(ALL_LANES, start + count, WARP - 1)};
    __syncwarp();
    for (int k = 0; k < 2; ++k) {
        const run &own = runs[k];
        if (!own.count) continue;
        table->shift_and_offset[place] =
            make_int4(own.image[0] + h.wrap[0], own.image[1] + h.wrap[1], own.image[2] + h.wrap[2],
                      c.first_atom + own.first - start);
        table->image_and_tag[place++] = encode_image(g, own.image) << TAG_BITS | own.tag;
        numbers.starts[k] = start;
        start += own.count;
    }
    __syncwarp();
    return numbers;
}

/* Deals the atoms out evenly, whatever the lengths of the runs. */
template <typename Row>
KERNEL_INLINE void scan_runs(const Row &r, int32_t &length, const job &job, const scratch &s,
                             real rcut2, const centre &c, run_numbers numbers) {
    real cell[3][3];
    for (int k = 0; k < 9; ++k)
        cell[k / 3][k % 3] = s.grids[c.frame].cell[k / 3][k % 3];
    int runs_begun = 0;
    ROLLED for (int32_t first = 0; first < numbers.total; first += WARP) {
        /* A bit for each lane at which a run starts. These shifts give 0 from 32 on. */
        unsigned heads = warp_or(__funnelshift_lc(0, 1, numbers.starts[0] - first) |
                                 __funnelshift_lc(0, 1, numbers.starts[1] - first));
        int own_run = runs_begun + __popc(heads << (WARP - 1 - lane_index())) - 1;
        runs_begun += __popc(heads);
        const int4 base = r.runs()->shift_and_offset[own_run];
        const uint32_t label = r.runs()->image_and_tag[own_run];
        int32_t place = base.w + MIN(first + lane_index(), numbers.total - 1);
        const atom other = load_whole(&s.binned[place]);
        const int4 wraps = s.binned_wraps[place];
        const int32_t cells[3] = {base.x - wraps.x, base.y - wraps.y, base.z - wraps.z};
        const real shift[3] = {(real)cells[0], (real)cells[1], (real)cells[2]};

        neighbor n = {{}, 0, label >> TAG_BITS, wraps.w & TYPE_MASK};
        for (int k = 0; k < 3; ++k)
            n.d[k] = DISPLACEMENT(other.x[k], c.own.x[k], shift, cell, k);
        bool itself = other.id == c.index && !(cells[0] | cells[1] | cells[2]);
        bool stranger = (uint32_t)wraps.w >> TAG_SHIFT != label % (1 << TAG_BITS);
        keep_within(r, length, &job.model, rcut2, n, other.id,
                    first + lane_index() < numbers.total && !itself && !stranger);
    }
}

template <typename Row>
KERNEL_INLINE int32_t search_row(const Row &r, const job &job, const scratch &s, real rcut2,
                                 const centre &c) {
    int32_t length = 0;
    ROLLED for (walk w = {}; !w.done;)
        scan_runs(r, length, job, s, rcut2, c, list_runs(r.runs(), s, c, w));
    return length;
}

template <typename Row>
KERNEL_INLINE int32_t filter_row(const Row &r, const job &job, const scratch &s, real rcut2,
                                 const centre &c, candidate_row candidates, outcome &result) {
    const atom *atoms = s.atoms + c.first_atom;
    auto entry = [&](uint32_t k) {
        return k < (uint32_t)candidates.count ? candidates.entries[k] & job.list.mask : c.index;
    };
    int32_t length = 0;
    bool outside = false;
    uint32_t next = entry(lane_index());
    ROLLED for (uint32_t first = 0; first < (uint32_t)candidates.count; first += WARP) {
        int32_t j = next < (uint32_t)c.natoms ? (int32_t)next : c.index;
        outside |= (uint32_t)j != next;
        const atom other = load_whole(&atoms[j]);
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
    const atom *atoms = s.atoms + c.first_atom;
    unsigned long long best = 0; /* ~key */
    int32_t best_slot = 0, placed = 0;
    bool outside = false;
    __syncwarp();
    ROLLED for (int slot = lane_index(); slot < job.model.nnei; slot += WARP) {
        int64_t j = read_integer(&job.arrays[IN_NLIST], c.row, slot);
        outside |= j < -1 || j >= c.natoms;
        if (j < 0 || j >= c.natoms) continue;
        const atom other = atoms[j];
        if (other.id < 0) continue;
        neighbor n = {{}, 0, 0, other.id};
        slot_displacement(&job, &s.grids[c.frame], c.row, slot, &other, &c.own, n.d);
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
