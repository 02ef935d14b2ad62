#include "cuda/dense/pack_layers.h"

#include "cuda/dense/pack_patches.h"
#include "cuda/dense/pack_slabs.h"

static void lay_out_layer(packer *p, packed_network *net, int index, const layer *like) {
    const network_shape *f = &net->shape;
    const int32_t input_patches = (int32_t)divide_up(like->inputs, PATCH);
    packed_layer *l = &net->layers[index];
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

void evm_lay_out_network(packer *p, const network *like, bool with_readout, packed_network *net) {
    network_shape *f = &net->shape;
    net->nlayers = like->nlayers;
    for (int index = 0; index < net->nlayers; ++index) {
        lay_out_layer(p, net, index, &like->layers[index]);
        f->output_patches = net->layers[index].output_patches;
        f->hidden_patches = MAX(f->output_patches, f->hidden_patches);
    }
    f->stored_of = CARVE(&p->device, int32_t, like->layers[0].inputs);
    f->input_of = CARVE(&p->device, int32_t, f->input_patches * PATCH);
    if (!with_readout) return;
    f->readout_bias = CARVE(&p->device, double, f->ntypes);
    f->readout = take_numbers(p, (int64_t)f->ntypes * f->output_patches * PATCH);
    if (p->mixed && p->for_warpgroups) evm_lay_out_slabs(p, net);
}

void evm_map_inputs(const packer *p, const packed_network *net, const int32_t *stored_of) {
    int32_t *stored = in_image(p, net->shape.stored_of),
            *input_of = in_image(p, net->shape.input_of);
    memset(input_of, 0xff, sizeof *input_of * net->shape.input_patches * PATCH);
    for (int32_t input = 0; input < net->layers[0].inputs; ++input) {
        stored[input] = stored_of ? stored_of[input] : input;
        input_of[stored[input]] = input;
    }
}

static void pack_weights(const packer *p, const packed_network *net, int index, int64_t type,
                         const layer *from) {
    const packed_layer *to = &net->layers[index];
    const int32_t *input_of = in_image(p, net->shape.input_of);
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

void evm_write_network(const packer *p, const packed_network *net, int32_t type,
                       const network *from, const double *readout, double readout_bias) {
    const network_shape *f = &net->shape;
    for (int index = 0; index < net->nlayers; ++index)
        pack_weights(p, net, index, type, &from->layers[index]);
    if (net->slabs) evm_write_slabs(p, net, type);
    if (!f->readout) return;
    put_numbers(p, f->readout, (int64_t)type * f->output_patches * PATCH, readout,
                from->layers[net->nlayers - 1].outputs);
    ((double *)in_image(p, f->readout_bias))[type] = readout_bias;
}

const network *evm_copy_network(packer *p, const network *net) {
    layer layers[MOST_LAYERS];
    for (int32_t k = 0; k < net->nlayers; ++k) {
        layer *l = &layers[k];
        *l = net->layers[k];
        l->weight = COPY(p, l->weight, (int64_t)l->inputs * l->outputs);
        l->bias = COPY(p, l->bias, l->outputs);
        l->timestep = COPY(p, l->timestep, l->outputs);
    }
    const network made = {net->nlayers, COPY(p, layers, net->nlayers)};
    return COPY(p, &made, 1);
}
