/* A model's head, from its named arrays. */
#ifndef ENVMAT_MODELS_READ_HEAD_H
#define ENVMAT_MODELS_READ_HEAD_H

#include "file/catalog.h"
#include "models/model.h"

/* The quantity and the width, which a family needs to check its networks. */
int evm_read_quantity(catalog *c, head *h, envmat_error *error);

/* The rest, once the family has read the number of types and `fitting.network`. */
int evm_read_head(catalog *c, envmat_model *m, envmat_error *error);

#endif
