/* The family's arrays for some of its types. */
#include "models/deeppot_se/embedding.h"
#include "models/deeppot_se/family.h"
#include "models/deeppot_se/slot.h"

/* The slots of the other types are all unused, and still count. */
static int sum_absent(type_picker *n, const model_part *whole, model_part *p, envmat_error *error) {
    bool present[MOST_MODEL_TYPES] = {0};
    for (int32_t t = 0; t < n->count; ++t)
        present[n->types[t]] = true;
    double *sums, *G;
    TAKE(sums, &n->memory, n->count * p->channels);
    TAKE(G, &n->memory, 2 * p->channels + as_deeppot(n->whole)->network_scratch);
    p->constants = sums;
    for (int32_t t = 0; t < n->count; ++t, sums += p->channels)
        for (int32_t u = 0; u < whole->ntypes; ++u) {
            const embedding *e = embedding_of(whole, n->types[t], u);
            if (present[u] || !is_present(e)) continue;
            evm_evaluate_embedding(whole, e,
                                   (sloped){place_slot(whole, n->types[t], NULL).em[0], 0},
                                   (sloped){0}, G, G + p->channels, G + 2 * p->channels);
            add_scaled(sums, whole->choice.sel[u], G, p->channels);
        }
    return ENVMAT_OK;
}

static int narrow_part(type_picker *n, const model_part *whole, model_part *p,
                       envmat_error *error) {
    p->ntypes = n->count;
    if (p->kind == PART_CONSTANT) {
        REPLACE(p->constants, evm_pick(n, p->constants, p->channels * sizeof *p->constants));
        return ENVMAT_OK;
    }
    TRY(evm_narrow_choice(n, &p->choice, error));
    REPLACE(p->davg, evm_pick(n, p->davg, sizeof *p->davg));
    REPLACE(p->dstd, evm_pick(n, p->dstd, sizeof *p->dstd));
    REPLACE(p->embeddings, evm_pick_pairs(n, p->embeddings, 1, sizeof *p->embeddings));
    if (p->attention)
        REPLACE(p->idle_rows, evm_pick(n, p->idle_rows, p->channels * sizeof *p->idle_rows));
    if (p->one_section)
        REPLACE(p->pooled_slots, evm_pick(n, p->pooled_slots, sizeof *p->pooled_slots));
    if (p->kind == PART_ANGULAR || p->one_section || n->count == whole->ntypes) return ENVMAT_OK;
    return sum_absent(n, whole, p, error);
}

int evm_narrow_deeppot(type_picker *n, envmat_model *model, envmat_error *error) {
    deeppot_model *m = (deeppot_model *)model;
    for (int k = 0; k < m->nparts; ++k)
        TRY(narrow_part(n, &as_deeppot(n->whole)->parts[k], &m->parts[k], error));
    REPLACE(m->fitting, evm_pick(n, m->fitting, sizeof(const network *)));
    REPLACE(m->energy_bias, evm_pick(n, m->energy_bias, sizeof *m->energy_bias));
    pair_table *t = &m->pair_table;
    if (t->rows) {
        TRY(evm_narrow_choice(n, &t->choice, error));
        REPLACE(t->bias, evm_pick(n, t->bias, sizeof *t->bias));
        REPLACE(t->coefficients,
                evm_pick_pairs(n, t->coefficients, 0, t->rows * sizeof(double[4])));
    }
    evm_describe_deeppot(m);
    return ENVMAT_OK;
}
