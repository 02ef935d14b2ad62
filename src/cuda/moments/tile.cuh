/* A block's work on a tile of centres, which the embedding and its gradient share.
 *
 * Half a warp takes a centre's pairs. For products, a centre is four rows of a matrix, one for each
 * column of em; they are stored as quartets. A warp takes one patch of columns, for all rows. */
#ifndef ENVMAT_CUDA_MOMENTS_TILE_CUH
#define ENVMAT_CUDA_MOMENTS_TILE_CUH

#include "cuda/moments/pair.cuh"
#include "cuda/moments/stage.cuh"

constexpr int TILE_WARPS = 8, TILE_THREADS = TILE_WARPS * WARP;

/* Resident on a multiprocessor, at best. */
constexpr int tile_blocks(int sharers) {
    return sharers == MOST_SHARERS ? 1 : 2;
}

static_assert(TILE_THREADS == PATCH * HALF_WARP && TILE_WARPS * PATCH == WIDEST_WINDOW);

/* In a call too small to fill the GPU, two or four half warps take turns at a centre's pairs, and
 * as many blocks share a tile. Otherwise SHARERS is 1. */
template <int SHARERS>
struct tile_share {
    static constexpr int CENTRES = PATCH / SHARERS, ROW_PATCHES = CENTRES / 4; /* of a block */

    static __device__ int32_t tile() { return (int32_t)blockIdx.x / SHARERS; }
    static __device__ int block() { return (int)blockIdx.x % SHARERS; } /* within the tile */
    static __device__ int centre() {
        return (int)threadIdx.x / HALF_WARP % CENTRES;
    } /* within the block */
    static __device__ int sharer() {
        return SHARERS > 1 ? uniform((int32_t)threadIdx.x / HALF_WARP / CENTRES) : 0;
    }
    static __device__ void meet() { SHARERS > 1 ? __syncthreads() : __syncwarp(); }

    static __device__ int patch_row(int centre) {
        return row_in_tile(SHARERS, block() * CENTRES + centre);
    }

    /* The same as number_at, for any of the block's centres. One that is not there gives the last.
     */
    static __device__ int32_t number_of(const work_chunk &chunk, const type_span &span,
                                        int centre) {
        return number_at(chunk, span, min(block() * CENTRES + centre, span.count - 1));
    }
    static __device__ bool is_present(const type_span &span) {
        return block() * CENTRES + centre() < span.count;
    }
};

/* Quartets from one centre's moments to the next, padded against bank conflicts. */
INLINE int moment_pitch(const packed_tables *t) {
    return t->window + 4;
}

INLINE size_t moment_bytes(const packed_tables *t) {
    return PATCH * moment_pitch(t) * sizeof(quartet);
}

/* Half a warp's way through the pairs of its centre. Each lane has one of the next sixteen. */
template <int SHARERS>
struct pair_cursor {
    const pair_record *own;
    int32_t left;   /* from that one on */
    int32_t spline; /* its own, or INT32_MAX if there is none. Reading it brings the rest near */

    __device__ __forceinline__ void advance(int32_t count) {
        own += count * SHARERS;
        left -= count * SHARERS;
        spline = left > 0 ? own->spline : INT32_MAX;
    }

    __device__ int32_t window() const { return spline / WIDEST_WINDOW; }
};

constexpr int32_t NO_WINDOW = INT32_MAX / WIDEST_WINDOW;

template <int SHARERS>
KERNEL_INLINE pair_cursor<SHARERS> open_pairs(const work_chunk &chunk, int32_t index,
                                              int32_t npairs) {
    constexpr int LINE = 128;
    const int lane = lane_index() % HALF_WARP;
    const pair_record *pairs = pairs_of(chunk, index);
    if (lane * LINE < chunk.most_pairs * (int32_t)sizeof *pairs) /* before `npairs` has arrived */
        prefetch((const char *)pairs + lane * LINE);
    ROLLED
    for (int32_t k = (lane + HALF_WARP) * LINE; k < npairs * (int32_t)sizeof *pairs;
         k += HALF_WARP * LINE)
        prefetch((const char *)pairs + k);
    const int sharer = tile_share<SHARERS>::sharer();
    pair_cursor<SHARERS> cursor = {pairs + sharer, npairs - sharer, 0};
    cursor.advance(lane);
    return cursor;
}

/* The block's shared memory starts with room for a window of quartets for each centre. */
KERNEL_INLINE quartet *tile_memory() {
    extern __shared__ __align__(16) char memory[];
    return (quartet *)memory;
}

KERNEL_INLINE int own_warp() {
    return uniform((int32_t)threadIdx.x / WARP);
}

/* This lane's first two numbers of a patch, in a tile's array that has `pitch` quartets a centre.
 */
KERNEL_INLINE duo *lane_place(quartet *tile, int pitch, int down, int across) {
    const int lane = lane_index();
    return (duo *)(tile + (4 * down + lane / 8) * pitch + across * PATCH + lane % 4) + lane / 4 % 2;
}

KERNEL_INLINE patch load_quartets(const duo *place) {
    patch p;
    for (int k = 0; k < 4; ++k) {
        duo two = place[2 * spread_index(k)];
        p.row[0][k] = two[0];
        p.row[1][k] = two[1];
    }
    return p;
}

/* Stores a warp's column of patches. Here and below, `rows` has a bit for each that is the warp's.
 */
template <int ROW_PATCHES>
KERNEL_INLINE void store_quartets(quartet *tile, int pitch, int across,
                                  const patch (&sums)[ROW_PATCHES], unsigned rows = ~0U) {
    for (int down = 0; down < ROW_PATCHES; ++down)
        for (int k = 0; k < 4 && rows >> down & 1; ++k)
            lane_place(tile, pitch, down, across)[2 * spread_index(k)] = {
                {sums[down].row[0][k], sums[down].row[1][k]}};
}

/* `offset` is where the block's other memory ends. */
template <int SHARERS>
KERNEL_INLINE window_stage open_stage(const work_chunk &chunk, size_t offset) {
    return {SHARERS > 1 && chunk.staged ? (word *)((char *)tile_memory() + offset) : nullptr};
}

/* Each warp reads every patch of a tile. In mixed mode, a large call therefore splits the numbers
 * into halves only once, in place. A centre's scales follow its window. */
template <int ROW_PATCHES>
constexpr bool SPLITS_ONCE = MIXED &&ROW_PATCHES == PATCH / 4;

#if EVM_NUMBER_BITS == 32
/* By the half warp of the centre at `own`, for the patches of `steps`. The others must be zero. */
KERNEL_INLINE void split_centre(const packed_tables &t, quartet *own, unsigned steps) {
    const int lane = lane_index() % HALF_WARP;
    const bool upper = lane_index() >= HALF_WARP;
    float kept = 0;
    __syncwarp();
    ROLLED
    for (; steps; steps &= steps - 1) {
        const int step = __ffs((int)steps) - 1;
        quartet v = own[step * PATCH + lane];
        const int32_t exponent = (int32_t)exponent_of(largest_in(v));
        const int32_t first = warp_max(upper ? 0 : exponent),
                      second = warp_max(upper ? exponent : 0);
        const float scale = scale_for(upper ? second : first);
        for (int k = 0; k < 4; k += 2) {
            const float x = v[k] * inverse_power(scale), y = v[k + 1] * inverse_power(scale);
            const __half2 high = __floats2half2_rn(x, y);
            const __half2 both[2] = {__floats2half2_rn(x, x - __low2float(high)),
                                     __floats2half2_rn(y, y - __high2float(high))};
            memcpy(&v[k], both, sizeof both);
        }
        own[step * PATCH + lane] = v;
        if (lane == step) kept = scale;
    }
    ((float *)(own + t.window))[lane] = kept;
}

KERNEL_INLINE operand load_split(const packed_tables &t, int down, int step) {
    const patch p = load_quartets(lane_place(tile_memory(), moment_pitch(&t), down, step));
    const quartet *centre = tile_memory() + (4 * down + lane_index() / 8) * moment_pitch(&t);
    const float scale = ((const float *)(centre + t.window))[step];
    const auto halves = [&](uint32_t which) -> word {
        const auto pair = [&](int r, int c) {
            return __byte_perm(__float_as_uint(p.row[r][c]), __float_as_uint(p.row[r][c + 1]),
                               which);
        };
        return {pair(0, 0), pair(1, 0), pair(0, 2), pair(1, 2)};
    };
    return {halves(0x5410), halves(0x7632), {scale, scale}};
}
#else
KERNEL_INLINE void split_centre(const packed_tables &, quartet *, unsigned) {}
KERNEL_INLINE operand load_split(const packed_tables &, int, int) {
    return {};
}
#endif

/* Adds the matrix in tile_memory times a column of weights whose patches lie `stride` apart.
 * `steps` has a bit for each patch to be summed over. `scales` are those patches', or null. */
template <int ROW_PATCHES>
KERNEL_INLINE void multiply_tile(const packed_tables &t, patch (&sums)[ROW_PATCHES], unsigned steps,
                                 const word *column, int stride, const float *scales,
                                 unsigned rows = ~0U) {
    constexpr int BATCH = ROW_PATCHES == 1           ? 4
                          : SPLITS_ONCE<ROW_PATCHES> ? 3
                          : MIXED                    ? 2
                                                     : 1; /* of weights, as registers allow */
    ROLLED
    while (steps) {
        weights w[BATCH];
        unsigned ahead = steps;
#pragma unroll
        for (int k = 0; k < BATCH; ++k, ahead &= ahead - 1)
            if (ahead)
                w[k] = load_weights(column + (__ffs((int)ahead) - 1) * stride * WEIGHT_WORDS,
                                    lane_index());
#pragma unroll
        for (int k = 0; k < BATCH; ++k, steps &= steps - 1) {
            const int step = __ffs((int)steps) - 1;
#pragma unroll
            for (int down = 0; down < ROW_PATCHES && steps; ++down) {
                if (!(rows >> down & 1)) continue;
                operand a = SPLITS_ONCE<ROW_PATCHES>
                                ? load_split(t, down, step)
                                : to_operand(load_quartets(
                                      lane_place(tile_memory(), moment_pitch(&t), down, step)));
                if (scales) rescale(a, scales + step);
                add_product(sums[down], a, w[k]);
            }
        }
    }
}

KERNEL_INLINE unsigned lowest_bits(int count) {
    return (1U << count) - 1;
}

#endif
