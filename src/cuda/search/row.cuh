/* A warp's row: the neighbours found for one centre, their order, and the slots that they get.
 *
 * It lies in shared memory, or in uint64_temp if nnei is too large for that. When it is full, the
 * neighbours that cannot get a slot are dropped, so its size depends on the descriptor alone. */
#ifndef ENVMAT_CUDA_SEARCH_ROW_CUH
#define ENVMAT_CUDA_SEARCH_ROW_CUH

#include "cuda/search/scratch.cuh"

#include <type_traits>

constexpr int BUCKETS_PER_SCAN = 4 * WARP, ROW_ALIGNMENT = 128;

/* The runs of atoms that a search is going through, two from each lane. */
struct run_list {
    int4 shift_and_offset[2 * WARP];
    uint32_t image_and_tag[2 * WARP];
};

/* Of each type. */
struct alignas(16) type_counts {
    int32_t found, dropped; /* of this row's neighbours within rcut: still in it, and no longer */
    int32_t most;           /* in any row so far */
};

/* All of a neighbour but d. */
struct alignas(16) neighbor_label {
    uint32_t r2_bits; /* as float32 */
    int32_t index;
    uint32_t tiebreak; /* orders equal keys: the image in a search, the place among candidates */
    int32_t type;
};

struct neighbor : neighbor_label {
    real d[3];
};

/* The bytes that a row's consumer wants beside it. */
struct consumer_room {
    uint32_t own;
    /* These lie over the labels and the sort's space, which lets more warps fit on the chip. The
     * consumer may write them once it has read the labels, and until the search calls vacate. */
    uint32_t overlay;
};

/* Byte offsets; the neighbours' d come first. From `work` on, the space serves the run list and
 * then the sort. */
struct row_layout {
    int32_t capacity, nbuckets;
    float buckets_per_r2;
    uint32_t slots, counts, sections;
    uint32_t own, labels;
    uint32_t work, starts, sorted, source, order;
    uint32_t bytes;
};

/* For a row that `threads` fill side by side. */
static inline row_layout lay_out_row(const descriptor *desc, consumer_room room, bool on_chip,
                                     int threads = WARP) {
    row_layout at = {};
    auto take = [&at](size_t bytes) {
        uint32_t start = at.bytes;
        at.bytes += (uint32_t)round_up(bytes, 16);
        return start;
    };
    /* After dropping, nnei neighbours and the nearest are left, and one per thread must fit. */
    size_t capacity = round_up(MAX(desc->nnei + MAX(threads + 1, desc->nnei / 8), 160), 4);
    size_t entry = on_chip ? sizeof(int16_t) : sizeof(int32_t);
    at.capacity = (int32_t)capacity;
    at.nbuckets = (int32_t)round_up(capacity / 2, BUCKETS_PER_SCAN);
    at.buckets_per_r2 = ((float)at.nbuckets - 0.5F) / (float)squared_cutoff(desc->rcut);
    take((capacity + 1) * 3 * sizeof(real));
    at.slots = take(padded_slots(desc) * entry);
    at.counts = take(desc->ntypes * sizeof(type_counts));
    at.sections = take((desc->nsections + 1) * sizeof(int32_t));
    at.own = take(room.own);
    at.bytes = (uint32_t)round_up(at.bytes, ROW_ALIGNMENT);
    at.labels = take((capacity + 1) * sizeof(neighbor_label));
    at.work = at.starts = take(at.nbuckets * sizeof(int32_t));
    at.sorted = take((capacity + 1) * sizeof(uint32_t));
    at.source = take(capacity * entry);
    at.order = take(capacity * entry);
    at.bytes = MAX(at.bytes, at.labels + room.overlay);
    at.bytes = (uint32_t)round_up(at.bytes, ROW_ALIGNMENT);
    return at;
}

template <bool ON_CHIP>
struct row {
    using entry = std::conditional_t<ON_CHIP, int16_t, int32_t>;
    const row_layout &at;
    char *base;
    int lane;

    __device__ real *d(int32_t k) const { return (real *)base + 3 * k; }
    __device__ neighbor_label &label(int32_t k) const {
        return ((neighbor_label *)(base + at.labels))[k];
    }
    /* Each slot's neighbour. Unused ones have a blank, which lies past the others. */
    __device__ entry *slots() const { return (entry *)(base + at.slots); }
    __device__ int32_t blank() const { return at.capacity; }
    __device__ type_counts *counts() const { return (type_counts *)(base + at.counts); }
    __device__ int32_t *sections() const { return (int32_t *)(base + at.sections); }
    __device__ run_list *runs() const { return (run_list *)(base + at.work); }
    __device__ int32_t *starts() const { return (int32_t *)(base + at.starts); }
    __device__ uint32_t *sorted() const { return (uint32_t *)(base + at.sorted); }
    __device__ entry *source() const { return (entry *)(base + at.source); }
    __device__ entry *order() const { return (entry *)(base + at.order); }
    __device__ char *own() const { return base + at.own; }
    __device__ char *overlay() const { return base + at.labels; }
};

template <typename Row>
KERNEL_INLINE void put_neighbor(const Row &r, int32_t k, const neighbor &n) {
    for (int c = 0; c < 3; ++c)
        r.d(k)[c] = n.d[c];
    r.label(k) = n;
}

/* What became of a row; the same in every lane. */
struct outcome {
    int32_t placed;  /* slots used */
    int32_t nearest; /* its place in the row */
    fault_cause fault;
    bool unsorted; /* the slots are not filled in: the first `placed` neighbours have them all */
    bool cut, overflows; /* set by check_row; the second in place of the first, if rows are open */
};

/* A row's centre, as a consumer gets it. */
struct centre : row_place {
    int32_t type; /* VIRTUAL_ATOM or FAULTY_ATOM if it has no row */
};

#endif
