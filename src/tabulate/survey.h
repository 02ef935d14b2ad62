/* A first mesh for a curve, which has its kinks and misses none of its features. */
#ifndef ENVMAT_TABULATE_SURVEY_H
#define ENVMAT_TABULATE_SURVEY_H

#include "tabulate/curve.h"

typedef struct breakpoint {
    double s;
    int32_t knots; /* how often it is a knot: more than once at a kink and at both ends */
} breakpoint;

typedef struct mesh {
    int32_t intervals;
    breakpoint *points; /* [intervals + 1], ascending from 0 to LARGEST_S */
} mesh;

/* No interval is longer than this in log(s + knee), so that a B-spline's coefficient is of the size
 * of G wherever that B-spline counts. */
#define LONGEST_STEP 1.0

/* Takes room for most_splines intervals, and starts the mesh at 0. */
int evm_start_mesh(const curve *c, arena *memory, mesh *m, envmat_error *error);

/* Appends a point, or merges it with the last if they coincide. In the mixed mode it is rounded to
 * float32, but a kink only after the fit, which could not follow a misplaced one. */
int evm_extend_mesh(const curve *c, mesh *m, breakpoint point, envmat_error *error);

int evm_survey_curve(const curve *c, arena *memory, mesh *m, envmat_error *error);

#endif
