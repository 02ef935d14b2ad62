/* Writes patches of weights in the form that cuda/dense/patch.cuh reads. */
#ifndef ENVMAT_CUDA_DENSE_PACK_PATCHES_H
#define ENVMAT_CUDA_DENSE_PACK_PATCHES_H

#include "cuda/dense/network.h"

typedef struct plain_patch {
    double at[PATCH][PATCH]; /* [the index that a product sums over][the other] */
} plain_patch;

INLINE size_t patch_bytes(bool mixed) {
    return sizeof(plain_patch) / (mixed ? 2 : 1);
}

/* The power of two by which weights up to `largest` are divided, to fill the range of float16. */
float evm_weight_scale(bool mixed, double largest);

/* Writes the patch over `scale`, and its transpose too unless `transposed` is null. */
void evm_write_patch(bool mixed, const plain_patch *patch, double scale, char *to,
                     char *transposed);

#endif
