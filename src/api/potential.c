/* Plans that hold trained models. */
#include "api/backend.h"
#include "api/members.h"
#include "api/trial.h"
#include "api/versioned.h"

#include <stdlib.h>

void evm_share_potential(const envmat_plan *plan) {
    if (plan->potential) __atomic_add_fetch(&plan->potential->owners, 1, __ATOMIC_RELAXED);
}

void evm_release_potential(const envmat_plan *plan) {
    potential *p = plan->potential;
    if (!p || __atomic_sub_fetch(&p->owners, 1, __ATOMIC_ACQ_REL)) return;
    for (member *m = p->members; m < p->members + p->nmembers; ++m) {
        if (m->packed) plan->backend->release_packed(plan, m);
        envmat_model_destroy(m->model);
    }
    free(p);
}

static int mode_for(const member *m, int asked) {
    if (asked != ENVMAT_MODE_AS_TRAINED) return asked;
    return m->model->trained_in_float32 ? ENVMAT_MODE_MIXED : ENVMAT_MODE_FLOAT64;
}

static int prepare_member(const envmat_plan *plan, member *m, int mode, envmat_error *error) {
    potential *p = plan->potential;
    prepared_model *prepared = NULL;
    TRY(evm_family_of(m->model)->prepare(m->model, mode, plan->threads, &prepared, error));
    if (m == p->members) p->channels = prepared->channels;
    p->energy_error = MAX(prepared->energy_error, p->energy_error);
    p->force_error = MAX(prepared->force_error, p->force_error);
    m->mixed = prepared->mixed;
    int status = plan->backend->pack(plan, m, prepared, error);
    evm_free_prepared(prepared);
    return status;
}

static int make_untried(const envmat_potential_params *params, envmat_plan **plan,
                        envmat_error *error);

/* A family with tables judges float32 while it makes them. A program has to run for that. */
static int try_mode(const envmat_potential_params *params, potential *p, const member *m, int *mode,
                    envmat_error *error) {
    if (!m->model->program || *mode != ENVMAT_MODE_MIXED) return ENVMAT_OK;
    const envmat_potential_params alone = {sizeof alone,
                                           m->model,
                                           .backend = params->backend,
                                           .device = params->device,
                                           .threads = params->threads,
                                           .isa = params->isa};
    trial_result result;
    TRY(evm_try_float32(&alone, make_untried, &result, error));
    if (result.passed) {
        p->energy_error = MAX(result.energy_error, p->energy_error);
        p->force_error = MAX(result.force_error, p->force_error);
    } else {
        *mode = ENVMAT_MODE_FLOAT64;
    }
    return ENVMAT_OK;
}

/* The plan has a potential without members, and nothing else. */
static int fill_potential(const envmat_potential_params *params, bool tries, envmat_plan *plan,
                          envmat_error *error) {
    potential *p = plan->potential;
    search_plan search = {.params = {.strict = params->strict,
                                     .backend = params->backend,
                                     .device = params->device,
                                     .threads = params->threads,
                                     .isa = params->isa}};
    TRY(evm_gather_members(params, p, error));
    TRY(evm_plan_search(p, &search, error));
    int status = evm_fill_plan(&search.params, plan, error);
    plan->potential = p;
    TRY(status);
    plan->descriptor.open_rows = search.open;
    p->channels = first_model(p)->channels;
    p->mode = mode_for(p->members, params->mode);
    for (member *m = p->members; m < p->members + p->nmembers && plan->backend->pack; ++m) {
        int mode = mode_for(m, params->mode);
        if (tries) TRY(try_mode(params, p, m, &mode, error));
        TRY(prepare_member(plan, m, mode, error));
    }
    return ENVMAT_OK;
}

static int make_plan(const envmat_potential_params *params, bool tries, envmat_plan **plan,
                     envmat_error *error) {
    envmat_plan *made = calloc(1, sizeof *made);
    potential *own = made ? malloc(sizeof *own) : NULL;
    if (!own) {
        free(made);
        return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    }
    *own = (potential){.chunk_atoms = params->chunk_atoms, .skin = params->skin, .owners = 1};
    made->potential = own;
    int status = fill_potential(params, tries, made, error);
    if (status == ENVMAT_OK)
        *plan = made;
    else
        envmat_plan_destroy(made);
    return status;
}

static int make_untried(const envmat_potential_params *params, envmat_plan **plan,
                        envmat_error *error) {
    return make_plan(params, false, plan, error);
}

int envmat_potential_create(const envmat_potential_params *params, envmat_plan **plan,
                            envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    *plan = NULL;
    envmat_potential_params p;
    TRY(READ_STRUCT(&p, params, envmat_potential_params, chunk_atoms, error));
    REQUIRE(p.model, "model is NULL");
    REQUIRE(p.mode >= ENVMAT_MODE_FLOAT64 && p.mode <= ENVMAT_MODE_AS_TRAINED,
            "mode is %d, which is no envmat_mode", p.mode);
    REQUIRE(p.chunk_atoms >= 0, "chunk_atoms is negative");
    REQUIRE(p.skin >= 0 && isfinite(p.skin), "skin is %g, but must be 0 or more, and finite",
            p.skin);
    return make_plan(&p, true, plan, error);
}

int envmat_potential_get_info(const envmat_plan *plan, envmat_potential_info *info,
                              envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(plan, "plan is NULL");
    REQUIRE(plan->potential, "the plan has no model; make it with envmat_potential_create");
    TRY(CHECK_STRUCT(info, envmat_potential_info, force_error, error));
    const potential *p = plan->potential;
    const envmat_model *model = first_model(p);
    envmat_potential_info ours = {.type_map = model->type_map,
                                  .sel = p->sel,
                                  .rcut = plan->descriptor.rcut,
                                  .ntypes = model->ntypes,
                                  .nfparam = model->fparam.count,
                                  .naparam = model->aparam.count,
                                  .ndescriptor = model->ndescriptor,
                                  .channels = p->channels,
                                  .model_channels = model->channels,
                                  .table_bytes = p->table_bytes,
                                  .energy_error = p->energy_error,
                                  .force_error = p->force_error,
                                  .nmembers = p->nmembers,
                                  .mode = p->mode,
                                  .takes_charge_spin = takes_state(p),
                                  .selected = model->head.selected,
                                  .quantity = model->head.quantity,
                                  .nvalues = model->head.width,
                                  .intensive = model->head.intensive};
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        ours.table_distance = fmax(m->model->table_distance, ours.table_distance);
    evm_write_struct(info, &ours, sizeof ours);
    return ENVMAT_OK;
}
