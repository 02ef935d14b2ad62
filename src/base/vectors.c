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
