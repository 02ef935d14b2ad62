/* Made-up surroundings, from usual ones to squeezed, show what a table and float32 cost in
 * accuracy.
 */
#include "common/dpa4c/edge.h"
#include "models/dpa4c/steps.h"
#include "models/run_head.h"
#include "models/run_network.h"

enum { PROBES = 48, USUAL_PROBES = 12, MOST_EDGES = 96 };

/* Errors in float32 grow about as the length of the invariants. The limit on that length keeps
 * their root mean square at the first of these, and each probe's below the second. */
#define USUAL_ROUNDING 1e-5
#define MOST_ROUNDING 5e-5

/* Over the usual probes' mean length: the most at which the coarse and the fine table are judged.
 * Far beyond that, float64 itself cannot resolve the bound. */
#define COARSE_HEADROOM 6
#define MOST_HEADROOM 200

typedef struct probe {
    int32_t type, count;
    int32_t types[MOST_EDGES];
    double r[MOST_EDGES], u[MOST_EDGES][3];
} probe;

/* Neighbours of two types fill a shell. After the usual ones, every other shell starts further in,
 * and the others get one neighbour that is ever closer. */
static probe make_probe(const dpa4c_model *m, int number) {
    uint64_t state = number;
    int32_t types[2];
    for (int k = 0; k < 2; ++k)
        types[k] = (int32_t)(next_uniform(&state) * m->base.ntypes);
    probe p = {.type = types[0], .count = number % 4 ? MOST_EDGES / 3 * (number % 4) : 2};
    const double rcut = m->choice.rcut, usual = MIN(2.2, rcut / 2);
    const double closest = usual * pow(0.93, MAX(number - USUAL_PROBES, 0));
    const double hollow = pow((number % 2 ? closest : usual) / rcut, 3);
    for (int32_t j = 0; j < p.count; ++j) {
        const double z = 2 * next_uniform(&state) - 1, phi = 2 * acos(-1) * next_uniform(&state);
        p.types[j] = types[next_uniform(&state) < 0.5];
        p.r[j] =
            j ? rcut * cbrt(hollow + (1 - hollow) * (j + next_uniform(&state)) / p.count) : closest;
        memcpy(p.u[j], (double[]){sqrt(1 - z * z) * cos(phi), sqrt(1 - z * z) * sin(phi), z},
               sizeof p.u[j]);
    }
    return p;
}

typedef struct prober {
    const prepared_dpa4c *prepared;
    const radial_networks *exact;
    const piece_table *table; /* or null for those networks */
    bool single;
    double *radial;     /* values, and then slopes */
    double *amplitudes; /* [edge]: likewise */
    double *slots, *inputs, *by_inputs, *for_network;
    double *weights; /* that make an energy of a model's values */
} prober;

typedef struct probe_result {
    double energy, length; /* the second is that of the invariants */
    double gradients[MOST_EDGES][3];
} probe_result;

static edge_geometry geometry_of(const prober *w, const probe *p, int32_t j) {
    const double rcut = w->prepared->model->choice.rcut;
    edge_geometry g = {
        {p->u[j][0], p->u[j][1], p->u[j][2]}, 1 / p->r[j], envelope_at(1 - p->r[j] / rcut)};
    g.envelope.slope /= -rcut;
    narrow_all(g.u, 3, w->single);
    return g;
}

static void find_amplitudes(const prober *w, const probe *p, int32_t j, sloped e, double *to) {
    const moment_layout *at = &w->prepared->layout;
    const int32_t channels = at->channels, width = channels + at->modes;
    const double *pair =
        w->prepared->pairs +
        (p->type * w->prepared->model->base.ntypes + p->types[j]) * (int64_t)pair_size(at);
    if (w->table)
        evm_read_pieces(w->table, p->r[j], w->radial, w->radial + width);
    else
        evm_radial_slopes(w->exact, p->r[j], w->radial, w->radial + width);
    narrow_all(w->radial, 2 * width, w->single);
    for (int32_t k = 0; k < 2 * channels; ++k) {
        const int32_t c = k % channels;
        const double *radial = w->radial + k / channels * width;
        double sum =
            narrow(pair[SHIFT_ROW * channels + c] * (k < channels ? e.value : e.slope), w->single);
        for (int32_t n = 0; n < at->modes; ++n)
            sum = narrow(sum + narrow(pair[(FIRST_MODE_ROW + n) * channels + c], w->single) *
                                   radial[channels + n],
                         w->single);
        to[k] =
            narrow(sum + narrow(pair[SCALE_ROW * channels + c], w->single) * radial[c], w->single);
    }
}

static void sum_moments(const prober *w, const probe *p, double *moments) {
    const moment_layout *at = &w->prepared->layout;
    double *divisors = moments + first_divisor(at);
    memset(moments, 0, count_moments(at) * sizeof *moments);
    for (int32_t j = 0; j < p->count; ++j) {
        const edge_geometry g = geometry_of(w, p, j);
        const direction d = direction_of(g.u);
        const double e = g.envelope.value;
        double *a = w->amplitudes + 2 * j * at->channels, Y[MOST_HARMONICS];
        find_amplitudes(w, p, j, g.envelope, a);
        harmonics_up_to(&d, at->lmax, e, Y);
        add_scaled(moments, 1, a, at->channels);
        for (int h = 0; h < count_harmonics(at->lmax); ++h)
            add_scaled(moments + first_moment(at, h), narrow(Y[h], w->single), a, width_of(at, h));
        divisors[0] += e * e;
        divisors[1] += e * e * e * e;
        narrow_all(moments, count_moments(at), w->single);
    }
    for (int k = 0; k < 2; ++k)
        divisors[k] = narrow(sqrt(divisors[k] + DIVISOR_FLOOR), w->single);
    for (int32_t k = 0; k < first_divisor(at); ++k)
        moments[k] = narrow(moments[k] / divisors[k >= at->channels], w->single);
}

static void pull_moments(const prober *w, const probe *p, const double *moments,
                         const double *by_moments, probe_result *result) {
    const moment_layout *at = &w->prepared->layout;
    const int32_t channels = at->channels, divisors = first_divisor(at);
    double *by_sums = w->inputs;
    for (int32_t k = 0; k < divisors; ++k)
        by_sums[k] = by_moments[k] / moments[divisors + (k >= channels)];
    for (int k = 0; k < 2; ++k)
        by_sums[divisors + k] =
            pull_divisor(moments[divisors + k], by_moments[divisors + k],
                         dot_product(moments + k * channels, by_moments + k * channels,
                                     k ? divisors - channels : channels));
    narrow_all(by_sums, count_moments(at), w->single);
    for (int32_t j = 0; j < p->count; ++j) {
        const edge_geometry g = geometry_of(w, p, j);
        const double *a = w->amplitudes + 2 * j * channels;
        pull_edge(at, &g, by_sums, dot_product(by_sums, a + channels, channels), a, a + channels, 1,
                  result->gradients[j]);
    }
}

static void run_probe(const prober *w, const probe *p, probe_result *result) {
    const prepared_dpa4c *prepared = w->prepared;
    const polynomials *invariants = &prepared->invariants;
    const int32_t count = count_outputs(invariants), channels = prepared->layout.channels;
    double *moments = w->slots + FIRST_INPUT_SLOT,
           *outputs = w->slots + first_output_slot(invariants);
    sum_moments(w, p, moments);
    evm_run_polynomials(invariants, false, w->single, w->slots);
    memset(w->inputs, 0, prepared->hidden.layers->inputs * sizeof *w->inputs);
    memcpy(w->inputs, outputs, count * sizeof *outputs);
    memcpy(w->inputs + count, prepared->centre_inputs + p->type * channels,
           channels * sizeof *outputs);
    result->length = length_of(outputs, count);
    const head_run head = {
        .head = &prepared->model->base.head, .type = p->type, .weights = w->weights};
    result->energy = evm_fit_head(&head, prepared->model->fitting, w->inputs, w->by_inputs,
                                  w->single, w->for_network);
    memcpy(outputs, w->by_inputs, count * sizeof *outputs);
    evm_run_polynomials(invariants, true, w->single, w->slots);
    pull_moments(w, p, moments, w->slots + gradient_slot(invariants, FIRST_INPUT_SLOT), result);
}

static probe_errors compare(const probe *p, const probe_result *got, const probe_result *exact) {
    double error = 0, largest = 1;
    for (int a = 0; a < 3; ++a) {
        double on_centre = 0, total_error = 0;
        for (int32_t j = 0; j < p->count; ++j) {
            const double own = exact->gradients[j][a], off = got->gradients[j][a] - own;
            error = worse(fabs(off), error);
            largest = MAX(fabs(own), largest);
            on_centre += own;
            total_error += off;
        }
        error = worse(fabs(total_error), error);
        largest = MAX(fabs(on_centre), largest);
    }
    return (probe_errors){fabs(got->energy - exact->energy), error / largest};
}

typedef struct survey {
    probe_errors errors[PROBES];
    double lengths[PROBES], usual_length;
} survey;

/* A random direction over the values' usual size, so that their errors are relative to that. */
static void choose_weights(const prober *w) {
    const dpa4c_model *m = w->prepared->model;
    const int32_t width = m->base.head.width;
    uint64_t state = 0;
    double unit = 0;
    for (int32_t k = 0; k < width; ++k)
        w->weights[k] = next_uniform(&state) < 0.5 ? -1 : 1;
    for (int number = 0; number < USUAL_PROBES && width; ++number) {
        const probe own = make_probe(m, number);
        probe_result result;
        run_probe(w, &own, &result);
        unit += fabs(result.energy) / USUAL_PROBES;
    }
    for (int32_t k = 0; k < width && isnormal(unit); ++k)
        w->weights[k] /= unit;
}

/* Holds `tried` against `exact`. */
static int run_survey(prober exact, const piece_table *tried, bool single, arena *scratch,
                      survey *s, envmat_error *error) {
    const prepared_dpa4c *p = exact.prepared;
    const int32_t inputs = p->hidden.layers->inputs;
    TAKE(exact.radial, scratch, 2 * p->fine.width);
    TAKE(exact.amplitudes, scratch, 2 * MOST_EDGES * p->layout.channels);
    TAKE(exact.slots, scratch, count_slots(&p->invariants));
    TAKE(exact.inputs, scratch, MAX(inputs, count_moments(&p->layout)));
    TAKE(exact.by_inputs, scratch, inputs);
    TAKE(exact.for_network, scratch, p->model->network_scratch);
    TAKE(exact.weights, scratch, p->model->base.head.width);
    choose_weights(&exact);
    prober other = exact;
    other.table = tried;
    other.single = single;
    *s = (survey){0};
    for (int number = 0; number < PROBES; ++number) {
        const probe own = make_probe(p->model, number);
        probe_result expected, got;
        run_probe(&exact, &own, &expected);
        run_probe(&other, &own, &got);
        s->errors[number] = compare(&own, &got, &expected);
        s->lengths[number] = expected.length;
        if (number < USUAL_PROBES) s->usual_length += expected.length / USUAL_PROBES;
    }
    return ENVMAT_OK;
}

static probe_errors worst_up_to(const survey *s, double length) {
    probe_errors worst = {0};
    for (int k = 0; k < PROBES; ++k)
        if (!(s->lengths[k] > length))
            worst = (probe_errors){worse(s->errors[k].energy, worst.energy),
                                   worse(s->errors[k].force, worst.force)};
    return worst;
}

int evm_probe_table(const prepared_dpa4c *p, const radial_networks *exact, arena *scratch,
                    probe_errors *errors, envmat_error *error) {
    survey s;
    const prober w = {.prepared = p, .exact = exact, .table = exact ? NULL : &p->fine};
    TRY(run_survey(w, exact ? &p->fine : &p->coarse, false, scratch, &s, error));
    *errors = worst_up_to(&s, (exact ? MOST_HEADROOM : COARSE_HEADROOM) * s.usual_length);
    return ENVMAT_OK;
}

int evm_probe_float32(prepared_dpa4c *p, arena *scratch, probe_errors *errors,
                      envmat_error *error) {
    survey s;
    TRY(run_survey((prober){.prepared = p, .table = &p->fine}, &p->coarse, true, scratch, &s,
                   error));
    double squares = 0, count = 0, limit = MOST_HEADROOM * s.usual_length;
    for (int k = 0; k < PROBES; ++k) {
        const double worst = worse(s.errors[k].energy, s.errors[k].force);
        if (s.lengths[k] > MOST_HEADROOM * s.usual_length) continue;
        if (!(worst <= MOST_ROUNDING)) limit = fmin(s.lengths[k] / 1.5, limit);
        squares += pow(worst / MAX(s.lengths[k], s.usual_length), 2);
        ++count;
    }
    if (squares > 0) limit = fmin(USUAL_ROUNDING / sqrt(squares / count), limit);
    p->base.mixed = limit >= s.usual_length && limit * limit < FLT_MAX;
    p->crowding_limit = (float)fmin(limit * limit, FLT_MAX);
    *errors = worst_up_to(&s, limit);
    return ENVMAT_OK;
}
