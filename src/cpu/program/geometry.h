/* STEP_EDGES and STEP_ANGLES, and their adjoints, in float64. */
#ifndef ENVMAT_CPU_PROGRAM_GEOMETRY_H
#define ENVMAT_CPU_PROGRAM_GEOMETRY_H

#include "base/sloped.h"
#include "cpu/program/rows.h"

#include <math.h>

static sloped switch_at(const edge_geometry_rules *g, int choice, double r) {
    const double start = g->start[choice], end = g->end[choice];
    if (g->exponential) {
        const double rate = 20 / start, inner = exp(rate * (MIN(r, end) - start)),
                     value = exp(-inner);
        return (sloped){value, r < end && value > 0 ? -rate * inner * value : 0};
    }
    const double u = MIN(MAX((r - start) / (end - start), 0), 1), v = 1 - u;
    return (sloped){v * v * v * (1 + u * (3 + 6 * u)), -30 * u * u * v * v / (end - start)};
}

INLINE double edge_length(const graph_edge *e) {
    return sqrt(e->d[0] * e->d[0] + e->d[1] * e->d[1] + e->d[2] * e->d[2]);
}

static void run_edges(const row_span *span, int32_t number, bool back) {
    const edge_geometry_rules *g = &span->packed->program->geometry;
    const double *avg = g->davg + 4 * span->nodes->type, *std = g->dstd + 4 * span->nodes->type;
    const term own = {.tensor = number};
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    for (graph_edge *e = span->edges; e < span->edges + span->count[DOMAIN_EDGES];
         ++e, y += PROGRAM_PADDING) {
        const double r = edge_length(e), near = 1 / (r + g->protection);
        const sloped s = switch_at(g, EDGE_CHOICE, r);
        /* em is (radial, angular d). */
        const sloped radial = {s.value * near, (s.slope - s.value * near) * near};
        const sloped angular = {radial.value * near, (radial.slope - radial.value * near) * near};
        if (!back) {
            y[EDGE_INPUT] = (real)(g->by_distance ? r : (radial.value - avg[0]) / std[0]);
            y[EDGE_SWITCH] = (real)s.value;
            for (int a = 0; a < 3; ++a)
                y[EDGE_DIRECTION + a] =
                    (real)(s.value * (angular.value * e->d[a] - avg[1 + a]) / std[1 + a]);
            continue;
        }
        double by_r = (double)y[EDGE_INPUT] * (g->by_distance ? 1 : radial.slope / std[0]) +
                      (double)y[EDGE_SWITCH] * s.slope;
        for (int a = 0; a < 3; ++a) {
            const double by = (double)y[EDGE_DIRECTION + a] / std[1 + a];
            by_r += by * (s.slope * (angular.value * e->d[a] - avg[1 + a]) +
                          s.value * angular.slope * e->d[a]);
            e->gradient[a] += by * s.value * angular.value;
        }
        for (int a = 0; a < 3; ++a)
            e->gradient[a] += by_r * e->d[a] / r;
    }
}

typedef struct arm {
    double u[3], r; /* u is a little short of a unit vector */
    sloped weight;
} arm;

#define ARM_MARGIN 1e-6
#define COSINE_FACTOR ((1 - 1e-6) * 0.56418958354775628695) /* the second is 1 / sqrt(pi) */

/* `arms` is scratch. */
static void run_angles(const row_span *span, int32_t number, arm *arms, bool back) {
    const int64_t count = span->count[DOMAIN_ARMS];
    const term own = {.tensor = number};
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    for (int32_t j = 0; j < count; ++j) {
        const double r = edge_length(&span->edges[j]), *d = span->edges[j].d,
                     scale = 1 / (r + ARM_MARGIN);
        arms[j] = (arm){{d[0] * scale, d[1] * scale, d[2] * scale},
                        r,
                        switch_at(&span->packed->program->geometry, ARM_CHOICE, r)};
    }
    for (int32_t j = 0; j < count; ++j) {
        const arm first = arms[j];
        double by_u[3] = {0}, by_weight = 0, along = 0;
        for (int32_t k = 0; k < count; ++k) {
            real *row = y + (j * count + k) * PROGRAM_PADDING,
                 *mirror = y + (k * count + j) * PROGRAM_PADDING;
            const double *u = arms[k].u;
            if (!back) {
                row[ANGLE_COSINE] = (real)(COSINE_FACTOR * (first.u[0] * u[0] + first.u[1] * u[1] +
                                                            first.u[2] * u[2]));
                row[ANGLE_SWITCH] = (real)(first.weight.value * arms[k].weight.value);
                continue;
            }
            for (int a = 0; a < 3; ++a)
                by_u[a] +=
                    COSINE_FACTOR * (double)(row[ANGLE_COSINE] + mirror[ANGLE_COSINE]) * u[a];
            by_weight += (double)(row[ANGLE_SWITCH] + mirror[ANGLE_SWITCH]) * arms[k].weight.value;
        }
        for (int a = 0; a < 3; ++a)
            along += by_u[a] * first.u[a];
        const double scale = 1 / (first.r + ARM_MARGIN),
                     by_r = by_weight * first.weight.slope - along * scale;
        for (int a = 0; a < 3 && back; ++a)
            span->edges[j].gradient[a] += by_u[a] * scale + by_r * span->edges[j].d[a] / first.r;
    }
}

#endif
