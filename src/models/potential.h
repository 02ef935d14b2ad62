/* One model or an ensemble, made ready for one back end. A plan and its workspaces share it.
 *
 * One search serves all parts of all members, and finds every neighbour that any of them chooses.
 * A choice that may take fewer has a selector, which equal choices share. */
#ifndef ENVMAT_MODELS_POTENTIAL_H
#define ENVMAT_MODELS_POTENTIAL_H

#include "models/deeppot_se/tabulated.h"

enum { WHOLE_ROW = -1 };

typedef struct member {
    envmat_model *model; /* with the potential's types */
    /* What the back end made of the tables, for itself. The reference has none. */
    void *packed;
    int32_t selector_of[MOST_CHOICES]; /* or WHOLE_ROW */
} member;

typedef struct potential {
    int32_t nmembers, nselectors;
    member members[MOST_MEMBERS];
    const neighbor_choice *selectors[MOST_SELECTORS];
    int32_t sel[MOST_MODEL_TYPES], nnei; /* of the search */
    int64_t table_bytes;                 /* of what is packed, the embeddings' */
    int32_t channels;
    double energy_error, force_error;
    bool mixed;
    int64_t chunk_atoms; /* 0 if the caller left it open */
    int64_t owners;      /* changed atomically */
} potential;

/* The one that gives energies, forces and the descriptor. */
INLINE const envmat_model *first_model(const potential *p) {
    return p->members[0].model;
}

/* `selected` has a bit for each selector that keeps the neighbour. */
INLINE bool is_kept(int32_t selector, uint32_t selected) {
    return selector == WHOLE_ROW || selected >> selector & 1;
}

/* The most neighbours that a choice takes from a row. */
INLINE int32_t most_chosen(const potential *p, const member *m, int number) {
    if (m->selector_of[number] == WHOLE_ROW) return p->nnei;
    return MIN(choice_of(m->model, number)->nnei, p->nnei);
}

#endif
