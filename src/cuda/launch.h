/* What the CUDA back end's host code, which is C, asks of its kernels. */
#ifndef ENVMAT_CUDA_LAUNCH_H
#define ENVMAT_CUDA_LAUNCH_H

#include "common/record.h"

#include <cuda_runtime_api.h>

/* What the running call has found. It is zero between calls, and within one its members only grow.
 */
typedef struct tally {
    unsigned long long closest;      /* ~(r2 as float32, row) of the closest pair */
    unsigned long long faulty_frame; /* ~(the lowest one) */
    unsigned long long cut_rows;
    uint32_t rows_begun; /* but this wraps to zero at the end of each launch */
    int32_t call_fault;  /* ~(a fault_cause that belongs to no frame), as 16 bits */
    int32_t max_neighbors;
    int32_t max_by_type[MAX_TYPES];
} tally;

/* How a model's kernels fit a device. */
typedef struct occupancy {
    int32_t binning_blocks, describe_blocks, derive_blocks; /* that can be resident at once */
    size_t row_bytes;                                       /* of a block */
    /* When stores are the limit: the percent of on-chip memory for rows, or 0, and the blocks. */
    int32_t writing_carveout, writing_blocks;
    int32_t few_rows; /* up to this many, each row gets a block of its own */
    bool rows_on_chip;
    bool can_overlap; /* a kernel can start before the previous one ends */
} occupancy;

typedef struct launcher {
    const job *job; /* with every pointer valid on the device */
    const occupancy *occupancy;
    char *int_temp, *uint64_temp;
    tally *tally;
    record *record;
    cudaStream_t stream;
    uint64_t *launches;
    bool overlap; /* not in a graph, which has no launch to hide */
} launcher;

/* A call is `begin`, then `rows` until it has covered all of them in each pass, then `end`. */
typedef struct kernel_set {
    cudaError_t (*fit)(const model *model, int device, occupancy *occupancy);
    size_t (*int_temp_bytes)(const scratch_sizes *sizes, operation op);
    cudaError_t (*begin)(const launcher *launcher);
    cudaError_t (*rows)(const launcher *launcher, int pass, int64_t first, int64_t end);
    cudaError_t (*end)(const launcher *launcher);
    /* Copies as kernel arguments: `from` is free at once, and a graph keeps the bytes. */
    cudaError_t (*write)(const launcher *launcher, void *to, const void *from, size_t bytes);
} kernel_set;

C_LINKAGE const kernel_set evm_cuda_kernels_f64;
C_LINKAGE const kernel_set evm_cuda_kernels_f32;

INLINE int passes_of(const job *job) {
    return job->deterministic ? 2 : 1;
}

INLINE int describe_blocks(const occupancy *fit, int64_t nrows) {
    return (int)MIN(nrows, fit->describe_blocks);
}

INLINE size_t uint64_temp_bytes(const occupancy *fit, int64_t nrows) {
    return fit->rows_on_chip ? 0 : fit->row_bytes * describe_blocks(fit, nrows);
}

#endif
