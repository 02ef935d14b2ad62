/* The geometry of a centre's pairs, in float64, as models/deeppot_se/slot.h defines it. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_PAIRS_H
#define ENVMAT_CPU_DEEPPOT_SE_PAIRS_H

#include "cpu/deeppot_se/networks.h"
#include "cpu/forces/sink.h"
#include "cpu/search/select.h"

/* Used slots, kept from the search until their forces are known. A centre's start at a whole
 * vector, and are padded to one with index -1. */
typedef struct pair_list {
    double *d[3], *inverse_r;
    int32_t *index, *pieces;
    int32_t count;
} pair_list;

/* Without `geometry`, it has room for its pieces alone. */
INLINE pair_list carve_pairs(carver *from, int64_t count, bool geometry) {
    pair_list p = {.pieces = CARVE(from, int32_t, count)};
    for (int k = 0; k < 3; ++k)
        p.d[k] = CARVE(from, double, geometry *count);
    p.inverse_r = CARVE(from, double, geometry *count);
    p.index = CARVE(from, int32_t, geometry * count);
    return p;
}

/* The empty list that follows this one. */
INLINE pair_list pairs_after(pair_list p) {
    size_t step = round_up(p.count, LANES);
    return (pair_list){{p.d[0] + step, p.d[1] + step, p.d[2] + step},
                       p.inverse_r + step,
                       p.index + step,
                       p.pieces + step,
                       0};
}

/* The bounds keep all finite where r is 0, or a given slot is absurdly far. */
INLINE wide bounded_r2(const wide d[3]) {
    return wide_max(wide_min(SQUARED_LENGTH(d), wide_splat(1e300)), wide_splat(1e-300));
}

/* Pads the row on its way. */
INLINE pair_list keep_pairs(pair_list p, const row *r) {
    const neighbors found = r->found;
    p.count = r->length;
    for (int k = 0; k < 3; ++k)
        *(wide *)(found.d[k] + p.count) = wide_splat(1);
    *(wide_int *)(found.index + p.count) = int_splat(-1);
    for (int32_t first = 0; first < p.count; first += LANES) {
        wide d[3];
        for (int k = 0; k < 3; ++k)
            *(wide *)(p.d[k] + first) = d[k] = *(const wide *)(found.d[k] + first);
        *(wide *)(p.inverse_r + first) = wide_rsqrt(bounded_r2(d));
        *(wide_int *)(p.index + first) = *(const wide_int *)(found.index + first);
        *(wide_int *)(p.pieces + first) = *(const wide_int *)(found.type + first);
    }
    return p;
}

/* A centre's whole row, whose pieces stay types. */
typedef struct kept_row {
    pair_list pairs;
    const uint32_t *selected; /* if the potential has selectors */
    int64_t first_atom;
    int32_t index, nearest;
} kept_row;

/* Returns the pairs that a selector keeps, and moves `room` past them. */
static pair_list take_chosen(pair_list *room, const kept_row *row, int32_t selector) {
    const pair_list all = row->pairs;
    pair_list p = all;
    if (selector == WHOLE_ROW) {
        p.pieces = memcpy(room->pieces, all.pieces, all.count * sizeof *all.pieces);
        room->pieces += all.count;
        return p;
    }
    p = *room;
    for (int32_t k = 0; k < all.count; ++k) {
        for (int c = 0; c < 3; ++c)
            p.d[c][p.count] = all.d[c][k];
        p.inverse_r[p.count] = all.inverse_r[k];
        p.index[p.count] = all.index[k];
        p.pieces[p.count] = all.pieces[k];
        p.count += is_kept(selector, row->selected[k]);
    }
    for (int c = 0; c < 3; ++c)
        *(wide *)(p.d[c] + p.count) = wide_splat(1);
    *(wide *)(p.inverse_r + p.count) = wide_splat(1);
    *(wide_int *)(p.index + p.count) = int_splat(-1);
    *room = pairs_after(p);
    return p;
}

typedef struct switching {
    double start, inverse_width, protection;
} switching;

INLINE switching switching_of(const model_part *p) {
    return (switching){p->rcut_smth, 1 / p->switch_width, p->protection};
}

typedef struct pair_geometry {
    wide d[3], inverse_r, inverse_q;
    wide s, slope; /* with respect to r */
} pair_geometry;

INLINE pair_geometry place_pairs(switching sw, const pair_list *p, int32_t first) {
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

/* Writes whole vectors of R. */
static used_slots form_R(switching sw, pair_list p, double (*R)[4]) {
    for (int32_t first = 0; first < p.count; first += LANES) {
        pair_geometry g = place_pairs(sw, &p, first);
        wide ratio = g.s * g.inverse_q;
        zip4(g.s, ratio * g.d[0], ratio * g.d[1], ratio * g.d[2], (wide *)R[first]);
    }
    return (used_slots){p.count, R, p.pieces};
}

/* With `plain`, the forces on the neighbours replace by_R, and are added from there. */
INLINE void push_pairs(const force_sink *sink, switching sw, pair_list p, double (*by_R)[4],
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
static void add_pair_forces(const force_sink *sink, switching sw, pair_list p, double (*by_R)[4],
                            int64_t first_atom, int32_t centre) {
    memset(by_R + p.count, 0, LANES * sizeof *by_R);
    if (takes_plain_forces(sink))
        push_pairs(sink, sw, p, by_R, first_atom, centre, true);
    else
        push_pairs(sink, sw, p, by_R, first_atom, centre, false);
}

#endif
