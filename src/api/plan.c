#include "api/backend.h"
#include "api/threads.h"
#include "api/versioned.h"

#include <stdlib.h>

/* Lengths whose squares, the sort keys, are ordinary float32 numbers. */
#define SMALLEST_RCUT 1e-15
#define LARGEST_LENGTH 1e15

static int check_choices(const envmat_params *p, envmat_error *error) {
    REQUIRE(p->selection >= 0 && p->selection <= ENVMAT_SELECT_MIXED,
            "selection is %d, which is no envmat_selection", p->selection);
    REQUIRE(p->switch_function >= 0 && p->switch_function <= ENVMAT_SWITCH_EXPONENTIAL,
            "switch_function is %d, which is no envmat_switch", p->switch_function);
    REQUIRE(p->precision >= 0 && p->precision <= ENVMAT_FLOAT32,
            "precision is %d; it must be ENVMAT_FLOAT64 or ENVMAT_FLOAT32", p->precision);
    REQUIRE(p->backend >= 0 && p->backend <= ENVMAT_BACKEND_REFERENCE,
            "backend is %d, which is no envmat_backend", p->backend);
    REQUIRE(p->isa >= 0 && p->isa <= ENVMAT_ISA_AVX512, "isa is %d, which is no envmat_isa",
            p->isa);
    REQUIRE(p->threads >= 0, "threads is %d; it must not be negative", p->threads);
    return ENVMAT_OK;
}

static int check_lengths(const envmat_params *p, envmat_error *error) {
    REQUIRE(p->rcut >= SMALLEST_RCUT && p->rcut <= LARGEST_LENGTH,
            "rcut is %g; it must be between 1e-15 and 1e15", p->rcut);
    REQUIRE(p->rcut_smth < p->rcut && p->rcut_smth >= -LARGEST_LENGTH,
            "rcut_smth is %g; it must be finite and below rcut, which is %g", p->rcut_smth,
            p->rcut);
    REQUIRE(p->switch_function != ENVMAT_SWITCH_EXPONENTIAL || p->rcut_smth >= SMALLEST_RCUT,
            "rcut_smth is %g; the exponential switch needs it above 0", p->rcut_smth);
    REQUIRE(p->protection >= 0 && p->protection <= LARGEST_LENGTH,
            "protection is %g; it must be between 0 and 1e15", p->protection);
    return ENVMAT_OK;
}

static int lay_out_sections(const envmat_params *p, envmat_plan *plan, envmat_error *error) {
    REQUIRE(p->ntypes >= 1 && p->ntypes <= MAX_TYPES, "ntypes is %d; it must be between 1 and %d",
            p->ntypes, MAX_TYPES);
    REQUIRE(p->sel, "sel is NULL");
    descriptor *desc = &plan->descriptor;
    desc->nsections = p->selection == ENVMAT_SELECT_MIXED ? 1 : p->ntypes;
    for (int t = 0; t < desc->nsections; ++t) {
        REQUIRE(p->sel[t] >= 0, "sel[%d] is %d; it must not be negative", t, p->sel[t]);
        REQUIRE(p->sel[t] <= MAX_SLOTS - desc->nnei, "sel adds up to more than %d", MAX_SLOTS);
        desc->nnei += p->sel[t];
        plan->section_start[t + 1] = desc->nnei;
    }
    return ENVMAT_OK;
}

static const backend *backend_for(int choice) {
    if (choice == ENVMAT_BACKEND_CPU) return &evm_cpu_backend;
    if (choice == ENVMAT_BACKEND_REFERENCE) return &evm_reference_backend;
#ifdef EVM_CUDA_MAJOR
    return &evm_cuda_backend;
#else
    return NULL;
#endif
}

const char *envmat_version(void) {
    return ENVMAT_VERSION;
}

int evm_fill_plan(const envmat_params *p, envmat_plan *plan, envmat_error *error) {
    TRY(check_choices(p, error));
    TRY(check_lengths(p, error));

    *plan = (envmat_plan){
        .backend = backend_for(p->backend),
        .descriptor = {.rcut = p->rcut,
                       .rcut_smth = p->rcut_smth,
                       .protection = p->protection,
                       .ntypes = p->ntypes,
                       .ncol = p->radial_only ? 1 : 4,
                       .selection = p->selection,
                       .exponential = p->switch_function == ENVMAT_SWITCH_EXPONENTIAL,
                       .strict = p->strict != 0},
        .precision = p->precision ? p->precision : ENVMAT_FLOAT64,
        .device = p->device,
        .threads = evm_open_threads(p->threads),
        .isa = p->isa,
    };
    TRY(lay_out_sections(p, plan, error));
    if (!plan->backend)
        return FAIL(error, ENVMAT_ERROR_NO_GPU, "no GPU: this envmat was built without CUDA");
    return plan->backend->open_plan(plan, error);
}

int envmat_plan_create(const envmat_params *params, envmat_plan **plan, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    *plan = NULL;
    envmat_params p;
    TRY(READ_STRUCT(&p, params, envmat_params, isa, error));
    envmat_plan made;
    TRY(evm_fill_plan(&p, &made, error));
    *plan = malloc(sizeof made);
    if (!*plan) return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    **plan = made;
    return ENVMAT_OK;
}

int envmat_plan_get_info(const envmat_plan *plan, envmat_plan_info *info, envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    TRY(CHECK_STRUCT(info, envmat_plan_info, name, error));
    envmat_plan_info ours = {.nnei = plan->descriptor.nnei,
                             .ncol = plan->descriptor.ncol,
                             .threads = plan->threads,
                             .isa = plan->isa};
    memcpy(ours.name, plan->name, sizeof ours.name);
    evm_write_struct(info, &ours, sizeof ours);
    return ENVMAT_OK;
}

void envmat_plan_destroy(envmat_plan *plan) {
    if (plan) evm_release_potential(plan);
    free(plan);
}
