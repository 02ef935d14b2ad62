/* One part of a model's descriptor, as it was trained. models/deeppot_se/family.c has the formulas.
 */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_PART_H
#define ENVMAT_MODELS_DEEPPOT_SE_PART_H

#include "common/moments/columns.h"
#include "models/choice.h"
#include "models/network.h"

/* G for a centre's type and a section. Without a network or a table, the section adds nothing. */
typedef struct embedding {
    const network *net;
    const stored_table *table;
    const double *neighbor_inputs, *centre_inputs, *gate; /* each may be null */
} embedding;

/* What multiplies a gate, and attention: 1, the switch, or TensorFlow's cubic in s. */
typedef enum gate_switch { GATE_CONSTANT, GATE_QUINTIC, GATE_CUBIC } gate_switch;

typedef enum part_kind { PART_MATRIX, PART_RADIAL, PART_ANGULAR, PART_CONSTANT } part_kind;

/* Each part sums A[4][channels]. The radial and angular kinds have no axis. */
typedef struct model_part {
    part_kind kind;
    int32_t ntypes, channels;
    int32_t axis;        /* 0 unless it is PART_MATRIX */
    int32_t first_input; /* of the fitting network */
    neighbor_choice choice;
    /* The quintic switch falls from rcut_smth over switch_width, which is rcut - rcut_smth but for
     * the rounding of DeePMD-kit's C++ operators: v = clamp(1 - (r - rcut_smth) / switch_width). */
    double rcut_smth, switch_width, protection;
    const double (*davg)[4], (*dstd)[4]; /* [ntypes] */
    /* [centre type][ntypes + 1]. For PART_ANGULAR it is by the two neighbours' types, in either
     * order. */
    const embedding *embeddings;
    int32_t nneighbor_inputs, ncentre_inputs;
    enum gate_switch gate_switch;
    bool one_section;            /* all unused slots are alike, and have the last column */
    const int32_t *pooled_slots; /* [ntypes]: how many slots that section has */
    /* [ntypes][channels], or null. For PART_CONSTANT, its D. For the others, the sum of G over the
     * slots of the types that are left out. */
    const double *constants;
    /* Null unless the embeddings go through attention layers. The last is [ntypes][channels]: what
     * the unused slots' G becomes there. */
    const struct attention *attention;
    const struct folded_attention *folded;
    const double *idle_rows;
} model_part;

INLINE int32_t part_width(const model_part *p) {
    return width_for(p->channels, p->axis);
}

INLINE const embedding *embedding_of(const model_part *p, int32_t type, int32_t section) {
    return &p->embeddings[type * (p->ntypes + 1) + section];
}

INLINE bool is_present(const embedding *e) {
    return e->net || e->table;
}

INLINE pair_rule rule_of(const model_part *p, int32_t type, int32_t other) {
    return p->choice.rules[type * p->ntypes + other];
}

#endif
