#include "cuda/host/runtime.h"

#include <pthread.h>
#include <stdio.h>

static int status_of(cudaError_t result) {
    switch (result) {
    case cudaErrorMemoryAllocation:
        return ENVMAT_ERROR_DEVICE_MEMORY;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
        return ENVMAT_ERROR_UNSUPPORTED;
    case cudaErrorStreamCaptureUnsupported:
    case cudaErrorStreamCaptureInvalidated:
    case cudaErrorStreamCaptureImplicit:
        return ENVMAT_ERROR_CAPTURE;
    default:
        return ENVMAT_ERROR_CUDA;
    }
}

int evm_cuda_status(cudaError_t result, envmat_error *error) {
    if (result == cudaSuccess) return ENVMAT_OK;
    cudaGetLastError(); /* reported here, so not again by the caller's next check */
    return FAIL(error, status_of(result), "CUDA: %s (%s)", cudaGetErrorString(result),
                cudaGetErrorName(result));
}

/* The driver's own functions, which the runtime finds without our linking to it. */
static int (*get_context)(void **context);
static int (*set_context)(void *context);

static void find_in_driver(const char *name, void *function) {
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, NULL);
#else
    cudaGetDriverEntryPoint(name, function, cudaEnableDefault, NULL);
#endif
}

static void find_context_functions(void) {
    find_in_driver("cuCtxGetCurrent", &get_context);
    find_in_driver("cuCtxSetCurrent", &set_context);
}

int evm_enter_device(const envmat_plan *plan, previous_context *previous, envmat_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int device = 0;
    *previous = (previous_context){0};
    TRY_CUDA(cudaGetDevice(&device));
    if (device == plan->device) return ENVMAT_OK;
    pthread_once(&once, find_context_functions);
    if (!get_context || !set_context || get_context(&previous->context))
        return FAIL(error, ENVMAT_ERROR_CUDA,
                    "CUDA: the driver does not tell the thread's context");
    TRY_CUDA(cudaSetDevice(plan->device));
    previous->replaced = true;
    return ENVMAT_OK;
}

void evm_leave_device(const previous_context *previous) {
    if (previous->replaced) set_context(previous->context);
}

int evm_cuda_open_plan(envmat_plan *plan, envmat_error *error) {
    int32_t count = 0;
    TRY(envmat_count_gpus(&count, error));
    if (!count) return FAIL(error, ENVMAT_ERROR_NO_GPU, "no GPU: this process sees no NVIDIA card");
    if (plan->device < 0 || plan->device >= count)
        return FAIL(error, ENVMAT_ERROR_NO_DEVICE,
                    "device is %d, but the GPUs are numbered 0 to %d", plan->device, count - 1);
    struct cudaDeviceProp properties;
    TRY_CUDA(cudaGetDeviceProperties(&properties, plan->device));
    snprintf(plan->name, sizeof plan->name, "%.127s", properties.name);
    if (plan->isa != ENVMAT_ISA_BASELINE) plan->isa = ENVMAT_ISA_BEST;
    return ENVMAT_OK;
}

int evm_cuda_locate_here(const envmat_plan *plan, view *rows, const char *name,
                         envmat_error *error) {
    if (!rows->data || rows->memory != ENVMAT_MEMORY_AUTO) return ENVMAT_OK;
    static const int32_t kinds[] = {[cudaMemoryTypeUnregistered] = ENVMAT_MEMORY_PAGEABLE,
                                    [cudaMemoryTypeHost] = ENVMAT_MEMORY_PINNED,
                                    [cudaMemoryTypeDevice] = ENVMAT_MEMORY_DEVICE,
                                    [cudaMemoryTypeManaged] = ENVMAT_MEMORY_MANAGED};
    struct cudaPointerAttributes found;
    TRY_CUDA(cudaPointerGetAttributes(&found, rows->data));
    rows->memory = kinds[found.type];
    if (rows->memory == ENVMAT_MEMORY_DEVICE && found.device != plan->device)
        return FAIL(error, ENVMAT_ERROR_BUFFER, "%s is on device %d, but the plan is for device %d",
                    name, found.device, plan->device);
    return ENVMAT_OK;
}

int evm_cuda_locate(const envmat_plan *plan, view *rows, const char *name, envmat_error *error) {
    previous_context previous;
    TRY(evm_enter_device(plan, &previous, error));
    int status = evm_cuda_locate_here(plan, rows, name, error);
    evm_leave_device(&previous);
    return status;
}

int evm_allocation_status(cudaError_t result, void **data, envmat_error *error) {
    if (result != cudaSuccess) *data = NULL;
    if (result != cudaErrorMemoryAllocation) return evm_cuda_status(result, error);
    cudaGetLastError();
    return ENVMAT_OK;
}

int evm_cuda_allocate(const envmat_plan *plan, int memory, size_t bytes, void **data,
                      envmat_error *error) {
    previous_context previous;
    TRY(evm_enter_device(plan, &previous, error));
    cudaError_t result = cudaSuccess;
    if (memory == ENVMAT_MEMORY_PINNED)
        result = cudaHostAlloc(data, bytes, cudaHostAllocPortable);
    else if (memory == ENVMAT_MEMORY_MANAGED)
        result = cudaMallocManaged(data, bytes, cudaMemAttachGlobal);
    else
        result = cudaMalloc(data, bytes);
    evm_leave_device(&previous);
    return evm_allocation_status(result, data, error);
}

void evm_cuda_release(const envmat_plan *plan, int memory, void *data) {
    previous_context previous;
    if (evm_enter_device(plan, &previous, NULL) != ENVMAT_OK) return;
    evm_cuda_status(memory == ENVMAT_MEMORY_PINNED ? cudaFreeHost(data) : cudaFree(data), NULL);
    evm_leave_device(&previous);
}

cudaError_t evm_enqueue_copy(view to, view from, shape shape, cudaStream_t stream) {
    if (shape.rows == 1 || (to.pitch == shape.row_bytes && from.pitch == shape.row_bytes))
        return cudaMemcpyAsync(to.data, from.data, packed_bytes(&shape), cudaMemcpyDefault, stream);
    if (MAX(to.pitch, from.pitch) <= INT32_MAX) /* the largest pitch that the runtime takes */
        return cudaMemcpy2DAsync(to.data, to.pitch, from.data, from.pitch, shape.row_bytes,
                                 (size_t)shape.rows, cudaMemcpyDefault, stream);
    cudaError_t result = cudaSuccess;
    for (int64_t row = 0; row < shape.rows && result == cudaSuccess; ++row)
        result = cudaMemcpyAsync(row_at(&to, row), row_at(&from, row), shape.row_bytes,
                                 cudaMemcpyDefault, stream);
    return result;
}

int evm_cuda_copy(const envmat_plan *plan, view to, view from, shape shape, void *stream,
                  envmat_error *error) {
    previous_context previous;
    TRY(evm_enter_device(plan, &previous, error));
    cudaError_t result = evm_enqueue_copy(to, from, shape, stream);
    if (result == cudaSuccess) result = cudaStreamSynchronize(stream);
    evm_leave_device(&previous);
    return evm_cuda_status(result, error);
}
