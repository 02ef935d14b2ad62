/* Runs models/polynomials.h on a block of rows, each in a lane of its own. */
#ifndef ENVMAT_CPU_DENSE_POLYNOMIALS_H
#define ENVMAT_CPU_DENSE_POLYNOMIALS_H

#include "cpu/dense/pack_matrix.h"
#include "models/polynomials.h"

typedef struct packed_term {
    real factor;
    int32_t left, right; /* in vectors, from a panel's start */
} packed_term;

typedef struct packed_polynomials {
    polynomials shape; /* without its terms */
    const packed_term *terms;
} packed_polynomials;

static inline packed_polynomials pack_polynomials(carver *room, const polynomials *from) {
    const int32_t nslots = count_slots(from), nterms = from->starts[nslots];
    int32_t *starts = CARVE(room, int32_t, nslots + 1);
    packed_term *terms = CARVE(room, packed_term, nterms);
    packed_polynomials made = {*from, terms};
    made.shape.starts = starts;
    made.shape.terms = NULL;
    if (!filling(room)) return made;
    memcpy(starts, from->starts, (nslots + 1) * sizeof *starts);
    for (int32_t k = 0; k < nterms; ++k) {
        const product_term t = from->terms[k];
        terms[k] = (packed_term){to_real(t.factor), t.left * PANEL, t.right * PANEL};
    }
    return made;
}

INLINE void run_sum(const packed_polynomials *p, int32_t slot, wide *panel) {
    wide_register sums[PANEL] = {{0}};
    for (int32_t k = p->shape.starts[slot]; k < p->shape.starts[slot + 1]; ++k) {
        const packed_term t = p->terms[k];
        UNROLLED
        for (int v = 0; v < PANEL; ++v)
            sums[v] = add_product(sums[v], t.factor, panel[t.left + v] * panel[t.right + v]);
    }
    for (int v = 0; v < PANEL; ++v)
        panel[slot * PANEL + v] = sums[v];
}

/* These work on whole panels. The first goes from the inputs to the outputs. */
static inline void run_polynomials(const packed_polynomials *p, operand slots, int vectors) {
    for (int v = 0; v < vectors; v += PANEL) {
        wide *panel = vector_at(slots, 0, v);
        for (int k = 0; k < PANEL; ++k)
            panel[SLOT_OF_ONE * PANEL + k] = wide_splat(1);
        for (int32_t slot = p->shape.bounds[1]; slot < gradient_slot(&p->shape, 0); ++slot)
            run_sum(p, slot, panel);
    }
}

static inline void unrun_polynomials(const packed_polynomials *p, operand slots, int vectors) {
    for (int v = 0; v < vectors; v += PANEL)
        for (int32_t slot = count_slots(&p->shape) - 1; slot > gradient_slot(&p->shape, 0); --slot)
            run_sum(p, slot, vector_at(slots, 0, v));
}

#endif
