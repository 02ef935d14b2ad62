/* Fewer channels for the same model: an embedding's values and slopes lie close to a subspace. */
#ifndef ENVMAT_TABULATE_REDUCE_H
#define ENVMAT_TABULATE_REDUCE_H

#include "tabulate/spline_fit.h"

typedef struct ranked_basis {
    /* [channels][channels]: orthonormal rows, in order of need; zeros once nothing is left */
    double *vectors;
    int32_t needed;   /* rows that are good enough */
    int32_t always;   /* those that distant neighbours need; the others follow in tiers */
    double for_tiers; /* the length that a tier may leave of a row of the profiles */
    double largest_lift;
} ranked_basis;

/* `fits` are the splines of one centre type. basis->vectors is the caller's. */
int evm_rank_basis(const model_part *p, const fitted_spline *fits, const mode_limits *limits,
                   arena *scratch, ranked_basis *basis, envmat_error *error);

/* Gives the weights with which the first fitting layer takes the part's reduced D. `folded`
 * starts as zeros. */
int evm_fold_basis(const model_part *p, const double *basis, int32_t channels, const layer *first,
                   double *folded, arena *scratch, envmat_error *error);

#endif
