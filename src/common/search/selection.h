/* The rules that the fast searches share: which neighbour gets which slot. */
#ifndef ENVMAT_COMMON_SEARCH_SELECTION_H
#define ENVMAT_COMMON_SEARCH_SELECTION_H

#include "common/search/grid.h"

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
INLINE bool is_selected(const descriptor *desc, int32_t type, int32_t rank_in_type, int32_t rank) {
    if (desc->selection != ENVMAT_SELECT_BY_TYPE) return rank < desc->nnei;
    return rank_in_type < desc->section_start[type + 1] - desc->section_start[type];
}

/* A selected neighbour's slot; -1 if pooling leaves its section too small. */
INLINE int32_t slot_of(const descriptor *desc, int32_t type, int32_t rank_in_type, int32_t rank) {
    if (desc->selection == ENVMAT_SELECT_MIXED) return rank;
    int32_t slot = desc->section_start[type] + rank_in_type;
    return slot < desc->section_start[type + 1] ? slot : -1;
}

/* Whether `count` neighbours of that type all get slots, in a row of at most nnei. */
INLINE bool section_holds(const descriptor *desc, int32_t type, int32_t count) {
    return desc->selection == ENVMAT_SELECT_MIXED ||
           count <= desc->section_start[type + 1] - desc->section_start[type];
}

/* Where a hash set of `size` places first looks for an atom. */
INLINE uint32_t hash_place(int32_t index, uint32_t size) {
    return (uint32_t)((uint64_t)((uint32_t)index * 0x9E3779B1U) * size >> 32);
}

INLINE bool coincident(real r2, double protection) {
    return r2 < (real)(4 * MIN_SEPARATION * MIN_SEPARATION) &&
           sqrt((double)r2) + protection < MIN_SEPARATION;
}

/* Atoms that lie on each other would each go through all the others. So whenever a row overflows,
 * its centre looks for a twin, among the neighbours so far and among the next atoms by number. If
 * there is one, the row is at fault whatever else it holds, and its search ends. */
enum { TWIN_TRIES = 32 };

INLINE int32_t twin_candidate(int32_t centre, uint32_t turn, int32_t natoms) {
    return (int32_t)(((uint32_t)centre + 1 + turn) % (uint32_t)natoms);
}

INLINE real plain_r2(const atom *to, const atom *from) {
    const real d[3] = {to->x[0] - from->x[0], to->x[1] - from->x[1], to->x[2] - from->x[2]};
    return SQUARED_LENGTH(d);
}

#endif
