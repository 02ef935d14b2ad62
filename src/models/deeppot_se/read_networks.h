/* A model's networks, from its named arrays. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_READ_NETWORKS_H
#define ENVMAT_MODELS_DEEPPOT_SE_READ_NETWORKS_H

#include "file/catalog.h"
#include "models/deeppot_se/model.h"

/* Sets the part's embeddings and channels. Needs its kind, ntypes and choice. */
int evm_read_embeddings(catalog *c, deeppot_model *m, name_maker *names, model_part *p,
                        envmat_error *error);

/* Sets fitting. Needs ndescriptor, fparam and aparam. */
int evm_read_fittings(catalog *c, deeppot_model *m, envmat_error *error);

#endif
