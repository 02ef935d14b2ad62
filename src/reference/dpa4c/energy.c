/* A centre's energy and gradients, with each edge's networks run as they were trained. */
#include "reference/dpa4c/invariants.h"
#include "reference/engine.h"
#include "reference/head.h"
#include "reference/network.h"

/* A function of r + i STEP has STEP times its slope as the imaginary part. */
#define STEP 1e-60

typedef struct room {
    plain_invariants *invariants;
    double complex *x, *hidden, *y, *radial; /* for any of the gated networks */
    double complex *state, *pairs;           /* the second for each type of neighbour */
    double *inputs, *by_inputs, *by_outputs, *tape;
} room;

static room carve_room(carver *from, const dpa4c_model *m) {
    const int32_t inputs = m->fitting->layers->inputs;
    room r;
    r.invariants = CARVE(from, plain_invariants, 1);
    r.x = CARVE(from, double complex, MAX(m->radial.inputs, 2 * m->widths[0]));
    r.hidden = CARVE(from, double complex,
                     2 * MAX(MAX(m->radial.hidden, m->pair.hidden), m->state.hidden));
    r.y = CARVE(from, double complex, m->widths[0]);
    r.radial = CARVE(from, double complex, m->widths[0] + m->nmodes);
    r.state = CARVE(from, double complex, m->widths[0] + 2 * m->pair.hidden);
    r.pairs = CARVE(from, double complex, (int64_t)m->base.ntypes * m->pair.outputs);
    r.inputs = CARVE(from, double, inputs);
    r.by_inputs = CARVE(from, double, inputs);
    r.by_outputs = CARVE(from, double, MAX(m->base.head.width, 1));
    r.tape = CARVE(from, double, evm_plain_tape_size(m->fitting));
    return r;
}

static int64_t scratch_doubles(const envmat_model *model) {
    carver measure = {0};
    carve_room(&measure, as_dpa4c(model));
    return (int64_t)(measure.used / sizeof(double));
}

static void multiply(const double complex *x, const double *matrix, int32_t rows, int32_t columns,
                     double complex *y) {
    memset(y, 0, columns * sizeof *y);
    for (int32_t i = 0; i < rows; ++i)
        for (int32_t k = 0; k < columns; ++k)
            y[k] += x[i] * matrix[i * columns + k];
}

/* From r->x, with `bias` added before the gates unless it is null. It leaves r->hidden. */
static void run_gated(const gated_network *net, const room *r, const double complex *bias,
                      double complex *y) {
    double complex *h = r->hidden;
    multiply(r->x, net->first, net->inputs, 2 * net->hidden, h);
    for (int32_t k = 0; k < 2 * net->hidden && bias; ++k)
        h[k] += bias[k];
    for (int32_t k = 0; k < net->hidden; ++k)
        h[k] *= h[net->hidden + k] / (1 + cexp(creal(h[k]) > -300 ? -h[k] : 300));
    multiply(h, net->second, net->hidden, net->outputs, y);
}

static void join_rows(const room *r, const double *first, const double *second, int32_t count) {
    for (int32_t k = 0; k < 2 * count; ++k)
        r->x[k] = k < count ? first[k] : second[k - count];
}

/* Fills r->state, and r->pairs for the types that occur. */
static void condition(const dpa4c_model *m, const plain_centre *c, const room *r) {
    const int32_t channels = m->widths[0];
    memset(r->state, 0, (channels + 2 * m->pair.hidden) * sizeof *r->state);
    if (c->state.taken) {
        join_rows(r, m->charges + (c->state.charge - LEAST_CHARGE) * channels,
                  m->multiplicities + c->state.multiplicity * channels, channels);
        run_gated(&m->state, r, NULL, r->state);
    }
    bool done[MOST_MODEL_TYPES] = {0};
    for (const plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        if (done[n->type]) continue;
        done[n->type] = true;
        double complex *y = r->pairs + n->type * m->pair.outputs;
        join_rows(r, m->type_embedding + c->type * channels, m->type_embedding + n->type * channels,
                  channels);
        run_gated(&m->pair, r, r->state + channels, y);
        for (int32_t k = 0; k < m->pair.outputs; ++k)
            y[k] = tanh(creal(y[k])) + (k < channels       ? 1
                                        : k < 2 * channels ? r->x[k - channels] + r->x[k]
                                                           : 0);
    }
}

static double squared(const double d[3]) {
    return d[0] * d[0] + d[1] * d[1] + d[2] * d[2];
}

/* Returns the envelope, and leaves the amplitudes in r->y. Both carry their slopes along r. */
static double complex find_amplitudes(const dpa4c_model *m, const plain_neighbor *n,
                                      const room *r) {
    const int32_t channels = m->widths[0];
    const double complex length = sqrt(squared(n->d) + 1e-14) + I * STEP,
                         x = length / m->choice.rcut;
    const double width = m->choice.rcut / MAX(m->radial.inputs - 1, 1);
    for (int32_t k = 0; k < m->radial.inputs; ++k) {
        const double complex apart = (length - m->frequencies[k]) / width;
        r->x[k] =
            m->gaussian ? cexp(-apart * apart / 2) : csin(m->frequencies[k] * length) / length;
    }
    run_gated(&m->radial, r, NULL, r->radial);
    multiply(r->hidden, m->modes, m->radial.hidden, m->nmodes, r->radial + channels);
    const double complex rest = (1 - x) * (1 - x), *pair = r->pairs + n->type * m->pair.outputs;
    const double complex envelope = rest * rest * (1 + x * (4 + x * (10 + x * (20 + 35 * x))));
    for (int32_t c = 0; c < channels; ++c) {
        r->y[c] = r->radial[c] * pair[c] + pair[channels + c];
        for (int32_t k = 0; k < m->nmodes; ++k)
            r->y[c] += r->radial[channels + k] * pair[2 * channels + c * m->nmodes + k];
        r->y[c] *= envelope;
    }
    return envelope;
}

/* With their derivatives along one axis of d. */
static void find_harmonics(const plain_neighbor *n, int axis,
                           double complex Y[MOST_DEGREE + 1][ORDERS]) {
    double complex u[3] = {n->d[0], n->d[1], n->d[2]};
    u[axis] += I * STEP;
    const double complex length = csqrt(u[0] * u[0] + u[1] * u[1] + u[2] * u[2] + 1e-14);
    for (int k = 0; k < 3; ++k)
        u[k] /= length;
    evm_plain_harmonics(u, Y);
}

static bool counts(const neighbor_choice *choice, int32_t ntypes, const plain_centre *c,
                   const plain_neighbor *n) {
    return n->chosen && choice->rules[c->type * ntypes + n->type] == PAIR_NORMAL;
}

static void sum_moments(const dpa4c_model *m, const plain_centre *c, const room *r,
                        double divisors[2]) {
    double(*X)[ORDERS][WIDEST_SCALARS] = r->invariants->moments, sums[2] = {0.25, 0.25};
    memset(X, 0, sizeof(plain_moments));
    for (const plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        if (!counts(&m->choice, m->base.ntypes, c, n)) continue;
        const double e = creal(find_amplitudes(m, n, r));
        double complex Y[MOST_DEGREE + 1][ORDERS];
        find_harmonics(n, 0, Y);
        sums[0] += e * e;
        sums[1] += e * e * e * e;
        for (int l = 0; l <= m->lmax; ++l)
            for (int a = 0; a <= 2 * l; ++a)
                for (int32_t k = 0; k < m->widths[l]; ++k)
                    X[l][a][k] += creal(r->y[k]) * (l ? e * creal(Y[l][a]) : 1);
    }
    divisors[0] = sqrt(sums[0]);
    divisors[1] = sqrt(sums[1]);
    for (int l = 0; l <= m->lmax; ++l)
        for (int a = 0; a <= 2 * l; ++a)
            for (int32_t k = 0; k < m->widths[l]; ++k)
                X[l][a][k] /= divisors[l > 0];
}

/* `by_divisors` is the gradient with respect to those as inputs of the network. */
static void pull_moments(const dpa4c_model *m, const plain_centre *c, const room *r,
                         const double divisors[2], const double *by_divisors) {
    const plain_invariants *s = r->invariants;
    double by_sums[2] = {by_divisors[0] / (2 * divisors[0]), by_divisors[1] / (2 * divisors[1])};
    for (int l = 0; l <= m->lmax; ++l)
        for (int a = 0; a <= 2 * l; ++a)
            for (int32_t k = 0; k < m->widths[l]; ++k)
                by_sums[l > 0] -= s->by_moments[l][a][k] * s->moments[l][a][k] /
                                  (2 * divisors[l > 0] * divisors[l > 0]);
    for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        if (!counts(&m->choice, m->base.ntypes, c, n)) continue;
        const double complex e = find_amplitudes(m, n, r);
        for (int axis = 0; axis < 3; ++axis) {
            double complex Y[MOST_DEGREE + 1][ORDERS],
                along_r = e * e * (by_sums[0] + by_sums[1] * e * e), around = 0;
            find_harmonics(n, axis, Y);
            for (int l = 0; l <= m->lmax; ++l)
                for (int a = 0; a <= 2 * l; ++a)
                    for (int32_t k = 0; k < m->widths[l]; ++k) {
                        const double complex radial =
                            s->by_moments[l][a][k] / divisors[l > 0] * r->y[k] * (l ? e : 1);
                        along_r += radial * creal(Y[l][a]);
                        around += creal(radial) * Y[l][a];
                    }
            n->gradient[axis] +=
                (cimag(along_r) * n->d[axis] / sqrt(squared(n->d) + 1e-14) + cimag(around)) / STEP;
        }
    }
}

static double add_zbl(const dpa4c_model *m, const plain_centre *c) {
    double energy = 0;
    for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count && m->atomic_numbers; ++n) {
        if (!counts(&m->zbl, m->base.ntypes, c, n)) continue;
        const double z1 = m->atomic_numbers[c->type], z2 = m->atomic_numbers[n->type];
        const double complex r = fmax(sqrt(squared(n->d)), 1e-10) + I * STEP;
        const double complex x = r * (pow(z1, 0.23) + pow(z2, 0.23)) / (0.88534 * 0.5291772109);
        const double complex half = 14.3996 * z1 * z2 / (2 * r) *
                                    (0.18175 * cexp(-3.1998 * x) + 0.50986 * cexp(-0.94229 * x) +
                                     0.28022 * cexp(-0.4029 * x) + 0.028171 * cexp(-0.20162 * x));
        energy += creal(half);
        for (int axis = 0; axis < 3; ++axis)
            n->gradient[axis] += cimag(half) / STEP * n->d[axis] / creal(r);
    }
    return energy;
}

static double centre_energy(const envmat_model *model, const plain_centre *c, double *scratch) {
    const dpa4c_model *m = as_dpa4c(model);
    const room r = carve_room(&(carver){(char *)scratch, 0}, m);
    const int32_t channels = m->widths[0];
    double divisors[2], *x = r.inputs;
    condition(m, c, &r);
    sum_moments(m, c, &r, divisors);
    const int32_t count = evm_plain_invariants(m, r.invariants, x, NULL);
    memcpy(x + count, divisors, sizeof divisors);
    for (int32_t k = 0; k < channels; ++k)
        x[count + 2 + k] = m->type_embedding[c->type * channels + k] + creal(r.state[k]);
    for (int32_t k = 0; k < model->ndescriptor; ++k)
        x[k] = (x[k] - m->mean[k]) / m->stddev[k];
    if (c->descriptor) memcpy(c->descriptor, x, model->ndescriptor * sizeof *x);
    evm_plain_parameters(model, c, x + model->ndescriptor);

    const double rest = m->energy_bias[c->type] + add_zbl(m, c);
    if (m->fitting_of[c->type] < 0) return rest;
    const double energy = evm_plain_head(&model->head, c, NULL, 0,
                                         evm_plain_forward(m->fitting, x, r.tape), r.by_outputs);
    evm_plain_backward(m->fitting, r.tape, r.by_outputs, r.by_inputs);
    for (int32_t k = 0; k < model->ndescriptor; ++k)
        r.by_inputs[k] /= m->stddev[k];
    evm_plain_invariants(m, r.invariants, x, r.by_inputs);
    pull_moments(m, c, &r, divisors, r.by_inputs + count);
    return rest + energy;
}

const reference_engine evm_reference_dpa4c = {scratch_doubles, centre_energy, NULL};
