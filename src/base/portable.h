/* What lets one header serve C and CUDA. */
#ifndef ENVMAT_BASE_PORTABLE_H
#define ENVMAT_BASE_PORTABLE_H

#include <float.h>
#include <math.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* ROLLED keeps nvcc from unrolling the loop after it. UNROLLED is for a short one of fixed length.
 */
#ifdef __CUDACC__
#define INLINE static __host__ __device__ __forceinline__
#define KERNEL_INLINE static __device__ __forceinline__
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
#else
#define ROLLED
#ifdef __clang__
#define UNROLLED
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define INLINE static inline __attribute__((always_inline, unused))
#define KERNEL_INLINE INLINE
#endif

#ifdef __cplusplus
#define C_LINKAGE extern "C"
#else
#define C_LINKAGE extern
#endif

/* Each gives `b` if `a` is NaN, which several callers rely on. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

INLINE int64_t divide_up(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}
INLINE size_t round_up(size_t count, size_t step) {
    return (count + step - 1) / step * step;
}

enum { BLOCK_ALIGNMENT = 128 };

/* Deals out one block in aligned pieces. With a null base it only adds up their sizes. */
typedef struct carver {
    char *base;
    size_t used;
} carver;

INLINE void *carve(carver *from, int64_t count, size_t size) {
    size_t start = from->used;
    from->used += round_up((size_t)count * size, BLOCK_ALIGNMENT);
#ifdef __CUDA_ARCH__
    return from->base + start; /* so that the compiler still knows which memory it is in */
#else
    return (void *)((uintptr_t)from->base + start);
#endif
}

#define CARVE(from, type, count) ((type *)carve(from, count, sizeof(type)))

#endif
