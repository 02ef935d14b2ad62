/* A potential, from its networks as they were trained. Both modes get float64. */
#include "common/potential/ensemble.h"
#include "common/potential/inputs.h"
#include "models/potential.h"
#include "reference/search.h"
#include "reference/sums.h"

typedef struct model_scratch {
    model_neighbor *pairs;
    member_scratch members;
    char *plain;
} model_scratch;

static model_scratch carve_model(carver *from, const scratch_sizes *sizes) {
    const potential *p = sizes->potential;
    size_t plain = 0;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        plain = MAX(evm_plain_scratch_bytes(m->model), plain);
    model_scratch s;
    s.pairs = CARVE(from, model_neighbor, p->nnei);
    s.members = carve_members(from, sizes);
    s.plain = CARVE(from, char, (int64_t)plain);
    return s;
}

size_t evm_reference_model_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_model(&measure, sizes);
    return measure.used;
}

static double *optional_row(const job *job, int id, int64_t row) {
    return has(job, id) ? (double *)row_at(&job->arrays[id], row) : NULL;
}

/* Leaves in the row only those that have slots, nearest first. A slot counts for its section's
 * type, whatever the caller has put there. */
static void keep_placed(row *r) {
    const descriptor *desc = &r->g->job->descriptor;
    int32_t kept = 0;
    for (neighbor *n = r->list; n < r->list + r->length; ++n) {
        if (n->slot < 0) continue;
        if (desc->selection != ENVMAT_SELECT_MIXED)
            for (n->type = 0; n->slot >= desc->section_start[n->type + 1];)
                ++n->type;
        r->list[kept++] = *n;
    }
    r->length = kept;
    qsort(r->list, (size_t)kept, sizeof *r->list, compare);
}

/* Lists the row as the member sees it, and returns whether that cuts it. */
static bool choose_pairs(const row *r, const member *m, model_neighbor *pairs) {
    for (int32_t k = 0; k < r->length; ++k) {
        const neighbor *n = &r->list[k];
        pairs[k] = (model_neighbor){.d = {n->d[0], n->d[1], n->d[2]}, .type = n->type};
    }
    bool cut = false;
    for (int number = 0; number < MOST_CHOICES; ++number) {
        if (!choice_of(m->model, number)) continue;
        cut |= evm_choose_plainly(m->model, number, pairs, r->length);
        /* The caller's slots are used even beyond rcut. */
        for (int32_t k = 0; k < r->length && r->g->job->source == FROM_SLOTS; ++k)
            if (m->selector_of[number] == WHOLE_ROW) pairs[k].chosen |= 1U << number;
    }
    return cut;
}

/* Finds what the search cannot know of a sound row. */
static void check_centre(row *r, const frame_span *frame, model_neighbor *pairs, record *record) {
    const job *job = r->g->job;
    const potential *p = job->potential;
    bool cut = false;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        cut |= choose_pairs(r, m, pairs);
    record->summary.cut_rows += cut && !r->cut;
    if (cut && job->descriptor.strict)
        r->fault = CAUSE_CUT;
    else if (!has_finite_parameters(job, first_model(p)->fparam.count, first_model(p)->aparam.count,
                                    frame->index, frame->first_row + r->centre, 0, 1))
        r->fault = CAUSE_PARAMETER;
}

/* Returns the centre's energy, and adds to the sums. */
static double evaluate_row(const row *r, const frame_span *frame, const member *m,
                           const model_scratch *s, double (*sums)[12]) {
    const job *job = r->g->job;
    const int32_t i = r->centre, type = type_of(r->g, i);
    const int64_t index = frame->first_row + i;
    choose_pairs(r, m, s->pairs);
    double energy = evm_plain_energy(
        m->model, type, s->pairs, r->length, optional_row(job, IN_FPARAM, frame->index),
        optional_row(job, IN_APARAM, index), optional_row(job, OUT_DESCRIPTOR, index), s->plain);
    energy = evm_plain_pair_table(m->model, type, s->pairs, r->length, energy);
    for (int32_t k = 0; k < r->length && isfinite(energy); ++k) {
        const neighbor *n = &r->list[k];
        add_pair(sums, i, n->index, s->pairs[k].gradient, n->d);
        for (int ab = 0; ab < 9; ++ab) {
            sums[n->index][3 + ab] += s->pairs[k].shared[ab / 3] * n->d[ab % 3];
            sums[i][3 + ab] -= s->pairs[k].shared[ab / 3] * n->d[ab % 3];
        }
    }
    return energy;
}

/* Writes the job's results from one member, and notes its faults. */
static void run_member(const job *job, const frame_span *frame, const member *m,
                       const reference_scratch *scratch, const model_scratch *s, record *record,
                       summary *faults) {
    double(*sums)[12] = (double(*)[12])scratch->sums, total = 0;
    memset(sums, 0, frame->natoms * sizeof sums[0]);
    geometry g = geometry_of(job, frame);
    note_fault(faults, g.fault, (atom_pair){frame->index, -1, -1});

    for (int32_t i = 0; i < frame->natoms; ++i) {
        row r = {.g = &g, .centre = i, .list = scratch->neighbors};
        int64_t index = frame->first_row + i;
        bool sound = find_row(&r, frame, record);
        if (sound) {
            keep_placed(&r);
            check_centre(&r, frame, s->pairs, record);
        }
        double energy = sound && !r.fault ? evaluate_row(&r, frame, m, s, sums) : 0;
        if (!isfinite(energy)) r.fault = CAUSE_ENERGY;
        note_fault(faults, r.fault, (atom_pair){frame->index, i, r.nearest.index});
        if (i >= frame->nrows) continue;

        if (r.fault) energy = NAN;
        for (int k = 0; k < 12 && r.fault; ++k)
            sums[i][k] = NAN;
        if (!sound || r.fault) blank_descriptor(job, index, m->model->ndescriptor, energy, 0, 1);
        put_total(job, OUT_ATOM_ENERGY, index, 0, energy);
        total += energy;
    }
    put_total(job, OUT_ENERGY, frame->index, 0, total);
    put_sums(job, frame, sums);
}

fault_cause evm_reference_evaluate(const job *given, const frame_span *frame,
                                   const reference_scratch *scratch, record *kept) {
    const scratch_sizes sizes = sizes_of(given);
    const model_scratch s = carve_model(&(carver){scratch->for_model, 0}, &sizes);
    job whole = *given, own;
    supply_members(&whole, s.members);
    summary faults = {0};
    run_member(&whole, frame, whole.potential->members, scratch, &s, kept, &faults);
    for (int k = 0; k < whole.compared; ++k) {
        record again = {0};
        narrow_to_member(&own, &whole, k);
        run_member(&own, frame, &whole.potential->members[k], scratch, &s, &again, &faults);
    }
    if (wants_deviation(&whole))
        write_deviation(&whole, frame->index, compare_forces(&whole, frame, 0, 1));
    note_fault(&kept->summary, faults.fault, faults.fault_at);
    return faults.fault;
}
