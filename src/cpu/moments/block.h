/* One part's sums for a block of centres. */
#ifndef ENVMAT_CPU_MOMENTS_BLOCK_H
#define ENVMAT_CPU_MOMENTS_BLOCK_H

#include "cpu/moments/tables.h"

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

/* For one centre at a time. */
typedef struct slot_room {
    real *values, *slopes; /* [slot][SPLINE_ORDER] */
    int32_t *taken;        /* [section]: used slots */
} slot_room;

/* The four columns that a vector of centres has in A or by_A. */
INLINE operand columns_of(operand A, int vector) {
    return from_panel(A, vector * (4 / PANEL));
}

INLINE void read_columns(operand A, int32_t channel, wide to[4]) {
#pragma GCC unroll 4
    for (int a = 0; a < 4; ++a)
        to[a] = *vector_at(A, channel, a);
}

INLINE int32_t channel_vectors(const packed_part *part) {
    return (int32_t)divide_up(part->channels, LANES);
}

INLINE part_block carve_part_block(carver *from, const packed_part *part, int32_t type,
                                   int64_t vectors) {
    part_block p = {.part = part, .tables = &part->types[type], .live = part->always, .group = -1};
    p.moments =
        CARVE(from, group_row, part->sparse ? channel_vectors(part) * LANES : part->moment_rows);
    p.ends = CARVE(from, int32_t, vectors * LANES / GROUP * part->nsections);
    p.A = carve_operand(from, whole_tiles(part->channels), 4 * vectors);
    p.by_A = carve_operand(from, whole_tiles(part->channels), 4 * vectors);
    return p;
}

#endif
