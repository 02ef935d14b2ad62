/* The working precision, and the two definitions that every back end must share to the last bit.
 * Sources that include this are compiled once for each precision, without FMA contraction.
 */
#ifndef ENVMAT_COMMON_REAL_H
#define ENVMAT_COMMON_REAL_H

#include "base/portable.h"

#if EVM_REAL_BITS == 64
typedef double real;
#define REAL_EPSILON DBL_EPSILON
#define REAL_MIN DBL_MIN
#define REAL_MAX DBL_MAX
#define MAX_CELLS_OUT 0x1p28
#elif EVM_REAL_BITS == 32
typedef float real;
#define REAL_EPSILON FLT_EPSILON
#define REAL_MIN FLT_MIN
#define REAL_MAX FLT_MAX
#define MAX_CELLS_OUT 0x1p10
#else
#error "EVM_REAL_BITS must be 64 or 32"
#endif

/* A symbol's name in this compilation: evm_describe_avx2_f64, say. */
#define PASTE_NOW(a, b) a##_##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define VARIANT(name) PASTE(name, EVM_VARIANT)

/* Macros, because they serve scalars and vectors. Component k of d, for a shift held as reals: */
#define DISPLACEMENT(to, from, shift, cell, k) (((to) - (from)) + TRANSLATION(shift, cell, k))
#define TRANSLATION(shift, cell, k)                                                                \
    (((shift)[0] * (cell)[0][k] + (shift)[1] * (cell)[1][k]) + (shift)[2] * (cell)[2][k])

#define SQUARED_LENGTH(d) (((d)[0] * (d)[0] + (d)[1] * (d)[1]) + (d)[2] * (d)[2])

/* Neighbours are ordered by this, and then by shift. */
INLINE uint64_t neighbor_key(real r2, uint32_t index) {
    float rounded = (float)r2;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint64_t)bits << 32 | index;
}

INLINE real squared_cutoff(double rcut) {
    return (real)rcut * (real)rcut;
}

#endif
