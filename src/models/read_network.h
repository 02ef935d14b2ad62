/* A network, or the table that stands for one, from a model's named arrays. */
#ifndef ENVMAT_MODELS_READ_NETWORK_H
#define ENVMAT_MODELS_READ_NETWORK_H

#include "file/catalog.h"
#include "models/network.h"

/* Leaves `net` null if there is no such network. Raises `scratch` to what the network needs on the
 * host. */
int evm_read_network(catalog *c, const char *prefix, int32_t inputs, int32_t most_width,
                     const network **net, int64_t *scratch, envmat_error *error);

/* Refuses a network whose last layer is not a plain sum. */
int evm_check_readout(const char *name, const network *net, envmat_error *error);

int evm_read_table(catalog *c, name_maker *names, const stored_table **table, int32_t *channels,
                   envmat_error *error);

#endif
