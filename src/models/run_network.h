/* Evaluating a network on the host, for one row. `single` rounds as in base/vectors.h. */
#ifndef ENVMAT_MODELS_RUN_NETWORK_H
#define ENVMAT_MODELS_RUN_NETWORK_H

#include "base/vectors.h"
#include "models/network.h"

/* Scratch has this many rows for each layer in turn, each as long as its outputs. The first is left
 * with the arguments of the activation. */
enum { LAYER_ROWS = 4 };

/* Doubles of scratch that each function below needs. */
int64_t evm_network_scratch(const network *net);

/* Runs a network on `x`. `slopes` gets the outputs' derivatives along `dx`. */
void evm_embed(const network *net, const double *x, const double *dx, double *values,
               double *slopes, double *scratch);

/* Returns the outputs. Right after them the caller writes a gradient with respect to them, which
 * the second function takes back to the input. */
double *evm_run_network(const network *net, const double *input, bool single, double *scratch);
void evm_unrun_network(const network *net, double *gradient, bool single, double *scratch);

/* Runs a network of one output, and gives that output's gradient with respect to `input`. */
double evm_fit(const network *net, const double *input, double *gradient, bool single,
               double *scratch);

#endif
