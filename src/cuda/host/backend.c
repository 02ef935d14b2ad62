/* The CUDA back end's table, and the life of its workspaces. */
#include "cuda/host/call.h"

typedef int workspace_step(envmat_workspace *ws, const void *argument, envmat_error *error);

static int on_device(envmat_workspace *ws, workspace_step *step, const void *argument,
                     envmat_error *error) {
    previous_context previous;
    TRY(evm_enter_device(&ws->plan, &previous, error));
    int status = step(ws, argument, error);
    ws->capturing = false;
    evm_leave_device(&previous);
    return status;
}

static int allocate_block(envmat_workspace *ws, int memory, size_t bytes, void **block,
                          envmat_error *error) {
    if (memory != ENVMAT_MEMORY_DEVICE || !state_of(ws)->has_pools)
        return evm_cuda_allocate(&ws->plan, memory, bytes, block, error);
    return evm_allocation_status(cudaMallocAsync(block, bytes, ws->stream), block, error);
}

static void release_block(envmat_workspace *ws, int memory, void *block) {
    if (memory != ENVMAT_MEMORY_DEVICE || !state_of(ws)->has_pools)
        evm_cuda_release(&ws->plan, memory, block);
    else
        evm_cuda_status(cudaFreeAsync(block, ws->stream), NULL);
}

static int create_events(envmat_workspace *ws, envmat_error *error) {
    cuda_state *state = state_of(ws);
    TRY_CUDA(cudaEventCreateWithFlags(&state->latest, cudaEventDisableTiming));
    for (int k = 0; k < STAGING_BUFFERS; ++k) {
        TRY_CUDA(cudaEventCreateWithFlags(&state->computed[k], cudaEventDisableTiming));
        TRY_CUDA(cudaEventCreateWithFlags(&state->copied[k], cudaEventDisableTiming));
    }
    for (int k = 0; k < TIMED_SPANS && ws->options.timing; ++k) {
        TRY_CUDA(cudaEventCreate(&state->spans[k].start));
        TRY_CUDA(cudaEventCreate(&state->spans[k].stop));
    }
    return ENVMAT_OK;
}

static int open_here(envmat_workspace *ws, const void *unused, envmat_error *error) {
    (void)unused;
    const envmat_plan *plan = &ws->plan;
    TRY(evm_grow(ws, REGION_STATE, ENVMAT_MEMORY_PAGEABLE, sizeof(cuda_state), error));
    cuda_state *state = memset(state_of(ws), 0, sizeof *state);
    fixed_block start = {.tally = {0}};
    TRY(evm_open_stages(ws, start.section_start, error));
    int pools = 0, prefetches = 0;
    TRY_CUDA(cudaDeviceGetAttribute(&pools, cudaDevAttrMemoryPoolsSupported, plan->device));
    TRY_CUDA(cudaDeviceGetAttribute(&prefetches, cudaDevAttrConcurrentManagedAccess, plan->device));
    state->has_pools = pools != 0;
    state->can_prefetch = prefetches != 0;
    TRY_CUDA(cudaStreamCreateWithFlags(&state->copies, cudaStreamNonBlocking));
    TRY(create_events(ws, error));

    ws->stream = state->copies;
    TRY(evm_grow(ws, REGION_RECORD, ENVMAT_MEMORY_PINNED, sizeof(record), error));
    ws->record = memset(region_data(ws, REGION_RECORD), 0, sizeof(record));
    if (cudaHostGetDevicePointer((void **)&state->record, ws->record, 0) != cudaSuccess) {
        cudaGetLastError();
        return FAIL(
            error, ENVMAT_ERROR_PARAMETER,
            "allocate was asked for pinned memory, and gave a block that the GPU cannot reach");
    }
    TRY(evm_grow(ws, REGION_FIXED, ENVMAT_MEMORY_DEVICE, sizeof(fixed_block), error));

    TRY_CUDA(cudaMemcpyAsync(region_data(ws, REGION_FIXED), &start, sizeof start,
                             cudaMemcpyHostToDevice, ws->stream));
    TRY_CUDA(cudaStreamSynchronize(ws->stream));
    return ENVMAT_OK;
}

static void destroy_event(cudaEvent_t event) {
    if (event) cudaEventDestroy(event);
}

static void close_workspace(envmat_workspace *ws) {
    previous_context previous;
    evm_enter_device(&ws->plan, &previous, NULL);
    cuda_state state = {0};
    if (state_of(ws)) state = *state_of(ws);
    if (state.pending) cudaEventSynchronize(state.latest);
    ws->stream = state.copies; /* the caller's may be gone */
    evm_release_regions(ws);
    destroy_event(state.latest);
    for (int k = 0; k < STAGING_BUFFERS; ++k) {
        destroy_event(state.computed[k]);
        destroy_event(state.copied[k]);
    }
    for (int k = 0; k < TIMED_SPANS; ++k) {
        destroy_event(state.spans[k].start);
        destroy_event(state.spans[k].stop);
    }
    if (state.copies) {
        cudaStreamSynchronize(state.copies);
        cudaStreamDestroy(state.copies);
    }
    evm_leave_device(&previous);
}

static int grow_to(envmat_workspace *ws, const envmat_capacity *capacity, envmat_error *error) {
    size_t int_temp = 0, long_rows = 0;
    for (int k = 0; k < 2 * OPERATION_COUNT; ++k) {
        scratch_sizes sizes = largest_sizes(&ws->plan, capacity, k / 2);
        descriptor desc = ws->plan.descriptor;
        cuda_stage *stage = NULL;
        TRY(evm_choose_stage(ws, sizes.traits.stage, k % 2, &desc, &stage, error));
        if (!stage->kernels) continue;
        sizes.descriptor = &desc;
        size_t bytes = stage->kernels->int_temp_bytes(&sizes);
        int_temp = MAX(bytes, int_temp);
        long_rows = MAX(uint64_temp_bytes(&stage->occupancy, capacity->natoms), long_rows);
    }
    mirror_size mirror = evm_largest_mirror(ws, capacity);
    size_t staging = capacity->host_arrays ? evm_largest_pipeline(ws, capacity->natoms) : 0;
    TRY(evm_grow(ws, REGION_INT_TEMP, ENVMAT_MEMORY_DEVICE, int_temp, error));
    TRY(evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_DEVICE, long_rows, error));
    TRY(evm_grow(ws, REGION_MIRROR, ENVMAT_MEMORY_DEVICE, mirror.device, error));
    TRY(evm_grow_staging(ws, staging, error));
    TRY(evm_grow(ws, REGION_PINNED, ENVMAT_MEMORY_PINNED, MAX(mirror.pinned, staging), error));
    if (!capacity->ncandidates) return ENVMAT_OK;
    return evm_reserve_list(ws, capacity->natoms, capacity->ncandidates, error);
}

static int reserve_here(envmat_workspace *ws, const void *argument, envmat_error *error) {
    const envmat_capacity *capacity = argument;
    TRY(evm_follow_stream(ws, capacity->stream, error));
    if (!ws->capturing) TRY(evm_finish_deferred(ws, error));
    int status = grow_to(ws, capacity, error);
    if (ws->capturing) return status;
    /* The blocks are then good in any stream, and in a graph. */
    TRY_CUDA(cudaStreamSynchronize(ws->stream));
    state_of(ws)->pending = false;
    return status;
}

typedef struct run_args {
    request *request;
    bool *complete;
} run_args;

static int run_here(envmat_workspace *ws, const void *argument, envmat_error *error) {
    const run_args *args = argument;
    return evm_run_call(ws, args->request, args->complete, error);
}

typedef struct wait_args {
    cudaStream_t stream;
    bool block;
} wait_args;

static int wait_here(envmat_workspace *ws, const void *argument, envmat_error *error) {
    const wait_args *args = argument;
    cuda_state *state = state_of(ws);
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    TRY_CUDA(cudaStreamIsCapturing(args->stream, &capture));
    if (capture != cudaStreamCaptureStatusNone)
        return FAIL(error, ENVMAT_ERROR_CAPTURE,
                    "a stream cannot be waited for during its capture");
    unsigned long long id = 0;
    TRY_CUDA(cudaStreamGetId(args->stream, &id));
    cudaError_t result =
        args->block ? cudaStreamSynchronize(args->stream) : cudaStreamQuery(args->stream);
    if (result == cudaSuccess && state->pending && id != state->latest_stream)
        result = args->block ? cudaEventSynchronize(state->latest) : cudaEventQuery(state->latest);
    if (result == cudaErrorNotReady) return FAIL(error, ENVMAT_PENDING, "the GPU is still working");
    TRY_CUDA(result);
    state->pending = false;
    evm_unpack_arrivals(ws);
    evm_adapt_rows(ws);
    return evm_collect_spans(ws, error);
}

static int open_workspace(envmat_workspace *ws, envmat_error *error) {
    return on_device(ws, open_here, NULL, error);
}

static int reserve(envmat_workspace *ws, const envmat_capacity *capacity, envmat_error *error) {
    return on_device(ws, reserve_here, capacity, error);
}

static int run(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    return on_device(ws, run_here, &(run_args){request, complete}, error);
}

static int wait_for(envmat_workspace *ws, void *stream, bool block, envmat_error *error) {
    return on_device(ws, wait_here, &(wait_args){stream, block}, error);
}

const backend evm_cuda_backend = {
    .open_plan = evm_cuda_open_plan,
    .pack = evm_cuda_pack,
    .release_packed = evm_cuda_release_packed,
    .open = open_workspace,
    .close = close_workspace,
    .reserve = reserve,
    .run = run,
    .wait = wait_for,
    .allocate_block = allocate_block,
    .release_block = release_block,
    .allocate = evm_cuda_allocate,
    .release = evm_cuda_release,
    .locate = evm_cuda_locate,
    .copy = evm_cuda_copy,
};
