/* A head's last layer, for vectors in the channels of the tables. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_FOLD_HEAD_H
#define ENVMAT_MODELS_DEEPPOT_SE_FOLD_HEAD_H

#include "base/arena.h"
#include "models/deeppot_se/tabulated.h"

/* Needs the type's tables of every part. */
int evm_fold_head(const tabulated *tables, int32_t type, const layer *last, arena *memory,
                  arena *scratch, layer *made, envmat_error *error);

#endif
