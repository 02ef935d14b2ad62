/* A ranked basis put to use. Its later vectors serve only close neighbours, so their coefficients
 * are made exactly zero for the B-splines of distant ones, and the back ends can skip them. */
#ifndef ENVMAT_TABULATE_TIERS_H
#define ENVMAT_TABULATE_TIERS_H

#include "tabulate/reduce.h"

/* In the reduced descriptor, only the first axis channels may have a part in the model's first. A
 * rotation sees to that among the vectors that are always used. Rotating the others would spread
 * them over all distances, so each has multiples of the first axis vectors taken out instead. */
typedef struct tiered_basis {
    const model_part *part;
    const ranked_basis *ranked;
    int32_t channels, always;
    double *vectors; /* [channels][the part's own], orthonormal */
    double *lifts;   /* [channels][axis]: those multiples */
} tiered_basis;

int evm_tier_basis(const model_part *p, const ranked_basis *ranked, int32_t channels,
                   arena *scratch, tiered_basis *made, envmat_error *error);

/* Writes [channels][the part's own]: what each reduced channel stands for. */
void evm_write_basis(const tiered_basis *basis, double *to);

/* Writes the spline's coefficients for the reduced channels, [fit->count][channels]. */
int evm_reduce_spline(const tiered_basis *basis, const fitted_spline *fit, arena *scratch,
                      double *to, envmat_error *error);

/* Writes the part's onsets, from the coefficients of all its types. */
void evm_find_onsets(const tabulated_part *part, double *onsets);

#endif
