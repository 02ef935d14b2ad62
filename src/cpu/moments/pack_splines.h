/* A type's embeddings: the pieces of its B-splines, a guide to those, and their coefficients. */
#ifndef ENVMAT_CPU_MOMENTS_PACK_SPLINES_H
#define ENVMAT_CPU_MOMENTS_PACK_SPLINES_H

#include "cpu/dense/pack_matrix.h"
#include "cpu/moments/tables.h"

enum { GUIDE_BINADES = 10, MANTISSA_BITS = 52 };

/* The Cox-de Boor recurrence, on polynomials, for a piece after knots[SPLINE_ORDER - 1]. */
static inline void expand_basis(const double *knots, double middle, double radius, piece_basis to) {
    double basis[SPLINE_ORDER][SPLINE_ORDER] = {{1}}; /* [B-spline][power] */
    for (int degree = 1; degree < SPLINE_ORDER; ++degree)
        for (int b = degree - 1; b >= 0; --b) {
            double low = knots[SPLINE_ORDER - degree + b], high = knots[SPLINE_ORDER + b];
            for (int power = degree; power >= 0; --power) {
                double same = basis[b][power], raised = power ? radius * basis[b][power - 1] : 0;
                basis[b + 1][power] += ((middle - low) * same + raised) / (high - low);
                basis[b][power] = ((high - middle) * same - raised) / (high - low);
            }
        }
    for (int power = 0; power < SPLINE_ORDER; ++power)
        for (int b = 0; b < SPLINE_ORDER; ++b)
            to[power][b] = to_real(basis[b][power]);
}

INLINE bool has_slopes(const spline *s) {
    return s->count && s->rule == PAIR_NORMAL;
}

/* Returns the number of pieces, and writes them unless `pieces` is null. A long interval is cut at
 * each doubling of s, or a polynomial's rounding would swamp the small values at its start. */
static inline int32_t cut_pieces(const spline *s, int32_t first_row, piece *pieces,
                                 piece_basis *bases) {
    int32_t count = 0;
    for (int32_t b = 0; has_slopes(s) && b + SPLINE_ORDER <= s->count; ++b) {
        double start = s->knots[b + SPLINE_ORDER - 1], last = s->knots[b + SPLINE_ORDER];
        for (; start < last; ++count) {
            double end = MIN(MAX(2 * start, start + 1), last), radius = (end - start) / 2;
            if (pieces) {
                pieces[count] = (piece){end, start + radius, 1 / radius, first_row + b};
                expand_basis(s->knots + b, start + radius, radius, bases[count]);
            }
            start = end;
        }
    }
    if (pieces && !count) {
        pieces[0] = (piece){.row = first_row};
        memset(bases[0], 0, sizeof bases[0]);
    }
    count = MAX(count, 1);
    if (pieces) pieces[count - 1].end = INFINITY;
    return count;
}

/* Some five to ten cells for each piece, so that few hold a border. */
static inline void pack_guide(carver *room, const piece *pieces, int32_t first, int32_t count,
                              packed_section *section) {
    int bits = 0;
    while (2 << bits < count)
        ++bits;
    int32_t cells = GUIDE_BINADES << bits, *guide = CARVE(room, int32_t, cells);
    section->guide = guide;
    section->last_cell = cells - 1;
    section->shift = MANTISSA_BITS - bits;
    for (int32_t cell = 0; cell < cells && filling(room); ++cell) {
        while (guide_key(pieces[first].end) < (uint64_t)cell << section->shift)
            ++first;
        guide[cell] = first;
    }
}

/* Rows of coefficients for sparse.h. A null `coefficients` gives zeros. */
static inline void write_rows(const double *coefficients, int32_t count, int32_t channels,
                              real *to) {
    const int64_t pitch = (int64_t)round_up(channels, LANES);
    for (int64_t k = 0; k < count * pitch; ++k)
        to[k] = coefficients && k % pitch < channels
                    ? to_real(coefficients[k / pitch * channels + k % pitch])
                    : 0;
}

#endif
