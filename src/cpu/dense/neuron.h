/* The arithmetic that common/dense/activation.h needs, on vectors. */
#ifndef ENVMAT_CPU_DENSE_NEURON_H
#define ENVMAT_CPU_DENSE_NEURON_H

#include "cpu/simd.h"

enum { SINGLE_PRECISION = EVM_REAL_BITS == 32 };

typedef wide neuron;
typedef real neuron_scalar;

typedef struct activated {
    wide value, slope;
} activated;

#define neuron_of wide_splat
#define neuron_fma wide_fma
#define neuron_min wide_min
#define neuron_max wide_max

INLINE wide neuron_inverse(wide x) {
    return 1 / x;
}

INLINE wide if_less(wide a, wide b, wide yes, wide no) {
    return wide_select(a < b, yes, no);
}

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

INLINE activated tanh_of(wide x) {
    exp_parts e = split_exp(wide_min(wide_splat(40), wide_max(wide_splat(-40), x + x)));
    wide less_one = wide_fma(e.power, e.rest, e.power - 1), y = less_one / (less_one + 2);
    return (activated){y, wide_fma(-y, y, wide_splat(1))};
}

/* exp(-|x|), or 0 where that is not a normal number. */
INLINE wide decay(wide x) {
    const wide lowest = wide_splat(SINGLE_PRECISION ? -87 : -708), falling = wide_min(x, -x);
    exp_parts e = split_exp(wide_max(lowest, falling));
    return wide_select(falling < lowest, wide_splat(0), wide_fma(e.power, e.rest, e.power));
}

/* log(1 + e) is 2 atanh(e / (2 + e)), whose argument is at most a third. */
INLINE wide neuron_log1p(wide e) {
    enum { TERMS = SINGLE_PRECISION ? 7 : 16 };
    wide z = e / (2 + e), series = wide_splat(0);
#pragma GCC unroll 16
    for (int k = TERMS - 1; k >= 0; --k)
        series = wide_fma(series, z * z, wide_splat((real)(2.0 / (2 * k + 1))));
    return series * z;
}

#endif
