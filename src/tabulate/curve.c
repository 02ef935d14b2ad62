#include "tabulate/curve.h"

int evm_take_samples(const curve *c, arena *memory, int32_t count, curve_sample **samples,
                     envmat_error *error) {
    int64_t channels = c->channels;
    double *rows;
    TAKE(rows, memory, 2 * channels * count);
    TAKE(*samples, memory, count);
    for (int32_t k = 0; k < count; ++k, rows += 2 * channels)
        (*samples)[k] = (curve_sample){0, rows, rows + channels};
    return ENVMAT_OK;
}

int evm_sample_curve(const curve *c, double s, curve_sample *sample, envmat_error *error) {
    sample->s = s;
    c->evaluate(c, sample);
    if (isfinite(length_of(sample->values, c->channels) + length_of(sample->slopes, c->channels)))
        return ENVMAT_OK;
    return FAIL(error, ENVMAT_ERROR_MODEL, "%s overflows where s is %g", c->name, s);
}

int evm_refuse_curve(const curve *c, envmat_error *error) {
    return FAIL(
        error, ENVMAT_ERROR_MODEL,
        "%s is too sharp for a table of %d B-splines; the reference back end needs no tables",
        c->name, c->most_splines);
}
