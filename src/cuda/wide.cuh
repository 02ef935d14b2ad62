/* The operations of common/wide.h on a thread's scalar. */
#ifndef ENVMAT_CUDA_WIDE_CUH
#define ENVMAT_CUDA_WIDE_CUH

#include "base/inverse.h"
#include "base/real.h"

typedef real wide;
typedef bool wide_mask;

KERNEL_INLINE wide wide_splat(real x) {
    return x;
}
KERNEL_INLINE wide wide_select(bool mask, wide yes, wide no) {
    return mask ? yes : no;
}

/* The compiler's own spend instructions on NaN and on subnormals, which cannot come here. */
#if EVM_REAL_BITS == 64
KERNEL_INLINE wide wide_min(wide a, wide b) {
    asm("{.reg .pred p; setp.lt.f64 p, %0, %1; selp.f64 %0, %0, %1, p;}" : "+d"(a) : "d"(b));
    return a;
}

KERNEL_INLINE wide wide_rsqrt(wide x) {
    return inverse_root(x);
}
#else
KERNEL_INLINE wide wide_min(wide a, wide b) {
    return fminf(a, b);
}

KERNEL_INLINE wide wide_rsqrt(wide x) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}
#endif

KERNEL_INLINE wide wide_fma(wide a, wide b, wide c) {
    return fma(a, b, c);
}
KERNEL_INLINE wide wide_exp(wide x) {
    return exp(x);
}

#endif
