/* A head on the outputs of dense layers, for a block of rows. models/head.h has the forms. */
#ifndef ENVMAT_CPU_DENSE_HEAD_H
#define ENVMAT_CPU_DENSE_HEAD_H

#include "cpu/dense/layers.h"
#include "cpu/dense/pack_matrix.h"
#include "models/head.h"

/* The last layer. */
typedef struct dense_head {
    dense_weights weights;
    const real *bias;
} dense_head;

static inline dense_head pack_head(carver *room, const layer *l) {
    dense_head h = {.bias = pack_numbers(room, l->bias, l->outputs)};
    h.weights.forward = pack_forward(room, l->weight, l->inputs, l->outputs);
    h.weights.backward = pack_backward(room, l->weight, l->inputs, l->outputs);
    return h;
}

typedef struct head_rows {
    head_form form;
    int32_t width;
    int32_t nvectors;   /* those after them are zero */
    operand outputs;    /* on the way back, the gradient with respect to them */
    wide (*vectors)[3]; /* this and the next two are for one vector of rows */
    wide (*by_vectors)[3];
    wide *values; /* raw; on the way back, the gradient with respect to them */
} head_rows;

INLINE int32_t live_outputs(const head_rows *h) {
    return count_head_outputs(h->form, h->width, h->nvectors);
}

INLINE head_rows carve_head_rows(carver *from, head_form form, int32_t width, int32_t nvectors,
                                 int64_t vectors) {
    head_rows h = {.form = form, .width = width, .nvectors = nvectors};
    h.outputs = carve_operand(from, whole_tiles(live_outputs(&h)), vectors);
    h.vectors = carve(from, nvectors, sizeof *h.vectors);
    h.by_vectors = carve(from, nvectors, sizeof *h.vectors);
    h.values = CARVE(from, wide, width);
    return h;
}

static inline void run_head(const dense_head *head, const dense_rows *rows, const head_rows *h) {
    const matrix *weights = &head->weights.forward;
    multiply(weights, live_outputs(h), weights->depth, rows->state, h->outputs, rows->vectors,
             false);
}

INLINE int32_t first_partner(const head_rows *h, int32_t k) {
    return h->form == HEAD_DIAGONAL ? k : 0;
}

/* From the outputs of one vector of rows, and from h->vectors, to h->values. */
static inline void form_values(const dense_head *head, const head_rows *h, int vector) {
    const wide *f = vector_at(h->outputs, 0, vector);
    const real *bias = head->bias;
    for (int32_t k = 0; k < h->width && h->form == HEAD_PLAIN; ++k)
        h->values[k] = f[k * PANEL] + bias[k];
    if (h->form == HEAD_PLAIN) return;
    wide sums[3][3] = {0};
    for (int32_t k = 0; k < h->nvectors && h->form == HEAD_VECTOR; ++k)
        for (int a = 0; a < 3; ++a)
            sums[0][a] += (f[k * PANEL] + bias[k]) * h->vectors[k][a];
    for (int32_t k = 0; k < h->nvectors && h->form != HEAD_VECTOR; ++k) {
        wide mixed[3] = {0};
        for (int32_t l = first_partner(h, k); l <= k; ++l, f += PANEL, ++bias)
            for (int a = 0; a < 3; ++a)
                mixed[a] += (*f + *bias) * h->vectors[l][a];
        for (int ab = 0; ab < 9; ++ab)
            sums[ab / 3][ab % 3] += h->vectors[k][ab / 3] * mixed[ab % 3];
    }
    for (int a = 0; a < 3 && h->form == HEAD_VECTOR; ++a)
        h->values[a] = sums[0][a];
    for (int ab = 0; ab < 9 && h->form != HEAD_VECTOR; ++ab)
        h->values[ab] = (sums[ab / 3][ab % 3] + sums[ab % 3][ab / 3]) * (real)0.5;
}

/* From the gradient in h->values to those in the outputs and in h->by_vectors. */
static inline void unform_values(const dense_head *head, const head_rows *h, int vector) {
    wide *f = vector_at(h->outputs, 0, vector);
    const real *bias = head->bias;
    const wide *seed = h->values;
    for (int32_t k = 0; k < h->width && h->form == HEAD_PLAIN; ++k)
        f[k * PANEL] = seed[k];
    for (int32_t k = 0; k < h->nvectors; ++k) {
        const wide *own = h->vectors[k];
        wide turned[3] = {0}, mixed[3] = {0};
        if (h->form == HEAD_VECTOR) {
            for (int a = 0; a < 3; ++a)
                h->by_vectors[k][a] = (f[k * PANEL] + bias[k]) * seed[a];
            f[k * PANEL] = seed[0] * own[0] + seed[1] * own[1] + seed[2] * own[2];
            continue;
        }
        wide symmetric[3][3];
        for (int ab = 0; ab < 9; ++ab) {
            symmetric[ab / 3][ab % 3] = (seed[ab] + seed[ab % 3 * 3 + ab / 3]) * (real)0.5;
            turned[ab / 3] += symmetric[ab / 3][ab % 3] * own[ab % 3];
            h->by_vectors[k][ab / 3] = wide_splat(0);
        }
        for (int32_t l = first_partner(h, k); l <= k; ++l, f += PANEL, ++bias) {
            const wide output = *f + *bias, *other = h->vectors[l];
            for (int a = 0; a < 3; ++a) {
                mixed[a] += output * other[a];
                h->by_vectors[l][a] += output * turned[a];
            }
            *f = turned[0] * other[0] + turned[1] * other[1] + turned[2] * other[2];
        }
        for (int ab = 0; ab < 9; ++ab)
            h->by_vectors[k][ab / 3] += symmetric[ab / 3][ab % 3] * mixed[ab % 3];
    }
}

/* Seeds unrun_layers. */
static inline void unrun_head(const dense_head *head, const dense_rows *rows, const head_rows *h) {
    const matrix *weights = &head->weights.backward;
    multiply(weights, weights->rows, live_outputs(h), h->outputs, rows->state, rows->vectors,
             false);
}

#endif
