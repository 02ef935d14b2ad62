/* From the neighbours found for a centre to its slots. */
#ifndef ENVMAT_CUDA_SEARCH_SELECT_CUH
#define ENVMAT_CUDA_SEARCH_SELECT_CUH

#include "cuda/search/row.cuh"

/* Neighbours that a lane handles side by side, so that their waits overlap. */
constexpr int SORT_WIDTH = 3;

/* Turns the buckets' sizes into their starts, and returns the largest size. */
template <typename Row>
KERNEL_INLINE int32_t scan_buckets(const Row &r) {
    int32_t before = 0, fullest = 0;
    ROLLED
    for (int first = 0; first < r.at.nbuckets; first += BUCKETS_PER_SCAN) {
        int4 *own = (int4 *)(r.starts() + first) + r.lane, n = *own;
        int32_t sum = n.x + n.y + n.z + n.w, end = before + inclusive_sum(sum), start = end - sum;
        *own = make_int4(start, start + n.x, start + n.x + n.y, end - n.w);
        fullest = max(max(max(n.x, n.y), max(n.z, n.w)), fullest);
        before = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    return warp_max(fullest);
}

/* Whether neighbour number n comes before number k, which has the same r2. */
template <typename Row>
KERNEL_INLINE bool wins_tie(const Row &r, const descriptor &desc, int32_t n, int32_t k) {
    int32_t apart = 0;
    if (desc.ties_by_direction)
        apart = (int32_t)(direction_key(r.d(n), desc.rcut) - direction_key(r.d(k), desc.rcut));
    if (!apart) apart = r.label(n).index - r.label(k).index;
    return apart ? apart < 0 : r.label(n).tiebreak < r.label(k).tiebreak;
}

/* How many neighbours with the same r2 come before number k. They are in the bucket at `start`. */
template <typename Row>
KERNEL_INLINE int32_t rank_among_ties(const Row &r, const descriptor &desc, int32_t k,
                                      int32_t start, int32_t ties) {
    int32_t rank = 0;
    ROLLED
    for (int32_t place = start; ties; ++place) {
        if (r.sorted()[place] != r.label(k).r2_bits) continue;
        rank += wins_tie(r, desc, r.source()[place], k);
        --ties;
    }
    return rank;
}

/* Of equally near ones in a sorted row, the report names the one with the lowest index. */
template <typename Row>
KERNEL_INLINE int32_t nearest_of_sorted(const Row &r, int32_t length, const descriptor &desc) {
    int32_t nearest = r.order()[0];
    ROLLED
    for (int32_t rank = 1; desc.ties_by_direction && rank < length; ++rank) {
        const int32_t k = r.order()[rank];
        if (r.label(k).r2_bits != r.label(nearest).r2_bits) break;
        if (r.label(k).index < r.label(nearest).index) nearest = k;
    }
    return nearest;
}

/* Fills r.order(): a histogram of r2 puts each neighbour in a small bucket, where it finds its
 * rank. Lanes beyond the row's end repeat its last neighbour, and write nothing. */
template <typename Row>
KERNEL_INLINE void sort_row(const Row &r, int32_t length, const descriptor &desc) {
    auto bucket = [&](uint32_t bits) {
        return r.starts() + (int32_t)(__uint_as_float(bits) * r.at.buckets_per_r2);
    };
    auto each_batch = [&](auto visit) {
        __syncwarp();
        ROLLED
        for (int32_t first = 0; first < length; first += SORT_WIDTH * WARP) {
            int32_t k[SORT_WIDTH];
            uint32_t bits[SORT_WIDTH];
            for (int n = 0; n < SORT_WIDTH; ++n) {
                k[n] = first + n * WARP + r.lane;
                bits[n] = r.label(min(k[n], length - 1)).r2_bits;
            }
            visit(k, bits);
        }
        __syncwarp();
    };
    ROLLED
    for (int first = 0; first < r.at.nbuckets; first += BUCKETS_PER_SCAN)
        ((int4 *)(r.starts() + first))[r.lane] = make_int4(0, 0, 0, 0);
    if (r.lane == 0) r.sorted()[length] = UINT32_MAX;

    /* Until the last pass, r.order() holds places within the buckets. */
    each_batch([&](const int32_t *k, const uint32_t *bits) {
        int32_t within[SORT_WIDTH] = {};
        for (int n = 0; n < SORT_WIDTH; ++n)
            if (k[n] < length) within[n] = atomicAdd(bucket(bits[n]), 1);
        for (int n = 0; n < SORT_WIDTH; ++n)
            if (k[n] < length) r.order()[k[n]] = within[n];
    });
    int32_t fullest = scan_buckets(r);
    each_batch([&](const int32_t *k, const uint32_t *bits) {
        int32_t place[SORT_WIDTH];
        for (int n = 0; n < SORT_WIDTH; ++n)
            place[n] = *bucket(bits[n]) + r.order()[min(k[n], length - 1)];
        for (int n = 0; n < SORT_WIDTH; ++n) {
            if (k[n] >= length) continue;
            r.sorted()[place[n]] = bits[n];
            r.source()[place[n]] = k[n];
        }
    });
    /* Looking past a bucket's end does no harm: all that follows is larger. */
    each_batch([&](const int32_t *k, const uint32_t *bits) {
        int32_t start[SORT_WIDTH], nearer[SORT_WIDTH] = {}, ties[SORT_WIDTH] = {};
        for (int n = 0; n < SORT_WIDTH; ++n)
            start[n] = *bucket(bits[n]);
        ROLLED
        for (int32_t step = 0; step < fullest; ++step)
            for (int n = 0; n < SORT_WIDTH; ++n) {
                uint32_t other = r.sorted()[min(start[n] + step, length)];
                nearer[n] += other < bits[n];
                ties[n] += other == bits[n];
            }
        for (int n = 0; n < SORT_WIDTH; ++n) {
            if (k[n] < length && ties[n] > 1)
                nearer[n] += rank_among_ties(r, desc, k[n], start[n], ties[n]);
            if (k[n] < length) r.order()[start[n] + nearer[n]] = k[n];
        }
    });
}

/* Goes through the sorted row, counting types. Every lane calls `visit`, with a neighbour's place
 * in the row, type, rank within the type and rank; or with the rank `length` or more for none. */
template <typename Row, typename Visitor>
KERNEL_INLINE void each_by_rank(const Row &r, int32_t length, Visitor visit) {
    ROLLED
    for (int32_t first = 0; first < length; first += WARP) {
        int32_t rank = first + r.lane, k = r.order()[min(rank, length - 1)], type = r.label(k).type;
        unsigned peers = __match_any_sync(ALL_LANES, rank < length ? type : -1);
        int32_t before = r.counts()[type].found, below = count_below(peers, r.lane);
        __syncwarp();
        if (rank < length && !below) r.counts()[type].found = before + __popc(peers);
        visit(k, type, before + below, rank);
        __syncwarp();
    }
}

template <typename Row>
KERNEL_INLINE descriptor with_own_sections(const Row &r, descriptor desc) {
    desc.section_start = r.sections();
    return desc;
}

/* Returns the new length. The nearest neighbour stays in any case, for the report. */
template <typename Row>
KERNEL_INLINE int32_t drop_hopeless(const Row &r, int32_t length, const descriptor &shared) {
    const descriptor desc = with_own_sections(r, shared);
    __syncwarp();
    sort_row(r, length, desc);
    const int32_t nearest = nearest_of_sorted(r, length, desc);
    each_by_rank(r, length, [&](int32_t k, int32_t type, int32_t rank_in_type, int32_t rank) {
        if (k == nearest || rank >= length || is_selected(&desc, type, rank_in_type, rank)) return;
        atomicAdd(&r.counts()[type].dropped, 1);
        r.label(k).type = -1;
    });
    int32_t kept = 0;
    ROLLED
    for (int32_t first = 0; first < length; first += WARP) {
        int32_t k = min(first + r.lane, length - 1);
        neighbor n = {r.label(k), {r.d(k)[0], r.d(k)[1], r.d(k)[2]}};
        bool stays = first + r.lane < length && n.type >= 0;
        unsigned staying = __ballot_sync(ALL_LANES, stays);
        __syncwarp();
        if (stays) put_neighbor(r, kept + count_below(staying, r.lane), n);
        kept += __popc(staying);
    }
    ROLLED
    for (int t = r.lane; t < desc.ntypes; t += WARP)
        r.counts()[t].found = 0;
    __syncwarp();
    return kept;
}

/* Appends the neighbours of the lanes that are `offered` and within rcut, if there is `room`.
 * If they do not fit, it clears `room` instead. */
template <typename Row>
KERNEL_INLINE void keep_within(const Row &r, int32_t &length, bool &room, real rcut2, neighbor n,
                               bool offered) {
    real r2 = SQUARED_LENGTH(n.d);
    bool within = offered && r2 <= rcut2;
    unsigned lanes = __ballot_sync(ALL_LANES, within);
    room &= length + __popc(lanes) <= r.at.capacity;
    n.r2_bits = __float_as_uint((float)r2);
    if (within && room) put_neighbor(r, length + count_below(lanes, r.lane), n);
    if (room) length += __popc(lanes);
}

template <typename Row>
KERNEL_INLINE void fill_slots(const Row &r, int32_t length, const descriptor &shared,
                              bool may_repeat, outcome &result) {
    const descriptor desc = with_own_sections(r, shared);
    __syncwarp();
    sort_row(r, length, desc);
    bool repeats = false;
    int32_t placed = 0;
    each_by_rank(r, length, [&](int32_t k, int32_t type, int32_t rank_in_type, int32_t rank) {
        if (rank >= length || !is_selected(&desc, type, rank_in_type, rank)) return;
        if (may_repeat && rank) repeats |= r.label(k).index == r.label(r.order()[rank - 1]).index;
        int32_t slot = slot_of(&desc, type, rank_in_type, rank);
        if (slot >= 0) r.slots()[slot] = k;
        placed += slot >= 0;
    });
    result.placed = warp_sum(placed);
    if (length) result.nearest = nearest_of_sorted(r, length, desc);
    if (may_repeat && __any_sync(ALL_LANES, repeats) && !result.fault)
        result.fault = CAUSE_LIST_REPEAT;
}

/* Whether the row names an atom twice. The sort's space serves as a hash set. */
template <typename Row>
KERNEL_INLINE bool has_repeats(const Row &r, int32_t length) {
    int32_t *set = r.starts(); /* and r.sorted() after it */
    const uint32_t size = r.at.nbuckets + r.at.capacity;
    ROLLED
    for (uint32_t k = r.lane; k < size / 4; k += WARP)
        ((int4 *)set)[k] = make_int4(-1, -1, -1, -1);
    __syncwarp();
    bool repeats = false;
    ROLLED
    for (int32_t k = r.lane; k < length; k += WARP) {
        int32_t index = r.label(k).index, seen;
        for (uint32_t at = hash_place(index, size);
             (seen = atomicCAS(&set[at], -1, index)) >= 0 && seen != index;)
            at = at + 1 < size ? at + 1 : 0;
        repeats |= seen >= 0;
    }
    return __any_sync(ALL_LANES, repeats);
}

/* Settles a row in which every neighbour has a slot, without sorting it. Returns false, having
 * changed nothing, for any other. */
template <typename Row>
KERNEL_INLINE bool keep_all(const Row &r, int32_t length, const descriptor &shared, bool may_repeat,
                            outcome &result) {
    const descriptor desc = with_own_sections(r, shared);
    __syncwarp();
    if (length > desc.nnei || (may_repeat && has_repeats(r, length))) return false;
    unsigned long long best = 0; /* ~key */
    int32_t nearest = 0;
    ROLLED
    for (int32_t k = r.lane; k < length; k += WARP) {
        const neighbor_label n = r.label(k);
        atomicAdd(&r.counts()[n.type].found, 1);
        unsigned long long key = ~((unsigned long long)n.r2_bits << 32 | (uint32_t)n.index);
        if (key > best) nearest = k;
        best = MAX(key, best);
    }
    __syncwarp();
    bool fits = true;
    ROLLED
    for (int t = r.lane; t < desc.ntypes; t += WARP)
        fits &= !r.counts()[t].dropped && section_holds(&desc, t, r.counts()[t].found);
    if (!__all_sync(ALL_LANES, fits)) {
        ROLLED
        for (int t = r.lane; t < desc.ntypes; t += WARP)
            r.counts()[t].found = 0;
        return false;
    }
    int winner = __ffs((int)__ballot_sync(ALL_LANES, best == warp_max(best))) - 1;
    result.nearest = __shfl_sync(ALL_LANES, nearest, winner);
    result.placed = length;
    result.unsorted = true;
    return true;
}

#endif
