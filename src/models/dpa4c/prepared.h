/* The model as the fast paths run it: one table of radial functions, coefficients for the pairs of
 * the potential's types, and polynomials from the moments to the fitting network's inputs. */
#ifndef ENVMAT_MODELS_DPA4C_PREPARED_H
#define ENVMAT_MODELS_DPA4C_PREPARED_H

#include "models/dpa4c/model.h"
#include "models/family.h"
#include "models/polynomials.h"
#include "tabulate/pieces.h"

/* Harmonics are numbered from degree 1 on. Modes are padded to quads. */
enum { MOST_HARMONICS = 24, LOW_HARMONICS = 8, WIDEST_VECTORS = 16, QUAD = 4 };

/* Of a piece of the radial table. */
enum { COARSE_TERMS = 6, FINE_TERMS = 8 };

/* The rows of a pair's coefficients. */
enum { SCALE_ROW, SHIFT_ROW, FIRST_MODE_ROW };

/* A centre's moments are its scalars, the channels of each harmonic in turn, and two divisors. Each
 * has been divided by one of those. */
typedef struct moment_layout {
    int32_t channels, vectors, tensors; /* the widths of degrees 0 to 2 */
    int32_t lmax, modes;
} moment_layout;

INLINE int32_t count_harmonics(int32_t lmax) {
    return lmax * (lmax + 2);
}

INLINE int32_t width_of(const moment_layout *at, int32_t harmonic) {
    return harmonic < 3 ? at->vectors : harmonic < LOW_HARMONICS ? at->tensors : 1;
}

INLINE int32_t first_moment(const moment_layout *at, int32_t harmonic) {
    return at->channels + MIN(harmonic, 3) * at->vectors +
           MIN(MAX(harmonic - 3, 0), LOW_HARMONICS - 3) * at->tensors +
           MAX(harmonic - LOW_HARMONICS, 0);
}

INLINE int32_t first_divisor(const moment_layout *at) {
    return first_moment(at, count_harmonics(at->lmax));
}

INLINE int32_t count_moments(const moment_layout *at) {
    return first_divisor(at) + 2;
}

INLINE int32_t pair_size(const moment_layout *at) {
    return (FIRST_MODE_ROW + at->modes) * at->channels;
}

/* Under the roots of the divisors. */
#define DIVISOR_FLOOR 0.25

/* Whether a centre is beyond float32, from the sum of its invariants' squares. Rounding also grows
 * with the number of edges, once they are many more than the probes have. */
INLINE bool is_beyond_float32(float limit, float squares, int32_t edges) {
    return !(squares * MAX((float)edges * (1.0F / 192), 1) <= limit);
}

typedef struct prepared_dpa4c {
    prepared_model base;
    const dpa4c_model *model;
    moment_layout layout;
    /* The channels' functions and then the modes, all times the envelope. The coarse table is for
     * float32. */
    piece_table fine, coarse;
    const double *pairs; /* [centre type][neighbour type][row][channel] */
    polynomials invariants;
    const double *centre_inputs; /* [type][channel]: the end of the descriptor */
    network hidden;              /* the fitting network, up to its readout */
    const double *readout;       /* null in a model that gives values */
    double readout_bias;
    float crowding_limit;
} prepared_dpa4c;

INLINE const prepared_dpa4c *as_prepared_dpa4c(const prepared_model *prepared) {
    return (const prepared_dpa4c *)prepared;
}

C_LINKAGE int evm_prepare_dpa4c(const envmat_model *model, int mode, int threads,
                                prepared_model **made, envmat_error *error);

#endif
