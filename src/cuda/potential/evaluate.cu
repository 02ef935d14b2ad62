/* Starts a potential's kernels, a chunk of centres at a time. Compiled once for each mode. */
#include "cuda/deeppot_se/angles.cuh"
#include "cuda/deeppot_se/other_inputs.cuh"
#include "cuda/dense/layers.cu"
#include "cuda/edges/choose.cuh"
#include "cuda/moments/backward.cuh"
#include "cuda/moments/collect.cuh"
#include "cuda/moments/forward.cuh"
#include "cuda/potential/compare.cuh"
#include "cuda/report.cuh"
#include "cuda/search/launch.cuh"

struct evaluate_scratch {
    search_scratch search;
    force_sums sums; /* of all members that run */
    member_scratch results;
    work_chunk rows; /* the largest, with what the members share */
    carver for_member;
};

static evaluate_scratch carve_scratch(carver *from, const scratch_sizes *sizes) {
    scratch_sizes of_all = *sizes;
    of_all.natoms *= MAX(sizes->compared, 1);
    evaluate_scratch s = {carve_search(from, sizes), carve_sums(from, &of_all),
                          carve_members(from, sizes), largest_chunk(sizes->potential)};
    s.rows.nrows = (int32_t)MIN(sizes->natoms, s.rows.nrows);
    s.for_member = *from;
    carve_rows(&s.for_member, sizes->potential, s.rows);
    return s;
}

static size_t int_temp_bytes(const scratch_sizes *sizes) {
    carver measure = {};
    const work_chunk largest = carve_scratch(&measure, sizes).rows;
    return measure.used + chunk_bytes(sizes->potential, largest.nrows, largest.granule);
}

static evaluate_scratch scratch_of(const launcher *l) {
    scratch_sizes sizes = sizes_of(l->job);
    carver room = {l->int_temp, 0};
    evaluate_scratch s = carve_scratch(&room, &sizes);
    share_out_frames(l, &s.search);
    s.rows.tallied = l->tally->rows_by_type;
    s.rows.closest = &l->tally->closest;
    if (!stores_rows(l->job->potential, l->job->compared)) s.rows.edges = nullptr;
    return s;
}

static job with_members(const launcher *l, const evaluate_scratch &s) {
    job whole = *l->job;
    supply_members(&whole, s.results);
    return whole;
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
    TRY_CUDA(allow_layers<large_block>(limit));
    TRY_CUDA(allow_layers<medium_block>(limit));
    TRY_CUDA(allow_layers<small_block>(limit));
    TRY_CUDA(allow_layers<lone_block>(limit));
    TRY_CUDA(fit_overlap(o));
    TRY_CUDA(fit_clusters(limit, o));
    return fit_search<pair_collector>(desc, device, &o->search);
}

static launch_shape warp_for_each(int64_t count) {
    return {divide_up(count, CENTRE_WARPS), CENTRE_THREADS};
}

/* Blocks that start early crowd on the first multiprocessors to be free. If each can have its own,
 * they take more than half of its memory. This clears `c.staged` if the part has no room for that.
 */
static launch_shape tiles_of(const packed_member *m, const packed_tables &t, work_chunk &c,
                             size_t shared_bytes) {
    const int64_t blocks = positions_for(t.ntypes, c) / PATCH * c.sharers;
    constexpr size_t STATIC_BYTES = 1024; /* at most */
    const size_t with_stage = shared_bytes + window_words(&t) * sizeof(word);
    c.staged &= with_stage + STATIC_BYTES <= (size_t)m->shared_limit;
    if (c.staged) shared_bytes = MAX(with_stage, (size_t)m->shared_limit / 2 + STATIC_BYTES);
    return {blocks, TILE_THREADS, FOLLOWING, shared_bytes};
}

static launch_shape angles_of(const packed_tables &t, const work_chunk &c, bool back) {
    return {positions_for(t.ntypes, c), WARP, FOLLOWING, angle_bytes(&t, back)};
}

static cudaError_t start_embedding(const launcher *l, const packed_member *m,
                                   const member_chunk &chunk, int index) {
    const packed_tables &t = m->parts[index];
    work_chunk c = chunk.parts[index];
    if (t.kind == PART_CONSTANT) return cudaSuccess;
    if (t.kind == PART_ANGULAR) return start(l, embed_angles, angles_of(t, c, false), t, c);
    if (c.edges)
        TRY_CUDA(start(l, collect_part, warp_for_each(c.nrows), t, c,
                       (const chunk_centre *)chunk.whole.centres));
    const launch_shape shape = tiles_of(m, t, c, embed_bytes(&t));
    return start(l, embedder(c.sharers), shape, t, c, m->fitting.input_patches);
}

static cudaError_t start_tail(const launcher *l, const packed_member *m,
                              const member_chunk &chunk) {
    const packed_fitting &f = m->fitting;
    const int64_t tiles = positions_for(f.ntypes, chunk.whole) / PATCH;
    if (f.first_tail == f.input_patches) return cudaSuccess;
    tail_parts parts = {};
    for (int k = 0; k < m->nparts; ++k) {
        const packed_tables &t = m->parts[k];
        if (!t.axis)
            parts.at[parts.count++] = {t.first_stored, t.channels, t.channel_patches * PATCH,
                                       chunk.parts[k].embedded, t.constants};
    }
    return start(l, write_tail, warp_for_each(tiles * (f.input_patches - f.first_tail)), *l->job, f,
                 chunk.whole, parts);
}

static cudaError_t start_pulling(const launcher *l, const packed_member *m, const packed_tables &t,
                                 work_chunk c, const settle_args &args) {
    if (t.kind == PART_CONSTANT) return cudaSuccess;
    if (t.kind == PART_ANGULAR)
        return start(l, pull_angles, angles_of(t, c, true), *l->job, t, c, args);
    const launch_shape shape = tiles_of(m, t, c, pull_bytes(&t));
    return start(l, puller(c.sharers), shape, *l->job, t, c, args);
}

/* The launcher's job says what the member must work out. */
static cudaError_t start_member(const launcher *l, const packed_member *m,
                                const member_chunk &chunk, const settle_args &args) {
    const int64_t positions = positions_for(m->fitting.ntypes, chunk.whole);
    for (int k = 0; k < m->nparts; ++k) {
        TRY_CUDA(start_embedding(l, m, chunk, k));
        if (has(l->job, OUT_DESCRIPTOR))
            TRY_CUDA(start(l, write_descriptors, {positions, PLAIN_THREADS}, *l->job, m->parts[k],
                           chunk.parts[k]));
    }
    TRY_CUDA(start_tail(l, m, chunk));
    TRY_CUDA(start_fitting(l, m, chunk.whole));
    if (chunk.whole.edges) {
        TRY_CUDA(start(l, settle_centres, warp_for_each(positions), *l->job, chunk.whole, args,
                       m->pair_table, m->table_selector));
        if (!wants_forces(l->job)) return cudaSuccess;
    }
    for (int k = 0; k < m->nparts; ++k)
        TRY_CUDA(start_pulling(l, m, m->parts[k], chunk.parts[k], args));
    return cudaSuccess;
}

static pair_collector collector_of(const launcher *l, const evaluate_scratch &s, bool clears) {
    const potential *p = l->job->potential;
    const packed_member *first = packed_of(p);
    member_chunk chunk;
    carve_member(s.for_member, first, s.rows, chunk);
    return {first->parts[0],
            s.rows.edges ? chunk.whole : chunk.parts[0],
            s.sums,
            first->fitting.ndescriptor,
            clears ? MAX(l->job->compared, 1) : 0,
            p->nselectors > 0};
}

static cudaError_t start_chunk(const launcher *l, const evaluate_scratch &s, int pass) {
    const potential *p = l->job->potential;
    work_chunk rows = s.rows;
    const bool clears = has_few_rows(l) && pass == 0 && rows.first_row == 0;
    TRY_CUDA(start_search(l, s.search, collector_of(l, s, clears), rows.first_row,
                          rows.first_row + rows.nrows));
    if (rows.edges) {
        choose_args args = {s.search, packed_of(p)->selectors, p->nselectors, pass > 0};
        TRY_CUDA(start(l, choose_neighbors, warp_for_each(p->nselectors ? rows.nrows : 1), *l->job,
                       rows, args));
        rows.tallied = nullptr;
    }
    const job whole = with_members(l, s);
    job own;
    launcher for_member = *l;
    for_member.job = &own;
    for (int index = 0; index < MAX(whole.compared, 1); ++index) {
        const packed_member *m = packed_of(p, index);
        member_chunk chunk;
        carve_member(s.for_member, m, rows, chunk);
        brief_member(&own, &whole, index);
        TRY_CUDA(start_member(&for_member, m, chunk,
                              {m->fitting, s.search, sums_of_member(whole, s.sums, index),
                               summation_of(&whole, pass)}));
    }
    return cudaSuccess;
}

static cudaError_t begin(const launcher *l) {
    const evaluate_scratch s = scratch_of(l);
    return begin_search(l, s.search, collector_of(l, s, true), 2 * l->job->layout.natoms);
}

/* How a small call fills the GPU. This goes by the whole call, since these ways round differently
 * and chunks must not matter. */
static void spread_out(const launcher *l, work_chunk &c) {
    const packed_member *m = packed_of(l->job->potential);
    const int64_t nrows = l->job->layout.nrows;
    const int64_t tiles = positions_for(m->fitting.ntypes, {0, (int32_t)nrows, PATCH}) / PATCH;
    const int64_t full = divide_up(nrows, PATCH);
    for (c.sharers = MOST_SHARERS;
         c.sharers > 1 && full * c.sharers > m->processors * tile_blocks(c.sharers);)
        c.sharers /= 2;
    c.staged = l->occupancy->can_overlap && c.sharers > 1 && tiles * c.sharers <= m->processors;
    c.cluster = cluster_for(l->occupancy, tiles);
    if (c.cluster) c.granule = PATCH;
}

static cudaError_t rows(const launcher *l, int pass, int64_t first, int64_t end) {
    evaluate_scratch s = scratch_of(l);
    s.search.repeated = pass > 0;
    s.rows.sharers = 1;
    if (!l->occupancy->general_only) spread_out(l, s.rows);
    for (const int64_t most = s.rows.nrows; first < end; first += most) {
        s.rows.first_row = (int32_t)first;
        s.rows.nrows = (int32_t)MIN(end - first, most);
        TRY_CUDA(start_chunk(l, s, pass));
    }
    return cudaSuccess;
}

static cudaError_t end(const launcher *l) {
    const evaluate_scratch s = scratch_of(l);
    TRY_CUDA(start_delivery(l, s.sums, &s.search));
    return l->job->compared ? start_comparison(l, with_members(l, s), s.sums) : cudaSuccess;
}

const kernel_set VARIANT(evm_cuda_evaluate) = {fit, int_temp_bytes, begin, rows, end};
