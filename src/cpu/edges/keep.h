/* The search's consumer that makes edges of a row. */
#ifndef ENVMAT_CPU_EDGES_KEEP_H
#define ENVMAT_CPU_EDGES_KEEP_H

#include "cpu/edges/room.h"
#include "cpu/search/select.h"

/* Pads the row on its way. */
INLINE edge_list keep_edges(edge_list p, const row *r) {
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

#endif
