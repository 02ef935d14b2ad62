/* DPA-3 as it was trained. family.c has the formulas. */
#ifndef ENVMAT_MODELS_DPA3_MODEL_H
#define ENVMAT_MODELS_DPA3_MODEL_H

#include "models/model.h"
#include "models/network.h"

enum { MOST_MESSAGES = 5 };

/* The numbers of the two choices. */
enum { DPA3_EDGES, DPA3_ARMS };

/* x weight + bias. */
typedef struct affine {
    int32_t inputs, outputs;
    const double *weight, *bias;
} affine;

typedef struct dpa3_layer {
    affine node_self, node_moments;
    affine messages[MOST_MESSAGES], edge_self; /* take the centre, the neighbour and the edge */
    affine angle_message, angle_self;          /* take the angle, the centre and both arms */
    affine edge_angle;
    const double *node_mix, *edge_mix, *angle_mix; /* a row for the old value and each update */
} dpa3_layer;

typedef struct dpa3_model {
    envmat_model base;
    neighbor_choice choices[2];
    double rcut_smth[2], protection;
    const double *davg, *dstd; /* [ntypes][4] */
    int32_t exponential, by_distance;
    int32_t node_width, edge_width, angle_width; /* the last is 0 without angles */
    int32_t nlayers, nmessages, axis;
    int32_t smooth, sequential, shows_type;
    double edge_slots, arm_slots; /* by which sums are divided */
    enum activation activation;
    double threshold;
    const double *type_embedding, *charges, *multiplicities;
    affine edge_embedding, angle_embedding;
    const dpa3_layer *layers;
    const network *fitting;
    const int32_t *fitting_of; /* for each type 0, or -1 without a network */
    const double *energy_bias;
} dpa3_model;

/* Those that its head takes. */
INLINE int32_t count_vectors(const dpa3_model *m) {
    return m->base.head.form == HEAD_PLAIN ? 0 : m->edge_width;
}

/* Gives the model its program, for the fast paths. */
int evm_wire_dpa3(dpa3_model *m, struct arena_block **memory, envmat_error *error);

#endif
