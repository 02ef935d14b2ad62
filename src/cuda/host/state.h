/* A CUDA workspace's own state, and a call on its way through the back end. */
#ifndef ENVMAT_CUDA_HOST_STATE_H
#define ENVMAT_CUDA_HOST_STATE_H

#include "api/workspace.h"
#include "common/edges/graph.h"
#include "cuda/host/runtime.h"
#include "cuda/launch.h"

enum { STAGING_BUFFERS = 3, TIMED_SPANS = 32 };

typedef struct timed_span {
    cudaEvent_t start, stop;
    double *counter; /* null once it has been added */
} timed_span;

/* A host list as it lies in REGION_LISTS. Arrays that were on the device already are absent. */
typedef struct kept_list {
    view offsets, indices;
    const uint8_t *listing;
    int64_t nrows, nindices;
} kept_list;

typedef struct cuda_stage {
    const kernel_set *kernels;
    occupancy occupancy;
} cuda_stage;

/* Open rows have one of these many lengths. Each has sections of its own, which a graph may keep.
 */
enum { ROW_LEVELS = 7, LEVEL_SECTIONS = MOST_MODEL_TYPES + 1 };

/* All that the place of a call's lists in int_temp depends on. */
typedef struct list_sizes {
    int64_t nframes, natoms, nrows, nnei;
    uint64_t allocations;
} list_sizes;

/* Rows of totals that are on their way into the pinned block. */
typedef struct arrivals {
    struct {
        view to, from;
        shape shape;
    } pieces[ARRAY_COUNT];
    int count;
    size_t filled;
    bool awaited; /* a deferred call still has the block */
} arrivals;

typedef struct cuda_state {
    cuda_stage stages[STAGE_COUNT];
    cuda_stage
        longer_rows[ROW_LEVELS - 1]; /* the potential's, from level 1 and once they are used */
    int level;
    record *record; /* the workspace's, at the address that the device has for it */
    bool has_pools, can_prefetch;
    bool pending;       /* `latest` was recorded, and nobody has waited for it since */
    cudaEvent_t latest; /* the end of the latest call, for a change of stream */
    unsigned long long latest_stream; /* its id, which unlike a handle names no other stream */
    cudaStream_t copies; /* brings chunks back while the caller's stream computes the next */
    cudaEvent_t computed[STAGING_BUFFERS], copied[STAGING_BUFFERS];
    timed_span spans[TIMED_SPANS];
    int next_span;
    kept_list list;
    arrivals arrivals;
    skin_lists skin;
    list_sizes skin_sizes; /* of the latest call */
} cuda_state;

INLINE cuda_state *state_of(const envmat_workspace *ws) {
    return (cuda_state *)region_data(ws, REGION_STATE);
}

typedef struct cuda_call {
    envmat_workspace *ws;
    cuda_state *state;
    cuda_stage *stage;
    request *request;
    job job; /* the request's, as its pointers are replaced by the device's */
    launcher launcher;
    bool streamed[ARRAY_COUNT]; /* host arrays that pass through staging a chunk at a time */
    bool touches_host, any_managed;
    graph graphs[MOST_MEMBERS];
} cuda_call;

/* graphs.c */
int evm_run_graphs(cuda_call *call, envmat_error *error);

INLINE bool runs_programs(const job *job) {
    if (job->op != OP_EVALUATE) return false;
    return job->compared ? passes_messages(job->potential)
                         : first_model(job->potential)->program != NULL;
}

/* stages.c */
int evm_open_stages(envmat_workspace *ws, int32_t *section_start, envmat_error *error);
/* Learns from the calls that have ended how long open rows should be. */
void evm_adapt_rows(envmat_workspace *ws);
/* Finds a call's stage, and gives `desc` the length and sections of its rows on the device. */
int evm_choose_stage(envmat_workspace *ws, row_stage which, bool deterministic, descriptor *desc,
                     cuda_stage **stage, envmat_error *error);

/* timing.c. Work enqueued between the first two is added to `counter` by the third. */
int evm_start_span(envmat_workspace *ws, cudaStream_t stream, double *counter, envmat_error *error);
int evm_stop_span(envmat_workspace *ws, cudaStream_t stream, envmat_error *error);
int evm_collect_spans(envmat_workspace *ws, envmat_error *error);

typedef enum direction { TO_DEVICE, TO_HOST } direction;

/* A counted and timed copy. */
int evm_transfer(envmat_workspace *ws, direction way, view to, view from, shape shape,
                 cudaStream_t stream, envmat_error *error);
int evm_transfer_bytes(envmat_workspace *ws, direction way, char *to, char *from, size_t bytes,
                       cudaStream_t stream, envmat_error *error);

INLINE view packed_view(char *data, const view *like, const shape *shape, int32_t memory) {
    return (view){data, shape->row_bytes, like->dtype, memory};
}

/* lists.c */
int evm_locate_list(cuda_call *call, bool *list_on_host, envmat_error *error);
int evm_reserve_list(envmat_workspace *ws, int64_t nrows, int64_t nindices, envmat_error *error);
int evm_send_list(cuda_call *call, envmat_error *error);

/* mirror.c: host arrays of which the device gets a whole copy. */
typedef struct mirror_size {
    size_t packed, direct; /* bytes that go through pinned memory in one block, and the others */
    size_t device, pinned; /* what the two regions must hold */
} mirror_size;

mirror_size evm_plan_mirror(cuda_call *call);
mirror_size evm_largest_mirror(const envmat_workspace *ws, const envmat_capacity *capacity);
int evm_fill_mirror(cuda_call *call, const mirror_size *size, envmat_error *error);
int evm_fetch_totals(cuda_call *call, envmat_error *error);
void evm_unpack_arrivals(envmat_workspace *ws); /* once the GPU has finished */

/* pipeline.c: the kernels, with host arrays that pass through staging. */
typedef struct pipeline {
    int64_t chunk_rows;
    size_t offsets[ARRAY_COUNT], buffer_bytes; /* of the streamed arrays within a buffer */
    size_t device, pinned;                     /* what the two regions must hold */
} pipeline;

pipeline evm_plan_pipeline(const cuda_call *call);
size_t evm_largest_pipeline(const envmat_workspace *ws, int64_t nrows);
int evm_grow_staging(envmat_workspace *ws, size_t bytes, envmat_error *error);
int evm_run_pipeline(cuda_call *call, const pipeline *p, envmat_error *error);

/* No call has more bytes for a centre in all its row inputs and row outputs. */
INLINE size_t largest_row_bytes(const envmat_plan *plan) {
    size_t nnei = (size_t)plan->descriptor.nnei;
    size_t bytes = nnei * ((4 * plan->descriptor.ncol + 14) * dtype_size(plan->precision) + 48);
    const potential *p = plan->potential;
    if (!p) return bytes;
    const envmat_model *m = first_model(p);
    size_t evaluating =
        (m->ndescriptor + m->head.width + m->aparam.count + 3 * nnei) * sizeof(double);
    return MAX(bytes, evaluating);
}

#endif
