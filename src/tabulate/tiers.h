/* A ranked basis put to use. Its later vectors serve only close neighbours, so their coefficients
 * are made exactly zero for the B-splines of distant ones, and the back ends can skip them. */
#ifndef ENVMAT_TABULATE_TIERS_H
#define ENVMAT_TABULATE_TIERS_H

#include "tabulate/reduce.h"

/* In the reduced descriptor, only the first axis channels may have a part in the model's first. A
 * rotation sees to that among the vectors that are always used. Rotating the others would spread
 * them over all distances, so each has multiples of the first axis vectors taken out instead. */
typedef struct tiered_basis {
    const ranked_basis *ranked;
    int32_t channels, whole, axis; /* the second is the number before the reduction */
    int32_t always;
    double *vectors; /* [channels][whole], orthonormal */
    double *lifts;   /* [channels][axis]: those multiples */
} tiered_basis;

/* Completes a basis of which the first four members are set. */
int evm_tier_basis(tiered_basis *made, arena *scratch, envmat_error *error);

/* Writes [channels][whole]: what each reduced channel stands for. */
void evm_write_basis(const tiered_basis *basis, double *to);

/* Writes the spline's coefficients for the reduced channels, [fit->count][channels]. */
int evm_reduce_spline(const tiered_basis *basis, const fitted_spline *fit, arena *scratch,
                      double *to, envmat_error *error);

#endif
