/* Attention layers as they lie on a GPU, in two forms: plainly in float64, and for mixed mode as
 * patches in the order in which the tile kernels take them. */
#ifndef ENVMAT_CUDA_ATTENTION_PACKED_H
#define ENVMAT_CUDA_ATTENTION_PACKED_H

#include "common/attention/factor.h"
#include "cuda/dense/network.h"
#include "cuda/packer.h"
#include "models/folded_attention.h"

/* A layer's products. The queries' dimensions past the keys' patches are their surplus. */
typedef enum tile_product {
    BY_QUERY,
    BY_SURPLUS,
    BY_KEY,
    BY_VALUE,
    BY_OUTPUT,
    TILE_PRODUCTS
} tile_product;

/* A layer's vectors, each of `patches` patches. The surplus's bias follows the last. */
enum { KEY_BIAS, VALUE_BIAS, OUTPUT_BIAS, NORM_SCALE, NORM_SHIFT, QUERY_BIAS, TILE_VECTORS };

/* Patches by [layer][product][step][patch of the result]; for the surplus, by [its patch][the
 * other].
 */
typedef struct tile_weights {
    const char *forward, *backward;
} tile_weights;

typedef struct packed_attention {
    folded_attention layers; /* none, for a part without attention */
    int32_t patches;         /* that hold the channels and the keys; 0 if the tile kernels cannot */
    int32_t surplus;         /* patches */
    tile_weights for_warps, for_groups; /* the second are for wgmma, or null */
    const float *scales;                /* [layer][product] */
    const float *vectors;               /* [layer][vector] */
} packed_attention;

/* A triangular product leaves out the steps that are zero for a pair of patches of its result. */
INLINE bool has_step(term_range range, int step, int patch) {
    return range == FROM_DIAGONAL ? step >= patch / 2 * 2
                                  : range == ALL_TERMS || step <= (patch | 1);
}

/* Where a product's weights start, in patches. */
INLINE int32_t product_start(int32_t patches, int32_t surplus, int32_t layer, int product) {
    const int32_t square = patches * patches, triangle = patches * (patches + 1) / 2 + patches / 2;
    return layer * (2 * square + surplus * patches + 2 * triangle) + (product > BY_QUERY) * square +
           (product > BY_SURPLUS) * surplus * patches + MAX(product - BY_KEY, 0) * triangle;
}

/* The patches of shared memory that a warpgroup's weights take: for the queries and their surplus;
 * and for the keys and values, or else the output. */
INLINE int32_t query_slot(int32_t patches, int32_t surplus) {
    return product_start(patches, surplus, 0, BY_KEY);
}

INLINE int32_t key_slot(int32_t patches) {
    return product_start(patches, 0, 0, BY_OUTPUT) - query_slot(patches, 0);
}

/* In numbers. Layer -1 has only a norm, which changes nothing. */
INLINE int32_t vector_start(int32_t patches, int32_t surplus, int32_t layer, int vector) {
    return PATCH * ((layer + 1) * (TILE_VECTORS * patches + surplus) + vector * patches);
}

/* The tile kernels are compiled for these numbers of patches. */
enum { NARROW_PATCHES = 4, USUAL_PATCHES = 7, WIDE_PATCHES = 8 };

C_LINKAGE packed_attention evm_pack_attention(packer *p, const folded_attention *from);

#endif
