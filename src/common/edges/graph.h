/* The edges of all of a batch's centres at once, for a model whose atoms pass messages. */
#ifndef ENVMAT_COMMON_EDGES_GRAPH_H
#define ENVMAT_COMMON_EDGES_GRAPH_H

#include "common/layout.h"

typedef struct graph_edge {
    double d[3];
    double gradient[3]; /* out: of the whole energy */
    /* In the frame: the neighbour, and the atom whose messages it passes on. */
    int32_t index, source;
} graph_edge;

typedef struct graph_node {
    int64_t first_edge, first_arm, first_angle; /* in the batch */
    int64_t frame, first_atom;
    int32_t index; /* in the frame */
    int16_t type;  /* of the whole model; negative if it takes no part */
    bool crowded;  /* its frame must run in float64 */
    int32_t edges, arms;
    double energy; /* out */
} graph_node;

typedef struct graph {
    graph_node *nodes; /* for each row, and one more for the ends */
    graph_edge *edges;
    double *descriptor, *values; /* out, on a GPU: a row for each node, or null */
} graph;

/* Frames that run together. */
typedef struct graph_part {
    int64_t first_frame, end_frame, first_row, rows, first_atom, atoms, edges, arms, angles;
    int32_t most_edges, most_arms; /* of one centre */
    bool crowded;
} graph_part;

/* A centre is crowded if its edges' sum of 1 / r^3 reaches 7 / Å^3. Water has 4, and one neighbour
 * at 0.5 Å gives 8. In integers, that sum is the same in any order. */
enum { CROWDED_NODE = 1 << 15 };

INLINE int32_t crowding_of_edge(double x, double y, double z) {
    const double r2 = x * x + y * y + z * z;
    return (int32_t)MIN(CROWDED_NODE / (7 * r2 * sqrt(r2)), CROWDED_NODE);
}

static inline void number_edges(graph_node *nodes, int64_t rows) {
    int64_t edges = 0, arms = 0, angles = 0;
    memset(&nodes[rows], 0, sizeof *nodes);
    for (graph_node *n = nodes; n <= nodes + rows; ++n) {
        n->first_edge = edges;
        n->first_arm = arms;
        n->first_angle = angles;
        edges += n->edges;
        arms += n->arms;
        angles += (int64_t)n->arms * n->arms;
    }
}

/* The frame `first`, and as many more as keep the part within `most_rows`. All are crowded,
 * or none. */
static inline graph_part part_from(const layout *frames, const graph_node *nodes, int64_t first,
                                   int64_t most_rows) {
    const frame_span start = frame_at(frames, first);
    graph_part part = {first, first, start.first_row, 0, start.first_atom, 0, 0, 0, 0, 0, 0, false};
    for (; part.end_frame < frames->nframes; ++part.end_frame) {
        const frame_span frame = frame_at(frames, part.end_frame);
        bool crowded = false;
        for (int32_t i = 0; i < frame.nrows; ++i)
            crowded |= nodes[frame.first_row + i].crowded;
        if (part.end_frame > first &&
            (part.rows + frame.nrows > most_rows || crowded != part.crowded))
            break;
        part.crowded = crowded;
        part.rows += frame.nrows;
        part.atoms += frame.natoms;
    }
    nodes += part.first_row;
    part.edges = nodes[part.rows].first_edge - nodes->first_edge;
    part.arms = nodes[part.rows].first_arm - nodes->first_arm;
    part.angles = nodes[part.rows].first_angle - nodes->first_angle;
    for (const graph_node *n = nodes; n < nodes + part.rows; ++n) {
        part.most_edges = MAX(n->edges, part.most_edges);
        part.most_arms = MAX(n->arms, part.most_arms);
    }
    return part;
}

#endif
