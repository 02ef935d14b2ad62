/* A member of this family as it lies on a GPU. */
#ifndef ENVMAT_CUDA_DPA4C_PACKED_H
#define ENVMAT_CUDA_DPA4C_PACKED_H

#include "common/dpa4c/zbl.h"
#include "cuda/dense/pack_polynomials.h"
#include "cuda/potential/packed.h"
#include "models/dpa4c/prepared.h"

/* From edges to moments, in numbers of one type. */
typedef struct edge_tables {
    moment_layout layout;
    int32_t ntypes, pieces; /* a piece of zeros follows those, for edges that add nothing */
    double rcut, inverse_rcut;
    piece_index index;
    const void *channels;   /* [piece][term][channel] */
    const void *modes;      /* [modes / QUAD][term][piece][QUAD] */
    const void *pairs;      /* [centre type][neighbour type][row][channel] */
    const pair_rule *rules; /* null if all are normal */
} edge_tables;

/* From moments to the fitting network's inputs, likewise. */
typedef struct input_tables {
    packed_polynomials invariants;
    const void *centre_inputs; /* [type][channel] */
    int32_t channels;
    parameter_set fparam, aparam;
} input_tables;

/* What is added to the network's energy. */
typedef struct energy_terms {
    const double *bias;
    const int32_t *fitting_of;
    zbl_term zbl;
} energy_terms;

/* This struct is in host memory, and what it points to is on the device. */
typedef struct packed_dpa4c {
    packed_header header;
    edge_tables edges;
    input_tables inputs;
    packed_network fitting;
    energy_terms terms;
    float crowding_limit;
    /* In float64, for centres that are set aside. */
    edge_tables exact_edges;
    input_tables exact_inputs;
    const network *trained;
} packed_dpa4c;

#endif
