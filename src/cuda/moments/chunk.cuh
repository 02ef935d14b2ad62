/* The scratch that carries a chunk from its pairs through the moments to a network, and back. */
#ifndef ENVMAT_CUDA_MOMENTS_CHUNK_CUH
#define ENVMAT_CUDA_MOMENTS_CHUNK_CUH

#include "cuda/dense/rows.cuh"
#include "cuda/edges/list.cuh"
#include "cuda/moments/tables.h"

constexpr int MOST_SHARERS = 4; /* blocks for a tile; see tile.cuh */

/* A used slot; or, with `atom` -1, all unused slots of a section. */
struct alignas(16) pair_record {
    number d[3], s;
    number slope;   /* of s with r; or how many unused slots there are */
    int32_t atom;   /* in the batch */
    int32_t spline; /* the first B-spline that is not zero: window * WIDEST_WINDOW + place there */
};

/* Each part's kernels get a copy, with arrays of its own from `pairs` on. With an edge list it has
 * its own `centres` too. */
struct work_chunk : edge_chunk, dense_buffers {
    int32_t sharers, most_pairs;
    bool staged;             /* see stage.cuh */
    crowded_centre *crowded; /* as many as the tally says */
    int2 *places;            /* for ordering a part's pairs */

    pair_record *pairs; /* [nrows][most_pairs], in the order of their windows */
    /* [block][most_windows + 1]: a window that the block uses, times 256, plus a bit for each of
     * its patches that it touches. A zero ends them. */
    uint32_t *visits;
    quartet *embedded, *embedded_gradient; /* A and dE/dA: [position][channel_patches * PATCH] */
    quartet *by_vectors; /* what a head adds to dE/dA: [position][vector_pitch]; or null */
    int32_t vector_pitch;
};

KERNEL_INLINE int32_t patches_for(int32_t channels) {
    return (channels + PATCH - 1) / PATCH;
}

KERNEL_INLINE pair_record *pairs_of(const work_chunk &chunk, int32_t index) {
    return chunk.pairs + (int64_t)index * chunk.most_pairs;
}

/* The row that a tile's centre has in the fitting network's patches. A lane stores rows r and r + 8
 * together, so each of the blocks that share a tile has both. */
KERNEL_INLINE int row_in_tile(int sharers, int centre) {
    const int half = PATCH / sharers / 2;
    return centre / (2 * half) * half + centre % half + centre / half % 2 * (PATCH / 2);
}

KERNEL_INLINE int64_t fitting_row(const work_chunk &chunk, int32_t position) {
    return position / PATCH * PATCH + row_in_tile(chunk.sharers, position % PATCH);
}

/* The reverse of row_in_tile. */
KERNEL_INLINE int centre_in_row(const work_chunk &chunk, int row) {
    const int half = PATCH / chunk.sharers / 2, lower = row % (PATCH / 2);
    return lower / half * 2 * half + lower % half + row / (PATCH / 2) * half;
}

#endif
