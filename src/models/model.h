/* A trained model: its named arrays, and what the rest of the library needs to know of any family.
 */
#ifndef ENVMAT_MODELS_MODEL_H
#define ENVMAT_MODELS_MODEL_H

#include "models/bounds.h"
#include "models/choice.h"
#include "models/head.h"

/* fparam or aparam. A network gets (value - mean) scale. */
typedef struct parameter_set {
    int32_t count;
    const double *mean, *scale;
    const double *fallback; /* the default, or null */
} parameter_set;

/* The total charge and the spin multiplicity that a model is conditioned on. */
typedef struct electronic_state {
    bool taken, known; /* the model needs one; and has it, by default or from its potential */
    int32_t charge, multiplicity;
} electronic_state;

enum { LEAST_CHARGE = -100, CHARGES = 200, MULTIPLICITIES = 100 };

/* The file's `architecture`. It indexes the table of families, and each back end's of engines. */
typedef enum architecture {
    ARCHITECTURE_DEEPPOT_SE,
    ARCHITECTURE_DPA4C,
    ARCHITECTURE_DPA3,
    ARCHITECTURE_COUNT
} architecture;

/* A family's own struct starts with this. */
struct envmat_model {
    enum architecture architecture;
    const char *type_map; /* "" without names */
    int32_t ntypes, ndescriptor;
    bool trained_in_float32;
    parameter_set fparam, aparam;
    electronic_state state;
    struct head head;
    const struct program *program; /* if atoms pass messages; back ends then run this */
    /* The family gives each its number. The first is never null. */
    const neighbor_choice *choices[MOST_CHOICES];
    double protection; /* the least that is added to any distance */
    double rcut_smth;  /* of the first choice, for envmat_compute */
    int32_t channels;  /* this and the next as in envmat_potential_info */
    double table_distance;

    const envmat_model_array *arrays;
    int64_t narrays;
    struct arena_block *blocks; /* the memory of all the above, and of this struct */
    /* The model that this one has some types of, and their numbers there; or null. */
    envmat_model *whole;
    const int32_t *whole_types;
    int64_t *owners; /* changed atomically, and so not copied with the rest */
};

INLINE double largest_rcut(const envmat_model *m) {
    double largest = 0;
    for (int k = 0; k < MOST_CHOICES; ++k)
        if (m->choices[k]) largest = MAX(m->choices[k]->rcut, largest);
    return largest;
}

/* One more owner; envmat_model_destroy drops one. Safe from any thread. */
C_LINKAGE envmat_model *evm_share_model(const envmat_model *model);

/* Checks a charge and a multiplicity, and takes them. `status` is that of a refusal. */
C_LINKAGE int evm_set_state(electronic_state *state, const double charge_spin[2], int status,
                            envmat_error *error);

/* The same model for frames that have only `types`, which it numbers in that order. */
C_LINKAGE int evm_narrow_model(const envmat_model *model, const int32_t *types, int32_t ntypes,
                               envmat_model **made, envmat_error *error);

#endif
