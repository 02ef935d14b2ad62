/* Rules for whole rows that the fast back ends share. A row is dealt to `stride` workers, of which
 * the caller is number `lane`. */
#ifndef ENVMAT_COMMON_ROWS_H
#define ENVMAT_COMMON_ROWS_H

#include "common/grid.h"

INLINE void fill_reals(const table *rows, int64_t row, int count, real value, int lane,
                       int stride) {
    if (!rows->data) return;
    ROLLED
    for (int k = lane; k < count; k += stride)
        ((real *)row_at(rows, row))[k] = value;
}

INLINE void fill_integers(const table *rows, int64_t row, int count, int32_t value, int lane,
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
    int nnei = job->model.nnei, ncol = job->model.ncol;
    fill_reals(&job->arrays[OUT_EM], row, nnei * ncol, value, lane, stride);
    fill_reals(&job->arrays[OUT_EM_DERIV], row, nnei * ncol * 3, value, lane, stride);
    fill_reals(&job->arrays[OUT_RIJ], row, nnei * 3, value, lane, stride);
    fill_reals(&job->arrays[OUT_SW], row, nnei, value, lane, stride);
    fill_reals(&job->arrays[OUT_GRAD_D], row, nnei * 3, value, lane, stride);
    fill_integers(&job->arrays[OUT_NLIST], row, nnei, -1, lane, stride);
    fill_integers(&job->arrays[OUT_SHIFT], row, nnei * 3, 0, lane, stride);
    fill_integers(&job->arrays[OUT_NTYPE], row, nnei, job->model.ntypes, lane, stride);
}

/* The caller's shift of a finished slot. */
INLINE void given_shift(const job *job, int periodic, int64_t row, int slot, int32_t shift[3]) {
    for (int k = 0; k < 3; ++k)
        shift[k] = periodic >> k & 1
                       ? ((const int32_t *)row_at(&job->arrays[IN_SHIFT], row))[3 * slot + k]
                       : 0;
}

INLINE void slot_displacement(const job *job, const grid *g, int64_t row, int slot, const atom *to,
                              const atom *from, real d[3]) {
    int32_t given[3];
    given_shift(job, g->periodic, row, slot, given);
    real shift[3] = {(real)given[0], (real)given[1], (real)given[2]};
    for (int k = 0; k < 3; ++k)
        d[k] = DISPLACEMENT(to->x[k], from->x[k], shift, g->cell, k);
}

/* Whether the selection rule keeps the neighbour with these ranks by distance. */
INLINE bool is_selected(const model *m, int32_t type, int32_t rank_in_type, int32_t rank) {
    if (m->selection != ENVMAT_SELECT_BY_TYPE) return rank < m->nnei;
    return rank_in_type < m->section_start[type + 1] - m->section_start[type];
}

/* A selected neighbour's slot; -1 if pooling leaves its section too small. */
INLINE int32_t slot_of(const model *m, int32_t type, int32_t rank_in_type, int32_t rank) {
    if (m->selection == ENVMAT_SELECT_MIXED) return rank;
    int32_t slot = m->section_start[type] + rank_in_type;
    return slot < m->section_start[type + 1] ? slot : -1;
}

INLINE bool coincident(real r2, double protection) {
    return r2 < (real)(4 * MIN_SEPARATION * MIN_SEPARATION) &&
           sqrt((double)r2) + protection < MIN_SEPARATION;
}

/* The centre's type in a call for derivatives, where only dstd makes it matter. */
INLINE int32_t scale_type(const job *job, const frame_span *frame, int32_t i) {
    if (!has(job, IN_DSTD)) return 0;
    table atype = frame_input(job, frame, IN_ATYPE);
    return read_type(&atype, i);
}

/* The fault of a row in such a call. A virtual atom's nlist does not count. */
INLINE fault_cause row_fault(const job *job, int32_t type, bool leaves_frame) {
    if (type >= job->model.ntypes) return CAUSE_TYPE;
    return type >= 0 && leaves_frame ? CAUSE_LIST_INDEX : CAUSE_NONE;
}

/* A row's share of outputs.statistics; `type` is negative if it has none. */
typedef struct row_moments {
    real sums[ENVMAT_STATISTICS_WIDTH - 1];
    int32_t type;
} row_moments;

#endif
