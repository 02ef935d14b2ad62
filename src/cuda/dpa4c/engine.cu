/* Starts this family's kernels for a member and a chunk. Compiled for each mode. */
#include "base/real.h"
#include "cuda/dpa4c/direct.cuh"
#include "cuda/dpa4c/edge_kernels.cuh"
#include "cuda/dpa4c/head.cuh"
#include "cuda/dpa4c/lane_kernels.cuh"
#include "cuda/dpa4c/tile_kernels.cuh"

static const cuda_dense &dense = VARIANT(evm_cuda_dense);

constexpr size_t STATIC_BYTES = 2048; /* of any kernel here, at most */

static const packed_dpa4c *packed_of(const member *m) {
    return (const packed_dpa4c *)m->packed;
}

struct edge_kernels {
    decltype(&sum_edges<edge_shape<0, true>>) sum;
    decltype(&pull_edges<edge_shape<0, true>>) pull;
    int threads[2] = {}; /* of a block, for those of lane_kernels.cuh */
};

template <int CHANNELS, bool MODES>
static edge_kernels kernels_of() {
    using shape = edge_shape<MIXED ? CHANNELS : 0, MODES || !MIXED>;
    return {sum_edges<shape>, pull_edges<shape>};
}

/* Mixed mode has kernels for each width, with up to four modes. */
static edge_kernels kernels_for(int32_t channels, int32_t modes) {
    switch (modes > QUAD ? 0 : channels) {
    case 8:
        return modes ? kernels_of<8, true>() : kernels_of<8, false>();
    case 16:
        return modes ? kernels_of<16, true>() : kernels_of<16, false>();
    case 32:
        return modes ? kernels_of<32, true>() : kernels_of<32, false>();
    case 64:
        return modes ? kernels_of<64, true>() : kernels_of<64, false>();
    case 128:
        return modes ? kernels_of<128, true>() : kernels_of<128, false>();
    default:
        return kernels_of<0, true>();
    }
}

template <int CHANNELS>
static edge_kernels narrow_kernels_of() {
    using up = narrow_shape<CHANNELS, false>;
    using back = narrow_shape<CHANNELS, true>;
    if constexpr (MIXED)
        return {sum_narrow_edges<up>, pull_narrow_edges<back>, {up::THREADS, back::THREADS}};
    return {};
}

/* Null if there are none for that width. */
static edge_kernels narrow_kernels_for(int32_t channels) {
    return channels == 8    ? narrow_kernels_of<8>()
           : channels == 16 ? narrow_kernels_of<16>()
           : channels == 32 ? narrow_kernels_of<32>()
                            : edge_kernels{};
}

static cudaError_t fit(const descriptor *, int device, occupancy *o) {
    int limit = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    TRY_CUDA(allow_shared_memory(kernels_of<0, true>().sum, limit));
    TRY_CUDA(allow_shared_memory(kernels_of<0, true>().pull, limit));
    for (int32_t channels = LEAST_WIDTH; narrow_kernels_for(channels).sum; channels *= 2) {
        TRY_CUDA(allow_shared_memory(narrow_kernels_for(channels).sum, limit));
        TRY_CUDA(allow_shared_memory(narrow_kernels_for(channels).pull, limit));
    }
    TRY_CUDA(allow_shared_memory(form_inputs<true>, limit));
    TRY_CUDA(allow_shared_memory(pull_inputs<true>, limit));
    TRY_CUDA(evm_cuda_fit_dpa4c_direct(limit));
    return dense.fit(limit, o);
}

static bool slots_fit(const packed_dpa4c *m) {
    return slot_bytes(m->inputs.invariants.shape, true) + STATIC_BYTES <=
           (size_t)m->header.device.shared_limit;
}

/* The fitting network knows no types. */
static type_groups one_group(const dpa4c_chunk &c) {
    return {c.nrows, c.granule, nullptr, c.total, c.closest};
}

/* Returns the bytes that the last kernel reads. `c` has its edge chunk. */
static size_t carve_member(carver *from, const packed_dpa4c *m, dpa4c_chunk &c) {
    c.crowded = CARVE(from, crowded_centre, c.nrows);
    const size_t lasting = from->used;
    c.total = CARVE(from, uint32_t, 1);
    c.placed = CARVE(from, placed_centre, c.nrows);
    c.pitch = moment_pitch(m->edges.layout);
    c.moments = CARVE(from, number, (int64_t)c.nrows * c.pitch);
    c.by_moments = CARVE(from, number, (int64_t)c.nrows * c.pitch);
    c.slots = (number *)carve(from, slots_fit(m) ? 0 : divide_up(c.nrows, PATCH),
                              slot_bytes(m->inputs.invariants.shape, true));
    c.whole = dense.fits_whole(&m->fitting, m->header.device, c.granule);
    dense.carve_buffers(from, &m->fitting, one_group(c), &c);
    if (m->header.head.width) c.energies = CARVE(from, double, round_up(c.nrows, PATCH));
    return lasting;
}

static size_t scratch_bytes(const member *m, const edge_chunk &chunk) {
    carver measure = {};
    dpa4c_chunk c = {chunk};
    const size_t lasting = carve_member(&measure, packed_of(m), c);
    const size_t direct = evm_cuda_least_dpa4c_bytes(m, chunk);
    return MAX(measure.used, lasting + direct);
}

/* How a kernel over the edges is started. */
struct edge_launch {
    launch_shape shape;
    uint32_t last_argument;
};

struct edge_plan {
    edge_kernels kernels;
    edge_launch sum, pull;
};

/* With many modes, fewer warps may fit a block. */
static edge_launch warps_with(const device_limits &device, int32_t nrows, size_t warp_bytes) {
    const int64_t warps = MIN(device.shared_limit / (int64_t)warp_bytes, CENTRE_WARPS);
    return {{divide_up(nrows, warps), (int)warps * WARP, FOLLOWING, warps * warp_bytes},
            (uint32_t)warp_bytes};
}

/* It has no blocks if most of the table would not fit. */
static edge_launch narrow_launch(const packed_dpa4c *m, int32_t nrows, int threads,
                                 size_t warp_bytes) {
    const device_limits device = m->header.device;
    const int64_t others = (int64_t)(pair_bytes(m->edges) + threads / WARP * warp_bytes),
                  all = m->edges.pieces + 1;
    const int64_t held =
        MIN((device.shared_limit - (int64_t)STATIC_BYTES - others) / (int64_t)PIECE_BYTES, all);
    if (3 * held < 2 * all) return {};
    return {{MIN(divide_up(nrows, WARP), device.processors), threads, FOLLOWING,
             held * PIECE_BYTES + others},
            (uint32_t)(all - held)};
}

/* This goes by the whole call, since the two ways round differently and chunks must not matter. */
static edge_plan plan_edges(const launcher *l, const packed_dpa4c *m, int32_t nrows) {
    const device_limits device = m->header.device;
    const moment_layout &at = m->edges.layout;
    const edge_kernels narrow = narrow_kernels_for(at.channels);
    const bool large =
        l->occupancy->general_only || l->job->layout.nrows >= device.processors * WARP;
    if (narrow.sum && large && !at.modes && at.lmax == 2) {
        const edge_launch pull = narrow_launch(m, nrows, narrow.threads[1], sizeof(sink_buffer));
        if (pull.shape.blocks) return {narrow, narrow_launch(m, nrows, narrow.threads[0], 0), pull};
    }
    return {kernels_for(at.channels, at.modes), warps_with(device, nrows, summing_bytes(at)),
            warps_with(device, nrows, pulling_bytes(at))};
}

static cudaError_t start_member(const member_turn &turn) {
    const launcher *l = turn.launcher;
    const packed_dpa4c *m = packed_of(turn.member);
    const polynomials &invariants = m->inputs.invariants.shape;
    const bool on_chip = slots_fit(m), back = wants_forces(l->job);
    dpa4c_chunk c = {turn.chunk};
    carver room = {turn.scratch, 0};
    const size_t lasting = carve_member(&room, m, c);
    /* This too goes by the whole call. */
    if (!l->occupancy->general_only)
        c.cluster = cluster_for(l->occupancy, divide_up(l->job->layout.nrows, PATCH));
    if (c.cluster) c.granule = PATCH;

    const edge_plan edges = plan_edges(l, m, c.nrows);
    launch_shape tiles = {divide_up(c.nrows, PATCH), TILE_THREADS, FOLLOWING,
                          on_chip ? slot_bytes(invariants, false) : 0};
    TRY_CUDA(start(l, edges.kernels.sum, edges.sum.shape, m->edges, c, edges.sum.last_argument));
    TRY_CUDA(start(l, on_chip ? form_inputs<true> : form_inputs<false>, tiles, *l->job, m->inputs,
                   c, m->fitting.shape.input_patches, m->crowding_limit));
    dense_call call = {l, &m->fitting, m->header.device, one_group(c), c};
    call.head.present = m->header.head.width > 0;
    TRY_CUDA(start_fitting(dense, call, [&] {
        return start(l, run_plain_heads, {tiles.blocks, HEAD_THREADS}, *l->job, c,
                     tile_for(turn, call, !back));
    }));
    tiles.shared_bytes = on_chip && back ? slot_bytes(invariants, true) : 0;
    if (back || !call.head.present)
        TRY_CUDA(start(l, on_chip ? pull_inputs<true> : pull_inputs<false>, tiles, *l->job,
                       m->inputs, c, m->fitting.shape, m->terms, turn.results));
    if (back)
        TRY_CUDA(start(l, edges.kernels.pull, edges.pull.shape, *l->job, m->edges, c, turn.results,
                       edges.pull.last_argument));
    if (m->terms.zbl.numbers)
        TRY_CUDA(start(l, add_repulsion, warp_for_each(c.nrows), *l->job, m->terms.zbl, c,
                       turn.results));
    return evm_cuda_start_dpa4c_direct(turn, c.crowded, lasting);
}

const cuda_engine VARIANT(evm_cuda_dpa4c) = {fit, scratch_bytes, start_member};
