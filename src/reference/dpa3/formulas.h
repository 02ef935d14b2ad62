/* The formulas of models/dpa3/family.c for one centre, on a tape. */
#ifndef ENVMAT_REFERENCE_DPA3_FORMULAS_H
#define ENVMAT_REFERENCE_DPA3_FORMULAS_H

#include "reference/dpa3/star.h"

/* A row for the centre, for each edge and for each angle. */
typedef struct features {
    matrix n, e, a;
} features;

typedef struct scene {
    tape *tape;
    const dpa3_model *m;
    const star *star;
} scene;

/* T in the formulas. */
matrix evm_plain_type_features(const scene *s);

features evm_plain_first_features(const scene *s);

/* H in the formulas. */
matrix evm_plain_vectors(const scene *s, matrix x);

/* `atoms` has n for each atom. The last layer may leave e and a as they are if nothing reads them.
 */
features evm_plain_next_features(const scene *s, int32_t depth, features x, matrix atoms);

#endif
