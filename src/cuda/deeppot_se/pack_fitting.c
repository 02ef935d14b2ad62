/* Lays the fitting networks out for the kernels. */
#include "cuda/deeppot_se/pack.h"
#include "cuda/dense/pack_layers.h"
#include "models/deeppot_se/slot.h"

static void order_inputs(const deeppot_model *model, packed_member *m) {
    network_shape *f = &m->fitting.shape;
    int32_t next = 0;
    for (part_kind kind = PART_MATRIX; kind <= PART_CONSTANT; ++kind) {
        if (kind == PART_CONSTANT) f->gradient_patches = (int32_t)divide_up(next, PATCH);
        for (packed_tables *t = m->parts; t < m->parts + m->nparts; ++t) {
            if (model->parts[t - m->parts].kind != kind) continue;
            t->first_stored = next;
            next += kind == PART_MATRIX ? stored_patches(t->channels, t->padded_axis) * PATCH
                                        : t->channels;
        }
        if (kind == PART_MATRIX) m->tail.first_patch = next / PATCH;
    }
    m->tail.first_parameter = next;
    f->input_patches =
        (int32_t)divide_up(next + m->tail.fparam.count + m->tail.aparam.count, PATCH);
}

static void map_inputs(const packer *p, const packed_member *m) {
    int32_t *stored_of = in_image(p, m->fitting.shape.stored_of), input = 0;
    for (const packed_tables *t = m->parts; t < m->parts + m->nparts; ++t)
        for (int32_t k = 0; k < width_for(t->channels, t->axis); ++k)
            stored_of[input++] =
                t->first_stored + (t->axis ? k / t->axis * t->padded_axis + k % t->axis : k);
    for (int32_t k = m->tail.first_parameter; input < m->fitting.layers[0].inputs; ++k)
        stored_of[input++] = k;
    evm_map_inputs(p, &m->fitting, stored_of);
}

/* The margin is for the rounding of r2 and of s. */
static void pack_onsets(packer *p, const tabulated *tables, packed_member *m) {
    const int last = m->nparts - 1;
    const tabulated_part *from = &tables->parts[last];
    if (!from->reduced || m->tail.first_patch < m->fitting.shape.input_patches) return;
    m->parts[last].onsets = CARVE(&p->device, float, from->channels);
    for (int32_t c = 0; c < from->channels && p->image; ++c) {
        const double s = from->onsets[c];
        const double r = s < 0 ? INFINITY : distance_for(from->trained, s * (1 - 1e-5));
        ((float *)in_image(p, m->parts[last].onsets))[c] = (float)(r * r * (1 + 1e-5));
    }
}

/* A head's layer follows the hidden ones. A type without a network has only its shape. */
static network layers_of(const tabulated *from, int32_t type, layer room[MOST_LAYERS]) {
    const tabulated_fitting *own = &from->fittings[type];
    const int32_t width = from->model->base.head.width, depth = own->hidden.nlayers;
    if (!width) return own->hidden;
    memcpy(room, own->hidden.layers, depth * sizeof *room);
    room[depth] = own->head;
    room[depth].inputs = room[depth - 1].outputs;
    room[depth].outputs = count_head_outputs(from->form, width, from->nvectors);
    return (network){depth + 1, room};
}

void evm_pack_fitting(packer *p, const tabulated *from, packed_member *to) {
    const envmat_model *model = &from->model->base;
    to->fitting.shape = (network_shape){.ntypes = model->ntypes};
    to->tail.fparam = copy_parameters(p, model->fparam);
    to->tail.aparam = copy_parameters(p, model->aparam);
    order_inputs(from->model, to);
    pack_onsets(p, from, to);
    to->form = from->form;
    to->nvectors = from->nvectors;
    layer room[MOST_LAYERS];
    network net = layers_of(from, 0, room);
    evm_lay_out_network(p, &net, !model->head.width, &to->fitting);
    if (!p->image) return;
    map_inputs(p, to);
    for (int32_t type = 0; type < model->ntypes; ++type) {
        const tabulated_fitting *own = &from->fittings[type];
        if (model->head.width && !own->has_network) continue;
        net = layers_of(from, type, room);
        evm_write_network(p, &to->fitting, type, &net, own->readout, own->bias);
    }
}
