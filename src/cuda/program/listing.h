/* A program's instructions while the host works on them. lower.c writes them for buffers that have
 * no places yet; arrange.c orders them, and finds those places. */
#ifndef ENVMAT_CUDA_PROGRAM_LISTING_H
#define ENVMAT_CUDA_PROGRAM_LISTING_H

#include "base/arena.h"
#include "cuda/packer.h"
#include "cuda/program/instruction.h"

typedef struct buffer {
    enum domain domain;
    int32_t width;
} buffer;

typedef struct listing {
    arena memory;
    bool failed; /* for lack of that */
    instruction *instructions;
    program_launch *launches;
    buffer *buffers; /* from 1 on */
    int32_t ninstructions, nlaunches, nbuffers;
    int64_t widths[POOLS];
} listing;

/* A step's constants on the device. */
typedef struct packed_step {
    const void *matrix, *turned, *numbers, *factors[MOST_TERMS];
    float matrix_scale;
    int32_t depth;
} packed_step;

typedef struct packed_steps {
    const program *program;
    packed_step *at;
    bool *fused; /* each is a dense step that runs in a pass, with the one step that reads it */
    const void *seeds, *energy_bias; /* tables: the energy's gradient, and float64 */
} packed_steps;

INLINE void *take_for(listing *l, int64_t count, size_t size) {
    void *taken = evm_arena_take(&l->memory, count, size);
    l->failed |= !taken;
    return taken;
}

void evm_find_passes(const program *p, bool *fused);
void evm_lower_program(const packed_steps *steps, listing *l);
void evm_arrange_listing(listing *l);

#endif
