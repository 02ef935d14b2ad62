/* From the networks as they were trained to the form that the fast paths run. */
#include "models/dpa4c/steps.h"

/* Of the tables' slopes. A coarse table is made again, finer, if the probes find it wanting. */
#define FINE_TOLERANCE 2e-10
#define COARSE_TOLERANCE 2e-5
enum { COARSE_TRIES = 4 };

/* What a table may cost on the probes: a fifth of float64's bound, and a tenth of mixed mode's.
 */
#define FLOAT64_LIMIT 2e-8
#define MIXED_LIMIT 1e-5

/* A network that has only its last layer runs that as a hidden one. */
static void split_fitting(prepared_dpa4c *p) {
    static const double one = 1;
    const network *net = p->model->fitting;
    const layer *last = &net->layers[net->nlayers - 1];
    const bool lone = net->nlayers == 1;
    p->hidden = (network){lone ? 1 : net->nlayers - 1, net->layers};
    if (p->model->base.head.width) return;
    p->readout = lone ? &one : last->weight;
    p->readout_bias = lone ? 0 : last->bias[0];
}

static bool keeps(probe_errors e, double limit) {
    return e.energy <= limit && e.force <= limit;
}

static int make_tables(prepared_dpa4c *p, int mode, arena *memory, arena *scratch,
                       envmat_error *error) {
    radial_networks exact;
    const sampled_curve curve = {evm_sample_radial, &exact, p->layout.channels + p->layout.modes,
                                 p->model->choice.rcut};
    probe_errors errors = {0};
    bool fits = false;
    TRY(evm_open_radial(p, scratch, &exact, error));
    TRY(evm_fit_pieces(&curve, FINE_TERMS, FINE_TOLERANCE, memory, scratch, &p->fine, error));
    const sampled_curve fine = {evm_sample_table, &p->fine, curve.width, curve.length};
    for (int k = 0; k < COARSE_TRIES && mode == ENVMAT_MODE_MIXED && !fits; ++k) {
        TRY(evm_fit_pieces(&fine, COARSE_TERMS, COARSE_TOLERANCE / pow(4, k), memory, scratch,
                           &p->coarse, error));
        TRY(evm_probe_table(p, NULL, scratch, &errors, error));
        fits = keeps(errors, MIXED_LIMIT);
    }
    if (fits) TRY(evm_probe_float32(p, scratch, &errors, error));
    if (!p->base.mixed) {
        p->crowding_limit = INFINITY;
        TRY(evm_probe_table(p, &exact, scratch, &errors, error));
        if (!keeps(errors, mode == ENVMAT_MODE_MIXED ? MIXED_LIMIT : FLOAT64_LIMIT))
            return FAIL(
                error, ENVMAT_ERROR_MODEL,
                "the model's radial functions are too rough or too large for a table, which "
                "is off by %.1e in an energy and %.1e in a force",
                errors.energy, errors.force);
    }
    p->base.energy_error = errors.energy;
    p->base.force_error = errors.force;
    return ENVMAT_OK;
}

static int prepare(const dpa4c_model *m, int mode, int threads, arena *memory, arena *scratch,
                   prepared_model **made, envmat_error *error) {
    prepared_dpa4c *p;
    TAKE(p, memory, 1);
    p->model = m;
    p->base.channels = m->widths[0];
    p->layout = (moment_layout){m->widths[0], m->widths[1], m->widths[2], m->lmax,
                                (int32_t)round_up(m->nmodes, QUAD)};
    split_fitting(p);
    TRY(evm_list_invariants(p, memory, error));
    TRY(evm_condition_pairs(p, threads, memory, scratch, error));
    TRY(make_tables(p, mode, memory, scratch, error));
    p->base.blocks = *memory;
    *made = &p->base;
    return ENVMAT_OK;
}

int evm_prepare_dpa4c(const envmat_model *model, int mode, int threads, prepared_model **made,
                      envmat_error *error) {
    arena memory = NULL, scratch = NULL;
    const int status = prepare(as_dpa4c(model), mode, threads, &memory, &scratch, made, error);
    evm_arena_free(scratch);
    if (status != ENVMAT_OK) evm_arena_free(memory);
    return status;
}
