/* A centre's energy from the networks themselves, in float64 and without the pair table. It serves
 * to measure the tables, and on the CPU for centres that are too crowded for them. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_DIRECT_H
#define ENVMAT_MODELS_DEEPPOT_SE_DIRECT_H

#include "models/deeppot_se/attended.h"
#include "models/run_head.h"

typedef struct direct_part {
    double *G, *dG;   /* [slot][channels], with respect to s; a last row for the unused slots */
    double *A, *by_A; /* [4][channels] */
    char *tape;       /* of attention layers */
} direct_part;

typedef struct direct_scratch {
    direct_part parts[MOST_PARTS];
    double *input, *by_input, *network;
    double (*vectors)[3], (*by_vectors)[3];
    attended_room attended;
    size_t bytes;
} direct_scratch;

/* Scratch for a centre with up to `most` neighbours. With a null base it gives only the bytes. */
direct_scratch evm_lay_out_direct(const deeppot_model *m, int32_t most, void *base);

/* Each may be null. */
typedef struct centre_arrays {
    const double *fparam, *aparam; /* as the user gives them; null for the model's default */
    const double *weights;         /* of the values, as in head_run */
    double *descriptor, *values;   /* out */
} centre_arrays;

/* The neighbours come in any order. Allocates nothing. */
double evm_direct_energy(const deeppot_model *model, int32_t type, model_neighbor *neighbors,
                         int32_t count, centre_arrays arrays, void *scratch);

/* Runs a fitting network, with the model's head, on the scratch's input and vectors. */
double evm_direct_fit(const deeppot_model *model, const network *net, int32_t type,
                      centre_arrays arrays, const direct_scratch *s);

#endif
