/* Deep Potential, Smooth Edition: se_e2_a, se_e2_r, se_e3, DPA-1, and hybrids. An
 * atom's energy is a fitting network of a descriptor, whose parts each sum an embedding over slots.
 */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_MODEL_H
#define ENVMAT_MODELS_DEEPPOT_SE_MODEL_H

#include "models/deeppot_se/part.h"
#include "models/model.h"

/* What replaces the networks at short range. */
typedef struct pair_table {
    int32_t rows; /* 0 if the model has none */
    bool shared_virial;
    neighbor_choice choice;
    double start, step, alpha, inner, outer;
    double least_sum;           /* a floor under the soft minimum's denominator */
    const double *coefficients; /* [centre type][neighbour type][rows][4] */
    const double *bias;         /* [ntypes] */
} pair_table;

/* Each part but a constant one chooses neighbours under its own number, and the pair table under
 * this one. */
enum { PAIR_TABLE_CHOICE = MOST_PARTS };

typedef struct deeppot_model {
    envmat_model base;
    int32_t nparts;
    model_part parts[MOST_PARTS];
    struct pair_table pair_table;
    const network *const *fitting; /* [ntypes]; null for an energy that is the bias alone */
    const double *energy_bias;     /* [ntypes] */
    int32_t nvectors;              /* that the head takes; 0 for one that takes none */
    int64_t network_scratch;       /* doubles that the largest network needs */
} deeppot_model;

INLINE const deeppot_model *as_deeppot(const envmat_model *model) {
    return (const deeppot_model *)model;
}

/* A head's vectors are the last three rows of A, in each part of the kind that has them. */
INLINE bool gives_vectors(const deeppot_model *m, int number) {
    return m->base.head.form != HEAD_PLAIN && m->parts[number].kind == PART_MATRIX;
}

#endif
