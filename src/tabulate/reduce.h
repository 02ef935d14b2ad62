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

/* Splines that are to share a basis. */
typedef struct basis_demand {
    const fitted_spline *fits;
    int32_t nfits, channels;
    double slack;        /* the length that the basis may leave of a row of their profiles */
    double largest_lift; /* see tiers.h */
    /* A tier serves the neighbours up to some s. These descend. */
    const double *tier_s;
    int32_t ntiers;
} basis_demand;

/* basis->vectors is the caller's. */
int evm_rank_basis(const basis_demand *d, arena *scratch, ranked_basis *basis, envmat_error *error);

#endif
