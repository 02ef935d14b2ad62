/* The splines of one part of a descriptor, laid out for one number type and instruction set. */
#ifndef ENVMAT_CPU_MOMENTS_TABLES_H
#define ENVMAT_CPU_MOMENTS_TABLES_H

#include "common/moments/columns.h"
#include "cpu/dense/product.h"
#include "cpu/moments/slots.h"
#include "tabulate/spline.h"

/* A stretch of s on which each B-spline is one polynomial. */
typedef struct piece {
    double end, middle, inverse_radius;
    int32_t row; /* of the moments, for the first B-spline that is not zero here */
} piece;

/* [power][B-spline], in (s - middle) inverse_radius, which runs from -1 to 1. */
typedef real piece_basis[SPLINE_ORDER][SPLINE_ORDER];

/* The guide has equal cells in the bits of s + GUIDE_OFFSET, and names the first piece of each. */
#define GUIDE_OFFSET 0x1p-5

INLINE uint64_t guide_key(double s) {
    double values[2] = {s + GUIDE_OFFSET, GUIDE_OFFSET};
    uint64_t bits[2];
    memcpy(bits, values, sizeof bits);
    return bits[0] - bits[1];
}

/* A section whose neighbours add nothing has a basis of zeros. */
typedef struct packed_section {
    const int32_t *guide;
    uint32_t last_cell, shift;
    int32_t first_row;       /* of the moments */
    int32_t home;            /* the section that loses an unused slot to a neighbour, or -1 */
    matrix to_A, to_moments; /* the coefficients, transposed and as they are */
    const wide *rows; /* in place of those, for a sparse part: [B-spline][vector of channels] */
} packed_section;

/* What a part has for one type of centre. */
typedef struct packed_tables {
    double scale[4], offset[4];
    const packed_section *sections;
    const piece *pieces;
    const piece_basis *bases;
    const real *empty_A; /* [channels][4], of a centre without neighbours */
    matrix to_model_A;

} packed_tables;

typedef struct packed_part {
    int32_t channels, axis, nsections;
    bool symmetric;      /* the leading block of D is given by its lower triangle */
    int32_t moment_rows; /* of the largest type */
    const packed_tables *types;
    bool reduced;
    bool sparse;          /* see sparse.h */
    int32_t always;       /* channels that are in use whatever the neighbours */
    const double *onsets; /* as in tabulated_part */
} packed_part;

#endif
