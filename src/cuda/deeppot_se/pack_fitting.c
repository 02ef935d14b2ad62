/* Lays the fitting networks out for the kernels. */
#include "cuda/deeppot_se/packer.h"
#include "models/deeppot_se/slot.h"

static parameter_set copy_parameters(packer *p, parameter_set set) {
    set.mean = COPY(p, set.mean, set.count);
    set.scale = COPY(p, set.scale, set.count);
    set.fallback = COPY(p, set.fallback, set.count);
    return set;
}

static void order_inputs(packed_member *m) {
    packed_fitting *f = &m->fitting;
    int32_t next = 0;
    for (part_kind kind = PART_MATRIX; kind <= PART_CONSTANT; ++kind) {
        if (kind == PART_CONSTANT) f->gradient_patches = (int32_t)divide_up(next, PATCH);
        for (packed_tables *t = m->parts; t < m->parts + m->nparts; ++t) {
            if (t->kind != kind) continue;
            t->first_stored = next;
            next += kind == PART_MATRIX ? stored_patches(t->channels, t->padded_axis) * PATCH
                                        : t->channels;
        }
        if (kind == PART_MATRIX) f->first_tail = next / PATCH;
    }
    f->first_parameter = next;
    f->input_patches = (int32_t)divide_up(next + f->fparam.count + f->aparam.count, PATCH);
}

static void map_inputs(const packer *p, int32_t inputs) {
    const packed_member *m = p->to;
    int32_t *stored_of = in_image(p, m->fitting.stored_of),
            *input_of = in_image(p, m->fitting.input_of);
    int32_t input = 0;
    for (const packed_tables *t = m->parts; t < m->parts + m->nparts; ++t)
        for (int32_t k = 0; k < width_for(t->channels, t->axis); ++k)
            stored_of[input++] =
                t->first_stored + (t->axis ? k / t->axis * t->padded_axis + k % t->axis : k);
    for (int32_t k = m->fitting.first_parameter; input < inputs; ++k)
        stored_of[input++] = k;
    memset(input_of, 0xff, sizeof *input_of * m->fitting.input_patches * PATCH);
    for (input = 0; input < inputs; ++input)
        input_of[stored_of[input]] = input;
}

static void pack_weights(const packer *p, int index, int64_t type) {
    const packed_layer *to = &p->to->layers[index];
    const layer *from = &p->from->fittings[type].hidden.layers[index];
    const int32_t *input_of = in_image(p, p->to->fitting.input_of);
    put_numbers(p, to->bias, type * to->output_patches * PATCH, from->bias, from->outputs);
    put_numbers(p, to->timestep, type * to->output_patches * PATCH, from->timestep, from->outputs);
    float scale = ((float *)in_image(p, to->scales))[type] =
        evm_weight_scale(p->mixed, largest_of(from->weight, (int64_t)from->inputs * from->outputs));
    for (int step = 0; step < to->input_patches; ++step)
        for (int across = 0; across < to->output_patches; ++across) {
            plain_patch patch = {{{0}}};
            for (int k = 0; k < PATCH; ++k) {
                int64_t input = index ? step * PATCH + k : input_of[step * PATCH + k];
                if (input >= 0 && input < from->inputs)
                    memcpy(patch.at[k], from->weight + input * from->outputs + across * PATCH,
                           MIN(from->outputs - across * PATCH, PATCH) * sizeof(double));
            }
            int64_t forward = (type * to->output_patches + across) * to->input_patches + step;
            int64_t backward = (type * to->gradient_patches + step) * to->output_patches + across;
            evm_write_patch(p->mixed, &patch, scale,
                            in_image(p, to->forward + forward * patch_bytes(p->mixed)),
                            step < to->gradient_patches
                                ? in_image(p, to->backward + backward * patch_bytes(p->mixed))
                                : NULL);
        }
}

/* The margin is for the rounding of r2 and of s. */
static void pack_onsets(packer *p) {
    packed_member *m = p->to;
    const int last = m->nparts - 1;
    const tabulated_part *from = &p->from->parts[last];
    if (!from->reduced || m->fitting.first_tail < m->fitting.input_patches) return;
    m->parts[last].onsets = CARVE(&p->device, float, from->channels);
    for (int32_t c = 0; c < from->channels && p->image; ++c) {
        const double s = from->onsets[c];
        const double r = s < 0 ? INFINITY : distance_for(from->trained, s * (1 - 1e-5));
        ((float *)in_image(p, m->parts[last].onsets))[c] = (float)(r * r * (1 + 1e-5));
    }
}

static void lay_out_layer(packer *p, int index) {
    const packed_fitting *f = &p->to->fitting;
    const layer *like = &p->from->fittings[0].hidden.layers[index];
    const int32_t input_patches = (int32_t)divide_up(like->inputs, PATCH);
    packed_layer *l = &p->to->layers[index];
    *l = (packed_layer){.inputs = like->inputs,
                        .outputs = like->outputs,
                        .input_patches = index ? input_patches : f->input_patches,
                        .output_patches = (int32_t)divide_up(like->outputs, PATCH),
                        .gradient_patches = index ? input_patches : f->gradient_patches,
                        .activation = like->activation,
                        .skip = like->skip != 0,
                        .threshold = like->threshold};
    int64_t patches = (int64_t)f->ntypes * l->output_patches;
    l->forward = carve(&p->device, patches * l->input_patches, patch_bytes(p->mixed));
    l->backward = carve(&p->device, patches * l->gradient_patches, patch_bytes(p->mixed));
    l->scales = CARVE(&p->device, float, f->ntypes);
    l->bias = take_numbers(p, patches * PATCH);
    l->timestep = take_numbers(p, patches * PATCH);
}

void evm_pack_fitting(packer *p) {
    const envmat_model *model = p->from->model;
    packed_member *m = p->to;
    packed_fitting *f = &m->fitting;
    *f = (packed_fitting){.ntypes = model->ntypes, .ndescriptor = model->ndescriptor};
    f->fparam = copy_parameters(p, model->fparam);
    f->aparam = copy_parameters(p, model->aparam);
    order_inputs(m);
    pack_onsets(p);
    m->nlayers = p->from->fittings[0].hidden.nlayers;
    for (int index = 0; index < m->nlayers; ++index) {
        lay_out_layer(p, index);
        f->hidden_patches = MAX(m->layers[index].output_patches, f->hidden_patches);
    }
    const packed_layer *last = &m->layers[m->nlayers - 1];
    f->energy_patches = last->output_patches;
    f->stored_of = CARVE(&p->device, int32_t, m->layers[0].inputs);
    f->input_of = CARVE(&p->device, int32_t, f->input_patches * PATCH);
    f->bias = CARVE(&p->device, double, f->ntypes);
    f->readout = take_numbers(p, (int64_t)f->ntypes * last->output_patches * PATCH);
    if (!p->image) return;

    map_inputs(p, m->layers[0].inputs);
    for (int type = 0; type < f->ntypes; ++type) {
        const tabulated_fitting *from = &p->from->fittings[type];
        for (int index = 0; index < m->nlayers; ++index)
            pack_weights(p, index, type);
        put_numbers(p, f->readout, (int64_t)type * last->output_patches * PATCH, from->readout,
                    last->outputs);
        ((double *)in_image(p, f->bias))[type] = from->bias;
    }
}
