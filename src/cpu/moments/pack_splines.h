/* A type's embeddings: the pieces of its B-splines, a guide to those, and their coefficients. */
#ifndef ENVMAT_CPU_MOMENTS_PACK_SPLINES_H
#define ENVMAT_CPU_MOMENTS_PACK_SPLINES_H

#include "cpu/dense/pack_matrix.h"

enum { GUIDE_BINADES = 10, MANTISSA_BITS = 52 };

/* The Cox-de Boor recurrence, on polynomials, for a piece after knots[SPLINE_ORDER - 1]. */
static void expand_basis(const double *knots, double middle, double radius, piece_basis to) {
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
static int32_t cut_pieces(const spline *s, int32_t first_row, piece *pieces, piece_basis *bases) {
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
static void pack_guide(carver *room, const piece *pieces, int32_t first, int32_t count,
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

static const real *pack_empty_A(carver *room, const tabulated_part *part, int32_t type) {
    const model_part *p = part->trained;
    real *A = CARVE(room, real, 4 * part->channels);
    for (int32_t c = 0; c < part->channels && filling(room); ++c) {
        double sum = p->kind == PART_CONSTANT ? p->constants[type * p->channels + c] : 0;
        for (int32_t u = 0; u < count_sections(p); ++u) {
            const spline *s = &part->types[type].splines[u];
            if (s->count) sum += s->slots * s->coefficients[c];
        }
        for (int a = 0; a < 4; ++a)
            A[4 * c + a] =
                to_real(sum * (part->types ? part->types[type].offset[a] : a == LINEAR_COLUMN));
    }
    return A;
}

static int32_t home_of(const model_part *p, const spline *splines, int32_t section) {
    if (p->kind == PART_ANGULAR || splines[section].rule == PAIR_IGNORED) return -1;
    int32_t home = home_section(p->one_section, p->ntypes, section);
    return splines[home].count ? home : -1;
}

/* Returns the rows that the type's moments take. */
static int32_t pack_splines(carver *room, const tabulated_part *part, const type_tables *type,
                            packed_tables *made) {
    const int32_t nsections = count_sections(part->trained), channels = part->channels;
    int32_t npieces = 0;
    for (int32_t u = 0; u < nsections; ++u)
        npieces += cut_pieces(&type->splines[u], 0, NULL, NULL);
    packed_section *sections = CARVE(room, packed_section, nsections);
    piece *pieces = CARVE(room, piece, npieces);
    piece_basis *bases = CARVE(room, piece_basis, npieces);
    int32_t first_piece = 0, first_row = 0;
    for (int32_t u = 0; u < nsections; ++u) {
        const spline *s = &type->splines[u];
        int32_t count = filling(room)
                            ? cut_pieces(s, first_row, pieces + first_piece, bases + first_piece)
                            : cut_pieces(s, first_row, NULL, NULL);
        int32_t rows = has_slopes(s) ? s->count : SPLINE_ORDER;
        const double *coefficients = s->count ? s->coefficients : NULL;
        packed_section section = {.first_row = first_row,
                                  .home = home_of(part->trained, type->splines, u)};
        pack_guide(room, pieces, first_piece, count, &section);
        section.to_A = pack_matrix(room, coefficients, channels, rows, 1, channels);
        section.to_moments = pack_matrix(room, coefficients, rows, channels, channels, 1);
        if (filling(room)) sections[u] = section;
        first_piece += count;
        first_row += whole_tiles(rows);
    }
    made->sections = sections;
    made->pieces = pieces;
    made->bases = (const piece_basis *)bases;
    memcpy(made->scale, type->scale, sizeof made->scale);
    memcpy(made->offset, type->offset, sizeof made->offset);
    return first_row;
}

#endif
