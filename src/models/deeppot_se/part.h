/* One part of a model's descriptor, as it was trained. docs/model-file.md has the formulas. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_PART_H
#define ENVMAT_MODELS_DEEPPOT_SE_PART_H

#include "base/portable.h"
#include "envmat.h"
#include "models/network.h"

/* What a neighbour of some type means to a centre. */
typedef enum pair_rule {
    PAIR_NORMAL,
    PAIR_MASKED, /* it takes a slot, whose em is zero; the unused slots add as usual */
    PAIR_IGNORED /* its slot counts as unused */
} pair_rule;

/* Which neighbours get slots: of the `pool` nearest within reach, the nearest sel[t] of type t. A
 * row is cut if that leaves out one within rcut. */
typedef struct neighbor_choice {
    double rcut, reach;
    int32_t selection;      /* an envmat_selection */
    int32_t pool;           /* INT32_MAX for selection by type */
    int32_t nnei;           /* as trained, with the slots of types that are left out */
    const int32_t *sel;     /* [ntypes]; each is nnei in mixed selection */
    const pair_rule *rules; /* [centre type][neighbour type] */
} neighbor_choice;

enum { TABLE_TERMS = 6 };

/* The embedding of a compressed model. */
typedef struct stored_table {
    int32_t rows;
    const double *breaks; /* [rows + 1] */
    const double *terms;  /* [rows][channels][TABLE_TERMS] */
} stored_table;

/* G for a centre's type and a section. Without a network or a table, the section adds nothing. */
typedef struct embedding {
    const network *net;
    const stored_table *table;
    const double *neighbor_inputs, *centre_inputs, *gate; /* each may be null */
} embedding;

/* What multiplies a gate: 1, the switch, or TensorFlow's cubic in s. */
typedef enum gate_switch { GATE_CONSTANT, GATE_QUINTIC, GATE_CUBIC } gate_switch;

typedef enum part_kind { PART_MATRIX, PART_RADIAL, PART_ANGULAR, PART_CONSTANT } part_kind;

/* Each part sums A[4][channels]. The radial and angular kinds use only this row, which is their D.
 */
enum { LINEAR_COLUMN = 1 };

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
} model_part;

INLINE int32_t width_for(int32_t channels, int32_t axis) {
    return channels * MAX(axis, 1);
}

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
