/* The activations of models/network.h with their slopes, for the host, SIMD vectors and CUDA. NaN
 * stays NaN.
 *
 * Each of those supplies the type `neuron`, its scalar `neuron_scalar`, and these functions of it:
 *   neuron_of(scalar), neuron_fma, neuron_min, neuron_max    the last two give their second for NaN
 *   if_less(a, b, yes, no)      yes where a < b
 *   decay(x)                    exp(-|x|)
 *   neuron_inverse(x), neuron_log1p(x)     for x from 1 to 2, and from 0 to 1
 *   tanh_of(x)                  an `activated`, which is a value and a slope
 * One whose inverse takes any number, infinity too, says so, and has growth(x), which is exp(x). */
#ifndef ENVMAT_COMMON_DENSE_ACTIVATION_H
#define ENVMAT_COMMON_DENSE_ACTIVATION_H

#if defined(__CUDACC__)
#include "cuda/dense/neuron.cuh"
#elif defined(EVM_VECTOR_BITS)
#include "cpu/dense/neuron.h"
#else
#include "common/dense/host_neuron.h"
#endif
#include "models/network.h"

KERNEL_INLINE activated sigmoid_of(neuron x) {
#ifdef NEURON_OVERFLOWS_QUIETLY
    const neuron value = neuron_inverse(1 + growth(-x));
    const activated y = {value, neuron_fma(-value, value, value)};
#else
    const neuron small = decay(x), large = neuron_inverse(1 + small);
    const activated y = {if_less(x, neuron_of(0), small * large, large), small * large * large};
#endif
    return y;
}

/* x sigmoid(u), where u has that slope. */
KERNEL_INLINE activated gated(neuron x, neuron u, neuron u_slope) {
    const activated gate = sigmoid_of(u);
    const activated y = {x * gate.value, neuron_fma(x * gate.slope, u_slope, gate.value)};
    return y;
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), which keeps its digits where u is far below zero. */
KERNEL_INLINE activated gelu_of(neuron x) {
    const neuron_scalar root = (neuron_scalar)1.59576912160573071176; /* sqrt(8 / pi) */
    const neuron_scalar cubic = (neuron_scalar)0.044715;
    const neuron square = neuron_min(neuron_of(10000), x * x); /* the gate is 0 or 1 long before */
    return gated(x, root * x * (1 + cubic * square), root * (1 + 3 * cubic * square));
}

/* Above the threshold it goes on as a tanh, which is 2 sigmoid(2 u) - 1. So one gate serves both.
 */
KERNEL_INLINE activated silut_of(neuron x, neuron_scalar threshold) {
    const neuron t = neuron_of(threshold);
    const activated joint = gated(t, t, neuron_of(1));
    const activated gate = sigmoid_of(if_less(t, x, 2 * joint.slope * (x - t), x));
    const activated y = {
        if_less(t, x, neuron_fma(neuron_of(2), gate.value, joint.value - 1), x * gate.value),
        if_less(t, x, 4 * joint.slope * gate.slope, neuron_fma(x, gate.slope, gate.value))};
    return y;
}

KERNEL_INLINE activated ramp_of(neuron x, neuron_scalar top) {
    const neuron zero = neuron_of(0), rising = if_less(x, neuron_of(top), neuron_of(1), zero);
    const activated y = {neuron_min(neuron_of(top), neuron_max(zero, x)),
                         if_less(zero, x, rising, zero)};
    return y;
}

KERNEL_INLINE activated softplus_of(neuron x) {
    const activated y = {neuron_max(neuron_of(0), x) + neuron_log1p(decay(x)), sigmoid_of(x).value};
    return y;
}

KERNEL_INLINE activated activate(activation kind, neuron_scalar threshold, neuron x) {
    const activated linear = {x, neuron_of(1)};
    switch (kind) {
    case ACTIVATION_TANH:
        return tanh_of(x);
    case ACTIVATION_RELU:
    case ACTIVATION_RELU6:
        return ramp_of(x, kind == ACTIVATION_RELU ? (neuron_scalar)INFINITY : 6);
    case ACTIVATION_SOFTPLUS:
        return softplus_of(x);
    case ACTIVATION_SIGMOID:
        return sigmoid_of(x);
    case ACTIVATION_GELU:
        return gelu_of(x);
    case ACTIVATION_SILU:
        return gated(x, x, neuron_of(1));
    case ACTIVATION_SILUT:
        return silut_of(x, threshold);
    default:
        return linear;
    }
}

#endif
