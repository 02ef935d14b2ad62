/* Rounding errors pass from layer to layer, and some models magnify them. Shaken crystals show by
 * how much. Their cells are small, so a few atoms have as many neighbours as those of a real frame.
 */
#include "api/trial.h"

#include "base/arena.h"
#include "base/vectors.h"

#include <float.h>

enum { FRAMES = 3, ATOMS = 8, ROWS = FRAMES * ATOMS };

/* In Å, for cutoffs up to the last: from a metal to half again as many atoms as in water. */
static const double SPACINGS[FRAMES] = {2.8, 2.3, 1.9}, USUAL_RCUT = 6;

/* A fifth of the bound, since real frames differ. A model that was trained in float32 has the whole
 * bound: DeePMD-kit rounds it as much. */
static const double LIMIT = 2e-5, LIMIT_AS_TRAINED = 1e-4;

typedef struct trial_frames {
    double coord[ROWS][3], cell[FRAMES][3][3];
    int32_t atype[ROWS];
    double *fparam, *aparam, *weights;
} trial_frames;

typedef struct trial_outputs {
    double force[ROWS * 3];
    double *results; /* each atom's energy, or its values */
} trial_outputs;

static double *usual_parameters(arena *memory, const parameter_set *set, int32_t rows) {
    double *made = evm_arena_take(memory, (int64_t)rows * set->count, sizeof *made);
    for (int32_t k = 0; k < rows * set->count && made; ++k)
        made[k] = (set->fallback ? set->fallback : set->mean)[k % set->count];
    return made;
}

static int make_frames(const envmat_model *m, arena *memory, trial_frames *f, envmat_error *error) {
    uint64_t state = 0;
    for (int i = 0; i < ROWS; ++i) {
        const double spacing = SPACINGS[i / ATOMS] * MAX(largest_rcut(m) / USUAL_RCUT, 1);
        f->atype[i] = (int32_t)(next_uniform(&state) * m->ntypes);
        for (int a = 0; a < 3; ++a) {
            f->coord[i][a] = spacing * ((i >> a & 1) + next_uniform(&state) / 2);
            f->cell[i / ATOMS][a][a] = 2 * spacing;
        }
    }
    f->fparam = usual_parameters(memory, &m->fparam, FRAMES);
    f->aparam = usual_parameters(memory, &m->aparam, ROWS);
    if (!f->fparam || !f->aparam)
        return FAIL(error, ENVMAT_ERROR_HOST_MEMORY, "out of host memory for the plan");
    TAKE(f->weights, memory, FRAMES * m->head.width);
    for (int32_t k = 0; k < FRAMES * m->head.width; ++k)
        f->weights[k] = 2 * next_uniform(&state) - 1;
    return ENVMAT_OK;
}

static envmat_array doubles(const void *data, int64_t count) {
    return count ? envmat_packed(data, count * sizeof(double)) : (envmat_array){0};
}

/* Results that are not finite are no error. */
static int run_frames(const envmat_potential_params *params, plan_maker make, const trial_frames *f,
                      trial_outputs *out, envmat_error *error) {
    const envmat_model *m = params->model;
    const int32_t width = m->head.width;
    const envmat_batch batch = {sizeof batch,
                                .nframes = FRAMES,
                                .natoms = ATOMS,
                                .coord = doubles(f->coord, 3 * ROWS),
                                .atype = envmat_packed(f->atype, sizeof f->atype),
                                .cell = doubles(f->cell, 9 * FRAMES)};
    const envmat_evaluate_args args = {sizeof args,
                                       .fparam = doubles(f->fparam, FRAMES * m->fparam.count),
                                       .aparam = doubles(f->aparam, ROWS * m->aparam.count),
                                       .force = doubles(out->force, 3 * ROWS),
                                       .atom_energy = doubles(out->results, width ? 0 : ROWS),
                                       .deterministic = true,
                                       .atom_value = doubles(out->results, ROWS * width),
                                       .value_weights = doubles(f->weights, FRAMES * width)};
    envmat_plan *plan = NULL;
    envmat_workspace *workspace = NULL;
    int status = make(params, &plan, error);
    if (!status) status = envmat_workspace_create(plan, NULL, &workspace, error);
    if (!status) status = envmat_evaluate(workspace, &batch, &args, error);
    envmat_workspace_destroy(workspace);
    envmat_plan_destroy(plan);
    if (status != ENVMAT_ERROR_NOT_FINITE) return status;
    evm_clear_error(error);
    return ENVMAT_OK;
}

/* The worst frame's, over that frame's largest number if that is at least `unit`. Without a unit,
 * it is absolute. */
static double error_of(const double *got, const double *exact, int32_t width, const double *unit) {
    double worst = 0;
    for (int frame = 0; frame < FRAMES; ++frame, got += ATOMS * width, exact += ATOMS * width) {
        double off = 0, largest = unit ? *unit : 1;
        for (int32_t k = 0; k < ATOMS * width; ++k) {
            off = worse(fabs(got[k] - exact[k]), off);
            if (unit) largest = fmax(fabs(exact[k]), largest);
        }
        worst = worse(off / largest, worst);
    }
    return worst;
}

static int run_trial(envmat_potential_params params, plan_maker make, arena *memory,
                     trial_result *result, envmat_error *error) {
    const envmat_model *m = params.model;
    const int32_t width = MAX(m->head.width, 1);
    trial_frames frames = {0};
    trial_outputs outputs[2];
    TRY(make_frames(m, memory, &frames, error));
    for (int mixed = 0; mixed < 2; ++mixed) {
        params.mode = mixed ? ENVMAT_MODE_MIXED : ENVMAT_MODE_FLOAT64;
        TAKE(outputs[mixed].results, memory, ROWS * width);
        TRY(run_frames(&params, make, &frames, &outputs[mixed], error));
    }
    const double unit = m->head.width ? DBL_MIN : 1;
    result->energy_error =
        error_of(outputs[1].results, outputs[0].results, width, m->head.width ? &unit : NULL);
    result->force_error = error_of(outputs[1].force, outputs[0].force, 3, &unit);
    result->passed = worse(result->energy_error, result->force_error) <=
                     (m->trained_in_float32 ? LIMIT_AS_TRAINED : LIMIT);
    return ENVMAT_OK;
}

int evm_try_float32(const envmat_potential_params *params, plan_maker make, trial_result *result,
                    envmat_error *error) {
    arena memory = NULL;
    const int status = run_trial(*params, make, &memory, result, error);
    evm_arena_free(memory);
    return status;
}
