/* A block of centres in a worker's scratch. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_BLOCK_H
#define ENVMAT_CPU_DEEPPOT_SE_BLOCK_H

#include "cpu/deeppot_se/packed.h"
#include "cpu/moments/block.h"

struct centre_block {
    const packed_model *model;
    const packed_fitting *fitting;
    const row_block *block;
    int32_t count; /* of centres */

    slot_room room;
    part_block parts[MOST_PARTS];
    operand model_A; /* for one vector */
    dense_rows rows;
    head_rows head;
};

INLINE int vectors_of(const centre_block *b) {
    return b->rows.vectors;
}

INLINE centre_block carve_block(carver *from, const packed_model *m, int32_t type,
                                block_bounds most) {
    const int64_t vectors = divide_up(most.centres, LANES), slots = most.edges + ANGLES_AT_ONCE;
    int32_t sections = 0, model_channels = 0;
    centre_block b = {.model = m, .fitting = &m->fittings[type]};
    b.room.values = CARVE(from, real, slots * SPLINE_ORDER);
    b.room.slopes = CARVE(from, real, slots * SPLINE_ORDER);
    for (int k = 0; k < m->nparts; ++k) {
        b.parts[k] = carve_part_block(from, &m->parts[k], type, vectors);
        sections = MAX(m->parts[k].nsections, sections);
        model_channels = MAX(m->trained->parts[k].channels, model_channels);
    }
    b.room.taken = CARVE(from, int32_t, sections);
    b.model_A = carve_operand(from, whole_tiles(model_channels), 4);
    b.rows = carve_dense_rows(from, &m->shape, (int)vectors);
    b.head = carve_head_rows(from, m->form, m->trained->base.head.width, m->nvectors, vectors);
    return b;
}

#endif
