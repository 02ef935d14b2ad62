/* The first attention layer in terms of B-splines, for one type of centre.
 *
 * Its queries, keys and values are linear in G, and so are sums of the same few B-splines. A score
 * then takes one number for every two of those, and no product over the dimensions. The B-splines
 * of all sections are numbered in one sequence. */
#ifndef ENVMAT_MODELS_FIRST_ATTENTION_H
#define ENVMAT_MODELS_FIRST_ATTENTION_H

#include "models/folded_attention.h"
#include "tabulate/spline.h"

/* A row of a Gram matrix has the B-splines from SPLINE_ORDER - 1 before its own to as many after.
 * Kernels may read READ_AHEAD numbers past the tables. */
enum { GRAM_BAND = 2 * SPLINE_ORDER, READ_AHEAD = 16 };

typedef struct first_attention {
    int32_t count;       /* of B-splines; 0 if there are no tables */
    const double *grams; /* [count][query, key, value][GRAM_BAND] */
    /* G, [count][rows]; the values through the output's weights, likewise; and the products
     * [the query's B-spline][the key's]. */
    const double *numbers;
    const float *singles;
} first_attention;

INLINE int64_t count_first_numbers(const folded_attention *f, int64_t count) {
    return count * (2 * f->rows + count) + READ_AHEAD;
}

struct arena_block;

/* It makes none if the tables of `nsections` types like this one would be too large. */
int evm_tabulate_first_attention(const folded_attention *f, const spline *splines,
                                 int32_t nsections, struct arena_block **memory,
                                 struct arena_block **scratch, first_attention *made,
                                 envmat_error *error);

#endif
