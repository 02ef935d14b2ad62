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

static reference_scratch carve_frame(carver *from, const scratch_sizes *sizes, uint8_t **listing) {
    reference_scratch s = {0};
    s.sums = CARVE(from, double, sizes->natoms * 12);
    s.member_forces = CARVE(from, double, sizes->natoms * 3 * sizes->compared);
    s.values =
        CARVE(from, double, sizes->potential ? 2 * first_model(sizes->potential)->head.width : 0);
    *listing = CARVE(from, uint8_t, sizes->natoms + 1);
    return s;
}

static int grow(envmat_workspace *ws, const scratch_sizes *sizes, envmat_error *error) {
    const int neighbors = reference_capacity(&ws->plan.descriptor);
    if (ws->plan.potential) TRY(evm_grow_reference_rows(ws, neighbors, error));
    TRY(evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_PAGEABLE, (size_t)neighbors * NEIGHBOR_BYTES,
                 error));
    carver measure = {0};
    carve_frame(&measure, sizes, &(uint8_t *){NULL});
    return evm_grow(ws, REGION_INT_TEMP, ENVMAT_MEMORY_PAGEABLE, measure.used, error);
}

static int reserve(envmat_workspace *ws, const envmat_capacity *capacity, envmat_error *error) {
    scratch_sizes sizes = largest_sizes(&ws->plan, capacity, OP_EVALUATE);
    return grow(ws, &sizes, error);
}

/* [stage][variant] */
static reference_function *const functions[STAGE_COUNT][2] = {
    [STAGE_DESCRIPTOR] = {evm_reference_describe_f64, evm_reference_describe_f32},
    [STAGE_DERIVATIVES] = {evm_reference_derive_f64, evm_reference_derive_f32},

};

static int run(envmat_workspace *ws, request *request, bool *complete, envmat_error *error) {
    job *job = &request->job;
    *complete = true;
    TRY(evm_check_norm(job, IN_DAVG, error));
    TRY(evm_check_norm(job, IN_DSTD, error));
    TRY(evm_check_mapping(job, error));
    scratch_sizes sizes = sizes_of(job);
    TRY(grow(ws, &sizes, error));
    uint8_t *listing;
    reference_scratch scratch =
        carve_frame(&(carver){region_data(ws, REGION_INT_TEMP), 0}, &sizes, &listing);
    scratch.neighbors = region_data(ws, REGION_UINT64_TEMP);
    if (job->source == FROM_CANDIDATES && !has(job, IN_OFFSETS)) {

        TRY(evm_mark_listed_rows(job, listing, error));
        job->list.listing = listing;
    }

    reference_function *function = functions[job->traits.stage][variant_of(&ws->plan)];
    record call = {0};
    for (int64_t f = 0; f < job->layout.nframes; ++f) {
        frame_span frame = frame_at(&job->layout, f);
        fault_cause fault = function ? function(job, &frame, &scratch, &call) : CAUSE_NONE;
        if (!function) TRY(evm_reference_evaluate(ws, job, &frame, &scratch, &call, &fault, error));
        if (has(job, OUT_FRAME_STATUS))
            *(int32_t *)row_at(&job->arrays[OUT_FRAME_STATUS], f) = cause_status(fault);
    }
    merge_record(ws->record, &call, job->descriptor.ntypes, false);
    return ENVMAT_OK;
}

const backend evm_reference_backend = {.open_plan = open_plan, .reserve = reserve, .run = run};
