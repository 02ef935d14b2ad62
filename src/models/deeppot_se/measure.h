/* Running the tables as a kernel would, to learn their error. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_MEASURE_H
#define ENVMAT_MODELS_DEEPPOT_SE_MEASURE_H

#include "models/deeppot_se/probes.h"
#include "models/deeppot_se/tabulated.h"

typedef struct probe_errors {
    double energy;
    double force; /* over the larger of 1 and the largest force */
    /* The largest of all errors, that of the descriptor too, with the force's over a fraction of
     * the largest force: in a frame, the forces of many centres cancel but their errors do not. */
    double cautious;
    double absolute; /* of a force: what is left in a crystal, where the forces themselves cancel */
} probe_errors;

int evm_measure_probe(const tabulated *tables, bool single, const probe *exact, arena *scratch,
                      probe_errors *errors, envmat_error *error);

/* The largest change in an energy or a force that comes of running the tables in float32. */
int evm_measure_rounding(const tabulated *tables, const probe *p, arena *scratch, double *change,
                         envmat_error *error);

#endif
