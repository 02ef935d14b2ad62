/* From the tables to the packed model. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for madvise */
#include "cpu/moments/pack_splines.h"

#include <stdlib.h>
#include <sys/mman.h>

enum {
    SLAB_INPUTS = 240,
    BLOCK_ROW_BYTES = 384, /* one number of each centre; the weights are read once for a block */
    MOST_BLOCK_SLOTS = 1 << 18,
    HUGE_PAGE_BYTES = 2 << 20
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
    int32_t all = m->descriptor_inputs + m->trained->fparam.count + m->trained->aparam.count;
    s.inputs = MIN(all - s.first_input, SLAB_INPUTS);
    return s;
}

static void pack_slabs(carver *room, packed_model *m) {
    for (slab s = {0}; (s = next_slab(m, s)).inputs; ++m->nslabs)
        m->slab_rows = MAX(whole_tiles(s.inputs), m->slab_rows);
    slab *slabs = CARVE(room, slab, m->nslabs);
    for (int32_t k = 0; k < m->nslabs && filling(room); ++k)
        slabs[k] = next_slab(m, k ? slabs[k - 1] : (slab){0});
    m->slabs = slabs;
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

static matrix pack_forward(carver *room, const double *weight, int32_t inputs, int32_t outputs) {
    return pack_matrix(room, weight, outputs, inputs, 1, outputs);
}

static matrix pack_backward(carver *room, const double *weight, int32_t inputs, int32_t outputs) {
    return pack_matrix(room, weight, inputs, outputs, outputs, 1);
}

/* The weights lie in the order of their use, so looking ahead from one matrix finds the next. */
static void pack_network(carver *room, const packed_model *m, const tabulated_fitting *type,
                         double *folded, packed_fitting *made) {
    const layer *from = type->hidden.layers;
    int32_t width = from[0].outputs, last_width = from[m->nlayers - 1].outputs;
    packed_layer *layers = CARVE(room, packed_layer, m->nlayers);
    packed_weights *by_slab = CARVE(room, packed_weights, m->nslabs);
    double *readout = CARVE(room, double, last_width);
    if (filling(room)) {
        memcpy(readout, type->readout, last_width * sizeof *readout);
        fold_weights(m, from, folded);
    }
    for (int32_t k = 0; k < m->nlayers; ++k) {
        const layer *l = &from[k];
        packed_layer packed = {.inputs = l->inputs,
                               .outputs = l->outputs,
                               .activation = l->activation,
                               .skip = l->skip,
                               .threshold = (real)l->threshold};
        packed.bias = pack_numbers(room, l->bias, l->outputs);
        packed.timestep = pack_numbers(room, l->timestep, l->outputs);
        if (filling(room)) layers[k] = packed;
    }
    slab s = {0};
    for (int32_t k = 0; (s = next_slab(m, s)).inputs; ++k) {
        matrix w = pack_forward(room, folded + (int64_t)s.first_input * width, s.inputs, width);
        if (filling(room)) by_slab[k] = (packed_weights){.forward = w};
    }
    for (int32_t k = 1; k < m->nlayers; ++k) {
        matrix w = pack_forward(room, from[k].weight, from[k].inputs, from[k].outputs);
        if (filling(room)) layers[k].weights.forward = w;
    }
    for (int32_t k = m->nlayers - 1; k > 0; --k) {
        matrix w = pack_backward(room, from[k].weight, from[k].inputs, from[k].outputs);
        if (filling(room)) layers[k].weights.backward = w;
    }
    s = (slab){0};
    for (int32_t k = 0; holds_descriptor(s = next_slab(m, s)); ++k) {
        matrix w = pack_backward(room, folded + (int64_t)s.first_input * width, s.inputs, width);
        if (filling(room)) by_slab[k].backward = w;
    }
    made->layers = layers;
    made->slab_weights = by_slab;
    made->readout = readout;
}

static int32_t block_capacity(const potential *p) {
    int64_t capacity = MIN((int)(BLOCK_ROW_BYTES / sizeof(real)), MOST_BLOCK_SLOTS / p->nnei);
    return (int32_t)(p->chunk_atoms ? MIN(p->chunk_atoms, capacity) : capacity);
}

static packed_part pack_part(carver *room, const tabulated_part *from, bool symmetric) {
    const model_part *p = from->trained;
    packed_tables *types = CARVE(room, packed_tables, p->ntypes);
    double *onsets = CARVE(room, double, from->channels);
    packed_part part = {
        from->channels, p->axis, count_sections(p), symmetric, 0, types, from->reduced, 0, onsets};
    if (filling(room)) memcpy(onsets, from->onsets, from->channels * sizeof *onsets);
    while (part.always < part.channels && from->onsets[part.always] < 0)
        ++part.always;
    for (int32_t t = 0; t < p->ntypes; ++t) {
        packed_tables made = {.empty_A = pack_empty_A(room, from, t)};
        int32_t rows = from->types ? pack_splines(room, from, &from->types[t], &made) : 0;
        part.moment_rows = MAX(rows, part.moment_rows);
        if (from->types && from->reduced)
            made.to_model_A = pack_forward(room, from->types[t].basis, from->channels, p->channels);
        if (filling(room)) types[t] = made;
    }
    return part;
}

/* Returns the bytes of the embeddings' tables. */
static size_t pack_model(carver *room, const potential *p, const tabulated *tables,
                         double *folded) {
    const envmat_model *trained = tables->model;
    const network *shape = &tables->fittings[0].hidden;
    packed_model *place = CARVE(room, packed_model, 1);
    packed_fitting *fittings = CARVE(room, packed_fitting, trained->ntypes);
    packed_model m = {.header = {&VARIANT(evm_cpu_networks), LANES, block_capacity(p)},
                      .trained = trained,
                      .most_slots = p->nnei + ANGLES_AT_ONCE,
                      .nparts = trained->nparts,
                      .nlayers = shape->nlayers,
                      .fittings = fittings};
    const size_t before = room->used;
    for (int k = 0; k < m.nparts; ++k) {
        m.parts[k] = pack_part(room, &tables->parts[k], !shape->layers[0].skip);
        for (int32_t c = 0; c < m.parts[k].channels; ++c)
            m.descriptor_inputs += row_length(&m.parts[k], c);
    }
    const size_t table_bytes = room->used - before;
    pack_slabs(room, &m);
    for (int32_t k = 0; k < m.nlayers; ++k) {
        m.layer_rows = MAX(whole_tiles(shape->layers[k].outputs), m.layer_rows);
        m.gain_rows += whole_tiles(shape->layers[k].outputs);
    }
    for (int32_t t = 0; t < trained->ntypes; ++t) {
        const tabulated_fitting *type = &tables->fittings[t];
        packed_fitting made = {.bias = type->bias};
        if (type->has_network) pack_network(room, &m, type, folded, &made);
        if (filling(room)) fittings[t] = made;
    }
    if (filling(room)) *place = m;
    return table_bytes;
}

/* Every block reads all of a type's weights, which goes faster from few pages. */
static char *allocate(size_t bytes) {
    size_t alignment = bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : BLOCK_ALIGNMENT;
    char *block = aligned_alloc(alignment, round_up(bytes, alignment));
#ifdef MADV_HUGEPAGE
    if (block && alignment == HUGE_PAGE_BYTES)
        madvise(block, round_up(bytes, alignment), MADV_HUGEPAGE);
#endif
    return block;
}

bool VARIANT(evm_cpu_pack)(potential *p, member *m, const tabulated *tables) {
    const layer *first = tables->fittings[0].hidden.layers;
    double *folded = malloc(sizeof *folded * first->inputs * first->outputs);
    if (!folded) return false;
    carver measure = {0};
    p->table_bytes += (int64_t)pack_model(&measure, p, tables, folded);
    m->packed = allocate(measure.used);
    if (m->packed) pack_model(&(carver){m->packed, 0}, p, tables, folded);
    free(folded);
    return m->packed != NULL;
}
