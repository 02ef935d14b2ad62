/* Energies and forces: a worker takes a block of centres from the search through every member. */
#include "common/potential/ensemble.h"
#include "cpu/deeppot_se/member.h"
#include "cpu/potential/choose.h"
#include "cpu/potential/schedule.h"
#include "cpu/search/search.h"

typedef struct shared {
    bins bins;
    force_sums sums[MOST_MEMBERS];
    member_scratch results;
    row_order order;
} shared;

static void carve_shared(carver *from, const scratch_sizes *sizes, shared *s) {
    s->bins = carve_bins(from, sizes->nframes, sizes->natoms);
    for (int m = 0; m < MAX(sizes->compared, 1); ++m)
        s->sums[m] = carve_sums(from, sizes);
    s->results = carve_members(from, sizes);
    s->order = carve_order(from, sizes);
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
    pair_list pairs;
    uint32_t *selected;
    row_block block;
    member_room room;
    member_sink *sinks;
    share_buffer buffers[MOST_MEMBERS];
} block_scratch;

static void carve_block_scratch(carver *from, const scratch_sizes *sizes, block_scratch *s) {
    const int64_t capacity = header_of(sizes->potential->members)->capacity;
    const int64_t slots = capacity * padded_slots(sizes->descriptor);
    s->pairs = carve_pairs(from, slots, true);
    s->selected = CARVE(from, uint32_t, slots);
    s->block.rows = CARVE(from, kept_row, capacity);
    s->block.centres = CARVE(from, block_centre, capacity);
    s->room = carve_member_room(from, sizes);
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

/* What the search cannot know of a sound row. */
static fault_cause check_centre(evaluator *w, int64_t row, uint32_t *selected) {
    const potential *p = w->job.potential;
    const envmat_model *model = first_model(p);
    if (p->nselectors && run_selectors(p, &w->search.row, selected)) {
        w->self->record->summary.cut_rows += !w->search.row.cut;
        if (w->job.descriptor.strict) return CAUSE_CUT;
    }
    bool finite = has_finite_parameters(&w->job, model->fparam.count, model->aparam.count,
                                        w->search.frame.index, row, 0, 1);
    return finite ? CAUSE_NONE : CAUSE_PARAMETER;
}

/* Finds the row's neighbours and returns true, or else blanks it. */
static bool find_sound_row(evaluator *w, int64_t row, uint32_t *selected) {
    int32_t i = seek_row(&w->search, row), type = find_row(&w->search, i);
    const frame_span *frame = &w->search.frame;
    fault_cause fault = type >= 0 ? check_centre(w, row, selected) : CAUSE_NONE;
    if (fault) {
        report_fault(w->self, fault, (atom_pair){frame->index, i, w->search.row.nearest});
        type = FAULTY_ATOM;
    }
    for (int m = 0; m < w->running && type < 0; ++m)
        blank_centre(&w->scratch.sinks[m].sink, row, frame->first_atom + i,
                     type == FAULTY_ATOM ? NAN : 0);
    return type >= 0;
}

/* Makes a block of the sound ones of the rows. */
static void fill_block(evaluator *w, range places) {
    row_block *block = &w->scratch.block;
    const frame_span *frame = &w->search.frame;
    pair_list pairs = w->scratch.pairs;
    block->count = 0;
    for (int64_t place = places.first; place < places.end; ++place) {
        int64_t row = w->shared.order.rows[place];
        uint32_t *selected = w->scratch.selected + (pairs.index - w->scratch.pairs.index);
        if (!find_sound_row(w, row, selected)) continue;
        pairs = keep_pairs(pairs, &w->search.row);
        block->centres[block->count] = (block_centre){frame->index, row, 0};
        block->rows[block->count++] =
            (kept_row){pairs, selected, frame->first_atom, (int32_t)(row - frame->first_row),
                       w->search.row.nearest};
        pairs = pairs_after(pairs);
    }
}

static void pass_over_rows(evaluator *w, int pass) {
    const member *members = w->job.potential->members;
    block_scratch *s = &w->scratch;
    schedule plan = make_schedule(w->self, &w->shared.order, header_of(members));
    for (int m = 0; m < w->running; ++m)
        s->sinks[m].sink.summation = summation_of(&w->job, pass);
    w->self->record->summary.cut_rows = 0; /* each pass counts them all */
    for (range units; claim_share(w->self, &plan, pass, &units);)
        while (units.first < units.end) {
            fill_block(w, next_block(&plan, &units, &s->block.type));
            for (int m = 0; m < w->running && s->block.count; ++m)
                run_member(&members[m], &s->sinks[m].sink, &s->block, &s->room, pass == 0);
        }
    for (int m = 0; m < w->running; ++m)
        empty_buffer(&s->sinks[m].sink);
}

static void deliver_results(const evaluator *w) {
    member_sink *sinks = w->scratch.sinks;
    sinks[0].job = w->job;
    deliver_forces(&sinks[0].sink);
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
    if (self->index == 0)
        order_rows(&w.job, &w.shared.order); /* while the last one orders the bins */
    for (int pass = 0; pass < (wants_forces(&sinks[0].job) ? passes_of(&w.job) : 1); ++pass) {
        barrier(self);
        pass_over_rows(&w, pass);
    }
    barrier(self);
    deliver_results(&w);
}

const cpu_kernel VARIANT(evm_cpu_evaluate) = {shared_bytes, worker_bytes, work};
