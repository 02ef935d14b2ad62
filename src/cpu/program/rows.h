/* Where the rows of a tensor lie, for the centres that a worker has in hand. */
#ifndef ENVMAT_CPU_PROGRAM_ROWS_H
#define ENVMAT_CPU_PROGRAM_ROWS_H

#include "cpu/program/packed.h"

typedef struct pools {
    real *at[POOL_COUNT][DOMAIN_COUNT];
    int64_t rows[POOL_COUNT][DOMAIN_COUNT];
} pools;

/* One centre with its edges and angles, or several without. */
typedef struct row_span {
    const graph_call *call;
    const packed_program *packed;
    const pools *pools;
    graph_node *nodes;
    graph_edge *edges;
    int64_t first[DOMAIN_COUNT]; /* in the part; for the atoms, that of the centre's frame */
    int32_t count[DOMAIN_COUNT];
} row_span;

/* The rows of a term. */
typedef struct term_rows {
    real *at;
    int64_t pitch;
    enum reading reading;
} term_rows;

INLINE int32_t width_at(const row_span *s, int32_t number) {
    return s->packed->program->tensors[number].width;
}

INLINE term_rows rows_at(const row_span *s, place p, term t) {
    const int64_t width = width_at(s, t.tensor),
                  first = p.pool == POOL_LOCAL ? 0 : s->first[p.domain];
    return (term_rows){s->pools->at[p.pool][p.domain] +
                           p.columns * s->pools->rows[p.pool][p.domain] + first * width + t.column,
                       width, t.reading};
}

INLINE term_rows values_at(const row_span *s, term t) {
    return rows_at(s, s->packed->steps[t.tensor].value, t);
}

/* A neighbour's goes to the edge, so that no two workers add to one row. */
INLINE term_rows gradients_at(const row_span *s, term t) {
    if (t.reading == READ_NEIGHBOR) t.reading = READ_SAME;
    return rows_at(s, s->packed->steps[t.tensor].gradient, t);
}

INLINE bool varies(const row_span *s, term t) {
    return s->packed->program->tensors[t.tensor].varies;
}

/* Null for zeros. */
INLINE real *row_for(const row_span *s, term_rows x, int32_t row) {
    const uint32_t arms = s->count[DOMAIN_ARMS];
    switch (x.reading) {
    case READ_CENTRE:
        return x.at;
    case READ_NEIGHBOR:
        return x.at + s->edges[row].source * x.pitch;
    case READ_FIRST_ARM:
        return x.at + (uint32_t)row / MAX(arms, 1) * x.pitch;
    case READ_SECOND_ARM:
        return x.at + (uint32_t)row % MAX(arms, 1) * x.pitch;
    case READ_ON_ARMS:
    case READ_OFF_ARMS:
        if (((uint32_t)row < arms) != (x.reading == READ_ON_ARMS)) return NULL;
        break;
    case READ_SAME:
        break;
    }
    return x.at + row * x.pitch;
}

#define EACH_VECTOR(k, width)                                                                      \
    for (int64_t k = 0; (k) < (width); (k) += LANES) /* NOLINT(bugprone-macro-parentheses) */
#define WIDE(pointer) (*(wide *)(pointer))

INLINE void add_row(real *to, const real *from, int32_t width) {
    EACH_VECTOR(k, width)
    WIDE(to + k) += WIDE(from + k);
}

/* In halves, which takes fewer steps than lane by lane. */
INLINE real sum_of_lanes(wide v) {
    real lanes[LANES];
    WIDE(lanes) = v;
#pragma GCC unroll 4
    for (int half = LANES / 2; half; half /= 2)
#pragma GCC unroll 8
        for (int k = 0; k < half; ++k)
            lanes[k] += lanes[k + half];
    return lanes[0];
}

#endif
