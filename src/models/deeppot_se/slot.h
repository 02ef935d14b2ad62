/* A slot's em, and the way back from it to the neighbour. Scalar, for the host and for kernels. */
#ifndef ENVMAT_MODELS_DEEPPOT_SE_SLOT_H
#define ENVMAT_MODELS_DEEPPOT_SE_SLOT_H

#include "base/sloped.h"
#include "models/deeppot_se/model.h"

typedef struct model_neighbor {
    double d[3];
    int32_t type;
    uint32_t chosen;    /* a bit for each choice that gives it a slot */
    double gradient[3]; /* out: of the centre's energy with respect to d */
} model_neighbor;

/* The quintic that falls from 1 to 0 as x goes from `start` over `width`. */
INLINE sloped quintic_switch(double x, double start, double width) {
    double v = MIN(1, MAX(0, 1 - (x - start) / width));
    return (sloped){v * v * v * (6 * v * v - 15 * v + 10), -30 * v * v * (1 - v) * (1 - v) / width};
}

/* s, the switch over r + protection, and its derivative with respect to r. */
INLINE sloped switched_inverse(const model_part *p, double r) {
    sloped sw = quintic_switch(r, p->rcut_smth, p->switch_width);
    double q = r + p->protection, s = sw.value / q;
    return (sloped){s, (sw.slope - s) / q};
}

/* What multiplies a smooth gate at r, and its derivative with respect to s. */
INLINE sloped gate_switch_at(const model_part *p, double r) {
    sloped s = switched_inverse(p, r);
    double q = r + p->protection, rest = MIN(1, MAX(0, 1 - p->rcut_smth * s.value));
    if (p->gate_switch == GATE_CUBIC)
        return (sloped){1 - rest * rest * rest, 3 * MAX(p->rcut_smth, 0) * rest * rest};
    return (sloped){s.value * q, q + (s.slope < 0 ? s.value / s.slope : 0)};
}

/* The r that gives s, or the nearest end of the range. */
INLINE double distance_for(const model_part *p, double s) {
    double near = 0, far = p->rcut_smth + p->switch_width;
    for (int step = 0; step < 60; ++step) {
        double middle = (near + far) / 2;
        *(switched_inverse(p, middle).value > s ? &near : &far) = middle;
    }
    return far;
}

typedef struct slot_geometry {
    double r, q, em[4];
    sloped s, sw; /* sw is for a gate */
} slot_geometry;

/* A null `d` is an unused slot. */
INLINE slot_geometry place_slot(const model_part *p, int32_t type, const double *d) {
    slot_geometry g;
    memset(&g, 0, sizeof g);
    if (d) {
        g.r = sqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
        g.q = g.r + p->protection;
        g.em[0] = (g.s = switched_inverse(p, g.r)).value;
        g.sw = gate_switch_at(p, g.r);
        for (int a = 1; a < 4; ++a)
            g.em[a] = g.s.value * d[a - 1] / g.q;
    }
    for (int a = 0; a < 4; ++a)
        g.em[a] = (g.em[a] - p->davg[type][a]) / p->dstd[type][a];
    return g;
}

/* What multiplies a slot's G in row `a` of A. */
INLINE double factor_of(const model_part *p, const slot_geometry *g, int a) {
    return p->kind == PART_MATRIX ? g->em[a] : a == LINEAR_COLUMN;
}

/* What divides the terms of A. Only PART_ANGULAR needs the two neighbours' types. */
INLINE double divisor_of(const model_part *p, int32_t u, int32_t v) {
    if (p->kind == PART_ANGULAR) return (double)p->choice.sel[u] * p->choice.sel[v];
    return (p->kind == PART_RADIAL ? 5.0 : 1.0) * p->choice.nnei;
}

/* Adds to the neighbour's gradient what follows from the energy's derivatives: with respect to em
 * as a factor, and with respect to s as the embedding's argument. */
INLINE void pull_back(const model_part *p, int32_t type, const slot_geometry *g,
                      const double by_em[4], double by_s, model_neighbor *neighbor) {
    const double *dstd = p->dstd[type];
    double along = 0, ratio = g->s.value / g->q;
    for (int k = 0; k < 3; ++k)
        along += by_em[k + 1] / dstd[k + 1] * neighbor->d[k];
    double by_r = (by_s + by_em[0] / dstd[0]) * g->s.slope + along * (g->s.slope - ratio) / g->q;
    for (int k = 0; k < 3; ++k)
        neighbor->gradient[k] +=
            (g->r > 0 ? by_r * neighbor->d[k] / g->r : 0) + by_em[k + 1] / dstd[k + 1] * ratio;
}

#endif
