/* The parts of a model's descriptor and its pair table, from their named arrays. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_READ_PARTS_H
#define ENVMAT_MODELS_DEEPPOT_SE_READ_PARTS_H

#include "file/catalog.h"
#include "models/deeppot_se/model.h"

/* Also sets ntypes and ndescriptor. */
int evm_read_parts(catalog *c, deeppot_model *m, envmat_error *error);

#endif
