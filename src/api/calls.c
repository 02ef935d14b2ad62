/* The calls on a batch, and those that collect what they found. */
#include "api/faults.h"
#include "api/request.h"
#include "api/versioned.h"
#include "common/potential/inputs.h"

#include <fenv.h>

#define BIND(b, bindings) evm_bind(b, bindings, sizeof(bindings) / sizeof((bindings)[0]))

static int submit(builder *b) {
    envmat_workspace *ws = b->workspace;
    TRY(evm_check_overlaps(b));
    bool complete = true;
    /* Lanes past the end of a row compute on anything, which must not spring a caller's traps. */
    fenv_t environment;
    feholdexcept(&environment);
    int status = ws->plan.backend->run(ws, &b->request, &complete, b->error);
    fesetenv(&environment);
    TRY(status);
    return complete ? evm_take_fault(&ws->record->summary, &ws->plan.descriptor, b->error)
                    : ENVMAT_OK;
}

static int compute(envmat_workspace *workspace, const envmat_batch *batch,
                   const envmat_outputs *outputs, envmat_error *error) {
    builder b;
    TRY(evm_begin_request(&b, workspace, OP_DESCRIBE, batch, outputs, error));
    REQUIRE(!workspace->plan.descriptor.open_rows,
            "the model has no sel, and so no environment matrix");
    const envmat_outputs *out = &b.outputs;
    const binding bindings[] = {
        {IN_PBC, "pbc", &b.batch.pbc, false},
        {IN_DAVG, "davg", &b.batch.davg, false},
        {IN_DSTD, "dstd", &b.batch.dstd, false},
        {OUT_EM, "em", &out->em, false},
        {OUT_EM_DERIV, "em_deriv", &out->em_deriv, false},
        {OUT_RIJ, "rij", &out->rij, false},
        {OUT_NLIST, "nlist", &out->nlist, false},
        {OUT_SHIFT, "shift", &out->shift, false},
        {OUT_SW, "sw", &out->sw, false},
        {OUT_NTYPE, "ntype", &out->ntype, false},
        {OUT_FRAME_STATUS, "frame_status", &out->frame_status, false},
        {OUT_STATISTICS, "statistics", &out->statistics, false},
    };
    TRY(evm_bind_frames(&b));
    TRY(BIND(&b, bindings));
    TRY(evm_bind_neighbors(&b));
    bool scaled = is_given(&b.batch.dstd) && is_given(&out->em);
    workspace->scaled_nlist = scaled ? out->nlist.data : NULL;
    workspace->scaled_rij = scaled ? out->rij.data : NULL;
    return submit(&b);
}

/* A refused call may have brought a new list, which the next one will call unchanged. */
static int forget_list_if_refused(envmat_workspace *workspace, int status) {
    if (workspace && status != ENVMAT_OK && status < ENVMAT_ERROR_COORDINATE)
        workspace->holds_list = false;
    return status;
}

int envmat_compute(envmat_workspace *workspace, const envmat_batch *batch,
                   const envmat_outputs *outputs, envmat_error *error) {
    return forget_list_if_refused(workspace, compute(workspace, batch, outputs, error));
}

static int bind_parameters(builder *b, array_id id, const char *name, const envmat_array *given) {
    envmat_error *error = b->error;
    const job *job = &b->request.job;
    for (int32_t k = 0; k < MAX(job->compared, 1); ++k) {
        const envmat_model *model = job->potential->members[k].model;
        const parameter_set *set = id == IN_FPARAM ? &model->fparam : &model->aparam;
        REQUIRE(set->count || !given->bytes, "%s is given, but the model takes none", name);
        REQUIRE(!set->count || set->fallback || is_given(given) || !job->layout.nrows,
                "%s is missing; the model takes %d for each %s, and has no default", name,
                set->count, id == IN_FPARAM ? "frame" : "centre");
    }
    return evm_bind(b, &(binding){id, name, given, false}, 1);
}

static int bind_ensemble(builder *b, const envmat_evaluate_args *a) {
    envmat_error *error = b->error;
    job *job = &b->request.job;
    const binding bindings[] = {
        {OUT_MEMBER_ENERGY, "member_energy", &a->member_energy, false},
        {OUT_MEMBER_FORCE, "member_force", &a->member_force, false},
        {OUT_MEMBER_VIRIAL, "member_virial", &a->member_virial, false},
        {OUT_DEVIATION, "deviation", &a->deviation, false},
        {OUT_ATOM_DEVIATION, "atom_deviation", &a->atom_deviation, false},
    };
    TRY(BIND(b, bindings));
    REQUIRE(a->relative >= 0 && a->relative_virial >= 0 &&
                isfinite(a->relative + a->relative_virial),
            "relative is %g and relative_virial %g; each must be finite and not negative",
            a->relative, a->relative_virial);
    REQUIRE(!wants_deviation(job) || job->layout.natoms == job->layout.nrows,
            "with ghosts, the forces are not whole and have no deviation yet; take member_force");
    for (size_t k = 0; k < sizeof bindings / sizeof *bindings; ++k)
        if (has(job, bindings[k].id)) job->compared = job->potential->nmembers;
    job->relative = a->relative;
    job->relative_virial = a->relative_virial;
    return ENVMAT_OK;
}

/* Comes after the other outputs. */
static int bind_values(builder *b, const envmat_evaluate_args *a) {
    envmat_error *error = b->error;
    const job *job = &b->request.job;
    const envmat_model *model = first_model(job->potential);
    const binding bindings[] = {
        {OUT_VALUE, "value", &a->value, false},
        {OUT_ATOM_VALUE, "atom_value", &a->atom_value, false},
        {IN_VALUE_WEIGHTS, "value_weights", &a->value_weights, false},
    };
    for (size_t k = 0; k < sizeof bindings / sizeof *bindings; ++k)
        REQUIRE(model->head.width || !is_given(bindings[k].array),
                "%s is given, but the model gives an energy", bindings[k].name);
    if (!model->head.width) return ENVMAT_OK;
    TRY(BIND(b, bindings));
    REQUIRE(!has(job, OUT_DESCRIPTOR), "the model gives %s, and has no descriptor to show",
            envmat_model_gives(model));
    const bool weighs = wants_forces(job) || has(job, OUT_ENERGY) || has(job, OUT_ATOM_ENERGY);
    REQUIRE(!job->compared && (!weighs || has(job, IN_VALUE_WEIGHTS)),
            "the model gives %s, and not an energy", envmat_model_gives(model));
    return ENVMAT_OK;
}

static int bind_messages(builder *b, const envmat_evaluate_args *a) {
    envmat_error *error = b->error;
    job *job = &b->request.job;
    if (!passes_messages(job->potential)) return ENVMAT_OK;
    job->exchange = a->exchange;
    job->exchange_context = a->exchange_context;
    REQUIRE(!a->exchange || job->layout.nframes == 1, "exchange serves one frame at a time");
    if (a->exchange) return ENVMAT_OK;
    const binding bindings[] = {{IN_MAPPING, "mapping", &a->mapping, false}};
    TRY(BIND(b, bindings));
    REQUIRE(has(job, IN_MAPPING) || job->layout.natoms == job->layout.nrows,
            "the model's atoms pass messages, so ghosts need a mapping to the centres that they "
            "copy, or an exchange with their owners");
    return ENVMAT_OK;
}

static int evaluate(envmat_workspace *workspace, const envmat_batch *batch,
                    const envmat_evaluate_args *args, envmat_error *error) {
    builder b;
    envmat_evaluate_args a;
    TRY(evm_begin_request(&b, workspace, OP_EVALUATE, batch, NULL, error));
    TRY(READ_STRUCT(&a, args, envmat_evaluate_args, deterministic, error));
    REQUIRE(workspace->plan.potential,
            "the workspace's plan has no model; make it with envmat_potential_create");
    REQUIRE(!is_given(&b.batch.davg) && !is_given(&b.batch.dstd),
            "leave out davg and dstd: the model has its own");
    REQUIRE(!workspace->plan.descriptor.open_rows || !is_given(&b.batch.nlist),
            "the model has no sel, and so no slots for nlist; pass candidates, or nothing");
    const binding bindings[] = {
        {IN_PBC, "pbc", &b.batch.pbc, false},
        {OUT_ENERGY, "energy", &a.energy, false},
        {OUT_FORCE, "force", &a.force, false},
        {OUT_VIRIAL, "virial", &a.virial, false},
        {OUT_ATOM_ENERGY, "atom_energy", &a.atom_energy, false},
        {OUT_ATOM_VIRIAL, "atom_virial", &a.atom_virial, false},
        {OUT_DESCRIPTOR, "descriptor", &a.descriptor, false},
        {OUT_FRAME_STATUS, "frame_status", &a.frame_status, false},
    };
    TRY(evm_bind_frames(&b));
    TRY(BIND(&b, bindings));
    TRY(bind_ensemble(&b, &a));
    TRY(bind_values(&b, &a));
    TRY(bind_messages(&b, &a));
    TRY(bind_parameters(&b, IN_FPARAM, "fparam", &a.fparam));
    TRY(bind_parameters(&b, IN_APARAM, "aparam", &a.aparam));
    TRY(evm_bind_neighbors(&b));
    b.request.deferred = a.deferred != 0;
    b.request.job.descriptor.ties_by_direction = true;
    b.request.job.accumulate = a.accumulate != 0;
    b.request.job.deterministic = a.deterministic != 0;
    return submit(&b);
}

int envmat_evaluate(envmat_workspace *workspace, const envmat_batch *batch,
                    const envmat_evaluate_args *args, envmat_error *error) {
    return forget_list_if_refused(workspace, evaluate(workspace, batch, args, error));
}

/* Whether the call would leave out a dstd that is known to belong to its slots. */
static bool lacks_dstd(const builder *b) {
    const job *job = &b->request.job;
    return !has(job, IN_DSTD) && (has(job, IN_GRAD_EM) || has(job, OUT_GRAD_EM)) &&
           has(job, IN_RIJ) && job->arrays[IN_NLIST].data == b->workspace->scaled_nlist &&
           job->arrays[IN_RIJ].data == b->workspace->scaled_rij;
}

/* Binds what envmat_compute left, and no more of it than the call reads. */
static int bind_descriptor(builder *b, bool may_use_em_deriv, bool needs_rij) {
    const envmat_outputs *saved = &b->outputs;
    bool stored = may_use_em_deriv && is_given(&saved->em_deriv);
    const binding slots[] = {{IN_NLIST, "outputs.nlist", &saved->nlist, true},
                             {IN_RIJ, "outputs.rij", &saved->rij, true}};
    TRY(evm_bind(b, slots, needs_rij || !stored ? 2 : 1));
    if (stored)
        return evm_bind(b, &(binding){IN_EM_DERIV, "outputs.em_deriv", &saved->em_deriv, true}, 1);
    TRY(evm_bind(b, &(binding){IN_DSTD, "dstd", &b->batch.dstd, false}, 1));
    if (lacks_dstd(b))
        return FAIL(b->error, ENVMAT_ERROR_PARAMETER,
                    "the batch has no dstd, but the envmat_compute that wrote these outputs had "
                    "one; pass the same");
    return has(&b->request.job, IN_DSTD) ? evm_bind_frames(b) : ENVMAT_OK;
}

int envmat_forces(envmat_workspace *workspace, const envmat_batch *batch,
                  const envmat_outputs *outputs, const envmat_forces_args *args,
                  envmat_error *error) {
    builder b;
    envmat_forces_args a;
    TRY(evm_begin_request(&b, workspace, OP_FORCES, batch, outputs, error));
    TRY(READ_STRUCT(&a, args, envmat_forces_args, deterministic, error));
    const binding bindings[] = {
        {IN_GRAD_EM, "net_deriv", &a.net_deriv, true},
        {OUT_FORCE, "force", &a.force, false},
        {OUT_VIRIAL, "virial", &a.virial, false},
        {OUT_ATOM_VIRIAL, "atom_virial", &a.atom_virial, false},
        {OUT_FRAME_STATUS, "frame_status", &a.frame_status, false},
    };
    TRY(BIND(&b, bindings));
    TRY(bind_descriptor(&b, true, is_given(&a.virial) || is_given(&a.atom_virial)));
    b.request.job.accumulate = a.accumulate != 0;
    b.request.job.deterministic = a.deterministic != 0;
    return submit(&b);
}

int envmat_forces_grad(envmat_workspace *workspace, const envmat_batch *batch,
                       const envmat_outputs *outputs, const envmat_forces_grad_args *args,
                       envmat_error *error) {
    builder b;
    envmat_forces_grad_args a;
    TRY(evm_begin_request(&b, workspace, OP_FORCES_GRAD, batch, outputs, error));
    TRY(READ_STRUCT(&a, args, envmat_forces_grad_args, frame_status, error));
    const binding bindings[] = {
        {IN_GRAD_FORCE, "grad_force", &a.grad_force, false},
        {IN_GRAD_VIRIAL, "grad_virial", &a.grad_virial, false},
        {OUT_GRAD_EM, "grad_net_deriv", &a.grad_net_deriv, true},
        {OUT_FRAME_STATUS, "frame_status", &a.frame_status, false},
    };
    TRY(BIND(&b, bindings));
    TRY(bind_descriptor(&b, true, is_given(&a.grad_virial)));
    return submit(&b);
}

int envmat_backward(envmat_workspace *workspace, const envmat_batch *batch,
                    const envmat_outputs *outputs, const envmat_backward_args *args,
                    envmat_error *error) {
    builder b;
    envmat_backward_args a;
    TRY(evm_begin_request(&b, workspace, OP_BACKWARD, batch, outputs, error));
    TRY(READ_STRUCT(&a, args, envmat_backward_args, frame_status, error));
    const binding bindings[] = {
        {IN_GRAD_EM, "grad_em", &a.grad_em, false},
        {IN_GRAD_RIJ, "grad_rij", &a.grad_rij, false},
        {IN_GRAD_SW, "grad_sw", &a.grad_sw, false},
        {OUT_GRAD_D, "grad_d", &a.grad_d, true},
        {OUT_FRAME_STATUS, "frame_status", &a.frame_status, false},
    };
    TRY(BIND(&b, bindings));
    TRY(bind_descriptor(&b, false, true));
    return submit(&b);
}

int envmat_double_backward(envmat_workspace *workspace, const envmat_batch *batch,
                           const envmat_outputs *outputs, const envmat_double_backward_args *args,
                           envmat_error *error) {
    builder b;
    envmat_double_backward_args a;
    TRY(evm_begin_request(&b, workspace, OP_DOUBLE_BACKWARD, batch, outputs, error));
    TRY(READ_STRUCT(&a, args, envmat_double_backward_args, frame_status, error));
    const binding bindings[] = {
        {IN_GRAD_EM, "grad_em", &a.grad_em, false},
        {IN_GRAD_SW, "grad_sw", &a.grad_sw, false},
        {IN_DIRECTION, "grad_grad_d", &a.grad_grad_d, true},
        {OUT_GRAD_EM, "grad_grad_em", &a.grad_grad_em, false},
        {OUT_GRAD_RIJ, "grad_grad_rij", &a.grad_grad_rij, false},
        {OUT_GRAD_SW, "grad_grad_sw", &a.grad_grad_sw, false},
        {OUT_GRAD_D, "grad_d", &a.grad_d, false},
        {OUT_FRAME_STATUS, "frame_status", &a.frame_status, false},
    };
    TRY(BIND(&b, bindings));
    TRY(bind_descriptor(&b, false, true));
    return submit(&b);
}

static void write_report(const record *from, int ntypes, envmat_report *report) {
    const summary *s = &from->summary;
    atom_pair closest = s->any_pair ? s->closest : (atom_pair){-1, -1, -1};
    envmat_report ours = {.max_neighbors_by_type = report->max_neighbors_by_type,
                          .max_neighbors = s->max_neighbors,
                          .cut_rows = s->cut_rows,
                          .min_distance = s->any_pair ? sqrt(s->closest_r2) : (double)INFINITY,
                          .min_frame = closest.frame,
                          .min_atom = closest.atom,
                          .min_other_atom = closest.other,
                          .crowded_rows = s->crowded_rows,
                          .list_builds = s->list_builds};
    if (ours.max_neighbors_by_type)
        memcpy(ours.max_neighbors_by_type, from->max_by_type, ntypes * sizeof(int32_t));
    evm_write_struct(report, &ours, sizeof ours);
}

static int collect(envmat_workspace *ws, void *stream, bool block, envmat_report *report,
                   envmat_error *error) {
    evm_clear_error(error);
    REQUIRE(ws, "workspace is NULL");
    if (report) TRY(CHECK_STRUCT(report, envmat_report, min_other_atom, error));
    if (ws->plan.backend->wait) TRY(ws->plan.backend->wait(ws, stream, block, error));
    int ntypes = ws->plan.descriptor.ntypes;
    if (report) write_report(ws->record, ntypes, report);
    int status = evm_take_fault(&ws->record->summary, &ws->plan.descriptor, error);
    clear_record(ws->record, ntypes);
    return status;
}

int envmat_wait(envmat_workspace *workspace, void *stream, envmat_report *report,
                envmat_error *error) {
    return collect(workspace, stream, true, report, error);
}

int envmat_poll(envmat_workspace *workspace, void *stream, envmat_report *report,
                envmat_error *error) {
    return collect(workspace, stream, false, report, error);
}
