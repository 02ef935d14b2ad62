/* Energies and forces: a worker takes a block of centres from the search through every member. */
#include "common/potential/ensemble.h"
#include "common/potential/inputs.h"
#include "cpu/edges/choose.h"
#include "cpu/edges/keep.h"
#include "cpu/forces/sink.h"
#include "cpu/potential/graphs.h"
#include "cpu/potential/schedule.h"
#include "cpu/potential/values.h"
#include "cpu/search/search.h"

typedef struct shared {
    bins bins;
    force_sums sums[MOST_MEMBERS];
    member_scratch results;
    row_order order;
    double *values;
    graphs graphs;
} shared;

static void carve_shared(carver *from, const scratch_sizes *sizes, shared *s) {
    s->bins = carve_bins(from, sizes->nframes, sizes->natoms);
    for (int m = 0; m < MAX(sizes->compared, 1); ++m)
        s->sums[m] = carve_sums(from, sizes);
    s->results = carve_members(from, sizes);
    s->order = carve_order(from, sizes);
    s->values = CARVE(from, double, sizes->natoms *first_model(sizes->potential)->head.width);
    carve_graphs(from, sizes, &s->graphs);
}

static size_t shared_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_shared(&measure, sizes, &(shared){0});
    return measure.used;
}

/* A worker's own, for each member that runs. */
typedef struct member_sink {
    job job;
    force_sink sink;
} member_sink;

typedef struct block_scratch {
    packed_header limits; /* that suit every member */
    block_bounds most;
    edge_list edges;
    uint32_t *selected;
    row_block block, deferred;
    char *for_engine; /* members take turns at this */
    member_sink *sinks;
    share_buffer buffers[MOST_MEMBERS];
} block_scratch;

enum { MOST_BLOCK_EDGES = 1 << 18 };

static packed_header common_limits(const scratch_sizes *sizes) {
    const potential *p = sizes->potential;
    int64_t capacity = MAX(MOST_BLOCK_EDGES / sizes->descriptor->nnei, 1);
    if (p->chunk_atoms) capacity = MIN(p->chunk_atoms, capacity);
    int32_t lanes = 1;
    bool mixes = true;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m) {
        const packed_header *own = m->packed;
        capacity = MIN(own->capacity, capacity);
        lanes = MAX(own->lanes, lanes);
        mixes &= own->mixes_types;
    }
    return (packed_header){NULL, lanes, (int32_t)capacity, mixes};
}

static size_t engine_bytes(const scratch_sizes *sizes, block_bounds most) {
    const potential *p = sizes->potential;
    size_t bytes = 0;
    for (const member *m = p->members; m < p->members + p->nmembers; ++m) {
        const packed_header *forms[] = {m->packed, sizes->refined ? m->refined : NULL};
        for (int k = 0; k < 2 && forms[k]; ++k) {
            const size_t own = forms[k]->engine->scratch_bytes(m, forms[k], most);
            bytes = MAX(own, bytes);
        }
    }
    return bytes;
}

static row_block carve_rows(carver *from, int32_t capacity) {
    row_block block = {.rows = CARVE(from, edge_row, capacity)};
    block.centres = CARVE(from, block_centre, capacity);
    return block;
}

static void carve_block_scratch(carver *from, const scratch_sizes *sizes, block_scratch *s) {
    s->limits = common_limits(sizes);
    s->most = (block_bounds){s->limits.capacity, sizes->descriptor->nnei};
    const int64_t slots = s->most.centres * (int64_t)padded_slots(sizes->descriptor);
    s->edges = carve_edges(from, slots, true);
    s->selected = CARVE(from, uint32_t, slots);
    s->block = carve_rows(from, s->most.centres);
    s->deferred = carve_rows(from, s->most.centres);
    s->for_engine = CARVE(from, char, (int64_t)engine_bytes(sizes, s->most));
    s->sinks = CARVE(from, member_sink, MAX(sizes->compared, 1));
    for (int m = 0; m < MAX(sizes->compared, 1); ++m)
        s->buffers[m] = carve_buffer(from);
}

static size_t worker_bytes(const scratch_sizes *sizes) {
    carver measure = {0};
    carve_row(&measure, sizes->descriptor);
    carve_block_scratch(&measure, sizes, &(block_scratch){0});
    return measure.used;
}

typedef struct evaluator {
    const worker *self;
    job job;     /* with room for what the deviation needs */
    int running; /* members */
    shared shared;
    block_scratch scratch;
    searcher search;
} evaluator;

/* For a centre that is virtual (`value` 0) or at fault (NaN). */
static void blank_centre(const force_sink *sink, int64_t row, int64_t atom, double value) {
    sink->sums.atoms[atom].energy = value;
    if (isnan(value)) add_blank_share(sink, atom, value);
    blank_values(sink->job, row, value);
    blank_descriptor(sink->job, row, first_model(sink->job->potential)->ndescriptor, value, 0, 1);
}

static void ask_for(const evaluator *w, unsigned need) {
    atomic_fetch_or_explicit(&w->self->call->needs, need, memory_order_relaxed);
}

static bool must_start_again(const evaluator *w) {
    return atomic_load_explicit(&w->self->call->needs, memory_order_relaxed) != 0;
}

/* What the search cannot know of a sound row. */
static fault_cause check_centre(evaluator *w, int64_t row, int32_t type, uint32_t *selected) {
    const potential *p = w->job.potential;
    const envmat_model *model = first_model(p);
    if (w->search.row.overflows) ask_for(w, NEEDS_LONGER_ROWS);
    if (p->nselectors && run_selectors(p, type, &w->search.row, selected)) {
        w->self->record->summary.cut_rows += !w->search.row.cut;
        if (w->job.descriptor.strict) return CAUSE_CUT;
    }
    bool finite = has_finite_parameters(&w->job, model->fparam.count, model->aparam.count,
                                        w->search.frame.index, row, 0, 1);
    return finite ? CAUSE_NONE : CAUSE_PARAMETER;
}

/* Finds the row's neighbours and returns its type, or less than 0 if it takes no part. */
static int32_t find_sound_row(evaluator *w, int64_t row, uint32_t *selected) {
    int32_t i = seek_row(&w->search, row), type = find_row(&w->search, i);
    const frame_span *frame = &w->search.frame;
    fault_cause fault = type >= 0 ? check_centre(w, row, type, selected) : CAUSE_NONE;
    if (fault) {
        report_fault(w->self, fault, (atom_pair){frame->index, i, w->search.row.nearest});
        type = FAULTY_ATOM;
    }
    return type >= 0 && !needs_centres_of(first_model(w->job.potential), type) ? VIRTUAL_ATOM
                                                                               : type;
}

/* Makes a block of the sound ones of the rows. */
static void fill_block(evaluator *w, range places) {
    row_block *block = &w->scratch.block;
    const frame_span *frame = &w->search.frame;
    edge_list edges = w->scratch.edges;
    block->count = 0;
    for (int64_t place = places.first; place < places.end; ++place) {
        int64_t row = w->shared.order.rows[place];
        uint32_t *selected = w->scratch.selected + (edges.index - w->scratch.edges.index);
        const int32_t type = find_sound_row(w, row, selected);
        for (int m = 0; m < w->running && type < 0; ++m)
            blank_centre(&w->scratch.sinks[m].sink, row, frame->first_atom + row - frame->first_row,
                         type == FAULTY_ATOM ? NAN : 0);
        if (type < 0) continue;
        edges = keep_edges(edges, &w->search.row);
        block->centres[block->count] = (block_centre){.frame = frame->index, .row = row};
        block->rows[block->count++] = (edge_row){edges,
                                                 selected,
                                                 frame->first_atom,
                                                 (int32_t)(row - frame->first_row),
                                                 type,
                                                 w->search.row.nearest};
        edges = edges_after(edges);
    }
}

/* Takes the block through one form of a member. Crowded centres that it defers go to `deferred`. */
static void run_engine(const engine_call *call, const force_sink *sink, row_block *deferred) {
    const row_block *block = call->block;
    call->packed->engine->forward(call);
    for (int32_t k = 0; k < block->count; ++k) {
        block_centre *centre = &block->centres[k];
        const edge_row *row = &block->rows[k];
        if (head_of(call->job)->width && isfinite(centre->energy))
            centre->energy = weigh_values(call->job, centre->frame, centre->row);
        const int64_t atom = row->first_atom + row->index;
        if (centre->crowded && deferred) {
            deferred->rows[deferred->count] = *row;
            deferred->centres[deferred->count++] = *centre;
        } else if (isfinite(centre->energy)) {
            sink->sums.atoms[atom].energy = centre->energy;
        } else {
            report_fault(sink->self, CAUSE_ENERGY,
                         (atom_pair){centre->frame, row->index, row->nearest});
            blank_centre(sink, centre->row, atom, NAN);
        }
    }
    if (wants_forces(call->job)) call->packed->engine->backward(call, sink);
}

/* What is too crowded for float32 goes to the member's tables in float64, once those are made. */
static void run_member(evaluator *w, int index, int pass) {
    block_scratch *s = &w->scratch;
    const member *m = &w->job.potential->members[index];
    const force_sink *sink = &s->sinks[index].sink;
    engine_call call = {m,
                        m->packed,
                        sink->job,
                        &s->block,
                        s->most,
                        pass == 0 && has(sink->job, OUT_DESCRIPTOR),
                        m->mixed && (!w->job.refined || m->refined),
                        s->for_engine,
                        &w->shared.graphs.of[index]};
    s->deferred.type = s->block.type;
    s->deferred.count = 0;
    run_engine(&call, sink, call.defers ? &s->deferred : NULL);
    for (int32_t k = 0; k < s->block.count; ++k)
        w->self->record->summary.crowded_rows +=
            m->model->program ? call.graph->nodes[s->block.centres[k].row].crowded
                              : s->block.centres[k].crowded;
    if (!s->deferred.count) return;
    if (!w->job.refined) {
        ask_for(w, NEEDS_REFINED_MEMBERS);
        return;
    }
    call.packed = m->refined;
    call.block = &s->deferred;
    call.defers = false;
    run_engine(&call, sink, NULL);
}

static void pass_over_rows(evaluator *w, int pass) {
    block_scratch *s = &w->scratch;
    schedule plan = make_schedule(w->self, &w->shared.order, &s->limits);
    for (int m = 0; m < w->running; ++m)
        s->sinks[m].sink.summation = summation_of(&w->job, pass);
    summary *counts = &w->self->record->summary;
    counts->cut_rows = counts->crowded_rows = 0; /* each pass counts them all */
    for (range units; claim_share(w->self, &plan, pass, &units);)
        while (units.first < units.end) {
            fill_block(w, next_block(&plan, &units, &s->block.type));
            /* A call that must start again only goes on searching, to find its longest row. */
            for (int m = 0; m < w->running && s->block.count && !must_start_again(w); ++m)
                run_member(w, m, pass);
        }
    for (int m = 0; m < w->running; ++m)
        empty_buffer(&s->sinks[m].sink);
}

static void take_rows(evaluator *w, bool listing) {
    const range rows = even_share(w->self, w->job.layout.nrows);
    for (int64_t row = rows.first; row < rows.end; ++row) {
        const int32_t type = find_sound_row(w, row, w->scratch.selected);
        for (int k = 0; k < w->running; ++k) {
            const member *m = &w->job.potential->members[k];
            const graph *g = &w->shared.graphs.of[k];
            if (m->model->program)
                take_row(&w->job, m, &w->search, type, w->scratch.selected, &g->nodes[row],
                         listing ? g->edges : NULL);
        }
    }
    barrier(w->self);
}

/* Whatever makes the call start again is known before the first exchange. */
static void run_programs(evaluator *w) {
    const member *members = w->job.potential->members;
    graphs *g = &w->shared.graphs;
    barrier(w->self);
    take_rows(w, false);
    const bool hopeless = must_start_again(w);
    for (int k = 0; k < w->running && w->self->index == 0; ++k)
        if (members[k].model->program) number_edges(g->of[k].nodes, w->job.layout.nrows);
    barrier(w->self);
    const size_t bytes = share_out_room(w->self, &w->job, g);
    if (bytes == SIZE_MAX) {
        ask_for(w, NEEDS_REFINED_MEMBERS);
    } else if (bytes > w->job.graph_bytes && w->self->index == 0) {
        w->self->call->graph_bytes = bytes + bytes / 16;
        ask_for(w, NEEDS_GRAPH_ROOM);
    }
    if (hopeless || bytes > w->job.graph_bytes) return;
    take_rows(w, true);
    for (int k = 0; k < w->running; ++k)
        if (members[k].model->program)
            run_parts((graph_call){
                w->self, &members[k], &w->scratch.sinks[k].job, g->of[k], {0}, g->room, NULL});
}

static void deliver_results(const evaluator *w) {
    member_sink *sinks = w->scratch.sinks;
    sinks[0].job = w->job;
    deliver_forces(&sinks[0].sink);
    deliver_values(w->self, &w->job);
    if (!w->job.compared) return;
    barrier(w->self);
    for (int m = 0; m < w->job.compared; ++m) {
        narrow_to_member(&sinks[m].job, &w->job, m);
        deliver_forces(&sinks[m].sink);
    }
    barrier(w->self);
    range frames = even_share(w->self, wants_deviation(&w->job) ? w->job.layout.nframes : 0);
    for (int64_t f = frames.first; f < frames.end; ++f) {
        frame_span frame = frame_at(&w->job.layout, f);
        write_deviation(&w->job, f, compare_forces(&w->job, &frame, 0, 1));
    }
}

static void work(const worker *self) {
    scratch_sizes sizes = sizes_of(self->call->job);
    carver own = {self->scratch, 0};
    evaluator w = {.self = self, .job = *self->call->job, .running = MAX(sizes.compared, 1)};
    carve_shared(&(carver){self->call->shared, 0}, &sizes, &w.shared);
    supply_members(&w.job, w.shared.results);
    supply_values(&w.job, w.shared.values);
    w.search = open_searcher(self, &w.shared.bins, &own, (row_needs){.slots = false});
    carve_block_scratch(&own, &sizes, &w.scratch);
    member_sink *sinks = w.scratch.sinks;
    for (int m = 0; m < w.running; ++m) {
        brief_member(&sinks[m].job, &w.job, m);
        sinks[m].sink = open_sink(self, w.shared.sums[m]);
        sinks[m].sink.job = &sinks[m].job;
        buffer_shares(&sinks[m].sink, w.scratch.buffers[m]);
    }

    fill_bins(self, &w.shared.bins);
    if (self->index == 0) /* while the last one orders the bins */
        order_rows(&w.job, &w.shared.order, w.scratch.limits.mixes_types);
    if (passes_messages(w.job.potential)) run_programs(&w);
    for (int pass = 0; pass < (wants_forces(&sinks[0].job) ? passes_of(&w.job) : 1); ++pass) {
        barrier(self);
        pass_over_rows(&w, pass);
    }
    barrier(self);
    if (!must_start_again(&w)) deliver_results(&w);
}

const cpu_kernel VARIANT(evm_cpu_evaluate) = {shared_bytes, worker_bytes, work};
