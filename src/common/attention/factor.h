/* The left factor of a product in layers.h. */
#ifndef ENVMAT_COMMON_ATTENTION_FACTOR_H
#define ENVMAT_COMMON_ATTENTION_FACTOR_H

#include "base/portable.h"

/* Which of a row's terms may be other than zero. */
typedef enum term_range { ALL_TERMS, FROM_DIAGONAL, TO_DIAGONAL } term_range;

typedef struct strided_matrix {
    const void *at; /* term k of a row is number row * row_step + k * term_step */
    int32_t rows, terms, row_step, term_step;
    term_range range;
} strided_matrix;

INLINE strided_matrix left_factor(const void *at, int32_t rows, int32_t terms, int32_t row_step,
                                  int32_t term_step, term_range range) {
    const strided_matrix f = {at, rows, terms, row_step, term_step, range};
    return f;
}

/* The terms that `count` rows from `row` on need. */
INLINE int32_t first_term(const strided_matrix *f, int32_t row) {
    return f->range == FROM_DIAGONAL ? MIN(row, f->terms) : 0;
}

INLINE int32_t end_term(const strided_matrix *f, int32_t row, int32_t count) {
    return f->range == TO_DIAGONAL ? MIN(row + count, f->terms) : f->terms;
}

#endif
