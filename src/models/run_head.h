/* A fitting network with its head, on the host and for one centre. */
#ifndef ENVMAT_MODELS_RUN_HEAD_H
#define ENVMAT_MODELS_RUN_HEAD_H

#include "models/head.h"
#include "models/network.h"

typedef struct head_run {
    const head *head;
    head_form form; /* the head's own, or the one that tables have given it */
    int32_t type, nvectors;
    double (*vectors)[3];
    double (*by_vectors)[3]; /* out */
    const double *weights;   /* of the values; null for zeros */
    double *values;          /* out, or null */
} head_run;

/* From the network's outputs. Returns the weights times the unshifted values, and sets the
 * gradients of that energy. */
double evm_run_head(const head_run *run, const double *f, double *by_f);

/* As evm_fit, with that energy if the model gives values. */
double evm_fit_head(const head_run *run, const network *net, const double *input, double *gradient,
                    bool single, double *scratch);

#endif
