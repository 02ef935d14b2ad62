/* The three sources of a centre's neighbours. */
#ifndef ENVMAT_CPU_SEARCH_SOURCES_H
#define ENVMAT_CPU_SEARCH_SOURCES_H

#include "cpu/interleave.h"
#include "cpu/search/bins.h"
#include "cpu/search/lines.h"
#include "cpu/search/select.h"

INLINE bool is_full(const row *r, int32_t length) {
    return length > r->capacity - LANES;
}

/* Adds those of the `offered` lanes that are within rcut to a row that is not full, and returns its
 * new length. */
INLINE int32_t keep_within(row *r, int32_t length, real rcut2, const wide d[3], wide_int index,
                           wide_int type, int32_t image, unsigned offered) {
    wide r2 = SQUARED_LENGTH(d);
    unsigned lanes = offered & lanes_at_most(r2, wide_splat(rcut2));
    const neighbors *to = &r->found;
    for (int c = 0; c < 3; ++c)
        compress(to->d[c] + length, d[c], lanes);
    compress_ints(to->r2_bits + length, (wide_int) __builtin_convertvector(r2, wide_float), lanes);
    compress_ints(to->index + length, index, lanes);
    compress_ints(to->type + length, type, lanes);
    if (r->needs.labels) *(wide_int *)(to->image + length) = int_splat(image);
    return length + __builtin_popcount(lanes);
}

typedef struct centre {
    const frame_span *frame;
    const grid *grid;
    const home *home;
    atom atom;
    int32_t index;
    shifting shifting;
} centre;

/* A run that is not empty, ready to be scanned. */
typedef struct listed_run {
    real image[3], translation[3]; /* the second only if shifting is BY_RUN */
    int32_t first, count, tag;
    int32_t itself; /* the index to leave out */
    int32_t code;
} listed_run;

enum { RUNS_AT_ONCE = 32 };

/* For a row that has just overflowed; common/search/selection.h says why. */
__attribute__((noinline)) static bool finds_twin(row *r, const bins *b, const centre *c) {
    const atom *atoms = b->atoms + c->frame->first_atom;
    const double protection = r->descriptor->protection;
    for (int k = 0; k < TWIN_TRIES && !coincident(r->nearest_r2, protection); ++k) {
        const int32_t j = twin_candidate(c->index, r->twin_tries++, c->frame->natoms);
        const real r2 = plain_r2(&atoms[j], &c->atom);
        if (j != c->index && atoms[j].id >= 0 && coincident(r2, protection)) note_nearest(r, r2, j);
    }
    if (coincident(r->nearest_r2, protection)) r->fault = CAUSE_COINCIDENT;
    return r->fault;
}

/* One loop takes all runs, and moves from one to the next without a branch to mispredict. */
INLINE void scan_runs(row *r, const bins *b, const centre *c, const listed_run *span,
                      const listed_run *end, shifting how) {
    real rcut2 = squared_cutoff(r->descriptor->rcut), cell[3][3];
    memcpy(cell, c->grid->cell, sizeof cell);
    int32_t length = r->length;
    for (int32_t done = 0; span < end;) {
        if (is_full(r, length)) {
            length = drop_hopeless(r, length);
            if (finds_twin(r, b, c)) break;
        }
        int64_t place = c->frame->first_atom + span->first + done;
        int32_t left = span->count - done;
        wide d[3], shift[3];
        for (int k = 0; k < 3 && how != BY_RUN; ++k)
            shift[k] = span->image[k] - *(const wide *)(b->wrap[k] + place);
        for (int k = 0; k < 3; ++k) {
            wide to = *(const wide *)(b->x[k] + place);
            if (how == BY_ATOM)
                d[k] = DISPLACEMENT(to, c->atom.x[k], shift, cell, k);
            else if (how == BY_ATOM_ALONG_AXES) /* the same bits: the other terms are zeros */
                d[k] = (to - c->atom.x[k]) + shift[k] * cell[k][k];
            else
                d[k] = (to - c->atom.x[k]) + span->translation[k];
        }
        wide_int index = *(const wide_int *)(b->index + place);
        wide_int tagged = *(const wide_int *)(b->tagged_type + place);
        unsigned offered = first_lanes(left) & ~lanes_equal(index, span->itself) &
                           lanes_equal(tagged >> TAG_SHIFT, span->tag);
        length = keep_within(r, length, rcut2, d, index, tagged & TYPE_MASK, span->code, offered);
        done = (done + LANES) & -(left > LANES);
        span += left <= LANES;
    }
    r->length = length;
}

static void scan_listed(row *r, const bins *b, const centre *c, const listed_run *runs, int count) {
    if (c->shifting == BY_RUN)
        scan_runs(r, b, c, runs, runs + count, BY_RUN);
    else if (c->shifting == BY_ATOM_ALONG_AXES)
        scan_runs(r, b, c, runs, runs + count, BY_ATOM_ALONG_AXES);
    else
        scan_runs(r, b, c, runs, runs + count, BY_ATOM);
}

INLINE listed_run list_run(const row *r, const centre *c, run span) {
    listed_run listed = {.first = span.first, .count = span.count, .tag = span.tag};
    for (int k = 0; k < 3; ++k)
        listed.image[k] = (real)(span.image[k] + c->home->wrap[k]);
    for (int k = 0; k < 3 && c->shifting == BY_RUN; ++k)
        listed.translation[k] = TRANSLATION(listed.image, c->grid->cell, k);
    listed.itself = span.image[0] | span.image[1] | span.image[2] ? -1 : c->index;
    if (r->needs.labels) listed.code = (int32_t)encode_image(c->grid, span.image);
    return listed;
}

static void search_row(row *r, const bins *b, const frame_span *frame, int32_t i) {
    const frame_state *state = &b->frames[frame->index];
    const centre c = {
        frame, &state->grid,   &b->homes[frame->first_atom + i], b->atoms[frame->first_atom + i],
        i,     state->shifting};
    const int32_t *starts = b->starts + directory_start(frame->first_atom, frame->index);
    steps across = steps_in_reach(c.grid, c.home, 0), up = steps_in_reach(c.grid, c.home, 1);
    listed_run runs[RUNS_AT_ONCE];
    int count = 0;
    for (int32_t step[2] = {across.first, up.first}; step[0] <= across.last;) {
        line_set lines;
        open_lines(&lines, c.grid, c.home, step, across, up);
        for (int n = 0; n < lines.count; ++n)
            for (line l = line_at(&lines, n); l.remaining > 0;) {
                runs[count] = list_run(r, &c, next_run(c.grid, starts, &l));
                count += runs[count].count > 0;
                if (count < RUNS_AT_ONCE) continue;
                scan_listed(r, b, &c, runs, count);
                if (r->fault) return;
                count = 0;
            }
    }
    scan_listed(r, b, &c, runs, count);
}

_Static_assert(sizeof(atom) == 4 * sizeof(real) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "atoms are loaded as records");

enum { ENTRIES_AT_ONCE = 256 };

/* Copies the entries' indices, and pads them to whole vectors. The centre `i`, which the filter
 * leaves out, stands in for any outside the frame. Returns whether there was none. */
INLINE bool check_entries(uint32_t *restrict indices, const int32_t *entries, int32_t count,
                          uint32_t mask, uint32_t natoms, uint32_t i) {
    uint32_t outside = 0;
    for (int32_t k = 0; k < count; ++k) {
        uint32_t j = (uint32_t)entries[k] & mask;
        outside |= j >= natoms;
        indices[k] = j < natoms ? j : i;
    }
    *(wide_int *)(indices + count) = int_splat((int32_t)i);
    return !outside;
}

INLINE void filter_indices(row *r, const atom *atoms, int32_t i, const uint32_t *indices,
                           int32_t count) {
    const atom own = atoms[i];
    real rcut2 = squared_cutoff(r->descriptor->rcut);
    int32_t length = r->length;
    for (int32_t first = 0; first < count; first += LANES) {
        /* Loading each index again is cheaper than taking it out of the vector. */
        const volatile uint32_t *each = indices + first;
        const real *others[LANES];
        for (int lane = 0; lane < LANES; ++lane) /* check_entries has padded them with a vector */
            others[lane] = (const real *)&atoms[each[lane]]; /* NOLINT(*.ArraySubscript) */
        wide records[4], d[4];
        for (int part = 0; part < 4; ++part)
            records[part] = load_records(others, part);
        deinterleave(records, 4, d);
        for (int k = 0; k < 3; ++k)
            d[k] -= own.x[k];
        wide_int index = *(const wide_int *)(indices + first);
        wide_int type = __builtin_convertvector((wide_mask)d[3], wide_int); /* its low half */
        unsigned offered = ~lanes_equal(index, i) & lanes_equal(type >> 31, 0);
        if (is_full(r, length)) length = drop_hopeless(r, length);
        length = keep_within(r, length, rcut2, d, index, type, 0, offered);
    }
    r->length = length;
}

static void filter_row(row *r, const job *job, const atom *atoms, int32_t natoms, int32_t i,
                       candidate_row candidates) {
    if (candidates.listing == ROW_MALFORMED) r->fault = CAUSE_LIST_ROW;
    for (int32_t left = candidates.count; left > 0; left -= ENTRIES_AT_ONCE) {
        uint32_t indices[ENTRIES_AT_ONCE + LANES];
        int32_t count = MIN(left, ENTRIES_AT_ONCE);
        if (!check_entries(indices, candidates.entries + (candidates.count - left), count,
                           job->list.mask, natoms, i))
            r->fault = CAUSE_LIST_INDEX;
        filter_indices(r, atoms, i, indices, count);
    }
}

static void take_slots(row *r, const job *job, const bins *b, const frame_span *frame, int32_t i) {
    const atom *atoms = b->atoms + frame->first_atom;
    const grid *g = &b->frames[frame->index].grid;
    int64_t row = frame->first_row + i;
    clear_slots(r);
    for (int slot = 0; slot < job->descriptor.nnei; ++slot) {
        int64_t j = read_integer(&job->arrays[IN_NLIST], row, slot);
        if (j < -1 || j >= frame->natoms) r->fault = CAUSE_LIST_INDEX;
        if (j < 0 || j >= frame->natoms || atoms[j].id < 0) continue;
        real d[3];
        slot_displacement(job, g, row, slot, &atoms[j], &atoms[i], d);
        for (int k = 0; k < 3; ++k)
            r->slots.d[k][slot] = d[k];
        r->slots.index[slot] = (int32_t)j;
        r->slots.type[slot] = atoms[j].id;
        ++r->placed;
        real r2 = SQUARED_LENGTH(d);
        if (!(r2 <= squared_cutoff(job->descriptor.rcut))) continue;
        ++r->by_type[atoms[j].id];
        note_nearest(r, r2, (int32_t)j);
    }
}

#endif
