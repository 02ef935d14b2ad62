/* From a tile's pairs to the inputs of its fitting network: moments, A, and D. */
#ifndef ENVMAT_CUDA_MOMENTS_FORWARD_CUH
#define ENVMAT_CUDA_MOMENTS_FORWARD_CUH

#include "cuda/moments/tile.cuh"

/* What a lane has worked out for a pair, on its way to the lanes that add it to the moments. */
struct pair_term {
    quartet splines[SPLINE_ORDER / 4], em;
};

INLINE size_t embed_bytes(const packed_tables *t) {
    return moment_bytes(t) + TILE_THREADS * sizeof(pair_term);
}

/* Half a warp adds its centre's pairs of one window to `moments`, one pair at a time, since they
 * may share B-splines. Returns the patches that this lane's pairs touched. */
template <typename Cursor>
KERNEL_INLINE unsigned add_window(const packed_tables &t, const packed_type &type, Cursor &cursor,
                                  int32_t window, quartet *moments, pair_term *terms) {
    constexpr int AHEAD = 4; /* pairs that are read before the first is added */
    const int lane = lane_index() % HALF_WARP;
    unsigned touched = 0;
    ROLLED
    for (unsigned lanes; (lanes = __ballot_sync(ALL_LANES, cursor.window() == window));) {
        pair_term own = {};
        int place = 0;
        if (cursor.window() == window) {
            const pair_record pair = *cursor.own;
            const spline_values b = splines_at(t, pair);
            memcpy(own.splines, b.value, sizeof b.value);
            add_multiple(own.em, pair.atom < 0 ? pair.slope : 1,
                         terms_of(t, norm_of(type), pair).em);
            place = pair.spline % WIDEST_WINDOW;
            touched |= 1U << place / PATCH | 1U << (place + SPLINE_ORDER - 1) / PATCH;
        }
        terms[lane] = own;
        cursor.advance(count_in_half(lanes));
        __syncwarp();
        ROLLED
        for (int first = 0; first < HALF_WARP && (lanes | lanes >> HALF_WARP) >> first & 1;
             first += AHEAD) {
            number spline[AHEAD];
            duo em[AHEAD], *sum[AHEAD];
            for (int n = 0; n < AHEAD; ++n) {
                spline[n] = ((const number *)terms[first + n].splines)[lane / 2];
                em[n] = ((const duo *)&terms[first + n].em)[lane % 2];
                sum[n] =
                    (duo *)(moments + __shfl_sync(ALL_LANES, place, first + n, HALF_WARP)) + lane;
            }
            for (int n = 0; n < AHEAD; ++n) {
                duo old = *sum[n];
                *sum[n] = {{fma(spline[n], em[n][0], old[0]), fma(spline[n], em[n][1], old[1])}};
                __syncwarp();
            }
        }
    }
    return touched;
}

/* Returns the lowest window that any pair of the tile has left, times 256, plus the union of
 * `touched`. It is also a barrier, and another must follow before the next call. */
KERNEL_INLINE uint32_t agree_on_window(int32_t window, unsigned touched) {
    __shared__ uint32_t of_warp[TILE_WARPS];
    uint32_t own = (uint32_t)-warp_max(-window) << 8 | warp_or(touched);
    if (lane_index() == 0) of_warp[threadIdx.x / WARP] = own;
    __syncthreads();
    own = of_warp[lane_index() % TILE_WARPS];
    return (uint32_t)-warp_max(-(int32_t)(own >> 8)) << 8 | warp_or(own & 0xff);
}

/* Adds the other sharers' moments to the first one's, in the patches that are `touched`. */
template <int SHARERS>
KERNEL_INLINE void gather_moments(const packed_tables &t, unsigned touched) {
    using share = tile_share<SHARERS>;
    const int apart = 2 * share::CENTRES * moment_pitch(&t);
    duo *first =
        (duo *)(tile_memory() + share::centre() * moment_pitch(&t)) + threadIdx.x % HALF_WARP;
    for (int step = share::sharer(); step < t.window / PATCH; step += SHARERS)
        for (int k = 0; k < 2 && touched >> step & 1; ++k) {
            duo *at = first + (2 * step + k) * PATCH, sum = *at;
            for (int n = 1; n < SHARERS; ++n) {
                const duo term = at[n * apart];
                sum = {{sum[0] + term[0], sum[1] + term[1]}};
            }
            *at = sum;
        }
    __syncthreads();
}

/* A also stays in shared memory if it fits, at a pitch that suits write_inputs. */
KERNEL_INLINE bool stays_on_chip(const packed_tables &t) {
    return t.channel_patches * PATCH <= t.window;
}

/* Writes the TILE_WARPS patches of A from `first_patch` on, and the tile's visits. */
template <int SHARERS>
KERNEL_INLINE void embed_channels(const packed_tables &t, const work_chunk &chunk,
                                  const type_span &span, int first_patch, int end_patch,
                                  quartet *embedded, window_stage &stage) {
    using share = tile_share<SHARERS>;
    const int half = (int)threadIdx.x / HALF_WARP, steps = t.window / PATCH;
    quartet *own = tile_memory() + half * moment_pitch(&t);
    pair_term *terms = (pair_term *)(tile_memory() + PATCH * moment_pitch(&t)) + half * HALF_WARP;
    const int32_t centre = share::number_of(chunk, span, share::centre());
    auto cursor = open_pairs<SHARERS>(chunk, centre,
                                      share::is_present(span) ? chunk.centres[centre].count : 0);
    uint32_t *visit = chunk.visits + (int64_t)blockIdx.x * (t.most_windows + 1);
    /* With few channels, two warps share a column. */
    const bool paired = share::ROW_PATCHES > 1 && 2 * end_patch <= TILE_WARPS;
    const int across = paired ? own_warp() / 2 : first_patch + own_warp();
    const unsigned rows = paired ? 0x5U << own_warp() % 2 : ~0U;
    patch sums[share::ROW_PATCHES] = {};
    unsigned touched = lowest_bits(steps);
    ROLLED
    for (int32_t window = agree_on_window(cursor.window(), 0) >> 8; window != NO_WINDOW;) {
        __syncthreads();
        const word *table = stage.request(
            (const word *)t.forward + (int64_t)window * window_words(&t), window_words(&t));
        for (int step = 0; step < steps; ++step)
            if (touched >> step & 1) own[step * PATCH + threadIdx.x % HALF_WARP] = {};
        __syncwarp();
        touched = add_window(t, t.types[span.type], cursor, window, own, terms);
        if (SPLITS_ONCE<share::ROW_PATCHES>) split_centre(t, own, warp_or(touched));
        const uint32_t agreed = agree_on_window(cursor.window(), touched);
        touched = agreed & 0xff;
        if (threadIdx.x == 0) *visit++ = (uint32_t)window << 8 | touched;
        if (SHARERS > 1) gather_moments<SHARERS>(t, touched);
        stage.await();
        if (across < end_patch)
            multiply_tile(t, sums, touched, table + across * WEIGHT_WORDS, t.channel_patches,
                          t.scales + window * steps, rows);
        window = agreed >> 8;
    }
    if (threadIdx.x == 0) *visit = 0;
    __syncthreads();
    if (across < end_patch) {
        store_quartets(embedded, t.channel_patches * PATCH, across, sums, rows);
        if (stays_on_chip(t)) store_quartets(tile_memory(), t.window + 1, across, sums, rows);
    }
    __syncthreads();
}

/* Writes D as the first layer's operands. A lane's columns share one channel, and usually have the
 * same four of the first axis_neuron in every patch: they do if WHOLE, where that is one patch. */
template <int SHARERS, bool WHOLE>
KERNEL_INLINE void write_inputs(const packed_tables &t, int32_t live, const quartet *embedded,
                                int pitch, word *operands) {
    using share = tile_share<SHARERS>;
    constexpr int LANES = WARP / SHARERS,
                  TEAMS = TILE_THREADS / LANES; /* that hold the block's rows */
    const int upper = (int)threadIdx.x % LANES / 4,
              lane = share::patch_row(upper) * 4 + lane_index() % 4;
    const int centres[2] = {upper, upper + share::CENTRES / 2},
              groups = WHOLE ? 4 : t.padded_axis / 4;
    const int patches = stored_patches(live, t.padded_axis);
    const int each = (patches + TEAMS - 1) / TEAMS, first = (int)threadIdx.x / LANES * each;
    quartet leading[2][4];
    int held = -1, channel = (4 * first + lane % 4) / groups,
        group = (4 * first + lane % 4) % groups;
    auto load_leading = [&] {
        for (int n = 0; n < 8; ++n)
            leading[n / 4][n % 4] = embedded[centres[n / 4] * pitch + 4 * group + n % 4];
        held = group;
    };
    if (WHOLE) load_leading();
    ROLLED
    for (int turn = 0; turn < each; ++turn) {
        const int k = first + turn;
        patch p = {};
        if (channel < live) {
            if (!WHOLE && group != held) load_leading();
            for (int r = 0; r < 2; ++r) {
                const quartet own = embedded[centres[r] * pitch + channel];
                for (int n = 0; n < 4; ++n)
                    p.row[r][n] = inner(own, leading[r][n]);
            }
        }
        const operand a = to_operand(p);
        if (k < patches) store_operand(operands + k * OPERAND_WORDS, lane, a);
        channel += WHOLE;
        for (group += 4; !WHOLE && group >= groups; group -= groups)
            ++channel;
    }
}

template <int SHARERS>
static __global__ void __launch_bounds__(TILE_THREADS, tile_blocks(SHARERS))
    embed_tiles(const __grid_constant__ packed_tables t, const __grid_constant__ work_chunk chunk,
                int input_patches) {
    using share = tile_share<SHARERS>;
    follow_previous_kernel();
    if (chunk.tallied && blockIdx.x == gridDim.x - 1 && (int)threadIdx.x < t.ntypes)
        chunk.counts[threadIdx.x] = chunk.tallied[threadIdx.x];
    const type_counter types = early_counts(chunk, t.ntypes);
    const int32_t live = live_channels(t.onsets, t.channels, chunk);
    const type_span span = span_at(types, chunk.granule, share::tile() * PATCH);
    if (span.count <= 0) return;
    const int pitch = t.channel_patches * PATCH;
    quartet *embedded = chunk.embedded + (int64_t)blockIdx.x * share::CENTRES * pitch;
    window_stage stage = open_stage<SHARERS>(chunk, embed_bytes(&t));
    ROLLED
    for (int first = 0; first < patches_for(live); first += TILE_WARPS)
        embed_channels<SHARERS>(t, chunk, span, first, patches_for(live), embedded, stage);
    if (!t.axis) return;
    const int64_t first_patch = (int64_t)share::tile() * input_patches + t.first_stored / PATCH;
    word *operands = (word *)chunk.inputs + first_patch * OPERAND_WORDS;
    if (stays_on_chip(t) && t.padded_axis == PATCH)
        write_inputs<SHARERS, true>(t, live, tile_memory(), t.window + 1, operands);
    else
        write_inputs<SHARERS, false>(t, live, stays_on_chip(t) ? tile_memory() : embedded,
                                     stays_on_chip(t) ? t.window + 1 : pitch, operands);
}

static_assert(MOST_MODEL_TYPES <= TILE_THREADS, "a thread moves each type's count");

#endif
