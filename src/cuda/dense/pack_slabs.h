/* Writes a network's weights as the slabs of network.h. */
#ifndef ENVMAT_CUDA_DENSE_PACK_SLABS_H
#define ENVMAT_CUDA_DENSE_PACK_SLABS_H

#include "cuda/dense/network.h"
#include "cuda/packer.h"

/* It leaves `slabs` null if warpgroups cannot run the network. */
void evm_lay_out_slabs(packer *p, packed_network *net);

/* In the image, from the type's patches. */
void evm_write_slabs(const packer *p, const packed_network *net, int64_t type);

#endif
