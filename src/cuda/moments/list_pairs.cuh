/* From a centre's neighbours to one part's pair records, in the order of their windows.
 *
 * They come as entries: first `listed` places that may hold a neighbour, and then one for each
 * section's unused slots. A source of entries derives from entry_list, and has these too:
 *   holds(n), type_at(n), d_at(n), atom_at(n)   about a place
 *   filled()                                    room on the chip for a count of each section, and
 * one more spline_and_place()                          room for an int2 for each entry
 */
#ifndef ENVMAT_CUDA_MOMENTS_LIST_PAIRS_CUH
#define ENVMAT_CUDA_MOMENTS_LIST_PAIRS_CUH

#include "cuda/moments/pair.cuh"

constexpr int32_t NO_SPLINE = INT32_MAX;

struct entry_list {
    const packed_tables &tables;
    const packed_section *sections; /* of the centre's type */
    int32_t listed;
    crowding_limit limit;

    __device__ int32_t count() const { return listed + tables.nsections; }
};

KERNEL_INLINE entry_list entries_for(const packed_tables &t, int32_t type, int32_t listed) {
    return {t, t.sections + type * t.nsections, listed, t.types[type].limit};
}

template <typename Entries>
KERNEL_INLINE int32_t unused_slots(const Entries &e, int section) {
    return e.sections[section].slots - e.filled()[section];
}

KERNEL_INLINE int32_t window_code(const packed_tables &t, uint32_t spline) {
    uint32_t window = t.window == WIDEST_WINDOW ? spline / (WIDEST_WINDOW - SPLINE_ORDER)
                                                : spline / (WIDEST_WINDOW / 2 - SPLINE_ORDER);
    return (int32_t)(spline + window * (WIDEST_WINDOW - t.window_step));
}

/* The record of place `n`, which also counts for its section and adds to `crowding`. */
template <typename Entries>
KERNEL_INLINE pair_record look_up(const Entries &e, int32_t n, int32_t &crowding) {
    pair_record pair = {{}, 0, 0, -1, NO_SPLINE};
    if (n >= e.listed || !e.holds(n)) return pair;
    const packed_section section = e.sections[e.type_at(n)];
    measure_pair(e.tables, e.d_at(n), pair);
    pair.atom = e.atom_at(n);
    if (section.home >= 0) atomicAdd(&e.filled()[section.home], 1);
    if (!section.varies) return pair;
    pair.spline = window_code(e.tables, find_spline(e.tables, section, pair.s));
    crowding += crowding_of(e.limit, (float)pair.s);
    return pair;
}

/* The record of a section's unused slots, once all places have been looked up. */
template <typename Entries>
KERNEL_INLINE pair_record unused_pair(const Entries &e, int section) {
    const bool adds =
        section < e.tables.nsections && e.sections[section].count && unused_slots(e, section);
    if (!adds) return {{}, 0, 0, -1, NO_SPLINE};
    return {{},
            0,
            (number)unused_slots(e, section),
            -1,
            window_code(e.tables, e.sections[section].first)};
}

/* Thread `first` of `step` finds the B-splines of its share of the neighbours. */
template <typename Entries>
KERNEL_INLINE void look_up_neighbors(const Entries &e, int first, int step, int32_t &crowding) {
    ROLLED
    for (int32_t round = 0; round < e.listed; round += step) { /* so that a warp stays together */
        const int32_t n = round + first, spline = look_up(e, n, crowding).spline;
        if (n < e.listed) e.spline_and_place()[n].x = spline;
        __syncwarp();
    }
}

/* A warp gives each entry that adds something its place, and returns how many there are. Within a
 * window they keep their order, so a sorted row gives the same sums on every run. */
template <typename Entries>
KERNEL_INLINE int32_t order_by_window(const Entries &e, int lane) {
    int2 *entries = e.spline_and_place();
    ROLLED
    for (int u = lane; u < e.tables.nsections; u += WARP)
        entries[e.listed + u].x = unused_pair(e, u).spline;
    __syncwarp();
    constexpr int32_t NO_WINDOW = NO_SPLINE / WIDEST_WINDOW;
    int32_t placed = 0;
    ROLLED
    for (int32_t window = e.sections[0].first / e.tables.window_step; window != NO_WINDOW;) {
        int32_t next = NO_WINDOW;
        ROLLED
        for (int32_t first = 0; first < e.count(); first += WARP) {
            int32_t own =
                first + lane < e.count() ? entries[first + lane].x / WIDEST_WINDOW : NO_WINDOW;
            unsigned lanes = __ballot_sync(ALL_LANES, own == window);
            if (own == window) entries[first + lane].y = placed + count_below(lanes, lane);
            if (own > window) next = min(own, next);
            placed += __popc(lanes);
        }
        window = -warp_max(-next);
    }
    return placed;
}

/* With its padding, since the cache would have to fetch what a store leaves out. */
KERNEL_INLINE void store_whole(pair_record *to, const pair_record &pair) {
    word words[sizeof pair / sizeof(word)] = {};
    memcpy(words, &pair, offsetof(pair_record, spline) + sizeof pair.spline);
    for (size_t k = 0; k < sizeof pair / sizeof(word); ++k)
        ((word *)to)[k] = words[k];
}

template <typename Entries>
KERNEL_INLINE void write_pairs(const Entries &e, pair_record *pairs, int first, int step) {
    ROLLED
    for (int32_t n = first; n < e.count(); n += step) {
        pair_record pair = {{}, 0, 0, -1, e.spline_and_place()[n].x};
        if (pair.spline == NO_SPLINE) continue;
        if (n < e.listed) {
            measure_pair(e.tables, e.d_at(n), pair);
            pair.atom = e.atom_at(n);
        } else {
            pair.slope = (number)unused_slots(e, n - e.listed);
        }
        store_whole(pairs + e.spline_and_place()[n].y, pair);
    }
}

/* A warp does all of that in one pass, if each type has a single window. */
template <typename Entries>
KERNEL_INLINE int32_t write_in_one_window(const Entries &e, pair_record *pairs, int lane,
                                          int32_t &crowding) {
    int32_t placed = 0;
    auto append = [&](const pair_record &pair) {
        const unsigned lanes = __ballot_sync(ALL_LANES, pair.spline != NO_SPLINE);
        if (pair.spline != NO_SPLINE) store_whole(pairs + placed + count_below(lanes, lane), pair);
        placed += __popc(lanes);
    };
    ROLLED
    for (int32_t round = 0; round < e.listed; round += WARP)
        append(look_up(e, round + lane, crowding));
    __syncwarp();
    ROLLED
    for (int round = 0; round < e.tables.nsections; round += WARP)
        append(unused_pair(e, round + lane));
    return placed;
}

struct listed_pairs {
    int32_t count; /* in the first warp */
    bool crowded;
};

/* By THREADS threads, which are a warp or a block, and of which this is number `thread`. Any warp
 * may know that the centre counts as `crowded` whatever its neighbours. */
template <int THREADS, typename Entries>
KERNEL_INLINE listed_pairs list_pairs(const Entries &e, pair_record *pairs, int thread,
                                      bool crowded) {
    auto meet = [] { THREADS == WARP ? __syncwarp() : __syncthreads(); };
    ROLLED
    for (int u = thread; u <= e.tables.nsections; u += THREADS)
        e.filled()[u] = 0;
    meet();
    int32_t crowding = 0, count = 0;
    if (THREADS == WARP && e.tables.most_windows == 1) {
        count = write_in_one_window(e, pairs, thread, crowding);
        return {count, crowded || warp_sum(crowding) >= CROWDED};
    }
    look_up_neighbors(e, thread, THREADS, crowding);
    crowding = crowded ? (int32_t)CROWDED : warp_sum(crowding);
    if (THREADS > WARP && lane_index() == 0) atomicAdd(&e.filled()[e.tables.nsections], crowding);
    meet();
    if (THREADS > WARP) crowding = e.filled()[e.tables.nsections];
    if (THREADS == WARP || thread < WARP) count = order_by_window(e, thread);
    meet();
    write_pairs(e, pairs, thread, THREADS);
    return {count, crowding >= CROWDED};
}

#endif
