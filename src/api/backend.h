/* What the core hands to a back end, and what it asks of one. */
#ifndef ENVMAT_API_BACKEND_H
#define ENVMAT_API_BACKEND_H

#include "api/array_table.h"
#include "base/error.h"
#include "common/record.h"
#include "models/potential.h"

extern const operation_traits evm_operations[OPERATION_COUNT];

typedef struct shape {
    int64_t rows;
    size_t row_bytes;
    const char *name;
} shape;

/* A validated call. The job's pointers are the caller's, except for frames and layout.starts,
 * which lie in the workspace and which the back end may change. */
typedef struct request {
    job job;
    shape shapes[ARRAY_COUNT];
    frame_views *frames;
    void *stream;
    bool list_unchanged, deferred;
} request;

/* Functions that a back end does not need are null. */
typedef struct backend {
    /* Checks the hardware, and fills the plan's name and isa. */
    int (*open_plan)(envmat_plan *plan, envmat_error *error);
    /* Sets the member's `packed`, and adds to `table_bytes` of the plan's potential. `prepared` is
     * freed afterwards. release_packed follows even if this fails, once `packed` is set. */
    int (*pack)(const envmat_plan *plan, member *m, const prepared_model *prepared,
                envmat_error *error);
    void (*release_packed)(const envmat_plan *plan, member *m);
    int (*open)(envmat_workspace *workspace, envmat_error *error);
    /* Waits for queued work and releases the regions; `open` may have failed half way. */
    void (*close)(envmat_workspace *workspace);
    int (*reserve)(envmat_workspace *workspace, const envmat_capacity *capacity,
                   envmat_error *error);
    /* Adds to the workspace's record; `complete` tells whether that has happened yet. */
    int (*run)(envmat_workspace *workspace, request *request, bool *complete, envmat_error *error);
    int (*wait)(envmat_workspace *workspace, void *stream, bool block, envmat_error *error);

    /* Memory other than pageable: the workspace's, in stream order, and then the caller's. */
    int (*allocate_block)(envmat_workspace *workspace, int memory, size_t bytes, void **block,
                          envmat_error *error);
    void (*release_block)(envmat_workspace *workspace, int memory, void *block);
    int (*allocate)(const envmat_plan *plan, int memory, size_t bytes, void **data,
                    envmat_error *error);
    void (*release)(const envmat_plan *plan, int memory, void *data);
    /* Replaces ENVMAT_MEMORY_AUTO by what the memory is. */
    int (*locate)(const envmat_plan *plan, view *rows, const char *name, envmat_error *error);
    int (*copy)(const envmat_plan *plan, view to, view from, shape shape, void *stream,
                envmat_error *error);
} backend;

extern const backend evm_cpu_backend, evm_cuda_backend, evm_reference_backend;

struct envmat_plan {
    const backend *backend;
    descriptor descriptor; /* without section_start, which each back end points at its own copy */
    potential *potential;  /* or null */
    int32_t precision, device, threads, isa;
    char name[128];
    int32_t section_start[MAX_TYPES + 1];
};

/* plan.c. The plan is the caller's, and has no potential. */
int evm_fill_plan(const envmat_params *p, envmat_plan *plan, envmat_error *error);

/* potential.c. A copy of a plan owns its potential too. Both allow a plan without one. */
void evm_share_potential(const envmat_plan *plan);
void evm_release_potential(const envmat_plan *plan);

INLINE bool has_stage(const envmat_plan *plan, row_stage stage) {
    return stage != STAGE_POTENTIAL || plan->potential;
}

/* A stage is compiled for each precision. This is 1 if the plan takes the one in float32. */
INLINE int variant_of(const envmat_plan *plan) {
    return plan->precision == ENVMAT_FLOAT32;
}

/* The sizes for the largest call of that operation within a capacity. */
INLINE scratch_sizes largest_sizes(const envmat_plan *plan, const envmat_capacity *capacity,
                                   int op) {
    return (scratch_sizes){&plan->descriptor,
                           plan->potential,
                           evm_operations[op],
                           capacity->nframes,
                           capacity->natoms,
                           plan->descriptor.ntypes,
                           plan->potential ? plan->potential->nmembers : 0,
                           is_refined(plan->potential),
                           0};
}

#endif
