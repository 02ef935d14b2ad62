/* A centre's neighbours, by trying every pair and every image. */
#ifndef ENVMAT_REFERENCE_SEARCH_H
#define ENVMAT_REFERENCE_SEARCH_H

#include "reference/geometry.h"

#include <stdlib.h>

typedef struct neighbor {
    real d[3], r2;
    uint32_t tie; /* orders those whose r2 is the same in float32 */
    int32_t index, type, shift[3];
    int32_t slot; /* -1 if it has none */
} neighbor;

_Static_assert(sizeof(neighbor) <= NEIGHBOR_BYTES, "the scratch must hold a neighbor");

typedef struct row {
    const geometry *g;
    int32_t centre;
    neighbor *list, nearest;
    int32_t length;
    int32_t room_for_all; /* if not 0, the row has no slots, and keeps up to so many neighbours */
    int32_t total, by_type[MAX_TYPES]; /* within rcut */
    bool cut;
    fault_cause fault;
} row;

/* An atom as the centre sees it, before any shift. */
typedef struct other_atom {
    int32_t index, type;
    real d[3];
} other_atom;

static inline other_atom look_at(const row *r, int32_t j) {
    other_atom o = {.index = j, .type = type_of(r->g, j)};
    for (int c = 0; c < 3; ++c)
        o.d[c] = position(r->g, j, c) - position(r->g, r->centre, c);
    return o;
}

INLINE real shifted(const geometry *g, const other_atom *o, const int32_t shift[3], int c) {
    return o->d[c] + (((real)shift[0] * g->cell[0][c] + (real)shift[1] * g->cell[1][c]) +
                      (real)shift[2] * g->cell[2][c]);
}

static inline neighbor measure(const row *r, const other_atom *o, const int32_t shift[3]) {
    neighbor n = {.index = o->index, .type = o->type, .shift = {shift[0], shift[1], shift[2]}};
    for (int c = 0; c < 3; ++c)
        n.d[c] = shifted(r->g, o, shift, c);
    n.r2 = square_of(n.d);
    return n;
}

/* docs/definitions.md has the rule. */
static inline uint32_t tie_of(const descriptor *desc, const neighbor *n) {
    if (!desc->ties_by_direction) return (uint32_t)n->index;
    const double along =
        n->d[0] * 0.7548776662466927 + n->d[1] * 0.5698402909980532 + n->d[2] * 0.3183098861837907;
    return (uint32_t)ldexp(1 + fmin(fmax(along / desc->rcut, -1), 1), 29);
}

static inline bool count_if_within(row *r, const neighbor *n) {
    if (!is_within(n->d, r->g->job->descriptor.rcut)) return false;
    const float own = (float)n->r2, least = (float)r->nearest.r2;
    if (!r->total || own < least || (own == least && n->index < r->nearest.index)) r->nearest = *n;
    ++r->total;
    ++r->by_type[n->type];
    return true;
}

static inline int compare(const void *first, const void *second) {
    const neighbor *a = first, *b = second;
    if ((float)a->r2 != (float)b->r2) return a->r2 < b->r2 ? -1 : 1;
    if (a->tie != b->tie) return a->tie < b->tie ? -1 : 1;
    if (a->index != b->index) return a->index < b->index ? -1 : 1;
    for (int k = 0; k < 3; ++k)
        if (a->shift[k] != b->shift[k]) return a->shift[k] < b->shift[k] ? -1 : 1;
    return 0;
}

/* Gives slots to the neighbours, and keeps those that can still matter. */
static inline void select_nearest(row *r) {
    const descriptor *desc = &r->g->job->descriptor;
    qsort(r->list, (size_t)r->length, sizeof *r->list, compare);
    if (r->room_for_all) return;
    int32_t filled[MAX_TYPES], kept = 0;
    memset(filled, 0, desc->nsections * sizeof *filled);
    for (int k = 0; k < r->length; ++k) {
        neighbor n = r->list[k];
        int section = desc->selection == ENVMAT_SELECT_MIXED ? 0 : n.type;
        n.slot = desc->section_start[section] + filled[section]++;
        if (n.slot >= desc->section_start[section + 1]) n.slot = -1;
        if (desc->selection == ENVMAT_SELECT_POOLED ? k < desc->nnei : n.slot >= 0)
            r->list[kept++] = n;
    }
    r->length = kept;
}

static inline void consider(row *r, const other_atom *o, const int32_t shift[3]) {
    if (o->index == r->centre && !shift[0] && !shift[1] && !shift[2]) return;
    neighbor n = measure(r, o, shift);
    if (!count_if_within(r, &n)) return;
    n.tie = tie_of(&r->g->job->descriptor, &n);
    if (!r->room_for_all && r->length == reference_capacity(&r->g->job->descriptor))
        select_nearest(r);
    if (!r->room_for_all || r->length < r->room_for_all) r->list[r->length++] = n;
}

/* Most images are, and this is quick to see. */
INLINE bool is_far_off(const geometry *g, const other_atom *o, const int32_t shift[3]) {
    for (int c = 0; c < 3; ++c)
        if (fabs((double)shifted(g, o, shift, c)) > 1.5 * g->job->descriptor.rcut) return true;
    return false;
}

static inline void search(row *r, int32_t natoms) {
    const geometry *g = r->g;
    for (int32_t j = 0; j < natoms; ++j) {
        if (!is_sound(g, j)) continue;
        /* One cell more than is needed on each side, whatever rounding does. */
        int32_t low[3] = {0, 0, 0}, high[3] = {0, 0, 0}, s[3];
        for (int k = 0; k < 3; ++k) {
            if (!(g->periodic >> k & 1)) continue;
            double apart = fraction(g, r->centre, k) - fraction(g, j, k);
            low[k] = (int32_t)ceil(apart - g->reach[k]) - 1;
            high[k] = (int32_t)floor(apart + g->reach[k]) + 1;
        }
        const other_atom o = look_at(r, j);
        for (s[0] = low[0]; s[0] <= high[0]; ++s[0])
            for (s[1] = low[1]; s[1] <= high[1]; ++s[1])
                for (s[2] = low[2]; s[2] <= high[2]; ++s[2])
                    if (!is_far_off(g, &o, s)) consider(r, &o, s);
    }
    select_nearest(r);
}

static inline void filter(row *r, candidate_row candidates, int32_t natoms) {
    if (candidates.listing == ROW_MALFORMED) r->fault = CAUSE_LIST_ROW;
    for (int32_t k = 0; k < candidates.count; ++k) {
        uint32_t j = (uint32_t)candidates.entries[k] & r->g->job->list.mask;
        if (j >= (uint32_t)natoms) r->fault = CAUSE_LIST_INDEX;
        if (j >= (uint32_t)natoms || !is_sound(r->g, (int32_t)j)) continue;
        const other_atom o = look_at(r, (int32_t)j);
        consider(r, &o, (const int32_t[3]){0, 0, 0});
    }
    select_nearest(r);
    for (int k = 1; k < r->length && !r->fault; ++k)
        if (r->list[k].index == r->list[k - 1].index) r->fault = CAUSE_LIST_REPEAT;
}

static inline void take_slots(row *r, int64_t index, int32_t natoms) {
    const job *job = r->g->job;
    for (int slot = 0; slot < job->descriptor.nnei; ++slot) {
        int64_t j = read_integer(&job->arrays[IN_NLIST], index, slot);
        if (j < -1 || j >= natoms) r->fault = CAUSE_LIST_INDEX;
        if (j < 0 || j >= natoms || !is_sound(r->g, (int32_t)j)) continue;
        int32_t shift[3] = {0, 0, 0};
        for (int k = 0; k < 3; ++k)
            if (r->g->periodic >> k & 1)
                shift[k] = (int32_t)read_integer(&job->arrays[IN_SHIFT], index, 3 * slot + k);
        const other_atom o = look_at(r, (int32_t)j);
        neighbor n = measure(r, &o, shift);
        n.slot = slot;
        n.tie = tie_of(&job->descriptor, &n);
        count_if_within(r, &n);
        r->list[r->length++] = n;
    }
}

/* Adds the row to the report, and finds the faults that its neighbours make. */
static inline void check_row(row *r, int64_t frame, record *record) {
    const descriptor *desc = &r->g->job->descriptor;
    int32_t placed = 0;
    for (int k = 0; k < r->length; ++k)
        placed += r->list[k].slot >= 0;
    r->cut = placed < r->total;
    record->summary.cut_rows += r->cut;
    record->summary.max_neighbors = MAX(record->summary.max_neighbors, r->total);
    for (int t = 0; t < desc->ntypes; ++t)
        record->max_by_type[t] = MAX(record->max_by_type[t], r->by_type[t]);
    if (!r->total) return;
    note_pair(&record->summary, r->nearest.r2, (atom_pair){frame, r->centre, r->nearest.index});
    if (!r->fault && sqrt(r->nearest.r2) + desc->protection < MIN_SEPARATION)
        r->fault = CAUSE_COINCIDENT;
    if (!r->fault && desc->strict && r->cut) r->fault = CAUSE_CUT;
}

/* Finds the neighbours of the row's atom, or its fault. Returns whether it is a centre that has
 * any. */
static inline bool search_row(row *r, const frame_span *frame) {
    const geometry *g = r->g;
    const job *job = g->job;
    r->fault = g->fault ? g->fault : atom_fault(g, r->centre);
    if (r->centre >= frame->nrows) return false;
    int64_t index = frame->first_row + r->centre;
    bool active = !r->fault && type_of(g, r->centre) >= 0;
    if (active && job->source == FROM_CANDIDATES) {
        candidate_row candidates = candidates_of(job, index);
        active = candidates.listing != ROW_OMITTED;
        filter(r, candidates, frame->natoms);
    }
    if (active && job->source == FROM_SEARCH) search(r, frame->natoms);
    if (active && job->source == FROM_SLOTS) take_slots(r, index, frame->natoms);
    return active;
}

/* The same, and checks the row. Returns whether it is a centre with a sound one. */
static inline bool find_row(row *r, const frame_span *frame, record *record) {
    const bool active = search_row(r, frame);
    if (r->centre < frame->nrows) check_row(r, frame->index, record);
    return active && !r->fault;
}

#endif
