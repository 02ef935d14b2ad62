/* Rules for whole rows of the descriptor and its derivatives. A row is dealt to `stride` workers,
 * of which the caller is number `lane`. */
#ifndef ENVMAT_COMMON_ENV_MAT_ROWS_H
#define ENVMAT_COMMON_ENV_MAT_ROWS_H

#include "base/real.h"
#include "common/record.h"

INLINE void fill_reals(const view *rows, int64_t row, int count, real value, int lane, int stride) {
    if (!rows->data) return;
    ROLLED
    for (int k = lane; k < count; k += stride)
        ((real *)row_at(rows, row))[k] = value;
}

INLINE void fill_integers(const view *rows, int64_t row, int count, int32_t value, int lane,
                          int stride) {
    if (!rows->data) return;
    if (rows->dtype == ENVMAT_INT64) {
        ROLLED
        for (int k = lane; k < count; k += stride)
            ((int64_t *)row_at(rows, row))[k] = value;
    } else {
        ROLLED
        for (int k = lane; k < count; k += stride)
            ((int32_t *)row_at(rows, row))[k] = value;
    }
}

/* The row of a virtual atom (`value` 0) or of one at fault (NaN). */
INLINE void blank_row(const job *job, int64_t row, real value, int lane, int stride) {
    int nnei = job->descriptor.nnei, ncol = job->descriptor.ncol;
    fill_reals(&job->arrays[OUT_EM], row, nnei * ncol, value, lane, stride);
    fill_reals(&job->arrays[OUT_EM_DERIV], row, nnei * ncol * 3, value, lane, stride);
    fill_reals(&job->arrays[OUT_RIJ], row, nnei * 3, value, lane, stride);
    fill_reals(&job->arrays[OUT_SW], row, nnei, value, lane, stride);

    fill_integers(&job->arrays[OUT_NLIST], row, nnei, -1, lane, stride);
    fill_integers(&job->arrays[OUT_SHIFT], row, nnei * 3, 0, lane, stride);
    fill_integers(&job->arrays[OUT_NTYPE], row, nnei, job->descriptor.ntypes, lane, stride);
}

/* The same in a call for gradients. */
INLINE void blank_gradients(const job *job, int64_t row, real value, int lane, int stride) {
    int nnei = job->descriptor.nnei;
    fill_reals(&job->arrays[OUT_GRAD_EM], row, nnei * job->descriptor.ncol, value, lane, stride);
    fill_reals(&job->arrays[OUT_GRAD_RIJ], row, nnei * 3, value, lane, stride);
    fill_reals(&job->arrays[OUT_GRAD_SW], row, nnei, value, lane, stride);
    fill_reals(&job->arrays[OUT_GRAD_D], row, nnei * 3, value, lane, stride);
}

/* The centre's type in a call for derivatives, where only dstd makes it matter. */
INLINE int32_t scale_type(const job *job, const frame_span *frame, int32_t i) {
    if (!has(job, IN_DSTD)) return 0;
    view atype = frame_input(job, frame, IN_ATYPE);
    return read_type(&atype, i);
}

/* The fault of a row in such a call. A virtual atom's nlist does not count. */
INLINE fault_cause row_fault(const job *job, int32_t type, bool leaves_frame) {
    if (type >= job->descriptor.ntypes) return CAUSE_TYPE;
    return type >= 0 && leaves_frame ? CAUSE_LIST_INDEX : CAUSE_NONE;
}

/* A row's share of outputs.statistics; `type` is negative if it has none. */
typedef struct row_moments {
    real sums[ENVMAT_STATISTICS_WIDTH - 1];
    int32_t type;
} row_moments;

#endif
