/* A function of s, with a value for each channel, as a sum of B-splines. */
#ifndef ENVMAT_TABULATE_SPLINE_H
#define ENVMAT_TABULATE_SPLINE_H

#include "models/choice.h"

/* B-splines that are not zero at one s: the degree plus one. */
enum { SPLINE_ORDER = 8 };

/* Atoms closer than 1e-6 are a fault, so s stays below this. */
#define LARGEST_S 1048576.0

/* What the neighbours of one section add. Knots ascend and may repeat. The first
 * SPLINE_ORDER are 0, so an unused slot has the first row of coefficients. The last SPLINE_ORDER
 * are LARGEST_S. For the mixed mode, every knot is a float32 number. */
typedef struct spline {
    int32_t count; /* of B-splines; 0 if the whole section adds nothing */
    int32_t slots; /* those that no neighbour takes are unused */
    pair_rule rule;
    const double *knots;        /* [count + SPLINE_ORDER] */
    const double *coefficients; /* [count][channels] */
} spline;

#endif
