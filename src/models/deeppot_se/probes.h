/* Made-up surroundings of a centre, with what the networks themselves give for them. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_PROBES_H
#define ENVMAT_MODELS_DEEPPOT_SE_PROBES_H

#include "base/arena.h"
#include "models/model.h"

typedef struct probe {
    int32_t type, count;
    model_neighbor *neighbors;
    double *fparam, *aparam;
    double energy;
    double *A[MOST_PARTS];          /* [4][channels] */
    double sensitivity[MOST_PARTS]; /* the length of dE/dA */
} probe;

/* For each type. */
int32_t evm_count_probes(const envmat_model *m);

/* The same index always gives the same probe. `swell` multiplies its distances. */
int evm_make_probe(const envmat_model *m, int32_t type, int32_t index, double swell, arena *memory,
                   arena *scratch, probe *made, envmat_error *error);

/* For each part, the length of dE/dA that tables of the probes' type have to allow for. */
int evm_gauge_sensitivity(const envmat_model *m, const probe *probes, arena *scratch,
                          double sensitivity[MOST_PARTS], envmat_error *error);

#endif
