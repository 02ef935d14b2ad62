/* The centres that were set aside get their results from the networks themselves, in float64. */
#ifndef ENVMAT_CUDA_DEEPPOT_SE_DIRECT_CUH
#define ENVMAT_CUDA_DEEPPOT_SE_DIRECT_CUH

#include "cuda/potential/engine.cuh"

size_t evm_cuda_least_direct_bytes(const member *m, const edge_chunk &chunk);

/* Follows the member's other kernels, and uses its scratch past the first `lasting` bytes. */
cudaError_t evm_cuda_start_direct(const member_turn &turn, const crowded_centre *list,
                                  size_t lasting);

#endif
