#include "models/folded_attention.h"

#include "base/vectors.h"
#include "file/catalog.h"

#define SMOOTH_SHIFT 20

/* Rotates the rows of a matrix, until its first `count` columns are zero below the diagonal. */
static void triangulate(double *matrix, int64_t rows, int64_t pitch, int64_t count) {
    for (int64_t k = 0; k < count; ++k)
        for (int64_t below = k + 1; below < rows; ++below) {
            double *a = matrix + k * pitch + k, *b = matrix + below * pitch + k;
            rotate(rotation_for(*a, *b), a, b, pitch - k);
            *b = 0;
        }
}

/* A row of `work` has one dimension's weights and bias, for two projections. */
static void gather(const attention *a, const attention_layer *l, int which, double *work) {
    const int64_t inputs = a->channels + 1;
    for (int64_t m = 0; m < a->width; ++m)
        for (int64_t i = 0; i < inputs; ++i)
            work[2 * m * inputs + i] =
                (i < a->channels ? l->weight + 3 * i * a->width : l->bias)[which * a->width + m];
}

static void scatter(const folded_attention *f, const double *work, int64_t count, double *weight) {
    for (int64_t m = 0; m < count; ++m)
        for (int64_t i = 0; i <= f->channels; ++i)
            weight[(i < f->channels ? i : f->rows) * projected_size(f) + m] =
                work[2 * m * (f->channels + 1) + i];
}

static void fold_layer(const attention *a, const folded_attention *f, int32_t index, double *work,
                       double *numbers) {
    enum { QUERY, KEY, VALUE };
    const attention_layer *l = &a->layers[index];
    const folded_layer at = folded_layer_at(f, index);
    const int64_t inputs = a->channels + 1, keys = MIN(a->width, inputs);
    gather(a, l, KEY, work);
    gather(a, l, QUERY, work + inputs);
    triangulate(work, a->width, 2 * inputs, 2 * inputs);
    scatter(f, work + inputs, MIN(a->width, 2 * inputs), numbers + at.weight);
    scatter(f, work, keys, numbers + at.weight + f->queries);

    gather(a, l, VALUE, work);
    for (int64_t m = 0; m < a->width; ++m)
        memcpy(work + (2 * m + 1) * inputs, l->output + m * a->channels,
               sizeof *work * a->channels);
    triangulate(work, a->width, 2 * inputs, inputs);
    scatter(f, work, keys, numbers + at.weight + f->queries + f->keys);
    for (int64_t m = 0; m < keys; ++m)
        add_scaled(numbers + at.output + m * f->rows, 1, work + (2 * m + 1) * inputs, a->channels);
    add_scaled(numbers + at.output_bias, 1, l->output_bias, a->channels);
    add_scaled(numbers + at.norm_scale, 1, l->norm_scale, a->channels);
    add_scaled(numbers + at.norm_shift, 1, l->norm_shift, a->channels);
}

static int32_t padded(int32_t count) {
    return (int32_t)round_up(count, ATTENTION_PADDING);
}

static int fold(const attention *a, arena *memory, folded_attention *f, envmat_error *error) {
    const int32_t inputs = a->channels + 1;
    *f = (folded_attention){.nlayers = a->nlayers,
                            .channels = a->channels,
                            .rows = padded(a->channels),
                            .keys = padded(MIN(a->width, inputs)),
                            .queries = padded(MIN(a->width, 2 * inputs)),
                            .normalize = a->normalize,
                            .masked = a->masked,
                            .scale = a->scale,
                            .shift = a->shift,
                            .floor = a->floor};
    double *numbers, *work;
    float *singles;
    TAKE(numbers, memory, count_folded_numbers(f));
    TAKE(singles, memory, count_folded_numbers(f));
    TAKE(work, memory, 2 * inputs * a->width);
    for (int32_t k = 0; k < a->nlayers; ++k) {
        fold_layer(a, f, k, work, numbers);
        f->epsilons[k] = a->layers[k].epsilon;
    }
    for (int64_t k = 0; k < count_folded_numbers(f); ++k)
        singles[k] = to_single(numbers[k]);
    f->numbers = numbers;
    f->singles = singles;
    return ENVMAT_OK;
}

static int read_small(catalog *c, const char *name, double *value, envmat_error *error) {
    TRY(evm_read_real(c, name, value, error));
    EXPECT(*value >= 1e-15 && *value <= 1e15, "%s is %g; it must be from 1e-15 to 1e15", name,
           *value);
    return ENVMAT_OK;
}

static int read_layer(catalog *c, name_maker *names, const attention *a, attention_layer *l,
                      envmat_error *error) {
    const extents row = {1, {a->channels}};
    TRY(evm_read_reals(c, evm_name(names, "weight"), (extents){2, {a->channels, 3 * a->width}},
                       &l->weight, error));
    TRY(evm_read_reals(c, evm_name(names, "bias"), (extents){1, {3 * a->width}}, &l->bias, error));
    TRY(evm_read_reals(c, evm_name(names, "output"), (extents){2, {a->width, a->channels}},
                       &l->output, error));
    TRY(evm_read_reals(c, evm_name(names, "output_bias"), row, &l->output_bias, error));
    TRY(evm_read_reals(c, evm_name(names, "norm_scale"), row, &l->norm_scale, error));
    TRY(evm_read_reals(c, evm_name(names, "norm_shift"), row, &l->norm_shift, error));
    return read_small(c, evm_name(names, "epsilon"), &l->epsilon, error);
}

int evm_read_attention(catalog *c, const char *prefix, int32_t channels, bool smooth,
                       const attention **trained, const folded_attention **folded,
                       envmat_error *error) {
    name_maker names = evm_names_from("%s.attention", prefix);
    if (!evm_find_array(c, evm_name(&names, "0.weight"))) return ENVMAT_OK;
    attention *a;
    attention_layer *layers;
    folded_attention *f;
    TAKE(a, c->memory, 1);
    TAKE(layers, c->memory, MOST_LAYERS);
    TAKE(f, c->memory, 1);
    *a = (attention){.channels = channels, .shift = smooth ? SMOOTH_SHIFT : 0, .layers = layers};
    TRY(evm_read_extent(c, evm_name(&names, "0.output"), 2, 0, MOST_ATTENDED, &a->width, error));
    TRY(evm_read_real(c, evm_name(&names, "scale"), &a->scale, error));
    TRY(read_small(c, evm_name(&names, "floor"), &a->floor, error));
    TRY(evm_read_optional_integer(c, evm_name(&names, "normalize"), 0, 1, 1, &a->normalize, error));
    TRY(evm_read_optional_integer(c, evm_name(&names, "cosine"), 0, 1, 1, &a->cosine, error));
    TRY(evm_read_optional_integer(c, evm_name(&names, "masked"), 0, 1, 0, &a->masked, error));
    for (;; ++a->nlayers) {
        name_maker own = evm_names_from("%s.%d", names.prefix, a->nlayers);
        if (!evm_find_array(c, evm_name(&own, "weight"))) break;
        EXPECT(a->nlayers < MOST_LAYERS, "%s is past the limit of %d layers", own.name,
               MOST_LAYERS);
        TRY(read_layer(c, &own, a, &layers[a->nlayers], error));
    }
    *trained = a;
    *folded = f;
    return fold(a, c->memory, f, error);
}

void evm_pass_idle_row(const attention *a, double *x) {
    for (const attention_layer *l = a->layers; l < a->layers + a->nlayers; ++l) {
        double mean = 0;
        for (int32_t c = 0; c < a->channels; ++c)
            mean += (x[c] += l->output_bias[c]) / a->channels;
        for (int32_t c = 0; c < a->channels; ++c)
            x[c] -= mean;
        const double deviation = sqrt(dot_product(x, x, a->channels) / a->channels + l->epsilon);
        for (int32_t c = 0; c < a->channels; ++c)
            x[c] = x[c] / deviation * l->norm_scale[c] + l->norm_shift[c];
    }
}
