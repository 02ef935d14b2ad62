/* The geometry of a frame's cell, and the checks on it and on atoms. */
#ifndef ENVMAT_COMMON_SEARCH_LATTICE_H
#define ENVMAT_COMMON_SEARCH_LATTICE_H

#include "base/inverse.h"
#include "common/record.h"
#include "common/search/displacement.h"

#define MAX_IMAGES 0x1p20

/* Open axes get unit vectors at right angles to the rest, so that there is always a basis. */
typedef struct lattice {
    double unit[3][3], length[3]; /* the basis, split so that no size of cell overflows */
    double dual[3][3];            /* x . dual[k] is the fractional coordinate k */
    double height[3], inverse_height[3];
    double squareness; /* the volume that the unit vectors span */
    real cell[3][3];   /* zeros on open axes */
    int periodic;
    fault_cause fault;
} lattice;

INLINE double dot(const double a[3], const double b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

INLINE void cross(const double a[3], const double b[3], double product[3]) {
    product[0] = a[1] * b[2] - a[2] * b[1];
    product[1] = a[2] * b[0] - a[0] * b[2];
    product[2] = a[0] * b[1] - a[1] * b[0];
}

/* Returns the old length. A zero vector turns into NaN. */
INLINE double normalize(double v[3]) {
    double largest = fmax(fmax(fabs(v[0]), fabs(v[1])), fabs(v[2]));
    double shrink = inverse(largest);
    for (int c = 0; c < 3; ++c)
        v[c] *= shrink;
    double squared = dot(v, v);
    shrink = inverse_root(squared);
    for (int c = 0; c < 3; ++c)
        v[c] *= shrink;
    return squared * shrink * largest;
}

INLINE void complete_basis(double unit[3][3], int periodic) {
    if (!periodic) {
        unit[0][0] = unit[1][1] = unit[2][2] = 1;
        return;
    }
    for (int k = 0; k < 3; ++k) {
        if (periodic != 1 << k) continue;
        bool along_x = fabs(unit[k][0]) > 0.5;
        double other[3] = {along_x ? 0.0 : 1.0, along_x ? 1.0 : 0.0, 0};
        cross(unit[k], other, unit[(k + 1) % 3]);
        normalize(unit[(k + 1) % 3]);
        periodic |= 1 << (k + 1) % 3;
    }
    for (int k = 0; k < 3; ++k) {
        if (periodic >> k & 1) continue;
        cross(unit[(k + 1) % 3], unit[(k + 2) % 3], unit[k]);
        normalize(unit[k]);
    }
}

INLINE lattice lattice_of(const job *job, const frame_span *frame) {
    lattice l;
    memset(&l, 0, sizeof l);
    l.periodic = frame->natoms ? periodic_axes(job, frame) : 0;
    view cell = frame_input(job, frame, IN_CELL);
    for (int k = 0; k < 3; ++k) {
        l.length[k] = 1;
        if (!(l.periodic >> k & 1)) continue;
        for (int c = 0; c < 3; ++c) {
            l.unit[k][c] = l.cell[k][c] = (real)read_number(&cell, 0, 3 * k + c);
            if (!isfinite(l.cell[k][c])) l.fault = CAUSE_CELL_NOT_FINITE;
        }
        l.length[k] = normalize(l.unit[k]);
    }
    complete_basis(l.unit, l.periodic);

    for (int k = 0; k < 3; ++k)
        cross(l.unit[(k + 1) % 3], l.unit[(k + 2) % 3], l.dual[k]);
    double volume = dot(l.unit[0], l.dual[0]), images = 1;
    l.squareness = fabs(volume);
    for (int k = 0; k < 3; ++k) {
        l.height[k] = l.length[k] * l.squareness * inverse_root(dot(l.dual[k], l.dual[k]));
        l.inverse_height[k] = inverse(l.height[k]);
        double scale = inverse(volume * l.length[k]);
        for (int c = 0; c < 3; ++c)
            l.dual[k][c] *= scale;
        if (l.periodic >> k & 1) images *= 2 * ceil(job->descriptor.rcut * l.inverse_height[k]) + 1;
    }
    /* A singular cell ends up here too, with a height of zero or NaN. */
    if (!l.fault && !(images <= MAX_IMAGES)) l.fault = CAUSE_CELL_THIN;
    return l;
}

enum { VIRTUAL_ATOM = -1, FAULTY_ATOM = -2 };

typedef struct atom {
    alignas(16) real x[3];
    int32_t id; /* the type, or one of the two above; in bin order, the index in the frame */
#if EVM_REAL_BITS == 64
    int32_t padding; /* named, so that vector loads meet no undefined byte */
#endif
} atom;

/* What the grid needs to know of a frame's sound atoms, and the worst fault among the others. */
typedef struct extent {
    double low[3], high[3]; /* fractional */
    fault_key fault;
} extent;

INLINE extent empty_extent(void) {
    extent e = {{DBL_MAX, DBL_MAX, DBL_MAX}, {-DBL_MAX, -DBL_MAX, -DBL_MAX}, 0};
    return e;
}

INLINE void merge_extent(extent *into, const extent *from) {
    for (int k = 0; k < 3; ++k) {
        into->low[k] = MIN(from->low[k], into->low[k]);
        into->high[k] = MAX(from->high[k], into->high[k]);
    }
    into->fault = MAX(from->fault, into->fault);
}

/* Reads and checks atom `i` of a frame, and widens `seen` to hold it. */
INLINE atom load_atom(const job *job, const lattice *l, const view *coord, const view *atype,
                      int32_t i, extent *seen) {
    atom a;
    memset(&a, 0, sizeof a);
    a.id = FAULTY_ATOM;
    if (l->fault) {
        seen->fault = make_fault_key(-1, l->fault);
        return a;
    }
    int32_t type = read_type(atype, i);
    double x[3];
    for (int c = 0; c < 3; ++c)
        x[c] = (real)read_number(coord, i, c);
    if (type < 0) {
        a.id = VIRTUAL_ATOM;
        return a;
    }
    extent own = empty_extent();
    fault_cause cause = CAUSE_NONE;
    for (int k = 0; k < 3; ++k) {
        own.low[k] = own.high[k] = dot(x, l->dual[k]);
        if (l->periodic >> k & 1 && !(fabs(own.low[k] - 0.5) <= MAX_CELLS_OUT + 0.5))
            cause = CAUSE_COORD_FAR;
    }
    if (!isfinite(x[0]) || !isfinite(x[1]) || !isfinite(x[2])) cause = CAUSE_COORD_NOT_FINITE;
    if (type >= job->descriptor.ntypes) cause = CAUSE_TYPE;
    if (cause) {
        seen->fault = MAX(make_fault_key(i, cause), seen->fault);
        return a;
    }
    merge_extent(seen, &own);
    for (int c = 0; c < 3; ++c)
        a.x[c] = (real)x[c];
    a.id = type;
    return a;
}

#endif
