/* A trained model: its named arrays, and what they were found to mean. */
#ifndef ENVMAT_MODELS_MODEL_H
#define ENVMAT_MODELS_MODEL_H

#include "models/bounds.h"
#include "models/deeppot_se/part.h"

/* fparam or aparam. A network gets (value - mean) scale. */
typedef struct parameter_set {
    int32_t count;
    const double *mean, *scale;
    const double *fallback; /* the default, or null */
} parameter_set;

/* What replaces the networks at short range. */
typedef struct pair_table {
    int32_t rows; /* 0 if the model has none */
    bool shared_virial;
    neighbor_choice choice;
    double start, step, alpha, inner, outer;
    const double *coefficients; /* [centre type][neighbour type][rows][4] */
    const double *bias;         /* [ntypes] */
} pair_table;

struct envmat_model {
    const char *type_map; /* "" without names */
    int32_t ntypes, nparts;
    int32_t ndescriptor; /* of all parts */
    bool trained_in_float32;
    model_part parts[MOST_PARTS];
    struct pair_table pair_table;
    const network *const *fitting; /* [ntypes]; null for an energy that is the bias alone */
    const double *energy_bias;     /* [ntypes] */
    parameter_set fparam, aparam;

    /* For src/model alone. */
    const envmat_model_array *arrays;
    int64_t narrays;
    int64_t network_scratch;    /* doubles that the largest network needs */
    int64_t owners;             /* changed atomically */
    struct arena_block *blocks; /* the memory of all the above, and of this struct */
    envmat_model *whole;        /* the model that this one has some types of, or null */
};

/* Each part but a constant one chooses neighbours under its own number, and the pair table under
 * this one. */
enum { PAIR_TABLE_CHOICE = MOST_PARTS, MOST_CHOICES };

/* Null if nothing has that number. */
INLINE const neighbor_choice *choice_of(const envmat_model *m, int number) {
    if (number == PAIR_TABLE_CHOICE) return m->pair_table.rows ? &m->pair_table.choice : NULL;
    bool chooses = number < m->nparts && m->parts[number].kind != PART_CONSTANT;
    return chooses ? &m->parts[number].choice : NULL;
}

INLINE double largest_rcut(const envmat_model *m) {
    double largest = 0;
    for (int k = 0; k < MOST_CHOICES; ++k)
        if (choice_of(m, k)) largest = MAX(choice_of(m, k)->rcut, largest);
    return largest;
}

/* One more owner; envmat_model_destroy drops one. Safe from any thread. */
C_LINKAGE envmat_model *evm_share_model(const envmat_model *model);

/* The same model for frames that have only `types`, which it numbers in that order. */
C_LINKAGE int evm_narrow_model(const envmat_model *model, const int32_t *types, int32_t ntypes,
                               envmat_model **made, envmat_error *error);

/* As in envmat_potential_info. */
C_LINKAGE double evm_table_distance(const envmat_model *model);

/* The definition, plainly, for the reference back end and for measuring the tables' error. */
typedef struct model_neighbor {
    double d[3];
    int32_t type;
    uint32_t chosen;    /* a bit for each choice that gives it a slot */
    double gradient[3]; /* out: of the centre's energy with respect to d */
    double shared[3];   /* out: the part of that whose atom_virial goes to the centre */
} model_neighbor;

/* Sets that choice's bit, in neighbours that are sorted by distance. Returns whether it cuts. */
C_LINKAGE bool evm_choose_plainly(const envmat_model *model, int number, model_neighbor *neighbors,
                                  int32_t count);

/* Scratch is aligned as by malloc. */
C_LINKAGE size_t evm_plain_scratch_bytes(const envmat_model *model);

/* Returns the energy that the networks give a centre with these neighbours, in any order. fparam
 * and aparam are as the user gives them, or null for the model's default. `descriptor` may be null.
 * Allocates nothing. */
C_LINKAGE double evm_plain_energy(const envmat_model *model, int32_t type,
                                  model_neighbor *neighbors, int32_t count, const double *fparam,
                                  const double *aparam, double *descriptor, void *scratch);

/* Brings the pair table, if there is one, into that energy and its gradients. */
C_LINKAGE double evm_plain_pair_table(const envmat_model *model, int32_t type,
                                      model_neighbor *neighbors, int32_t count, double energy);

#endif
