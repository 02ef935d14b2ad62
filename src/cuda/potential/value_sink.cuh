/* Where the engine of a model that gives values leaves each centre's. */
#ifndef ENVMAT_CUDA_POTENTIAL_VALUE_SINK_CUH
#define ENVMAT_CUDA_POTENTIAL_VALUE_SINK_CUH

#include "common/job.h"
#include "models/head.h"

/* The sums read the caller's atom_value, or a copy if that passes through the GPU in chunks. */
struct value_sink {
    struct head head; /* with its arrays on the device; all zero for an energy */
    double *counted;  /* [row]: 1 if the centre counts in a mean */
    double *copy;     /* [row][width], or null */

    __device__ void put(const job &job, int64_t row, int32_t k, double value) const {
        if (copy) copy[row * head.width + k] = value;
        if (has(&job, OUT_ATOM_VALUE))
            ((double *)row_at(&job.arrays[OUT_ATOM_VALUE], row))[k] = value;
    }

    /* For a centre that takes no part (`value` 0) or is at fault (NaN), by `stride` workers. */
    __device__ void blank(const job &job, int64_t row, double value, int lane, int stride) const {
        for (int32_t k = lane; k < head.width; k += stride)
            put(job, row, k, value);
    }
};

#endif
