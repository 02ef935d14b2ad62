/* Between the lanes of a head and the call's arrays. */
#ifndef ENVMAT_CPU_POTENTIAL_HEAD_LANES_H
#define ENVMAT_CPU_POTENTIAL_HEAD_LANES_H

#include "cpu/dense/head.h"
#include "cpu/potential/engine.h"
#include "cpu/potential/values.h"

/* Forms one vector's raw values, and scales and shifts them in float64. */
static inline void put_values(const job *job, const row_block *block, const dense_head *last,
                              const head_rows *h, int vector) {
    form_values(last, h, vector);
    const head *trained = head_of(job);
    for (int32_t i = vector * LANES; i < MIN((vector + 1) * LANES, block->count); ++i) {
        const int32_t type = block->rows[i].type, first = type * h->width;
        double *to = values_of(job, block->centres[i].row);
        for (int32_t k = 0; k < h->width; ++k) {
            const double raw = ((const real *)&h->values[k])[i % LANES];
            to[k] = trained->scale[first + k] * raw + trained->shift[first + k];
        }
    }
}

/* Takes the call's weights back to the head's outputs and vectors. */
static inline void seed_values(const job *job, const row_block *block, const dense_head *last,
                               const head_rows *h, int vector) {
    memset(h->values, 0, h->width * sizeof *h->values);
    for (int32_t i = vector * LANES; i < MIN((vector + 1) * LANES, block->count); ++i) {
        const double *weights = weights_of(job, block->centres[i].frame);
        const double *scale = head_of(job)->scale + block->rows[i].type * h->width;
        for (int32_t k = 0; k < h->width && weights; ++k)
            ((real *)&h->values[k])[i % LANES] = (real)(weights[k] * scale[k]);
    }
    unform_values(last, h, vector);
}

#endif
