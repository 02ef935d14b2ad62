/* The edges of a block of centres, side by side in arrays of each component. */
#ifndef ENVMAT_CPU_EDGES_LIST_H
#define ENVMAT_CPU_EDGES_LIST_H

#include "base/portable.h"

/* A centre's edges, kept from the search until their forces are known. They start at a whole
 * vector, and are padded to one with index -1. */
typedef struct edge_list {
    double *d[3], *inverse_r;
    int32_t *index, *pieces;
    int32_t count;
} edge_list;

/* A centre's whole row, whose pieces stay types. */
typedef struct edge_row {
    edge_list edges;
    const uint32_t *selected; /* if the potential has selectors */
    int64_t first_atom;
    int32_t index, type, nearest;
} edge_row;

#endif
