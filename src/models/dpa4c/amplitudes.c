/* The networks behind an edge's amplitudes: those of the distance, and those of the two types. */
#include "base/tasks.h"
#include "common/dpa4c/edge.h"
#include "models/dpa4c/steps.h"

static sloped silu(double x) {
    return activate(ACTIVATION_SILU, 0, x);
}

/* From rows of a gate's and a value's arguments to the hidden layer. */
static void open_gates(const double *arguments, int64_t rows, int64_t width, double *hidden) {
    for (int64_t i = 0; i < rows; ++i, arguments += 2 * width)
        for (int64_t k = 0; k < width; ++k)
            hidden[i * width + k] = silu(arguments[k]).value * arguments[width + k];
}

static sloped basis_at(const dpa4c_model *m, int32_t k, double r) {
    const double own = m->frequencies[k];
    if (m->gaussian) {
        const double rate = MAX(m->radial.inputs - 1, 1) / m->choice.rcut, z = (r - own) * rate;
        return (sloped){exp(-z * z / 2), -z * rate * exp(-z * z / 2)};
    }
    if (r == 0) return (sloped){own, 0};
    const double value = sin(own * r) / r;
    return (sloped){value, (own * cos(own * r) - value) / r};
}

int evm_open_radial(const prepared_dpa4c *p, arena *scratch, radial_networks *made,
                    envmat_error *error) {
    const dpa4c_model *m = p->model;
    const int64_t channels = p->layout.channels, width = channels + p->layout.modes;
    made->prepared = p;
    TAKE(made->second, scratch, m->radial.hidden * width);
    TAKE(made->basis, scratch, MOST_SAMPLES * m->radial.inputs);
    TAKE(made->arguments, scratch, MOST_SAMPLES * 2 * m->radial.hidden);
    TAKE(made->hidden, scratch, MOST_SAMPLES * m->radial.hidden);
    for (int64_t k = 0; k < m->radial.hidden; ++k) {
        add_scaled(made->second + k * width, 1, m->radial.second + k * channels, channels);
        if (m->modes)
            add_scaled(made->second + k * width + channels, 1, m->modes + k * m->nmodes, m->nmodes);
    }
    return ENVMAT_OK;
}

void evm_sample_radial(const void *networks, const double *r, int32_t count, double *values) {
    const radial_networks *n = networks;
    const dpa4c_model *m = n->prepared->model;
    const int64_t width = m->widths[0] + n->prepared->layout.modes, inputs = m->radial.inputs;
    for (int64_t k = 0; k < count * inputs; ++k)
        n->basis[k] = basis_at(m, (int32_t)(k % inputs), r[k / inputs]).value;
    evm_multiply(n->arguments, n->basis, m->radial.first, count, inputs, 2 * m->radial.hidden);
    open_gates(n->arguments, count, m->radial.hidden, n->hidden);
    evm_multiply(values, n->hidden, n->second, count, m->radial.hidden, width);
    for (int64_t i = 0; i < count; ++i)
        for (int64_t c = 0; c < width; ++c)
            values[i * width + c] *= envelope_at(1 - r[i] / m->choice.rcut).value;
}

void evm_sample_table(const void *table, const double *r, int32_t count, double *values) {
    for (int64_t i = 0; i < count; ++i)
        evm_read_pieces(table, r[i], values + i * ((const piece_table *)table)->width, NULL);
}

void evm_radial_slopes(const radial_networks *n, double r, double *values, double *slopes) {
    const dpa4c_model *m = n->prepared->model;
    const int32_t width = m->widths[0] + n->prepared->layout.modes, hidden = m->radial.hidden;
    double *x = n->arguments, *dx = x + 2 * hidden;
    memset(x, 0, 4 * sizeof *x * hidden);
    for (int32_t k = 0; k < m->radial.inputs; ++k) {
        const sloped b = basis_at(m, k, r);
        add_scaled(x, b.value, m->radial.first + 2 * k * hidden, 2 * hidden);
        add_scaled(dx, b.slope, m->radial.first + 2 * k * hidden, 2 * hidden);
    }
    const sloped e = envelope_at(1 - r / m->choice.rcut);
    memset(values, 0, width * sizeof *values);
    memset(slopes, 0, width * sizeof *slopes);
    for (int32_t k = 0; k < hidden; ++k) {
        const sloped gate = silu(x[k]);
        const double value = gate.value * x[hidden + k],
                     slope = gate.slope * dx[k] * x[hidden + k] + gate.value * dx[hidden + k];
        add_scaled(values, e.value * value, n->second + k * width, width);
        add_scaled(slopes, e.value * slope - e.slope * value / m->choice.rcut,
                   n->second + k * width, width);
    }
}

typedef struct conditioning {
    const prepared_dpa4c *prepared;
    const double *of_centres, *of_neighbors; /* [type]: their terms of the gates' arguments */
    double *pairs;
} conditioning;

static int condition_centre(void *context, int32_t type, arena *memory, arena *scratch,
                            envmat_error *error) {
    (void)memory;
    const conditioning *given = context;
    const dpa4c_model *m = given->prepared->model;
    const int64_t ntypes = m->base.ntypes, channels = m->widths[0], width = 2 * m->pair.hidden;
    double *arguments, *hidden, *outputs;
    TRY(evm_arena_copy(scratch, given->of_neighbors, ntypes * width, &arguments, error));
    TAKE(hidden, scratch, ntypes * m->pair.hidden);
    TAKE(outputs, scratch, ntypes * m->pair.outputs);
    for (int64_t u = 0; u < ntypes; ++u)
        add_scaled(arguments + u * width, 1, given->of_centres + type * width, width);
    open_gates(arguments, ntypes, m->pair.hidden, hidden);
    evm_multiply(outputs, hidden, m->pair.second, ntypes, m->pair.hidden, m->pair.outputs);
    for (int64_t u = 0; u < ntypes; ++u, outputs += m->pair.outputs) {
        double *to = given->pairs + (type * ntypes + u) * pair_size(&given->prepared->layout);
        for (int64_t c = 0; c < channels; ++c) {
            to[SCALE_ROW * channels + c] = 1 + tanh_of(outputs[c]).value;
            to[SHIFT_ROW * channels + c] = m->type_embedding[type * channels + c] +
                                           m->type_embedding[u * channels + c] +
                                           tanh_of(outputs[channels + c]).value;
            for (int64_t k = 0; k < m->nmodes; ++k)
                to[(FIRST_MODE_ROW + k) * channels + c] =
                    tanh_of(outputs[2 * channels + c * m->nmodes + k]).value;
        }
    }
    return ENVMAT_OK;
}

/* What the charge and multiplicity add to a centre's embedding, and then to a pair's arguments. */
static int embed_state(const dpa4c_model *m, arena *scratch, double **shifts, envmat_error *error) {
    const int64_t channels = m->widths[0], width = 2 * m->state.hidden;
    const electronic_state state = m->base.state;
    double *arguments, *hidden;
    TAKE(*shifts, scratch, channels + 2 * m->pair.hidden);
    if (!state.taken) return ENVMAT_OK;
    TAKE(arguments, scratch, width);
    TAKE(hidden, scratch, m->state.hidden);
    evm_add_product(arguments, m->charges + (state.charge - LEAST_CHARGE) * channels,
                    m->state.first, channels, width, false);
    evm_add_product(arguments, m->multiplicities + state.multiplicity * channels,
                    m->state.first + channels * width, channels, width, false);
    open_gates(arguments, 1, m->state.hidden, hidden);
    evm_add_product(*shifts, hidden, m->state.second, m->state.hidden, m->state.outputs, false);
    return ENVMAT_OK;
}

int evm_condition_pairs(prepared_dpa4c *p, int threads, arena *memory, arena *scratch,
                        envmat_error *error) {
    const dpa4c_model *m = p->model;
    const int64_t ntypes = m->base.ntypes, channels = m->widths[0], width = 2 * m->pair.hidden;
    double *shifts, *of_centres, *of_neighbors, *pairs, *inputs;
    TRY(embed_state(m, scratch, &shifts, error));
    TAKE(of_centres, scratch, ntypes * width);
    TAKE(of_neighbors, scratch, ntypes * width);
    TAKE(pairs, memory, ntypes * ntypes * pair_size(&p->layout));
    TAKE(inputs, memory, ntypes * channels);
    evm_multiply(of_centres, m->type_embedding, m->pair.first, ntypes, channels, width);
    evm_multiply(of_neighbors, m->type_embedding, m->pair.first + channels * width, ntypes,
                 channels, width);
    for (int64_t t = 0; t < ntypes; ++t) {
        add_scaled(of_centres + t * width, 1, shifts + channels, width);
        for (int64_t c = 0, k = m->base.ndescriptor - channels; c < channels; ++c, ++k)
            inputs[t * channels + c] =
                (m->type_embedding[t * channels + c] + shifts[c] - m->mean[k]) / m->stddev[k];
    }
    p->pairs = pairs;
    p->centre_inputs = inputs;
    conditioning given = {p, of_centres, of_neighbors, pairs};
    return evm_run_tasks(condition_centre, &given, m->base.ntypes, threads, memory, error);
}
