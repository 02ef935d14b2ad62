#include "reference/head.h"

/* Adds f times `a`, and times `b` unless that is null, to a raw value. Returns the gradient with
 * respect to f. */
static double add_term(double f, const plain_vector *a, int i, const plain_vector *b, int j,
                       double seed, double *raw) {
    const double first = *a->at[i], second = b ? *b->at[j] : 1;
    *raw += f * first * second;
    *a->by[i] += seed * f * second;
    if (b) *b->by[j] += seed * f * first;
    return seed * first * second;
}

double evm_plain_head(const head *h, const plain_centre *c, const plain_vector *v, int32_t nvectors,
                      const double *f, double *by_f) {
    if (!h->width) {
        *by_f = 1;
        return *f;
    }
    memset(by_f, 0, count_head_outputs(h->form, h->width, nvectors) * sizeof *by_f);
    double energy = 0;
    for (int32_t item = 0; item < h->width; ++item) {
        const double weight = c->weights ? c->weights[item] : 0;
        const double scale = h->scale[c->type * h->width + item], seed = weight * scale;
        const int i = item / 3, j = item % 3;
        double raw = 0;
        if (h->form == HEAD_PLAIN) {
            raw = f[item];
            by_f[item] = seed;
        }
        for (int32_t k = 0; k < nvectors; ++k) {
            if (h->form == HEAD_VECTOR) by_f[k] += add_term(f[k], &v[k], item, NULL, 0, seed, &raw);
            if (h->form == HEAD_DIAGONAL) by_f[k] += add_term(f[k], &v[k], i, &v[k], j, seed, &raw);
            for (int32_t l = 0; l < nvectors && h->form == HEAD_TRIANGLE; ++l) {
                const int32_t n = MAX(k, l) * (MAX(k, l) + 1) / 2 + MIN(k, l);
                const double share = k == l ? 1 : 0.5;
                by_f[n] += share * add_term(share * f[n], &v[k], i, &v[l], j, seed, &raw);
            }
        }
        c->values[item] = scale * raw + h->shift[c->type * h->width + item];
        energy += weight * c->values[item];
    }
    return energy;
}
