/* A model in the form that the fast back ends run, in float64. Each packs it in its own way.
 *
 * An embedding is a sum of B-splines in s. So a centre's A is a product of two matrices: moments,
 * which add up its slots' em times the few B-splines that are not zero there, and coefficients,
 * which all centres of its type share. A neighbour then costs nothing for each channel.
 *
 *   factor[a] = R[a] scale[a] + offset[a]        R = (s, s d / q), and 0 in an unused slot
 *   A[a][c]   = sum over sections and their slots of factor[a] sum_b B_b(s) coefficients[b][c]
 *   D         = form_descriptor(A), for each part; then come fparam and aparam, normalised
 *   E         = readout . hidden(D) + bias
 *
 * With attention layers, the splines only give each neighbour's G, and are not over their divisor.
 *
 * PART_ANGULAR has a term for every two neighbours instead, with x the product of their em:
 *
 *   R = (|x| s_per_x, x, 0, 0), but with 2 x for two different neighbours of one type
 */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_TABULATED_H
#define ENVMAT_MODELS_DEEPPOT_SE_TABULATED_H

#include "common/moments/crowding.h"
#include "models/deeppot_se/model.h"
#include "models/family.h"
#include "models/first_attention.h"

/* What a part has for one type of centre. */
typedef struct type_tables {
    double scale[4], offset[4];
    const spline *splines; /* [count_sections], each over its divisor */
    crowding_limit limit;
    first_attention first; /* for a part with attention layers */
    const double *basis;   /* [channels][the part's own]: A times this is the model's own A */
} type_tables;

typedef struct tabulated_part {
    const model_part *trained;
    int32_t channels; /* from the axis to the part's own number */
    int32_t first_input, width;
    const type_tables *types; /* [ntypes]; null for PART_CONSTANT */
    bool reduced;             /* if not, each basis is the identity */
    /* [channels], ascending: a channel of A is zero, unless the s of some slot is above its onset.
     * It is -1 for those that are always in use. */
    const double *onsets;
} tabulated_part;

/* A section for each type of neighbour, and a last one that has only unused slots. PART_ANGULAR has
 * two for each pair of types, for the two signs of x. */
INLINE int32_t count_sections(const model_part *p) {
    if (p->kind == PART_CONSTANT) return 0;
    return (p->ntypes + 1) * (p->kind == PART_ANGULAR ? p->ntypes : 1);
}

INLINE int32_t angular_section(int32_t u, int32_t v, bool negative) {
    return MAX(u, v) * (MAX(u, v) + 1) + 2 * MIN(u, v) + negative;
}

/* The section whose slot a neighbour of type u takes. */
INLINE int32_t home_section(bool one_section, int32_t ntypes, int32_t u) {
    return one_section ? ntypes : u;
}

INLINE double s_per_x(const model_part *p, int32_t type) {
    return p->dstd[type][1] * p->dstd[type][1];
}

typedef struct tabulated_fitting {
    bool has_network; /* without one, the energy is the bias; the descriptor is as usual */
    /* At least one layer. Widths, skips and activations are the same for every type, and a type
     * without a network has zeros of that shape. If the first layer has a skip, each basis is the
     * identity. */
    network hidden;
    const double *readout; /* [the last layer's outputs] */
    double bias;           /* every constant of the energy */
    layer head;            /* in place of those two, in a model that gives values: the last layer */
} tabulated_fitting;

typedef struct tabulated {
    prepared_model base;
    const deeppot_model *model; /* which must outlive this */
    tabulated_part parts[MOST_PARTS];
    int32_t ndescriptor;               /* the sum of the parts' widths */
    const tabulated_fitting *fittings; /* [ntypes] */
    head_form form; /* this and the next are the head's, for the channels of the tables */
    int32_t nvectors;
} tabulated;

INLINE const tabulated *as_tabulated(const prepared_model *prepared) {
    return (const tabulated *)prepared;
}

/* The family's `prepare`. */
C_LINKAGE int evm_tabulate(const envmat_model *model, int mode, int threads, prepared_model **made,
                           envmat_error *error);

#endif
