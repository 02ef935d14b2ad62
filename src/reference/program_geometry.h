/* The steps that read the geometry. Their derivatives come from a complex step. */
#ifndef ENVMAT_REFERENCE_PROGRAM_GEOMETRY_H
#define ENVMAT_REFERENCE_PROGRAM_GEOMETRY_H

#include "models/program.h"
#include "reference/engine.h"

#include <complex.h>
#include <math.h>

#define TINY_STEP 1e-100

static inline double complex plain_switch(const edge_geometry_rules *g, int choice,
                                          double complex r) {
    const double start = g->start[choice], end = g->end[choice];
    if (creal(r) >= end) r = end;
    if (g->exponential) return cexp(-cexp(20 / start * (r - start)));
    const double complex u = creal(r) <= start ? 0 : (r - start) / (end - start);
    return u * u * u * (-6 * u * u + 15 * u - 10) + 1;
}

/* Returns the length. */
static inline double complex stepped(const plain_neighbor *n, int axis, double complex d[3]) {
    for (int a = 0; a < 3; ++a)
        d[a] = n->d[a] + (a == axis) * I * TINY_STEP;
    return csqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
}

static inline void plain_edge(const edge_geometry_rules *g, int32_t type, const plain_neighbor *n,
                              int axis, double complex out[EDGE_COLUMNS]) {
    const double *avg = g->davg + 4 * type, *std = g->dstd + 4 * type;
    double complex d[3];
    const double complex r = stepped(n, axis, d), s = plain_switch(g, EDGE_CHOICE, r),
                         far = r + g->protection;
    out[EDGE_INPUT] = g->by_distance ? r : (s / far - avg[0]) / std[0];
    out[EDGE_SWITCH] = s;
    for (int a = 0; a < 3; ++a)
        out[EDGE_DIRECTION + a] = s * (s * d[a] / (far * far) - avg[1 + a]) / std[1 + a];
}

/* The step is along one of the arms' six coordinates. */
static inline void plain_angle(const edge_geometry_rules *g, const plain_neighbor *first,
                               const plain_neighbor *second, int axis, double complex out[2]) {
    double complex d[3], e[3];
    const double complex r = stepped(first, axis, d), s = stepped(second, axis - 3, e);
    out[ANGLE_COSINE] = (d[0] * e[0] + d[1] * e[1] + d[2] * e[2]) / ((r + 1e-6) * (s + 1e-6)) *
                        (1 - 1e-6) / sqrt(acos(-1));
    out[ANGLE_SWITCH] = plain_switch(g, ARM_CHOICE, r) * plain_switch(g, ARM_CHOICE, s);
}

#endif
