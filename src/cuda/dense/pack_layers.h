/* Lays networks out for layers.h. */
#ifndef ENVMAT_CUDA_DENSE_PACK_LAYERS_H
#define ENVMAT_CUDA_DENSE_PACK_LAYERS_H

#include "cuda/dense/network.h"
#include "cuda/packer.h"

/* Makes room for networks like this one. The shape has its ntypes, input_patches and
 * gradient_patches. */
C_LINKAGE void evm_lay_out_network(packer *p, const network *like, bool with_readout,
                                   packed_network *net);

/* In the image: where each input is stored, or null for their own order. */
C_LINKAGE void evm_map_inputs(const packer *p, const packed_network *net, const int32_t *stored_of);

/* In the image, after evm_map_inputs: one type's network, and its readout if there is room for one.
 */
C_LINKAGE void evm_write_network(const packer *p, const packed_network *net, int32_t type,
                                 const network *from, const double *readout, double readout_bias);

/* As it was trained, for plain.cuh. */
C_LINKAGE const network *evm_copy_network(packer *p, const network *net);

#endif
