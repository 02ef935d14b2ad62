/* The first layer from the tables of models/first_attention.h, and back.
 *
 * Columns are sorted by their B-splines, so a vector of them has only a short window of those. */
#ifndef ENVMAT_CPU_ATTENTION_FIRST_LAYER_H
#define ENVMAT_CPU_ATTENTION_FIRST_LAYER_H

#include "common/attention/gradients.h"
#include "models/attention_kernels.h"

/* With more B-splines in use than this, the layer runs like the others. */
enum { MOST_USED = 384, AT_ONCE = EVM_VECTOR_BITS == 512 ? 16 : 8 };
_Static_assert((int)AT_ONCE <= (int)READ_AHEAD, "combine_window reads whole blocks");

/* Of a neighbour's B-splines: as they are, and over the length of its query, key and value. */
enum { FOR_QUERY, FOR_KEY, FOR_VALUE, FOR_G, SPLINE_USES };

typedef struct spline_factors {
    real values[SPLINE_USES][SPLINE_ORDER], slopes[SPLINE_USES][SPLINE_ORDER];
    int32_t place; /* of the first among those in use */
} spline_factors;

typedef struct first_work {
    const real *G, *values, *products;
    int32_t table_rows;
    /* The tape. */
    int32_t *nused, *used; /* the first is 0 if the layer runs like the others */
    int32_t *order;        /* each column's slot */
    spline_factors *factors;
    /* The room. The first has the values' rows that are in use, and the others a row for each. */
    real *used_values, *paired, *mixed;
    wide *window;
} first_work;

INLINE first_work carve_first(const attention_work *w, carver *tape, carver *room) {
    const int64_t rows = MIN(SPLINE_ORDER * w->count, MOST_USED) + AT_ONCE;
    first_work first = {.nused = CARVE(tape, int32_t, 1)};
    first.used = CARVE(tape, int32_t, rows);
    first.order = CARVE(tape, int32_t, w->count);
    first.factors = CARVE(tape, spline_factors, w->count);
    first.used_values = CARVE(room, real, rows * w->f->rows);
    first.paired = CARVE(room, real, rows * w->pitch);
    first.mixed = CARVE(room, real, rows * w->pitch);
    first.window = CARVE(room, wide, rows);
    return first;
}

static void form_factors(const folded_attention *f, const double *grams, const attended_slot *slot,
                         spline_factors *to) {
    for (int use = 0; use < SPLINE_USES; ++use) {
        double sums[SPLINE_ORDER] = {0}, squares = 0, half_slope = 0, inverse = 1, along = 0;
        for (int b = 0; b < SPLINE_ORDER && use != FOR_G; ++b)
            for (int k = 0; k < SPLINE_ORDER; ++k)
                sums[k] +=
                    slot->values[b] *
                    grams[(3 * (slot->spline + b) + use) * GRAM_BAND + SPLINE_ORDER - 1 - b + k];
        for (int k = 0; k < SPLINE_ORDER; ++k) {
            squares += sums[k] * slot->values[k];
            half_slope += sums[k] * slot->slopes[k];
        }
        if (f->normalize && use != FOR_G) {
            inverse = 1 / sqrt(MAX(squares, f->floor * f->floor));
            along = squares > f->floor * f->floor ? half_slope * inverse * inverse : 0;
        }
        for (int k = 0; k < SPLINE_ORDER; ++k) {
            to->values[use][k] = (real)(slot->values[k] * inverse);
            to->slopes[use][k] = (real)((slot->slopes[k] - along * slot->values[k]) * inverse);
        }
    }
}

/* Orders the columns, and lists the B-splines in use. */
static void order_slots(const attention_work *w, const first_work *first,
                        const first_attention *tables, const attended_slot *slots) {
    int32_t keys[MOST_ATTENDED], nused = 0;
    for (int32_t k = 0; k < w->count; ++k)
        keys[k] = (tables ? slots[k].spline : 0) * MOST_ATTENDED + k;
    for (int32_t k = 0; k < w->count; ++k) {
        int32_t rank = 0;
        for (int32_t other = 0; other < w->count; ++other)
            rank += keys[other] < keys[k];
        first->order[rank] = k;
    }
    *first->nused = 0;
    for (int32_t i = 0, end = 0; i < w->count && tables; ++i) {
        const attended_slot *slot = &slots[first->order[i]];
        for (end = MAX(slot->spline, end); end < slot->spline + SPLINE_ORDER; ++end) {
            if (nused == MOST_USED) return;
            first->used[nused++] = end;
        }
        first->factors[i].place = nused - SPLINE_ORDER;
        form_factors(w->f, tables->grams, slot, &first->factors[i]);
    }
    *first->nused = nused;
}

typedef struct spline_range {
    const int32_t *splines;
    int32_t count;
} spline_range;

/* Writes the factors of the vector of columns from `i` on, a row for each B-spline of its window.
 */
static spline_range open_window(const attention_work *w, const first_work *first, int32_t i,
                                int use, bool slopes) {
    const int32_t count = MIN(w->count - i, LANES);
    if (count <= 0) return (spline_range){0};
    const spline_factors *own = first->factors + i;
    const spline_range range = {first->used + own->place,
                                own[count - 1].place + SPLINE_ORDER - own->place};
    memset(first->window, 0, range.count * sizeof(wide));
    for (int32_t lane = 0; lane < count; ++lane)
        for (int k = 0; k < SPLINE_ORDER; ++k)
            ((real *)(first->window + (own[lane].place - own->place + k)))[lane] =
                (slopes ? own[lane].slopes : own[lane].values)[use][k];
    return range;
}

/* Sums the table's rows with the window's factors. This writes a vector for each of `count` numbers
 * of a row; or up to AT_ONCE, if `overruns`. */
INLINE void combine_window(real *out, int64_t pitch, const real *table, int64_t table_pitch,
                           int32_t count, spline_range range, const wide *window, bool overruns) {
    for (int32_t start = 0; start < count; start += AT_ONCE) {
        wide_register sums[AT_ONCE] = {{0}};
        for (int32_t b = 0; b < range.count; ++b) {
            const real *row = table + range.splines[b] * table_pitch + start;
            const wide_register factors = window[b];
            UNROLLED
            for (int k = 0; k < AT_ONCE; ++k)
                sums[k] += row[k] * factors;
        }
        UNROLLED
        for (int k = 0; k < AT_ONCE; ++k)
            if (overruns || start + k < count) *(wide *)(out + (start + k) * pitch) = sums[k];
    }
}

static void embed_columns(const attention_work *w, const first_work *first, bool slopes,
                          real *out) {
    const int32_t pitch = w->pitch;
    EACH_COLUMN(i)
        combine_window(out + i, pitch, first->G, w->f->rows, w->f->rows,
                       open_window(w, first, i, FOR_G, slopes), first->window, false);
}

/* Each query's product with each B-spline of the keys, or that product's slope. */
static void pair_queries(const attention_work *w, const first_work *first, bool slopes, real *out) {
    const int32_t pitch = w->pitch, nused = *first->nused, *used = first->used;
    EACH_COLUMN(i) {
        const spline_range range = open_window(w, first, i, FOR_QUERY, slopes);
        for (int32_t b = 0, run; b < nused; b += run) {
            for (run = 1; b + run < nused && used[b + run] == used[b] + run;)
                ++run;
            combine_window(out + b * pitch + i, pitch, first->products + used[b], first->table_rows,
                           run, range, first->window, true);
        }
    }
}

/* A vector of a neighbour's sum over its B-splines' rows. */
INLINE wide sum_splines(const real *rows, int64_t pitch, const real factors[SPLINE_ORDER]) {
    wide sums[2] = {{0}};
    UNROLLED
    for (int k = 0; k < SPLINE_ORDER; ++k)
        sums[k % 2] += factors[k] * *(const wide *)(rows + k * pitch);
    return sums[0] + sums[1];
}

static void expand_rows(const attention_work *w, const first_work *first, const real *by_spline,
                        int use, real *by_neighbor) {
    const int32_t pitch = w->pitch;
    for (int32_t j = 0; j < w->count; ++j) {
        real factors[SPLINE_ORDER];
        memcpy(factors, first->factors[j].values[use], sizeof factors);
        const real *rows = by_spline + first->factors[j].place * pitch;
        EACH_COLUMN(i)
            AT_ROW(by_neighbor, j) = sum_splines(rows + i, pitch, factors);
    }
}

/* Returns the rows, padded. */
static int32_t gather_values(const attention_work *w, const first_work *first) {
    const int64_t rows = w->f->rows, padded = (int64_t)round_up(*first->nused, ATTENTION_PADDING);
    for (int64_t b = 0; b < padded; ++b)
        // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): a task with tables has values
        memcpy(first->used_values + b * rows,
               first->values + first->used[MIN(b, *first->nused - 1)] * rows, rows * sizeof(real));
    return (int32_t)padded;
}

static void attend_first(const attention_work *w, const first_work *first) {
    const int32_t pitch = w->pitch, rows = w->f->rows;
    const layer_tape t = tape_of(w, 0);
    pair_queries(w, first, false, first->paired);
    expand_rows(w, first, first->paired, FOR_KEY, t.scores);
    weigh_keys(w, t);
    memset(first->mixed, 0, sizeof(real) * *first->nused * pitch);
    for (int32_t j = 0; j < w->count; ++j) {
        real factors[SPLINE_ORDER], *own = first->mixed + first->factors[j].place * pitch;
        memcpy(factors, first->factors[j].values[FOR_VALUE], sizeof factors);
        EACH_COLUMN(i) {
            const wide weights = AT_ROW(w->weights, j);
            UNROLLED
            for (int k = 0; k < SPLINE_ORDER; ++k)
                AT_ROW(own, k) += factors[k] * weights;
        }
    }
    embed_columns(w, first, false, w->x);
    gather_values(w, first);
    multiply_left(w->x, left_factor(first->used_values, rows, *first->nused, 1, rows, ALL_TERMS),
                  first->mixed, pitch, true);
    normalize_channels(w, 0);
}

/* Completes `by_terms`. */
static void unattend_first(const attention_work *w, const first_work *first) {
    const int32_t pitch = w->pitch;
    const layer_tape t = tape_of(w, 0);
    unnormalize_channels(w, t, w->numbers + folded_layer_at(w->f, 0).norm_scale);
    multiply_left(first->mixed,
                  left_factor(first->used_values, gather_values(w, first), w->f->channels,
                              w->f->rows, 1, ALL_TERMS),
                  w->x, pitch, false);
    expand_rows(w, first, first->mixed, FOR_VALUE, w->weights);
    unweigh_keys(w, t);
    embed_columns(w, first, true, w->slopes);
    pull_slots(w);

    real *by_s = w->by_terms + ARGUMENT_TERM * pitch;
    pair_queries(w, first, false, first->paired);
    for (int32_t j = 0; j < w->count; ++j) {
        const spline_factors *own = &first->factors[j];
        wide sum = wide_splat(0);
        EACH_COLUMN(i)
            sum += AT_ROW(w->weights, j) * sum_splines(first->paired + own->place * pitch + i,
                                                       pitch, own->slopes[FOR_KEY]) +
                   AT_ROW(w->spare, j) * sum_splines(first->mixed + own->place * pitch + i, pitch,
                                                     own->slopes[FOR_VALUE]);
        by_s[j] += add_lanes(sum);
    }
    pair_queries(w, first, true, first->paired);
    expand_rows(w, first, first->paired, FOR_KEY, w->spare);
    EACH_COLUMN(i) {
        wide sum = AT_ROW(by_s, 0);
        EACH_ROW(j, w->count)
            sum += AT_ROW(w->weights, j) * AT_ROW(w->spare, j);
        AT_ROW(by_s, 0) = sum;
    }
}

#endif
