/* What the reference asks of a family: one centre's energy, from the networks as they were trained.
 */
#ifndef ENVMAT_REFERENCE_ENGINE_H
#define ENVMAT_REFERENCE_ENGINE_H

#include "models/model.h"

typedef struct plain_neighbor {
    double d[3];
    int32_t type;
    uint32_t chosen;    /* a bit for each of the model's choices that takes it */
    double gradient[3]; /* out, from zero: of the centre's energy with respect to d */
    double shared[3];   /* out, from zero: the part of that whose atom_virial goes to the centre */
} plain_neighbor;

typedef struct plain_centre {
    int32_t type, count;
    plain_neighbor *neighbors;
    const double *fparam, *aparam; /* as the user gives them, or the model's default */
    double *descriptor;            /* out, or null */
} plain_centre;

typedef struct reference_engine {
    int64_t (*scratch_doubles)(const envmat_model *model);
    double (*energy)(const envmat_model *model, const plain_centre *centre, double *scratch);
} reference_engine;

extern const reference_engine evm_reference_deeppot_se;

#endif
