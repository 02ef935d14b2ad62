/* A program in one number type, with a place for each tensor. Rows lie side by side, and a row's
 * columns fill the lanes. */
#ifndef ENVMAT_CPU_PROGRAM_PACKED_H
#define ENVMAT_CPU_PROGRAM_PACKED_H

#include "cpu/dense/pack_matrix.h"
#include "cpu/program/runner.h"

/* Each has a block for each domain, which tensors share. */
typedef enum pool {
    POOL_KEPT,  /* values of the nodes and atoms, and those that are carried */
    POOL_NODES, /* the nodes' gradients */
    POOL_EVEN,  /* gradients of what is carried, by turns in this and the next */
    POOL_ODD,
    POOL_NEIGHBORS, /* what an exchange gets back, from each edge and in each atom */
    POOL_LOCAL,     /* a worker's own, for one centre in one stage */
    POOL_COUNT
} pool;

typedef struct place {
    enum pool pool;
    enum domain domain;
    int64_t columns; /* of the tensors before it */
} place;

typedef struct packed_step {
    const real *weight, *turned, *bias, *factors[MOST_TERMS];
    place value, gradient, slope;
} packed_step;

typedef struct packed_program {
    program_header header;
    const program *program;
    const packed_step *steps;
    int64_t widths[POOL_COUNT][DOMAIN_COUNT];
} packed_program;

typedef struct placer {
    packed_program *packed;
    int64_t used[POOL_COUNT][DOMAIN_COUNT];
} placer;

static inline place take_place(placer *p, pool in, domain over, int32_t width) {
    const place made = {in, over, p->used[in][over]};
    p->used[in][over] += width;
    p->packed->widths[in][over] = MAX(p->used[in][over], p->packed->widths[in][over]);
    return made;
}

static inline void place_tensor(placer *p, const step *s, const tensor *t, pool turn,
                                packed_step *to) {
    const bool local = t->domain >= DOMAIN_EDGES && !t->carried;
    to->value = take_place(p, local ? POOL_LOCAL : POOL_KEPT, t->domain, t->width);
    if (s->kind == STEP_DENSE && s->activation != ACTIVATION_LINEAR)
        to->slope =
            take_place(p, t->domain == DOMAIN_NODES ? POOL_KEPT : POOL_LOCAL, t->domain, t->width);
    if (t->domain == DOMAIN_ATOMS) {
        to->gradient = take_place(p, POOL_NEIGHBORS, DOMAIN_EDGES, t->width);
        take_place(p, POOL_NEIGHBORS, DOMAIN_ATOMS, t->width);
    } else {
        to->gradient = take_place(p,
                                  local        ? POOL_LOCAL
                                  : t->carried ? turn
                                               : POOL_NODES,
                                  t->domain, t->width);
    }
}

static inline packed_step pack_step(carver *room, const program *p, const step *s, int32_t width) {
    const int32_t weights = s->kind == STEP_TYPE    ? p->ntypes
                            : s->kind == STEP_STATE ? CHARGES
                                                    : s->count;
    packed_step made = {0};
    if (s->weight) made.weight = pack_numbers(room, s->weight, weights * width);
    if (s->bias)
        made.bias =
            pack_numbers(room, s->bias, (s->kind == STEP_STATE ? MULTIPLICITIES : 1) * width);
    for (int32_t k = 0; k < s->nterms && s->kind == STEP_MIX; ++k)
        made.factors[k] = pack_numbers(room, s->terms[k].factors, width);
    if (s->kind != STEP_DENSE || !s->weight) return made;
    const int64_t inputs = padded_width(s->count);
    real *turned = CARVE(room, real, inputs * width);
    for (int64_t k = 0; k < inputs * width && filling(room); ++k)
        turned[k] = k % inputs < s->count ? to_real(s->weight[k % inputs * width + k / inputs]) : 0;
    made.turned = turned;
    return made;
}

static inline void pack_program(carver *room, const program *p) {
    packed_program *whole = CARVE(room, packed_program, 1);
    packed_step *steps = CARVE(room, packed_step, p->nsteps);
    packed_program made = {.program = p, .steps = steps};
    placer places = {.packed = &made};
    pool turn = POOL_ODD;
    for (const program_stage *stage = p->stages; stage < p->stages + p->nstages; ++stage) {
        if (stage->kind == STAGE_OF_CENTRES) turn = turn == POOL_ODD ? POOL_EVEN : POOL_ODD;
        for (int k = 0; k < 3; ++k)
            memset(places.used[(pool[]){turn, POOL_NEIGHBORS, POOL_LOCAL}[k]], 0,
                   sizeof *places.used);
        for (int32_t k = stage->first; k < stage->end; ++k) {
            packed_step s = pack_step(room, p, &p->steps[k], p->tensors[k].width);
            place_tensor(&places, &p->steps[k], &p->tensors[k], turn, &s);
            if (filling(room)) steps[k] = s;
        }
    }
    if (filling(room)) *whole = made;
}

#endif
