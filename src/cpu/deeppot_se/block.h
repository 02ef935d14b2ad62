/* A block of centres in a worker's scratch. */
#ifndef ENVMAT_CPU_DEEPPOT_SE_BLOCK_H
#define ENVMAT_CPU_DEEPPOT_SE_BLOCK_H

#include "cpu/deeppot_se/packed.h"

/* A number for each column of em. */
typedef real quad VECTOR(4 * sizeof(real));

/* A number for each B-spline of a piece takes this many vectors. */
enum { BASIS_PARTS = (SPLINE_ORDER + LANES - 1) / LANES };
typedef real basis_part VECTOR(SPLINE_ORDER / BASIS_PARTS * sizeof(real));

/* The centres whose quads fill a panel form a group, and share one product with the coefficients.
 * Two groups make a vector of centres. */
enum { GROUP = PANEL * LANES / 4 };
typedef quad group_row[GROUP];

typedef struct part_block {
    const packed_part *part;
    const packed_tables *tables;
    int32_t live;       /* channels; the others are zero in A, for all centres so far */
    int32_t group;      /* that the moments belong to, or -1 */
    group_row *moments; /* or the gradient with respect to them */
    int32_t *ends;      /* [group][section]: the row after the last that has a moment; or 0 */

    /* A row for each channel, and two panels for each vector of centres: the columns of em or, next
     * to the product with the coefficients, the quads of two groups. */
    operand A, by_A;
} part_block;

struct centre_block {
    const packed_model *model;
    const packed_fitting *fitting;
    int32_t count; /* of centres */

    /* For one centre. */
    real *values, *slopes; /* [slot][SPLINE_ORDER] */
    int32_t *taken;        /* [section]: used slots */

    part_block parts[MOST_PARTS];
    operand model_A; /* for one vector */

    operand slab;
    operand state; /* a layer's outputs and, on the way back, the gradient with respect to them */
    operand gains; /* the derivative of each output with respect to its activation's argument */
};

INLINE int vectors_of(const centre_block *b) {
    return (int)divide_up(b->count, LANES);
}

/* The four columns that a vector of centres has in A or by_A. */
INLINE operand columns_of(operand A, int vector) {
    return from_panel(A, vector * (4 / PANEL));
}

INLINE void read_columns(operand A, int32_t channel, wide to[4]) {
#pragma GCC unroll 4
    for (int a = 0; a < 4; ++a)
        to[a] = *vector_at(A, channel, a);
}

INLINE operand carve_operand(carver *from, int32_t rows, int64_t vectors) {
    return (operand){CARVE(from, wide, round_up(vectors, PANEL) * rows), rows * PANEL};
}

INLINE centre_block carve_block(carver *from, const packed_model *m, int32_t type) {
    int64_t vectors = divide_up(m->header.capacity, LANES);
    int32_t sections = 0, model_channels = 0;
    centre_block b = {.model = m, .fitting = &m->fittings[type]};

    b.values = CARVE(from, real, m->most_slots * SPLINE_ORDER);
    b.slopes = CARVE(from, real, m->most_slots * SPLINE_ORDER);
    for (int k = 0; k < m->nparts; ++k) {
        const packed_part *part = &m->parts[k];
        part_block *own = &b.parts[k];
        *own = (part_block){
            .part = part, .tables = &part->types[type], .live = part->always, .group = -1};
        own->moments = CARVE(from, group_row, part->moment_rows);
        own->ends = CARVE(from, int32_t, vectors * LANES / GROUP * part->nsections);
        own->A = carve_operand(from, whole_tiles(part->channels), 4 * vectors);
        own->by_A = carve_operand(from, whole_tiles(part->channels), 4 * vectors);
        sections = MAX(part->nsections, sections);
        model_channels = MAX(m->trained->parts[k].channels, model_channels);
    }
    b.taken = CARVE(from, int32_t, sections);
    b.model_A = carve_operand(from, whole_tiles(model_channels), 4);
    b.slab = carve_operand(from, m->slab_rows, vectors);
    b.state = carve_operand(from, m->layer_rows, vectors);
    b.gains = carve_operand(from, m->gain_rows, vectors);
    return b;
}

#endif
