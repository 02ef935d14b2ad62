/* Dense layers as they lie on a GPU: a network for each type of row, all of one shape.
 *
 * "Numbers" are float64, or float32 in mixed mode. Matrices are cut into patches of PATCH x PATCH,
 * each stored in the order in which a warp's lanes hand it to the tensor cores (patch.cuh). PATCH
 * positions make a tile. */
#ifndef ENVMAT_CUDA_DENSE_NETWORK_H
#define ENVMAT_CUDA_DENSE_NETWORK_H

#include "base/portable.h"
#include "models/bounds.h"
#include "models/network.h"

enum { PATCH = 16 };

typedef struct device_limits {
    int32_t processors, shared_limit;
} device_limits;

/* A layer, for every type. */
typedef struct packed_layer {
    int32_t inputs, outputs;
    int32_t input_patches, output_patches;
    int32_t gradient_patches; /* of inputs whose gradient is wanted */
    activation activation;
    bool skip;
    double threshold;
    const char *forward;         /* [type][output patch][input patch] */
    const char *backward;        /* the transpose: [type][gradient patch][output patch] */
    const float *scales;         /* [type]: the stored weights times this are the weights */
    const void *bias, *timestep; /* numbers, [type][output_patches * PATCH] */
} packed_layer;

/* What kernels need besides a layer. */
typedef struct network_shape {
    int32_t ntypes;
    int32_t input_patches, gradient_patches; /* of the first layer */
    int32_t hidden_patches, output_patches;  /* of the widest layer, and of the last */
    /* The first layer may store its inputs in another order. The second is -1 for padding. */
    const int32_t *stored_of, *input_of;
    /* A head of one output may be part of the last layer's kernel, which then also starts the way
     * back. These are its weights, as numbers like that layer's bias, and its own bias; or null. */
    const void *readout;
    const double *readout_bias; /* [type] */
} network_shape;

typedef struct packed_network {
    network_shape shape;
    int32_t nlayers;
    packed_layer layers[MOST_LAYERS];
    /* The weights once more, [type][slab], if warpgroups.cu can run the network; or null. */
    const char *slabs;
    int32_t nslabs;
} packed_network;

/* A slab is a square of SPAN x SPAN patches of weights. Slabs lie in the order of their use: for
 * each pass, by span of the sum and then by span of the result; for the last, the other way round.
 */
enum { SPAN = 4, MOST_SPANS = 4, SLAB_BYTES = SPAN * SPAN * PATCH * PATCH * 4 };

INLINE int32_t spans_for(int32_t patches) {
    return (patches + SPAN - 1) / SPAN;
}

/* Whether one kernel can take a row through all passes, with `widest` patches on the chip. */
INLINE bool runs_in_one_go(const packed_network *net, int32_t widest) {
    bool fits = net->shape.hidden_patches <= widest;
    for (int k = 0; k < net->nlayers; ++k)
        fits &= !net->layers[k].skip || (k && net->layers[k].inputs == net->layers[k].outputs);
    return fits;
}

/* The end of the first layer's inputs may be channels of `padded_axis` inputs each, which are zero
 * unless the closest pair's r2 is below their onset. Skipping those changes no bit. */
typedef struct input_tiers {
    const float *onsets; /* [channels], or null */
    int32_t channels, padded_axis, first_patch;
} input_tiers;

INLINE int32_t stored_patches(int32_t channels, int32_t padded_axis) {
    return (channels * padded_axis + PATCH - 1) / PATCH;
}

#endif
