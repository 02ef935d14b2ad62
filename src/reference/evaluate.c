/* A potential, one centre and one member at a time. Each of a model's choices goes through all the
 * centre's neighbours by itself. Both modes get float64. */
#include "base/arena.h"
#include "reference/deviation.h"
#include "reference/engine.h"
#include "reference/search.h"
#include "reference/sums.h"

static const reference_engine *const engines[ARCHITECTURE_COUNT] = {
    [ARCHITECTURE_DEEPPOT_SE] = &evm_reference_deeppot_se,
    [ARCHITECTURE_DPA4C] = &evm_reference_dpa4c,
    [ARCHITECTURE_DPA3] = &evm_reference_dpa3};

/* The reference runs a model with all its types, whichever of them the potential has. */
static const envmat_model *whole_model(const member *m) {
    return m->model->whole ? m->model->whole : m->model;
}

static int32_t whole_type(const member *m, int32_t type) {
    return m->model->whole ? m->model->whole_types[type] : type;
}

typedef struct row_room {
    double *for_engine;
    neighbor *list;
    plain_neighbor *chosen;
    int32_t capacity;
} row_room;

static size_t engine_bytes(const potential *p) {
    int64_t doubles = 0;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m)
        if (engines[m->model->architecture]->scratch_doubles)
            doubles =
                MAX(engines[m->model->architecture]->scratch_doubles(whole_model(m)), doubles);
    return (size_t)doubles * sizeof(double);
}

enum { BYTES_PER_NEIGHBOR = sizeof(neighbor) + sizeof(plain_neighbor) };

int evm_grow_reference_rows(envmat_workspace *ws, int64_t neighbors, envmat_error *error) {
    return evm_grow(ws, REGION_UINT64_TEMP, ENVMAT_MEMORY_PAGEABLE,
                    engine_bytes(ws->plan.potential) + (size_t)neighbors * BYTES_PER_NEIGHBOR,
                    error);
}

static row_room room_of(const envmat_workspace *ws) {
    const size_t first = engine_bytes(ws->plan.potential);
    const size_t capacity =
        MIN((ws->regions[REGION_UINT64_TEMP].capacity - first) / BYTES_PER_NEIGHBOR, INT32_MAX);
    char *data = region_data(ws, REGION_UINT64_TEMP);
    neighbor *list = (neighbor *)(data + first);
    return (row_room){(double *)data, list, (plain_neighbor *)(list + capacity), (int32_t)capacity};
}

/* Of the caller's slots, each counts for its section's type, whatever it holds. */
static void sort_slots(row *r) {
    const descriptor *desc = &r->g->job->descriptor;
    for (neighbor *n = r->list; n < r->list + r->length && desc->selection != ENVMAT_SELECT_MIXED;
         ++n)
        for (n->type = 0; n->slot >= desc->section_start[n->type + 1];)
            ++n->type;
    qsort(r->list, (size_t)r->length, sizeof *r->list, compare);
}

/* Sets a choice's bit in the neighbours that it takes, and returns whether it cuts the row. */
static bool run_choice(const row *r, const envmat_model *model, int number, const plain_centre *c) {
    const neighbor_choice *choice = model->choices[number];
    int32_t seen = 0, taken = 0, of_type[MOST_MODEL_TYPES] = {0};
    bool cut = false;
    for (int32_t k = 0; k < c->count; ++k) {
        plain_neighbor *n = &c->neighbors[k];
        if (!is_within(n->d, choice->reach)) continue;
        const bool pooled = ++seen <= choice->pool;
        if (pooled && choice->rules[c->type * model->ntypes + n->type] == PAIR_DROPPED) continue;
        if (pooled && ++taken <= choice->most && ++of_type[n->type] <= choice->sel[n->type])
            n->chosen |= 1U << number;
        else
            cut |= is_within(r->list[k].d, choice->rcut);
    }
    return cut;
}

/* The row as a member sees it. `cut` is set if any of its choices cuts it. */
static plain_centre choose_for(const row *r, const member *m, plain_neighbor *room, bool *cut) {
    const plain_centre c = {
        .type = whole_type(m, type_of(r->g, r->centre)), .count = r->length, .neighbors = room};
    for (int32_t k = 0; k < r->length; ++k) {
        const neighbor *n = &r->list[k];
        room[k] =
            (plain_neighbor){.d = {n->d[0], n->d[1], n->d[2]}, .type = whole_type(m, n->type)};
    }
    for (int number = 0; number < MOST_CHOICES; ++number) {
        if (!whole_model(m)->choices[number]) continue;
        *cut |= run_choice(r, whole_model(m), number, &c);
        /* The caller's slots are used even beyond rcut. */
        for (int32_t k = 0; k < r->length && r->g->job->source == FROM_SLOTS; ++k)
            if (m->selector_of[number] == WHOLE_ROW) room[k].chosen |= 1U << number;
    }
    return c;
}

/* The caller's values, or else the default. Returns null if one is not finite. */
static const double *parameters_of(const job *job, int id, int64_t row, const parameter_set *set) {
    static const double none = 0;
    const double *values =
        has(job, id) ? (const double *)row_at(&job->arrays[id], row) : set->fallback;
    for (int32_t k = 0; k < set->count; ++k)
        if (!isfinite(values[k])) return NULL;
    return set->count ? values : &none;
}

typedef struct member_run {
    envmat_workspace *ws;
    const geometry *g;
    const frame_span *frame;
    const member *member;
    bool first; /* the member whose results are the call's own */
    double (*sums)[12];
    record *record;
    double *values, *value_sums; /* of one centre, and of the frame */
    plain_frame whole;           /* if the family takes all centres at once */
} member_run;

/* Finds all the neighbours of atom `i`, with more room if need be. */
static int find_whole_row(const member_run *run, int32_t i, row *r, bool *sound,
                          envmat_error *error) {
    for (;;) {
        const row_room room = room_of(run->ws);
        *r = (row){.g = run->g, .centre = i, .list = room.list, .room_for_all = room.capacity};
        *sound = search_row(r, run->frame);
        if (r->total <= room.capacity) break;
        TRY(evm_grow_reference_rows(run->ws, r->total, error));
    }
    if (i >= run->frame->nrows) return ENVMAT_OK;
    check_row(r, run->frame->index, run->record);
    if (run->g->job->source == FROM_SLOTS) sort_slots(r);
    const job *job = run->g->job;
    const potential *p = job->potential;
    bool cut = false;
    for (const member *m = p->members; m < p->members + p->nmembers && *sound; ++m)
        choose_for(r, m, room_of(run->ws).chosen, &cut);
    run->record->summary.cut_rows += cut;
    if (cut && job->descriptor.strict && !r->fault) r->fault = CAUSE_CUT;
    *sound &= !r->fault;
    return ENVMAT_OK;
}

/* With the row's neighbours in the workspace's room. It may set the row's fault. */
static plain_centre describe_centre(const member_run *run, row *r) {
    const job *job = run->g->job;
    const envmat_model *model = whole_model(run->member);
    const int64_t index = run->frame->first_row + r->centre;
    plain_centre c = choose_for(r, run->member, room_of(run->ws).chosen, &(bool){false});
    c.state = run->member->model->state;
    c.fparam = parameters_of(job, IN_FPARAM, run->frame->index, &model->fparam);
    c.aparam = parameters_of(job, IN_APARAM, index, &model->aparam);
    if (run->first && has(job, OUT_DESCRIPTOR))
        c.descriptor = (double *)row_at(&job->arrays[OUT_DESCRIPTOR], index);
    c.values = run->values;
    if (has(job, IN_VALUE_WEIGHTS))
        c.weights = (const double *)row_at(&job->arrays[IN_VALUE_WEIGHTS], run->frame->index);
    if (!c.fparam || !c.aparam) r->fault = CAUSE_PARAMETER;
    return c;
}

/* Returns the centre's energy and adds to the sums, or sets the row's fault. */
static double evaluate_row(const member_run *run, row *r) {
    const envmat_model *model = whole_model(run->member);
    plain_centre c = describe_centre(run, r);
    if (r->fault) return 0;
    if (run->whole.centres) {
        c = run->whole.centres[r->centre];
        memcpy(run->values, c.values, model->head.width * sizeof *c.values);
    }
    const double energy =
        run->whole.centres
            ? run->whole.energies[r->centre]
            : engines[model->architecture]->energy(model, &c, room_of(run->ws).for_engine);
    if (!isfinite(energy)) r->fault = CAUSE_ENERGY;
    for (int32_t k = 0; k < r->length && !r->fault; ++k) {
        const neighbor *n = &r->list[k];
        add_pair(run->sums, r->centre, n->index, c.neighbors[k].gradient, n->d);
        for (int ab = 0; ab < 9; ++ab) {
            run->sums[n->index][3 + ab] += c.neighbors[k].shared[ab / 3] * n->d[ab % 3];
            run->sums[r->centre][3 + ab] -= c.neighbors[k].shared[ab / 3] * n->d[ab % 3];
        }
    }
    return energy;
}

/* Atoms that pass messages are evaluated together, before their rows are summed. */
static int run_whole_frame(member_run *run, arena *memory, envmat_error *error) {
    const frame_span *frame = run->frame;
    const job *job = run->g->job;
    const reference_engine *engine = engines[run->member->model->architecture];
    if (!engine->frame_energies) return ENVMAT_OK;
    plain_centre *centres;
    double *energies;
    TAKE(centres, memory, frame->nrows);
    TAKE(energies, memory, frame->nrows);
    member_run unrecorded = *run;
    unrecorded.record = &(record){0};
    for (int32_t i = 0; i < frame->nrows; ++i) {
        row r;
        bool sound;
        TRY(find_whole_row(&unrecorded, i, &r, &sound, error));
        plain_centre c = sound ? describe_centre(run, &r) : (plain_centre){.type = -1};
        if (r.fault) c = (plain_centre){.type = -1};
        centres[i] = c;
        TAKE(centres[i].neighbors, memory, c.count);
        TAKE(centres[i].values, memory, run->member->model->head.width);
        for (int32_t k = 0; k < c.count; ++k) {
            centres[i].neighbors[k] = c.neighbors[k];
            centres[i].neighbors[k].source = owner_of(job, frame, r.list[k].index);
        }
    }
    run->whole = (plain_frame){frame->nrows, frame->natoms, centres,
                               energies,     job->exchange, job->exchange_context};
    return engine->frame_energies(whole_model(run->member), &run->whole, error);
}

/* Returns whether the centre counts in a mean. */
static bool put_values(const member_run *run, int32_t i, bool sound, bool at_fault) {
    const head *h = &run->member->model->head;
    for (int32_t k = 0; k < h->width; ++k) {
        const double value = at_fault ? (double)NAN : run->values[k];
        put(run->g->job, OUT_ATOM_VALUE, run->frame->first_row + i, k, value);
        run->value_sums[k] += value;
    }
    return h->width && sound && h->selected[type_of(run->g, i)];
}

/* Fills the sums and `total`, and notes the faults. */
static int run_member(const member_run *run, double *total, summary *faults, envmat_error *error) {
    const job *job = run->g->job;
    const frame_span *frame = run->frame;
    memset(run->sums, 0, frame->natoms * sizeof run->sums[0]);
    const head *h = &run->member->model->head;
    int32_t counted = 0;
    memset(run->value_sums, 0, h->width * sizeof(double));
    *total = 0;
    for (int32_t i = 0; i < frame->natoms; ++i) {
        row r;
        bool sound;
        TRY(find_whole_row(run, i, &r, &sound, error));
        memset(run->values, 0, h->width * sizeof(double));
        double energy = sound ? evaluate_row(run, &r) : 0;
        note_fault(faults, r.fault, (atom_pair){frame->index, i, r.nearest.index});
        if (i >= frame->nrows) continue;
        if (r.fault) energy = NAN;
        for (int k = 0; k < 12 && r.fault; ++k)
            run->sums[i][k] = NAN;
        *total += energy;
        if (!run->first) continue;
        if (!sound || r.fault)
            fill_row(job, OUT_DESCRIPTOR, frame->first_row + i, run->member->model->ndescriptor,
                     energy);
        put_total(job, OUT_ATOM_ENERGY, frame->first_row + i, 0, energy);
        counted += put_values(run, i, sound, r.fault);
    }
    for (int32_t k = 0; k < h->width; ++k)
        put(job, OUT_VALUE, frame->index, k,
            run->value_sums[k] / (h->intensive ? MAX(counted, 1) : 1));
    return ENVMAT_OK;
}

static void keep_member(const member_run *run, int m, member_results *all) {
    const job *job = run->g->job;
    const frame_span *frame = run->frame;
    put(job, OUT_MEMBER_ENERGY, frame->index, m, all->energy[m]);
    for (int64_t i = 0; i < frame->natoms; ++i) {
        for (int a = 0; a < 3; ++a) {
            all->force[(3 * i + a) * job->compared + m] = run->sums[i][a];
            put(job, OUT_MEMBER_FORCE, frame->first_atom + i, 3 * m + a, run->sums[i][a]);
        }
        for (int k = 0; k < 9; ++k)
            all->virial[k][m] += run->sums[i][3 + k];
    }
    for (int k = 0; k < 9; ++k)
        put(job, OUT_MEMBER_VIRIAL, frame->index, 9 * m + k, all->virial[k][m]);
}

int evm_reference_evaluate(envmat_workspace *ws, const job *job, const frame_span *frame,
                           const reference_scratch *scratch, record *kept, fault_cause *fault,
                           envmat_error *error) {
    const geometry g = geometry_of(job, frame);
    member_results all = {.force = scratch->member_forces};
    summary faults = {0};
    note_fault(&faults, g.fault, (atom_pair){frame->index, -1, -1});
    for (int m = 0; m < MAX(job->compared, 1); ++m) {
        record again = {0};
        member_run run = {ws,
                          &g,
                          frame,
                          &job->potential->members[m],
                          m == 0,
                          (double(*)[12])scratch->sums,
                          m ? &again : kept,
                          scratch->values,
                          scratch->values + first_model(job->potential)->head.width,
                          {0}};
        arena memory = NULL;
        int status = run_whole_frame(&run, &memory, error);
        if (!status) status = run_member(&run, &all.energy[m], &faults, error);
        evm_arena_free(memory);
        TRY(status);
        if (job->compared) keep_member(&run, m, &all);
        if (m) continue;
        put_total(job, OUT_ENERGY, frame->index, 0, all.energy[0]);
        put_sums(job, frame, run.sums);
    }
    if (wants_deviation(job)) put_deviation(&g, frame, &all);
    note_fault(&kept->summary, faults.fault, faults.fault_at);
    *fault = faults.fault;
    return ENVMAT_OK;
}
