/* Made-up surroundings of a centre, with what the networks themselves give for them. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_PROBES_H
#define ENVMAT_MODELS_DEEPPOT_SE_PROBES_H

#include "base/arena.h"
#include "models/deeppot_se/slot.h"

typedef struct probe {

    int32_t type, count; /* the neighbours are sorted by distance */
    model_neighbor *neighbors;
    double *fparam, *aparam;
    double unit;     /* in which values are measured */
    double *weights; /* that make an energy of them: a random direction over that unit */
    double energy;
    double *A[MOST_PARTS];          /* [4][channels] */
    double sensitivity[MOST_PARTS]; /* the length of dE/dA */
} probe;

/* The mean sum of s^2 over a centre's neighbours in training, which the statistics tell. */
double evm_usual_squares(const model_part *p, int32_t type);

/* For each type. */
int32_t evm_count_probes(const deeppot_model *m);

/* The usual size of a model's values, so that their errors are relative to it; 1 for an energy. */
int evm_gauge_unit(const deeppot_model *m, double *unit, envmat_error *error);

/* The same index always gives the same probe. `swell` multiplies its distances. */
int evm_make_probe(const deeppot_model *m, int32_t type, double unit, int32_t index, double swell,
                   arena *memory, arena *scratch, probe *made, envmat_error *error);

/* A site of a slightly shaken crystal, whose nearest neighbours are at `spacing`. The index chooses
 * the lattice and the neighbours' types. */
int evm_make_crystal_probe(const deeppot_model *m, int32_t type, double unit, int32_t index,
                           double spacing, arena *memory, arena *scratch, probe *made,
                           envmat_error *error);

/* For each part, the length of dE/dA that tables of the probes' type have to allow for. */
int evm_gauge_sensitivity(const deeppot_model *m, const probe *probes, arena *scratch,
                          double sensitivity[MOST_PARTS], envmat_error *error);

#endif
