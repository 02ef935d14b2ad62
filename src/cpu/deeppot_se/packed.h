/* A tabulated model, laid out for one number type and instruction set. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_PACKED_H
#define ENVMAT_CPU_DEEPPOT_SE_PACKED_H

#include "cpu/deeppot_se/networks.h"
#include "cpu/dense/product.h"

/* A stretch of s on which each B-spline is one polynomial. */
typedef struct piece {
    double end, middle, inverse_radius;
    int32_t row; /* of the moments, for the first B-spline that is not zero here */
} piece;

/* [power][B-spline], in (s - middle) inverse_radius, which runs from -1 to 1. */
typedef real piece_basis[SPLINE_ORDER][SPLINE_ORDER];

/* The guide has equal cells in the bits of s + GUIDE_OFFSET, and names the first piece of each. */
#define GUIDE_OFFSET 0x1p-5

INLINE uint64_t guide_key(double s) {
    double values[2] = {s + GUIDE_OFFSET, GUIDE_OFFSET};
    uint64_t bits[2];
    memcpy(bits, values, sizeof bits);
    return bits[0] - bits[1];
}

/* A section whose neighbours add nothing has a basis of zeros. */
typedef struct packed_section {
    const int32_t *guide;
    uint32_t last_cell, shift;
    int32_t first_row;       /* of the moments */
    int32_t home;            /* the section that loses an unused slot to a neighbour, or -1 */
    matrix to_A, to_moments; /* the coefficients, transposed and as they are */
} packed_section;

/* The first layer takes its inputs in slabs, so that they never leave the cache. A slab holds the
 * rows of D for some of a part's channels or, if it has none, parameters. */
typedef struct slab {
    int32_t part;
    int32_t first_input, inputs;
    int32_t first_channel, end_channel;
} slab;

typedef struct packed_weights {
    matrix forward, backward;
} packed_weights;

typedef struct packed_layer {
    packed_weights weights; /* the first layer's are by slab */
    const real *bias, *timestep;
    int32_t inputs, outputs;
    activation activation;
    bool skip;
    real threshold;
} packed_layer;

/* What a part has for one type of centre. */
typedef struct packed_tables {
    double scale[4], offset[4];
    const packed_section *sections;
    const piece *pieces;
    const piece_basis *bases;
    const real *empty_A; /* [channels][4], of a centre without neighbours */
    matrix to_model_A;
} packed_tables;

typedef struct packed_part {
    int32_t channels, axis, nsections;
    bool symmetric;      /* the leading block of D is given by its lower triangle */
    int32_t moment_rows; /* of the largest type */
    const packed_tables *types;
    bool reduced;
    int32_t always;       /* channels that are in use whatever the neighbours */
    const double *onsets; /* as in tabulated_part */
} packed_part;

typedef struct packed_fitting {
    const packed_layer *layers;         /* null without a network */
    const packed_weights *slab_weights; /* [nslabs] */
    const double *readout;
    double bias;
} packed_fitting;

typedef struct packed_model {
    packed_header header;
    const envmat_model *trained;
    int32_t most_slots; /* at once */
    int32_t nparts, nslabs, nlayers;
    int32_t descriptor_inputs; /* of the first layer */
    packed_part parts[MOST_PARTS];
    const slab *slabs;
    const packed_fitting *fittings; /* [type] */
    /* Of the largest slab and layer, and of all layers; each with its padding. */
    int32_t slab_rows, layer_rows, gain_rows;
} packed_model;

/* How many inputs of the first layer row `channel` of D gives. */
INLINE int32_t row_length(const packed_part *p, int32_t channel) {
    return MAX(p->symmetric ? MIN(channel + 1, p->axis) : p->axis, 1);
}

INLINE bool holds_descriptor(slab s) {
    return s.first_channel < s.end_channel;
}

extern const cpu_networks VARIANT(evm_cpu_networks);
bool VARIANT(evm_cpu_pack)(potential *p, member *m, const tabulated *tables);

#endif
