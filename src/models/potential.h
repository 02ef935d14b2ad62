/* One model or an ensemble, made ready for one back end. A plan and its workspaces share it.
 *
 * One search serves all parts of all members, and finds every neighbour that any of them chooses.
 * A choice that may take fewer has a selector, which equal choices share. If any choice takes all
 * neighbours, the search's rows are open: they grow with the frames, and only selectors cut. */
#ifndef ENVMAT_MODELS_POTENTIAL_H
#define ENVMAT_MODELS_POTENTIAL_H

#include "models/family.h"

enum { WHOLE_ROW = -1 };

typedef struct member {
    envmat_model *model; /* with the potential's types */
    /* What the back end's engine made of it. The reference has none. */
    void *packed;
    bool mixed;    /* that computes in float32 */
    void *refined; /* the same in float64, on the CPU or for a program; or null */
    int32_t selector_of[MOST_CHOICES]; /* or WHOLE_ROW */
} member;

typedef struct potential {
    int32_t nmembers, nselectors;
    member members[MOST_MEMBERS];
    const neighbor_choice *selectors[MOST_SELECTORS];
    int32_t sel[MOST_MODEL_TYPES]; /* of the search; zeros if its rows are open */
    int64_t table_bytes;           /* of what is packed, the embeddings' */
    int32_t channels;
    int32_t mode; /* that the first member was prepared for */
    double energy_error, force_error;
    /* Its mixed members have got their refined forms, which is put off until a frame needs one. */
    bool refined;
    int64_t chunk_atoms; /* 0 if the caller left it open */
    double skin;
    int64_t owners; /* changed atomically */
} potential;

/* Whether it has a program that leaves crowded frames to its refined form. One that was trained in
 * float32 does not, since DeePMD-kit rounds it as much. */
INLINE bool refines_frames(const member *m) {
    return m->mixed && m->model->program && !m->model->trained_in_float32;
}

/* The one that gives energies, forces and the descriptor. */
INLINE const envmat_model *first_model(const potential *p) {
    return p->members[0].model;
}

INLINE bool takes_state(const potential *p) {
    bool takes = false;
    for (int32_t k = 0; k < p->nmembers; ++k)
        takes |= p->members[k].model->state.taken;
    return takes;
}

INLINE bool passes_messages(const potential *p) {
    bool passes = false;
    for (int32_t k = 0; k < p->nmembers; ++k)
        passes |= p->members[k].model->program != NULL;
    return passes;
}

static inline bool is_refined(const potential *p) {
    return p && __atomic_load_n(&p->refined, __ATOMIC_ACQUIRE);
}

/* `selected` has a bit for each selector that keeps the neighbour. */
INLINE bool is_kept(int32_t selector, uint32_t selected) {
    return selector == WHOLE_ROW || selected >> selector & 1;
}

#endif
