/* Between a centre's edges and its moments. Amplitudes have a lane for each channel, and all that
 * is angular has one for each edge. */
#ifndef ENVMAT_CPU_DPA4C_EDGES_H
#define ENVMAT_CPU_DPA4C_EDGES_H

#include "common/dpa4c/edge.h"
#include "cpu/dpa4c/packed.h"
#include "cpu/interleave.h"

/* One centre's edges. Each array has an item for each, and is padded to whole vectors. */
typedef struct edge_room {
    int32_t count, pitch; /* the second is in vectors */
    int32_t *piece;
    real *t, *rate, *rest; /* the last is 1 - r / rcut, or 0 for an edge that adds nothing */
    real *u[3], *inverse_r, *e, *slope_of_e;
    real *modes;               /* of one edge, and then their slopes */
    wide *amplitudes, *slopes; /* [channel][pitch], for the first channels */
    real *by_r;
} edge_room;

static edge_room carve_edge_room(carver *from, const packed_dpa4c *m, int32_t most_edges) {
    const int64_t slots = (int64_t)round_up(most_edges, MAX_LANES);
    edge_room s = {.pitch = (int32_t)(slots / LANES), .piece = CARVE(from, int32_t, slots)};
    real **arrays[] = {&s.t,    &s.rate,      &s.rest, s.u,           s.u + 1,
                       s.u + 2, &s.inverse_r, &s.e,    &s.slope_of_e, &s.by_r};
    for (size_t k = 0; k < sizeof arrays / sizeof *arrays; ++k)
        *arrays[k] = CARVE(from, real, slots);
    s.modes = CARVE(from, real, 2 * m->layout.modes);
    s.amplitudes = CARVE(from, wide, m->layout.vectors * s.pitch);
    s.slopes = CARVE(from, wide, m->layout.vectors * s.pitch);
    return s;
}

INLINE wide *vector_in(real *array, int32_t edge) {
    return (wide *)(array + edge);
}

static void place_edges(const packed_dpa4c *m, const edge_row *row, edge_room *s) {
    const edge_list p = row->edges;
    const double rcut = m->trained->choice.rcut, inverse_rcut = 1 / rcut;
    const pair_rule *rules = m->trained->choice.rules + row->type * m->trained->base.ntypes;
    s->count = p.count;
    for (int32_t j = 0; j < p.count; ++j) {
        const double r2 =
            p.d[0][j] * p.d[0][j] + p.d[1][j] * p.d[1][j] + p.d[2][j] * p.d[2][j] + LEAST_SQUARE;
        /* The search's 1 / r lacks LEAST_SQUARE. That is lost in rounding unless r is tiny. */
        const double given = p.inverse_r[j];
        const double inverse_r =
            r2 < 1e-4 ? 1 / sqrt(r2) : given * (1 - LEAST_SQUARE / 2 * given * given);
        const double r = r2 * inverse_r;
        const bool counts = r < rcut && rules[p.pieces[j]] == PAIR_NORMAL;
        const piece_place at = piece_at(&m->index, counts ? r : 0);
        s->piece[j] = counts ? at.piece : -1;
        s->t[j] = (real)at.t;
        s->rate[j] = (real)at.rate;
        s->rest[j] = counts ? (real)(1 - r * inverse_rcut) : 0;
        s->inverse_r[j] = (real)inverse_r;
        for (int k = 0; k < 3; ++k)
            s->u[k][j] = (real)(p.d[k][j] * inverse_r);
    }
    for (int32_t j = p.count; j % LANES; ++j)
        s->rest[j] = s->inverse_r[j] = s->by_r[j] = s->u[0][j] = s->u[1][j] = s->u[2][j] = 0;
    for (int32_t j = 0; j < p.count; j += LANES) {
        const activated e = envelope_at(*vector_in(s->rest, j));
        *vector_in(s->e, j) = e.value;
        *vector_in(s->slope_of_e, j) = e.slope * (real)-inverse_rcut;
        for (int32_t c = 0; c < m->layout.vectors; ++c)
            s->amplitudes[c * s->pitch + j / LANES] = s->slopes[c * s->pitch + j / LANES] =
                wide_splat(0);
    }
}

/* Horner's rule for the value and its slope along t, on quads or whole vectors. */
#define READ_PIECE(terms, t, value, slope)                                                         \
    do {                                                                                           \
        (slope) = (terms)[PIECE_TERMS - 1];                                                        \
        (value) = (slope) * (t) + (terms)[PIECE_TERMS - 2];                                        \
        UNROLLED                                                                                   \
        for (int power = PIECE_TERMS - 3; power >= 0; --power) {                                   \
            (slope) = (slope) * (t) + (value);                                                     \
            (value) = (value) * (t) + (terms)[power];                                              \
        }                                                                                          \
    } while (0)

INLINE void keep_first_channels(wide *to, int32_t pitch, int32_t edge, int32_t first, int32_t end,
                                wide v) {
    real values[LANES];
    *(wide *)values = v;
    for (int32_t c = first; c < MIN(first + LANES, end); c += MIN(QUAD, LANES)) {
        UNROLLED
        for (int k = 0; k < MIN(QUAD, LANES); ++k)
            ((real *)(to + (c + k) * pitch))[edge] = values[c + k - first];
    }
}

/* On the way up, adds the amplitudes to `scalars`. On the way back those are the gradients with
 * respect to these sums, and it sets by_r. `modes` is the layout's, as a constant if it can be. */
INLINE void run_amplitudes(const packed_dpa4c *m, const edge_row *row, const edge_room *room,
                           wide *restrict scalars, int32_t modes, bool back) {
    const edge_room s = *room;
    const int32_t spans = m->spans, rows = FIRST_MODE_ROW + modes, kept = m->layout.vectors;
    const wide *pairs = m->pairs + (int64_t)row->type * m->trained->base.ntypes * spans * rows;
    real few[2 * QUAD], *q = modes <= QUAD ? few : s.modes;
    for (int32_t j = 0; j < s.count; ++j) {
        if (back) s.by_r[j] = 0;
        if (s.piece[j] < 0) continue;
        const real t = s.t[j], rate = s.rate[j], e = s.e[j], slope_of_e = s.slope_of_e[j];
        for (int32_t k = 0; k < modes; k += QUAD) {
            quad value, slope;
            READ_PIECE(m->mode_table + (s.piece[j] * modes + k) / QUAD * PIECE_TERMS, t, value,
                       slope);
            *(quad *)(q + k) = value;
            if (back) *(quad *)(q + modes + k) = slope * rate;
        }
        const wide *terms = m->channel_table + (int64_t)s.piece[j] * spans * PIECE_TERMS;
        const wide *pair = pairs + (int64_t)row->edges.pieces[j] * spans * rows;
        wide_register by_r = {0};
        for (int32_t span = 0; span < spans; ++span, terms += PIECE_TERMS, pair += rows) {
            wide_register value, slope;
            READ_PIECE(terms, t, value, slope);
            if (!back || span * LANES < kept) {
                value = value * pair[SCALE_ROW] + e * pair[SHIFT_ROW];
                for (int32_t k = 0; k < modes; ++k)
                    value += q[k] * pair[FIRST_MODE_ROW + k];
                keep_first_channels(s.amplitudes, s.pitch, j, span * LANES, kept, value);
            }
            if (!back) {
                scalars[span] += value;
                continue;
            }
            slope = slope * rate * pair[SCALE_ROW] + slope_of_e * pair[SHIFT_ROW];
            for (int32_t k = 0; k < modes; ++k)
                slope += q[modes + k] * pair[FIRST_MODE_ROW + k];
            keep_first_channels(s.slopes, s.pitch, j, span * LANES, kept, slope);
            by_r += scalars[span] * slope;
        }
        if (back) s.by_r[j] = tree_sum(by_r);
    }
}

INLINE void choose_amplitudes(const packed_dpa4c *m, const edge_row *row, const edge_room *s,
                              wide *scalars, bool back) {
    if (m->layout.modes == 0)
        run_amplitudes(m, row, s, scalars, 0, back);
    else if (m->layout.modes == QUAD)
        run_amplitudes(m, row, s, scalars, QUAD, back);
    else
        run_amplitudes(m, row, s, scalars, m->layout.modes, back);
}

enum {
    MOST_ANGULAR = 3 * WIDEST_VECTORS + 5 * WIDEST_VECTORS / 2 + MOST_HARMONICS - LOW_HARMONICS + 2
};
enum { MOMENT_ROOM = WIDEST_SCALARS + MOST_ANGULAR };

static void sum_moments(const packed_dpa4c *m, const edge_row *row, edge_room *s,
                        real moments[MOMENT_ROOM]) {
    const moment_layout at = m->layout;
    const int32_t angular = first_divisor(&at) - at.channels;
    wide sums[MOST_ANGULAR];
    place_edges(m, row, s);
    memset(moments, 0, m->spans * sizeof(wide));
    memset(sums, 0, (angular + 2) * sizeof *sums);
    choose_amplitudes(m, row, s, (wide *)moments, false);
    for (int32_t j = 0; j < s->count; j += LANES) {
        const direction d = direction_of(
            (wide[]){*vector_in(s->u[0], j), *vector_in(s->u[1], j), *vector_in(s->u[2], j)});
        const wide e = *vector_in(s->e, j), square = e * e, *a = s->amplitudes + j / LANES;
        wide Y[MOST_HARMONICS], *sum = sums;
        harmonics_up_to(&d, at.lmax, e, Y);
        for (int h = 0; h < count_harmonics(at.lmax); ++h)
            for (int32_t c = 0, width = width_of(&at, h); c < width; ++c)
                *sum++ += Y[h] * a[c * s->pitch];
        sum[0] += square;
        sum[1] += square * square;
    }
    real *divisors = moments + first_divisor(&at);
    for (int k = 0; k < 2; ++k)
        divisors[k] = (real)sqrt(tree_sum(sums[angular + k]) + DIVISOR_FLOOR);
    const real factors[2] = {1 / divisors[0], 1 / divisors[1]};
    for (int32_t c = 0; c < at.channels; ++c)
        moments[c] *= factors[0];
    for (int32_t k = 0; k < angular; ++k)
        moments[at.channels + k] = tree_sum(sums[k]) * factors[1];
}

/* `by_moments` is overwritten. */
static void pull_moments(const packed_dpa4c *m, const edge_row *row, edge_room *s,
                         const real *moments, real *by_moments, double *const gradients[3]) {
    const moment_layout at = m->layout;
    const int32_t bounds[] = {0, at.channels, first_divisor(&at)};
    for (int k = 0; k < 2; ++k) {
        const real divisor = moments[bounds[2] + k], factor = 1 / divisor;
        real weighted = 0;
#pragma omp simd reduction(+ : weighted)
        for (int32_t n = bounds[k]; n < bounds[k + 1]; ++n) {
            weighted += moments[n] * by_moments[n];
            by_moments[n] *= factor;
        }
        by_moments[bounds[2] + k] = pull_divisor(divisor, by_moments[bounds[2] + k], weighted);
    }
    place_edges(m, row, s);
    choose_amplitudes(m, row, s, (wide *)by_moments, true);
    for (int32_t j = 0; j < s->count; j += LANES) {
        const edge_geometry g = {
            {*vector_in(s->u[0], j), *vector_in(s->u[1], j), *vector_in(s->u[2], j)},
            *vector_in(s->inverse_r, j),
            {*vector_in(s->e, j), *vector_in(s->slope_of_e, j)}};
        wide gradient[3];
        pull_edge(&at, &g, by_moments, *vector_in(s->by_r, j), s->amplitudes + j / LANES,
                  s->slopes + j / LANES, s->pitch, gradient);
        for (int k = 0; k < 3; ++k)
            *(wide_double *)(gradients[k] + j) = __builtin_convertvector(gradient[k], wide_double);
    }
}

#endif
