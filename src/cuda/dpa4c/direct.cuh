/* Centres whose row overflowed, or that are beyond float32. They get float64 and no tensor cores.
 */
#ifndef ENVMAT_CUDA_DPA4C_DIRECT_CUH
#define ENVMAT_CUDA_DPA4C_DIRECT_CUH

#include "cuda/potential/engine.cuh"

size_t evm_cuda_least_dpa4c_bytes(const member *m, const edge_chunk &chunk);
cudaError_t evm_cuda_fit_dpa4c_direct(int shared_limit);

/* It may overwrite all but the first `lasting` bytes of the scratch. */
cudaError_t evm_cuda_start_dpa4c_direct(const member_turn &turn, const crowded_centre *list,
                                        size_t lasting);

#endif
