#include "api/host_checks.h"
#include "api/workspace.h"
#include "reference/reference.h"

#include <stdio.h>

static int open_plan(envmat_plan *plan, envmat_error *error) {
    (void)error;
    plan->threads = 1;
    plan->isa = ENVMAT_ISA_BASELINE;
    snprintf(plan->name, sizeof plan->name, "reference");
    return ENVMAT_OK;
}

static size_t sums_bytes(int64_t natoms) {
    return (size_t)natoms * 12 * sizeof(double);
}

static size_t neighbors_bytes(const envmat_plan *plan) {
    return (size_t)reference_capacity(&plan->descriptor) * NEIGHBOR_BYTES;
}

static int grow(envmat_workspace *ws, const scratch_sizes *sizes, envmat_error *error) {
    size_t for_model = ws->plan.potential ? evm_reference_model_bytes(sizes) : 0;
    TRY(evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_PAGEABLE,
                 neighbors_bytes(&ws->plan) + for_model, error));
    return evm_grow(ws, REGION_INT_TEMP, ENVMAT_MEMORY_PAGEABLE,
                    sums_bytes(sizes->natoms) + sizes->natoms + 1, error);
}

static int reserve(envmat_workspace *ws, const envmat_capacity *capacity, envmat_error *error) {
    scratch_sizes sizes = largest_sizes(&ws->plan, capacity, OP_EVALUATE);
    return grow(ws, &sizes, error);
}

/* [stage][variant] */
static reference_function *const functions[STAGE_COUNT][2] = {
    [STAGE_DESCRIPTOR] = {evm_reference_describe_f64, evm_reference_describe_f32},
    [STAGE_DERIVATIVES] = {evm_reference_derive_f64, evm_reference_derive_f32},
    [STAGE_POTENTIAL] = {evm_reference_evaluate, evm_reference_evaluate},
};

static int run(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    job *job = &request->job;
    *complete = true;
    TRY(evm_check_norm(job, IN_DAVG, error));
    TRY(evm_check_norm(job, IN_DSTD, error));
    scratch_sizes sizes = sizes_of(job);
    TRY(grow(ws, &sizes, error));
    char *int_temp = region_data(ws, REGION_INT_TEMP);
    char *for_row = region_data(ws, REGION_UINT64_TEMP);
    reference_scratch scratch = {for_row, (double *)int_temp, for_row + neighbors_bytes(&ws->plan)};
    if (job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS)) {
        uint8_t *listing = (uint8_t *)int_temp + sums_bytes(job->layout.natoms);
        TRY(evm_mark_listed_rows(job, listing, error));
        job->list.listing = listing;
    }

    reference_function *function =
        functions[job->traits.stage][variant_of(&ws->plan, job->traits.stage)];
    record call = {0};
    for (int64_t f = 0; f < job->layout.nframes; ++f) {
        frame_span frame = frame_at(&job->layout, f);
        fault_cause fault = function(job, &frame, &scratch, &call);
        if (has(job, OUT_FRAME_STATUS))
            *(int32_t *)row_at(&job->arrays[OUT_FRAME_STATUS], f) = cause_status(fault);
    }
    merge_record(ws->record, &call, job->descriptor.ntypes, false);
    return ENVMAT_OK;
}

const backend evm_reference_backend = {.open_plan = open_plan, .reserve = reserve, .run = run};
