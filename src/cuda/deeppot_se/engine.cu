/* Starts this family's kernels for a member and a chunk. Compiled for each mode. */
#include "base/real.h"
#include "cuda/deeppot_se/angles.cuh"
#include "cuda/deeppot_se/attended.cuh"
#include "cuda/deeppot_se/direct.cuh"
#include "cuda/deeppot_se/head.cuh"
#include "cuda/deeppot_se/other_inputs.cuh"
#include "cuda/deeppot_se/short_range.cuh"
#include "cuda/moments/backward.cuh"
#include "cuda/moments/collect.cuh"
#include "cuda/moments/forward.cuh"
#include "cuda/search/launch.cuh"

static const cuda_dense &dense = VARIANT(evm_cuda_dense);

static const packed_member *packed_of(const member *m) {
    return (const packed_member *)m->packed;
}

/* A single part's tiles are all that reads the rows. */
static bool takes_rows(const member *own) {
    const packed_member *m = packed_of(own);
    bool takes = !m->pair_table.rows && m->kinds[0] != PART_ANGULAR && !attends(m, 0);
    for (int k = 1; k < m->nparts; ++k)
        takes &= m->kinds[k] == PART_CONSTANT;
    return takes;
}

/* A chunk as the member's kernels see it. */
struct member_chunk {
    work_chunk whole, parts[MOST_PARTS];
    attention_chunk attended[MOST_PARTS];
    quartet *vectors;      /* of the head */
    size_t lasting, bytes; /* direct.cu reads the first of these, and may overwrite the rest */
};

static bool has_pairs(part_kind kind) {
    return kind != PART_CONSTANT && kind != PART_ANGULAR;
}

static void carve_pairs(carver *from, const packed_tables &t, part_kind kind, work_chunk &c) {
    c.most_pairs = MIN(t.most_chosen, c.most_edges) + t.nsections;
    c.pairs = CARVE(from, pair_record, has_pairs(kind) ? (int64_t)c.nrows * c.most_pairs : 0);
}

static void carve_part(carver *from, const packed_tables &t, part_kind kind, work_chunk &c) {
    if (kind == PART_CONSTANT) return;
    const int64_t positions = positions_for(t.ntypes, c), channels = t.channel_patches * PATCH;
    c.embedded = CARVE(from, quartet, positions * channels);
    if (!has_pairs(kind)) return;
    c.embedded_gradient =
        pulls_in_place(&t) ? c.embedded : CARVE(from, quartet, positions * channels);
    c.visits = CARVE(from, uint32_t, (t.most_windows + 1) * MOST_SHARERS * (positions / PATCH));
    chunk_centre *own = CARVE(from, chunk_centre, c.nrows);
    if (c.edges) c.centres = own;
}

static void carve_head(carver *from, const packed_member *m, member_chunk &to) {
    work_chunk &c = to.whole;
    const int64_t positions = positions_for(m->fitting.shape.ntypes, c);
    c.energies = CARVE(from, double, positions);
    c.vector_pitch = m->nvectors;
    to.vectors = CARVE(from, quartet, m->nparts > 1 ? positions * m->nvectors : 0);
    c.by_vectors = CARVE(from, quartet, positions * m->nvectors);
}

/* `to.whole` has its edge chunk, and how it is spread out. */
static void carve_member(char *scratch, const packed_member *m, member_chunk &to) {
    carver from = {scratch, 0};
    work_chunk &c = to.whole;
    c.crowded = CARVE(&from, crowded_centre, c.nrows);
    if (!attends(m, 0)) carve_pairs(&from, m->parts[0], m->kinds[0], c);
    to.lasting = from.used;
    c.places = CARVE(
        &from, int2,
        c.has_room_for_edges ? (int64_t)c.nrows * (c.most_edges + m->fitting.shape.ntypes + 1) : 0);
    dense.carve_buffers(&from, &m->fitting, c, &c);
    if (m->header.head.width) carve_head(&from, m, to);
    for (int k = 0; k < m->nparts; ++k) {
        to.parts[k] = c;
        if (attends(m, k)) {
            carve_attended(&from, m, k, to.parts[k], to.attended[k]);
            continue;
        }
        if (k) carve_pairs(&from, m->parts[k], m->kinds[k], to.parts[k]);
        carve_part(&from, m->parts[k], m->kinds[k], to.parts[k]);
    }
    to.bytes = from.used;
}

static size_t scratch_bytes(const member *m, const edge_chunk &chunk) {
    member_chunk c;
    c.whole = {chunk};
    carve_member(nullptr, packed_of(m), c);
    const size_t direct = evm_cuda_least_direct_bytes(m, chunk);
    return MAX(c.bytes, c.lasting + direct);
}

/* How a small call fills the GPU. This goes by the whole call, since these ways round differently
 * and chunks must not matter. */
static void spread_out(const launcher *l, const packed_member *m, work_chunk &c) {
    const int64_t nrows = l->job->layout.nrows, processors = m->header.device.processors;
    const int64_t tiles = positions_for(m->fitting.shape.ntypes, {(int32_t)nrows, PATCH}) / PATCH;
    const int64_t full = divide_up(nrows, PATCH);
    for (c.sharers = attends_anywhere(m) ? 1 : MOST_SHARERS;
         c.sharers > 1 && full * c.sharers > processors * tile_blocks(c.sharers);)
        c.sharers /= 2;
    c.staged = STAGES_WINDOWS && l->occupancy->can_overlap && c.sharers > 1 &&
               tiles * c.sharers <= processors;
    c.cluster = cluster_for(l->occupancy, tiles);
    if (c.cluster) c.granule = PATCH;
}

static void prepare_chunk(const member_turn &turn, member_chunk &c) {
    c.whole = {turn.chunk};
    c.whole.sharers = 1;
    if (!turn.launcher->occupancy->general_only)
        spread_out(turn.launcher, packed_of(turn.member), c.whole);
    carve_member(turn.scratch, packed_of(turn.member), c);
}

static auto embedder(int sharers) {
    return sharers == 1 ? embed_tiles<1> : sharers == 2 ? embed_tiles<2> : embed_tiles<4>;
}

static auto puller(int sharers) {
    return sharers == 1 ? pull_tiles<1> : sharers == 2 ? pull_tiles<2> : pull_tiles<4>;
}

static cudaError_t fit(const descriptor *desc, int device, occupancy *o) {
    int limit = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    for (int sharers = 1; sharers <= MOST_SHARERS; sharers *= 2) {
        TRY_CUDA(allow_shared_memory(embedder(sharers), limit));
        TRY_CUDA(allow_shared_memory(puller(sharers), limit));
    }
    TRY_CUDA(allow_shared_memory(embed_angles, limit));
    TRY_CUDA(allow_shared_memory(pull_angles, limit));
    if (MIXED) fit_attention(limit, o);
    TRY_CUDA(dense.fit(limit, o));
    return fit_rows<pair_collector>(desc, device, &o->fused);
}

/* Blocks that start early crowd on the first multiprocessors to be free. If each can have its own,
 * they take more than half of its memory. This clears `c.staged` if the part has no room for that.
 */
static launch_shape tiles_of(const packed_member *m, const packed_tables &t, work_chunk &c,
                             size_t shared_bytes) {
    const int64_t blocks = positions_for(t.ntypes, c) / PATCH * c.sharers;
    constexpr size_t STATIC_BYTES = 1024; /* at most */
    const size_t with_stage = shared_bytes + window_words(&t) * sizeof(word);
    const size_t limit = m->header.device.shared_limit;
    c.staged &= with_stage + STATIC_BYTES <= limit;
    if (c.staged) shared_bytes = MAX(with_stage, limit / 2 + STATIC_BYTES);
    return {blocks, TILE_THREADS, FOLLOWING, shared_bytes};
}

static launch_shape angles_of(const packed_tables &t, const work_chunk &c, bool back) {
    return {positions_for(t.ntypes, c), WARP, FOLLOWING, angle_bytes(&t, back)};
}

static cudaError_t start_embedding(const launcher *l, const packed_member *m,
                                   const member_chunk &chunk, int index) {
    const packed_tables &t = m->parts[index];
    work_chunk c = chunk.parts[index];
    if (m->kinds[index] == PART_CONSTANT) return cudaSuccess;
    if (attends(m, index))
        return attended_part{l, m, index, c, chunk.attended[index]}.start_forward();
    if (m->kinds[index] == PART_ANGULAR)
        return start(l, embed_angles, angles_of(t, c, false), t, c);
    if (c.edges)
        TRY_CUDA(start(l, collect_part, warp_for_each(c.nrows), t, c,
                       (const chunk_centre *)chunk.whole.centres));
    const launch_shape shape = tiles_of(m, t, c, embed_bytes(&t));
    return start(l, embedder(c.sharers), shape, t, c, m->fitting.shape.input_patches);
}

static cudaError_t start_tail(const launcher *l, const packed_member *m,
                              const member_chunk &chunk) {
    const network_shape &f = m->fitting.shape;
    const int64_t tiles = positions_for(f.ntypes, chunk.whole) / PATCH;
    if (m->tail.first_patch == f.input_patches) return cudaSuccess;
    tail_parts parts = {};
    for (int k = 0; k < m->nparts; ++k) {
        const packed_tables &t = m->parts[k];
        if (!t.axis)
            parts.at[parts.count++] = {t.first_stored, t.channels, t.channel_patches * PATCH,
                                       chunk.parts[k].embedded, t.constants};
    }
    return start(l, write_tail, warp_for_each(tiles * (f.input_patches - m->tail.first_patch)),
                 *l->job, f, m->tail, chunk.whole, parts);
}

static cudaError_t start_heads(const member_turn &turn, const member_chunk &chunk,
                               const dense_call &call) {
    const launcher *l = turn.launcher;
    const packed_member *m = packed_of(turn.member);
    const work_chunk &c = chunk.whole;
    vector_parts parts = {0, {}, chunk.vectors};
    for (int k = 0; k < m->nparts; ++k) {
        const packed_tables &t = m->parts[k];
        if (vectors_from(m, k))
            parts.at[parts.count++] = {t.channels, t.channel_patches * PATCH,
                                       chunk.parts[k].embedded, t.onsets};
    }
    return start(l, run_heads, {positions_for(m->fitting.shape.ntypes, c) / PATCH, HEAD_THREADS},
                 *l->job, c, parts, tile_for(turn, call, !c.edges && !wants_forces(l->job)));
}

static cudaError_t start_networks(const member_turn &turn, const member_chunk &chunk) {
    const packed_member *m = packed_of(turn.member);
    const packed_tables &last = m->parts[m->nparts - 1];
    const input_tiers tiers = {last.onsets, last.channels, last.padded_axis,
                               last.first_stored / PATCH};
    const dense_head head = {m->header.head.width > 0, m->form, m->nvectors,
                             m->nvectors ? tiers : input_tiers{}};
    const dense_call call = {turn.launcher, &m->fitting, m->header.device,    chunk.whole,
                             chunk.whole,   tiers,       attends_anywhere(m), head};
    return start_fitting(dense, call, [&] { return start_heads(turn, chunk, call); });
}

static cudaError_t start_pulling(const launcher *l, const packed_member *m,
                                 const member_chunk &chunk, int index, const settle_args &args) {
    const packed_tables &t = m->parts[index];
    work_chunk c = chunk.parts[index];
    const network_shape &f = m->fitting.shape;
    if (m->kinds[index] == PART_CONSTANT) return cudaSuccess;
    for (int k = 0; k < index; ++k)
        c.by_vectors += vectors_from(m, k);
    if (!vectors_from(m, index)) c.by_vectors = nullptr;
    if (attends(m, index))
        return attended_part{l, m, index, c, chunk.attended[index]}.start_backward(args);
    if (m->kinds[index] == PART_ANGULAR)
        return start(l, pull_angles, angles_of(t, c, true), *l->job, t, c, f, args);
    const launch_shape shape = tiles_of(m, t, c, pull_bytes(&t));
    return start(l, puller(c.sharers), shape, *l->job, t, c, f, args);
}

static cudaError_t start_member(const member_turn &turn) {
    const launcher *l = turn.launcher;
    const packed_member *m = packed_of(turn.member);
    member_chunk chunk;
    prepare_chunk(turn, chunk);
    const int64_t positions = positions_for(m->fitting.shape.ntypes, chunk.whole);
    for (int k = 0; k < m->nparts; ++k) {
        TRY_CUDA(start_embedding(l, m, chunk, k));
        if (has(l->job, OUT_DESCRIPTOR))
            TRY_CUDA(start(l, write_descriptors, {positions, PLAIN_THREADS}, *l->job, m->parts[k],
                           chunk.parts[k]));
    }
    TRY_CUDA(start_tail(l, m, chunk));
    TRY_CUDA(start_networks(turn, chunk));
    if (chunk.whole.edges)
        TRY_CUDA(start(l, settle_centres, warp_for_each(positions), *l->job, chunk.whole,
                       m->fitting.shape, turn.results, m->pair_table,
                       turn.member->selector_of[PAIR_TABLE_CHOICE]));
    const bool settled = chunk.whole.edges || m->header.head.width;
    for (int k = 0; k < m->nparts && (wants_forces(l->job) || !settled); ++k)
        TRY_CUDA(start_pulling(l, m, chunk, k, turn.results));
    return evm_cuda_start_direct(turn, chunk.whole.crowded, chunk.lasting);
}

static cudaError_t start_own_search(const member_turn &turn, const call_duties &duties) {
    member_chunk chunk;
    prepare_chunk(turn, chunk);
    const work_chunk &c = chunk.parts[0];
    return start_search(turn.launcher, turn.source.search,
                        pair_collector{{duties}, packed_of(turn.member)->parts[0], c}, c.first_row,
                        c.first_row + c.nrows);
}

static bool keeps_tapes(const member *m) {
    return m->mixed && attends_anywhere(packed_of(m));
}

const cuda_engine VARIANT(evm_cuda_deeppot_se) = {fit,        scratch_bytes,    start_member,
                                                  takes_rows, start_own_search, keeps_tapes};
