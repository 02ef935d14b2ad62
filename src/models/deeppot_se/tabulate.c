/* From a model to its tables: probe it, fit and reduce to tolerances that follow from the probes,
 * measure, and try again more strictly if that was not enough. */
#include "base/tasks.h"
#include "models/deeppot_se/assemble.h"
#include "models/deeppot_se/measure.h"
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
#define TOLERABLE 0.5 /* of the result, with the mode's rounding: beyond it, fail */

typedef struct part_work {
    fitted_spline *fits; /* [type][section] */
    ranked_basis *bases; /* [type] */
    type_tables *tables; /* [type] */
} part_work;

typedef struct tabulation {
    const envmat_model *model;
    const mode_limits *limits;
    bool single, rounding; /* the mixed mode; whether its rounding is being measured */
    bool has_kinks;
    int threads;
    int32_t nprobes, most_splines;     /* of each type, and of each section */
    probe *probes;                     /* [type][nprobes] */
    probe_errors *errors;              /* likewise */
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
    return evm_make_probe(w->model, index / w->nprobes, index % w->nprobes, 1, memory, scratch,
                          &w->probes[index], error);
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
    curve c = {.part = p,
               .type = type,
               .section = index % count_sections(p),
               .single = w->single,
               .limits = w->limits,
               .network_scratch = w->model->network_scratch,
               .sensitivity = w->sensitivity[type][w->part],
               .strictness = w->strictness[type],
               .most_splines = w->most_splines};
    return evm_fit_curve(&c, memory, scratch, &w->parts[w->part].fits[index], error);
}

static int rank_type(void *context, int32_t type, arena *memory, arena *scratch,
                     envmat_error *error) {
    tabulation *w = context;
    const model_part *p = &w->model->parts[w->part];
    const part_work *own = &w->parts[w->part];
    TAKE(own->bases[type].vectors, memory, p->channels * p->channels);
    return evm_rank_basis(p, &own->fits[type * count_sections(p)], w->limits, scratch,
                          &own->bases[type], error);
}

static int assemble_type(void *context, int32_t type, arena *memory, arena *scratch,
                         envmat_error *error) {
    tabulation *w = context;
    for (int k = 0; k < w->model->nparts; ++k) {
        const part_work *own = &w->parts[k];
        const int32_t nsections = count_sections(&w->model->parts[k]);
        if (nsections)
            TRY(evm_assemble_tables(&w->tables->parts[k], type, &own->fits[type * nsections],
                                    &own->bases[type], memory, scratch, &own->tables[type], error));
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
    TRY(evm_make_probe(w->model, index / w->nprobes, index % w->nprobes, 1.001, scratch, scratch,
                       &moved, error));
    return evm_measure_probe(w->tables, w->rounding, &moved, scratch, errors, error);
}

/* Fits the splines of w->part, and chooses its channels. */
static int fit_part(tabulation *w, tabulated_part *part, envmat_error *error) {
    const model_part *p = part->trained;
    part_work *own = &w->parts[w->part];
    TAKE(own->fits, &w->fitting, p->ntypes * count_sections(p));
    TAKE(own->bases, &w->fitting, p->ntypes);
    TAKE(own->tables, &w->result, p->ntypes);
    part->types = own->tables;
    TRY(evm_run_tasks(fit_section, w, p->ntypes * count_sections(p), w->threads, &w->fitting,
                      error));
    const network *shape = evm_fitting_shape(w->model);
    if (shape && shape->layers[0].skip) return ENVMAT_OK; /* it passes D itself on */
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
    return evm_run_tasks(measure_probe, w, w->model->ntypes * w->nprobes, w->threads, &w->fitting,
                         error);
}

static int attempt(tabulation *w, envmat_error *error) {
    const envmat_model *m = w->model;
    evm_arena_free(w->fitting);
    evm_arena_free(w->result);
    w->fitting = w->result = NULL;
    TAKE(w->tables, &w->result, 1);
    TAKE(w->fittings, &w->result, m->ntypes);
    *w->tables = (tabulated){.model = m, .fittings = w->fittings};
    for (w->part = 0; w->part < m->nparts; ++w->part) {
        const model_part *p = &m->parts[w->part];
        tabulated_part *part = &w->tables->parts[w->part];
        *part = (tabulated_part){
            .trained = p, .channels = p->channels, .first_input = w->tables->ndescriptor};
        if (p->kind != PART_CONSTANT) TRY(fit_part(w, part, error));
        w->tables->ndescriptor += part->width = width_for(part->channels, p->axis);
    }
    TRY(evm_run_tasks(assemble_type, w, m->ntypes, w->threads, &w->result, error));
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
    for (int32_t t = 0; t < w->model->ntypes; ++t) {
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

static int judge(tabulation *w, envmat_error *error) {
    tabulated *tables = w->tables;
    if (w->single) {
        TRY(evm_narrow_tables(tables, error));
        w->rounding = true;
        TRY(measure(w, error));
    }
    for (int32_t k = 0; k < w->model->ntypes * w->nprobes; ++k) {
        tables->energy_error = worse(tables->energy_error, w->errors[k].energy);
        tables->force_error = worse(tables->force_error, w->errors[k].force);
    }
    double promise = w->limits->promise;
    if (worse(tables->energy_error, tables->force_error) <= TOLERABLE * promise) return ENVMAT_OK;
    return FAIL(
        error, ENVMAT_ERROR_MODEL,
        "the %s mode cannot be trusted to keep this model within %.0e: on probes its errors "
        "reach %.1e in energy and %.1e in force; use %s",
        w->single ? "mixed" : "float64", promise, tables->energy_error, tables->force_error,
        w->single ? "float64" : "the reference back end");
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
    const envmat_model *m = w->model;
    workload load = {0};
    for (const model_part *p = m->parts; p < m->parts + m->nparts; ++p) {
        load.widest = MAX(p->channels, load.widest);
        const int64_t copies = p->kind == PART_ANGULAR ? m->ntypes : 1;
        for (int32_t pair = 0; p->kind != PART_CONSTANT && pair < m->ntypes * m->ntypes; ++pair) {
            const embedding *e = embedding_of(p, pair / m->ntypes, pair % m->ntypes);
            load.embedding_weights += copies * inspect(w, e->net);
            load.columns += is_present(e) ? copies * p->channels : 0;
            load.compressed |= e->table != NULL;
        }
    }
    for (int32_t t = 0; t < m->ntypes; ++t)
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
    const bool noisy = load.compressed && w->model->trained_in_float32;
    w->limits = limits_of(noisy ? SMOOTHING_NOISE : w->single ? MIXED_LIMITS : FLOAT64_LIMITS);
    return ENVMAT_OK;
}

static int meet_limits(tabulation *w, envmat_error *error) {
    w->rounding = false;
    for (int32_t t = 0; t < w->model->ntypes; ++t) {
        w->strictness[t] = 1;
        w->excess[t] = INFINITY;
    }
    for (int attempts = 0; attempts < MOST_ATTEMPTS; ++attempts) {
        TRY(attempt(w, error));
        if (!tighten(w)) break;
    }
    return judge(w, error);
}

static int tabulate(tabulation *w, envmat_error *error) {
    int32_t ntypes = w->model->ntypes;
    TAKE(w->probes, &w->lasting, ntypes * w->nprobes);
    TAKE(w->errors, &w->lasting, ntypes * w->nprobes);
    TAKE(w->sensitivity, &w->lasting, ntypes);
    TAKE(w->strictness, &w->lasting, ntypes);
    TAKE(w->excess, &w->lasting, ntypes);
    TRY(evm_run_tasks(make_probe, w, ntypes * w->nprobes, w->threads, &w->lasting, error));
    TRY(evm_run_tasks(gauge_type, w, ntypes, w->threads, &w->lasting, error));
    int status = meet_limits(w, error);
    if (status != ENVMAT_ERROR_MODEL || w->limits != limits_of(SMOOTHING_NOISE)) return status;
    evm_clear_error(error);
    w->limits = limits_of(FOLLOWING_NOISE);
    return meet_limits(w, error);
}

int evm_tabulate(const envmat_model *model, int mode, int threads, tabulated **made,
                 envmat_error *error) {
    tabulation w = {
        .model = model, .single = mode == ENVMAT_MODE_MIXED, .nprobes = evm_count_probes(model)};
    *made = NULL;
    TRY(set_budget(&w, threads, error));
    fenv_t environment; /* errors that are NaN are compared here, outside any task */
    feholdexcept(&environment);
    int status = tabulate(&w, error);
    fesetenv(&environment);
    evm_arena_free(w.lasting);
    evm_arena_free(w.fitting);
    *made = status == ENVMAT_OK ? w.tables : NULL;
    if (*made)
        w.tables->blocks = w.result;
    else
        evm_arena_free(w.result);
    return status;
}

void evm_free_tabulated(tabulated *made) {
    if (made) evm_arena_free(made->blocks);
}
