/* A centre's values, by their definition. */
#ifndef ENVMAT_REFERENCE_HEAD_H
#define ENVMAT_REFERENCE_HEAD_H

#include "reference/engine.h"

/* One of the vectors that a head takes, and the gradient with respect to it. */
typedef struct plain_vector {
    double *at[3], *by[3];
} plain_vector;

/* Writes the values from the network's outputs `f`, and returns their product with the weights.
 * Sets that energy's gradient with respect to f, and adds to the vectors'. Without values, the
 * energy is f. */
double evm_plain_head(const head *h, const plain_centre *c, const plain_vector *v, int32_t nvectors,
                      const double *f, double *by_f);

#endif
