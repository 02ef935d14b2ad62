/* From the prepared model to the packed one. */
#include "base/pages.h"
#include "cpu/dense/pack_layers.h"
#include "cpu/dpa4c/packed.h"

/* From `columns` of [count][rows][pitch] to [count][span][rows][width], padded with zeros. */
static const void *pack_spans(carver *room, const double *from, int64_t count, int32_t rows,
                              int32_t pitch, int32_t columns, int32_t width) {
    real *to = CARVE(room, real, count * rows * (int64_t)round_up(columns, width)), *next = to;
    for (int64_t k = 0; k < count && filling(room); ++k)
        for (int32_t first = 0; first < columns; first += width)
            for (int32_t row = 0; row < rows; ++row)
                for (int32_t c = first; c < first + width; ++c)
                    *next++ = c < columns ? to_real(from[(k * rows + row) * pitch + c]) : 0;
    return to;
}

/* Returns the bytes of the tables. */
static size_t pack_model(carver *room, const prepared_dpa4c *from) {
    const moment_layout at = from->layout;
    const piece_table *table = SINGLE_PRECISION ? &from->coarse : &from->fine;
    const int64_t ntypes = from->model->base.ntypes;
    packed_dpa4c *place = CARVE(room, packed_dpa4c, 1);
    int32_t *first = CARVE(room, int32_t, TABLE_CELLS + 1);
    packed_dpa4c m = {.base = {{NULL, LANES, BEST_ROWS, true}, &VARIANT(evm_cpu_dpa4c_networks)},
                      .trained = from->model,
                      .layout = at,
                      .spans = (int32_t)divide_up(at.channels, LANES),
                      .index = {table->index.cells_per_length, first},
                      .readout_bias = from->readout_bias,
                      .crowding_limit = from->crowding_limit};
    if (filling(room)) memcpy(first, table->index.first, (TABLE_CELLS + 1) * sizeof *first);
    const size_t before = room->used;
    m.channel_table = pack_spans(room, table->coefficients, table->pieces, PIECE_TERMS,
                                 table->width, at.channels, LANES);
    m.mode_table = pack_spans(room, table->coefficients + at.channels, table->pieces, PIECE_TERMS,
                              table->width, at.modes, QUAD);
    m.pairs = pack_spans(room, from->pairs, ntypes * ntypes, FIRST_MODE_ROW + at.modes, at.channels,
                         at.channels, LANES);
    const size_t table_bytes = room->used - before;
    m.invariants = pack_polynomials(room, &from->invariants);
    m.centre_inputs = pack_numbers(room, from->centre_inputs, (int32_t)ntypes * at.channels);

    const layer *layers = from->hidden.layers;
    const int32_t count = count_outputs(&from->invariants),
                  width = layers[from->hidden.nlayers - 1].outputs;
    const dense_slab slabs[SLABS] = {{0, count, true}, {count, layers->inputs - count, false}};
    m.fitting = pack_network(room, &from->hidden, layers->weight, slabs, SLABS);
    if (from->readout) {
        double *readout = CARVE(room, double, width);
        m.readout = filling(room) ? memcpy(readout, from->readout, width * sizeof *readout) : NULL;
    } else {
        m.head = pack_head(room, &layers[from->hidden.nlayers]);
    }
    if (filling(room)) *place = m;
    return table_bytes;
}

dpa4c_header *VARIANT(evm_cpu_pack_dpa4c)(const prepared_dpa4c *prepared, int64_t *table_bytes) {
    carver measure = {0};
    *table_bytes += (int64_t)pack_model(&measure, prepared);
    char *block = evm_allocate_weights(measure.used);
    if (block) pack_model(&(carver){block, 0}, prepared);
    return (dpa4c_header *)block;
}
