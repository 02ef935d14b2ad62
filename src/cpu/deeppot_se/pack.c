/* From the tables to the packed model. */
#include "base/pages.h"
#include "cpu/deeppot_se/pack_tables.h"
#include "cpu/deeppot_se/packed.h"
#include "cpu/dense/pack_layers.h"

#include <stdlib.h>

enum {
    SLAB_INPUTS = 240,
    SPARSE_SPLINES = 1500 /* of one section, from which a part is sparse */
};

/* Returns the slab that follows `last`, which has no inputs if there is none. */
static slab next_slab(const packed_model *m, slab last) {
    slab s = {last.part, last.first_input + last.inputs, 0, last.end_channel, last.end_channel};
    if (s.end_channel == m->parts[s.part].channels && s.part + 1 < m->nparts)
        s = (slab){.part = s.part + 1, .first_input = s.first_input};
    const packed_part *part = &m->parts[s.part];
    while (s.end_channel < part->channels &&
           (!s.inputs || s.inputs + row_length(part, s.end_channel) <= SLAB_INPUTS))
        s.inputs += row_length(part, s.end_channel++);
    if (s.inputs) return s;
    int32_t all =
        m->descriptor_inputs + m->trained->base.fparam.count + m->trained->base.aparam.count;
    s.inputs = MIN(all - s.first_input, SLAB_INPUTS);
    return s;
}

/* Returns how many slabs there are, and lists them in either form that is not null. */
static int32_t list_slabs(const packed_model *m, slab *slabs, dense_slab *inputs) {
    int32_t count = 0;
    for (slab s = {0}; (s = next_slab(m, s)).inputs; ++count) {
        if (slabs) slabs[count] = s;
        if (inputs) inputs[count] = (dense_slab){s.first_input, s.inputs, holds_descriptor(s)};
    }
    return count;
}

/* Writes the first layer's weights for the inputs as the slabs have them. */
static void fold_weights(const packed_model *m, const layer *l, double *to) {
    const int64_t width = l->outputs;
    const double *from = l->weight;
    for (const packed_part *p = m->parts; p < m->parts + m->nparts; ++p) {
        for (int32_t c = 0; c < p->channels; ++c)
            for (int32_t j = 0; j < row_length(p, c); ++j, to += width) {
                memcpy(to, from + (width_for(c, p->axis) + j) * width, width * sizeof *to);
                for (int64_t k = 0; p->symmetric && j < c && c < p->axis && k < width; ++k)
                    to[k] += from[(j * p->axis + c) * width + k];
            }
        from += width_for(p->channels, p->axis) * width;
    }
    memcpy(to, from, (l->weight + l->inputs * width - from) * sizeof *to);
}

static bool is_sparse(const tabulated_part *part) {
    const model_part *p = part->trained;
    bool sparse = false;
    for (int32_t k = 0;
         k < p->ntypes * count_sections(p) && p->kind != PART_ANGULAR && !p->attention; ++k)
        sparse |= part->types[k / count_sections(p)].splines[k % count_sections(p)].count >=
                  SPARSE_SPLINES;
    return sparse;
}

static packed_part pack_part(carver *room, const tabulated_part *from, bool symmetric) {
    const model_part *p = from->trained;
    packed_tables *types = CARVE(room, packed_tables, p->ntypes);
    double *onsets = CARVE(room, double, from->channels);
    packed_part part = {from->channels,
                        p->axis,
                        p->attention ? 0 : count_sections(p),
                        symmetric,
                        0,
                        types,
                        from->reduced,
                        is_sparse(from),
                        0,
                        onsets};
    if (filling(room)) memcpy(onsets, from->onsets, from->channels * sizeof *onsets);
    while (part.always < part.channels && from->onsets[part.always] < 0)
        ++part.always;
    for (int32_t t = 0; t < p->ntypes; ++t) {
        packed_tables made = {.empty_A = pack_empty_A(room, from, t)};
        int32_t rows =
            part.nsections ? pack_splines(room, from, &from->types[t], part.sparse, &made) : 0;
        part.moment_rows = MAX(rows, part.moment_rows);
        if (from->types && from->reduced)
            made.to_model_A = pack_forward(room, from->types[t].basis, from->channels, p->channels);
        if (filling(room)) types[t] = made;
    }
    return part;
}

/* What the first layer needs while it is packed. */
typedef struct first_layer_room {
    double *folded;
    dense_slab *slabs;
} first_layer_room;

static packed_fitting pack_fitting(carver *room, const packed_model *m,
                                   const tabulated_fitting *type, first_layer_room first) {
    packed_fitting made = {.bias = type->bias};
    if (!type->has_network) return made;
    const int32_t width = type->hidden.layers[type->hidden.nlayers - 1].outputs;
    double *readout = CARVE(room, double, width);
    if (filling(room)) {
        if (type->readout) memcpy(readout, type->readout, width * sizeof *readout);
        fold_weights(m, type->hidden.layers, first.folded);
    }
    made.readout = readout;
    made.network = pack_network(room, &type->hidden, first.folded, first.slabs, m->shape.nslabs);
    if (type->head.outputs) made.head = pack_head(room, &type->head);
    return made;
}

/* Returns the bytes of the embeddings' tables. */
static size_t pack_model(carver *room, const tabulated *tables, first_layer_room first) {
    const deeppot_model *trained = tables->model;
    const network *shape = &tables->fittings[0].hidden;
    packed_model *place = CARVE(room, packed_model, 1);
    packed_fitting *fittings = CARVE(room, packed_fitting, trained->base.ntypes);
    packed_model m = {.base = {{NULL, LANES, BEST_ROWS, false},
                               &VARIANT(evm_cpu_networks),
                               {0},
                               &VARIANT(evm_cpu_attention),
                               {0}},
                      .trained = trained,
                      .nparts = trained->nparts,
                      .fittings = fittings,
                      .form = tables->form,
                      .nvectors = tables->nvectors};
    const size_t before = room->used;
    for (int k = 0; k < m.nparts; ++k) {
        m.parts[k] = pack_part(room, &tables->parts[k], !shape->layers[0].skip);
        crowding_limit *limits = CARVE(room, crowding_limit, trained->base.ntypes);
        for (int32_t t = 0; t < trained->base.ntypes && tables->parts[k].types && filling(room);
             ++t)
            limits[t] = tables->parts[k].types[t].limit;
        m.base.limits[k] = limits;
        if (trained->parts[k].attention) {
            m.base.attended[k] = copy_tables(room, &tables->parts[k]);
            m.base.header.capacity = LANES; /* so that their tapes stay in the caches */
        }
        for (int32_t c = 0; c < m.parts[k].channels; ++c)
            m.descriptor_inputs += row_length(&m.parts[k], c);
    }
    const size_t table_bytes = room->used - before;
    m.shape = shape_network(shape, first.slabs, list_slabs(&m, NULL, first.slabs));
    slab *slabs = CARVE(room, slab, m.shape.nslabs);
    if (filling(room)) list_slabs(&m, slabs, NULL);
    m.slabs = slabs;
    for (int32_t t = 0; t < trained->base.ntypes; ++t) {
        const packed_fitting made = pack_fitting(room, &m, &tables->fittings[t], first);
        if (filling(room)) fittings[t] = made;
    }
    if (filling(room)) *place = m;
    return table_bytes;
}

packed_networks *VARIANT(evm_cpu_pack)(const tabulated *tables, int64_t *table_bytes) {
    const layer *l = tables->fittings[0].hidden.layers;
    const first_layer_room first = {malloc(sizeof(double) * l->inputs * l->outputs),
                                    malloc(sizeof(dense_slab) * l->inputs)};
    char *block = NULL;
    if (first.folded && first.slabs) {
        carver measure = {0};
        *table_bytes += (int64_t)pack_model(&measure, tables, first);
        block = evm_allocate_weights(measure.used);
    }
    if (block) pack_model(&(carver){block, 0}, tables, first);
    free(first.folded);
    free(first.slabs);
    return (packed_networks *)block;
}
