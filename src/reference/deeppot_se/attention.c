#include "reference/deeppot_se/attention.h"

#include "reference/network.h"

/* A layer's place on the tape. The next layer's inputs follow. */
typedef struct layer_rows {
    double *x, *qkv, *lengths, *normed, *deviations, *y;
} layer_rows;

static int64_t row_doubles(const attention *a) {
    return 2 * a->channels + 3 * a->width + 4;
}

/* The tape ends with the outputs, and with room for the gradients of qkv. */
int64_t evm_plain_attention_tape(const attention *a, int64_t count) {
    return (a->nlayers + 1) * row_doubles(a) * count;
}

static layer_rows rows_of(const plain_attention *a, int32_t index) {
    const int64_t count = a->count, channels = a->layers->channels;
    layer_rows r = {.x = a->tape + index * row_doubles(a->layers) * count};
    r.qkv = r.x + count * channels;
    r.lengths = r.qkv + count * 3 * a->layers->width;
    r.normed = r.lengths + 3 * count;
    r.deviations = r.normed + count * channels;
    r.y = r.deviations + count;
    return r;
}

double evm_plain_normalize(double *x, int32_t count, double floor) {
    const double length = sqrt(evm_plain_dot(x, x, count));
    for (int32_t k = 0; k < count; ++k)
        x[k] /= fmax(length, floor);
    return length;
}

void evm_plain_unnormalize(double *by_x, const double *unit, int32_t count, double length,
                           double floor) {
    if (length > floor) evm_plain_add(by_x, -evm_plain_dot(by_x, unit, count), unit, count);
    for (int32_t k = 0; k < count; ++k)
        by_x[k] /= fmax(length, floor);
}

/* What slot i has with each slot. Its weight is the product of the last three. */
typedef struct pair {
    double score, share, switches, cosine;
} pair;

static void pair_up(const plain_attention *a, const double *qkv, int64_t i, pair *pairs) {
    const attention *m = a->layers;
    const plain_slot *own = &a->slots[i];
    double largest = -INFINITY, sum = 0;
    for (int64_t j = 0; j < a->count; ++j) {
        const plain_slot *other = &a->slots[j];
        pair *p = &pairs[j];
        p->score = m->scale * evm_plain_dot(qkv + 3 * i * m->width, qkv + (3 * j + 1) * m->width,
                                            m->width) +
                   m->shift;
        p->switches = own->used && other->used ? own->sw * other->sw : 0;
        p->cosine = m->masked && i == j ? 0
                    : m->cosine         ? evm_plain_dot(own->direction, other->direction, 3)
                                        : 1;
        p->share = other->copies && (other->used || m->shift) ? p->score * p->switches : -INFINITY;
        largest = fmax(p->share, largest);
    }
    for (int64_t j = 0; j < a->count; ++j) {
        pairs[j].share = exp(pairs[j].share - largest);
        sum += a->slots[j].copies * pairs[j].share;
    }
    for (int64_t j = 0; j < a->count; ++j)
        pairs[j].share /= sum;
}

static void project(const attention *m, const attention_layer *l, const layer_rows *r, int64_t i) {
    double *qkv = memcpy(r->qkv + 3 * i * m->width, l->bias, sizeof *qkv * 3 * m->width);
    for (int64_t c = 0; c < m->channels; ++c)
        evm_plain_add(qkv, r->x[i * m->channels + c], l->weight + 3 * c * m->width, 3 * m->width);
    for (int k = 0; k < 3 && m->normalize; ++k)
        r->lengths[3 * i + k] = evm_plain_normalize(qkv + k * m->width, m->width, m->floor);
}

static void finish_row(const plain_attention *a, const attention_layer *l, const layer_rows *r,
                       int64_t i) {
    const attention *m = a->layers;
    const int64_t channels = m->channels;
    double mixed[MOST_ATTENDED] = {0}, mean = 0;
    pair pairs[MOST_ATTENDED + 1];
    if (a->slots[i].used) pair_up(a, r->qkv, i, pairs);
    for (int64_t j = 0; j < a->count && a->slots[i].used; ++j)
        evm_plain_add(mixed, pairs[j].share * pairs[j].switches * pairs[j].cosine,
                      r->qkv + (3 * j + 2) * m->width, m->width);
    double *y = memcpy(r->normed + i * channels, r->x + i * channels, sizeof *y * channels);
    evm_plain_add(y, 1, l->output_bias, channels);
    for (int64_t k = 0; k < m->width; ++k)
        evm_plain_add(y, mixed[k], l->output + k * channels, channels);
    for (int64_t c = 0; c < channels; ++c)
        mean += y[c] / (double)channels;
    for (int64_t c = 0; c < channels; ++c)
        y[c] -= mean;
    r->deviations[i] = sqrt(evm_plain_dot(y, y, channels) / (double)channels + l->epsilon);
    for (int64_t c = 0; c < channels; ++c) {
        y[c] /= r->deviations[i];
        r->y[i * channels + c] = y[c] * l->norm_scale[c] + l->norm_shift[c];
    }
}

double *evm_plain_attend(const plain_attention *a) {
    for (int32_t index = 0; index < a->layers->nlayers; ++index) {
        const layer_rows r = rows_of(a, index);
        for (int64_t i = 0; i < a->count; ++i)
            project(a->layers, &a->layers->layers[index], &r, i);
        for (int64_t i = 0; i < a->count; ++i)
            finish_row(a, &a->layers->layers[index], &r, i);
    }
    return rows_of(a, a->layers->nlayers).x;
}

/* Leaves the gradient with respect to the sum before the norm in place of the row's inputs. */
static void pull_norm(const attention *m, const attention_layer *l, const layer_rows *r,
                      int64_t i) {
    const double *normed = r->normed + i * m->channels;
    double *by = r->x + i * m->channels, mean = 0;
    for (int64_t c = 0; c < m->channels; ++c)
        mean += (by[c] = r->y[i * m->channels + c] * l->norm_scale[c]) / m->channels;
    const double along = evm_plain_dot(by, normed, m->channels) / m->channels;
    for (int64_t c = 0; c < m->channels; ++c)
        by[c] = (by[c] - mean - along * normed[c]) / r->deviations[i];
}

static void pull_row(const plain_attention *a, const attention_layer *l, const layer_rows *r,
                     int64_t i, double *by_qkv) {
    const attention *m = a->layers;
    const int64_t width = m->width;
    double by_mixed[MOST_ATTENDED] = {0}, by_weights[MOST_ATTENDED + 1], along = 0;
    pair pairs[MOST_ATTENDED + 1];
    pair_up(a, r->qkv, i, pairs);
    for (int64_t k = 0; k < width; ++k)
        by_mixed[k] =
            evm_plain_dot(l->output + k * m->channels, r->x + i * m->channels, m->channels);
    for (int64_t j = 0; j < a->count; ++j) {
        const double weight = pairs[j].share * pairs[j].switches * pairs[j].cosine;
        by_weights[j] =
            m->masked && i == j ? 0 : evm_plain_dot(by_mixed, r->qkv + (3 * j + 2) * width, width);
        along += by_weights[j] * weight;
        evm_plain_add(by_qkv + (3 * j + 2) * width, weight, by_mixed, width);
    }
    for (int64_t j = 0; j < a->count; ++j) {
        plain_slot *own = &a->slots[i], *other = &a->slots[j];
        if (!other->used) continue;
        const pair p = pairs[j];
        const double by_switched = p.share * (by_weights[j] * p.switches * p.cosine - along);
        const double by_switches = by_switched * p.score + by_weights[j] * p.share * p.cosine;
        const double by_cosine = m->cosine ? by_weights[j] * p.share * p.switches : 0;
        const double by_product = by_switched * p.switches * m->scale;
        evm_plain_add(by_qkv + 3 * i * width, by_product, r->qkv + (3 * j + 1) * width, width);
        evm_plain_add(by_qkv + (3 * j + 1) * width, by_product, r->qkv + 3 * i * width, width);
        evm_plain_add(own->by_direction, by_cosine, other->direction, 3);
        evm_plain_add(other->by_direction, by_cosine, own->direction, 3);
        own->by_sw += by_switches * other->sw;
        other->by_sw += by_switches * own->sw;
    }
}

void evm_plain_unattend(const plain_attention *a) {
    const attention *m = a->layers;
    const int64_t size = 3 * m->width;
    double *by_qkv = rows_of(a, m->nlayers).qkv;
    for (int32_t index = m->nlayers - 1; index >= 0; --index) {
        const attention_layer *l = &m->layers[index];
        const layer_rows r = rows_of(a, index);
        memset(by_qkv, 0, sizeof *by_qkv * size * a->count);
        for (int64_t i = 0; i < a->count; ++i) {
            pull_norm(m, l, &r, i);
            if (a->slots[i].used) pull_row(a, l, &r, i, by_qkv);
        }
        for (int64_t k = 0; k < 3 * a->count && m->normalize; ++k)
            evm_plain_unnormalize(by_qkv + k * m->width, r.qkv + k * m->width, m->width,
                                  r.lengths[k], m->floor);
        for (int64_t k = 0; k < (int64_t)a->count * m->channels; ++k)
            r.x[k] += evm_plain_dot(l->weight + k % m->channels * size,
                                    by_qkv + k / m->channels * size, size);
    }
}
