/* Runs the programs of a call, between its binning and its chunks.
 *
 * Their memory depends on the numbers of edges and angles, which no limit bounds closely enough. So
 * the GPU counts those first, and the host waits for that. */
#include "api/host_checks.h"
#include "common/potential/ensemble.h"
#include "common/potential/inputs.h"
#include "cuda/host/call.h"
#include "cuda/program/packed.h"

#include <inttypes.h>

/* Small frames run together up to this many centres, whose tapes then share the memory. */
enum { PART_ROWS = 4096 };

/* Blocks are fewer than a GPU could run if their own pools would take more. */
#define MOST_BLOCK_BYTES ((size_t)1 << 30)

typedef struct graph_run {
    cuda_call *call;
    const layout *frames; /* in host memory */
    int running;
    graph counted[MOST_MEMBERS]; /* nodes in pinned memory; null for a member with no program */
    char *tapes;
} graph_run;

static size_t number_bytes(const member *m) {
    return m->mixed ? sizeof(float) : sizeof(double);
}

static const member *member_at(const graph_run *run, int k) {
    return &run->call->job.potential->members[k];
}

/* In the form that runs the part. */
static member member_for(const graph_run *run, int k, const graph_part *part) {
    const member *m = member_at(run, k);
    return part->crowded ? (member){m->model, .packed = m->refined} : *m;
}

static graph_part next_part(const graph_run *run, int k, int64_t first) {
    const int64_t asked = run->call->job.potential->chunk_atoms;
    return part_from(run->frames, run->counted[k].nodes, first, asked ? asked : PART_ROWS);
}

/* All from `claimed` to the lists' starts must be zeros. */
static part_room carve_room(carver *from, const graph_run *run, int number, graph_part part) {
    const member form = member_for(run, number, &part), *m = &form;
    const packed_program *p = m->packed;
    const packed_listing *own = &p->listings[run->call->job.deterministic != 0];
    const int64_t arms = part.most_arms;
    part_room room = {own, .part = part,
                      .rows = {part.rows, part.atoms, part.edges, part.arms, part.angles,
                               part.most_edges, arms, arms * arms}};
    room.claimed = CARVE(from, uint32_t, own->nlaunches);
    room.incoming.listed = CARVE(from, uint32_t, 1);
    room.incoming.counts = CARVE(from, uint32_t, part.atoms);
    room.incoming.starts = CARVE(from, uint32_t, part.atoms);
    room.incoming.unsorted = CARVE(from, uint32_t, part.edges);
    room.incoming.edges = CARVE(from, uint32_t, part.edges);
    room.centres = CARVE(from, int32_t, part.arms);
    size_t shared = 0;
    for (int k = 0; k < POOLS; ++k) {
        if (k == FIRST_OWN_POOL) shared = from->used;
        room.rows[k] = (int64_t)round_up(room.rows[k], 8); /* buffers start at whole cache lines */
        room.pools[k] = carve(from, room.rows[k] * own->widths[k], number_bytes(m));
    }
    room.block_bytes = from->used - shared;
    const int64_t resident = resident_program_blocks(p, m->mixed);
    const int64_t affordable = (int64_t)(MOST_BLOCK_BYTES / MAX(room.block_bytes, 1));
    room.blocks = (int32_t)MAX(MIN(MIN(resident, affordable), part.rows), 1);
    carve(from, room.blocks - 1, room.block_bytes);
    return room;
}

/* Gives each member its graph, and the tapes the rest. `largest` gets the part that needs most. */
static size_t share_out(graph_run *run, char *memory, graph_part *largest) {
    const int64_t rows = run->frames->nrows;
    carver from = {memory, 0};
    size_t tapes = 0;
    for (int k = 0; k < run->running; ++k) {
        if (!run->counted[k].nodes) continue;
        graph *g = &run->call->graphs[k];
        g->nodes = CARVE(&from, graph_node, rows + 1);
        g->edges = CARVE(&from, graph_edge, run->counted[k].nodes[rows].first_edge + 1);
        if (!k && has(&run->call->job, OUT_DESCRIPTOR))
            g->descriptor = CARVE(&from, double, rows *member_at(run, k)->model->ndescriptor);
        g->values = CARVE(&from, double, rows *member_at(run, k)->model->head.width);
        for (graph_part part = {0}; part.end_frame < run->frames->nframes;) {
            carver measure = {0};
            carve_room(&measure, run, k, part = next_part(run, k, part.end_frame));
            if (measure.used > tapes) *largest = part;
            tapes = MAX(measure.used, tapes);
        }
    }
    run->tapes = CARVE(&from, char, (int64_t)tapes);
    return from.used;
}

static int explain_shortage(const graph_run *run, size_t bytes, int64_t rows, envmat_error *error) {
    size_t available = 0, total = 0;
    TRY_CUDA(cudaStreamSynchronize(run->call->ws->stream));
    TRY_CUDA(cudaMemGetInfo(&available, &total));
    if (available >= bytes) return ENVMAT_ERROR_DEVICE_MEMORY; /* the caller's allocator said no */
    return FAIL(error, ENVMAT_ERROR_DEVICE_MEMORY,
                "out of device memory: the model holds %" PRId64
                " atoms at once, which takes %.1f GB, and the GPU has %.1f free. About %.0f atoms "
                "fit; for more, use several GPUs or the CPU",
                rows, (double)bytes / 1e9, (double)available / 1e9,
                floor(0.95 * (double)rows * (double)available / (double)bytes));
}

static int make_room(graph_run *run, envmat_error *error) {
    envmat_workspace *ws = run->call->ws;
    graph_part largest = {0};
    const size_t bytes = share_out(run, NULL, &largest);
    /* Counts drift in a simulation, so a little more is taken if it is there. */
    int status = ENVMAT_OK;
    if (bytes > ws->regions[REGION_GRAPHS].capacity)
        status = evm_grow(ws, REGION_GRAPHS, ENVMAT_MEMORY_DEVICE, bytes + bytes / 32, NULL);
    if (status) status = evm_grow(ws, REGION_GRAPHS, ENVMAT_MEMORY_DEVICE, bytes, error);
    if (status == ENVMAT_ERROR_DEVICE_MEMORY)
        return explain_shortage(run, bytes, largest.rows, error);
    TRY(status);
    REQUIRE(MAX(largest.edges, largest.angles) <= INT32_MAX / 2,
            "a frame has more than 2^30 edges or angles");
    share_out(run, region_data(ws, REGION_GRAPHS), &largest);
    return ENVMAT_OK;
}

static int count_edges(graph_run *run, envmat_error *error) {
    cuda_call *call = run->call;
    envmat_workspace *ws = call->ws;
    const size_t nodes = (size_t)run->frames->nrows + 1;
    TRY(evm_grow(ws, REGION_COUNTS, ENVMAT_MEMORY_PINNED,
                 (run->running * nodes + 1) * sizeof(graph_node), error));
    graph_node *here = (graph_node *)region_data(ws, REGION_COUNTS), *there = NULL;
    TRY_CUDA(cudaHostGetDevicePointer((void **)&there, here, 0));
    graph mapped[MOST_MEMBERS] = {0};
    for (int k = 0; k < run->running; ++k) {
        if (!member_at(run, k)->model->program) continue;
        run->counted[k].nodes = here + 1 + k * nodes;
        mapped[k].nodes = there + 1 + k * nodes;
    }
    unsigned long long *faulty = memset(here, 0, sizeof *faulty);
    TRY_CUDA(evm_cuda_count_edges(&call->launcher, mapped, (unsigned long long *)there));
    TRY_CUDA(cudaStreamSynchronize(ws->stream));
    if (*faulty) return evm_refuse_owner((int64_t)(*faulty >> 32), (int32_t)*faulty - 1, error);
    for (int k = 0; k < run->running; ++k)
        if (run->counted[k].nodes) number_edges(run->counted[k].nodes, run->frames->nrows);
    return ENVMAT_OK;
}

/* The host gets the rows in pinned memory, and only those travel that the other side needs. */
static int exchange_rows(cuda_call *call, const member *m, const part_room *room,
                         const program_launch *after, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const slot *s = &after->exchanged;
    const size_t row_bytes = s->pitch * number_bytes(m), all = room->part.atoms * row_bytes,
                 centres = room->part.rows * row_bytes;
    TRY(evm_grow(ws, REGION_EXCHANGE, ENVMAT_MEMORY_PINNED, MAX(all, 1), error));
    char *here = region_data(ws, REGION_EXCHANGE);
    char *there = start_of(room, s, number_bytes(m));
    TRY(evm_transfer_bytes(ws, TO_HOST, here, there, after->back ? all : centres, ws->stream,
                           error));
    TRY_CUDA(cudaStreamSynchronize(ws->stream));
    const envmat_exchange what = {
        sizeof what,
        {here, all, 0, m->mixed ? ENVMAT_FLOAT32 : ENVMAT_FLOAT64, ENVMAT_MEMORY_PINNED},
        s->pitch,
        after->back};
    call->job.exchange(call->job.exchange_context, &what);
    const size_t first = after->back ? 0 : centres;
    return evm_transfer_bytes(ws, TO_DEVICE, there + first, here + first,
                              after->back ? centres : all - centres, ws->stream, error);
}

static int run_part(const graph_run *run, int k, graph_part part, bool goes_back,
                    envmat_error *error) {
    cuda_call *call = run->call;
    envmat_workspace *ws = call->ws;
    const member form = member_for(run, k, &part), *m = &form;
    const packed_program *p = m->packed;
    const program_kernels *kernels = m->mixed ? &evm_cuda_runner_mixed : &evm_cuda_runner_f64;
    part_room room = carve_room(&(carver){run->tapes, 0}, run, k, part);
    room.graph = call->graphs[k];
    TRY_CUDA(cudaMemsetAsync(room.claimed, 0, (char *)room.incoming.starts - (char *)room.claimed,
                             ws->stream));
    TRY(evm_start_span(ws, ws->stream, &ws->counters.kernel_seconds, error));
    if (part.rows)
        TRY_CUDA(kernels->list_rows(&call->launcher, &room, goes_back && !room.listing->scatters));
    for (int32_t n = 0; n < room.listing->nlaunches; ++n) {
        const program_launch *own = &room.listing->launches[n];
        if (own->back && !goes_back) break;
        if (own->for_host && !call->job.exchange) continue;
        TRY_CUDA(kernels->start(&call->launcher, p, &room, n));
        if (!own->exchanged.pitch) continue;
        TRY(evm_stop_span(ws, ws->stream, error));
        TRY(exchange_rows(call, m, &room, own, error));
        TRY(evm_start_span(ws, ws->stream, &ws->counters.kernel_seconds, error));
    }
    return evm_stop_span(ws, ws->stream, error);
}

static int run_all(graph_run *run, envmat_error *error) {
    cuda_call *call = run->call;
    TRY(count_edges(run, error));
    TRY(make_room(run, error));
    for (int k = 0; k < run->running; ++k)
        if (run->counted[k].nodes)
            TRY(evm_transfer_bytes(
                call->ws, TO_DEVICE, (char *)call->graphs[k].nodes, (char *)run->counted[k].nodes,
                (run->frames->nrows + 1) * sizeof(graph_node), call->ws->stream, error));
    TRY_CUDA(evm_cuda_list_edges(&call->launcher));
    for (int k = 0; k < run->running; ++k) {
        job own;
        brief_member(&own, &call->job, k);
        const bool goes_back = wants_forces(&own) || wants_deviation(&own);
        for (graph_part part = {0}; run->counted[k].nodes && part.end_frame < run->frames->nframes;)
            TRY(run_part(run, k, part = next_part(run, k, part.end_frame), goes_back, error));
    }
    return ENVMAT_OK;
}

int evm_run_graphs(cuda_call *call, envmat_error *error) {
    graph_run run = {call, &call->request->job.layout, .running = MAX(call->job.compared, 1)};
    if (!call->launcher.graphs) return ENVMAT_OK;
    const int status = run_all(&run, error);
    /* The call's last kernel, which would clear the tally, will not run. */
    if (status) cudaMemsetAsync(call->launcher.tally, 0, sizeof(tally), call->ws->stream);
    return status;
}
