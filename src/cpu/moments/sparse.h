/* A part with so many B-splines that a group's neighbours touch few of them, as when its tables
 * follow the rows of a compressed model. Each neighbour then reads its own coefficients, across the
 * channels. */
#ifndef ENVMAT_CPU_MOMENTS_SPARSE_H
#define ENVMAT_CPU_MOMENTS_SPARSE_H

#include "cpu/moments/moments.h"

INLINE const wide *coefficients_of(const part_block *p, int32_t found) {
    return p->tables->sections[0].rows +
           p->tables->pieces[found].row * (int64_t)channel_vectors(p->part);
}

/* One vector of channels of the sum of eight rows, each times its factor. */
INLINE wide combine_rows(const wide *rows, int32_t pitch, const real *factors) {
    wide sum = rows[0] * factors[0];
#pragma GCC unroll 8
    for (int k = 1; k < SPLINE_ORDER; ++k)
        sum += rows[k * (int64_t)pitch] * factors[k];
    return sum;
}

static void add_sparsely(const slot_room *b, part_block *p, const used_slots *slots,
                         int32_t centre) {
    find_pieces(p, *slots, b->taken, true);
    evaluate_bases(b, p->tables, *slots, false);
    const normalizer n = normalizer_of(p->tables);
    const int32_t vectors = channel_vectors(p->part);
    wide *A = sums_of(p, centre, 0);
    for (int32_t k = 0; k < slots->count; ++k) {
        const wide *rows = coefficients_of(p, slots->pieces[k]);
        const quad em = em_of(&n, slots->R[k]);
        real values[SPLINE_ORDER];
        memcpy(values, b->values + k * SPLINE_ORDER, sizeof values);
        for (int32_t v = 0; v < vectors; ++v) {
            const wide G = combine_rows(rows + v, vectors, values);
            for (int a = 0; a < 4; ++a)
                A[a * vectors + v] += G * em[a];
        }
    }
    for (int32_t u = 0; u < p->part->nsections; ++u) {
        const int32_t home = p->tables->sections[u].home;
        for (int32_t k = 0; k < 4 * vectors && b->taken[u] && home >= 0; ++k)
            A[k] -= p->tables->sections[home].rows[k % vectors] *
                    (real)(n.offset[k / vectors] * b->taken[u]);
    }
}

static void pull_sparsely(const slot_room *b, const part_block *p, const used_slots *slots,
                          int32_t centre, double (*by_R)[4]) {
    evaluate_bases(b, p->tables, *slots, true);
    const normalizer n = normalizer_of(p->tables);
    const int32_t vectors = channel_vectors(p->part);
    const wide *by_A = sums_of(p, centre, 0);
    for (int32_t k = 0; k < slots->count; ++k) {
        const wide *rows = coefficients_of(p, slots->pieces[k]);
        const quad em = em_of(&n, slots->R[k]);
        wide by_em[4] = {0}, by_place = {0};
        for (int32_t v = 0; v < vectors; ++v) {
            const wide G = combine_rows(rows + v, vectors, b->values + k * SPLINE_ORDER);
            wide by_G = {0};
            for (int a = 0; a < 4; ++a) {
                by_em[a] += by_A[a * vectors + v] * G;
                by_G += by_A[a * vectors + v] * em[a];
            }
            by_place += by_G * combine_rows(rows + v, vectors, b->slopes + k * SPLINE_ORDER);
        }
        by_em[0] = by_em[0] * (real)n.scale[0] +
                   by_place * (real)p->tables->pieces[slots->pieces[k]].inverse_radius;
        for (int a = 0; a < 4; ++a)
            by_R[k][a] = wide_sum(by_em[a]) * (a ? n.scale[a] : 1);
    }
}

#endif
