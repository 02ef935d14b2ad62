/* The scratch and the launches of a part that has attention layers. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_ATTENDED_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_ATTENDED_CUH

#include "base/real.h"
#include "cuda/deeppot_se/attended_kernels.cuh"

/* Blocks are fewer than a GPU could run if their rooms would take more. */
constexpr size_t MOST_ROOM_BYTES = (size_t)384 << 20;

static const attention_runner &plain_runner = VARIANT(evm_cuda_plain_attention),
                              &tile_runner = evm_cuda_tile_attention_warps;
#ifdef EVM_WITH_WARPGROUPS
static const attention_runner &group_runner = evm_cuda_tile_attention_groups;
#else
static const attention_runner &group_runner = tile_runner;
#endif

static void fit_attention(int shared_limit, occupancy *o) {
    o->attends_in_warps = tile_runner.fit(shared_limit);
    o->attends_in_groups = &group_runner != &tile_runner && group_runner.fit(shared_limit);
}

static const attention_runner &runner_for(const packed_attention &a, const occupancy *o) {
    if (a.for_groups.forward && o->attends_in_groups && !o->general_only) return group_runner;
    return a.patches && o->attends_in_warps ? tile_runner : plain_runner;
}

static int blocks_of(const attention_runner &runner, const packed_member *m, int part,
                     const attention_chunk &rows) {
    const size_t fitting =
        MOST_ROOM_BYTES / runner.room_bytes(m->attended[part].attention, rows.most);
    return MIN(MIN(runner.blocks_per_processor * m->header.device.processors, rows.nrows),
               (int)MAX(fitting, 1));
}

/* Which runner a GPU takes is not known here, so the tile kernels' tapes are also the other's
 * rooms. */
static void carve_attended(carver *from, const packed_member *m, int part, work_chunk &c,
                           attention_chunk &rows) {
    const packed_tables &t = m->parts[part];
    const attended_tables &tables = m->attended[part];
    const int32_t most = MIN(MIN(t.most_chosen, c.most_edges), MOST_ATTENDED);
    rows = {c.nrows, (int32_t)round_up(most, PATCH), t.channel_patches * PATCH, tables.pitch,
            (const number *)tables.coefficients};
    rows.A = c.embedded = CARVE(from, quartet, positions_for(t.ntypes, c) * rows.pitch);
    rows.by_A = c.embedded_gradient = CARVE(from, quartet, positions_for(t.ntypes, c) * rows.pitch);
    rows.rows = CARVE(from, attended_row, c.nrows);
    rows.records = CARVE(from, attended_record, (int64_t)c.nrows * rows.most);
    rows.gradients = CARVE(from, record_gradient, (int64_t)c.nrows * rows.most);
    rows.claimed = CARVE(from, uint32_t, 2);
    const auto rooms_of = [&](const attention_runner &runner) {
        return blocks_of(runner, m, part, rows) * runner.room_bytes(tables.attention, rows.most);
    };
    carver plain = *from;
    CARVE(&plain, char, (int64_t)rooms_of(plain_runner));
    const bool tiled = tables.attention.patches;
    rows.rooms = CARVE(from, char, tiled ? (int64_t)rooms_of(tile_runner) : 0);
    rows.tapes = (char *)carve(from, tiled ? c.nrows : 0,
                               tile_runner.tape_bytes(tables.attention, rows.most));
    from->used = MAX(plain.used, from->used);
}

struct attended_part {
    const launcher *l;
    const packed_member *m;
    int part;
    const work_chunk &chunk;
    const attention_chunk &rows;

    attended_args args() const {
        return {m->trained->parts + part, m->attended[part].sections, m->attended[part].limits,
                m->parts[part].ntypes,    m->parts[part].selector,    rows};
    }

    int64_t positions() const { return positions_for(m->parts[part].ntypes, chunk); }

    cudaError_t start_layers(bool back) const {
        const packed_attention &a = m->attended[part].attention;
        const attention_runner &runner = runner_for(a, l->occupancy);
        return runner.start(l, a, rows, m->header.device, blocks_of(runner, m, part, rows), back);
    }

    cudaError_t start_descriptor(bool back) const {
        return start(l, form_attended, {positions() / PATCH, TILE_THREADS}, m->parts[part], chunk,
                     m->fitting.shape, back);
    }

    cudaError_t start_forward() const {
        TRY_CUDA(start(l, list_attended, warp_for_each(positions()), args(), chunk));
        TRY_CUDA(start_layers(false));
        return start_descriptor(false);
    }

    cudaError_t start_backward(const settle_args &results) const {
        TRY_CUDA(start_descriptor(true));
        TRY_CUDA(start_layers(true));
        return start(l, push_attended, warp_for_each(chunk.nrows), *l->job, args(), chunk, results);
    }
};

#endif
