/* DPA4C. An edge has an amplitude in each channel, from radial functions that all pairs of types
 * share. Amplitudes are summed into moments, whose invariants go to one fitting network.
 * family.c has the formulas. */
#ifndef ENVMAT_MODELS_DPA4C_MODEL_H
#define ENVMAT_MODELS_DPA4C_MODEL_H

#include "models/model.h"
#include "models/network.h"

enum { LEAST_DEGREE = 2, MOST_DEGREE = 4, LEAST_WIDTH = 8, WIDEST_SCALARS = 128, MOST_MODES = 64 };

/* (silu(x gate) * (x value)) second, where `first` has the columns of the gate and then those of
 * the value. */
typedef struct gated_network {
    int32_t inputs, hidden, outputs;
    const double *first, *second; /* [inputs][2 hidden], [hidden][outputs] */
} gated_network;

typedef struct dpa4c_model {
    envmat_model base;
    neighbor_choice choice; /* a pair whose rule is not normal adds nothing */
    int32_t lmax, nmodes;
    /* By degree: the channels that have moments, and the probes that are made of those. */
    int32_t widths[MOST_DEGREE + 1], ranks[MOST_DEGREE + 1];
    const double *alignment[3], *probes[3]; /* for degrees 1 and 2: [width][width], [width][rank] */

    bool gaussian;
    const double *frequencies; /* or centres; [radial.inputs] */
    gated_network radial, pair, state;
    const double *modes;                    /* [radial.hidden][nmodes] */
    const double *type_embedding;           /* [ntypes][channels] */
    const double *charges, *multiplicities; /* [CHARGES][channels], [MULTIPLICITIES][channels] */
    const double *mean, *stddev;            /* [ndescriptor] */

    const network *fitting;
    const int32_t *fitting_of; /* [ntypes]: 0, or -1 for a type that goes without */
    const double *energy_bias;
    int64_t network_scratch;

    const double *atomic_numbers; /* [ntypes], if there is a ZBL term */
    neighbor_choice zbl;
} dpa4c_model;

INLINE const dpa4c_model *as_dpa4c(const envmat_model *model) {
    return (const dpa4c_model *)model;
}

/* The channels that have moments of degree 1, and of degree 2. */
INLINE int32_t vector_width(int32_t channels) {
    return channels <= 16 ? 4 : channels <= 64 ? 8 : 16;
}

INLINE int32_t tensor_width(int32_t channels) {
    return channels <= 64 ? 4 : 8;
}

/* Whether the bispectrum couples these degrees, which ascend. */
INLINE bool are_coupled(int first, int second, int third) {
    return third <= first + second && (first + second + third) % 2 == 0;
}

#endif
