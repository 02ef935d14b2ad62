/* How a family puts a program together. */
#ifndef ENVMAT_MODELS_WIRING_H
#define ENVMAT_MODELS_WIRING_H

#include "base/arena.h"
#include "models/model.h"
#include "models/program.h"

/* Once memory has run out, the functions below do nothing, and the last one says so. */
typedef struct wiring {
    arena *memory;
    program *program;
    int32_t capacity; /* in steps */
    bool failed;
} wiring;

/* Part of a matrix. */
typedef struct weight_block {
    const double *at;
    int32_t rows, columns, pitch;
} weight_block;

int evm_open_wiring(wiring *w, arena *memory, program *p, int32_t most_steps, envmat_error *error);

/* `width` need not be padded. */
term evm_add_step(wiring *w, domain over, int32_t width, step s);

/* Zeros, with padded rows. */
double *evm_new_weights(wiring *w, int32_t rows, int32_t width);
/* Into such weights. A null block is the unit matrix. */
void evm_put_block(double *weights, int32_t width, int32_t row, int32_t column, weight_block b);
const double *evm_padded_copy(wiring *w, weight_block b);

/* A linear step, to which more can be added before evm_add_step. `bias` may be null. */
step evm_product(wiring *w, term x, weight_block b, const double *bias);

INLINE void add_term(step *s, term t) {
    s->terms[s->nterms++] = t;
}

INLINE term read_as(term t, reading way) {
    t.reading = way;
    return t;
}

INLINE term from_column(term t, int32_t column) {
    t.column += column;
    return t;
}

/* Wires the outputs from the descriptor's pieces, of which the second may be empty. */
void evm_wire_fitting(wiring *w, const envmat_model *m, const network *net, const term pieces[2],
                      const int32_t counts[2]);

/* Drops the steps that no result needs, and cuts the rest into stages. */
int evm_close_wiring(wiring *w, envmat_error *error);

#endif
