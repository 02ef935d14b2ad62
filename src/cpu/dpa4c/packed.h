/* A prepared model, laid out for one number type and instruction set. */
#ifndef ENVMAT_CPU_DPA4C_PACKED_H
#define ENVMAT_CPU_DPA4C_PACKED_H

#include "cpu/dense/head.h"
#include "cpu/dense/polynomials.h"
#include "cpu/dpa4c/networks.h"

enum { PIECE_TERMS = SINGLE_PRECISION ? COARSE_TERMS : FINE_TERMS };

typedef real quad VECTOR(QUAD * sizeof(real));

/* The first layer's inputs. */
enum { INVARIANTS_SLAB, REST_SLAB, SLABS };

typedef struct packed_dpa4c {
    dpa4c_header base;
    const dpa4c_model *trained;
    moment_layout layout;
    int32_t spans; /* vectors that the channels fill */
    piece_index index;
    const wide *channel_table; /* [piece][span][PIECE_TERMS] */
    const quad *mode_table;    /* [piece][modes / QUAD][PIECE_TERMS] */
    const wide *pairs;         /* [centre type][neighbour type][span][row] */
    packed_polynomials invariants;
    const real *centre_inputs;
    dense_network fitting;
    const double *readout;
    double readout_bias;
    dense_head head; /* in place of those two, in a model that gives values */
    float crowding_limit;
} packed_dpa4c;

extern const dpa4c_networks VARIANT(evm_cpu_dpa4c_networks);
dpa4c_header *VARIANT(evm_cpu_pack_dpa4c)(const prepared_dpa4c *prepared, int64_t *table_bytes);

#endif
