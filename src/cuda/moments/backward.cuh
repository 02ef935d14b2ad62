/* From the fitting network's results for a tile to its energies, and back through D, A and the
 * moments to its forces. */
#ifndef ENVMAT_CUDA_MOMENTS_BACKWARD_CUH
#define ENVMAT_CUDA_MOMENTS_BACKWARD_CUH

#include "cuda/edges/energies.cuh"
#include "cuda/moments/tile.cuh"

#include <cuda_pipeline_primitives.h>

INLINE size_t pull_bytes(const packed_tables *t) {
    return moment_bytes(t) + TILE_WARPS * sizeof(sink_buffer);
}

/* Adds up `values` over the four lanes that are STRIDE apart. Each gets the sum of its own number.
 */
template <int STRIDE>
KERNEL_INLINE number sum_across(const quartet &values) {
    const bool odd = lane_index() & STRIDE, upper = lane_index() & 2 * STRIDE;
    number low = (odd ? values[1] : values[0]) +
                 __shfl_xor_sync(ALL_LANES, odd ? values[0] : values[1], STRIDE);
    number high = (odd ? values[3] : values[2]) +
                  __shfl_xor_sync(ALL_LANES, odd ? values[2] : values[3], STRIDE);
    return (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, 2 * STRIDE);
}

/* Half a warp copies `count` quartets, a multiple of PATCH, to shared memory. */
KERNEL_INLINE void request_quartets(quartet *to, const quartet *from, int count) {
    ROLLED
    for (int k = lane_index() % HALF_WARP; k < count * (int)(sizeof(quartet) / sizeof(word));
         k += HALF_WARP)
        __pipeline_memcpy_async((word *)to + k, (const word *)from + k, sizeof(word));
    __pipeline_commit();
}

/* A centre's half warps turn dE/dD into dE/dA. A lane takes every fourth channel, and four of the
 * first axis_neuron, which get a second term. With those in one turn, `by_A` may be `A`. */
template <int SHARERS>
KERNEL_INLINE void pull_descriptor(const packed_tables &t, int32_t live, const number *by_D,
                                   const quartet *A, quartet *by_A) {
    using share = tile_share<SHARERS>;
    /* Loads of dE/dD, which comes from far, as registers allow; and the channels that they cover.
     */
    constexpr int AHEAD = MIXED || SHARERS == MOST_SHARERS ? 4 : 2, SPAN = 4 * AHEAD;
    const int sharer = share::sharer();
    const int lane = lane_index() % HALF_WARP;
    ROLLED
    for (int first = 0; first < t.padded_axis; first += HALF_WARP) {
        const int j = first + lane % 4 * 4;
        /* Loads under a condition would wait for each other, so some are made in vain. */
        auto load = [&](int c) {
            return *(const quartet *)(by_D + min(c, live - 1) * t.padded_axis +
                                      min(j, t.padded_axis - 4));
        };
        quartet gradient[AHEAD], leading[4], by_leading[4] = {};
        for (int k = 0; k < AHEAD; ++k)
            gradient[k] = load(sharer * SPAN + 4 * k + lane / 4);
        __pipeline_wait_prior(0);
        share::meet();
        for (int n = 0; n < 4; ++n)
            leading[n] = A[j + n];
        share::meet();
        ROLLED
        for (int start = sharer * SPAN; start < patches_for(live) * PATCH;
             start += SHARERS * SPAN) {
#pragma unroll
            for (int k = 0; k < AHEAD; ++k) {
                const int c = start + 4 * k + lane / 4;
                const quartet own = A[c];
                quartet sum = {};
                for (int n = 0; n < 4; ++n) {
                    const number factor = c < live && j < t.padded_axis ? gradient[k][n] : 0;
                    add_multiple(sum, factor, leading[n]);
                    add_multiple(by_leading[n], factor, own);
                }
                gradient[k] = load(c + SHARERS * SPAN);
                const number total = sum_across<1>(sum);
                __syncwarp();
                number *to = by_A[c].at + lane % 4;
                *to = first ? *to + total : total;
            }
        }
        quartet second;
        for (int a = 0; a < 4; ++a)
            second[a] = sum_across<4>(
                {{by_leading[0][a], by_leading[1][a], by_leading[2][a], by_leading[3][a]}});
        for (int turn = 0; turn < SHARERS; ++turn) {
            share::meet();
            if (turn == sharer) add_multiple(by_A[j + lane / 4], 1, second);
        }
        share::meet();
    }
}

/* Follows that, for a part whose A also goes to a head. */
template <int SHARERS>
KERNEL_INLINE void pull_vectors(const work_chunk &chunk, int64_t position, int32_t live,
                                quartet *by_A) {
    ROLLED
    for (int c = tile_share<SHARERS>::sharer() * HALF_WARP + lane_index() % HALF_WARP; c < live;
         c += SHARERS * HALF_WARP)
        add_multiple(by_A[c], 1, chunk.by_vectors[position * chunk.vector_pitch + c]);
}

/* The same as pull_descriptor for a part without an axis, whose D is a column of A. */
template <int SHARERS>
KERNEL_INLINE void pull_column(const packed_tables &t, const number *by_D, quartet *by_A) {
    for (int c = tile_share<SHARERS>::sharer() * HALF_WARP + lane_index() % HALF_WARP;
         c < t.channel_patches * PATCH; c += SHARERS * HALF_WARP) {
        quartet own = {};
        if (c < t.channels) own[LINEAR_COLUMN] = by_D[c];
        by_A[c] = own;
    }
}

/* Half a warp adds the forces of its centre's pairs in one window. `own` is as for add_pairs. */
template <typename Cursor>
KERNEL_INLINE void pull_window(const packed_tables &t, const packed_type &type,
                               const force_sink &sink, Cursor &cursor, int32_t window,
                               const quartet *by_moments, double &own) {
    ROLLED
    for (unsigned lanes; (lanes = __ballot_sync(ALL_LANES, cursor.window() == window));) {
        pair_record pair = {{}, 0, 0, -1, 0};
        if (cursor.window() == window) pair = *cursor.own;
        const int32_t atom = pair.atom;
        cursor.advance(count_in_half(lanes));
        real force[3] = {}, d[3] = {pair.d[0], pair.d[1], pair.d[2]};
        if (atom >= 0)
            pair_force(t, norm_of(type), pair, by_moments + pair.spline % WIDEST_WINDOW, force);
        add_pairs(sink, atom, force, d, own);
    }
}

KERNEL_INLINE const word *request_backward(const packed_tables &t, window_stage &stage, int patches,
                                           uint32_t visit) {
    const word *table = (const word *)t.backward + (int64_t)(visit >> 8) * window_words(&t);
    return visit ? stage.request(table, patches * (t.window / PATCH) * WEIGHT_WORDS) : table;
}

/* Leaves dE/d moments of a window in tile_memory. `by_A` is this lane's centre's, and is there
 * already if `loaded`. `table` is from request_backward. */
template <int SHARERS>
KERNEL_INLINE void pull_moments(const packed_tables &t, int patches, uint32_t visit,
                                const quartet *by_A, bool loaded, const window_stage &stage,
                                const word *table) {
    using share = tile_share<SHARERS>;
    const int steps = t.window / PATCH, across = own_warp();
    const int64_t window = visit >> 8;
    const bool wanted = visit >> across & 1;
    patch sums[share::ROW_PATCHES] = {};
    ROLLED
    for (int first = 0; first < patches; first += steps) {
        const int count = min(patches - first, steps);
        share::meet();
        if (!loaded && share::sharer() == 0)
            request_quartets(tile_memory() + share::centre() * moment_pitch(&t),
                             by_A + first * PATCH, count * PATCH);
        __pipeline_wait_prior(0);
        if (SPLITS_ONCE<share::ROW_PATCHES>)
            split_centre(t, tile_memory() + share::centre() * moment_pitch(&t), lowest_bits(count));
        __syncthreads();
        stage.await();
        if (wanted)
            multiply_tile(t, sums, lowest_bits(count),
                          table + (first * steps + across) * WEIGHT_WORDS, steps, nullptr);
        __syncthreads();
    }
    for (int down = 0; down < share::ROW_PATCHES && wanted; ++down)
        rescale(sums[down], t.scales + window * steps + across);
    if (wanted) store_quartets(tile_memory(), moment_pitch(&t), across, sums);
    __syncthreads();
}

template <int SHARERS>
static __global__ void __launch_bounds__(TILE_THREADS, tile_blocks(SHARERS))
    pull_tiles(const __grid_constant__ job job, const __grid_constant__ packed_tables t,
               const __grid_constant__ work_chunk chunk,
               const __grid_constant__ network_shape fitting,
               const __grid_constant__ settle_args args) {
    using share = tile_share<SHARERS>;
    /* A small call's blocks get ready while the fitting network still runs. */
    constexpr bool EARLY = SHARERS > 1;
    EARLY ? follow_earlier_kernels() : follow_previous_kernel();
    const type_counter types = {chunk.counts, t.ntypes};
    const int32_t live = live_channels(t.onsets, t.channels, chunk), patches = patches_for(live);
    const type_span span = span_at(types, chunk.granule, share::tile() * PATCH);
    auto follow = [&] {
        if (EARLY) follow_previous_kernel();
        if (chunk.tallied && blockIdx.x == gridDim.x - 1 && (int)threadIdx.x < t.ntypes)
            chunk.tallied[threadIdx.x] = 0;
        spoil_faulty(chunk, args);
    };
    if (span.count <= 0) return follow();

    const int centre = share::centre(), sharer = share::sharer(), pitch = t.channel_patches * PATCH;
    const int64_t own_place = ((int64_t)blockIdx.x * share::CENTRES + centre) * pitch;
    const quartet *A = chunk.embedded + own_place;
    quartet *by_A = chunk.embedded_gradient + own_place,
            *on_chip = tile_memory() + centre * moment_pitch(&t);
    const bool in_place = pulls_in_place(&t);
    if (wants_forces(&job) && in_place && sharer == 0)
        request_quartets(on_chip, A, patches * PATCH);
    const int64_t row = (int64_t)share::tile() * PATCH + share::patch_row(centre);
    const uint32_t *visits = chunk.visits + (int64_t)blockIdx.x * (t.most_windows + 1);
    const int32_t own_number = share::number_of(chunk, span, centre);
    uint32_t visit = wants_forces(&job) ? *visits : 0;
    const chunk_centre c = chunk.centres[own_number];
    visit = uniform((int32_t)visit);
    window_stage stage = open_stage<SHARERS>(chunk, pull_bytes(&t));
    const word *table = request_backward(t, stage, patches, visit);
    follow();
    const number *by_D = input_gradient(chunk, fitting, row) + t.first_stored;
    constexpr int LINE = 128 / sizeof(number);
    for (int k = lane_index() % HALF_WARP * LINE; !EARLY && visit && k < live * t.padded_axis;
         k += HALF_WARP * LINE)
        prefetch(by_D + k);
    const bool comes_back = in_place && visit && visits[1]; /* to dE/dA, for a second window */
    bool sound = share::is_present(span);
    if (chunk.edges)
        sound &= chunk.notes[own_number].sound;
    else
        sound &= settle_energy(job, args, c, read_out(chunk, fitting, span.type, row),
                               sound && sharer == 0);
    if (!wants_forces(&job)) return;
    if (in_place)
        pull_descriptor<SHARERS>(t, live, by_D, on_chip, on_chip);
    else if (t.axis)
        pull_descriptor<SHARERS>(t, live, by_D, A, by_A);
    else
        pull_column<SHARERS>(t, by_D, by_A);
    if (chunk.by_vectors)
        pull_vectors<SHARERS>(chunk, (int64_t)blockIdx.x * share::CENTRES + centre, live,
                              in_place ? on_chip : by_A);
    ROLLED
    for (int k = sharer * HALF_WARP + lane_index() % HALF_WARP; k < patches * PATCH && comes_back;
         k += SHARERS * HALF_WARP)
        by_A[k] = on_chip[k];

    sink_buffer *buffers = (sink_buffer *)(tile_memory() + PATCH * moment_pitch(&t));
    const force_sink sink = {job, args.sums.atoms, args.summation, buffers[threadIdx.x / WARP],
                             lane_index()};
    auto cursor = open_pairs<SHARERS>(chunk, own_number, sound ? c.count : 0);
    double own = 0;
    ROLLED
    for (bool loaded = in_place; visit; loaded = false) {
        const uint32_t next = *++visits;
        pull_moments<SHARERS>(t, patches, visit, by_A, loaded, stage, table);
        table = request_backward(t, stage, patches, uniform((int32_t)next));
        pull_window(t, t.types[span.type], sink, cursor, visit >> 8, on_chip, own);
        visit = uniform((int32_t)next);
    }
    add_centres(sink, sound ? c.atom : -1, own);
}

#endif
