/* One call on the CUDA back end. The plan's device is current. */
#ifndef ENVMAT_CUDA_HOST_CALL_H
#define ENVMAT_CUDA_HOST_CALL_H

#include "cuda/host/state.h"

/* Makes `stream` the workspace's, after what the workspace has queued elsewhere. */
int evm_follow_stream(envmat_workspace *ws, cudaStream_t stream, envmat_error *error);

int evm_run_call(envmat_workspace *ws, request *request, bool *complete, envmat_error *error);

/* REGION_FIXED. */
typedef struct fixed_block {
    tally tally;
    int32_t section_start[MAX_TYPES + 1];
} fixed_block;

/* Waits for a deferred call, if there is one, so that the pinned block is free. */
int evm_finish_deferred(envmat_workspace *ws, envmat_error *error);

#endif
