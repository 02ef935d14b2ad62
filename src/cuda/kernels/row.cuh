/* A warp's row: the neighbours found for one centre, their order, and the slots that they get.
 *
 * It lies in shared memory, or in uint64_temp if nnei is too large for that. When it is full, the
 * neighbours that cannot get a slot are dropped, so its size depends on the model alone. */
#ifndef ENVMAT_CUDA_ROW_CUH
#define ENVMAT_CUDA_ROW_CUH

#include "cuda/kernels/group.cuh"



#include <type_traits>

constexpr int BUCKETS_PER_SCAN = 4 * WARP;

/* The runs of atoms that a search is going through, two from each lane. */
struct run_table {
    int4 shift_and_offset[2 * WARP];
    uint32_t image_and_tag[2 * WARP];
};

/* What a warp has seen in its rows so far. */
struct findings {
    unsigned long long closest; /* as in the tally */
    int32_t cut_rows, max_neighbors;
};

/* Byte offsets. From `stage` on, the space serves the run table, then the sort, then the stores. */
struct row_layout {
    int32_t capacity, nbuckets;
    float buckets_per_r2;
    uint32_t d[3], key, tiebreak, type, slots, by_type, dropped, most, found;
    uint32_t ends, sorted, source, order;
    uint32_t stage, bytes;
};

static row_layout lay_out_row(const model *m, bool on_chip) {
    row_layout at = {};
    auto take = [&at](size_t bytes) {
        uint32_t start = at.bytes;
        at.bytes += (uint32_t)round_up(bytes, 16);
        return start;
    };
    /* After dropping, nnei neighbours and the nearest are left, and a warp's worth must fit. */
    size_t capacity = round_up(MAX(m->nnei + MAX(WARP + 1, m->nnei / 4), 160), 8);
    size_t entry = on_chip ? sizeof(int16_t) : sizeof(int32_t);
    at.capacity = (int32_t)capacity;
    at.nbuckets = (int32_t)round_up(capacity / 2, BUCKETS_PER_SCAN);
    at.buckets_per_r2 = ((float)at.nbuckets - 0.5F) / (float)squared_cutoff(m->rcut);
    for (uint32_t &component : at.d)
        component = take(capacity * sizeof(real));
    at.key = take(capacity * sizeof(uint64_t));
    at.tiebreak = take(capacity * sizeof(uint32_t));
    at.type = take(capacity * sizeof(int16_t));
    at.slots = take(padded_slots(m) * entry);
    at.by_type = take(m->ntypes * sizeof(int32_t));
    at.dropped = take(m->ntypes * sizeof(int32_t));
    at.most = take(m->ntypes * sizeof(int32_t));
    at.found = take(sizeof(findings));
    at.stage = take(sizeof(int32_t)); /* the end of bucket -1 */
    at.ends = take(at.nbuckets * sizeof(int32_t));
    at.sorted = take(capacity * sizeof(uint64_t));
    at.source = take(capacity * entry);
    at.order = take(capacity * entry);
    at.bytes = MAX(at.bytes, at.stage + (uint32_t)(WARP * 3 * m->ncol * sizeof(real)));
    return at;
}

template <bool ON_CHIP>
struct row {
    using entry = typename std::conditional<ON_CHIP, int16_t, int32_t>::type;
    const row_layout &at;
    char *base;

    __device__ real *d(int k) const { return (real *)(base + at.d[k]); }
    __device__ uint64_t *key() const { return (uint64_t *)(base + at.key); }
    /* Orders equal keys: the image in a search, the place in a list of candidates. */
    __device__ uint32_t *tiebreak() const { return (uint32_t *)(base + at.tiebreak); }
    __device__ int16_t *type() const { return (int16_t *)(base + at.type); }
    __device__ entry *slots() const { return (entry *)(base + at.slots); } /* -1 if unused */
    __device__ int32_t *by_type() const { return (int32_t *)(base + at.by_type); }
    __device__ int32_t *dropped() const { return (int32_t *)(base + at.dropped); }
    __device__ int32_t *most() const { return (int32_t *)(base + at.most); } /* of any row so far */
    __device__ findings *found() const { return (findings *)(base + at.found); }
    __device__ run_table *runs() const { return (run_table *)(base + at.stage); }
    __device__ int32_t *ends() const { return (int32_t *)(base + at.ends); }
    __device__ uint64_t *sorted() const { return (uint64_t *)(base + at.sorted); }
    __device__ entry *source() const { return (entry *)(base + at.source); }
    __device__ entry *order() const { return (entry *)(base + at.order); }
    __device__ real *stage() const { return (real *)(base + at.stage); }
    __device__ int32_t index(int32_t k) const { return ((const int32_t *)key())[2 * k]; }
};

struct neighbor {
    real d[3];
    uint64_t key;
    uint32_t tiebreak;
    int32_t type;
};

template <typename Row>
KERNEL_INLINE void put_neighbor(const Row &r, int32_t k, const neighbor &n) {
    for (int c = 0; c < 3; ++c)
        r.d(c)[k] = n.d[c];
    r.key()[k] = n.key;
    r.tiebreak()[k] = n.tiebreak;
    r.type()[k] = (int16_t)n.type;
}

/* What became of a row; the same in every lane. */
struct outcome {
    int32_t total, placed; /* neighbours within rcut, and slots used */
    int32_t nearest;       /* its place in the row */
    fault_cause fault;
};

/* Fills r.order(): a histogram of r2 puts each key in a small bucket, where it finds its rank. */
template <typename Row>
KERNEL_INLINE void sort_row(const Row &r, int32_t length) {
    const int lane = lane_index();
    float scale = r.at.buckets_per_r2;
    auto bucket_end = [&](uint64_t key) {
        return r.ends() + (int32_t)(__uint_as_float((uint32_t)(key >> 32)) * scale);
    };
    ROLLED for (int k = lane; k < r.at.nbuckets / 4; k += WARP)
        ((int4 *)r.ends())[k] = make_int4(0, 0, 0, 0);
    if (lane == 0) r.ends()[-1] = 0;
    __syncwarp();
    ROLLED for (int32_t k = lane; k < length; k += WARP)
        atomicAdd(bucket_end(r.key()[k]), 1);
    __syncwarp();
    ROLLED for (int32_t k = lane, before = 0; k < r.at.nbuckets / 4; k += WARP) {
        int4 n = ((int4 *)r.ends())[k];
        int32_t sum = n.x + n.y + n.z + n.w, end = before + inclusive_sum(sum), start = end - sum;
        ((int4 *)r.ends())[k] = make_int4(start, start + n.x, start + n.x + n.y, end - n.w);
        before = __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    __syncwarp();
    ROLLED for (int32_t k = lane; k < length; k += WARP) {
        uint64_t key = r.key()[k];
        int32_t place = atomicAdd(bucket_end(key), 1);
        r.sorted()[place] = key;
        r.source()[place] = k;
    }
    __syncwarp();
    ROLLED for (int32_t place = lane; place < length; place += WARP) {
        uint64_t key = r.sorted()[place];
        int32_t k = r.source()[place], first = bucket_end(key)[-1], end = *bucket_end(key);
        int32_t rank = first, equal = 0;
        ROLLED for (int32_t other = first; other < end; ++other) {
            rank += r.sorted()[other] < key;
            equal += r.sorted()[other] == key;
        }
        ROLLED for (int32_t other = first; other < end && equal > 1; ++other)
            rank += r.sorted()[other] == key && r.tiebreak()[r.source()[other]] < r.tiebreak()[k];
        r.order()[rank] = k;
    }
    __syncwarp();
}

/* Counts the lanes' types into `counts`, and returns how many of its type came before a lane. */
KERNEL_INLINE int32_t count_types(int32_t *counts, int32_t type, bool present) {
    unsigned peers = __match_any_sync(ALL_LANES, present ? type : -1);
    int32_t before = present ? counts[type] : 0, below = count_below(peers);
    __syncwarp();
    if (present && !below) counts[type] = before + __popc(peers);
    __syncwarp();
    return before + below;
}

/* Returns the new length. The nearest neighbour stays in any case, for the report. */
template <typename Row>
KERNEL_INLINE int32_t drop_hopeless(Row r, int32_t length, const model *m) {
    const int lane = lane_index();
    /* The sort overwrites the run table. */
    constexpr int WORDS = sizeof(run_table) / sizeof(uint32_t) / WARP;
    uint32_t saved[WORDS], *runs = (uint32_t *)r.runs() + lane;
    __syncwarp();
    for (int k = 0; k < WORDS; ++k)
        saved[k] = runs[k * WARP];
    __syncwarp();
    sort_row(r, length);
    ROLLED for (int32_t first = 0; first < length; first += WARP) {
        int32_t rank = first + lane, k = rank < length ? r.order()[rank] : 0;
        int32_t type = rank < length ? r.type()[k] : 0;
        int32_t rank_in_type = count_types(r.by_type(), type, rank < length);
        if (rank == 0 || rank >= length || is_selected(m, type, rank_in_type, rank)) continue;
        atomicAdd(&r.dropped()[type], 1);
        r.type()[k] = -1;
    }
    __syncwarp();
    int32_t kept = 0;
    ROLLED for (int32_t first = 0; first < length; first += WARP) {
        int32_t k = MIN(first + lane, length - 1);
        neighbor n = {{r.d(0)[k], r.d(1)[k], r.d(2)[k]}, r.key()[k], r.tiebreak()[k], r.type()[k]};
        bool stays = first + lane < length && n.type >= 0;
        unsigned staying = __ballot_sync(ALL_LANES, stays);
        __syncwarp();
        if (stays) put_neighbor(r, kept + count_below(staying), n);
        kept += __popc(staying);
    }
    ROLLED for (int t = lane; t < m->ntypes; t += WARP)
        r.by_type()[t] = 0;
    for (int k = 0; k < WORDS; ++k)
        runs[k * WARP] = saved[k];
    __syncwarp();
    return kept;
}

/* Appends the neighbours of the lanes that are `offered` and within rcut. */
template <typename Row>
KERNEL_INLINE void keep_within(const Row &r, int32_t &length, const model *m, real rcut2,
                               neighbor n, int32_t index, bool offered) {
    real r2 = SQUARED_LENGTH(n.d);
    bool within = offered && r2 <= rcut2;
    unsigned lanes = __ballot_sync(ALL_LANES, within);
    if (length + __popc(lanes) > r.at.capacity) length = drop_hopeless(r, length, m);
    n.key = neighbor_key(r2, (uint32_t)index);
    if (within) put_neighbor(r, length + count_below(lanes), n);
    length += __popc(lanes);
}

template <typename Row>
KERNEL_INLINE void fill_slots(const Row &r, int32_t length, const model *m, bool may_repeat, outcome &result) {
    const int lane = lane_index();
    __syncwarp();
    sort_row(r, length);
    bool repeats = false;
    ROLLED for (int32_t first = 0; first < length; first += WARP) {
        int32_t rank = first + lane, k = r.order()[MIN(rank, length - 1)], type = r.type()[k];
        int32_t rank_in_type = count_types(r.by_type(), type, rank < length), slot = -1;
        if (rank < length && is_selected(m, type, rank_in_type, rank)) {
            slot = slot_of(m, type, rank_in_type, rank);
            if (may_repeat && rank) repeats |= r.index(k) == r.index(r.order()[rank - 1]);
        }
        if (slot >= 0) r.slots()[slot] = k;
        result.placed += __popc(__ballot_sync(ALL_LANES, slot >= 0));
    }
    if (length) result.nearest = r.order()[0];
    if (__any_sync(ALL_LANES, repeats) && !result.fault) result.fault = CAUSE_LIST_REPEAT;
}

#endif
