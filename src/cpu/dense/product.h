/* Products of a constant matrix and rows of vectors. */
#ifndef ENVMAT_CPU_DENSE_PRODUCT_H
#define ENVMAT_CPU_DENSE_PRODUCT_H

#include "cpu/simd.h"

/* A tile of the result, TILE rows of a PANEL of vectors, takes three quarters of the registers. */
enum { TILE = EVM_VECTOR_BITS == 512 ? 12 : 6, PANEL = 2 };

/* The part of a tile's depth outside which it has only zeros. */
typedef struct tile_span {
    int32_t first, end;
} tile_span;

typedef struct matrix {
    const real *tiles; /* [rows / TILE][depth][TILE], padded with zeros */
    const tile_span *spans;
    int32_t rows, depth;
} matrix;

INLINE int32_t whole_tiles(int32_t rows) {
    return (int32_t)round_up(rows, TILE);
}

/* Rows of vectors: [panel][row][PANEL]. */
typedef struct operand {
    wide *at;
    int64_t panel_step;
} operand;

INLINE wide *vector_at(operand x, int64_t row, unsigned vector) {
    return x.at + vector / PANEL * x.panel_step + row * PANEL + vector % PANEL;
}

INLINE operand carve_operand(carver *from, int32_t rows, int64_t vectors) {
    return (operand){CARVE(from, wide, round_up(vectors, PANEL) * rows), rows * PANEL};
}

INLINE operand from_row(operand x, int64_t row) {
    return (operand){vector_at(x, row, 0), x.panel_step};
}

INLINE operand from_panel(operand x, int64_t panel) {
    return (operand){x.at + panel * x.panel_step, x.panel_step};
}

/* Weights come from beyond the core's caches, so each tile fetches the next one's bit by bit. */
typedef struct lookahead {
    uintptr_t at, step;
} lookahead;

enum { STEPS_AT_ONCE = 4, FETCHES_AT_ONCE = (STEPS_AT_ONCE * TILE * sizeof(real) + 127) / 128 };

INLINE void add_terms(wide_register sums[TILE][PANEL], const real *weights, const wide *x,
                      int vectors) {
    const wide_register in[PANEL] = {x[0], x[vectors - 1]};
#pragma GCC unroll 12
    for (int row = 0; row < TILE; ++row)
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v)
            sums[row][v] = add_product(sums[row][v], weights[row], in[v]);
}

INLINE void multiply_tile(const real *weights, int32_t depth, const wide *x, wide *out, bool add,
                          lookahead *next, int vectors) {
    wide_register sums[TILE][PANEL];
#pragma GCC unroll 12
    for (int row = 0; row < TILE; ++row)
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v) {
            sums[row][v] = wide_splat(0);
            if (add) sums[row][v] = out[row * PANEL + v];
        }
    const wide *end = x + (int64_t)depth * PANEL, *stop = end - depth % STEPS_AT_ONCE * PANEL;
#pragma GCC unroll 1
    while (x != stop) {
        for (int k = 0; k < FETCHES_AT_ONCE; ++k)
            __builtin_prefetch((const void *)(next->at + k * (next->step / FETCHES_AT_ONCE)), 0, 2);
        next->at += next->step;
#pragma GCC unroll 4
        for (int k = 0; k < STEPS_AT_ONCE; ++k)
            add_terms(sums, weights + k * TILE, x + k * PANEL, vectors);
        weights += STEPS_AT_ONCE * TILE;
        x += STEPS_AT_ONCE * PANEL;
    }
#pragma GCC unroll 1
    for (; x != end; weights += TILE, x += PANEL)
        add_terms(sums, weights, x, vectors);
#pragma GCC unroll 12
    for (int row = 0; row < TILE; ++row)
#pragma GCC unroll 2
        for (int v = 0; v < vectors; ++v)
            out[row * PANEL + v] = sums[row][v];
}

/* out = m x, or with `add` out += m x, for the first `rows` (up to a whole tile) and `depth` of m.
 * Each sum takes its terms one by one, in order. */
__attribute__((noinline, unused)) static void multiply(const matrix *m, int32_t rows, int32_t depth,
                                                       operand x, operand out, int vectors,
                                                       bool add) {
    lookahead next = {.step =
                          divide_up(sizeof(real[STEPS_AT_ONCE][TILE]), divide_up(vectors, PANEL))};
    for (int32_t row = 0; row < rows; row += TILE) {
        const int32_t first = m->spans[row / TILE].first;
        const int32_t terms = MAX(MIN(m->spans[row / TILE].end, depth) - first, 0);
        const real *weights = m->tiles + (int64_t)row * m->depth + first * TILE;
        next.at = (uintptr_t)(weights + TILE * m->depth);
        for (int v = 0; v < vectors && (terms || !add); v += PANEL) {
            const wide *from = vector_at(x, first, v);
            wide *to = vector_at(out, row, v);
            if (v + PANEL <= vectors)
                multiply_tile(weights, terms, from, to, add, &next, PANEL);
            else
                multiply_tile(weights, terms, from, to, add, &next, 1);
        }
    }
}

INLINE void multiply_all(const matrix *m, operand x, operand out, int vectors, bool add) {
    multiply(m, m->rows, m->depth, x, out, vectors, add);
}

#endif
