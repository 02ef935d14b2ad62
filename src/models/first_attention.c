#include "models/first_attention.h"

#include "base/arena.h"
#include "base/vectors.h"

enum { MOST_PRODUCTS = 1 << 23 };

/* B-splines sum to 1, so each takes the whole bias. */
static void project(const folded_attention *f, const double *G, int64_t count, double *projected) {
    const folded_layer at = folded_layer_at(f, 0);
    evm_multiply(projected, G, f->numbers + at.weight, count, f->rows, projected_size(f));
    for (int64_t b = 0; b < count; ++b)
        add_scaled(projected + b * projected_size(f), 1, f->numbers + at.bias, projected_size(f));
}

static void form_grams(const folded_attention *f, const double *projected, int64_t count,
                       double *grams) {
    for (int64_t b = 0; b < count; ++b)
        for (int which = 0; which < 3; ++which, grams += GRAM_BAND) {
            const double *own = projected + b * projected_size(f) + projection_start(f, which);
            for (int64_t d = MAX(-b, 1 - SPLINE_ORDER); d < MIN(count - b, SPLINE_ORDER); ++d)
                grams[d + SPLINE_ORDER - 1] =
                    dot_product(own, own + d * projected_size(f), which ? f->keys : f->queries);
        }
}

int evm_tabulate_first_attention(const folded_attention *f, const spline *splines,
                                 int32_t nsections, arena *memory, arena *scratch,
                                 first_attention *made, envmat_error *error) {
    int64_t count = 0;
    for (int32_t u = 0; u < nsections; ++u)
        count += splines[u].count;
    *made = (first_attention){0};
    if (nsections * count * count > MOST_PRODUCTS) return ENVMAT_OK;
    double *numbers, *grams, *projected, *queries, *keys, *values;
    float *singles;
    TAKE(numbers, memory, count_first_numbers(f, count));
    TAKE(singles, memory, count_first_numbers(f, count));
    TAKE(grams, memory, 3 * count * GRAM_BAND);
    TAKE(projected, scratch, count * projected_size(f));
    TAKE(queries, scratch, count * f->keys);
    TAKE(keys, scratch, count * f->keys);
    TAKE(values, scratch, count * f->keys);
    for (int64_t u = 0, row = 0; u < nsections; ++u)
        for (int64_t b = 0; b < splines[u].count; ++b)
            add_scaled(numbers + row++ * f->rows, 1, splines[u].coefficients + b * f->channels,
                       f->channels);
    project(f, numbers, count, projected);
    form_grams(f, projected, count, grams);
    for (int64_t b = 0; b < count; ++b)
        for (int64_t m = 0; m < f->keys; ++m) {
            const double *own = projected + b * projected_size(f) + m;
            queries[b * f->keys + m] = own[0];
            keys[m * count + b] = own[projection_start(f, 1)];
            values[b * f->keys + m] = own[projection_start(f, 2)];
        }
    evm_multiply(numbers + count * f->rows, values, f->numbers + folded_layer_at(f, 0).output,
                 count, f->keys, f->rows);
    evm_multiply(numbers + 2 * count * f->rows, queries, keys, count, f->keys, count);
    for (int64_t k = 0; k < count_first_numbers(f, count); ++k)
        singles[k] = to_single(numbers[k]);
    *made = (first_attention){(int32_t)count, grams, numbers, singles};
    return ENVMAT_OK;
}
