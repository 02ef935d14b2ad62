/* Takes a part of a graph through a program's stages and back. Each sum has one order, whatever
 * the number of workers. */
#include "base/pages.h"
#include "common/potential/inputs.h"
#include "cpu/cpu.h"
#include "cpu/program/dense.h"
#include "cpu/program/geometry.h"
#include "cpu/program/results.h"
#include "cpu/program/sums.h"

typedef struct part_run {
    const graph_call *call;
    const packed_program *packed;
    pools pools;
    arm *arms;
    double *for_head;
    real *travelling; /* the rows of an exchange */
    /* The part's edges in the order of their sources, and where each atom's end there. */
    int64_t *incoming, *ends;
} part_run;

static void carve_pool(carver *from, part_run *run, pool in, const int64_t rows[DOMAIN_COUNT]) {
    for (int over = 0; over < DOMAIN_COUNT; ++over) {
        run->pools.rows[in][over] = rows[over];
        run->pools.at[in][over] = CARVE(from, real, rows[over] * run->packed->widths[in][over]);
    }
}

/* For the last of these workers. */
static part_run carve_run(carver *from, const packed_header *packed, const graph_part *part,
                          int workers) {
    part_run run = {.packed = (const packed_program *)packed};
    run.incoming = CARVE(from, int64_t, part->edges);
    run.ends = CARVE(from, int64_t, part->atoms + 1);
    run.travelling = CARVE(from, real, part->atoms * run.packed->program->exchange_width);
    for (int in = 0; in < POOL_LOCAL; ++in)
        carve_pool(from, &run, (pool)in,
                   (int64_t[]){part->rows, part->atoms, part->edges, 0, part->angles});
    for (int k = 0; k < workers; ++k) {
        const int64_t arms = part->most_arms;
        carve_pool(from, &run, POOL_LOCAL, (int64_t[]){0, 0, part->most_edges, arms, arms * arms});
        run.arms = CARVE(from, arm, arms);
        run.for_head = CARVE(from, double, head_doubles(run.packed->program));
    }
    return run;
}

static size_t graph_bytes(const packed_header *packed, const graph_part *part, int workers) {
    carver measure = {0};
    carve_run(&measure, packed, part, workers);
    return measure.used;
}

/* Rows count from the part's first. */
static row_span span_of(const part_run *run, int64_t row, int32_t count) {
    const graph_call *call = run->call;
    const graph_node *start = call->graph.nodes + call->part.first_row;
    graph_node *n = call->graph.nodes + call->part.first_row + row;
    return (row_span){call,
                      run->packed,
                      &run->pools,
                      n,
                      call->graph.edges + n->first_edge,
                      {row, n->first_atom - call->part.first_atom,
                       n->first_edge - start->first_edge, 0, n->first_angle - start->first_angle},
                      {count, 0, n->edges, n->arms, n->arms * n->arms}};
}

/* The steps that take nothing. */
static void fill_nodes(const row_span *span, int32_t number) {
    const packed_step *packed = &span->packed->steps[number];
    const step_kind kind = span->packed->program->steps[number].kind;
    const envmat_model *m = span->call->member->model;
    const int32_t width = width_at(span, number), count = span->count[DOMAIN_NODES];
    real *y = memset(values_at(span, (term){.tensor = number}).at, 0, sizeof(real) * count * width);
    for (const graph_node *n = span->nodes; n < span->nodes + count; ++n, y += width) {
        if (n->type < 0) continue;
        if (kind == STEP_TYPE) add_row(y, packed->weight + n->type * width, width);
        if (kind == STEP_STATE) {
            add_row(y, packed->weight + (m->state.charge - LEAST_CHARGE) * width, width);
            add_row(y, packed->bias + m->state.multiplicity * width, width);
        }
        for (int k = 0; kind == STEP_PARAMETERS && k < m->fparam.count + m->aparam.count; ++k)
            y[k] = (real)normalized_parameter(span->call->job, &m->fparam, &m->aparam, n->frame,
                                              n - span->call->graph.nodes, k);
    }
}

typedef enum way { UP, UP_WITH_SLOPES, BACK } way;

static void run_step(const part_run *run, const row_span *span, int32_t number, way going) {
    const program *p = run->packed->program;
    const int32_t rows = span->count[p->tensors[number].domain];
    const bool back = going == BACK;
    if (!rows || (back && !p->tensors[number].varies)) return;
    switch (p->steps[number].kind) {
    case STEP_DENSE:
        if (back)
            unrun_dense(span, number, rows);
        else
            run_dense(span, number, rows, going == UP_WITH_SLOPES);
        break;
    case STEP_SUM:
        (back ? unrun_sum : run_sum)(span, number, rows);
        break;
    case STEP_MIX:
        run_mix(span, number, rows, back);
        break;
    case STEP_GRAM:
        run_gram(span, number, rows, back);
        break;
    case STEP_EDGES:
        run_edges(span, number, back);
        break;
    case STEP_ANGLES:
        run_angles(span, number, run->arms, back);
        break;
    default:
        fill_nodes(span, number);
    }
}

static void run_steps(const part_run *run, const row_span *span, program_stage stage, way going) {
    for (int32_t k = 0; k < stage.end - stage.first; ++k)
        run_step(run, span, going == BACK ? stage.end - 1 - k : stage.first + k, going);
}

static void clear_gradient(const row_span *span, int32_t number) {
    const place at = span->packed->steps[number].gradient;
    memset(gradients_at(span, (term){.tensor = number}).at, 0,
           sizeof(real) * span->count[at.domain] * width_at(span, number));
}

/* Makes the centre's own rows again, and clears the gradients that only this stage adds to: theirs,
 * and those of what it got from the last exchange and the last stage of centres. */
static void repeat_centre(const part_run *run, const row_span *span, program_stage stage) {
    const program *p = run->packed->program;
    for (int32_t k = stage.first; k < stage.end; ++k) {
        const bool local = run->packed->steps[k].value.pool == POOL_LOCAL;
        if (local || p->steps[k].kind == STEP_DENSE) run_step(run, span, k, UP_WITH_SLOPES);
        if (local) clear_gradient(span, k);
    }
    for (int32_t k = p->tensors[stage.first].stage - 1; k >= 0; --k) {
        for (int32_t n = p->stages[k].first; n < p->stages[k].end; ++n)
            if (p->tensors[n].carried || p->tensors[n].domain == DOMAIN_ATOMS)
                clear_gradient(span, n);
        if (p->stages[k].kind == STAGE_OF_CENTRES) break;
    }
}

static void run_rows(const part_run *run, program_stage stage, bool back) {
    const worker *self = run->call->self;
    const unsigned mode = flush_subnormals();
    const range own = even_share(self, stage.kind == STAGE_OF_NODES ? run->call->part.rows : 0);
    for (int64_t row = own.first; row < own.end; row += STRIP_ROWS) {
        const row_span span = span_of(run, row, (int32_t)MIN(own.end - row, STRIP_ROWS));
        run_steps(run, &span, stage, back ? BACK : UP_WITH_SLOPES);
    }
    for (int64_t row = self->index; stage.kind == STAGE_OF_CENTRES && row < run->call->part.rows;
         row += self->count) {
        const row_span span = span_of(run, row, 1);
        if (back) repeat_centre(run, &span, stage);
        run_steps(run, &span, stage, back ? BACK : UP);
    }
    restore_subnormals(mode);
}

static void list_incoming(const part_run *run) {
    const graph_part *part = &run->call->part;
    memset(run->ends, 0, (part->atoms + 1) * sizeof *run->ends);
    for (int listing = 0; listing < 2; ++listing) {
        for (int64_t row = 0; row < part->rows; ++row) {
            const row_span span = span_of(run, row, 1);
            int64_t *ends = run->ends + span.first[DOMAIN_ATOMS];
            for (int32_t k = 0; k < span.nodes->edges; ++k)
                if (listing)
                    run->incoming[ends[span.edges[k].source]++] = span.first[DOMAIN_EDGES] + k;
                else
                    ++ends[span.edges[k].source + 1];
        }
        for (int64_t atom = 0; atom < part->atoms && !listing; ++atom)
            run->ends[atom + 1] += run->ends[atom];
    }
}

/* From the atoms' rows to those that travel, or `from_host` the other way. The product that made
 * the centres' rows makes the ghosts' too. */
static void convert_rows(const part_run *run, const step *s, real *atoms, bool back,
                         bool from_host) {
    const program *p = run->packed->program;
    const int32_t made = s->terms[0].tensor, width = p->tensors[made].width, count = s->count;
    const range own = even_share(run->call->self, run->call->part.atoms);
    for (int64_t first = own.first; first < own.end; first += STRIP_ROWS) {
        const int32_t rows = (int32_t)MIN(own.end - first, STRIP_ROWS);
        real *whole = atoms + first * width, *part = run->travelling + first * count;
        memset(from_host ? whole : part, 0, sizeof(real) * rows * (from_host ? width : count));
        if (back && !from_host)
            multiply_rows(&(row_product){part, whole, run->packed->steps[made].turned, count, width,
                                         rows, width, count});
        if (!back && from_host)
            multiply_rows(&(row_product){whole, part, run->packed->steps[made].weight, width, count,
                                         rows, p->steps[made].count, width});
        for (int64_t r = 0; r < MIN(run->call->part.rows - first, rows) && back == from_host; ++r)
            add_row(back ? whole + r * width : part + r * count,
                    back ? part + r * count : whole + r * width, count);
    }
}

static void ask_host(const part_run *run, const step *s, real *atoms, bool back) {
    const job *job = run->call->job;
    const envmat_exchange what = {sizeof what,
                                  {run->travelling, sizeof(real) * run->call->part.atoms * s->count,
                                   0, SINGLE_PRECISION ? ENVMAT_FLOAT32 : ENVMAT_FLOAT64,
                                   ENVMAT_MEMORY_PAGEABLE},
                                  s->count,
                                  back};
    barrier(run->call->self);
    if (!job->exchange) return;
    convert_rows(run, s, atoms, back, false);
    barrier(run->call->self);
    if (run->call->self->index == 0) job->exchange(job->exchange_context, &what);
    barrier(run->call->self);
    convert_rows(run, s, atoms, back, true);
    barrier(run->call->self);
}

static void exchange(const part_run *run, int32_t number, bool back) {
    const graph_call *call = run->call;
    const program *p = run->packed->program;
    const int32_t width = p->tensors[number].width;
    const row_span all = {.call = call, .packed = run->packed, .pools = &run->pools};
    const term own = {.tensor = number}, from = p->steps[number].terms[0];
    if (back && !p->tensors[number].varies) return;
    real *atoms = back ? run->pools.at[POOL_NEIGHBORS][DOMAIN_ATOMS] : values_at(&all, own).at;
    real *nodes = (back ? gradients_at(&all, from) : values_at(&all, from)).at;
    const range gathered = even_share(call->self, back ? call->part.atoms : 0);
    for (int64_t atom = gathered.first; atom < gathered.end; ++atom) {
        real *sum = memset(atoms + atom * width, 0, width * sizeof *sum);
        for (int64_t k = atom ? run->ends[atom - 1] : 0; k < run->ends[atom]; ++k)
            add_row(sum, gradients_at(&all, own).at + run->incoming[k] * width, width);
    }
    if (back) ask_host(run, &p->steps[number], atoms, true);
    const range rows = even_share(call->self, call->part.rows);
    for (int64_t row = rows.first; row < rows.end; ++row) {
        const frame_span frame =
            frame_at(&call->job->layout, call->graph.nodes[call->part.first_row + row].frame);
        const int64_t atom =
            frame.first_atom - call->part.first_atom + call->part.first_row + row - frame.first_row;
        if (back)
            add_row(nodes + row * width, atoms + atom * width, width);
        else
            memcpy(atoms + atom * width, nodes + row * width, width * sizeof *atoms);
    }
    if (!back) ask_host(run, &p->steps[number], atoms, false);
}

static void run_stage(const part_run *run, program_stage stage, bool back) {
    for (int32_t k = stage.first; k < stage.end && stage.kind == STAGE_OF_EXCHANGE; ++k)
        exchange(run, k, back);
    run_rows(run, stage, back);
    barrier(run->call->self);
}

static void finish_centre(const part_run *run, int64_t row) {
    const program *p = run->packed->program;
    const row_span span = span_of(run, row, 1);
    for (int32_t k = 0; k < p->nsteps && wants_forces(run->call->job); ++k)
        if (p->tensors[k].domain == DOMAIN_NODES) clear_gradient(&span, k);
    if (span.nodes->type >= 0) read_out(&span, run->call->part.first_row + row, run->for_head);
}

static void run_graph(const graph_call *call) {
    part_run run =
        carve_run(&(carver){call->room, 0}, call->packed, &call->part, call->self->index + 1);
    run.call = call;
    const program *p = run.packed->program;
    if (call->self->index == 0 && wants_forces(call->job)) list_incoming(&run);
    for (int32_t k = 0; k < p->nstages; ++k)
        run_stage(&run, p->stages[k], false);
    const range rows = even_share(call->self, call->part.rows);
    for (int64_t row = rows.first; row < rows.end; ++row)
        finish_centre(&run, row);
    barrier(call->self);
    for (int32_t k = p->nstages - 1; k >= 0 && wants_forces(call->job); --k)
        run_stage(&run, p->stages[k], true);
}

static program_header *pack(const program *p) {
    carver measure = {0};
    pack_program(&measure, p);
    char *block = evm_allocate_weights(measure.used);
    if (block) pack_program(&(carver){block, 0}, p);
    return (program_header *)block;
}

const program_runner VARIANT(evm_cpu_runner) = {pack, graph_bytes, run_graph};
