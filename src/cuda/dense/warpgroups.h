/* A network in mixed mode, up and back in one kernel, with Hopper's wgmma. Only sm_90a has that, so
 * the build defines EVM_WITH_WARPGROUPS where it includes warpgroups.cu. */
#ifndef ENVMAT_CUDA_DENSE_WARPGROUPS_H
#define ENVMAT_CUDA_DENSE_WARPGROUPS_H

#include "cuda/dense/layers.h"

enum { WARPGROUP_ROWS = 128 }; /* of a block */

/* Sets has_warpgroups. */
C_LINKAGE void evm_cuda_fit_warpgroups(occupancy *o);
/* For a network that has slabs. */
C_LINKAGE cudaError_t evm_cuda_start_warpgroups(const dense_call *call, bool back);

#endif
