/* What a potential asks of a family on the CPU: to take a block of centres from their edges to
 * energies, and back to forces. Each is compiled for every instruction set. */
#ifndef ENVMAT_CPU_POTENTIAL_ENGINE_H
#define ENVMAT_CPU_POTENTIAL_ENGINE_H

#include "common/edges/graph.h"
#include "common/job.h"
#include "cpu/edges/list.h"
#include "models/potential.h"

typedef struct cpu_engine cpu_engine;
struct force_sink;
struct worker;

/* What a member's `packed` starts with. All of it is one allocation, for free(). */
typedef struct packed_header {
    const cpu_engine *engine;
    int32_t lanes;    /* centres in a vector */
    int32_t capacity; /* centres in a block, at best */
    bool mixes_types; /* a block may have centres of several */
} packed_header;

typedef struct block_bounds {
    int32_t centres, edges; /* the second is of one centre */
} block_bounds;

typedef struct block_centre {
    int64_t frame, row;
    /* Out of `forward`, which also writes the values of a model that gives those: */
    double energy;
    bool crowded; /* the tables cannot be trusted with it */
} block_centre;

/* Sound centres, which are all of `type` unless the engine mixes types. */
typedef struct row_block {
    int32_t type, count;
    edge_row *rows;
    block_centre *centres;
} row_block;

typedef struct engine_call {
    const member *member;
    const packed_header *packed;
    const job *job; /* says what the member must work out */
    const row_block *block;
    block_bounds most;
    bool describes;     /* writes the job's descriptor */
    bool defers;        /* leaves crowded centres to another call */
    char *scratch;      /* keeps what the way back needs */
    const graph *graph; /* on which the member's program has run, if it has one */
} engine_call;

/* Every worker makes this call, with the same room. */
typedef struct graph_call {
    const struct worker *self;
    const member *member;
    const job *job;
    graph graph;
    graph_part part;
    char *room;
    const packed_header *packed;
} graph_call;

struct cpu_engine {
    /* Adds to `table_bytes`. Returns null if there is no memory. */
    packed_header *(*pack)(const prepared_model *prepared, int64_t *table_bytes);
    size_t (*scratch_bytes)(const member *m, const packed_header *packed, block_bounds most);
    void (*forward)(const engine_call *call);
    /* Adds the forces of the centres that it has given a finite energy. */
    void (*backward)(const engine_call *call, const struct force_sink *sink);
    /* An engine of programs does its work here, before the two above hand out the results. */
    size_t (*graph_bytes)(const packed_header *packed, const graph_part *part, int workers);
    void (*run_graph)(const graph_call *call);
};

#endif
