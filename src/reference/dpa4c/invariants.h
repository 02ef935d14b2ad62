/* The angular half of the descriptor, by its definition. */
#ifndef ENVMAT_REFERENCE_DPA4C_INVARIANTS_H
#define ENVMAT_REFERENCE_DPA4C_INVARIANTS_H

#include "models/dpa4c/model.h"

#include <complex.h>

enum { ORDERS = 2 * MOST_DEGREE + 1 };

/* [degree][order][channel] */
typedef double plain_moments[MOST_DEGREE + 1][ORDERS][WIDEST_SCALARS];

/* The real solid harmonics in Racah's norm, by ascending order, but x, y, z for degree 1. They take
 * complex numbers, whose imaginary parts carry derivatives. */
void evm_plain_harmonics(const double complex u[3], double complex Y[MOST_DEGREE + 1][ORDERS]);

typedef struct plain_invariants {
    plain_moments moments, aligned, probed;
    plain_moments by_moments, by_aligned, by_probed;
} plain_invariants;

/* Writes the invariants of `moments` to `values`, and returns how many there are. Given the
 * energy's gradient with respect to them, it also fills by_moments. */
int32_t evm_plain_invariants(const dpa4c_model *m, plain_invariants *s, double *values,
                             const double *by_values);

#endif
