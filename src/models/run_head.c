#include "models/run_head.h"

#include "models/run_network.h"

/* Returns raw value `item`, and adds `seed` times its gradients. */
static double form_value(const head_run *run, int32_t item, const double *f, double seed,
                         double *by_f) {
    if (run->form == HEAD_PLAIN) {
        by_f[item] = seed;
        return f[item];
    }
    double(*v)[3] = run->vectors, (*by_v)[3] = run->by_vectors, sum = 0;
    const int a = item % 3, b = item / 3;
    for (int32_t k = 0; k < run->nvectors && run->form == HEAD_VECTOR; ++k) {
        sum += f[k] * v[k][a];
        by_f[k] += seed * v[k][a];
        by_v[k][a] += seed * f[k];
    }
    for (int32_t k = 0; k < run->nvectors && run->form != HEAD_VECTOR; ++k)
        for (int32_t l = run->form == HEAD_DIAGONAL ? k : 0; l <= k; ++l, ++f, ++by_f) {
            const double term = (v[k][a] * v[l][b] + v[l][a] * v[k][b]) / 2, half = seed * *f / 2;
            sum += *f * term;
            *by_f += seed * term;
            by_v[k][a] += half * v[l][b];
            by_v[l][b] += half * v[k][a];
            by_v[l][a] += half * v[k][b];
            by_v[k][b] += half * v[l][a];
        }
    return sum;
}

double evm_run_head(const head_run *run, const double *f, double *by_f) {
    const int32_t width = run->head->width;
    const double *scale = run->head->scale + run->type * width,
                 *shift = run->head->shift + run->type * width;
    memset(by_f, 0, count_head_outputs(run->form, width, run->nvectors) * sizeof *by_f);
    if (run->nvectors) memset(run->by_vectors, 0, run->nvectors * sizeof *run->by_vectors);
    double energy = 0;
    for (int32_t k = 0; k < width; ++k) {
        const double seed = run->weights ? run->weights[k] * scale[k] : 0;
        const double raw = form_value(run, k, f, seed, by_f);
        if (run->values) run->values[k] = scale[k] * raw + shift[k];
        energy += seed * raw;
    }
    return energy;
}

double evm_fit_head(const head_run *run, const network *net, const double *input, double *gradient,
                    bool single, double *scratch) {
    if (!run->head->width) return evm_fit(net, input, gradient, single, scratch);
    double *f = evm_run_network(net, input, single, scratch);
    const double energy = evm_run_head(run, f, f + net->layers[net->nlayers - 1].outputs);
    evm_unrun_network(net, gradient, single, scratch);
    return energy;
}
