/* The formulas of STEP_EDGES and STEP_ANGLES, and their adjoints, in float64. */
#ifndef ENVMAT_COMMON_PROGRAM_GEOMETRY_H
#define ENVMAT_COMMON_PROGRAM_GEOMETRY_H

#include "base/sloped.h"
#include "common/edges/graph.h"
#include "models/program.h"

INLINE sloped switch_at(const edge_geometry_rules *g, int choice, double r) {
    const double start = g->start[choice], end = g->end[choice];
    if (g->exponential) {
        const double rate = 20 / start, inner = exp(rate * (MIN(r, end) - start)),
                     value = exp(-inner);
        const sloped s = {value, r < end && value > 0 ? -rate * inner * value : 0};
        return s;
    }
    const double u = MIN(MAX((r - start) / (end - start), 0), 1), v = 1 - u;
    const sloped s = {v * v * v * (1 + u * (3 + 6 * u)), -30 * u * u * v * v / (end - start)};
    return s;
}

INLINE double edge_length(const graph_edge *e) {
    return sqrt(e->d[0] * e->d[0] + e->d[1] * e->d[1] + e->d[2] * e->d[2]);
}

/* Sets the edge's columns `y`; or on the way back, adds what their gradients give to its own. */
INLINE void measure_edge(const edge_geometry_rules *g, int32_t type, graph_edge *e,
                         double y[EDGE_COLUMNS], bool back) {
    const double *avg = g->davg + 4 * type, *std = g->dstd + 4 * type;
    const double r = edge_length(e), near = 1 / (r + g->protection);
    const sloped s = switch_at(g, EDGE_CHOICE, r);
    /* em is (radial, angular d). */
    const sloped radial = {s.value * near, (s.slope - s.value * near) * near};
    const sloped angular = {radial.value * near, (radial.slope - radial.value * near) * near};
    if (!back) {
        y[EDGE_INPUT] = g->by_distance ? r : (radial.value - avg[0]) / std[0];
        y[EDGE_SWITCH] = s.value;
        for (int a = 0; a < 3; ++a)
            y[EDGE_DIRECTION + a] = s.value * (angular.value * e->d[a] - avg[1 + a]) / std[1 + a];
        return;
    }
    double by_r =
        y[EDGE_INPUT] * (g->by_distance ? 1 : radial.slope / std[0]) + y[EDGE_SWITCH] * s.slope;
    for (int a = 0; a < 3; ++a) {
        const double by = y[EDGE_DIRECTION + a] / std[1 + a];
        by_r += by * (s.slope * (angular.value * e->d[a] - avg[1 + a]) +
                      s.value * angular.slope * e->d[a]);
        e->gradient[a] += by * s.value * angular.value;
    }
    for (int a = 0; a < 3; ++a)
        e->gradient[a] += by_r * e->d[a] / r;
}

typedef struct arm {
    double u[3], r; /* u is a little short of a unit vector */
    sloped weight;
} arm;

#define ARM_MARGIN 1e-6
#define COSINE_FACTOR ((1 - 1e-6) * 0.56418958354775628695) /* the second is 1 / sqrt(pi) */

INLINE arm arm_along(const edge_geometry_rules *g, const graph_edge *e) {
    const double r = edge_length(e), scale = 1 / (r + ARM_MARGIN);
    const arm made = {
        {e->d[0] * scale, e->d[1] * scale, e->d[2] * scale}, r, switch_at(g, ARM_CHOICE, r)};
    return made;
}

INLINE double angle_cosine(const arm *a, const arm *b) {
    return COSINE_FACTOR * (a->u[0] * b->u[0] + a->u[1] * b->u[1] + a->u[2] * b->u[2]);
}

/* The gradient of an arm's u, and then of its weight. */
enum { ARM_PULLS = 4 };

/* Adds what the two angles between an arm and `other` give it. */
INLINE void pull_by_angles(double pulls[ARM_PULLS], const arm *other, double by_cosines,
                           double by_switches) {
    for (int a = 0; a < 3; ++a)
        pulls[a] += COSINE_FACTOR * by_cosines * other->u[a];
    pulls[3] += by_switches * other->weight.value;
}

INLINE void pull_arm(graph_edge *e, const arm *own, const double pulls[ARM_PULLS]) {
    const double along = pulls[0] * own->u[0] + pulls[1] * own->u[1] + pulls[2] * own->u[2];
    const double scale = 1 / (own->r + ARM_MARGIN),
                 by_r = pulls[3] * own->weight.slope - along * scale;
    for (int a = 0; a < 3; ++a)
        e->gradient[a] += pulls[a] * scale + by_r * e->d[a] / own->r;
}

#endif
