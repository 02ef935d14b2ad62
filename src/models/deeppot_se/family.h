/* The family's steps on the host, other than its tables. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_FAMILY_H
#define ENVMAT_MODELS_DEEPPOT_SE_FAMILY_H

#include "models/deeppot_se/model.h"
#include "models/narrow.h"

int evm_narrow_deeppot(type_picker *n, envmat_model *model, envmat_error *error);

/* Fills in what `base` says of the parts. */
void evm_describe_deeppot(deeppot_model *m);

#endif
