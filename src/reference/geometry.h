/* A frame as the reference reads it. */
#ifndef ENVMAT_REFERENCE_GEOMETRY_H
#define ENVMAT_REFERENCE_GEOMETRY_H

#include "reference/formulas.h"

typedef struct geometry {
    const job *job;
    view coord, atype;
    int periodic;
    real cell[3][3];
    double dual[3][3]; /* x . dual[k] counts cells along a periodic axis */
    double reach[3];   /* rcut / height */
    fault_cause fault;
} geometry;

INLINE long double inner(const long double a[3], const long double b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline void remove_part_along(long double v[3], const long double along[3]) {
    long double squared = inner(along, along), factor = squared > 0 ? inner(v, along) / squared : 0;
    for (int c = 0; c < 3; ++c)
        v[c] -= factor * along[c];
}

static inline geometry geometry_of(const job *job, const frame_span *frame) {
    geometry g = {.job = job,
                  .coord = frame_input(job, frame, IN_COORD),
                  .atype = frame_input(job, frame, IN_ATYPE),
                  .periodic = frame->natoms ? periodic_axes(job, frame) : 0};
    view cell = frame_input(job, frame, IN_CELL);
    for (int k = 0; k < 3; ++k)
        for (int c = 0; c < 3 && g.periodic >> k & 1; ++c) {
            g.cell[k][c] = (real)read_number(&cell, 0, 3 * k + c);
            if (!isfinite(g.cell[k][c])) g.fault = CAUSE_CELL_NOT_FINITE;
        }
    double images = 1;
    for (int k = 0; k < 3; ++k) {
        if (!(g.periodic >> k & 1)) continue;
        /* The height is the part of row k that is at right angles to the other two. */
        long double rows[3][3];
        for (int n = 0; n < 3; ++n)
            for (int c = 0; c < 3; ++c)
                rows[n][c] = g.cell[(k + n) % 3][c];
        remove_part_along(rows[2], rows[1]);
        for (int pass = 0; pass < 2; ++pass) {
            remove_part_along(rows[0], rows[1]);
            remove_part_along(rows[0], rows[2]);
        }
        long double squared = inner(rows[0], rows[0]);
        for (int c = 0; c < 3; ++c)
            g.dual[k][c] = (double)(rows[0][c] / squared);
        g.reach[k] = job->descriptor.rcut / (double)sqrtl(squared);
        images *= 2 * ceil(g.reach[k]) + 1;
    }
    if (!g.fault && !(images <= 0x1p20)) g.fault = CAUSE_CELL_THIN;
    return g;
}

INLINE int32_t type_of(const geometry *g, int32_t i) {
    return read_type(&g->atype, i);
}

INLINE real position(const geometry *g, int32_t i, int c) {
    return (real)read_number(&g->coord, i, c);
}

INLINE double fraction(const geometry *g, int32_t i, int k) {
    return position(g, i, 0) * g->dual[k][0] + position(g, i, 1) * g->dual[k][1] +
           position(g, i, 2) * g->dual[k][2];
}

static inline fault_cause atom_fault(const geometry *g, int32_t i) {
    if (type_of(g, i) < 0) return CAUSE_NONE;
    if (type_of(g, i) >= g->job->descriptor.ntypes) return CAUSE_TYPE;
    for (int c = 0; c < 3; ++c)
        if (!isfinite(position(g, i, c))) return CAUSE_COORD_NOT_FINITE;
    for (int k = 0; k < 3; ++k)
        if (!(fraction(g, i, k) >= -MAX_CELLS_OUT && fraction(g, i, k) <= MAX_CELLS_OUT + 1))
            return CAUSE_COORD_FAR;
    return CAUSE_NONE;
}

/* Virtual atoms, and atoms at fault, are nobody's neighbours. */
INLINE bool is_sound(const geometry *g, int32_t i) {
    return type_of(g, i) >= 0 && !atom_fault(g, i);
}

#endif
