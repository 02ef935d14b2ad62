/* The networks as they were trained, on the device. Pairs and types that share one share its copy.
 */
#include "cuda/deeppot_se/pack.h"
#include "cuda/dense/pack_layers.h"

#include <stdlib.h>

typedef struct copied {
    const void *from, *to;
} copied;

typedef struct copier {
    packer *p;
    copied *done;
    int64_t count;
} copier;

static const void *find_copy(const copier *c, const void *from) {
    for (int64_t k = c->count - 1; k >= 0; --k)
        if (c->done[k].from == from) return c->done[k].to;
    return NULL;
}

static const void *note_copy(copier *c, const void *from, const void *to) {
    c->done[c->count++] = (copied){from, to};
    return to;
}

static const network *copy_network(copier *c, const network *net) {
    if (!net || find_copy(c, net)) return net ? find_copy(c, net) : NULL;
    return note_copy(c, net, evm_copy_network(c->p, net));
}

static const stored_table *copy_table(copier *c, const stored_table *table, int64_t channels) {
    if (!table || find_copy(c, table)) return table ? find_copy(c, table) : NULL;
    stored_table made = *table;
    made.breaks = COPY(c->p, made.breaks, made.rows + 1);
    made.terms = COPY(c->p, made.terms, made.rows * channels * TABLE_TERMS);
    return note_copy(c, table, COPY(c->p, &made, 1));
}

/* Kernels read only the options of the layers as they were trained. */
static void copy_attention(packer *p, model_part *part, const packed_attention *packed) {
    attention options = *part->attention;
    options.layers = NULL;
    part->attention = COPY(p, &options, 1);
    part->folded = COPY(p, &packed->layers, 1);
    part->idle_rows = COPY(p, part->idle_rows, (int64_t)part->ntypes * part->channels);
}

static void copy_part(copier *c, model_part *part) {
    packer *p = c->p;
    const int64_t ntypes = part->ntypes, count = ntypes * (ntypes + 1);
    part->constants = COPY_OPTIONAL(p, part->constants, ntypes * part->channels);
    if (part->kind == PART_CONSTANT) return;
    part->choice = copy_choice(p, part->choice, ntypes);
    part->davg = COPY(p, part->davg, ntypes);
    part->dstd = COPY(p, part->dstd, ntypes);
    part->pooled_slots = COPY_OPTIONAL(p, part->pooled_slots, ntypes);
    const embedding *given = part->embeddings;
    part->embeddings = CARVE(&p->device, embedding, count);
    for (int64_t k = 0; k < count; ++k) {
        embedding e = given[k];
        e.net = copy_network(c, e.net);
        e.table = copy_table(c, e.table, part->channels);
        e.neighbor_inputs = COPY_OPTIONAL(p, e.neighbor_inputs, part->nneighbor_inputs);
        e.centre_inputs = COPY_OPTIONAL(p, e.centre_inputs, part->ncentre_inputs);
        e.gate = COPY_OPTIONAL(p, e.gate, part->channels);
        if (p->image) *(embedding *)in_image(p, part->embeddings + k) = e;
    }
}

const deeppot_model *evm_pack_trained(packer *p, const deeppot_model *model,
                                      const packed_member *packed) {
    const int64_t ntypes = model->base.ntypes;
    copier c = {p, malloc(sizeof(copied) * (model->nparts * (ntypes + 1) + 1) * ntypes), 0};
    p->failed |= !c.done;
    if (!c.done) return NULL;
    deeppot_model m = *model;
    m.base = (envmat_model){.ntypes = model->base.ntypes,
                            .ndescriptor = model->base.ndescriptor,
                            .fparam = packed->tail.fparam,
                            .aparam = packed->tail.aparam,
                            .head = packed->header.head};
    m.pair_table = packed->pair_table;
    for (int k = 0; k < m.nparts; ++k) {
        copy_part(&c, &m.parts[k]);
        if (m.parts[k].attention) copy_attention(p, &m.parts[k], &packed->attended[k].attention);
    }
    const network *fitting[MOST_MODEL_TYPES];
    for (int64_t t = 0; t < ntypes; ++t)
        fitting[t] = copy_network(&c, model->fitting[t]);
    m.fitting = copy_items(p, fitting, ntypes, sizeof(const network *));
    m.energy_bias = COPY(p, m.energy_bias, ntypes);
    free(c.done);
    return COPY(p, &m, 1);
}
