/* davg and 1 / dstd, rearranged once a call so that lanes read consecutive slots. */
#ifndef ENVMAT_COMMON_NORM_H
#define ENVMAT_COMMON_NORM_H

#include "common/real.h"
#include "common/record.h"

/* A block of slots is a warp's worth, and a whole number of vectors. */
enum { BLOCK_SLOTS = 32 };

INLINE int padded_slots(const model *model) {
    return (model->nnei + BLOCK_SLOTS - 1) & -BLOCK_SLOTS;
}

/* The table is [type][block][column][mean, scale][slot]: two reals for each of this many items. */
INLINE int64_t norm_items(const model *model, int types) {
    return (int64_t)types * model->ncol * padded_slots(model);
}

INLINE const real *norm_of_type(const job *job, const real *norm, int type) {
    return norm + 2 * norm_items(&job->model, norm_types(job) > 1 ? type : 0);
}

/* Where a slot's first mean lies in the table of its type. The rest follow BLOCK_SLOTS apart. */
INLINE unsigned norm_offset(unsigned slot, int ncol) {
    return slot / BLOCK_SLOTS * (2 * ncol * BLOCK_SLOTS) + slot % BLOCK_SLOTS;
}

INLINE fault_cause fill_norm(const job *job, real *norm, int type, int column, int slot) {
    int ncol = job->model.ncol;
    real mean = 0, deviation = 1;
    if (slot < job->model.nnei) {
        int item = slot * ncol + column;
        if (has(job, IN_DAVG)) mean = ((const real *)row_at(&job->arrays[IN_DAVG], type))[item];
        if (has(job, IN_DSTD))
            deviation = ((const real *)row_at(&job->arrays[IN_DSTD], type))[item];
    }
    real scale = 1 / deviation;
    fault_cause cause = !isfinite(mean)                            ? CAUSE_DAVG
                        : !isfinite(deviation) || !isfinite(scale) ? CAUSE_DSTD
                                                                   : CAUSE_NONE;
    real *at = norm + 2 * norm_items(&job->model, type) + norm_offset(slot, ncol) +
               2 * column * BLOCK_SLOTS;
    at[0] = mean;
    at[BLOCK_SLOTS] = cause ? (real)NAN : scale;
    return cause;
}

#endif
