/* Rounding to float32, for code in float64 that follows the kernels of the mixed mode. */
#ifndef ENVMAT_BASE_ROUNDING_H
#define ENVMAT_BASE_ROUNDING_H

#include "base/portable.h"

INLINE double narrow(double x, bool single) {
    return single ? (float)x : x;
}

/* Subnormal operands are slow, and trained weights do decay that far. */
INLINE float to_single(double x) {
    return fabs(x) < FLT_MIN ? 0 : (float)x;
}

INLINE void narrow_all(double *x, int64_t count, bool single) {
    for (int64_t k = 0; single && k < count; ++k)
        x[k] = (float)x[k];
}

#endif
