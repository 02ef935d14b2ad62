/* STEP_MIX, STEP_SUM and STEP_GRAM, and their adjoints. */
#ifndef ENVMAT_CPU_PROGRAM_SUMS_H
#define ENVMAT_CPU_PROGRAM_SUMS_H

#include "cpu/program/rows.h"

static void run_mix(const row_span *span, int32_t number, int32_t rows, bool back) {
    const step *s = &span->packed->program->steps[number];
    const int32_t width = width_at(span, number);
    const term own = {.tensor = number};
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    term_rows terms[MOST_TERMS];
    for (int32_t n = 0; n < s->nterms; ++n)
        terms[n] = back ? gradients_at(span, s->terms[n]) : values_at(span, s->terms[n]);
    const real *const *factors = span->packed->steps[number].factors;
    const real *otherwise = span->packed->steps[number].bias;
    for (int32_t r = 0; r < rows; ++r, y += width) {
        real *x[MOST_TERMS];
        for (int32_t n = 0; n < s->nterms; ++n)
            x[n] = row_for(span, terms[n], r);
        EACH_VECTOR(k, width) {
            wide sum = wide_splat(0);
            for (int32_t n = 0; n < s->nterms; ++n) {
                if (!back)
                    sum += WIDE(factors[n] + k) * WIDE((x[n] ? x[n] : otherwise) + k);
                else if (x[n])
                    WIDE(x[n] + k) += WIDE(factors[n] + k) * WIDE(y + k);
            }
            if (!back) WIDE(y + k) = sum;
        }
    }
}

/* The rows that go into each of a sum's. */
INLINE int32_t summands_of(const row_span *span, const step *s) {
    const bool of_edges = span->packed->program->tensors[s->terms[1].tensor].domain == DOMAIN_EDGES;
    return span->count[of_edges ? DOMAIN_EDGES : DOMAIN_ARMS];
}

static void run_sum(const row_span *span, int32_t number, int32_t rows) {
    const step *s = &span->packed->program->steps[number];
    const int32_t whole = width_at(span, number), width = whole / s->count,
                  count = summands_of(span, s);
    const term_rows x = values_at(span, s->terms[0]), weights = values_at(span, s->terms[1]);
    real *y = memset(values_at(span, (term){.tensor = number}).at, 0, sizeof(real) * rows * whole);
    for (int32_t r = 0, row = 0; r < rows; ++r, y += whole)
        for (const int32_t end = row + count; row < end; ++row) {
            const real *from = row_for(span, x, row);
            for (int32_t c = 0; c < s->count && from; ++c) {
                const real weight = (real)s->scale * weights.at[row * weights.pitch + c];
                EACH_VECTOR(k, width)
                WIDE(y + c * width + k) += weight * WIDE(from + k);
            }
        }
}

static void unrun_sum(const row_span *span, int32_t number, int32_t rows) {
    const step *s = &span->packed->program->steps[number];
    const int32_t whole = width_at(span, number), width = whole / s->count,
                  count = summands_of(span, s);
    const term_rows x = values_at(span, s->terms[0]), weights = values_at(span, s->terms[1]);
    const term_rows by_x = gradients_at(span, s->terms[0]),
                    by_weights = gradients_at(span, s->terms[1]);
    const real *by_y = gradients_at(span, (term){.tensor = number}).at, scale = (real)s->scale;
    for (int32_t r = 0, row = 0; r < rows; ++r, by_y += whole)
        for (const int32_t end = row + count; row < end; ++row) {
            const real *from = row_for(span, x, row);
            real *to = by_x.at + row * by_x.pitch;
            for (int32_t c = 0; c < s->count && from; ++c) {
                const real weight = scale * weights.at[row * weights.pitch + c];
                wide product = wide_splat(0);
                EACH_VECTOR(k, width) {
                    product += WIDE(by_y + c * width + k) * WIDE(from + k);
                    WIDE(to + k) += weight * WIDE(by_y + c * width + k);
                }
                by_weights.at[row * by_weights.pitch + c] += scale * sum_of_lanes(product);
            }
        }
}

static void run_gram(const row_span *span, int32_t number, int32_t rows, bool back) {
    const step *s = &span->packed->program->steps[number];
    const int32_t width = width_at(span, number) / s->count;
    const term own = {.tensor = number};
    const term_rows x = values_at(span, s->terms[0]), by_x = gradients_at(span, s->terms[0]);
    real *y = (back ? gradients_at(span, own) : values_at(span, own)).at;
    for (int64_t r = 0; r < rows; ++r)
        for (int32_t m = 0; m < s->count; ++m, y += width) {
            if (!back) memset(y, 0, width * sizeof *y);
            for (int a = 0; a < 3; ++a) {
                const real *H = x.at + r * x.pitch + a * width, third = H[m] / 3;
                real *by_H = by_x.at + r * by_x.pitch + a * width;
                wide product = wide_splat(0);
                EACH_VECTOR(k, back ? 0 : width)
                WIDE(y + k) += third * WIDE(H + k);
                EACH_VECTOR(k, back ? width : 0) {
                    product += WIDE(y + k) * WIDE(H + k);
                    WIDE(by_H + k) += third * WIDE(y + k);
                }
                if (back) by_H[m] += sum_of_lanes(product) / 3;
            }
        }
}

#endif
