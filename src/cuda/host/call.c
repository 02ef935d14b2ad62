#include "cuda/host/call.h"

#include "api/host_checks.h"

/* Rows and blocks are counted in 32 bits. */
#define LARGEST_BATCH ((int64_t)INT32_MAX - SPARE_PARTS)

int evm_follow_stream(envmat_workspace *ws, cudaStream_t stream, envmat_error *error) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    TRY_CUDA(cudaStreamIsCapturing(stream, &capture));
    ws->capturing = capture != cudaStreamCaptureStatusNone;
    if (ws->capturing) return ENVMAT_OK;
    /* Even for the same handle, which may name a new stream, or one of another thread. */
    if (state_of(ws)->pending) TRY_CUDA(cudaStreamWaitEvent(stream, state_of(ws)->latest, 0));
    ws->stream = stream;
    return ENVMAT_OK;
}

int evm_finish_deferred(envmat_workspace *ws, envmat_error *error) {
    if (!state_of(ws)->arrivals.awaited) return ENVMAT_OK;
    TRY_CUDA(cudaEventSynchronize(state_of(ws)->latest));
    evm_unpack_arrivals(ws);
    return ENVMAT_OK;
}

typedef int array_visitor(cuda_call *call, view *rows, const shape *shape, envmat_error *error);

static int each_array(cuda_call *call, array_visitor *visit, envmat_error *error) {
    request *r = call->request;
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (has(&r->job, id)) TRY(visit(call, &r->job.arrays[id], &r->shapes[id], error));
    for (int64_t f = 0; r->job.frames && f < r->job.layout.nframes; ++f)
        for (int id = 0; id < FRAME_INPUTS; ++id) {
            shape own = evm_frame_input_shape(&r->job, f, id);
            if (r->frames[f].inputs[id].data)
                TRY(visit(call, &r->frames[f].inputs[id], &own, error));
        }
    return ENVMAT_OK;
}

static int refuse_capture(const char *name, envmat_error *error) {
    return FAIL(error, ENVMAT_ERROR_CAPTURE,
                "%s is in host memory, but a graph capture needs device or managed memory", name);
}

static int locate(cuda_call *call, view *rows, const shape *shape, envmat_error *error) {
    TRY(evm_cuda_locate_here(&call->ws->plan, rows, shape->name, error));
    call->touches_host |= on_host(rows);
    call->any_managed |= rows->memory == ENVMAT_MEMORY_MANAGED;
    return on_host(rows) && call->ws->capturing ? refuse_capture(shape->name, error) : ENVMAT_OK;
}

static int prefetch(cuda_call *call, view *rows, const shape *shape, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    if (rows->memory != ENVMAT_MEMORY_MANAGED) return ENVMAT_OK;
    size_t bytes = span_bytes(rows, shape);
#if CUDART_VERSION >= 13000
    struct cudaMemLocation device = {.type = cudaMemLocationTypeDevice, .id = ws->plan.device};
    TRY_CUDA(cudaMemPrefetchAsync(rows->data, bytes, device, 0, ws->stream));
#else
    TRY_CUDA(cudaMemPrefetchAsync(rows->data, bytes, ws->plan.device, ws->stream));
#endif
    ++ws->counters.prefetches;
    ws->counters.bytes_prefetched += bytes;
    return ENVMAT_OK;
}

static int inspect(cuda_call *call, bool *list_on_host, envmat_error *error) {
    const job *job = &call->request->job;
    REQUIRE(job->layout.natoms <= LARGEST_BATCH && job->layout.nframes <= LARGEST_BATCH,
            "on the GPU a batch holds fewer than 2^31 - 1024 atoms and frames; split it");
    if (call->ws->capturing && runs_programs(job))
        return FAIL(error, ENVMAT_ERROR_CAPTURE,
                    "the model's atoms pass messages, so a call waits for the count of their "
                    "edges, and cannot be captured");
    TRY(each_array(call, locate, error));
    if (job->source == FROM_CANDIDATES) TRY(evm_locate_list(call, list_on_host, error));
    if (*list_on_host && call->ws->capturing) return refuse_capture("candidates", error);
    call->touches_host |= *list_on_host;
    if (call->touches_host) TRY(evm_finish_deferred(call->ws, error));
    /* The host is about to read arrays that work in the stream may still be writing. */
    if (call->touches_host && !call->request->deferred)
        TRY_CUDA(cudaStreamSynchronize(call->ws->stream));
    for (int id = IN_DAVG; id <= IN_DSTD; ++id)
        if (on_host(&job->arrays[id])) TRY(evm_check_norm(job, id, error));
    return ENVMAT_OK;
}

static int make_room(cuda_call *call, const mirror_size *mirror, const pipeline *p,
                     envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const job *job = &call->job;
    scratch_sizes sizes = sizes_of(job);
    size_t long_rows = uint64_temp_bytes(&call->stage->occupancy, job->layout.nrows);
    TRY(evm_grow(ws, REGION_INT_TEMP, ENVMAT_MEMORY_DEVICE,
                 call->stage->kernels->int_temp_bytes(&sizes), error));

    TRY(evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_DEVICE, long_rows, error));
    TRY(evm_grow(ws, REGION_MIRROR, ENVMAT_MEMORY_DEVICE, mirror->device, error));
    TRY(evm_grow_staging(ws, p->device, error));
    TRY(evm_grow(ws, REGION_PINNED, ENVMAT_MEMORY_PINNED, MAX(mirror->pinned, p->pinned), error));
    if (ws->capturing) {
        static const region_id used[] = {REGION_INT_TEMP, REGION_UINT64_TEMP, REGION_MIRROR};
        for (size_t k = 0; k < sizeof used / sizeof *used; ++k)
            ws->regions[used[k]].in_graph = ws->regions[used[k]].block != NULL;
    }
    return ENVMAT_OK;
}

static skin_lists *hand_on_lists(const cuda_call *call) {
    cuda_state *state = call->state;
    const layout *frames = &call->job.layout;
    const list_sizes sizes = {frames->nframes, frames->natoms, frames->nrows,
                              call->job.descriptor.nnei, call->ws->counters.allocations};
    state->skin = (skin_lists){.found = state->skin.left &&
                                        !memcmp(&sizes, &state->skin_sizes, sizeof sizes)};
    state->skin_sizes = sizes;
    return call->ws->regions[REGION_INT_TEMP].in_graph ? NULL : &state->skin;
}

static int enqueue(cuda_call *call, bool list_on_host, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    fixed_block *fixed = (fixed_block *)region_data(ws, REGION_FIXED);
    call->job = call->request->job;
    TRY(evm_choose_stage(ws, call->job.traits.stage, call->job.deterministic, &call->job.descriptor,
                         &call->stage, error));
    mirror_size mirror = evm_plan_mirror(call);
    pipeline p = evm_plan_pipeline(call);
    TRY(make_room(call, &mirror, &p, error));
    call->launcher = (launcher){&call->job,
                                &call->stage->occupancy,
                                region_data(ws, REGION_INT_TEMP),
                                region_data(ws, REGION_UINT64_TEMP),
                                &fixed->tally,
                                call->state->record,
                                call->request->stream,
                                &ws->counters.kernel_launches,
                                call->stage->occupancy.can_overlap && !ws->capturing,
                                hand_on_lists(call),
                                runs_programs(&call->job) ? call->graphs : NULL,
                                p.buffer_bytes > 0};
    if (list_on_host) TRY(evm_send_list(call, error));
    if (call->any_managed && call->state->can_prefetch && !ws->capturing)
        TRY(each_array(call, prefetch, error));
    TRY(evm_fill_mirror(call, &mirror, error));
    TRY(evm_run_pipeline(call, &p, error));
    return call->touches_host ? evm_fetch_totals(call, error) : ENVMAT_OK;
}

int evm_run_call(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    cuda_state *state = state_of(ws);
    cuda_call call = {.ws = ws,
                      .state = state,

                      .request = request};
    bool list_on_host = false;
    *complete = false;
    TRY(evm_follow_stream(ws, request->stream, error));
    TRY(inspect(&call, &list_on_host, error));
    if (request->job.source == FROM_CANDIDATES && !list_on_host) ws->holds_list = false;
    if (!request->job.layout.nframes) return ENVMAT_OK;

    if (!ws->capturing) evm_adapt_rows(ws);
    int status = enqueue(&call, list_on_host, error);
    if (ws->capturing) return status;
    if (!call.touches_host || state->arrivals.awaited) {
        state->pending = true;
        cudaError_t recorded = cudaEventRecord(state->latest, ws->stream);
        if (!recorded) recorded = cudaStreamGetId(ws->stream, &state->latest_stream);
        return status != ENVMAT_OK ? status : evm_cuda_status(recorded, error);
    }
    state->pending = false;
    if (status != ENVMAT_OK) { /* no copy may outlive the call */
        cudaStreamSynchronize(ws->stream);
        cudaStreamSynchronize(state->copies);
        state->arrivals = (arrivals){.count = 0};
        return status;
    }
    *complete = true;
    return evm_collect_spans(ws, error);
}
