/* From the neighbours found for a centre to its slots. */
#ifndef ENVMAT_CPU_SEARCH_SELECT_H
#define ENVMAT_CPU_SEARCH_SELECT_H

#include "common/search/selection.h"
#include "cpu/search/sort.h"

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

/* What a consumer reads of a row. */
typedef struct row_needs {
    bool slots;     /* `slots`, in order; or else the first `length` of `found`, in any order */
    bool d, labels; /* in `slots`, besides the index: d, and type and image */
} row_needs;

/* A worker's row. When `found` is full, those that cannot get a slot are dropped from it, so its
 * size depends on nnei alone. */
typedef struct row {
    const descriptor *descriptor;
    neighbors found, slots; /* an unused slot has index -1, and anything elsewhere */
    sorter sorter;
    int32_t *directions;        /* of `found`, while it is sorted */
    int32_t *by_type, *dropped; /* neighbours within rcut: all, and those no longer in `found` */
    int32_t capacity, length;   /* of `found`, which has a vector of slack */
    row_needs needs;
    int32_t placed, nearest;
    uint32_t twin_tries;
    real nearest_r2;
    bool cut, overflows; /* the second takes the place of the first, if rows are open */
    fault_cause fault;
} row;

INLINE row carve_row(carver *from, const descriptor *desc) {
    row r = {.descriptor = desc, .capacity = 2 * desc->nnei + 256};
    r.found = carve_neighbors(from, r.capacity + MAX_LANES);
    r.slots = carve_neighbors(from, padded_slots(desc) + MAX_LANES);
    r.sorter = carve_sorter(from, r.capacity + MAX_LANES);
    r.directions = CARVE(from, int32_t, r.capacity);
    r.by_type = CARVE(from, int32_t, desc->ntypes);
    r.dropped = CARVE(from, int32_t, desc->ntypes);
    return r;
}

INLINE void begin_row(row *r) {
    r->length = r->placed = 0;
    r->twin_tries = 0;
    r->nearest = -1;
    r->fault = CAUSE_NONE;
    for (int t = 0; t < r->descriptor->ntypes; ++t)
        r->by_type[t] = r->dropped[t] = 0;
}

INLINE void clear_slots(row *r) {
    memset(r->slots.index, 0xff, padded_slots(r->descriptor) * sizeof(int32_t));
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
    for (int c = 0; c < 3 && r->needs.d; ++c)
        slots->d[c][slot] = found->d[c][k];
    if (!r->needs.labels) return;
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

/* Fills the sorter's order, from the r2_bits of `found`. */
static void order_found(const row *r) {
    const descriptor *desc = r->descriptor;
    const neighbors *f = &r->found;
    for (int32_t k = 0; k < r->length && desc->ties_by_direction; ++k)
        r->directions[k] =
            (int32_t)direction_key((real[3]){f->d[0][k], f->d[1][k], f->d[2][k]}, desc->rcut);
    sort_neighbors(&r->sorter, f->r2_bits, desc->ties_by_direction ? r->directions : f->index,
                   r->length, squared_cutoff(desc->rcut));
}

/* Sorts `found`, and notes the nearest so far. */
static void sort_row(row *r) {
    order_found(r);
    const int32_t *order = r->sorter.order, *bits = r->found.r2_bits;
    for (int32_t rank = 0; rank < r->length && bits[order[rank]] == bits[order[0]]; ++rank)
        consider_as_nearest(r, order[rank]);
}

/* Returns the new length. */
__attribute__((noinline)) static int32_t drop_hopeless(row *r, int32_t length) {
    r->length = length;
    sort_row(r);
    int32_t kept = 0;
    for (int32_t rank = 0; rank < r->length; ++rank) {
        int32_t k = r->sorter.order[rank], type = r->found.type[k];
        if (is_selected(r->descriptor, type, r->by_type[type]++, rank)) {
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
    memset(r->by_type, 0, r->descriptor->ntypes * sizeof(int32_t));
    return kept;
}

/* A 31-bit key holds a section above the last 16 binades of r2. Anything nearer ties at 0. */
enum { SECTION_SHIFT = 27, MOST_KEYED_SECTIONS = 16 };

/* The usual case, in which sorting by section and r2 alone settles all: a short row from which
 * nothing was dropped, without ties. Returns false, having changed nothing, in any other. */
static bool fill_slots_directly(row *r) {
    const descriptor *desc = r->descriptor;
    const neighbors found = r->found, slots = r->slots;
    const int32_t length = r->length;
    if (length > LONGEST_ALL_PAIRS || desc->ntypes > MOST_KEYED_SECTIONS || r->nearest >= 0 ||
        (desc->selection == ENVMAT_SELECT_POOLED && length > desc->nnei))
        return false;
    bool mixed = desc->selection == ENVMAT_SELECT_MIXED;
    int32_t keys[LONGEST_ALL_PAIRS], step = mixed ? 0 : 1 << SECTION_SHIFT;
    int32_t lowest =
        (int32_t)(neighbor_key(squared_cutoff(desc->rcut), 0) >> 32) + 1 - (1 << SECTION_SHIFT);
    for (int32_t k = 0; k < length; ++k)
        keys[k] = MAX(found.r2_bits[k] - lowest, 0) + found.type[k] * step;
    if (!sort_distinct(&r->sorter, keys, length)) return false;

    for (int t = 0; t < desc->ntypes; ++t) {
        int32_t count = 0;
        for (int32_t k = 0; k < length; ++k)
            count += found.type[k] == t;
        r->by_type[t] = count;
    }
    const int32_t *order = r->sorter.order;
    for (int section = 0; section < desc->nsections; ++section) {
        int32_t count = mixed ? length : r->by_type[section], start = desc->section_start[section];
        int32_t kept = MIN(count, desc->section_start[section + 1] - start);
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
    const descriptor desc = *r->descriptor;
    const neighbors found = r->found, slots = r->slots;
    const int32_t *order = r->sorter.order;
    sort_row(r);
    int32_t *by_type = r->by_type, placed = 0, previous = -1;
    bool repeats = false;
    for (int32_t rank = 0, length = r->length; rank < length; ++rank) {
        int32_t k = order[rank], type = found.type[k], rank_in_type = by_type[type]++;
        if (!is_selected(&desc, type, rank_in_type, rank)) continue;
        repeats |= found.index[k] == previous;
        previous = found.index[k];
        int32_t slot = slot_of(&desc, type, rank_in_type, rank);
        if (slot < 0) continue;
        place_neighbor(r, &slots, slot, &found, k);
        ++placed;
    }
    r->placed = placed;
    if (may_repeat && repeats && !r->fault) r->fault = CAUSE_LIST_REPEAT;
    for (int t = 0; t < desc.ntypes; ++t)
        by_type[t] += r->dropped[t];
}

/* Whether `found` names an atom twice. The sorter's keys serve as a hash set. */
static bool has_repeats(const row *r) {
    int32_t *set = (int32_t *)r->sorter.keys;
    uint32_t size = 2 * (uint32_t)r->length;
    memset(set, 0xff, size * sizeof *set);
    for (int32_t k = 0; k < r->length; ++k) {
        int32_t index = r->found.index[k];
        uint32_t at = hash_place(index, size);
        for (; set[at] >= 0; at = at + 1 < size ? at + 1 : 0)
            if (set[at] == index) return true;
        set[at] = index;
    }
    return false;
}

/* Settles a row in which every neighbour has a slot, without sorting it. Returns false, having
 * changed nothing, for any other. */
static bool keep_all(row *r, bool may_repeat) {
    const descriptor *desc = r->descriptor;
    if (r->nearest >= 0 || r->length > desc->nnei || (may_repeat && has_repeats(r))) return false;
    bool fits = true;
    int32_t least = INT32_MAX;
    for (int32_t k = 0; k < r->length; ++k) {
        ++r->by_type[r->found.type[k]];
        least = MIN(r->found.r2_bits[k], least);
    }
    for (int t = 0; t < desc->ntypes; ++t)
        fits &= section_holds(desc, t, r->by_type[t]);
    if (!fits) {
        memset(r->by_type, 0, desc->ntypes * sizeof(int32_t));
        return false;
    }
    for (int32_t k = 0; k < r->length; ++k)
        if (r->found.r2_bits[k] == least) consider_as_nearest(r, k);
    r->placed = r->length;
    return true;
}

/* Lists the used slots in `found`, each with its section in place of its type. */
static void list_slots(row *r) {
    const descriptor *desc = r->descriptor;
    r->length = 0;
    for (int section = 0; section < desc->nsections; ++section)
        for (int slot = desc->section_start[section]; slot < desc->section_start[section + 1];
             ++slot) {
            if (r->slots.index[slot] < 0) continue;
            copy_neighbor(&r->found, r->length, &r->slots, slot);
            if (desc->selection != ENVMAT_SELECT_MIXED) r->found.type[r->length] = section;
            ++r->length;
        }
}

#endif
