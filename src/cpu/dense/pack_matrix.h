/* Packing runs twice: to measure its one allocation, and to fill it. */
#ifndef ENVMAT_CPU_DENSE_PACK_MATRIX_H
#define ENVMAT_CPU_DENSE_PACK_MATRIX_H

#include "cpu/dense/product.h"

INLINE bool filling(const carver *room) {
    return room->base != NULL;
}

/* Subnormal operands are slow, and trained weights do decay that far. */
INLINE real to_real(double value) {
    return fabs(value) < REAL_MIN ? 0 : (real)value;
}

/* Element [row][k] is values[row * row_step + k * depth_step], or 0 if `values` is null. */
static inline matrix pack_matrix(carver *room, const double *values, int32_t rows, int32_t depth,
                                 int64_t row_step, int64_t depth_step) {
    tile_span *span = CARVE(room, tile_span, divide_up(rows, TILE));
    real *to = CARVE(room, real, (int64_t)whole_tiles(rows) * depth);
    matrix made = {to, span, rows, depth};
    for (int32_t first = 0; first < rows && filling(room); first += TILE, ++span) {
        *span = (tile_span){0, 0};
        for (int32_t k = 0; k < depth; ++k)
            for (int32_t row = first; row < first + TILE; ++row, ++to) {
                *to = values && row < rows ? to_real(values[row * row_step + k * depth_step]) : 0;
                if (*to != 0) *span = (tile_span){span->end ? span->first : k, k + 1};
            }
    }
    return made;
}

static inline const real *pack_numbers(carver *room, const double *values, int32_t count) {
    real *to = CARVE(room, real, count);
    for (int32_t k = 0; k < count && filling(room); ++k)
        to[k] = to_real(values[k]);
    return to;
}

static inline matrix pack_forward(carver *room, const double *weight, int32_t inputs,
                                  int32_t outputs) {
    return pack_matrix(room, weight, outputs, inputs, 1, outputs);
}

static inline matrix pack_backward(carver *room, const double *weight, int32_t inputs,
                                   int32_t outputs) {
    return pack_matrix(room, weight, inputs, outputs, outputs, 1);
}

#endif
