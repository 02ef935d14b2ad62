/* A member that has a program, and what the host asks of its kernels. */
#ifndef ENVMAT_CUDA_PROGRAM_PACKED_H
#define ENVMAT_CUDA_PROGRAM_PACKED_H

#include "common/edges/graph.h"
#include "cuda/launch.h"
#include "cuda/potential/packed.h"
#include "cuda/program/instruction.h"

enum { MOST_LAUNCHES = 512 };

/* What the instructions need of the model, besides their own constants. */
typedef struct program_constants {
    edge_geometry_rules geometry;
    const int32_t *fitting_of;
    parameter_set fparam, aparam;
    int32_t ndescriptor;
} program_constants;

typedef struct packed_program {
    packed_header header;
    program_constants constants;
    const instruction *instructions;
    int64_t widths[POOLS];
    int32_t nlaunches;
    program_launch launches[MOST_LAUNCHES];
} packed_program;

/* Each atom's incoming edges, in order, by their numbers in the part. */
typedef struct incoming_edges {
    uint32_t *counts, *starts, *listed; /* the last counts the edges that have their places */
    uint32_t *unsorted, *edges;
} incoming_edges;

/* A part of a graph, with the memory in which it runs. */
typedef struct part_room {
    struct graph graph;
    graph_part part;
    char *pools[POOLS];
    int64_t rows[POOLS];
    size_t block_bytes; /* from one block's own pools to the next's */
    int32_t blocks;
    incoming_edges incoming;
    uint32_t *claimed; /* for each launch, the rows that blocks have taken */
} part_room;

/* Of a multiprocessor, in mixed mode. In float64, one takes all its registers. */
enum { BLOCKS_UP = 2, BLOCKS_BACK = 2 };

INLINE int32_t resident_program_blocks(const packed_program *p, bool mixed, bool back) {
    return p->header.device.processors * (!mixed ? 1 : back ? BLOCKS_BACK : BLOCKS_UP);
}

typedef struct program_kernels {
    cudaError_t (*list_incoming)(const launcher *l, const part_room *room);
    cudaError_t (*start)(const launcher *l, const packed_program *p, const part_room *room,
                         int32_t launch);
} program_kernels;

C_LINKAGE const program_kernels evm_cuda_runner_f64;
C_LINKAGE const program_kernels evm_cuda_runner_mixed;

#endif
