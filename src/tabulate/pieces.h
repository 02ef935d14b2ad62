/* Smooth functions of one distance, as polynomials on pieces that are shorter where they bend more.
 * The range is cut into equal cells, and each cell into equal pieces, so finding one takes no
 * search. */
#ifndef ENVMAT_TABULATE_PIECES_H
#define ENVMAT_TABULATE_PIECES_H

#include "base/arena.h"
#include "base/portable.h"

enum { TABLE_CELLS = 32, MOST_PIECE_TERMS = 8 };

typedef struct piece_index {
    double cells_per_length;
    const int32_t *first; /* [TABLE_CELLS + 1]: each cell's first piece */
} piece_index;

typedef struct piece_table {
    piece_index index;
    int32_t pieces, terms, width;
    const double *coefficients; /* [piece][power of t][width] */
} piece_table;

typedef struct piece_place {
    int32_t piece;
    double t, rate; /* t goes from -1 to 1, at that rate with the distance */
} piece_place;

INLINE int32_t cell_at(double in_cells) {
    return MIN((int32_t)in_cells, TABLE_CELLS - 1);
}

/* The cell has `count` pieces from `first` on. */
INLINE piece_place piece_in_cell(const piece_index *index, double in_cells, int32_t cell,
                                 int32_t first, int32_t count) {
    const double in_pieces = (in_cells - cell) * count;
    const int32_t own = MIN((int32_t)in_pieces, count - 1);
    const piece_place place = {first + own, 2 * (in_pieces - own) - 1,
                               2 * count * index->cells_per_length};
    return place;
}

/* For an x within the range. */
INLINE piece_place piece_at(const piece_index *index, double x) {
    const double in_cells = x * index->cells_per_length;
    const int32_t cell = cell_at(in_cells), first = index->first[cell];
    return piece_in_cell(index, in_cells, cell, first, index->first[cell + 1] - first);
}

typedef struct sampled_curve {
    /* Writes values[count][width], for at most MOST_SAMPLES. */
    void (*sample)(const void *context, const double *x, int32_t count, double *values);
    const void *context;
    int32_t width;
    double length; /* the range starts at 0 */
} sampled_curve;

enum { MOST_SAMPLES = 64 };

/* The table is continuous. `tolerance` is the error of its slopes, over the size that values and
 * slopes have in the outer half of the range. Where they are larger, it grows with the root of
 * that. */
C_LINKAGE int evm_fit_pieces(const sampled_curve *curve, int32_t terms, double tolerance,
                             arena *memory, arena *scratch, piece_table *table,
                             envmat_error *error);

/* `slopes` may be null. */
C_LINKAGE void evm_read_pieces(const piece_table *table, double x, double *values, double *slopes);

#endif
