/* Room for lists of edges, and the edges that one choice keeps. */
#ifndef ENVMAT_CPU_EDGES_ROOM_H
#define ENVMAT_CPU_EDGES_ROOM_H

#include "common/search/displacement.h"
#include "cpu/edges/list.h"
#include "cpu/simd.h"
#include "models/potential.h"

/* Without `geometry`, it has room for its pieces alone. */
INLINE edge_list carve_edges(carver *from, int64_t count, bool geometry) {
    edge_list p = {.pieces = CARVE(from, int32_t, count)};
    for (int k = 0; k < 3; ++k)
        p.d[k] = CARVE(from, double, geometry *count);
    p.inverse_r = CARVE(from, double, geometry *count);
    p.index = CARVE(from, int32_t, geometry * count);
    return p;
}

/* The empty list that follows this one. */
INLINE edge_list edges_after(edge_list p) {
    size_t step = round_up(p.count, LANES);
    return (edge_list){{p.d[0] + step, p.d[1] + step, p.d[2] + step},
                       p.inverse_r + step,
                       p.index + step,
                       p.pieces + step,
                       0};
}

/* The bounds keep all finite where r is 0, or a given slot is absurdly far. */
INLINE wide bounded_r2(const wide d[3]) {
    return wide_max(wide_min(SQUARED_LENGTH(d), wide_splat(1e300)), wide_splat(1e-300));
}

/* Returns the edges that a selector keeps, and moves `room` past them. */
static inline edge_list take_chosen(edge_list *room, const edge_row *row, int32_t selector) {
    const edge_list all = row->edges;
    edge_list p = all;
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
    *room = edges_after(p);
    return p;
}

#endif
