/* From the neighbours found for a centre to its slots. */
#ifndef ENVMAT_CPU_SELECT_H
#define ENVMAT_CPU_SELECT_H

#include "common/norm.h"
#include "common/rows.h"
#include "cpu/sort.h"

typedef struct neighbors {
    real *d[3];
    int32_t *r2_bits, *index, *type, *image; /* the image as encode_image gives it */
} neighbors;

INLINE neighbors carve_neighbors(carver *from, int32_t count) {
    neighbors n;
    for (int k = 0; k < 3; ++k)
        n.d[k] = CARVE(from, real, count);
    n.r2_bits = CARVE(from, int32_t, count);
    n.index = CARVE(from, int32_t, count);
    n.type = CARVE(from, int32_t, count);
    n.image = CARVE(from, int32_t, count);
    return n;
}

/* A worker's row. When `found` is full, those that cannot get a slot are dropped from it, so its
 * size depends on nnei alone. */
typedef struct row {
    const model *model;
    neighbors found, slots; /* an unused slot has index -1, and anything elsewhere */
    sorter sorter;
    int32_t *by_type, *dropped; /* neighbours within rcut: all, and those no longer in `found` */
    int32_t capacity, length;   /* of `found`, which has a vector of slack */
    bool wants_d, wants_more;   /* in `slots`: d, and type and image */
    int32_t placed, nearest;
    real nearest_r2;
    fault_cause fault;
} row;

INLINE row carve_row(carver *from, const model *m) {
    row r = {.model = m, .capacity = 2 * m->nnei + 256};
    r.found = carve_neighbors(from, r.capacity + MAX_LANES);
    r.slots = carve_neighbors(from, padded_slots(m) + MAX_LANES);
    r.sorter = carve_sorter(from, r.capacity + MAX_LANES);
    r.by_type = CARVE(from, int32_t, m->ntypes);
    r.dropped = CARVE(from, int32_t, m->ntypes);
    return r;
}

INLINE void begin_row(row *r) {
    r->length = r->placed = 0;
    r->nearest = -1;
    r->fault = CAUSE_NONE;
    for (int t = 0; t < r->model->ntypes; ++t)
        r->by_type[t] = r->dropped[t] = 0;
}

INLINE void clear_slots(row *r) {
    memset(r->slots.index, 0xff, padded_slots(r->model) * sizeof(int32_t));
}

INLINE void copy_neighbor(const neighbors *to, int32_t place, const neighbors *from, int32_t k) {
    for (int c = 0; c < 3; ++c)
        to->d[c][place] = from->d[c][k];
    to->index[place] = from->index[k];
    to->type[place] = from->type[k];
    to->image[place] = from->image[k];
}

/* Copies only what the outputs need. */
INLINE void place_neighbor(const row *r, const neighbors *slots, int32_t slot,
                           const neighbors *found, int32_t k) {
    slots->index[slot] = found->index[k];
    for (int c = 0; c < 3 && r->wants_d; ++c)
        slots->d[c][slot] = found->d[c][k];
    if (!r->wants_more) return;
    slots->type[slot] = found->type[k];
    slots->image[slot] = found->image[k];
}

INLINE void note_nearest(row *r, real r2, int32_t index) {
    if (r->nearest >= 0 && neighbor_key(r2, index) >= neighbor_key(r->nearest_r2, r->nearest))
        return;
    r->nearest = index;
    r->nearest_r2 = r2;
}

INLINE void consider_as_nearest(row *r, int32_t k) {
    const neighbors *f = &r->found;
    real d[3] = {f->d[0][k], f->d[1][k], f->d[2][k]};
    note_nearest(r, SQUARED_LENGTH(d), f->index[k]);
}

/* Sorts `found`, and notes the nearest so far. */
static void sort_row(row *r) {
    if (!r->length) return;
    sort_neighbors(&r->sorter, r->found.r2_bits, r->found.index, r->length,
                   squared_cutoff(r->model->rcut));
    consider_as_nearest(r, r->sorter.order[0]);
}

__attribute__((noinline)) static void drop_hopeless(row *r) {
    sort_row(r);
    int32_t kept = 0;
    for (int32_t rank = 0; rank < r->length; ++rank) {
        int32_t k = r->sorter.order[rank], type = r->found.type[k];
        if (is_selected(r->model, type, r->by_type[type]++, rank)) {
            r->slots.r2_bits[kept] = r->found.r2_bits[k];
            copy_neighbor(&r->slots, kept++, &r->found, k);
        } else {
            ++r->dropped[type];
        }
    }
    for (int32_t k = 0; k < kept; ++k) {
        r->found.r2_bits[k] = r->slots.r2_bits[k];
        copy_neighbor(&r->found, k, &r->slots, k);
    }
    r->length = kept;
    memset(r->by_type, 0, r->model->ntypes * sizeof(int32_t));
}

/* A 31-bit key holds a section above the last 16 binades of r2. Anything nearer ties at 0. */
enum { SECTION_SHIFT = 27, MOST_KEYED_SECTIONS = 16 };

/* The usual case, in which sorting by section and r2 alone settles all: a short row from which
 * nothing was dropped, without ties. Returns false, having changed nothing, in any other. */
static bool fill_slots_directly(row *r) {
    const model *m = r->model;
    const neighbors found = r->found, slots = r->slots;
    const int32_t length = r->length;
    if (length > LONGEST_ALL_PAIRS || m->ntypes > MOST_KEYED_SECTIONS || r->nearest >= 0 ||
        (m->selection == ENVMAT_SELECT_POOLED && length > m->nnei))
        return false;
    bool mixed = m->selection == ENVMAT_SELECT_MIXED;
    int32_t keys[LONGEST_ALL_PAIRS], step = mixed ? 0 : 1 << SECTION_SHIFT;
    int32_t lowest =
        (int32_t)(neighbor_key(squared_cutoff(m->rcut), 0) >> 32) + 1 - (1 << SECTION_SHIFT);
    for (int32_t k = 0; k < length; ++k)
        keys[k] = MAX(found.r2_bits[k] - lowest, 0) + found.type[k] * step;
    if (!sort_distinct(&r->sorter, keys, length)) return false;

    for (int t = 0; t < m->ntypes; ++t) {
        int32_t count = 0;
        for (int32_t k = 0; k < length; ++k)
            count += found.type[k] == t;
        r->by_type[t] = count;
    }
    const int32_t *order = r->sorter.order;
    for (int section = 0; section < m->nsections; ++section) {
        int32_t count = mixed ? length : r->by_type[section], start = m->section_start[section];
        int32_t kept = MIN(count, m->section_start[section + 1] - start);
        if (count) consider_as_nearest(r, order[0]);
        for (int32_t rank = 0; rank < kept; ++rank)
            place_neighbor(r, &slots, start + rank, &found, order[rank]);
        r->placed += kept;
        order += count;
    }
    return true;
}

static void fill_slots(row *r, bool may_repeat) {
    clear_slots(r);
    if (fill_slots_directly(r)) return;
    const model m = *r->model;
    const neighbors found = r->found, slots = r->slots;
    const int32_t *order = r->sorter.order;
    sort_row(r);
    int32_t *by_type = r->by_type, placed = 0, previous = -1;
    bool repeats = false;
    for (int32_t rank = 0, length = r->length; rank < length; ++rank) {
        int32_t k = order[rank], type = found.type[k], rank_in_type = by_type[type]++;
        if (!is_selected(&m, type, rank_in_type, rank)) continue;
        repeats |= found.index[k] == previous;
        previous = found.index[k];
        int32_t slot = slot_of(&m, type, rank_in_type, rank);
        if (slot < 0) continue;
        place_neighbor(r, &slots, slot, &found, k);
        ++placed;
    }
    r->placed = placed;
    if (may_repeat && repeats && !r->fault) r->fault = CAUSE_LIST_REPEAT;
    for (int t = 0; t < m.ntypes; ++t)
        by_type[t] += r->dropped[t];
}

#endif
