#include "models/deeppot_se/family.h"

#include "models/deeppot_se/embedding.h"
#include "models/deeppot_se/read_networks.h"
#include "models/deeppot_se/read_parts.h"
#include "models/deeppot_se/tabulated.h"

void evm_describe_deeppot(deeppot_model *m) {
    envmat_model *base = &m->base;
    base->rcut_smth = m->parts[0].rcut_smth;
    base->protection = m->pair_table.rows ? 0 : m->parts[0].protection;
    base->table_distance = evm_table_distance(m);
    base->channels = 0;
    for (int k = 0; k < m->nparts; ++k) {
        const model_part *p = &m->parts[k];
        if (p->kind == PART_CONSTANT) continue;
        base->choices[k] = &p->choice;
        base->protection = MIN(p->protection, base->protection);
        base->channels += p->channels;
    }
    if (m->pair_table.rows) base->choices[PAIR_TABLE_CHOICE] = &m->pair_table.choice;
}

static int check_head(deeppot_model *m, envmat_error *error) {
    if (!m->base.head.width) return ENVMAT_OK;
    EXPECT(!m->pair_table.rows, "the model gives %s, so it can have no pair_table",
           envmat_model_gives(&m->base));
    for (int k = 0; k < m->nparts; ++k)
        m->nvectors += gives_vectors(m, k) ? m->parts[k].channels : 0;
    EXPECT(m->nvectors || m->base.head.form == HEAD_PLAIN,
           "the model gives %s, so it needs a part of the kind se_e2_a",
           envmat_model_gives(&m->base));
    return ENVMAT_OK;
}

static int read_arrays(catalog *c, envmat_model *model, envmat_error *error) {
    deeppot_model *m = (deeppot_model *)model;
    TRY(evm_read_parts(c, m, error));
    evm_describe_deeppot(m);
    for (int k = 0; k < MOST_CHOICES; ++k)
        EXPECT(!model->choices[k] || model->choices[k]->reach <= largest_rcut(model),
               "a reach is %g; it must not be above the model's largest rcut, which is %g",
               model->choices[k]->reach, largest_rcut(model));
    TRY(check_head(m, error));
    TRY(evm_read_fittings(c, m, error));
    return evm_read_optional_reals(c, "energy_bias", model->ntypes, 0, &m->energy_bias, error);
}

const family evm_deeppot_se = {"deeppot_se", sizeof(deeppot_model), read_arrays, evm_narrow_deeppot,
                               evm_tabulate};
