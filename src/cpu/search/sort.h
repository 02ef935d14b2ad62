/* A stable sort of a row's neighbours by (r2, index).
 *
 * Buckets of r2 leave each key near its place, and a vector then ranks it against the few keys on
 * either side. Crowded buckets, as in a crystal, go to a merge sort instead. */
#ifndef ENVMAT_CPU_SEARCH_SORT_H
#define ENVMAT_CPU_SEARCH_SORT_H

#include "cpu/simd.h"

enum { WIDEST_WINDOW = 32, KEY_LANES = VECTOR_BYTES / 8 };

typedef double wide_key VECTOR(VECTOR_BYTES);
typedef int64_t wide_rank VECTOR(VECTOR_BYTES);

typedef struct sorter {
    double *keys; /* with slack on both sides */
    int32_t *bucket, *starts, *source, *order;
} sorter;

INLINE sorter carve_sorter(carver *from, int32_t capacity) {
    sorter s;
    s.keys = CARVE(from, double, capacity + 2 * WIDEST_WINDOW + KEY_LANES);
    s.keys = (double *)((uintptr_t)s.keys + WIDEST_WINDOW * sizeof(double));
    s.bucket = CARVE(from, int32_t, capacity + MAX_LANES);
    s.starts = CARVE(from, int32_t, capacity);
    s.source = CARVE(from, int32_t, capacity);
    s.order = CARVE(from, int32_t, capacity);
    return s;
}

/* Every instruction set compares doubles. Their bits order as integers do, once the exponent is
 * raised to keep them normal. */
INLINE double comparable_key(int32_t r2_bits, int32_t index) {
    uint64_t bits = (uint64_t)(r2_bits + (1 << 20)) << 32 | (uint32_t)index;
    double key;
    memcpy(&key, &bits, sizeof key);
    return key;
}

static void rank_in_windows(const sorter *s, int32_t count, int32_t window) {
    double *keys = s->keys;
    for (int k = 0; k < WIDEST_WINDOW; k += KEY_LANES) {
        *(wide_key *)(keys - WIDEST_WINDOW + k) = (wide_key){0};
        *(wide_key *)(keys + count + k) = (wide_key){0} + DBL_MAX;
    }
    for (int32_t first = 0; first < count; first += KEY_LANES) {
        wide_key own = *(const wide_key *)(keys + first);
        wide_rank moves = {0};
        for (int32_t step = 1; step < window; ++step) /* a true comparison is -1 */
            moves += (*(const wide_key *)(keys + first - step) > own) -
                     (*(const wide_key *)(keys + first + step) < own);
        for (int lane = 0; lane < KEY_LANES; ++lane)
            s->bucket[first + lane] = (int32_t)moves[lane];
    }
    for (int32_t k = 0; k < count; ++k)
        s->order[k + s->bucket[k]] = s->source[k];
}

static void merge_sort(const sorter *s, int32_t count) {
    int32_t *from = s->bucket, *to = s->starts;
    for (int32_t k = 0; k < count; ++k)
        from[k] = k;
    for (int32_t width = 1; width < count; width *= 2) {
        for (int32_t first = 0; first < count; first += 2 * width) {
            int32_t middle = MIN(first + width, count), end = MIN(middle + width, count);
            for (int32_t left = first, right = middle, k = first; k < end; ++k) {
                bool take_left =
                    right == end || (left < middle && s->keys[from[left]] <= s->keys[from[right]]);
                to[k] = from[take_left ? left++ : right++];
            }
        }
        int32_t *merged = to;
        to = from;
        from = merged;
    }
    for (int32_t k = 0; k < count; ++k)
        s->order[k] = s->source[from[k]];
}

/* Fills s->order. `r2_bits` are those of float32 values up to about `rcut2`. */
static void sort_neighbors(const sorter *s, const int32_t *r2_bits, const int32_t *index,
                           int32_t count, real rcut2) {
    if (!count) return;
    int32_t *restrict bucket = s->bucket, *restrict starts = s->starts;
    float scale = ((float)count - 0.5F) / (float)rcut2;
    for (int32_t k = 0; k < count; k += LANES) {
        wide_float scaled = *(const wide_float *)(r2_bits + k) * scale;
        *(wide_int *)(bucket + k) = __builtin_convertvector(scaled, wide_int);
    }
    memset(starts, 0, (uint32_t)count * sizeof *starts);
    for (int32_t k = 0; k < count; ++k)
        ++starts[bucket[k]];
    int32_t fullest = 0;
    for (int32_t k = 0, total = 0; k < count; ++k) {
        int32_t size = starts[k];
        fullest = MAX(size, fullest);
        starts[k] = total;
        total += size;
    }
    for (int32_t k = 0; k < count; ++k) {
        int32_t place = starts[bucket[k]]++;
        s->keys[place] = comparable_key(r2_bits[k], index[k]);
        s->source[place] = k;
    }
    if (fullest <= WIDEST_WINDOW)
        rank_in_windows(s, count, fullest);
    else
        merge_sort(s, count);
}

/* For short rows, comparing all pairs beats the buckets, whose scattered stores stall. */
enum { RANKED_AT_ONCE = 3 * FULL_INTS, LONGEST_ALL_PAIRS = 4 * RANKED_AT_ONCE };

/* Fills s->order from `keys`, an array of LONGEST_ALL_PAIRS. Fails if two are equal. */
static bool sort_distinct(const sorter *s, const int32_t *keys, int32_t count) {
    int32_t ranks[LONGEST_ALL_PAIRS];
    for (int32_t first = 0; first < count; first += RANKED_AT_ONCE) {
        full_int own[3], less[3] = {{0}};
        memcpy(own, keys + first, sizeof own);
        for (int32_t k = 0; k < count; ++k)
            for (int v = 0; v < 3; ++v)
                less[v] = count_less(less[v], keys[k], own[v]);
        memcpy(ranks + first, less, sizeof less);
    }
    int32_t sum = 0;
    for (int32_t k = 0; k < count; ++k)
        sum += ranks[k];
    if (sum != count * (count - 1) / 2) return false;
    for (int32_t k = 0; k < count; ++k)
        s->order[ranks[k]] = k;
    return true;
}

#endif
