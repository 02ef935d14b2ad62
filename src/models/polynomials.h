/* Polynomials of a row's inputs and their gradients, as a list of sums that any back end can run.
 *
 * A row has slots: first the number 1, then its inputs, and then stages of sums, of which the last
 * is the outputs. A sum's terms are products of two slots of earlier stages. The way back starts
 * from gradients in the outputs' slots. It has sums of the same form, in slots after those. */
#ifndef ENVMAT_MODELS_POLYNOMIALS_H
#define ENVMAT_MODELS_POLYNOMIALS_H

#include "base/arena.h"
#include "base/portable.h"

enum { SLOT_OF_ONE = 0, FIRST_INPUT_SLOT = 1, MOST_STAGES = 4 };

typedef struct product_term {
    double factor;
    int32_t left, right;
} product_term;

typedef struct polynomials {
    int32_t nstages;                 /* the inputs are stage 0, and the outputs this one */
    int32_t bounds[MOST_STAGES + 2]; /* each stage's first slot, and the end of the last */
    const int32_t *starts;           /* [slots + 1]: each slot's first term */
    const product_term *terms;
} polynomials;

INLINE int32_t first_output_slot(const polynomials *p) {
    return p->bounds[p->nstages];
}

INLINE int32_t count_outputs(const polynomials *p) {
    return p->bounds[p->nstages + 1] - first_output_slot(p);
}

/* For a slot before the outputs. */
INLINE int32_t gradient_slot(const polynomials *p, int32_t slot) {
    return p->bounds[p->nstages + 1] + slot;
}

INLINE int32_t count_slots(const polynomials *p) {
    return gradient_slot(p, first_output_slot(p));
}

/* Collects sums in the order of their slots. */
typedef struct polynomial_builder {
    polynomials made;
    int32_t *starts;
    product_term *terms;
    int32_t nslots, nterms;
} polynomial_builder;

/* There is room for so many slots and terms on the way up. */
C_LINKAGE int evm_begin_polynomials(polynomial_builder *b, int32_t ninputs, int32_t most_slots,
                                    int32_t most_terms, arena *memory, envmat_error *error);

/* Adds to the open sum. */
static inline void add_term(polynomial_builder *b, double factor, int32_t left, int32_t right) {
    const product_term term = {factor, left, right};
    if (factor != 0) b->terms[b->nterms++] = term;
}

/* Returns the sum's slot. */
static inline int32_t end_sum(polynomial_builder *b) {
    b->starts[b->nslots + 1] = b->nterms;
    return b->nslots++;
}

static inline void end_stage(polynomial_builder *b) {
    b->made.bounds[++b->made.nstages + 1] = b->nslots;
}

/* Adds the way back. */
C_LINKAGE polynomials evm_end_polynomials(polynomial_builder *b);

/* On the host, for one row. `single` rounds as in base/vectors.h. */
C_LINKAGE void evm_run_polynomials(const polynomials *p, bool back, bool single, double *slots);

#endif
