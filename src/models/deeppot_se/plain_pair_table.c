/* The pair table, by its definition. */
#include "models/deeppot_se/slot.h"

static sloped pair_energy(const pair_table *t, int64_t pair, double r) {
    double place = (r - t->start) / t->step, row = MAX(floor(place), 0), x = place - row;
    if (row >= t->rows) return (sloped){0, 0};
    const double *c = t->coefficients + (pair * t->rows + (int64_t)row) * 4;
    if (x < 0) return (sloped){c[0] + c[1] * x, c[1] / t->step};
    return (sloped){c[0] + c[1] * x + c[2] * x * x + c[3] * x * x * x,
                    (c[1] + 2 * c[2] * x + 3 * c[3] * x * x) / t->step};
}

double evm_plain_pair_table(const envmat_model *model, int32_t type, model_neighbor *neighbors,
                            int32_t count, double energy) {
    const pair_table *t = &model->pair_table;
    if (!t->rows) return energy;
    double total = 0, moment = 0, tabled = t->bias[type];
    for (model_neighbor *n = neighbors; n < neighbors + count; ++n) {
        int32_t pair = type * model->ntypes + n->type;
        if (t->choice.rules[pair] != PAIR_NORMAL) n->chosen &= ~(1U << PAIR_TABLE_CHOICE);
        if (!is_chosen(n, PAIR_TABLE_CHOICE)) continue;
        double r = length_of(n->d, 3);
        total += exp(-r / t->alpha);
        moment += r * exp(-r / t->alpha);
        tabled += pair_energy(t, pair, r).value / 2;
    }
    if (!(total > 0)) return energy;
    const double sigma = moment / total;
    const sloped w = quintic_switch(sigma, t->inner, t->outer - t->inner);
    for (model_neighbor *n = neighbors; n < neighbors + count; ++n) {
        double r = length_of(n->d, 3), of_table = 0, of_switch = 0;
        if (is_chosen(n, PAIR_TABLE_CHOICE) && r > 0) {
            double by_sigma = exp(-r / t->alpha) / total * (1 - (r - sigma) / t->alpha);
            of_table = w.value * pair_energy(t, type * model->ntypes + n->type, r).slope / 2 / r;
            of_switch = (tabled - energy) * w.slope * by_sigma / r;
        }
        for (int a = 0; a < 3; ++a) {
            n->gradient[a] = (1 - w.value) * n->gradient[a] + (of_table + of_switch) * n->d[a];
            n->shared[a] = t->shared_virial ? of_table / 2 * n->d[a] : 0;
        }
    }
    return energy + w.value * (tabled - energy);
}
