/* What the parts and the pair table of models/deeppot_se/family.c have in common. */
#ifndef ENVMAT_REFERENCE_DEEPPOT_SE_FORMULAS_H
#define ENVMAT_REFERENCE_DEEPPOT_SE_FORMULAS_H

#include "models/deeppot_se/model.h"
#include "reference/engine.h"

/* A function of one number, with its derivative. */
typedef struct with_slope {
    double value, slope;
} with_slope;

/* Falls from 1 to 0 as x goes from `start` over `width`. */
INLINE with_slope quintic(double x, double start, double width) {
    const double v = fmin(fmax(1 - (x - start) / width, 0), 1);
    return (with_slope){v * v * v * (6 * v * v - 15 * v + 10),
                        -30 * v * v * (1 - v) * (1 - v) / width};
}

INLINE double distance_of(const plain_neighbor *n) {
    return sqrt(n->d[0] * n->d[0] + n->d[1] * n->d[1] + n->d[2] * n->d[2]);
}

/* Whether the choice of that number takes the neighbour, and its rule is the normal one. */
INLINE bool counts_for(const deeppot_model *m, int number, const plain_centre *c,
                       const plain_neighbor *n) {
    return n->chosen >> number & 1 &&
           m->base.choices[number]->rules[c->type * m->base.ntypes + n->type] == PAIR_NORMAL;
}

/* Brings the pair table, if there is one, into the networks' energy and its gradients. */
double evm_plain_pair_table(const deeppot_model *m, const plain_centre *c, double energy);

#endif
