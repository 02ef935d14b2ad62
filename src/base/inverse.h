/* 1 / x and 1 / sqrt(x), in the way that is fast on each side. */
#ifndef ENVMAT_BASE_INVERSE_H
#define ENVMAT_BASE_INVERSE_H

#include "base/portable.h"

/* Within an ulp. One GPU thread works out a frame's geometry while the others wait, and unlike true
 * divisions these have no branch, so they overlap. 0 may give NaN. */
INLINE double inverse(double x) {
#ifdef __CUDA_ARCH__
    double y;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
    double error = fma(-x, y, 1.0);
    return fma(fma(error, error, error), y, y);
#else
    return 1 / x;
#endif
}

INLINE double inverse_root(double x) {
#ifdef __CUDA_ARCH__
    double y;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
    double error = fma(-x, y * y, 1.0);
    return fma(fma(0.375, error, 0.5), y * error, y);
#else
    return 1 / sqrt(x);
#endif
}

#endif
