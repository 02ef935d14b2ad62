/* The edges of all of a batch's centres at once, for a model whose atoms pass messages. */
#ifndef ENVMAT_CPU_EDGES_GRAPH_H
#define ENVMAT_CPU_EDGES_GRAPH_H

#include "base/portable.h"

typedef struct graph_edge {
    double d[3];
    double gradient[3]; /* out: of the whole energy */
    int32_t index,
        source; /* in the frame: the neighbour, and the atom whose messages it passes on */
} graph_edge;

typedef struct graph_node {
    int64_t first_edge, first_angle; /* in the batch */
    int64_t frame, first_atom;
    int32_t type; /* of the whole model; negative if it takes no part */
    int32_t edges, arms;
    double energy; /* out */
} graph_node;

typedef struct graph {
    graph_node *nodes; /* for each row, and one more for the ends */
    graph_edge *edges;
} graph;

/* Frames that run together. */
typedef struct graph_part {
    int64_t first_frame, end_frame, first_row, rows, first_atom, atoms, edges, angles;
    int32_t most_edges, most_arms; /* of one centre */
} graph_part;

#endif
