/* From a block's A through the fitting network, and back. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_FITTING_H
#define ENVMAT_CPU_DEEPPOT_SE_FITTING_H

#include "common/potential/inputs.h"
#include "cpu/deeppot_se/block.h"
#include "cpu/dense/activation.h"

/* The first `length` of a row of D, down a panel. */
INLINE void form_row(const packed_part *part, operand A, int32_t channel, int32_t length,
                     wide *to) {
    wide own[4];
    read_columns(A, channel, own);
    if (!part->axis) {
        *to = own[LINEAR_COLUMN];
        return;
    }
#pragma GCC unroll 4
    for (int32_t j = 0; j < length; ++j) {
        wide sum = own[0] * *vector_at(A, j, 0);
#pragma GCC unroll 4
        for (int a = 1; a < 4; ++a)
            sum = wide_fma(own[a], *vector_at(A, j, a), sum);
        to[(int64_t)j * PANEL] = sum;
    }
}

/* Slab k, without the channels that are zero. */
INLINE slab live_slab(const centre_block *b, int32_t k) {
    slab s = b->model->slabs[k];
    const part_block *p = &b->parts[s.part];
    while (holds_descriptor(s) && s.end_channel > p->live)
        s.inputs -= row_length(p->part, --s.end_channel);
    return s;
}

static void form_parameters(const centre_block *b, const job *job, const block_centre *centres,
                            slab s) {
    const envmat_model *model = b->model->trained;
    int32_t first = s.first_input - b->model->descriptor_inputs;
    for (int32_t i = 0; i < vectors_of(b) * LANES; ++i) {
        const block_centre *c = &centres[MIN(i, b->count - 1)];
        for (int32_t k = 0; k < s.inputs; ++k)
            ((real *)vector_at(b->slab, k, i / LANES))[i % LANES] = (real)normalized_parameter(
                job, &model->fparam, &model->aparam, c->frame, c->row, first + k);
    }
}

static void form_slab(const centre_block *b, const job *job, const block_centre *centres, slab s) {
    if (!holds_descriptor(s)) {
        form_parameters(b, job, centres, s);
        return;
    }
    const packed_part part = b->model->parts[s.part];
    for (int v = 0; v < vectors_of(b); ++v) {
        operand A = columns_of(b->parts[s.part].A, v);
        wide *to = vector_at(b->slab, 0, v);
        for (int32_t c = s.first_channel; c < s.end_channel; ++c) {
            int32_t length = row_length(&part, c);
            form_row(&part, A, c, length, to);
            to += length * PANEL;
        }
    }
}

/* Adds to by_A what follows from the gradient with respect to the slab. */
static void unform_slab(const centre_block *b, slab s) {
    const packed_part part = b->model->parts[s.part];
    for (int v = 0; v < vectors_of(b); ++v) {
        operand A = columns_of(b->parts[s.part].A, v), by_A = columns_of(b->parts[s.part].by_A, v);
        const wide *by_D = vector_at(b->slab, 0, v);
        for (int32_t c = s.first_channel; c < s.end_channel && !part.axis; ++c, by_D += PANEL)
            *vector_at(by_A, c, LINEAR_COLUMN) = *by_D;
        for (int32_t c = s.first_channel; c < s.end_channel && part.axis; ++c) {
            wide own[4], sums[4] = {0};
            read_columns(A, c, own);
            for (int32_t j = 0, length = row_length(&part, c); j < length; ++j, by_D += PANEL) {
                wide factor = *by_D;
#pragma GCC unroll 4
                for (int a = 0; a < 4; ++a) {
                    sums[a] = wide_fma(factor, *vector_at(A, j, a), sums[a]);
                    *vector_at(by_A, j, a) += factor * own[a];
                }
            }
#pragma GCC unroll 4
            for (int a = 0; a < 4; ++a)
                *vector_at(by_A, c, a) += sums[a];
        }
    }
}

static void add_rows(operand to, operand from, int32_t rows, int vectors, bool add) {
    for (int v = 0; v < vectors; ++v)
        for (int32_t k = 0; k < rows; ++k) {
            wide *sum = vector_at(to, k, v), term = *vector_at(from, k, v);
            if (add) term += *sum;
            *sum = term;
        }
}

INLINE void activate_as(activation kind, const packed_layer *l, operand gains, operand state,
                        int vectors, bool skip) {
    const packed_layer own = *l;
    for (int v = 0; v < vectors; ++v) {
        wide *gain = vector_at(gains, 0, v), *y = vector_at(state, 0, v);
        for (int32_t k = 0; k < own.outputs; ++k, gain += PANEL, y += PANEL) {
            wide_sloped active = wide_activation(kind, own.threshold, *gain + own.bias[k]);
            wide timestep = wide_splat(own.timestep[k]);
            *y = wide_fma(timestep, active.value, skip ? *y : wide_splat(0));
            *gain = timestep * active.slope;
        }
    }
}

/* Turns the products in `gains` into gains, and the outputs; with `skip` it adds to those. */
static void activate(const centre_block *b, const packed_layer *l, operand gains, bool skip) {
    if (l->activation == ACTIVATION_TANH)
        activate_as(ACTIVATION_TANH, l, gains, b->state, vectors_of(b), skip);
    else
        activate_as(l->activation, l, gains, b->state, vectors_of(b), skip);
}

static void run_forward(const centre_block *b, const job *job, const block_centre *centres) {
    const packed_model *m = b->model;
    const packed_layer *l = b->fitting->layers;
    int vectors = vectors_of(b);
    operand gains = b->gains;
    for (int32_t k = 0; k < m->nslabs; ++k) {
        const slab s = live_slab(b, k);
        if (!s.inputs) continue;
        form_slab(b, job, centres, s);
        multiply(&b->fitting->slab_weights[k].forward, l->outputs, s.inputs, b->slab, gains,
                 vectors, k > 0);
        for (int32_t at = s.first_input; l->skip && at < l->outputs; at += l->inputs)
            add_rows(from_row(b->state, at), b->slab, s.inputs, vectors, false);
    }
    activate(b, l, gains, l->skip);
    for (int32_t depth = 1; depth < m->nlayers; ++depth) {
        gains = from_row(gains, whole_tiles(l++->outputs));
        multiply_all(&l->weights.forward, b->state, gains, vectors, false);
        if (l->skip && l->outputs > l->inputs)
            add_rows(from_row(b->state, l->inputs), b->state, l->inputs, vectors, false);
        activate(b, l, gains, l->skip);
    }
}

static void read_energies(const centre_block *b, block_centre *centres) {
    int32_t width = b->fitting->layers[b->model->nlayers - 1].outputs;
    for (int v = 0; v < vectors_of(b); ++v) {
        wide_double sum = {0};
        for (int32_t k = 0; k < width; ++k)
            sum += __builtin_convertvector(*vector_at(b->state, k, v), wide_double) *
                   b->fitting->readout[k];
        for (int32_t i = v * LANES; i < MIN((v + 1) * LANES, b->count); ++i)
            centres[i].energy += sum[i % LANES];
    }
}

/* Makes the gains the gradient with respect to the layer's products, and leaves in `state` what a
 * skip passes to the inputs. */
static void deactivate(const centre_block *b, const packed_layer *l, operand gains, bool last) {
    const double *readout = b->fitting->readout;
    for (int v = 0; v < vectors_of(b); ++v) {
        wide *gain = vector_at(gains, 0, v), *by_y = vector_at(b->state, 0, v);
        for (int32_t k = 0, count = l->outputs; k < count; ++k, gain += PANEL, by_y += PANEL) {
            if (last) *by_y = wide_splat((real)readout[k]);
            *gain *= *by_y;
        }
    }
    if (l->skip && l->outputs > l->inputs)
        add_rows(b->state, from_row(b->state, l->inputs), l->inputs, vectors_of(b), true);
}

static void run_backward(const centre_block *b) {
    const packed_model *m = b->model;
    int vectors = vectors_of(b);
    operand gains = from_row(b->gains, m->gain_rows);
    for (int32_t depth = m->nlayers - 1; depth >= 0; --depth) {
        const packed_layer *l = &b->fitting->layers[depth];
        gains = from_row(gains, -whole_tiles(l->outputs));
        deactivate(b, l, gains, depth == m->nlayers - 1);
        if (depth) multiply_all(&l->weights.backward, gains, b->state, vectors, l->skip);
    }
    for (const part_block *p = b->parts; p < b->parts + m->nparts; ++p)
        memset(p->by_A.at, 0, (columns_of(p->by_A, vectors).at - p->by_A.at) * sizeof(wide));
    for (int32_t k = 0; k < m->nslabs && holds_descriptor(m->slabs[k]); ++k) {
        const slab s = live_slab(b, k);
        const matrix *weights = &b->fitting->slab_weights[k].backward;
        multiply(weights, s.inputs, weights->depth, gains, b->slab, vectors, false);
        if (b->fitting->layers[0].skip)
            add_rows(b->slab, from_row(b->state, s.first_input), s.inputs, vectors, true);
        unform_slab(b, s);
    }
}

#endif
