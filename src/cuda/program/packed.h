/* A member that has a program, and what the host asks of its kernels. */
#ifndef ENVMAT_CUDA_PROGRAM_PACKED_H
#define ENVMAT_CUDA_PROGRAM_PACKED_H

#include "common/edges/graph.h"
#include "cuda/launch.h"
#include "cuda/potential/packed.h"
#include "cuda/program/instruction.h"

/* What the instructions need of the model, besides their own constants. */
typedef struct program_constants {
    edge_geometry_rules geometry;
    const int32_t *fitting_of;
    struct head head; /* for the types of the whole model */
    parameter_set fparam, aparam;
    int32_t ndescriptor;
} program_constants;

typedef struct packed_listing {
    /* Edges add their neighbours' gradients to the atoms, in any order. Otherwise they keep them,
     * and each atom gathers its own. */
    bool scatters;
    const instruction *instructions, *listed; /* on the device, and on the host */
    const program_launch *launches;
    int32_t nlaunches;
    int64_t widths[POOLS];
} packed_listing;

typedef struct packed_program {
    packed_header header;
    program_constants constants;
    packed_listing listings[2]; /* [the call is deterministic] */
    bool has_clusters;
} packed_program;

/* Each atom's incoming edges, in order, by their numbers in the part. */
typedef struct incoming_edges {
    uint32_t *counts, *starts, *listed; /* the last counts the edges that have their places */
    uint32_t *unsorted, *edges;
} incoming_edges;

/* A part of a graph, with the memory in which it runs. */
typedef struct part_room {
    const packed_listing *listing; /* on the host */
    struct graph graph;
    graph_part part;
    char *pools[POOLS];
    int64_t rows[POOLS];
    size_t block_bytes; /* from one block's own pools to the next's */
    int32_t blocks;
    incoming_edges incoming;
    int32_t *centres;  /* of each arm */
    uint32_t *claimed; /* for each launch, the rows that blocks have taken */
} part_room;

/* The most blocks of centres on a multiprocessor. In float64, one takes all its registers. */
enum { CENTRE_BLOCKS = 8 };

INLINE int32_t resident_program_blocks(const packed_program *p, bool mixed) {
    return p->header.device.processors * (mixed ? CENTRE_BLOCKS : 1);
}

/* The first row of a slot's buffer. */
INLINE char *start_of(const part_room *room, const slot *s, size_t number_bytes) {
    const int32_t pool = s->rows.place.pool;
    return room->pools[pool] +
           (s->rows.place.columns * room->rows[pool] + s->column) * number_bytes;
}

typedef struct program_kernels {
    cudaError_t (*list_rows)(const launcher *l, const part_room *room, bool gathers);
    cudaError_t (*start)(const launcher *l, const packed_program *p, const part_room *room,
                         int32_t launch);
} program_kernels;

C_LINKAGE cudaError_t evm_cuda_fit_passes(int device);
C_LINKAGE cudaError_t evm_cuda_start_pass(const launcher *l, const packed_program *p,
                                          const part_room *room, int32_t launch);

C_LINKAGE const program_kernels evm_cuda_runner_f64;
C_LINKAGE const program_kernels evm_cuda_runner_mixed;

#endif
