#include "reference/dpa3/star.h"

#include <complex.h>
#include <math.h>

/* A function of x + i STEP has STEP times its slope as the imaginary part. */
#define STEP 1e-60

static double complex switch_at(const dpa3_model *m, int choice, double complex r) {
    const double start = m->rcut_smth[choice], end = m->choices[choice].rcut;
    if (creal(r) >= end) r = end;
    if (m->exponential) return cexp(-cexp(20 / start * (r - start)));
    const double complex x = creal(r) <= start ? 0 : (r - start) / (end - start);
    return 1 - x * x * x * (10 - 15 * x + 6 * x * x);
}

/* An edge's column of the geometry, with the step along `axis`. */
static void measure(const dpa3_model *m, const star *s, int64_t edge, int axis,
                    double complex out[GEOMETRY_ROWS]) {
    const double *avg = m->davg + 4 * s->centre->type, *std = m->dstd + 4 * s->centre->type;
    double complex d[3];
    for (int a = 0; a < 3; ++a)
        d[a] = s->ends[edge]->d[a] + (a == axis) * I * STEP;
    const double complex r = csqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
    const double complex weight = switch_at(m, DPA3_EDGES, r), guarded = r + m->protection;
    out[ROW_INPUT] = m->by_distance ? r : (weight / guarded - avg[0]) / std[0];
    out[ROW_S] = weight;
    out[ROW_T] = edge < s->arms ? switch_at(m, DPA3_ARMS, r) : 0;
    for (int a = 0; a < 3; ++a) {
        out[ROW_EM + a] = weight * (weight * d[a] / (guarded * guarded) - avg[1 + a]) / std[1 + a];
        out[ROW_U + a] = d[a] / (r + 1e-6);
    }
}

static bool takes(const dpa3_model *m, int choice, const plain_centre *c, const plain_neighbor *n) {
    return n->chosen >> choice & 1 &&
           m->choices[choice].rules[c->type * m->base.ntypes + n->type] == PAIR_NORMAL;
}

static void append_edges(const dpa3_model *m, star *s, bool arms) {
    const plain_centre *c = s->centre;
    for (int32_t k = 0; k < c->count; ++k) {
        plain_neighbor *n = &c->neighbors[k];
        if (takes(m, DPA3_EDGES, c, n) && takes(m, DPA3_ARMS, c, n) == arms)
            s->ends[s->edges++] = n;
    }
}

int evm_make_star(const dpa3_model *m, const plain_centre *c, tape *kept, star *s,
                  envmat_error *error) {
    *s = (star){.centre = c};
    TAKE(s->ends, &kept->memory, c->count);
    append_edges(m, s, true);
    s->arms = s->edges;
    append_edges(m, s, false);
    s->geometry = evm_tape_zeros(kept, GEOMETRY_ROWS, s->edges);
    TRY(evm_tape_check(kept, error));
    for (int64_t edge = 0; edge < s->edges; ++edge) {
        double complex column[GEOMETRY_ROWS];
        measure(m, s, edge, 0, column);
        for (int row = 0; row < GEOMETRY_ROWS; ++row)
            values_in(s->geometry, row)[edge] = creal(column[row]);
    }
    return ENVMAT_OK;
}

void evm_star_go_back(const dpa3_model *m, const star *s) {
    for (int64_t edge = 0; edge < s->edges; ++edge)
        for (int axis = 0; axis < 3; ++axis) {
            double complex column[GEOMETRY_ROWS];
            measure(m, s, edge, axis, column);
            for (int row = 0; row < GEOMETRY_ROWS; ++row)
                s->ends[edge]->gradient[axis] +=
                    gradients_in(s->geometry, row)[edge] * (cimag(column[row]) / STEP);
        }
}
