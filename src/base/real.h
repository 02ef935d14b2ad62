/* The working precision of a source that is compiled once for each. */
#ifndef ENVMAT_BASE_REAL_H
#define ENVMAT_BASE_REAL_H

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

#endif
