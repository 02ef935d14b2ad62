/* A centre's energy from the networks themselves, in float64 and without the pair table. It serves
 * to measure the tables, and on the CPU for centres that are too crowded for them. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_DIRECT_H
#define ENVMAT_MODELS_DEEPPOT_SE_DIRECT_H

#include "models/deeppot_se/attended.h"

typedef struct direct_part {
    double *G, *dG;   /* [slot][channels], with respect to s; a last row for the unused slots */
    double *A, *by_A; /* [4][channels] */
    char *tape;       /* of attention layers */
} direct_part;

typedef struct direct_scratch {
    direct_part parts[MOST_PARTS];
    double *input, *by_input, *network;
    attended_room attended;
    size_t bytes;
} direct_scratch;

/* Scratch for a centre with up to `most` neighbours. With a null base it gives only the bytes. */
direct_scratch evm_lay_out_direct(const deeppot_model *m, int32_t most, void *base);

/* The neighbours come in any order. fparam and aparam are as the user gives them, or null for the
 * model's default. `descriptor` may be null. Allocates nothing. */
double evm_direct_energy(const deeppot_model *model, int32_t type, model_neighbor *neighbors,
                         int32_t count, const double *fparam, const double *aparam,
                         double *descriptor, void *scratch);

#endif
