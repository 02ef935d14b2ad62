/* The scratch that carries a chunk through the kernels. Centres have positions in the order of
 * their types, with no gaps, so that a multiprocessor needs few pairs' coefficients at a time. */
#ifndef ENVMAT_CUDA_DPA4C_CHUNK_CUH
#define ENVMAT_CUDA_DPA4C_CHUNK_CUH

#include "cuda/dense/rows.cuh"
#include "cuda/dpa4c/packed.h"
#include "cuda/edges/list.cuh"

struct alignas(16) placed_centre : chunk_centre {
    int32_t number, type; /* the first in the chunk */
    bool overflows, aside, sound, fitted;
    int32_t unused; /* so that all of it is written */
};

struct dpa4c_chunk : edge_chunk, dense_buffers {
    uint32_t *total; /* of the counts */
    placed_centre *placed;
    crowded_centre *crowded;      /* as many as the tally says */
    number *moments, *by_moments; /* [position][pitch] */
    int32_t pitch;
    number *slots; /* of each tile's polynomials, if they do not fit on the chip */
};

/* The centre of that rank among those of its type. */
KERNEL_INLINE placed_centre place_centre(const edge_chunk &chunk, int32_t type, int32_t rank) {
    const int32_t own = number_at(chunk, {type, rank}, 0);
    return {chunk.centres[own], own, type, chunk.notes[own].overflows};
}

#endif
