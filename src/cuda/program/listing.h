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
    bool scatters; /* as in packed_listing */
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
    const void *matrix, *turned, *numbers, *otherwise, *factors[MOST_TERMS];
    float matrix_scale;
    int32_t depth;
} packed_step;

/* A step's part in a pass. Each number is that of a step, or 0 for none. */
typedef struct pass_role {
    bool fused;      /* it is a dense step, which runs with the one step that reads it */
    int32_t layer;   /* it is that reader, of this dense step */
    int32_t partner; /* such a sum and such a mix may share a pass, and then name each other */
} pass_role;

typedef struct packed_steps {
    const program *program;
    packed_step *at;
    pass_role *roles;
    const void *seeds, *energy_bias; /* tables: the energy's gradient, and float64 */
} packed_steps;

/* A linear layer of one input, on edges or angles. */
INLINE bool is_outer(const program *p, int32_t k) {
    const step *s = &p->steps[k];
    return s->kind == STEP_DENSE && s->weight && s->count == 1 && s->nterms == 1 &&
           s->activation == ACTIVATION_LINEAR && p->tensors[k].domain >= DOMAIN_EDGES;
}

INLINE void *take_for(listing *l, int64_t count, size_t size) {
    void *taken = evm_arena_take(&l->memory, count, size);
    l->failed |= !taken;
    return taken;
}

/* `shared_limit` is the shared memory that a block may have. */
void evm_find_passes(const program *p, int32_t shared_limit, pass_role *roles);

/* Each state is made from the one before it, and state 0 is always at hand. The way back needs
 * them from the last to the first, but can hold only `slots` at once. This chooses which to hold on
 * the way to `wanted`, and returns the held one from which that way starts. */
int32_t evm_hold_states(bool *held, int32_t wanted, int32_t slots);

void evm_lower_program(const packed_steps *steps, listing *l);
void evm_arrange_listing(listing *l);

#endif
