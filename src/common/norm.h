/* davg and 1 / dstd, rearranged once a call so that lanes read consecutive slots. */
#ifndef ENVMAT_COMMON_NORM_H
#define ENVMAT_COMMON_NORM_H

#include "common/real.h"
#include "common/record.h"

/* Planes of slots are padded to whole vectors and warps. */
INLINE int padded_slots(const model *model) {
    return (model->nnei + 31) & ~31;
}

/* The table is [type][column][mean, scale][slot]: two reals for each of this many items. */
INLINE int64_t norm_items(const model *model, int types) {
    return (int64_t)types * model->ncol * padded_slots(model);
}

INLINE const real *norm_of_type(const job *job, const real *norm, int type) {
    return norm + 2 * norm_items(&job->model, norm_types(job) > 1 ? type : 0);
}

INLINE fault_cause fill_norm(const job *job, real *norm, int type, int column, int slot) {
    int ncol = job->model.ncol, plane = padded_slots(&job->model);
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
    real *at = norm + 2 * ((int64_t)type * ncol + column) * plane + slot;
    at[0] = mean;
    at[plane] = cause ? (real)NAN : scale;
    return cause;
}

#endif
