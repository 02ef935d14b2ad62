/* The steps of a block, in one number type. */
#include "common/potential/inputs.h"
#include "cpu/dpa4c/edges.h"
#include "cpu/potential/head_lanes.h"

/* It lies at the start of the scratch. */
typedef struct block_room {
    edge_room edges;
    operand slots, rest; /* of the invariants; and the other inputs of the first layer */
    dense_rows rows;
    head_rows head;
} block_room;

static block_room carve_block(carver *from, const packed_dpa4c *m, block_bounds most) {
    const int vectors = (int)divide_up(most.centres, LANES);
    CARVE(from, block_room, 1);
    block_room b = {.edges = carve_edge_room(from, m, most.edges)};
    b.slots = carve_operand(from, count_slots(&m->invariants.shape) + TILE, vectors);
    b.rows = carve_dense_rows(from, &m->fitting, vectors);
    b.rest = b.rows.slab;
    b.head = carve_head_rows(from, HEAD_PLAIN, m->trained->base.head.width, 0, vectors);
    return b;
}

static size_t scratch_bytes(const packed_header *packed, block_bounds most) {
    carver measure = {0};
    carve_block(&measure, (const packed_dpa4c *)packed, most);
    return measure.used;
}

/* Row k of a centre lies at k * ROW_STEP from this. */
INLINE real *column_of(operand x, int32_t first_row, int32_t centre) {
    return (real *)vector_at(x, first_row, centre / LANES) + centre % LANES;
}

enum { ROW_STEP = PANEL * LANES };

static void fill_columns(const engine_call *call, block_room *b, int32_t centre) {
    const packed_dpa4c *m = (const packed_dpa4c *)call->packed;
    const envmat_model *model = &m->trained->base;
    const edge_row *row = &call->block->rows[centre];
    const block_centre *c = &call->block->centres[centre];
    const int32_t channels = m->layout.channels;
    alignas(VECTOR_BYTES) real moments[MOMENT_ROOM];
    sum_moments(m, row, &b->edges, moments);
    real *to = column_of(b->slots, FIRST_INPUT_SLOT, centre);
    for (int32_t k = 0, count = count_moments(&m->layout); k < count; ++k)
        to[k * ROW_STEP] = moments[k];
    to = column_of(b->rest, 0, centre);
    for (int32_t k = 0; k < channels; ++k)
        to[k * ROW_STEP] = m->centre_inputs[row->type * channels + k];
    for (int32_t k = 0; k < model->fparam.count + model->aparam.count; ++k)
        to[(channels + k) * ROW_STEP] = (real)normalized_parameter(
            call->job, &model->fparam, &model->aparam, c->frame, c->row, k);
}

static void write_descriptors(const engine_call *call, const block_room *b, operand invariants) {
    const packed_dpa4c *m = (const packed_dpa4c *)call->packed;
    const int32_t count = count_outputs(&m->invariants.shape);
    for (int32_t i = 0; i < call->block->count; ++i) {
        double *to =
            (double *)row_at(&call->job->arrays[OUT_DESCRIPTOR], call->block->centres[i].row);
        for (int32_t k = 0; k < m->trained->base.ndescriptor; ++k)
            to[k] = *(k < count ? column_of(invariants, k, i) : column_of(b->rest, k - count, i));
    }
}

/* Lanes without a centre hold zeros. */
static void clear_last_panel(operand x, int32_t rows, int32_t centres) {
    if (centres % ROW_STEP)
        memset(from_panel(x, centres / ROW_STEP).at, 0, rows * PANEL * sizeof(wide));
}

static void fit(const engine_call *call, char *scratch) {
    const packed_dpa4c *m = (const packed_dpa4c *)call->packed;
    const row_block *block = call->block;
    const dense_slab *slabs = m->fitting.slabs;
    const unsigned mode = flush_subnormals();
    block_room *b = (block_room *)scratch;
    *b = carve_block(&(carver){scratch, 0}, m, call->most);
    b->rows.vectors = (int)divide_up(block->count, LANES);
    clear_last_panel(b->slots, count_slots(&m->invariants.shape), block->count);
    clear_last_panel(b->rest, slabs[REST_SLAB].inputs, block->count);
    for (int32_t i = 0; i < block->count; ++i)
        fill_columns(call, b, i);
    run_polynomials(&m->invariants, b->slots, b->rows.vectors);
    const operand invariants = from_row(b->slots, first_output_slot(&m->invariants.shape));
    if (call->describes) write_descriptors(call, b, invariants);
    for (int k = 0; k < SLABS; ++k) {
        b->rows.slab = k == INVARIANTS_SLAB ? invariants : b->rest;
        feed_slab(&m->fitting, &b->rows, k, slabs[k].inputs);
    }
    b->rows.slab = invariants;
    run_layers(&m->fitting, &b->rows);
    if (!m->readout) run_head(&m->head, &b->rows, &b->head);
    for (int v = 0; v < b->rows.vectors; ++v) {
        double energies[LANES] = {0};
        wide size = wide_splat(0);
        if (m->readout)
            read_out(&m->fitting, &b->rows, v, m->readout, energies);
        else
            put_values(call->job, block, &m->head, &b->head, v);
        for (int32_t k = 0; k < slabs[INVARIANTS_SLAB].inputs; ++k)
            size += *vector_at(invariants, k, v) * *vector_at(invariants, k, v);
        for (int32_t i = v * LANES; i < MIN((v + 1) * LANES, block->count); ++i) {
            block->centres[i].energy = energies[i % LANES] + m->readout_bias;
            block->centres[i].crowded =
                SINGLE_PRECISION && is_beyond_float32(m->crowding_limit, (float)size[i % LANES],
                                                      block->rows[i].edges.count);
        }
    }
    restore_subnormals(mode);
}

static void unfit(const engine_call *call, char *scratch) {
    const packed_dpa4c *m = (const packed_dpa4c *)call->packed;
    const block_room *b = (const block_room *)scratch;
    const unsigned mode = flush_subnormals();
    for (int v = 0; v < b->rows.vectors && !m->readout; ++v)
        seed_values(call->job, call->block, &m->head, &b->head, v);
    if (!m->readout) unrun_head(&m->head, &b->rows, &b->head);
    unrun_layers(&m->fitting, &b->rows, m->readout);
    pull_slab(&m->fitting, &b->rows, INVARIANTS_SLAB, m->fitting.slabs[INVARIANTS_SLAB].inputs);
    unrun_polynomials(&m->invariants, b->slots, b->rows.vectors);
    restore_subnormals(mode);
}

static void pull(const engine_call *call, char *scratch, int32_t centre,
                 double *const gradients[3]) {
    const packed_dpa4c *m = (const packed_dpa4c *)call->packed;
    block_room *b = (block_room *)scratch;
    const unsigned mode = flush_subnormals();
    const real *values = column_of(b->slots, FIRST_INPUT_SLOT, centre),
               *by_values = column_of(
                   b->slots, gradient_slot(&m->invariants.shape, FIRST_INPUT_SLOT), centre);
    alignas(VECTOR_BYTES) real moments[MOMENT_ROOM] = {0}, by_moments[MOMENT_ROOM] = {0};
    for (int32_t k = 0, count = count_moments(&m->layout); k < count; ++k) {
        moments[k] = values[k * ROW_STEP];
        by_moments[k] = by_values[k * ROW_STEP];
    }
    pull_moments(m, &call->block->rows[centre], &b->edges, moments, by_moments, gradients);
    restore_subnormals(mode);
}

const dpa4c_networks VARIANT(evm_cpu_dpa4c_networks) = {VARIANT(evm_cpu_pack_dpa4c), scratch_bytes,
                                                        fit, unfit, pull};
