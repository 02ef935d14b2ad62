/* The arithmetic that common/dense/activation.h needs, on a thread's number. */
#ifndef ENVMAT_CUDA_DENSE_NEURON_CUH
#define ENVMAT_CUDA_DENSE_NEURON_CUH

#include "cuda/dense/number.cuh"

typedef number neuron, neuron_scalar;

#define neuron_fma fma
#define neuron_min MIN
#define neuron_max MAX
#define neuron_inverse reciprocal
#define neuron_log1p log1p

KERNEL_INLINE number neuron_of(number x) {
    return x;
}
KERNEL_INLINE number if_less(number a, number b, number yes, number no) {
    return a < b ? yes : no;
}

struct activated {
    number value, slope;
};

#if EVM_NUMBER_BITS == 32
#define NEURON_OVERFLOWS_QUIETLY
#endif

KERNEL_INLINE float growth(float x) {
    float power = 1.44269504F * x;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
}

/* exp(-|x|). The library's has branches in float64, which keep a lane's eight from overlapping. */
KERNEL_INLINE number decay(number given) {
    if (MIXED) return growth(-fabsf((float)given));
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

/* In float64, an error of 1e-16 near zero is worth the branch that it spares. */
KERNEL_INLINE activated tanh_of(number x) {
    number small = decay(2 * x);
    number y = MIXED ? tanh(x) : copysign((1 - small) * reciprocal(1 + small), x);
    return {y, fma(-y, y, (number)1)};
}

#endif
