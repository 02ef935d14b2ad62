/* The pair table, by its definition. */
#include "reference/deeppot_se/formulas.h"

static with_slope pair_energy(const pair_table *t, int64_t pair, double r) {
    double place = (r - t->start) / t->step, row = MAX(floor(place), 0), x = place - row;
    if (row >= t->rows) return (with_slope){0, 0};
    const double *c = t->coefficients + (pair * t->rows + (int64_t)row) * 4;
    if (x < 0) return (with_slope){c[0] + c[1] * x, c[1] / t->step};
    return (with_slope){c[0] + c[1] * x + c[2] * x * x + c[3] * x * x * x,
                        (c[1] + 2 * c[2] * x + 3 * c[3] * x * x) / t->step};
}

double evm_plain_pair_table(const deeppot_model *m, const plain_centre *c, double energy) {
    const pair_table *t = &m->pair_table;
    if (!t->rows) return energy;
    const int64_t first_pair = (int64_t)c->type * m->base.ntypes;
    double total = 0, moment = 0, tabled = t->bias[c->type];
    for (const plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        if (!counts_for(m, PAIR_TABLE_CHOICE, c, n)) continue;
        const double r = distance_of(n);
        total += exp(-r / t->alpha);
        moment += r * exp(-r / t->alpha);
        tabled += pair_energy(t, first_pair + n->type, r).value / 2;
    }
    if (!(total > 0)) return energy;
    const double below = fmax(total, t->least_sum), sigma = moment / below;
    const with_slope w = quintic(sigma, t->inner, t->outer - t->inner);
    for (plain_neighbor *n = c->neighbors; n < c->neighbors + c->count; ++n) {
        double r = distance_of(n), of_table = 0, of_switch = 0;
        if (counts_for(m, PAIR_TABLE_CHOICE, c, n) && r > 0) {
            const double weight = exp(-r / t->alpha), by_moment = weight * (1 - r / t->alpha);
            const double by_below = total < t->least_sum ? 0 : -weight / t->alpha;
            of_table = w.value * pair_energy(t, first_pair + n->type, r).slope / 2 / r;
            of_switch = (tabled - energy) * w.slope * (by_moment - sigma * by_below) / below / r;
        }
        for (int a = 0; a < 3; ++a) {
            n->gradient[a] = (1 - w.value) * n->gradient[a] + (of_table + of_switch) * n->d[a];
            n->shared[a] = t->shared_virial ? of_table / 2 * n->d[a] : 0;
        }
    }
    return (1 - w.value) * energy + w.value * tabled;
}
