/* Between a centre's slots and its A, by way of the moments.
 *
 * A starts as that of a centre without neighbours. A used slot takes an unused one's em out of the
 * first moment of its section, so a section in which a group has no neighbour costs nothing. */
#ifndef ENVMAT_CPU_MOMENTS_MOMENTS_H
#define ENVMAT_CPU_MOMENTS_MOMENTS_H

#include "cpu/moments/block.h"

INLINE quad quad_splat(real x) {
    return (quad){x, x, x, x};
}

INLINE int32_t *ends_of(const part_block *p) {
    return p->ends + (int64_t)p->group * p->part->nsections;
}

INLINE operand moments_of(const part_block *p, const packed_section *section) {
    return (operand){(wide *)(p->moments + section->first_row), 0};
}

/* A sparse part keeps, in place of the moments, each centre's A or its gradient: a row of it here.
 */
INLINE wide *sums_of(const part_block *p, int32_t centre, int a) {
    return (wide *)p->moments + (centre % GROUP * 4 + a) * (int64_t)channel_vectors(p->part);
}

typedef struct normalizer {
    double_quad scale, offset;
} normalizer;

INLINE normalizer normalizer_of(const packed_tables *tables) {
    return (normalizer){*(const double_quad *)tables->scale, *(const double_quad *)tables->offset};
}

INLINE quad em_of(const normalizer *n, const double R[4]) {
    return __builtin_convertvector(*(const double_quad *)R * n->scale + n->offset, quad);
}

INLINE int32_t find_piece(const packed_section *section, const piece *pieces, double s) {
    uint32_t p = section->guide[MIN(guide_key(s) >> section->shift, section->last_cell)];
    p += s > pieces[p].end;
    while (__builtin_expect(s > pieces[p].end, 0))
        ++p;
    return (int32_t)p;
}

/* Zeroes those of a section's moments, up to row `end`, that are new to the group. */
INLINE void extend_moments(group_row *moments, const packed_section *section, int32_t *own_end,
                           int32_t end) {
    if (__builtin_expect(end <= *own_end, 1)) return;
    for (int32_t row = MAX(*own_end, section->first_row); row < end; ++row)
        memset(moments + row, 0, sizeof *moments);
    *own_end = end;
}

/* Also counts the slots of each section, and makes their moments and channels ready. */
INLINE void find_pieces(part_block *p, used_slots slots, int32_t *taken, bool sparse) {
    const packed_section *sections = p->tables->sections;
    const piece *pieces = p->tables->pieces;
    group_row *moments = p->moments;
    int32_t *ends = ends_of(p);
    memset(taken, 0, p->part->nsections * sizeof *taken);
    double largest = 0;
    for (int64_t k = 0; k < slots.count; ++k) {
        largest = MAX(slots.R[k][0], largest);
        uint32_t u = slots.pieces[k];
        int32_t found = slots.pieces[k] = find_piece(&sections[u], pieces, slots.R[k][0]);
        ++taken[u];
        if (!sparse)
            extend_moments(moments, &sections[u], &ends[u], pieces[found].row + SPLINE_ORDER);
    }
    while (p->live < p->part->channels && largest > p->part->onsets[p->live])
        ++p->live;
}

/* Horner's rule, for a piece's B-splines side by side. The slopes are with respect to the place in
 * the piece. */
INLINE void evaluate_bases(const slot_room *b, const packed_tables *tables, used_slots slots,
                           bool with_slopes) {
    const piece *pieces = tables->pieces;
    const piece_basis *bases = tables->bases;
    basis_part *values = (basis_part *)b->values, *slopes = (basis_part *)b->slopes;
    for (int64_t k = 0; k < slots.count; ++k) {
        const piece *p = &pieces[slots.pieces[k]];
        const basis_part *terms = (const basis_part *)bases[slots.pieces[k]];
        real place = (real)((slots.R[k][0] - p->middle) * p->inverse_radius);
#pragma GCC unroll 4
        for (int part = 0; part < BASIS_PARTS; ++part) {
            basis_part value = terms[(SPLINE_ORDER - 1) * BASIS_PARTS + part], slope = value;
#pragma GCC unroll 8
            for (int power = SPLINE_ORDER - 2; power >= 0; --power) {
                value = value * place + terms[power * BASIS_PARTS + part];
                if (power) slope = slope * place + value;
            }
            values[k * BASIS_PARTS + part] = value;
            if (with_slopes) slopes[k * BASIS_PARTS + part] = slope;
        }
    }
}

static void add_moments(const slot_room *b, part_block *p, const used_slots *slots,
                        int32_t centre) {
    find_pieces(p, *slots, b->taken, false);
    evaluate_bases(b, p->tables, *slots, false);

    const normalizer n = normalizer_of(p->tables);
    quad *moments = &p->moments[0][centre % GROUP];
    const piece *pieces = p->tables->pieces;
    const used_slots own = *slots;
    const real *values = b->values;
    for (int32_t k = 0; k < own.count; ++k, values += SPLINE_ORDER) {
        quad em = em_of(&n, own.R[k]), *to = moments + (int64_t)pieces[own.pieces[k]].row * GROUP;
#pragma GCC unroll 8
        for (int spline = 0; spline < SPLINE_ORDER; ++spline)
            to[spline * GROUP] += em * values[spline];
    }
    const quad unused = __builtin_convertvector(n.offset, quad);
    for (int32_t u = 0; u < p->part->nsections; ++u) {
        const int32_t home = p->tables->sections[u].home;
        if (!b->taken[u] || home < 0) continue;
        const packed_section *section = &p->tables->sections[home];
        extend_moments(p->moments, section, &ends_of(p)[home], section->first_row + 1);
        moments[(int64_t)section->first_row * GROUP] -= unused * (real)b->taken[u];
    }
}

/* From the open group's moments to its quads of A. */
static void close_group(const part_block *p) {
    const int32_t channels = p->part->channels, *ends = ends_of(p);
    operand A = from_panel(p->A, p->group);
    const quad *empty = (const quad *)p->tables->empty_A;
    for (int32_t c = 0; c < whole_tiles(channels); ++c) {
        quad start = c < channels ? empty[c] : quad_splat(0);
        for (int k = 0; k < GROUP; ++k)
            ((quad *)vector_at(A, c, 0))[k] = start;
    }
    for (int32_t k = 0; k < GROUP * 4 && p->part->sparse; ++k)
        for (int32_t c = 0; c < channels; ++c)
            ((real *)vector_at(A, c, 0))[k] += ((const real *)sums_of(p, k / 4, k % 4))[c];
    for (int32_t u = 0; u < p->part->nsections; ++u) {
        const packed_section *s = &p->tables->sections[u];
        if (ends[u])
            multiply(&s->to_A, p->live, ends[u] - s->first_row, moments_of(p, s), A, PANEL, true);
    }
}

/* Closes the groups before this one, and opens it for adding if it is below `count`. */
static void advance_to_group(part_block *p, int32_t group, int32_t count) {
    while (p->group < group) {
        if (p->group >= 0) close_group(p);
        if (++p->group >= count) continue;
        memset(ends_of(p), 0, p->part->nsections * sizeof *p->ends);
        if (p->part->sparse)
            memset(p->moments, 0, sizeof *p->moments * channel_vectors(p->part) * LANES);
    }
}

/* From a group's quads of by_A to the gradient with respect to its moments. */
static void reopen_group(part_block *p, int32_t group) {
    p->group = group;
    const int32_t *ends = ends_of(p);
    for (int32_t k = 0; k < GROUP * 4 && p->part->sparse; ++k)
        for (int32_t c = 0; c < channel_vectors(p->part) * LANES; ++c)
            ((real *)sums_of(p, k / 4, k % 4))[c] =
                c < p->live ? ((const real *)vector_at(from_panel(p->by_A, group), c, 0))[k] : 0;
    for (int32_t u = 0; u < p->part->nsections; ++u) {
        const packed_section *s = &p->tables->sections[u];
        if (ends[u])
            multiply(&s->to_moments, ends[u] - s->first_row, p->live, from_panel(p->by_A, group),
                     moments_of(p, s), PANEL, false);
    }
}

static void pull_moments(const slot_room *b, const part_block *part, const used_slots *slots,
                         int32_t centre, double (*by_R)[4]) {
    const piece *pieces = part->tables->pieces;
    const used_slots own = *slots;
    evaluate_bases(b, part->tables, own, true);

    const normalizer n = normalizer_of(part->tables);
    const quad *by_moments = &part->moments[0][centre % GROUP];
    const real *values = b->values, *slopes = b->slopes;
    for (int32_t k = 0; k < own.count; ++k, values += SPLINE_ORDER, slopes += SPLINE_ORDER) {
        const piece *p = &pieces[own.pieces[k]];
        const quad *from = by_moments + (int64_t)p->row * GROUP;
        quad by_em = from[0] * values[0], by_place = from[0] * slopes[0];
#pragma GCC unroll 8
        for (int spline = 1; spline < SPLINE_ORDER; ++spline) {
            by_em += from[spline * GROUP] * values[spline];
            by_place += from[spline * GROUP] * slopes[spline];
        }
        by_place *= em_of(&n, own.R[k]);
        double by_s =
            ((by_place[0] + by_place[2]) + (by_place[1] + by_place[3])) * p->inverse_radius;
        *(double_quad *)by_R[k] =
            __builtin_convertvector(by_em, double_quad) * n.scale + (double_quad){by_s};
    }
}

#endif
