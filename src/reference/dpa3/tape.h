/* Three operations on matrices, which a tape notes so that it can take their gradients back. Each
 * changes its `y`, which nothing may have read before. */
#ifndef ENVMAT_REFERENCE_DPA3_TAPE_H
#define ENVMAT_REFERENCE_DPA3_TAPE_H

#include "base/arena.h"
#include "models/network.h"

/* Element (i, k) is number first + i down + k across, of the values and of the gradients. */
typedef struct matrix {
    int64_t rows, columns, first, down, across;
    const double *values;
    double *gradients; /* null for constants */
} matrix;

/* Starts as zeros. Once memory has run out, the operations do nothing. */
typedef struct tape {
    arena memory;
    const struct tape_entry *last;
    bool failed;
} tape;

static inline matrix constant(const double *values, int64_t rows, int64_t columns) {
    return (matrix){rows, columns, 0, columns, 1, values, NULL};
}

static inline matrix some_rows(matrix x, int64_t first, int64_t count) {
    x.first += first * x.down;
    x.rows = count;
    return x;
}

static inline matrix first_columns(matrix x, int64_t count) {
    x.columns = count;
    return x;
}

static inline matrix transposed(matrix x) {
    return (matrix){x.columns, x.rows, x.first, x.across, x.down, x.values, x.gradients};
}

/* The same numbers in another shape. They must lie side by side. */
static inline matrix reshaped(matrix x, int64_t rows, int64_t columns) {
    return (matrix){rows, columns, x.first, columns, 1, x.values, x.gradients};
}

/* These two are for a matrix from evm_tape_zeros. */
static inline double *values_in(matrix x, int64_t row) {
    return (double *)x.values + x.first + row * x.down;
}

static inline double *gradients_in(matrix x, int64_t row) {
    return x.gradients + x.first + row * x.down;
}

int evm_tape_check(const tape *t, envmat_error *error);

matrix evm_tape_zeros(tape *t, int64_t rows, int64_t columns);

/* y += scale a b. Only `a` may be transposed. */
void evm_tape_multiply(tape *t, matrix y, double scale, matrix a, matrix b);

/* y += x, with each column times its factor unless those are null. One row of x serves all. */
void evm_tape_add(tape *t, matrix y, matrix x, const double *factors);

/* y = activation(y). */
void evm_tape_activate(tape *t, matrix y, activation kind, double threshold);

/* Adds to the gradients of all that was read, from those of what was made. */
void evm_tape_go_back(const tape *t);

#endif
