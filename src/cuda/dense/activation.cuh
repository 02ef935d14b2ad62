/* A layer's activation, on a lane's part of a patch. */
#ifndef ENVMAT_CUDA_DENSE_ACTIVATION_CUH
#define ENVMAT_CUDA_DENSE_ACTIVATION_CUH

#include "common/dense/activation.h"
#include "cuda/dense/patch.cuh"

template <activation KIND>
KERNEL_INLINE patch activate_unrolled(patch &values, number threshold = 0) {
    patch slopes;
    for (int k = 0; k < 8; ++k) {
        const activated y = activate(KIND, threshold, values.row[k / 4][k % 4]);
        values.row[k / 4][k % 4] = y.value;
        slopes.row[k / 4][k % 4] = y.slope;
    }
    return slopes;
}

/* Replaces `values` by their activations, and returns the slopes. */
KERNEL_INLINE patch activate_patch(const packed_layer &l, patch &values) {
    if (l.activation == ACTIVATION_TANH) return activate_unrolled<ACTIVATION_TANH>(values);
    if (MIXED && l.activation == ACTIVATION_SILU) return activate_unrolled<ACTIVATION_SILU>(values);
    patch slopes = {};
    /* The values move past one copy of the code, since registers cannot be indexed. */
    ROLLED
    for (int turn = 0; turn < 8; ++turn) {
        activated y = activate(l.activation, (number)l.threshold, values.row[0][0]);
        for (int k = 0; k < 7; ++k) {
            values.row[k / 4][k % 4] = values.row[(k + 1) / 4][(k + 1) % 4];
            slopes.row[k / 4][k % 4] = slopes.row[(k + 1) / 4][(k + 1) % 4];
        }
        values.row[1][3] = y.value;
        slopes.row[1][3] = y.slope;
    }
    return slopes;
}

#endif
