/* The three sources of a centre's neighbours. */
#ifndef ENVMAT_CUDA_SEARCH_SOURCES_CUH
#define ENVMAT_CUDA_SEARCH_SOURCES_CUH

#include "cuda/search/select.cuh"
#include "cuda/search/skin.cuh"

#include <cuda_pipeline_primitives.h>

/* Candidates that a lane loads before it looks at the first. */
constexpr int SEARCH_WIDTH = 2, FILTER_WIDTH = 4;

/* What the search for a centre's neighbours starts from. It comes into shared memory while the row
 * before is being sorted and written. */
struct centre_inputs {
    atom own;
    struct home home;
    struct grid grid;
    row_place place;
    candidate_row candidates;
};

template <neighbor_source SOURCE, bool SKIN>
KERNEL_INLINE void request_inputs(centre_inputs &b, const job &job, const search_scratch &s,
                                  uint32_t row, int lane) {
    constexpr int PIECE = sizeof(int4), HOME = offsetof(centre_inputs, home),
                  GRID = offsetof(centre_inputs, grid);
    static_assert(offsetof(centre_inputs, place) <= WARP * PIECE, "a lane fetches each piece");
    row_place place = place_of(job.layout, row, lane);
    int32_t i = place.first_atom + place.index, at = lane * PIECE;
    const char *from = at < HOME   ? (const char *)&s.atoms[i]
                       : at < GRID ? (const char *)&s.homes[i] - HOME
                                   : (const char *)&s.grids[place.frame] - GRID;
    bool wanted = at < HOME || (at < GRID ? SOURCE == FROM_SEARCH : SOURCE != FROM_CANDIDATES);
    __syncwarp();
    if (wanted && at < (int)offsetof(centre_inputs, place))
        __pipeline_memcpy_async((char *)&b + at, from + at, PIECE);
    __pipeline_commit();
    if (lane == 0) b.place = place;
    if (SKIN && lane * WARP < s.list_room)
        prefetch(s.lists + (int64_t)row * s.list_room + lane * WARP);
    if (SOURCE == FROM_SLOTS) prefetch_nlist(job, row, lane);
    if (SOURCE != FROM_CANDIDATES) return;
    candidate_row candidates = candidates_of(&job, row);
    if (lane == 0) b.candidates = candidates;
    if (lane * WARP < candidates.count + WARP && candidates.count)
        prefetch(candidates.entries + min(lane * WARP, candidates.count - 1));
}

KERNEL_INLINE void await_inputs() {
    __pipeline_wait_prior(0);
    __syncwarp();
}

/* In 16-byte loads, which the compiler would split up to leave out the padding. */
KERNEL_INLINE atom load_whole(const atom *from) {
    int4 words[sizeof(atom) / sizeof(int4)];
    for (size_t k = 0; k < sizeof(atom) / sizeof(int4); ++k)
        words[k] = __ldg((const int4 *)from + k);
    atom a;
    memcpy(&a, words, sizeof a);
    return a;
}

/* A search's progress. Each round gives every lane a line of bins, and takes two runs from it. */
struct walk {
    uint32_t first_line;
    int32_t skipped; /* bins of the lane's line that earlier rounds took */
    bool done;
};

/* The atoms of the run list, numbered from 0. Each lane knows where its two runs start. */
struct run_numbers {
    uint32_t starts[2]; /* beyond all atoms for an empty run */
    int32_t total;
};

/* Fills the run list for the round `w`, and moves `w` on. */
template <typename Row>
KERNEL_INLINE run_numbers list_runs(const Row &r, const search_scratch &s, const centre_inputs &b,
                                    walk &w) {
    const grid *g = &b.grid;
    const home &h = b.home;
    const int32_t *starts = s.starts + directory_start(b.place.first_atom, b.place.frame);
    steps across = steps_in_reach(g, &h, 0), up = steps_in_reach(g, &h, 1);
    uint32_t column = up.last - up.first + 1, lines = (across.last - across.first + 1) * column;
    uint32_t number = w.first_line + r.lane;
    line l = open_line(g, &h, across.first + (int32_t)(number / column),
                       up.first + (int32_t)(number % column), w.skipped);
    if (number >= lines) l.remaining = 0;
    w.skipped += l.remaining;
    run runs[2] = {};
    for (run &next : runs)
        if (l.remaining > 0) next = next_run(g, starts, &l);
    w.skipped -= l.remaining;
    if (!__any_sync(ALL_LANES, l.remaining > 0))
        w = {w.first_line + WARP, 0, w.first_line + WARP >= (uint32_t)uniform((int32_t)lines)};

    int32_t count = runs[0].count + runs[1].count, start = inclusive_sum(count) - count;
    int place = count_below(__ballot_sync(ALL_LANES, runs[0].count), r.lane) +
                count_below(__ballot_sync(ALL_LANES, runs[1].count), r.lane);
    run_numbers numbers = {{UINT32_MAX, UINT32_MAX},
                           __shfl_sync(ALL_LANES, start + count, WARP - 1)};
    __syncwarp();
    for (int k = 0; k < 2; ++k) {
        const run &own = runs[k];
        if (!own.count) continue;
        r.runs()->shift_and_offset[place] =
            make_int4(own.image[0] + h.wrap[0], own.image[1] + h.wrap[1], own.image[2] + h.wrap[2],
                      b.place.first_atom + own.first - start);
        r.runs()->image_and_tag[place++] = encode_image(g, own.image) << TAG_BITS | own.tag;
        numbers.starts[k] = start;
        start += own.count;
    }
    __syncwarp();
    return numbers;
}

/* Few atoms of a large frame meet an image, and adding a translation of zero changes no bit. */
KERNEL_INLINE void displace(const atom &to, const atom &from, const int32_t cells[3],
                            const real (*cell)[3], real d[3]) {
    for (int k = 0; k < 3; ++k)
        d[k] = to.x[k] - from.x[k];
    if (!__any_sync(ALL_LANES, cells[0] | cells[1] | cells[2])) return;
    const real shift[3] = {(real)cells[0], (real)cells[1], (real)cells[2]};
    for (int k = 0; k < 3; ++k)
        d[k] += TRANSLATION(shift, cell, k);
}

/* Deals the runs' atoms out evenly, from number `first` on. Returns where it stopped: at the end,
 * or earlier if the row is full. */
template <typename Row, typename Keeper>
KERNEL_INLINE int32_t scan_runs(const Row &r, int32_t &length, const search_scratch &s, real rcut2,
                                const centre_inputs &b, run_numbers numbers, int32_t first,
                                Keeper keep) {
    const atom own = b.own;
    const int32_t own_index = b.place.index;
    int runs_begun = warp_sum((numbers.starts[0] < first) + (numbers.starts[1] < first));
    ROLLED
    for (bool room = true; room && first < numbers.total;) {
        atom others[SEARCH_WIDTH];
        int4 wraps[SEARCH_WIDTH], bases[SEARCH_WIDTH];
        uint32_t labels[SEARCH_WIDTH];
        for (int n = 0; n < SEARCH_WIDTH; ++n) {
            /* A bit for each lane at which a run starts. These shifts give 0 from 32 on. */
            int32_t lowest = first + n * WARP;
            unsigned heads = warp_or(__funnelshift_lc(0, 1, numbers.starts[0] - lowest) |
                                     __funnelshift_lc(0, 1, numbers.starts[1] - lowest));
            int own_run = runs_begun + __popc(heads << (WARP - 1 - r.lane)) - 1;
            runs_begun += __popc(heads);
            bases[n] = r.runs()->shift_and_offset[own_run];
            labels[n] = r.runs()->image_and_tag[own_run];
            int32_t place = bases[n].w + min(lowest + r.lane, numbers.total - 1);
            others[n] = load_whole(&s.binned[place]);
            wraps[n] = __ldg(&s.binned_wraps[place]);
        }
        for (int n = 0; n < SEARCH_WIDTH; ++n) {
            const int32_t cells[3] = {bases[n].x - wraps[n].x, bases[n].y - wraps[n].y,
                                      bases[n].z - wraps[n].z};
            neighbor next = {{0, others[n].id, labels[n] >> TAG_BITS, wraps[n].w & TYPE_MASK}};
            displace(others[n], own, cells, b.grid.cell, next.d);
            bool itself = !((others[n].id ^ own_index) | cells[0] | cells[1] | cells[2]);
            bool stranger = (uint32_t)wraps[n].w >> TAG_SHIFT != labels[n] % (1 << TAG_BITS);
            const bool offered = (first + r.lane < numbers.total) & !itself & !stranger;
            keep_within(r, length, room, rcut2, next, offered);
            if (room) keep(offered, next, bases[n], first + r.lane);
            if (room) first += WARP;
        }
    }
    return first;
}

/* For a row that has just overflowed; common/search/selection.h says why. A twin joins the row. */
template <typename Row>
KERNEL_INLINE bool finds_twin(const Row &r, int32_t &length, const descriptor &desc,
                              const search_scratch &s, const centre_inputs &b) {
    static_assert(TWIN_TRIES == WARP);
    bool found = false;
    uint32_t dropped = 0; /* grows at each overflow, and so moves the tries on */
    ROLLED
    for (int32_t k = r.lane; k < length; k += WARP)
        found |= coincident(SQUARED_LENGTH(r.d(k)), desc.protection);
    if (__any_sync(ALL_LANES, found)) return true;
    ROLLED
    for (int t = 0; t < desc.ntypes; ++t)
        dropped += r.counts()[t].dropped;
    const uint32_t turn = dropped > 4 * (uint32_t)r.at.capacity ? dropped : 0;
    const int32_t j = twin_candidate(b.place.index, turn + r.lane, b.place.natoms);
    const atom other = s.atoms[b.place.first_atom + j];
    const bool twin = j != b.place.index && other.id >= 0 &&
                      coincident(plain_r2(&other, &b.own), desc.protection);
    const unsigned twins = __ballot_sync(ALL_LANES, twin);
    neighbor n = {{0, j, 0, other.id}};
    for (int k = 0; k < 3; ++k)
        n.d[k] = other.x[k] - b.own.x[k];
    bool room = true;
    keep_within(r, length, room, squared_cutoff(desc.rcut), n, r.lane == __ffs((int)twins) - 1);
    return twins;
}

/* With a SKIN, it also makes the row's list if that is due. */
template <bool SKIN, typename Row>
KERNEL_INLINE int32_t search_row(const Row &r, const job &job, const search_scratch &s, real rcut2,
                                 const centre_inputs &b) {
    const bool makes_list = SKIN && uniform(b.home.list_length) == LIST_TO_MAKE;
    list_writer list = {makes_list ? s.lists + (int64_t)b.place.row * s.list_room : nullptr};
    auto keep = [&](bool offered, const neighbor &n, int4 base, int32_t number) {
        if (!SKIN || !list.entries) return;
        const int32_t *wrap = b.home.wrap;
        const int32_t image[3] = {base.x - wrap[0], base.y - wrap[1], base.z - wrap[2]};
        list.append(s, r.lane,
                    offered && SQUARED_LENGTH(n.d) <= squared_cutoff(job.descriptor.rcut + s.skin),
                    base.w + number - b.place.first_atom, image);
    };
    int32_t length = 0, first = 0;
    ROLLED
    for (walk w = {}; !w.done;) {
        walk next = w;
        run_numbers numbers = list_runs(r, s, b, next);
        first = scan_runs(r, length, s, rcut2, b, numbers, first, keep);
        if (first >= numbers.total) {
            w = next;
            first = 0;
            continue;
        }
        /* This overwrites the run list, so the round is listed again. */
        length = drop_hopeless(r, length, job.descriptor);
        if (!finds_twin(r, length, job.descriptor, s, b)) continue;
        list.entries = nullptr;
        break;
    }
    if (makes_list && r.lane == 0)
        s.homes[b.place.first_atom + b.place.index].list_length =
            list.entries ? list.length : NO_LIST;
    return length;
}

template <typename Row>
KERNEL_INLINE int32_t filter_row(const Row &r, const job &job, const search_scratch &s, real rcut2,
                                 const centre_inputs &b, outcome &result) {
    const atom own = b.own, *atoms = s.atoms + b.place.first_atom;
    const int32_t *entries = b.candidates.entries + r.lane;
    const uint32_t count = uniform(b.candidates.count), own_index = b.place.index,
                   natoms = b.place.natoms;
    int32_t length = 0;
    bool outside = false;
    uint32_t ahead[FILTER_WIDTH];
    auto read_ahead = [&](uint32_t first) {
        for (int n = 0; n < FILTER_WIDTH; ++n)
            ahead[n] = first + n * WARP + r.lane < count ? __ldcs(entries + first + n * WARP) : 0;
    };
    read_ahead(0);
    ROLLED
    for (uint32_t first = 0; first < count;) {
        uint32_t index[FILTER_WIDTH];
        atom others[FILTER_WIDTH];
        for (int n = 0; n < FILTER_WIDTH; ++n) {
            index[n] = ahead[n] & job.list.mask;
            outside |= index[n] >= natoms;
            if (index[n] >= natoms || first + n * WARP + r.lane >= count) index[n] = own_index;
            others[n] = load_whole(&atoms[index[n]]);
        }
        read_ahead(first + FILTER_WIDTH * WARP);
        bool room = true;
        for (int n = 0; n < FILTER_WIDTH; ++n) {
            neighbor next = {{0, (int32_t)index[n], first + r.lane, others[n].id}};
            for (int k = 0; k < 3; ++k)
                next.d[k] = others[n].x[k] - own.x[k];
            keep_within(r, length, room, rcut2, next, (index[n] != own_index) & (next.type >= 0));
            if (room) first += WARP;
        }
        if (room) continue;
        length = drop_hopeless(r, length, job.descriptor);
        read_ahead(first);
    }
    if (__any_sync(ALL_LANES, outside)) result.fault = CAUSE_LIST_INDEX;
    if (b.candidates.listing == ROW_MALFORMED) result.fault = CAUSE_LIST_ROW;
    return length;
}

template <typename Row>
KERNEL_INLINE void take_slots(const Row &r, const job &job, const search_scratch &s, real rcut2,
                              const centre_inputs &b, outcome &result) {
    const row_place c = b.place;
    unsigned long long best = 0; /* ~key */
    int32_t best_slot = 0, placed = 0;
    bool outside = false;
    auto given = [&](int slot) {
        return slot < job.descriptor.nnei ? read_integer(&job.arrays[IN_NLIST], c.row, slot) : -1;
    };
    auto atom_at = [&](int64_t j) {
        return load_whole(&s.atoms[c.first_atom + (j >= 0 && j < c.natoms ? j : c.index)]);
    };
    /* Indices are read two turns ahead, and atoms one. */
    int64_t next = given(r.lane), after_next = given(r.lane + WARP);
    atom next_atom = atom_at(next);
    ROLLED
    for (int slot = r.lane; slot < job.descriptor.nnei; slot += WARP) {
        const int64_t j = next;
        const atom other = next_atom;
        next_atom = atom_at(next = after_next);
        after_next = given(slot + 2 * WARP);
        outside |= j < -1 || j >= c.natoms;
        if (j < 0 || j >= c.natoms || other.id < 0) continue;
        neighbor n = {{0, (int32_t)j, 0, other.id}};
        slot_displacement(&job, &b.grid, c.row, slot, &other, &b.own, n.d);
        put_neighbor(r, slot, n);
        r.slots()[slot] = slot;
        ++placed;
        real r2 = SQUARED_LENGTH(n.d);
        if (!(r2 <= rcut2)) continue;
        atomicAdd(&r.counts()[other.id].found, 1);
        unsigned long long key = ~neighbor_key(r2, (uint32_t)j);
        if (key > best) best_slot = slot;
        best = MAX(key, best);
    }
    result.placed = warp_sum(placed);
    int winner = __ffs((int)__ballot_sync(ALL_LANES, best == warp_max(best))) - 1;
    result.nearest = __shfl_sync(ALL_LANES, best_slot, winner);
    if (__any_sync(ALL_LANES, outside)) result.fault = CAUSE_LIST_INDEX;
}

#endif
