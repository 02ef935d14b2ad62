/* The CUDA runtime in envmat's terms: statuses, the current device, kinds of memory. */
#ifndef ENVMAT_CUDA_HOST_RUNTIME_H
#define ENVMAT_CUDA_HOST_RUNTIME_H

#include "api/arrays.h"

#include <cuda_runtime_api.h>

int evm_cuda_status(cudaError_t result, envmat_error *error);

/* For a function that has an `error`. */
#define TRY_CUDA(call) TRY(evm_cuda_status(call, error))

/* What a thread had before evm_enter_device. */
typedef struct previous_context {
    bool replaced;
    void *context; /* null if it had none */
} previous_context;

/* Makes the plan's device current. Leaving restores the context and not the device's number, since
 * cudaSetDevice would create a context on a GPU that the process may never use. */
int evm_enter_device(const envmat_plan *plan, previous_context *previous, envmat_error *error);
void evm_leave_device(const previous_context *previous);

INLINE bool on_host(const view *rows) {
    return rows->data &&
           (rows->memory == ENVMAT_MEMORY_PAGEABLE || rows->memory == ENVMAT_MEMORY_PINNED);
}

cudaError_t evm_enqueue_copy(view to, view from, shape shape, cudaStream_t stream);

/* The members of the back end that need no workspace. evm_cuda_locate_here needs the device to be
 * current already. */
int evm_cuda_open_plan(envmat_plan *plan, envmat_error *error);
int evm_cuda_locate_here(const envmat_plan *plan, view *rows, const char *name,
                         envmat_error *error);
int evm_cuda_locate(const envmat_plan *plan, view *rows, const char *name, envmat_error *error);
int evm_cuda_allocate(const envmat_plan *plan, int memory, size_t bytes, void **data,
                      envmat_error *error);
void evm_cuda_release(const envmat_plan *plan, int memory, void *data);
int evm_cuda_copy(const envmat_plan *plan, view to, view from, shape shape, void *stream,
                  envmat_error *error);

/* pack.c */
int evm_cuda_pack(const envmat_plan *plan, member *m, const prepared_model *prepared,
                  envmat_error *error);
void evm_cuda_release_packed(const envmat_plan *plan, member *m);

/* The status of an allocation, where lack of memory only leaves `*data` null. */
int evm_allocation_status(cudaError_t result, void **data, envmat_error *error);

#endif
