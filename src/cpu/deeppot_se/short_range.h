/* A centre's pair table. It costs little unless a neighbour is within its range. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_SHORT_RANGE_H
#define ENVMAT_CPU_DEEPPOT_SE_SHORT_RANGE_H

#include "common/deeppot_se/pair_table.h"
#include "cpu/moments/geometry.h"

typedef struct table_row {
    const member *member;
    int32_t type;
    const edge_row *row;
} table_row;

/* Neighbour k's pair of types, or -1 if the table leaves it out. */
INLINE int64_t table_pair(const table_row *t, int32_t k) {
    const deeppot_model *m = as_deeppot(t->member->model);
    const int64_t pair = (int64_t)t->type * m->base.ntypes + t->row->edges.pieces[k];
    const int32_t selector = t->member->selector_of[PAIR_TABLE_CHOICE];
    if (selector != WHOLE_ROW && !is_kept(selector, t->row->selected[k])) return -1;
    return m->pair_table.choice.rules[pair] == PAIR_NORMAL ? pair : -1;
}

static table_blend blend_row(const table_row *t, double energy) {
    const pair_table *table = &as_deeppot(t->member->model)->pair_table;
    const edge_list *p = &t->row->edges;
    if (!table->rows) return (table_blend){.energy = energy};
    const double anchor = floor_distance(table);
    bool near = false, anchored = table->least_sum == 0;
    for (int32_t k = 0; k < p->count; ++k) {
        near |= p->inverse_r[k] * table->outer > 1;
        if (!anchored) anchored = p->inverse_r[k] * anchor > 1 && table_pair(t, k) >= 0;
    }
    table_sums sums = {0};
    for (int32_t k = 0; k < p->count && (near || !anchored); ++k) {
        const int64_t pair = table_pair(t, k);
        const double r = 1 / p->inverse_r[k];
        if (pair >= 0) add_table_term(&sums, table_term_at(table, pair, r), r);
    }
    return blend_table(table, t->type, sums, energy);
}

static void add_table_forces(const force_sink *sink, const table_row *t, const table_blend *blend) {
    const edge_list *p = &t->row->edges;
    double own[SHARE_WIDTH] = {0};
    for (int32_t k = 0; k < p->count; ++k) {
        const int64_t pair = table_pair(t, k);
        if (pair < 0) continue;
        const double d[3] = {p->d[0][k], p->d[1][k], p->d[2][k]};
        double share[SHARE_WIDTH];
        table_shares(&as_deeppot(t->member->model)->pair_table, blend, pair, d, 1 / p->inverse_r[k],
                     share, own);
        add_share(sink, t->row->first_atom + p->index[k], share, SHARE_WIDTH);
    }
    add_share(sink, t->row->first_atom + t->row->index, own, SHARE_WIDTH);
}

#endif
