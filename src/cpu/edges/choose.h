/* Which of a row's neighbours each selector keeps. */
#ifndef ENVMAT_CPU_EDGES_CHOOSE_H
#define ENVMAT_CPU_EDGES_CHOOSE_H

#include "cpu/search/select.h"
#include "models/potential.h"

INLINE double found_r2(const row *r, int32_t k) {
    const double d[3] = {r->found.d[0][k], r->found.d[1][k], r->found.d[2][k]};
    return SQUARED_LENGTH(d);
}

/* Goes through the row in `order`, or as it lies. Returns how many within reach are left out, and
 * sets `cut` if one of those is within rcut. */
INLINE int32_t run_selector(const neighbor_choice *c, int bit, int32_t centre_type, const row *r,
                            const int32_t *order, uint32_t *selected, bool *cut) {
    const double reach2 = squared_cutoff(c->reach), rcut2 = squared_cutoff(c->rcut);
    const pair_rule *rules = c->rules + centre_type * r->descriptor->ntypes;
    int32_t seen = 0, taken = 0, missed = 0, of_type[MOST_MODEL_TYPES];
    memset(of_type, 0, r->descriptor->ntypes * sizeof *of_type);
    for (int32_t rank = 0; rank < r->length; ++rank) {
        const int32_t k = order ? order[rank] : rank, type = r->found.type[k];
        const double r2 = found_r2(r, k);
        const bool within = r2 <= reach2;
        const bool wanted = within & !(c->drops && rules[type] == PAIR_DROPPED);
        seen += within;
        taken += wanted;
        of_type[type] += wanted;
        const bool fits =
            (seen <= c->pool) & (!wanted || ((taken <= c->most) & (of_type[type] <= c->sel[type])));
        selected[k] = (selected[k] & ~(1U << bit)) | (uint32_t)(wanted & fits) << bit;
        missed += within & !fits;
        if (order) *cut |= !fits && r2 <= rcut2;
    }
    return missed;
}

static const int32_t *order_by_distance(row *r) {
    const double rcut2 = squared_cutoff(r->descriptor->rcut);
    for (int32_t k = 0; k < r->length; ++k) /* a caller's slot may lie beyond rcut */
        r->found.r2_bits[k] = (int32_t)(neighbor_key(MIN(found_r2(r, k), rcut2), 0) >> 32);
    order_found(r);
    return r->sorter.order;
}

/* Sets a bit for each selector, and returns whether any cuts the row. Only then does order matter.
 */
static bool run_selectors(const potential *p, int32_t type, row *r, uint32_t *selected) {
    const int32_t *order = NULL;
    bool cut = false;
    memset(selected, 0, r->length * sizeof *selected);
    for (int bit = 0; bit < p->nselectors; ++bit) {
        if (!run_selector(p->selectors[bit], bit, type, r, NULL, selected, &cut)) continue;
        if (!order) order = order_by_distance(r);
        run_selector(p->selectors[bit], bit, type, r, order, selected, &cut);
    }
    return cut;
}

#endif
