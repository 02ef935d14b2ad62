/* Errors grow with crowding, but erratically: they peak where a neuron of the fitting network
 * passes through its steep part, which a few dozen probes seldom hit. So a probe counts as failed
 * well below the promise, and the limits keep a margin from it. */
#include "models/deeppot_se/trust.h"
#include "models/deeppot_se/descriptor.h"

#include "models/deeppot_se/section_curve.h"

/* Parts of the promised error. A crystal's is absolute, and of that its rounding has the longest
 * tail. */
#define ORDINARY_FAILURE 0.5
#define CLOSE_FAILURE 0.25
#define CRYSTAL_FAILURE 0.5
#define ROUNDING_FAILURE 0.1

#define DISTANCE_MARGIN 1.4
#define SQUARES_MARGIN 1.3

/* In multiples of the usual sum of s^2: up to where matter is ordinary, so that a crystal there has
 * only to keep the promise; and how far crystals are probed in each precision. */
#define ORDINARY_SQUARES 2
#define SINGLE_RANGE 8
#define DOUBLE_RANGE 32

/* The sum of s^2 in the densest ordinary matter, for models whose statistics say nothing. */
#define DENSE_MATTER 4.0

/* The part that reaches furthest measures the density. */
static int gauge_part(const deeppot_model *m) {
    int widest = 0;
    for (int k = 1; k < m->nparts; ++k)
        if (m->parts[k].choice.rcut > m->parts[widest].choice.rcut) widest = k;
    return widest;
}

static double sum_of_squares(const deeppot_model *m, const probe *p) {
    const int number = gauge_part(m);
    const model_part *part = &m->parts[number];
    double sum = 0;
    for (const model_neighbor *n = p->neighbors; n < p->neighbors + p->count; ++n)
        if (is_chosen(n, number) && rule_of(part, p->type, n->type) == PAIR_NORMAL)
            sum += pow(switched_inverse(part, length_of(n->d, 3)).value, 2);
    return sum;
}

static double nearest_distance(const probe *p) {
    return p->count ? length_of(p->neighbors[0].d, 3) : (double)INFINITY;
}

typedef struct crystal_result {
    double squares, error, rounding; /* the last two over the promise */
} crystal_result;

static int try_crystal(const type_trial *t, int32_t index, double spacing, arena *scratch,
                       crystal_result *result, envmat_error *error) {
    probe p;
    probe_errors errors;
    double rounding = 0;
    TRY(evm_make_crystal_probe(t->tables->model, t->probes->type, t->probes->unit, index, spacing,
                               scratch, scratch, &p, error));
    TRY(evm_measure_probe(t->tables, t->single, &p, scratch, &errors, error));
    const double worst = worse(errors.energy, errors.absolute);
    if (t->single && worst > ROUNDING_FAILURE / 2 * t->promise)
        TRY(evm_measure_rounding(t->tables, &p, scratch, &rounding, error));
    *result = (crystal_result){sum_of_squares(t->tables->model, &p), worst / t->promise,
                               rounding / t->promise};
    return ENVMAT_OK;
}

/* Finds the sum of s^2 up to which crystals are right. Steps are finest around the usual one. The
 * lattices take turns, and those of one turn differ in that sum by up to a half. */
static int squeeze_crystals(const type_trial *t, double usual, double closest, double *most,
                            envmat_error *error) {
    const double ordinary = ORDINARY_SQUARES * MIN(usual, DENSE_MATTER);
    *most = t->single ? MAX(SINGLE_RANGE * usual, 2 * DENSE_MATTER) : DOUBLE_RANGE * MAX(usual, 1);
    double spacing = largest_rcut(&t->tables->model->base) / 2, reached = 0;
    for (int32_t index = 0; spacing > closest && reached < 1.5 * SQUARES_MARGIN * *most; ++index) {
        arena scratch = NULL;
        crystal_result r = {reached, INFINITY, 0}; /* which stays where the networks overflow */
        int status = try_crystal(t, index, spacing, &scratch, &r, error);
        evm_arena_free(scratch);
        if (status != ENVMAT_ERROR_MODEL) TRY(status);
        evm_clear_error(error);
        const double short_of_it = r.squares / SQUARES_MARGIN;
        if (!(r.error <= 1)) *most = MIN(short_of_it, *most);
        if (r.error > CRYSTAL_FAILURE || r.rounding > ROUNDING_FAILURE)
            *most = MIN(MAX(short_of_it, ordinary), *most);
        reached = MAX(r.squares, reached);
        spacing *= reached < usual || !t->single ? 0.9 : reached < 4 * usual ? 0.98 : 0.93;
    }
    return ENVMAT_OK;
}

/* Returns the distance from which the tables serve. A failure moves it out only to about where one
 * neighbour alone gives the usual sum of s^2, since nearer ones were rare in training. */
static double find_closest(const type_trial *t, const model_part *gauge, double usual,
                           bool *serves) {
    const double least = closest_distance(gauge);
    const double furthest =
        MIN(MAX(1.2 * distance_for(gauge, sqrt(usual)), 1.5 * least), 2.4 * least);
    double closest = least;
    for (int32_t k = 0; k < t->nprobes; ++k) {
        const double nearest = nearest_distance(&t->probes[k]);
        const double share = worse(t->errors[k].energy, t->errors[k].force) / t->promise;
        if (1.2 * nearest > furthest)
            *serves &= share <= ORDINARY_FAILURE;
        else if (!(share <= CLOSE_FAILURE))
            closest = MAX(MIN(nearest * DISTANCE_MARGIN, furthest), closest);
    }
    return closest;
}

int evm_gauge_trust(const type_trial *t, type_trust *trust, envmat_error *error) {
    const deeppot_model *m = t->tables->model;
    const model_part *gauge = &m->parts[gauge_part(m)];
    const double usual = evm_usual_squares(gauge, t->probes->type);
    *trust = (type_trust){.serves_ordinary = true};
    const double closest = find_closest(t, gauge, usual, &trust->serves_ordinary);
    const bool moved = closest > closest_distance(gauge);
    double squares = 0;
    if (trust->serves_ordinary) TRY(squeeze_crystals(t, usual, closest, &squares, error));
    if (t->single)
        trust->serves_ordinary &=
            squares >= ORDINARY_SQUARES / SQUARES_MARGIN * MIN(usual, DENSE_MATTER);

    for (int k = 0; k < m->nparts; ++k) {
        const model_part *p = &m->parts[k];
        if (p->kind == PART_CONSTANT) continue;
        const double s = switched_inverse(p, moved ? closest : closest_distance(p)).value;
        trust->limits[k].most_s = (float)(s * (1 + 1e-6));
        if (p == gauge) trust->limits[k].weight_per_square = (float)(CROWDED / MAX(squares, 1e-30));
    }
    for (int32_t k = 0; k < t->nprobes; ++k) {
        if (trust->serves_ordinary && moved && nearest_distance(&t->probes[k]) < closest) continue;
        trust->energy_error = worse(trust->energy_error, t->errors[k].energy);
        trust->force_error = worse(trust->force_error, t->errors[k].force);
    }
    return ENVMAT_OK;
}
