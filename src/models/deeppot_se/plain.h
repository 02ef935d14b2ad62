/* A centre's energy from the networks themselves: what evm_plain_energy leaves in its scratch. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_PLAIN_H
#define ENVMAT_MODELS_DEEPPOT_SE_PLAIN_H

#include "models/model.h"

typedef struct plain_part {
    double *G, *dG;   /* [slot][channels], with respect to s; a last row for the unused slots */
    double *A, *by_A; /* [4][channels] */
} plain_part;

typedef struct plain_scratch {
    plain_part parts[MOST_PARTS];
    double *input, *by_input, *network;
    size_t bytes;
} plain_scratch;

plain_scratch evm_lay_out_plain(const envmat_model *m, void *base);

#endif
