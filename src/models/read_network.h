/* A network, or the table that stands for one, from a model's named arrays. */
#ifndef ENVMAT_MODELS_READ_NETWORK_H
#define ENVMAT_MODELS_READ_NETWORK_H

#include "file/catalog.h"
#include "models/model.h"
#include "models/network.h"

/* Sets the activation and the threshold. */
int evm_read_activation(catalog *c, name_maker *names, layer *l, envmat_error *error);

/* Leaves `net` null if there is no such network. Raises `scratch` to what the network needs on the
 * host. */
int evm_read_network(catalog *c, const char *prefix, int32_t inputs, int32_t most_width,
                     const network **net, int64_t *scratch, envmat_error *error);

/* The same for a fitting network, whose last layer must be the plain sums that the head takes. */
int evm_read_fitting(catalog *c, const char *prefix, const envmat_model *m, int32_t nvectors,
                     const network **net, int64_t *scratch, envmat_error *error);

int evm_read_table(catalog *c, name_maker *names, const stored_table **table, int32_t *channels,
                   envmat_error *error);

#endif
