/* The fitting network's inputs that follow the invariants. */
#ifndef ENVMAT_CUDA_DPA4C_INPUTS_CUH
#define ENVMAT_CUDA_DPA4C_INPUTS_CUH

#include "common/potential/inputs.h"
#include "cuda/dense/number.cuh"
#include "cuda/dpa4c/packed.h"
#include "cuda/edges/list.cuh"

static __device__ __noinline__ number parameter_input(const job &job, const input_tables &t,
                                                      int32_t frame, int32_t row, int k) {
    return (number)normalized_parameter(&job, &t.fparam, &t.aparam, frame, row, k);
}

/* Number k of them; 0 past their end. */
KERNEL_INLINE number further_input(const job &job, const input_tables &t, const chunk_centre &c,
                                   int32_t type, int k) {
    if (k < t.channels) return ((const number *)t.centre_inputs)[type * t.channels + k];
    if (k >= t.channels + t.fparam.count + t.aparam.count) return 0;
    return parameter_input(job, t, c.frame, c.row, k - t.channels);
}

#endif
