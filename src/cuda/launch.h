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
    unsigned long long cut_rows, crowded_rows, list_builds;
    uint32_t rows_begun; /* but this wraps to zero at the end of each launch */
    int32_t call_fault;  /* ~(a fault_cause that belongs to no frame), as 16 bits */
    int32_t max_neighbors;
    int32_t max_by_type[MAX_TYPES];
    uint32_t rows_by_type[MAX_TYPES]; /* for a consumer that groups rows, which also clears it */
    /* Of a chunk, and cleared by their last reader: the centres that are set aside, and
     * the blocks that have seen to those. */
    uint32_t crowded, crowded_blocks;
} tally;

/* How the search fits a device, with the on-chip memory that its consumer wants. */
typedef struct search_fit {
    int32_t binning_blocks, row_blocks; /* that can be resident at once */
    int32_t few_rows;                   /* up to this many, each row gets a block of its own */
    size_t row_bytes;                   /* of a block */
    bool rows_on_chip;
} search_fit;

enum { CLUSTER_SIZES = 3 };

/* How a stage's kernels fit a device. */
typedef struct occupancy {
    search_fit search; /* zeros if the stage does not search */
    search_fit fused;  /* for an engine that takes the search's rows itself */
    int32_t blocks;    /* the most that the stage starts of its main kernel; 0 for no limit */
    int32_t carveout;  /* the percent of on-chip memory that goes with those, or 0 */
    int32_t
        clusters[CLUSTER_SIZES]; /* that can be resident at once, by halves from the largest size */
    bool can_overlap;            /* a kernel can start before the previous one ends */
    bool has_warpgroups;         /* see dense/warpgroups.h */
    bool attends_in_warps, attends_in_groups; /* see attention/chunk.cuh */
    bool general_only; /* the plan asks to leave out the kernels for small calls */
} occupancy;

/* Whether int_temp has the lists of search/skin.cuh, laid out for this call: before it and after.
 */
typedef struct skin_lists {
    bool found, left;
} skin_lists;

typedef struct launcher {
    const job *job; /* with every pointer valid on the device */
    const occupancy *occupancy;
    char *int_temp, *uint64_temp;
    tally *tally;
    record *record;
    cudaStream_t stream;
    uint64_t *launches;
    bool overlap;               /* not in a graph, which has no launch to hide */
    skin_lists *lists;          /* null if a graph may overwrite them */
    const struct graph *graphs; /* of the members that run, if any has a program */
    bool streams;               /* some arrays are on the GPU only a chunk of rows at a time */
} launcher;

/* One stage. A call is `begin`, then `rows` until it has covered all of them in each pass, then
 * `end`. */
typedef struct kernel_set {
    cudaError_t (*fit)(const descriptor *descriptor, const struct potential *p, int device,
                       occupancy *occupancy);
    size_t (*int_temp_bytes)(const scratch_sizes *sizes);
    cudaError_t (*begin)(const launcher *launcher);
    cudaError_t (*rows)(const launcher *launcher, int pass, int64_t first, int64_t end);
    cudaError_t (*end)(const launcher *launcher);
} kernel_set;

C_LINKAGE const kernel_set evm_cuda_describe_f64;
C_LINKAGE const kernel_set evm_cuda_describe_f32;
C_LINKAGE const kernel_set evm_cuda_derive_f64;
C_LINKAGE const kernel_set evm_cuda_derive_f32;
C_LINKAGE const kernel_set evm_cuda_evaluate;

/* Between `begin` and `rows`, for each graph that has nodes. The first fills those in, but for
 * their numbering; and if the mapping is wrong, sets `faulty` to a frame << 32 | a ghost + 1. */
C_LINKAGE cudaError_t evm_cuda_count_edges(const launcher *launcher, const struct graph *graphs,
                                           unsigned long long *faulty);
C_LINKAGE cudaError_t evm_cuda_list_edges(const launcher *launcher);

/* Sets can_overlap, which depends on what the kernels were compiled for. */
C_LINKAGE cudaError_t evm_cuda_fit_overlap(occupancy *o);

/* Those that the kernels were compiled for, as in "sm_80 sm_90". */
C_LINKAGE void evm_cuda_architectures(char *text, size_t size);

/* Copies as kernel arguments: `from` is free at once, and a graph keeps the bytes. */
C_LINKAGE cudaError_t evm_cuda_write(const launcher *launcher, void *to, const void *from,
                                     size_t bytes);

INLINE int row_blocks(const search_fit *fit, int64_t nrows) {
    return (int)MIN(nrows, fit->row_blocks);
}

INLINE size_t long_row_bytes(const search_fit *fit, int64_t nrows) {
    return fit->rows_on_chip ? 0 : fit->row_bytes * row_blocks(fit, nrows);
}

INLINE size_t uint64_temp_bytes(const occupancy *o, int64_t nrows) {
    return MAX(long_row_bytes(&o->search, nrows), long_row_bytes(&o->fused, nrows));
}

#endif
