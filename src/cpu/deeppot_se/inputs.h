/* From a block's A through the fitting network, and back. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_INPUTS_H
#define ENVMAT_CPU_DEEPPOT_SE_INPUTS_H

#include "common/potential/inputs.h"
#include "cpu/deeppot_se/head.h"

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
    const envmat_model *model = &b->model->trained->base;
    int32_t first = s.first_input - b->model->descriptor_inputs;
    for (int32_t i = 0; i < vectors_of(b) * LANES; ++i) {
        const block_centre *c = &centres[MIN(i, b->count - 1)];
        for (int32_t k = 0; k < s.inputs; ++k)
            ((real *)vector_at(b->rows.slab, k, i / LANES))[i % LANES] = (real)normalized_parameter(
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
        wide *to = vector_at(b->rows.slab, 0, v);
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
        const wide *by_D = vector_at(b->rows.slab, 0, v);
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

static void run_forward(centre_block *b, const job *job, block_centre *centres) {
    const dense_network *net = &b->fitting->network;
    for (int32_t k = 0; k < net->nslabs; ++k) {
        const slab s = live_slab(b, k);
        if (!s.inputs) continue;
        form_slab(b, job, centres, s);
        feed_slab(net, &b->rows, k, s.inputs);
    }
    run_layers(net, &b->rows);
    if (b->head.width) give_values(b, job);
    for (int v = 0; v < vectors_of(b) && !b->head.width; ++v) {
        double energies[LANES];
        read_out(net, &b->rows, v, b->fitting->readout, energies);
        for (int32_t i = v * LANES; i < MIN((v + 1) * LANES, b->count); ++i)
            centres[i].energy += energies[i % LANES];
    }
}

static void run_backward(const centre_block *b, const job *job) {
    const dense_network *net = &b->fitting->network;
    for (const part_block *p = b->parts; p < b->parts + b->model->nparts; ++p)
        memset(p->by_A.at, 0, (columns_of(p->by_A, vectors_of(b)).at - p->by_A.at) * sizeof(wide));
    if (b->head.width) take_weights(b, job);
    unrun_layers(net, &b->rows, b->head.width ? NULL : b->fitting->readout);
    for (int32_t k = 0; k < net->nslabs && net->slabs[k].has_gradient; ++k) {
        const slab s = live_slab(b, k);
        pull_slab(net, &b->rows, k, s.inputs);
        unform_slab(b, s);
    }
}

#endif
