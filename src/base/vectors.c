#include "base/vectors.h"

INLINE void add_product(double *restrict y, const double *x, const double *matrix, int64_t rows,
                        int64_t columns, bool single) {
    int64_t i = 0;
    for (; i + 4 <= rows; i += 4) {
        const double *a = matrix + i * columns, *b = a + columns, *c = b + columns,
                     *d = c + columns;
        for (int64_t k = 0; k < columns; ++k)
            y[k] = narrow(
                y[k] + ((x[i] * a[k] + x[i + 1] * b[k]) + (x[i + 2] * c[k] + x[i + 3] * d[k])),
                single);
    }
    for (; i < rows; ++i)
        for (int64_t k = 0; k < columns; ++k)
            y[k] = narrow(y[k] + x[i] * matrix[i * columns + k], single);
}

void evm_add_product(double *restrict y, const double *x, const double *matrix, int64_t rows,
                     int64_t columns, bool single) {
    if (single) /* a loop of its own for each */
        add_product(y, x, matrix, rows, columns, true);
    else
        add_product(y, x, matrix, rows, columns, false);
}

enum { TILE_SIDE = 4, PANEL_DEPTH = 512 };

/* Adds a tile of the product, of which only `rows` and `columns` are there. */
static void add_tile(double *y, int64_t y_pitch, const double *x, int64_t x_pitch,
                     const double (*panel)[TILE_SIDE], int64_t rows, int64_t depth,
                     int64_t columns) {
    typedef double duo __attribute__((vector_size(16), aligned(8), may_alias));
    duo sums[TILE_SIDE][2] = {{{0}}};
    for (int64_t k = 0; k < depth; ++k)
#pragma GCC unroll 4
        for (int i = 0; i < TILE_SIDE; ++i) {
            const double factor = x[MIN(i, rows - 1) * x_pitch + k];
            sums[i][0] += factor * *(const duo *)panel[k];
            sums[i][1] += factor * *(const duo *)(panel[k] + 2);
        }
    double tile[TILE_SIDE][TILE_SIDE];
    memcpy(tile, sums, sizeof tile);
    for (int64_t i = 0; i < rows; ++i)
        add_scaled(y + i * y_pitch, 1, tile[i], columns);
}

void evm_multiply(double *restrict y, const double *x, const double *matrix, int64_t rows,
                  int64_t depth, int64_t columns) {
    double panel[PANEL_DEPTH][TILE_SIDE];
    memset(y, 0, rows * columns * sizeof *y);
    for (int64_t first = 0; first < depth; first += PANEL_DEPTH)
        for (int64_t column = 0; column < columns; column += TILE_SIDE) {
            const int64_t terms = MIN(depth - first, PANEL_DEPTH),
                          width = MIN(columns - column, TILE_SIDE);
            for (int64_t k = 0; k < terms; ++k)
                for (int j = 0; j < TILE_SIDE; ++j)
                    panel[k][j] = matrix[(first + k) * columns + column + MIN(j, width - 1)];
            for (int64_t row = 0; row < rows; row += TILE_SIDE)
                add_tile(y + row * columns + column, columns, x + row * depth + first, depth,
                         (const double(*)[TILE_SIDE])panel, MIN(rows - row, TILE_SIDE), terms,
                         width);
        }
}
