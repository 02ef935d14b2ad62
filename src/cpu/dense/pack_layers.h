/* Lays a network out for layers.h. */
#ifndef ENVMAT_CPU_DENSE_PACK_LAYERS_H
#define ENVMAT_CPU_DENSE_PACK_LAYERS_H

#include "cpu/dense/layers.h"
#include "cpu/dense/pack_matrix.h"

/* The sizes of a network whose first layer takes these slabs. */
static inline dense_network shape_network(const network *from, const dense_slab *slabs,
                                          int32_t nslabs) {
    dense_network net = {.nlayers = from->nlayers, .nslabs = nslabs};
    for (int32_t k = 0; k < nslabs; ++k)
        net.slab_rows = MAX(whole_tiles(slabs[k].inputs), net.slab_rows);
    for (const layer *l = from->layers; l < from->layers + from->nlayers; ++l) {
        net.layer_rows = MAX(whole_tiles(l->outputs), net.layer_rows);
        net.gain_rows += whole_tiles(l->outputs);
    }
    return net;
}

/* `first_weight` stands for the first layer's, with the inputs as the slabs have them. The weights
 * lie in the order of their use, so looking ahead from one matrix finds the next. */
static inline dense_network pack_network(carver *room, const network *from,
                                         const double *first_weight, const dense_slab *slabs,
                                         int32_t nslabs) {
    dense_network net = shape_network(from, slabs, nslabs);
    const layer *given = from->layers;
    const int64_t width = given[0].outputs;
    dense_layer *layers = CARVE(room, dense_layer, net.nlayers), unused_layer;
    dense_weights *by_slab = CARVE(room, dense_weights, nslabs), unused_weights;
    dense_slab *own_slabs = CARVE(room, dense_slab, nslabs);
    if (filling(room)) memcpy(own_slabs, slabs, nslabs * sizeof *slabs);
    for (int32_t k = 0; k < net.nlayers; ++k) {
        const layer *l = &given[k];
        dense_layer *to = filling(room) ? &layers[k] : &unused_layer;
        *to = (dense_layer){.inputs = l->inputs,
                            .outputs = l->outputs,
                            .activation = l->activation,
                            .skip = l->skip,
                            .threshold = (real)l->threshold};
        to->bias = pack_numbers(room, l->bias, l->outputs);
        to->timestep = pack_numbers(room, l->timestep, l->outputs);
    }
    for (int32_t k = 0; k < nslabs; ++k)
        (filling(room) ? &by_slab[k] : &unused_weights)->forward = pack_forward(
            room, first_weight + slabs[k].first_input * width, slabs[k].inputs, given[0].outputs);
    for (int32_t k = 1; k < net.nlayers; ++k)
        (filling(room) ? &layers[k] : &unused_layer)->weights.forward =
            pack_forward(room, given[k].weight, given[k].inputs, given[k].outputs);
    for (int32_t k = net.nlayers - 1; k > 0; --k)
        (filling(room) ? &layers[k] : &unused_layer)->weights.backward =
            pack_backward(room, given[k].weight, given[k].inputs, given[k].outputs);
    for (int32_t k = 0; k < nslabs && slabs[k].has_gradient; ++k)
        (filling(room) ? &by_slab[k] : &unused_weights)->backward = pack_backward(
            room, first_weight + slabs[k].first_input * width, slabs[k].inputs, given[0].outputs);
    net.layers = layers;
    net.slabs = own_slabs;
    net.slab_weights = by_slab;
    return net;
}

#endif
