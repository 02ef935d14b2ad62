/* Between a centre's edges and their R = (s, s d / q), in float64. */
#ifndef ENVMAT_CPU_MOMENTS_GEOMETRY_H
#define ENVMAT_CPU_MOMENTS_GEOMETRY_H

#include "cpu/edges/room.h"
#include "cpu/forces/sink.h"
#include "cpu/moments/slots.h"

typedef struct switching {
    double start, inverse_width, protection;
} switching;

typedef struct pair_geometry {
    wide d[3], inverse_r, inverse_q;
    wide s, slope; /* with respect to r */
} pair_geometry;

INLINE pair_geometry place_pairs(switching sw, const edge_list *p, int32_t first) {
    pair_geometry g;
    for (int k = 0; k < 3; ++k)
        g.d[k] = *(const wide *)(p->d[k] + first);
    g.inverse_r = *(const wide *)(p->inverse_r + first);
    wide r = bounded_r2(g.d) * g.inverse_r;
    g.inverse_q = g.inverse_r;
    if (sw.protection > 0) g.inverse_q = 1 / (r + sw.protection);
    wide v =
        wide_min(wide_max(1 - (r - sw.start) * sw.inverse_width, wide_splat(0)), wide_splat(1));
    wide bump = v * (1 - v);
    g.s = v * v * v * wide_fma(6 * v - 15, v, wide_splat(10)) * g.inverse_q;
    g.slope = wide_fma(bump * bump, wide_splat(-30 * sw.inverse_width), -g.s) * g.inverse_q;
    return g;
}

/* Writes whole vectors of R, and unless `squares` is null the sum of s^2. */
INLINE used_slots form_R(switching sw, edge_list p, double (*R)[4], double *squares) {
    wide sum = wide_splat(0);
    for (int32_t first = 0; first < p.count; first += LANES) {
        pair_geometry g = place_pairs(sw, &p, first);
        wide ratio = g.s * g.inverse_q;
        zip4(g.s, ratio * g.d[0], ratio * g.d[1], ratio * g.d[2], (wide *)R[first]);
        sum =
            wide_fma((wide)((wide_mask)g.s & widen_mask(*(const wide_int *)(p.index + first) >= 0)),
                     g.s, sum);
    }
    if (squares) *squares = tree_sum(sum);
    return (used_slots){p.count, R, p.pieces};
}

/* With `plain`, the forces on the neighbours replace by_R, and are added from there. */
INLINE void push_pairs(const force_sink *sink, switching sw, edge_list p, double (*by_R)[4],
                       int64_t first_atom, int32_t centre, bool plain) {
    wide own[SHARE_WIDTH] = {0};
    for (int32_t first = 0; first < p.count; first += LANES) {
        pair_geometry g = place_pairs(sw, &p, first);
        wide by[4], share[SHARE_WIDTH], ratio = g.s * g.inverse_q;
        deinterleave((const wide *)by_R[first], 4, by);
        wide along = wide_fma(by[1], g.d[0], wide_fma(by[2], g.d[1], by[3] * g.d[2]));
        wide by_r = wide_fma(along, (g.slope - ratio) * g.inverse_q, by[0] * g.slope);
        for (int k = 0; k < 3; ++k)
            share[k] = -wide_fma(by_r, g.d[k] * g.inverse_r, by[k + 1] * ratio);
        split_share(sink->job, g.d, share, own);
        if (plain)
            zip4(share[0], share[1], share[2], wide_splat(0), (wide *)by_R[first]);
        else
            add_neighbor_shares(sink, first_atom, p.index + first, share);
    }
    if (plain) add_plain_forces(sink, first_atom, p.index, (const double_quad *)by_R, p.count);
    add_own_share(sink, first_atom + centre, own);
}

/* Adds the forces that follow from the gradient with respect to R, which it overwrites. */
static void add_pair_forces(const force_sink *sink, switching sw, edge_list p, double (*by_R)[4],
                            int64_t first_atom, int32_t centre) {
    memset(by_R + p.count, 0, LANES * sizeof *by_R);
    if (takes_plain_forces(sink))
        push_pairs(sink, sw, p, by_R, first_atom, centre, true);
    else
        push_pairs(sink, sw, p, by_R, first_atom, centre, false);
}

#endif
