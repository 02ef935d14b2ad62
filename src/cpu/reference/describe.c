/* The environment matrix, by trying every pair and every image. */
#include "cpu/reference/geometry.h"

#include <stdlib.h>

typedef struct neighbor {
    uint64_t key;
    real d[3], r2;
    int32_t index, type, shift[3];
    int32_t slot; /* -1 if it has none */
} neighbor;

_Static_assert(sizeof(neighbor) <= NEIGHBOR_BYTES, "the scratch must hold a neighbor");

typedef struct row {
    const geometry *g;
    int32_t centre;
    neighbor *list, nearest;
    int32_t length;
    int32_t total, by_type[MAX_TYPES]; /* within rcut */
    fault_cause fault;
} row;

static neighbor measure(const row *r, int32_t j, const int32_t shift[3]) {
    neighbor n = {.index = j, .type = type_of(r->g, j), .shift = {shift[0], shift[1], shift[2]}};
    real s[3] = {(real)shift[0], (real)shift[1], (real)shift[2]};
    for (int c = 0; c < 3; ++c)
        n.d[c] = DISPLACEMENT(position(r->g, j, c), position(r->g, r->centre, c), s, r->g->cell, c);
    n.r2 = SQUARED_LENGTH(n.d);
    n.key = neighbor_key(n.r2, (uint32_t)j);
    return n;
}

static bool count_if_within(row *r, const neighbor *n) {
    if (!(n->r2 <= squared_cutoff(r->g->job->model.rcut))) return false;
    if (!r->total || n->key < r->nearest.key) r->nearest = *n;
    ++r->total;
    ++r->by_type[n->type];
    return true;
}

static int compare(const void *first, const void *second) {
    const neighbor *a = first, *b = second;
    if (a->key != b->key) return a->key < b->key ? -1 : 1;
    for (int k = 0; k < 3; ++k)
        if (a->shift[k] != b->shift[k]) return a->shift[k] < b->shift[k] ? -1 : 1;
    return 0;
}

/* Gives slots to the neighbours, and keeps those that can still matter. */
static void select_nearest(row *r) {
    const model *m = &r->g->job->model;
    qsort(r->list, (size_t)r->length, sizeof *r->list, compare);
    int32_t filled[MAX_TYPES], kept = 0;
    memset(filled, 0, m->nsections * sizeof *filled);
    for (int k = 0; k < r->length; ++k) {
        neighbor n = r->list[k];
        int section = m->selection == ENVMAT_SELECT_MIXED ? 0 : n.type;
        n.slot = m->section_start[section] + filled[section]++;
        if (n.slot >= m->section_start[section + 1]) n.slot = -1;
        if (m->selection == ENVMAT_SELECT_POOLED ? k < m->nnei : n.slot >= 0) r->list[kept++] = n;
    }
    r->length = kept;
}

static void consider(row *r, int32_t j, const int32_t shift[3]) {
    if (j == r->centre && !shift[0] && !shift[1] && !shift[2]) return;
    neighbor n = measure(r, j, shift);
    if (!count_if_within(r, &n)) return;
    if (r->length == reference_capacity(&r->g->job->model)) select_nearest(r);
    r->list[r->length++] = n;
}

static void search(row *r, int32_t natoms) {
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
        for (s[0] = low[0]; s[0] <= high[0]; ++s[0])
            for (s[1] = low[1]; s[1] <= high[1]; ++s[1])
                for (s[2] = low[2]; s[2] <= high[2]; ++s[2])
                    consider(r, j, s);
    }
    select_nearest(r);
}

static void filter(row *r, candidate_row candidates, int32_t natoms) {
    if (candidates.listing == ROW_MALFORMED) r->fault = CAUSE_LIST_ROW;
    for (int32_t k = 0; k < candidates.count; ++k) {
        uint32_t j = (uint32_t)candidates.entries[k] & r->g->job->list.mask;
        if (j >= (uint32_t)natoms)
            r->fault = CAUSE_LIST_INDEX;
        else if (is_sound(r->g, (int32_t)j))
            consider(r, (int32_t)j, (const int32_t[3]){0, 0, 0});
    }
    select_nearest(r);
    for (int k = 1; k < r->length && !r->fault; ++k)
        if (r->list[k].index == r->list[k - 1].index) r->fault = CAUSE_LIST_REPEAT;
}

static void take_slots(row *r, int64_t index, int32_t natoms) {
    const job *job = r->g->job;
    for (int slot = 0; slot < job->model.nnei; ++slot) {
        int64_t j = read_integer(&job->arrays[IN_NLIST], index, slot);
        if (j < -1 || j >= natoms) r->fault = CAUSE_LIST_INDEX;
        if (j < 0 || j >= natoms || !is_sound(r->g, (int32_t)j)) continue;
        int32_t shift[3] = {0, 0, 0};
        for (int k = 0; k < 3; ++k)
            if (r->g->periodic >> k & 1)
                shift[k] = (int32_t)read_integer(&job->arrays[IN_SHIFT], index, 3 * slot + k);
        neighbor n = measure(r, (int32_t)j, shift);
        n.slot = slot;
        count_if_within(r, &n);
        r->list[r->length++] = n;
    }
}

static void write_row(const row *r, int64_t index, double sums[ENVMAT_STATISTICS_WIDTH]) {
    const job *job = r->g->job;
    int ncol = job->model.ncol, type = type_of(r->g, r->centre);
    clear_row(job, index, 0);
    for (int k = 0; k < job->model.nnei * ncol; ++k)
        put(job, OUT_EM, index, k, -get(job, IN_DAVG, type, k, 0) / get(job, IN_DSTD, type, k, 1));
    sums[SUM_ROWS] += 1;
    for (const neighbor *n = r->list; n < r->list + r->length; ++n) {
        if (n->slot < 0) continue;
        field f[FIELDS];
        slot_fields(&job->model, n->d, f);
        for (int c = 0; c < ncol; ++c) {
            int k = n->slot * ncol + c;
            double deviation = get(job, IN_DSTD, type, k, 1);
            put(job, OUT_EM, index, k, (f[c].value - get(job, IN_DAVG, type, k, 0)) / deviation);
            for (int a = 0; a < 3; ++a)
                put(job, OUT_EM_DERIV, index, 3 * k + a, -f[c].gradient[a] / deviation);
        }
        for (int c = 0; c < 4; ++c) {
            sums[c ? SUM_ANGULAR : SUM_RADIAL] += f[c].value;
            sums[c ? SUM_ANGULAR_SQUARED : SUM_RADIAL_SQUARED] += f[c].value * f[c].value;
        }
        for (int a = 0; a < 3; ++a) {
            put(job, OUT_RIJ, index, 3 * n->slot + a, n->d[a]);
            put(job, OUT_SHIFT, index, 3 * n->slot + a, n->shift[a]);
        }
        put(job, OUT_NLIST, index, n->slot, n->index);
        put(job, OUT_NTYPE, index, n->slot, n->type);
        put(job, OUT_SW, index, n->slot, f[SWITCH_FIELD].value);
    }
}

/* Adds the row to the report, and finds the faults that its neighbours make. */
static void judge_row(row *r, int64_t frame, record *record) {
    const model *m = &r->g->job->model;
    int32_t placed = 0;
    for (int k = 0; k < r->length; ++k)
        placed += r->list[k].slot >= 0;
    record->summary.cut_rows += placed < r->total;
    record->summary.max_neighbors = MAX(record->summary.max_neighbors, r->total);
    for (int t = 0; t < m->ntypes; ++t)
        record->max_by_type[t] = MAX(record->max_by_type[t], r->by_type[t]);
    if (!r->total) return;
    note_pair(&record->summary, r->nearest.r2, (atom_pair){frame, r->centre, r->nearest.index});
    if (!r->fault && sqrt(r->nearest.r2) + m->protection < MIN_SEPARATION)
        r->fault = CAUSE_COINCIDENT;
    if (!r->fault && m->strict && placed < r->total) r->fault = CAUSE_CUT;
}

fault_cause VARIANT(evm_reference_describe)(const job *job, const frame_span *frame,
                                            const reference_scratch *scratch, record *record) {
    geometry g = geometry_of(job, frame);
    summary faults = {0};
    note_fault(&faults, g.fault, (atom_pair){frame->index, -1, -1});
    double sums[MAX_TYPES][ENVMAT_STATISTICS_WIDTH];
    memset(sums, 0, job->model.ntypes * sizeof sums[0]);

    for (int32_t i = 0; i < frame->natoms; ++i) {
        row r = {.g = &g, .centre = i, .list = scratch->neighbors};
        r.fault = g.fault ? g.fault : atom_fault(&g, i);
        int64_t index = frame->first_row + i;
        if (i < frame->nrows) {
            bool active = !r.fault && type_of(&g, i) >= 0;
            if (active && job->source == FROM_CANDIDATES) {
                candidate_row candidates = candidates_of(job, index);
                active = candidates.listing != ROW_OMITTED;
                filter(&r, candidates, frame->natoms);
            }
            if (active && job->source == FROM_SEARCH) search(&r, frame->natoms);
            if (active && job->source == FROM_SLOTS) take_slots(&r, index, frame->natoms);
            judge_row(&r, frame->index, record);
            if (active && !r.fault)
                write_row(&r, index, sums[type_of(&g, i)]);
            else
                clear_row(job, index, r.fault ? NAN : 0);
        }
        note_fault(&faults, r.fault, (atom_pair){frame->index, i, r.nearest.index});
    }

    for (int t = 0; t < job->model.ntypes && has(job, OUT_STATISTICS) && !faults.fault; ++t)
        for (int k = 0; k < ENVMAT_STATISTICS_WIDTH; ++k)
            ((double *)row_at(&job->arrays[OUT_STATISTICS], t))[k] += sums[t][k];
    note_fault(&record->summary, faults.fault, faults.fault_at);
    return faults.fault;
}
