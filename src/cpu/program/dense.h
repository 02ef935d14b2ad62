/* STEP_DENSE and its adjoint. Rows go in strips, which stay in the first cache from their terms to
 * their activation. */
#ifndef ENVMAT_CPU_PROGRAM_DENSE_H
#define ENVMAT_CPU_PROGRAM_DENSE_H

#include "common/dense/activation.h"
#include "cpu/program/rows.h"

enum { STRIP_ROWS = 48, BLOCK_ROWS = 6, BLOCK_VECTORS = EVM_VECTOR_BITS == 512 ? 4 : 2 };

/* out[rows][width] += x[rows][depth] weight[depth][width]. */
typedef struct row_product {
    real *out;
    const real *x, *weight;
    int64_t out_pitch, x_pitch;
    int32_t rows, depth, width;
} row_product;

/* A short block computes its last row several times. */
INLINE void multiply_block(const row_product *p, int32_t first, int32_t column, int vectors) {
    const real *x[BLOCK_ROWS], *weight = p->weight + column;
    real *out[BLOCK_ROWS];
    wide_register sums[BLOCK_ROWS][BLOCK_VECTORS];
#pragma GCC unroll 6
    for (int r = 0; r < BLOCK_ROWS; ++r) {
        const int64_t row = MIN(first + r, p->rows - 1);
        x[r] = p->x + row * p->x_pitch;
        out[r] = p->out + row * p->out_pitch + column;
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
            sums[r][v] = WIDE(out[r] + v * LANES);
    }
    const int64_t depth = p->depth, width = p->width;
#pragma GCC unroll 2
    for (int64_t i = 0; i < depth; ++i, weight += width) {
        wide_register terms[BLOCK_VECTORS];
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
            terms[v] = WIDE(weight + v * LANES);
#pragma GCC unroll 6
        for (int r = 0; r < BLOCK_ROWS; ++r) {
#pragma GCC unroll 4
            for (int v = 0; v < vectors; ++v)
                sums[r][v] = add_product(sums[r][v], x[r][i], terms[v]);
        }
    }
#pragma GCC unroll 6
    for (int r = 0; r < BLOCK_ROWS; ++r) {
#pragma GCC unroll 4
        for (int v = 0; v < vectors; ++v)
            WIDE(out[r] + v * LANES) = sums[r][v];
    }
}

__attribute__((noinline)) static void multiply_rows(const row_product *p) {
    for (int32_t column = 0, vectors; column < p->width; column += vectors * LANES) {
        const int32_t left = (p->width - column) / LANES;
        vectors = left >= BLOCK_VECTORS ? BLOCK_VECTORS : MIN(left, 2);
        for (int32_t first = 0; first < p->rows; first += BLOCK_ROWS)
            if (vectors == BLOCK_VECTORS)
                multiply_block(p, first, column, BLOCK_VECTORS);
            else if (vectors == 1)
                multiply_block(p, first, column, 1);
            else
                multiply_block(p, first, column, 2);
    }
}

/* Nearly all of silut's arguments lie below its threshold, where it is silu. */
INLINE void activate_as(activation kind, real threshold, real *y, real *slopes, int64_t count) {
    EACH_VECTOR(k, count) {
        const wide x = WIDE(y + k);
        const bool plain = kind == ACTIVATION_SILUT &&
                           lanes_at_most(x, wide_splat(threshold)) == first_lanes(LANES);
        const activated active =
            plain ? activate(ACTIVATION_SILU, 0, x) : activate(kind, threshold, x);
        WIDE(y + k) = active.value;
        if (slopes) WIDE(slopes + k) = active.slope;
    }
}

static void activate_rows(const step *s, real *y, real *slopes, int64_t count) {
    if (s->activation == ACTIVATION_SILUT)
        activate_as(ACTIVATION_SILUT, (real)s->threshold, y, slopes, count);
    else if (s->activation == ACTIVATION_SILU)
        activate_as(ACTIVATION_SILU, 0, y, slopes, count);
    else
        activate_as(s->activation, 0, y, slopes, count);
}

/* `sloped` keeps what the adjoint needs. */
static void run_dense(const row_span *span, int32_t number, int32_t rows, bool sloped) {
    const step *s = &span->packed->program->steps[number];
    const packed_step *packed = &span->packed->steps[number];
    const int32_t width = width_at(span, number);
    const term own = {.tensor = number};
    term_rows terms[MOST_TERMS] = {0};
    for (int32_t n = 0; n < s->nterms; ++n)
        terms[n] = values_at(span, s->terms[n]);
    for (int32_t first = 0; first < rows; first += STRIP_ROWS) {
        const int32_t count = MIN(rows - first, STRIP_ROWS);
        real *y = values_at(span, own).at + (int64_t)first * width;
        for (int32_t r = 0; r < count; ++r) {
            const real *from[MOST_TERMS];
            int found = 0;
            for (int32_t n = s->weight != NULL; n < s->nterms; ++n)
                found += (from[found] = row_for(span, terms[n], first + r)) != NULL;
            EACH_VECTOR(k, width) {
                wide sum = WIDE(packed->bias + k);
                for (int n = 0; n < found; ++n)
                    sum += WIDE(from[n] + k);
                WIDE(y + r * width + k) = sum;
            }
        }
        if (s->weight)
            multiply_rows(&(row_product){y, terms[0].at + first * terms[0].pitch, packed->weight,
                                         width, terms[0].pitch, count, s->count, width});
        if (s->activation != ACTIVATION_LINEAR)
            activate_rows(
                s, y, sloped ? rows_at(span, packed->slope, own).at + (int64_t)first * width : NULL,
                (int64_t)count * width);
    }
}

static void unrun_dense(const row_span *span, int32_t number, int32_t rows) {
    const step *s = &span->packed->program->steps[number];
    const packed_step *packed = &span->packed->steps[number];
    const int32_t width = width_at(span, number);
    const term own = {.tensor = number};
    for (int32_t first = 0; first < rows; first += STRIP_ROWS) {
        const int32_t count = MIN(rows - first, STRIP_ROWS);
        real *by_y = gradients_at(span, own).at + (int64_t)first * width;
        if (s->activation != ACTIVATION_LINEAR) {
            const real *slopes = rows_at(span, packed->slope, own).at + (int64_t)first * width;
            EACH_VECTOR(k, (int64_t)count * width)
            WIDE(by_y + k) *= WIDE(slopes + k);
        }
        for (int32_t n = 0; n < s->nterms; ++n) {
            const term_rows to = gradients_at(span, s->terms[n]);
            const bool product = s->weight && !n;
            if (!varies(span, s->terms[n])) continue;
            if (product)
                multiply_rows(&(row_product){to.at + first * to.pitch, by_y, packed->turned,
                                             to.pitch, width, count, width,
                                             padded_width(s->count)});
            for (int32_t r = 0; r < count && !product; ++r) {
                real *row = row_for(span, to, first + r);
                if (row) add_row(row, by_y + r * width, width);
            }
        }
    }
}

#endif
