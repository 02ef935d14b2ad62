/* STEP_EDGES and STEP_ANGLES, and their adjoints. */
#ifndef ENVMAT_CPU_PROGRAM_GEOMETRY_H
#define ENVMAT_CPU_PROGRAM_GEOMETRY_H

#include "common/program/geometry.h"
#include "cpu/program/rows.h"

static void run_edges(const row_span *span, int32_t number, bool back) {
    const term own = {.tensor = number};
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    for (int32_t k = 0; k < span->count[DOMAIN_EDGES]; ++k, y += PROGRAM_PADDING) {
        double columns[EDGE_COLUMNS];
        for (int n = 0; n < EDGE_COLUMNS; ++n)
            columns[n] = back ? (double)y[n] : 0;
        measure_edge(&span->packed->program->geometry, span->nodes->type, &span->edges[k], columns,
                     back);
        for (int n = 0; n < EDGE_COLUMNS && !back; ++n)
            y[n] = (real)columns[n];
    }
}

/* `arms` is scratch. */
static void run_angles(const row_span *span, int32_t number, arm *arms, bool back) {
    const int64_t count = span->count[DOMAIN_ARMS];
    const term own = {.tensor = number};
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    for (int32_t j = 0; j < count; ++j)
        arms[j] = arm_along(&span->packed->program->geometry, &span->edges[j]);
    for (int32_t j = 0; j < count; ++j) {
        double pulls[ARM_PULLS] = {0};
        for (int32_t k = 0; k < count; ++k) {
            real *row = y + (j * count + k) * PROGRAM_PADDING,
                 *mirror = y + (k * count + j) * PROGRAM_PADDING;
            if (back) {
                pull_by_angles(pulls, &arms[k], (double)(row[ANGLE_COSINE] + mirror[ANGLE_COSINE]),
                               (double)(row[ANGLE_SWITCH] + mirror[ANGLE_SWITCH]));
                continue;
            }
            row[ANGLE_COSINE] = (real)angle_cosine(&arms[j], &arms[k]);
            row[ANGLE_SWITCH] = (real)(arms[j].weight.value * arms[k].weight.value);
        }
        if (back) pull_arm(&span->edges[j], &arms[j], pulls);
    }
}

#endif
