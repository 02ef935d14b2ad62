/* A dense network on one row, by its definition. */
#ifndef ENVMAT_REFERENCE_NETWORK_H
#define ENVMAT_REFERENCE_NETWORK_H

#include "base/portable.h"
#include "models/network.h"

/* y += factor x, where the two are the same or do not overlap. */
C_LINKAGE void evm_plain_add(double *y, double factor, const double *x, int64_t count);
C_LINKAGE double evm_plain_dot(const double *x, const double *y, int64_t count);

C_LINKAGE double evm_plain_activate(activation kind, double threshold, double x, double *slope);

/* Doubles that a run of the network keeps for its way back. */
C_LINKAGE int64_t evm_plain_tape_size(const network *net);

/* Returns the outputs, which lie in `tape`. */
C_LINKAGE const double *evm_plain_forward(const network *net, const double *input, double *tape);

/* From the gradient with respect to the outputs of the run in `tape`, to that with respect to its
 * inputs. */
C_LINKAGE void evm_plain_backward(const network *net, double *tape, const double *by_output,
                                  double *by_input);

#endif
