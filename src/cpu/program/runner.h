/* Runs programs. It is compiled for each number type and instruction set. */
#ifndef ENVMAT_CPU_PROGRAM_RUNNER_H
#define ENVMAT_CPU_PROGRAM_RUNNER_H

#include "cpu/potential/engine.h"
#include "models/program.h"

typedef struct program_runner program_runner;

typedef struct program_header {
    packed_header header;
    const program_runner *runner;
} program_header;

/* As in cpu_engine. */
struct program_runner {
    program_header *(*pack)(const program *p);
    size_t (*graph_bytes)(const packed_header *packed, const graph_part *part, int workers);
    void (*run_graph)(const graph_call *call);
};

#endif
