#include "models/dense.h"

static sloped sigmoid(double x) {
    double small = exp(-fabs(x)), large = 1 / (1 + small);
    return (sloped){x < 0 ? small * large : large, small * large * large};
}

static sloped silu(double x) {
    sloped gate = sigmoid(x);
    return (sloped){x * gate.value, gate.value + x * gate.slope};
}

/* Through exp, which takes a third of tanh's time. The error is below 1e-15. */
static sloped hyperbolic_tangent(double x) {
    sloped half = sigmoid(2 * x);
    return (sloped){2 * half.value - 1, 4 * half.slope};
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits where u is far below zero. */
static sloped gelu(double x) {
    const double root = 0.79788456080286535588, cubic = 0.044715; /* root: sqrt(2 / pi) */
    sloped gate = sigmoid(2 * root * (x + cubic * x * x * x));
    return (sloped){x * gate.value,
                    gate.value + x * gate.slope * 2 * root * (1 + 3 * cubic * x * x)};
}

static sloped silut(double x, double threshold) {
    if (x < threshold) return silu(x);
    sloped joint = silu(threshold), tail = hyperbolic_tangent(joint.slope * (x - threshold));
    return (sloped){joint.value + tail.value, joint.slope * tail.slope};
}

sloped evm_activate(const layer *l, double x) {
    switch (l->activation) {
    case ACTIVATION_TANH:
        return hyperbolic_tangent(x);
    case ACTIVATION_RELU:
        return (sloped){MAX(0, x), x > 0};
    case ACTIVATION_RELU6:
        return (sloped){MIN(6, MAX(0, x)), x > 0 && x < 6};
    case ACTIVATION_SOFTPLUS:
        return (sloped){MAX(x, 0) + log1p(exp(-fabs(x))), sigmoid(x).value};
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_GELU:
        return gelu(x);
    case ACTIVATION_SILU:
        return silu(x);
    case ACTIVATION_SILUT:
        return silut(x, l->threshold);
    default:
        return (sloped){x, 1};
    }
}

INLINE void add_product(double *restrict y, const double *x, const double *matrix, int64_t rows,
                        int64_t columns, bool single) {
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4) {
        const double *a = matrix + i * columns, *b = a + columns, *c = b + columns,
                     *d = c + columns;
        for (int64_t k = 0; k < columns; ++k)
            y[k] = narrow(
                y[k] + ((x[i] * a[k] + x[i + 1] * b[k]) + (x[i + 2] * c[k] + x[i + 3] * d[k])),
                single);
    }
    for (; i < rows; ++i)
        for (int64_t k = 0; k < columns; ++k)
            y[k] = narrow(y[k] + x[i] * matrix[i * columns + k], single);
}

void evm_add_product(double *restrict y, const double *x, const double *matrix, int64_t rows,
                     int64_t columns, bool single) {
    if (single) /* a loop of its own for each */
        add_product(y, x, matrix, rows, columns, true);
    else
        add_product(y, x, matrix, rows, columns, false);
}

int64_t evm_network_scratch(const network *net) {
    int64_t outputs = 0;
    for (int32_t k = 0; k < net->nlayers; ++k)
        outputs += net->layers[k].outputs;
    return LAYER_ROWS * outputs;
}

typedef struct layer_rows {
    double *argument; /* of the activation */
    double *gain;     /* the output's derivative with respect to that */
    double *output;
    double *derivative; /* of the output, or with respect to it */
} layer_rows;

static layer_rows rows_of(const layer *l, double *scratch) {
    int32_t width = l->outputs;
    return (layer_rows){scratch, scratch + width, scratch + 2 * width, scratch + 3 * width};
}

static void add_skip(const layer *l, const double *x, double *y) {
    for (int32_t start = 0; l->skip && start < l->outputs; start += l->inputs)
        add_scaled(y + start, 1, x, l->inputs);
}

static void run_layer(const layer *l, const double *x, layer_rows rows, bool single) {
    memcpy(rows.argument, l->bias, l->outputs * sizeof *l->bias);
    evm_add_product(rows.argument, x, l->weight, l->inputs, l->outputs, single);
    for (int32_t k = 0; k < l->outputs; ++k) {
        sloped active = evm_activate(l, rows.argument[k]);
        rows.output[k] = l->timestep[k] * narrow(active.value, single);
        rows.gain[k] = l->timestep[k] * narrow(active.slope, single);
    }
    add_skip(l, x, rows.output);
    narrow_all(rows.output, l->outputs, single);
}

void evm_embed(const network *net, const double *x, const double *dx, double *values,
               double *slopes, double *scratch) {
    int32_t width = 1;
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l) {
        layer_rows rows = rows_of(l, scratch);
        run_layer(l, x, rows, false);
        width = l->outputs;
        memset(rows.derivative, 0, width * sizeof *dx);
        evm_add_product(rows.derivative, dx, l->weight, l->inputs, width, false);
        for (int32_t k = 0; k < width; ++k)
            rows.derivative[k] *= rows.gain[k];
        add_skip(l, dx, rows.derivative);
        x = rows.output;
        dx = rows.derivative;
        scratch += LAYER_ROWS * width;
    }
    memcpy(values, x, width * sizeof *x);
    memcpy(slopes, dx, width * sizeof *dx);
}

double evm_fit(const network *net, const double *input, double *gradient, bool single,
               double *scratch) {
    const double *x = input;
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l) {
        run_layer(l, x, rows_of(l, scratch), single);
        x = rows_of(l, scratch).output;
        scratch += LAYER_ROWS * l->outputs;
    }
    scratch[-1] = 1; /* a layer's derivatives lie right before the next layer's rows */
    for (int32_t depth = net->nlayers - 1; depth >= 0; --depth) {
        const layer *l = &net->layers[depth];
        scratch -= LAYER_ROWS * l->outputs;
        layer_rows rows = rows_of(l, scratch);
        double *dx = depth ? scratch - l->inputs : gradient;
        for (int32_t k = 0; k < l->outputs; ++k)
            rows.gain[k] = narrow(rows.gain[k] * rows.derivative[k], single);
        for (int32_t i = 0; i < l->inputs; ++i)
            dx[i] = dot_product(l->weight + (int64_t)i * l->outputs, rows.gain, l->outputs);
        for (int32_t start = 0; l->skip && start < l->outputs; start += l->inputs)
            add_scaled(dx, 1, rows.derivative + start, l->inputs);
        narrow_all(dx, l->inputs, single);
    }
    return *x;
}
