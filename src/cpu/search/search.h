/* The search, as its consumers see it. All workers call fill_bins and meet at a barrier. Each then
 * calls seek_row and find_row for the rows that it takes, and reads its searcher's row. */
#ifndef ENVMAT_CPU_SEARCH_SEARCH_H
#define ENVMAT_CPU_SEARCH_SEARCH_H

#include "cpu/search/sources.h"

typedef struct searcher {
    const worker *self;
    const job *job;
    const bins *bins;
    frame_span frame;
    row row;
} searcher;

/* `own` is the worker's scratch, of which this takes what carve_row does. */
INLINE searcher open_searcher(const worker *self, const bins *b, carver *own, row_needs needs) {
    const job *job = self->call->job;
    searcher s = {.self = self, .job = job, .bins = b, .row = carve_row(own, &job->descriptor)};
    s.row.needs = needs;
    if (!needs.slots) s.row.needs.d = s.row.needs.labels = true;
    return s;
}

/* Moves to the frame of a row of the batch, and returns the centre's index there. */
INLINE int32_t seek_row(searcher *s, int64_t row) {
    if (row < s->frame.first_row || row >= s->frame.first_row + s->frame.nrows)
        s->frame = frame_of_row(&s->job->layout, row);
    return (int32_t)(row - s->frame.first_row);
}

/* Adds the row to the report, and finds the faults that its neighbours make. */
static void check_row(searcher *s, int32_t i) {
    const descriptor *desc = &s->job->descriptor;
    record *record = s->self->record;
    row *r = &s->row;
    int32_t total = 0;
    for (int t = 0; t < desc->ntypes; ++t) {
        total += r->by_type[t];
        record->max_by_type[t] = MAX(r->by_type[t], record->max_by_type[t]);
    }
    record->summary.max_neighbors = MAX(total, record->summary.max_neighbors);
    r->cut = r->placed < total && !desc->open_rows;
    r->overflows = r->placed < total && desc->open_rows;
    record->summary.cut_rows += r->cut;
    atom_pair pair = {s->frame.index, i, r->nearest};
    if (total) {
        note_pair(&record->summary, r->nearest_r2, pair);
        if (!r->fault && coincident(r->nearest_r2, desc->protection)) r->fault = CAUSE_COINCIDENT;
        if (!r->fault && desc->strict && r->cut) r->fault = CAUSE_CUT;
    }
    if (r->fault) report_fault(s->self, r->fault, pair);
}

/* Returns the type of centre `i`; or VIRTUAL_ATOM or FAULTY_ATOM, which have no row. */
static inline int32_t find_row(searcher *s, int32_t i) {
    const job *job = s->job;
    const atom *atoms = s->bins->atoms + s->frame.first_atom;
    row *r = &s->row;
    if (atoms[i].id < 0) return atoms[i].id;
    bool listed = job->source == FROM_CANDIDATES;
    begin_row(r);
    if (listed) {
        candidate_row candidates = candidates_of(job, s->frame.first_row + i);
        if (candidates.listing == ROW_OMITTED) return VIRTUAL_ATOM;
        filter_row(r, job, atoms, s->frame.natoms, i, candidates);
    } else if (job->source == FROM_SEARCH) {
        search_row(r, s->bins, &s->frame, i);
    } else {
        take_slots(r, job, s->bins, &s->frame, i);
    }
    if (r->needs.slots || job->source == FROM_SLOTS || !keep_all(r, listed)) {
        if (job->source != FROM_SLOTS) fill_slots(r, listed);
        if (!r->needs.slots) list_slots(r);
    }
    check_row(s, i);
    return r->fault ? FAULTY_ATOM : atoms[i].id;
}

/* The shift of a slot of centre `i`, for a consumer of slots with labels. */
INLINE void slot_shift(const searcher *s, int32_t i, int slot, int32_t shift[3]) {
    const grid *g = &s->bins->frames[s->frame.index].grid;
    const home *homes = s->bins->homes + s->frame.first_atom;
    int32_t j = s->row.slots.index[slot];
    if (j < 0 || s->job->source == FROM_CANDIDATES)
        shift[0] = shift[1] = shift[2] = 0;
    else if (s->job->source == FROM_SLOTS)
        given_shift(s->job, g->periodic, s->frame.first_row + i, slot, shift);
    else
        decode_shift(g, (uint32_t)s->row.slots.image[slot], &homes[i], &homes[j], shift);
}

#endif
