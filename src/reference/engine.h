/* What the reference asks of a family: the centres' energies, from the networks as they were
 * trained. */
#ifndef ENVMAT_REFERENCE_ENGINE_H
#define ENVMAT_REFERENCE_ENGINE_H

#include "models/model.h"

typedef struct plain_neighbor {
    double d[3];
    int32_t type;
    int32_t source;     /* the atom whose messages it passes on */
    uint32_t chosen;    /* a bit for each of the model's choices that takes it */
    double gradient[3]; /* out, from zero: of the centre's energy with respect to d */
    double shared[3];   /* out, from zero: the part of that whose atom_virial goes to the centre */
} plain_neighbor;

typedef struct plain_centre {
    int32_t type, count;
    plain_neighbor *neighbors;
    const double *fparam, *aparam; /* as the user gives them, or the model's default */
    electronic_state state;
    double *descriptor;    /* out, or null */
    const double *weights; /* of the values, if the model gives those; null for zeros */
    double *values;        /* out, from zero */
} plain_centre;

/* The fitting network's inputs that follow the descriptor. */
static inline void evm_plain_parameters(const envmat_model *m, const plain_centre *c, double *to) {
    for (int32_t k = 0; k < m->fparam.count; ++k)
        *to++ = (c->fparam[k] - m->fparam.mean[k]) * m->fparam.scale[k];
    for (int32_t k = 0; k < m->aparam.count; ++k)
        *to++ = (c->aparam[k] - m->aparam.mean[k]) * m->aparam.scale[k];
}

/* A centre whose type is negative takes no part. */
typedef struct plain_frame {
    int32_t ncentres, natoms;
    plain_centre *centres; /* the neighbours' gradients are of the whole system's energy */
    double *energies;      /* out */
    void (*exchange)(void *context, const envmat_exchange *what); /* or null */
    void *exchange_context;
} plain_frame;

/* A family has the first two, or if its atoms pass messages, the last. */
typedef struct reference_engine {
    int64_t (*scratch_doubles)(const envmat_model *model);
    double (*energy)(const envmat_model *model, const plain_centre *centre, double *scratch);
    int (*frame_energies)(const envmat_model *model, const plain_frame *frame, envmat_error *error);
} reference_engine;

extern const reference_engine evm_reference_deeppot_se, evm_reference_dpa4c, evm_reference_dpa3;

#endif
