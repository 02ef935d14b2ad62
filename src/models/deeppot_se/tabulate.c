/* From a model to its tables: probe it, fit and reduce to tolerances that follow from the probes,
 * measure, and try again more strictly if that was not enough. Tables that float32 cannot hold for
 * ordinary surroundings are made again in float64. */
#include "base/tasks.h"
#include "models/deeppot_se/assemble.h"
#include "models/deeppot_se/measure.h"
#include "models/deeppot_se/trust.h"
#include "tabulate/tiers.h"

#include <fenv.h>
#include <inttypes.h>
#include <omp.h>

enum {
    MOST_ATTEMPTS = 4,
    FEWEST_SPLINES = 512, /* the limit of a pair lies between these, by the model's size */
    MOST_SPLINES = 1 << 14,
    MOST_COEFFICIENTS = 1 << 26, /* of all pairs; one may have a 32nd of them */
    PARALLEL_WEIGHTS = 2000
};

/* Parts of the promised error. A frame has far more centres than there are probes, and each force
 * takes errors from many of them. */
#define GOAL 0.2      /* of the tables, on the cautious measure: beyond it, try again */
#define TOLERABLE 0.5 /* at a kink: beyond it, move the probe */

/* A tier serves neighbours from some distance on. Those distances are multiples of the closest, and
 * have equal ratios. */
#define NEAREST_TIER 1.4
#define TIER_RATIO 1.1
enum { TIERS = 14 };

typedef struct part_work {
    section_terms *terms; /* [type][section] */
    fitted_spline *fits;  /* [type][section] */
    ranked_basis *bases;  /* [type] */
    type_tables *tables;  /* [type] */
} part_work;

typedef struct tabulation {
    const deeppot_model *model;
    const mode_limits *limits;
    bool single, rounding; /* the mixed mode; whether its rounding is being measured */
    bool has_kinks, noisy; /* the second is for tables that were stored in float32 */
    int threads;
    double unit;                       /* of values */
    int32_t nprobes, most_splines;     /* of each type, and of each section */
    probe *probes;                     /* [type][nprobes] */
    probe_errors *errors;              /* likewise */
    type_trust *trust;                 /* [type] */
    double (*sensitivity)[MOST_PARTS]; /* [type] */
    double *strictness, *excess;       /* [type] */
    part_work parts[MOST_PARTS];
    int part; /* that tasks are working on */
    tabulated *tables;
    tabulated_fitting *fittings;
    arena lasting, fitting, result; /* for the whole work, for one attempt, and for its tables */
} tabulation;

static int make_probe(void *context, int32_t index, arena *memory, arena *scratch,
                      envmat_error *error) {
    tabulation *w = context;
    return evm_make_probe(w->model, index / w->nprobes, w->unit, index % w->nprobes, 1, memory,
                          scratch, &w->probes[index], error);
}

static int gauge_type(void *context, int32_t type, arena *memory, arena *scratch,
                      envmat_error *error) {
    (void)memory;
    tabulation *w = context;

    return evm_gauge_sensitivity(w->model, &w->probes[type * w->nprobes], scratch,
                                 w->sensitivity[type], error);
}

static int fit_section(void *context, int32_t index, arena *memory, arena *scratch,
                       envmat_error *error) {
    tabulation *w = context;
    const model_part *p = &w->model->parts[w->part];
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a part without sections has no tasks
    const int32_t type = index / count_sections(p);
    section_curve c = {.base = {.single = w->single, .most_splines = w->most_splines},
                       .part = p,
                       .type = type,
                       .section = index % count_sections(p),
                       .limits = w->limits,
                       .sensitivity = w->sensitivity[type][w->part],
                       .strictness = w->strictness[type]};
    const part_work *own = &w->parts[w->part];
    TRY(evm_fit_section(&c, w->model->network_scratch, memory, scratch, &own->fits[index], error));
    own->terms[index] = (section_terms){c.rule, c.slots, p->attention ? 1 : c.divisor};
    return ENVMAT_OK;
}

static int rank_type(void *context, int32_t type, arena *memory, arena *scratch,
                     envmat_error *error) {
    tabulation *w = context;
    const model_part *p = &w->model->parts[w->part];
    const part_work *own = &w->parts[w->part];
    TAKE(own->bases[type].vectors, memory, p->channels * p->channels);
    double tier_s[TIERS];
    for (int tier = 0; tier < TIERS; ++tier)
        tier_s[tier] =
            switched_inverse(p, NEAREST_TIER * pow(TIER_RATIO, tier) * closest_distance(p)).value;
    const basis_demand demand = {&own->fits[type * count_sections(p)],
                                 count_sections(p),
                                 p->channels,
                                 w->limits->basis_slack,
                                 w->limits->largest_lift,
                                 tier_s,
                                 p->kind == PART_MATRIX ? TIERS : 0};
    return evm_rank_basis(&demand, scratch, &own->bases[type], error);
}

static int assemble_type(void *context, int32_t type, arena *memory, arena *scratch,
                         envmat_error *error) {
    tabulation *w = context;
    for (int k = 0; k < w->model->nparts; ++k) {
        const part_work *own = &w->parts[k];
        const int32_t nsections = count_sections(&w->model->parts[k]);
        if (nsections)
            TRY(evm_assemble_tables(&w->tables->parts[k], type, &own->fits[type * nsections],
                                    &own->terms[type * nsections], &own->bases[type], memory,
                                    scratch, &own->tables[type], error));
    }
    return evm_assemble_fitting(w->tables, type, memory, scratch, &w->fittings[type], error);
}

static int measure_probe(void *context, int32_t index, arena *memory, arena *scratch,
                         envmat_error *error) {
    (void)memory;
    tabulation *w = context;
    probe_errors *errors = &w->errors[index];
    TRY(evm_measure_probe(w->tables, w->rounding, &w->probes[index], scratch, errors, error));
    if (!w->has_kinks || errors->force <= w->limits->promise * TOLERABLE) return ENVMAT_OK;
    /* The force jumps at a kink, so there any error at all can change it. Step aside, once. */
    probe moved;
    TRY(evm_make_probe(w->model, index / w->nprobes, w->unit, index % w->nprobes, 1.001, scratch,
                       scratch, &moved, error));
    return evm_measure_probe(w->tables, w->rounding, &moved, scratch, errors, error);
}

/* Fits the splines of w->part, and chooses its channels. */
static int fit_part(tabulation *w, tabulated_part *part, envmat_error *error) {
    const model_part *p = part->trained;
    part_work *own = &w->parts[w->part];
    TAKE(own->fits, &w->fitting, p->ntypes * count_sections(p));
    TAKE(own->terms, &w->fitting, p->ntypes * count_sections(p));
    TAKE(own->bases, &w->fitting, p->ntypes);
    TAKE(own->tables, &w->result, p->ntypes);
    part->types = own->tables;
    TRY(evm_run_tasks(fit_section, w, p->ntypes * count_sections(p), w->threads, &w->fitting,
                      error));
    const network *shape = evm_fitting_shape(w->model);
    if (p->attention) return ENVMAT_OK;                   /* its layers mix all channels */
    if (shape && shape->layers[0].skip) return ENVMAT_OK; /* it passes D itself on */
    if (w->limits->follows_gaps) return ENVMAT_OK;        /* noise fills all channels */
    /* A basis would turn this head into a triangle over all parts. */
    if (w->model->base.head.form == HEAD_DIAGONAL && w->model->nvectors > p->channels)
        return ENVMAT_OK;
    TRY(evm_run_tasks(rank_type, w, p->ntypes, w->threads, &w->fitting, error));
    int32_t needed = MAX(p->axis, 1), always = needed;
    for (int32_t t = 0; t < p->ntypes; ++t) {
        needed = MAX(needed, own->bases[t].needed);
        always = MAX(always, own->bases[t].always);
    }
    part->reduced = always < 0.95 * p->channels;
    if (part->reduced) part->channels = needed;
    return ENVMAT_OK;
}

static int measure(tabulation *w, envmat_error *error) {
    return evm_run_tasks(measure_probe, w, w->model->base.ntypes * w->nprobes, w->threads,
                         &w->fitting, error);
}

static int attempt(tabulation *w, envmat_error *error) {
    const deeppot_model *m = w->model;
    evm_arena_free(w->fitting);
    evm_arena_free(w->result);
    w->fitting = w->result = NULL;
    TAKE(w->tables, &w->result, 1);
    TAKE(w->fittings, &w->result, m->base.ntypes);
    *w->tables = (tabulated){
        .base.mixed = w->single, .model = m, .fittings = w->fittings, .form = m->base.head.form};
    for (w->part = 0; w->part < m->nparts; ++w->part) {
        const model_part *p = &m->parts[w->part];
        tabulated_part *part = &w->tables->parts[w->part];
        *part = (tabulated_part){
            .trained = p, .channels = p->channels, .first_input = w->tables->ndescriptor};
        if (p->kind != PART_CONSTANT) TRY(fit_part(w, part, error));
        if (p->kind != PART_CONSTANT) w->tables->base.channels += part->channels;
        w->tables->ndescriptor += part->width = width_for(part->channels, p->axis);
        if (!gives_vectors(m, w->part)) continue;
        w->tables->nvectors += part->channels;
        if (part->reduced && w->tables->form == HEAD_DIAGONAL) w->tables->form = HEAD_TRIANGLE;
    }
    TRY(evm_run_tasks(assemble_type, w, m->base.ntypes, w->threads, &w->result, error));
    for (tabulated_part *part = w->tables->parts; part < w->tables->parts + m->nparts; ++part) {
        double *onsets;
        TAKE(onsets, &w->result, part->channels);
        evm_find_onsets(part, onsets);
        part->onsets = onsets;
    }
    return measure(w, error);
}

/* Returns whether any type has missed the goal, other than one that no longer gains. */
static bool tighten(tabulation *w) {
    bool missed = false;
    for (int32_t t = 0; t < w->model->base.ntypes; ++t) {
        double worst = 0;
        for (int32_t k = 0; k < w->nprobes; ++k)
            worst = worse(worst, w->errors[t * w->nprobes + k].cautious);
        double excess = worst / (GOAL * w->limits->promise);
        if (excess <= 1 || !(excess < w->excess[t] / 1.5)) continue;
        w->excess[t] = excess;
        w->strictness[t] *= MIN(2 * excess, 32);
        missed = true;
    }
    return missed;
}

static int gauge_trust(void *context, int32_t type, arena *memory, arena *scratch,
                       envmat_error *error) {
    (void)memory;
    (void)scratch;
    tabulation *w = context;
    const type_trial trial = {w->tables,
                              w->single,
                              w->limits->promise,
                              &w->probes[type * w->nprobes],
                              &w->errors[type * w->nprobes],
                              w->nprobes};
    return evm_gauge_trust(&trial, &w->trust[type], error);
}

static int judge(tabulation *w, envmat_error *error) {
    tabulated *tables = w->tables;
    if (w->single) {
        TRY(evm_narrow_tables(tables, error));
        w->rounding = true;
        TRY(measure(w, error));
    }
    TRY(evm_run_tasks(gauge_trust, w, w->model->base.ntypes, w->threads, &w->fitting, error));
    prepared_model *made = &tables->base;
    bool serves = true;
    for (int32_t t = 0; t < w->model->base.ntypes; ++t) {
        const type_trust *trust = &w->trust[t];
        serves &= trust->serves_ordinary;
        made->energy_error = worse(made->energy_error, trust->energy_error);
        made->force_error = worse(made->force_error, trust->force_error);
        for (int k = 0; k < w->model->nparts; ++k)
            if (w->model->parts[k].kind != PART_CONSTANT)
                w->parts[k].tables[t].limit = trust->limits[k];
    }
    if (serves) return ENVMAT_OK;
    return FAIL(
        error, ENVMAT_ERROR_MODEL,
        "tables cannot be trusted to keep this model within %.0e, even in float64: on "
        "probes their errors reach %.1e in energy and %.1e in force; use the reference back end",
        w->limits->promise, made->energy_error, made->force_error);
}

/* Returns the network's number of weights. */
static int64_t inspect(tabulation *w, const network *net) {
    int64_t weights = 0;
    for (int32_t k = 0; net && k < net->nlayers; ++k) {
        const layer *l = &net->layers[k];
        weights += (int64_t)l->inputs * l->outputs;
        w->has_kinks |= l->activation == ACTIVATION_RELU || l->activation == ACTIVATION_RELU6;
    }
    return weights;
}

/* What the tables take to make and to hold, with an embedding counted for each pair that has it. */
typedef struct workload {
    int64_t columns, embedding_weights, fitting_weights;
    int32_t widest;
    bool compressed;
} workload;

static workload weigh_model(tabulation *w) {
    const deeppot_model *m = w->model;
    workload load = {0};
    for (const model_part *p = m->parts; p < m->parts + m->nparts; ++p) {
        load.widest = MAX(p->channels, load.widest);
        const int64_t copies = p->kind == PART_ANGULAR ? m->base.ntypes : 1;
        for (int32_t pair = 0; p->kind != PART_CONSTANT && pair < m->base.ntypes * m->base.ntypes;
             ++pair) {
            const embedding *e = embedding_of(p, pair / m->base.ntypes, pair % m->base.ntypes);
            load.embedding_weights += copies * inspect(w, e->net);
            load.columns += is_present(e) ? copies * p->channels : 0;
            load.compressed |= e->table != NULL;
        }
    }
    for (int32_t t = 0; t < m->base.ntypes; ++t)
        load.fitting_weights += inspect(w, evm_fitting_shape(m));
    return load;
}

static int check_limit(const char *what, int64_t count, int limit, envmat_error *error) {
    if (count <= limit) return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_MODEL,
                "the model is too large to be run for all these types: they have %" PRId64
                " %s, and the limit is %d; give the types that occur",
                count, what, limit);
}

static int set_budget(tabulation *w, int threads, envmat_error *error) {
    const workload load = weigh_model(w);
    TRY(check_limit("channels in all their pairs", load.columns, MOST_PAIR_CHANNELS, error));
    TRY(check_limit("embedding weights", load.embedding_weights, MOST_EMBEDDING_WEIGHTS, error));
    TRY(check_limit("fitting weights", load.fitting_weights, MOST_FITTING_WEIGHTS, error));
    /* Of a B-spline more. */
    int64_t cost = MAX(MAX(load.columns, 32 * load.widest), 1 + load.embedding_weights / 64);
    w->most_splines = (int32_t)MIN(MAX(MOST_COEFFICIENTS / cost, FEWEST_SPLINES), MOST_SPLINES);
    bool tiny = load.embedding_weights + load.fitting_weights < PARALLEL_WEIGHTS;
    w->threads = tiny ? 1 : threads ? threads : omp_get_max_threads();
    w->noisy = load.compressed && w->model->base.trained_in_float32;
    return ENVMAT_OK;
}

static int meet_limits(tabulation *w, limits_id limits, bool single, envmat_error *error) {
    w->limits = limits_of(limits);
    w->single = single;
    w->rounding = false;
    for (int32_t t = 0; t < w->model->base.ntypes; ++t) {
        w->strictness[t] = 1;
        w->excess[t] = INFINITY;
    }
    for (int attempts = 0; attempts < MOST_ATTEMPTS; ++attempts) {
        TRY(attempt(w, error));
        if (!tighten(w)) break;
    }
    return judge(w, error);
}

static int tabulate(tabulation *w, int mode, envmat_error *error) {
    int32_t ntypes = w->model->base.ntypes;
    TAKE(w->probes, &w->lasting, ntypes * w->nprobes);
    TAKE(w->errors, &w->lasting, ntypes * w->nprobes);
    TAKE(w->sensitivity, &w->lasting, ntypes);
    TAKE(w->strictness, &w->lasting, ntypes);
    TAKE(w->trust, &w->lasting, ntypes);
    TAKE(w->excess, &w->lasting, ntypes);
    TRY(evm_gauge_unit(w->model, &w->unit, error));
    TRY(evm_run_tasks(make_probe, w, ntypes * w->nprobes, w->threads, &w->lasting, error));
    TRY(evm_run_tasks(gauge_type, w, ntypes, w->threads, &w->lasting, error));
    const bool mixed = mode == ENVMAT_MODE_MIXED;
    int status = meet_limits(w,
                             w->noisy ? SMOOTHING_NOISE
                             : mixed  ? MIXED_LIMITS
                                      : FLOAT64_LIMITS,
                             mixed, error);
    if (status == ENVMAT_ERROR_MODEL && (mixed || w->noisy))
        status = meet_limits(w, w->noisy ? FOLLOWING_NOISE : FLOAT64_LIMITS, false, error);
    if (status == ENVMAT_ERROR_MODEL && mixed && !w->noisy)
        status = meet_limits(w, MIXED_LIMITS, false, error);
    if (status == ENVMAT_OK) evm_clear_error(error);
    return status;
}

int evm_tabulate(const envmat_model *model, int mode, int threads, prepared_model **made,
                 envmat_error *error) {
    tabulation w = {.model = as_deeppot(model), .nprobes = evm_count_probes(as_deeppot(model))};
    *made = NULL;
    TRY(set_budget(&w, threads, error));
    fenv_t environment; /* errors that are NaN are compared here, outside any task */
    feholdexcept(&environment);
    int status = tabulate(&w, mode, error);
    fesetenv(&environment);
    evm_arena_free(w.lasting);
    evm_arena_free(w.fitting);
    if (status != ENVMAT_OK) {
        evm_arena_free(w.result);
        return status;
    }
    *made = &w.tables->base;
    (*made)->blocks = w.result;
    return ENVMAT_OK;
}
