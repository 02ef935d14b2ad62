/* A warp's product of small matrices in float64, on the tensor cores if they can. */
#ifndef ENVMAT_CUDA_DENSE_DOUBLE_PRODUCT_CUH
#define ENVMAT_CUDA_DENSE_DOUBLE_PRODUCT_CUH

#include "cuda/warp.cuh"

#if __CUDA_ARCH__ < 900
/* Adds (8 x 4) (4 x 8). */
KERNEL_INLINE void add_small_product(double &first, double &second, double a, double b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+d"(first), "+d"(second)
        : "d"(a), "d"(b));
#else
    ROLLED
    for (int k = 0; k < 4; ++k) {
        double factor = __shfl_sync(ALL_LANES, a, k, 4);
        first = fma(factor, __shfl_sync(ALL_LANES, b, lane_index() % 4 * 8 + k), first);
        second = fma(factor, __shfl_sync(ALL_LANES, b, lane_index() % 4 * 8 + 4 + k), second);
    }
#endif
}
#endif

/* Adds (16 x 8) (8 x 8). A lane has two terms, each for an upper and a lower row. This is as fast
 * as one product over 16, which needs its factors in longer runs of registers. */
KERNEL_INLINE void add_double_product(double &upper0, double &upper1, double &lower0,
                                      double &lower1, double2 a0, double2 a1, double b0,
                                      double b1) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3},"
        " {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(upper0), "+d"(upper1), "+d"(lower0), "+d"(lower1)
        : "d"(a0.x), "d"(a0.y), "d"(a1.x), "d"(a1.y), "d"(b0), "d"(b1));
#else
    add_small_product(upper0, upper1, a0.x, b0);
    add_small_product(lower0, lower1, a0.y, b0);
    add_small_product(upper0, upper1, a1.x, b1);
    add_small_product(lower0, lower1, a1.y, b1);
#endif
}

#endif
