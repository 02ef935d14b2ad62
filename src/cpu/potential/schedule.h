/* The batch's rows in order of type, and how workers share them out in blocks. */
#ifndef ENVMAT_CPU_POTENTIAL_SCHEDULE_H
#define ENVMAT_CPU_POTENTIAL_SCHEDULE_H

#include "cpu/cpu.h"
#include "cpu/potential/engine.h"

/* Rows whose atom has no type of the model form one more class, after the types. */
typedef struct row_order {
    int64_t *rows;
    int64_t *starts; /* [ntypes + 2]: of each class in `rows` */
} row_order;

INLINE row_order carve_order(carver *from, const scratch_sizes *sizes) {
    row_order o;
    o.rows = CARVE(from, int64_t, sizes->natoms);
    o.starts = CARVE(from, int64_t, sizes->descriptor->ntypes + 3);
    return o;
}

/* Moves each row's class on in `cursors`, and lists the row there unless `rows` is null. */
INLINE void deal_rows(const job *job, int64_t *cursors, int64_t *rows) {
    uint32_t ntypes = job->descriptor.ntypes;
    for (int64_t f = 0; f < job->layout.nframes; ++f) {
        frame_span frame = frame_at(&job->layout, f);
        view atype = frame_input(job, &frame, IN_ATYPE);
        for (int32_t i = 0; i < frame.nrows; ++i) {
            int64_t place = cursors[MIN((uint32_t)read_type(&atype, i), ntypes)]++;
            if (rows) rows[place] = frame.first_row + i;
        }
    }
}

/* If `merged`, all types then count as the first class. */
static void order_rows(const job *job, const row_order *o, bool merged) {
    int32_t classes = job->descriptor.ntypes + 1;
    memset(o->starts, 0, (classes + 2) * sizeof *o->starts);
    deal_rows(job, o->starts + 2, NULL);
    for (int32_t t = 0; t < classes; ++t)
        o->starts[t + 2] += o->starts[t + 1];
    deal_rows(job, o->starts + 1, o->rows);
    for (int32_t t = 1; t < classes - 1 && merged; ++t)
        o->starts[t] = o->starts[classes - 1];
}

/* A class is cut into units that fill whole vectors. A share is a run of units that fits a block,
 * and there are equally many shares for each worker. One that spans types takes a block for each.
 */
typedef struct schedule {
    const int64_t *starts;
    int64_t unit_rows, units, shares;
    int64_t singles; /* further units, each a share of its own, so that workers end together */
} schedule;

/* Products run best on pairs of vectors, which are the unit if each worker gets this many. */
enum { PAIRS_FOR_BALANCE = 8, SINGLES_EACH = 2 };

INLINE int64_t units_of(const schedule *s, int32_t type) {
    return divide_up(s->starts[type + 1] - s->starts[type], s->unit_rows);
}

INLINE schedule cut_into_units(const row_order *o, int32_t ntypes, int64_t unit_rows) {
    schedule s = {o->starts, unit_rows, 0, 1, 0};
    for (int32_t type = 0; type <= ntypes; ++type)
        s.units += units_of(&s, type);
    return s;
}

INLINE schedule make_schedule(const worker *self, const row_order *o, const packed_header *packed) {
    const job *job = self->call->job;
    int64_t pair = 2 * packed->lanes;
    bool plenty = job->layout.nrows >= PAIRS_FOR_BALANCE * pair * self->count;
    int32_t ntypes = job->descriptor.ntypes;
    schedule s = cut_into_units(o, ntypes, MIN(plenty ? pair : packed->lanes, packed->capacity));
    if (plenty && self->count > 1) s.singles = SINGLES_EACH * (int64_t)self->count;
    s.units -= s.singles;
    int64_t units = MAX(s.units, 1); /* a batch may have ghosts alone */
    s.shares = divide_up(units, packed->capacity / s.unit_rows * self->count) * self->count;
    if (s.singles) return s;
    /* Each block reads all the weights. So if it makes no share larger, none spans types. */
    schedule whole = cut_into_units(o, ntypes, s.unit_rows * divide_up(units, s.shares));
    whole.shares = MAX(whole.units, 1);
    return whole.shares <= s.shares ? whole : s;
}

/* The units of a share that no worker has taken in this pass. Returns false when none is left. */
INLINE bool claim_share(const worker *self, const schedule *s, int pass, range *units) {
    int64_t share = atomic_fetch_add_explicit(&self->call->claimed[pass], 1, memory_order_relaxed);
    if (share >= s->shares) {
        int64_t single = s->units + share - s->shares;
        *units = (range){single, single + 1};
        return share < s->shares + s->singles;
    }
    int64_t each = s->units / s->shares, larger = s->units % s->shares;
    units->first = share * each + MIN(share, larger);
    units->end = units->first + each + (share < larger);
    return true;
}

/* Takes the leading units that are of one class off `units`, and returns their places in the
 * order. */
INLINE range next_block(const schedule *s, range *units, int32_t *type) {
    int64_t first = units->first;
    for (*type = 0; first >= units_of(s, *type); ++*type)
        first -= units_of(s, *type);
    int64_t count = MIN(units->end - units->first, units_of(s, *type) - first);
    int64_t start = s->starts[*type] + first * s->unit_rows;
    units->first += count;
    return (range){start, MIN(start + count * s->unit_rows, s->starts[*type + 1])};
}

#endif
