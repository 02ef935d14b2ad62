/* Runs a call's kernels. Host arrays with a row for each centre pass through a ring of buffers, a
 * chunk of rows at a time: while one chunk is computed, the one before crosses to the host, and the
 * one before that is copied out of pinned memory. Pinned arrays skip that last step. */
#include "api/threads.h"
#include "cuda/host/state.h"

enum { SMALLEST_CHUNK_BYTES = 1 << 20, CHUNKS_WANTED = 8 };

/* More than the alignment of a buffer's arrays can waste: no call streams ten. */
enum { BUFFER_PADDING = 10 * BLOCK_ALIGNMENT };

static int64_t rows_per_chunk(const envmat_workspace *ws, int64_t nrows, size_t row_bytes) {
    size_t buffer = ws->options.staging_limit / STAGING_BUFFERS;
    int64_t allowed =
        buffer > BUFFER_PADDING ? (int64_t)((buffer - BUFFER_PADDING) / row_bytes) : 0;
    int64_t wanted =
        MAX(divide_up(nrows, CHUNKS_WANTED), (int64_t)(SMALLEST_CHUNK_BYTES / row_bytes));
    return MAX(MIN(MIN(wanted, allowed), nrows), 1);
}

pipeline evm_plan_pipeline(const cuda_call *call) {
    const request *request = call->request;
    int64_t nrows = request->job.layout.nrows;
    pipeline p = {.chunk_rows = MAX(nrows, 1)};
    size_t row_bytes = 0;
    bool pageable = false;
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!call->streamed[id]) continue;
        row_bytes += request->shapes[id].row_bytes;
        pageable |= request->job.arrays[id].memory == ENVMAT_MEMORY_PAGEABLE;
    }
    if (!row_bytes) return p;
    p.chunk_rows = rows_per_chunk(call->ws, nrows, row_bytes);
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        p.offsets[id] = p.buffer_bytes;
        if (call->streamed[id])
            p.buffer_bytes +=
                round_up(p.chunk_rows * request->shapes[id].row_bytes, BLOCK_ALIGNMENT);
    }
    p.device = p.buffer_bytes * MIN(divide_up(nrows, p.chunk_rows), STAGING_BUFFERS);
    p.pinned = pageable ? p.device : 0;
    return p;
}

size_t evm_largest_pipeline(const envmat_workspace *ws, int64_t nrows) {
    size_t row = largest_row_bytes(&ws->plan), all = (size_t)nrows * row;
    size_t chunk = MIN(MAX(all / CHUNKS_WANTED + row, SMALLEST_CHUNK_BYTES), all);
    size_t buffer = MIN(chunk + BUFFER_PADDING, ws->options.staging_limit / STAGING_BUFFERS);
    return STAGING_BUFFERS * MAX(buffer, row + BUFFER_PADDING);
}

/* A new block is cleared only for compute-sanitizer, whose initcheck does not see bulk stores. */
int evm_grow_staging(envmat_workspace *ws, size_t bytes, envmat_error *error) {
    const region *staging = &ws->regions[REGION_STAGING];
    if (bytes <= staging->capacity) return ENVMAT_OK;
    TRY(evm_grow(ws, REGION_STAGING, ENVMAT_MEMORY_DEVICE, bytes, error));
    TRY_CUDA(cudaMemsetAsync(staging->data, 0, staging->capacity, ws->stream));
    return ENVMAT_OK;
}

typedef struct chunk {
    int64_t first, rows; /* no rows if its buffer is free */
    int buffer;
} chunk;

static view staged(const cuda_call *call, const pipeline *p, const chunk *c, region_id where,
                   int id) {
    char *data = region_data(call->ws, where) + c->buffer * p->buffer_bytes + p->offsets[id];
    return packed_view(data, &call->request->job.arrays[id], &call->request->shapes[id],
                       call->ws->regions[where].memory);
}

static shape chunk_shape(const cuda_call *call, const chunk *c, int id) {
    return (shape){c->rows, call->request->shapes[id].row_bytes, NULL};
}

static view callers_rows(const cuda_call *call, const chunk *c, int id) {
    return rows_from(call->request->job.arrays[id], c->first);
}

static int send_inputs(cuda_call *call, const pipeline *p, const chunk *c, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!call->streamed[id] || is_output(id)) continue;
        view from = callers_rows(call, c, id);
        if (from.memory == ENVMAT_MEMORY_PAGEABLE) {
            view pinned = staged(call, p, c, REGION_PINNED, id);
            evm_copy_rows(pinned, from, chunk_shape(call, c, id), ws->plan.threads);
            from = pinned;
        }
        TRY(evm_transfer(ws, TO_DEVICE, staged(call, p, c, REGION_STAGING, id), from,
                         chunk_shape(call, c, id), ws->stream, error));
    }
    return ENVMAT_OK;
}

static int fetch_outputs(cuda_call *call, const pipeline *p, const chunk *c, cudaStream_t stream,
                         envmat_error *error) {
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!call->streamed[id] || !is_output(id)) continue;
        view to = callers_rows(call, c, id);
        if (to.memory == ENVMAT_MEMORY_PAGEABLE) to = staged(call, p, c, REGION_PINNED, id);
        TRY(evm_transfer(call->ws, TO_HOST, to, staged(call, p, c, REGION_STAGING, id),
                         chunk_shape(call, c, id), stream, error));
    }
    return ENVMAT_OK;
}

static int start_chunk(cuda_call *call, const pipeline *p, const chunk *c, int pass,
                       envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const cuda_state *state = call->state;
    TRY(send_inputs(call, p, c, error));
    for (int id = 0; id < ARRAY_COUNT; ++id) {
        if (!call->streamed[id]) continue;
        /* Kernels count rows from the start of the batch. */
        view *rows = &call->job.arrays[id];
        *rows = staged(call, p, c, REGION_STAGING, id);
        rows->data = (char *)((uintptr_t)rows->data - c->first * rows->pitch);
    }
    TRY(evm_start_span(ws, ws->stream, &ws->counters.kernel_seconds, error));
    TRY_CUDA(call->stage->kernels->rows(&call->launcher, pass, c->first, c->first + c->rows));
    TRY(evm_stop_span(ws, ws->stream, error));

    cudaStream_t stream = ws->stream;
    if (p->chunk_rows < call->job.layout.nrows) {
        stream = state->copies;
        TRY_CUDA(cudaEventRecord(state->computed[c->buffer], ws->stream));
        TRY_CUDA(cudaStreamWaitEvent(stream, state->computed[c->buffer], 0));
    }
    TRY(fetch_outputs(call, p, c, stream, error));
    TRY_CUDA(cudaEventRecord(state->copied[c->buffer], stream));
    return ENVMAT_OK;
}

static int finish_chunk(cuda_call *call, const pipeline *p, chunk *c, envmat_error *error) {
    if (!c->rows) return ENVMAT_OK;
    TRY_CUDA(cudaEventSynchronize(call->state->copied[c->buffer]));
    for (int id = 0; id < ARRAY_COUNT; ++id)
        if (call->streamed[id] && is_output(id) &&
            call->request->job.arrays[id].memory == ENVMAT_MEMORY_PAGEABLE)
            evm_copy_rows(callers_rows(call, c, id), staged(call, p, c, REGION_PINNED, id),
                          chunk_shape(call, c, id), call->ws->plan.threads);
    c->rows = 0;
    return ENVMAT_OK;
}

/* A stream may have only a part of the GPU, of which no attribute tells. A cooperative launch is
 * then refused, and the workspace makes do with fewer blocks from there on. */
static cudaError_t begin_stage(cuda_call *call) {
    int32_t *blocks = &call->stage->occupancy.search.binning_blocks;
    for (;; *blocks /= 2) {
        cudaError_t result = call->stage->kernels->begin(&call->launcher);
        if (result != cudaErrorCooperativeLaunchTooLarge || *blocks < 2) return result;
        cudaGetLastError();
    }
}

static cudaError_t end_stage(cuda_call *call) {
    return call->stage->kernels->end(&call->launcher);
}

static int run_timed(cuda_call *call, cudaError_t (*step)(cuda_call *), envmat_error *error) {
    envmat_workspace *ws = call->ws;
    TRY(evm_start_span(ws, ws->stream, &ws->counters.kernel_seconds, error));
    TRY_CUDA(step(call));
    return evm_stop_span(ws, ws->stream, error);
}

static int run_in_chunks(cuda_call *call, const pipeline *p, envmat_error *error) {
    const job *job = &call->job;
    /* Streamed inputs go where the mirror's bytes may still be waiting. */
    bool sends = false;
    for (int id = 0; id < ARRAY_COUNT; ++id)
        sends |= call->streamed[id] && !is_output(id);
    if (sends) TRY_CUDA(cudaStreamSynchronize(call->ws->stream));

    chunk ring[STAGING_BUFFERS] = {{0}};
    int buffers = (int)(p->device / p->buffer_bytes), next = 0;
    for (int pass = 0; pass < passes_of(job); ++pass)
        for (int64_t first = 0; first < job->layout.nrows; first += p->chunk_rows) {
            TRY(finish_chunk(call, p, &ring[next], error));
            ring[next] = (chunk){first, MIN(p->chunk_rows, job->layout.nrows - first), next};
            TRY(start_chunk(call, p, &ring[next], pass, error));
            next = (next + 1) % buffers;
        }
    TRY(run_timed(call, end_stage, error));
    for (int k = 0; k < buffers; ++k)
        TRY(finish_chunk(call, p, &ring[(next + k) % buffers], error));
    return ENVMAT_OK;
}

int evm_run_pipeline(cuda_call *call, const pipeline *p, envmat_error *error) {
    envmat_workspace *ws = call->ws;
    const bool apart = p->buffer_bytes || call->launcher.graphs;
    if (apart) TRY(run_timed(call, begin_stage, error));
    TRY(evm_run_graphs(call, error));
    if (p->buffer_bytes) return run_in_chunks(call, p, error);
    const kernel_set *kernels = call->stage->kernels;
    int64_t nrows = call->job.layout.nrows;
    TRY(evm_start_span(ws, ws->stream, &ws->counters.kernel_seconds, error));
    if (!apart) TRY_CUDA(begin_stage(call));
    for (int pass = 0; pass < passes_of(&call->job) && nrows; ++pass)
        TRY_CUDA(kernels->rows(&call->launcher, pass, 0, nrows));
    TRY_CUDA(end_stage(call));
    return evm_stop_span(ws, ws->stream, error);
}
