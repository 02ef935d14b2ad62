/* What the two tile kernels share. A block takes one centre at a time, and tile t belongs to warp
 * t % 8 throughout. Keys and values lie in shared memory, as many tiles at a time as fit. */
#ifndef ENVMAT_CUDA_ATTENTION_TILES_CUH
#define ENVMAT_CUDA_ATTENTION_TILES_CUH

#include "cuda/attention/chunk.cuh"

#ifdef EVM_FOR_WARPGROUPS
#include "cuda/attention/group_products.cuh"
#else
#include "cuda/attention/warp_products.cuh"
#endif

constexpr int TILE_OWNERS = 8, ATTENTION_THREADS = TILE_OWNERS * WARP;
constexpr bool STAGES_WEIGHTS = TEAM_WARPS > 1;
constexpr float LOG2_E = 1.4426950408889634F, LN_2 = 0.6931471805599453F;

/* A layer's matrices on the tape. The first three are halves, of rows that are UNIT long. */
enum { QUERIES, KEYS, VALUES, NORMED, TAPE_MATRICES };

/* A neighbour's numbers for one layer. */
struct alignas(32) row_notes {
    /* Inverse lengths by matrix. A negative one is the floor's, and has no gradient. */
    float inverses[TAPE_MATRICES];
    float offset; /* what its scores lose before they become exponents of 2, and then sum to 1 */
    float along;  /* on the way back: its weights times their gradient */
};

/* A centre's tape is G, and then its layers. */
INLINE int64_t layer_tape_bytes(const packed_attention &a, int64_t tiles) {
    return tiles *
           ((TAPE_MATRICES * a.patches + a.surplus) * CELL_BYTES + PATCH * sizeof(row_notes));
}

INLINE int64_t whole_tape_bytes(const packed_attention &a, int64_t tiles) {
    return tiles * a.patches * CELL_BYTES + a.layers.nlayers * layer_tape_bytes(a, tiles);
}

/* A block's room holds two matrices, and a quartet for each key with each tile of a rectangle. */
INLINE int64_t tile_room_bytes(const packed_attention &a, int64_t tiles) {
    return 2 * tiles * a.patches * CELL_BYTES + TILE_OWNERS * TILE_OWNERS * PATCH * sizeof(quartet);
}

/* Of the weights at the start of shared memory. The way up has both slots, and the way back one. */
INLINE int staged_bytes(const packed_attention &a, bool back) {
    const int queries = query_slot(a.patches, a.surplus), keys = key_slot(a.patches);
    return STAGES_WEIGHTS * (back ? MAX(queries, keys) : queries + keys) * CELL_BYTES;
}

/* A warp's part in the work on a range of tiles. If only its team has one, it goes through the
 * motions on the last, and neither loads nor stores that tile's rows. */
struct tile_turn {
    int tile;
    bool owns, joins;
};

struct tile_range {
    int first, count;

    /* For the first TILE_OWNERS. */
    __device__ __forceinline__ tile_turn turn() const {
        const int warp = uniform((int32_t)threadIdx.x / WARP),
                  leader = warp / TEAM_WARPS * TEAM_WARPS;
        const auto place = [&](int owner) { return (owner - first) & (TILE_OWNERS - 1); };
        bool joins = false;
        for (int k = 0; k < TEAM_WARPS; ++k)
            joins |= place(leader + k) < count;
        return {first + min(place(warp), count - 1), place(warp) < count, joins};
    }
};

/* The size of equal ranges of at most `most` tiles. */
KERNEL_INLINE int even_size(int tiles, int most) {
    if (tiles <= most) return tiles;
    const int ranges = (tiles + most - 1) / most;
    return (tiles + ranges - 1) / ranges;
}

template <typename Patch, int P>
KERNEL_INLINE void load_own(Patch (&x)[P], tile_turn t, const char *from) {
    memset(x, 0, sizeof x);
    if (t.owns) load_row(x, from);
}

template <term_range RANGE, int P>
KERNEL_INLINE void multiply(cell (&result)[P], halves (&a)[P], const char *weights) {
    memset(result, 0, sizeof result);
    add_multiplied<RANGE>(result, a, weights);
}

template <int P, bool BACK>
struct tiled_centre {
    static constexpr int TILE_BYTES = P * CELL_BYTES;
    const packed_attention &a;
    const attention_chunk &chunk;
    copier &copies;
    const attended_row row;
    const int tiles;
    const attended_record *records;
    char *tape, *room;

    __device__ __forceinline__ tiled_centre(const packed_attention &a, const attention_chunk &chunk,
                                            copier &copies, int64_t number)
        : a(a), chunk(chunk), copies(copies), row(chunk.rows[number]),
          tiles(uniform((row.count + PATCH - 1) / PATCH)),
          records(chunk.records + number * chunk.most),
          tape(chunk.tapes + number * whole_tape_bytes(a, chunk.most / PATCH)),
          room(chunk.rooms + blockIdx.x * tile_room_bytes(a, chunk.most / PATCH)) {}

    template <typename Work>
    __device__ __forceinline__ void each_tile(Work work) const {
        ROLLED
        for (int first = 0; first < tiles; first += TILE_OWNERS) {
            const tile_turn t = tile_range{first, tiles - first}.turn();
            if (t.joins) work(t);
        }
    }

    __device__ int neighbor(tile_turn t, int r) const { return t.tile * PATCH + row_in_cell(r); }
    __device__ quartet pairing_of(int neighbor) const {
        const float4 own = __ldg((const float4 *)&records[neighbor].pairing);
        return {{own.x, own.y, own.z, own.w}};
    }

    /* G is the NORMED of layer -1. */
    __device__ char *matrix(int layer, int which, int tile) const {
        const int start =
            layer < 0 ? 0
                      : layer * (int)layer_tape_bytes(a, tiles) + (1 + which) * tiles * TILE_BYTES;
        return tape + (start + tile * TILE_BYTES);
    }
    __device__ char *surplus(int layer, int tile) const {
        return matrix(layer, TAPE_MATRICES, 0) + tile * a.surplus * CELL_BYTES;
    }
    __device__ row_notes &notes(int layer, tile_turn t, int r) const {
        return ((row_notes *)surplus(layer, tiles))[neighbor(t, r)];
    }
    /* One lane of each row writes its notes. */
    __device__ static bool writes_notes(tile_turn t) { return t.owns && lane_index() % 4 == 0; }

    __device__ char *tile_memory() const { return chip_memory() + staged_bytes(a, BACK); }
    __device__ const float *vector(int layer, int which) const {
        return a.vectors + vector_start(P, a.surplus, layer, which);
    }
    __device__ float scale(int layer, int product) const {
        return __ldg(a.scales + layer * TILE_PRODUCTS + product);
    }

    __device__ const char *stored_weights(int layer, int product) const {
        const tile_weights &all = STAGES_WEIGHTS ? a.for_groups : a.for_warps;
        return (BACK ? all.backward : all.forward) +
               product_start(P, a.surplus, layer, product) * CELL_BYTES;
    }
    __device__ static int slot_of(int product) { return !BACK && product >= BY_KEY; }
    __device__ char *staged_weights(int product) const {
        const int within = product == BY_SURPLUS ? P * P
                           : product == BY_VALUE ? key_slot(P) / 2
                                                 : 0;
        return chip_memory() + (slot_of(product) * query_slot(P, a.surplus) + within) * CELL_BYTES;
    }

    /* The queries' weights come with their surplus, and the keys' with the values'. */
    __device__ __forceinline__ void request_weights(int layer, int product) const {
        const int patches = product == BY_QUERY ? query_slot(P, a.surplus)
                            : product == BY_KEY ? key_slot(P)
                                                : P * P;
        copies.request(slot_of(product), staged_weights(product), stored_weights(layer, product),
                       patches * CELL_BYTES);
    }

    __device__ __forceinline__ const char *weights(int layer, int product) const {
        copies.await(slot_of(product));
        return STAGES_WEIGHTS ? staged_weights(product) : stored_weights(layer, product);
    }

    /* Tiles of keys go to tile_memory, and their values to `apart` bytes on. */
    __device__ __forceinline__ void request_keys(int layer, tile_range keys, int apart) const {
        copies.request_pair(tile_memory(), apart, matrix(layer, KEYS, keys.first),
                            tiles * TILE_BYTES, keys.count * TILE_BYTES);
    }

    /* From NORMED to the layer's outputs. */
    __device__ __forceinline__ void finish_norm(cell &x, int layer, int p) const {
        const quartet scales = channels_at(vector(layer, NORM_SCALE), p),
                      shifts = channels_at(vector(layer, NORM_SHIFT), p);
        UNROLLED
        for (int k = 0; k < CELL_NUMBERS; ++k)
            x.at[k] = fmaf(x.at[k], scales[column_of(k)], shifts[column_of(k)]);
    }

    __device__ __forceinline__ void load_outputs(cell (&x)[P], int layer, tile_turn t) const {
        load_own(x, t, matrix(layer, NORMED, t.tile));
        UNROLLED
        for (int p = 0; p < P; ++p)
            finish_norm(x[p], layer, p);
    }

    /* G, or its slope. */
    __device__ __forceinline__ void embed(cell (&x)[P], tile_turn t, bool slope) const {
        memset(x, 0, sizeof x);
        if (!t.owns) return;
        UNROLLED
        for (int r = 0; r < 2; ++r) {
            const attended_record &own = records[neighbor(t, r)];
            const numbers<SPLINE_ORDER> factors = slope ? own.slopes : own.values;
            const float *rows = chunk.coefficients + (int64_t)own.first_row * (P * PATCH);
            UNROLLED
            for (int b = 0; b < SPLINE_ORDER; ++b)
                UNROLLED
            for (int p = 0; p < P; ++p) {
                const quartet terms = channels_at(rows, b * P + p);
                UNROLLED
                for (int c = 0; c < 4; ++c) {
                    float &sum = x[p].at[c / 2 * 4 + r * 2 + c % 2];
                    sum = fmaf(factors[b], terms[c], sum);
                }
            }
        }
    }

    /* A pair's score is its product of halves times the first, plus the second, in bits. */
    __device__ float2 score_terms() const {
        return {(float)a.layers.scale * (LOG2_E / (UNIT * UNIT)), (float)a.layers.shift * LOG2_E};
    }
};

KERNEL_INLINE float cosine_of(const quartet &a, const quartet &b) {
    return fmaf(a[0], b[0], fmaf(a[1], b[1], a[2] * b[2]));
}

KERNEL_INLINE void clear_diagonal(cell &pairs) {
    UNROLLED
    for (int k = 0; k < CELL_NUMBERS; ++k)
        if (row_in_cell(row_of(k)) == key_in_cell(column_of(k))) pairs.at[k] = 0;
}

/* Calls `visit` with each centre that the block gets. */
template <typename Visitor>
KERNEL_INLINE void each_claimed(const attention_chunk &chunk, uint32_t *claimed, Visitor visit) {
    __shared__ int32_t claims[2];
    copier copies;
    copies.open();
    follow_previous_kernel();
    ROLLED
    for (int32_t number = (int32_t)blockIdx.x, turn = 0; number < chunk.nrows; turn ^= 1) {
        if (threadIdx.x == blockDim.x - 1)
            claims[turn] = (int32_t)(gridDim.x + atomicAdd(claimed, 1));
        __syncthreads();
        const int32_t next = uniform(claims[turn]);
        visit(copies, number);
        number = next;
    }
}

#endif
