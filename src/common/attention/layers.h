/* One centre's way through attention layers, for any sizes.
 *
 * A matrix has a column for each neighbour, so that sums over channels or keys stay within a lane.
 * lanes.h of the back end that is being compiled says who takes which columns and rows, and
 * multiplies. All workers make each call. The first pass over a matrix only reads, so that a GPU
 * can load many rows at once. */
#ifndef ENVMAT_COMMON_ATTENTION_LAYERS_H
#define ENVMAT_COMMON_ATTENTION_LAYERS_H

#include "common/attention/slots.h"
#include "models/folded_attention.h"

#ifdef __CUDACC__
#include "cuda/attention/lanes.cuh"
#else
#include "cpu/attention/lanes.h"
#endif

/* Rows of a layer's `norms`: inverse lengths, and what the softmax subtracts and multiplies by. */
enum { QUERY_NORM, KEY_NORM, VALUE_NORM, CHANNEL_NORM, LARGEST_SCORE, INVERSE_SUM, NORM_ROWS };

typedef struct layer_tape {
    scalar *projected, *scores, *normed, *norms;
} layer_tape;

typedef struct attention_work {
    const folded_attention *f;
    const scalar *numbers;
    int32_t count, idle, pitch;
    /* The tape. Its layers are `layer_step` apart. */
    scalar *terms, *slopes; /* the second is dG/ds */
    scalar *layers;
    int64_t layer_step;
    /* The room. On the way back, `x`, `mixed` and `weights` hold gradients. */
    scalar *x, *mixed, *weights, *spare, *turned;
    scalar *by_projected, *by_cosines, *by_switches, *by_terms;
} attention_work;

INLINE attention_work carve_attention(const folded_attention *f, int32_t count, carver *tape,
                                      carver *room) {
    attention_work w;
    memset(&w, 0, sizeof w);
    w.f = f;
    w.count = count;
    const int64_t pitch = w.pitch = (int32_t)round_up(count, PITCH_STEP);
    w.terms = CARVE(tape, scalar, SLOT_TERMS * pitch);
    w.slopes = CARVE(tape, scalar, f->rows * pitch);
    w.layer_step = (projected_size(f) + pitch + f->rows + NORM_ROWS) * pitch;
    w.layers = CARVE(tape, scalar, f->nlayers * w.layer_step);
    w.x = CARVE(room, scalar, f->rows * pitch);
    w.mixed = CARVE(room, scalar, f->keys * pitch);
    w.weights = CARVE(room, scalar, pitch * pitch);
    w.spare = CARVE(room, scalar, pitch * pitch);
    w.turned = CARVE(room, scalar, pitch * pitch);
    w.by_projected = CARVE(room, scalar, projected_size(f) * pitch);
    w.by_cosines = CARVE(room, scalar, pitch * pitch);
    w.by_switches = CARVE(room, scalar, pitch * pitch);
    w.by_terms = CARVE(room, scalar, GRADIENT_TERMS * pitch);
    return w;
}

KERNEL_INLINE layer_tape tape_of(const attention_work *w, int32_t index) {
    layer_tape t;
    t.projected = w->layers + index * w->layer_step;
    t.scores = t.projected + projected_size(w->f) * w->pitch;
    t.normed = t.scores + w->pitch * w->pitch;
    t.norms = t.normed + w->f->rows * w->pitch;
    return t;
}

#define EACH_COLUMN(i) for (int32_t i = first_column(); (i) < pitch; (i) += column_step())
#define EACH_ROW(c, count) for (int32_t c = first_row(); (c) < (count); (c) += ROW_STEP)
#define AT_ROW(matrix, row) (*(lanes *)((matrix) + (row)*pitch + i))

/* Adds the bias, and makes each query, key and value a unit vector if the layers want that. */
KERNEL_INLINE void normalize_projections(const attention_work *w, layer_tape t,
                                         const scalar *bias) {
    const int32_t pitch = w->pitch;
    const lanes least = lanes_of((scalar)(w->f->floor * w->f->floor));
    EACH_COLUMN(i)
        for (int which = 0; which < 3; ++which) {
            const int32_t start = projection_start(w->f, which),
                          size = projection_start(w->f, which + 1) - start;
            scalar *own = t.projected + start * pitch;
            lanes squares = lanes_of(0);
            EACH_ROW(c, size) {
                const lanes y = AT_ROW(own, c) + bias[start + c];
                squares += y * y;
            }
            squares = sum_rows(squares);
            const lanes inverse =
                w->f->normalize ? lanes_inverse_root(lanes_max(squares, least)) : lanes_of(1);
            /* The sign tells a length that the floor has replaced, and that has no gradient. */
            if (!first_row())
                AT_ROW(t.norms, which) = lanes_if_less(squares, least, -inverse, inverse);
            EACH_ROW(c, size)
                AT_ROW(own, c) = (AT_ROW(own, c) + bias[start + c]) * inverse;
        }
    meet();
}

/* What a key has with the queries in a vector's columns. */
typedef struct pairing {
    lanes score, switches, cosine;
} pairing;

KERNEL_INLINE pairing pair_up(const attention_work *w, const scalar *scores, int32_t i, int32_t j) {
    const int32_t pitch = w->pitch;
    const scalar *u = w->terms + DIRECTION_TERM * pitch, *sw = w->terms + SWITCH_TERM * pitch;
    const pairing p = {
        AT_ROW(scores, j) * (scalar)w->f->scale + (scalar)w->f->shift, AT_ROW(sw, 0) * sw[j],
        AT_ROW(u, 0) * u[j] + AT_ROW(u, 1) * u[pitch + j] + AT_ROW(u, 2) * u[2 * pitch + j]};
    return p;
}

KERNEL_INLINE void mask_diagonal(const attention_work *w, scalar *pairs) {
    meet();
    for (int32_t j = first_worker(); j < w->count && w->f->masked; j += count_workers())
        pairs[j * w->pitch + j] = 0;
    meet();
}

/* From scores to weights. An idle slot's score is 0. */
KERNEL_INLINE void weigh_keys(const attention_work *shared, layer_tape t) {
    const attention_work own = *shared, *w = &own;
    const int32_t pitch = w->pitch;
    EACH_COLUMN(i) {
        lanes largest = lanes_of(w->idle ? 0 : -FLT_MAX), sum = lanes_of(0);
        EACH_ROW(j, w->count) {
            const pairing p = pair_up(w, t.scores, i, j);
            largest = lanes_max(p.score * p.switches, largest);
        }
        largest = largest_in_rows(largest);
        EACH_ROW(j, w->count) {
            const pairing p = pair_up(w, t.scores, i, j);
            const lanes power = lanes_exp(p.score * p.switches - largest);
            sum += power;
            AT_ROW(w->weights, j) = power * p.switches * p.cosine;
        }
        sum = sum_rows(sum);
        if (w->idle) sum += (scalar)w->idle * lanes_exp(-largest);
        const lanes inverse = 1 / sum;
        EACH_ROW(j, w->count)
            AT_ROW(w->weights, j) *= inverse;
        if (first_row()) continue;
        AT_ROW(t.norms, LARGEST_SCORE) = largest;
        AT_ROW(t.norms, INVERSE_SUM) = inverse;
    }
    mask_diagonal(w, w->weights);
}

KERNEL_INLINE void normalize_channels(const attention_work *w, int32_t index) {
    const int32_t pitch = w->pitch, channels = w->f->channels;
    const layer_tape t = tape_of(w, index);
    const folded_layer at = folded_layer_at(w->f, index);
    const scalar *numbers = w->numbers, *bias = numbers + at.output_bias;
    scalar *x = w->x;
    EACH_COLUMN(i) {
        lanes mean = lanes_of(0), squares = lanes_of(0);
        EACH_ROW(c, channels)
            mean += AT_ROW(x, c) + bias[c];
        mean = sum_rows(mean) / (scalar)channels;
        EACH_ROW(c, channels) {
            const lanes y = AT_ROW(x, c) + bias[c] - mean;
            squares += y * y;
        }
        const lanes inverse = lanes_inverse_root(sum_rows(squares) / (scalar)channels +
                                                 (scalar)w->f->epsilons[index]);
        if (!first_row()) AT_ROW(t.norms, CHANNEL_NORM) = inverse;
        EACH_ROW(c, channels) {
            const lanes normed = AT_ROW(t.normed, c) = (AT_ROW(x, c) + bias[c] - mean) * inverse;
            AT_ROW(x, c) = normed * numbers[at.norm_scale + c] + numbers[at.norm_shift + c];
        }
    }
    meet();
}

/* From the layer's inputs in `x` to its outputs there. Whatever pads `x` and the terms is zero. */
KERNEL_INLINE void attend_layer(const attention_work *w, int32_t index) {
    const folded_attention *f = w->f;
    const int32_t pitch = w->pitch, size = projected_size(f);
    const int32_t slots = (int32_t)round_up(w->count, ATTENTION_PADDING);
    const layer_tape t = tape_of(w, index);
    const folded_layer at = folded_layer_at(f, index);
    const scalar *keys = t.projected + f->queries * pitch, *values = keys + f->keys * pitch;
    for (int which = 0; which < 3; ++which) {
        const int32_t start = projection_start(f, which);
        multiply_left(t.projected + start * pitch,
                      left_factor(w->numbers + at.weight + start,
                                  projection_start(f, which + 1) - start, f->channels, 1, size,
                                  which ? FROM_DIAGONAL : ALL_TERMS),
                      w->x, pitch, false);
    }
    meet();
    normalize_projections(w, t, w->numbers + at.bias);
    multiply_left(t.scores, left_factor(keys, slots, f->keys, 1, pitch, ALL_TERMS), t.projected,
                  pitch, false);
    meet();
    weigh_keys(w, t);
    multiply_left(w->mixed, left_factor(values, f->keys, w->count, pitch, 1, ALL_TERMS), w->weights,
                  pitch, false);
    meet();
    multiply_left(w->x,
                  left_factor(w->numbers + at.output, f->rows, f->keys, 1, f->rows, ALL_TERMS),
                  w->mixed, pitch, true);
    meet();
    normalize_channels(w, index);
}

KERNEL_INLINE void attend(const attention_work *w, int32_t first_layer) {
    for (int32_t index = first_layer; index < w->f->nlayers; ++index)
        attend_layer(w, index);
}

#endif
