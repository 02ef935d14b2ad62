/* One member's work on a block of centres: from their rows to energies and the force sink. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_MEMBER_H
#define ENVMAT_CPU_DEEPPOT_SE_MEMBER_H

#include "common/potential/inputs.h"
#include "cpu/deeppot_se/short_range.h"
#include "cpu/moments/angles.h"

/* Members take turns at this. */
typedef struct member_room {
    pair_list room[MOST_PARTS];     /* for the whole block */
    pair_list (*pairs)[MOST_PARTS]; /* each centre's, in that room */
    double (*R)[4], (*by_R)[4];     /* of one centre */
    angles angles;
    char *for_networks;
} member_room;

INLINE const packed_header *header_of(const member *m) {
    return m->packed;
}

static member_room carve_member_room(carver *from, const scratch_sizes *sizes) {
    const potential *p = sizes->potential;
    const int64_t slots = padded_slots(sizes->descriptor),
                  capacity = header_of(p->members)->capacity;
    size_t for_networks = 0;
    int nparts = 0;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m) {
        for_networks = MAX(header_of(m)->networks->scratch_bytes(m->packed), for_networks);
        nparts = MAX(m->model->nparts, nparts);
    }
    member_room s = {0};
    for (int k = 0; k < nparts; ++k)
        s.room[k] = carve_pairs(from, capacity * slots + LANES, p->nselectors > 0);
    s.pairs = carve(from, capacity, sizeof *s.pairs);
    s.R = carve(from, slots, sizeof *s.R);
    s.by_R = carve(from, slots + LANES, sizeof *s.by_R);
    s.angles.terms.R = carve(from, slots + ANGLES_AT_ONCE, sizeof *s.R);
    s.angles.terms.pieces = CARVE(from, int32_t, slots + ANGLES_AT_ONCE);
    s.angles.by_terms = carve(from, slots + ANGLES_AT_ONCE, sizeof *s.R);
    s.for_networks = CARVE(from, char, (int64_t)for_networks);
    return s;
}

/* Sound centres of one type. */
typedef struct row_block {
    int32_t type, count;
    kept_row *rows;
    block_centre *centres;
} row_block;

typedef struct member_run {
    const member *member;
    const force_sink *sink; /* its job says what the member must work out */
    const row_block *rows;
    member_room *room;
    const cpu_networks *networks;
    centre_block *block;
} member_run;

/* For a centre that is virtual (`value` 0) or at fault (NaN). */
static void blank_centre(const force_sink *sink, int64_t row, int64_t atom, double value) {
    sink->sums.atoms[atom].energy = value;
    if (isnan(value)) add_blank_share(sink, atom, value);
    blank_descriptor(sink->job, row, first_model(sink->job->potential)->ndescriptor, value, 0, 1);
}

static void embed_part(const member_run *run, int number) {
    const model_part *part = &run->member->model->parts[number];
    member_room *s = run->room;
    pair_list room = s->room[number];
    for (int32_t k = 0; k < run->rows->count; ++k) {
        s->pairs[k][number] =
            take_chosen(&room, &run->rows->rows[k], run->member->selector_of[number]);
        const used_slots slots = form_R(switching_of(part), s->pairs[k][number], s->R);
        if (part->kind != PART_ANGULAR) {
            run->networks->add(run->block, number, k, &slots);
            continue;
        }
        aim_angles(&s->angles, part, run->rows->type, slots);
        for (int32_t j = 0; j < slots.count;) {
            j = list_angles(&s->angles, j);
            run->networks->add(run->block, number, k, &s->angles.terms);
        }
    }
}

/* Adds `weight` times the forces that come through one part of centre `k`. */
static void pull_part(const member_run *run, int number, int32_t k, double weight) {
    const model_part *part = &run->member->model->parts[number];
    const kept_row *row = &run->rows->rows[k];
    member_room *s = run->room;
    const pair_list pairs = s->pairs[k][number];
    expect_shares(run->sink, row->first_atom, pairs.index, pairs.count);
    const used_slots slots = form_R(switching_of(part), pairs, s->R);
    if (part->kind == PART_ANGULAR) {
        aim_angles(&s->angles, part, run->rows->type, slots);
        memset(s->by_R, 0, slots.count * sizeof *s->by_R);
        for (int32_t j = 0, end; j < slots.count; j = end) {
            end = list_angles(&s->angles, j);
            run->networks->pull(run->block, number, k, &s->angles.terms, false, s->angles.by_terms);
            pull_angles(&s->angles, j, end, s->by_R);
        }
    } else {
        run->networks->pull(run->block, number, k, &slots, true, s->by_R);
    }
    for (int32_t n = 0; n < slots.count && weight != 1; ++n)
        *(double_quad *)s->by_R[n] *= weight;
    add_pair_forces(run->sink, switching_of(part), pairs, s->by_R, row->first_atom, row->index);
}

static void settle_centre(const member_run *run, int32_t k, bool pulls) {
    const envmat_model *model = run->member->model;
    const block_centre *centre = &run->rows->centres[k];
    const kept_row *row = &run->rows->rows[k];
    const table_row table = {run->member, run->rows->type, row};
    const table_blend blend = blend_row(&table, centre->energy);
    const int64_t atom = row->first_atom + row->index;
    if (!isfinite(blend.energy)) {
        report_fault(run->sink->self, CAUSE_ENERGY,
                     (atom_pair){centre->frame, row->index, row->nearest});
        blank_centre(run->sink, centre->row, atom, NAN);
        return;
    }
    run->sink->sums.atoms[atom].energy = blend.energy;
    for (int number = 0; number < model->nparts && pulls; ++number)
        if (choice_of(model, number)) pull_part(run, number, k, 1 - blend.share);
    if (blend.share > 0 && wants_forces(run->sink->job))
        add_table_forces(run->sink, &table, &blend);
}

static void run_member(const member *m, const force_sink *sink, const row_block *rows,
                       member_room *room, bool first_pass) {
    const job *job = sink->job;
    const cpu_networks *networks = header_of(m)->networks;
    const member_run run = {
        m,    sink,     rows,
        room, networks, networks->begin(m->packed, rows->type, rows->count, room->for_networks)};
    for (int number = 0; number < m->model->nparts; ++number)
        if (choice_of(m->model, number)) embed_part(&run, number);
    bool pulls = networks->fit(run.block, job, rows->centres,
                               first_pass && has(job, OUT_DESCRIPTOR), wants_forces(job));
    for (int32_t k = 0; k < rows->count; ++k)
        settle_centre(&run, k, pulls);
}

#endif
