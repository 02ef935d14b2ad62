/* The pair table, as the fast paths take it: first sums over a centre's neighbours, then their
 * gradients. models/deeppot_se/family.c has the formulas. */
#ifndef ENVMAT_COMMON_DEEPPOT_SE_PAIR_TABLE_H
#define ENVMAT_COMMON_DEEPPOT_SE_PAIR_TABLE_H

#include "common/forces/accumulator.h"
#include "models/deeppot_se/model.h"

typedef struct table_term {
    double weight, energy, slope; /* the first in the soft minimum */
} table_term;

/* `pair` is the centre's type times ntypes, plus the neighbour's. */
INLINE table_term table_term_at(const pair_table *t, int64_t pair, double r) {
    const double place = (r - t->start) / t->step, row = MAX(floor(place), 0), x = place - row;
    table_term term = {exp(-r / t->alpha), 0, 0};
    if (!(row < t->rows)) return term;
    const double *c = t->coefficients + (pair * t->rows + (int64_t)row) * 4, within = MAX(x, 0);
    term.energy = c[0] + x * (c[1] + within * (c[2] + within * c[3]));
    term.slope = (c[1] + within * (2 * c[2] + 3 * within * c[3])) / t->step;
    return term;
}

/* The soft minimum is never below the least distance, as long as one neighbour is within this. */
INLINE double floor_distance(const pair_table *t) {
    return t->least_sum > 0 ? -t->alpha * log(t->least_sum) : (double)INFINITY;
}

typedef struct table_sums {
    double weight, moment, energy;
} table_sums;

INLINE void add_table_term(table_sums *sums, table_term term, double r) {
    sums->weight += term.weight;
    sums->moment += term.weight * r;
    sums->energy += term.energy / 2;
}

typedef struct table_blend {
    double share, energy; /* the table's share, and the centre's energy with it */
    /* The mean distance by the weights, or 0 below their floor; and dE/d sigma over their sum. */
    double mean, by_sigma;
} table_blend;

INLINE table_blend blend_table(const pair_table *t, int32_t type, table_sums sums, double energy) {
    table_blend b = {0, energy, 0, 0};
    if (!(sums.weight > 0)) return b;
    const double width = t->outer - t->inner, gain = t->bias[type] + sums.energy - energy;
    const double weight = MAX(sums.weight, t->least_sum), sigma = sums.moment / weight;
    b.mean = sums.weight < t->least_sum ? 0 : sigma;
    const double v = MIN(MAX((t->outer - sigma) / width, 0), 1), bump = v * (1 - v);
    b.share = v * v * v * (10 + v * (6 * v - 15));
    b.energy += b.share * gain;
    b.by_sigma = -30 * bump * bump / width * gain / weight;
    return b;
}

/* Sets the share of a neighbour at `d`, with its virial, and adds to the centre's. */
INLINE void table_shares(const pair_table *t, const table_blend *b, int64_t pair, const double d[3],
                         double r, double share[SHARE_WIDTH], double own[SHARE_WIDTH]) {
    const table_term term = table_term_at(t, pair, r);
    const double direct = -b->share * term.slope / (2 * r);
    const double whole = direct - b->by_sigma * term.weight * (1 - (r - b->mean) / t->alpha) / r;
    const double shared = t->shared_virial ? direct / 2 : 0;
    for (int a = 0; a < 3; ++a) {
        own[a] -= share[a] = whole * d[a];
        for (int c = 0; c < 3; ++c) {
            share[FORCE_WIDTH + 3 * a + c] = (whole - shared) * d[a] * d[c];
            own[FORCE_WIDTH + 3 * a + c] += shared * d[a] * d[c];
        }
    }
}

#endif
