/* From the gradients of a centre's edges to the force sink. */
#ifndef ENVMAT_CPU_EDGES_FORCES_H
#define ENVMAT_CPU_EDGES_FORCES_H

#include "cpu/edges/list.h"
#include "cpu/forces/sink.h"

INLINE void push_edges(const force_sink *sink, const edge_row *row, double *const gradients[3],
                       bool plain) {
    const edge_list p = row->edges;
    wide own[SHARE_WIDTH] = {0};
    for (int32_t first = 0; first < p.count; first += LANES) {
        wide d[3], share[SHARE_WIDTH], forces[4];
        for (int k = 0; k < 3; ++k) {
            d[k] = *(const wide *)(p.d[k] + first);
            share[k] = -*(const wide *)(gradients[k] + first);
        }
        split_share(sink->job, d, share, own);
        if (!plain) {
            add_neighbor_shares(sink, row->first_atom, p.index + first, share);
            continue;
        }
        zip4(share[0], share[1], share[2], wide_splat(0), forces);
        add_plain_forces(sink, row->first_atom, p.index + first, (const double_quad *)forces,
                         MIN(p.count - first, LANES));
    }
    add_own_share(sink, row->first_atom + row->index, own);
}

/* The gradients are of the centre's energy with respect to each d, padded with zeros to a vector.
 */
static inline void add_edge_forces(const force_sink *sink, const edge_row *row,
                                   double *const gradients[3]) {
    if (takes_plain_forces(sink))
        push_edges(sink, row, gradients, true);
    else
        push_edges(sink, row, gradients, false);
}

#endif
