/* The way back through the layers of layers.h, from dE/dA to the slots. */
#ifndef ENVMAT_COMMON_ATTENTION_GRADIENTS_H
#define ENVMAT_COMMON_ATTENTION_GRADIENTS_H

#include "common/attention/layers.h"

/* `by_A` is [4][channels]. */
KERNEL_INLINE void seed_gradient(const attention_work *w, const double *by_A) {
    const int32_t pitch = w->pitch, channels = w->f->channels;
    const scalar *normed = tape_of(w, w->f->nlayers - 1).normed, *numbers = w->numbers;
    const folded_layer at = folded_layer_at(w->f, w->f->nlayers - 1);
    scalar *by_x = w->x;
    EACH_COLUMN(i) {
        lanes em[4], by_em[4];
        for (int a = 0; a < 4; ++a) {
            em[a] = AT_ROW(w->terms, EM_TERM + a);
            by_em[a] = lanes_of(0);
        }
        EACH_ROW(c, w->f->rows) {
            lanes sum = lanes_of(0);
            for (int a = 0; a < 4 && c < channels; ++a) {
                const scalar factor = (scalar)by_A[a * channels + c];
                sum += em[a] * factor;
                by_em[a] +=
                    (AT_ROW(normed, c) * numbers[at.norm_scale + c] + numbers[at.norm_shift + c]) *
                    factor;
            }
            AT_ROW(by_x, c) = sum;
        }
        for (int a = 0; a < 4; ++a) {
            const lanes sum = sum_rows(by_em[a]);
            if (!first_row()) AT_ROW(w->by_terms, EM_TERM + a) = sum;
        }
        EACH_ROW(j, w->count) {
            AT_ROW(w->by_cosines, j) = lanes_of(0);
            if (w->f->shift != 0) AT_ROW(w->by_switches, j) = lanes_of(0);
        }
    }
}

KERNEL_INLINE void unnormalize_channels(const attention_work *w, layer_tape t,
                                        const scalar *scales) {
    const int32_t pitch = w->pitch, channels = w->f->channels;
    scalar *by_x = w->x;
    EACH_COLUMN(i) {
        lanes mean = lanes_of(0), along = lanes_of(0);
        EACH_ROW(c, channels) {
            const lanes by_normed = AT_ROW(by_x, c) * scales[c];
            mean += by_normed;
            along += by_normed * AT_ROW(t.normed, c);
        }
        mean = sum_rows(mean) / (scalar)channels;
        along = sum_rows(along) / (scalar)channels;
        const lanes inverse = AT_ROW(t.norms, CHANNEL_NORM);
        EACH_ROW(c, channels)
            AT_ROW(by_x, c) =
                (AT_ROW(by_x, c) * scales[c] - mean - along * AT_ROW(t.normed, c)) * inverse;
    }
    meet();
}

/* From the weights' gradient to the scores', in place. It leaves the weights themselves in `spare`.
 */
KERNEL_INLINE void unweigh_keys(const attention_work *shared, layer_tape t) {
    const attention_work own = *shared, *w = &own;
    const int32_t pitch = w->pitch;
    const scalar scale = (scalar)w->f->scale;
    const bool smooth = w->f->shift != 0;
    mask_diagonal(w, w->weights);
    EACH_COLUMN(i) {
        const lanes largest = AT_ROW(t.norms, LARGEST_SCORE),
                    inverse = AT_ROW(t.norms, INVERSE_SUM);
        lanes along = lanes_of(0);
        EACH_ROW(j, w->count) {
            const pairing p = pair_up(w, t.scores, i, j);
            const lanes share = AT_ROW(w->spare, j) =
                lanes_exp(p.score * p.switches - largest) * inverse;
            along += AT_ROW(w->weights, j) * share * p.switches * p.cosine;
        }
        along = sum_rows(along);
        EACH_ROW(j, w->count) {
            const pairing p = pair_up(w, t.scores, i, j);
            const lanes share = AT_ROW(w->spare, j), by_product = AT_ROW(w->weights, j) * share;
            const lanes by_switched = by_product * p.switches * p.cosine - share * along;
            AT_ROW(w->by_cosines, j) += by_product * p.switches;
            if (smooth) AT_ROW(w->by_switches, j) += by_product * p.cosine + by_switched * p.score;
            AT_ROW(w->weights, j) = by_switched * p.switches * scale;
            AT_ROW(w->spare, j) = share * p.switches * p.cosine;
        }
    }
    mask_diagonal(w, w->spare);
}

KERNEL_INLINE void unnormalize_projections(const attention_work *w, layer_tape t) {
    const int32_t pitch = w->pitch;
    EACH_COLUMN(i) {
        EACH_ROW(c, w->f->queries - w->f->keys)
            AT_ROW(w->by_projected, w->f->keys + c) = lanes_of(0);
        for (int which = 0; which < 3 && w->f->normalize; ++which) {
            const int32_t start = projection_start(w->f, which),
                          size = projection_start(w->f, which + 1) - start;
            const scalar *unit = t.projected + start * pitch;
            scalar *by_own = w->by_projected + start * pitch;
            const lanes zero = lanes_of(0), signed_inverse = AT_ROW(t.norms, which);
            const lanes inverse = lanes_max(signed_inverse, -signed_inverse);
            lanes along = zero;
            EACH_ROW(c, size)
                along += AT_ROW(by_own, c) * AT_ROW(unit, c);
            along = lanes_if_less(signed_inverse, zero, zero, sum_rows(along));
            EACH_ROW(c, size)
                AT_ROW(by_own, c) = (AT_ROW(by_own, c) - along * AT_ROW(unit, c)) * inverse;
        }
    }
    meet();
}

/* A pair's cosine and switch are products of a term of each neighbour. */
KERNEL_INLINE void pull_pairs(const attention_work *w, const scalar *by_pairs, int first,
                              int count) {
    const int32_t pitch = w->pitch;
    turn_pairs(w->turned, by_pairs, w->count, pitch);
    EACH_COLUMN(i)
        for (int term = first; term < first + count; ++term) {
            lanes sum = lanes_of(0);
            EACH_ROW(j, w->count)
                sum += (AT_ROW(by_pairs, j) + AT_ROW(w->turned, j)) * w->terms[term * pitch + j];
            sum = sum_rows(sum);
            if (!first_row()) AT_ROW(w->by_terms, term) = sum;
        }
    meet();
}

KERNEL_INLINE void unattend_layer(const attention_work *w, int32_t index) {
    const folded_attention *f = w->f;
    const int32_t pitch = w->pitch, count = w->count,
                  slots = (int32_t)round_up(count, ATTENTION_PADDING);
    const layer_tape t = tape_of(w, index);
    const folded_layer at = folded_layer_at(f, index);
    const scalar *keys = t.projected + f->queries * pitch, *values = keys + f->keys * pitch;
    scalar *by_keys = w->by_projected + f->queries * pitch, *by_values = by_keys + f->keys * pitch;
    unnormalize_channels(w, t, w->numbers + at.norm_scale);
    multiply_left(w->mixed,
                  left_factor(w->numbers + at.output, f->keys, f->channels, f->rows, 1, ALL_TERMS),
                  w->x, pitch, false);
    meet();
    multiply_left(w->weights, left_factor(values, slots, f->keys, 1, pitch, ALL_TERMS), w->mixed,
                  pitch, false);
    unweigh_keys(w, t);
    multiply_left(w->by_projected, left_factor(keys, f->keys, count, pitch, 1, ALL_TERMS),
                  w->weights, pitch, false);
    turn_pairs(w->turned, w->weights, count, pitch);
    multiply_left(by_keys, left_factor(t.projected, f->keys, count, pitch, 1, ALL_TERMS), w->turned,
                  pitch, false);
    turn_pairs(w->weights, w->spare, count, pitch);
    multiply_left(by_values, left_factor(w->mixed, f->keys, count, pitch, 1, ALL_TERMS), w->weights,
                  pitch, false);
    meet();
    unnormalize_projections(w, t);
    for (int which = 0; which < 3; ++which) {
        const int32_t start = projection_start(f, which);
        multiply_left(w->x,
                      left_factor(w->numbers + at.weight + start, f->rows,
                                  projection_start(f, which + 1) - start, projected_size(f), 1,
                                  which ? TO_DIAGONAL : ALL_TERMS),
                      w->by_projected + start * pitch, pitch, true);
        meet();
    }
}

/* Leaves in `x` the gradient with respect to that layer's inputs. */
KERNEL_INLINE void unattend(const attention_work *w, const double *by_A, int32_t first_layer) {
    seed_gradient(w, by_A);
    for (int32_t index = w->f->nlayers - 1; index >= first_layer; --index)
        unattend_layer(w, index);
}

/* After the way back through all layers, this completes `by_terms`. */
KERNEL_INLINE void pull_slots(const attention_work *w) {
    const int32_t pitch = w->pitch;
    EACH_COLUMN(i) {
        lanes sum = lanes_of(0);
        EACH_ROW(c, w->f->channels)
            sum += AT_ROW(w->x, c) * AT_ROW(w->slopes, c);
        sum = sum_rows(sum);
        if (first_row()) continue;
        AT_ROW(w->by_terms, ARGUMENT_TERM) = sum;
        AT_ROW(w->by_terms, SWITCH_TERM) = lanes_of(0);
    }
    pull_pairs(w, w->by_cosines, DIRECTION_TERM, 3);
    if (w->f->shift != 0) pull_pairs(w, w->by_switches, SWITCH_TERM, 1);
}

#endif
