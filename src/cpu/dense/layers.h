/* Dense layers on a block of rows, which may be atoms or edges. Each row has a lane of its own, and
 * no sum's order depends on the others, so its results are the same in any block.
 *
 * The first layer takes its inputs in slabs, so that they never leave the cache. The way up is
 * feed_slab for each, and then run_layers. The way back is a seed, unrun_layers, and pull_slab for
 * each slab whose gradient is wanted. */
#ifndef ENVMAT_CPU_DENSE_LAYERS_H
#define ENVMAT_CPU_DENSE_LAYERS_H

#include "common/dense/activation.h"
#include "cpu/dense/product.h"

/* Of a block, for which the weights are read once. */
enum { BEST_ROWS = 384 / sizeof(real) };

typedef struct dense_weights {
    matrix forward, backward;
} dense_weights;

typedef struct dense_layer {
    dense_weights weights; /* the first layer's are by slab */
    const real *bias, *timestep;
    int32_t inputs, outputs;
    activation activation;
    bool skip;
    real threshold;
} dense_layer;

/* Some of the first layer's inputs. */
typedef struct dense_slab {
    int32_t first_input, inputs;
    bool has_gradient; /* those that do come first */
} dense_slab;

typedef struct dense_network {
    int32_t nlayers, nslabs;
    const dense_layer *layers;
    const dense_slab *slabs;
    const dense_weights *slab_weights;
    /* Of the largest slab and layer, and of all layers; each with its padding. */
    int32_t slab_rows, layer_rows, gain_rows;
} dense_network;

typedef struct dense_rows {
    int vectors;
    operand slab;  /* a slab's inputs, or the gradient with respect to them */
    operand state; /* a layer's outputs and, on the way back, the gradient with respect to them */
    operand gains; /* the derivative of each output with respect to its activation's argument */
} dense_rows;

INLINE dense_rows carve_dense_rows(carver *from, const dense_network *net, int vectors) {
    dense_rows rows = {.vectors = vectors};
    rows.slab = carve_operand(from, net->slab_rows, vectors);
    rows.state = carve_operand(from, net->layer_rows, vectors);
    rows.gains = carve_operand(from, net->gain_rows, vectors);
    return rows;
}

INLINE int32_t outputs_of(const dense_network *net) {
    return net->layers[net->nlayers - 1].outputs;
}

static inline void add_rows(operand to, operand from, int32_t rows, int vectors, bool add) {
    for (int v = 0; v < vectors; ++v)
        for (int32_t k = 0; k < rows; ++k) {
            wide *sum = vector_at(to, k, v), term = *vector_at(from, k, v);
            if (add) term += *sum;
            *sum = term;
        }
}

INLINE void activate_as(activation kind, const dense_layer *l, operand gains, operand state,
                        int vectors, bool skip) {
    const dense_layer own = *l;
    for (int v = 0; v < vectors; ++v) {
        wide *gain = vector_at(gains, 0, v), *y = vector_at(state, 0, v);
        for (int32_t k = 0; k < own.outputs; ++k, gain += PANEL, y += PANEL) {
            activated active = activate(kind, own.threshold, *gain + own.bias[k]);
            wide timestep = wide_splat(own.timestep[k]);
            *y = wide_fma(timestep, active.value, skip ? *y : wide_splat(0));
            *gain = timestep * active.slope;
        }
    }
}

/* Turns the products in `gains` into gains, and the outputs; with a skip it adds to those. */
static inline void activate_layer(const dense_rows *rows, const dense_layer *l, operand gains) {
    if (l->activation == ACTIVATION_TANH)
        activate_as(ACTIVATION_TANH, l, gains, rows->state, rows->vectors, l->skip);
    else if (l->activation == ACTIVATION_SILU)
        activate_as(ACTIVATION_SILU, l, gains, rows->state, rows->vectors, l->skip);
    else
        activate_as(l->activation, l, gains, rows->state, rows->vectors, l->skip);
}

/* Takes slab k from rows->slab. Only its first `inputs` are there, and the others are zero. Slabs
 * come in order, and all but the first may be left out, unless the layer has a skip. */
static inline void feed_slab(const dense_network *net, const dense_rows *rows, int32_t k,
                             int32_t inputs) {
    const dense_layer *l = net->layers;
    multiply(&net->slab_weights[k].forward, l->outputs, inputs, rows->slab, rows->gains,
             rows->vectors, k > 0);
    for (int32_t at = net->slabs[k].first_input; l->skip && at < l->outputs; at += l->inputs)
        add_rows(from_row(rows->state, at), rows->slab, inputs, rows->vectors, false);
}

/* Leaves the last layer's outputs in rows->state. */
static inline void run_layers(const dense_network *net, const dense_rows *rows) {
    const dense_layer *l = net->layers;
    operand gains = rows->gains;
    activate_layer(rows, l, gains);
    for (int32_t depth = 1; depth < net->nlayers; ++depth) {
        gains = from_row(gains, whole_tiles(l++->outputs));
        multiply_all(&l->weights.forward, rows->state, gains, rows->vectors, false);
        if (l->skip && l->outputs > l->inputs)
            add_rows(from_row(rows->state, l->inputs), rows->state, l->inputs, rows->vectors,
                     false);
        activate_layer(rows, l, gains);
    }
}

/* A head of one output, summed in float64: the outputs of one vector of rows times `readout`. */
INLINE void read_out(const dense_network *net, const dense_rows *rows, int vector,
                     const double *readout, double to[LANES]) {
    wide_double sum = {0};
    for (int32_t k = 0, width = outputs_of(net); k < width; ++k)
        sum +=
            __builtin_convertvector(*vector_at(rows->state, k, vector), wide_double) * readout[k];
    *(wide_double *)to = sum;
}

/* Makes the gains the gradient with respect to the layer's products, and leaves in `state` what a
 * skip passes to the inputs. */
static inline void deactivate_layer(const dense_rows *rows, const dense_layer *l, operand gains,
                                    const double *readout) {
    for (int v = 0; v < rows->vectors; ++v) {
        wide *gain = vector_at(gains, 0, v), *by_y = vector_at(rows->state, 0, v);
        for (int32_t k = 0, count = l->outputs; k < count; ++k, gain += PANEL, by_y += PANEL) {
            if (readout) *by_y = wide_splat((real)readout[k]);
            *gain *= *by_y;
        }
    }
    if (l->skip && l->outputs > l->inputs)
        add_rows(rows->state, from_row(rows->state, l->inputs), l->inputs, rows->vectors, true);
}

/* The seed is the gradient with respect to the outputs. It is `readout` in every row or, if that is
 * null, what the caller has written to rows->state. */
static inline void unrun_layers(const dense_network *net, const dense_rows *rows,
                                const double *readout) {
    operand gains = from_row(rows->gains, net->gain_rows);
    for (int32_t depth = net->nlayers - 1; depth >= 0; --depth, readout = NULL) {
        const dense_layer *l = &net->layers[depth];
        gains = from_row(gains, -whole_tiles(l->outputs));
        deactivate_layer(rows, l, gains, readout);
        if (depth) multiply_all(&l->weights.backward, gains, rows->state, rows->vectors, l->skip);
    }
}

/* Leaves in rows->slab the gradient with respect to the first `inputs` of slab k. */
static inline void pull_slab(const dense_network *net, const dense_rows *rows, int32_t k,
                             int32_t inputs) {
    const matrix *weights = &net->slab_weights[k].backward;
    multiply(weights, inputs, weights->depth, rows->gains, rows->slab, rows->vectors, false);
    if (net->layers[0].skip)
        add_rows(rows->slab, from_row(rows->state, net->slabs[k].first_input), inputs,
                 rows->vectors, true);
}

#endif
