/* The steps in laying a member of this family out. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_PACK_H
#define ENVMAT_CUDA_DEEPPOT_SE_PACK_H

#include "cuda/deeppot_se/packed.h"

/* pack_tables.c. The part's sizes are set already. Returns the bytes of its splines. */
size_t evm_pack_tables(packer *p, const tabulated_part *from, packed_tables *t);

/* pack_fitting.c. It also sets each part's first_stored. */
void evm_pack_fitting(packer *p, const tabulated *from, packed_member *to);

/* pack_trained.c. Returns a copy of the model on the device, with all that it points to. */
const deeppot_model *evm_pack_trained(packer *p, const deeppot_model *model,
                                      const packed_member *packed);

/* In place of evm_pack_tables. */
size_t evm_pack_attended(packer *p, const tabulated_part *from, packed_tables *t,
                         attended_tables *to);

#endif
