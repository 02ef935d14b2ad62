/* What attention's kernels take for a chunk of centres, and what they give. */
#ifndef ENVMAT_CUDA_ATTENTION_CHUNK_CUH
#define ENVMAT_CUDA_ATTENTION_CHUNK_CUH

#include "base/real.h"
#include "common/attention/slots.h"
#include "cuda/attention/packed.h"
#include "cuda/call.cuh"
#include "cuda/dense/number.cuh"
#include "cuda/launch.cuh"
#include "tabulate/spline.h"

struct attended_record {
    quartet em, pairing;                  /* the slot's terms */
    numbers<SPLINE_ORDER> values, slopes; /* of its B-splines */
    int32_t first_row;                    /* of their coefficients */
    int32_t edge;
};

struct record_gradient {
    quartet em, pairing;
    number s;
};

struct attended_row {
    int32_t count, idle; /* as in attention_task; the first is 0 if there is nothing to do */
    int32_t position;    /* of its A */
    float largest_switch;
};

struct attention_chunk {
    int32_t nrows;
    int32_t most;         /* records of a centre; a multiple of PATCH. Zeros pad them to one */
    int32_t pitch;        /* of A, in quartets */
    int32_t spline_pitch; /* of the coefficients, in numbers; it covers the tile kernels' patches */
    const number *coefficients;
    attended_row *rows; /* by number in the chunk */
    attended_record *records;
    record_gradient *gradients;
    quartet *A, *by_A;   /* the first is added to */
    uint32_t *claimed;   /* centres that blocks have taken beyond their first, on each way; zeros at
                            first */
    char *tapes, *rooms; /* one for each centre, and for each block */
};

/* A way to run the layers. */
struct attention_runner {
    size_t (*tape_bytes)(const packed_attention &a, int32_t most);
    size_t (*room_bytes)(const packed_attention &a, int32_t most);
    int blocks_per_processor;
    cudaError_t (*start)(const launcher *l, const packed_attention &a, const attention_chunk &chunk,
                         device_limits device, int blocks, bool back);
    bool (*fit)(int shared_limit); /* for the tile kernels: whether this GPU can run them */
};

/* In float64, for any sizes. */
extern const attention_runner VARIANT(evm_cuda_plain_attention);

/* On the chip, for mixed mode. They take the same memory. The second needs EVM_WITH_WARPGROUPS. */
extern const attention_runner evm_cuda_tile_attention_warps, evm_cuda_tile_attention_groups;

#endif
