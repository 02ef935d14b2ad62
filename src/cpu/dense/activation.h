/* The activations of models/network.h and their slopes, on vectors. NaN stays NaN. */
#ifndef ENVMAT_CPU_DENSE_ACTIVATION_H
#define ENVMAT_CPU_DENSE_ACTIVATION_H

#include "cpu/simd.h"
#include "models/network.h"

enum { SINGLE_PRECISION = EVM_REAL_BITS == 32 };

typedef struct wide_sloped {
    wide value, slope;
} wide_sloped;

/* exp(x) = power (1 + rest), which also gives exp(x) - 1 with all its digits. */
typedef struct exp_parts {
    wide power, rest;
} exp_parts;

/* For an x whose exponential is a normal number. */
INLINE exp_parts split_exp(wide x) {
    enum { MANTISSA = SINGLE_PRECISION ? 23 : 52, DEGREE = SINGLE_PRECISION ? 7 : 13 };
    static const double factorials[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    /* The sum's last bits are the power's biased exponent. */
    const wide rounder = wide_splat((real)(SINGLE_PRECISION ? 0x1.8p23 + 127 : 0x1.8p52 + 1023));
    const real ln2_high = (real)0x1.62e4p-1, ln2_low = (real)1.42860682030941723212e-6;
    wide shifted = wide_fma(x, wide_splat((real)1.44269504088896340736), rounder);
    wide n = shifted - rounder;
    wide r = wide_fma(n, wide_splat(-ln2_low), wide_fma(n, wide_splat(-ln2_high), x));
    wide series = wide_splat((real)(1 / factorials[DEGREE]));
#pragma GCC unroll 12
    for (int k = DEGREE - 1; k > 0; --k)
        series = wide_fma(series, r, wide_splat((real)(1 / factorials[k])));
    return (exp_parts){(wide)((wide_unsigned)shifted << MANTISSA), series * r};
}

INLINE wide clamp(wide x, real low, real high) {
    return wide_min(wide_splat(high), wide_max(wide_splat(low), x));
}

INLINE wide_sloped wide_tanh(wide x) {
    exp_parts e = split_exp(clamp(x + x, -40, 40));
    wide less_one = wide_fma(e.power, e.rest, e.power - 1), y = less_one / (less_one + 2);
    return (wide_sloped){y, wide_fma(-y, y, wide_splat(1))};
}

/* exp(-|x|), or 0 where that is not a normal number. */
INLINE wide decay(wide x) {
    const wide lowest = wide_splat(SINGLE_PRECISION ? -87 : -708), falling = wide_min(x, -x);
    exp_parts e = split_exp(wide_max(lowest, falling));
    return wide_select(falling < lowest, wide_splat(0), wide_fma(e.power, e.rest, e.power));
}

INLINE wide_sloped wide_sigmoid(wide x) {
    wide small = decay(x), large = 1 / (1 + small);
    return (wide_sloped){wide_select(x < 0, small * large, large), small * large * large};
}

/* x sigmoid(u), where u has that slope. */
INLINE wide_sloped gated(wide x, wide u, wide u_slope) {
    wide_sloped gate = wide_sigmoid(u);
    return (wide_sloped){x * gate.value, wide_fma(x * gate.slope, u_slope, gate.value)};
}

INLINE wide_sloped wide_silu(wide x) {
    return gated(x, x, wide_splat(1));
}

INLINE wide_sloped wide_gelu(wide x) {
    const real root = (real)(2 * 0.79788456080286535588), cubic = (real)0.044715;
    wide square = wide_min(wide_splat(1e4F), x * x); /* the gate is 0 or 1 long before */
    return gated(x, root * x * (1 + cubic * square), root * (1 + 3 * cubic * square));
}

/* log(1 + e) is 2 atanh(e / (2 + e)), whose argument is at most a third. */
INLINE wide_sloped wide_softplus(wide x) {
    enum { TERMS = SINGLE_PRECISION ? 7 : 16 };
    wide small = decay(x), z = small / (2 + small), series = wide_splat(0);
#pragma GCC unroll 16
    for (int k = TERMS - 1; k >= 0; --k)
        series = wide_fma(series, z * z, wide_splat((real)(2.0 / (2 * k + 1))));
    return (wide_sloped){wide_fma(series, z, wide_max(wide_splat(0), x)), wide_sigmoid(x).value};
}

INLINE wide_sloped wide_silut(wide x, real threshold) {
    wide_mask below = x < threshold;
    wide_sloped head = wide_silu(wide_min(wide_splat(threshold), x));
    wide_sloped tail = wide_tanh(head.slope * (x - threshold));
    return (wide_sloped){wide_select(below, head.value, head.value + tail.value),
                         wide_select(below, head.slope, head.slope * tail.slope)};
}

INLINE wide_sloped wide_ramp(wide x, real top) {
    return (wide_sloped){clamp(x, 0, top),
                         wide_select((x > 0) & (x < top), wide_splat(1), wide_splat(0))};
}

INLINE wide_sloped wide_activation(activation kind, real threshold, wide x) {
    switch (kind) {
    case ACTIVATION_TANH:
        return wide_tanh(x);
    case ACTIVATION_RELU:
        return wide_ramp(x, INFINITY);
    case ACTIVATION_RELU6:
        return wide_ramp(x, 6);
    case ACTIVATION_SOFTPLUS:
        return wide_softplus(x);
    case ACTIVATION_SIGMOID:
        return wide_sigmoid(x);
    case ACTIVATION_GELU:
        return wide_gelu(x);
    case ACTIVATION_SILU:
        return wide_silu(x);
    case ACTIVATION_SILUT:
        return wide_silut(x, threshold);
    default:
        return (wide_sloped){x, wide_splat(1)};
    }
}

#endif
