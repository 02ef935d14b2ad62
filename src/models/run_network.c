#include "models/run_network.h"

#include "common/dense/activation.h"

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
        const activated active = activate(l->activation, l->threshold, rows.argument[k]);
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

double *evm_run_network(const network *net, const double *input, bool single, double *scratch) {
    double *outputs = scratch;
    for (const layer *l = net->layers; l < net->layers + net->nlayers; ++l) {
        run_layer(l, input, rows_of(l, scratch), single);
        input = outputs = rows_of(l, scratch).output;
        scratch += LAYER_ROWS * l->outputs;
    }
    return outputs;
}

/* A layer's derivatives lie right before the next layer's rows. */
void evm_unrun_network(const network *net, double *gradient, bool single, double *scratch) {
    scratch += evm_network_scratch(net);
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
}

double evm_fit(const network *net, const double *input, double *gradient, bool single,
               double *scratch) {
    double *output = evm_run_network(net, input, single, scratch);
    output[1] = 1;
    evm_unrun_network(net, gradient, single, scratch);
    return output[0];
}
