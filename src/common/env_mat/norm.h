/* davg and 1 / dstd, rearranged once a call so that lanes read consecutive slots. */
#ifndef ENVMAT_COMMON_ENV_MAT_NORM_H
#define ENVMAT_COMMON_ENV_MAT_NORM_H

#include "base/real.h"
#include "common/record.h"

/* The layout is [type][block][column][mean, scale][slot]: two reals for each of this many items. */
INLINE int64_t norm_items(const descriptor *descriptor, int types) {
    return (int64_t)types * descriptor->ncol * padded_slots(descriptor);
}

INLINE const real *norm_of_type(const job *job, const real *norm, int type) {
    return norm + 2 * norm_items(&job->descriptor, norm_types(job) > 1 ? type : 0);
}

/* Where a slot's first mean lies in the norm of its type. The rest follow BLOCK_SLOTS apart. */
INLINE unsigned norm_offset(unsigned slot, int ncol) {
    return slot / BLOCK_SLOTS * (2 * ncol * BLOCK_SLOTS) + slot % BLOCK_SLOTS;
}

/* One item from the caller's arrays. The scale is NaN if either is at fault. */
INLINE fault_cause read_norm_item(const job *job, int type, int column, int slot, real *mean,
                                  real *scale) {
    real deviation = 1;
    *mean = 0;
    if (slot < job->descriptor.nnei) {
        int item = slot * job->descriptor.ncol + column;
        if (has(job, IN_DAVG)) *mean = ((const real *)row_at(&job->arrays[IN_DAVG], type))[item];
        if (has(job, IN_DSTD))
            deviation = ((const real *)row_at(&job->arrays[IN_DSTD], type))[item];
    }
    *scale = 1 / deviation;
    fault_cause cause = !isfinite(*mean)                            ? CAUSE_DAVG
                        : !isfinite(deviation) || !isfinite(*scale) ? CAUSE_DSTD
                                                                    : CAUSE_NONE;
    if (cause) *scale = (real)NAN;
    return cause;
}

INLINE fault_cause fill_norm(const job *job, real *norm, int type, int column, int slot) {
    real *at = norm + 2 * norm_items(&job->descriptor, type) +
               norm_offset(slot, job->descriptor.ncol) + 2 * column * BLOCK_SLOTS;
    real mean, scale;
    fault_cause cause = read_norm_item(job, type, column, slot, &mean, &scale);
    at[0] = mean;
    at[BLOCK_SLOTS] = scale;
    return cause;
}

#endif
