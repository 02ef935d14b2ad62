/* Reading a compressed model's table. */
#ifndef ENVMAT_TABULATE_STORED_TABLE_H
#define ENVMAT_TABULATE_STORED_TABLE_H

#include "base/portable.h"
#include "base/sloped.h"
#include "models/network.h"

/* The row that holds x, or the nearest. */
INLINE int32_t table_row_at(const stored_table *table, double x) {
    int32_t low = 0, high = table->rows;
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        *(table->breaks[middle] <= x ? &low : &high) = middle;
    }
    return low;
}

/* The derivative of that order of a row's polynomial, `offset` past its start. */
INLINE double table_derivative(const double terms[TABLE_TERMS], int order, double offset) {
    double sum = 0;
    for (int power = TABLE_TERMS - 1; power >= order; --power) {
        double factor = 1;
        for (int k = 0; k < order; ++k)
            factor *= power - k;
        sum = sum * offset + factor * terms[power];
    }
    return sum;
}

/* One channel at x, whose row is `row`. */
INLINE sloped table_channel_at(const stored_table *table, int32_t channels, int32_t row, int32_t c,
                               double x) {
    const double within = MIN(MAX(x, table->breaks[0]), table->breaks[table->rows]);
    const double *terms = table->terms + ((int64_t)row * channels + c) * TABLE_TERMS;
    const double offset = within - table->breaks[row], slope = table_derivative(terms, 1, offset);
    const sloped y = {table_derivative(terms, 0, offset) + slope * (x - within), slope};
    return y;
}

#endif
