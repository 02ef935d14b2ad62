/* What common/attention/layers.h needs, for one thread with vectors. */
#ifndef ENVMAT_CPU_ATTENTION_LANES_H
#define ENVMAT_CPU_ATTENTION_LANES_H

#include "common/attention/factor.h"
#include "cpu/interleave.h"

typedef real scalar;
typedef wide lanes;

enum { PITCH_STEP = MAX(LANES, 4), ROW_STEP = 1 };

INLINE int32_t first_column(void) {
    return 0;
}
INLINE int32_t column_step(void) {
    return LANES;
}
INLINE int32_t first_row(void) {
    return 0;
}
INLINE int32_t first_worker(void) {
    return 0;
}
INLINE int32_t count_workers(void) {
    return 1;
}
INLINE void meet(void) {}
INLINE wide sum_rows(wide x) {
    return x;
}
INLINE wide largest_in_rows(wide x) {
    return x;
}

#define lanes_of wide_splat
#define lanes_max wide_max
#define lanes_exp wide_exp
#define lanes_inverse_root wide_rsqrt

INLINE wide lanes_if_less(wide a, wide b, wide yes, wide no) {
    return wide_select(a < b, yes, no);
}

INLINE real add_lanes(wide x) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2)
        x = SHUFFLE(x, x, UNZIP, 0) + SHUFFLE(x, x, UNZIP, 1);
    return x[0];
}

/* Transposes a square of vectors. */
INLINE void turn_square(wide square[LANES]) {
    UNROLLED
    for (int round = 1; round < LANES; round *= 2) {
        wide zipped[LANES];
        UNROLLED
        for (int k = 0; k < LANES / 2; ++k)
            zip2(square[k], square[k + LANES / 2], zipped + 2 * k);
        UNROLLED
        for (int k = 0; k < LANES; ++k)
            square[k] = zipped[k];
    }
}

/* The transpose of the first `count` rows, with zeros for the others. */
static inline void turn_pairs(real *to, const real *from, int32_t count, int64_t pitch) {
    for (int64_t row = 0; row < pitch; row += LANES)
        for (int64_t column = 0; column < pitch; column += LANES) {
            wide square[LANES];
            UNROLLED
            for (int k = 0; k < LANES; ++k)
                square[k] = row + k < count ? *(const wide *)(from + (row + k) * pitch + column)
                                            : wide_splat(0);
            turn_square(square);
            UNROLLED
            for (int k = 0; k < LANES; ++k)
                *(wide *)(to + (column + k) * pitch + row) = square[k];
        }
}

/* A block of the result takes three quarters of the registers. */
enum { BLOCK_ROWS = 4, BLOCK_VECTORS = EVM_VECTOR_BITS == 512 ? 6 : 3 };

INLINE void multiply_block(real *out, const strided_matrix *left, int32_t row, const real *right,
                           int64_t pitch, bool add, int vectors) {
    const int64_t first = first_term(left, row), row_step = left->row_step,
                  term_step = left->term_step;
    const real *factors = (const real *)left->at + row * row_step + first * term_step;
    wide_register sums[BLOCK_ROWS][BLOCK_VECTORS];
    out += row * pitch;
    UNROLLED
    for (int r = 0; r < BLOCK_ROWS; ++r) {
        UNROLLED
        for (int v = 0; v < vectors; ++v) {
            sums[r][v] = wide_splat(0);
            if (add) sums[r][v] = ((const wide *)(out + r * pitch))[v];
        }
    }
    const real *end = right + end_term(left, row, BLOCK_ROWS) * pitch;
#pragma GCC unroll 1
    for (right += first * pitch; right < end; right += pitch, factors += term_step) {
        wide_register terms[BLOCK_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; ++v)
            terms[v] = ((const wide *)right)[v];
        UNROLLED
        for (int r = 0; r < BLOCK_ROWS; ++r) {
            UNROLLED
            for (int v = 0; v < vectors; ++v)
                sums[r][v] = add_product(sums[r][v], factors[r * row_step], terms[v]);
        }
    }
    UNROLLED
    for (int r = 0; r < BLOCK_ROWS; ++r) {
        UNROLLED
        for (int v = 0; v < vectors; ++v)
            ((wide *)(out + r * pitch))[v] = sums[r][v];
    }
}

/* out = left right, or with `add` out += that. Panels are about equally wide. */
__attribute__((noinline, unused)) static void
multiply_left(real *out, strided_matrix left, const real *right, int64_t pitch, bool add) {
    for (int64_t rest = pitch / LANES; rest;) {
        const int64_t vectors = divide_up(rest, divide_up(rest, BLOCK_VECTORS));
        UNROLLED
        for (int known = 1; known <= BLOCK_VECTORS; ++known)
            for (int32_t row = 0; row < left.rows && vectors == known; row += BLOCK_ROWS)
                multiply_block(out, &left, row, right, pitch, add, known);
        out += vectors * LANES;
        right += vectors * LANES;
        rest -= vectors;
    }
}

#endif
