/* davg and dstd, laid out by the threads of a call's first kernel. */
#ifndef ENVMAT_CUDA_ENV_MAT_NORM_CUH
#define ENVMAT_CUDA_ENV_MAT_NORM_CUH

#include "common/env_mat/norm.h"
#include "cuda/call.cuh"

/* The caller is thread `first` of `step`. */
KERNEL_INLINE void share_out_norm(const job &job, const report_scratch &s, real *norm,
                                  int64_t first, int64_t step) {
    int plane = padded_slots(&job.descriptor), ncol = job.descriptor.ncol;
    for (int64_t k = first; k < norm_items(&job.descriptor, norm_types(&job)); k += step) {
        int column = (int)k / plane;
        report_call_fault(s, fill_norm(&job, norm, column / ncol, column % ncol, (int)k % plane));
    }
}

#endif
