/* The centres that are being worked on, and the scratch that carries them from kernel to kernel.
 *
 * The search leaves each centre's pairs, or its row, at its number in the chunk, and lists the
 * centres of each type. From there on a centre has a position: types follow each other, each
 * starting at a multiple of the granule. PATCH positions make a tile. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_CHUNK_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_CHUNK_CUH

#include "common/forces/accumulator.h"
#include "common/search/displacement.h"
#include "cuda/call.cuh"
#include "cuda/dense/patch.cuh"

constexpr int MOST_SHARERS = 4; /* blocks for a tile; see tile.cuh */

/* Of the kernels in which a warp takes a centre. */
constexpr int CENTRE_WARPS = 4, CENTRE_THREADS = CENTRE_WARPS * WARP;

KERNEL_INLINE int32_t warp_in_grid() {
    return uniform((int32_t)(blockIdx.x * CENTRE_WARPS + threadIdx.x / WARP));
}

/* A neighbour in a stored row. */
struct alignas(16) neighbor_record {
    static constexpr int TYPE_BITS = 8;
    double d[3];
    int32_t atom;    /* in the batch */
    uint32_t labels; /* its type, and above that a bit for each selector that keeps it */

    __device__ double r2() const { return SQUARED_LENGTH(d); }
    __device__ int32_t type() const { return (int32_t)(labels % (1U << TYPE_BITS)); }
    __device__ bool is_kept_by(int32_t selector) const {
        return is_kept(selector, labels >> TYPE_BITS);
    }
};

static_assert(MOST_MODEL_TYPES <= 1 << neighbor_record::TYPE_BITS &&
              MOST_SELECTORS + neighbor_record::TYPE_BITS <= 32);

struct alignas(4) row_note {
    int16_t type;
    bool cut;   /* by the search */
    bool sound; /* for the member that is running */
};

/* A used slot; or, with `atom` -1, all unused slots of a section. */
struct alignas(16) pair_record {
    number d[3], s;
    number slope;   /* of s with r; or how many unused slots there are */
    int32_t atom;   /* in the batch */
    int32_t spline; /* the first B-spline that is not zero: window * WIDEST_WINDOW + place there */
};

struct chunk_centre {
    int32_t row, frame, atom; /* in the batch */
    int32_t count; /* of pairs or neighbours; VIRTUAL_ATOM or FAULTY_ATOM if it has no row */
};

KERNEL_INLINE int32_t index_in_frame(const job &job, const chunk_centre &c) {
    return c.atom - (int32_t)frame_at(&job.layout, c.frame).first_atom;
}

/* Each part's kernels get a copy, with arrays of its own from `pairs` to `embedded_gradient`. With
 * stored rows it has its own `centres` too. */
struct work_chunk {
    int32_t first_row, nrows;
    int32_t granule, sharers, most_pairs, most_neighbors;
    int32_t cluster; /* blocks for a tile's fitting network, or 0; see few_tiles.cuh */
    bool staged;     /* see stage.cuh */

    /* Of each type. The search counts in the tally, the next kernel copies that here, and the last
     * clears it. After stored rows, `tallied` is null. */
    uint32_t *tallied, *counts;
    const unsigned long long *closest; /* the tally's */
    int32_t *by_type;                  /* [type][nrows]: numbers in the chunk */
    chunk_centre *centres;             /* [nrows] */

    neighbor_record *neighbors; /* [nrows][most_neighbors]; null unless rows are stored */
    row_note *notes;
    int2 *places; /* for ordering a part's pairs */

    pair_record *pairs; /* [nrows][most_pairs], in the order of their windows */
    /* [block][most_windows + 1]: a window that the block uses, times 256, plus a bit for each of
     * its patches that it touches. A zero ends them. */
    uint32_t *visits;
    quartet *embedded, *embedded_gradient; /* A and dE/dA: [position][channel_patches * PATCH] */
    word *inputs;    /* operands of the first layer, [tile][patch]; later dE/dD */
    word *hidden[2]; /* operands of the other layers, which take these in turn */
    number
        *slopes[MOST_LAYERS]; /* [position][output]; later dE/d output, if the layer has a skip */
    number *energies;         /* [position][patch of the last layer] */
};

/* The centres from some position to the end of their type. */
struct type_span {
    int32_t type, first_rank;
    int32_t count; /* not above 0 if there are none */
};

/* The counts of the types, of which each lane loads one at once. */
struct type_counter {
    const uint32_t *counts;
    int32_t ntypes, own;

    __device__ type_counter(const uint32_t *counts, int32_t ntypes)
        : counts(counts), ntypes(ntypes), own(load(0)) {}
    __device__ int32_t load(int first) const {
        return first + lane_index() < ntypes ? (int32_t)counts[first + lane_index()] : 0;
    }
};

/* The whole warp calls this. */
KERNEL_INLINE type_span span_at(const type_counter &types, int32_t granule, int32_t position) {
    ROLLED
    for (int first = 0; first < types.ntypes; first += WARP) {
        int32_t count = first ? types.load(first) : types.own;
        int32_t padded = (count + granule - 1) & -granule, end = inclusive_sum(padded);
        unsigned beyond = __ballot_sync(ALL_LANES, position < end);
        if (beyond) {
            int owner = __ffs((int)beyond) - 1;
            int32_t rank = position - __shfl_sync(ALL_LANES, end - padded, owner);
            return {first + owner, rank, __shfl_sync(ALL_LANES, count, owner) - rank};
        }
        position -= __shfl_sync(ALL_LANES, end, WARP - 1);
    }
    return {};
}

/* The channels that are not zero in A, for the closest pair that the call has met so far. Skipping
 * the others changes no bit. The whole warp calls this. */
KERNEL_INLINE int32_t live_channels(const float *onsets, int32_t channels,
                                    const work_chunk &chunk) {
    constexpr int AT_ONCE = 4;
    if (!onsets) return channels;
    const unsigned long long closest = *chunk.closest;
    int32_t live = 0;
    ROLLED
    for (int32_t first = lane_index(); first < channels; first += AT_ONCE * WARP) {
        float onset[AT_ONCE];
        for (int k = 0; k < AT_ONCE; ++k)
            onset[k] = onsets[min(first + k * WARP, channels - 1)];
        const float r2 = __uint_as_float((uint32_t)(~closest >> 32)); /* NaN without a pair */
        for (int k = 0; k < AT_ONCE; ++k)
            live += (first + k * WARP < channels) & !(r2 > onset[k]);
    }
    return uniform(warp_sum(live));
}

/* The counts, for a kernel that may come before they are copied. */
KERNEL_INLINE type_counter early_counts(const work_chunk &chunk, int32_t ntypes) {
    return {chunk.tallied ? chunk.tallied : chunk.counts, ntypes};
}

KERNEL_INLINE int32_t patches_for(int32_t channels) {
    return (channels + PATCH - 1) / PATCH;
}

/* The number in the chunk of the span's centre `k`. */
KERNEL_INLINE int32_t number_at(const work_chunk &chunk, const type_span &span, int k) {
    return chunk.by_type[(int64_t)span.type * chunk.nrows + span.first_rank + k];
}

KERNEL_INLINE pair_record *pairs_of(const work_chunk &chunk, int32_t index) {
    return chunk.pairs + (int64_t)index * chunk.most_pairs;
}

KERNEL_INLINE neighbor_record *neighbors_of(const work_chunk &chunk, int32_t index) {
    return chunk.neighbors + (int64_t)index * chunk.most_neighbors;
}

/* dE/d input, in the fitting network's row. It takes the place of its own tile's inputs, since
 * other tiles may not have been read yet. */
KERNEL_INLINE number *input_gradient(const work_chunk &chunk, const packed_fitting &f,
                                     int64_t row) {
    const uint32_t tile = (uint32_t)row / PATCH, own = (uint32_t)row % PATCH;
    return (number *)(chunk.inputs + (int64_t)tile * f.input_patches * OPERAND_WORDS) +
           own * f.gradient_patches * PATCH;
}

/* The row that a tile's centre has in the fitting network's patches. A lane stores rows r and r + 8
 * together, so each of the blocks that share a tile has both. */
KERNEL_INLINE int row_in_tile(int sharers, int centre) {
    const int half = PATCH / sharers / 2;
    return centre / (2 * half) * half + centre % half + centre / half % 2 * (PATCH / 2);
}

KERNEL_INLINE int64_t fitting_row(const work_chunk &chunk, int32_t position) {
    return position / PATCH * PATCH + row_in_tile(chunk.sharers, position % PATCH);
}

/* The reverse of row_in_tile. */
KERNEL_INLINE int centre_in_row(const work_chunk &chunk, int row) {
    const int half = PATCH / chunk.sharers / 2, lower = row % (PATCH / 2);
    return lower / half * 2 * half + lower % half + row / (PATCH / 2) * half;
}

/* The members' sums follow each other. */
INLINE force_sums sums_of_member(const job &job, force_sums all, int index) {
    return {all.atoms + index * job.layout.natoms, all.part_totals};
}

#endif
