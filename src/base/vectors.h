/* Vectors of float64 on the host. Where a function has `single`, that rounds its steps to float32,
 * as the kernels of the mixed mode do. */
#ifndef ENVMAT_BASE_VECTORS_H
#define ENVMAT_BASE_VECTORS_H

#include "base/rounding.h"
#include "base/sloped.h"

/* The larger, or NaN if either is, so that an error that is no number is never overlooked. */
INLINE double worse(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

/* y += factor x */
INLINE void add_scaled(double *restrict y, double factor, const double *restrict x, int64_t count) {
    for (int64_t k = 0; k < count; ++k)
        y[k] += factor * x[k];
}

/* Several sums side by side let the compiler use vectors without changing the result. */
INLINE double dot_product(const double *a, const double *b, int64_t count) {
    enum { SUMS = 8 };
    double sums[SUMS] = {0}, total = 0;
    int64_t k = 0;
    for (; k + SUMS <= count; k += SUMS)
        for (int lane = 0; lane < SUMS; ++lane)
            sums[lane] += a[k + lane] * b[k + lane];
    for (; k < count; ++k)
        total += a[k] * b[k];
    for (int lane = 0; lane < SUMS; ++lane)
        total += sums[lane];
    return total;
}

INLINE double length_of(const double *x, int64_t count) {
    return sqrt(dot_product(x, x, count));
}

/* A plane rotation, made to turn (a, b) into (their length, 0). */
typedef struct rotation {
    double cosine, sine;
} rotation;

INLINE rotation rotation_for(double a, double b) {
    double length = hypot(a, b);
    return length > 0 ? (rotation){a / length, b / length} : (rotation){1, 0};
}

INLINE void rotate(rotation by, double *restrict a, double *restrict b, int64_t count) {
    for (int64_t k = 0; k < count; ++k) {
        double first = by.cosine * a[k] + by.sine * b[k];
        b[k] = by.cosine * b[k] - by.sine * a[k];
        a[k] = first;
    }
}

/* y[columns] += x[rows] . matrix[rows][columns] */
void evm_add_product(double *restrict y, const double *x, const double *matrix, int64_t rows,
                     int64_t columns, bool single);

/* y[rows][columns] = x[rows][depth] . matrix[depth][columns] */
void evm_multiply(double *restrict y, const double *x, const double *matrix, int64_t rows,
                  int64_t depth, int64_t columns);

/* From 0 to below 1, by SplitMix64. */
INLINE double next_uniform(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

#endif
