/* The activations of models/network.h, with their slopes. */
#ifndef ENVMAT_CUDA_DENSE_ACTIVATION_CUH
#define ENVMAT_CUDA_DENSE_ACTIVATION_CUH

#include "cuda/dense/patch.cuh"

struct activated {
    number value, slope;
};

/* exp(-|x|). The library's has branches in float64, which keep a lane's eight from overlapping. */
KERNEL_INLINE number decay(number given) {
    if (MIXED) return exp(-fabs(given));
    constexpr double ROUNDER = 0x1.8p52, LN2_HIGH = 0x1.62e4p-1,
                     LN2_LOW = 1.42860682030941723212e-6;
    const double x = MAX(-700, -fabs(given));
    const double shifted = fma(x, 1.44269504088896340736, ROUNDER), n = shifted - ROUNDER;
    const double rest = fma(n, -LN2_LOW, fma(n, -LN2_HIGH, x));
    double series = 0, coefficient = 1.0 / 479001600; /* 1 / 12! */
#pragma unroll
    for (int k = 12; k >= 0; coefficient *= k--)
        series = k == 12 ? coefficient : fma(series, rest, k > 1 ? coefficient : 1);
    return (number)(series * __hiloint2double((__double2loint(shifted) + 1023) << 20, 0));
}

KERNEL_INLINE activated sigmoid_of(number x) {
    number small = decay(x), large = reciprocal(1 + small);
    return {x < 0 ? small * large : large, small * large * large};
}

/* In float64, an error of 1e-16 near zero is worth the branch that it spares. */
KERNEL_INLINE activated tanh_of(number x) {
    number small = decay(2 * x);
    number y = MIXED ? tanh(x) : copysign((1 - small) * reciprocal(1 + small), x);
    return {y, fma(-y, y, (number)1)};
}

/* x sigmoid(u), where u has that slope. */
KERNEL_INLINE activated gated(number x, number u, number slope) {
    activated gate = sigmoid_of(u);
    return {x * gate.value, fma(x * gate.slope, slope, gate.value)};
}

KERNEL_INLINE activated other_activation(const packed_layer &l, number x) {
    constexpr number TWICE_ROOT = (number)1.59576912160573071176,
                     CUBIC = (number)0.044715; /* sqrt(8 / pi) */
    switch (l.activation) {
    case ACTIVATION_RELU:
        return {MAX(0, x), (number)(x > 0)};
    case ACTIVATION_RELU6:
        return {MIN(6, MAX(0, x)), (number)(x > 0 && x < 6)};
    case ACTIVATION_SOFTPLUS:
        return {MAX(x, 0) + log1p(decay(x)), sigmoid_of(x).value};
    case ACTIVATION_SIGMOID:
        return sigmoid_of(x);
    case ACTIVATION_GELU: {
        number square = CUBIC * MIN(x * x, 1000); /* beyond that the gate is 0 or 1 */
        return gated(x, TWICE_ROOT * fma(square, x, x),
                     TWICE_ROOT * fma(square, (number)3, (number)1));
    }
    case ACTIVATION_SILU:
        return gated(x, x, 1);
    case ACTIVATION_SILUT: {
        const number threshold = (number)l.threshold, below = MIN(threshold, x);
        activated joint = gated(below, below, 1), tail = tanh_of(joint.slope * (x - below));
        return {joint.value + tail.value, joint.slope * tail.slope};
    }
    default:
        return {x, 1};
    }
}

/* Replaces `values` by their activations, and returns the slopes. */
KERNEL_INLINE patch activate(const packed_layer &l, patch &values) {
    patch slopes = {};
    if (l.activation == ACTIVATION_TANH) {
        for (int k = 0; k < 8; ++k) {
            activated y = tanh_of(values.row[k / 4][k % 4]);
            values.row[k / 4][k % 4] = y.value;
            slopes.row[k / 4][k % 4] = y.slope;
        }
        return slopes;
    }
    /* The values move past one copy of the code, since registers cannot be indexed. */
    ROLLED
    for (int turn = 0; turn < 8; ++turn) {
        activated y = other_activation(l, values.row[0][0]);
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
